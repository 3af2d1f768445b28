"""A Delta table in a file store. A load is one commit, which carries an id that a repeated task finds."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import reduce
from itertools import chain
from operator import and_
from typing import Any, Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from deltalake import CommitProperties, DeltaTable, Transaction, WriterProperties, write_deltalake
from deltalake.exceptions import CommitFailedError, TableNotFoundError

from activities.call import Call
from activities.endpoints import Batches
from activities.restored_loads import has_first_row, require_still_loaded
from shared.clock import assume_utc
from shared.dataflows import arrow
from shared.dataflows.plan import DELETE, INSERT, OPERATION, UPDATE, UPSERT
from shared.dataflows.types import identifier
from shared.errors import ActivityError, HeadraceError, did_you_mean
from shared.formats.batches import closing_batches
from shared.formats.documents import as_columns
from shared.state.watermarks import behind_sink
from shared.stores.base import Store

_REPEATABLE_BYTES = 64 << 20


class Load(NamedTuple):
    name: str = ""  # tells apart the loads of one activity
    overwrite: bool = False
    schema: Literal["keep", "merge", "replace"] = "keep"
    # With keys, rows are merged as their OPERATION column says, or else upserted.
    keys: Sequence[str] = ()
    write_keys: bool = True
    partition_by: Sequence[str] = ()
    compression: str = ""


class Snapshot:
    """One version of a table."""

    def __init__(self, table: "Table", delta: DeltaTable) -> None:
        self._table, self._delta = table, delta
        self.schema: pa.Schema = pa.schema(delta.schema().to_arrow())

    def identity(self) -> tuple[object, int]:
        return self._delta.metadata().id, self._delta.version()

    def size(self) -> int:
        return sum(pa.table(self._delta.get_add_actions())["size_bytes"].to_pylist())

    def read(self, names: list[str] | None = None, *, in_order: bool = False) -> Iterator[pa.RecordBatch]:
        schema = self.schema if names is None else pa.schema(map(self.schema.field, names or self.schema.names[:1]))
        settings = {"datafusion.execution.target_partitions": "1"} if in_order else None
        yield pa.RecordBatch.from_pylist([], schema)
        with self._table.translating_errors():
            for batch in pa.RecordBatchReader.from_stream(self._delta.scan(schema.names, session_config=settings)):
                yield batch.cast(schema)


class Table:
    def __init__(self, call: Call, store: Store, path: str) -> None:
        self._call, self.store, self.path = call, store, store.clean(path)
        self._failure: Exception | None = None
        if not self.path:
            raise ActivityError(f"The Delta table in '{store.name}' needs a name or a folder.")

    def beside(self, path: str, store: Store | None = None) -> "Table":
        """Another table, by default in the same store."""
        return Table(self._call, store or self.store, path)

    def exists(self) -> bool:
        return self._open() is not None

    def snapshot(self, version: int | None = None, timestamp: str = "") -> Snapshot:
        delta = self._open()
        if delta is None:
            raise ActivityError(f"There is no Delta table at '{self.path}' in '{self.store.name}'.")
        with self.translating_errors():
            if version is not None:
                delta.load_as_version(version)
            elif timestamp:
                wanted = datetime.fromisoformat(timestamp)
                wanted = assume_utc(wanted)
                delta.load_as_version(wanted)
                if delta.version() == 0 and (delta.metadata().created_time or 0) > wanted.timestamp() * 1000:
                    raise ActivityError(f"The Delta table '{self.path}' did not exist yet at {timestamp}.")
            return Snapshot(self, delta)

    def load_id(self, name: str) -> str:
        return _transaction_id(f"{self._call.operation_id}|{name}")

    def count_like(self, row: pa.RecordBatch) -> int:
        """How many rows equal this one, in the columns that are not null, nested or floating-point."""
        if not self.exists():
            return 0
        snapshot, [row] = self.snapshot(), as_columns(iter([row]))
        given = {name.lower() for name in row.schema.names}
        fields = [each for each in snapshot.schema if each.name.lower() in given]
        exact = [each for each in fields if not (pa.types.is_nested(each.type) or pa.types.is_floating(each.type))]
        values = {each.name: value for each in exact if (value := arrow.column_as(row, each)[0]).is_valid}
        if not values:
            return 0
        is_like = reduce(and_, (pc.field(name) == value for name, value in values.items()))
        return sum(len(pa.table(batch).filter(is_like)) for batch in snapshot.read(list(values)))

    def has_loaded(self, load_id: str) -> bool:
        return self._has(self._open(), load_id)

    def _has(self, delta: DeltaTable | None, load_id: str) -> bool:
        with self.translating_errors():
            return delta is not None and delta.transaction_version(load_id) is not None

    def write(self, batches: Batches, load: Load) -> int:
        """Creates the table if it is missing. Returns the number of rows that were given."""
        load_id, delta = self.load_id(load.name), self._open()
        with closing_batches(batches):
            self.store.require_writable(self.path)
            if self._has(delta, load_id) and not self._call.recall(load_id, across_attempts=True):
                require_still_loaded(self._call, lambda: has_first_row(batches, self.count_like))
            try:
                with self.translating_errors():
                    if delta is None:
                        self._create(as_columns(batches), load, load_id)
                    elif delta.transaction_version(load_id) is None:
                        self._commit(delta, as_columns(batches), load, load_id)
            except ActivityError:
                # The commit's answer may have been lost, or another run of this task may have committed first.
                if not self.has_loaded(load_id):
                    raise
        return int(b"".join(self._call.recall(load_id, across_attempts=True)) or 0)

    def vacuum(self, hours: int) -> None:
        """Deletes the files that left the table longer ago."""
        self.store.require_writable(self.path)
        if delta := self._open():
            with self.translating_errors():
                delta.vacuum(hours, dry_run=False, enforce_retention_duration=False)

    def _create(self, batches: Batches, load: Load, load_id: str) -> None:
        """If another load makes the table first, a small one goes into that table instead."""
        held, size = [], 0
        for batch in batches:
            held.append(batch)
            if (size := size + batch.nbytes) > _REPEATABLE_BYTES:
                break
        try:
            self._commit(None, chain(held, batches), load, load_id)
        except CommitFailedError:
            delta = self._open()
            if delta is None or delta.transaction_version(load_id) is not None:
                raise
            if size > _REPEATABLE_BYTES:
                raise ActivityError(
                    f"Another load created the Delta table '{self.path}' while this one was writing. Retry this one."
                ) from None
            self._commit(delta, iter(held), load, load_id)

    def _commit(self, delta: DeltaTable | None, batches: Batches, load: Load, load_id: str) -> None:
        ids = [load_id]
        if self._call.goes_on_from:
            ids.append(point := _transaction_id(self._call.goes_on_from))
            if delta and delta.transaction_version(point) is not None:
                raise behind_sink()
        first = next(batches)
        schema = self._schema(first.schema, delta, load)
        known = {name.lower(): name for name in schema.names}
        for name in (*load.keys, *load.partition_by):
            if name.lower() not in map(str.lower, first.schema.names):
                raise ActivityError(f"The rows have no column '{name}'.{did_you_mean(name, first.schema.names)}")
        # Without a snapshot, deltalake would commit on top of another writer's first version and look for no conflict.
        retries = None if delta else 0
        common: dict[str, Any] = {
            "commit_properties": CommitProperties(
                app_transactions=[Transaction(each, 1) for each in ids], max_commit_retries=retries
            ),
            "writer_properties": WriterProperties(compression=load.compression.upper() or "SNAPPY"),
        }
        batches = chain([first], batches)
        if load.keys:
            batches = _one_change_per_key(batches, load.keys)
        if delta and load.keys and not load.overwrite:
            given = [known[name.lower()] for name in first.schema.names if name != OPERATION]
            marked = pa.schema([*map(schema.field, given), pa.field(OPERATION, pa.int8())])
            keys = [known[key.lower()] for key in load.keys]
            _merge(delta, self._reader(batches, marked, load_id), keys, load, common)
            return
        if OPERATION in first.schema.names:  # an empty table takes every row that is not to be deleted
            batches = (one.filter(pc.not_equal(one[OPERATION], DELETE)) for one in batches)
        url, options = self._location()
        mode: Any = "overwrite" if load.overwrite else "append"
        write_deltalake(
            delta or url,
            self._reader(batches, schema, load_id),
            mode=mode,
            schema_mode={"merge": "merge", "replace": "overwrite"}.get(load.schema),  # type: ignore[arg-type]
            partition_by=[known[name.lower()] for name in load.partition_by] or None,
            storage_options=options,
            **common,
        )

    def _schema(self, given: pa.Schema, delta: DeltaTable | None, load: Load) -> pa.Schema:
        """The table's columns after the load."""
        fields = list(Snapshot(self, delta).schema) if delta and load.schema != "replace" else []
        known = {field.name.lower() for field in fields}
        added = [field for field in given if field.name.lower() not in known and field.name != OPERATION]
        if added and fields and load.schema == "keep":
            raise ActivityError(
                f"The Delta table '{self.path}' has no column '{added[0].name}'. Leave it out, or set mergeSchema."
            )
        if not fields and not added:
            raise ActivityError(f"The Delta table '{self.path}' cannot be made without columns.")
        return pa.schema(fields + [(one.name, arrow.to_arrow(arrow.from_arrow(one.type), "UTC")) for one in added])

    def _reader(self, batches: Batches, schema: pa.Schema, load_id: str) -> pa.RecordBatchReader:
        def conformed() -> Iterator[pa.RecordBatch]:
            rows = 0
            try:
                for batch in batches:
                    self._call.check()
                    rows += batch.num_rows
                    yield pa.record_batch([arrow.column_as(batch, field) for field in schema], schema=schema)
                self._call.remember(load_id, b"%d" % rows, across_attempts=True)
                self._call.confirm()
            except Exception as error:
                self._failure = error  # deltalake would keep only its text
                raise

        return pa.RecordBatchReader.from_batches(schema, conformed())

    def _location(self) -> tuple[str, dict[str, str]]:
        found = self.store.object_url(self.path)
        if found is None:
            raise ActivityError(f"Linked service '{self.store.name}' cannot hold Delta tables.")
        return found

    def _open(self) -> DeltaTable | None:
        url, options = self._location()
        with self.translating_errors():
            # deltalake would create a missing local folder, or refuse it.
            if url.startswith("file:") and self.store.find(f"{self.path}/_delta_log") is None:
                return None
            try:
                return DeltaTable(url, storage_options=options)
            except TableNotFoundError:
                return None

    @contextmanager
    def translating_errors(self) -> Iterator[None]:
        try:
            yield
        except HeadraceError:
            raise
        except Exception as error:  # deltalake raises plain Exception too
            failure, self._failure = self._failure, None
            reason = " ".join(re.sub(r"\x1b\[[\d;]*m", "", str(error)).split())  # it comes in colour
            raise failure or ActivityError(f"Delta table '{self.path}' in '{self.store.name}': {reason}") from None


