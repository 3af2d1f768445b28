"""The SQL syntax and column types that differ between engines."""

from typing import NamedTuple

from shared.databases.model import BIND, DatabaseError, Table


class Dialect(NamedTuple):
    name: str
    quotes: str
    # The column type that holds each kind of value; `columns.declaration` names the kinds.
    types: dict[str, str]
    # Whether TRUNCATE, CREATE and DROP stay inside a transaction instead of committing it.
    rolls_back_ddl: bool = True
    # Statements that set a savepoint, return to it and drop it.
    savepoint: tuple[str, str, str] = ("SAVEPOINT hr", "ROLLBACK TO SAVEPOINT hr", "RELEASE SAVEPOINT hr")
    isolation: str = "SET TRANSACTION ISOLATION LEVEL {}"
    # Statements after which the server refuses to write in the open transaction. Empty if it has no such mode.
    read_only: tuple[str, ...] = ()
    # Updates the table `t` from the staging table `s`.
    update: str = "UPDATE {target} AS t SET {changes} FROM {source} AS s WHERE {match}"
    # For the partition options Hash and DataSlice: a row's bucket, from 0 to below `count`. Empty if there is none.
    bucket: str = ""

    def quote(self, name: str) -> str:
        if BIND in name:
            raise DatabaseError(f"The name {name!r} holds a NUL character.")
        opener, closer = self.quotes[0], self.quotes[1]
        return opener + name.replace(closer, closer * 2) + closer

    def table(self, table: Table) -> str:
        parts = reversed(table) if table.database else filter(None, reversed(table))
        return ".".join(part and self.quote(part) for part in parts)

    def names(self, names: list[str], prefix: str = "") -> str:
        return ", ".join(prefix + self.quote(name) for name in names)


_STANDARD = {
    "bool": "boolean",
    "int16": "smallint",
    "int32": "integer",
    "int64": "bigint",
    "float": "real",
    "double": "double precision",
    "decimal": "decimal({precision},{scale})",
    "text": "varchar(4000)",
    "binary": "varbinary(4000)",
    "guid": "char(36)",
    "date": "date",
    "time": "time",
    "duration": "time",
    "timestamp": "timestamp",
    "instant": "timestamp with time zone",
}

ODBC = Dialect("odbc", '""', _STANDARD, rolls_back_ddl=False)
POSTGRESQL = Dialect(
    "postgresql",
    '""',
    _STANDARD | {"text": "text", "binary": "bytea", "guid": "uuid", "duration": "interval"},
    isolation="SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL {}",
    # After its first query, a transaction can no longer be made writable.
    read_only=("SET TRANSACTION READ ONLY", "SELECT 1"),
)
SQLSERVER = Dialect(
    "sqlserver",
    "[]",
    _STANDARD
    | {
        "bool": "bit",
        "int32": "int",
        "double": "float",
        "text": "nvarchar(max)",
        "binary": "varbinary(max)",
        "guid": "uniqueidentifier",
        "timestamp": "datetime2",
        "instant": "datetimeoffset",
    },
    savepoint=("SAVE TRANSACTION hr", "ROLLBACK TRANSACTION hr", ""),
    update="UPDATE t SET {changes} FROM {target} AS t JOIN {source} AS s ON {match}",
)
# The type of a parameter, by ADF's name for it. A Decimal's depends on its value.
SQLSERVER_PARAMETERS = {
    "String": "nvarchar(max)",
    "Boolean": "bit",
    "Byte": "tinyint",
    "Int16": "smallint",
    "Int": "int",
    "Int32": "int",
    "Int64": "bigint",
    "Double": "float",
    "Single": "real",
    "Guid": "uniqueidentifier",
    "Date": "date",
    "DateTime": "datetime2",
    "DateTimeOffset": "datetimeoffset",
    "Timespan": "time",
    "Byte[]": "varbinary(max)",
}
MYSQL = Dialect(
    "mysql",
    "``",
    _STANDARD
    | {
        "float": "float",
        "text": "longtext character set utf8mb4",
        "binary": "longblob",
        "time": "time(6)",
        "duration": "time(6)",
        "timestamp": "datetime(6)",
        "instant": "datetime(6)",
    },
    rolls_back_ddl=False,
    isolation="SET SESSION TRANSACTION ISOLATION LEVEL {}",
    read_only=("SET SESSION TRANSACTION READ ONLY", "START TRANSACTION READ ONLY"),
)
SNOWFLAKE = Dialect(
    "snowflake",
    '""',
    _STANDARD | {"text": "varchar", "binary": "binary", "timestamp": "timestamp_ntz", "instant": "timestamp_tz"},
    rolls_back_ddl=False,
    savepoint=("", "", ""),
)
ORACLE = Dialect(
    "oracle",
    '""',
    _STANDARD
    | {
        "bool": "number(1)",
        "int16": "number(5)",
        "int32": "number(10)",
        "int64": "number(19)",
        "float": "binary_float",
        "double": "binary_double",
        "text": "nvarchar2(2000)",
        "binary": "blob",
        "time": "varchar2(18)",
        "duration": "interval day(9) to second",
    },
    rolls_back_ddl=False,
    savepoint=("SAVEPOINT hr", "ROLLBACK TO SAVEPOINT hr", ""),
    read_only=("SET TRANSACTION READ ONLY",),
)

# Only their stand-ins are written to.
_TEXT = _STANDARD | {"text": "text", "binary": "blob"}
TERADATA = Dialect(
    "teradata",
    '""',
    _TEXT,
    bucket="MOD(HASHBUCKET(HASHROW({column})), {count})",
)
NETEZZA = Dialect("netezza", '""', _TEXT, bucket="MOD(DATASLICEID, {count})")
DB2 = Dialect("db2", '""', _TEXT)
# Only stand-ins speak these.
_LOCAL_ONLY = (
    Dialect("databricks", "``", _TEXT | {"text": "string", "timestamp": "timestamp_ntz", "instant": "timestamp"}),
    Dialect("bigquery", "``", _TEXT | {"text": "string", "timestamp": "datetime", "instant": "timestamp"}),
    TERADATA._replace(bucket=""),
    DB2,
    MYSQL._replace(name="soql"),
)

DIALECTS = {each.name: each for each in (SQLSERVER, POSTGRESQL, MYSQL, ODBC, SNOWFLAKE, ORACLE, *_LOCAL_ONLY)}
