"""Learns from SQL which tables, columns and procedures it needs, and which values would pass its filters."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import product, takewhile
from operator import is_not
from typing import Any, TypeGuard

import sqlglot
from sqlglot import exp

from headrace.trying.columns import declare
from headrace.trying.shapes import NEEDED, Shape, Test, Wish
from headrace.trying.values import looks_of
from shared.databases.classify import SQLGLOT_NAMES
from shared.databases.model import Table
from shared.errors import HeadraceError
from shared.standins.sql.errors import parse_quietly
from shared.standins.sql.transpiled.spelling import respelled

_TOKEN = re.compile(r"""--[^\n]*|/\*.*?\*/|'(?:[^']|'')*'|"[^"]*"|\[[^\]]*\]|[\w@#$]+|\S""", re.S)
_NAME = r"""(?:[\w$#]+|\[[^\]]+\]|"[^"]+"|`[^`]+`)"""
_CALL = re.compile(rf"(?:exec|execute|call)\s+(?:@\w+\s*=\s*)?({_NAME}(?:\s*\.\s*{_NAME})*)", re.I)
_CHANGES = {"SELECT", "INSERT", "UPDATE", "DELETE", "MERGE"}
_STARTS = {
    *_CHANGES, "TRUNCATE", "DECLARE", "IF", "ELSE", "BEGIN", "END", "EXEC", "EXECUTE", "CALL", "CREATE", "DROP",
    "ALTER", "WHILE", "PRINT", "SET",
}  # fmt: skip
_STATEMENTS = (exp.Select, exp.Update, exp.Delete, exp.Merge)
_TESTS: dict[type[exp.Expr], tuple[Test, bool]] = {
    exp.EQ: ("equals", True),
    exp.NEQ: ("equals", False),
    exp.GT: ("greater", True),
    exp.LT: ("less", True),
    exp.GTE: ("less", False),
    exp.LTE: ("greater", False),
}
_NUMERIC = (exp.Sum, exp.Avg, exp.Mul, exp.Div, exp.Mod, exp.Round, exp.Abs, exp.Sub)
_TRANSPARENT = (exp.Paren, exp.Lower, exp.Upper, exp.Trim, exp.Coalesce, exp.Cast, exp.Max, exp.Min, exp.Alias)
_SYSTEM = ("sys", "information_schema", "pg_catalog")


