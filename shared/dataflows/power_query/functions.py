"""M's functions of plain values, and those that sum up a list or a group."""

from collections.abc import Callable
from functools import partial
from typing import Any

from shared.dataflows import types
from shared.dataflows.power_query import conversions
from shared.dataflows.power_query.arguments import (
    DURATION,
    Arguments,
    Function,
    Group,
    alike,
    cast,
    constant,
    plain,
    typed,
)
from shared.dataflows.power_query.conversions import DAY
from shared.dataflows.power_query.operators import choose, equals
from shared.dataflows.types import BOOLEAN, DATE, DOUBLE, LONG, STRING, TIMESTAMP, Type
from shared.dataflows.values import AGGREGATED, NULL, Value, fill, literal

Apply = Callable[[Arguments], Any]
FUNCTIONS: dict[str, Apply] = {}
_SPACES = " \t\n\v\f\r\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
_UPPER = (  # DuckDB has a capital for ß, and .NET has none
    "CASE WHEN contains({0}, 'ß') "
    "THEN array_to_string(list_transform(string_split({0}, 'ß'), lambda s: upper(s)), 'ß') ELSE upper({0}) END"
)
_REPLACED = (
    "CASE WHEN {1} < 0 OR {2} < 0 OR {1} + {2} > length({0}) THEN error('The range lies outside the text.') "
    "ELSE left({0}, {1}) || {3} || substr({0}, {1} + {2} + 1) END"
)
_BACKWARDS = "array_to_string(list_reverse(string_split({}, '')), '')"  # `reverse` keeps accents on their letters
_ROUNDINGS = {
    "ToEven": "round_even({0}, 0)",
    "AwayFromZero": "round({0})",
    "TowardZero": "if(abs({0} % 1) = 0.5, trunc({0}), round({0}))",
    "Up": "if(abs({0} % 1) = 0.5, ceil({0}), round({0}))",
    "Down": "if(abs({0} % 1) = 0.5, floor({0}), round({0}))",
}
_WEEK_START = "(CAST({0} AS DATE) - CAST((dayofweek({0}) + 7 - {1}) % 7 AS INTEGER))"


def function(name: str, least: int, most: int) -> Callable[[Apply], Apply]:
    def register(apply: Apply) -> Apply:
        def counted(arguments: Arguments) -> Any:
            arguments.count(least, most)
            return apply(arguments)

        FUNCTIONS[name] = counted
        return apply

    return register


def simple(name: str, takes: str, result: Type | None, template: str, *defaults: Any) -> None:
    """A function that is one SQL template. Without a `result`, it keeps its first argument's type."""
    kinds = takes.split()
    required = len(kinds) - len(defaults)

    @function(name, required, len(kinds))
    def apply(arguments: Arguments) -> Value:
        optional = [arguments[at] if arguments.has(at) else constant(one) for at, one in enumerate(defaults, required)]
        values = list(map(typed, [*arguments.values[:required], *optional], kinds))
        return cast(fill(template, types.NULL, *values), result or values[0].type)


def _counting(slot: int) -> str:
    return f"CASE WHEN {{{slot}}} < 0 THEN error('A count or position is negative.') ELSE {{{slot}}} END"


def _outside(condition: str, sql: str) -> str:
    """M gives NaN where DuckDB would fail."""
    return f"CASE WHEN {condition} THEN CAST('NaN' AS DOUBLE) ELSE {sql} END"


def _logarithm(slot: str, name: str = "ln") -> str:
    return _outside(f"{slot} < 0", f"CASE WHEN {slot} = 0 THEN CAST('-Infinity' AS DOUBLE) ELSE {name}({slot}) END")


# Text
simple("Text.Length", "text", LONG, "length({0})")
simple("Text.Lower", "text", STRING, "lower({0})")
simple("Text.Upper", "text", STRING, _UPPER)
simple("Text.Reverse", "text", STRING, "reverse({0})")
simple("Text.Start", "text whole", STRING, f"left({{0}}, {_counting(1)})")
simple("Text.End", "text whole", STRING, f"right({{0}}, {_counting(1)})")
simple("Text.Middle", "text whole whole", STRING, f"substr({{0}}, {_counting(1)} + 1, {_counting(2)})", 2**31 - 1)
simple("Text.ReplaceRange", "text whole whole text", STRING, _REPLACED)
simple("Text.RemoveRange", "text whole whole", STRING, _REPLACED.replace("{3}", "''"), 1)
for _name in ("Text.Replace", "Replacer.ReplaceText"):
    simple(_name, "text text text", STRING, "replace({0}, {1}, {2})")
_PADDING = "repeat({2}, greatest({1} - length({0}), if({1} IS NULL, NULL, 0)))"
simple("Text.PadStart", "text whole text", STRING, f"({_PADDING} || {{0}})", " ")
simple("Text.PadEnd", "text whole text", STRING, f"({{0}} || {_PADDING})", " ")


