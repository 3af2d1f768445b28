"""Sources and sinks as the compiler sees them: projection, schema drift and mapping."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from shared.dataflows import arrow, casts, options, types
from shared.dataflows import syntax as tree
from shared.dataflows.graph import FlowStep
from shared.dataflows.json_types import discovered_fields
from shared.dataflows.plan import UNKNOWN_SIZE, Column, Scan, Stream
from shared.dataflows.scope import Scope
from shared.dataflows.transformations.projection import Field, mapped, project
from shared.dataflows.types import FlowError, Type
from shared.dataflows.unconverted import Watched, as_text, lost_text
from shared.dataflows.values import NULL, Value, fill
from shared.dataflows.xml_shapes import in_declared_shape
from shared.formats.documents import DOCUMENT, is_xml

_PARSED = ("short", "integer", "long", "double", "decimal")
# Leading zeros are kept, so such a column stays text.
_TEXT_PATTERNS = {
    "boolean": "(?i)true|false",
    "long": "[+-]?(0|[1-9][0-9]{0,17})",
    "double": r"[+-]?(0|[1-9][0-9]{0,14}|(0|[1-9][0-9]*)?\.[0-9]+)([eE][+-]?[0-9]+)?",
    "date": "[0-9]{4}-[0-9]{2}-[0-9]{2}",
    "timestamp": "[0-9]{4}-[0-9]{2}-[0-9]{2}([ T][0-9:.]+(Z|[+-][0-9:]+)?)?",
}
# MongoDB's dates, ObjectIds and decimals arrive as objects such as {"$date": 0}. This gives the text of their values.
_FROM_EXTENDED_JSON = (
    r"""coalesce(CAST(epoch_ms(TRY_CAST(regexp_extract({0}, '^\{"\$date":(-?[0-9]+)\}$', 1) AS BIGINT)) AS VARCHAR), """
    r"""regexp_replace({0}, '^\{"\$(?:oid|numberDecimal|numberDouble)":"([^"]*)"\}$', '\1'))"""
)


class OpenSource(NamedTuple):
    """A source whose columns are known and whose rows are ready to read."""

    schema: pa.Schema
    # Gives batches with the named columns, in any order, and a batch may lack some. Called at most once.
    # With `parses_numbers`, a text column may come already parsed as the type that is given with its name.
    read: Callable[[dict[str, Any]], Iterator[pa.RecordBatch]]
    size: int = UNKNOWN_SIZE
    is_text: bool = False  # so its columns have no types of their own
    by_position: bool = False  # its columns have no names of their own
    added: tuple[str, ...] = ()  # columns that the source's options add, which are never drifted
    parses_numbers: bool = False
    parquet_files: tuple[str, ...] = ()  # local files that DuckDB may scan instead of calling `read`


class Output(NamedTuple):
    """What a sink writes. The fields' SQL reads the relation of the scope's stream."""

    step: FlowStep
    options: Any
    scope: Scope
    fields: list[Field]


class _Reader(NamedTuple):
    opened: OpenSource
    order: str
    limit: int | None
    fields: dict[str, pa.Field]  # by column id
    # The ids that hold a text column's values as numbers, in the batches where the reader could parse them all.
    parsed: dict[str, pa.Field]
    declared: Type  # a complex type of the declared columns

    def open(self, ids: list[str]) -> pa.RecordBatchReader:
        wanted = {key: field for key, field in (self.fields | self.parsed).items() if key in ids}
        numbered = self.order in ids or not wanted
        schema = pa.schema([(key, field.type) for key, field in wanted.items()] + [(self.order, pa.int64())] * numbered)
        return pa.RecordBatchReader.from_batches(schema, self._batches(wanted, schema, numbered))

    def _batches(self, wanted: dict[str, pa.Field], schema: pa.Schema, numbered: bool) -> Iterator[pa.RecordBatch]:
        asked, count = {field.name: field.type if key in self.parsed else None for key, field in wanted.items()}, 0
        for batch in self.opened.read(asked):
            batch = batch if self.limit is None else batch.slice(0, max(0, self.limit - count))
            batch = in_declared_shape(batch, self.declared) if self.declared.names and is_xml(batch) else batch
            numbers = {one.name.lower() for one in batch.schema if one.type != pa.string()}
            columns = [
                arrow.column_as(batch, field)
                if asked[field.name] is None or (key in self.parsed) == (field.name.lower() in numbers)
                else pa.nulls(batch.num_rows, field.type)
                for key, field in wanted.items()
            ]
            rows = [pa.arange(count + 1, count + batch.num_rows + 1)] if numbered else []
            yield pa.record_batch(columns + rows, schema=schema)
            count += batch.num_rows
            if self.limit is not None and count >= self.limit:
                return


def source(step: FlowStep, settings: options.Source, scope: Scope, opened: OpenSource) -> Stream:
    plan, declared = scope.plan, step.declared()
    columns = [Column(field.name, plan.id(), arrow.from_arrow(field.type), step.name) for field in opened.schema]
    fields = {column.id: pa.field(column.name, arrow.to_arrow(column.type)) for column in columns}
    order = plan.id()
    reader = _Reader(
        opened, order, settings.limit, fields, {}, types.complex_of([(one.name, one.type) for one in declared])
    )
    relation = plan.add({key: key for key in (*fields, order)}, "", opened.size, reader.open, comes_in=order)
    if opened.parquet_files and settings.limit is None:
        outputs = {one.id: f"CAST({types.identifier(one.name)} AS {one.type.sql})" for one in columns}
        place = "(CAST(file_index AS BIGINT) << 40) + file_row_number + 1"
        plan.scans[relation.name] = Scan(opened.parquet_files, outputs | {order: place})
    raw = Scope(scope.context, Stream(relation, columns, order))
    drifts = settings.allow_schema_drift or not declared
    if is_documents := bool(columns) and columns[0].name == DOCUMENT:
        raw = _documents_as_columns(step, raw, declared, drifts or settings.validate_schema)
    unnamed = [column for column in raw.columns if column.name not in opened.added] if opened.by_position else []
    result, used, given = [], set[str](), dict[int, Value]()
    for position, one in enumerate(declared):
        found = unnamed[position : position + 1] if unnamed and one.name not in opened.added else raw.matches(one.name)
        if settings.validate_schema and len(raw.columns) > len(opened.added):
            _validate(one, found, opened.is_text or is_documents)
        value = found[0].value if found else NULL
        if isinstance(settings, options.DatasetSource) and is_documents and value.type == types.STRING:
            value = fill(_FROM_EXTENDED_JSON, types.STRING, value)
        given[position], value = value, _as_declared(raw, value, one, settings)
        if opened.parses_numbers and found and found[0].id not in used and one.type.kind in _PARSED and not one.format:
            key = plan.id()
            relation.outputs[key], reader.parsed[key] = key, pa.field(found[0].name, arrow.to_arrow(one.type))
            value = scope.call("coalesce", Value(key, one.type), value)
        used.update(column.id for column in found[:1])
        result.append(Field(one.name, value))
    rest = [column for column in raw.columns if column.id not in used and (drifts or column.name in opened.added)]
    drifted = [column for column in rest if column.name not in opened.added]
    kinds = _inferred(raw, drifted, settings) if settings.infer_drifted_column_types and opened.is_text else {}
    for column in rest:
        name = f"_col{unnamed.index(column)}_" if column in unnamed else column.name
        result.append(Field(name, casts.convert(column.value, kinds.get(column.id, column.type)), column in drifted))
    return _watched(step, raw, result, given)


def _watched(step: FlowStep, raw: Scope, fields: list[Field], given: dict[int, Value]) -> Stream:
    """The stream of these fields. `given` has, by position, what a field was converted from; its losses are counted."""
    before = [Field(fields[position].name, value) for position, value in given.items()]
    both = Scope(raw.context, project(raw, step.name, fields + before))
    result = [field._replace(value=column.value) for field, column in zip(fields, both.columns, strict=False)]
    for position, old in zip(given, both.columns[len(fields) :], strict=True):
        name, new, _ = result[position]
        if lost := lost_text(old.value, new):
            watched = raw.context.engine.unconverted.watch(Watched(step.key, name, new.type), new, lost)
            result[position] = Field(name, watched)
    return project(both, step.name, result)


def _validate(declared: tree.Declaration, found: list[Column], untyped: bool) -> None:
    if not found:
        raise FlowError(f"validateSchema is on, and the data has no column '{declared.name}'.")
    kinds = {found[0].type.kind, declared.type.kind}
    if not untyped and len(kinds) > 1 and not kinds <= set(types.NUMBERS) and not kinds & {"null", "any"}:
        raise FlowError(f"validateSchema is on, and '{declared.name}' has the type {found[0].type.kind} in the data.")


def _as_declared(scope: Scope, value: Value, declared: tree.Declaration, settings: options.Source) -> Value:
    defaults = {"date": settings.date_formats, "timestamp": settings.timestamp_formats}.get(declared.type.kind, [])
    formats = [declared.format] if declared.format or not defaults else [(pattern,) for pattern in defaults]
    tries = [casts.read_formatted(value, declared.type, one, scope.context.now.year) for one in formats]
    return tries[0] if len(tries) == 1 else scope.call("coalesce", *tries)


def _documents_as_columns(step: FlowStep, scope: Scope, declared: list[tree.Declaration], discover: bool) -> Scope:
    """Turns a column of JSON documents into a column for each top-level key."""
    document, *added = scope.columns
    present: list[tuple[str, Type]] = []
    if discover:
        present = discovered_fields(
            scope, document.value, {one.name.lower() for one in declared if one.type != types.ANY}
        )
    else:
        present = [(one.name, one.type) for one in declared if not scope.matches(one.name)]
    known = {one.name.lower(): one for one in declared if one.type != types.ANY}
    for index, (name, _) in enumerate(present):
        if one := known.get(name.lower()):
            # Values are read as text, so that a declared format applies and failed conversions can be counted.
            present[index] = (name, as_text(one.type))
    fields = [Field(column.name, column.value) for column in added]
    if not present:
        return Scope(scope.context, project(scope, step.name, fields))
    whole = Field("", casts.from_json(document.value, types.complex_of(present)))
    parsed = Scope(scope.context, project(scope, step.name, [whole, *fields]))
    keys = [Field(name, casts.member(parsed.columns[0].value, name) or NULL) for name, _ in present]
    return Scope(scope.context, project(parsed, step.name, keys + fields))


def _inferred(scope: Scope, columns: list[Column], settings: options.Source) -> dict[str, Type]:
    """The narrowest type that every value of each text column fits."""
    columns = [column for column in columns if column.type == types.STRING]
    if not columns:
        return {}
    integrals = list(types.INTEGRAL)[list(types.INTEGRAL).index(settings.preferred_integral_type) :]
    names = ("boolean", *integrals, settings.preferred_fractional_type, *types.DATETIMES)
    kinds = [types.NAMED[name] for name in names]
    tests = []
    for column in columns:
        fits = []
        for kind in kinds:
            pattern = _TEXT_PATTERNS["long" if kind.kind in types.INTEGRAL else kind.kind.replace("float", "double")]
            converts = f"TRY_CAST({column.id} AS {kind.sql}) IS NOT NULL"
            fits.append(
                f"bool_and(CASE WHEN regexp_full_match({column.id}, '{pattern}') THEN {converts} ELSE false END)"
            )
        tests.append(f"[{', '.join(f'{fit} FILTER (WHERE {column.id} IS NOT NULL)' for fit in fits)}]")
    (row,) = scope.context.engine.rows(f"SELECT {', '.join(tests)} FROM {scope.streams[0].relation.name}")
    return {column.id: kinds[fit.index(True)] for column, fit in zip(columns, row, strict=True) if True in fit}


def sink(step: FlowStep, settings: options.Sink, scope: Scope) -> Output:
    if settings.ignore_assert_failed_rows:
        scope = Scope(scope.context, scope.plan.extend(scope.streams[0], {}, f"WHERE NOT {scope.call('isError').sql}"))
    fields = [field._replace(value=casts.storable(field.value)) for field in mapped(scope, step, settings)]
    declared = {one.name.lower() for one in step.declared("input")}
    extra = [field for field in fields if declared and field.name.lower() not in declared]
    if settings.validate_schema and extra:
        raise FlowError(f"validateSchema is on, and the sink's schema has no column '{extra[0].name}'.")
    if not settings.allow_schema_drift and not step.clauses("mapColumn"):
        drifted = [field for field in fields if field.drifted and settings.allow_schema_drift is not None]
        dropped = extra if declared else drifted
        if fields and len(dropped) == len(fields):
            raise FlowError("allowSchemaDrift is off, and none of the incoming columns is in a declared schema.")
        fields = [field for field in fields if field not in dropped]
    known = {field.name.lower() for field in fields if not field.drifted}
    fields = [field for field in fields if not field.drifted or field.name.lower() not in known]
    names = [field.name.lower() for field in fields]
    if twice := next((field.name for field in fields if names.count(field.name.lower()) > 1), None):
        raise FlowError(f"Several columns are named '{twice}'. Map one of them, or set skipDuplicateMapOutputs.")
    return Output(step, settings, scope, fields)
