"""How an incremental copy claims, seals and advances its watermark. `shared.state.watermarks` explains the terms."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import TYPE_CHECKING

import msgspec
from msgspec.msgpack import decode, encode

from activities.call import Later
from activities.copy.incremental.file_range import file_range, without_skipped
from activities.copy.incremental.fixed_names import keep_earlier_rows
from activities.copy.incremental.owners import Ownership, service_reference
from activities.copy.incremental.restores import require_up_to_date
from activities.copy.job import CopyJob, source_errors
from activities.endpoints import Batches, CanIncrement, CanSettle
from activities.endpoints.files.reading import File
from activities.threads import each
from shared.definitions.endpoints import Incremental
from shared.definitions.settings import Json
from shared.errors import ActivityError
from shared.expressions import to_text
from shared.runs.masking import masked
from shared.state import watermarks
from shared.state.watermarks import Mark, Memory, Pending
from shared.stores.base import Token
from shared.stores.connect import open_store
from shared.stores.errors import Changed
from shared.stores.local import LocalStore

if TYPE_CHECKING:
    from activities.copy.incremental.row_range import RowRange

LEASE = 30.0
POLL = 2.0
_BETWEEN_TASKS = 600
_FINISHED_KEPT = 50


class _Receipt(msgspec.Struct):
    """What a later run needs in order to finish a commit that was cut off, or to learn whether it happened."""

    counts: dict[str, int]
    service: Json  # a reference to the sink's linked service
    tokens: list[Token] | None = None
    load_id: str | None = None
    sealed: float = msgspec.field(default_factory=time.time)


class Increment:
    def __init__(self, job: CopyJob, settings: Incremental) -> None:
        self.job, self.call, self.settings = job, job.call, settings
        self.tables, self.attempt = job.call.runtime.tables, job.call.activity_run_id
        if job.file_source and (settings.column or settings.keys):
            raise ActivityError("Files are copied incrementally by modified time. Remove 'column' and 'keys'.")
        if not job.file_source and not (isinstance(job.source, CanIncrement) and settings.column):
            raise ActivityError("'incremental' needs a source of files, or a database source and a 'column'.")
        self._ownership = Ownership(job, settings)
        self.name = self._find().name
        self.is_done = False  # an earlier attempt or task of this activity has advanced the watermark
        self._mark = Mark(self.name)
        self._rows: RowRange | None = None
        self._lease = watermarks.lease(self.tables, self.attempt, LEASE)

    def _find(self) -> Mark:
        mark = self._ownership.find()
        if self.job.file_sink and mark.updated:
            # A run that is repeated after a restore takes another range, which must not replace the one that it wrote.
            self.job.file_sink.increment = mark.updated.isoformat()
        return mark

    def claim(self) -> Later | None:
        """Takes the watermark, first resolving any commit that was cut off. Returns Later while another run has it."""
        while True:
            mark = self._mark = self._find()
            self.name = mark.name
            if (counts := mark.finished.get(self.call.operation_id)) is not None:
                self.is_done, self.job.work.counts = True, counts
                return None
            if mark.column.lower() not in ("", self.settings.column.lower()):
                raise ActivityError(
                    f"Watermark '{self.name}' follows the column '{mark.column}'. Reset it, or give another 'name'."
                )
            pending = mark.pending
            if pending:
                is_own_open_range = pending.attempt == self.attempt and pending.receipt is None
                if not is_own_open_range and watermarks.is_in_use(self.tables, pending):
                    return Later(POLL, {}, {"waitingForRun": pending.run_id}, is_queued=True)
                if pending.receipt is not None and self._recover(pending, self._open(pending.receipt)):
                    continue
            require_up_to_date(self.job, mark)
            if self._take(mark):
                if mark.finished:
                    self.call.goes_on_from = f"{self.name}|{mark.updated}|{next(reversed(mark.finished))}"
                return None

    def _take(self, seen: Mark) -> bool:
        fresh = Pending(self.call.run_id, self.call.operation_id, self.attempt)
        if seen.pending and seen.pending.operation == fresh.operation:
            fresh.is_bounded, fresh.high = seen.pending.is_bounded, seen.pending.high

        def edit(mark: Mark) -> bool:
            # A holder that was killed and has gone on meanwhile may have left the mark just as it was seen.
            other = mark.pending if mark.pending and mark.pending.attempt != self.attempt else None
            if mark != seen or (other and watermarks.is_in_use(self.tables, other)):
                return False
            self._ownership.take(mark)
            mark.column, mark.pending = self.settings.column, fresh
            initial = "" if self.settings.initial is None else to_text(self.settings.initial)
            mark.initial = masked(initial, self.call.resolver.secrets)
            mark.copied_by = self.call.pipeline, self.call.name
            return True

        self._lease.take()
        self._mark = watermarks.change(self.tables, self.name, edit)
        if self._mark.pending is not fresh:
            self._lease.delete()
        return self._mark.pending is fresh

    def _recover(self, pending: Pending, receipt: _Receipt) -> bool:
        """Whether the range reached the sink, in which case the watermark has now advanced past it."""
        loaded: bool | None = None
        if receipt.tokens is not None:
            store = open_store(self.call.resolver.service(receipt.service))
            with suppress(Changed):
                each(store.commit, receipt.tokens, self.job.threads)
                loaded = True
        elif receipt.load_id and isinstance(self.job.sink, CanSettle) and receipt.service == self._sink_service():
            loaded = self.job.sink.has_loaded(receipt.load_id, receipt.sealed)
        if loaded is None and (receipt.tokens or not pending.has_failed):
            again = f'set "{self.name}" "{self._mark.value}"' if self._mark.value else f'reset "{self.name}"'
            raise ActivityError(
                f"Run {pending.run_id} was cut off while it committed the data up to {pending.value}, and the sink "
                f'cannot tell whether it has that data. If it has, run: headrace watermarks set "{self.name}" '
                f'"{watermarks.settling_value(self._mark, pending)}". If not: headrace watermarks {again}',
                "WatermarkOutcomeUnknown",
            )
        if loaded:
            self._advance(pending.attempt, receipt.counts)
        return bool(loaded)

    def held(self) -> AbstractContextManager[None]:
        """Keeps the lease alive during the block, unless the attempt is stopped."""
        return self._lease.kept_alive(lambda: self.call.is_stopped or self._lease.renew())

    def await_parts(self) -> None:
        """Extends the lease to cover the time that a Split's tasks may wait for a worker."""
        self._lease.renew(_BETWEEN_TASKS)

    def choose(self, files: list[File]) -> list[File]:
        """The files that have not been copied as they now are."""
        source, sink = self.job.file_source, self.job.file_sink
        keeps_names = sink and not sink.place.name and sink.behavior not in ("FlattenHierarchy", "MergeFiles")
        local = source.store if source and isinstance(source.store, LocalStore) and not keeps_names else None
        found = file_range(self.tables, files, self._mark, self._low(), self._pending(), local)
        self._bound("time", found.high, found.value, found.memory)
        return found.files

    def narrow(self) -> Callable[[Batches, int], Batches]:
        """Limits a database source to the pending range. Returns a filter for the rows of each of its pieces."""
        from activities.copy.incremental.row_range import RowRange

        with source_errors():
            rows = self._rows = RowRange(self.job, self.settings, self._mark, self._low(), self._pending())
        self._bound(rows.kind, rows.high, rows.value, None)
        return rows.sift

    def keep_earlier_rows(self) -> None:
        """Call once all files are staged."""
        mark = watermarks.find(self.tables, self.name)
        keep_earlier_rows(self.job, is_first=not (mark and (mark.value or mark.finished)))

    def seal(self) -> None:
        """Call just before the sink commits. Fails if the range has passed to another run."""
        job, counts = self.job, dict(self.job.work.counts)
        receipt = _Receipt(counts, self._sink_service())
        if job.file_sink:
            receipt.tokens, counts["filesWritten"] = job.work.tokens, len(job.work.tokens)
        elif isinstance(job.sink, CanSettle):
            receipt.load_id = job.sink.load_id()

        memory = self._rows.memory() if self._rows else None
        if job.work.skipped and (mark := watermarks.find(self.tables, self.name)) and mark.pending:
            memory = mark.pending.memory and without_skipped(self.tables, mark.pending.memory, job.work.skipped)
        sealed = self.call.runtime.cipher.seal(encode(receipt))  # its paths and parameters may be secure

        def record(pending: Pending) -> None:
            if pending.receipt is not None and not self._holds_own_files(pending):
                raise ActivityError("Another task of this copy is committing the same range.", "WatermarkTaken")
            pending.receipt = sealed
            pending.memory = memory or pending.memory

        self._edit_own(record)

    def advance(self) -> None:
        self._advance(self.attempt, self.job.work.counts)

    def release(self) -> bool:
        """After a failure. The range stays pending, for a retry. Returns whether the staged files must be kept."""

        def edit(mark: Mark) -> bool:
            if not (mark.pending and mark.pending.attempt == self.attempt and mark.pending.receipt is not None):
                return False
            mark.pending.has_failed = True
            return True

        pending = watermarks.change(self.tables, self.name, edit).pending
        self._lease.delete()
        return pending is not None and self._holds_own_files(pending)

    def _holds_own_files(self, pending: Pending) -> bool:
        return pending.receipt is not None and self._open(pending.receipt).tokens == self.job.work.tokens

    def _open(self, receipt: bytes) -> _Receipt:
        is_plain = receipt[0] >> 4 == 8  # a MessagePack map, as release 0.2.0 stored it
        return decode(receipt if is_plain else self.call.runtime.cipher.open(receipt), type=_Receipt)

    def output(self) -> Json:
        return {"watermark": {"name": self.name, "value": self._mark.value}}

    def _advance(self, attempt: str, counts: dict[str, int]) -> None:
        def edit(mark: Mark) -> bool:
            pending = mark.pending
            if pending is None or pending.attempt != attempt:
                return False
            # A range that was never sealed means that the sink took no rows, having committed this load before.
            if pending.receipt is not None:
                mark.advance_to(pending)
                mark.finished = dict([*mark.finished.items(), (pending.operation, counts)][-_FINISHED_KEPT:])
            mark.pending = None
            return True

        self._mark = watermarks.change(self.tables, self.name, edit)
        (self._lease if attempt == self.attempt else watermarks.lease(self.tables, attempt, LEASE)).delete()

    def _bound(self, kind: str, high: str | None, value: str | None, memory: Memory | None) -> None:
        def record(pending: Pending) -> None:
            if pending.receipt is None:
                pending.is_bounded, pending.high, pending.value, pending.memory = True, high, value, memory

        self._edit_own(record, kind)

    def _edit_own(self, record: Callable[[Pending], None], kind: str = "") -> None:
        def edit(mark: Mark) -> bool:
            if mark.pending is None or mark.pending.attempt != self.attempt:
                raise ActivityError(f"Watermark '{self.name}' was set, or taken by another run.", "WatermarkTaken")
            record(mark.pending)
            mark.kind = kind or mark.kind
            return True

        self._mark = watermarks.change(self.tables, self.name, edit)

    def _pending(self) -> Pending:
        assert self._mark.pending
        return self._mark.pending

    def _low(self) -> str | None:
        initial = self.settings.initial
        return self._mark.value if self._mark.value is not None or initial in (None, "") else to_text(initial)

    def _sink_service(self) -> Json:
        return service_reference(self.call, self.call.outputs[0])
