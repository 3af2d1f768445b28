"""What all the activities in one orchestration share: the run, its variables, its records and its cancellation."""

from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from orchestrators.host import Host, TaskFailed
from orchestrators.loop_limits import shortened
from orchestrators.scheduler import Future, Scheduler
from orchestrators.variables import Variables
from shared.definitions.graph import Graph, Node
from shared.definitions.settings import Json
from shared.errors import CannotRunHere
from shared.runs.messages import CANCEL, CANCEL_WITH_CHILDREN, Evaluation, Signal, Start, derived_id
from shared.runs.records import ActivityRun, Failure

T = TypeVar("T")
_BATCH = 200
# While tasks are running, records wait this many seconds to be sent with the next one before they get their own.
_RECORD_DELAY = 1
# A full batch of records counts as this many tasks in a loop's budget, as every replay evaluates its activities again.
_BATCH_COST = 10


class ActivityResult(Struct):
    """How an activity ended, for its dependants and their expressions."""

    status: str
    name: str = ""
    output: Any = None
    error: Failure | None = None
    secure: bool = False
    # Whether it, or anything before it, did new work. In a rerun, what follows must then run again too.
    fresh: bool = False
    # The newest generation of reruns whose work it, or anything before it, reused. What followed earlier is stale.
    generation: int = 0
    # Whether it, or anything before or inside it, failed.
    follows_failure: bool = False
    # Whether it, or anything inside it, took its output from an earlier run.
    reused: bool = False
    inactive: bool = False
    marked: Any = None  # the output, if an empty value left a gap in it: see `shared.expressions.gaps`
    activity_run_id: str = ""
    started: datetime | None = None
    ended: datetime | None = None
    secure_message: str = ""  # see Reply
    type: str = ""

    @property
    def ends_run(self) -> bool:
        """See CannotRunHere."""
        return self.error is not None and self.error.error_code == CannotRunHere.CODE


class RunResult(Struct):
    """What a pipeline's orchestration returns."""

    status: str
    message: str = ""
    return_value: Any = None
    secure: bool = False
    fresh: bool = False
    reused: bool = False
    generation: int = 0
    follows_failure: bool = False
    marked: Any = None  # see ActivityResult
    ends_run: bool = False  # likewise


class Run(Struct):
    """What never changes during a run."""

    start: Start
    parameters: Json = {}
    secure: list[str] = []
    system: Json = {}
    # See Begun.
    nests: bool = False
    steps_keep_time: bool = False
    paces: bool = False
    spells_durations: bool = False
    kept: dict[str, Evaluation] = {}
    span_starts: list[str] = []
    span_ends: list[str] = []
    secure_in: dict[str, list[str]] = {}


class Frame(Struct, rename={"results": "endings"}):
    """The context in which a list of activities runs: its loops, its deadline and the results that it can read."""

    # By lower-case name. Each iteration of a ForEach has its own; `outer` has those around it.
    results: dict[str, ActivityResult]
    outer: "Frame | None" = None
    has_item: bool = False
    item: Any = None
    item_secure: bool = False
    item_marked: Any = None  # see ActivityResult
    item_shown: str | None = None  # for records
    # Identifies the iteration by its items, not their positions, so that a rerun finds it even if the order changes.
    path: str = ""
    iteration: tuple[int, ...] = ()
    container_id: str | None = None
    deadline: datetime | None = None
    # See ActivityResult.
    fresh: bool = False
    generation: int = 0
    follows_failure: bool = False
    # A rerun is repeating iterations of an Until whose outputs it reuses, so it skips their Wait activities.
    catching_up: bool = False
    # False in the late iterations of an Until that only computes.
    is_recorded: bool = True
    # A parallel branch shares variables with it, so its loops cannot move to segments.
    pinned: bool = False

    def visible(self) -> dict[str, ActivityResult]:
        return (self.outer.visible() if self.outer else {}) | self.results

    def trimmed_for(self, node: Node) -> "Frame":
        """A copy for a sub-orchestration, with only the results that the activity reads."""
        results = {key: result for key, result in self.visible().items() if node.reads("activity", key)}
        return replace(self, results=results, outer=None)


