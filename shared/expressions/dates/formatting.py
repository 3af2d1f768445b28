""".NET's DateTime.ToString, on a machine whose zone is UTC."""

from datetime import datetime

from shared.expressions.cultures import EN_US, Culture
from shared.expressions.dates.patterns import Token, expand, tokenize
from shared.expressions.dates.timestamp import SECOND, Timestamp


def format_datetime(moment: Timestamp | datetime, pattern: str = "o", culture: Culture = EN_US) -> str:
    stamp = moment if isinstance(moment, Timestamp) else Timestamp.of(moment)
    clock = stamp.clock
    fraction = f"{stamp.ticks % SECOND:07}"
    if pattern == "o":
        return f"{clock.isoformat(timespec='seconds')}.{fraction}{stamp.suffix}"
    pattern, culture = expand(pattern, culture)
    tokens = tokenize(pattern, culture)
    result = ""
    for index, (field, text) in enumerate(tokens):
        width = len(text)
        if not field:
            result += text
        elif field == "f":
            result += fraction[:width]
        elif field == "F":
            digits = fraction[:width].rstrip("0")
            result = result + digits if digits else result.removesuffix(".")
        else:
            result += format_field(clock, stamp.suffix, tokens, index, culture)
    return result


def format_field(clock: datetime, suffix: str, tokens: tuple[Token, ...], index: int, culture: Culture) -> str:
    """The text for one of the tokens, which must be neither literal nor a fraction of a second."""
    field, text = tokens[index]
    if field == "K":
        return suffix
    if field == "M" and len(text) > 2:
        return _month_names(tokens, index, culture)[clock.month - 1]
    return _field(clock, field, len(text), culture)


def _field(clock: datetime, field: str, width: int, culture: Culture) -> str:
    if field == "y":
        return str(clock.year if width > 2 else clock.year % 100).zfill(width)
    if field == "d" and width > 2:
        return (culture.short_days if width == 3 else culture.days)[clock.weekday()]
    if field == "t":
        period = culture.am if clock.hour < 12 else culture.pm
        return period[:1] if width == 1 else period
    if field == "z":
        return ("+0", "+00", "+00:00")[min(width, 3) - 1]
    if field == "g":
        return culture.era
    numbers = (clock.month, clock.day, clock.hour, clock.hour % 12 or 12, clock.minute, clock.second)
    return str(numbers["MdHhms".index(field)]).zfill(min(width, 2))


def _month_names(tokens: tuple[Token, ...], index: int, culture: Culture) -> tuple[str, ...]:
    """A month takes the genitive when the nearest day field on either side is a number."""
    before = [token for token in tokens[:index] if token.field == "d"]
    after = [token for token in tokens[index:] if token.field == "d"]
    short = len(tokens[index].text) == 3
    if any(len(day.text) <= 2 for day in before[-1:] + after[:1]):
        return culture.short_genitive_months if short else culture.genitive_months
    return culture.short_months if short else culture.months
