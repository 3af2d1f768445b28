"""Tumbling window triggers.

A window is first marked as running in the trigger's state, and then its run is started under an id derived from that
state. Any host that finds a running window with no run starts it, so a crash in between loses nothing.
"""

import threading
from bisect import bisect_left
from collections import defaultdict
from contextlib import suppress
from datetime import timedelta
from functools import cached_property

from activities import lost_runs
from shared.definitions.redaction import redact_refusal
from shared.definitions.triggers import TumblingRules, WindowDependency
from shared.definitions.validation import require_runnable
from shared.errors import HeadraceError, NotFound, UsageError
from shared.runs import history, series
from shared.runs.records import FINISHED
from shared.runs.runtime import Runtime
from shared.runs.slices import as_run_by
from triggers import firing, records
from triggers.blocking import needed_windows
from triggers.calendars import Windows
from triggers.records import StoredRun
from triggers.state import Published, TriggerState, Window, change_state, state_of
from triggers.windows import add_change, end, occurrence_of, pin_windows, run_id_of, write_records

_LONGEST_WAIT = timedelta(days=7)
# Long enough for the process that recorded a run to have started it.
_LOST_AFTER = timedelta(seconds=30)
# Later windows are not looked at while this many wait, which keeps each tick's cost fixed.
_MOST_WAITING = 100
_REQUESTS_KEPT = 50
# These only spare threads of one process from repeating each other's work. Correctness comes from ETags.
_locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)


def advance(runtime: Runtime, trigger: Published, finished_run: str | None = None) -> bool:
    """Ends, retries, opens and starts windows. Returns whether a window succeeded.

    With `finished_run`, no other run is checked. Without it, raises HeadraceError if the pipeline cannot run.
    """
    with _locks[trigger.name.lower()]:
        advancing = _Advance(runtime, trigger, finished_run)
        write_records(runtime, change_state(runtime, trigger.name, advancing.apply))
        advancing.launch()
    if advancing.blocked_by and finished_run is None:
        raise HeadraceError(advancing.blocked_by)
    return advancing.succeeded


def rerun(runtime: Runtime, trigger: Published, stored: StoredRun, request_id: str | None = None) -> None:
    """Calls with the same `request_id` make one rerun."""

    def reopen(state: TriggerState) -> None:
        number = _number(trigger, stored, state)
        if request_id in state.rerun_requests:
            return
        if request_id:
            state.rerun_requests = [*state.rerun_requests, request_id][-_REQUESTS_KEPT:]
        if number in state.open:
            raise UsageError("That window has not ended. Cancel it before a rerun.")
        # The last attempt is in the record, or in a change that has not been recorded yet.
        recorded = records.get(runtime, trigger.name, stored.run.trigger_run_id).attempt
        attempt = max([recorded, *(each.attempt for each in state.unrecorded if each.number == number)]) + 1
        state.open[number] = Window(runtime.clock(), attempt, asked_for=True)
        state.set_failed(number, False)
        add_change(state, number, "Waiting", "Waiting for the next tick.")

    _record_and_advance(runtime, trigger, change_state(runtime, trigger.name, reopen))


def cancel(runtime: Runtime, trigger: Published, stored: StoredRun) -> None:
    def mark(state: TriggerState) -> None:
        number = _number(trigger, stored, state)
        if window := state.open.get(number):
            window.cancelled = True
            if not window.running:
                end(state, number, "Cancelled", "")

    state = change_state(runtime, trigger.name, mark)
    _cancel_runs(runtime, state)
    _record_and_advance(runtime, trigger, state)


def close_windows(runtime: Runtime, name: str, *, deleted: bool = False) -> None:
    """For a trigger with no valid definition: ends the windows whose runs have ended, or all if it was `deleted`."""

    def collect(state: TriggerState) -> None:
        for number, window in list(state.open.items()):
            stored = history.find_run(runtime.tables, run_id_of(state, number)) if window.running else None
            if stored and stored.run.status in FINISHED:
                end(state, number, stored.run.status, stored.run.message)
            elif deleted:
                end(state, number, "Cancelled", "The trigger was deleted." + " The run went on." * bool(stored))

    write_records(runtime, change_state(runtime, name, collect))


def _record_and_advance(runtime: Runtime, trigger: Published, state: TriggerState) -> None:
    write_records(runtime, state)
    if runtime.fires_triggers:
        with suppress(HeadraceError):  # the next tick reports it
            advance(runtime, trigger)


