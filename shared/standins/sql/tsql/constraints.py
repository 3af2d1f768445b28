"""Keys, checks and foreign keys. DuckDB's own would tell 'a' from 'A', and would block most changes to a table."""

from collections.abc import Collection

import msgspec

from shared.databases.model import DatabaseError, Table
from shared.standins.sql.errors import Unsupported
from shared.standins.sql.tsql import expressions, tables
from shared.standins.sql.tsql.conversions import key
from shared.standins.sql.tsql.scope import Scope, table_source
from shared.standins.sql.tsql.session import Frame, SqlServerError
from shared.standins.sql.tsql.tables import Constraint, Layout
from shared.standins.sql.tsql.tokens import stored_expression

KEYS = ("PRIMARY KEY", "UNIQUE")
# DuckDB numbers the rows that the open transaction has inserted from here.
_IS_NEW = "rowid >= 36028797018960000"
# Up to this many changed rows are checked by themselves, and more by a pass over the whole table.
FEW_ROWS = 1000


def written_rows(layout: Layout, count: int, updated: str = "") -> str:
    """A query for the `count` rows that were just inserted or have the ids `updated`. Empty unless they are few."""
    if count > FEW_ROWS:
        return ""
    # The limits tell DuckDB that the rows are few, so that it looks them up in the other side of a join.
    inserted = f"(FROM {layout.sql} WHERE {_IS_NEW} ORDER BY rowid DESC LIMIT {count})"
    return inserted + f" UNION ALL (FROM {layout.sql} WHERE rowid IN ({updated}) LIMIT {count})" * bool(updated)


def verify(frame: Frame, layout: Layout, written: Collection[str] | None = None, among: str = "") -> None:
    """Checks the table, after the columns `written` (by default, all) have got new values.

    `among` is a query for the only rows that may be at fault.
    """
    for each in layout.enforced:
        if written is not None and not each.source and not any(name in written for name in each.columns):
            continue
        if each.kind in KEYS:
            if not among and _only_rises(frame, layout, each):
                continue
            shown = ", ".join(f"CAST(first(t.{layout.column(name).sql}) AS VARCHAR)" for name in each.columns)
            keys = ", ".join(_keys(frame, layout, each.columns, "t"))
            pairs = zip(*(_keys(frame, layout, each.columns, alias) for alias in "to"), strict=True)
            same = " AND ".join(f"{one} IS NOT DISTINCT FROM {two}" for one, two in pairs)
            like_new = f"SEMI JOIN ({among}) o ON {same}" * bool(among)
            rows = f"FROM {layout.sql} t {like_new} WHERE {_applies(frame, layout, each, 't')}"
            repeated = f"{rows} GROUP BY {keys} HAVING count(*) > 1 LIMIT 1"
            if frame.connection.rows(f"SELECT 1 {repeated}"):
                [row] = frame.connection.rows(f"SELECT {shown} {repeated}")
                values = ", ".join("<NULL>" if value is None else value for value in row)
                raise SqlServerError(f"{_message(layout, each)} The duplicate key value is ({values}).", 2627)
        elif _any(frame, f"({among})" if among else layout.sql, broken(frame, layout, each, among)):
            raise SqlServerError(_message(layout, each), 547)


def _only_rises(frame: Frame, layout: Layout, each: Constraint) -> bool:
    """Whether a key's first column rises from row to row, as most ids do. That rules out repeats at little cost."""
    column = layout.column(each.columns[0])
    if column.nullable or column.type.family != "integer":
        return False
    pairs = f"(SELECT {column.sql} AS own, lag({column.sql}) OVER () AS previous FROM {layout.sql})"
    return not _any(frame, pairs, "previous >= own")


def referrers(frame: Frame, layout: Layout) -> list[tuple[Layout, Constraint]]:
    """The foreign keys that point at a table."""
    children = tables.every(frame.connection, msgspec.json.encode(layout.name).decode()) if layout.schema else []
    own = Table(layout.name, layout.schema)
    return [(child, each) for child in children for each in child.enforced if each.parent == own]


def verify_referrers(frame: Frame, layout: Layout, changed: Collection[str] | None = None, former: str = "") -> None:
    """`former` is a table of the changed rows as they were, if they are known."""
    for child, each in referrers(frame, layout):
        is_touched = changed is None or set(changed) & set(each.parent_columns)
        if is_touched and _any(frame, child.sql, orphaned(frame, child, each, former)):
            if each.cascades and (changed is not None or not each.on_delete):
                raise Unsupported(f"the cascading action of the foreign key {each.name}")
            raise SqlServerError(_message(child, each), 547)


