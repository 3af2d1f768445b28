"""Starts a trigger's pipelines for one occurrence. Ids come from the occurrence, so doing it twice changes nothing."""

from datetime import datetime
from functools import partial
from random import Random
from typing import Any

import msgspec
from msgspec.structs import replace

from shared.definitions.parameters import global_values
from shared.definitions.redaction import redact_error, redact_refusal
from shared.definitions.settings import Json
from shared.errors import UsageError
from shared.expressions import ExpressionError, Scope, resolve
from shared.expressions.gaps import has_gap, resolve_marked
from shared.runs import control, history, queueing
from shared.runs.messages import derived_id, new_id
from shared.runs.records import InvokedBy, timestamp
from shared.runs.runtime import Runtime
from triggers import records
from triggers.records import StoredRun, TriggerRun
from triggers.state import Published, TriggerState, change_state, state_of


class Occurrence(msgspec.Struct):
    """A scheduled time, a window or an event."""

    trigger_run_id: str
    # Shown in the trigger run.
    properties: dict[str, str]
    scheduled: datetime | None = None
    # `trigger().outputs`. Its `body` is `triggerBody()`.
    outputs: Json = {}
    # One of several late occurrences of a schedule, whose runs go one after another.
    catches_up: bool = False


class _TriggerScope(Scope):
    def __init__(self, trigger: Published, occurrence: Occurrence, now: datetime) -> None:
        self._trigger, self._occurrence, self._now = trigger, occurrence, now
        self._random = Random(occurrence.trigger_run_id)

    def trigger(self) -> Json:
        return {
            "name": self._trigger.name,
            "outputs": self._occurrence.outputs,
            "scheduledTime": timestamp(self._occurrence.scheduled or self._now),
            "startTime": timestamp(self._now),
        }

    def trigger_body(self) -> Any:
        return self._occurrence.outputs.get("body") or super().trigger_body()

    def pipeline(self) -> Json:
        return {"globalParameters": global_values(self._trigger.factory.global_parameters)}

    def now(self) -> datetime:
        return self._now

    def random(self) -> Random:
        return self._random


def fire(runtime: Runtime, trigger: Published, occurrence: Occurrence) -> None:
    """Fires a schedule or event trigger, whose trigger run ends once its pipelines have started."""
    if not records.has_fired(runtime, occurrence.trigger_run_id):
        started, refusal = start_pipelines(runtime, trigger, occurrence, 0)
        status = "Failed" if refusal else "Succeeded"
        _record(runtime, trigger.name, trigger.definition.type, occurrence, status, refusal, started)


def record_missed(runtime: Runtime, name: str, kind: str, occurrence: Occurrence, why: str) -> None:
    _record(runtime, name, kind, occurrence, "Missed", f"{why} Rerun it to start it.", {})


def has_begun(runtime: Runtime, occurrence: Occurrence) -> bool:
    """Whether its first pipeline run exists, even if a host died before it recorded the trigger run."""
    return history.find_run(runtime.tables, run_id_of(occurrence.trigger_run_id, 0)) is not None


def rerun(runtime: Runtime, trigger: Published, stored: StoredRun, request_id: str | None = None) -> None:
    """A missed occurrence keeps its trigger run, which now fires. Any other gets a new one for each `request_id`."""
    earlier = stored.run.trigger_run_id
    again = earlier if stored.run.status == "Missed" else request_id or new_id()
    change_state(runtime, trigger.name, lambda state: state.reruns.update({again: earlier}))
    if runtime.fires_triggers:
        fire_reruns(runtime, trigger, {again: earlier})


def fire_reruns(runtime: Runtime, trigger: Published, reruns: dict[str, str]) -> None:
    for again, earlier in reruns.items():
        if stored := records.find(runtime, earlier):
            fire(runtime, trigger, replace(stored_occurrence(runtime, stored), trigger_run_id=again))
        change_state(runtime, trigger.name, partial(_forget_rerun, again))


def stored_occurrence(runtime: Runtime, stored: StoredRun) -> Occurrence:
    return msgspec.json.decode(runtime.cipher.open(stored.occurrence), type=Occurrence)


def _forget_rerun(again: str, state: TriggerState) -> None:
    state.reruns.pop(again, None)


def _record(
    runtime: Runtime, name: str, kind: str, occurrence: Occurrence, status: str, message: str, started: dict[str, str]
) -> None:
    run = TriggerRun(
        occurrence.trigger_run_id, name, kind, runtime.clock(), status, message, occurrence.properties, started
    )
    sealed = runtime.cipher.seal(msgspec.json.encode(occurrence))
    records.save(runtime, StoredRun(run, int(status != "Missed"), occurrence=sealed))


def _marked(parameters: Json, scope: Scope) -> Json:
    """The arguments in which an empty value left a gap."""
    return {name: value for name, value in resolve_marked(parameters, scope).items() if has_gap(value)}


def run_id_of(trigger_run_id: str, attempt: int, place: int = 0) -> str:
    return derived_id(trigger_run_id, attempt, place)


def start_pipelines(
    runtime: Runtime, trigger: Published, occurrence: Occurrence, attempt: int
) -> tuple[dict[str, str], str]:
    """Returns the runs by pipeline name, and why any was refused. If a parameter cannot be evaluated, none starts."""
    scope, targets = _TriggerScope(trigger, occurrence, runtime.clock()), trigger.definition.targets
    try:
        arguments = [resolve(target.parameters, scope) for target in targets]
    except ExpressionError as error:
        return {}, f"The parameter '{error.path}' could not be evaluated. {redact_error(trigger.factory, error)}"
    invoked_by = InvokedBy(occurrence.trigger_run_id, trigger.name, trigger.definition.type)
    body = occurrence.outputs.get("body") or {}
    event = (
        {"TriggerEvent": {"FileName": body["fileName"], "FolderPath": body["folderPath"]}} if "fileName" in body else {}
    )
    # Senders reuse the ids of events, so what an event says counts too.
    firing = derived_id(state_of(runtime, trigger.name).epoch, msgspec.json.encode(occurrence.outputs, order="sorted"))
    started, refusals = {}, []
    for place, (target, values) in enumerate(zip(targets, arguments, strict=True)):
        name, run_id = target.pipeline_reference.reference_name, run_id_of(occurrence.trigger_run_id, attempt, place)
        if occurrence.catches_up:
            queueing.line_up(runtime, trigger.name, name, run_id)
        first = run_id_of(occurrence.trigger_run_id, 0, place) if attempt else None
        try:
            control.start_run(
                runtime,
                trigger.factory,
                name,
                values,
                run_id=run_id,
                invoked_by=invoked_by,
                trigger=event,
                repeats=first,
                marked=_marked(target.parameters, scope),
                firing=firing,
            )
        except UsageError as error:
            refusals.append(redact_refusal(trigger.factory, name, error))
        else:
            started[f"{name} ({place + 1})" if name in started else name] = run_id
    return started, "\n".join(refusals)
