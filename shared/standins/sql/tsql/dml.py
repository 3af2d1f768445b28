"""INSERT, UPDATE, DELETE and MERGE as statements."""

from collections.abc import Callable
from typing import NamedTuple

from sqlglot import exp

from shared.databases.model import DatabaseError, Table
from shared.standins.sql.errors import Unsupported
from shared.standins.sql.tsql import (
    ddl,
    expressions,
    procedures,
    queries,
    row_changes,
    select,
    sources,
    tables,
    updatable,
    xml_methods,
)
from shared.standins.sql.tsql.conversions import implicit
from shared.standins.sql.tsql.row_changes import Branch, Change
from shared.standins.sql.tsql.scope import Scope, Source, refuse_other_clauses, source_of, table_source
from shared.standins.sql.tsql.session import CompiledStatement, Frame, Relation
from shared.standins.sql.tsql.tables import Layout, TableColumn
from shared.standins.sql.tsql.tokens import COMPOUND, TokenReader, expression, parse
from shared.standins.sql.tsql.types import BIGINT, Value
from shared.standins.sql.tsql.updatable import Through

Assignments = list[tuple[str, exp.Expr]]
_VERBS = ("INSERT", "UPDATE", "DELETE", "MERGE")
_CHANGES, _TARGET = "$changes", "$target"


class _Prefix(NamedTuple):
    """The WITH and TOP that come before a statement's own clauses."""

    names: exp.Expr  # a query that carries the WITH clause
    top: exp.Expr | None
    calls: bool = False  # an INSERT from EXEC or from another change, which may write to any table


class _Output(NamedTuple):
    items: list[exp.Expr]
    into: Table | None = None
    columns: list[str] = []


def statement(reader: TokenReader, prefix: str = "") -> CompiledStatement:
    prefix = f"WITH {reader.until()} " if reader.take("WITH") else prefix
    verb = reader.choose(*_VERBS)
    if not verb:
        return select.statement(prefix, reader)
    top = expression(reader.group()) if reader.take("TOP") else None
    reader.choose("INTO", "FROM")
    name = reader.name()
    if reader.take("WITH") or (verb != "INSERT" and reader.peek() == "("):  # hints
        reader.group()
    head = _Prefix(parse(prefix + "SELECT 1") if prefix else exp.Select(), top)
    if verb == "INSERT":
        return _insert(reader, name, head, prefix)
    return _merge(reader, name, head) if verb == "MERGE" else _update(reader, name, head, verb)


def _insert(reader: TokenReader, name: Table, head: _Prefix, prefix: str) -> CompiledStatement:
    columns = _names(reader)
    output, node, call, inner = _output(reader), None, None, None
    table: list[list[exp.Expr]] = []
    if reader.take("DEFAULT", "VALUES"):
        table = [[]]
    elif reader.take("VALUES"):
        table = reader.listed(lambda: reader.wrapped(reader.expression))
        if reader.take("OPTION"):
            reader.group()
    elif reader.choose("EXEC", "EXECUTE"):
        call = procedures.execute(reader)
    else:
        node, inner = _query_of_changes(reader, prefix)

    def plan(scope: Scope, layout: Layout, through: Through | None) -> Change:
        frame, names = scope.frame, [] if table == [[]] else _inserted(layout, through, columns)
        own = Table(layout.name, layout.schema)
        _check_identity(frame, layout, names)
        if call:
            rows_given = _procedure_rows(frame, call, layout, names)
            return row_changes.insertion(frame, frame.table(own), names, rows_given)
        if inner:
            with frame.session.receiving(lambda rows: _hold(scope, rows)):
                inner(frame)
            layout = frame.table(own)  # its identity may have moved on
        if node:
            return row_changes.insertion(frame, layout, names, queries.query(node, scope))
        if any(len(row) != len(names) for row in table):
            raise DatabaseError(f"The INSERT into '{layout}' needs {len(names)} value(s) in each row.")
        rows = [_values(list(zip(names, row, strict=True)), scope, layout) for row in table]
        if len(rows) == 1:
            return Change(layout, scope, "", [Branch("INSERT", rows[0])])
        return row_changes.insertion(frame, layout, list(rows[0]), queries.rows([list(row.values()) for row in rows]))

    return _step(head._replace(calls=bool(call or inner)), output, name, columns, plan)


def _query_of_changes(reader: TokenReader, prefix: str) -> tuple[exp.Expr, CompiledStatement | None]:
    """An INSERT's query. If it selects from a change's OUTPUT, then also that change, for which it names `_CHANGES`."""
    start, written = reader.position, reader.query()
    end, reader.position = reader.position, start + 1
    reader.until("FROM")
    if reader.position >= end or not reader.take("FROM", "(") or reader.peek() not in _VERBS:
        reader.position = end
        return parse(written), None
    before, inner = reader.text(start, reader.position - 1), statement(reader, prefix)
    reader.expect(")")
    return parse(f"{before} [{_CHANGES}] {reader.until()}"), inner


