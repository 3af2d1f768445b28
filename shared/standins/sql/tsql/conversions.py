"""CAST and CONVERT, implicit or not, and how values compare."""

import re
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from shared.databases.model import DatabaseError
from shared.duck import fail, let, text
from shared.standins.sql.errors import Unsupported
from shared.standins.sql.tsql import times, types
from shared.standins.sql.tsql.types import BIT, INT, NULL, NUMBERS, TIMES, SqlType, Value

# Every date and time type reads such a literal alike, so it needs no general parser.
_PLAIN_TIME = re.compile(r"(19|2\d)\d\d-\d\d-\d\d([ T][01]\d:\d\d:\d\d(\.\d{1,3})?Z?)?")
_COLUMN = re.compile(r'\w+\.(\w+|"[^"]*")')
_PLAIN_TEXT = r"CAST\('[^']*' AS VARCHAR\)|'[^']*'::VARCHAR"
_PLAIN_VALUE = re.compile(
    rf"CAST\(NULL AS \w+\)|CAST\(('?)\d{{1,9}}\1 AS (?:INTEGER|BIGINT)\)|{_PLAIN_TEXT}|left\((?:{_PLAIN_TEXT}), \d+\)"
)
_LONGEST_TEXT = {"bit": 1, "tinyint": 3, "smallint": 6, "int": 11, "bigint": 20}
_WIDTHS = {"bit": 1, "tinyint": 1, "smallint": 2, "int": 4, "bigint": 8}


def typed(sql: str, kind: SqlType) -> Value:
    return Value(f"CAST({sql} AS {kind.stored})", kind)


def from_stored_text(written: str | None, kind: SqlType) -> Value:
    """The value for which DuckDB gave this text."""
    return typed("NULL" if written is None else text(written), kind)


def is_plain(value: Value) -> bool:
    """Whether it is a literal that cannot fail, and so needs no query to evaluate it."""
    return bool(_PLAIN_VALUE.fullmatch(value.sql))


def constant(value: Any) -> Value:
    """SQL for a Python value."""
    if value is None:
        return Value("NULL", NULL)
    if isinstance(value, bytes):
        return Value(f"unhex('{value.hex()}')", types.VARBINARY.sized(len(value)))
    if isinstance(value, datetime) and value.tzinfo:
        return Value(text(value.isoformat(timespec="microseconds")), types.OFFSET)
    if isinstance(value, int) and not isinstance(value, bool) and abs(value) < 2**63:
        return typed(str(value), INT if abs(value) < 2**31 else types.BIGINT)
    if isinstance(value, int | Decimal) and not isinstance(value, bool):
        whole, _, fraction = f"{abs(Decimal(value)) if isinstance(value, int) else value.copy_abs():f}".partition(".")
        precision = max(len(whole.lstrip("0")) + len(fraction), 1)
        if precision > 38:
            raise DatabaseError(f"The number {value} has more than 38 digits.")
        return typed(f"'{Decimal(value):f}'", SqlType("decimal", precision, len(fraction)))
    kinds = {bool: BIT, float: types.FLOAT, datetime: types.DATETIME2, date: types.DATE, time: types.TIME}
    return typed(text(str(value)), kinds.get(type(value), types.NVARCHAR))


def key(value: Value) -> str:
    """SQL for a key that is equal whenever SQL Server counts the values as equal."""
    if value.type == NULL:
        return typed(value.sql, INT).sql
    if value.type.family == "offset":
        return f"CAST({value.sql} AS TIMESTAMPTZ)"
    if value.type.family != "text":
        return value.sql
    trimmed = f"rtrim({value.sql}, ' ')"
    if _COLUMN.fullmatch(value.sql):  # rtrim is slow, and few values need it
        trimmed = f"CASE WHEN suffix({value.sql}, ' ') THEN {trimmed} ELSE {value.sql} END"
    return folded(trimmed, value.type)


def folded(sql: str, kind: SqlType) -> str:
    sql = f"strip_accents({sql})" if kind.collation.endswith("_ai") else sql
    return sql if kind.collation.startswith("cs") else f"lower({sql})"


def sort_key(value: Value) -> str:
    if value.type.family == "guid":  # the last group counts most, and the first three are read backwards
        order = (25, 27, 29, 31, 33, 35, 20, 22, 17, 15, 12, 10, 7, 5, 3, 1)
        return let(f"CAST({value.sql} AS VARCHAR)", " || ".join(f"substr(v, {start}, 2)" for start in order))
    return f"icu_sort_key({key(value)}, 'en')" if value.type.family == "text" else key(value)


def implicit(value: Value, to: SqlType) -> Value:
    """Converts an operand. Text keeps its length and padding."""
    if to.family in ("text", "binary") and value.type.family == to.family:
        return Value(value.sql, to)
    if value.type.family in TIMES and to.family in NUMBERS:
        raise DatabaseError(f"Implicit conversion from {value.type.name} to {to.name} is not allowed. Use CONVERT.")
    return convert(value, to)


