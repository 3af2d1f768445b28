"""ALTER, TRUNCATE and renaming."""

import re
from collections.abc import Callable
from copy import deepcopy
from typing import Any, TypeVar

import msgspec

from shared.databases.model import DatabaseError, Table
from shared.standins.sql import routines
from shared.standins.sql.errors import Unsupported
from shared.standins.sql.tsql import constraints, ddl, numbering, row_changes, table_syntax, tables, temporal, triggers
from shared.standins.sql.tsql.conversions import assign, constant
from shared.standins.sql.tsql.scope import Scope, table_source
from shared.standins.sql.tsql.session import CompiledStatement, Frame, SqlServerError
from shared.standins.sql.tsql.tables import Constraint, Layout, Trigger
from shared.standins.sql.tsql.tokens import TokenReader

Named = TypeVar("Named", Constraint, Trigger)
_INDEXES = ("PRIMARY KEY", "UNIQUE", "INDEX")


def alter_statement(reader: TokenReader) -> CompiledStatement:
    if reader.peek() in ddl.ROUTINES:
        return ddl.routine_statement(reader, may_exist=True, must_exist=True)
    if reader.take("TRIGGER"):
        return triggers.create(reader, may_exist=True)
    if word := reader.choose("INDEX", "SCHEMA", "SEQUENCE"):
        return {"INDEX": _index, "SCHEMA": _transfer, "SEQUENCE": numbering.restart_sequence}[word](reader)
    reader.expect("TABLE")
    name = reader.name()
    validates = reader.take("WITH", "CHECK")
    trusts = reader.take("WITH", "NOCHECK")
    if word := reader.choose("CHECK", "NOCHECK"):
        reader.expect("CONSTRAINT")
        names = [] if reader.take("ALL") else reader.listed(reader.word)
        switch = _switching(name, ("CHECK", "FOREIGN KEY"), names, disabled=word == "NOCHECK")
        return switch if validates else _trusting(switch)
    if reader.peek(1) == "CHANGE_TRACKING" or reader.peek() == "REBUILD":
        reader.until()
        return lambda frame: None
    if reader.choose("ENABLE", "DISABLE"):
        return triggers.switch_statement(reader, name)
    if reader.take("SET"):
        options = reader.group()
        return altering(name, lambda frame, layout: temporal.apply_options(frame, layout, options))
    if reader.take("DROP"):
        return _drop(reader, name)
    if reader.take("SWITCH", "TO"):
        return _switch(reader, name)
    added = Layout("", name.name, [])
    if reader.take("ALTER", "COLUMN"):
        if reader.peek(1) in ("ADD", "DROP"):
            return _column_option(reader, name)
        table_syntax.read_item(reader, added)
        table_syntax.read_options(reader)

        def retype(frame: Frame, layout: Layout) -> None:
            column = layout.column(added.columns[0].name)
            column.type, column.nullable = added.columns[0].type, added.columns[0].nullable

        return altering(name, retype)
    reader.expect("ADD")
    reader.listed(lambda: table_syntax.read_item(reader, added))
    fills = reader.take("WITH", "VALUES")

    def add(frame: Frame, layout: Layout) -> None:
        layout.columns += deepcopy(added.columns)
        layout.constraints += deepcopy(added.constraints)

    return _trusting(altering(name, add, fills)) if trusts else altering(name, add, fills)


def truncate_statement(reader: TokenReader) -> CompiledStatement:
    reader.expect("TABLE")
    name = reader.name()

    def truncate(frame: Frame, layout: Layout) -> None:
        ddl.check_free_to_empty(frame, layout, "truncate")
        frame.connection.rows(f"DELETE FROM {layout.sql}")
        layout.last_identity = layout.first_identity = None

    return altering(name, truncate)


def rename_statement(reader: TokenReader) -> CompiledStatement:
    reader.expect("OBJECT")
    reader.take(":", ":")
    name = reader.name()
    reader.expect("TO")
    label = reader.word()
    return ddl.writing(lambda frame: move(frame, name, label=label), private=name.name.startswith("#"))


def altering(name: Table, edit: Callable[[Frame, Layout], None], fills: bool = False) -> CompiledStatement:
    def run(frame: Frame) -> None:
        before, layout = frame.table(name), frame.table(name)  # two copies
        edit(frame, layout)
        ddl.complete(frame, layout)
        if layout.columns != before.columns:
            _rebuild(frame, before, layout, fills)
        tables.save(frame.connection, layout)
        if added := [each for each in layout.constraints if each not in before.constraints]:
            constraints.verify(frame, msgspec.structs.replace(layout, constraints=added))

    return ddl.writing(run, private=name.name.startswith("#"))


