"""Opens the stand-in of a connector that has no tables or cannot be reached, as a table."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from activities.call import Call
from activities.endpoints.database.reading import DatabaseSource
from activities.endpoints.database.session import place_of
from activities.endpoints.database.writing import DatabaseSink
from shared.connections.resolver import Dataset
from shared.databases.dialects import ODBC
from shared.definitions.catalog.entries import DatabaseConnector
from shared.definitions.databases.objects import ObjectDataset, ObjectSink, ObjectSource
from shared.definitions.databases.tables import UpsertSettings
from shared.definitions.settings import Json, read
from shared.errors import CannotRunHere

_SAP_OPERATORS = {"EQ": "=", "NE": "<>", "LT": "<", "LE": "<=", "GT": ">", "GE": ">="}
_PARTITION_HOOK = re.compile(r"\?(?:Adf(?:Hash|Range)|SapHanaDynamicRange)PartitionCondition", re.I)
# In a Cosmos DB query, the name after FROM means the dataset's container, whatever it is.
_CONTAINER = re.compile(r"(?i)\bFROM\s+(\w+)(?:\s+(?:AS\s+)?(?!(?:WHERE|JOIN|ORDER|GROUP|OFFSET|IN)\b)(\w+))?")


def source(call: Call, dataset: Dataset, written: Json) -> DatabaseSource:
    settings = read(ObjectSource, call.resolver.reveal(written), "source")
    query = _PARTITION_HOOK.sub("1 = 1", settings.soql_query or settings.query) or _selection(dataset, settings)
    return DatabaseSource(call, dataset, replace(settings, query=query, partition_option="None"))


def container_source(call: Call, dataset: Dataset, written: Json) -> DatabaseSource:
    container = dataset.settings(ObjectDataset).table.replace("`", "``")
    settings = read(ObjectSource, call.resolver.reveal(written), "source")
    query = _CONTAINER.sub(lambda found: f"FROM `{container}` {found[2] or found[1]}", settings.query, count=1)
    return DatabaseSource(call, dataset, replace(settings, query=query, partition_option="None"))


def sink(call: Call, dataset: Dataset, written: Json) -> DatabaseSink:
    """The service's object would exist, so a missing table is made."""
    settings = read(ObjectSink, call.resolver.reveal(written), "sink")
    if settings.external_id_field_name:
        settings.upsert_settings = UpsertSettings([settings.external_id_field_name])
    return DatabaseSink(call, dataset, replace(settings, table_option="autoCreate"))


def stand_in_sink(call: Call, dataset: Dataset, written: Json) -> DatabaseSink:
    """For a connector that is only a source. An override may still point the dataset at a database that takes rows."""
    service = dataset.service
    if not service.local and isinstance(service.entry, DatabaseConnector) and not service.entry.writable:
        raise CannotRunHere(f"Linked service '{service.name}' ({service.type}) is a sink only under --local.")
    return sink(call, dataset, written)


def _selection(dataset: Dataset, settings: ObjectSource) -> str:
    """The query for a source that picks columns or rows by its settings. Empty if it takes the whole table."""
    names = [column.name for column in settings.output_columns] or re.findall(r"[^,\s]+", settings.rfc_table_fields)
    conditions, (_, table) = " AND ".join(_conditions(settings)), place_of(dataset)
    if table is None or not (names or conditions or settings.row_count):
        return ""
    query = f"SELECT {ODBC.names(names) or '*'} FROM {ODBC.table(table)} WHERE {conditions or '1 = 1'}"
    return f"{query} LIMIT {settings.row_count}" if settings.row_count else query


def _conditions(settings: ObjectSource) -> Iterator[str]:
    for sign, moment in ((">=", settings.start_time), ("<=", settings.end_time)):
        if moment and settings.date_filter_column:
            yield f"CAST({ODBC.quote(settings.date_filter_column)} AS TIMESTAMPTZ) {sign} '{moment.isoformat()}'"
    if options := settings.rfc_table_options:
        sql = re.sub(r"'[^']*'|\w+", lambda word: _SAP_OPERATORS.get(word[0].upper(), word[0]), options)
        yield f"({sql})"
