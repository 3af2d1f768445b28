"""Variables, control of flow and transactions. Each statement is parsed into a function that runs it."""

import re
from collections.abc import Callable
from functools import cache

from sqlglot import exp

from shared.databases.model import DatabaseError, Table
from shared.standins.sql.errors import EndlessLoop, Interrupted, Unsupported
from shared.standins.sql.tsql import (
    altering,
    cursors,
    ddl,
    dml,
    expressions,
    ignored,
    numbering,
    procedures,
    settings,
    table_syntax,
    throw,
    times,
    triggers,
    xml_methods,
)
from shared.standins.sql.tsql.conversions import implicit
from shared.standins.sql.tsql.scope import Scope
from shared.standins.sql.tsql.session import RESULT, CompiledStatement, FailedCheck, Frame, Return, SqlServerError
from shared.standins.sql.tsql.tables import Layout
from shared.standins.sql.tsql.tokens import TokenReader, expression, unquoted
from shared.standins.sql.tsql.types import TIME

_ARITHMETIC = re.compile(r"Divide by zero|Arithmetic overflow|Overflow in|Type \w+ with value|Casting value")


class _Jump(Exception):
    """BREAK or CONTINUE."""


class _Goto(Unsupported):
    """Jumps to a label. If no enclosing block has that label, it reaches the user as unsupported SQL."""

    def __init__(self, label: str, frame: Frame) -> None:
        super().__init__(f"GOTO {label}, whose label is in no block around it")
        self.label, self.frame = label, frame


class Block:
    def __init__(self, steps: list[tuple[int, CompiledStatement]], labels: dict[str, int] | None = None) -> None:
        self.steps = steps
        self.labels = labels or {}  # each with the number of steps that follow it

    def __call__(self, frame: Frame) -> None:
        left, session = len(self.steps), frame.session
        before = times.SESSION.set(session)
        try:
            while left:
                line, step = self.steps[-left]
                left -= 1
                frame.connection.check()
                try:
                    if session.options.executes or step is settings.resume:
                        step(frame)
                except _Goto as jump:
                    if jump.label not in self.labels or jump.frame is not frame:
                        raise
                    left = self.labels[jump.label]
                except DatabaseError as error:
                    session.record_error(error, line, frame.procedure)
                    if not session.options.warns and _ARITHMETIC.match(str(error)):  # a server may give NULL
                        raise Unsupported(f"SQL that meets this error under ANSI_WARNINGS OFF: {error}") from None
                    raise
        finally:
            times.SESSION.reset(before)


def batch(reader: TokenReader) -> Block:
    """A batch may start with a procedure's name, without EXEC."""
    first = []
    if not reader.at_end() and reader.peek() != "(":
        first = [(reader.line, procedures.execute(reader))]
    rest = block(reader)
    return Block(first + rest.steps, rest.labels)


def block(reader: TokenReader, closed: bool = False) -> Block:
    """The statements up to END if it is `closed`, or else all."""
    steps: list[tuple[int, CompiledStatement]] = []
    places = {}
    while not (reader.take("END") if closed else not reader.peek()):
        if reader.at_label():
            places[reader.word().lower()] = len(steps)
            reader.expect(":")
        elif not reader.take(";"):
            steps.append((reader.line, _statement(reader)))
    labels = {label: len(steps) - place for label, place in places.items()}
    if closed or not reader.declared:
        return Block(steps, labels)
    # A variable exists even if its DECLARE is not reached.
    declared = dict(reader.declared)

    def declare(frame: Frame) -> None:
        for name, kind in declared.items():
            frame.variables.pop(name, None)
            frame.declare(name, kind)

    return Block([(1, declare), *steps], labels)


def _statement(reader: TokenReader) -> CompiledStatement:
    start = reader.position
    if passed_over := ignored.statement(reader):
        step = passed_over
    elif reader.peek() in ("SELECT", "WITH", "INSERT", "UPDATE", "DELETE", "MERGE", "("):
        step = dml.statement(reader)
    elif word := reader.choose(*_parsers()):
        step = _parsers()[word](reader)
    else:
        raise reader.unknown()
    if not reader.at_end():
        raise reader.unknown()
    reader.parsed[start] = step, reader.position
    return step


