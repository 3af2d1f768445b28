"""How failed requests are repeated, and the numbers for each kind of service.

This is separate from an activity's own `retry` policy, which starts a new attempt.
"""

import random
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, TypeVar

from shared.errors import HeadraceError
from shared.stopping import stop_signal

T = TypeVar("T")
TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)


class Transient(NamedTuple):
    """A failure that may pass, of a request that is safe to repeat."""

    retry_after: float | None = None  # the least wait, in seconds, that the server asks for
    throttled: bool = False
    connected: bool = True


class RetryPolicy(NamedTuple):
    """Waits, in seconds, grow from `first_wait` by the factor `growth`."""

    tries: int
    first_wait: float
    growth: float = 2
    longest_wait: float = 60
    jitter: float = 0  # the fraction by which a wait may vary, so that parallel requests do not return together
    throttled_wait: float | None = None  # replaces `first_wait` if the server throttles and names no wait
    connect_tries: int | None = None  # replaces `tries` if the server cannot be reached: its address is often wrong

    def wait(self, failure: Transient, earlier_failures: int) -> float:
        first = self.throttled_wait if failure.throttled and failure.retry_after is None else None
        seconds = min((first or self.first_wait) * self.growth**earlier_failures, self.longest_wait)
        return max(seconds * random.uniform(1 - self.jitter, 1 + self.jitter), failure.retry_after or 0)

    def run(self, request: Callable[[], T], diagnose: Callable[[T | Exception], Transient | None]) -> T:
        """Repeats `request` while `diagnose` finds its result or error transient. The last one is returned or raised.

        Once the attempt has been stopped, the wait ends with Stopped and nothing more is sent.
        """
        signal, failures = stop_signal(), 0
        while True:
            signal.check()
            try:
                result = request()
            except Exception as error:
                if not (failure := self._repeatable(diagnose(error), failures)):
                    raise
            else:
                if not (failure := self._repeatable(diagnose(result), failures)):
                    return result
            signal.pause(self.wait(failure, failures))
            failures += 1
            # The heartbeat notices a stop up to two seconds late. If the state store is down too, go by the heartbeat.
            with suppress(HeadraceError):
                signal.confirm()

    def _repeatable(self, failure: Transient | None, earlier_failures: int) -> Transient | None:
        tries = self.connect_tries if failure and not failure.connected else None
        return failure if earlier_failures + 1 < (tries or self.tries) else None


def transient_status(status: int, retry_after: str) -> Transient | None:
    """Diagnoses a storage service's answer. Its Retry-After header counts for at most 30 seconds."""
    if status not in TRANSIENT_STATUSES:
        return None
    return Transient(min(int(retry_after), 30) if retry_after.isdecimal() else None)


OBJECT_STORES = RetryPolicy(tries=8, first_wait=0.05, growth=3, longest_wait=15, jitter=0.3, connect_tries=3)
TABLE_STORAGE = RetryPolicy(tries=7, first_wait=0.1, jitter=0.3, connect_tries=5)
SESSIONS = RetryPolicy(tries=4, first_wait=0.125, growth=4)  # SFTP, FTP, Azure Files and MongoDB
WEB = RetryPolicy(tries=5, first_wait=0.2, throttled_wait=2)
COSMOS = RetryPolicy(tries=60, first_wait=0.01, growth=1.5, longest_wait=5, jitter=0.3)  # a load is often throttled
JOB_CANCELLATION = WEB._replace(tries=3)
SQL_LOGIN = RetryPolicy(tries=8, first_wait=2, longest_wait=15, jitter=0.2)  # a paused database resumes in a minute
