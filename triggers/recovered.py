"""A window has succeeded once a rerun of its pipeline run has."""

from shared.runs import history, series
from shared.runs.records import PipelineRun
from shared.runs.runtime import Runtime
from triggers import records
from triggers.state import TriggerState, WindowChange, change_state, state_of
from triggers.windows import write_records


def settle_window(runtime: Runtime, run: PipelineRun) -> None:
    """Starts nothing, so any process may call it. A retry that the window was waiting for is dropped."""
    if run.invoked_by.invoked_by_type != "TumblingWindowTrigger" or run.status != "Succeeded":
        return
    stored, rerun = records.find(runtime, run.invoked_by.id), history.find_run(runtime.tables, run.run_id)
    if stored is None or stored.window is None or rerun is None:
        return
    number, runs = stored.window, series.members(runtime, rerun.series)
    if any(each.run_id == run.run_id and each.stand_ins != runs[0].stand_ins for each in runs):
        return  # a trial on stand-ins

    def succeed(state: TriggerState) -> None:
        window = state.open.get(number)
        if state.has_succeeded(number) or (window and window.running):
            return
        state.open.pop(number, None)
        state.set_failed(number, False)
        state.last_change += 1
        attempt = window.attempt if window else stored.attempt
        message = f"Run {run.run_id}, a rerun, succeeded."
        state.unrecorded.append(
            WindowChange(state.last_change, number, attempt, "Succeeded", message, run.pipeline_name, run.run_id)
        )

    if state_of(runtime, run.invoked_by.name).window_id(number) == run.invoked_by.id:
        write_records(runtime, change_state(runtime, run.invoked_by.name, succeed))
