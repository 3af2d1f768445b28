"""The durable tasks that begin and finish a run, and do its bookkeeping."""

import logging

from msgspec.structs import replace

from shared.definitions import spans
from shared.definitions.arguments import secure_names
from shared.definitions.graph import Graph
from shared.definitions.parameters import bind
from shared.definitions.pipeline import Pipeline
from shared.definitions.settings import read
from shared.errors import NotFound, UsageError
from shared.lineage.sending import send_run
from shared.runs import control, history, notices, queueing, recovering, rows, series, snapshots
from shared.runs.history import StoredRun
from shared.runs.messages import Begun, Finish, Member, Signal, Start
from shared.runs.partial import part_to_run
from shared.runs.records import FINISHED, ActivityRun, PipelineRun, milliseconds
from shared.runs.retried import repeated_activities
from shared.runs.runtime import Runtime
from shared.runs.system import system_variables
from shared.runs.tracing import trace_run
from shared.state import turns

log = logging.getLogger("headrace.runs")


def begin(runtime: Runtime, start: Start) -> Begun:
    """Claims the run, and starts it if its pipeline's concurrency allows. A queued run calls this again later."""
    row = history.run_row(runtime.tables, start.run_id)
    try:
        start = series.resolved(runtime, start)
        # Only a child run can begin without having been recorded in full.
        known = (None if start.ancestors else row.read()) or control.register(runtime, start)
        factory = snapshots.load(runtime, start.snapshot).factory
        definition = factory.get("pipeline", start.pipeline)
        properties = part_to_run(definition, start.debug)
        pipeline = read(Pipeline, properties)
        earlier = series.earlier_runs(runtime, start) if start.recovery else []
        # A recovery goes on with the work of the run that began it, so expressions read that run's id and trigger.
        first = control.stored_start(runtime, earlier[-1].run_id) if earlier else start
        parameters = bind(pipeline.parameters, start.arguments, f"pipeline '{definition.name}'")
    except UsageError as error:
        return Begun("Failed", message=str(error))

    limit = max(0, pipeline.concurrency or 0)
    ahead, reason = _wait_in_series(runtime, start, earlier) if earlier else [], "it does the same work"
    if not ahead and known.run.status == "Queued" and (line := queueing.line_of(runtime, known.run)):
        ahead, reason = _join_queue(runtime, line, start.run_id, 1), "its schedule is catching up"
    if limit and not ahead and known.run.status == "Queued":
        ahead, reason = _join_queue(runtime, definition.name, start.run_id, limit), "concurrency"
        held_up = _held_up_by_parents(runtime, start, ahead) if ahead and start.ancestors else None
        if held_up and queueing.go_first(runtime, definition.name, start.run_id, ahead, held_up):
            ahead = []

    def claim(stored: StoredRun) -> bool:
        if stored.claim not in (None, start.claim) or stored.run.status in FINISHED:
            return False
        stored.claim, stored.queued, stored.host = start.claim, bool(limit), runtime.journal_id()
        stored.series = start.series or stored.series
        if stored.run.status == "Queued":
            stored.run.status = "Queued" if ahead else "InProgress"
            stored.run.message = f"Waiting for run {', '.join(ahead[:3])} ({reason})." if ahead else ""
        return True

    stored = history.change_run(runtime.tables, start.run_id, runtime.clock(), claim, row)
    if stored.claim != start.claim or stored.run.status in FINISHED:
        return Begun("Duplicate")
    if stored.run.status != "InProgress":
        return Begun("Queued" if stored.run.status == "Queued" else "Cancelled")
    log.info("Run %s of pipeline %s started", start.run_id, definition.name, extra=_log_fields(stored.run))
    send_run(runtime, stored.run)
    system = system_variables(factory, definition, start, first)
    secure = control.secure_parameters(pipeline, start)
    recovery, kept = None, {}
    if start.recovery and earlier:
        from shared.runs.unaffected import unaffected_copies

        recovery, graph = replace(start.recovery, earlier=earlier), Graph(pipeline.activities)
        kept = recovering.kept_evaluations(runtime.tables, earlier, graph)
        if recovery.is_retry:
            recovery.repeated = repeated_activities(runtime.tables, earlier, graph)
        if recovery.is_from_failure:
            recovery.unaffected = unaffected_copies(runtime.tables, earlier[0].run_id, factory, graph)
    starts, ends = spans.candidates(factory, Graph(pipeline.activities))
    return Begun(
        "InProgress",
        properties,
        parameters,
        secure,
        system,
        recovery=recovery,
        evaluates_defaults=True,
        spells_durations=True,
        nests=True,
        paces=True,
        kept=kept,
        steps_keep_time=True,
        span_starts=starts,
        span_ends=ends,
        secure_in={each.name.lower(): names for each in factory.all("pipeline") if (names := secure_names(each))},
    )