@cache  # built on first use, since the modules that it names import this one
def _parsers() -> dict[str, Callable[[TokenReader], CompiledStatement]]:
    return {
        "DECLARE": _declare,
        "SET": _set,
        "IF": _if,
        "WHILE": _while,
        "BEGIN": _begin,
        **dict.fromkeys(("BREAK", "CONTINUE"), _jump),
        "GOTO": _goto,
        "RETURN": _return,
        "PRINT": _print,
        "THROW": throw.throw,
        "RAISERROR": throw.raiserror,
        "COMMIT": lambda reader: _end_transaction(reader, commit=True),
        "ROLLBACK": lambda reader: _end_transaction(reader, commit=False),
        "WAITFOR": _waitfor,
        **dict.fromkeys(("OPEN", "CLOSE", "DEALLOCATE"), cursors.move),
        "FETCH": cursors.fetch,
        **dict.fromkeys(("EXEC", "EXECUTE"), procedures.execute),
        "CREATE": ddl.create_statement,
        "ALTER": altering.alter_statement,
        "RENAME": altering.rename_statement,
        "SAVE": _save,
        "DBCC": numbering.dbcc,
        **dict.fromkeys(("ENABLE", "DISABLE"), triggers.switch_statement),
        "DROP": ddl.drop_statement,
        "TRUNCATE": altering.truncate_statement,
    }


def _is_true(frame: Frame, node: exp.Expr) -> bool:
    holds = bool(frame.session.evaluate(expressions.condition(node, Scope(frame))))
    frame.session.row_count = 0
    return holds


def _assigning(name: str, node: exp.Expr) -> CompiledStatement:
    def run(frame: Frame) -> None:
        frame.set(name, expressions.value(node, Scope(frame)))
        frame.session.row_count = 1

    return run


def _declare(reader: TokenReader) -> CompiledStatement:
    if not reader.peek().startswith("@"):
        return cursors.declare(reader)

    def one() -> tuple[int, CompiledStatement]:
        line, name = reader.line, reader.word()
        reader.take("AS")
        if reader.take("CURSOR"):
            return line, Block([])
        if reader.take("TABLE"):
            layout = table_syntax.read_layout(reader, Table(""))
            table_syntax.read_options(reader)
            return line, lambda frame: _declare_table(frame, name, layout)
        reader.declared[name.lower()] = reader.type()
        return line, _assigning(name, reader.expression()) if reader.take("=") else Block([])

    return Block(reader.listed(one))


def _declare_table(frame: Frame, name: str, layout: Layout) -> None:
    if name.lower() not in frame.table_variables:  # a DECLARE that runs again in a loop keeps the rows
        ddl.declare_table(frame, name, layout)


def _set(reader: TokenReader) -> CompiledStatement:
    if (reader.peek(1), reader.peek(2)) == ("=", "CURSOR"):
        return cursors.declare(reader)
    if not reader.peek().startswith("@"):
        return settings.statement(reader)
    if (reader.peek(1), reader.peek(2)) == (".", "MODIFY"):
        name, node = xml_methods.modification(reader)
        return _assigning(name, node)
    return _assigning(*reader.assignment())


def _if(reader: TokenReader) -> CompiledStatement:
    test, then = reader.expression(), _single(reader)
    otherwise = _single(reader) if reader.take("ELSE") or reader.take(";", "ELSE") else Block([])
    return lambda frame: (then if _is_true(frame, test) else otherwise)(frame)


def _single(reader: TokenReader) -> Block:
    return Block([(reader.line, _statement(reader))])