def _cancel_runs(runtime: Runtime, state: TriggerState) -> None:
    for number, window in state.open.items():
        if window.cancelled:
            with suppress(NotFound):  # the host that starts the run will cancel it
                lost_runs.cancel(runtime, run_id_of(state, number))


def _number(trigger: Published, stored: StoredRun, state: TriggerState) -> int:
    if stored.window is None or stored.run.trigger_run_id != state.window_id(stored.window):
        raise UsageError(f"That run is not a window of the trigger '{trigger.name}' as it is now.")
    return stored.window


class _Advance:
    """One update of a trigger's state (`apply`), and the runs that must then be started (`launch`)."""

    state: TriggerState

    def __init__(self, runtime: Runtime, trigger: Published, finished_run: str | None) -> None:
        assert isinstance(trigger.rules, TumblingRules)
        self.runtime, self.trigger, self.rules = runtime, trigger, trigger.rules
        self.windows, self.now = Windows(trigger.rules), runtime.clock()
        self.finished_run = finished_run
        self.pipeline = next((target.pipeline_reference.reference_name for target in trigger.definition.targets), "")
        self.succeeded, self.blocked_by = False, ""
        self.unlaunched: list[int] = []

    def apply(self, state: TriggerState) -> None:
        self.state, self.unlaunched = state, []
        pin_windows(self.rules, state)
        for number in [number for number, window in state.open.items() if window.running]:
            self._collect(number)
        places = self.rules.max_concurrency - sum(window.running for window in state.open.values())
        for number in sorted(state.open, reverse=self._is_newest_first):
            if not state.open[number].running:
                places -= self._try_to_start(number, has_place=places > 0)
        while state.started and places > 0 and len(state.open) < self.rules.max_concurrency + _MOST_WAITING:
            if self.blocked_by or (due := self._take_due_window()) is None:
                break
            state.open[due] = Window(self.now, state.first_attempt)
            places -= self._try_to_start(due, has_place=True)
        state.drop_schedule(self.now)
        state.rules = self.trigger.definition.type_properties
        state.pending = self.windows.due(state.next) if self.windows.exists(state.next) else None
        if state.backlog:
            state.pending = self.windows.due(state.backlog[0][0])

    def _take_due_window(self) -> int | None:
        state, stop = self.state, self.state.next
        if self._is_newest_first:
            latest = min(self.now, self.rules.end_time or self.now)
            candidates = range(stop, self.windows.number_at(latest) + 1)
            stop += bisect_left(candidates, True, key=lambda number: not self._is_due(number))
        elif not state.backlog and self._is_due(stop):
            stop += 1
        if stop > state.next:
            state.backlog.append((state.next, stop))
            state.next = stop
        if not state.backlog:
            return None
        place = len(state.backlog) - 1 if self._is_newest_first else 0
        start, stop = state.backlog[place]
        taken, left = (stop - 1, (start, stop - 1)) if self._is_newest_first else (start, (start + 1, stop))
        state.backlog[place : place + 1] = [left] if stop - start > 1 else []
        return taken

    def _is_due(self, number: int) -> bool:
        return self.windows.exists(number) and self.windows.due(number) <= self.now

    @property
    def _is_newest_first(self) -> bool:
        """Windows that need earlier ones of their own trigger can only go in order."""
        in_order = any(dependency.upstream is None for dependency in self.rules.depends_on)
        return self.rules.execution_priority_order == "NewestFirst" and not in_order

    def launch(self) -> None:
        """If a run is refused, its window fails. The next one waits for a tick, so a faulty trigger cannot spin."""
        refusals = {}
        for number in self.unlaunched:
            occurrence, attempt = occurrence_of(self.state, self.windows, number), self.state.open[number].attempt
            started, refusal = firing.start_pipelines(self.runtime, self.trigger, occurrence, attempt)
            if not started:
                refusals[run_id_of(self.state, number)] = refusal
        _cancel_runs(self.runtime, self.state)

        def refuse(state: TriggerState) -> None:
            for number in list(state.open):
                run_id = run_id_of(state, number)
                if run_id in refusals and not history.find_run(self.runtime.tables, run_id):
                    state.open[number].running = False
                    end(state, number, "Failed", refusals[run_id])

        if refusals:
            write_records(self.runtime, change_state(self.runtime, self.trigger.name, refuse))

    def _collect(self, number: int) -> None:
        window, run_id = self.state.open[number], run_id_of(self.state, number)
        if self.finished_run not in (None, run_id):
            return
        stored = history.find_run(self.runtime.tables, run_id)
        may_retry = window.retries < self.rules.retry_policy.count and not window.cancelled
        if stored is None or (stored.claim is None and self.now - stored.run.run_start > _LOST_AFTER):
            self.unlaunched.append(number)
        elif stored.run.status == "Failed" and may_retry:
            again = self.now + timedelta(seconds=self.rules.retry_policy.interval_in_seconds)
            self.state.open[number] = Window(
                again, window.attempt + 1, window.retries + 1, not_before=again, asked_for=window.asked_for
            )
        elif stored.run.status in FINISHED:
            end(self.state, number, stored.run.status, stored.run.message)
            self.succeeded |= stored.run.status == "Succeeded"

    def _try_to_start(self, number: int, *, has_place: bool) -> bool:
        """Marks a waiting window as running, if nothing holds it up. Returns whether it did."""
        state, window = self.state, self.state.open[number]
        if not (self.windows.exists(number) or window.asked_for):
            end(state, number, "Cancelled", "It is after the trigger's end time.")
            return False
        waits_for = next(filter(None, (self._unmet_dependency(number, each) for each in self.rules.depends_on)), "")
        if waits_for and state.started and self.now - max(window.opened, state.started) > _LONGEST_WAIT:
            end(state, number, "Failed", f"It waited {_LONGEST_WAIT.days} days for {waits_for}.")
            return False
        if window.not_before and window.not_before > self.now:
            waits_for = f"retry {window.retries} at {window.not_before:%Y-%m-%d %H:%M:%S} UTC"
        if window.attempt and not waits_for:
            reruns = series.members(self.runtime, firing.run_id_of(state.window_id(number), 0))
            waits_for = next((f"run {each}, a rerun" for each in series.unfinished(self.runtime, reruns)), "")
        waits_for = waits_for or ("" if state.started or window.asked_for else "the trigger to be started")
        waits_for = waits_for or ("" if has_place else "a free place (maxConcurrency)")
        if not waits_for and self._why_unrunnable:
            self.blocked_by, waits_for = self._why_unrunnable, "a pipeline that can run"
        if waits_for:
            if waits_for != window.waits_for:
                window.waits_for = waits_for
                add_change(state, number, "Waiting", f"Waiting for {waits_for}.")
            return False
        window.running, window.waits_for, window.pipeline = True, "", self.pipeline
        add_change(state, number, "InProgress", "")
        self.unlaunched.append(number)
        return True

    @cached_property
    def _why_unrunnable(self) -> str:
        """Empty if the pipeline can run. Otherwise windows wait, since a failed backfill is rerun window by window."""
        if not self.pipeline:
            return "The trigger names no pipeline."
        try:
            factory = as_run_by(self.trigger.factory, self.trigger.name, self.pipeline)
            require_runnable(factory, self.pipeline, local=self.runtime.environment.local is not None)
        except UsageError as error:
            return redact_refusal(self.trigger.factory, self.pipeline, error)
        return ""

    def _unmet_dependency(self, number: int, dependency: WindowDependency) -> str:
        if name := dependency.upstream:
            if name not in self._upstream:
                return f"'{name}' to be a valid tumbling window trigger"
            windows, state = self._upstream[name]
        else:
            name, windows, state = self.trigger.name, self.windows, self.state
        needed = needed_windows(self.windows, number, dependency, windows)
        # The latest is the likeliest to be missing.
        missing = next((each for each in reversed(needed) if not state.has_succeeded(each)), None)
        if missing is None:
            return ""
        outside = "" if windows.exists(missing) else ", which is outside its start and end times"
        return f"the window of '{name}' that starts at {windows.start(missing):%Y-%m-%d %H:%M:%S} UTC{outside}"

    @cached_property
    def _upstream(self) -> dict[str, tuple[Windows, TriggerState]]:
        """The triggers that this one depends on, except those that are invalid or whose window size has changed."""
        found = {}
        for name in filter(None, (dependency.upstream for dependency in self.rules.depends_on)):
            with suppress(UsageError):
                rules = Published.of(self.trigger.factory, self.trigger.factory.get("trigger", name)).rules
                if isinstance(rules, TumblingRules):
                    pin_windows(rules, state := state_of(self.runtime, name))
                    found[name] = Windows(rules), state
        return found
