"""Teradata, Netezza, Db2 and Sybase, which are sources."""

from functools import partial
from typing import TYPE_CHECKING

from shared.definitions.catalog.entries import DatabaseConnector, DatasetType, Plugin
from shared.definitions.databases import odbc_makers as logins
from shared.definitions.databases.objects import ObjectDataset, ObjectSink
from shared.definitions.databases.tables import TableSource
from shared.modules import deferred

if TYPE_CHECKING:
    from activities.endpoints import database
    from activities.endpoints.database import objects
    from shared.databases import odbc_makers
else:
    database, objects = deferred("activities.endpoints", "database", "database.objects")
    [odbc_makers] = deferred("shared.databases", "odbc_makers")

_TESTED = "No server, and not the maker's driver"
_source_only = partial(
    DatabaseConnector,
    writable=False,
    install="apt-get install unixodbc (macOS: brew install unixodbc)",
    tested_against=_TESTED,
)
_CONNECTORS = {
    "Teradata": _source_only(logins.TeradataLogin, odbc_makers.teradata, "teradata"),
    "Netezza": _source_only(logins.NetezzaLogin, odbc_makers.netezza, "postgresql"),
    "Db2": _source_only(logins.Db2Login, odbc_makers.db2, "db2"),
    "Sybase": _source_only(logins.SybaseLogin, odbc_makers.sybase, "sqlserver", has_schemas=False),
}
_MODELS = ObjectDataset, database.source, objects.stand_in_sink, TableSource, ObjectSink

TYPES = Plugin(
    connectors={**_CONNECTORS},
    datasets={
        f"{name}Table": DatasetType(*_MODELS, "database", name, writes_only_locally=True, tested_against=_TESTED)
        for name in _CONNECTORS
    },
)
