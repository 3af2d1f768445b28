"""Answers a query of a system view, describing no more of the database than the query keeps."""

import json
import re
from collections.abc import Iterator

from sqlglot import exp

from shared.databases.model import Table
from shared.duck import text
from shared.standins.sql.errors import Unsupported
from shared.standins.sql.tsql import expressions, properties, system
from shared.standins.sql.tsql.scope import Scope
from shared.standins.sql.tsql.session import Frame, Relation
from shared.standins.sql.tsql.system_view_rows import COLUMN_VIEWS, VIEWS, Rows
from shared.standins.sql.tsql.types import BIT, DATETIME, INT, NVARCHAR, VARIANT


def view(name: Table, frame: Frame, node: exp.Expr) -> Relation:
    label = str(name).lower().replace("sys.all_", "sys.")
    if label in COLUMN_VIEWS:
        heading, describe = COLUMN_VIEWS[label]
        if frame.session.describing:
            return _relation(frame, heading, ())
        mentioned = " ".join([node.root().sql("tsql"), *(each.sql for each in frame.variables.values())])
        is_temporary = node.text("catalog").lower() == "tempdb"
        only = "" if is_temporary else _only_table(node, "table_name" if "TABLE_NAME" in heading else "object_id")
        found = system.columns(frame, mentioned, is_temporary, only)
        if wanted := _only_column(node, "column_name" if "COLUMN_NAME" in heading else "name"):
            found = (each for each in found if each[2].name.lower().rstrip(" ") == wanted)
        return _relation(frame, heading, describe(found))
    if label == "sys.spt_values" and _asks_for_numbers(node):
        return Relation("SELECT range::INTEGER AS c0, 'P' AS c1 FROM range(2048)", ["number", "type"], [INT, NVARCHAR])
    if label not in VIEWS:
        raise Unsupported(f"the system view {name}")
    heading, find = VIEWS[label]
    return _relation(frame, heading, () if frame.session.describing else find(frame))


def _asks_for_numbers(table: exp.Expr) -> bool:
    """Whether the query keeps to the rows of type P, which scripts use as a table of numbers."""
    on = table.parent.args.get("on") if table.parent else None
    return any(value.name.lower() == "p" for value in _required_values(table, "type", on))


def _only_table(view: exp.Expr, column: str) -> str:
    """The one table whose columns the query keeps, if it names that. Migration scripts ask so before each change."""
    for value in _required_values(view, column):
        is_id = isinstance(value, exp.Anonymous) and value.name.upper() == "OBJECT_ID" and bool(value.expressions)
        name = value.expressions[0] if is_id else value
        plain = re.fullmatch(r"(?a)(?:[\w.\[\]]+\.)?\[?(\w+)\]?" if is_id else r"(?a)(\w+)", name.name)
        if plain and isinstance(name, exp.Literal | exp.National) and is_id == (column == "object_id"):
            return plain[1]
    return ""


def _only_column(view: exp.Expr, column: str) -> str:
    """The one name, in lower case, of the columns that the query keeps, if it gives that."""
    texts = (each for each in _required_values(view, column) if each.is_string or isinstance(each, exp.National))
    return next((each.name.lower() for each in texts if re.fullmatch(r"(?a)\w+", each.name)), "")


def _required_values(table: exp.Expr, column: str, on: exp.Expr | None = None) -> Iterator[exp.Expr]:
    """What a column of the table must equal in any case, by the WHERE of the query that reads it, or by `on`."""
    select = table.parent.parent if table.parent else None
    where = select.args.get("where") if isinstance(select, exp.Select) else None
    for clause in filter(None, (where and where.this, on)):
        for test in clause.flatten() if isinstance(clause, exp.And) else [clause.unnest()]:
            own = test.this if isinstance(test, exp.EQ) else None
            if isinstance(own, exp.Anonymous) and own.name.upper() in ("LOWER", "UPPER") and own.expressions:
                own = own.expressions[0]
            is_own = isinstance(own, exp.Column) and own.table.lower() in ("", table.alias_or_name.lower())
            if own and is_own and own.name.lower() == column:
                yield test.expression


def listed_properties(nodes: list[exp.Expr], scope: Scope) -> Relation:
    """fn_listextendedproperty."""
    frame = scope.frame
    if any(node.find(exp.Column) and not expressions.is_default(node) for node in nodes):
        raise Unsupported("fn_listextendedproperty with arguments that differ by row")
    given = ["" if expressions.is_default(node) else expressions.text_of(frame, node).lower() for node in nodes]
    name, *levels = ("" if each == "default" else each for each in given)
    kinds, depth = levels[::2], sum(map(bool, levels[::2]))
    rows = [
        ((kinds[depth - 1].upper(), place[depth - 1]) if depth else (None, None)) + (each.name, each.value)
        for each in properties.every(frame)
        if name in ("", each.name.lower()) and kinds[2] == each.part_kind.lower()
        if sum(map(bool, place := (each.schema, each.object, each.part))) == depth
        if all(wanted in ("", part.lower()) for wanted, part in zip(levels[1::2], place, strict=True))
    ]
    return _relation(frame, "objtype objname name ~value", rows)


def _relation(frame: Frame, heading: str, found: Rows) -> Relation:
    words, rows = [word.partition("=") for word in heading.split()], list(found)
    types = [
        {"#": INT, "?": BIT, "~": VARIANT, "@": DATETIME}.get(word[0], NVARCHAR.sized(128)) for word, _, _ in words
    ]
    types = [
        NVARCHAR if "definition" in word.lower() else kind for (word, _, _), kind in zip(words, types, strict=True)
    ]
    width = len(rows[0]) if rows else 0
    fixed = [text(frame.session.database if value == "$" else value) if value else "NULL" for _, _, value in words]
    cells = [f"cells[{index + 1}]" for index in range(width)] + fixed[width:]
    casts = ", ".join(f"CAST({cells[index]} AS {kind.stored}) AS c{index}" for index, kind in enumerate(types))
    # As one JSON text, since DuckDB is slow to parse a long VALUES list.
    written = json.dumps([[None if item is None else str(item) for item in row] for row in rows])
    source = (
        f"""FROM (SELECT unnest(from_json({text(written)}, '[["VARCHAR"]]')) AS cells)""" if rows else "WHERE false"
    )
    return Relation(f"SELECT {casts} {source}", [word.lstrip("#?~@") for word, _, _ in words], types)
