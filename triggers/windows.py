"""Tumbling windows' ids, their changes of status, and their trigger runs."""

from datetime import UTC

from shared.definitions.settings import read
from shared.definitions.triggers import TumblingRules
from shared.errors import UsageError
from shared.runs.records import timestamp
from shared.runs.runtime import Runtime
from triggers import firing, records
from triggers.calendars import Windows
from triggers.records import StoredRun, TriggerRun
from triggers.state import TriggerState, WindowChange, change_state

# A window's message is cut to this. Its pipeline run has the whole of it.
_LONGEST_MESSAGE = 2000


def pin_windows(rules: TumblingRules, state: TriggerState) -> None:
    start = rules.start_time.astimezone(UTC).isoformat()
    grid = {"startTime": start, "frequency": rules.frequency, "interval": rules.interval}
    if state.next and grid != state.grid:
        raise UsageError("Its start time and window size cannot change once a window has run. Give it a new name.")
    state.grid = grid


def occurrence_of(state: TriggerState, windows: Windows, number: int) -> firing.Occurrence:
    start, end = windows.start(number), windows.start(number + 1)
    bounds = {"windowStartTime": timestamp(start), "windowEndTime": timestamp(end)}
    return firing.Occurrence(state.window_id(number), bounds, end, bounds)


def run_id_of(state: TriggerState, number: int) -> str:
    return firing.run_id_of(state.window_id(number), state.open[number].attempt)


def add_change(state: TriggerState, number: int, status: str, message: str) -> None:
    window = state.open[number]
    state.last_change += 1
    pipeline = window.pipeline if window.running else ""
    state.unrecorded.append(
        WindowChange(state.last_change, number, window.attempt, status, message[:_LONGEST_MESSAGE], pipeline)
    )


def end(state: TriggerState, number: int, status: str, message: str) -> None:
    add_change(state, number, status, message)
    del state.open[number]
    state.set_failed(number, status != "Succeeded")


def write_records(runtime: Runtime, state: TriggerState) -> None:
    """Writes the unrecorded changes to the windows' trigger runs. `state` must have been stored first."""
    if not state.unrecorded:
        return
    windows = Windows(read(TumblingRules, state.grid))
    for each in {each.number: each for each in state.unrecorded}.values():
        occurrence = occurrence_of(state, windows, each.number)
        run_id = each.run_id or firing.run_id_of(occurrence.trigger_run_id, each.attempt)
        started = {each.pipeline: run_id} if each.pipeline else {}
        identity = (occurrence.trigger_run_id, state.name, "TumblingWindowTrigger")
        run = TriggerRun(*identity, runtime.clock(), each.status, each.message, occurrence.properties, started)
        records.save(runtime, StoredRun(run, each.version, each.number, each.attempt))

    def drop_recorded(current: TriggerState) -> None:
        if current.epoch == state.epoch:
            current.unrecorded = [each for each in current.unrecorded if each.version > state.last_change]

    change_state(runtime, state.name, drop_recorded)
