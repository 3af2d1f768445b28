""".NET's DateTime.ParseExact."""

import re
from datetime import UTC, datetime
from functools import lru_cache

from shared.expressions.cultures import EN_US, Culture
from shared.expressions.dates.parsing import apply_period
from shared.expressions.dates.patterns import Token, expand, tokenize
from shared.expressions.dates.timestamp import Parts, Timestamp, full_year
from shared.expressions.errors import ExpressionError, quoted

_ZONES = {
    "z": r"[-+][0-9]{1,2}",
    "zz": r"[-+][0-9]{2}",
    "zzz": r"[-+][0-9]{1,2}:?[0-9]{2}",
    "K": r"Z|[-+][0-9]{1,2}:?[0-9]{2}|",
}


def parse_exact(text: str, pattern: str, culture: Culture = EN_US) -> Timestamp:
    """Read text that follows the pattern exactly, but for case. A missing year or date is the current one."""
    regex, fields = _compile(pattern, culture)
    try:
        match = regex.fullmatch(text)
        if not match:
            raise ValueError("it does not match")
        values: dict[str, int] = {}
        zone = ""
        for (token, names), written in zip(fields, match.groups(""), strict=True):
            if token.field in "zK":
                zone = written
                continue
            field, value = _read(token, names, written)
            if values.setdefault(field, value) != value:
                raise ValueError("it gives two values for one field")
        return _assemble(values).in_zone(zone)
    except (ValueError, OverflowError, KeyError) as error:
        raise ExpressionError(f"Cannot read {quoted(text)} with the date format {quoted(pattern)}: {error}.") from None


def split_exact(text: str, pattern: str, culture: Culture) -> Parts:
    """Text outside the fields has the field "". Raises ValueError or KeyError unless the text matches."""
    regex, fields = _compile(pattern, culture)
    if not (match := regex.fullmatch(text)):
        raise ValueError("it does not match")
    named: dict[str, int] = {}
    pieces, end = [], 0
    for group, (token, names) in enumerate(fields, 1):
        if not names:
            field = "yy" if token.text in ("y", "yy") else {"F": "f", "K": "z"}.get(token.field, token.field)
            pieces += [("", text[end : match.start(group)]), (field, match[group])]
            end = match.end(group)
        else:
            field, value = _read(token, names, match[group])
            if named.setdefault(field, value) != value:
                raise ValueError("it gives two values for one field")
    return Parts([*pieces, ("", text[end:])], named)


@lru_cache(maxsize=256)
def _compile(pattern: str, culture: Culture) -> tuple[re.Pattern[str], list[tuple[Token, dict[str, int]]]]:
    """A regular expression with one group for each field, and each field's token and names."""
    pattern, culture = expand(pattern, culture)
    regex, fields = "", []
    for token in tokenize(pattern, culture):
        field, width = token.field, len(token.text)
        if not field:
            regex += re.escape(token.text)
            continue
        names = _names(token, culture)
        fields.append((token, names))
        if names:
            group = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
        elif field in "zK":
            group = _ZONES[token.text[:3]]
        elif field == "F":
            regex += "?" if regex.endswith(r"\.") else ""
            group = f"[0-9]{{0,{width}}}"
        elif field == "f" or (field == "y" and width > 1):
            group = f"[0-9]{{{width}}}"
        else:
            group = "[0-9]{1,2}" if width == 1 else "[0-9]{2}"
        # An atomic group, since .NET does not backtrack into a field that it has read.
        regex += f"((?>{group}))"
    return re.compile(regex, re.IGNORECASE), fields


def _names(token: Token, culture: Culture) -> dict[str, int]:
    width = len(token.text)
    lists: list[tuple[str, ...]] = []
    if token.field == "M" and width == 3:
        lists = [culture.short_months, culture.short_genitive_months]
    elif token.field == "M" and width > 3:
        lists = [culture.months, culture.genitive_months]
    elif token.field == "d" and width > 2:
        lists = [culture.short_days if width == 3 else culture.days]
    elif token.field == "t":
        lists = [(culture.am[:1], culture.pm[:1]) if width == 1 else (culture.am, culture.pm)]
    elif token.field == "g":
        lists = [(culture.era,)]
    return {name.lower(): index for names in lists for index, name in enumerate(names)}


def _read(token: Token, names: dict[str, int], written: str) -> tuple[str, int]:
    if names:
        index = names[written.lower()]
        return ("M", index + 1) if token.field == "M" else ("weekday" if token.field == "d" else token.field, index)
    if token.field in "fF":
        return "f", int(written.ljust(7, "0"))
    return token.field, full_year(int(written)) if token.text in ("y", "yy") else int(written)


def _assemble(values: dict[str, int]) -> Timestamp:
    if "y" not in values:
        today = datetime.now(UTC)
        values = {"y": today.year} | ({} if values.keys() & "Md" else {"M": today.month, "d": today.day}) | values
    hour = values.get("H", values.get("h", 0))
    if "h" in values and "H" not in values:
        if hour > 12:
            raise ValueError("'hh' is the 12-hour clock; use 'HH' for hours above 12")
        hour = apply_period(hour, bool(values.get("t")))
    elif "H" in values and values.get("t", hour >= 12) != (hour >= 12):
        raise ValueError("AM or PM does not match the hour")
    clock = datetime(values["y"], values.get("M", 1), values.get("d", 1), hour, values.get("m", 0), values.get("s", 0))
    if values.get("weekday", clock.weekday()) != clock.weekday():
        raise ValueError("the day of the week does not match the date")
    return Timestamp.of(clock).plus(values.get("f", 0))
