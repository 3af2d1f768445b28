"""A run's activity runs without their inputs and outputs, arranged by container."""

from collections import defaultdict
from datetime import datetime, timedelta
from functools import lru_cache

from activities.error_shapes import explanation
from shared.definitions.loading.files import as_object
from shared.definitions.pipeline import CONTAINERS
from shared.errors import CannotRunHere, NotFound
from shared.runs import history
from shared.runs.records import FAILURES, ActivityRun, PipelineRun, Record
from shared.runs.runtime import Runtime
from shared.state.tables import Tables

_COUNTS = ("rowsRead", "rowsCopied", "rowsSkipped", "filesRead", "filesWritten", "dataRead", "dataWritten")
_EXCERPT = 300


class Line(Record, omit_defaults=True):
    """An activity run in a list. Its `order` names it in URLs."""

    order: str
    name: str
    type: str
    status: str
    start: datetime
    end: datetime | None
    iteration: list[int]
    parent: str | None = None
    attempt: int = 0
    # Whether a later attempt followed.
    retried: bool = False
    error: str = ""
    # For a container: whether it failed because an activity inside it did, and not by a timeout or an expression.
    failed_inside: bool = False
    reused: bool = False
    mocked: bool = False
    # Copy's counts, which grow while it runs.
    counts: dict[str, int] = {}
    child_run_id: str | None = None
    # How many activity runs lie directly inside it, and in how many iterations.
    inner: int = 0
    iterations: int = 0
    # How many items a ForEach was given, and the one that an activity in a ForEach ran for.
    items: int | None = None
    item: str | None = None
    # When the next attempt is due. Until it begins, a live run shows this one as Retrying.
    retry_at: datetime | None = None

    @property
    def has_failed(self) -> bool:
        return self.status in FAILURES and not self.retried


class Outline:
    def __init__(self, tables: Tables, run_id: str) -> None:
        self.lines: dict[str, Line] = {}
        self._inside: defaultdict[str | None, list[Line]] = defaultdict(list)
        orders: dict[str | None, str] = {}
        latest: dict[tuple[str | None, str, str], Line] = {}
        parents = []
        for record in history.activity_runs(tables, run_id):
            line = self.lines[record.order] = line_of(record)
            orders[record.activity_run_id] = record.order
            parents.append(record.parent_activity_run_id)
            key = record.parent_activity_run_id, record.iteration_hash, record.activity_name
            if key in latest:
                latest[key].retried = True
            latest[key] = line
        for line, parent in zip(self.lines.values(), parents, strict=True):
            # A container's own record may be written after those of its activities, which are hidden until then.
            line.parent = orders.get(parent, parent)
            self._inside[line.parent].append(line)
        for order, inner in self._inside.items():
            if container := self.lines.get(order or ""):
                container.inner = len(inner)
                if len(inner[0].iteration) > len(container.iteration):
                    container.iterations = len({line.iteration[-1] for line in inner})

    def inside(self, container: Line | None) -> list[Line]:
        return self._inside.get(container.order if container else None, [])

    def line(self, order: str) -> Line:
        if order not in self.lines:
            raise NotFound("This run has no such activity run.")
        return self.lines[order]

    def has_inner_cause(self, line: Line) -> bool:
        return line.failed_inside and any(inner.has_failed for inner in self.inside(line))

    def trail(self, line: Line | None) -> list[Line]:
        """The containers around a line, outermost first, and then the line."""
        return [*self.trail(self.lines.get(line.parent or "")), line] if line else []


def outline_of(runtime: Runtime, run: PipelineRun) -> Outline:
    if run.run_end:
        return _cached_outline(runtime.tables, run.run_id, run.run_end)
    outline = Outline(runtime.tables, run.run_id)
    for line in outline.lines.values():
        if line.retry_at and line.has_failed and not any(each.end for each in outline.trail(line)[:-1]):
            line.status = "Retrying"
    return outline


@lru_cache(maxsize=8)
def _cached_outline(tables: Tables, run_id: str, _end: datetime) -> Outline:
    return Outline(tables, run_id)


def line_of(record: ActivityRun) -> Line:
    output, kind = as_object(record.output), record.activity_type.lower()
    ended, pause = record.activity_run_end, record.retry_after
    return Line(
        record.order,
        record.activity_name,
        record.activity_type,
        record.status,
        record.activity_run_start,
        record.activity_run_end,
        record.iteration,
        attempt=record.retry_attempt or 0,
        error=record.error.message and explanation(record.error.message)[:_EXCERPT],
        failed_inside=kind in CONTAINERS and record.error.error_code in ("ActionFailed", CannotRunHere.CODE),
        reused=record.recovery_status == "Reused",
        mocked=record.mocked,
        counts={name: output[name] for name in _COUNTS if type(output.get(name)) is int} if kind == "copy" else {},
        child_run_id=record.child_run_id,
        items=as_object(record.input).get("ItemsCount") if kind == "foreach" else None,
        item=record.item,
        retry_at=ended + timedelta(seconds=pause)
        if ended and pause is not None and record.status in FAILURES
        else None,
    )


def record_of(runtime: Runtime, run_id: str, order: str) -> ActivityRun:
    is_key = order.isalnum() and order.isascii()
    record = next(history.activity_runs(runtime.tables, run_id, order), None) if is_key else None
    if record is None or record.order != order:
        raise NotFound("This run has no such activity run.")
    return record
