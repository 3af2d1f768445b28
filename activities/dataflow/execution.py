"""Runs a data flow's sinks, a group at a time in their `saveOrder`.

All of a group's rows are computed before any of them is committed, so a flow may overwrite what it reads. A checkpoint
tells a repeated task which files are staged and which sinks are done. The task computes the other sinks again, provided
that their sources have not changed.
"""

import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC
from hashlib import sha256
from typing import TYPE_CHECKING, NamedTuple

import msgspec
import pyarrow as pa

from activities.call import Call
from activities.dataflow import row_sinks, source_paths
from activities.dataflow.deleting import refuse_widened_paths
from activities.dataflow.error_rows import FailedAssertions, RejectedRows
from activities.dataflow.file_sink import SinkFiles
from activities.dataflow.locations import Locations, flow_of, settings_of
from activities.dataflow.repeats import repeated_sink
from activities.dataflow.source_versions import SourceVersions
from activities.dataflow.sources import Sources
from activities.endpoints.files.places import locate
from activities.endpoints.files.writing import discard, staged_files
from shared.dataflows import checks, graph
from shared.dataflows.compiler import Compiler
from shared.dataflows.engine import DuckDB
from shared.dataflows.graph import FlowStep
from shared.dataflows.options import CacheSink, KeyedSink
from shared.dataflows.plan import keeps_order, order_by
from shared.dataflows.transformations.sources_and_sinks import Output
from shared.dataflows.types import FlowError
from shared.definitions.settings import Json
from shared.errors import ActivityError
from shared.formats.documents import json_rows
from shared.stopping import finishing
from shared.stores.base import Token
from shared.stores.errors import Changed

if TYPE_CHECKING:
    from activities.repeated_loads import RepeatedLoad

MAX_OUTPUT_BYTES = 64 << 20


class _Staged(msgspec.Struct):
    rows: int
    tokens: list[Token]


class _Checkpoint(msgspec.Struct):
    """The progress of one `saveOrder` group. `consumed` is keyed by source, and the others by sink."""

    staged: dict[str, _Staged] = {}
    rows: dict[str, int] = {}  # the row count of each sink that has committed
    values: dict[str, list[Json]] = {}
    consumed: dict[str, list[tuple[str, str, str]]] = {}


class _Query(NamedTuple):
    output: Output
    sql: str
    names: list[str]
    has_paths: bool


def _save_groups(flow: graph.Flow) -> dict[int, list[FlowStep]]:
    """The sinks by `saveOrder`. A cached sink that others read, and that has no output, is computed as they need it."""
    read = {step.key for sink in flow.sinks for step in flow.upstream(*sink.needs)}
    is_ordered = any(sink.written("saveOrder") for sink in flow.sinks if sink.written("store") != "cache")
    groups: dict[int, list[FlowStep]] = {}
    for sink in flow.sinks:
        if not (_only_caches(sink) and sink.key in read):
            # The designer gives every cached sink a saveOrder, which must not put it after the sinks that have none.
            order = int(sink.written("saveOrder") or 0) if is_ordered or not _only_caches(sink) else 0
            groups.setdefault(order, []).append(sink)
    return groups


def _only_caches(sink: FlowStep) -> bool:
    return sink.written("store") == "cache" and not sink.written("output")


def run(call: Call) -> Json:
    return Execution(call).run()