class Needs:
    def __init__(self, text: str, dialect: str, result: Shape | None, has_column: Callable[[Table, str], bool]) -> None:
        """`result` is what is wanted of the rows that the SQL gives. `has_column` asks the database."""
        self._has_column = has_column
        self.tables: dict[Table, Shape] = {}
        # The tables that it only writes to or empties.
        self.targets: set[Table] = set()
        # Those that a subquery reads for one value.
        self.singles: set[Table] = set()
        self.procedures: list[Table] = []  # and functions
        self.reads_catalog = False
        self._created: set[str] = set()
        self._dialect = sqlglot.Dialect.get_or_raise(SQLGLOT_NAMES.get(dialect, dialect))
        text = re.sub(r"\?(Adf|Df)DynamicRangePartitionCondition", "1 = 1", text, flags=re.I)
        text = re.sub(r"(\bwith\s*)?\(\s*nolock\s*\)", " ", text, flags=re.I)  # without WITH, it reads as a call
        text = respelled(text, dialect)
        self._is_tsql = dialect == "sqlserver"
        if self._is_tsql and re.fullmatch(rf"\s*{_NAME}\.{_NAME}(\s+[@'\d].*)?\s*;?\s*", text, re.S):
            text = f"EXEC {text.strip()}"
        for statement in _statements(text):
            with suppress(sqlglot.errors.SqlglotError, HeadraceError, RecursionError, ValueError):
                self._statement(statement, result)

    def _statement(self, text: str, result: Shape | None, *, is_scalar: bool = False) -> None:
        if called := _CALL.match(text):
            name = Table.parse(called[1])
            if name.name.lower() not in ("sp_executesql", "immediate"):
                self.procedures.append(name)
            return
        if re.match(r"(if|while|set|declare)\b", text, re.I):
            for inner in _subqueries(text):
                self._statement(inner, None, is_scalar=True)
            return
        if not re.match(r"(select|with|insert|update|delete|merge|truncate|create|alter|drop|\()", text, re.I):
            return
        tree = parse_quietly(self._dialect.parser(), self._dialect.tokenize(text), text)[0]
        if tree is None or (isinstance(tree, exp.Drop) and (tree.args.get("exists") or tree.kind != "TABLE")):
            return
        for maker in tree.find_all(exp.Create, exp.Into, exp.CTE):
            made = maker.this.find(exp.Table) if maker.this and not isinstance(maker, exp.CTE) else None
            self._created.add((made.name if made else maker.alias).lower())
        for table in tree.find_all(exp.Table):
            if (shape := self._table(table)) and (is_scalar or _gives_one_value(table)):
                self.singles.add(self._name_of(shape))
        for join in tree.find_all(exp.Join):
            earlier = list(takewhile(partial(is_not, join.this), _sources(join.parent or tree)))
            for name, side in product(join.args.get("using") or [], (earlier, [join.this])):
                self._among(side, "", name.name)
        # Qualified names go first, since they show which table has a column.
        for column in sorted(tree.find_all(exp.Column), key=lambda each: not each.table):
            if _is_column(column) and (shape := self._column(column)):
                _learn(shape, column)
        for comparison in tree.find_all(*_TESTS):
            self._compare(comparison)
        if self._is_tsql:
            self.procedures += filter(None, map(_own_function, tree.find_all(exp.Anonymous)))
        if result and isinstance(tree, exp.Query):
            for field in result.whole().fields.values():
                if shape := self._output(tree, field.name):
                    shape.becomes(field)

    def _compare(self, comparison: exp.Expr) -> None:
        """Two columns that are compared need the same type, and those of a join the same values."""
        sides = [self._column(each) for each in map(_inner, comparison.iter_expressions()) if _is_column(each)]
        left, right = sides if len(sides) == 2 else (None, None)
        if left and right and isinstance(comparison, exp.EQ):
            left.becomes(right.becomes(left))
        elif left and right:
            looks = left.like(looks_of(left.whole())).like(looks_of(right.whole())).looks
            right.like(looks)

    def _table(self, node: exp.Table) -> Shape | None:
        name = node.this
        if not isinstance(name, exp.Identifier) or name.args.get("temporary") or name.args.get("global_"):
            return None
        if node.db.lower() in _SYSTEM or re.match(
            r"(sys(objects|columns)|dual|(all|user|dba)_tab\w+)$", node.name, re.I
        ):
            self.reads_catalog = True
            return None
        outer = node.parent
        aliases = {each.alias.lower() for each in outer.find_all(exp.Table)} if isinstance(outer, _STATEMENTS) else ()
        if node.name.lower() in self._created or (node.name.lower() in aliases and not (node.db or node.alias)):
            return None
        key = Table(node.name, node.db)
        key = next((known for known in self.tables if str(known).lower() == str(key).lower()), key)
        is_target = isinstance(outer, exp.Schema | exp.Insert | exp.TruncateTable | exp.Drop | exp.Alter)
        if is_target and (key not in self.tables or key in self.singles):
            self.targets.add(key)
        shape = self.tables.setdefault(key, Shape())
        names = outer.expressions if isinstance(outer, exp.Schema) else []
        if isinstance(outer, exp.Insert) and not shape.fields and outer.expression:
            first = outer.expression.expressions[0] if outer.expression.expressions else None
            names = first.expressions if isinstance(first, exp.Tuple) else outer.expression.expressions
            for position, each in enumerate(names):
                shape.field(each.alias_or_name if isinstance(each, exp.Alias | exp.Column) else f"column{position + 1}")
        elif names:
            given = outer.parent.expression if outer and isinstance(outer.parent, exp.Insert) else None
            given = given.expressions[0] if isinstance(given, exp.Values) else given
            row = given.expressions if given else []
            for each in names:
                shape.field(each.name)
            for each, value in zip(names, map(_constant, row), strict=False):
                if isinstance(value, str) and not re.fullmatch(r"[\d\s:.TZ+-]+", value):
                    declare(shape.field(each.name), "text")
        return shape

    def _name_of(self, table: Shape) -> Table:
        return next(name for name, shape in self.tables.items() if shape is table)

    def _column(self, column: exp.Column) -> Shape | None:
        scope = column.find_ancestor(*_STATEMENTS)
        if isinstance(scope, exp.Select) and not column.table:
            aliases = {each.alias.lower() for each in scope.expressions if isinstance(each, exp.Alias)}
            if column.name.lower() in aliases and column.find_ancestor(exp.Order, exp.Qualify, exp.Select) is not scope:
                return None
        while scope:
            if found := self._among(_sources(scope), column.table, column.name):
                return found
            scope = scope.find_ancestor(*_STATEMENTS) if column.table else None
        return None

    def _among(self, sources: list[exp.Expr], qualifier: str, name: str, depth: int = 0) -> Shape | None:
        """The column of the first source that has it already, or else of the first that could."""
        is_of_function = any(isinstance(each, exp.Lateral) or isinstance(each.this, exp.Func) for each in sources)
        if name.lower() in ("value", "key") and is_of_function and not qualifier:  # STRING_SPLIT or OPENJSON
            return None
        sources = [each for each in sources if qualifier.lower() in ("", each.alias_or_name.lower())]
        tables = []
        for source in sources if depth < 20 else ():
            inner = source.this if isinstance(source, exp.Subquery) else _named_query(source)
            if isinstance(inner, exp.Query):
                if found := self._output(inner, name, depth + 1):
                    return found
            elif isinstance(source, exp.Table) and (shape := self._table(source)):
                tables.append(shape)
        owners = [table for table in tables if name.lower() in table.fields]
        if len(tables) > 1 and not owners:
            owners = [table for table in tables if self._has_column(self._name_of(table), name)]
        return (owners or tables)[0].field(name) if tables else None

    def _output(self, query: exp.Query, name: str, depth: int = 0) -> Shape | None:
        """The table's column that a query gives under this name. A throw-away shape if it is computed."""
        select = query.find(exp.Select) if not isinstance(query, exp.Select) else query
        for given in select.expressions if select else ():
            if given.alias_or_name.lower() == name.lower():
                while isinstance(given, _TRANSPARENT):
                    given = given.this
                if not isinstance(given, exp.Column):
                    return Shape()
                assert select
                return self._among(_sources(select), given.table, given.name, depth)
        star = next((each for each in select.expressions if each.is_star), None) if select else None
        return self._among(_sources(select), star.text("table"), name, depth) if star and select else None


