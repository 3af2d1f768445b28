"""Translates T-SQL without running it, in every branch, to find what would fail."""

import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

from shared.databases.database import Batches
from shared.databases.model import DatabaseError, Table
from shared.standins.sql import routines
from shared.standins.sql.connection import Connection
from shared.standins.sql.errors import Interrupted, Unsupported
from shared.standins.sql.routines import Routine
from shared.standins.sql.tsql import ddl, expressions, headings, inlining, queries, statements, triggers
from shared.standins.sql.tsql.scope import Scope
from shared.standins.sql.tsql.session import RESULT, Frame, Return, Session, SqlServerError
from shared.standins.sql.tsql.tokens import TokenReader, batches, parse, tokenize

_CATALOG_QUERY = re.compile(r'(SELECT [^;]{0,200}?)?FROM (duckdb_\w+\(\)|"headrace\$"\.)')
_TEMPORARY_DDL = re.compile(r"CREATE TEMPORARY TABLE temp\.|(COMMENT ON TABLE|DROP TABLE( IF EXISTS)?) temp\.")
_TRANSLATED = ("SELECT", "WITH", "INSERT", "UPDATE", "DELETE", "MERGE", "(", "DECLARE", "SET", "PRINT", "RETURN")
_MISSING = (208, 2812)


class Fault(NamedTuple):
    line: int  # within the SQL that was compiled
    error: DatabaseError
    # False for what may be there by the time that it runs, such as a missing table. A server accepts that too.
    is_certain: bool


class _Translated(Exception):
    """The statement got as far as to run."""


class _DryConnection(Connection):
    """Reads the catalog and makes temporary tables. Anything else ends the statement."""

    def __init__(self, connection: Connection) -> None:
        self._answers: dict[str, list[tuple[Any, ...]]] | None = None
        super().__init__(connection._file, "dbo", connection.interrupted)
        self._answers = {}

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        if self._answers is None or _TEMPORARY_DDL.match(sql) or (_CATALOG_QUERY.match(sql) and "'temp'" in sql):
            return super().rows(sql)
        if not _CATALOG_QUERY.match(sql):
            raise _Translated
        if sql not in self._answers:
            self._answers[sql] = super().rows(sql)
        return self._answers[sql]

    def batches(self, sql: str) -> Batches:
        raise _Translated

    @contextmanager
    def writing(self, private: bool = False) -> Iterator[None]:
        yield


@contextmanager
def compiler(connection: Connection, database: str) -> Iterator["Compiler"]:
    with closing(_DryConnection(connection)) as dry:
        yield Compiler(dry, database)


class Compiler:
    def __init__(self, connection: _DryConnection, database: str) -> None:
        self._connection = connection
        self._database = database
        self.routines = {f"{each.schema}.{each.name}".lower(): each for each in routines.every(connection)}

    def script(self, sql: str, variables: list[str]) -> list[Fault]:
        """`variables` are those that the caller declares."""
        with self._frame(None) as frame:
            try:
                for name in variables:
                    frame.declare(name, TokenReader(tokenize("nvarchar(max)")).type())
                return [fault for reader in batches(sql) for fault in _body(reader, frame, statements.batch)]
            except DatabaseError as error:
                return [Fault(1, error, True)]

    def certain_faults(self, routine: Routine) -> list[Fault]:
        # A table that a procedure misses is no certain fault, and to find a like name for it is slow.
        return [each for each in self.routine(routine, suggests=routine.kind != "PROCEDURE") if each.is_certain]

    def routine(self, routine: Routine, suggests: bool = True) -> list[Fault]:
        reader = TokenReader(tokenize(routine.source))
        with self._frame(Table(routine.name, routine.schema)) as frame:
            frame.session.suggests = suggests
            try:
                if routine.kind == "VIEW":
                    return _tried(1, lambda: inlining.view(routine, frame), is_strict=True)
                return _routine(routine.kind, reader, frame)
            except DatabaseError as error:
                return [Fault(reader.line, error, True)]
            except RecursionError:
                return [Fault(1, DatabaseError("The SQL is nested too deeply."), True)]

    @contextmanager
    def _frame(self, name: Table | None) -> Iterator[Frame]:
        frame = Frame(Session(self._connection, self._database), None, name)
        frame.session.describing = True
        yield frame
        for layout in frame.temporary:
            self._connection.rows(f"DROP TABLE IF EXISTS {layout.sql}")


