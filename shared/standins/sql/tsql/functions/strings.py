"""Functions of text."""

from collections.abc import Callable
from functools import partial

from shared.duck import fail, let
from shared.standins.sql.errors import Unsupported
from shared.standins.sql.tsql import types
from shared.standins.sql.tsql.conversions import convert, folded, implicit, key, typed
from shared.standins.sql.tsql.operators import as_text, length_capped, like_pattern
from shared.standins.sql.tsql.types import BIGINT, INT, NVARCHAR, VARBINARY, VARCHAR, SqlType, Value, common


def _int(value: Value) -> str:
    return implicit(value, BIGINT).sql


def _length(value: Value, name: str) -> str:
    if type(value.literal) is int and value.literal >= 0:
        return value.sql
    error = fail(f"Invalid length parameter passed to the {name} function.")
    return let(_int(value), f"CASE WHEN v < 0 THEN {error} ELSE v END")


def _apply(name: str, value: Value, *arguments: str) -> Value:
    value = as_text(value)
    return Value(f"{name}({', '.join((value.sql, *arguments))})", value.type.sized(value.type.size))


def _grown(sql: str, like: SqlType) -> Value:
    return length_capped(sql, like, 8001 if like.size else 0)


def _trim(name: str, value: Value, characters: Value | None = None) -> Value:
    return _apply(name, value, as_text(characters).sql if characters else "' '")


def _substring(value: Value, start: Value, length: Value | None = None) -> Value:
    length = length or typed(str(2**29), INT)
    if value.type.family == "binary":
        return Value(
            f"unhex({_substring(Value(f'hex({value.sql})', VARCHAR), *_in_digits(start, length)).sql})",
            value.type.sized(value.type.size),
        )
    value = as_text(value)
    parts = f"{{s: {value.sql}, a: {_int(start)}, n: {_length(length, 'SUBSTRING')}}}"
    body = (
        "CASE WHEN v.a + v.n IS NOT NULL THEN substr(v.s, greatest(v.a, 1), greatest(v.n + least(v.a, 1) - 1, 0)) END"
    )
    return Value(let(parts, body), value.type.sized(value.type.size))


def _in_digits(start: Value, length: Value) -> tuple[Value, Value]:
    return Value(f"(2 * {_int(start)} - 1)", BIGINT), Value(f"(2 * {_int(length)})", BIGINT)


def _charindex(needle: Value, value: Value, start: Value | None = None) -> Value:
    kind = common([needle := as_text(needle), value := as_text(value)])
    parts = f"{{n: {folded(needle.sql, kind)}, s: {folded(value.sql, kind)}, a: {_int(start) if start else 1}}}"
    found = "instr(substr(v.s, if(v.a < 1, 1, v.a)), v.n)"
    return typed(let(parts, f"CASE WHEN {found} = 0 OR v.n = '' THEN 0 ELSE {found} + greatest(v.a, 1) - 1 END"), INT)


def _patindex(pattern: Value, value: Value) -> Value:
    kind = common([pattern := as_text(pattern), value := as_text(value)])
    lazy = let(like_pattern(pattern, kind), "if(starts_with(v, '(?s).*'), '(?s)^(.*?)' || v[7:], '^()' || v) || '$'")
    place = "if(NOT regexp_matches({s}, {p}), 0, length(regexp_extract({s}, {p}, 1)) + 1)".format
    subject = folded(value.sql, kind)
    if pattern.literal is not None and "lambda" not in subject:  # inside `let`, it would be compiled for each row
        return typed(place(s=subject, p=lazy), INT)
    return typed(let(f"{{p: {lazy}, s: {subject}}}", place(s="v.s", p="v.p")), INT)


def _replace(value: Value, old: Value, new: Value) -> Value:
    kind = common([value := as_text(value), old := as_text(old), new := as_text(new)])
    flags = "g" if kind.collation.startswith("cs") else "gi"
    # An empty pattern replaces nothing.
    pattern = rf"regexp_replace(regexp_escape({old.sql}), '^$', '\\b\\B')"
    sql = rf"regexp_replace({value.sql}, {pattern}, replace({new.sql}, '\', '\\'), '{flags}')"
    return _grown(sql, kind.sized(value.type.size))


def _stuff(value: Value, start: Value, length: Value, new: Value) -> Value:
    kind = common([value := as_text(value), new := as_text(new)])
    parts = f"{{s: {value.sql}, a: {_int(start)}, n: {_int(length)}, t: coalesce({new.sql}, '')}}"
    body = "if(v.a BETWEEN 1 AND length(v.s) AND v.n >= 0, left(v.s, v.a - 1) || v.t || substr(v.s, v.a + v.n), NULL)"
    return _grown(let(parts, body), kind)


def _concat(name: str, first: Value, second: Value, *others: Value) -> Value:
    values = [first, second, *others]
    parts = [as_text(value) for value in values]
    endless = any(value.type.family == "text" and not value.type.size for value in values)
    size = 8001 if name == "concat_ws" else sum(part.type.size or 41 for part in parts)
    return length_capped(f"{name}({', '.join(part.sql for part in parts)})", common(parts), 0 if endless else size)


def _replicate(value: Value, count: Value) -> Value:
    value = as_text(value)
    return _grown(f"repeat({value.sql}, {let(_int(count), 'if(v < 0, NULL, v)')})", value.type)


