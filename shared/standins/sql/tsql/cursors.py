"""T-SQL's cursors, which read their rows when they are opened and go only forward."""

import re

from shared.databases.model import DatabaseError
from shared.standins.sql.tsql import queries
from shared.standins.sql.tsql.scope import Scope
from shared.standins.sql.tsql.session import CompiledStatement, Frame
from shared.standins.sql.tsql.tokens import TokenReader, parse

_OPTIONS = ("LOCAL", "GLOBAL", "STATIC", "FAST_FORWARD", "FORWARD_ONLY", "READ_ONLY", "SCROLL", "TYPE_WARNING")


def declare(reader: TokenReader) -> CompiledStatement:
    name = reader.word().lower()
    reader.take("=")  # after a variable
    reader.choose("INSENSITIVE", "SCROLL")
    reader.expect("CURSOR")
    while reader.choose(*_OPTIONS):
        pass
    reader.expect("FOR")
    source = re.sub(r"(?i)\sFOR\s+READ\s+ONLY$", "", reader.full_query())
    node = parse(source)
    return lambda frame: frame.cursors.update({name: (queries.query(node, Scope(frame)), None)})


def move(reader: TokenReader) -> CompiledStatement:
    """OPEN, CLOSE and DEALLOCATE."""
    verb = reader.peek(-1)
    reader.take("GLOBAL")
    name = reader.word().lower()

    def run(frame: Frame) -> None:
        relation, _ = frame.cursor(name)
        frame.cursors[name] = relation, iter(list(frame.session.constants(relation))) if verb == "OPEN" else None
        if verb == "DEALLOCATE":
            del frame.cursors[name]

    return run


def fetch(reader: TokenReader) -> CompiledStatement:
    reader.take("NEXT")
    reader.take("FROM")
    name = reader.word().lower()
    reader.expect("INTO")
    variables = reader.listed(reader.word)

    def run(frame: Frame) -> None:
        if (rows := frame.cursor(name)[1]) is None:
            raise DatabaseError(f"The cursor '{name}' is not open.")
        row = next(rows, None)
        frame.session.fetch_status = 0 if row else -1
        frame.session.fetches += 1
        if row and len(row) != len(variables):
            raise DatabaseError("FETCH needs a variable for each column of its cursor.")
        for variable, value in zip(variables, row or (), strict=False):
            frame.set(variable, value)

    return run
