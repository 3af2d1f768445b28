"""Parses and formats one date, time or TimeSpan with a .NET format. Values are ticks: 100 ns since 1970."""

import re
from datetime import datetime
from typing import NoReturn

import pyarrow as pa

from shared.expressions.cultures import culture
from shared.expressions.dates import Timestamp, format_datetime, parse_datetime, parse_exact, tokenize
from shared.expressions.dates.timestamp import DAY, HOUR, MINUTE, SECOND
from shared.expressions.errors import ExpressionError
from shared.formats.text import timespan_text
from shared.mapping.rules import ConversionError, Rules

EPOCH = Timestamp.of(datetime(1970, 1, 1)).ticks
TICKS = {"s": SECOND, "ms": SECOND // 1000, "us": 10}
_SPAN = re.compile(r"(?P<sign>-)?(?:(?P<d>\d{1,8})[.:](?=\d+:\d+:)|(?P<D>\d{1,8})\.)?(?P<h>\d\d?):(?P<m>\d\d?)"
                   r"(?::(?P<s>\d\d?)(?:[.,](?P<f>\d{1,7}))?)?", re.ASCII)  # fmt: skip
SPAN_UNITS = {"d": (DAY, 10**8), "h": (HOUR, 24), "m": (MINUTE, 60), "s": (SECOND, 60)}


def to_ticks(count: int, kind: pa.DataType, rules: Rules) -> int:
    if pa.types.is_date(kind):
        return count * (DAY if kind == pa.date32() else TICKS["ms"])
    if kind.unit == "ns" and count % 100:
        rules.check_truncation("part of a microsecond")
    return count // 100 if kind.unit == "ns" else count * TICKS[kind.unit]


def from_ticks(ticks: int, kind: pa.DataType, rules: Rules) -> int:
    if pa.types.is_date(kind):
        if ticks % DAY:
            rules.check_truncation("the time of day")
        return ticks // DAY * (1 if kind == pa.date32() else DAY // TICKS["ms"])
    if (pa.types.is_time(kind) and not 0 <= ticks < DAY) or (kind.unit == "ns" and abs(ticks) * 100 >= 2**63):
        raise ConversionError("it is out of range")
    if kind.unit == "ns":
        return ticks * 100
    if ticks % TICKS[kind.unit]:
        rules.check_truncation("part of a second")
    return ticks // TICKS[kind.unit]


def is_date_or_timestamp(kind: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(kind) or pa.types.is_date(kind))


def _refuse_partial_date() -> NoReturn:
    raise ValueError("it lacks a year, month or day")


def parse_time(text: str, kind: pa.DataType, rules: Rules) -> int:
    text, pattern, known = text.strip(), rules.pattern(kind), culture(rules.culture_name)
    if not is_date_or_timestamp(kind):
        return _parse_span(text, pattern, rules)
    try:
        stamp = parse_exact(text, pattern, known) if pattern else parse_datetime(text, known, _refuse_partial_date)
    except ExpressionError as error:
        expected = f"the format '{pattern}'" if pattern else f"ISO 8601 or the dates of culture {rules.culture_name}"
        reason = str(error).rpartition(": ")[2].partition(". ")[0].rstrip(".")
        raise ConversionError(f"it does not fit {expected} ({reason}); set the column's format or culture") from None
    if stamp.suffix == "+00:00" and not getattr(kind, "tz", None) and not re.search(r"[-+]0+:?0*$", text):
        rules.check_truncation("its offset from UTC")
    return stamp.ticks - EPOCH


def has_period(pattern: str) -> bool:
    """Whether a format for a time or a TimeSpan has AM or PM."""
    return len(pattern) > 1 and any(token.field == "t" for token in tokenize(pattern))


def span_grammar(pattern: str) -> re.Pattern[str]:
    """Its groups are named as in SPAN_UNITS, in either case, and `f` and `sign`."""
    if len(pattern) <= 1:
        return _SPAN
    digits = {"d": "+", "f": "+", "F": "*"}
    parts = (
        rf"(?P<{field.lower()}>\d{digits.get(field, '{1,2}')})" if field else re.escape(written)
        for field, written in tokenize(pattern.replace("H", "h"))
    )
    return re.compile("".join(parts), re.ASCII)


def _parse_span(text: str, pattern: str, rules: Rules) -> int:
    if has_period(pattern):
        try:
            return parse_exact(text, pattern, culture(rules.culture_name)).ticks % DAY
        except ExpressionError:
            raise ConversionError(f"it does not fit the format '{pattern}'") from None
    found = span_grammar(pattern).fullmatch(text)
    values = {name.lower(): value for name, value in found.groupdict().items() if value} if found else {}
    if not found or any(int(values.get(name, 0)) >= limit for name, (_, limit) in SPAN_UNITS.items()):
        raise ConversionError(
            f"it does not fit the format '{pattern or '[d.]hh:mm:ss[.fffffff]'}'; set the column's format"
        )
    ticks = sum(int(values.get(name, 0)) * unit for name, (unit, _) in SPAN_UNITS.items())
    ticks += int(values.get("f", "").ljust(7, "0")[:7])
    return -ticks if "sign" in values else ticks


def format_time(ticks: int, kind: pa.DataType, rules: Rules) -> str:
    pattern, known = rules.pattern(kind), culture(rules.culture_name)
    if is_date_or_timestamp(kind):
        try:
            stamp = Timestamp(EPOCH, "+00:00" if getattr(kind, "tz", None) else "").plus(ticks)
        except ExpressionError:
            raise ConversionError("it is outside the years 1 to 9999") from None
        return format_datetime(stamp, pattern, known)
    if len(pattern) == 1:
        return timespan_text(ticks * 100)
    days, clock = divmod(abs(ticks), DAY)
    tokens = tokenize(pattern)
    if days and not any(token.field == "d" for token in tokens):
        rules.check_truncation("its days")
    twelve = has_period(pattern)

    def part(field: str, text: str) -> str:
        if field == "d":
            return str(days).zfill(len(text))
        return format_datetime(Timestamp(clock), "''" + (text if twelve else text.replace("h", "H")), known)

    return "-" * (ticks < 0) + "".join(part(field, text) if field else text for field, text in tokens)


def offset_text(minutes: int, token: str) -> str:
    """An offset from UTC as `z`, `zz`, `zzz` or `K` writes it."""
    sign, (hours, rest) = "-" if minutes < 0 else "+", divmod(abs(minutes), 60)
    return {"z": f"{sign}{hours}", "zz": f"{sign}{hours:02}"}.get(token, f"{sign}{hours:02}:{rest:02}")
