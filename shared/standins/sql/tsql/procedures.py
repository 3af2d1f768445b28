"""EXEC: stored procedures and SQL that is built at run time."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from sqlglot import exp

from shared.databases.model import DatabaseError, Table
from shared.errors import did_you_mean
from shared.standins.sql import record, routines
from shared.standins.sql.errors import Unsupported
from shared.standins.sql.tsql import (
    ddl,
    expressions,
    inlining,
    queries,
    statements,
    system_procedures,
    table_syntax,
    tables,
)
from shared.standins.sql.tsql.conversions import constant, convert
from shared.standins.sql.tsql.headings import Declaration, declarations, skip_options
from shared.standins.sql.tsql.scope import Scope
from shared.standins.sql.tsql.session import CompiledStatement, Frame, Relation, SqlServerError
from shared.standins.sql.tsql.tokens import TokenReader, expression, tokenize, unquoted
from shared.standins.sql.tsql.types import VARIANT, Value


class Argument(NamedTuple):
    name: str  # empty when it is given by position
    node: exp.Expr | None  # None for DEFAULT
    variable: str  # the variable's name, if the argument is a variable
    output: bool


def execute(reader: TokenReader) -> CompiledStatement:
    step = _call_statement(reader)
    if not reader.take("WITH", "RESULT", "SETS") or reader.choose("UNDEFINED", "NONE"):
        return step
    shapes = reader.wrapped(lambda: table_syntax.read_layout(reader, Table("")))

    def run(frame: Frame) -> None:
        left, receive = list(shapes), frame.session.receive

        def reshape(relation: Relation) -> int:
            if not left or len(left[0].columns) != len(relation.names):
                raise SqlServerError("The results do not match the WITH RESULT SETS clause.", 11537)
            pairs = zip(left.pop(0).columns, relation.values("q"), strict=True)
            items = [(column.name, convert(value, frame.resolved(column.type))) for column, value in pairs]
            return receive(queries.relation_of(items, f"FROM ({relation.sql}) q"))

        with frame.session.receiving(reshape):
            step(frame)

    return run


def _call_statement(reader: TokenReader) -> CompiledStatement:
    if reader.peek() == "(":
        node = expression(reader.group())
        return lambda frame: _dynamic(frame, [Argument("", node, "", False)])
    status = reader.word() if reader.peek(1) == "=" else ""
    reader.take("=")
    name = reader.name()
    arguments = [] if reader.at_end() else reader.listed(lambda: _argument(reader))
    reader.take("WITH", "RECOMPILE")

    def run(frame: Frame) -> None:
        chosen = Table.parse(expressions.text_of(frame, expression(name.name))) if name.name.startswith("@") else name
        code = call(frame, chosen, arguments)
        if status:
            frame.set(status, constant(code))

    return run


def call(caller: Frame, name: Table, arguments: Sequence[Argument]) -> int:
    """Gives the procedure's return code."""
    if name.name.lower() == "sp_executesql":
        _dynamic(caller, arguments)
        return 0
    name = caller.resolve_synonym(name)
    if routine := caller.routine(name, "PROCEDURE"):
        parameters, body = _parsed(routine.source)
        frame = Frame(caller.session, caller, Table(routine.name, routine.schema))
        return _invoke(caller, frame, parameters, arguments, body)
    if system_procedures.HARMLESS.fullmatch(name.name.lower()):
        return 0
    if name.name.lower() in system_procedures.PROCEDURES:
        names, run = system_procedures.PROCEDURES[name.name.lower()]
        given = {
            each.name[1:].lower() or place: each.node for each, place in zip(arguments, names.split(), strict=False)
        }
        texts = [convert(expressions.value(node or exp.null(), Scope(caller)), VARIANT).sql for node in given.values()]
        run(caller, dict(zip(given, caller.session.evaluate(f"[{', '.join(texts)}]"), strict=True)))
        return 0
    record.refuse_if_not_loaded(caller.connection, name)
    if name.schema.lower() == "sys" or name.name.lower().startswith(("sp_", "xp_")):
        raise Unsupported(f"the procedure {name}, which the set-up script does not define")
    known = (f"{each.schema}.{each.name}" for each in routines.every(caller.connection, "kind = 'PROCEDURE'"))
    advice = f" Define it in the set-up script {caller.session.database}.sql."
    hint = did_you_mean(str(tables.qualified(name)), known) or advice
    raise SqlServerError(f"Could not find stored procedure '{name}'.{hint}", 2812)


