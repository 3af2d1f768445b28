"""A case's clock, which stands still while activities run and jumps over every wait."""

from datetime import UTC, datetime

from shared.clock import assume_utc
from shared.errors import UsageError


class Clock:
    def __init__(self, now: datetime) -> None:
        self._now = now

    def now(self) -> datetime:
        return self._now

    def skip_to(self, later: datetime) -> None:
        self._now = max(self._now, later)


def moment(text: str, where: str) -> datetime:
    """Parses a time, which is UTC unless it has an offset."""
    try:
        parsed = datetime.fromisoformat(text)
    except ValueError:
        parsed = None
    if parsed is None or not 1971 <= parsed.year <= 2999:
        raise UsageError(f"{where} must be a time such as 2024-01-31T06:00:00Z, from 1971 to 2999, not '{text}'.")
    return assume_utc(parsed).astimezone(UTC)