def _quotename(value: Value, mark: Value | None = None) -> Value:
    pair = next(
        (pair for pair in ("[]", "''", '""', "()", "<>", "{}", "``") if not mark or mark.literal in list(pair)), None
    )
    if pair is None:
        raise Unsupported("QUOTENAME with this quote character")
    opener, closer = (f"chr({ord(each)})" for each in pair)
    quoted = f"if(length(v) > 128, NULL, {opener} || replace(v, {closer}, repeat({closer}, 2)) || {closer})"
    return Value(let(as_text(value).sql, quoted), NVARCHAR.sized(258))


def _str(value: Value, length: Value | None = None, digits: Value | None = None) -> Value:
    width, places = length.literal if length else 10, digits.literal if digits else 0
    if type(width) is not int or type(places) is not int:
        raise Unsupported("STR with a length that is not a constant")
    forms = [f"printf('%{width}.{count}f', round(v, {count}))" for count in range(places, -1, -1)]
    cases = " ".join(f"WHEN length({form}) = {width} THEN {form}" for form in forms)
    body = f"CASE {cases} WHEN v IS NOT NULL THEN repeat('*', {width}) END"
    return Value(let(implicit(value, types.FLOAT).sql, body), VARCHAR.sized(width))


def _datalength(value: Value) -> Value:
    if value.type.family not in ("text", "binary", "integer", "null"):
        return typed(f"if({value.sql} IS NULL, NULL, {value.type.bytes})", INT)
    return typed(f"octet_length({convert(value, VARBINARY).sql})", INT)


def _translate(value: Value, old: Value, new: Value) -> Value:
    kind = common([value := as_text(value), old := as_text(old), new := as_text(new)])
    sets = "v.a, v.b" if kind.collation.startswith("cs") else "lower(v.a) || upper(v.a), v.b || v.b"
    error = fail(
        "The second and third arguments of the TRANSLATE built-in function must contain an equal number of characters."
    )
    body = f"if(length(v.a) <> length(v.b), {error}, translate(v.s, {sets}))"
    return Value(let(f"{{s: {value.sql}, a: {old.sql}, b: {new.sql}}}", body), kind.sized(value.type.size))


def _parsename(name: Value, place: Value) -> Value:
    parts = rf"""regexp_extract_all({as_text(name).sql} || '.', '(\[(?:[^\]]|\]\])*\]|"[^"]*"|[^.]*)\.', 1)"""
    part = let(f"{{p: {parts}, n: {_int(place)}}}", "if(len(v.p) <= 4 AND v.n > 0, v.p[-v.n], NULL)")
    bare = """CASE v[1] WHEN '[' THEN replace(v[2:-2], ']]', ']') WHEN '"' THEN v[2:-2] ELSE nullif(v, '') END"""
    return Value(let(part, bare), NVARCHAR.sized(128))


def _checksum(compared: Callable[[Value], str], first: Value, *others: Value) -> Value:
    """Equal for equal values, but not the number that SQL Server gives."""
    parts = ", ".join(f"CAST({compared(value)} AS VARCHAR)" for value in (first, *others))
    return typed(f"('0x' || md5(CAST(to_json([{parts}]) AS VARCHAR))[1:8])::BIGINT - 2147483648", INT)


def _code(value: Value) -> Value:
    return typed(f"nullif(unicode({as_text(value).sql}), -1)", INT)


def _character(kind: str, most: int, code: Value) -> Value:
    return Value(let(implicit(code, INT).sql, f"chr(if(v BETWEEN 0 AND {most}, v, NULL))"), SqlType(kind, 1))


def _len(value: Value) -> Value:
    if value.type.family in ("binary", "null"):
        return _datalength(value)
    return typed(f"length(rtrim({as_text(value).sql}, ' '))", INT)


FUNCTIONS: dict[str, Callable[..., Value]] = {
    "LEN": _len,
    "DATALENGTH": _datalength,
    "UPPER": lambda value: _apply("upper", value),
    "LOWER": lambda value: _apply("lower", value),
    "REVERSE": lambda value: _apply("reverse", value),
    "TRIM": partial(_trim, "trim"),
    "LTRIM": partial(_trim, "ltrim"),
    "RTRIM": partial(_trim, "rtrim"),
    "LEFT": lambda value, length: _apply("left", value, _length(length, "LEFT")),
    "RIGHT": lambda value, length: _apply("right", value, _length(length, "RIGHT")),
    "SUBSTRING": _substring,
    "CHARINDEX": _charindex,
    "PATINDEX": _patindex,
    "REPLACE": _replace,
    "STUFF": _stuff,
    "CONCAT": partial(_concat, "concat"),
    "CONCAT_WS": partial(_concat, "concat_ws"),
    "REPLICATE": _replicate,
    "SPACE": lambda count: _replicate(Value("' '", VARCHAR.sized(1)), count),
    "QUOTENAME": _quotename,
    "STR": _str,
    "ASCII": _code,
    "UNICODE": _code,
    "CHAR": partial(_character, "char", 255),
    "NCHAR": partial(_character, "nchar", 65535),
    "TRANSLATE": _translate,
    "PARSENAME": _parsename,
    "CHECKSUM": partial(_checksum, key),
    "BINARY_CHECKSUM": partial(_checksum, lambda value: value.sql),
}