class Execution:
    def __init__(self, call: Call) -> None:
        self._call, self._settings = call, settings_of(call)
        factory, self._flow = call.resolver.factory, flow_of(call)
        if problems := list(checks.problems(self._flow, factory)):
            raise FlowError(" ".join(problems))
        self._locations = Locations(call, self._flow)
        self._file_sinks: list[SinkFiles] = []
        self._metrics: Json = {}
        self._values: Json = {}
        self._failures: list[str] = []

    def run(self) -> Json:
        call, flow = self._call, self._flow
        is_repeat = not call.first_time("flow")
        with ExitStack() as stack:
            # Sources outlive the engine, whose threads read them.
            self._sources = stack.enter_context(closing(Sources(call, self._locations)))
            self._engine = stack.enter_context(closing(DuckDB(call.check)))
            stack.enter_context(call.interruptible(self._engine.interrupt))
            stack.callback(self._warn)
            now = call.started.astimezone(UTC).replace(tzinfo=None, microsecond=call.started.microsecond // 1000 * 1000)
            self._compiler = Compiler(
                flow, call.resolver.factory, self._engine, self._sources.open, now, call.operation_id
            )
            self._versions = SourceVersions(call, self._has_committed)
            groups = _save_groups(flow)
            consumed: dict[str, list[tuple[str, str, str]]] = {}
            for order in sorted(groups):
                later = [sink.key for other, sinks in groups.items() if other > order for sink in sinks]
                consumed = self._run_group(groups[order], self._sources_of(*later)).consumed | consumed
            for file_sink in self._file_sinks if is_repeat else ():
                file_sink.sink.sweep()
            status = {"computeAcquisitionDuration": 0, "metrics": self._metrics}
            output = {"runStatus": status | ({"output": self._values} if self._values else {})}
            if self._failures:
                raise ActivityError(" ".join(self._failures), output=output)
            for key, files in consumed.items():
                store = locate(self._locations.dataset(flow.steps[key], self._compiler.options(flow.steps[key]))).store
                for file in files:
                    call.check()
                    source_paths.move_or_delete(call, store, *file)
        return output

    def _warn(self) -> None:
        for message in (*self._engine.warnings, *self._engine.unconverted.warnings()):
            self._call.warn(message)

    def _run_group(self, sinks: list[FlowStep], needed_later: set[str]) -> _Checkpoint:
        call, began, files = self._call, time.monotonic(), {}
        refuse_widened_paths(call, self._flow, self._compiler, sinks)
        for sink in sinks:
            if checks.storage_kind(sink, call.resolver.factory) == "files":
                options = self._compiler.options(sink)
                files[sink.key] = SinkFiles(call, sink, self._locations.dataset(sink, options), options)
        self._file_sinks += files.values()
        # The name includes the paths, since those of a retry may differ if they contain the current time.
        targets = [(sink.key, sink.key in files and files[sink.key].target) for sink in sinks if not _only_caches(sink)]
        name = f"sinks {sha256(repr(targets).encode()).hexdigest()[:16]}"
        earlier = call.recall(name, across_attempts=True)
        checkpoint = msgspec.json.decode(earlier[0], type=_Checkpoint) if earlier else _Checkpoint()
        self._resume_commits(checkpoint, files)
        pending = [sink for sink in sinks if sink.key not in checkpoint.rows and sink.key not in checkpoint.staged]
        queries = [self._query(self._compiler.output(sink.key), files.get(sink.key)) for sink in pending]
        for key in sorted(self._sources_of(*(sink.key for sink in pending)) & needed_later):
            self._engine.materialize_sources(f"FROM {self._compiler.streams[key].relation.name}")
        # A repeated task may have to compute these again after another sink has committed.
        repeatable = [one.key for one in pending if one.key not in files or self._settings.continue_on_error]
        self._check_sources(pending, needed_later | self._sources_of(*repeatable if len(sinks) > 1 else ()))
        # A lone file sink is written as its rows are computed: nothing shows before the commit.
        stored, logs = [], set[str]()
        asserted = [FailedAssertions.of(one.output, self._compiler.streams[one.output.step.key]) for one in queries]
        failed = [one for one in asserted if one]
        if failed or not (len(pending) == 1 and pending[0].key in files):
            stored = self._engine.store([one.sql for one in queries] + [one.sql for one in failed])
            for one, table in zip(failed, stored[len(queries) :], strict=True):
                logs |= one.report(call, self._locations, self._engine.batches(f"FROM {table}"))
            queries = [one._replace(sql=f"FROM {table}") for one, table in zip(queries, stored, strict=False)]
        self._stage([one for one in queries if one.output.step.key in files], files, checkpoint)
        self._sources.close()
        checkpoint.consumed = self._sources.consumed | checkpoint.consumed

        def save() -> None:
            call.remember(name, msgspec.json.encode(checkpoint), across_attempts=True)

        self._versions.begin([key for key in checkpoint.staged if key not in checkpoint.rows], is_certain=True)
        save()
        spared = logs | {token["path"] for staged in checkpoint.staged.values() for token in staged.tokens}
        with finishing():
            for key, staged in checkpoint.staged.items():
                if key not in checkpoint.rows:
                    files[key].commit(staged.tokens, spared)
                    if load := self._repeated(self._flow.steps[key]):
                        load.confirm([token["path"] for token in staged.tokens])
                    checkpoint.rows[key] = staged.rows
        for query in queries:
            if (key := query.output.step.key) not in files:
                save()
                self._versions.begin([key], is_certain=not isinstance(query.output.options, KeyedSink))
                with self._naming_in_errors(key):
                    checkpoint.rows[key] = self._write(query, checkpoint)
        save()
        for table in stored:
            self._engine.drop(table)
        for sink in sinks:
            self._report(sink, checkpoint, time.monotonic() - began)
        return checkpoint

    def _resume_commits(self, checkpoint: _Checkpoint, files: dict[str, SinkFiles]) -> None:
        """A sink is written again if some of its files are gone, as when another run has cleared its folder."""
        for key in checkpoint.staged.keys() - checkpoint.rows.keys():
            self._call.confirm()
            try:
                files[key].sink.commit(checkpoint.staged[key].tokens)
            except Changed:
                discard(files[key].sink.store, checkpoint.staged.pop(key).tokens)
                if files[key].truncates:
                    self._versions.forget(key)

    def _sources_of(self, *sinks: str) -> set[str]:
        return {step.key for step in self._flow.upstream(*sinks) if step.kind == "source"}

    def _check_sources(self, pending: list[FlowStep], needed_again: set[str]) -> None:
        readers: dict[str, list[str]] = {}
        for sink in pending:
            for key in self._sources_of(sink.key):
                readers.setdefault(key, []).append(sink.key)
        for key, sinks in sorted(readers.items()):
            if key in needed_again or self._versions.knows(key):
                known, relation = self._sources.versions, self._compiler.streams[key].relation
                self._versions.check(key, known[key] if key in known else self._engine.digest(relation), sinks)

    def _repeated(self, sink: FlowStep) -> "RepeatedLoad | None":
        return repeated_sink(self._call, self._locations, sink, self._compiler.options(sink))

    def _has_committed(self, key: str) -> bool:
        sink = self._flow.steps[key]
        return row_sinks.has_committed(self._call, self._locations, sink, self._compiler.options(sink))

    def _query(self, output: Output, files: SinkFiles | None) -> _Query:
        stream, fields, path, condition = output.scope.streams[0], output.fields, None, "true"
        try:
            if files:
                fields, path = files.layout(output)
            elif isinstance(output.options, KeyedSink):
                fields = row_sinks.layout(output)
        except FlowError as error:
            raise FlowError(f"sink '{output.step.key}': {error}") from None
        columns = [f"{field.value.sql} AS o{index}" for index, field in enumerate(fields)]
        if not columns:  # as from a source that found no files and declares no columns
            columns, condition = ["NULL AS nothing"], "false"
        order = []
        if path:
            columns.append(f"{path} AS path")
            order = ["path", order_by(stream.keys)]
        elif stream.is_sorted or (output.options.keys if isinstance(output.options, KeyedSink) else not files):
            order = [] if stream.comes_in_order and keeps_order(*columns) else [order_by(stream.keys)]
        sql = f"SELECT {', '.join(columns)} FROM {stream.relation.name} WHERE {condition}"
        sql += f" ORDER BY {', '.join(order)}" if order else ""
        return _Query(output, sql, [field.name for field in fields], bool(path))

    def _batches(self, query: _Query) -> Generator[pa.RecordBatch, None, None]:
        rows = 0
        with closing(self._engine.batches(query.sql)) as batches:
            for batch in batches:
                rows += batch.num_rows
                self._call.progress.update(sink=query.output.step.key, rowsWritten=rows)
                names = [*query.names, ""] if query.has_paths else query.names
                # A sink without fields still has a placeholder column, which is dropped here.
                yield batch.select(list(range(batch.num_columns - len(names), batch.num_columns))).rename_columns(names)

    def _stage(self, queries: list[_Query], files: dict[str, SinkFiles], checkpoint: _Checkpoint) -> None:
        """A failure discards the files of every sink or, under `continueOnError`, only those of its own."""
        with ExitStack() as all_sinks:
            for query in queries:
                key = query.output.step.key
                with self._naming_in_errors(key), ExitStack() as own:
                    tokens = own.enter_context(staged_files(files[key].sink.store))
                    batches, load = self._batches(query), self._repeated(query.output.step)
                    new = load.sift(batches, has_paths=query.has_paths) if load else batches
                    rows = files[key].stage(new, query.has_paths, tokens)
                    if load:
                        load.seal()
                    checkpoint.staged[key] = _Staged(rows, tokens)
                    all_sinks.enter_context(own.pop_all())
            self._sources.verify()
            self._call.confirm()

    def _write(self, query: _Query, checkpoint: _Checkpoint) -> int:
        if not isinstance(query.output.options, CacheSink):
            load = self._repeated(query.output.step)
            with closing(self._batches(query)) as batches:
                new = load.watch(load.sift(batches)) if load else batches
                rows = row_sinks.write(self._call, self._locations, query.output, new)
            if load:
                load.confirm()
            return rows
        if not query.output.options.output:
            return sum(map(len, self._batches(query)))
        values, size = list[Json](), 0
        limit = " LIMIT 1" if self._settings.cache_sinks.first_row_only else ""
        for batch in self._batches(query._replace(sql=query.sql + limit)):
            size += batch.nbytes
            if size > MAX_OUTPUT_BYTES:
                raise FlowError(f"It would put more than {MAX_OUTPUT_BYTES >> 20} MB in the activity's output.")
            values += json_rows(batch)
        checkpoint.values[query.output.step.key] = values
        return len(values)

    @contextmanager
    def _naming_in_errors(self, key: str) -> Iterator[None]:
        try:
            yield
        except ActivityError as error:
            if not self._settings.continue_on_error:
                raise ActivityError(f"sink '{key}': {error}", error.code) from None
            self._failures.append(f"sink '{key}': {error}")

    def _report_rejected(self, rejected: RejectedRows) -> None:
        if summary := rejected.summary():
            report = self._call.warn if rejected.options.report_success_on_error else self._failures.append
            report(f"sink '{rejected.step.key}' committed its load, but {summary}")

    def _report(self, sink: FlowStep, checkpoint: _Checkpoint, seconds: float) -> None:
        if sink.key in checkpoint.values:
            self._values[sink.key] = {"value": checkpoint.values[sink.key], "count": len(checkpoint.values[sink.key])}
        if row_sinks.rejects_rows(options := self._compiler.options(sink)) and sink.key in checkpoint.rows:
            self._report_rejected(RejectedRows(self._call, self._locations, sink, options))
        counts = self._sources.rows
        self._metrics[sink.key] = {
            "rowsWritten": checkpoint.rows.get(sink.key, 0),
            "sinkProcessingTime": round(seconds * 1000),
            "sources": {
                one.key: {"rowsRead": counts[one.key]} for one in self._flow.upstream(sink.key) if one.key in counts
            },
        }
