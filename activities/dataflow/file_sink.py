"""A data flow's file sink: Copy's writer, with Spark's file names, partitions and text forms."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from uuid import NAMESPACE_OID, uuid5

import pyarrow as pa
from msgspec.structs import replace

from activities.call import Call
from activities.dataflow.delimiters import with_empty_delimiters
from activities.dataflow.source_paths import NULL_PARTITION, container_of
from activities.endpoints import Batches
from activities.endpoints.files.writing import FileSink
from shared.connections.resolver import Dataset
from shared.dataflows import casts, types
from shared.dataflows import options as models
from shared.dataflows import syntax as tree
from shared.dataflows.graph import FlowStep
from shared.dataflows.plan import order_by
from shared.dataflows.transformations.projection import Field
from shared.dataflows.transformations.sources_and_sinks import Output
from shared.dataflows.types import FlowError
from shared.dataflows.values import Value, fill, literal
from shared.formats.batches import closing_batches
from shared.re2 import escape_re2
from shared.stores.base import Token, join
from shared.stores.errors import PathNotFound

# Spark's escapes for the values in folder names.
_UNSAFE = "%\"#'*/:=?\\{[]^\n\r"


class SinkFiles:
    def __init__(self, call: Call, step: FlowStep, dataset: Dataset, options: models.FileSink) -> None:
        self._options, name = options, step.key
        settings = {"quoteAllText": options.quote_all, "fileExtension": ".csv"}
        self.sink = sink = FileSink(call, dataset, {"formatSettings": settings})
        sink.format = with_empty_delimiters(sink.format, dataset, is_source=False)
        self._folder, self._format = sink.place.folder, sink.format.type
        if self._format in ("DelimitedText", "Json"):  # unlike Copy, Spark writes neither a BOM nor a CR
            own = sink.format.dataset
            changes = {"encoding_name": "UTF-8 without BOM"} if own.encoding_name.upper() in ("", "UTF-8") else {}
            if self._format == "DelimitedText":
                changes["row_delimiter"] = own.row_delimiter or "\n"
            sink.format = sink.format._replace(dataset=replace(own, **changes), quotes_header=options.quote_all)
        # Paths that come from a column start at the container.
        self._path_column = options.row_url_column or options.row_folder_url_column
        root = container_of(sink.place) if self._path_column else ""
        sink.place = sink.place._replace(folder=root if self._path_column else self._folder, name="")
        self.truncates = options.truncate or options.save_mode == "overwrite"
        if self.truncates and self._folder in ("", root):
            whole = self._folder or sink.store.name
            raise FlowError(f"sink '{name}': clearing the folder would empty all of '{whole}'.")
        # A repeated task gets the same names, and so replaces its own files.
        self._suffix = sink.named(f"-{uuid5(NAMESPACE_OID, f'{call.operation_id}|{name}')}-c000")
        self._has_names = bool(options.partition_file_names or options.file_pattern or options.row_url_column)
        self._merged_name = ""
        if self.truncates and self._format == "DelimitedText" and not (self._has_names or self._path_column):
            self._merged_name = sink.named("part-merged") if _is_inline_with_one_partition(step) else ""
            self._has_names = bool(self._merged_name)
        self._always_written: list[str] = []  # even if they get no rows
        self.target = (self._folder, options.partition_file_names, options.file_pattern)

    def layout(self, output: Output) -> tuple[list[Field], str | None]:
        """The fields to write, and SQL for each row's path unless there is only one."""
        scope, options, fields = output.scope, self._options, output.fields
        clause = output.step.clause("partitionBy")
        kind = scope.constant(clause[0]) if clause else ""
        count = scope.constant(clause[1]) if len(clause) > 1 and kind != "key" else 1
        if not isinstance(count, int) or not 1 <= count <= 10_000:
            raise FlowError("partitionBy() takes from 1 to 10,000 partitions.")
        if options.partition_file_names and len(options.partition_file_names) < count:
            raise FlowError(f"partitionFileNames needs a name for each of the {count} partitions.")
        names = [self._name(index, count) for index in range(count)]
        number = _partition(output, kind, count, clause[2:]) if count > 1 else "0"
        path = Value(f"{scope.call('array', *map(literal, names)).sql}[{number} + 1]", types.STRING)
        in_path: list[tuple[str, str]] = []
        if named := self._path_column:
            column = scope.column(tree.Name(named))
            missing = literal(f"A row has no value in '{named}', which names its file.")
            given = fill("coalesce({0}, error({1}))", types.STRING, casts.convert(column.value, types.STRING), missing)
            in_path = [(named, column.id)]
            path = given if options.row_url_column else scope.call("concat", given, literal("/"), path)
        elif kind == "key":
            for name, value in reversed([scope.field(node) for node in clause[2:]]):
                in_path.append((name, value.sql))
                path = scope.call("concat", literal(f"{name}="), _escaped(value), literal("/"), path)
        else:
            self._always_written = names[: count if self._has_names else 1]
        kept = [field._replace(value=self._as_written(output, field.value)) for field in _without(fields, in_path)]
        if fields and not kept:
            raise FlowError("Every column is part of the files' paths, so none is left to write.")
        return kept, None if self._always_written and count == 1 else path.sql

    def _name(self, index: int, count: int) -> str:
        pattern = self._options.file_pattern
        if self._options.partition_file_names:
            return self._options.partition_file_names[index]
        if pattern and count > 1 and "[n]" not in pattern:
            raise FlowError("filePattern needs [n] in it, to tell the partitions' files apart.")
        return pattern.replace("[n]", str(index + 1)) or self._merged_name or f"part-{index:05}{self._suffix}"

    def _as_written(self, output: Output, value: Value) -> Value:
        """Text files hold values as Spark writes them."""
        options, scope = self._options, output.scope
        if self._format not in ("DelimitedText", "Json"):
            return value
        pattern = {"date": options.date_format, "timestamp": options.timestamp_format}.get(value.type.kind)
        if pattern:
            return scope.call("toString", value, literal(pattern if isinstance(pattern, str) else pattern[0]))
        if self._format == "Json":
            return value
        if value.type == types.BOOLEAN and len(options.boolean_format) == 2:
            words = map(literal, options.boolean_format)
            return fill("CASE {0} WHEN true THEN {1} WHEN false THEN {2} END", types.STRING, value, *words)
        return value if value.type == types.BINARY else casts.convert(value, types.STRING)

    def stage(self, batches: Batches, has_paths: bool, tokens: list[Token]) -> int:
        """With `has_paths`, the last column has each row's path, and rows come grouped by it. Returns the rows."""
        clean, written, rows, empty = self.sink.store.clean, set(), 0, []
        with closing_batches(batches):
            if not has_paths:
                return self.sink.stage(batches, self._always_written[0], tokens)
            for path, group in groupby(_by_path(batches), lambda pair: pair[0]):
                if path is None:
                    empty = [next(group)[1]]
                elif clean(path) in written:
                    raise FlowError(f"Rows name the file '{clean(path)}' in more than one way.")
                else:
                    written.add(clean(path))
                    rows += self.sink.stage((batch for _, batch in group), path, tokens)
        for path in self._always_written:
            if clean(path) not in written:
                self.sink.stage(iter(empty), path, tokens)
        return rows

    def commit(self, tokens: list[Token], spared: set[str]) -> None:
        """Safe to repeat. The folder is cleared, but for `spared`, only once the new files are in place."""
        store = self.sink.store
        self.sink.commit(tokens)
        if self.truncates:
            needed = {path[:end] for path in spared for end, mark in enumerate(path + "/") if mark == "/"}
            with suppress(PathNotFound):
                for entry in list(store.list(self._folder, recursive=True)):
                    if entry.path not in needed:
                        store.delete(entry)
        if not self._has_names and not self._path_column:
            store.put(join(self._folder, "_SUCCESS"), b"")