def _argument(reader: TokenReader) -> Argument:
    name = reader.word() if reader.peek(1) == "=" else ""
    reader.take("=")
    written = reader.choose("-", "+") + reader.next()
    if written.upper() in ("CURRENT_TIMESTAMP", "SYSTEM_USER", "CURRENT_USER"):
        written = f"({written})"
    is_word = written[0].isalpha() and written.upper() not in ("NULL", "DEFAULT") and not written.endswith("'")
    if is_word or written[0] in '["':  # a bare or quoted name is passed as a string
        written = "'" + unquoted(written).replace("'", "''") + "'"
    node = None if written.upper() == "DEFAULT" else expression(written)
    return Argument(name, node, written.lower() if written[0] == "@" else "", bool(reader.choose("OUTPUT", "OUT")))


@lru_cache(maxsize=512)
def _parsed(source: str) -> tuple[list[Declaration], CompiledStatement]:
    reader = TokenReader(tokenize(source))
    parameters = declarations(reader)
    skip_options(reader)
    return parameters, statements.block(reader)


def _dynamic(caller: Frame, arguments: Sequence[Argument]) -> None:
    source, heading = [*(expressions.text_of(caller, argument.node) for argument in arguments[:2]), "", ""][:2]
    parameters = declarations(TokenReader(tokenize(heading)))
    body = statements.batch(TokenReader(tokenize(source)))
    _invoke(caller, Frame(caller.session, caller), parameters, arguments[2:], body)


def _invoke(
    caller: Frame, frame: Frame, parameters: list[Declaration], arguments: Sequence[Argument], body: CompiledStatement
) -> int:
    label = frame.procedure or "sp_executesql"
    known = [parameter.name.lower() for parameter in parameters]
    if len(arguments) > len(known) and not arguments[-1].name:
        raise SqlServerError(f"Procedure or function {label} has too many arguments specified.", 8144)
    given = {(argument.name or known[index]).lower(): argument for index, argument in enumerate(arguments)}
    for name in given.keys() - known:
        hint = did_you_mean(name, known)
        raise SqlServerError(f"{given[name].name} is not a parameter for procedure {label}.{hint}", 8145)
    items = {
        each.name.lower(): value
        for each in parameters
        if (value := _bind(caller, frame, each, given.get(each.name.lower())))
    }
    frame.variables.update(zip(items, frame.session.all_frozen(list(items.values())), strict=True))
    code = inlining.run_body(frame, body)
    for name, argument in given.items():
        if argument.output:
            caller.set(argument.variable, frame.get(name))
    return code


def _bind(caller: Frame, frame: Frame, parameter: Declaration, argument: Argument | None) -> Value | None:
    """Declares the parameter, and gives its value unless it is a table."""
    if isinstance(parameter.type, Table):
        if argument is None:
            ddl.declare_table(frame, parameter.name, ddl.table_type(frame, parameter.type))
        else:
            frame.table_variables[parameter.name.lower()] = caller.table(Table(argument.variable or "@")).name
        return None
    node = (argument and argument.node) or parameter.default
    if node is None:
        message = f"Procedure or function '{frame.procedure or 'sp_executesql'}' expects parameter '{parameter.name}'"
        raise SqlServerError(f"{message}, which was not supplied.", 201)
    if argument and argument.output and not parameter.output:
        raise DatabaseError(f"The formal parameter {parameter.name} was not declared as an OUTPUT parameter.")
    frame.declare(parameter.name, parameter.type)
    return frame.fitted(parameter.name, expressions.value(node, Scope(caller)))
