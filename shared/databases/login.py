"""Connection strings and logins."""

import re
from collections.abc import Iterable

import msgspec

from shared.connections.resolver import Service
from shared.databases.model import CannotConnect, DatabaseError
from shared.definitions.settings import Settings

_PAIR = re.compile(
    r"""[\s;]*([^=;]+)=\s*(?:"((?:[^"]|"")*)"\s*|'((?:[^']|'')*)'\s*|\{((?:[^}]|\}\})*)\}\s*|([^;]*))(?:;[\s;]*|$)"""
)
_SYNONYMS = {
    **dict.fromkeys(("datasource", "host", "address", "addr", "networkaddress"), "server"),
    **dict.fromkeys(("initialcatalog", "db"), "database"),
    **dict.fromkeys(("userid", "uid", "user"), "username"),
    **dict.fromkeys(("connectiontimeout", "timeout"), "connecttimeout"),
    "pwd": "password",
    "trusted_connection": "integratedsecurity",
}
# Keys that tune .NET's drivers and change no result.
_IGNORED_KEYS = {
    "pooling", "maxpoolsize", "minpoolsize", "maximumpoolsize", "minimumpoolsize", "loadbalancetimeout",
    "commandtimeout", "defaultcommandtimeout", "persistsecurityinfo", "multipleactiveresultsets", "applicationname",
    "app", "workstationid", "connectionlifetime", "failoverpartner", "driver", "driverversion", "usesystemtruststore",
}  # fmt: skip


def parse(service: Service, text: str) -> dict[str, str]:
    """The settings of an ADO.NET or ODBC connection string, under keys in lower case without spaces."""
    found, position, text = {}, 0, text.strip("; \t\r\n")
    while position < len(text):
        pair = _PAIR.match(text, position)
        if pair is None:
            raise failure(service, f"its connection string is not key=value; pairs from character {position + 1}.")
        group = pair.lastindex or 5
        closer = ('"', "'", "}", "")[group - 2]
        found[_key(pair[1])] = pair[group].replace(closer * 2, closer) if closer else pair[group].strip()
        position = pair.end()
        if found.get("password"):  # each one, if the key is repeated
            service.resolver.secrets.add(found["password"])
    return found


def options(service: Service, login: Settings, known: Iterable[str]) -> dict[str, str]:
    """The `known` settings of a login's connection string and fields. Any other in the string is refused."""
    fields = msgspec.structs.asdict(login)
    written = parse(service, fields["connection_string"])
    known = set(known)
    if unknown := sorted(set(written) - known - _IGNORED_KEYS):
        raise failure(service, f"its connection string has settings that are not supported: {', '.join(unknown)}.")
    written |= {_key(name.replace("_", "")): str(value) for name, value in fields.items() if value not in (None, "")}
    return {key: value for key, value in written.items() if key in known and value}


def is_true(value: str | None) -> bool:
    return (value or "").lower() in ("true", "yes", "1", "sspi")


def braced(value: str) -> str:
    """A value for an ODBC connection string."""
    return "{" + value.replace("}", "}}") + "}"


def choice(service: Service, setting: str, value: str, names: tuple[str, ...]) -> int:
    """The position of a setting that ADF writes either as a number or by name."""
    plain = re.sub("[-_ ]", "", value.lower())
    for position, name in enumerate(names):
        if plain in (str(position), name, f"{name}d", f"{name}red"):  # as in "required" and "preferred"
            return position
    raise failure(service, f"{setting} '{value}' is not one of: {', '.join(names)}.")


def failure(service: Service, reason: object) -> DatabaseError:
    return CannotConnect(f"Cannot connect to linked service '{service.name}': {str(reason).strip()}")


def _key(text: str) -> str:
    key = "".join(text.lower().split())
    return _SYNONYMS.get(key, key)