def _sources(statement: exp.Expr) -> list[exp.Expr]:
    clauses = statement.find_all(exp.From, exp.Join)
    found = [each.this for each in clauses if each.find_ancestor(*_STATEMENTS) is statement]
    own = [statement.args.get(key) for key in ("this", "using")]
    return [each for each in (*found, *own) if isinstance(each, exp.Table | exp.Subquery | exp.Lateral)]


def _inner(node: exp.Expr) -> exp.Expr:
    """What an expression passes on, if it is a column's value."""
    while isinstance(node, (*_TRANSPARENT, exp.Subquery, exp.Select)) and not isinstance(node, exp.Cast):
        node = next(iter(node.expressions), exp.Null()) if isinstance(node, exp.Select) else node.this
    return node


def _is_column(node: exp.Expr) -> TypeGuard[exp.Column]:
    """As opposed to a star or a variable."""
    if not isinstance(node, exp.Column) or node.is_star:
        return False
    return bool(node.this.args.get("quoted") or node.name[:1] not in "@$")


def _own_function(call: exp.Anonymous) -> Table | None:
    """The name of a T-SQL function that is the database's own, and no built-in one or method."""
    outer = call.parent
    if isinstance(outer, exp.Table) and (outer.db or isinstance(call.this, exp.Identifier)):
        schema = outer.db
    elif isinstance(outer, exp.Dot) and isinstance(outer.this, exp.Identifier):
        schema = outer.this.name
    else:
        return None
    is_method = re.fullmatch(r"(?i:value|query|nodes|exist|modify|tostring)|ST[A-Z]\w+", call.name)
    return None if is_method or schema.lower() in _SYSTEM else Table(call.name, schema)


def _gives_one_value(table: exp.Table) -> bool:
    subquery = table.find_ancestor(exp.Subquery)
    return subquery is not None and isinstance(subquery.parent, exp.Binary | exp.Alias | exp.Func | exp.Select)


def _named_query(source: exp.Expr) -> exp.Expr | None:
    named = (each for each in source.root().find_all(exp.CTE) if each.alias.lower() == source.name.lower())
    return next((each.this for each in named if not source.text("db")), None)


