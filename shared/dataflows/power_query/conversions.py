"""M's conversions between types. As in ADF, text that does not fit becomes null; the run's warnings count it."""

import re

from shared.dataflows import casts, types
from shared.dataflows.dates import locale_of, parse_datetime
from shared.dataflows.power_query.arguments import DURATION, Setting, cast, m_type
from shared.dataflows.power_query.parser import MError
from shared.dataflows.types import Type
from shared.dataflows.unconverted import Watched, lost_text
from shared.dataflows.values import Value, embed, fill

DAY = 86_400_000_000
TARGETS = {
    **dict.fromkeys(("text", "Text.Type"), types.STRING),
    **dict.fromkeys(("number", "Number.Type", "Double.Type", "Percentage.Type"), types.DOUBLE),
    **dict.fromkeys(("logical", "Logical.Type"), types.BOOLEAN),
    **dict.fromkeys(("date", "Date.Type"), types.DATE),
    **dict.fromkeys(("datetime", "DateTime.Type"), types.TIMESTAMP),
    **dict.fromkeys(("any", "Any.Type"), types.ANY),
    "Int64.Type": types.LONG,
    "Int32.Type": types.INTEGER,
    "Int16.Type": types.SHORT,
    "Int8.Type": types.BYTE,
    "Single.Type": types.FLOAT,
    "Currency.Type": types.decimal(19, 4),
}
_WIDE = types.decimal(38, 18)
_DAY_ZERO = "TIMESTAMP '1899-12-30'"
_DOUBLE_AS_TEXT = (
    "CASE WHEN isnan({0}) THEN 'NaN' WHEN isinf({0}) THEN if({0} > 0, 'Infinity', '-Infinity') "
    r"WHEN abs({0}) >= 1e15 AND abs({0}) < 1e16 THEN regexp_replace(printf('%.15e', {0}), '\.?0*e', 'E') "
    r"ELSE upper(regexp_replace(CAST({0} + 0 AS VARCHAR), '\.0$', '')) END"
)
_BARE = "CASE WHEN contains({0}, ',') OR contains({0}, '$') THEN translate({0}, ',$', '') ELSE {0} END"
_NUMBER = (
    r"CASE WHEN regexp_full_match({0}, '\s*[+-]?\$?([0-9][0-9,]*\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?\s*') "
    f"THEN TRY_CAST({_BARE} AS DOUBLE) "
    r"ELSE TRY_CAST(regexp_extract({0}, '^\s*([+-]?[0-9.]+) ?%\s*$', 1) AS DOUBLE) / 100 END"
)
_ISO = r"\s*[0-9][0-9][0-9][0-9]-[0-9][0-9]?-[0-9][0-9]?([ T][0-9:.]+(Z|[+-][0-9:]+)?)?\s*"
_DAYS = ("%m/%d/%Y", "%m-%d-%Y", "%Y/%m/%d", "%Y-%m-%d", "%Y%m%d")
_NAMED_DAYS = ("%b %d, %Y", "%b %d %Y", "%d %b %Y", "%d-%b-%Y", "%A, %b %d, %Y")
_TIMES = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p", "T%H%M%S", "T%H:%M:%S")
_FORMATS = [
    day + time for day in (*_DAYS, *_NAMED_DAYS, *(one.replace("%b", "%B") for one in _NAMED_DAYS)) for time in _TIMES
]
# Two-digit years fall in 1950 to 2049.
_AMERICAN = (
    f"list_transform([try_strptime(trim({{0}}), {_FORMATS})], lambda d: "
    "d + to_years(CASE WHEN year(d) < 50 THEN 2000 WHEN year(d) < 100 THEN 1900 ELSE 0 END))[1]"
)
_OTHER_CALENDARS = ("ar-sa", "fa", "ps", "th", "prs", "lrc", "mzn")
_FORMAT_PIECE = re.compile(r"""([A-Za-z])\1*|'[^']*'|"[^"]*"|\\.|.""", re.DOTALL)
_SAME_IN_JAVA = ("yyyy", "yy", "M", "MM", "MMM", "MMMM", "d", "dd", "H", "HH", "h", "hh", "m", "mm", "s", "ss")
_IN_JAVA = {"ddd": "EEE", "dddd": "EEEE", "tt": "a", "fff": "SSS", "ffffff": "SSSSSS", "zzz": "XXX"}


def convert(value: Value, target: Type, setting: Setting, culture: str, column: str = "") -> Value:
    old, new = m_type(value), m_type(Value("", target))
    if target in (value.type, types.ANY):
        return value
    if old in ("any", "null"):
        return cast(value, target)
    if old == "text":
        return counted(value, _from_text(value, target, culture), setting, column)
    if new == "text":
        return _to_text(value, culture)
    if new == "number" and old in ("number", "logical", "date", "datetime", "duration"):
        if old in ("date", "datetime"):
            value = fill(f"(epoch_us({{0}}) - epoch_us({_DAY_ZERO}))", DURATION, value)
        if value.type == DURATION:
            value = fill(f"({{0}} / {DAY})", types.DOUBLE, value)
        return counted(value, _resized(value, target), setting, column)
    if old == "number" and new == "logical":
        return fill("({0} <> 0)", target, value)
    if old in ("number", "date", "datetime") and new in ("date", "datetime"):
        if old == "number":
            days = cast(value, types.DOUBLE)  # before day zero, the fraction still counts from midnight
            sql = f"({_DAY_ZERO} + to_milliseconds(CAST((trunc({{0}}) + abs({{0}} % 1)) * {DAY // 1000} AS BIGINT)))"
            value = fill(sql, types.TIMESTAMP, days)
        return cast(value, target)
    raise MError(f"The type {old} cannot be converted to {new}.")


