"""Puts batches into a table, inside the caller's transaction."""

import os
from collections.abc import Callable, Iterable
from contextlib import closing
from datetime import timedelta
from functools import partial, reduce
from typing import Any, Literal

import pyarrow as pa

from shared.databases.columns import schema_for, to_rows
from shared.databases.database import Database
from shared.databases.keyless import Keyless
from shared.databases.model import BIND, Column, DatabaseError, Table, closest
from shared.errors import did_you_mean
from shared.formats.batches import Batches, Origin, Skip
from shared.formats.types import is_number, is_text, mark_of
from shared.mapping import Mapping
from shared.spool import Spool

How = Literal["insert", "update", "upsert", "delete"]


class RefusedRow(DatabaseError):
    """The message starts with where the row came from."""


def _named(columns: list[Column], names: Iterable[str], table: Table) -> list[Column]:
    known = {column.name: column for column in columns}
    chosen: dict[str, Column] = {}
    for name in names:
        found = closest(name, known)
        if found is None:
            raise DatabaseError(f"'{table}' has no column '{name}'.{did_you_mean(name, known)}")
        if found in chosen:
            raise DatabaseError(f"Two source columns would fill the column '{found}' of '{table}'.")
        chosen[found] = known[found]
    return list(chosen.values())


def _row_text(batch: pa.RecordBatch, index: int = 0) -> str:
    values = (column[index].as_py() for column in batch.columns)
    return ", ".join("" if value is None else '"' + str(value).replace('"', '""') + '"' for value in values)


