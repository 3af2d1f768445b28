"""When a version 1 dataset has its slices, and what makes one ready."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from msgspec import field

from shared.definitions.settings import Json, Settings, parse_timespan
from shared.errors import UsageError

_YEAR_ONE = datetime(1, 1, 1, tzinfo=UTC)
_MINUTES = {"Minute": 1, "Hour": 60, "Day": 24 * 60, "Week": 7 * 24 * 60}
_TICKS_A_SECOND = 10**7


def span(text: Any) -> timedelta:
    """As .NET reads it, so that 24:00:00 is 24 days."""
    found = re.fullmatch(r"(\d+):(\d+):(\d+)", str(text))
    if found and int(found[1]) > 23:
        return timedelta(days=int(found[1]), hours=int(found[2]), minutes=int(found[3]))
    try:
        return parse_timespan(str(text or "00:00:00"))
    except ValueError:
        raise UsageError(f"'{text}' is not a time span such as 1.00:30:00.") from None


class Availability(Settings):
    frequency: Literal["Minute", "Hour", "Day", "Week", "Month"]
    interval: int
    anchor_date_time: datetime = _YEAR_ONE
    offset: str = ""
    style: Literal["EndOfInterval", "StartOfInterval"] = "EndOfInterval"

    def __post_init__(self) -> None:
        if self.interval < 1:
            raise UsageError("The interval of an availability must be 1 or more.")

    @property
    def grid(self) -> tuple[bool, int, int, timedelta]:
        """Equal where the slices are the same: whether it counts in months, the size, a slice's start, and the offset.

        The size and the start are in months, or else in seconds, from the year 1.
        """
        anchor, offset = self.anchor_date_time.astimezone(UTC), span(self.offset)
        if self.frequency == "Month":
            return True, self.interval, (anchor.year * 12 + anchor.month - 13) % self.interval, offset
        size = _MINUTES[self.frequency] * 60 * self.interval
        # The parts of the anchor that are finer than the frequency are dropped.
        unit = timedelta(minutes=_MINUTES["Day" if self.frequency == "Week" else self.frequency])
        first = (anchor - _YEAR_ONE) // unit * unit + offset
        return False, size, int(first.total_seconds()) % size, timedelta()

    def windows_from(self, moment: datetime) -> Json:
        """The settings of a tumbling window trigger whose first window is the slice that holds the moment."""
        in_months, size, first, offset = self.grid
        if in_months:
            shifted = moment.astimezone(UTC) - offset
            months = (shifted.year * 12 + shifted.month - 13 - first) // size * size + first
            start, frequency, interval = _YEAR_ONE.replace(months // 12 + 1, months % 12 + 1) + offset, "Month", size
        else:
            seconds = ((moment - _YEAR_ONE) // timedelta(seconds=1) - first) // size * size + first
            start = _YEAR_ONE + timedelta(seconds=seconds)
            frequency, interval = ("Minute", size // 60) if size % 3600 else ("Hour", size // 3600)
        return {"frequency": frequency, "interval": interval, "startTime": start.isoformat()}

    def number_at(self, moment: str) -> str:
        """An expression for the number of the slice that holds a time, which is an expression too."""
        in_months, size, first, offset = self.grid
        if not in_months:
            return f"div(sub(ticks({moment}), {first * _TICKS_A_SECOND}), {size * _TICKS_A_SECOND})"
        shifted = f"addSeconds({moment}, {-int(offset.total_seconds())})"
        year, month = (f"int(formatDateTime({shifted}, '{part}'))" for part in ("yyyy", "MM"))
        return f"div(sub(add(mul({year}, 12), {month}), {13 + first}), {size})"

    def start_of(self, number: str) -> str:
        """An expression for the start of the slice of that number."""
        in_months, size, first, offset = self.grid
        unit = "Month" if in_months else "Second"
        start = f"addToTime('0001-01-01T00:00:00Z', add(mul({number}, {size}), {first}), '{unit}')"
        return f"addSeconds({start}, {int(offset.total_seconds())})" if offset else start


class ExternalData(Settings):
    data_delay: str = ""
    retry_interval: str = "00:01:00"
    retry_timeout: str = ""
    maximum_retry: int = 3


class Minimums(Settings):
    minimum_size_mb: float = field(default=0, name="minimumSizeMB")
    minimum_rows: int = 0


class DatasetPolicy(Settings):
    accepted = ("executionPriorityOrder",)  # only an activity's has an effect
    external_data: ExternalData = field(default_factory=ExternalData)
    validation: Minimums = field(default_factory=Minimums)


class SlicedDataset(Settings):
    availability: Availability
    policy: DatasetPolicy = field(default_factory=DatasetPolicy)
