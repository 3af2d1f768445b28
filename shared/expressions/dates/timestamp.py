""".NET's DateTime: precise to 100 ns, and keeping the zone suffix that it was written with."""

from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from shared.expressions.errors import ExpressionError

SECOND = 10_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_MICROSECOND = timedelta(microseconds=1)
_TICKS = range(datetime.max.toordinal() * DAY)
_OUT_OF_RANGE = "The time is outside the years 1 to 9999."

Suffix = Literal["", "Z", "+00:00"]


class Timestamp(NamedTuple):
    """`ticks` counts 100 ns from the year 1. A time written with an offset is moved to UTC and ends in +00:00."""

    ticks: int
    suffix: Suffix = ""

    @classmethod
    def of(cls, moment: datetime) -> "Timestamp":
        """An aware datetime becomes UTC; a naive one has no zone."""
        offset = moment.utcoffset()
        ticks = (moment.replace(tzinfo=None) - datetime.min) // _MICROSECOND * 10
        return cls(ticks) if offset is None else cls(ticks, "Z").plus(-(offset // _MICROSECOND) * 10)

    @classmethod
    def nearest(cls, ticks: int, suffix: Suffix = "") -> "Timestamp":
        """Clamps to the years 1 to 9999, as .NET's time zone conversions do."""
        return cls(min(max(ticks, 0), _TICKS[-1]), suffix)

    @property
    def clock(self) -> datetime:
        """As a naive datetime, truncated to microseconds."""
        return datetime.min + timedelta(microseconds=self.ticks // 10)

    def plus(self, ticks: int) -> "Timestamp":
        if self.ticks + ticks not in _TICKS:
            raise ExpressionError(_OUT_OF_RANGE)
        return Timestamp(self.ticks + ticks, self.suffix)

    def plus_months(self, months: int) -> "Timestamp":
        """A day that the new month lacks becomes its last."""
        from calendar import monthrange

        clock = self.clock
        year, month = divmod(clock.year * 12 + clock.month - 1 + months, 12)
        if not 1 <= year <= 9999:
            raise ExpressionError(_OUT_OF_RANGE)
        moved = clock.replace(year, month + 1, min(clock.day, monthrange(year, month + 1)[1]))
        return self.plus((moved - clock).days * DAY)

    def in_zone(self, written: str) -> "Timestamp":
        """Apply the zone that followed the time in text: nothing, Z, GMT or an offset. ValueError for a bad offset."""
        if not written:
            return self
        if written[0] not in "+-":
            return Timestamp(self.ticks, "Z")
        hours, minutes = split_offset(written)
        offset = int(hours) * HOUR + int(minutes or 0) * MINUTE
        if int(minutes or 0) > 59 or offset > 14 * HOUR:
            raise ValueError("the offset is out of range")
        return Timestamp(self.ticks, "+00:00").plus(offset if written[0] == "-" else -offset)


class Parts(NamedTuple):
    """A written date, taken apart but not yet checked.

    `pieces` has all its digits, in the order written, each with its field: a pattern's letter, `yy` for a year without
    a century, `hour` for one on either clock, and `z` for the zone, which may be a word. `named` has what words gave.
    """

    pieces: list[tuple[str, str]]
    named: dict[str, int]


def split_offset(written: str) -> tuple[str, str]:
    """The digits of the hours and of the minutes in an offset such as `+5`, `-0530` or `+05:30`."""
    hours, _, minutes = written[1:].partition(":")
    return (hours[:-2], hours[-2:]) if not minutes and len(hours) > 2 else (hours, minutes)


def full_year(two_digits: int) -> int:
    return two_digits + (2000 if two_digits < 50 else 1900)
