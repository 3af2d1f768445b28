"""The typeProperties of the databases that are read through their makers' ODBC drivers."""

from typing import ClassVar, Literal

from shared.definitions.settings import Settings


class _Login(Settings):
    accepted: ClassVar[tuple[str, ...]] = ("encryptedCredential",)
    server: str = ""


class TeradataLogin(_Login):
    accepted = ("characterSet",)  # the session is always in UTF-8
    connection_string: str = ""
    authentication_type: Literal["Basic", "LDAP"] = "Basic"
    user_name: str = ""
    password: str = ""
    ssl_mode: Literal["Disable", "Allow", "Prefer", "Require", "Verify-CA", "Verify-Full"] | None = None
    port_number: int | None = None
    https_port_number: int | None = None
    use_data_encryption: int | None = None
    max_resp_size: int | None = None


class NetezzaLogin(_Login):
    connection_string: str = ""
    port: int | None = None
    database: str = ""
    uid: str = ""
    pwd: str = ""
    security_level: Literal["preferredUnSecured", "onlyUnSecured", "preferredSecured", "onlySecured"] | None = None


class Db2Login(_Login):
    accepted = ("packageCollection",)  # where ADF's own driver keeps its packages
    connection_string: str = ""
    database: str = ""
    authentication_type: Literal["Basic"] = "Basic"
    user_name: str = ""
    password: str = ""
    certificate_common_name: str = ""


class SybaseLogin(_Login):
    database: str = ""
    schema: str = ""
    authentication_type: Literal["Basic"] = "Basic"
    user_name: str = ""
    password: str = ""
