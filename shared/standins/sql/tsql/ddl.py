"""CREATE and DROP."""

from collections.abc import Callable
from copy import deepcopy

from shared.databases.model import DatabaseError, Table
from shared.duck import quote
from shared.standins.sql import routines
from shared.standins.sql.errors import Unsupported
from shared.standins.sql.files import CATALOG
from shared.standins.sql.tsql import (
    altering,
    constraints,
    expressions,
    numbering,
    properties,
    select,
    table_syntax,
    tables,
    temporal,
    triggers,
)
from shared.standins.sql.tsql.scope import Scope, table_source
from shared.standins.sql.tsql.session import CompiledStatement, Frame, SqlServerError
from shared.standins.sql.tsql.tables import Layout
from shared.standins.sql.tsql.tokens import TokenReader, expression, parse

ROUTINES = {"PROC": "PROCEDURE", "PROCEDURE": "PROCEDURE", "VIEW": "VIEW", "FUNCTION": "FUNCTION"}
# The kinds of routine whose names no table may have.
OBJECTS = ("PROCEDURE", "VIEW", "FUNCTION", "SYNONYM", "SEQUENCE", "TRIGGER")


def create(frame: Frame, layout: Layout, options: str = "") -> None:
    connection, name = frame.connection, Table(layout.name, layout.schema)
    with connection.writing(private=not layout.schema):
        check_name_is_free(frame, name)
        layout.schema = layout.schema and schema_named(frame, layout.schema)
        complete(frame, layout)
        temporal.apply_options(frame, layout, options)
        make(frame, layout)
    if not layout.schema and not layout.name.startswith("##"):
        frame.temporary.append(layout)


def declare_table(frame: Frame, variable: str, layout: Layout) -> Layout:
    layout = deepcopy(layout)
    layout.name = frame.table_variables[variable.lower()] = f"#{variable} {frame.session.alias()}"
    create(frame, layout)
    return layout


def table_type(frame: Frame, name: Table) -> Layout:
    if routine := frame.routine(name, "TYPE"):
        layout = table_syntax.layout_of(routine.source)
        complete(frame, layout)
        return layout
    raise Unsupported(f"the type {name}, which is not built in and which no CREATE TYPE ... AS TABLE has made")


def create_statement(reader: TokenReader) -> CompiledStatement:
    replace = reader.take("OR", "ALTER")
    if reader.peek() in ROUTINES:
        return routine_statement(reader, may_exist=replace, must_exist=False)
    if reader.take("TRIGGER"):
        return triggers.create(reader, may_exist=replace)
    if reader.take("EXTERNAL", "TABLE") or reader.take("TABLE"):
        return _table(reader, external=reader.peek(-2) == "EXTERNAL")
    if reader.take("SCHEMA"):
        schema = reader.word()
        if reader.take("AUTHORIZATION"):
            reader.word()
        return writing(lambda frame: frame.connection.rows(f"CREATE SCHEMA {CATALOG}.{quote(schema)}"))
    if word := reader.choose("TYPE", "SYNONYM", "SEQUENCE"):
        return {"TYPE": _type, "SYNONYM": _synonym, "SEQUENCE": numbering.create_sequence}[word](reader)
    unique, clustered = reader.take("UNIQUE"), table_syntax.read_index_kind(reader)
    reader.expect("INDEX")
    label = reader.word()
    reader.expect("ON")
    name = reader.name()
    index = table_syntax.read_index(reader, label, unique, clustered)
    add = altering.altering(name, lambda frame, layout: layout.constraints.append(deepcopy(index)))
    return lambda frame: None if frame.routine(name, "VIEW") else add(frame)


def drop_statement(reader: TokenReader) -> CompiledStatement:
    reader.take("EXTERNAL")
    kind = reader.choose("TABLE", "INDEX", "SCHEMA", "TYPE", "PROC", *OBJECTS)
    if not kind:
        raise reader.unknown()
    lenient = reader.take("IF", "EXISTS")
    if kind == "INDEX":
        drops = reader.listed(lambda: _drop_index(reader, lenient))
        return writing(lambda frame: [drop(frame) for drop in drops])
    names, kinds = reader.listed(reader.name), ("TYPE", "ALIAS") if kind == "TYPE" else (ROUTINES.get(kind, kind),)

    def run(frame: Frame) -> None:
        connection = frame.connection
        for name in names:
            with connection.writing(private=name.name.startswith("#")):
                if kind == "SCHEMA":
                    connection.rows(f"DROP SCHEMA {'IF EXISTS' * lenient} {CATALOG}.{quote(name.name)}")
                elif kind == "TABLE" and (layout := frame.find(name)):
                    check_free_to_empty(frame, layout, "drop")
                    tables.drop(connection, layout)
                    properties.forget(frame, Table(layout.name, layout.schema))
                    for trigger in layout.triggers:
                        routines.drop(connection, Table(trigger.name, layout.schema), "TRIGGER")
                elif routine := frame.routine(name, *kinds):
                    _drop_routine(frame, routine)
                elif not lenient:
                    raise SqlServerError(f"Cannot drop the {kind.lower()} '{name}', because it does not exist.", 3701)

    return run


def routine_statement(reader: TokenReader, may_exist: bool, must_exist: bool) -> CompiledStatement:
    """A procedure, view or function. Its text is the rest of the batch, and is parsed when it is used."""
    kind, name = ROUTINES[reader.next().upper()], tables.qualified(reader.name())
    source, reader.position = reader.text(reader.position), len(reader.tokens)

    def run(frame: Frame) -> None:
        check_name_is_free(frame, name, replacing=kind * may_exist)
        if must_exist and not frame.routine(name, kind):
            raise SqlServerError(f"Invalid object name '{name}'.", 208)
        if name.schema:
            routines.save(frame.connection, name._replace(schema=schema_named(frame, name.schema)), kind, source)
        else:
            frame.session.procedures[name.name.lower()] = routines.Routine("", name.name, kind, source)

    return writing(run, private=not name.schema)


