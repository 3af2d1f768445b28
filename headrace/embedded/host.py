"""Runs orchestrations as generators on one thread. Each event is journalled before its orchestration gets it."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from functools import partial
from heapq import heappop, heappush
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from headrace.embedded.journal import Event, Instance, Journal
from orchestrators.host import Handle, Orchestrator, TaskFailed
from shared.errors import WrongKey
from shared.runs.runtime import Condition
from shared.workers import Workers, early_answer

log = logging.getLogger("headrace.host")
# How often signals from other processes are looked for, in seconds.
_POLL = 0.1
_THREADS = 64


class _Task(NamedTuple):
    instance_id: str
    handle: int
    name: str
    payload: bytes
    is_resumed: bool


class _Orchestration:
    """A running orchestration, and the Host that it sees. Handles are numbered in order, so a replay gets the same."""

    replays = False

    def __init__(self, instance: Instance, orchestrator: Orchestrator) -> None:
        self.instance = instance
        self.instance_id = instance.id
        self.requests: dict[int, tuple[Any, ...]] = {}
        self.listening: int | None = None
        self.result: bytes | TaskFailed | None = None
        self._time = datetime.fromisoformat(instance.started)
        # The latest time that it has seen, and the times of its timers.
        self._latest = self._time
        self._timers: dict[Handle, datetime] = {}
        self._handles = 0
        self._generator = orchestrator(self, instance.input)
        self._send(None)

    def receive(self, event: Event) -> None:
        self._time = datetime.fromisoformat(event.at)
        self._latest = max(self._latest, self._time, self._timers.pop(event.handle, self._time))
        self.requests.pop(event.handle, None)
        self._send((event.handle, TaskFailed(event.value.decode()) if event.failed else event.value))

    def due(self, timer: Handle, now: datetime) -> datetime:
        """If it has seen a clock that was ahead, its timers still wait only as long as it meant them to."""
        return self._timers[timer] - max(timedelta(), self._latest - now)

    def now(self) -> datetime:
        return self._time

    def task(self, name: str, payload: bytes) -> Handle:
        return self._request("task", name, payload)

    def child(self, orchestrator: str, instance_id: str, payload: bytes) -> Handle:
        return self._request("child", orchestrator, instance_id, payload)

    def timer(self, at: datetime) -> Handle:
        handle = self._request("timer", at)
        self._timers[handle] = at
        return handle

    def signal(self) -> Handle:
        self._handles += 1
        self.listening = self._handles
        return self.listening

    def withdraw(self, handle: Handle) -> None:
        """Only an instance that is finishing withdraws anything, and its timers are then ignored."""

    def _request(self, *action: Any) -> int:
        self._handles += 1
        self.requests[self._handles] = action
        return self._handles

    def _send(self, message: Any) -> None:
        try:
            self._generator.send(message)
        except StopIteration as stop:
            self.result = stop.value
        except Exception as error:
            log.exception("The orchestration %s hit a fault", self.instance_id)
            self.result = TaskFailed(f"{type(error).__name__}: {error}")


class EmbeddedHost:
    """`perform` gets a task's name and payload, and whether a process that has ended may have begun it.

    `skip_to`, if given, is called to move the clock on whenever only timers are left to wait for.
    """

    def __init__(
        self,
        journal: Journal,
        orchestrators: Mapping[str, Orchestrator],
        perform: Callable[[str, bytes, bool], bytes],
        clock: Callable[[], datetime],
        skip_to: Callable[[datetime], None] | None = None,
    ) -> None:
        self._journal = journal
        self._orchestrators = orchestrators
        self._perform = perform
        self._clock = clock
        self._skip_to = skip_to
        self._live: dict[str, _Orchestration] = {}
        self._timers: list[tuple[datetime, str, int]] = []
        self._workers: defaultdict[str, Workers] = defaultdict(partial(Workers, _THREADS))
        self._last_reading = clock()
        self._tasks_running = 0
        self._inbox: SimpleQueue[Callable[[], None] | Event | None] = SimpleQueue()
        self._changed = threading.Condition()
        self._unfinished: set[str] = set()
        # The tasks that have begun and whose results are not journalled yet, by instance and handle.
        self._running: dict[tuple[str, int], _Task] = {}
        # The name of the tasks that may not begin, and those that wait for that reason.
        self._held_name = ""
        self._held: list[_Task] = []
        # What stopped the host, such as a full disk. Its instances can be resumed.
        self.fault: Exception | None = None
        # Why a task last could not finish. Its orchestration will call it again.
        self.last_task_error = ""
        # Called with the id of an orchestration that raised an error, and the error.
        self.on_crash: Callable[[str, str], None] = lambda *_: None
        self._thread = threading.Thread(target=self._serve, name="headrace-host", daemon=True)
        self._thread.start()

    def start(self, instance_id: str, payload: bytes) -> None:
        self._begin(Instance(instance_id, "pipeline", payload, self._now()))

    def signal(self, instance_id: str, signal: str) -> None:
        self._journal.post(instance_id, signal)
        self._inbox.put(self._deliver_signals)

    def purge(self, instance_id: str) -> None:
        self._journal.forget(instance_id)

    def condition(self, instance_id: str) -> Condition:
        return self._journal.condition(instance_id)

    def hold(self, name: str) -> list[bytes]:
        """Lets no task of this name begin until `release`. Returns the payloads of those that are running."""
        with self._changed:
            self._held_name = name
            return [task.payload for task in self._running.values() if task.name == name]

    def release(self) -> None:
        with self._changed:
            held, self._held, self._held_name = self._held, [], ""
        for task in held:
            self._inbox.put(partial(self._submit, task))

    def is_running(self, *names: str) -> bool:
        """Whether a task of one of these names is running."""
        with self._changed:
            return not self.fault and any(task.name in names for task in self._running.values())

    def abandoned(self) -> list[str]:
        """The instances that dead processes left."""
        return self._journal.abandoned()

    def adopt(self, *instance_ids: str) -> list[str]:
        """Resumes what dead processes left: the instances named, or else everything. Returns the ids taken over."""
        instances = self._journal.adopt(instance_ids)
        self._schedule(instances, is_resumed=True)
        return [instance.id for instance in instances]

    def knows(self, instance_id: str) -> bool:
        """Whether the instance is unfinished, in this process or another."""
        return self._journal.has(instance_id)

    def unfinished(self) -> list[str]:
        """The instances that this process is running."""
        with self._changed:
            return sorted(self._unfinished)

    def wait(self, timeout: float | None = None) -> bool:
        """True once this process has nothing left to run."""
        with self._changed:
            idle = self._changed.wait_for(lambda: not self._unfinished or self.fault, timeout)
        if self.fault:
            raise self.fault
        return bool(idle)

    def close(self) -> None:
        """Leaves unfinished instances to be resumed."""
        self._inbox.put(None)
        self._thread.join()
        for workers in self._workers.values():
            workers.close()
        self._journal.close()

    def _begin(self, instance: Instance) -> None:
        if self._journal.add(instance):
            self._schedule([instance])

    def _schedule(self, instances: list[Instance], *, is_resumed: bool = False) -> None:
        with self._changed:
            self._unfinished.update(instance.id for instance in instances)
        self._inbox.put(partial(self._replay, instances, is_resumed))

    def _serve(self) -> None:
        try:
            polled = time.monotonic()
            while self._handle_inbox():
                if self._live and time.monotonic() - polled >= _POLL:
                    self._deliver_signals()
                    polled = time.monotonic()
        except Exception as error:
            with self._changed:
                self.fault = error
                self._changed.notify_all()

    def _handle_inbox(self) -> bool:
        """Waits for something to happen, and handles all that has. False once closed."""
        messages: list[Callable[[], None] | Event | None] = []
        try:
            messages.append(self._inbox.get(timeout=self._seconds_to_wait()))
            while True:
                messages.append(self._inbox.get_nowait())
        except Empty:
            pass
        before, now = self._last_reading, self._clock()
        self._last_reading = now
        if now < before:
            waiting = [(name, handle) for _, name, handle in self._timers if name in self._live]
            self._timers = sorted((self._live[name].due(handle, now), name, handle) for name, handle in waiting)
        events = [message for message in messages if isinstance(message, Event)]
        self._tasks_running -= len(events)
        while self._timers and self._timers[0][0] <= now:
            _, instance_id, handle = heappop(self._timers)
            events.append(Event(instance_id, handle, "", False, b""))
        self._apply([event._replace(at=now.isoformat()) for event in events if event.instance in self._live])
        with self._changed:
            for event in events:
                self._running.pop((event.instance, event.handle), None)
        for message in messages:
            if callable(message):
                message()
        return None not in messages

    def _seconds_to_wait(self) -> float | None:
        while self._timers and self._timers[0][1] not in self._live:
            heappop(self._timers)
        if not self._timers:
            return _POLL if self._live else None
        if self._skip_to and not self._tasks_running and self._inbox.empty():
            self._skip_to(self._timers[0][0])
        return max(0, min(_POLL, (self._timers[0][0] - self._clock()).total_seconds()))

    def _replay(self, instances: list[Instance], is_resumed: bool) -> None:
        # All are replayed before any dispatches work, so that a child's result finds its parent.
        for instance in instances:
            live = self._live[instance.id] = _Orchestration(instance, self._orchestrators[instance.orchestrator])
            try:
                for event in self._journal.events(instance.id):
                    if live.result is None:
                        live.receive(event)
            except WrongKey:  # its input could be read, so the key is right
                live.result = TaskFailed("its journal is damaged")
        for instance in instances:
            if instance.id in self._live:
                self._dispatch(self._live[instance.id], is_resumed)

    def _apply(self, events: list[Event], signal: int | None = None, finished: str | None = None) -> None:
        if events or finished:
            self._journal.append(events, signal=signal, finished=finished)
        for event in events:
            if live := self._live.get(event.instance):
                live.receive(event)
                self._dispatch(live)

    def _dispatch(self, live: _Orchestration, is_resumed: bool = False) -> None:
        actions, live.requests = live.requests, {}
        if live.result is not None:
            del self._live[live.instance_id]
            # Queued, so that its parent first gets the events already in the journal, in the order that a replay gives.
            self._inbox.put(partial(self._finish, live.instance, live.result))
            return
        for handle, (kind, *details) in actions.items():
            if kind == "timer":
                heappush(self._timers, (live.due(handle, self._clock()), live.instance_id, handle))
            elif kind == "child":
                orchestrator, child_id, payload = details
                self._begin(Instance(child_id, orchestrator, payload, self._now(), live.instance_id, handle))
            else:
                name, payload = details
                self._tasks_running += 1
                self._submit(_Task(live.instance_id, handle, name, payload, is_resumed))

    def _submit(self, task: _Task) -> None:
        # A pool for each name, so that long tasks cannot starve the short ones.
        self._workers[task.name].submit(partial(self._run_task, task))

    def _finish(self, instance: Instance, result: bytes | TaskFailed) -> None:
        if failed := isinstance(result, TaskFailed):
            self.on_crash(instance.id, str(result))
        value = result if isinstance(result, bytes) else str(result).encode()
        to_parent = [Event(instance.parent, instance.handle, self._now(), failed, value)] if instance.parent else []
        self._apply(to_parent, finished=instance.id)
        with self._changed:
            self._unfinished.discard(instance.id)
            self._changed.notify_all()

    def _run_task(self, task: _Task) -> None:
        instance_id, handle, name, payload, is_resumed = task
        with self._changed:
            if name == self._held_name:
                self._held.append(task)
                return
            self._running[instance_id, handle] = task
        thread, once, is_answered = threading.current_thread(), threading.Lock(), False

        def answer(value: bytes, failed: bool = False) -> None:
            """Only the first answer counts. One from another thread means that the task's own is stuck."""
            nonlocal is_answered
            with once:
                if not is_answered:
                    is_answered = True
                    if threading.current_thread() is not thread:
                        self._workers[name].leave_behind(thread)
                    self._inbox.put(Event(instance_id, handle, "", failed, value))

        early_answer.set(answer)
        try:
            failed, value = False, self._perform(name, payload, is_resumed)
        except BaseException as error:  # a panic in a native library is no Exception
            failed, value = True, f"{type(error).__name__}: {error}".encode(errors="replace")
            if not is_answered:
                self.last_task_error = str(error)
                log.warning("The task '%s' of %s could not finish: %s", name, instance_id, value.decode())
        answer(value, failed)

    def _deliver_signals(self) -> None:
        for number, instance_id, signal in self._journal.signals():
            live = self._live.get(instance_id)
            if live and live.listening is not None:
                self._apply([Event(instance_id, live.listening, self._now(), False, signal.encode())], number)

    def _now(self) -> str:
        return self._clock().isoformat()
