"""Keeps an append that followed a failure from doubling its rows when a recovery comes to it again.

The recovery cannot reuse such a load, since the activity that had failed may now give it more rows. So the load
remembers a hash of each row, and its repeat leaves those out, provided that the sink still has them.
"""

from array import array
from collections import Counter
from collections.abc import Callable, Collection
from threading import Lock
from typing import TYPE_CHECKING

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from activities.call import Call
from activities.copy.incremental.copied_rows import hashes
from activities.endpoints import Batches
from shared.connections.resolver import Dataset
from shared.errors import ActivityError
from shared.formats.batches import closing_batches
from shared.runs import rows
from shared.runs.messages import derived_id
from shared.state.values import StoredValue
from shared.stores.base import Store

if TYPE_CHECKING:
    from activities.endpoints.delta.table import Table

MOST_ROWS = 2_000_000
# Counts what a load has left in its sink, given a trace of it: the paths of its files, or its first and last row.
Finder = Callable[[bytes], int]


class _Load(msgspec.Struct):
    hashes: bytes | None  # None beyond MOST_ROWS
    trace: bytes
    # What the finder gave after the commit. None until then.
    found: int | None = None


class RepeatedLoad:
    """Pass the rows through `sift`. Call `seal` just before the commit, and `confirm` after it."""

    def __init__(self, call: Call, name: str, sink: Dataset | str, find: Finder) -> None:
        assert call.repeats
        where = sink if isinstance(sink, str) else (sink.service.name, sink.service.local, sink.properties)
        address = rows.loaded_rows(call.repeats.run_id, derived_id(call.repeats.key, name, where))
        self._stored = StoredValue(call.runtime.tables, address, dict[str, _Load], cipher=call.runtime.cipher, new=dict)
        self._call, self._find, self._lock = call, find, Lock()
        self._earlier = self._stored.read() or {}
        self._earlier.pop(call.operation_id, None)
        self.is_needed = call.repeats.follows_failure or bool(self._earlier)
        self._known: Counter[int] | None = None
        self._new, self._left_out = array("Q"), 0
        self._ends: list[pa.RecordBatch] = []

    def sift(self, batches: Batches, ignored: Collection[str] = (), has_paths: bool = False) -> Batches:
        """`ignored` names the columns, in lower case, whose values differ from run to run.

        With `has_paths`, the last column has each row's file, of which only the folder counts.
        """
        with closing_batches(batches):
            for batch in batches:
                names = [name for name in batch.schema.names if name.lower() not in ignored]
                if len(batch) and names:
                    compared, last = batch, batch.num_columns - 1
                    if has_paths:
                        folders = pc.replace_substring_regex(batch[last], "[^/]+$", "")
                        compared = batch.set_column(last, batch.schema.names[last], folders)
                    with self._lock:
                        batch = self._new_rows(batch, hashes(compared, names))
                yield batch

    def watch(self, batches: Batches) -> Batches:
        """For a sink that commits by itself: takes its first and last row as the trace, and seals."""
        with closing_batches(batches):
            for batch in batches:
                if len(batch):
                    self._ends = [*(self._ends[:1] or [batch.take([0])]), batch.take([len(batch) - 1])]
                yield batch
        self.seal(msgspec.msgpack.encode([_packed(row) for row in self._ends]))

    def seal(self, trace: bytes = b"") -> None:
        own = _Load(self._new.tobytes() if len(self._new) <= MOST_ROWS else None, trace)
        self._stored.write({**self._earlier, self._call.operation_id: own} if self._new else self._earlier)
        if self._left_out:
            self._call.warn(f"{self._left_out} rows were left out, since an earlier run has loaded them.")
        elif self._known and self._new:
            self._call.warn(
                "An earlier run made this load, and no row is the same now, so all were added. "
                "If they differ only in a time or an id that each run makes anew, the sink has them twice."
            )

    def confirm(self, paths: list[str] | None = None) -> None:
        loads = self._stored.read() or {}
        if (own := loads.get(self._call.operation_id)) and own.found is None:
            own.trace = msgspec.msgpack.encode(paths) if paths else own.trace
            own.found = len(paths) if paths else self._find(own.trace)
            self._stored.write(loads)

    def _new_rows(self, batch: pa.RecordBatch, found: list[int]) -> pa.RecordBatch:
        if self._known is None:
            self._known = self._still_loaded()
        if known := self._known:
            are_new = []
            for each in found:
                are_new.append(not known[each])
                if known[each]:
                    known[each] -= 1
            self._left_out += are_new.count(False)
            batch = batch.filter(pa.array(are_new))
            found = [each for each, is_new in zip(found, are_new, strict=True) if is_new]
        if len(self._new) <= MOST_ROWS:
            self._new.extend(found)
        return batch

    def _still_loaded(self) -> Counter[int]:
        """Forgets the loads whose rows have gone, as when the recovery has emptied the sink again."""
        assert self._call.repeats
        known = Counter[int]()
        for operation, load in list(self._earlier.items()):
            if self._call.repeats.is_asked_for or not load.found or self._find(load.trace) < load.found:
                del self._earlier[operation]
            elif load.hashes is None:
                raise ActivityError(
                    f"An earlier run made this load, of over {MOST_ROWS:,} rows, which is too many to tell which are "
                    f"new. Nothing was loaded. Remove its rows, or rerun --from '{self._call.name}' to add them again."
                )
            else:
                known.update(array("Q", load.hashes))
        return known


def repeated_load(call: Call, name: str, sink: Dataset | str, find: Finder) -> RepeatedLoad | None:
    """None for a load that follows no failure and repeats no load that did. `name` tells an activity's sinks apart."""
    load = RepeatedLoad(call, name, sink, find) if call.repeats else None
    return load if load and load.is_needed else None


def files_in(store: Store) -> Finder:
    return lambda trace: sum(store.find(path) is not None for path in msgspec.msgpack.decode(trace))


def rows_in_delta(table: "Table") -> Finder:
    return lambda trace: min(map(table.count_like, _unpacked(trace)))


def rows_in(call: Call, dataset: Dataset) -> Finder:
    if dataset.entry.kind == "delta":
        from activities.endpoints.delta import table_of

        return rows_in_delta(table_of(call, dataset))
    # No activity takes rows back from a web service or a store of documents.
    if dataset.entry.kind != "database" or dataset.service.own_writer:
        return lambda _: 1
    from activities.endpoints.database.finding import count_like

    return lambda trace: min(count_like(call, dataset, row) for row in _unpacked(trace))


def _unpacked(trace: bytes) -> list[pa.RecordBatch]:
    return [pa.ipc.open_stream(row).read_next_batch() for row in msgspec.msgpack.decode(trace)]


def _packed(row: pa.RecordBatch) -> bytes:
    stream = pa.BufferOutputStream()
    with pa.ipc.new_stream(stream, row.schema) as writer:
        writer.write_batch(row)
    return bytes(stream.getvalue())
