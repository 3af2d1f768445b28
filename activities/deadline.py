"""A call's timeout, which counts only the time that the call could work."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from datetime import datetime, timedelta
from queue import Empty, SimpleQueue
from threading import Lock
from time import monotonic

import msgspec
from msgspec.structs import replace

from shared import threads
from shared.heartbeat import heartbeat
from shared.runs.messages import GRACE, Reply, Step, stopped
from shared.workers import current_pool, early_answer

# A call that only cleans up has this many seconds.
_SECONDS_TO_CLEAN_UP = 60
_POLL = 0.25


class Deadline:
    """Make it when the call gets its thread: the time since the orchestrator sent it was spent in a queue."""

    def __init__(self, clock: Callable[[], datetime], step: Step, grace: float = 0) -> None:
        self._grace = grace or GRACE
        self._clock, self._step, self._pool = clock, step, current_pool.get()
        self._lock = Lock()
        self._waited = max(timedelta(), clock() - step.now)
        self._waiting_threads, self._waiting_since = 0, step.now
        self._give_up_at = monotonic() + _SECONDS_TO_CLEAN_UP if step.abort else None

    @property
    def waited(self) -> timedelta:
        with self._lock:
            return self._waited + (self._clock() - self._waiting_since if self._waiting_threads else timedelta())

    @property
    def has_passed(self) -> bool:
        return self._clock() >= self._step.deadline_after(self.waited)

    @property
    def is_paused(self) -> bool:
        return self._waiting_threads > 0

    @property
    def is_giving_up(self) -> bool:
        return self._give_up_at is not None

    @contextmanager
    def paused(self) -> Iterator[None]:
        with self._lock:
            self._waiting_threads += 1
            if is_first := self._waiting_threads == 1:
                self._waiting_since = self._clock()
        try:
            with self._pool.stepped_aside() if self._pool and is_first else nullcontext():
                yield
        finally:
            with self._lock:
                self._waiting_threads -= 1
                if not self._waiting_threads:
                    self._waited += self._clock() - self._waiting_since

    def give_up_soon(self) -> None:
        """The call should end now. It has a few seconds to say whether it had committed."""
        self._give_up_at = self._give_up_at or monotonic() + self._grace

    def answer(self, work: Callable[[], Reply]) -> Reply:
        """Runs `work`, and leaves it behind if it ignores the stop signal.

        So whatever a driver is stuck in, it holds none of the host's threads. It can no longer commit.
        """
        answer_early = early_answer.get()
        outcome = self._on_this_thread(work, answer_early) if answer_early else self._on_own_thread(work)
        if not outcome.is_left_behind:
            outcome.waited = self.waited.total_seconds()
        return outcome

    def _on_this_thread(self, work: Callable[[], Reply], answer_early: Callable[[bytes], None]) -> Reply:
        """Handing over to another thread and back costs a tenth as much as a small activity."""
        given: list[Reply] = []

        def watch() -> None:
            if not given and (reply := self._reply_if_stuck()):
                given.append(reply)
                answer_early(msgspec.json.encode(reply))

        with heartbeat(watch, min(self._grace, 1), lambda: _POLL):
            outcome = work()
        return given[0] if given else outcome

    def _on_own_thread(self, work: Callable[[], Reply]) -> Reply:
        outcomes = SimpleQueue[Reply | BaseException]()

        def run() -> None:
            try:
                outcomes.put(work())
            except BaseException as error:
                outcomes.put(error)

        threads.start(run)
        while True:
            with suppress(Empty):
                outcome = outcomes.get(timeout=_POLL)
                break
            if reply := self._reply_if_stuck():
                return reply
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    def _reply_if_stuck(self) -> Reply | None:
        if self.has_passed:
            self.give_up_soon()
        if self._give_up_at and monotonic() >= self._give_up_at:
            return replace(self._step.abort or stopped(timed_out=self.has_passed), is_left_behind=True)
        return None