def _by_characters(template: str, arguments: Arguments) -> Value:
    characters = arguments.names(1) if arguments.has(1) else _SPACES
    if any(len(one) != 1 for one in characters):
        arguments.refuse(1, "takes single characters here.")
    return fill(template, STRING, typed(arguments[0], "text"), constant("".join(characters)))


for _name, _sql in {"Trim": "trim", "TrimStart": "ltrim", "TrimEnd": "rtrim"}.items():
    function(f"Text.{_name}", 1, 2)(partial(_by_characters, f"{_sql}({{0}}, {{1}})"))
function("Text.Remove", 2, 2)(partial(_by_characters, "translate({0}, {1}, '')"))


def _compared(arguments: Arguments, index: int) -> list[Value]:
    """The first two arguments, as the comparer at `index` sees them."""
    comparer = arguments.fixed(index, Function, "a comparer").name if arguments.has(index) else "Comparer.Ordinal"
    if comparer not in ("Comparer.Ordinal", "Comparer.OrdinalIgnoreCase"):
        arguments.refuse(index, "is supported only with Comparer.Ordinal or Comparer.OrdinalIgnoreCase.")
    texts = [typed(one, "text") for one in arguments.values[:2]]
    return texts if comparer == "Comparer.Ordinal" else [fill(_UPPER, STRING, one) for one in texts]


def _finds(name: str, arguments: Arguments) -> Value:
    return fill(f"{name}({{0}}, {{1}})", BOOLEAN, *_compared(arguments, 2))


for _name, _sql in {"Contains": "contains", "StartsWith": "starts_with", "EndsWith": "ends_with"}.items():
    function(f"Text.{_name}", 2, 3)(partial(_finds, _sql))
for _name in ("Comparer.Ordinal", "Comparer.OrdinalIgnoreCase"):
    FUNCTIONS[_name] = lambda arguments: arguments.refuse(0, "is supported only as a comparer of Text functions.")


@function("Text.PositionOf", 2, 4)
def _position(arguments: Arguments) -> Value:
    sql = "(instr({0}, {1}) - 1)"
    if arguments.choice(2, "Occurrence", "First") == "Last":
        from_end = f"instr({_BACKWARDS.format('{0}')}, {_BACKWARDS.format('{1}')})"
        sql = f"CASE WHEN NOT contains({{0}}, {{1}}) THEN -1 ELSE length({{0}}) - length({{1}}) + 1 - {from_end} END"
    return fill(sql, LONG, *_compared(arguments, 3))


@function("Text.Combine", 1, 2)
def _combine(arguments: Arguments) -> Value:
    parts = [typed(one, "text").sql for one in arguments.fixed(0, list, "a list")] or ["''"]
    separator = typed(arguments[1], "text").sql if arguments.has(1) else "''"
    return Value(f"concat_ws({separator}, {', '.join(parts)})", STRING)


# Any value
function("Value.Equals", 2, 2)(lambda given: equals(plain(given[0]), plain(given[1]), given.setting))
function("Value.NullableEquals", 2, 2)(
    lambda given: equals(plain(given[0]), plain(given[1]), given.setting, nulls_match=False)
)


@function("Replacer.ReplaceValue", 3, 3)
def _replace_value(arguments: Arguments) -> Value:
    value, old, new = map(plain, arguments.values)
    return choose(equals(value, old), new, value)


def _from(target: Type, arguments: Arguments) -> Value:
    value, options = plain(arguments[0]), arguments[1]
    if isinstance(options, dict) and target.kind in types.DATETIMES and options.keys() <= {"Format", "Culture"}:
        arguments = arguments.inner(1, [options.get("Format", NULL), options.get("Culture", NULL)])
        if arguments.has(0):
            culture = arguments.text(1) if arguments.has(1) else arguments.setting.culture
            read = conversions.by_format(text := typed(value, "text"), arguments.text(0), culture)
            return conversions.counted(text, cast(read, target), arguments.setting, "")
    return conversions.convert(value, target, arguments.setting, arguments.culture(1))


for _name in ("Text", "Number", "Double", "Int64", "Int32", "Int16", "Currency", "Logical", "Date", "DateTime"):
    function(f"{_name}.From", 1, 2)(partial(_from, conversions.TARGETS[f"{_name}.Type"]))
for _name in ("Number", "Logical", "Date", "DateTime"):
    FUNCTIONS[f"{_name}.FromText"] = FUNCTIONS[f"{_name}.From"]

