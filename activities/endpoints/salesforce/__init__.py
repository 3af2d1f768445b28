"""Salesforce objects as sources and sinks. A stand-in, or an override to a database, has a table in their place."""

import re

from activities.call import Call
from activities.endpoints import Batches, Sink, Skip, Source
from activities.endpoints.database import objects
from activities.endpoints.database.changes import spooled_by_operation
from activities.endpoints.salesforce.loading import ObjectSink
from activities.endpoints.web_source import WebSource
from shared.connections.resolver import Dataset
from shared.dataflows.options import TableSink
from shared.definitions.databases.objects import ObjectDataset
from shared.definitions.salesforce import Org, SalesforceSink, SalesforceSource
from shared.definitions.settings import Json, read
from shared.errors import ActivityError, CannotRunHere
from shared.salesforce.reading import read_query, read_report
from shared.salesforce.session import Session, open_session


class ObjectSource(WebSource):
    def __init__(self, call: Call, dataset: Dataset, settings: SalesforceSource) -> None:
        self._call, self._dataset, self._settings = call, dataset, settings
        self._place = dataset.settings(ObjectDataset)
        self._query = (settings.soql_query or settings.query or settings.sql_reader_query).strip()
        self._page_size, self._limit = settings.page_size, ""
        self._session: Session | None = None
        if not (self._query or re.fullmatch(r"\w+", self._place.table)):
            raise ActivityError(f"Dataset '{dataset.name}' needs an object's API name, or the source a query.")

    def table_name(self) -> str | None:
        return None if self._query else self._place.table

    def limit(self, rows: int) -> None:
        self._page_size = rows
        self._limit = f" LIMIT {rows}"

    def bytes_read(self) -> int:
        return self._session.bytes_read if self._session else 0

    def structure(self) -> list[Json]:
        self.limit(1)
        return super().structure()

    def read(self, piece: Json, skip: Skip = None) -> Batches:
        settings = self._settings
        with open_session(self._dataset.service) as self._session:
            if self._place.report_id and not self._query:
                yield from read_report(self._session, self._place.report_id)
                return
            query = self._query or f"SELECT * FROM {self._place.table}{self._limit}"
            with_deleted = settings.include_deleted_objects or settings.read_behavior == "queryAll"
            yield from read_query(self._session, query, with_deleted, self._page_size, self._call.warn)


def source(call: Call, dataset: Dataset, written: Json) -> Source:
    if not dataset.service.is_real(Org):
        return objects.source(call, dataset, written)
    return ObjectSource(call, dataset, read(SalesforceSource, call.resolver.reveal(written), "source"))


def sink(call: Call, dataset: Dataset, written: Json) -> Sink:
    settings = read(SalesforceSink, call.resolver.reveal(written), "sink")
    upserts = settings.write_behavior == "upsert"
    if not dataset.service.is_real(Org):
        if upserts and settings.ignore_null_values:
            raise CannotRunHere("Only Salesforce itself can upsert with ignoreNullValues.")
        return objects.sink(call, dataset, {key: written[key] for key in written if key.lower() != "ignorenullvalues"})
    if upserts and not settings.external_id_field_name:
        raise ActivityError("An upsert into Salesforce needs sink.externalIdFieldName.")
    key = settings.external_id_field_name if upserts else ""
    return ObjectSink(call, dataset, settings.write_behavior, key, settings)


def apply_changes(call: Call, dataset: Dataset, options: TableSink, batches: Batches) -> int:
    """A data flow's sink. Salesforce deletes and updates by Id, and upserts by one field."""
    if options.truncate or options.recreate or options.pre_sqls or options.post_sqls:
        raise ActivityError("Salesforce takes no table action and no SQL script.")
    key = options.keys[0] if options.keys else ""
    if len(options.keys) > 1 or ((options.deletable or options.updateable) and key.lower() != "id"):
        raise ActivityError("Salesforce needs the key Id to update or delete, and a single key to upsert.")
    rows = 0
    with spooled_by_operation(batches) as spools:
        for how, spool in spools.items():
            if not spool:
                continue
            names = next(iter(spool)).schema.names
            if how == "delete":
                names = [name for name in names if name.lower() == "id"]
            elif how == "insert" and (options.skip_key_writes or key.lower() == "id"):
                names = [name for name in names if name.lower() != key.lower()]
            target = ObjectSink(call, dataset, how, key if how == "upsert" else "", SalesforceSink())
            rows += target.write(batch.select(names) for batch in spool).rows
    return rows
