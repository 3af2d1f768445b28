"""Fabric Lakehouse tables as a source and a sink."""

from contextlib import closing

import pyarrow as pa

from activities.call import Call
from activities.endpoints import Batches, Skip, Written
from activities.endpoints.delta.table import Load, Table
from activities.endpoints.truncation import allows_truncation
from shared.connections.resolver import Dataset
from shared.definitions.dataflows import LakehouseTable, LakehouseTableSink, LakehouseTableSource
from shared.definitions.settings import Json, read
from shared.errors import ActivityError
from shared.expressions.values import is_blank
from shared.formats.batches import closing_batches
from shared.formats.types import interim_name
from shared.mapping import Mapping
from shared.spool import Spool
from shared.stores.base import join
from shared.stores.connect import lakehouse_tables


def table_of(call: Call, dataset: Dataset) -> Table:
    settings = dataset.settings(LakehouseTable)
    if is_blank(settings.table):  # the folder of its schema would be taken for the table
        raise ActivityError(f"Dataset '{dataset.name}' names no table.")
    return Table(call, lakehouse_tables(dataset.service), join(settings.schema.strip(), settings.table.strip()))


class DeltaSource:
    def __init__(self, call: Call, dataset: Dataset, settings: Json) -> None:
        self._table, self._settings = table_of(call, dataset), read(LakehouseTableSource, settings, "source")

    def pieces(self) -> list[Json]:
        return [{}]

    def read(self, piece: Json, skip: Skip = None) -> Batches:
        yield from self._table.snapshot(self._settings.version_as_of, self._settings.timestamp_as_of).read()

    def table_name(self) -> str:
        return self._table.path.replace("/", ".")

    def exists(self) -> bool:
        return self._table.exists()

    def structure(self) -> list[Json]:
        return [{"name": field.name, "type": interim_name(field)} for field in self._table.snapshot().schema]


class DeltaSink:
    checks_watermark = True

    def __init__(self, call: Call, dataset: Dataset, settings: Json) -> None:
        self._table, self._settings = table_of(call, dataset), read(LakehouseTableSink, settings, "sink")
        self._truncates = allows_truncation(call)
        self._replaces_schema = self._settings.table_action_option == "OverwriteSchema"
        self._reads_delta = any(call.resolver.dataset(each).entry.kind == "delta" for each in call.inputs)

    def columns(self) -> pa.Schema | None:
        return self._table.snapshot().schema if not self._replaces_schema and self._table.exists() else None

    def load_id(self) -> str:
        """Includes the table's path, since a later run that calls `has_loaded` may be writing to another table."""
        return f"{self._table.load_id('')} {self._table.path}"

    def has_loaded(self, load_id: str, since: float) -> bool:
        transaction, _, path = load_id.partition(" ")
        return self._table.beside(path).has_loaded(transaction)

    def write(self, batches: Batches, skip: Skip = None) -> Written:
        settings, action = self._settings, self._settings.table_action_option
        keys = settings.key_columns or settings.upsert_settings.keys or settings.upsert_settings.key_columns
        if action == "Upsert" and not keys:
            raise ActivityError("An upsert into a Lakehouse table needs its key columns in upsertSettings.keys.")
        load = Load(
            overwrite=action.startswith("Overwrite"),
            schema="replace" if self._replaces_schema else "merge",
            keys=keys if action == "Upsert" else [],
            partition_by=settings.partition_name_list if settings.partition_option == "PartitionByKey" else [],
        )
        batches = batches if self._truncates else _in_microseconds(batches, skip)
        return Written(self._table.write(_read_first(batches) if self._reads_delta else batches, load))


def _read_first(batches: Batches) -> Batches:
    """deltalake asks for rows on its own threads, where it cannot also read another table."""
    with closing_batches(batches), closing(Spool[pa.RecordBatch]()) as spool:
        for batch in batches:
            spool.add(batch)
        yield from spool


def _in_microseconds(batches: Batches, skip: Skip) -> Batches:
    """Delta holds no finer time, so a row that has one fails or is skipped."""
    with closing_batches(batches):
        for batch in batches:
            schema = pa.schema(
                field.with_type(pa.timestamp("us", field.type.tz)) if pa.types.is_timestamp(field.type) else field
                for field in batch.schema
            )
            yield from [batch] if schema == batch.schema else Mapping().conform(iter([batch]), schema, skip)
