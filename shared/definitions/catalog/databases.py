"""Databases: linked services, table datasets, Script and stored procedures."""

from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from shared.definitions.catalog.entries import EXTERNAL, ActivityType, DatabaseConnector, DatasetType, Plugin, Usage
from shared.definitions.databases import services
from shared.definitions.databases.activities import Script, StoredProcedure
from shared.definitions.databases.tables import TableDataset, TableSink, TableSource
from shared.modules import deferred

if TYPE_CHECKING:
    from activities import error_shapes, procedure, script
    from activities.endpoints import database
    from activities.turns import places
    from shared.databases import mysql, odbc, oracle, postgresql, snowflake, sqlserver
else:
    [error_shapes] = deferred("activities", "error_shapes")
    [places] = deferred("activities.turns", "places")
    procedure, script, database = deferred("activities", "procedure", "script", "endpoints.database")
    mysql, odbc, oracle = deferred("shared.databases", "mysql", "odbc", "oracle")
    postgresql, snowflake, sqlserver = deferred("shared.databases", "postgresql", "snowflake", "sqlserver")

EXTRA = "uv tool install '.[{}]' (in the clone), or for a Function app: headrace package --require {}"
_SQL_SERVER = DatabaseConnector(
    services.SqlServerLogin,
    sqlserver.connect,
    "sqlserver",
    install="apt-get install libltdl7 libkrb5-3 libgssapi-krb5-2 (macOS: brew install openssl)",
    query_key="sqlReaderQuery",
    tested_against="Babelfish 4.3; not SQL Server or Azure SQL",
)
_POSTGRESQL = DatabaseConnector(
    services.PostgreSqlLogin, postgresql.connect, "postgresql", tested_against="PostgreSQL 15"
)
_REDSHIFT = replace(
    _POSTGRESQL,
    connect=partial(postgresql.connect, is_redshift=True),
    writable=False,
    tested_against="PostgreSQL 15; not Redshift",
)
_MYSQL = DatabaseConnector(
    services.MySqlLogin, mysql.connect, "mysql", has_schemas=False, tested_against="MariaDB 10.11; not MySQL"
)
_ODBC = DatabaseConnector(
    services.OdbcLogin,
    odbc.connect,
    install="apt-get install unixodbc (macOS: brew install unixodbc)",
    has_schemas=False,
    tested_against="PostgreSQL 15 through psqlODBC",
)
_SNOWFLAKE = DatabaseConnector(
    services.SnowflakeLogin,
    snowflake.connect,
    "snowflake",
    install=EXTRA.format("snowflake", "snowflake-connector-python"),
    tested_against="No server",
)
_ORACLE = DatabaseConnector(
    services.OracleLogin,
    oracle.connect,
    "oracle",
    install=EXTRA.format("oracle", "oracledb"),
    query_key="oracleReaderQuery",
    tested_against="No server",
)
_CONNECTORS = {
    **dict.fromkeys(("AzureSqlDatabase", "SqlServer", "AzureSqlMI", "AzureSqlDW"), _SQL_SERVER),
    **dict.fromkeys(("AmazonRdsForSqlServer", "Warehouse", "DataWarehouse", "FabricSqlDatabase"), _SQL_SERVER),
    **dict.fromkeys(("PostgreSql", "PostgreSqlV2", "AzurePostgreSql"), _POSTGRESQL),
    "AmazonRedshift": _REDSHIFT,
    **dict.fromkeys(("MySql", "AzureMySql", "MariaDB", "AzureMariaDB"), _MYSQL),
    "Odbc": _ODBC,
    **dict.fromkeys(("Snowflake", "SnowflakeV2"), _SNOWFLAKE),
    **dict.fromkeys(("Oracle", "AmazonRdsForOracle"), _ORACLE),
}
# The linked service type of each dataset type.
_TABLES = {"AzureSqlTable" if name == "AzureSqlDatabase" else f"{name}Table": name for name in _CONNECTORS}
_TABLES |= {"SqlPoolTable": "AzureSqlDW", "RelationalTable": "Odbc"}

_SERVERS = "PostgreSQL 15, MariaDB 10.11 and Babelfish 4.3"
_PROCEDURE = ActivityType(
    StoredProcedure,
    procedure.run,
    None,
    "2402",
    "AzureSqlDatabase",
    usage=EXTERNAL,
    shape_error=error_shapes.procedure,
    calls_outside=False,
    places=places.of_sql,
    tested_against=_SERVERS,
)


def table_dataset(service: str, *, writable: bool = True, tested_against: str = "") -> DatasetType:
    """The dataset type for a DatabaseConnector's tables and queries."""
    sink = database.sink if writable else None
    return DatasetType(
        TableDataset, database.source, sink, TableSource, TableSink, "database", service, tested_against=tested_against
    )


TYPES = Plugin(
    activities={
        "Script": ActivityType(
            Script,
            script.run,
            None,
            "2011",
            "AzureSqlDatabase",
            usage=Usage("PipelineActivity"),
            calls_outside=False,
            places=places.of_sql,
            tested_against=_SERVERS,
        ),
        "SqlServerStoredProcedure": _PROCEDURE,
        "SqlPoolStoredProcedure": replace(_PROCEDURE, service="AzureSqlDW", tested_against=_SQL_SERVER.tested_against),
    },
    connectors={**_CONNECTORS},
    datasets={
        name: table_dataset(kind, writable=_CONNECTORS[kind].writable, tested_against=_CONNECTORS[kind].tested_against)
        for name, kind in _TABLES.items()
    },
)
