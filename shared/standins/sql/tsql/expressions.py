"""Expressions and conditions."""

from decimal import Decimal

from sqlglot import exp

from shared.databases.model import DatabaseError
from shared.duck import text
from shared.standins.sql.tsql import functions, queries
from shared.standins.sql.tsql.conversions import constant, convert, implicit, key, sort_key, typed
from shared.standins.sql.tsql.operators import arithmetic, as_text, comparable, compare, like
from shared.standins.sql.tsql.scope import Scope, refuse_other_clauses, unsupported
from shared.standins.sql.tsql.session import Frame
from shared.standins.sql.tsql.types import INT, NULL, NVARCHAR, VARCHAR, SqlType, Value, collated, common, declared

_ARITHMETIC = {
    exp.Add: "+",
    exp.Sub: "-",
    exp.Mul: "*",
    exp.Div: "/",
    exp.Mod: "%",
    exp.BitwiseAnd: "&",
    exp.BitwiseOr: "|",
    exp.BitwiseXor: "^",
}
_COMPARISONS = {exp.EQ: "=", exp.NEQ: "<>", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}


def value(node: exp.Expr, scope: Scope) -> Value:
    if scope.grouped and node in scope.grouped:
        return scope.grouped[node]
    if type(node) in _ARITHMETIC:
        # A long chain such as a + b + c nests to the left, and must not exhaust the stack.
        chain = []
        while type(node) in _ARITHMETIC and not (scope.grouped and node in scope.grouped):
            chain.append(node)
            node = node.this
        result = value(node, scope)
        for link in reversed(chain):
            result = arithmetic(_ARITHMETIC[type(link)], result, value(link.expression, scope))  # type: ignore[index]
        return result
    match node:
        case exp.Paren():
            return value(node.this, scope)
        case exp.Null():
            return Value("NULL", NULL)
        case exp.National() | exp.Literal(is_string=True):
            kind = NVARCHAR if isinstance(node, exp.National) else VARCHAR
            fits = len(node.name) <= (4000 if kind.unicode else 8000)
            return Value(f"{text(node.name)}::VARCHAR", kind.sized(max(len(node.name), 1) * fits), node.name)
        case exp.Literal():
            return _number(node.name)
        case exp.HexString():
            return constant(bytes.fromhex("0" * (len(node.name) % 2) + node.name))
        case exp.Column() if not node.is_star:
            return scope.column(node.name, node.table, node.db)
        case exp.Parameter() if not isinstance(node.this, exp.Parameter):  # @@name is a function
            return scope.frame.get(f"@{node.name}")
        case exp.Parameter() if f"@@{node.this.name.lower()}" in scope.frame.variables:  # unless it is declared
            return scope.frame.get(f"@@{node.this.name}")
        case exp.Neg():
            operand = value(node.this, scope)
            kind = SqlType("smallint") if operand.type.name == "tinyint" else operand.type
            negative = typed(f"-({implicit(operand, kind).sql})", kind)
            return negative._replace(literal=-operand.literal if type(operand.literal) is int else None)
        case exp.BitwiseNot():
            operand = value(node.this, scope)
            return typed(f"{'NOT ' if operand.type.family == 'bit' else '~'}({operand.sql})", operand.type)
        case exp.Cast():
            refuse_other_clauses(node, "this", "to", "safe")
            return convert(value(node.this, scope), type_of(node.to), lenient=isinstance(node, exp.TryCast))
        case exp.Convert():
            style = node.args.get("style")
            if (style and style.find(exp.Column)) or not (node.this and node.expression):
                raise unsupported(node)
            number = style and (int(style.name) if style.is_int else number_of(scope.frame, style))
            lenient = bool(node.args.get("safe"))
            return convert(value(node.expression, scope), type_of(node.this), number, lenient)
        case exp.Collate():
            operand = value(node.this, scope)
            return Value(operand.sql, collated(operand.type, node.expression.name))
        case exp.DPipe():
            return arithmetic("+", as_text(value(node.this, scope)), as_text(value(node.expression, scope)))
        case exp.Case():
            return _case(node, scope)
        case exp.If():
            results = [value(node.args[name], scope) for name in ("true", "false")]
            return choice([condition(node.this, scope)], results)
        case exp.Subquery() | exp.Select():
            relation = queries.query(node, scope)
            if len(relation.types) != 1:
                raise DatabaseError("A subquery that is used as a value must have exactly one column.")
            return Value(f"({relation.sql})", relation.types[0])
    return functions.call(node, scope)


