"""One attempt at an activity: its evaluated properties and its record."""

from datetime import datetime, timedelta
from typing import Any

from msgspec.structs import replace

from orchestrators.execution import ActivityResult, Execution, Frame, RunResult
from orchestrators.scheduler import LONGEST
from orchestrators.scope import ActivityScope
from shared.credentials import without_credentials
from shared.definitions.graph import Graph, Node
from shared.definitions.pipeline import Policy
from shared.definitions.settings import S, read
from shared.errors import ActivityError, CannotRunHere
from shared.expressions import to_text
from shared.runs.masking import SECURE_INPUT, SECURE_OUTPUT, masked_failure, texts_in
from shared.runs.messages import Reply, derived_id, stopped
from shared.runs.records import FAILURES, ActivityRun, user_error

# With secureInput, texts of at least this length are masked in errors. Shorter ones are likely keywords or names.
_SECRET_LENGTH = 8
_NO_POLICY = Policy()


class Attempt:
    def __init__(self, execution: Execution, frame: Frame, node: Node, number: int) -> None:
        self.execution = execution
        self.frame = frame
        self.node = node
        self.number = number
        start = execution.run.start
        self.path = derived_id(frame.path, node.key)
        self.id = derived_id(start.run_id, start.seed, self.path, number)
        self.kept = kept = execution.kept(frame, self.path)
        if kept and kept.generation > frame.generation:
            self.frame = frame = replace(frame, generation=kept.generation)
        self.scope = ActivityScope(
            execution, frame, kept.activity_run_id if kept else self.id, kept.started if kept else None
        )
        self.policy = _NO_POLICY
        # Whether anything evaluated so far is secure.
        self.secure = False
        self.record = ActivityRun(
            activity_run_id=self.id,
            activity_name=node.name,
            activity_type=node.activity.type,
            pipeline_name=start.pipeline,
            pipeline_run_id=start.run_id,
            activity_run_start=execution.scheduler.now,
            order=execution.next_order(self.id),
            retry_attempt=number or None,
            input={},
            parent_activity_run_id=frame.container_id,
            iteration=list(frame.iteration),
            iteration_hash=frame.path,
            item=frame.item_shown,
            values_from_run_id=kept.run_id if kept else None,
            mocked=node.key in start.mocked or f"{start.pipeline.lower()}/{node.key}" in start.mocked,
        )

    def prepare(self) -> None:
        activity = self.node.activity
        self.policy = self.node.fixed_policy or read(
            Policy, self.scope.evaluate(activity.policy, "policy")[0], "policy"
        )
        self.scope.reads.hides_every_error = self.policy.secure_input
        for entry in activity.user_properties:
            try:
                shown = to_text(self.scope.evaluate(entry.get("value"), "userProperties")[1])
            except ActivityError as error:  # a label for the monitor does not fail its activity
                shown = str(error)
            self.record.user_properties[str(entry.get("name"))] = shown

    def evaluate(self, value: Any, path: str = "typeProperties", *, is_input: bool = False) -> Any:
        evaluated, shown, secure = self.scope.evaluate(value, path)
        self.secure |= secure
        self.remember_secrets(evaluated)
        if is_input:
            self.record_input(shown)
        return evaluated

    def remember_secrets(self, evaluated: Any) -> None:
        if self.policy.secure_input:
            self.scope.secrets.update(text for text in texts_in(evaluated) if len(text) >= _SECRET_LENGTH)

    def record_input(self, shown: Any) -> None:
        self.record.input = SECURE_INPUT if self.policy.secure_input else without_credentials(shown, self.scope.secrets)

    def settings(self, model: type[S]) -> S:
        return read(model, self.evaluate(self.node.properties, is_input=True), "typeProperties")

    def deadline(self, timeout: timedelta | None) -> datetime | None:
        """When the timeout ends, counted from the attempt's start, or that of an Until around it if that is sooner."""
        own = None if timeout is None else self.record.activity_run_start + min(timeout, LONGEST)
        return min((each for each in (own, self.frame.deadline) if each), default=None)

    def record_in_progress(self, output: Any = None) -> None:
        """Shows an activity that will take a while as InProgress."""
        if self.frame.is_recorded:
            self.execution.record(replace(self.record, output=output))

    async def run_body(self, body: Graph, frame: Frame | None = None) -> ActivityResult:
        return await self.execution.run_graph(self.execution, replace(frame or self.frame, container_id=self.id), body)

    def succeed(self, output: Any, *, secure: bool = False, shown: Any = None) -> ActivityResult:
        return self.conclude(Reply("Succeeded", output, secure=secure), shown=shown)

    def fail(self, message: str, code: str = "") -> ActivityResult:
        return self.conclude(Reply("Failed", error=user_error(message, code)))

    def stop(self, output: Any = None) -> ActivityResult:
        return self.conclude(replace(stopped(timed_out=not self.execution.is_ended_early), output=output))

    def end_as(self, body: ActivityResult, output: Any = None) -> ActivityResult:
        """Ends a container as its body did."""
        output = output or {}
        if body.status == "Succeeded":
            result = self.succeed(output)
        elif body.status == "Cancelled":
            result = self.stop(output)
        else:
            reason = body.error.message if body.error else ""
            message = (
                f"Activity failed because an inner activity failed; Inner activity name: {body.name}, Error: {reason}"
            )
            code = CannotRunHere.CODE if body.ends_run else "ActionFailed"
            result = self.conclude(Reply("Failed", output, user_error(message, code)))
        return self.with_inner_work(result, body)

    def with_inner_work(self, result: ActivityResult, inner: ActivityResult | RunResult) -> ActivityResult:
        """Adds what a container's body or a child run did anew, or reused."""
        result.fresh |= inner.fresh
        result.follows_failure |= inner.follows_failure
        result.generation, result.reused = max(result.generation, inner.generation), inner.reused
        return result

    def conclude(self, reply: Reply, *, shown: Any = None, recorded: bool = False) -> ActivityResult:
        """Ends the attempt. Its record has `shown` for a secure output, unless a task has already `recorded` it."""
        now = self.execution.scheduler.now
        error = reply.error if recorded else masked_failure(reply.error, self.scope.secrets, self.record.input)
        if not recorded and self.frame.is_recorded:
            if self.policy.secure_output:
                shown = SECURE_OUTPUT
            visible = (shown or SECURE_OUTPUT) if reply.secure or self.policy.secure_output else reply.output
            self.execution.record(self.record.ended(reply.status, now, visible, error))
        kept = self.kept
        return ActivityResult(
            reply.status,
            self.node.name,
            reply.output,
            error,
            secure=reply.secure or self.policy.secure_output,
            fresh=self.frame.fresh,
            generation=max(self.frame.generation, reply.generation),
            follows_failure=self.frame.follows_failure or reply.status in FAILURES,
            reused=reply.reused,
            activity_run_id=kept.activity_run_id if kept else self.id,
            started=kept.started if kept else self.record.activity_run_start,
            ended=kept.ended if kept and kept.ended and reply.reused else now,
            secure_message=reply.secure_message,
            type=self.node.activity.type,
        )
