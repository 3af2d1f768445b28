"""Which windows a window needs, and the failed one that holds a tumbling window trigger up."""

from contextlib import suppress
from datetime import timedelta

from shared.definitions.settings import parse_instant
from shared.definitions.triggers import TumblingRules, WindowDependency
from shared.errors import UsageError
from shared.expressions import ValueScope, resolve
from shared.runs.records import timestamp
from shared.runs.runtime import Runtime
from triggers import records
from triggers.calendars import Windows
from triggers.records import TriggerRun
from triggers.state import Published, TriggerState, state_of


def needed_windows(own: Windows, number: int, dependency: WindowDependency, upstream: Windows) -> range:
    """The windows of `upstream` that must succeed first. For a self-dependency, `upstream` is `own`."""
    start = own.start(number) + dependency.offset
    stop = start + dependency.size if dependency.size else own.start(number + 1) + dependency.offset
    if dependency.start_time:
        window = {"windowStart": timestamp(own.start(number)), "windowEnd": timestamp(own.start(number + 1))}
        written = [dependency.start_time, dependency.end_time]
        start, stop = map(parse_instant, resolve(written, ValueScope(parameters=window)))
        stop = max(stop, start + timedelta(seconds=1))
    needed = upstream.overlapping(start, stop)
    return needed if dependency.upstream else range(max(0, needed.start), min(number, needed.stop))


def failed_ranges(state: TriggerState) -> list[range]:
    return [range(start, stop) for start, stop in zip(state.failed[::2], state.failed[1::2], strict=True)]


def window_run(runtime: Runtime, state: TriggerState, number: int) -> TriggerRun | None:
    stored = records.find(runtime, state.window_id(number))
    return stored.run if stored else None


def blocking_window(
    runtime: Runtime, trigger: Published, state: TriggerState, within: range | None = None, seen: tuple[str, ...] = ()
) -> TriggerRun | None:
    """A failed or cancelled window that a waiting one needs, directly or through other waiting windows.

    `within` narrows the waiting windows, and `seen` names the triggers that led here.
    """
    if not isinstance(trigger.rules, TumblingRules) or trigger.name in seen:
        return None
    own = Windows(trigger.rules)
    waiting = sorted(number for number, window in state.open.items() if not window.running)
    waiting = [number for number in waiting if within is None or number in within]
    for dependency in trigger.rules.depends_on if waiting else ():
        with suppress(UsageError):  # the waiting window's own message tells of an invalid upstream trigger
            factory, name = trigger.factory, dependency.upstream
            upstream = Published.of(factory, factory.get("trigger", name)) if name else trigger
            if not isinstance(upstream.rules, TumblingRules):
                continue
            windows, theirs = Windows(upstream.rules), state_of(runtime, upstream.name) if name else state
            # A window that waits for its own trigger is held up by whatever holds up those before it.
            numbers = waiting if name else sorted(number for number in state.open if number <= waiting[-1])
            needed = [needed_windows(own, number, dependency, windows) for number in numbers]
            for each in needed:
                for failed in failed_ranges(theirs):
                    if (first := max(each.start, failed.start)) < min(each.stop, failed.stop):
                        return window_run(runtime, theirs, first)
            span = range(needed[0].start, needed[-1].stop)
            if found := blocking_window(runtime, upstream, theirs, span, (*seen, trigger.name)):
                return found
    return None
