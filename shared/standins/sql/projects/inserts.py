"""Joins consecutive INSERTs of constants into one statement, since each costs milliseconds however few its rows."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from shared.databases.model import DatabaseError, Table
from shared.standins.sql.projects.steps import Step, step_from
from shared.standins.sql.tsql.session import Frame
from shared.standins.sql.tsql.tables import Layout
from shared.standins.sql.tsql.tokens import Token, TokenReader, tokenize

_MAX_ROWS = 1000
_NUMBER = re.compile(r"(?a)\d{1,9}(\.\d{1,9})?")
_CLOCKS = ("GETDATE", "GETUTCDATE", "SYSDATETIME", "SYSUTCDATETIME")
_READS_MORE = re.compile(r"(?i)\.\s*[\w\[\]\"]+\s*\(|NEXT\s+VALUE|IDENT|@@")  # a user's function, or a counter


class Joined(NamedTuple):
    step: Step | None  # None if the table must get each by itself
    statements: int
    last_rows: int  # those of the last statement, for @@ROWCOUNT


class _Insert(NamedTuple):
    table: Table
    columns: list[str]
    head: list[Token]  # up to and with VALUES
    values: list[Token]
    rows: list[list[str]]  # the kind of each value. Empty for NULL


def joined(steps: Iterable[Step], frame: Frame) -> Joined | None:
    """The first steps as one, if they are several INSERTs alike."""
    run: list[tuple[Step, _Insert]] = []
    kinds, count = list[str](), 0
    for step in steps:
        if not (insert := _read(step)) or (count := count + len(insert.rows)) > _MAX_ROWS:
            break
        is_same_place = not run or insert[:2] == run[0][1][:2]
        if not is_same_place or not (kinds := _common_kinds([kinds or insert.rows[0], *insert.rows])):
            break
        run.append((step, insert))
    if len(run) < 2:
        return None
    (step, first), *others = run
    if not _takes_rows_together(frame.find(first.table)):
        return Joined(None, len(run), 0)
    comma = tokenize(",")
    tokens = [*first.head, *first.values, *(token for _, each in others for token in (*comma, *each.values))]
    return Joined(step_from(tokens, step.place), len(run), len(run[-1][1].rows))


def _read(step: Step) -> _Insert | None:
    reader = TokenReader(step.tokens)
    if isinstance(step.run, DatabaseError) or not reader.take("INSERT"):
        return None
    try:
        reader.take("INTO")
        table, columns = reader.name(), reader.wrapped(reader.word) if reader.peek() == "(" else []
        reader.expect("VALUES")
        start = reader.position
        rows = reader.listed(lambda: reader.wrapped(lambda: _kind(reader)))
    except DatabaseError:
        return None
    return None if reader.peek() else _Insert(table, columns, step.tokens[:start], step.tokens[start:], rows)


def _kind(reader: TokenReader) -> str:
    """Moves past a constant. Those of one kind can share a type without a change to any."""
    if reader.take("NULL"):
        return ""
    if reader.peek().endswith("'"):
        return reader.next()[0].upper()  # N or the quote
    if clock := reader.choose(*_CLOCKS):
        reader.expect("(", ")")
        return clock
    reader.take("-")
    if not (number := _NUMBER.fullmatch(reader.peek())):
        raise reader.unknown()
    reader.next()
    return f"number {len(number[1] or '')}"


def _common_kinds(rows: list[list[str]]) -> list[str]:
    """Each column's. Empty if the rows differ, for VALUES would then convert them: 1 beside 2.5 becomes 1.0."""
    if len(set(map(len, rows))) > 1:
        return []
    columns = [set(column) - {""} for column in zip(*rows, strict=True)]
    return [] if any(len(each) > 1 for each in columns) else ["".join(each) for each in columns]


def _takes_rows_together(layout: Layout | None) -> bool:
    """Whether nothing about the table can tell how its rows are divided among statements."""
    if layout is None or layout.triggers:
        return False
    own = Table(layout.name, layout.schema)
    sources = [*(each.source for each in layout.constraints), *(each.computed for each in layout.columns)]
    depends_on_order = any(each.parent == own or each.ignores_duplicates for each in layout.constraints)
    return not (depends_on_order or any(map(_READS_MORE.search, sources)))