def named(layout: Layout, among: list[Named], names: list[str]) -> list[Named]:
    """Those with these names, or with no names, all."""
    known = {each.name.lower(): each for each in among}
    if missing := [name for name in names if name.lower() not in known]:
        raise DatabaseError(f"'{layout}' has no '{missing[0]}'.")
    return [known[name.lower()] for name in names] if names else among


def remove(layout: Layout, are_columns: bool, names: list[str], lenient: bool) -> None:
    for name in names:
        among: list[Any] = layout.columns if are_columns else layout.constraints
        known = [each.name.lower() for each in among]
        if name.lower() in known:
            del among[known.index(name.lower())]
        elif not lenient:
            raise DatabaseError(f"Cannot drop '{name}', because '{layout}' does not have it.")


def move(frame: Frame, name: Table, label: str = "", schema: str = "") -> None:
    """Gives an object another name or schema. Call it inside `writing`."""
    connection, found = frame.connection, frame.find(name) or frame.routine(name, *ddl.OBJECTS[:-1])
    if found is None:
        raise frame.no_such_table(name)
    old = Table(found.name, found.schema)
    new = Table(label or old.name, ddl.schema_named(frame, schema) if schema else old.schema)
    if str(new).lower() != str(old).lower():
        ddl.check_name_is_free(frame, new)
    if not isinstance(found, Layout):
        routines.drop(connection, old, found.kind)
        routines.save(connection, new, found.kind, found.source)
        return
    if found.triggers and schema:
        raise Unsupported(f"a transfer of {old}, which has triggers")
    layout = msgspec.structs.replace(found, name=new.name, schema=new.schema)
    _replace_table(frame, found, layout)
    for other in tables.every(connection):
        before = deepcopy(other)
        other.history = new if other.history == old else other.history
        for each in other.constraints:
            each.parent = new if each.parent == old else each.parent
        if other != before:
            tables.save(connection, other)


def rename_part(frame: Frame, table: Table, name: str, label: str) -> None:
    """Renames a column, an index or a constraint. Call it inside `writing`."""
    layout = frame.table(table)
    before = deepcopy(layout)
    if all(column.name.lower() != name.lower() for column in layout.columns):
        named(layout, layout.constraints, [name])[0].name = label
        tables.save(frame.connection, layout)
        return
    name, written = layout.column(name).name, [each.source for each in layout.constraints]
    is_used = re.search(rf"(?i)\b{re.escape(name)}\b", " ".join(written + [each.computed for each in layout.columns]))
    if (
        is_used
        or layout.history
        or any(name in each.parent_columns for _, each in constraints.referrers(frame, layout))
    ):
        raise Unsupported(f"renaming the column {name}, on which other definitions depend")
    layout.column(name).name = label
    for each in layout.constraints:
        each.columns = [label if column == name else column for column in each.columns]
    _replace_table(frame, before, layout)


def _replace_table(frame: Frame, before: Layout, layout: Layout) -> None:
    frame.connection.rows(f'CREATE TEMPORARY TABLE "$old" AS FROM {before.sql}')
    tables.drop(frame.connection, before)
    ddl.make(frame, layout)
    frame.connection.rows(f'INSERT INTO {layout.sql} FROM "$old"; DROP TABLE "$old"')


def _rebuild(frame: Frame, before: Layout, layout: Layout, fills: bool) -> None:
    """Copies the rows into the altered table. A new nullable column gets its default only WITH VALUES (`fills`)."""
    connection, old = frame.connection, table_source("", before, "old")
    if connection.rows(f"SELECT 1 FROM {before.sql} LIMIT 1"):
        connection.rows(f'CREATE TEMPORARY TABLE "$old" AS FROM {before.sql}')
        ddl.make(frame, layout, replacing=True)
        values = {column.name: constant(None) for column in layout.columns if column.nullable and not fills}
        values |= dict(old.columns)
        branch = row_changes.Branch("INSERT", values)
        row_changes.insert(row_changes.Change(layout, Scope(frame), 'FROM "$old" old', [branch]), verified=False)
        connection.rows('DROP TABLE "$old"')
    else:
        kinds = {column.name: column.type for column in layout.columns}
        for name, value in old.columns:
            if kinds.get(name, value.type) != value.type:  # some types clash even with no rows
                connection.rows(f"SELECT {assign(value, kinds[name], name).sql} FROM {before.sql} old")
        if ddl.stored_columns(layout) != ddl.stored_columns(before):
            ddl.make(frame, layout, replacing=True)
        connection.known().pop("views", None)  # two types that DuckDB stores alike still differ in a view
    if layout.history and before.history:
        earlier, history = frame.table(layout.history), frame.table(layout.history)
        history.columns = temporal.history_columns(layout)
        history.constraints += [each for each in layout.constraints if each.kind == "DEFAULT"]
        _rebuild(frame, earlier, history, fills)
        tables.save(connection, msgspec.structs.replace(history, constraints=earlier.constraints))