def _wait_in_series(runtime: Runtime, start: Start, earlier: list[Member]) -> list[str]:
    from activities.lost_runs import end_if_lost  # it imports this module

    return [each for each in series.wait_for(runtime, start, earlier) if not end_if_lost(runtime, each)]


def _held_up_by_parents(runtime: Runtime, start: Start, running: list[str]) -> str | None:
    """A run that waits for files or a table which are being kept for this one. Neither would ever go on."""
    found = turns.all_turns(runtime.tables, runtime.cipher)
    kept = [turn for turn in found if turn.state == "kept" and turn.run_id in start.ancestors]
    waiting = (turn for turn in found if turn.state == "waiting" and turn.blockers(kept))
    return next((each for turn in waiting for each in (turn.run_id, *turn.ancestors) if each in running), None)


def _join_queue(runtime: Runtime, pipeline: str, run_id: str, limit: int) -> list[str]:
    """Returns the runs that this one waits for. One that is lost is ended instead."""
    from activities.lost_runs import end_if_lost  # it imports this module

    while True:
        ahead = queueing.join(runtime, pipeline, run_id, limit)
        if not any(end_if_lost(runtime, each) for each in ahead):
            return ahead


def finish(runtime: Runtime, message: Finish) -> None:
    record(runtime, message.records)
    now = runtime.clock()

    def end(stored: StoredRun) -> bool:
        run = stored.run
        for clean_up in () if run.invoked_by.pipeline_run_id else list(runtime.clean_ups):
            clean_up()
        if run.status in FINISHED:
            return False
        run.status, run.message, run.variables = message.status, message.message, message.variables
        run.run_end = max(now, run.run_start)
        run.duration_in_ms = milliseconds(run.run_start, run.run_end)
        return True

    try:
        stored = history.change_run(runtime.tables, message.run_id, now, end)
    except NotFound:  # a child whose arguments were refused
        return
    run = stored.run
    if stored.queued:
        queueing.leave(runtime, run.pipeline_name, run.run_id)
    if line := queueing.line_of(runtime, run):
        queueing.leave(runtime, line, run.run_id)
    history.record_duration(runtime.tables, run)
    history.index(runtime.tables, run)
    level = logging.ERROR if run.status == "Failed" else logging.INFO
    text = "Run %s of pipeline %s ended as %s. %s"
    log.log(level, text, run.run_id, run.pipeline_name, run.status, run.message, extra=_log_fields(run))
    send_run(runtime, run)
    trace_run(runtime, run)
    notices.leave(runtime, notices.RUN_ENDED, run.run_id, replace(run, variables={}, parameters={}))
    if stored.series:
        if runtime.on_rerun_finish:
            runtime.on_rerun_finish(runtime, run)
        series.wake_waiting(runtime, stored.series)
    if runtime.on_finish:
        runtime.on_finish(runtime, run)


def _log_fields(run: PipelineRun) -> dict[str, object]:
    return {
        "runId": run.run_id,
        "pipeline": run.pipeline_name,
        "status": run.status,
        "durationInMs": run.duration_in_ms,
    }


def record(runtime: Runtime, records: list[ActivityRun]) -> None:
    if records:
        batch = history.activity_rows(records, history.BY_ORCHESTRATOR)
        runtime.tables.put(rows.TABLE, records[0].pipeline_run_id, batch)


def launch(runtime: Runtime, start: Start) -> str | None:
    """Starts a child that nobody waits for. Returns why it was refused, if it was."""
    try:
        control.launch_detached(runtime, start)
    except UsageError as error:
        return str(error)
    return None


def signal(runtime: Runtime, message: Signal) -> None:
    if not message.is_run:
        runtime.client.signal(message.instance_id, message.signal)
    elif (child := history.find_run(runtime.tables, message.instance_id)) and child.claim:
        control.cancel(runtime, message.instance_id)
