"""Teradata, Netezza, Db2 and SQL Anywhere (Sybase), each through its maker's ODBC driver."""

import re
from typing import Any

import pyodbc  # type: ignore[import-not-found, unused-ignore]

from shared.connections.resolver import Service
from shared.databases import dialects, login
from shared.databases.model import BIND, Table
from shared.databases.odbc import Odbc, keyword, open_connection
from shared.definitions.databases.odbc_makers import Db2Login, NetezzaLogin, SybaseLogin, TeradataLogin
from shared.errors import CannotRunHere

Keywords = dict[str, str | int | None]


class Teradata(Odbc):
    def partition_key(self, table: Table) -> list[str]:
        """The primary index."""
        rows = self.query(
            f"SELECT TRIM(ColumnName) FROM DBC.IndicesV WHERE TableName = {BIND} AND IndexType IN ('P', 'Q') "
            f"AND DatabaseName = {BIND if table.schema else 'DATABASE'} ORDER BY ColumnPosition",
            [table.name, table.schema] if table.schema else [table.name],
        )
        return [name for (name,) in rows]


class Sybase(Odbc):
    default_schema = ""

    def locate(self, table: Table) -> Table:
        return super().locate(table._replace(schema=table.schema or self.default_schema))


def teradata(service: Service) -> Odbc:
    settings = service.settings(TeradataLogin)
    keywords: Keywords = {
        "DBCName": settings.server,
        "UID": settings.user_name,
        "PWD": settings.password,
        "MechanismName": "LDAP" if settings.authentication_type == "LDAP" else None,
        # ADF's default for the form without a connection string.
        "SSLMode": settings.ssl_mode or (None if settings.connection_string else "Verify-Full"),
        "TdmstPortNumber": settings.port_number,
        "HTTPS_PORT": settings.https_port_number,
        "UseDataEncryption": settings.use_data_encryption,
        "MaxRespSize": settings.max_resp_size,
        "CharacterSet": "UTF8",  # what pyodbc decodes; the server converts, and under ASCII would replace letters
    }
    return Teradata(_open(service, "Teradata", settings.connection_string, keywords), dialects.TERADATA)


def netezza(service: Service) -> Odbc:
    settings = service.settings(NetezzaLogin)
    keywords: Keywords = {
        "Server": settings.server,
        "Port": settings.port,
        "Database": settings.database,
        "UID": settings.uid,
        "PWD": settings.pwd,
        "SecurityLevel": settings.security_level,
    }
    return Odbc(_open(service, "Netezza", settings.connection_string, keywords), dialects.NETEZZA)


def db2(service: Service) -> Odbc:
    """ADF's connection string is not an ODBC one: it has the same keys as the linked service."""
    known = ("server", "database", "username", "password", "authenticationtype", "packagecollection")
    options = login.options(service, service.settings(Db2Login), (*known, "certificatecommonname"))
    host, _, port = options.get("server", "").partition(":")
    keywords: Keywords = {
        "Protocol": "TCPIP",
        "Hostname": host,
        "Port": port or 50000,
        "Database": options.get("database"),
        "UID": options.get("username"),
        "PWD": options.get("password"),
        # Large objects and DECFLOAT otherwise have type codes that pyodbc does not know.
        "LongDataCompat": 1,
        "MapDecimalFloatDescribe": 1,
    }
    if "certificatecommonname" in options:
        keywords |= {"Security": "SSL", "SSLClientHostnameValidation": "Basic"}
    return Odbc(_open(service, "Db2", "", keywords), dialects.DB2)


def sybase(service: Service) -> Odbc:
    settings = service.settings(SybaseLogin)
    keywords: Keywords = {
        "Host": settings.server,
        "DatabaseName": settings.database,
        "UID": settings.user_name,
        "PWD": settings.password,
    }
    database = Sybase(_open(service, "SQL Anywhere", "", keywords), dialects.ODBC)
    database.default_schema = settings.schema
    return database


def _open(service: Service, maker: str, written: str, keywords: Keywords) -> Any:
    """The keywords come first, since a driver takes the first of two with one name."""
    parts = [keyword(key, str(value)) for key, value in keywords.items() if value not in (None, "")]
    if not {"driver", "dsn"} & set(login.parse(service, written)):
        parts.insert(0, f"Driver={login.braced(_driver(service, maker))}")
    return open_connection(service, [*parts, written])


def _driver(service: Service, maker: str) -> str:
    """The installed driver of the highest version whose name holds the maker's."""
    installed = pyodbc.drivers()
    if found := [name for name in installed if maker.lower() in name.lower()]:
        return str(max(found, key=lambda name: list(map(int, re.findall(r"\d+", name)))))
    raise CannotRunHere(
        f"Linked service '{service.name}' needs the maker's ODBC driver, registered under a name that holds "
        f"'{maker}'. Installed: {', '.join(installed) or 'none'}."
    )