def _trusting(step: CompiledStatement) -> CompiledStatement:
    """SQL Server may leave old rows that break a constraint. Here each later write would fail on them."""

    def run(frame: Frame) -> None:
        try:
            step(frame)
        except SqlServerError as error:
            if error.number != 547:
                raise
            raise Unsupported(f"a constraint that present rows break ({error})") from None

    return run


def _switching(name: Table, kinds: tuple[str, ...], names: list[str], disabled: bool) -> CompiledStatement:
    def switch(frame: Frame, layout: Layout) -> None:
        for each in named(layout, [each for each in layout.constraints if each.kind in kinds], names):
            if disabled and each.clustered:
                raise Unsupported(f"disabling the clustered index {each.name}")
            each.disabled = disabled

    return altering(name, switch)


def _index(reader: TokenReader) -> CompiledStatement:
    names = [] if reader.take("ALL") else [reader.word()]
    reader.expect("ON")
    name, action = reader.name(), reader.choose("REBUILD", "DISABLE", "REORGANIZE", "SET")
    if not action:
        raise reader.unknown()
    if "IGNORE_DUP_KEY=ON" in "".join(reader.until().upper().split()):
        raise Unsupported("ALTER INDEX with IGNORE_DUP_KEY = ON")
    return (
        _switching(name, _INDEXES, names, action == "DISABLE") if action in ("REBUILD", "DISABLE") else lambda _: None
    )


def _switch(reader: TokenReader, name: Table) -> CompiledStatement:
    """Moves all of a table's rows to another."""
    other = reader.name()
    empties = "TRUNCATE_TARGET=ON" in "".join(table_syntax.read_options(reader).upper().split())

    def run(frame: Frame) -> None:
        source, target, connection = frame.table(name), frame.table(other), frame.connection
        shapes = [[(each.name.lower(), each.type, each.nullable) for each in one.columns] for one in (source, target)]
        if shapes[0] != shapes[1] or source.sql == target.sql:
            raise DatabaseError(f"ALTER TABLE SWITCH needs another table with the same columns as '{source}'.")
        if not empties and connection.rows(f"FROM {target.sql} LIMIT 1"):
            raise DatabaseError(f"ALTER TABLE SWITCH statement failed. The target table '{target}' must be empty.")
        ddl.check_free_to_empty(frame, source, "switch")
        connection.rows(f"DELETE FROM {target.sql}")
        connection.rows(f"INSERT INTO {target.sql} FROM {source.sql}")
        connection.rows(f"DELETE FROM {source.sql}")
        constraints.verify(frame, target)
        constraints.verify_referrers(frame, target)
        if target.identity:  # its counter stays, so it may reach the rows' values
            target.reseeded = True
            tables.save(connection, target)

    return ddl.writing(run)


def _transfer(reader: TokenReader) -> CompiledStatement:
    schema = reader.word()
    reader.expect("TRANSFER")
    reader.take("OBJECT", ":", ":")
    name = reader.name()
    return ddl.writing(lambda frame: move(frame, name, schema=schema))


def _drop(reader: TokenReader, name: Table) -> CompiledStatement:
    if reader.take("PERIOD", "FOR", "SYSTEM_TIME"):

        def drop_period(frame: Frame, layout: Layout) -> None:
            for column in named(layout, layout.constraints, ["SYSTEM_TIME"])[0].columns:
                layout.column(column).computed, layout.column(column).hidden = "", False
            remove(layout, False, ["SYSTEM_TIME"], lenient=False)

        return altering(name, drop_period)
    parts: list[tuple[bool, str, bool]] = []

    def read_part() -> None:
        kind, lenient = reader.choose("COLUMN", "CONSTRAINT"), reader.take("IF", "EXISTS")
        is_column, lenient = (kind == "COLUMN", lenient) if kind or not parts else parts[-1][::2]
        parts.append((is_column, reader.word(), lenient))

    def drop(frame: Frame, layout: Layout) -> None:
        for is_column, part, lenient in parts:
            remove(layout, is_column, [part], lenient)

    reader.listed(read_part)
    table_syntax.read_options(reader)
    return altering(name, drop)


def _column_option(reader: TokenReader, name: Table) -> CompiledStatement:
    column, adds = reader.word(), reader.next().upper() == "ADD"
    if reader.take("HIDDEN"):
        return altering(name, lambda frame, layout: setattr(layout.column(column), "hidden", adds))
    if not reader.choose("MASKED", "ROWGUIDCOL", "SPARSE", "PERSISTED"):
        raise reader.unknown()
    reader.until()
    return lambda frame: None
