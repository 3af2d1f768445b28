"""The orchestrators, by the names that hosts register."""

from collections.abc import Awaitable

import msgspec
from msgspec.structs import replace

from orchestrators import loops, retries, steps
from orchestrators.alone import run_alone
from orchestrators.dependencies import run_graph
from orchestrators.execution import Execution, Frame, Run, RunResult
from orchestrators.host import Host, Orchestration
from orchestrators.scope import ActivityScope
from orchestrators.variables import RETURN_VALUE, Variables
from shared.definitions.graph import Graph
from shared.definitions.pipeline import Pipeline
from shared.definitions.settings import read
from shared.errors import HeadraceError
from shared.runs.messages import RUN_START, Begun, Debug, Finish, Start

# A queued run is signalled when it may start. In case that signal is lost, it also polls, at these intervals (seconds).
_FIRST_POLL, _LONGEST_POLL = 10, 3600


def pipeline(host: Host, payload: bytes) -> Orchestration:
    start = msgspec.json.decode(payload, type=Start)
    execution = Execution(host, Run(start), Variables({}), run_graph)
    return execution.scheduler.run(_run_pipeline(execution, start))


def segment(host: Host, payload: bytes) -> Orchestration:
    """Runs some iterations of a long loop."""
    message = msgspec.json.decode(payload, type=loops.Segment)
    execution = Execution(host, message.run, message.variables, run_graph)
    return execution.scheduler.run(_then_write_records(execution, loops.run_segment(execution, message)))


def long_attempt(host: Host, payload: bytes) -> Orchestration:
    """Runs some polls, or the parts, of one attempt."""
    message = msgspec.json.decode(payload, type=steps.Continuation)
    execution = Execution(host, Run(message.step.start), Variables({}), run_graph)
    return execution.scheduler.run(steps.continue_attempt(execution, message))


def attempts(host: Host, payload: bytes) -> Orchestration:
    """Runs some attempts of one activity."""
    message = msgspec.json.decode(payload, type=retries.Continuation)
    execution = Execution(host, message.run, message.variables, run_graph)
    return execution.scheduler.run(_then_write_records(execution, retries.continue_attempts(execution, message)))


# Stored histories hold these names.
ORCHESTRATORS = {"pipeline": pipeline, "segment": segment, "tries": attempts, "attempt": long_attempt}


async def _then_write_records(execution: Execution, work: Awaitable[object]) -> object:
    result = await work
    if records := await execution.last_records():
        await execution.scheduler.task("record", records, persistent=True)
    return result


async def _run_pipeline(execution: Execution, start: Start) -> RunResult:
    try:
        begun = await _wait_in_queue(execution, start)
        if begun.status == "Duplicate":
            return RunResult("Failed", "This run had been started before.")
        result = (
            await _interpret(execution, begun)
            if begun.status == "InProgress"
            else RunResult(begun.status, begun.message)
        )
    except Exception as error:  # whatever happens, the run must not stay InProgress
        result = RunResult(
            "Failed", str(error) if isinstance(error, HeadraceError) else f"{type(error).__name__}: {error}"
        )
    records = await execution.last_records()
    finish = Finish(start.run_id, result.status, result.message, execution.variables.shown(), records)
    await execution.scheduler.task("finish", finish, persistent=True)
    return result


async def _wait_in_queue(execution: Execution, start: Start) -> Begun:
    pause = _FIRST_POLL
    while True:
        begun: Begun = await execution.scheduler.task("begin", start, Begun)
        if begun.status != "Queued":
            return begun
        if not await execution.sleep(pause, None, wake=start.run_id):
            return Begun("Cancelled")
        pause = min(2 * pause, _LONGEST_POLL)


def declare_variables(execution: Execution, definition: Pipeline, *, evaluates: bool) -> None:
    """In order, so that a default may read the variables before it."""
    execution.variables = Variables.empty()
    kept = execution.run.kept.get(RUN_START)
    scope = ActivityScope(execution, Frame({}), execution.run.system["RunId"], kept.started if kept else None)
    for name, entry in definition.variables.items():
        value, secure = entry.default_value, False
        if evaluates:
            value, _, secure = scope.evaluate(value, f"variables.{name}.defaultValue")
        execution.variables.declare(name, entry.type, value, secure=secure)


async def _interpret(execution: Execution, begun: Begun) -> RunResult:
    definition = read(Pipeline, begun.definition)
    start = replace(execution.run.start, pipeline=begun.system["PipelineName"], arguments={}, recovery=begun.recovery)
    if begun.recovery and begun.recovery.earlier:  # its steps go on from the checkpoints of that run's group
        start.group_id = begun.recovery.earlier[-1].group_id
    contexts = start.debug.contexts if start.debug else []
    start.debug = Debug(no_wait=True) if start.skips_waits else None  # all that its steps and children need
    start.work = start.work or (start.run_id if contexts else begun.system["RunId"], "")
    start.loads_again |= bool(start.recovery and not start.recovery.is_from_failure)
    execution.run = Run(start, begun.parameters, begun.secure, begun.system, begun.nests, begun.steps_keep_time)
    execution.run.secure_in = begun.secure_in
    execution.run.paces, execution.run.kept = begun.paces, begun.kept
    execution.run.spells_durations = begun.spells_durations
    declare_variables(execution, definition, evaluates=begun.evaluates_defaults)
    execution.run.span_starts, execution.run.span_ends = begun.span_starts, begun.span_ends
    frame, graph = Frame({}, follows_failure=start.follows_failure), Graph(definition.activities)
    outcome = await (run_alone(execution, graph, contexts) if contexts else run_graph(execution, frame, graph))
    returned = execution.variables.get(RETURN_VALUE)
    result = RunResult(outcome.status, "", returned.value, returned.secure, outcome.fresh, outcome.reused)
    result.generation, result.follows_failure = outcome.generation, outcome.follows_failure
    result.marked, result.ends_run = returned.marked, outcome.ends_run
    if execution.cancelled.done and outcome.status != "Succeeded":
        result.status = "Cancelled"
    elif outcome.status != "Succeeded":
        reason = outcome.error.message if outcome.error else outcome.status
        result.status, result.message = "Failed", f"Operation on target {outcome.name} failed: {reason}"
    return result