def condition(node: exp.Expr, scope: Scope) -> str:
    if type(node) in _COMPARISONS:
        sign = _COMPARISONS[type(node)]  # type: ignore[index]
        subject, other = value(node.this, scope), node.expression
        if not isinstance(other, exp.All | exp.Any):
            return compare(sign, subject, value(other, scope))
        relation, alias = queries.query(other.this, scope), scope.frame.session.alias()
        left, *members = map(key if sign in ("=", "<>") else sort_key, comparable([subject, *relation.values(alias)]))
        return f"({left} {sign} {other.key} (SELECT {', '.join(members)} FROM ({relation.sql}) {alias}))"
    negation = "NOT " * bool(node.args.get("negate"))
    match node:
        case exp.Paren():
            return condition(node.this, scope)
        case exp.And() | exp.Or():
            return "(" + f" {node.key.upper()} ".join(condition(part, scope) for part in node.flatten()) + ")"
        case exp.Not():
            return f"(NOT {condition(node.this, scope)})"
        case exp.Is(expression=exp.Null()):
            return f"({value(node.this, scope).sql} IS {negation}NULL)"
        case exp.NullSafeEQ() | exp.NullSafeNEQ():
            same = compare("IS NOT DISTINCT FROM", value(node.this, scope), value(node.expression, scope))
            return same if isinstance(node, exp.NullSafeEQ) else f"(NOT {same})"
        case exp.Between():
            subject, low, high = (value(node.args[name], scope) for name in ("this", "low", "high"))
            return f"({compare('>=', subject, low)} AND {compare('<=', subject, high)})"
        case exp.Like():
            return f"({negation}{like(value(node.this, scope), value(node.expression, scope))})"
        case exp.Collate(this=exp.Like() | exp.In() as inner):  # sqlglot applies it to the whole condition
            inner = inner.copy()
            inner.set("this", exp.Collate(this=inner.this, expression=node.expression.copy()))
            return condition(inner, scope)
        case exp.Escape(this=exp.Like() as inner) if node.expression.is_string:
            matched = like(value(inner.this, scope), value(inner.expression, scope), node.expression.name)
            return f"(NOT {matched})" if inner.args.get("negate") else matched
        case exp.Anonymous(this="COLUMN_UPDATED", expressions=[column]):
            return str(column.name.lower() in map(str.lower, scope.frame.updated))
        case exp.Exists():
            return f"EXISTS ({queries.query(node.this, scope).sql})"
        case exp.In() if node.args.get("query"):
            relation, alias = queries.query(node.args["query"], scope), scope.frame.session.alias()
            sought, *members = map(key, comparable([value(node.this, scope), *relation.values(alias)]))
            return f"({sought} IN (SELECT {', '.join(members)} FROM ({relation.sql}) {alias}))"
        case exp.In() if node.expressions:
            sought, *members = map(key, comparable([value(each, scope) for each in (node.this, *node.expressions)]))
            return f"({sought} IN ({', '.join(members)}))"
    value(node, scope)
    raise DatabaseError(f"A condition is expected where the SQL has {node.sql('tsql')}.")


def is_default(node: exp.Expr) -> bool:
    """Whether it is the keyword DEFAULT."""
    inner = node.unnest()
    return isinstance(inner, exp.Column) and inner.name.upper() == "DEFAULT" and not inner.this.quoted


def text_of(frame: Frame, node: exp.Expr | None) -> str:
    """Evaluates the expression now. NULL gives empty text."""
    return (node and frame.session.evaluate(as_text(value(node, Scope(frame))).sql)) or ""


def number_of(frame: Frame, node: exp.Expr, kind: SqlType = INT) -> int:
    """Evaluates the expression now. NULL gives 0."""
    return int(frame.session.evaluate(implicit(value(node, Scope(frame)), kind).sql) or 0)


def choice(conditions: list[str], results: list[Value]) -> Value:
    """A CASE expression. `results` has one for each condition, and may have one more for ELSE."""
    kind = common(results)
    sql = [implicit(result, kind).sql for result in results]
    cases = " ".join(f"WHEN {when} THEN {then}" for when, then in zip(conditions, sql, strict=False))
    return Value(f"CASE {cases} ELSE {sql[-1] if len(sql) > len(conditions) else 'NULL'} END", kind)


def _case(node: exp.Case, scope: Scope) -> Value:
    subject = value(node.this, scope) if node.this else None
    branches, default = node.args["ifs"], node.args.get("default")
    conditions = [
        compare("=", subject, value(each.this, scope)) if subject else condition(each.this, scope) for each in branches
    ]
    results = [each.args["true"] for each in branches] + ([default] if default else [])
    return choice(conditions, [value(result, scope) for result in results])


def _number(written: str) -> Value:
    if written.isdecimal() and int(written) < 2**31:
        return typed(written, INT)._replace(literal=int(written))
    return constant(float(written) if "e" in written.lower() else Decimal(written))


def type_of(node: exp.Expr) -> SqlType:
    name = str(node.args["kind"]) if node.args.get("kind") else node.this.name
    arguments = [argument.name for argument in node.expressions]
    # sqlglot calls REAL a FLOAT, and FLOAT a DOUBLE unless it has a precision.
    return declared("real" if name == "FLOAT" and not arguments else name.strip("[]"), arguments, length=30)
