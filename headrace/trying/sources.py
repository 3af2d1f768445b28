"""Makes up what a dataset is about to be read for, whatever its kind."""

import json
from collections.abc import Callable
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
from msgspec.structs import replace

from activities.call import Call
from activities.endpoints import Batches, Skip, open_source
from activities.endpoints.database.reading import DatabaseSource
from activities.endpoints.database.session import place_of
from activities.endpoints.delta import table_of
from activities.endpoints.delta.table import Load
from activities.endpoints.delta.table import Table as DeltaTable
from activities.endpoints.files.reading import FileSource
from headrace.trying.columns import as_batch, of_schema
from headrace.trying.files import Content, Files
from headrace.trying.scratch import Originals
from headrace.trying.shapes import Shape
from headrace.trying.tables import Asked, Tables
from headrace.trying.values import ROWS, Values
from shared.connections.resolver import Dataset, Resolver, Service
from shared.databases.model import Table
from shared.definitions.pipeline import Reference
from shared.definitions.settings import Json, at
from shared.expressions import to_text
from shared.formats.documents import document_batch
from shared.stores.local import LocalStore


class MadeUpRows(NamedTuple):
    """Takes the place of a source that has no stand-in to fill."""

    batch: pa.RecordBatch

    def pieces(self) -> list[Json]:
        return [{}]

    def read(self, piece: Json, skip: Skip = None) -> Batches:
        yield self.batch


class ScratchResolver(Resolver):
    """Readies the stand-in of each linked service that it resolves, and gives some datasets made-up rows."""

    def __init__(self, resolver: Resolver, ready: Callable[[Service], None]) -> None:
        vars(self).update(vars(resolver))
        self._ready = ready
        self.made_up: dict[str, MadeUpRows] = {}

    def dataset(self, reference: Reference | Json, *, marked: bool = False) -> Dataset:
        return self._readied(super().dataset(reference, marked=marked))

    def service(self, reference: Reference | Json, *, marked: bool = False) -> Service:
        service = super().service(reference, marked=marked)
        self._ready(service)
        return service

    def inline_dataset(
        self, name: str, kind: str, properties: Json, service: Service, schema: object = None
    ) -> Dataset:
        return self._readied(super().inline_dataset(name, kind, properties, service, schema))

    def _readied(self, dataset: Dataset) -> Dataset:
        self._ready(dataset.service)
        if rows := self.made_up.get(dataset.name):
            return dataset._replace(entry=replace(dataset.entry, source=lambda *_: rows))
        return dataset


class Sources:
    def __init__(
        self, root: Path, originals: Originals, learnt: Shape, asked: Asked, now: datetime, stack: ExitStack
    ) -> None:
        """From earlier tries: the columns that were missed in what others wrote, and what was asked of tables."""
        self.root, self.originals, self._learnt = root, originals, learnt
        self.values = Values(now)
        self.files, self.tables = Files(self.values, now), Tables(self.values, stack, asked)
        # What was made up besides files and tables, for the report.
        self.others: dict[str, None] = {}
        self.stubbed: dict[str, None] = {}
        self.deltas: dict[Path, pa.RecordBatch] = {}
        # What the current activity wants of data that it finds already there.
        self.wanted: list[Shape] = []

    def provide(self, call: Call, dataset: Dataset, settings: Json, wanted: Shape, rows: int = ROWS) -> None:
        kind, service = dataset.entry.kind, dataset.service
        if kind == "database":
            self._database(call, dataset, settings, wanted, rows)
            return
        shape = self.columns(dataset, wanted)
        if kind == "files":
            source = FileSource(call, dataset, settings)
            self.files.provide(service, source.place, source.filters, Content(source.format, shape, rows))
        elif kind == "delta":
            self.delta(table_of(call, dataset), shape, rows)
        elif not (service.entry.stand_in and any((self.root / service.name).rglob("*"))):
            self._replace(call, dataset, document_batch(map(json.dumps, self.values.rows(shape, rows))))
            self.others[f"the {'response' if kind == 'rest' else 'rows'} of dataset {dataset.name}"] = None

    def columns(self, dataset: Dataset | None, wanted: Shape) -> Shape:
        """Those of the dataset's schema, then any others that are wanted. `Prop_0` and so on go by position."""
        shape, wanted = of_schema(dataset and dataset.schema), wanted.whole()
        self.wanted.append(shape)
        by_position = {f"prop_{position}": field for position, field in enumerate(shape.fields.values())}
        for key, field in wanted.fields.items():
            (by_position.get(key) or shape.field(field.name)).becomes(field)
            if key in shape.fields:  # a mapping's spelling counts, and a schema's may be out of date
                shape.fields[key].name = field.name
        result = Shape().becomes(shape).whole()
        for field in self._learnt.whole().fields.values():
            result.field(field.name).becomes(field)
        return result

    def delta(self, table: DeltaTable, shape: Shape, rows: int) -> None:
        if not table.exists():
            batch = as_batch(shape, self.values.rows(shape, rows))
            assert isinstance(table.store, LocalStore)
            root, path = table.store.place_of(table.path)  # behind a shortcut, which may be read-only
            table.beside(path, LocalStore(table.store.name, root)).write((each for each in [batch]), Load("made up"))
            self.deltas[Path(root) / path] = batch
            self.others[f"the Delta table {table.store.name}/{table.path}"] = None

    def _database(self, call: Call, dataset: Dataset, written: Json, wanted: Shape, rows: int) -> None:
        source, (service, table) = open_source(call, dataset, written), place_of(dataset)
        assert isinstance(source, DatabaseSource)
        procedure = to_text(at(written, "sqlReaderStoredProcedureName"))
        query = "" if source.table_name() or source.identity() == procedure else source.identity()
        procedure = "" if query else procedure
        shape = self.columns(None if query or procedure else dataset, wanted)
        missing = self.tables.for_sql(service, query, shape, rows) if query else []
        if procedure and not self.tables.has_procedure(service, Table.parse(procedure)):
            missing = [Table.parse(procedure)]
        if missing:
            self.stubbed.update(dict.fromkeys(map(str, missing)))
            self._replace(call, dataset, as_batch(shape, self.values.rows(shape, rows)))
        elif table and not (query or procedure):
            if name := to_text(at(written, "partitionSettings", "partitionColumnName")):
                bound = to_text(at(written, "partitionSettings", "partitionLowerBound"))
                shape.field(Table.parse(name).name).like("date" if "-" in bound[1:] else "int")
            self.tables.provide(service, table, shape, rows)

    def _replace(self, call: Call, dataset: Dataset, batch: pa.RecordBatch) -> None:
        assert isinstance(call.resolver, ScratchResolver)
        call.resolver.made_up[dataset.name] = MadeUpRows(batch)
