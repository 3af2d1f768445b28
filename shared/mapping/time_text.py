"""Times that no Arrow type holds, kept as text: `yyyy-MM-dd HH:mm:ss.fffffff`, and ` +hh:mm` for a DateTimeOffset."""

import pyarrow as pa

from shared.definitions.mapping import TypeConversionSettings
from shared.expressions.cultures import EN_US, culture
from shared.expressions.dates import expand, tokenize
from shared.expressions.dates.exact import split_exact
from shared.expressions.dates.parsing import split_datetime
from shared.expressions.dates.timestamp import MINUTE, split_offset
from shared.formats.types import TIME_MARKS
from shared.mapping import times
from shared.mapping.bulk import time_formatting, time_parsing
from shared.mapping.rules import Rules

_DATETIME_FORMAT = "yyyy-MM-dd HH:mm:ss.fffffff"
_IN_UTC = ("u", "r", "R")  # standard formats that show no offset


def invariant_rules(rules: Rules) -> Rules:
    """Rules for this module's text, to which the user's format and culture do not apply."""
    return Rules(TypeConversionSettings(rules.settings.allow_data_truncation))


def datetime_text(ticks: int, rules: Rules) -> str:
    """A DateTime, given in ticks since 1970, as marked text."""
    return times.format_time(ticks, TIME_MARKS["DateTime"], invariant_rules(rules)._replace(format=_DATETIME_FORMAT))


def with_offset(text: str, rules: Rules) -> str:
    """Parses text in the rules' format, and gives the DateTimeOffset as marked text."""
    return _format_with_offset(*_instant_and_offset(text, rules), f"{_DATETIME_FORMAT} zzz", invariant_rules(rules))


def formatted(text: str, mark: str, rules: Rules) -> str:
    """Marked text in the user's format."""
    ticks, minutes = _instant_and_offset(text, invariant_rules(rules))
    pattern = rules.pattern(TIME_MARKS[mark])
    if mark == "DateTime" or pattern in _IN_UTC:
        return times.format_time(ticks, TIME_MARKS[mark], rules._replace(format=pattern))
    return _format_with_offset(ticks, minutes, pattern, rules)


def datetime_texts(ticks: pa.Array) -> pa.Array:
    """`datetime_text` for a column."""
    return time_formatting.format_moments(ticks, _DATETIME_FORMAT, EN_US)


def with_offsets(texts: pa.Array, rules: Rules) -> pa.Array:
    """`with_offset` for a column."""
    ticks, minutes = time_parsing.parse_moments(texts, TIME_MARKS["DateTimeOffset"], rules)
    return time_formatting.format_moments(ticks, f"{_DATETIME_FORMAT} zzz", EN_US, minutes=minutes)


def formatted_column(texts: pa.Array, mark: str, rules: Rules) -> pa.Array:
    """`formatted` for a column."""
    ticks, minutes = time_parsing.parse_moments(texts, TIME_MARKS["DateTimeOffset"], invariant_rules(rules))
    pattern, known = rules.pattern(TIME_MARKS[mark]), culture(rules.culture_name)
    if mark == "DateTime" or pattern in _IN_UTC:
        return time_formatting.format_ticks(ticks, TIME_MARKS[mark], rules)
    return time_formatting.format_moments(ticks, pattern, known, minutes=minutes)


def _instant_and_offset(text: str, rules: Rules) -> tuple[int, int]:
    """UTC ticks, and the offset in minutes."""
    kind = TIME_MARKS["DateTimeOffset"]
    ticks, pattern, known = times.parse_time(text, kind, rules), rules.pattern(kind), culture(rules.culture_name)
    parts = split_exact(text.strip(), pattern, known) if pattern else split_datetime(text.strip(), known)
    zone = dict(parts.pieces).get("z", "")
    if not zone.startswith(("+", "-")):
        return ticks, 0
    hours, minutes = split_offset(zone)
    return ticks, (int(hours) * 60 + int(minutes or 0)) * (-1 if zone[0] == "-" else 1)


def _format_with_offset(ticks: int, minutes: int, pattern: str, rules: Rules) -> str:
    pattern, known = expand(pattern, culture(rules.culture_name))
    local = "''"
    for field, text in tokenize(pattern, known):
        literal = times.offset_text(minutes, text) if field in ("z", "K") else "" if field else text
        local += "".join(f"\\{character}" for character in literal) or text
    return times.format_time(ticks + minutes * MINUTE, TIME_MARKS["DateTime"], rules._replace(format=local))
