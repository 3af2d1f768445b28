"""Sinks that commit by themselves: databases and Delta tables, which act on alterRow's marks, and any other dataset."""

from collections import Counter
from typing import Any
from uuid import NAMESPACE_OID, uuid5

import pyarrow as pa
from msgspec.structs import replace

from activities.call import Call
from activities.dataflow.error_rows import RejectedRows, counted
from activities.dataflow.locations import Locations, copy_settings
from activities.endpoints import Batches, open_sink
from shared.dataflows import options as models
from shared.dataflows import types
from shared.dataflows.graph import FlowStep
from shared.dataflows.plan import DELETE, INSERT, OPERATION, UPDATE, UPSERT
from shared.dataflows.transformations.projection import Field
from shared.dataflows.transformations.sources_and_sinks import Output
from shared.dataflows.types import FlowError
from shared.dataflows.values import Value
from shared.errors import did_you_mean
from shared.formats.batches import closing_batches

_DEFAULT_VACUUM_HOURS = 30 * 24
# Each mark's name, and the option that allows it.
_MARKS = {
    INSERT: ("insert", "insertable"),
    UPDATE: ("update", "updateable"),
    DELETE: ("delete", "deletable"),
    UPSERT: ("upsert", "upsertable"),
}


def _changes(options: models.KeyedSink) -> bool:
    return options.updateable or options.deletable or options.upsertable


def layout(output: Output) -> list[Field]:
    """The fields to write, and then each row's mark unless all are inserts."""
    options: models.KeyedSink = output.options
    tag = output.scope.streams[0].tags.get("mark")
    if tag is None and not (options.insertable or options.upsertable):
        raise FlowError("It allows no inserts, and no alterRow marks its rows for anything else.")
    mark = f"coalesce({tag or 'NULL'}, {INSERT if tag or not options.upsertable else UPSERT})"
    marks = Field(OPERATION, Value(f"CAST({mark} AS TINYINT)", types.BYTE))
    declared = {one.name.lower(): one.type for one in output.step.declared("input")}
    fields = [_narrowed(field, declared.get(field.name.lower())) for field in output.fields]
    if not _changes(options):
        return [*fields, marks] if tag else fields
    names = [field.name for field in fields]
    if not options.keys:
        raise FlowError("To update, upsert or delete, it needs `keys`.")
    for key in options.keys:
        if key.lower() not in map(str.lower, names):
            raise FlowError(f"The key '{key}' is not among the columns that it writes.{did_you_mean(key, names)}")
    return [*fields, marks]


def refused_marks(locations: Locations, output: Output) -> list[int]:
    """The marks of the rows that a keyed sink leaves out."""
    options = output.options
    refused = [mark for mark, (_, option) in _MARKS.items() if not getattr(options, option)]
    if isinstance(options, models.TableSink):
        return refused
    # As in ADF, only a mark for deletion counts where a Delta table has no rows to change.
    takes_all = _replaces(options) or options.truncate or not locations.table(output.step, options).exists()
    return [mark for mark in refused if mark == DELETE or not takes_all]


def left_out_warning(sink: FlowStep, mark: int, rows: int) -> str:
    name, option = _MARKS[mark]
    return (
        f"sink '{sink.key}' left out {counted(rows)} marked for {name}, since {option} is off. "
        "Turn it on, or change the marks in alterRow."
    )


def _replaces(options: Any) -> bool:
    return bool(options.overwrite if isinstance(options, models.DeltaSink) else options.recreate)


def _allowed(call: Call, output: Output, batches: Batches, refused: list[int]) -> Batches:
    """Leaves out the rows that have one of those marks, and warns of them."""
    options, left = output.options, Counter[int]()
    with closing_batches(batches):
        for batch in batches:
            if OPERATION in batch.schema.names:
                import pyarrow.compute as pc

                is_refused = pc.is_in(batch[OPERATION], pa.array(refused, pa.int8()))
                if is_refused.true_count:
                    counts = pc.value_counts(batch[OPERATION].filter(is_refused)).to_pylist()
                    left.update({one["values"]: one["counts"] for one in counts})
                    batch = batch.filter(pc.invert(is_refused))
                batch = batch if _changes(options) else batch.drop_columns([OPERATION])
            yield batch
    for mark, rows in sorted(left.items()):
        call.warn(left_out_warning(output.step, mark, rows))


