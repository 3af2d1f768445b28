"""A data flow's database sink: inserts, updates, upserts and deletes in one transaction."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import chain, islice

import pyarrow as pa
import pyarrow.compute as pc

from activities.call import Call
from activities.endpoints import Batches, Written
from activities.endpoints.database.conversions import as_assigned
from activities.endpoints.database.creating import create_if_missing, despite_races
from activities.endpoints.database.loading import load_once
from activities.endpoints.database.session import place_of
from shared.connections.resolver import Dataset
from shared.databases.database import Database
from shared.databases.model import Table
from shared.databases.writing import How, Writer
from shared.dataflows.plan import DELETE, INSERT, OPERATION, UPDATE, UPSERT
from shared.errors import ActivityError
from shared.spool import Spool

# The codes in the operation column, in the order in which they are applied.
_OPERATIONS: dict[int, How] = {DELETE: "delete", UPDATE: "update", UPSERT: "upsert", INSERT: "insert"}
# A value in the text of a skipped row: quoted, or nothing for a null.
_VALUE = re.compile(r', ?(?:"((?:[^"]++|"")*+)")?')
_REJECTED_AT_ONCE = 1000


class _Rejected:
    """The rows that the writers skipped, as text, each with its operation, an error code and the reason."""

    def __init__(self, names: list[str]) -> None:
        self._names, self._rows = names, Spool[list[str | None]]()

    def add(self, how: How, writer: Writer, row: str, reason: str) -> None:
        cells = [found[1] and found[1].replace('""', '"') for found in _VALUE.finditer(f",{row}")]
        values = dict(zip(writer.names, cells, strict=False))
        self._rows.add([*map(values.get, self._names), how.upper(), "RowRejected", reason])

    def batches(self) -> Batches:
        rows, names = iter(self._rows), [*self._names, "Operation", "ErrorCode", "ErrorMessage"]
        while some := list(islice(rows, _REJECTED_AT_ONCE)):
            yield pa.record_batch([pa.array(column, pa.string()) for column in zip(*some, strict=True)], names=names)

    def close(self) -> None:
        self._rows.close()


@contextmanager
def spooled_by_operation(
    batches: Batches, operation: str | None = OPERATION
) -> Iterator[dict[How, Spool[pa.RecordBatch]]]:
    """Reads all the rows, and sorts them by the column `operation`. Without that column, all are inserts."""
    with ExitStack() as stack:
        spools = {how: stack.enter_context(closing(Spool[pa.RecordBatch]())) for how in _OPERATIONS.values()}
        for batch in batches:
            for code, how in _OPERATIONS.items():
                if operation in batch.schema.names:
                    rows = batch.filter(pc.equal(batch[operation], code)).drop_columns([operation])
                else:
                    rows = batch if how == "insert" else batch[:0]
                if len(rows):
                    spools[how].add(rows)
        yield spools


def apply_changes(
    call: Call,
    dataset: Dataset,
    batches: Batches,
    *,
    name: str,
    keys: Sequence[str] = (),
    operation: str | None = None,
    skip_key_writes: bool = False,
    truncate: bool = False,
    recreate: bool = False,
    before: Sequence[str] = (),
    after: Sequence[str] = (),
    on_rejected: Callable[[Batches], None] | None = None,
) -> Written:
    """Creates the table if it is missing. `name` is the sink's; without an `operation` column, all rows are inserts.

    With `on_rejected`, rows that the table refuses are skipped, and it is given them before the commit.
    """
    service, written = place_of(dataset)
    if written is None:
        raise ActivityError(f"Dataset '{dataset.name}' names no table to write to.")
    first = next(batches)
    schema = first.drop_columns([operation] if operation else []).schema
    lower_keys = {key.lower() for key in keys}

    def names_for(how: How) -> list[str]:
        if how == "delete" and keys:
            return [column for column in schema.names if column.lower() in lower_keys]
        if how == "insert" and skip_key_writes:
            return [column for column in schema.names if column.lower() not in lower_keys]
        return list(schema.names)

    def prepare(database: Database) -> Table:
        for statement in before:
            database.execute_within(statement)
        table = database.locate(written)
        exists = database.columns(table) is not None
        if exists and recreate:
            database.drop_table(table)
        if recreate or not exists:
            create_if_missing(database, written, schema)
        elif truncate:
            database.truncate(table)
        return database.locate(written)

    def apply(database: Database, table: Table, how: How, rejected: _Rejected) -> int:
        def skip(row: str, reason: str) -> None:
            rejected.add(how, writer, row, reason)

        # A key that was rounded could find another row, so only a key's time of day is cut off.
        targets = {
            column.name.lower(): column.type
            for column in database.columns(table) or ()
            if how == "insert" or column.name.lower() not in lower_keys or pa.types.is_date(column.type)
        }
        writer = Writer(database, table, names_for(how), skip=skip if on_rejected else None, in_microseconds=True)
        fitted = (as_assigned(batch, targets, database.dialect.name) for batch in spools[how])
        if how == "insert":
            writer.insert(fitted)
        else:
            writer.merge(how, fitted, list(keys), write_keys=not skip_key_writes)
        return writer.rows

    def work(database: Database) -> int:
        if skip_key_writes and spools.get("upsert") and not database.has_transactions:
            raise ActivityError(
                f"'{service.name}' has no transactions, so a retried upsert with skipKeyWrites would add its new rows "
                "again. In alterRow, mark those for insert and the others for update."
            )
        table = despite_races(database, lambda: prepare(database))
        with closing(_Rejected(schema.names)) as rejected:
            rows = sum(apply(database, table, how, rejected) for how, spool in spools.items() if spool)
            for statement in after:
                database.execute_within(statement)
            if on_rejected:
                on_rejected(rejected.batches())
        return rows

    with spooled_by_operation(chain([first], batches), operation) as spools:
        return Written(load_once(call, service, name, work, written, after))