def _learn(shape: Shape, column: exp.Expr) -> None:
    while isinstance(column.parent, _TRANSPARENT) and column.arg_key == "this":
        column = column.parent
        if isinstance(column, exp.Cast):
            declare(shape, column.to.this.value, is_stored=False)
    parent = column.parent
    if parent is None:
        return
    is_first = column.arg_key == "this" or (isinstance(parent, exp.Anonymous) and len(parent.expressions) == 1)
    if isinstance(parent, _NUMERIC):
        shape.like("int")
    elif isinstance(parent, exp.Func) and _is_about_time(parent) and (is_first or "diff" in parent.key):
        shape.like("date")
    if isinstance(parent.parent, exp.Update):  # SET column = value
        return
    holds = not isinstance(parent.parent, exp.Not) and not parent.args.get("negate")
    weight = (
        NEEDED // 2 if column.find_ancestor(exp.Where, exp.Join, exp.Case) and not column.find_ancestor(exp.Case) else 1
    )
    tests: list[tuple[Test, bool, exp.Expr]] = []
    if type(parent) in _TESTS:
        test, is_true = _TESTS[type(parent)]
        mirrored: dict[Test, Test] = {"greater": "less", "less": "greater"}
        is_left = column.arg_key == "this"
        tests = [
            (test if is_left else mirrored.get(test, test), is_true, parent.expression if is_left else parent.this)
        ]
    elif isinstance(parent, exp.In):
        tests = [("equals", True, each) for each in parent.expressions[: 1 if holds else None]]
    elif isinstance(parent, exp.Between):
        tests = [("less", False, parent.args["low"]), ("greater", False, parent.args["high"])]
    elif isinstance(parent, exp.Like | exp.ILike) and isinstance(pattern := _constant(parent.expression), str):
        shape.wishes.append(Wish("equals", pattern.replace("%", ""), holds, weight))
    for test, is_true, other in tests:
        if (value := _constant(other)) is not None:
            shape.wishes.append(Wish(test, value, is_true == holds, weight))
        elif any(map(_is_about_time, other.find_all(exp.Func))):
            shape.like("date")
        elif isinstance(other, exp.Column) and test == "equals":  # both sides of a join get the row's number
            shape.looks = shape.looks or "int" * (other.name.lower() != column.name.lower())


def _is_about_time(function: exp.Expr) -> bool:
    name = function.name if isinstance(function, exp.Anonymous) else function.key
    return bool(re.search("date|time|^year|^month|^day|tsords", name, re.I))


def _constant(node: exp.Expr) -> Any:
    while isinstance(node, exp.Cast | exp.Paren | exp.Lower | exp.Upper | exp.Trim | exp.Convert):
        node = node.expression if isinstance(node, exp.Convert) else node.this
    if isinstance(node, exp.Boolean):
        return node.this
    if isinstance(node, exp.Literal) and node.is_number:
        return int(node.name) if node.is_int else float(node.name)
    return node.name if isinstance(node, exp.Literal | exp.National) else None


def _statements(text: str) -> Iterator[str]:
    """T-SQL needs no semicolons, so a keyword that cannot go on the statement also begins the next."""
    start, depth, words = 0, 0, list[str]()
    for token in _TOKEN.finditer(text):
        word = token[0].upper()
        if word.startswith(("--", "/*")):
            continue
        if not depth and words and (word == ";" or _begins_another(word, words)):
            yield text[start : token.start()]
            words = []
        if word != ";":
            start = start if words else token.start()
            words += [word] if not depth else []
            depth = max(0, depth + (word in ("(", "CASE")) - (word in (")", "END")))
    if words:
        yield text[start:]


def _begins_another(word: str, words: list[str]) -> bool:
    if word not in _STARTS or words[-1] in ("UNION", "ALL", "EXCEPT", "INTERSECT", "MINUS", "THEN", "AS", "OR", "FOR"):
        return False
    if word == "SET":
        return not ({"UPDATE", "ALTER"} & {*words}) or ("SET" in words and "MERGE" not in words)
    if word == "IF":
        return words[0] not in ("DROP", "CREATE", "TRUNCATE") or len(words) > 4
    if words[0] == "WITH" and not _CHANGES & {*words}:
        return False
    return not (word == "SELECT" and "INSERT" in words and not {"SELECT", "VALUES"} & {*words})


def _subqueries(text: str) -> Iterator[str]:
    opened: list[int] = []
    for token in _TOKEN.finditer(text):
        if token[0] == "(":
            opened.append(token.end())
        elif (
            token[0] == ")" and opened and (inner := text[opened.pop() : token.start()].strip())[:6].upper() == "SELECT"
        ):
            yield inner
