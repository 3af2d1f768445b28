"""THROW and RAISERROR."""

from collections.abc import Callable

from shared.databases.model import DatabaseError
from shared.standins.sql.errors import Unsupported
from shared.standins.sql.tsql import expressions, messages
from shared.standins.sql.tsql.functions import in_python
from shared.standins.sql.tsql.operators import as_text
from shared.standins.sql.tsql.scope import Scope
from shared.standins.sql.tsql.session import CompiledStatement, FailedCheck, Frame, SqlServerError
from shared.standins.sql.tsql.tokens import TokenReader


def raising_statement(make: Callable[[Frame], Exception]) -> CompiledStatement:
    """A statement that only raises."""

    def run(frame: Frame) -> None:
        raise make(frame)

    return run


def throw(reader: TokenReader) -> CompiledStatement:
    if reader.at_end():
        return raising_statement(
            lambda frame: frame.session.caught or DatabaseError("THROW without arguments needs a CATCH.")
        )
    nodes = reader.listed(reader.expression)
    if len(nodes) != 3:
        raise DatabaseError("THROW takes a number, a message and a state.")
    number, message, state = nodes
    return raising_statement(
        lambda frame: _error_type(frame)(
            expressions.text_of(frame, message),
            expressions.number_of(frame, number),
            state=expressions.number_of(frame, state),
        )
    )


def raiserror(reader: TokenReader) -> CompiledStatement:
    nodes = reader.wrapped(reader.expression)
    if reader.take("WITH"):
        reader.listed(reader.word)
    if len(nodes) < 3:
        raise Unsupported("RAISERROR without a message, a severity and a state")

    def run(frame: Frame) -> None:
        session = frame.session
        fillers = [session.evaluate(as_text(expressions.value(node, Scope(frame))).sql) for node in nodes[3:]]
        severity, state = (expressions.number_of(frame, node) for node in nodes[1:3])
        if expressions.value(nodes[0], Scope(frame)).type.family == "integer":
            usual, written = messages.find(frame, number := expressions.number_of(frame, nodes[0]))
            severity = usual if severity < 0 else severity
        else:
            number, written = 50000, expressions.text_of(frame, nodes[0])
        message = in_python.filled(written, fillers)
        error = _error_type(frame)(message, number, severity, state)
        if error.severity <= 10:
            session.logs.append(message)
        elif session.try_depth:
            raise error
        else:
            session.pending = session.pending or error

    return run


def _error_type(frame: Frame) -> type[SqlServerError]:
    return FailedCheck if frame.procedure and not frame.session.has_caught_fault else SqlServerError