def _hold(scope: Scope, rows: Relation) -> int:
    columns = [TableColumn(f"c{index}", kind.storable) for index, kind in enumerate(rows.types)]
    ddl.create(scope.frame, holder := Layout("", f"#rows {scope.frame.session.alias()}", columns))
    scope.named[_CHANGES] = rows._replace(sql=f"SELECT * FROM {holder.sql}")
    return scope.frame.connection.count(f"INSERT INTO {holder.sql} {rows.sql}")


def _procedure_rows(frame: Frame, call: CompiledStatement, layout: Layout, names: list[str]) -> Relation:
    """The rows that a call returns, for INSERT ... EXEC."""
    session, kinds = frame.session, [layout.column(name).type for name in names]
    holder = Layout("", f"#rows {session.alias()}", [TableColumn(f"c{n}", kind) for n, kind in enumerate(kinds)])
    ddl.create(frame, holder)
    columns = [column.name for column in holder.columns]
    with session.receiving(lambda rows: row_changes.insert(row_changes.insertion(frame, holder, columns, rows))):
        call(frame)
    return Relation(f"SELECT * FROM {holder.sql}", names, kinds)


def _update(reader: TokenReader, name: Table, head: _Prefix, verb: str) -> CompiledStatement:
    settings: Assignments = []
    if verb == "UPDATE":
        reader.expect("SET")
        settings = [pair for pairs in reader.listed(lambda: _setting(reader)) for pair in pairs]
    variables = [pair for pair in settings if pair[0].startswith("@")]
    settings = [pair for pair in settings if not pair[0].startswith("@")]
    output = _output(reader)
    node = parse(f"SELECT 1 {reader.until()}")
    refuse_other_clauses(node, "expressions", "from_", "joins", "where", "options")
    written = [
        each
        for each in node.find_all(exp.Table, exp.Subquery)
        if each.parent_select is node and isinstance(each.parent, exp.From | exp.Join)
        if each.alias_or_name.lower() == name.name.lower() or each.name.lower() == name.name.lower()
    ]
    aliased = next((each for each in written if not name.schema and each.alias.lower() == name.name.lower()), None)
    table = sources.name_of(aliased) if isinstance(aliased, exp.Table) else aliased or name

    def plan(scope: Scope, layout: Layout, through: Through | None) -> Change:
        if through:
            rows, target = _from_through(node, aliased or next(iter(written), None), name, scope, through)
        else:
            rows, target = _from_with_target(node, name, scope, layout)
        if where := node.args.get("where"):
            rows += f" WHERE {expressions.condition(where.this, scope)}"
        scope.rows = [rows]
        values = _updates(settings, scope, layout, through)
        if variables:
            _set_variables(variables, settings, scope, rows, bool(head.top))
        return Change(layout, scope, rows, [Branch(verb, values)], target)

    return _step(head, output, table, [column for column, _ in settings], plan)


def _setting(reader: TokenReader) -> Assignments:
    """`@variable = column = value` sets both."""
    stops = ("OUTPUT", "FROM", "WHERE", "OPTION")
    if (reader.peek(1), reader.peek(2), reader.peek(3)) == (".", "MODIFY", "("):
        return [xml_methods.modification(reader)]
    if not (reader.peek().startswith("@") and reader.peek(1) == "=" and reader.peek(3) in ("=", *COMPOUND)):
        return [reader.assignment(*stops)]
    variable, _ = reader.word(), reader.next()
    column, node = reader.assignment(*stops)
    return [(column, node), (variable, node)]


def _set_variables(variables: Assignments, settings: Assignments, scope: Scope, rows: str, has_top: bool) -> None:
    """Gives an UPDATE's variables the values of its last row."""
    frame, names = scope.frame, [name.lower() for name, _ in variables]
    items = [(name, frame.fitted(name, expressions.value(node, scope))) for name, node in variables]
    found = list(frame.session.constants(queries.relation_of(items, rows)))
    read = (f"@{each.name}".lower() for _, node in variables + settings for each in node.find_all(exp.Parameter))
    assigned = (f"@{each.name}".lower() for _, node in settings for each in node.find_all(exp.Parameter))
    shared = [node for _, node in variables if any(node is other for _, other in settings)]
    is_circular = set(read if len(found) > 1 else () if shared else assigned).intersection(names)
    if is_circular or (has_top and len(found) > 1):
        raise Unsupported("an UPDATE whose variables depend on the order of its rows")
    if found:
        frame.variables.update(zip(names, found[-1], strict=True))


