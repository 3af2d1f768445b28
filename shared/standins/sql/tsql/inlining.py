"""Views, and functions of one RETURN, are translated anew into each query that uses them.

A longer function is run for each distinct set of arguments.
"""

import json
from functools import lru_cache

from sqlglot import exp

from shared.databases.model import DatabaseError, Table
from shared.standins.sql.routines import Routine
from shared.standins.sql.tsql import ddl, duckdb_views, expressions, per_row, queries, table_syntax
from shared.standins.sql.tsql.conversions import convert, from_stored_text, typed
from shared.standins.sql.tsql.headings import declarations, skip_options
from shared.standins.sql.tsql.scope import Scope
from shared.standins.sql.tsql.session import RESULT, CompiledStatement, Frame, Relation, Return
from shared.standins.sql.tsql.tables import Layout
from shared.standins.sql.tsql.tokens import TokenReader, parse, stored_tokens, tokenize, unquoted
from shared.standins.sql.tsql.types import VARCHAR, Value


def find_view(frame: Frame, name: Table) -> Relation | None:
    routine = frame.routine(name, "VIEW")
    return view(routine, frame) if routine else duckdb_views.find(frame.connection, name)


def view_query(routine: Routine, caller: Frame) -> tuple[exp.Expr, list[str], Scope]:
    """With the names that the view gives its columns, if any, and the scope to translate it in."""
    reader = TokenReader(stored_tokens(routine.source))
    names = reader.wrapped(reader.word) if reader.peek() == "(" else []
    skip_options(reader)
    frame = Frame(caller.session, caller, Table(routine.name, routine.schema))
    return parse(reader.full_query()), names, Scope(frame)


def view(routine: Routine, caller: Frame) -> Relation:
    if not caller.session.describing:
        return _translated(routine, caller)
    # A query of sys.columns describes every view, and most views read others.
    described: dict[Routine, Relation] = caller.connection.known().setdefault("views", {})
    if routine not in described:
        described[routine] = _translated(routine, caller)
    return described[routine]


def _translated(routine: Routine, caller: Frame) -> Relation:
    node, names, scope = view_query(routine, caller)
    relation = queries.query(node, scope)
    if len(names) not in (0, len(relation.names)):
        raise DatabaseError(f"The view '{routine.name}' does not have a name for each of its columns.")
    return relation._replace(names=names or relation.names)


def function(routine: Routine, nodes: list[exp.Expr], scope: Scope) -> Value | Relation:
    reader = TokenReader(stored_tokens(routine.source))
    parameters = declarations(reader)
    if len(parameters) != len(nodes):
        raise DatabaseError(f"The function {routine.name} takes {len(parameters)} argument(s).")
    frame = Frame(scope.frame.session, scope.frame, Table(routine.name, routine.schema))
    frame.outer = scope
    for parameter, node in zip(parameters, nodes, strict=True):
        if isinstance(parameter.type, Table):
            frame.table_variables[parameter.name.lower()] = scope.frame.table(Table(f"@{node.name}")).name
        else:
            given = (parameter.default or exp.null()) if expressions.is_default(node) else node
            frame.variables[parameter.name.lower()] = convert(
                expressions.value(given, scope), frame.resolved(parameter.type)
            )
    reader.expect("RETURNS")
    if reader.peek().startswith("@"):
        variable = reader.word()
        reader.take("AS")
        reader.expect("TABLE")
        layout = table_syntax.read_layout(reader, Table(""))
        skip_options(reader)
        return _filled_table(frame, variable, layout, parsed_body(reader.text(reader.position)))
    kind = None if reader.take("TABLE") else frame.resolved(reader.type())
    start = reader.position
    skip_options(reader)
    if kind is None:
        reader.expect("RETURN")
        return queries.query(parse(reader.full_query()), Scope(frame))
    skips_nulls = "NULL ON NULL" in " ".join(reader.text(start, reader.position).upper().split())
    calls_itself = any(unquoted(token.text).lower() == routine.name.lower() for token in reader.tokens)
    if not (calls_itself or skips_nulls) and (reader.take("BEGIN", "RETURN") or reader.take("RETURN")):
        return convert(expressions.value(reader.expression(), Scope(frame)), kind)
    body = parsed_body(reader.text(reader.position))

    def compute(arguments: per_row.Texts) -> str | None:
        if skips_nulls and None in arguments:
            return None
        call = _call_frame(frame, arguments)
        call.declare(RESULT, kind)
        _run(call, body)
        return call.session.evaluate(f"CAST({call.get(RESULT).sql} AS VARCHAR)")  # type: ignore[no-any-return]

    return per_row.computed(scope, f"the function {frame.procedure}", list(frame.variables.values()), kind, compute)


def _filled_table(frame: Frame, variable: str, layout: Layout, body: CompiledStatement) -> Relation:
    ddl.complete(frame, layout)
    names, kinds = [column.name for column in layout.columns], [column.type for column in layout.columns]

    def compute(arguments: per_row.Texts) -> str:
        call = _call_frame(frame, arguments)
        table = ddl.declare_table(call, variable, layout)
        call.temporary.clear()  # so that it outlasts the body
        _run(call, body)
        rows = call.connection.rows(f"SELECT CAST(COLUMNS(*) AS VARCHAR) FROM {table.sql}")
        call.connection.rows(f"DROP TABLE {table.sql}")
        return json.dumps(rows)

    label, alias = f"the function {frame.procedure}", frame.session.alias()
    rows = per_row.computed(frame.outer, label, list(frame.variables.values()), VARCHAR, compute).sql
    cells = [typed(f"{alias}.cells[{place}]", kind) for place, kind in enumerate(kinds, 1)]
    source = f"""FROM unnest(from_json({rows}, '[["VARCHAR"]]')) {alias}(cells)"""
    return queries.relation_of(list(zip(names, cells, strict=True)), source)


def _call_frame(frame: Frame, arguments: per_row.Texts) -> Frame:
    """A frame like this one, with one row's arguments."""
    call = Frame(frame.session, frame.outer.frame, frame.procedure)
    call.table_variables = dict(frame.table_variables)
    for (name, parameter), argument in zip(frame.variables.items(), arguments, strict=True):
        call.variables[name] = from_stored_text(argument, parameter.type)
    return call


@lru_cache(maxsize=512)
def parsed_body(source: str) -> CompiledStatement:
    from shared.standins.sql.tsql import statements  # it needs this module's names as it loads

    return statements.block(TokenReader(tokenize(source)))


def run_body(frame: Frame, body: CompiledStatement) -> int:
    """Gives the return code. The temporary tables and the settings that the body makes end with it."""
    session = frame.session
    before = session.options
    try:
        body(frame)
    except Return as returned:
        return returned.code
    finally:
        session.options = before
        for layout in frame.temporary if not session.connection.interrupted.is_set() else ():
            session.connection.rows(f"DROP TABLE IF EXISTS {layout.sql}")
    return 0


def _run(frame: Frame, body: CompiledStatement) -> None:
    """A function leaves no trace in its caller's counts."""
    session = frame.session
    before = session.row_count, session.affected, session.identity, session.fetch_status
    try:
        run_body(frame, body)
    finally:
        session.row_count, session.affected, session.identity, session.fetch_status = before
