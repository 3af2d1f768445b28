"""Conversions such as toInteger(), and tests such as isInteger() for whether one would succeed."""

from functools import partial
from typing import Any

from shared.dataflows import types
from shared.dataflows.casts import convert, read_formatted
from shared.dataflows.dates import format_datetime, parse_datetime, pieces
from shared.dataflows.function_table import function
from shared.dataflows.functions.datetimes import to_utc
from shared.dataflows.numbers import NumberFormat, number_format
from shared.dataflows.scope import Scope
from shared.dataflows.types import DATETIMES, INTEGRAL, NUMBERS, STRING, TIMESTAMP, FlowError, Type
from shared.dataflows.values import Value, fill, literal


def _either_format(pattern: str) -> None:
    try:
        number_format(pattern)
    except FlowError:
        pieces(pattern)


_readable = partial(pieces, reading=True)


@function("toString", "x|cc", {1: _either_format})
def to_string(scope: Scope, value: Value, pattern: Any = None, locale: Any = "") -> Value:
    if pattern and value.type.kind in DATETIMES:
        return format_datetime(convert(value, TIMESTAMP), str(pattern), str(locale))
    if pattern and value.type.kind in NUMBERS:
        return _formatted(scope, value, number_format(str(pattern), str(locale)))
    return convert(value, STRING)


def _formatted(scope: Scope, number: Value, form: NumberFormat) -> Value:
    name = "toString() with a number format"
    if in_sql := form.write_in_sql(number):
        text, is_long = in_sql
        return scope.in_python_where(name, is_long, form.write, number, text) if is_long else text
    text = scope.in_python(name, form.write, number, STRING)
    if number.type.kind in ("float", "double"):  # DuckDB would look 0.0 and -0.0 up as one value
        zeros = literal(form.write(-0.0)), literal(form.write(0.0))
        return fill("if({0} = 0, if(signbit({0}), {2}, {3}), {1})", STRING, number, text, *zeros)
    return text


def _read(kind: Type, scope: Scope, value: Value, *formats: Any) -> Value:
    return read_formatted(value, kind, tuple(str(one or "") for one in formats), scope.context.now.year)


@function("toDecimal", "x|cccc", {3: number_format})
def to_decimal(scope: Scope, value: Value, precision: Any = 10, scale: Any = 2, *formats: Any) -> Value:
    if not isinstance(precision, int) or not isinstance(scale, int) or precision > 38:
        raise FlowError("toDecimal() takes a whole precision of at most 38, then a whole scale.")
    return _read(types.decimal(precision, scale), scope, value, *formats)


@function("toTimestamp", "x|cs", {1: _readable})
def to_timestamp(scope: Scope, value: Value, pattern: Any = None, zone: Value | None = None) -> Value:
    if value.type.kind in INTEGRAL:
        return fill("try(epoch_ms({0}))", TIMESTAMP, convert(value, types.LONG))
    if value.type != STRING:
        return convert(value, TIMESTAMP)
    if not pattern:
        return to_utc(scope, convert(value, TIMESTAMP), zone)
    time = parse_datetime(value, str(pattern), scope.context.now.year)
    has_offset = any(letter in ("z", "Z", "X") for letter, _ in pieces(str(pattern)))
    return time if has_offset else to_utc(scope, time, zone)


@function("toDate", "x|cc", {1: _readable})
def to_date(scope: Scope, value: Value, *formats: Any) -> Value:
    return _read(types.DATE, scope, convert(value, STRING) if value.type.kind in INTEGRAL else value, *formats)


def _succeeds(conversion: Any, scope: Scope, *given: Any) -> Value:
    return fill("({0} IS NOT NULL)", types.BOOLEAN, conversion(scope, *given))


for _kind in ("byte", "short", "integer", "long", "float", "double"):
    _conversion = partial(_read, types.NAMED[_kind])
    function(f"to{_kind.title()}", "x|cc", {1: number_format})(_conversion)
    function(f"is{_kind.title()}", "x|cc", {1: number_format})(partial(_succeeds, _conversion))
function("toBinary", "x")(partial(_read, types.BINARY))
function("toBoolean", "x")(partial(_read, types.BOOLEAN))
function("isBoolean", "x")(partial(_succeeds, partial(_read, types.BOOLEAN)))
function("isDecimal", "x|cc", {1: number_format})(partial(_succeeds, partial(_read, types.decimal(38, 2))))
function("isDate", "x|cc", {1: _readable})(partial(_succeeds, to_date))
function("isTimestamp", "x|cs", {1: _readable})(partial(_succeeds, to_timestamp))