# Numbers
simple("Number.Abs", "number", None, "abs({0})")
simple("Number.Sign", "number", LONG, "sign({0})")
simple("Number.IsEven", "whole", BOOLEAN, "({0} % 2 = 0)")
simple("Number.IsOdd", "whole", BOOLEAN, "({0} % 2 <> 0)")
simple("Number.IsNaN", "double", BOOLEAN, "isnan({0})")
simple("Number.Power", "double double", DOUBLE, "pow({0}, {1})")
simple("Number.Sqrt", "double", DOUBLE, _outside("{0} < 0", "sqrt({0})"))
simple("Number.Ln", "double", DOUBLE, _logarithm("{0}"))
simple("Number.Log10", "double", DOUBLE, _logarithm("{0}", "log10"))
simple("Number.Log", "double double", DOUBLE, f"({_logarithm('{0}')} / {_logarithm('{1}')})", 2.718281828459045)
simple("Number.Atan2", "double double", DOUBLE, "atan2({0}, {1})")
for _name in ("Exp", "Atan", "Sinh", "Cosh", "Tanh"):
    simple(f"Number.{_name}", "double", DOUBLE, f"{_name}({{0}})")
for _name in ("Sin", "Cos", "Tan", "Asin", "Acos"):
    _undefined = "abs({0}) > 1" if _name[0] == "A" else "isinf({0})"
    simple(f"Number.{_name}", "double", DOUBLE, _outside(_undefined, f"{_name}({{0}})"))


def _dividing(whole: str, fractional: str, arguments: Arguments) -> Value:
    a, b = alike([typed(one, "number") for one in arguments.values[:2]])
    by_zero = (
        f"CASE WHEN {{1}} = 0 AND {{0}} IS NOT NULL THEN error('{arguments.name} divides by zero.') ELSE {whole} END"
    )
    return fill(by_zero if a.type == LONG else fractional, a.type, a, b)


function("Number.Mod", 2, 2)(partial(_dividing, "{0} % {1}", "({0} % {1})"))
function("Number.IntegerDivide", 2, 2)(partial(_dividing, "{0} // {1}", "trunc({0} / {1})"))


def _rounded(template: str, arguments: Arguments) -> Value:
    number, digits = typed(arguments[0], "number"), arguments.whole(1, 0)
    if abs(digits) > 15:
        arguments.refuse(1, "takes at most 15 digits.")
    if number.type == LONG and digits >= 0:
        return number
    there, back = ("*", "/") if digits >= 0 else ("/", "*")
    # Scaling adds an error in the last place, as in 1.1 * 100, which must not round up or break a tie.
    scaled = fill(f"({{0}} {there} 1e{abs(digits)})", DOUBLE, typed(number, "double"))
    near = f"round({{0}} * 2) / 2 {back} 1e{abs(digits)} = {{1}}"
    scaled = fill(f"if({near}, round({{0}} * 2) / 2, {{0}})", DOUBLE, scaled, number) if digits else scaled
    return cast(fill(f"({template} {back} 1e{abs(digits)} + 0)", DOUBLE, scaled), number.type)


function("Number.Round", 1, 3)(lambda given: _rounded(_ROUNDINGS[given.choice(2, "RoundingMode", "ToEven")], given))
function("Number.RoundUp", 1, 2)(partial(_rounded, "ceil({0})"))
function("Number.RoundDown", 1, 2)(partial(_rounded, "floor({0})"))
function("Number.RoundTowardZero", 1, 2)(partial(_rounded, "trunc({0})"))
function("Number.RoundAwayFromZero", 1, 2)(partial(_rounded, "if({0} < 0, floor({0}), ceil({0}))"))

# Dates and durations
simple("#date", "whole whole whole", DATE, "make_date({0}, {1}, {2})")
simple("#datetime", "whole " * 5 + "double", TIMESTAMP, "make_timestamp({0}, {1}, {2}, {3}, {4}, {5})")
simple("#duration", "double " * 4, DURATION, "((({0} * 24 + {1}) * 60 + {2}) * 60 + {3}) * 1e6")
simple("DateTime.Date", "day", DATE, "{0}")
simple("Date.DaysInMonth", "day", LONG, "day(last_day({0}))")
simple("Time.Second", "day", DOUBLE, "microsecond({0}) / 1e6")
for _name in ("Date.Day", "Date.Month", "Date.Year", "Date.DayOfYear", "Time.Hour", "Time.Minute"):
    simple(_name, "day", LONG, f"{_name[5:]}({{0}})")
simple("Date.QuarterOfYear", "day", LONG, "quarter({0})")
for _name in ("Days", "Weeks", "Months", "Quarters", "Years"):
    simple(f"Date.Add{_name}", "day whole", None, f"({{0}} + to_{_name}(CAST({{1}} AS INTEGER)))")
