"""Arithmetic. Division by zero is null; unlike in Spark, an integer that overflows is an error."""

from functools import partial
from typing import Any

from shared.dataflows import decimals, types
from shared.dataflows.casts import convert
from shared.dataflows.function_table import function, template, to_common_type
from shared.dataflows.scope import Scope
from shared.dataflows.types import DATETIMES, DOUBLE, INTEGER, INTEGRAL, LONG, NUMBERS, STRING, FlowError, Type
from shared.dataflows.values import Value, fill


def _numbers(name: str, *values: Value) -> list[Value]:
    kinds = [value.type.kind for value in values]
    if not set(kinds) <= {*NUMBERS, "string", "null"}:
        raise FlowError(f"{name}() cannot take values of the types {' and '.join(kinds)}.")
    otherwise = next((value.type for value in values if value.type.kind in NUMBERS), INTEGER)
    return [convert(value, {"string": DOUBLE, "null": otherwise}.get(value.type.kind, value.type)) for value in values]


def _decimals(left: Value, right: Value) -> tuple[Type, Type] | None:
    """Their types as decimals, if the operation is one on decimals. A literal counts only its own digits."""
    if types.common(left.type, right.type).kind != "decimal":
        return None
    a, b = (
        types.decimal(len(str(abs(value.python))), 0) if type(value.python) is int else types.as_decimal(value.type)
        for value in (left, right)
    )
    return a, b


def _arithmetic(name: str, operator: str, left: Value, right: Value) -> Value:
    left, right = _numbers(name, left, right)
    pair = _decimals(left, right)
    if pair is None:
        kind = DOUBLE if operator == "/" else types.common(left.type, right.type, INTEGER)
        divisor = "nullif({1}, 0)" if operator in "/%" else "{1}"
        return fill(f"({{0}} {operator} {divisor})", kind, convert(left, kind), convert(right, kind))
    left, right = map(convert, (left, right), pair)
    if operator in "+-":
        return decimals.add(operator, left, right)
    if operator == "/":
        return decimals.divide(left, right)
    return decimals.multiply(left, right) if operator == "*" else decimals.remainder(left, right)


def _shift(time: Value, operator: str, amount: Value) -> Value:
    """A date moves by days, and a time stamp by milliseconds."""
    if time.type == types.DATE:
        return fill(f"({{0}} {operator} {{1}})", types.DATE, time, convert(amount, INTEGER))
    return fill(f"({{0}} {operator} to_microseconds({{1}} * 1000))", types.TIMESTAMP, time, convert(amount, LONG))


@function("add", "xx")
def add(scope: Scope, left: Value, right: Value) -> Value:
    if left.type.kind == right.type.kind == "array":
        left, right = to_common_type(left, right)
        return fill("({0} || {1})", left.type, left, right)
    if STRING in (left.type, right.type):
        return scope.call("concat", left, right)
    if left.type.kind in DATETIMES or right.type.kind in DATETIMES:
        return _shift(left, "+", right) if left.type.kind in DATETIMES else _shift(right, "+", left)
    return _arithmetic("add", "+", left, right)


@function("minus", "xx")
def minus(_: Scope, left: Value, right: Value) -> Value:
    if left.type == right.type == types.DATE:
        return fill("CAST({0} - {1} AS INTEGER)", INTEGER, left, right)
    if left.type.kind in DATETIMES and right.type.kind in DATETIMES:
        return fill("(epoch_ms({0}) - epoch_ms({1}))", LONG, *to_common_type(left, right))
    return _shift(left, "-", right) if left.type.kind in DATETIMES else _arithmetic("minus", "-", left, right)


function("multiply", "xx")(lambda _, left, right: _arithmetic("multiply", "*", left, right))
function("divide", "xx")(lambda _, left, right: _arithmetic("divide", "/", left, right))
function("mod", "xx")(lambda _, left, right: _arithmetic("mod", "%", left, right))


@function("pMod", "nn")
def positive_mod(scope: Scope, left: Value, right: Value) -> Value:
    rest = scope.call("mod", left, right)
    shifted = scope.call("add", rest, right)
    if rest.type.kind in ("float", "double"):
        return fill("if({0} < 0, {1}, {0})", rest.type, rest, scope.call("mod", shifted, right))
    # Where the divisor fits the remainder's type, their sum needs no rounding.
    sql = f"if({{0}} < 0 AND {{1}} > 0, coalesce({{0}} + TRY_CAST({{1}} AS {rest.type.sql}), {{2}}), {{0}})"
    return fill(f"CAST({sql} AS {rest.type.sql})", rest.type, rest, right, convert(shifted, rest.type))


def _bitwise(integral: str, logical: str, _: Scope, left: Value, right: Value) -> Value:
    left, right = to_common_type(left, right)
    if left.type.kind not in (*INTEGRAL, "boolean"):
        raise FlowError(f"Bitwise operators take whole numbers or booleans, not the type {left.type.kind}.")
    return fill(f"({{0}} {logical} {{1}})" if left.type == types.BOOLEAN else integral, left.type, left, right)


