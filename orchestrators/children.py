"""ExecutePipeline."""

from typing import Any

from msgspec.structs import replace

from orchestrators.attempt import Attempt
from orchestrators.execution import ActivityResult, RunResult
from shared.credentials import MASK
from shared.definitions.catalog.control import ExecutePipeline
from shared.definitions.settings import Json, read
from shared.errors import ActivityError, CannotRunHere
from shared.runs.messages import CANCEL, CANCEL_WITH_CHILDREN, Recovery, Reply, Signal, Start, child_run_id, derived_id
from shared.runs.records import InvokedBy, user_error

_DEEPEST = 100


async def execute_pipeline(attempt: Attempt) -> ActivityResult:
    execution, scheduler = attempt.execution, attempt.execution.scheduler
    start, waits = _child_start(attempt)
    output = {"pipelineName": start.pipeline, "pipelineRunId": start.run_id}
    if not waits:
        refusal = await scheduler.task("launch", start, str | None)
        return attempt.fail(refusal) if refusal else attempt.succeed(output)

    attempt.record_in_progress(output)
    child = scheduler.spawn(scheduler.child("pipeline", start.run_id, start, RunResult))
    await scheduler.first(child, execution.cancelled, until=attempt.deadline(attempt.policy.timeout))
    if not child.done:
        if not (execution.cancelled.done and execution.cancelled.result() == CANCEL):
            await execution.stop_child(child, Signal(start.run_id, True, CANCEL_WITH_CHILDREN))
        return attempt.stop(output)

    result = child.result()
    error = None
    if result.status != "Succeeded":
        error = user_error(result.message or f"The run of pipeline '{start.pipeline}' was {result.status.lower()}.")
        error.error_code = CannotRunHere.CODE if result.ends_run else error.error_code

    def with_result(value: Any) -> Json:
        returned = {"pipelineReturnValue": value} if value else {}
        if attempt.node.properties.get("operationType") == "InvokeFabricPipeline":
            returned["properties"] = {"returnValue": value or {}}
        return output | returned

    reply = Reply("Failed" if error else "Succeeded", with_result(result.return_value), error, secure=result.secure)
    outcome = attempt.conclude(reply, shown=with_result(MASK))
    outcome.marked = result.marked and with_result(result.marked)
    outcome.fresh |= attempt.number > 0  # an earlier attempt may have done the new work
    return attempt.with_inner_work(outcome, result)


def _child_start(attempt: Attempt) -> tuple[Start, bool]:
    parent, properties = attempt.execution.run.start, dict(attempt.node.properties)
    if len(parent.ancestors) >= _DEEPEST:
        raise ActivityError(f"Pipelines may call each other at most {_DEEPEST} deep.")
    written = properties.pop("parameters", None) or {}
    settings = read(ExecutePipeline, attempt.evaluate(properties), "typeProperties")
    arguments, shown, secure = {}, {}, []
    for name, value in written.items():
        arguments[name], shown[name], is_secure = attempt.scope.evaluate(value, f"typeProperties.parameters.{name}")
        if is_secure or attempt.policy.secure_input:
            secure.append(name)
    attempt.remember_secrets(arguments)
    pipeline = settings.pipeline.reference_name
    hidden = attempt.execution.run.secure_in.get(pipeline.lower(), ())
    shown |= {name: MASK for name in shown if name.lower() in hidden}
    attempt.record_input(
        {
            "pipeline": {"referenceName": pipeline},
            "waitOnCompletion": settings.wait_on_completion,
            "parameters": shown,
        }
    )
    run_id = child_run_id(parent.run_id, attempt.path, attempt.number)
    recovery = None
    if parent.recovery and not attempt.frame.fresh:
        earlier = parent.recovery.earlier  # empty if 0.2.0 began the parent
        callers = [run.run_id for run in earlier if run.generation >= attempt.frame.generation]
        callers = callers if earlier else [parent.recovery.run_id]
        is_retry = attempt.node.key in parent.recovery.repeated
        recovery = Recovery("", path=attempt.path, callers=callers, is_retry=is_retry)
    if attempt.number:
        callers = [parent.run_id, *(recovery.callers if recovery else ())]
        recovery = Recovery("", path=attempt.path, callers=callers, is_retry=True)
    start = replace(
        parent,
        run_id=run_id,
        group_id=run_id,
        series="",
        pipeline=pipeline,
        arguments=arguments,
        marked={name: marked for name, value in written.items() if (marked := attempt.scope.marked(value))},
        secure=secure,
        invoked_by=InvokedBy(attempt.id, attempt.node.name, "PipelineActivity", parent.pipeline, parent.run_id),
        trigger=parent.trigger
        | {"TriggerType": "PipelineActivity", "TriggerName": attempt.id, "TriggerId": attempt.id},
        recovery=recovery,
        work=parent.work and (parent.work[0], derived_id(parent.work[1], attempt.path)),
        follows_failure=attempt.frame.follows_failure or attempt.number > 0,
        ancestors=[*parent.ancestors, parent.run_id],
    )
    return start, settings.wait_on_completion
