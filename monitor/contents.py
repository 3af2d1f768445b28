"""What happened inside a container or a child run, at any depth: its failures, and its work that ran or was reused."""

from collections.abc import Iterable
from functools import lru_cache

from monitor.causes import Link
from monitor.outline import Line, Outline, outline_of
from shared.runs import history
from shared.runs.records import PipelineRun, Record
from shared.runs.recovering import NO_WORK
from shared.runs.runtime import Runtime
from shared.state.tables import Tables

MOST_LISTED = 200
# For one request. Each costs a read of the state store, and a few more the first time.
_MOST_CHILDREN = 200


class Contents(Record):
    # The failures that no failure inside them explains, handled or not.
    failed: int = 0
    ran: int = 0
    reused: int = 0
    # Whether child runs were left unread, so that the counts are only the least that they can be.
    is_partial: bool = False


class Survey:
    """Looks into the containers and child runs of a run, each at most once."""

    def __init__(self, runtime: Runtime, run: PipelineRun, outline: Outline, read: set[str] | None = None) -> None:
        self._runtime, self._run, self._outline = runtime, run, outline
        self._read = set() if read is None else read
        self._inside: dict[str, Contents] = {}
        self.failures: list[Link] = []
        self.whole = self._sum(outline.inside(None))

    def inside(self, lines: Iterable[Line]) -> Contents:
        total = Contents()
        for line in lines:
            if line.order in self._inside:
                _add(total, self._inside[line.order])
        return total

    def _sum(self, lines: list[Line]) -> Contents:
        total = Contents()
        # Failed ones first, in case there are too many children to read them all.
        for line in sorted((each for each in lines if not each.retried), key=lambda each: not each.has_failed):
            inner = None
            if line.child_run_id or line.inner:
                inner = self._child(line.child_run_id) if line.child_run_id else self._sum(self._outline.inside(line))
                _add(total, self._inside.setdefault(line.order, inner))
            elif line.type.lower() not in NO_WORK and line.status not in ("Skipped", "Inactive"):
                total.reused += line.reused
                total.ran += not line.reused
            has_child_cause = line.status == "Failed" and line.child_run_id and inner and inner.failed
            if line.has_failed and not (has_child_cause or self._outline.has_inner_cause(line)):
                total.failed += 1
                self._list([Link(self._run.run_id, self._run.pipeline_name, line)])
        return total

    def _child(self, run_id: str) -> Contents:
        if len(self._read) >= _MOST_CHILDREN:
            return Contents(is_partial=True)
        self._read.add(run_id)
        stored = history.find_run(self._runtime.tables, run_id)
        if stored is None:
            return Contents()
        slot = _cache_slot(self._runtime.tables, run_id)
        if not slot:
            before = len(self._read)
            child = Survey(self._runtime, stored.run, outline_of(self._runtime, stored.run), self._read)
            # One with children of its own may change after it has ended, since it need not wait for them.
            is_final = stored.run.run_end and len(self._read) == before and not child.whole.is_partial
            slot = slot if is_final else []
            slot.append((child.whole, child.failures))
        self._list(slot[0][1])
        return slot[0][0]

    def _list(self, failures: list[Link]) -> None:
        self.failures += failures[: MOST_LISTED - len(self.failures)]


@lru_cache(maxsize=4096)
def _cache_slot(_tables: Tables, _run_id: str) -> list[tuple[Contents, list[Link]]]:
    """Where the survey of a finished run is kept. Empty until it has been made."""
    return []


def _add(total: Contents, more: Contents) -> None:
    total.failed += more.failed
    total.ran += more.ran
    total.reused += more.reused
    total.is_partial |= more.is_partial