def assign(value: Value, to: SqlType, place: str) -> Value:
    """Converts for storing in a column, which rejects a value that CAST would truncate."""
    if to.family in ("text", "binary") and to.size:
        value = implicit(value, to.sized(0)) if value.type.family != to.family else value
        if not 0 < value.type.size <= to.size:
            length = "length(rtrim(v, ' '))" if to.family == "text" else "octet_length(v)"
            error = fail(f"String or binary data would be truncated in {place}.")
            checked = Value(let(value.sql, f"CASE WHEN {length} > {to.size} THEN {error} ELSE v END"), value.type)
            if to.name in ("varchar", "nvarchar") and _COLUMN.fullmatch(value.sql):  # counting bytes is quick
                return Value(f"if(strlen({value.sql}) <= {to.size}, {value.sql}, {convert(checked, to).sql})", to)
            value = checked
        return convert(value, to)
    return implicit(value, to)


def convert(value: Value, to: SqlType, style: int | None = None, lenient: bool = False) -> Value:
    """`lenient` gives NULL in place of an error."""
    source = value.type
    if source == to and (style is None or to.family == "text"):
        return Value(value.sql, to)
    if source == NULL or to == NULL:
        return typed("NULL", to)
    if "opaque" in (source.family, to.family):
        if "binary" not in (source.family, to.family):
            raise Unsupported(f"a conversion from {source.name} to {to.name}")
        return Value(value.sql, to)
    if to == types.VARIANT and source.family in (*TIMES, "float"):  # the default styles would lose digits
        return Value(times.render(value, 121) if source.family in TIMES else f"CAST({value.sql} AS VARCHAR)", to)
    if to.family == "text":
        return Value(_fit_text(_to_text(value, to, style), source, to, lenient), to)
    if to.family == "binary":
        return Value(_to_binary(value, to, style), to)
    if (
        to.family in TIMES
        and not (lenient or style or times.is_day_first())
        and _PLAIN_TIME.fullmatch(str(value.literal))
    ):
        return Value(times.from_local(f"CAST({value.sql} AS TIMESTAMP)", to), to)
    if source.family == "text":
        attempt = _from_text(to, style)
        if not lenient:
            error = fail(f"Conversion failed when converting the {source.name} value '", "v", f"' to {to.name}.")
            attempt = f"CASE WHEN v IS NOT NULL THEN coalesce({attempt}, {error}) END"
        return typed(let(value.sql, attempt), to)
    cast = "TRY_CAST" if lenient else "CAST"
    if source.family in NUMBERS and to.family in NUMBERS:
        cut = to.family == "integer" and (source.name == "decimal" or source.family == "float")
        sql = f"({value.sql} <> 0)" if to == BIT else f"trunc({value.sql})" if cut else value.sql
        return Value(f"{cast}({sql} AS {to.stored})", to)
    if source.family == "binary" and to.family == "integer":
        width = _WIDTHS[to.name]
        bits = f"unhex(right(repeat('00', {width}) || hex({value.sql}), {2 * width}))"
        return typed(f"CAST({bits} AS BIT)", to)
    if source.family in TIMES or to.family in TIMES:
        return Value(f"{cast}({times.convert(value, to)} AS {to.stored})", to)
    if source.family == "binary" and to.family == "guid":
        order = (7, 5, 3, 1, 11, 9, 15, 13, *range(17, 32, 2))
        digits = " || ".join(f"substr(v, {start}, 2)" for start in order)
        return typed(let(f"rpad(hex({value.sql}), 32, '0')", digits), to)
    raise Unsupported(f"a conversion from {source.name} to {to.name}")


def _from_text(to: SqlType, style: int | None) -> str:
    """SQL that parses the text `v`, or gives NULL."""
    if to.family in TIMES:
        return times.parse(to, style)
    if to.family == "guid":
        return r"TRY_CAST(regexp_extract(v, '^\{?([0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){4}[0-9a-fA-F]{8})', 1) AS UUID)"
    number = r"[+-]?(\d+\.?\d*|\.\d+)"
    pattern = {"decimal": number, "float": number + r"([eE][+-]?\d+)?"}.get(to.family, r"[+-]?\d+")
    written = "regexp_replace(trim(v), '[$,]', '', 'g')" if to.name.endswith("money") else "trim(v)"
    read = f"TRY_CAST({written} AS DOUBLE) <> 0" if to == BIT else f"TRY_CAST({written} AS {to.stored})"
    cases = f"WHEN regexp_full_match({written}, '{pattern}') THEN {read}"
    if to == BIT:
        cases += " WHEN lower(trim(v)) IN ('true', 'false') THEN lower(trim(v)) = 'true'"
    return f"CASE {cases} {'' if to.name == 'decimal' else f'WHEN length(trim(v)) = 0 THEN CAST(0 AS {to.stored})'} END"