function("bitwiseAnd", "xx")(partial(_bitwise, "({0} & {1})", "AND"))
function("bitwiseOr", "xx")(partial(_bitwise, "({0} | {1})", "OR"))
function("bitwiseXor", "xx")(partial(_bitwise, "xor({0}, {1})", "<>"))

template("abs", "n", None, "abs({0})")
template("negate", "n", None, "(- {0})")
template("isNan", "d", types.BOOLEAN, "coalesce(isnan({0}), false)")
template("atan2", "dd", DOUBLE, "atan2({0}, {1})")
template("power", "dd", DOUBLE, "pow({0}, {1})")
template("factorial", "i", LONG, "CASE WHEN {0} BETWEEN 0 AND 20 THEN CAST(factorial({0}) AS BIGINT) END")
template("log10", "d", DOUBLE, "CASE WHEN {0} > 0 THEN log10({0}) END")
template(
    "log",
    "d|d",
    DOUBLE,
    "CASE WHEN {0} > 0 THEN ln({0}) END",
    "CASE WHEN {0} > 0 AND {1} > 0 THEN ln({0}) / nullif(ln({1}), 0) END",
)
for _name in ("atan", "cos", "cosh", "degrees", "radians", "sin", "sinh", "tan", "tanh"):
    template(_name, "d", DOUBLE, f"{_name}({{0}})")
# C's cube root of 27 is not quite 3, and Java's is.
template("cbrt", "d", DOUBLE, "if(power(round(cbrt({0})), 3) = {0}, round(cbrt({0})), cbrt({0}))")
for _name, _outside in {"acos": "abs({0}) > 1", "asin": "abs({0}) > 1", "sqrt": "{0} < 0"}.items():
    template(_name, "d", DOUBLE, f"CASE WHEN {_outside} THEN CAST('NaN' AS DOUBLE) ELSE {_name}({{0}}) END")


def _whole(name: str, _: Scope, number: Value) -> Value:
    kind = number.type
    if kind.kind in INTEGRAL:
        return convert(number, LONG)
    if kind.kind == "decimal" and not kind.scale:
        return number
    result = types.decimal(min(38, kind.precision - kind.scale + 1), 0) if kind.kind == "decimal" else LONG
    return fill(f"TRY_CAST({name}({{0}}) AS {result.sql})", result, number)


function("ceil", "n")(partial(_whole, "ceil"))
function("floor", "n")(partial(_whole, "floor"))

# When each of Java's rounding modes moves away from zero. {0} is the number, {1} the number cut, {2} one last digit.
_AWAY = {
    1: "{0} <> {1}",
    2: "false",
    3: "{0} > {1}",
    4: "{0} < {1}",
    5: "abs({0} - {1}) * 2 >= {2}",
    6: "abs({0} - {1}) * 2 > {2}",
    7: "abs({0} - {1}) * 2 > {2} OR (abs({0} - {1}) * 2 = {2} AND {1} % ({2} * 2) <> 0)",
    8: "CASE WHEN {0} = {1} THEN false ELSE error('round() was told that no rounding is necessary, but it is.') END",
}


@function("round", "n|cc")
def round_number(_: Scope, number: Value, scale: Any = 0, mode: Any = 5) -> Value:
    """Rounds the digits as they are written, so 2.675 becomes 2.68."""
    if mode not in _AWAY or not isinstance(scale, int) or abs(scale) > 17:
        raise FlowError("round() takes a whole scale from -17 to 17 and a rounding mode from 1 to 8.")
    is_decimal = number.type.kind == "decimal"
    if is_decimal and scale >= number.type.scale:
        return convert(number, types.decimal(min(38, number.type.precision + 1), number.type.scale))
    exact = types.decimal(38, min(number.type.scale, 37 + min(scale, 0)) if is_decimal else 20)
    digits = convert(number, exact)
    if mode == 5:
        rounded = fill(f"round({{0}}, {scale})", exact, digits)
    else:
        unit = Value(f"CAST('1e{-scale}' AS {exact.sql})", exact, 10**-scale)
        cut = fill("({0} - {0} % {1})", exact, digits, unit)
        away = "CASE WHEN {0} < 0 THEN {1} - {2} ELSE {1} + {2} END"
        rounded = fill(f"CASE WHEN {_AWAY[mode]} THEN {away} ELSE {{1}} END", exact, digits, cut, unit)
    if is_decimal:
        places, whole = max(scale, 0), max(number.type.precision - number.type.scale, -scale) + 1
        return convert(rounded, types.decimal(min(38, whole + places), places))
    written = fill("coalesce(CAST(CAST({0} AS VARCHAR) AS DOUBLE), {1})", DOUBLE, rounded, convert(number, DOUBLE))
    if number.type != DOUBLE or mode != 5 or scale < 0:
        return written
    # Only near a tie do the written digits round otherwise than the double does. Adding 0 turns -0.0 into 0.0.
    scaled = f"({{0}} * 1e{scale})"
    is_clear = f"abs({scaled}) < 1e12 AND abs({scaled} - round({scaled})) < 0.499"
    return fill(f"CASE WHEN {is_clear} THEN round({scaled}) / 1e{scale} + 0e0 ELSE {{1}} END", DOUBLE, number, written)