def _without(fields: list[Field], columns: list[tuple[str, str]]) -> list[Field]:
    """Leaves out each column, given by name and SQL. Another column with the same value stays."""
    for name, sql in columns:
        same = [field.name for field in fields if field.value.sql == sql]
        # The sink's mapping may have renamed it.
        dropped = next((each for each in same if each.lower() == name.lower()), same[0] if same else None)
        fields = [field for field in fields if field.name != dropped]
    return fields


def _is_inline_with_one_partition(step: FlowStep) -> bool:
    written = [node.value if isinstance(node, tree.Literal) else None for node in step.clause("partitionBy")]
    return "dataset" not in step.entry and written == ["hash", 1]


def _escaped(value: Value) -> Value:
    text = escaped = casts.convert(value, types.STRING)
    for mark in _UNSAFE:
        escaped = fill("replace({0}, {1}, {2})", types.STRING, escaped, literal(mark), literal(f"%{ord(mark):02X}"))
    if value.type.kind not in (*types.INTEGRAL, "date", "boolean"):
        is_unsafe = fill("regexp_matches({0}, {1})", types.BOOLEAN, text, literal(f"[{escape_re2(_UNSAFE)}]"))
        text = fill("if({0}, {1}, {2})", types.STRING, is_unsafe, escaped, text)
    return fill(f"coalesce(nullif({{0}}, ''), '{NULL_PARTITION}')", types.STRING, text)


def _partition(output: Output, kind: str, count: int, nodes: list[tree.Node]) -> str:
    """SQL for a row's partition, from 0."""
    scope, order = output.scope, order_by(output.scope.streams[0].keys)
    if kind == "range":
        branches = " ".join(f"WHEN {scope.condition(node)} THEN {index}" for index, node in enumerate(nodes[:count]))
        return f"(CASE WHEN false THEN 0 {branches} ELSE {count - 1} END)"
    keys = ", ".join(casts.storable(scope.value(node)).sql for node in nodes)
    if keys and kind == "hash":
        return f"CAST(hash({keys}) % {count} AS BIGINT)"
    if keys and kind == "dynamicRange":
        return f"((rank() OVER (ORDER BY {keys}) - 1) * {count} // count(*) OVER ())"
    return f"((row_number() OVER (ORDER BY {order}) - 1) % {count})"


def _by_path(batches: Batches) -> Iterator[tuple[str | None, pa.RecordBatch]]:
    """The stretches of rows with one path, without that column. First, with no path, comes an empty batch."""
    import pyarrow.compute as pc

    for index, batch in enumerate(batches):
        rows, start = batch.remove_column(batch.num_columns - 1), 0
        if index == 0:
            yield None, rows.slice(0, 0)
        runs = pc.run_end_encode(batch.column(batch.num_columns - 1))
        for path, end in zip(runs.values.to_pylist(), runs.run_ends.to_pylist(), strict=True):
            yield path, rows.slice(start, end - start)
            start = end