def _narrowed(field: Field, declared: types.Type | None) -> Field:
    """Cuts a time stamp to a date, and rounds to a decimal, where the sink's own schema asks for it."""
    kind = field.value.type
    if declared and (
        (kind, declared) == (types.TIMESTAMP, types.DATE)
        or (declared.kind == "decimal" and kind.kind in types.FRACTIONAL)
    ):
        return field._replace(value=Value(f"CAST(CAST({field.value.sql} AS VARCHAR) AS {declared.sql})", declared))
    return field


def rejects_rows(options: models.Sink) -> bool:
    return isinstance(options, models.TableSink) and options.error_handling_option == "allErrors"


def _call_for(call: Call, sink: FlowStep) -> Call:
    """A sink's checkpoints and generated keys follow from these ids, so each of a flow's sinks needs its own."""
    ids = (call.operation_id, call.activity_run_id)
    operation, attempt = (str(uuid5(NAMESPACE_OID, f"{one}|{sink.key}")) for one in ids)
    return replace(call, operation_id=operation, activity_run_id=attempt)


def has_committed(call: Call, locations: Locations, step: FlowStep, options: Any) -> bool:
    """Whether an earlier attempt or task has committed the sink's transaction, or may have."""
    if not isinstance(options, models.KeyedSink):
        return False  # the checkpoint of its group tells
    if isinstance(options, models.TableSink):
        from activities.endpoints.database.loading import may_have_loaded
        from activities.endpoints.database.session import place_of

        return may_have_loaded(call, place_of(locations.dataset(step, options))[0], step.key)
    table = locations.table(step, options)
    return table.has_loaded(table.load_id(step.key))


def write(call: Call, locations: Locations, output: Output, batches: Batches) -> int:
    step, options = output.step, output.options
    if isinstance(options, models.DatasetSink):
        sink = open_sink(_call_for(call, step), locations.dataset(step, options), copy_settings(options))
        return sink.write(batches).rows
    if isinstance(options, models.TableSink):
        from activities.endpoints.database.changes import apply_changes

        dataset = locations.dataset(step, options)
        batches = _allowed(call, output, batches, refused_marks(locations, output))
        if own_writer := dataset.service.own_writer:
            if rejects_rows(options):
                raise FlowError(f"A sink of the type {dataset.service.type} can only stop at the first error.")
            return own_writer(_call_for(call, step), dataset, options, batches)
        return apply_changes(
            call,
            dataset,
            batches,
            name=step.key,
            keys=options.keys if _changes(options) or options.skip_key_writes else [],
            operation=OPERATION if _changes(options) else None,
            skip_key_writes=options.skip_key_writes,
            truncate=options.truncate,
            recreate=options.recreate,
            before=options.pre_sqls,
            after=options.post_sqls,
            on_rejected=RejectedRows(call, locations, step, options).report if rejects_rows(options) else None,
        ).rows
    from activities.endpoints.delta.table import Load

    is_delta = isinstance(options, models.DeltaSink)
    replaces = _replaces(options)
    clause = step.clause("partitionBy")
    by_key = bool(clause) and output.scope.constant(clause[0]) == "key"
    codec = (options.compression_type or options.compression_codec).replace("none", "uncompressed")
    load = Load(
        step.key,
        overwrite=replaces or options.truncate,
        schema="merge" if is_delta and options.merge_schema else "replace" if replaces else "keep",
        keys=options.keys if _changes(options) else [],
        write_keys=not options.skip_key_writes,
        partition_by=[output.scope.field(node)[0] for node in clause[2:]] if by_key else [],
        compression=codec,
    )
    table = locations.table(step, options)
    rows = table.write(_allowed(call, output, batches, refused_marks(locations, output)), load)
    if is_delta:
        table.vacuum(options.vacuum if options.vacuum > 0 else _DEFAULT_VACUUM_HOURS)
    return rows
