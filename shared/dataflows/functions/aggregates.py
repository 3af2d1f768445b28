"""Aggregate and window functions."""

from collections.abc import Callable
from functools import partial
from typing import Any

from shared.dataflows import decimals, types
from shared.dataflows.casts import convert, storable
from shared.dataflows.function_table import function, sql_list, to_common_type
from shared.dataflows.plan import order_by
from shared.dataflows.scope import Scope
from shared.dataflows.types import DOUBLE, INTEGER, INTEGRAL, LONG, FlowError, Type, array_of
from shared.dataflows.values import AGGREGATED, NULL, Value, fill, literal

Aggregate = Callable[..., Value]


def _over(scope: Scope, call: str, *conditions: str) -> str:
    if not scope.grouped and scope.window is None:
        raise FlowError("Aggregate functions can be used only in aggregate, pivot and window transformations.")
    tests = " AND ".join(test for test in (scope.row_filter, *conditions) if test)
    sql = f"{AGGREGATED}{call} FILTER (WHERE {tests})" if tests else AGGREGATED + call
    if window := scope.window:
        # A ROWS frame needs ties broken. In any other, tied rows share a frame.
        order = [*window.order, *window.ties] if window.frame.startswith("ROWS") else window.order
        sql += f" OVER ({window.partition} {'ORDER BY ' * bool(order)}{order_by(order)} {window.frame})"
    return sql


def _aggregate(names: str, signature: str) -> Callable[[Aggregate], Aggregate]:
    """Declares `build(scope, condition, *values)` under each name, and with a condition under the name and `If`."""

    def declare(build: Aggregate) -> Aggregate:
        function(names, signature)(lambda scope, *values: build(scope, "", *values))
        conditional = " ".join(f"{name}If" for name in names.split())
        function(conditional, f"b{signature}")(lambda scope, test, *values: build(scope, test.sql, *values))
        return build

    return declare


def _sum(distinct: str, scope: Scope, test: str, number: Value) -> Value:
    kind = number.type
    if kind.kind == "decimal":
        kind = types.decimal(min(38, kind.precision + 10), kind.scale)
    else:
        kind = LONG if kind.kind in INTEGRAL else DOUBLE
    return Value(f"CAST({_over(scope, f'sum({distinct}{number.sql})', test)} AS {kind.sql})", kind)


_aggregate("sum", "n")(partial(_sum, ""))
_aggregate("sumDistinct", "n")(partial(_sum, "DISTINCT "))


@_aggregate("avg mean", "n")
def average(scope: Scope, test: str, number: Value) -> Value:
    if number.type.kind != "decimal":
        return Value(_over(scope, f"avg({number.sql})", test), DOUBLE)
    kind = types.decimal(min(38, number.type.precision + 4), min(38, number.type.scale + 4))
    rows = convert(count(scope, test, number), types.as_decimal(LONG))
    return decimals.divide(_sum("", scope, test, number), rows, kind)


@_aggregate("count", "|x*")
def count(scope: Scope, test: str, *values: Value) -> Value:
    if len(values) == 1:
        return Value(_over(scope, f"count({values[0].sql})", test), LONG)
    return Value(_over(scope, "count(*)", test, *_not_null(values)), LONG)


def _not_null(values: tuple[Value, ...]) -> list[str]:
    return [f"{value.sql} IS NOT NULL" for value in values]


@function("countDistinct", "x*")
def count_distinct(scope: Scope, *values: Value) -> Value:
    if len(values) == 1:
        return Value(_over(scope, f"count(DISTINCT {values[0].sql})"), LONG)
    return Value(_over(scope, f"count(DISTINCT row({sql_list(values)}))", *_not_null(values)), LONG)


function("approxDistinctCount", "x|d")(lambda scope, value, *_: count_distinct(scope, value))
function("countAll", "|x*")(lambda scope, *_: count(scope, ""))
function("countAllDistinct", "x*")(
    lambda scope, *values: Value(_over(scope, f"count(DISTINCT row({sql_list(values)}))"), LONG)
)


@function("isDistinct", "x*")
def is_distinct(scope: Scope, *values: Value) -> Value:
    return scope.call("equals", count_distinct(scope, *values), count(scope, "", *values))