def _transaction_id(text: str) -> str:
    return "headrace-" + hashlib.sha256(text.encode()).hexdigest()[:32]


def _one_change_per_key(batches: Batches, keys: Sequence[str]) -> Batches:
    """Marks unmarked rows as upserts, and fails at the end if two rows change one key."""
    seen = []
    for batch in batches:
        if OPERATION not in batch.schema.names:
            batch = batch.append_column(OPERATION, pa.repeat(pa.scalar(UPSERT, pa.int8()), batch.num_rows))
        names = {name.lower(): name for name in batch.schema.names}
        changed = batch.select([names[key.lower()] for key in keys]).filter(pc.not_equal(batch[OPERATION], INSERT))
        seen.append(changed.rename_columns([f"key{index}" for index in range(len(keys))]).replace_schema_metadata())
        yield batch
    table = pa.Table.from_batches(seen)
    counts = table.group_by(table.column_names).aggregate([([], "count_all")])
    for row in counts.filter(pc.greater(counts["count_all"], 1)).slice(0, 1).to_pylist():
        shown = ", ".join(f"{key} = {row[f'key{index}']}" for index, key in enumerate(keys))
        raise ActivityError(f"{row['count_all']} rows would change the key {shown}. Keep one row for each key.")


def _merge(delta: DeltaTable, rows: pa.RecordBatchReader, keys: list[str], load: Load, common: dict[str, Any]) -> None:
    operation = f"s.{identifier(OPERATION)}"
    same = [f"t.{identifier(key)} = s.{identifier(key)}" for key in keys]
    values = {identifier(name): f"s.{identifier(name)}" for name in rows.schema.names if name != OPERATION}
    others = {name: value for name, value in values.items() if name not in map(identifier, keys)}
    # An inserted row is added even where its key exists, as a new version of a dimension's member is.
    predicate = " AND ".join([*same, f"{operation} <> {INSERT}"])
    merger = delta.merge(rows, predicate, "s", "t", merge_schema=load.schema == "merge", **common)
    merger = merger.when_matched_delete(f"{operation} = {DELETE}")
    if others:
        merger = merger.when_matched_update(others, f"{operation} IN ({UPDATE}, {UPSERT})")
    inserted = values if load.write_keys else others
    merger.when_not_matched_insert(inserted, f"{operation} IN ({INSERT}, {UPSERT})").execute()
