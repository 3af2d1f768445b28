"""M's operators."""

import operator
from typing import Any

from shared.dataflows import types
from shared.dataflows.power_query.arguments import (
    DURATION,
    UNKNOWN,
    Setting,
    alike,
    cast,
    constant,
    m_type,
    plain,
    typed,
)
from shared.dataflows.power_query.parser import MError
from shared.dataflows.values import NULL, Value, fill

_FOLDED = {"+": operator.add, "-": operator.sub, "*": operator.mul}


def unary(sign: str, given: Any) -> Value:
    if sign == "not":
        return fill("(NOT {0})", types.BOOLEAN, typed(given, "logical"))
    value = given if plain(given).type == DURATION else typed(given, "number")
    if sign == "+":
        return value
    return constant(-value.python) if value.is_known else fill("(-{0})", value.type, value)


def binary(sign: str, first: Any, second: Any, setting: Setting) -> Any:
    if sign == "&" and isinstance(first, list) and isinstance(second, list):
        return first + second
    a, b = plain(first), plain(second)
    if sign in ("and", "or"):
        a, b = typed(a, "logical"), typed(b, "logical")
        decided = "WHEN {0} THEN true" if sign == "or" else "WHEN NOT {0} THEN false"
        sql = f"({{0}} {sign} {{1}})"  # SQL may compute both sides, and M does not
        return fill(f"CASE {decided} ELSE {sql} END" if "error(" in b.sql else sql, types.BOOLEAN, a, b)
    if sign == "&":
        a, b = typed(a, "text"), typed(b, "text")
        return constant(a.python + b.python) if a.is_known and b.is_known else fill("({0} || {1})", types.STRING, a, b)
    if sign in ("=", "<>"):
        same = equals(a, b, setting)
        return same if sign == "=" else unary("not", same)
    if sign in ("<", ">", "<=", ">="):
        a, b = alike([a, b])
        numbers = " AND NOT isnan({0}) AND NOT isnan({1})" * (a.type == types.DOUBLE)
        return fill(f"({{0}} {sign} {{1}}{numbers})", types.BOOLEAN, a, b)
    if sign == "??":
        a, b = alike([a, b])
        return fill("coalesce({0}, {1})", a.type, a, b)
    return _arithmetic(sign, a, b)


def equals(a: Value, b: Value, setting: Setting | None = None, *, nulls_match: bool = True) -> Value:
    """Null equals null, and values of two types are never equal."""
    if len(names := {m_type(a), m_type(b)} - {"null", "any"}) > 1:
        if setting:
            setting.warn(f"it compares {' with '.join(sorted(names))}, which are never equal. Convert one of them.")
        either = "({0} IS NULL AND {1} IS NULL)" if nulls_match else "nullif({0} IS NULL OR {1} IS NULL, true)"
        return fill(either, types.BOOLEAN, a, b)
    return fill("({0} IS NOT DISTINCT FROM {1})" if nulls_match else "({0} = {1})", types.BOOLEAN, *alike([a, b]))


def choose(condition: Value, yes: Value, no: Value) -> Value:
    yes, no = alike([yes, no])
    if yes.type == types.NULL:
        return NULL
    # Not `fill`, which may compute a branch that is not taken.
    sql = f"CASE WHEN {typed(condition, 'logical').sql} THEN {yes.sql} ELSE {no.sql} END"
    return fill("{0}", yes.type, Value(sql, yes.type))


def _arithmetic(sign: str, a: Value, b: Value) -> Value:
    names = [m_type(a), m_type(b)]
    if "text" not in names and {"any", "null"} & set(names):
        return UNKNOWN if "any" in names else NULL
    match names[0], sign, names[1]:
        case "number", "/", "number":
            return fill("({0} / {1})", types.DOUBLE, typed(a, "double"), typed(b, "double"))
        case "number", _, "number":
            if a.is_known and b.is_known:
                return constant(_FOLDED[sign](a.python, b.python))
            a, b = alike([typed(a, "number"), typed(b, "number")])
            return fill(f"({{0}} {sign} {{1}})", a.type, a, b)
        case ("date", "-", "date") | ("datetime", "-", "datetime"):
            return fill("(epoch_us({0}) - epoch_us({1}))", DURATION, a, b)
        case "date" | "datetime", "+" | "-", "duration":
            return cast(fill(f"({{0}} {sign} to_microseconds({{1}}))", types.TIMESTAMP, a, b), a.type)
        case ("duration", "+", "date" | "datetime") | ("number", "*", "duration"):
            return _arithmetic(sign, b, a)
        case ("duration", "+" | "-", "duration") | ("duration", "*" | "/", "number"):
            return fill(f"CAST({{0}} {sign} {{1}} AS BIGINT)", DURATION, a, b)
        case "duration", "/", "duration":
            return fill("({0} / {1})", types.DOUBLE, a, b)
    known = " and ".join(name for name in names if name != "any")
    raise MError(f"It cannot be applied to {known}. Convert a column with Table.TransformColumnTypes.")