def _to_text(value: Value, to: SqlType, style: int | None) -> str:
    sql, source = value.sql, value.type
    if source.family in TIMES:
        return times.render(value, style)
    if source.family == "binary":
        if style in (1, 2):
            return f"('{'0x' * (style == 1)}' || hex({sql}))"
        if to.unicode:
            units = f"regexp_extract_all(hex({sql}), '....')"
            return f"array_to_string(list_transform({units}, lambda u: chr(('0x' || u[3:4] || u[1:2])::INTEGER)), '')"
        return f"decode({sql})"
    if source.name.endswith("money"):
        if style == 1:
            return f"format('{{:,.2f}}', round({sql}, 2))"
        sql = sql if style in (2, 126) else f"CAST({sql} AS DECIMAL(19,2))"
    if source.family == "decimal":
        return rf"regexp_replace(CAST({sql} AS VARCHAR), '^(-?)\.', '\10.')"
    if source.family == "float":
        if not (form := {0: "%.6g", 1: "%.7e", 2: "%.15e", 3: "%.16e"}.get(style or 0)):
            raise Unsupported(f"a conversion of float with style {style}")
        return rf"regexp_replace(printf('{form}', {sql}), 'e([+-])(\d\d)$', 'e\10\2')"
    if source.family == "guid":
        return f"upper(CAST({sql} AS VARCHAR))"
    return sql if source.family == "text" else f"CAST(CAST({sql} AS BIGINT) AS VARCHAR)"


def _fit_text(sql: str, source: SqlType, to: SqlType, lenient: bool) -> str:
    if to.name in ("varchar", "nvarchar") and to.size >= _LONGEST_TEXT.get(source.name, to.size + 1):
        return sql  # a check that cannot fail would only take DuckDB time to plan
    if to.size and source.family in (*NUMBERS, "guid"):
        error = fail(f"Arithmetic overflow error converting {source.name} to {to}.")
        starred = source.name in ("tinyint", "smallint", "int") and not to.unicode
        excess = "'*'" if starred else "NULL" if lenient else error
        sql = let(sql, f"CASE WHEN length(v) > {to.size} THEN {excess} ELSE v END")
    if to.size and to.name in ("char", "nchar"):
        return f"{'lpad' if source.name.endswith('money') else 'rpad'}({sql}, {to.size}, ' ')"
    return f"left({sql}, {to.size})" if to.size else sql


def _to_binary(value: Value, to: SqlType, style: int | None) -> str:
    source, fixed = value.type, to.name == "binary"
    if source.name in _WIDTHS:
        digits = f"right(lpad(hex(CAST({value.sql} AS BIGINT)), 16, '0'), {2 * _WIDTHS[source.name]})"
        digits = f"repeat('00', {to.size}) || {digits}" if fixed else digits
        return f"unhex(right({digits}, {2 * to.size or 16}))"
    if source.family == "binary":
        digits = f"hex({value.sql})"
    elif source.family == "guid":  # its first three groups are stored backwards
        order = (7, 5, 3, 1, 12, 10, 17, 15, 20, 22, 25, 27, 29, 31, 33, 35)
        digits = let(f"CAST({value.sql} AS VARCHAR)", " || ".join(f"substr(v, {start}, 2)" for start in order))
    elif source.family != "text":
        raise Unsupported(f"a conversion from {source.name} to binary")
    elif style in (1, 2):
        digits = f"substr({value.sql}, {3 if style == 1 else 1})"
    else:
        # ASCII is quick: each character is its own byte, and a zero after it in UTF-16.
        spread = "array_to_string(string_split(v, ''), chr(0)) || repeat(chr(0), sign(strlen(v)))"
        plain, other = (spread, _utf16("v")) if source.unicode else ("v", _code_page("v"))
        digits = let(value.sql, f"if(strlen(v) = length(v), hex({plain}), {other})")
    if to.size:
        digits = f"rpad({digits}, {2 * to.size}, '0')" if fixed else f"left({digits}, {2 * to.size})"
    return f"unhex({digits})"


def _code_page(sql: str) -> str:
    """The hexadecimal digits of text in code page 1252."""
    high = bytes(range(128, 160)).decode("cp1252", "replace")
    code = f"CASE WHEN unicode(c) < 256 THEN unicode(c) ELSE coalesce(nullif(instr('{high}', c), 0) + 127, 63) END"
    return f"array_to_string(list_transform(regexp_extract_all({sql}, '(?s).'), lambda c: printf('%02X', {code})), '')"


def _utf16(sql: str) -> str:
    """The hexadecimal digits of text in UTF-16LE."""
    unit = "printf('%02X%02X', ({0}) % 256, ({0}) // 256)".format
    pair = f"{unit('55232 + unicode(c) // 1024')} || {unit('56320 + unicode(c) % 1024')}"
    digits = f"CASE WHEN unicode(c) < 65536 THEN {unit('unicode(c)')} ELSE {pair} END"
    return f"array_to_string(list_transform(regexp_extract_all({sql}, '(?s).'), lambda c: {digits}), '')"
