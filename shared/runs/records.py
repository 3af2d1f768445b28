"""Pipeline runs and activity runs as ADF's REST API shows them. Secure values are masked before they get here."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

import msgspec

from shared.definitions.settings import Json

FINISHED = ("Succeeded", "Failed", "Cancelled")
STATUSES = ("Queued", "InProgress", "Canceling", *FINISHED)
# The name that outputs give for the integration runtime.
RUNTIME = "Headrace"
# How an activity run can fail.
FAILURES = ("Failed", "TimedOut")


class Record(msgspec.Struct, rename="camel"):
    def json(self) -> Json:
        value: Json = msgspec.to_builtins(self)
        return value


class InvokedBy(Record):
    id: str = ""
    name: str = "Manual"
    # Manual, PipelineActivity, or a trigger's type.
    invoked_by_type: str = "Manual"
    pipeline_name: str | None = None
    pipeline_run_id: str | None = None


class RunWarning(Record):
    """Something that is legal but probably not meant."""

    activity_name: str
    message: str


class PipelineRun(Record):
    run_id: str
    run_group_id: str
    pipeline_name: str
    parameters: dict[str, str]
    invoked_by: InvokedBy
    run_start: datetime
    last_updated: datetime
    status: str = "Queued"
    message: str = ""
    run_end: datetime | None = None
    duration_in_ms: int | None = None
    is_latest: bool = True
    annotations: list[Any] = []
    variables: Json = {}
    warnings: list[RunWarning] = []
    # The key's name, or the user of a command. Empty if a trigger or a pipeline started it.
    started_by: str = ""


class Failure(Record):
    error_code: str = ""
    message: str = ""
    failure_type: str = ""
    target: str = ""
    details: Any = None

    def __post_init__(self) -> None:
        if self.details is None:  # ADF has text here for the pipeline's own failures, and a list for an activity's
            self.details = "" if self.error_code in ("", "InvalidTemplate", "ActionFailed") else []


class UsedDataset(Record):
    """A dataset as an activity used it, with its parameters applied."""

    # "source", "sink", or "dataset" where the activity has only one.
    role: str
    name: str
    linked_service: str
    type_properties: Json


class ActivityRun(Record):
    activity_run_id: str
    activity_name: str
    activity_type: str
    pipeline_name: str
    pipeline_run_id: str
    activity_run_start: datetime
    # A key that sorts the run's activity runs by their start.
    order: str
    status: str = "InProgress"
    linked_service_name: str = ""
    activity_run_end: datetime | None = None
    duration_in_ms: int | None = None
    retry_attempt: int | None = None
    input: Any = None
    output: Any = None
    error: Failure = msgspec.field(default_factory=Failure)
    user_properties: Json = {}
    # The container that it ran in, and its 0-based place in each loop around it.
    parent_activity_run_id: str | None = None
    iteration: list[int] = []
    iteration_hash: str = ""
    # "Reused" where a rerun took the earlier run's output.
    recovery_status: str = "None"
    # The run that did the work, if it was reused.
    reused_from_run_id: str | None = None
    # The run whose `utcNow()`, `guid()` and `rand()` its expressions gave again.
    values_from_run_id: str | None = None
    mocked: bool = False
    # Set once it has ended, unless it has secureInput.
    datasets: list[UsedDataset] = []
    # The start of the ForEach item that it ran for.
    item: str | None = None
    # If it fails, the seconds until its next attempt. None for the last.
    retry_after: float | None = None

    @property
    def child_run_id(self) -> str | None:
        """The run that an ExecutePipeline started."""
        is_call = self.activity_type.lower() == "executepipeline" and not self.mocked
        child = self.output.get("pipelineRunId") if is_call and isinstance(self.output, dict) else None
        return child if isinstance(child, str) else None

    def ended(self, status: str, at: datetime, output: Any, error: Failure | None) -> "ActivityRun":
        at = max(at, self.activity_run_start)
        return msgspec.structs.replace(
            self,
            status=status,
            activity_run_end=at,
            duration_in_ms=milliseconds(self.activity_run_start, at),
            output=output,
            error=msgspec.structs.replace(error or Failure(), target=self.activity_name),
        )


def user_error(message: str, code: str = "") -> Failure:
    return Failure(code or "BadRequest", message, "UserError")


def iteration_suffix(iteration: Iterable[int]) -> str:
    """What follows the name of an activity in loops, such as `[2][0]`."""
    return "".join(f"[{place}]" for place in iteration)


def timestamp(moment: datetime) -> str:
    """A UTC time as ADF's system variables give it."""
    return f"{moment:%Y-%m-%dT%H:%M:%S.%f}0Z"


def time_span(span: timedelta) -> str:
    """As .NET writes it, such as 00:00:04.4408700 or 1.02:00:00."""
    span = max(span, timedelta())
    days = f"{span.days}." if span.days else ""
    fraction = f".{span.microseconds:06}0" if span.microseconds else ""
    return f"{days}{span.seconds // 3600:02}:{span.seconds // 60 % 60:02}:{span.seconds % 60:02}{fraction}"


def milliseconds(start: datetime, end: datetime) -> int:
    return round((end - start).total_seconds() * 1000)