def rejected_rows(frame: Frame, layout: Layout, candidates: str) -> dict[int, str]:
    """The position of each row that the table would reject, and why. The query `candidates` numbers them as "$n"."""
    cases = [
        (f"t.{column.sql} IS NULL", f"Cannot insert the value NULL into column '{column.name}' of '{layout}'.")
        for column in layout.columns
        if not column.nullable
    ]
    cases += [(test, _message(layout, each)) for each in layout.enforced if (test := broken(frame, layout, each))]
    for each in layout.enforced:
        if each.kind in KEYS:
            mine, theirs = (_keys(frame, layout, each.columns, alias) for alias in "to")
            same = " AND ".join(f"{one} IS NOT DISTINCT FROM {two}" for one, two in zip(mine, theirs, strict=True))
            applies = _applies(frame, layout, each, "t")
            taken = f"EXISTS (FROM {layout.sql} o WHERE {same} AND {_applies(frame, layout, each, 'o')})"
            repeated = f'row_number() OVER (PARTITION BY {applies}, {", ".join(mine)} ORDER BY t."$n") > 1'
            cases.append((f"{applies} AND ({taken} OR {repeated})", _message(layout, each)))
    return frame.connection.failing_rows(f"({candidates}) t", cases)


def without_ignored_duplicates(frame: Frame, layout: Layout, rows: str) -> str:
    """Leaves out of a query for new rows those that a key with IGNORE_DUP_KEY turns away."""
    for each in layout.enforced:
        if not each.ignores_duplicates:
            continue
        if any(layout.column(name).computed for name in each.columns):
            raise Unsupported(f"IGNORE_DUP_KEY on a computed column of {layout}")
        mine, theirs = (_keys(frame, layout, each.columns, alias) for alias in "to")
        same = " AND ".join(f"{one} IS NOT DISTINCT FROM {two}" for one, two in zip(mine, theirs, strict=True))
        # An identity is still NULL here, unless the statement gives it.
        unnumbered = [f"t.{layout.column(name).sql} IS NULL" for name in each.columns if layout.column(name).identity]
        is_first = " OR ".join([f'row_number() OVER (PARTITION BY {", ".join(mine)} ORDER BY "$n") = 1', *unnumbered])
        numbered = f'(SELECT *, row_number() OVER () AS "$n" FROM ({rows})) t ANTI JOIN {layout.sql} o ON {same}'
        rows = f'SELECT t.* EXCLUDE ("$n") FROM {numbered} QUALIFY {is_first} ORDER BY "$n"'
    return rows


def _keys(frame: Frame, layout: Layout, names: list[str], alias: str) -> list[str]:
    scope = Scope(frame, [table_source(layout.name, layout, alias)])
    return [key(scope.column(name)) for name in names]


def _applies(frame: Frame, layout: Layout, each: Constraint, alias: str) -> str:
    scope = Scope(frame, [table_source(layout.name, layout, alias)])
    scope.rows = [f"FROM {layout.sql} {alias}"]
    return expressions.condition(stored_expression(each.source), scope) if each.source else "true"


def broken(frame: Frame, layout: Layout, each: Constraint, among: str = "") -> str:
    """For a check or foreign key, whether the row `t` breaks it. The query `among` may give all such rows."""
    if each.kind == "CHECK":
        return f"NOT {_applies(frame, layout, each, 't')}"
    if each.parent is None:
        return ""
    parent = frame.table(each.parent)
    mine, theirs = _keys(frame, layout, each.columns, "t"), _keys(frame, parent, each.parent_columns, "o")
    if len(mine) != len(theirs):
        raise DatabaseError(f"The foreign key '{each.name}' does not match a key of '{parent}'.")
    same = " AND ".join(f"{one} = {two}" for one, two in zip(mine, theirs, strict=True))
    parents = f"(SELECT o.* FROM {parent.sql} o SEMI JOIN ({among}) t ON {same})" if among else parent.sql
    return " AND ".join([*(f"{one} IS NOT NULL" for one in mine), f"NOT EXISTS (FROM {parents} o WHERE {same})"])


def orphaned(frame: Frame, child: Layout, each: Constraint, former: str) -> str:
    """Whether the row `t` has lost its parent, which is then in the table `former` if that is given."""
    if not (former and each.parent):
        return broken(frame, child, each)
    mine, theirs = (
        _keys(frame, child, each.columns, "t"),
        _keys(frame, frame.table(each.parent), each.parent_columns, "o"),
    )
    same = " AND ".join(f"{one} = {two}" for one, two in zip(mine, theirs, strict=True))
    referred = f"EXISTS (FROM {former} o WHERE {same})"
    return f"{referred} AND {broken(frame, child, each, f'FROM {child.sql} t WHERE {referred}')}"


def _any(frame: Frame, rows: str, test: str) -> bool:
    return bool(test and frame.connection.rows(f"SELECT 1 FROM {rows} t WHERE {test} LIMIT 1"))


def _message(layout: Layout, each: Constraint) -> str:
    if each.kind in KEYS:
        return f"Violation of {each.kind} constraint '{each.name}'. Cannot insert duplicate key in object '{layout}'."
    return f"The statement conflicted with the {each.kind} constraint '{each.name}' of table '{layout}'."
