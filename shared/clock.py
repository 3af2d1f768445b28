"""The time, without the system clock's passing jumps.

A clock that is wrong for a few seconds would end waits, time activities out and run windows that are still to come.
So after a jump, time goes on as it was until the system clock has kept to its new course for a while.
"""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from threading import Lock

# A smaller change is followed at once.
_JUMP = timedelta(minutes=1)
_BELIEVED_AFTER = timedelta(minutes=2)
_UPTIME_CLOCK = getattr(time, "CLOCK_BOOTTIME", getattr(time, "CLOCK_MONOTONIC", None))


def assume_utc(moment: datetime) -> datetime:
    """A time that has a zone keeps it."""
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _uptime() -> timedelta:
    """Nobody can set it. It includes the time that the machine was asleep."""
    return timedelta(0, time.monotonic() if _UPTIME_CLOCK is None else time.clock_gettime(_UPTIME_CLOCK))


class SteadyClock:
    """A clock's course is its `origin`: the time that it shows, less the uptime. Only a jump changes that."""

    def __init__(
        self, system: Callable[[], datetime] = lambda: datetime.now(UTC), uptime: Callable[[], timedelta] = _uptime
    ) -> None:
        self._system, self._uptime, self._lock = system, uptime, Lock()
        self._started = uptime()
        self._origin = self._first_origin = system() - self._started
        # The origin after a jump that is not believed yet, and the uptime at which it was first seen.
        self._jump: tuple[datetime, timedelta] | None = None

    def now(self) -> datetime:
        with self._lock:
            now, uptime = self._system(), self._uptime()
            origin = now - uptime
            if abs(origin - self._origin) > _JUMP and not self._is_believed(origin, uptime):
                return self._origin + uptime
            self._origin, self._jump = origin, None
            return now

    def _is_believed(self, origin: datetime, uptime: timedelta) -> bool:
        # A process may have started while the clock was ahead, so at first the earlier time is the safer one.
        if uptime - self._started < _BELIEVED_AFTER and origin < self._first_origin + _JUMP:
            return True
        if self._jump is None or abs(origin - self._jump[0]) > _JUMP:
            self._jump = origin, uptime
        return uptime - self._jump[1] >= _BELIEVED_AFTER


now = SteadyClock().now