def _from_with_target(node: exp.Expr, name: Table, scope: Scope, layout: Layout) -> tuple[str, Source]:
    """The FROM clause, with the target added unless it is there already."""
    first = node.args.get("from_")
    parts = [sources.joined(first.this, node.args.get("joins") or [], scope)] if first else []
    same = [source for source in scope.sources if source.layout and source.layout.sql == layout.sql]
    named = [source for source in same if source.name.lower() == name.name.lower()]
    if len(same) > 1 and not named:
        raise DatabaseError(f"The table '{name}' is ambiguous.")
    if not same:
        parts.append(_add(scope, name.name, layout))
    scope.rows = [f"FROM {', '.join(parts)}"]
    return f"FROM {', '.join(parts)}", (named or same or scope.sources[-1:])[0]


def _from_through(
    node: exp.Expr, written: exp.Expr | None, name: Table, scope: Scope, through: Through
) -> tuple[str, Source]:
    """The FROM clause of a change through a query. `written` is where the clause names that, if it does."""
    if written:
        written.meta[_TARGET] = True
    node, label = node.copy(), written.alias_or_name if written else name.name
    stand_in = exp.Table(this=exp.to_identifier(_TARGET), alias=exp.TableAlias(this=exp.to_identifier(label)))
    if marked := next((each for each in node.walk() if each.meta.get(_TARGET)), None):
        stand_in.set("joins", marked.args.get("joins"))
        marked.replace(stand_in)
    scope.named[_TARGET] = through.relation
    first = node.args.get("from_")
    parts = [sources.joined(first.this, node.args.get("joins") or [], scope)] if first else []
    parts += [] if marked else [sources.joined(stand_in, [], scope)]
    scope.rows = [f"FROM {', '.join(parts)}"]
    place = next(place for place, source in enumerate(scope.sources) if source.name == label)
    scope.sources[place], target = through.split(scope.sources[place])
    return scope.rows[0], target


def _merge(reader: TokenReader, name: Table, head: _Prefix) -> CompiledStatement:
    reader.take("AS")
    label = name.name if reader.peek() == "USING" else reader.word()
    reader.expect("USING")
    source = _merge_source(reader)
    on, whens = reader.expression("WHEN"), []
    while reader.take("WHEN"):
        if reader.take("MATCHED"):
            side = "both"
        elif reader.take("NOT", "MATCHED", "BY", "SOURCE"):
            side = "target"
        else:
            side = "source"
            reader.expect("NOT", "MATCHED")
            reader.take("BY", "TARGET")
        test = reader.expression("THEN") if reader.take("AND") else None
        reader.expect("THEN")
        action, columns, nodes = reader.choose("INSERT", "UPDATE", "DELETE"), [], []
        if action == "UPDATE":
            reader.expect("SET")
            pairs = reader.listed(lambda: reader.assignment("WHEN", "OUTPUT", "OPTION"))
            columns, nodes = [column for column, _ in pairs], [node for _, node in pairs]
        elif action != "DELETE" and not reader.take("DEFAULT", "VALUES"):
            columns = _names(reader)
            reader.expect("VALUES")
            nodes = reader.wrapped(reader.expression)
        whens.append((side, test, action, columns, nodes))
    output = _output(reader)
    if reader.take("OPTION"):
        reader.group()

    def plan(scope: Scope, layout: Layout, through: Through | None) -> Change:
        relation, alias = sources.joined(source, [], scope).rsplit(" ", 1)
        incoming = scope.sources[0]
        if through:
            own = scope.frame.session.alias()
            shown, target = through.split(source_of(label, through.relation, own))
            scope.sources.append(shown)
            present = f"({through.relation.sql}) {own}"
        else:
            present = _add(scope, label, layout)
            shown = target = scope.sources[1]
        kind = "FULL" if any(side == "target" for side, *_ in whens) else "LEFT"
        rows = f'FROM (SELECT *, true AS "$found" FROM {relation} s) {alias} {kind} JOIN {present}'
        scope.rows = [f"FROM {relation} {alias}", rows + " ON true"]
        rows += f" ON {expressions.condition(on, scope)}"
        scope.rows = [rows]
        found, branches = f'{alias}."$found"', []
        sides = {
            "both": (f"{found} AND {target.row} IS NOT NULL", [incoming, shown]),
            "source": (f"{target.row} IS NULL", [incoming]),
            "target": (f"{found} IS NULL", [shown]),
        }
        for side, test, action, columns, nodes in whens:
            applies, visible = sides[side]
            inner = scope.child(visible)
            names = _inserted(layout, through, columns) if nodes and action == "INSERT" else columns
            if len(names) != len(nodes):
                raise DatabaseError(f"The MERGE into '{layout}' has {len(nodes)} value(s) for {len(names)} column(s).")
            pairs = list(zip(names, nodes, strict=True))
            if action == "INSERT":
                _check_identity(scope.frame, layout, names)
            values = _values(pairs, inner, layout) if action == "INSERT" else _updates(pairs, inner, layout, through)
            passes = expressions.condition(test, inner) if test else "true"
            branches.append(Branch(action, values, f"{applies} AND {passes}"))
        return Change(layout, scope, rows, branches, target, merge=True)

    if not whens:
        raise reader.unknown()
    return _step(head, output, name, [column for *_, columns, _ in whens for column in columns], plan)