def _routine(kind: str, reader: TokenReader, frame: Frame) -> list[Fault]:
    if kind == "TRIGGER":
        layout = frame.table(triggers.heading(reader, "")[0])
        for label in ("inserted", "deleted"):
            triggers.declare_rows(frame, label, layout)
        return _body(reader, frame, statements.block)
    if kind not in ("PROCEDURE", "FUNCTION"):
        return []
    for parameter in headings.declarations(reader):
        if isinstance(parameter.type, Table):
            ddl.declare_table(frame, parameter.name, ddl.table_type(frame, parameter.type))
        else:
            frame.declare(parameter.name, parameter.type)
    faults = []
    if reader.take("RETURNS"):
        if reader.take("TABLE"):
            headings.skip_options(reader)
            reader.expect("RETURN")
            source = reader.text(reader.position).rstrip("; \n")
            return _tried(reader.line, lambda: queries.query(parse(source), Scope(frame)), is_strict=True)
        if reader.peek().startswith("@"):
            declaration = f"DECLARE {reader.next()} {reader.next()} ({reader.group()})"
            faults = _body(TokenReader(tokenize(declaration)), frame, statements.block)
        else:
            frame.declare(RESULT, reader.type())
    headings.skip_options(reader)
    return faults + _body(reader, frame, statements.block)


def _body(reader: TokenReader, frame: Frame, parse_all: Callable[[TokenReader], object]) -> list[Fault]:
    """Goes through the statements as they are written, whatever the flow of control."""
    start, faults = reader.position, []
    try:
        parse_all(reader)
    except DatabaseError as error:
        return [Fault(reader.line, error, True)]
    if (
        reader.peek(start - reader.position) in ("CREATE", "ALTER")
        and frame.procedure is None
        and len(reader.tokens) > 1
        and reader.tokens[1].word != "TABLE"
    ):
        return []
    for name, kind in reader.declared.items():
        frame.declare(name, kind)
    reader.position, reader.loops = start, 1
    if not reader.at_end() and reader.peek() != "(":  # a call without EXEC
        return []
    while word := reader.peek():
        line = reader.line
        if reader.at_label():
            reader.position += 2
        elif word in (";", "END", "ELSE") or (word == "BEGIN" and not reader.peek(1).startswith(("TRAN", "DISTRIB"))):
            reader.next()
            if not reader.choose("TRY", "CATCH") and reader.take("ATOMIC", "WITH"):
                reader.group()
        elif reader.choose("IF", "WHILE"):
            faults += _tried(line, partial(expressions.condition, reader.expression(), Scope(frame)))
        else:
            is_checked = word in _TRANSLATED or _makes_temporary(reader) or _calls_unknown(reader, frame)
            before = reader.position
            step, reader.position = reader.parsed.get(before) or (statements._statement(reader), reader.position)
            words = {token.word for token in reader.tokens[before : reader.position]}
            if is_checked and not (word == "INSERT" and words & {"EXEC", "EXECUTE"}):
                uses_temporary = any(each.lstrip("[").startswith("#") for each in words)
                found = _tried(line, partial(step, frame))
                faults += [each for each in found if isinstance(each.error, Unsupported) or not uses_temporary]
    return faults


def _makes_temporary(reader: TokenReader) -> bool:
    return (reader.peek(), reader.peek(1)) in (("CREATE", "TABLE"), ("ALTER", "TABLE"), ("DROP", "TABLE")) and any(
        reader.peek(ahead).lstrip("[").startswith("#") for ahead in (2, 4)
    )


def _calls_unknown(reader: TokenReader, frame: Frame) -> bool:
    """A procedure that the database has is compiled by itself."""
    if reader.peek() not in ("EXEC", "EXECUTE"):
        return False
    name = TokenReader(reader.tokens[reader.position + (3 if reader.peek(2) == "=" else 1) :][:6])
    with suppress(DatabaseError):
        called = name.name()
        return called.name[0] not in "@#" and not frame.routine(called, "PROCEDURE", "SYNONYM")
    return False


def _tried(line: int, translate: Callable[[], object], is_strict: bool = False) -> list[Fault]:
    """A server makes a view only if all that it names is there, which `is_strict` asks too."""
    try:
        with suppress(_Translated, Return):
            translate()
    except Interrupted:
        raise
    except DatabaseError as error:
        is_missing = isinstance(error, SqlServerError) and error.number in _MISSING
        return [Fault(line, error, is_strict or not is_missing)]
    return []
