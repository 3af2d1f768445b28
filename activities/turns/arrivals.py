"""Files that arrive after a run has read their folder are left for the next run, and not deleted unread.

An activity that reads files which a later one may delete records its listing. The later ones leave each file that
such a listing would now hold, but that none did. Files that the run has written itself do not count.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import blake2b
from itertools import chain

import msgspec
from msgspec.structs import replace

from activities.call import Call
from activities.endpoints.files import places
from activities.endpoints.files.selection import select
from activities.turns.places import in_store, written_folder
from shared.connections.resolver import Service
from shared.definitions.files import StoreReadSettings
from shared.errors import first_few
from shared.runs import rows, series
from shared.state.tables import with_prefix
from shared.state.turns import Turn
from shared.stores.base import Entry, Store
from shared.stores.errors import PathNotFound

_DIGEST = 8
_MOST_NAMED = 3


class Choice(msgspec.Struct):
    """How an activity chose its files, so that another can list them again."""

    container: str
    folder: str
    name: str
    filters: StoreReadSettings
    recursive: bool = True
    flow_paths: list[str] | None = None  # a data flow's wildcard paths, which have rules of their own
    loads: bool = True  # false for GetMetadata

    def files(self, store: Store) -> Iterator[Entry]:
        place = places.Place(store, self.container, self.folder, self.name)
        with suppress(PathNotFound):
            if self.flow_paths is None:
                yield from select(place, self.filters, self.recursive).files
            else:
                from activities.dataflow.source_paths import chosen

                yield from chosen(place, self.flow_paths, self.filters)


class _Record(msgspec.Struct):
    """A listing or, without a `choice`, a place that the run has written to."""

    turn: Turn
    root: str
    choice: Choice | None = None
    digests: bytes = b""


def note_listing(
    call: Call, service: Service, store: Store, path: str, choice: Choice, files: Iterable[Entry], replaces: bool = True
) -> None:
    """`path` holds all that `choice` may choose. It `replaces` the activity's earlier listing, or yields to it."""
    if not (call.turn and call.turn.span):
        return
    place = in_store("read", service, store, path)
    if any(place.overlaps(kept._replace(name="")) for kept in call.turn.span.places):
        root = in_store("read", service, store, "").path
        _store(call, place.path, _Record(call.turn, root, choice, b"".join(map(_digest, files))), replaces)


def note_writes(call: Call, turn: Turn) -> None:
    for path in {written_folder(place) for place in turn.places if place.use == "write"}:
        _store(call, path, _Record(turn, path))


class Arrivals:
    """What the activities before this one have listed at `path`, inside it or around it."""

    def __init__(self, call: Call, service: Service, store: Store, path: str) -> None:
        self._call, self._store = call, store
        self._root = in_store("read", service, store, "").path
        found = list(_records(call, in_store("read", service, store, path).path))
        self._written = tuple(record.root for record in found if not record.choice)
        self._listings = [record for record in found if record.choice and record.root == self._root]
        self.choices = [record.choice for record in self._listings if record.choice]

    def late(self, files: list[Entry]) -> set[str]:
        """The paths that must be left for the next run. Warns of them."""
        if not self.choices:
            return set()
        digests = b"".join(record.digests for record in self._listings)
        listed = {digests[at : at + _DIGEST] for at in range(0, len(digests), _DIGEST)}
        unlisted = {
            entry.path
            for entry in files
            if _digest(entry) not in listed and not f"{self._root}{entry.path}/".lower().startswith(self._written)
        }
        if not unlisted:
            return set()
        late = unlisted.intersection(entry.path for choice in self.choices for entry in choice.files(self._store))
        if late:
            names = first_few([f"'{path}'" for path in sorted(late)], _MOST_NAMED)
            self._call.warn(f"Left for the next run, having arrived or changed after this one read: {names}.")
        return late


def _records(call: Call, path: str) -> Iterator[_Record]:
    turn, tables = call.turn, call.runtime.tables
    if turn is None:
        return
    key = _key(path)
    around = [f"{key[:end]}-" for end in range(0, len(key), _DIGEST)]
    for run_id in (turn.run_id, *turn.ancestors):
        start = series.find_start(call.runtime, run_id)
        if start is None or not any(True for _ in with_prefix(tables, *rows.listing(start.group_id))):
            continue
        scans = (with_prefix(tables, *rows.listing(start.group_id, prefix)) for prefix in (key, *around))
        for row in chain.from_iterable(scans):
            record = msgspec.msgpack.decode(call.runtime.cipher.open(row.value), type=_Record)
            is_of_this_work = record.turn.run_id == run_id or start.recovery
            is_earlier = record.turn.path != turn.path and turn.is_inside(replace(record.turn, run_id=run_id))
            if is_of_this_work and (is_earlier or not record.choice):
                yield record


def _store(call: Call, path: str, record: _Record, replaces: bool = True) -> None:
    # A data flow may have several sources at one place.
    choice = record.choice
    which = blake2b(msgspec.msgpack.encode(choice and (choice.name, choice.flow_paths)), digest_size=4).hexdigest()
    table, partition, key = rows.listing(call.group_id, f"{_key(path)}-{record.turn.path}{which}")
    if replaces or not call.runtime.tables.get(table, partition, key):
        call.runtime.tables.put(table, partition, {key: call.runtime.cipher.seal(msgspec.msgpack.encode(record))})


def _key(path: str) -> str:
    """A hash for each folder, so that the keys of what lies inside a place start with that place's key."""
    folders = path.rstrip("/").split("/")[:32]
    return "".join(blake2b(name.encode(), digest_size=_DIGEST // 2).hexdigest() for name in folders)


def _digest(entry: Entry) -> bytes:
    version = entry.etag or str(entry.modified)
    return blake2b(msgspec.msgpack.encode((entry.path, entry.size, version)), digest_size=_DIGEST).digest()