def _with_type_defaults(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Replaces NULL as PolyBase does: by 0, empty text or the first day of 1900."""
    for index, field in enumerate(batch.schema):
        kind = field.type
        if batch[index].null_count and not mark_of(field):
            is_day = pa.types.is_date(kind) or (pa.types.is_timestamp(kind) and not kind.tz)
            if is_day or is_text(kind) or is_number(kind) or pa.types.is_boolean(kind):
                default = pa.scalar("1900-01-01" if is_day else "" if is_text(kind) else "0").cast(kind)
                batch = batch.set_column(index, field, batch[index].fill_null(default))
    return batch


class Writer:
    """Writes batches with the columns `names` to a table that exists.

    With `finds_refused_row` it takes the slower way that `skip` needs, and raises RefusedRow where that would skip.
    """

    def __init__(
        self,
        database: Database,
        table: Table,
        names: list[str],
        *,
        columns: list[Column] | None = None,
        skip: Skip = None,
        finds_refused_row: bool = False,
        truncates: bool = False,
        in_microseconds: bool = False,
        fills_nulls: bool = False,
        batch_rows: int | None = None,
        batch_timeout: timedelta | None = None,
    ) -> None:
        self._database = database
        self._table = table
        self._known = columns or database.columns(table) or []
        if not self._known:
            raise DatabaseError(
                f"The table '{table}' does not exist, or this login cannot see it. "
                'Create it, or set the sink\'s "tableOption" to "autoCreate".'
            )
        targets = _named(self._known, names, table)
        self.names = [name for name, column in zip(names, targets, strict=True) if not column.read_only]
        self._columns = [column for column in targets if not column.read_only]
        self._skip = skip
        self._is_searching = finds_refused_row
        self._by_rows = bool(skip) or finds_refused_row
        self._searched: list[pa.RecordBatch] = []
        self._fills_nulls = fills_nulls
        self._truncates = truncates
        self._in_microseconds = in_microseconds  # the rows' times may have lost finer digits
        self._batch_rows = batch_rows
        self._batch_timeout = batch_timeout
        self.rows = 0
        self.bytes = 0
        self.keyless = Keyless([])

    def fitted(self, batches: Batches) -> Batches:
        """The batches with the table's names and types, none empty and none larger than the batch size."""
        names = [column.name for column in self._columns]
        mapping = Mapping({"typeConversionSettings": {"allowDataTruncation": self._truncates}})
        renamed = (
            pa.RecordBatch.from_arrays(
                [batch[source] for source in self.names],
                schema=pa.schema(
                    [batch.field(source).with_name(name) for source, name in zip(self.names, names, strict=True)],
                    batch.schema.metadata,
                ),
            )
            for batch in batches
            if len(batch)
        )
        for batch in mapping.conform(renamed, schema_for(self._columns), self._skip):
            batch = self._without_misfits(_with_type_defaults(batch) if self._fills_nulls else batch)
            self.rows += len(batch)
            self.bytes += batch.nbytes
            if self._is_searching:
                self._searched.append(batch)
            batch = self.keyless.set_aside(batch)
            step = max(self._batch_rows or len(batch), 1)
            for start in range(0, len(batch), step):
                yield batch.slice(start, step)

    def insert(self, batches: Batches) -> None:
        self._load(self._table, batches)

    def merge(self, how: How, batches: Batches, keys: list[str], write_keys: bool = True) -> None:
        """Updates, upserts or deletes by the rows' keys. Without `keys`, the table's primary key is used."""
        database, table = self._database, self._table
        keys = [column.name for column in _named(self._known, keys or database.primary_key(table), table)]
        if not keys:
            raise DatabaseError(f"The {how} needs key columns, and '{table}' has no primary key. Name them in `keys`.")
        if absent := [key for key in keys if key not in (column.name for column in self._columns)]:
            raise DatabaseError(f"The key column '{absent[0]}' of '{table}' is not among the columns that are written.")
        others = [column for column in self._columns if column.name not in keys]
        changed = None if how == "delete" else [column for column in others if not column.identity]
        added = (self._columns if write_keys else others) if how == "upsert" else None
        self.keyless = Keyless(keys if how == "upsert" and write_keys else [])
        with closing(self.keyless):
            (self._merge_staged if database.has_stages else self._merge_by_rows)(batches, keys, changed, added)
            for batch in self.keyless.missing_from(database, table, self._columns):
                self._write(batch, partial(database.append, table, self._columns))

    def _merge_staged(
        self, batches: Batches, keys: list[str], changed: list[Column] | None, added: list[Column] | None
    ) -> None:
        database, table = self._database, self._table
        stage = database.create_stage(f"headrace_stage_{os.urandom(4).hex()}", table, self._columns)

        def apply() -> None:
            if changed is None:
                database.delete_from(table, stage, keys)
            elif changed:
                database.update_from(table, stage, [column.name for column in changed], keys)
            if added is not None:
                database.insert_from(table, stage, added, keys)

        if self._by_rows and database.dialect.savepoint[0]:
            self._merge_skipping(stage, batches, keys, apply)
        else:
            self._load(stage, batches)
            if changed is not None:
                self._refuse_repeated_keys(stage, keys)
            if self._in_microseconds:
                self._refuse_near_keys(stage, keys)
            apply()
        database.drop_stage(stage)

    def _merge_skipping(self, stage: Table, batches: Batches, keys: list[str], apply: Callable[[], None]) -> None:
        """Tries all rows at once. If the table refuses that, goes through them again to find those at fault."""
        database, clear = self._database, f"DELETE FROM {self._database.dialect.table(stage)}"

        def keep(rows: pa.RecordBatch) -> None:
            database.append(stage, self._columns, rows)
            spool.add(rows)

        def apply_alone(rows: pa.RecordBatch) -> None:
            database.append(stage, self._columns, rows)
            apply()
            database.execute(clear)

        with closing(Spool[pa.RecordBatch]()) as spool:
            for batch in self.fitted(batches):
                self._write(batch, keep)
            self._refuse_repeated_keys(stage, keys)
            if self._in_microseconds:
                self._refuse_near_keys(stage, keys)
            if database.try_rows(apply):
                database.execute(clear)
                for batch in spool:
                    self._write(batch, apply_alone)

    def _merge_by_rows(
        self, batches: Batches, keys: list[str], changed: list[Column] | None, added: list[Column] | None
    ) -> None:
        def write(rows: pa.RecordBatch) -> None:
            missing = _change_rows(self._database, self._table, rows, keys, changed)
            if added and len(missing):
                self._database.append(self._table, added, missing.select([column.name for column in added]))

        seen: set[tuple[Any, ...]] = set()
        for batch in self.fitted(batches):
            known = [key for key in to_rows(batch.select(keys)) if None not in key]
            expected = len(seen) + len(known)
            seen.update(known)
            if changed is not None and len(seen) < expected:
                raise self._repeated(expected - len(seen), keys)
            self._write(batch, write)

    def _write(self, batch: pa.RecordBatch, write: Callable[[pa.RecordBatch], None]) -> None:
        with self._database.time_limit(self._batch_timeout, "writeBatchTimeout"):
            if self._by_rows:
                self._database.write_skipping(batch, write, self._refused)
            else:
                write(batch)

    def _load(self, table: Table, batches: Batches) -> None:
        database = self._database
        if not (self._by_rows or self._batch_timeout):
            database.load(table, self._columns, self.fitted(batches))
            return
        for batch in self.fitted(batches):
            with database.time_limit(self._batch_timeout, "writeBatchTimeout"):
                if self._by_rows:
                    database.append_skipping(table, self._columns, batch, self._refused)
                else:
                    database.append(table, self._columns, batch)

    def _refused(self, row: pa.RecordBatch, reason: str) -> None:
        if self._skip is None:
            raise RefusedRow(f"{self._origin_of(row)}: {reason}")
        self.rows -= 1
        self._skip(_row_text(row), reason)

    def _origin_of(self, row: pa.RecordBatch) -> str:
        """Of rows that are equal, the last is at fault whichever constraint they break."""
        import pyarrow.compute as pc

        for batch in reversed(self._searched):
            matches = (pc.is_in(batch[name], row[name]) for name in row.schema.names)
            if places := pc.indices_nonzero(reduce(pc.and_, matches)).to_pylist():
                return Origin.of(batch).at(places[-1])
        return "A row"

    def _refuse_repeated_keys(self, stage: Table, keys: list[str]) -> None:
        dialect = self._database.dialect
        known = " AND ".join(f"{dialect.quote(key)} IS NOT NULL" for key in keys)
        groups = f"SELECT 1 AS n FROM {dialect.table(stage)} WHERE {known} GROUP BY {dialect.names(keys)}"
        [(count,)] = self._database.query(f"SELECT COUNT(*) FROM ({groups} HAVING COUNT(*) > 1) g")
        if count:
            raise self._repeated(count, keys)

    def _refuse_near_keys(self, stage: Table, keys: list[str]) -> None:
        if count := self._database.count_near_keys(self._table, stage, _named(self._known, keys, self._table)):
            raise DatabaseError(
                f"The key ({', '.join(keys)}) of {count} row(s) in '{self._table}' differs from an incoming one only "
                "in the seventh digit of a second, which a data flow's time stamp does not hold. Read the column as "
                "text, with CAST(column AS varchar(34)) in the source's query, or use another key."
            )

    def _repeated(self, count: int, keys: list[str]) -> DatabaseError:
        return DatabaseError(
            f"{count} value(s) of the key ({', '.join(keys)}) occur more than once in the source, "
            f"so it is not clear which row belongs in '{self._table}'. Remove the repeats, or add key columns."
        )

    def _without_misfits(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Fails or skips the rows that the server would reject without naming them, or would silently alter."""
        for column in self._columns:
            place = f"the column '{column.name}' ({column.native}) of '{self._table}'"
            if column.length is not None:
                overlong = _overlong(batch[column.name], column.length)
                batch = self._without(batch, overlong, f"A value is too long for {place}.")
            if column.code_page and not self._truncates:
                reason = (
                    f"A value has a character that {place} cannot hold, since its code page is {column.code_page}. "
                    "Make the column an nvarchar, or set allowDataTruncation to let the server replace the character."
                )
                batch = self._without(batch, _beyond_code_page(batch[column.name], column.code_page), reason)
        return batch

    def _without(self, batch: pa.RecordBatch, rows: list[int], reason: str) -> pa.RecordBatch:
        if not rows:
            return batch
        if self._skip is None:
            raise DatabaseError(f"{Origin.of(batch, self.rows).at(rows[0])}: {reason}")
        for index in rows:
            self._skip(_row_text(batch, index), reason)
        return batch.take(pa.array(sorted(set(range(len(batch))).difference(rows)), pa.int32()))


def _beyond_code_page(values: pa.Array, code_page: int) -> list[int]:
    import pyarrow.compute as pc

    rows = pc.indices_nonzero(pc.invert(pc.string_is_ascii(values)))
    texts, codec = values.take(rows).to_pylist(), f"cp{code_page}"
    pairs = zip(rows.to_pylist(), texts, strict=True)
    return [row for row, text in pairs if text.encode(codec, "ignore").decode(codec) != text]


def _overlong(values: pa.Array, length: int) -> list[int]:
    import pyarrow.compute as pc

    if (pc.max(pc.binary_length(values)).as_py() or 0) <= length:
        return []
    # SQL drops excess trailing spaces without an error.
    lengths = pc.utf8_length(pc.utf8_rtrim(values, " ")) if values.type == pa.string() else pc.binary_length(values)
    return list(pc.indices_nonzero(pc.greater(lengths, length)).to_pylist())


def _change_rows(
    database: Database, table: Table, batch: pa.RecordBatch, keys: list[str], changed: list[Column] | None
) -> pa.RecordBatch:
    """One row at a time, updates the columns `changed`, or deletes if None. Returns the rows that the table lacks."""
    target, quote = database.dialect.table(table), database.dialect.quote
    match = " AND ".join(f"{quote(key)} = {BIND}" for key in keys)
    # A driver may count only the rows whose values an UPDATE altered, so that count cannot tell.
    present = [
        None not in key and database.query(f"SELECT COUNT(*) FROM {target} WHERE {match}", key)[0][0] > 0
        for key in to_rows(batch.select(keys))
    ]
    found = batch.filter(pa.array(present, pa.bool_()))
    if changed is None:
        for key in to_rows(found.select(keys)):
            database.execute(f"DELETE FROM {target} WHERE {match}", key)
    elif changed:
        settings = ", ".join(f"{quote(each.name)} = {database.placeholder(each)}" for each in changed)
        for row in to_rows(found.select([*(column.name for column in changed), *keys])):
            database.execute(f"UPDATE {target} SET {settings} WHERE {match}", row)
    return batch.filter(pa.array([not each for each in present], pa.bool_()))