def writing(work: Callable[[Frame], object], private: bool = False) -> CompiledStatement:
    def run(frame: Frame) -> None:
        with frame.connection.writing(private):
            work(frame)

    return run


def stored_columns(layout: Layout) -> str:
    """As DuckDB declares them."""
    return ", ".join(f"{each.sql} {each.type.stored}{'' if each.nullable else ' NOT NULL'}" for each in layout.columns)


def make(frame: Frame, layout: Layout, replacing: bool = False) -> None:
    creation = f"CREATE {'' if layout.schema else 'TEMPORARY '}TABLE {layout.sql} ({stored_columns(layout)})"
    tables.save(frame.connection, layout, *[f"DROP TABLE {layout.sql}"] * replacing, creation)


def complete(frame: Frame, layout: Layout) -> None:
    """Fills in columns' types and foreign keys' targets, and gives names the case of their declarations."""
    if not all(column.name for column in layout.columns):
        raise DatabaseError(f"A column of '{layout}' has no name. Give each expression an alias.")
    for column in layout.columns:
        column.type = frame.resolved(column.type)
    scope = Scope(frame, [table_source(layout.name, layout, "t")])
    with frame.session.only_describing():
        for column in layout.columns:
            if column.computed not in ("", *tables.GENERATED):
                column.type = expressions.value(expression(column.computed), scope).type.storable
    for each in layout.constraints:
        each.columns = [layout.column(name).name for name in each.columns]
        if each.kind == "PERIOD":
            for name, marker in zip(each.columns, (tables.ROW_START, tables.ROW_END), strict=False):
                layout.column(name).computed = marker
        if each.parent:
            own = str(each.parent).lower() == str(layout).lower()
            parent = layout if own else frame.table(each.parent)
            each.parent = Table(parent.name, parent.schema)
            each.parent_columns = [parent.column(name).name for name in each.parent_columns or parent.primary_key]
    for name in layout.primary_key:
        layout.column(name).nullable = False


def check_name_is_free(frame: Frame, name: Table, replacing: str = "") -> None:
    """A routine of the kind `replacing` may have the name."""
    if tables.find(frame.connection, name) or frame.routine(name, *(kind for kind in OBJECTS if kind != replacing)):
        raise SqlServerError(f"There is already an object named '{name}' in the database.", 2714)


def check_free_to_empty(frame: Frame, layout: Layout, verb: str) -> None:
    if layout.history:
        raise DatabaseError(f"Cannot {verb} table '{layout}', because it is system-versioned.")
    for child, each in constraints.referrers(frame, layout):
        if child.sql != layout.sql:
            raise DatabaseError(f"Cannot {verb} table '{layout}', because the foreign key '{each.name}' refers to it.")


def schema_named(frame: Frame, name: str) -> str:
    found = next((each for each in tables.schemas(frame.connection) if each.lower() == name.lower()), None)
    if found is None:
        raise DatabaseError(f"The schema '{name}' does not exist. Make it with CREATE SCHEMA.")
    return found


def _table(reader: TokenReader, external: bool) -> CompiledStatement:
    name, start = tables.qualified(reader.name()), reader.position
    if reader.peek() == "(":
        reader.group()
    table_syntax.read_options(reader)
    is_query, reader.position = reader.peek() == "AS", start
    if not is_query:
        layout = table_syntax.read_layout(reader, name)
        layout.external, options = external, table_syntax.read_options(reader)
        return lambda frame: create(frame, deepcopy(layout), options)
    if external:
        raise Unsupported("CREATE EXTERNAL TABLE AS SELECT, which writes files")
    names = reader.wrapped(reader.word) if reader.peek() == "(" else []
    table_syntax.read_options(reader)
    reader.expect("AS")
    return select.into(parse(reader.full_query()), name, names)


def _type(reader: TokenReader) -> CompiledStatement:
    name = tables.qualified(reader.name())
    if reader.take("FROM"):
        kind, source = "ALIAS", reader.until()
    else:
        reader.expect("AS", "TABLE")
        kind, source = "TYPE", f"({reader.group()})"
        table_syntax.read_options(reader)
        table_syntax.layout_of(source)
    return lambda frame: routines.save(frame.connection, name, kind, source)


def _synonym(reader: TokenReader) -> CompiledStatement:
    name = tables.qualified(reader.name())
    reader.expect("FOR")
    target = tables.qualified(reader.name())

    def run(frame: Frame) -> None:
        check_name_is_free(frame, name)
        routines.save(frame.connection, name, "SYNONYM", f"{quote(target.schema)}.{quote(target.name)}")

    return run


def _drop_index(reader: TokenReader, lenient: bool) -> CompiledStatement:
    name = reader.name()
    table = reader.name() if reader.take("ON") else Table(name.schema, name.database)
    table_syntax.read_options(reader)
    drop = altering.altering(table, lambda frame, layout: altering.remove(layout, False, [name.name], lenient))
    return lambda frame: drop(frame) if not lenient or frame.find(table) else None


def _drop_routine(frame: Frame, routine: routines.Routine) -> None:
    name = Table(routine.name, routine.schema)
    if not name.schema:
        del frame.session.procedures[name.name.lower()]
        return
    routines.drop(frame.connection, name, routine.kind)
    properties.forget(frame, name)
    if routine.kind == "TRIGGER":
        triggers.detach(frame, name)
