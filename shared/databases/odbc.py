"""Any database with an ODBC driver."""

from typing import Any

import pyarrow as pa
import pyodbc  # type: ignore[import-not-found, unused-ignore]

from shared.connections.resolver import Service
from shared.databases import dialects, login
from shared.databases.columns import time_unit
from shared.databases.dbapi import DbApiDatabase, Description
from shared.databases.model import Column, DatabaseError, Table
from shared.definitions.databases.services import OdbcLogin

_KNOWN = {
    "PostgreSQL": dialects.POSTGRESQL,
    "Microsoft SQL Server": dialects.SQLSERVER,
    "MySQL": dialects.MYSQL,
    "MariaDB": dialects.MYSQL,
    "Oracle": dialects.ORACLE,
    "Snowflake": dialects.SNOWFLAKE,
}


def connect(service: Service) -> "Odbc":
    settings = service.settings(OdbcLogin)
    user = [keyword(key, value) for key, value in (("UID", settings.user_name), ("PWD", settings.password)) if value]
    return Odbc(open_connection(service, [settings.connection_string, settings.credential, *user]))


def keyword(key: str, value: str) -> str:
    """Not every driver takes braces, so they are used only where needed."""
    is_plain = value.isalnum() or (key != "PWD" and ";" not in value and not value.startswith("{"))
    return f"{key}={value if is_plain else login.braced(value)}"


def open_connection(service: Service, parts: list[str]) -> Any:
    """`parts` are pieces of a connection string."""
    text = ";".join(filter(None, (part.strip().rstrip(";") for part in parts)))
    login.parse(service, text)  # refuses a malformed string, and masks its password
    # pyodbc has these settings only for the whole process. A pooled connection would carry one activity's session
    # into the next, and without native_uuid a GUID column cannot be told from text.
    pyodbc.pooling, pyodbc.native_uuid = False, True
    try:
        return pyodbc.connect(text, autocommit=True)
    except pyodbc.Error as error:
        advice = ""
        if error.args[0] in ("IM002", "01000"):
            installed = ", ".join(pyodbc.drivers()) or "none"
            advice = f" Install the driver, as in `apt-get install odbc-postgresql`. Installed: {installed}."
        raise login.failure(service, f"{error.args[-1]}{advice}") from None


class Odbc(DbApiDatabase):
    driver = pyodbc

    def __init__(self, connection: Any, dialect: dialects.Dialect | None = None) -> None:
        super().__init__(connection)
        quote = connection.getinfo(pyodbc.SQL_IDENTIFIER_QUOTE_CHAR).strip() or '"'
        standard = dialects.ODBC._replace(quotes=quote * 2)
        self.dialect = dialect or _KNOWN.get(connection.getinfo(pyodbc.SQL_DBMS_NAME), standard)
        self.has_stages = self.dialect.name == "postgresql"

    def _failure(self, error: Exception) -> DatabaseError:
        return DatabaseError(str(error.args[-1]), str(error.args[0]).startswith(("22", "23")))

    def _logs(self, cursor: Any) -> list[str]:
        return [text for _, text in cursor.messages or ()]

    def _column(self, field: pa.Field, column: Description) -> Column:
        if pa.types.is_timestamp(field.type):
            return Column(field.name, pa.timestamp(time_unit(column[5])))
        # pyodbc drops the fraction of a time that it binds, but not of text.
        return Column(field.name, pa.string() if pa.types.is_time(field.type) else field.type)

    def tables_like(self, table: Table) -> list[Table]:
        found = []
        with self._cursor() as cursor:
            for name in {table.name, table.name.lower(), table.name.upper()}:
                found += [Table(row[2], row[1] or row[0] or "") for row in cursor.tables(table=name)]
        return [
            candidate
            for candidate in found
            if candidate.name.lower() == table.name.lower() and table.schema.lower() in ("", candidate.schema.lower())
        ]

    def primary_key(self, table: Table) -> list[str]:
        with self._cursor() as cursor:
            rows = cursor.primaryKeys(table.name, schema=table.schema or None).fetchall()
        return [row[3] for row in sorted(rows, key=lambda row: row[4])]
