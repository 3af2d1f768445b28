"""Starting, cancelling and rerunning."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from shared.credentials import MASK, holds_mask, is_credential_name, without_credentials
from shared.definitions.factory import Factory
from shared.definitions.graph import Graph
from shared.definitions.parameters import bind, is_secure, kind_of
from shared.definitions.pipeline import Pipeline
from shared.definitions.settings import Json, is_secret, read
from shared.errors import NotFound, UsageError
from shared.expressions import to_text
from shared.runs import history, partial, recovering, rows, series, snapshots
from shared.runs.arguments import check_arguments
from shared.runs.callers import current_caller, local_user
from shared.runs.history import StoredRun
from shared.runs.messages import CANCEL, CANCEL_WITH_CHILDREN, Debug, Recovery, Start, new_id
from shared.runs.publishing import for_this_host
from shared.runs.records import FINISHED, InvokedBy, PipelineRun, timestamp
from shared.runs.runtime import Runtime
from shared.runs.slices import as_run_by


def start_run(
    runtime: Runtime,
    factory: Factory,
    pipeline: str,
    arguments: Json,
    *,
    run_id: str | None = None,
    invoked_by: InvokedBy | None = None,
    trigger: Json | None = None,
    mocked: tuple[str, ...] = (),
    repeats: str | None = None,
    marked: Json | None = None,
    checking: Literal["types", "missing", "strict"] = "types",
    debug: Debug | None = None,
    secure: Sequence[str] = (),
    local: Path | None = None,
    firing: str = "",
) -> str:
    """Refuses a pipeline that Headrace cannot run as ADF would. Calls with the same `run_id` make one run.

    Arguments of a wrong type are always refused. `checking` adds forgotten ones, and then unknown ones too.
    `repeats` is the first run of a series that this one joins, as another run of a trigger's window does.
    `secure` names arguments to mask, and `local` the stand-ins to use if this host has none.
    """
    factory = as_run_by(factory, invoked_by.name, pipeline) if invoked_by else factory
    snapshot = _validated_snapshot(runtime, factory, pipeline, mocked, runtime.environment.local or local, debug)
    for name, value in arguments.items():
        if holds_mask(value):
            raise UsageError(f"The value for parameter '{name}' holds {MASK}, the mask of a secret. Give the real one.")
    if checking != "types":
        definition = factory.get("pipeline", pipeline)
        part = msgspec.structs.replace(definition, properties=partial.part_to_run(definition, debug))
        check_arguments(part, arguments, strict=checking == "strict")
    run_id = run_id or new_id()
    invoked_by = invoked_by or InvokedBy(new_id().replace("-", ""))
    variables = {
        "TriggerType": invoked_by.invoked_by_type,
        "TriggerName": invoked_by.name,
        "TriggerId": invoked_by.id,
        "TriggerTime": timestamp(runtime.clock()),
    }
    start = Start(
        run_id=run_id,
        group_id=run_id,
        pipeline=factory.get("pipeline", pipeline).name,
        snapshot=snapshot,
        arguments=arguments,
        invoked_by=invoked_by,
        trigger=variables | (trigger or {}),
        claim=new_id(),
        mocked=[name.lower() for name in mocked],
        marked=marked or {},
        secure=list(secure),
        debug=debug,
        firing=firing,
    )
    launch(runtime, series.as_retry(runtime, start, repeats) if repeats else start)
    return run_id


def rerun(
    runtime: Runtime,
    reference: str,
    factory: Factory | None = None,
    *,
    from_failure: bool = False,
    from_activity: str | None = None,
    same_group: bool = True,
    run_id: str | None = None,
) -> str:
    """Runs again with the same arguments, and with the same definitions unless newer ones are given.

    This host's overrides and stand-ins apply. A run that used stand-ins never moves to the real services.
    """
    earlier = history.get_run(runtime.tables, reference)
    if earlier.status not in FINISHED:
        raise UsageError(f"Run {reference} is {earlier.status}. Resume it, or cancel it before a rerun.")
    start = stored_start(runtime, reference)
    pinned = snapshots.load(runtime, start.snapshot)
    factory = factory or for_this_host(runtime, pinned.factory)
    if start.invoked_by.invoked_by_type == "TumblingWindowTrigger":
        factory = as_run_by(factory, start.invoked_by.name, start.pipeline)
    snapshot = _validated_snapshot(
        runtime,
        factory,
        start.pipeline,
        tuple(start.mocked),
        runtime.environment.local or pinned.stand_ins,
        start.debug,
    )
    recovery = Recovery(reference) if from_failure else None
    if from_activity:
        graph = Graph.of(factory.get("pipeline", start.pipeline))
        recovery = recovering.from_activity(runtime.tables, reference, graph, from_activity)
    run_id = run_id or new_id()
    again = msgspec.structs.replace(
        start,
        run_id=run_id,
        group_id=start.group_id if same_group else run_id,
        snapshot=snapshot,
        claim=new_id(),
        firing="",
        ancestors=[],
        recovery=recovery,
        work=start.work if recovery else None,
        loads_again=False,
    )
    launch(runtime, series.as_rerun(runtime, again, series.series_of(runtime, start)))
    return run_id


def launch(runtime: Runtime, start: Start) -> None:
    if register(runtime, start).claim is None:
        runtime.client.start(start.run_id, msgspec.json.encode(start))


def launch_detached(runtime: Runtime, start: Start) -> None:
    """Starts a child that its parent does not wait for.

    It is listed with its ancestors before they are checked, so a cancellation at the same moment cannot miss it.
    """
    for ancestor in start.ancestors:
        table, partition, key = rows.detached_child(ancestor, start.run_id)
        runtime.tables.put(table, partition, {key: b""})
    launch(runtime, series.resolved(runtime, start))
    above = (history.find_run(runtime.tables, ancestor) for ancestor in start.ancestors)
    if any(stored and stored.cancels_children for stored in above):
        cancel(runtime, start.run_id)


def restart_if_lost(runtime: Runtime, run_id: str) -> None:
    """Starts a run that a process recorded, and then died before starting."""
    stored = history.find_run(runtime.tables, run_id)
    if stored and stored.claim is None:
        launch(runtime, stored_start(runtime, run_id))


def register(runtime: Runtime, start: Start) -> StoredRun:
    """Records a run as Queued, unless it is known."""
    definition = snapshots.load(runtime, start.snapshot).factory.get("pipeline", start.pipeline)
    pipeline = read(Pipeline, definition.properties)
    values = bind(pipeline.parameters, start.arguments, f"pipeline '{definition.name}'")
    secure = secure_parameters(pipeline, start)
    shown = {name: MASK if name in secure else to_text(without_credentials(value)) for name, value in values.items()}
    now = runtime.clock()
    start_row = series.start_row(runtime, start.run_id)
    if not start_row.insert(start):
        known = history.find_run(runtime.tables, start.run_id)
        if known and known.claim:
            return known
        if known is None:
            start_row.write(start)
    run = PipelineRun(start.run_id, start.group_id, definition.name, shown, start.invoked_by, now, now)
    run.annotations = [*pipeline.annotations, *partial.annotations(start.debug)]
    if start.invoked_by.invoked_by_type == "Manual" or (start.group_id != start.run_id and current_caller.get()):
        run.started_by = (current_caller.get() or local_user()).name
    stored = history.create_run(runtime.tables, run)
    if start.series:
        series.join(runtime, start)
    if start.group_id != start.run_id:
        _mark_as_latest(runtime, start)
    return stored


def secure_parameters(pipeline: Pipeline, start: Start) -> list[str]:
    wrapped = [name for name, value in start.arguments.items() if is_secret(value)]
    derived = [name.lower() for name in (*start.secure, *wrapped)]
    return [
        name
        for name, entry in pipeline.parameters.items()
        if is_secure(entry) or name.lower() in derived or (is_credential_name(name) and kind_of(entry.type) != "bool")
    ]


def stored_start(runtime: Runtime, run_id: str) -> Start:
    start = series.find_start(runtime, run_id)
    if start is None:
        raise NotFound(f"There is no run '{run_id}'.")
    return start


def is_debug_run(runtime: Runtime, run_id: str) -> bool:
    """Whether it has mocks, skips its waits or runs only a part. False if its start cannot be read."""
    with suppress(UsageError):
        start = stored_start(runtime, run_id)
        return bool(start.debug or start.mocked)
    return False


def cancel(runtime: Runtime, run_id: str, *, recursive: bool = True) -> PipelineRun:
    """Asks a run to stop, and returns at once. A finished run is left as it is, but not its unfinished children."""
    run = _ask_to_stop(runtime, run_id, recursive)
    # A child that its parent waits for is cancelled by the parent's orchestrator.
    for child in history.detached_runs(runtime.tables, run_id) if recursive else ():
        with suppress(NotFound):
            _ask_to_stop(runtime, child, recursive)
    return run


def _ask_to_stop(runtime: Runtime, run_id: str, recursive: bool) -> PipelineRun:
    def mark(stored: StoredRun) -> bool:
        if stored.run.status in FINISHED:
            return False
        stored.run.status = "Canceling"
        stored.cancels_children |= recursive
        return True

    stored = history.change_run(runtime.tables, run_id, runtime.clock(), mark)
    if stored.run.status == "Canceling":
        restart_if_lost(runtime, run_id)
        runtime.client.signal(run_id, CANCEL_WITH_CHILDREN if recursive else CANCEL)
    return stored.run


def wake(runtime: Runtime, instance_id: str, activity_run_id: str) -> None:
    """Ends an attempt's `Later` early."""
    runtime.client.signal(instance_id, activity_run_id)


def _validated_snapshot(
    runtime: Runtime, factory: Factory, pipeline: str, mocked: tuple[str, ...], local: Path | None, debug: Debug | None
) -> str:
    from shared.definitions.validation import require_runnable

    unused = partial.left_out(factory.get("pipeline", pipeline), debug)
    require_runnable(factory, pipeline, local=local is not None, mocked=(*mocked, *unused))
    return snapshots.save(runtime, snapshots.Snapshot(factory.needed_by(pipeline), str(local) if local else None))


def _mark_as_latest(runtime: Runtime, start: Start) -> None:
    """Only the newest run of a group is `isLatest`."""

    def retire(stored: StoredRun) -> bool:
        stored.run.is_latest = False
        return True

    previous = history.latest_rerun(runtime.tables, start.group_id) or start.group_id
    if previous != start.run_id and history.find_run(runtime.tables, previous):
        history.index(runtime.tables, history.change_run(runtime.tables, previous, None, retire).run)
    table, partition, key = rows.latest_rerun(start.group_id)
    runtime.tables.put(table, partition, {key: start.run_id.encode()})