def counted(given: Value, converted: Value, setting: Setting, column: str) -> Value:
    lost = lost_text(given, converted) if setting.context else None
    if not (setting.context and lost):
        return converted
    watched = Watched(setting.step, column, converted.type, "step")
    return setting.context.engine.unconverted.watch(watched, converted, lost)


def by_format(text: Value, pattern: str, culture: str) -> Value:
    """Reads a datetime by one of .NET's custom formats."""
    if culture.lower().startswith(_OTHER_CALENDARS):
        raise MError(f"The calendar of the culture {culture} is not supported.")
    java = ""
    for piece in _FORMAT_PIECE.finditer(pattern):
        if piece[0] in _SAME_IN_JAVA or piece[0] in _IN_JAVA:
            java += _IN_JAVA.get(piece[0], piece[0])
        elif len(pattern) == 1 or piece[0][0] in "dfFghHKmMstyz%":
            raise MError(f"'{piece[0]}' in the format '{pattern}' is not supported.")
        else:
            plain = piece[0][1:] if piece[0][0] == "\\" else piece[0].strip("'\"")
            quoted = "'" + plain.replace("'", "''") + "'"
            java = java[:-1] + quoted[1:] if java.endswith("'") else java + quoted
    return parse_datetime(text, java, 2030, culture)


def _resized(number: Value, target: Type) -> Value:
    sql = "{0}"
    if number.type.kind in types.FRACTIONAL and target.kind in (*types.INTEGRAL, "decimal"):
        sql = f"round_even({{0}}, {target.scale})"
    return fill(f"TRY_CAST({sql} AS {target.sql})", target, number)


def _from_text(text: Value, target: Type, culture: str) -> Value:
    if target == types.BOOLEAN:
        return fill("CASE lower(trim({0})) WHEN 'true' THEN true WHEN 'false' THEN false END", target, text)
    if target.kind in types.DATETIMES:
        text = _in_any_culture(text, _ISO, culture)
        iso, other = casts.convert(text, types.TIMESTAMP), fill(_AMERICAN, types.TIMESTAMP, text)
        is_iso = fill(f"regexp_full_match({{0}}, '{_ISO}')", types.BOOLEAN, text)
        return cast(fill("CASE WHEN {0} THEN {1} ELSE {2} END", types.TIMESTAMP, is_iso, iso, other), target)
    has_point = culture == "en-us" or locale_of(culture).number_symbols["latn"]["decimal"] == "."
    text = text if has_point else _in_any_culture(text, r"\s*[+-]?[0-9]+\s*", culture)
    number = _resized(fill(_NUMBER, types.DOUBLE, text), target)
    if target.kind not in (*types.INTEGRAL, "decimal"):
        return number
    # Digits do not pass through a double, which would round a long id or a large amount.
    digits = _resized(fill(f"TRY_CAST({_BARE} AS {_WIDE.sql})", _WIDE, text), target)
    needs_no_rounding = rf" *[+-]?[0-9]+(\.[0-9]{{0,{target.scale}}}0*)? *"
    sql = (
        f"CASE WHEN regexp_full_match({{0}}, '{needs_no_rounding}') THEN TRY_CAST({{0}} AS {target.sql}) "
        r"WHEN regexp_full_match({0}, ' *[+-]?\$?[0-9][0-9,]*\.?[0-9]* *') THEN {1} ELSE {2} END"
    )
    return fill(sql, target, text, digits, number)


def _in_any_culture(text: Value, pattern: str, culture: str) -> Value:
    """Outside en-US, fails on text whose meaning may depend on the culture."""
    if culture == "en-us":
        return text
    advice = embed(f"' depends on the culture, and {culture} is not supported. Give a Format, or the culture en-US.")
    failure = f"error('The meaning of ''' || {{0}} || {advice})"
    unclear = f"regexp_matches({{0}}, '[0-9]') AND NOT regexp_full_match({{0}}, '{pattern}')"
    return fill(f"CASE WHEN {unclear} THEN {failure} ELSE {{0}} END", types.STRING, text)


def _to_text(value: Value, culture: str) -> Value:
    if value.type.kind in ("boolean", *types.INTEGRAL):
        return cast(value, types.STRING)
    templates = {
        "double": _DOUBLE_AS_TEXT,
        "float": _DOUBLE_AS_TEXT,
        "decimal": r"regexp_replace(regexp_replace(CAST({0} AS VARCHAR), '^(-?)\.', '\10.'), '\.0*$|(\..*?)0+$', '\1')",
        "date": "strftime({0}, '%-m/%-d/%Y')",
        "timestamp": "strftime({0}, '%-m/%-d/%Y %-I:%M:%S %p')",
    }
    if value.type.kind not in templates:
        raise MError(f"Converting the type {m_type(value)} to text is not supported.")
    if culture != "en-us":
        raise MError(f"Writing a {m_type(value)} as text in the culture {culture} is not supported. Give it en-US.")
    return fill(templates[value.type.kind], types.STRING, value)
