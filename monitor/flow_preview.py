"""Computes a data flow up to a step. No sink is written, and no source's file is moved or deleted."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC
from typing import Any, NamedTuple

import pyarrow as pa

from activities.dataflow.locations import Locations
from activities.dataflow.row_sinks import left_out_warning, refused_marks
from activities.dataflow.sources import Sources
from monitor.preview import reading
from monitor.profile_types import ColumnProfile, Profile, StepCount, Wanted
from shared import memory
from shared.dataflows import casts, checks, graph, types
from shared.dataflows.compiler import Compiler
from shared.dataflows.engine import DuckDB
from shared.dataflows.graph import Flow, FlowStep
from shared.dataflows.options import KeyedSink
from shared.dataflows.plan import INSERT, OPERATION, Stream
from shared.dataflows.transformations.sources_and_sinks import OpenSource
from shared.dataflows.values import Value
from shared.definitions.factory import Factory, Kind, Resource
from shared.definitions.loading.files import as_object
from shared.definitions.parameters import left_unset
from shared.definitions.settings import Json, at
from shared.errors import NotFound, UsageError, did_you_mean
from shared.expressions import lookup, to_text
from shared.runs.runtime import Runtime

_REFERENCES: tuple[Kind, ...] = ("dataset", "linkedService")


class _Rows(NamedTuple):
    stream: Stream
    columns: list[tuple[str, Value]]
    # The marks of the rows that a sink leaves out.
    refused: list[int]

    @property
    def mark(self) -> str:
        return f"coalesce({self.stream.tags.get('mark')}, {INSERT})"

    @property
    def kept(self) -> str:
        return " AND ".join(f"{self.mark} <> {mark}" for mark in self.refused) or "true"

    def counting(self) -> str:
        """A query for the number of rows that are kept, and then of those with each refused mark."""
        conditions = [self.kept, *(f"{self.mark} = {mark}" for mark in self.refused)]
        counts = (f"count(*) FILTER (WHERE {condition}) AS n{index}" for index, condition in enumerate(conditions))
        return f"SELECT {', '.join(counts)} FROM {self.stream.relation.name}"


@contextmanager
def flow_rows(
    runtime: Runtime, factory: Factory, resource: Resource, wanted: Wanted, profile: Profile | None, seconds: int
) -> Iterator[tuple[Iterator[pa.RecordBatch], set[str]]]:
    """A step's rows, and the secrets that were used to read them.

    Without a `profile` to fill in with the steps' counts, it gives only the first rows.
    """
    with reading(runtime, factory, seconds) as call, memory.for_flow(), ExitStack() as stack:
        reference: Json = {"parameters": {}, "datasetParameters": {}, "linkedServiceParameters": {}}
        flow = graph.load(factory, resource, reference)
        ends = _ends(flow, resource.name, wanted.at)
        shown = ends[-1]
        keys = [end.partition("@")[0] for end in (ends if profile else [shown])]
        if problems := list(checks.problems(flow, factory, *keys)):
            raise UsageError(" ".join(problems))
        steps = flow.upstream(*keys)
        _set_parameters(flow, factory, wanted.parameters)
        _require_parameters(flow, factory, steps)
        # Sources outlive the engine, whose threads read them.
        sources = stack.enter_context(closing(Sources(call, locations := Locations(call, flow))))
        engine = stack.enter_context(closing(DuckDB(call.check)))
        stack.enter_context(call.interruptible(engine.interrupt))

        def open_source(step: FlowStep, options: Any) -> OpenSource:
            opened = sources.open(step, options)
            return _sampled(opened, wanted.sample, step.key, profile) if wanted.sample and profile else opened

        now = call.started.astimezone(UTC).replace(tzinfo=None, microsecond=call.started.microsecond // 1000 * 1000)
        compiler = Compiler(flow, factory, engine, open_source, now, call.operation_id)
        for key in keys:
            compiler.compile_up_to(key)
        named = {name: step for step in steps if not step.prefix for name in _outputs(step) if ":" not in name}
        found = {name: _rows_at(flow, compiler, locations, name) for name in ({*named, shown} if profile else [shown])}
        stream, columns = found[shown].stream, found[shown].columns
        outputs = ", ".join(f"{value.sql} AS o{index}" for index, (_, value) in enumerate(columns)) or "NULL"
        query = f"SELECT {outputs} FROM {stream.relation.name} WHERE {found[shown].kept} ORDER BY {stream.sort_value}"
        if profile:
            *tables, rows = engine.store([*(found[name].counting() for name in named), query])
            query, profile.at, profile.warnings = f"FROM {rows}", shown, list(call.warnings)
            for (name, step), table in zip(named.items(), tables, strict=True):
                ((kept, *left),) = engine.rows(f"FROM {table}")
                profile.steps.append(StepCount(name, step.kind, _inputs(flow, step), kept))
                refused = zip(found[name].refused, left, strict=True)
                profile.warnings += [left_out_warning(step, mark, count) for mark, count in refused if count]
            profile.columns = [ColumnProfile(name, _type_name(value.type), 0) for name, value in columns]
            profile.warnings += [*engine.warnings, *engine.unconverted.warnings()]
        batches = stack.enter_context(closing(engine.batches(query if profile else f"{query} LIMIT {wanted.rows:d}")))
        names = [name for name, _ in columns]
        yield (batch.select(list(range(len(names)))).rename_columns(names) for batch in batches), call.resolver.secrets


def _outputs(step: FlowStep) -> list[str]:
    return [f"{step.key}@{name}" for name in step.outputs] or [step.key]


def _inputs(flow: Flow, step: FlowStep) -> list[str]:
    """For a flowlet, the streams that are passed to it."""
    feeds = [one for one in flow.steps.values() if one.key.startswith(f"{step.key}:")]
    return [key for one in (feeds if step.kind == "compose" else [step]) for key in one.inputs]


def _ends(flow: Flow, name: str, wanted: str | None) -> list[str]:
    """The streams to compute. The last one is shown."""
    if wanted is None:
        read = {key for step in flow.steps.values() for key in step.needs}
        ends = flow.sinks or [step for step in flow.steps.values() if step.key not in read]
        if not ends:
            raise UsageError(f"The data flow '{name}' has no steps.")
        return [_outputs(step)[0] for step in sorted(ends, key=lambda step: step.written("store") != "cache")]
    known = {key: key for step in flow.steps.values() for key in _outputs(step)}
    known |= {step.key: _outputs(step)[0] for step in flow.steps.values()}
    if (key := lookup(known, wanted)) is None:
        hint = did_you_mean(wanted, known) or f" Its steps: {', '.join(known)}."
        raise NotFound(f"The data flow '{name}' has no step '{wanted}'.{hint}")
    return [known[key]]


def _rows_at(flow: Flow, compiler: Compiler, locations: Locations, key: str) -> _Rows:
    refused = []
    if flow.steps[key.partition("@")[0]].kind == "sink":
        output = compiler.output(key)
        stream, columns = output.scope.streams[0], [(field.name, field.value) for field in output.fields]
        if isinstance(output.options, KeyedSink) and "mark" in stream.tags:
            refused = refused_marks(locations, output)
    else:
        stream = compiler.streams[key]
        names = [column.name.lower() for column in stream.columns]
        columns = [  # after a join, as expressions name them
            (f"{one.origin}@{one.name}" if names.count(one.name.lower()) > 1 else one.name, casts.storable(one.value))
            for one in stream.columns
        ]
    if mark := stream.tags.get("mark"):
        columns.append((OPERATION, Value(f"['insert', 'update', 'delete', 'upsert'][{mark}]", types.STRING)))
    return _Rows(stream, columns, refused)


def _type_name(kind: types.Type) -> str:
    if kind.kind == "array":
        return f"{_type_name(kind.item)}[]"
    return f"decimal({kind.precision},{kind.scale})" if kind.kind == "decimal" else kind.kind


def _sampled(opened: OpenSource, rows: int, key: str, profile: Profile) -> OpenSource:
    def read(names: dict[str, Any]) -> Iterator[pa.RecordBatch]:
        room = rows
        for batch in opened.read(names):
            yield batch.slice(0, room)
            if (room := room - batch.num_rows) < 0:
                profile.sampled.append(key)
                return

    return opened._replace(read=read, parquet_files=())


def _set_parameters(flow: Flow, factory: Factory, given: Json) -> None:
    """Puts each value where an ExecuteDataFlow activity would.

    A name that the flow does not declare goes to every source and sink whose dataset or linked service does.
    """
    own = flow.instances[""]
    declared = {one.name: one.type for one in own.parameters}
    of_steps = [
        (step.name, kind, name)
        for step in flow.steps.values()
        for kind in _REFERENCES
        if not step.prefix
        if (resource := factory.find(kind, str(at(step.entry, kind, "referenceName"))))
        for name in as_object(resource.properties.get("parameters"))
    ]
    for written, value in sorted(given.items(), key=lambda pair: "." in pair[0]):
        if key := lookup(declared, written):
            own.reference["parameters"][key] = _as_argument(value, declared[key])
            continue
        found = [each for each in of_steps if written.lower() in (each[2].lower(), f"{each[0]}.{each[2]}".lower())]
        if not found:
            known = [*declared, *(f"{step}.{name}" for step, _, name in of_steps)]
            hint = did_you_mean(written, known) or f" It takes: {', '.join(known) or 'none'}."
            raise UsageError(f"The data flow has no parameter '{written}'.{hint}")
        for step, kind, name in found:
            own.reference[f"{kind}Parameters"].setdefault(step, {})[name] = value


def _as_argument(value: Any, kind: types.Type) -> Any:
    """An activity gives an expression. Here, text and times may also come without their quotes."""
    if value is None or kind.kind not in ("string", *types.DATETIMES):
        return value
    text = to_text(value)
    if len(text) > 1 and text[0] == text[-1] == "'":
        return text
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def _require_parameters(flow: Flow, factory: Factory, steps: list[FlowStep]) -> None:
    missing = []
    for step in steps:
        dataset = factory.find("dataset", str(at(step.entry, "dataset", "referenceName")))
        if dataset and step.kind == "source":
            given = at(flow.instances[step.prefix].reference, "datasetParameters", step.name)
            given = as_object(at(step.entry, "dataset", "parameters")) | as_object(given)
            missing += [f"{step.key}.{name}" for name in left_unset(dataset.properties, given)]
    if missing:
        raise UsageError(f"The sources' datasets need a value, which may be empty, for: {', '.join(missing)}.")
