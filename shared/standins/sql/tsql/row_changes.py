"""Changes a table's rows. INSERT, UPDATE, DELETE, MERGE and loads each become a `Change`, which works like a MERGE."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from sqlglot import exp

from shared.databases.model import DatabaseError
from shared.duck import quote
from shared.standins.sql.errors import Unsupported
from shared.standins.sql.tsql import constraints, expressions, queries, tables, temporal, triggers
from shared.standins.sql.tsql.conversions import assign, convert, typed
from shared.standins.sql.tsql.scope import Scope, Source, table_source
from shared.standins.sql.tsql.session import Frame, Relation, SqlServerError
from shared.standins.sql.tsql.tables import Layout, TableColumn
from shared.standins.sql.tsql.tokens import stored_expression
from shared.standins.sql.tsql.types import NULL, NVARCHAR, Value


class Branch(NamedTuple):
    action: str  # INSERT, UPDATE or DELETE
    values: dict[str, Value]  # by the column's declared name
    condition: str = "true"


class Change(NamedTuple):
    layout: Layout
    scope: Scope
    rows: str  # FROM and WHERE
    branches: list[Branch]  # a row takes the first whose condition holds
    target: Source | None = None  # the table's present rows, among the scope's sources
    limit: str = ""
    merge: bool = False


def insertion(frame: Frame, layout: Layout, names: list[str], relation: Relation) -> Change:
    if len(names) != len(relation.types):
        raise DatabaseError(
            f"The INSERT into '{layout}' has {len(relation.types)} value(s) for {len(names)} column(s)."
        )
    values = by_column(layout, list(zip(names, relation.values("q"), strict=True)))
    return Change(layout, Scope(frame), f"FROM ({relation.sql}) q", [Branch("INSERT", values)])


def by_column(layout: Layout, values: list[tuple[str, Value]]) -> dict[str, Value]:
    found = {layout.column(name).name: value for name, value in values}
    if len(found) < len(values):
        raise DatabaseError(f"A column of '{layout}' is given more than one value.")
    if computed := [name for name in found if layout.column(name).computed]:
        raise DatabaseError(f"The column '{computed[0]}' cannot be modified because it is a computed column.")
    return found


def default_of(frame: Frame, layout: Layout, column: TableColumn) -> Value:
    for each in layout.constraints:
        if each.kind == "DEFAULT" and each.columns == [column.name]:
            return expressions.value(stored_expression(each.source), Scope(frame))
    return Value("NULL", NULL)


def insert(change: Change, verified: bool = True) -> int:
    """The quick path for an INSERT without OUTPUT. Call it inside `writing`."""
    layout = change.layout
    names = ", ".join(column.sql for column in layout.columns)
    count = change.scope.frame.connection.count(f"INSERT INTO {layout.sql} SELECT {names} FROM ({planned(change)})")
    _use_versions(change, count)
    _after_insert(change, count, verified)
    return count


def perform(change: Change, output: Sequence[exp.Expr] = (), deliver: Callable[[Relation], object] = id) -> int:
    """Makes the change, with its triggers, and gives the count of rows. Call it inside `writing`.

    `deliver` takes the rows of the OUTPUT clause, if there is one.
    """
    layout, frame = change.layout, change.scope.frame
    if not (change.target or output or layout.triggers):
        return insert(change)
    connection, stage = frame.connection, quote(f"${frame.session.alias()}")
    sources = change.scope.sources if output or layout.triggers else []
    carried = [item for source in sources for _, item in source.columns]
    connection.rows(f"CREATE TEMPORARY TABLE {stage} AS {planned(change, carried)}")
    counts = _counts(change, stage)
    actions = [each for each in ("INSERT", "UPDATE", "DELETE") if any(each == one.action for one in change.branches)]
    replaced = [bool(triggers.due(frame, layout, action, instead=True)) for action in actions]
    if any(replaced) and not all(replaced):
        raise DatabaseError(f"'{layout}' has an INSTEAD OF trigger for some actions of the MERGE, but not for all.")
    if not any(replaced):
        _apply(change, stage, counts)
    if output:
        deliver(queries.relation_of(queries.selected(list(output), _changed(change)), f"FROM {stage} s"))
    for action in actions:
        for trigger in triggers.due(frame, layout, action, instead=any(replaced)):
            written = [name for branch in change.branches if branch.action == action for name in branch.values]
            written = [column.name for column in layout.columns] if action == "INSERT" else written
            triggers.fire(frame, layout, trigger, _transition(change, stage, action), sum(counts.values()), written)
    connection.rows(f"DROP TABLE {stage}")
    return int(sum(counts.values()))


def _counts(change: Change, stage: str) -> dict[str, int]:
    """By action. A join may have brought a row more than once, and then the first stays."""
    connection = change.scope.frame.connection
    counts = dict(connection.rows(f'SELECT "$action", count(*) FROM {stage} GROUP BY ALL'))
    repeats = f'FROM {stage} WHERE "$row" IS NOT NULL GROUP BY "$row" HAVING count(*) > 1 LIMIT 1'
    may_repeat = sum(counts.values()) > 1 and counts.keys() - {"INSERT"}
    if not (may_repeat and connection.rows(f"SELECT 1 {repeats}")):
        return counts
    if change.merge:
        raise SqlServerError("The MERGE statement attempted to UPDATE or DELETE the same row more than once.", 8672)
    firsts = f'SELECT min(rowid) FROM {stage} GROUP BY "$row"'
    dropped = connection.count(f"DELETE FROM {stage} WHERE rowid NOT IN ({firsts})")
    return {action: count - dropped for action, count in counts.items()}  # there is one action


def _apply(change: Change, stage: str, counts: dict[str, int]) -> None:
    layout, frame = change.layout, change.scope.frame
    connection = frame.connection
    temporal.keep_history(frame, layout, f'SELECT "$row" FROM {stage}')
    updated = {name for branch in change.branches if branch.action == "UPDATE" for name in branch.values}
    updated |= {column.name for column in layout.columns if column.computed}
    changed, ids, former = sum(counts.values()) - counts.get("INSERT", 0), f'SELECT "$row" FROM {stage}', ""
    is_referred_to = (
        "DELETE" in counts or updated & set(key.parent_columns) for _, key in constraints.referrers(frame, layout)
    )
    if 0 < changed <= constraints.FEW_ROWS and any(is_referred_to):
        former = quote(f"${frame.session.alias()}")
        connection.rows(f"CREATE TEMPORARY TABLE {former} AS FROM {layout.sql} WHERE rowid IN ({ids})")
    if "DELETE" in counts:
        connection.rows(
            f"""DELETE FROM {layout.sql} WHERE rowid IN (SELECT "$row" FROM {stage} WHERE "$action" = 'DELETE')"""
        )
    if "UPDATE" in counts:
        settings = ", ".join(f"{column.sql} = s.{column.sql}" for column in layout.columns if column.name in updated)
        matches = """t.rowid = s."$row" AND s."$action" = 'UPDATE'"""
        connection.rows(f"UPDATE {layout.sql} t SET {settings} FROM {stage} s WHERE {matches}")
    if "INSERT" in counts:
        names = ", ".join(column.sql for column in layout.columns)
        connection.rows(f"""INSERT INTO {layout.sql} SELECT {names} FROM {stage} WHERE "$action" = 'INSERT'""")
        _after_insert(change, counts["INSERT"], verified=True)
    _use_versions(change, sum(counts.values()))
    if "UPDATE" in counts:
        constraints.verify(frame, layout, updated, constraints.written_rows(layout, sum(counts.values()), ids))
    if "DELETE" in counts:
        _cascade(frame, layout, updated if "UPDATE" in counts else set(), former)
    if changed:
        constraints.verify_referrers(frame, layout, None if "DELETE" in counts else updated, former)
    if former:
        connection.rows(f"DROP TABLE {former}")


def _cascade(frame: Frame, parent: Layout, updated: set[str], former: str) -> None:
    """Takes the ON DELETE actions for the rows whose parents are gone."""
    for child, key in constraints.referrers(frame, parent):
        if not key.on_delete:
            continue
        if updated.intersection(key.parent_columns):
            raise Unsupported(f"a MERGE that both deletes and updates what the foreign key {key.name} refers to")
        rows = f"FROM {child.sql} t WHERE {constraints.orphaned(frame, child, key, former)}"
        if frame.connection.rows(f"SELECT 1 {rows} LIMIT 1"):
            target, null = table_source(child.name, child, "t"), Value("NULL", NULL)
            values = {
                name: null if key.on_delete == "SET NULL" else default_of(frame, child, child.column(name))
                for name in key.columns
            }
            branch = Branch("DELETE", {}) if key.on_delete == "CASCADE" else Branch("UPDATE", values)
            perform(Change(child, Scope(frame, [target]), rows, [branch], target))


def planned(change: Change, carried: list[Value] | None = None) -> str:
    """A query for each affected row as it will be, with its "$action" and the "$row" that it replaces."""
    layout, frame, target = change.layout, change.scope.frame, change.target

    def pick(choices: list[str]) -> str:
        if change.branches[0].condition == "true":
            return choices[0]
        pairs = zip(change.branches, choices, strict=True)
        return "CASE " + " ".join(f"WHEN {branch.condition} THEN {choice}" for branch, choice in pairs) + " END"

    def new(branch: Branch, column: TableColumn) -> str:
        value = branch.values.get(column.name)
        if branch.action == "UPDATE" and target and not value:
            return dict(target.columns)[column.name].sql
        if branch.action == "INSERT" and not value:
            value = default_of(frame, layout, column)
        if value and not frame.session.options.warns and column.type.family in ("text", "binary"):
            return convert(value, column.type).sql  # which cuts what is too long
        return assign(value or Value("NULL", NULL), column.type, f"table '{layout}', column '{column.name}'").sql

    items = [
        f'{target.row if target else "NULL"} AS "$row"',
        pick([f"'{branch.action}'" for branch in change.branches]) + ' AS "$action"',
        *(f"{pick([new(branch, column) for branch in change.branches])} AS {column.sql}" for column in layout.columns),
        *(f'{item.sql} AS "${index}"' for index, item in enumerate(carried or ())),
    ]
    sql = f"SELECT {', '.join(items)} {change.rows}"
    if target and not change.merge:  # a join may bring a row more than once, or as NULLs
        # DISTINCT is slow, so `_counts` sees to repeats unless rows are to be counted here.
        is_counted = change.limit or any(column.computed == tables.ROWVERSION for column in layout.columns)
        distinct = 'DISTINCT ON ("$row")' if is_counted else ""
        sql = f'SELECT {distinct} * FROM ({sql}) WHERE "$row" IS NOT NULL'
    sql = f'FROM ({sql}) WHERE "$action" IS NOT NULL {change.limit}' if change.merge or change.limit else sql
    if not target:
        sql = constraints.without_ignored_duplicates(frame, layout, sql)
    if (column := layout.identity) and column.identity and _generates(change):
        step = column.identity[1]
        place = """count(*) FILTER ("$action" = 'INSERT') OVER (ROWS UNBOUNDED PRECEDING)"""
        place = place if change.rows else "1"  # of one row of VALUES, for which a window is slow
        number = typed(f"{_last_identity(layout)} + {step} * {place}", column.type).sql
        sql = f"""SELECT * REPLACE (if("$action" = 'INSERT', {number}, {column.sql}) AS {column.sql}) FROM ({sql})"""
    # ALTER TABLE gives the generated values that rows have already.
    given = change.branches[0].values
    if computed := [
        each for each in layout.columns if each.computed and not (each.is_generated and each.name in given)
    ]:
        values = (f"{_computed(frame, layout, column, sql)} AS {column.sql}" for column in computed)
        sql = f"SELECT * REPLACE ({', '.join(values)}) FROM ({sql}) s"
    return sql


def _computed(frame: Frame, layout: Layout, column: TableColumn, rows: str) -> str:
    if column.computed in (tables.ROW_START, tables.ROW_END):
        return temporal.moment(frame, column.computed, column.type)
    if column.computed == tables.ROWVERSION:
        return f"unhex(printf('%016X', {layout.last_version} + row_number() OVER ()))"
    scope = Scope(frame, [_staged(layout.name, layout)])
    scope.rows = [f"FROM ({rows}) s"]
    return expressions.value(stored_expression(column.computed), scope).sql


def _use_versions(change: Change, count: int) -> None:
    if any(column.computed == tables.ROWVERSION for column in change.layout.columns):
        change.layout.last_version += count
        tables.save(change.scope.frame.connection, change.layout)


def _generates(change: Change) -> bool:
    column = change.layout.identity
    return any(column and branch.action == "INSERT" and column.name not in branch.values for branch in change.branches)


def _last_identity(layout: Layout) -> int:
    assert layout.identity and layout.identity.identity
    seed, step = layout.identity.identity
    seed = seed if layout.first_identity is None else layout.first_identity
    return seed - step if layout.last_identity is None else layout.last_identity


def _after_insert(change: Change, inserted: int, verified: bool) -> None:
    layout, frame = change.layout, change.scope.frame
    written = {column.name for column in layout.columns}
    if inserted and (column := layout.identity) and column.identity:
        step, last = column.identity[1], _last_identity(layout)
        if _generates(change):
            layout.last_identity = last + step * inserted
            written -= set() if layout.reseeded else {column.name}
        else:
            furthest = f"{'max' if step > 0 else 'min'}({column.sql}) FROM {layout.sql}"
            given = int(frame.session.evaluate(furthest))
            layout.last_identity = max(last, given) if step > 0 else min(last, given)
        frame.identity = frame.session.identity = layout.last_identity
        tables.save(frame.connection, layout)
    if inserted and verified:
        constraints.verify(frame, layout, written, constraints.written_rows(layout, inserted))


def _staged(name: str, layout: Layout) -> Source:
    return Source(name, [(column.name, Value(f"s.{column.sql}", column.type)) for column in layout.columns])


def _transition(change: Change, stage: str, action: str) -> dict[str, Relation]:
    """A trigger's tables."""
    new, _, *others = _changed(change).sources
    old = next((mine for mine, its in zip(others, change.scope.sources, strict=True) if its is change.target), new)
    sources = {"inserted": new.columns, "deleted": old.columns}

    def table(name: str, is_empty: bool) -> Relation:
        test = "false" if is_empty else f"""s."$action" = '{action}'"""
        return queries.relation_of(sources[name], f"FROM {stage} s WHERE {test}")

    return {"inserted": table("inserted", action == "DELETE"), "deleted": table("deleted", action == "INSERT")}


def _changed(change: Change) -> Scope:
    """What an OUTPUT clause can see of the staged rows `s`."""
    sources = [_staged("inserted", change.layout), Source("", [("$action", Value('s."$action"', NVARCHAR.sized(10)))])]
    index = 0
    for source in change.scope.sources:
        columns = [(name, Value(f's."${index + n}"', item.type)) for n, (name, item) in enumerate(source.columns)]
        sources.append(Source("deleted" if source is change.target else source.name, columns))
        index += len(columns)
    return Scope(change.scope.frame, sources)