class Execution:
    def __init__(
        self,
        host: Host,
        run: Run,
        variables: Variables,
        run_graph: Callable[["Execution", Frame, Graph], Awaitable[ActivityResult]],
    ) -> None:
        self.scheduler = Scheduler(host, self._receive)
        self.scheduler.on_idle = self._send_records_soon
        self.run = run
        self.variables = variables
        self.run_graph = run_graph
        # Its value is the signal that cancelled the run.
        self.cancelled: Future[str] = Future()
        # Set by a result that ends the run. Calls in flight finish, waits are cut short, and nothing more starts.
        self.ending: Future[None] = Future()
        self.steps_in_flight = 0
        self.has_retried = False
        # Durable tasks that running iterations are expected to need still.
        self.reserved = 0
        self._wakes: dict[str, Future[None]] = {}
        self._records: dict[str, ActivityRun] = {}
        self._sending: Future[None] | None = None
        self._writing: Future[None] | None = None
        self._closing = False
        self._started = self._iterations = 0

    @property
    def may_nest(self) -> bool:
        return self.scheduler.host.replays and self.run.nests

    def kept(self, frame: Frame, path: str) -> Evaluation | None:
        """In a recovery, the earlier evaluation to repeat, unless something upstream has run again since."""
        kept = self.run.kept.get(path)
        return kept if kept and not frame.fresh and kept.confirmed >= frame.generation else None

    @property
    def is_ended_early(self) -> bool:
        return self.cancelled.done or self.ending.done

    def is_stopped(self, frame: Frame) -> bool:
        return self.is_ended_early or (frame.deadline is not None and frame.deadline <= self.scheduler.now)

    async def sleep(self, seconds: float, deadline: datetime | None, wake: str = "") -> bool:
        """Returns False if a cancellation or the deadline came first. A signal of the name `wake` ends it early."""
        until = self.scheduler.after(seconds)
        woken = self._wakes.setdefault(wake, Future()) if wake else Future()
        await self.scheduler.first(self.cancelled, self.ending, woken, until=min(until, deadline or until))
        if woken.done:
            self._wakes.pop(wake, None)
        return not self.is_ended_early and (deadline is None or self.scheduler.now < deadline or until < deadline)

    async def delegate(self, orchestrator: str, name: object, message: object, answer: type[T]) -> T:
        """Runs part of this run in a sub-orchestration, and passes a cancellation on to it."""
        instance_id = f"{self.run.start.run_id}.{derived_id(name)}"
        child = self.scheduler.spawn(self.scheduler.child(orchestrator, instance_id, message, answer))
        await self.scheduler.first(child, self.cancelled)
        if not child.done:
            await self.stop_child(child, Signal(instance_id, False, self.cancelled.result()))
        return child.result()

    async def stop_child(self, child: Future[Any], signal: Signal) -> None:
        # A child that has not started yet misses the signal, so it is repeated.
        pause = 1.0
        while not child.done:
            await self.scheduler.task("signal", signal)
            await self.scheduler.first(child, until=self.scheduler.after(pause))
            pause *= 2

    def next_order(self, activity_run_id: str) -> str:
        self._started += 1
        return f"{round(self.scheduler.now.timestamp() * 1e6):017d}{self._started:08d}{activity_run_id[:8]}"

    def record(self, record: ActivityRun) -> None:
        self._records[record.order] = shortened(record)

    def take_records(self) -> list[ActivityRun]:
        records, self._records = list(self._records.values()), {}
        return records

    def requeue_records(self, records: list[ActivityRun]) -> None:
        """Queues records again, because the task that took them may not have written them."""
        for record in records:
            self._records.setdefault(record.order, record)

    async def write_records_if_due(self) -> None:
        """Loops call this, so that even one with no I/O shows progress, sees time pass and can be cancelled."""
        self._iterations += 1
        if len(self._records) >= _BATCH or (self._iterations % (50 * _BATCH) == 0 and not self.steps_in_flight):
            self.reserved += _BATCH_COST
            await self._write(self.take_records())

    async def last_records(self) -> list[ActivityRun]:
        """The records that are still to be written once the activities have ended."""
        self._closing = True
        if self._writing:
            await self._writing
        return self.take_records()

    async def _write(self, records: list[ActivityRun]) -> None:
        try:
            await self.scheduler.task("record", records)
        except TaskFailed:  # the state store is unavailable, which is no reason to fail the run
            self.requeue_records(records)

    def _receive(self, signal: str) -> None:
        if signal in (CANCEL, CANCEL_WITH_CHILDREN):
            self.cancelled.set(signal)
        else:
            self._wakes.setdefault(signal, Future()).set(None)

    def _send_records_soon(self) -> None:
        if self._records and not self._closing and (self._sending is None or self._sending.done):
            self._sending = self.scheduler.spawn(self._send_records())

    async def _send_records(self) -> None:
        if self.steps_in_flight:
            await self.scheduler.first(until=self.scheduler.after(_RECORD_DELAY))
        if not self._closing and (records := self.take_records()):
            self._writing = self.scheduler.spawn(self._write(records))
            await self._writing