def _merge_source(reader: TokenReader) -> exp.Expr:
    """Moves past the ON that follows."""
    node = parse(f"SELECT 1 FROM {reader.until('ON')}")
    if node.args.get("joins"):
        raise Unsupported("a MERGE whose USING joins tables outside a subquery")
    reader.expect("ON")
    return node.args["from_"].this  # type: ignore[no-any-return]


def _step(
    head: _Prefix,
    output: _Output,
    table: Table | exp.Expr,
    changed: list[str],
    plan: Callable[[Scope, Layout, Through | None], Change],
) -> CompiledStatement:
    def run(frame: Frame) -> None:
        scope, session = queries.with_ctes(head.names, Scope(frame)), frame.session
        with session.only_describing():
            is_shared = locate(scope)[0].schema or head.calls or (output.into and tables.qualified(output.into).schema)
        with frame.connection.writing(private=not is_shared):
            layout, through = locate(scope)  # again, now that no other writer can alter the table
            change = plan(scope, layout, through)
            if through:
                through.check_output(output.items)
                change.scope.sources += [change.target] if change.target else []  # for OUTPUT and triggers
            if head.top:
                change = change._replace(limit=f"LIMIT {implicit(expressions.value(head.top, scope), BIGINT).sql}")
            session.count(row_changes.perform(change, output.items, lambda rows: deliver(frame, rows)))

    def locate(scope: Scope) -> tuple[Layout, Through | None]:
        if through := updatable.find(scope, head.names, table, changed):
            return through.layout, through
        assert isinstance(table, Table)
        return scope.frame.find(table) or scope.frame.table(scope.frame.resolve_synonym(table)), None

    def deliver(frame: Frame, relation: Relation) -> int:
        if not output.into:
            return frame.session.receive(relation)
        layout = frame.table(output.into)
        if any(not each.disabled for each in layout.triggers):
            raise DatabaseError(f"The target table '{layout}' of OUTPUT INTO cannot have any enabled triggers.")
        return row_changes.insert(row_changes.insertion(frame, layout, output.columns or _insertable(layout), relation))

    return run


def _add(scope: Scope, label: str, layout: Layout) -> str:
    alias = scope.frame.session.alias()
    scope.sources.append(table_source(label, layout, alias))
    return f"{layout.sql} {alias}"


def _names(reader: TokenReader) -> list[str]:
    return reader.wrapped(lambda: reader.name().name) if reader.peek() == "(" and reader.peek(1) != "SELECT" else []


def _output(reader: TokenReader) -> _Output:
    if not reader.take("OUTPUT"):
        return _Output([])
    items = parse("SELECT " + reader.until("INTO", "VALUES", "DEFAULT", "FROM", "WHERE", "OPTION")).expressions
    return _Output(items, reader.name(), _names(reader)) if reader.take("INTO") else _Output(items)


def _insertable(layout: Layout) -> list[str]:
    return [column.name for column in layout.columns if not (column.identity or column.computed)]


def _inserted(layout: Layout, through: Through | None, columns: list[str]) -> list[str]:
    """The table's columns that an INSERT's values are for."""
    if not through:
        return columns or _insertable(layout)
    if columns:
        return list(map(through.original, columns))
    return [name for name in map(through.original, through.originals) if name in _insertable(layout)]


def _check_identity(frame: Frame, layout: Layout, names: list[str]) -> None:
    if frame.session.identity_insert != layout.sql and any(layout.column(name).identity for name in names):
        raise DatabaseError(
            f"Cannot insert explicit value for identity column in '{layout}' when IDENTITY_INSERT is OFF."
        )


def _values(settings: Assignments, scope: Scope, layout: Layout) -> dict[str, Value]:
    def value(name: str, node: exp.Expr) -> Value:
        if expressions.is_default(node):
            return row_changes.default_of(scope.frame, layout, layout.column(name))
        return expressions.value(node, scope)

    kept = [
        (name, node)
        for name, node in settings
        if not (layout.column(name).is_generated and expressions.is_default(node))
    ]
    return row_changes.by_column(layout, [(name, value(name, node)) for name, node in kept])


def _updates(settings: Assignments, scope: Scope, layout: Layout, through: Through | None) -> dict[str, Value]:
    settings = [(through.original(name), node) for name, node in settings] if through else settings
    if fixed := [name for name, _ in settings if layout.column(name).identity]:
        raise DatabaseError(f"Cannot update identity column '{fixed[0]}'.")
    return _values(settings, scope, layout)
