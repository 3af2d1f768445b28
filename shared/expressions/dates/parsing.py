""".NET's DateTime.Parse: ISO 8601, and the looser ways in which people write dates."""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime
from functools import lru_cache

from shared.expressions.cultures import EN_US, Culture
from shared.expressions.dates.timestamp import Parts, Timestamp, full_year
from shared.expressions.errors import ExpressionError, quoted

_LENGTH_LIMIT = 200
_OFFSET = r"[-+](?:\d\d?:\d\d?|\d{1,4})"
# Patterns are compiled on first use, by `re`'s cache, since every command imports this module.
_ISO = (
    r"(?ai)\s*(\d{3,})[-/.](\d\d?)[-/.](\d\d?)"
    rf"(?:(?:\s*T\s*|\s)(\d\d)\s*:\s*(\d\d)(?::(\d\d)(?:[.,](\d+))?)?)?\s*(Z|{_OFFSET})?\s*"
)
_TIME = (
    r"(?:^|(?<=[\s,]))(?P<hour>\d\d?)"
    r"(?:\s*:\s*(?P<minute>\d\d?)(?:\s*:\s*(?P<second>\d\d?)(?:[.,](?P<fraction>\d+))?)?(?![\d:])"
    r"|(?=\s*(?:{periods})(?![a-z])))"
    r"(?:\s*(?P<period>{periods})(?![a-z]))?(?:\s*(?P<zone>z|gmt|{offset})(?![\w/:-]))?"
)
_DATE_TOKEN = r"(\d+)[年月日]?|(?<![a-z])({words})(?![a-z])|(?<=[\w.\s])[/-](?=\s*\w)|[\s,.]|(.)"
# Oracle writes 07.08.09 AM.
_DOTTED_TIME = r"(?<= )(\d\d?)\.(\d\d)\.(\d\d)(?=(?:\.\d+)? ?[ap]m)"


def parse_datetime(
    text: str, culture: Culture = EN_US, now: Callable[[], datetime] = lambda: datetime.now(UTC)
) -> Timestamp:
    """The culture decides the order of day and month. `now` supplies a missing year or date."""
    try:
        return _assemble(split_datetime(text, culture), now)
    except (ValueError, OverflowError) as error:
        reason = error if isinstance(error, ValueError) else "a number is too large"
        message = f"Cannot read {quoted(text)} as a timestamp: {reason}. Write it as '2024-03-05T07:08:09Z'."
        raise ExpressionError(message) from None


def split_datetime(text: str, culture: Culture) -> Parts:
    """Raises ValueError if the text has no known form."""
    if len(text) > _LENGTH_LIMIT:
        raise ValueError("it is too long")
    if iso := re.fullmatch(_ISO, text):
        return Parts([piece for piece in zip("yMdHmsfz", iso.groups(), strict=True) if piece[1]], {})
    return _split_loosely(text.lower(), culture)


def _assemble(parts: Parts, now: Callable[[], datetime]) -> Timestamp:
    written = dict(parts.pieces)
    fraction, zone = written.pop("f", ""), written.pop("z", "")
    values = {field: int(digits) for field, digits in written.items()} | parts.named
    if "M" in values:
        year = full_year(values["yy"]) if "yy" in values else values["y"] if "y" in values else now().year
        day = date(year, values["M"], values.get("d", 1))
    else:
        day = now().date()
    if values.get("weekday", day.weekday()) != day.weekday():
        raise ValueError("the day of the week does not match the date")
    hour = apply_period(values["hour"], bool(values["t"])) if "t" in values else values.get("H", 0)
    stamp = Timestamp.of(datetime(day.year, day.month, day.day, hour, values.get("m", 0), values.get("s", 0)))
    return stamp.plus((int(fraction[:8].ljust(8, "0")) + 5) // 10).in_zone(zone)


@lru_cache(maxsize=64)
def _vocabulary(culture: Culture) -> tuple[dict[str, tuple[str, int]], re.Pattern[str], re.Pattern[str]]:
    """Every word that a date may hold, in the culture or in English, and the patterns for its time and its date."""
    words = {"z": ("zone", 0), "gmt": ("zone", 0)}
    words |= {word.strip().lower(): ("filler", 0) for word in re.findall(r"'([^']*\w[^']*)'", culture.long_date)}
    for source in (EN_US, culture):
        for names in (source.days, source.short_days):
            words |= {name.lower(): ("weekday", number) for number, name in enumerate(names)}
        for names in (source.months, source.short_months, source.genitive_months, source.short_genitive_months):
            words |= {name.lower(): ("M", number) for number, name in enumerate(names, 1)}
    periods = "|".join(re.escape(period.lower()) for period in (culture.am, culture.pm, "am", "pm"))
    choices = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
    time = re.compile(_TIME.format(periods=periods, offset=_OFFSET), re.ASCII)
    return words, time, re.compile(_DATE_TOKEN.format(words=choices), re.ASCII | re.DOTALL)


def _split_loosely(text: str, culture: Culture) -> Parts:
    words, time_pattern, date_token = _vocabulary(culture)
    text = re.sub(_DOTTED_TIME, r"\1:\2:\3", re.sub(r"\s", " ", text))
    time = time_pattern.search(text)
    zone = time["zone"] if time else None
    numbers: list[str] = []
    named: dict[str, int] = {}
    for number, word, other in date_token.findall(time_pattern.sub(" ", text, 1)):
        kind, value = words.get(word, ("filler", 0))
        if other or kind in named or (zone and kind == "zone"):
            raise ValueError("its form is not known")
        if number:
            numbers.append(number)
        elif kind == "zone":
            zone = word
        elif kind != "filler":
            named[kind] = value
    fields = [] if time and not numbers and not named else _date_fields(numbers, "M" in named, culture)
    pieces = list(zip(fields, numbers, strict=True))
    if not time:
        return Parts([*pieces, ("z", zone or "")], named)
    if time["period"]:
        named["t"] = time["period"] in ("pm", culture.pm.lower())
    clock = ("hour" if time["period"] else "H", "m", "s", "f", "z")
    written = (*time.group("hour", "minute", "second", "fraction"), zone)
    before = len(re.findall("[0-9]+", text[: time.start()]))
    pieces[before:before] = [(field, digits) for field, digits in zip(clock, written, strict=True) if digits]
    return Parts(pieces, named)


def apply_period(hour: int, afternoon: bool) -> int:
    if hour > 12 and not afternoon:
        raise ValueError("the hour is not in the morning")
    return hour if hour > 12 else hour % 12 + 12 * afternoon


def _date_fields(numbers: list[str], has_month: bool, culture: Culture) -> list[str]:
    """A number of three or more digits is the year. The culture's date order decides the others."""
    rest = [int(number) for number in numbers if len(number) <= 2]
    if len(numbers) - len(rest) > 1 or len(numbers) + has_month not in (2, 3):
        raise ValueError("it needs a year, a month and a day, with separators between them")
    order = sorted("yMd", key=culture.short_date.find)
    if has_month and len(rest) == 2:
        fields = ["yy", "d"] if order[0] == "y" or rest[0] > 31 else ["d", "yy"]
    elif len(rest) == 3:
        fields = [field.replace("y", "yy") for field in order]
    elif has_month:
        fields = ["d"]
    else:
        month_first = len(rest) == 1 or len(numbers[0]) > 2 or order.index("M") < order.index("d")
        fields = ["M", "d"] if month_first else ["d", "M"]
    return ["y" if len(number) > 2 else fields.pop(0) for number in numbers]
