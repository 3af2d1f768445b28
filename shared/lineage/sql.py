"""Which tables a piece of SQL reads, and which it fills from them. What sqlglot cannot parse is left out."""

import glob
from collections.abc import Callable, Iterator
from contextlib import suppress

from sqlglot import Dialect, exp
from sqlglot.errors import SqlglotError

from shared.connections.resolver import Service
from shared.databases import open_database
from shared.databases.classify import SQLGLOT_NAMES
from shared.databases.dialects import SQLSERVER
from shared.databases.model import DatabaseError, Table
from shared.standins.sql.errors import parse_quietly
from shared.standins.sql.transpiled.statements import split
from shared.standins.sql.tsql.tokens import TokenReader, batches

_CHANGES = ("INSERT", "UPDATE", "DELETE", "MERGE")


class SqlLineage:
    """Follows procedures and views whose text `definition_of` gives. Temporary tables are passed through."""

    def __init__(self, engine: str, definition_of: Callable[[Table], str | None]) -> None:
        self.feeds: dict[tuple[Table, Table], None] = {}  # from, to
        self._engine, self._definition_of = engine, definition_of
        self._dialect = Dialect.get_or_raise(SQLGLOT_NAMES.get(engine, engine))
        self._temporary: dict[str, list[Table]] = {}
        self._followed: dict[Table, list[Table]] = {}

    def read(self, sql: str) -> list[Table]:
        """Adds to `feeds`, and returns the tables that the SQL's results come from."""
        returned: list[Table] = []
        for statement in self._statements(sql):
            if isinstance(statement, Table):
                returned += self.follow(statement)
                continue
            target = _target(statement)
            sources = [table for node in _sources(statement, target) for table in self._tables_behind(node)]
            if target is None:
                returned += sources if isinstance(statement, exp.Query) else []
            elif _is_temporary(target):
                self._temporary.setdefault(target.name.lower(), []).extend(sources)
            else:
                self.feeds |= dict.fromkeys((source, _named(target)) for source in sources if source != _named(target))
        return list(dict.fromkeys(returned))

    def follow(self, name: Table) -> list[Table]:
        """Reads a procedure's or view's definition, once."""
        if name not in self._followed:
            self._followed[name] = []
            self._followed[name] = self.read(self._definition_of(name) or "")
        return self._followed[name]

    def _tables_behind(self, node: exp.Table) -> list[Table]:
        if _is_temporary(node):
            return self._temporary.get(node.name.lower(), [])
        self.follow(_named(node))
        return [_named(node)]

    def _statements(self, sql: str) -> Iterator[exp.Expr | Table]:
        """A call of a procedure is given as its name."""
        with suppress(DatabaseError):
            texts = _tsql(sql) if self._engine == "sqlserver" else (text for _, text in split(sql, self._dialect))
            for text in texts:
                if isinstance(text, Table):
                    yield text
                    continue
                with suppress(SqlglotError, ValueError, RecursionError):
                    yield from filter(None, parse_quietly(self._dialect.parser(), self._dialect.tokenize(text), text))


def routines_of(service: Service) -> dict[Table, str]:
    """The procedures and views of a T-SQL stand-in, by their names in lower case."""
    if not (service.local and any(service.local.glob(f"{glob.escape(service.name)}.*"))):
        return {}
    from shared.standins.sql import routines  # loads DuckDB
    from shared.standins.sql.tsql.database import SqlServerStandIn

    with open_database(service) as database:
        found = routines.every(database.connection) if isinstance(database, SqlServerStandIn) else []
    return {
        Table(name.lower(), schema.lower()): f"CREATE {kind} {SQLSERVER.table(Table(name, schema))} {source}"
        for schema, name, kind, source, *_ in found
        if kind in ("PROCEDURE", "VIEW")
    }


def _tsql(sql: str) -> Iterator[str | Table]:
    """T-SQL needs no semicolons, and nests its statements in blocks, which do not matter here."""
    for reader in batches(sql):
        while reader.peek():
            start, word = reader.position, reader.next().upper()
            if word in ("EXEC", "EXECUTE"):
                reader.position += 2 if reader.peek(1) == "=" else 0
                if reader.peek() not in ("(", "", "AS"):
                    yield reader.name()
            elif word in (*_CHANGES, "SELECT", "WITH") or (word == "CREATE" and reader.peek() in ("VIEW", "TABLE")):
                _pass_statement(reader, word)
                yield reader.text(start, reader.position)


def _pass_statement(reader: TokenReader, word: str) -> None:
    """Moves to the end of a statement that began with the word, though its clauses start with others' words."""
    has_values = "VALUES" in reader.until().upper().replace("(", " ").split()
    while word == "MERGE" and reader.choose(*_CHANGES[:3], "SET"):
        reader.until()
    clauses = {
        "WITH": ("SELECT", *_CHANGES),
        "CREATE": ("SELECT", "WITH") if reader.peek(-1) == "AS" else (),
        "INSERT": () if has_values else ("SELECT",),
        "UPDATE": ("SET",),
    }
    if following := reader.choose(*clauses.get(word, ())):
        _pass_statement(reader, following)


def _target(statement: exp.Expr) -> exp.Table | None:
    is_change = isinstance(statement, exp.Insert | exp.Update | exp.Merge | exp.Create)
    place = statement.this if is_change else statement.find(exp.Into)
    target = place.find(exp.Table) if isinstance(place, exp.Expr) else None
    if target is None or target.db:
        return target
    # UPDATE t SET ... FROM orders AS t
    return next((each for each in statement.find_all(exp.Table) if each.alias.lower() == target.name.lower()), target)


def _sources(statement: exp.Expr, target: exp.Table | None) -> Iterator[exp.Table]:
    aliases = {each.alias.lower() for each in statement.find_all(exp.CTE)} | {target.alias.lower() if target else ""}
    for node in statement.find_all(exp.Table):
        is_alias = not node.db and node.name.lower() in aliases
        if node is not target and node.name and not is_alias and not node.find_ancestor(exp.Reference):
            yield node


def _is_temporary(node: exp.Table) -> bool:
    is_variable = isinstance(node.this, exp.Parameter)
    return is_variable or any(node.this.args.get(key) for key in ("temporary", "global_")) or node.name[:1] == "#"


def _named(node: exp.Table) -> Table:
    return Table(node.name, node.db)
