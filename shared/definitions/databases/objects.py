"""Datasets, sources and sinks of the connectors that have only a stand-in: SaaS objects, and other makers' tables.

Each is a table under another name. The stand-in's table holds the rows that the service would show to this login, so
settings that choose among the service's own rows, such as `includeDeletedObjects`, have no effect.
"""

from datetime import datetime
from typing import Any, Literal

from msgspec import field

from shared.definitions.databases.tables import TableDataset, TableSink, TableSource
from shared.definitions.settings import Settings


class ObjectDataset(TableDataset):
    accepted = ("context", "index", "baseRequestId", "excludeLastRequest")
    dataset: str = ""
    keyspace: str = ""
    collection_name: str = ""
    entity_name: str = ""
    index_name: str = ""
    list_name: str = ""
    object_api_name: str = ""
    object_name: str = ""
    open_hub_destination_name: str = ""
    path: str = ""
    report_id: str = ""

    def __post_init__(self) -> None:
        """Puts the name in `schema` and `table`. What these services call a database is a stand-in's schema."""
        self.schema, self.database = self.schema or self.database or self.dataset or self.keyspace, ""
        names = (
            self.table, self.collection_name, self.entity_name, self.index_name, self.list_name, self.object_api_name,
            self.object_name, self.open_hub_destination_name, self.path, self.report_id,
        )  # fmt: skip
        self.table = next(filter(None, names), self.table_name if self.schema else "")


class OutputColumn(Settings):
    name: str


class ObjectSource(TableSource):
    # How the rows travel, or which of the service's own rows it shows.
    accepted = (
        "allowedGroups", "baseRequestId", "batchSize", "consistencyLevel", "customRfcReadTableFunctionModule",
        "detectDatetime", "excludeLastRequest", "extractionMode", "httpRequestTimeout", "includeDeletedObjects",
        "nestingSeparator", "noTruncation", "packetSize", "pageSize", "preferredRegions", "readBehavior",
        "sapDataColumnDelimiter", "subscriberProcess", "systemColumns", "userScopeFilterUri",
    )  # fmt: skip
    export_settings: Any = None
    # Partitions only divide the work, so one read gives the same rows.
    partition_option: Any = None
    partition_settings: Any = None
    soql_query: str = field(default="", name="SOQLQuery")
    # Microsoft 365.
    output_columns: list[OutputColumn] = []
    date_filter_column: str = ""
    start_time: datetime | None = None
    end_time: datetime | None = None
    # SAP tables.
    rfc_table_fields: str = ""
    rfc_table_options: str = ""
    row_count: int = 0


class ObjectSink(TableSink):
    accepted = (
        "bypassBusinessLogicExecution", "bypassPowerAutomateFlows", "flushImmediately", "httpRequestTimeout",
        "nestingSeparator",
    )  # fmt: skip
    import_settings: Any = None
    ignore_null_values: Literal["false"] = "false"
    external_id_field_name: str = ""
