"""The rows that failed an assertion or that a database rejected: counting them, and writing them to a log."""

from itertools import chain
from typing import NamedTuple
from uuid import NAMESPACE_OID, uuid5

from activities.call import Call
from activities.dataflow.locations import Locations
from activities.endpoints import Batches
from activities.endpoints.files.writing import FileSink
from shared.dataflows import casts, types
from shared.dataflows.graph import FlowStep
from shared.dataflows.options import ERROR_LOG_SERVICE, TableSink
from shared.dataflows.plan import Stream
from shared.dataflows.transformations.sources_and_sinks import Output
from shared.dataflows.values import Value
from shared.formats.batches import closing_batches

_CSV = {"firstRowAsHeader": True, "rowDelimiter": "\n", "escapeChar": '"', "encodingName": "UTF-8 without BOM"}


def counted(rows: int) -> str:
    return f"{rows:,} row{'s' * (rows != 1)}"


def open_log(call: Call, locations: Locations, step: FlowStep, kind: str, container: str, folder: str) -> FileSink:
    """A CSV file on the sink's `rejectedDataLinkedService`. A repeated task or a retry replaces it."""
    key = step.key
    name = f"{step.name}-{kind}-{uuid5(NAMESPACE_OID, f'{call.operation_id}|{key}')}.csv"
    location = {"container": container, "folderPath": folder, "fileName": name}
    service = call.resolver.service(locations.reference(step, ERROR_LOG_SERVICE))
    return FileSink(
        call, call.resolver.inline_dataset(key, "DelimitedText", _CSV | {"location": location}, service), {}
    )


class FailedAssertions(NamedTuple):
    """The rows that reach a sink with an error from an assert or a cast."""

    output: Output
    sql: str

    @classmethod
    def of(cls, output: Output, incoming: Stream) -> "FailedAssertions | None":
        """None unless the sink leaves such rows out or logs them."""
        options, errors = output.options, incoming.tags.get("errors")
        if not errors or not (options.ignore_assert_failed_rows or options.output_assert_failed_rows):
            return None
        columns = ["true"]
        if options.output_assert_failed_rows:
            columns = [_as_text(field.value) for field in output.fields]
            for part in ("key", "value"):
                columns.append(f"array_to_string(list_transform({errors}, lambda e: coalesce(e.{part}, '')), '; ')")
        listed = ", ".join(f"{sql} AS o{index}" for index, sql in enumerate(columns))
        rows = f"FROM {incoming.relation.name} WHERE len({errors}) > 0 ORDER BY {incoming.sort_value}"
        return cls(output, f"SELECT {listed} {rows}")

    def report(self, call: Call, locations: Locations, batches: Batches) -> set[str]:
        """Takes the rows of `sql`. Returns the path of the log, if one was written."""
        options, log = self.output.options, None
        with closing_batches(batches):
            if not len(first := next(batches)):
                return set()
            if options.output_assert_failed_rows:
                container = options.assert_container or options.assert_file_system
                log = open_log(call, locations, self.output.step, "failed-assertions", container, options.assert_folder)
                names = _with_added([field.name for field in self.output.fields], "AssertIds", "AssertMessages")
                rows = log.write(batch.rename_columns(names) for batch in chain([first], batches)).rows
            else:
                rows = sum(map(len, chain([first], batches)))
        did = "left out" if options.ignore_assert_failed_rows else "was also given"
        call.warn(f"sink '{self.output.step.key}' {did} {counted(rows)} that failed an assertion.{_see(log)}")
        return {log.place.path} if log else set()


class RejectedRows(NamedTuple):
    """The rows that a database refused, under `errorHandlingOption: 'allErrors'`."""

    call: Call
    locations: Locations
    step: FlowStep
    options: TableSink

    def report(self, rejected: Batches) -> None:
        """Call it before the commit. Each batch ends with the operation, the error's code and its message."""
        options, log, rows, reason = self.options, None, 0, ""

        def watched() -> Batches:
            nonlocal rows, reason
            for batch in rejected:
                rows, reason = rows + len(batch), reason or batch[batch.num_columns - 1][0].as_py()
                yield batch.rename_columns(_with_added(batch.schema.names[:-3], *batch.schema.names[-3:]))

        batches = watched()
        if (first := next(batches, None)) is not None and options.output_rejected_data:
            container = options.rejected_container or options.rejected_file_system
            log = open_log(self.call, self.locations, self.step, "rejected", container, options.rejected_folder)
            log.write(chain([first], batches))
        for _ in batches:
            pass
        message = f"left out {counted(rows)} that the database rejected.{_see(log)} The first reason: {reason}"
        self.call.remember(self._checkpoint, message.encode() if rows else b"", across_attempts=True)

    def summary(self) -> str:
        """What the load that was committed rejected, in this task or an earlier one. Empty if nothing."""
        return b"".join(self.call.recall(self._checkpoint, across_attempts=True)).decode()

    @property
    def _checkpoint(self) -> str:
        return f"rejected {uuid5(NAMESPACE_OID, self.step.key).hex}"


def _as_text(value: Value) -> str:
    return value.sql if value.type == types.BINARY else casts.convert(value, types.STRING).sql


def _with_added(names: list[str], *added: str) -> list[str]:
    """An added name gets underscores before it until no column has it."""
    for name in added:
        while name.lower() in map(str.lower, names):
            name = f"_{name}"
        names = [*names, name]
    return names


def _see(log: FileSink | None) -> str:
    return f" See '{log.place.path}' in '{log.store.name}'." if log else ""
