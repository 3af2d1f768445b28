"""Procedures and other objects that are kept as their source text, in the file itself."""

from typing import NamedTuple

from shared.databases.model import Table
from shared.duck import text
from shared.standins.sql.connection import Connection

SCHEMA = "headrace$"
_TABLE = f'"{SCHEMA}".routines'


class Routine(NamedTuple):
    schema: str
    name: str
    kind: str
    source: str


# By schema and name in lower case, then by kind.
_ByName = dict[tuple[str, str], dict[str, Routine]]


def every(connection: Connection, condition: str = "true") -> list[Routine]:
    if not connection.definitions(f"FROM duckdb_schemas() WHERE schema_name = '{SCHEMA}'"):
        return []
    return [Routine(*row) for row in connection.definitions(f"FROM {_TABLE} WHERE {condition}")]


def find(connection: Connection, name: Table, *kinds: str) -> Routine | None:
    named = _by_name(connection).get((name.schema.lower(), name.name.lower()), {})
    return next((routine for kind, routine in named.items() if kind in kinds), None)


def save(connection: Connection, name: Table, kind: str, source: str) -> None:
    with connection.writing():
        routine, named = Routine(name.schema, name.name, kind, source), _by_name(connection)
        unchanged = {key: value for key, value in connection.known().items() if key in ("tables", "routines")}
        if not named:
            connection.rows(
                f'CREATE SCHEMA IF NOT EXISTS "{SCHEMA}";'
                f"CREATE TABLE IF NOT EXISTS {_TABLE} (schema VARCHAR, name VARCHAR, kind VARCHAR, source VARCHAR)"
            )
        if find(connection, name, kind):
            drop(connection, name, kind)
        connection.rows(f"INSERT INTO {_TABLE} VALUES ({', '.join(map(text, routine))})")
        _add(named, routine)
        connection.known().update(unchanged)


def drop(connection: Connection, name: Table, kind: str) -> None:
    with connection.writing():
        connection.rows(f"DELETE FROM {_TABLE} WHERE {_named(name)} AND kind = {text(kind)}")


def _by_name(connection: Connection) -> _ByName:
    known = connection.known()
    if "routines" not in known:
        named: _ByName = {}
        for routine in every(connection):
            _add(named, routine)
        known["routines"] = named
    return known["routines"]  # type: ignore[no-any-return]


def _add(named: _ByName, routine: Routine) -> None:
    named.setdefault((routine.schema.lower(), routine.name.lower()), {})[routine.kind] = routine


def _named(name: Table) -> str:
    return f"lower(schema) = lower({text(name.schema)}) AND lower(name) = lower({text(name.name)})"