def _native(name: str, result: Type | None, scope: Scope, test: str, *values: Value) -> Value:
    return Value(_over(scope, f"{name}({sql_list(values)})", test), result or values[0].type)


for _name in ("min", "max"):
    _aggregate(_name, "x")(partial(_native, _name, None))
for _names, _signature, _name in (
    ("stddev stddevSample", "d", "stddev_samp"),
    ("stddevPopulation", "d", "stddev_pop"),
    ("variance varianceSample", "d", "var_samp"),
    ("variancePopulation", "d", "var_pop"),
    ("covarianceSample", "dd", "covar_samp"),
    ("covariancePopulation", "dd", "covar_pop"),
    ("kurtosis", "d", "kurtosis_pop"),
):
    _aggregate(_names, _signature)(partial(_native, _name, DOUBLE))


@_aggregate("skewness", "d")
def skewness(scope: Scope, test: str, number: Value) -> Value:
    """Spark gives the population skewness, and DuckDB the sample skewness."""
    sample, rows = _native("skewness", DOUBLE, scope, test, number), count(scope, test, number)
    low, high = (_native(name, DOUBLE, scope, test, number) for name in ("min", "max"))
    sql = "CASE WHEN {2} < {3} THEN if({1} = 2, 0, {0} * ({1} - 2) / sqrt({1} * ({1} - 1.0))) END"
    return fill(sql, DOUBLE, sample, rows, low, high)


def _first_or_last(name: str, scope: Scope, value: Value, skip_nulls: Any = False) -> Value:
    value = storable(value)
    if scope.window:
        call = f"{name}_value({value.sql}{' IGNORE NULLS' * bool(skip_nulls)})"
    else:
        order = scope.streams[0].sort_value if scope.streams else ""
        call = f"arg_{'min' if name == 'first' else 'max'}{'' if skip_nulls else '_null'}({value.sql}, {order})"
    return Value(_over(scope, call), value.type)


function("first", "x|c")(partial(_first_or_last, "first"))
function("last", "x|c")(partial(_first_or_last, "last"))


@function("collect", "x")
def collect(scope: Scope, value: Value) -> Value:
    value = storable(value)
    order = f" ORDER BY {order_by(scope.streams[0].keys)}" if scope.grouped else ""
    return Value(f"coalesce({_over(scope, f'list({value.sql}{order})')}, [])", array_of(value.type))


function("collectUnique", "x")(lambda scope, value: scope.call("distinct", collect(scope, value)))


@function("topN", "xli")
def top(scope: Scope, value: Value, weight: Value, most: Value) -> Value:
    value = storable(value)
    ranked = _over(scope, f"list({value.sql} ORDER BY {weight.sql} DESC, {value.sql})")
    return Value(f"list_slice({ranked}, 1, {most.sql})", array_of(value.type))


def _windowed(scope: Scope, call: str, *, ties: bool) -> str:
    if scope.window is None:
        raise FlowError("Window functions can be used only in a window transformation.")
    order = scope.window.order if ties and scope.window.order else [*scope.window.order, *scope.window.ties]
    return f"{AGGREGATED}{call} OVER ({scope.window.partition} ORDER BY {order_by(order)})"


def _position(name: str, ties: bool, scope: Scope, *values: Value) -> Value:
    return Value(f"CAST({_windowed(scope, f'{name}({sql_list(values)})', ties=ties)} AS INTEGER)", INTEGER)


function("rowNumber", "")(partial(_position, "row_number", False))
function("rank", "")(partial(_position, "rank", True))
function("denseRank", "")(partial(_position, "dense_rank", True))
function("nTile", "|i")(lambda scope, buckets=None: _position("ntile", False, scope, buckets or literal(1, INTEGER)))
function("cumeDist", "")(lambda scope: Value(_windowed(scope, "cume_dist()", ties=True), DOUBLE))


def _lag_or_lead(name: str, scope: Scope, value: Value, rows: Value | None = None, default: Value = NULL) -> Value:
    value, default = to_common_type(storable(value), default)
    call = f"{name}({value.sql}, {rows.sql if rows else 1}, {default.sql})"
    return Value(_windowed(scope, call, ties=False), value.type)


function("lag", "x|ix")(partial(_lag_or_lead, "lag"))
function("lead", "x|ix")(partial(_lag_or_lead, "lead"))