for _name, _size, _cycle in (("Days", DAY, 2**62), ("Hours", DAY // 24, 24), ("Minutes", 60_000_000, 60)):
    simple(f"Duration.{_name}", "duration", LONG, f"{{0}} // {_size} % {_cycle}")
    simple(f"Duration.Total{_name}", "duration", DOUBLE, f"{{0}} / {_size}")
simple("Duration.Seconds", "duration", DOUBLE, "{0} % 60000000 / 1e6")
simple("Duration.TotalSeconds", "duration", DOUBLE, "{0} / 1e6")


@function("DateTime.LocalNow", 0, 0)
@function("DateTime.FixedLocalNow", 0, 0)
def _now(arguments: Arguments) -> Value:
    context = arguments.setting.context
    return literal(context and context.now, TIMESTAMP)


def _by_week(template: str, arguments: Arguments) -> Value:
    arguments.need_english(1, "the week's first day")
    return fill(
        template, LONG, typed(arguments[0], "day"), typed(arguments[1], "whole") if arguments.has(1) else constant(0)
    )


function("Date.DayOfWeek", 1, 2)(partial(_by_week, "((dayofweek({0}) + 7 - {1}) % 7)"))
function("Date.WeekOfYear", 1, 2)(
    partial(_by_week, "((dayofyear({0}) - 1 + (dayofweek(date_trunc('year', {0})) + 7 - {1}) % 7) // 7 + 1)")
)


def _named(name: str, arguments: Arguments) -> Value:
    arguments.need_english(1, 'the culture "en-US"')
    arguments.culture(1)
    return fill(f"{name}({{0}})", STRING, typed(arguments[0], "day"))


function("Date.MonthName", 1, 2)(partial(_named, "monthname"))
function("Date.DayOfWeekName", 1, 2)(partial(_named, "dayname"))


def _is_in(unit: str, periods: str, arguments: Arguments) -> Value:
    """`periods` tests how many days, weeks and so on lie between now and the value."""
    now, day = _now(arguments), typed(arguments[0], "day")
    between = f"date_diff('{unit}', {{0}}, {{1}})"
    if unit == "Week":
        if arguments.setting.culture != "en-us":
            arguments.refuse(2, "is supported only if the flow's documentLocale is en-US.")
        now, day = (fill(_WEEK_START, DATE, one, constant(0)) for one in (now, day))
        between = "({1} - {0}) // 7"
    return fill(f"({between} {periods})", BOOLEAN, now, day, typed(arguments[1], "whole"))


for _name in ("Day", "Week", "Month", "Quarter", "Year"):
    for _when, _sql in {"Current": "= 0", "Next": "= 1", "Previous": "= -1"}.items():
        function(f"Date.IsIn{_when}{_name}", 1, 1)(partial(_is_in, _name, _sql))
    function(f"Date.IsInNextN{_name}s", 2, 2)(partial(_is_in, _name, "BETWEEN 1 AND {2}"))
    function(f"Date.IsInPreviousN{_name}s", 2, 2)(partial(_is_in, _name, "BETWEEN -{2} AND -1"))
function("Date.IsInYearToDate", 1, 1)(partial(_is_in, "Day", "BETWEEN 1 - dayofyear({0}) AND 0"))


# Lists and groups
def _summary(name: str, arguments: Arguments) -> Value:
    """Of a group's column, or of a list that is written out."""
    group = arguments[0]
    if isinstance(group, Group) and group.value:
        items = [group.value]
    else:
        items = alike([*map(plain, arguments.fixed(0, list, "a list or a group's column"))] or [NULL])
    if name in ("sum", "avg", "stddev_samp") and (name != "sum" or items[0].type.kind != "decimal"):
        items = items if items[0].type == DURATION else [typed(one, "number") for one in items]
    kind = items[0].type
    if name == "sum" and kind.kind == "decimal":
        kind = types.decimal(38, kind.scale)
    elif name == "count" or (name in ("avg", "stddev_samp") and kind != DURATION):
        kind = LONG if name == "count" else DOUBLE
    if isinstance(group, Group):
        order = f" ORDER BY {group.order}" * (name in ("first", "last"))
        sql = f"{AGGREGATED}{name}({items[0].sql}{order}) FILTER (WHERE {group.condition})"
    else:
        sql = f"list_aggregate([{', '.join(one.sql for one in items)}], '{name}')"
    return cast(Value(sql, types.NULL), kind)


_SUMMARIES = {"Average": "avg", "StandardDeviation": "stddev_samp", "NonNullCount": "count"}
for _name in ("Sum", "Min", "Max", "First", "Last", *_SUMMARIES):
    function(f"List.{_name}", 1, 1)(partial(_summary, _SUMMARIES.get(_name, _name.lower())))


@function("List.Count", 1, 1)
@function("Table.RowCount", 1, 1)
def _count(arguments: Arguments) -> Value:
    if isinstance(arguments[0], list):
        return constant(len(arguments[0]))
    group = arguments.fixed(0, Group, "a group of Table.Group")
    return Value(f"{AGGREGATED}count(*) FILTER (WHERE {group.condition})", LONG)
