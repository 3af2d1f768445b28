"""Threads for durable tasks."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from threading import Condition, Thread, current_thread

# Jobs that only wait cost little but a thread each, so there may be this many for each job that may work.
_WAITING_PER_WORKING = 8
# The pool that runs the current job, if any does.
current_pool: ContextVar["Workers | None"] = ContextVar("pool", default=None)
# Set by a host that can do without the current task's thread. Another thread may call it with the task's result.
early_answer: ContextVar[Callable[[bytes], None] | None] = ContextVar("early_answer", default=None)


class Workers:
    """Runs jobs in order, `most` at a time. Unlike the standard pool's, its threads do not hold up the exit."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._jobs: deque[Callable[[], None]] = deque()
        self._changed = Condition()
        self._threads = self._running = self._waiting = 0
        self._is_closed = False
        self._left_behind: set[Thread] = set()

    def submit(self, job: Callable[[], None]) -> None:
        with self._changed:
            self._jobs.append(job)
            self._wake_one()

    @contextmanager
    def stepped_aside(self) -> Iterator[None]:
        """Lets another job run in place of one that only waits during the block."""
        with self._changed:
            self._waiting += 1
            self._wake_one()
        try:
            yield
        finally:
            with self._changed:
                self._waiting -= 1

    def leave_behind(self, thread: Thread) -> None:
        """Gives the place of a thread that is still in its job to another. The thread ends when that job does."""
        with self._changed:
            self._left_behind.add(thread)
            self._threads, self._running = self._threads - 1, self._running - 1
            self._wake_one()

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def _may_start(self) -> int:
        """How many of the queued jobs may start now."""
        room = self._most + min(self._waiting, self._most * _WAITING_PER_WORKING) - self._running
        return max(0, min(room, len(self._jobs)))

    def _wake_one(self) -> None:
        if self._may_start() > self._threads - self._running:
            self._threads += 1
            Thread(target=self._work, name="headrace-task", daemon=True).start()
        else:
            self._changed.notify()

    def _work(self) -> None:
        current_pool.set(self)
        thread = current_thread()
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._may_start() or self._is_closed)
                if not self._may_start():
                    return
                job = self._jobs.popleft()
                self._running += 1
            copy_context().run(job)
            with self._changed:
                if thread in self._left_behind:
                    self._left_behind.remove(thread)
                    return
                self._running -= 1