def _while(reader: TokenReader) -> CompiledStatement:
    reader.loops += 1
    test, body = reader.expression(), _single(reader)
    reader.loops -= 1

    def run(frame: Frame) -> None:
        session, before, idle = frame.session, None, 0
        while _is_true(frame, test):
            if session.idle_rounds is not None:
                state = dict(frame.variables), frame.connection.writes, session.fetches
                before, idle = state, idle + 1 if state == before else 0
                if idle >= session.idle_rounds:
                    raise EndlessLoop
            try:
                body(frame)
            except _Jump as jump:
                if jump.args == ("BREAK",):
                    break

    return run


def _jump(reader: TokenReader) -> CompiledStatement:
    word = reader.peek(-1)
    if not reader.loops:
        raise DatabaseError(f"Cannot use {word} outside a WHILE.")
    return throw.raising_statement(lambda frame: _Jump(word))


def _goto(reader: TokenReader) -> CompiledStatement:
    label = reader.word().lower()
    return throw.raising_statement(lambda frame: _Goto(label, frame))


def _begin(reader: TokenReader) -> CompiledStatement:
    reader.take("DISTRIBUTED")
    if reader.choose("TRAN", "TRANSACTION"):
        reader.until()
        return lambda frame: frame.connection.begin()
    if reader.take("ATOMIC", "WITH"):
        reader.group()
        return _atomic(block(reader, closed=True))
    if not reader.take("TRY"):
        return block(reader, closed=True)
    attempt = block(reader, closed=True)
    reader.expect("TRY")
    reader.take(";")
    reader.expect("BEGIN", "CATCH")
    handler = block(reader, closed=True)
    reader.expect("CATCH")

    def run(frame: Frame) -> None:
        session, outer = frame.session, frame.session.caught
        try:
            session.try_depth += 1
            try:
                return attempt(frame)
            finally:
                session.try_depth -= 1
        except (Unsupported, Interrupted):
            raise
        except DatabaseError as error:
            session.caught = session.last_error
            session.has_caught_fault |= not isinstance(error, FailedCheck)
        try:
            return handler(frame)
        finally:
            session.caught = outer

    return run


def _atomic(body: Block) -> CompiledStatement:
    def run(frame: Frame) -> None:
        with frame.connection.writing():
            try:
                return body(frame)
            except Return as returned:
                code = returned.code
        raise Return(code)

    return run


def _savepoint(frame: Frame, written: str) -> str:
    return expressions.text_of(frame, expression(written)) if written.startswith("@") else unquoted(written or " ")


def _save(reader: TokenReader) -> CompiledStatement:
    reader.choose("TRAN", "TRANSACTION")
    name = reader.next()
    return lambda frame: frame.session.savepoints.add(_savepoint(frame, name).lower())


def _end_transaction(reader: TokenReader, commit: bool) -> CompiledStatement:
    reader.choose("TRAN", "TRANSACTION", "WORK")
    name = reader.until()
    word, number = ("COMMIT", 3902) if commit else ("ROLLBACK", 3903)

    def run(frame: Frame) -> None:
        if not frame.connection.depth:
            raise SqlServerError(f"The {word} request has no corresponding BEGIN TRANSACTION.", number)
        if not commit and _savepoint(frame, name).lower() in frame.session.savepoints:
            raise Unsupported("a rollback to a savepoint")
        frame.connection.end(commit)

    return run


def _return(reader: TokenReader) -> CompiledStatement:
    code = None if reader.at_end() else reader.expression()

    def leave(frame: Frame) -> Return:
        if code and RESULT in frame.variables:
            frame.set(RESULT, expressions.value(code, Scope(frame)))
            return Return(0)
        return Return(expressions.number_of(frame, code) if code else 0)

    return throw.raising_statement(leave)


def _print(reader: TokenReader) -> CompiledStatement:
    node = reader.expression()
    return lambda frame: frame.session.logs.append(expressions.text_of(frame, node))


def _waitfor(reader: TokenReader) -> CompiledStatement:
    reader.expect("DELAY")
    node = reader.expression()

    def run(frame: Frame) -> None:
        span = implicit(expressions.value(node, Scope(frame)), TIME)
        frame.connection.interrupted.wait(frame.session.evaluate(f"epoch({span.sql})"))
        frame.connection.check()

    return run
