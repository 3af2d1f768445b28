"""Watermarks: how far each incremental copy has got.

A watermark is one row, changed atomically. It remembers the rows or files that were copied by their fingerprints.

A copy claims it by adding a pending range, seals that range (records what it is about to commit) just before its sink
commits, and then advances the watermark. A lease, in a row of its own, tells other runs that the copy is still alive.
"""

import os
from array import array
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from hashlib import pbkdf2_hmac
from itertools import chain

import msgspec
from msgspec import msgpack

from shared.errors import ActivityError, NotFound, UsageError, did_you_mean
from shared.state.leases import Lease, LeaseRow, is_live
from shared.state.tables import Tables, key_of
from shared.state.values import StoredValue
from shared.state.watermark_values import compared, kind_of

_TABLE = "watermarks"
_INLINE_BYTES = 16_000

# Hashes of what identifies a row or file, and of its contents.
Fingerprint = tuple[int, int]


class Memory(msgspec.Struct):
    """What has been copied: every file, or the rows whose column is null or at least `floor`."""

    fingerprints: bytes = b""
    row: str = ""  # holds the fingerprints instead if there are many, since a watermark is rewritten often
    floor: str | None = None
    high: str | None = None  # no remembered row has a higher value
    # The floor to move up to, once no transaction is open that began before the Unix time `next_floor_at`.
    next_floor: str | None = None
    next_floor_at: float = 0
    # The columns that the two hashes were taken of.
    keys: list[str] = []
    columns: list[str] = []


class Origin(msgspec.Struct, frozen=True):
    """Whose watermark it is. The texts are hashes."""

    server: str
    ends: str  # the table that is read, and the sink
    is_trial: bool  # the source or the sink is a stand-in


class Start(msgspec.Struct):
    """What a watermark held before any copy owned it: a value that was set, or what release 0.2.0 left."""

    value: str | None
    seen: bytes
    key_columns: list[str]
    taken: float  # the Unix time at which a copy came to own it


class Pending(msgspec.Struct):
    """The range that a copy is loading now, or was loading when it failed."""

    run_id: str
    operation: str
    attempt: str
    is_bounded: bool = False  # whether `high` has been chosen
    high: str | None = None
    # What the watermark becomes. For rows, it is complete only once the range is sealed.
    value: str | None = None
    memory: Memory | None = None
    seen: bytes = b""
    key_columns: list[str] = []
    receipt: bytes | None = None  # set by the seal: how to check or finish the sink's commit
    has_failed: bool = False  # the sink reported an error after the seal


class Mark(msgspec.Struct):
    name: str
    column: str = ""  # empty for files
    value: str | None = None
    kind: str = ""  # of the value; see `watermark_values`
    origin: Origin | None = None
    start: Start | None = None
    memory: Memory | None = None  # None until a copy has started from `value`
    # What release 0.2.0 kept instead of `memory`: hashes of what it copied at `value`, and the columns that it hashed.
    seen: bytes = b""
    key_columns: list[str] = []
    updated: datetime | None = None
    pending: Pending | None = None
    # The latest operations that advanced it, with their counts, so that a repeated task or a retry can report those.
    finished: dict[str, dict[str, int]] = {}
    # The `initial` of the last copy, which is where a reset leads. Empty for none, and None if it is not known.
    initial: str | None = None
    # The pipeline and the activity of the last copy.
    copied_by: tuple[str, str] = ("", "")

    def advance_to(self, pending: Pending) -> None:
        self.value, self.memory, self.updated = pending.value, pending.memory, datetime.now(UTC)
        self.seen, self.key_columns = pending.seen, pending.key_columns


class _StoredLease(StoredValue[LeaseRow]):
    """The row's key is the holder, so its value is only the time at which the lease runs out."""

    def __init__(self, tables: Tables, attempt: str) -> None:
        super().__init__(tables, (_TABLE, "leases", attempt), LeaseRow, new=lambda: LeaseRow(holder=attempt))
        self._attempt = attempt

    def encode(self, value: LeaseRow) -> bytes:
        return b"%f" % value.until

    def decode(self, data: bytes) -> LeaseRow:
        return LeaseRow(holder=self._attempt, until=float(data))


def find(tables: Tables, name: str) -> Mark | None:
    return _stored(tables, name).read()


def all_marks(tables: Tables) -> Iterator[Mark]:
    return (msgpack.decode(row.value, type=Mark) for row in tables.scan(_TABLE, "marks"))


def change(tables: Tables, name: str, edit: Callable[[Mark], bool]) -> Mark:
    """See `StoredValue.change`. A watermark that does not exist starts empty."""
    before: set[str] = set()

    def watched(mark: Mark) -> bool:
        nonlocal before
        before = _memory_rows(mark)
        return edit(mark)

    mark = _stored(tables, name).change(watched) or Mark(name)
    tables.delete(_TABLE, "fingerprints", before - _memory_rows(mark))
    return mark


def rename(tables: Tables, mark: Mark, name: str) -> None:
    """Moves a watermark that no copy holds. Safe to repeat."""
    _stored(tables, name).insert(msgspec.structs.replace(mark, name=name))
    _stored(tables, mark.name).delete()


def hand_over(tables: Tables, mark: Mark, name: str, successor: Mark) -> None:
    """Like `rename`, but `successor` takes the old name, unless another copy has changed the watermark meanwhile."""
    _stored(tables, name).insert(msgspec.structs.replace(mark, name=name))

    def edit(stored: Mark) -> bool:
        if stored != mark:
            return False
        for field in Mark.__struct_fields__:
            setattr(stored, field, getattr(successor, field))
        return True

    _stored(tables, mark.name).change(edit)


def hidden_name(name: str) -> str:
    """Stands for a name that holds a secure value. The hash is slow, against guessing, and needs no key."""
    return "secure~" + pbkdf2_hmac("sha256", name.lower().encode(), b"headrace watermark", 50_000, 10).hex()


def recall(tables: Tables, memory: Memory | None) -> list[Fingerprint]:
    data = memory.fingerprints if memory else b""
    if memory and memory.row:
        if (row := tables.get(_TABLE, "fingerprints", memory.row)) is None:
            raise ActivityError("The watermark was set, or taken by another run.", "WatermarkTaken")
        data = row.value
    numbers = array("Q", data)
    return list(zip(numbers[::2], numbers[1::2], strict=True))


def remember(tables: Tables, memory: Memory, fingerprints: list[Fingerprint]) -> Memory:
    """Gives the memory its fingerprints. Store it in a watermark next, which then owns any row that this wrote."""
    data = array("Q", chain.from_iterable(fingerprints)).tobytes()
    if len(data) <= _INLINE_BYTES:
        return msgspec.structs.replace(memory, fingerprints=data, row="")
    key = os.urandom(16).hex()
    tables.put(_TABLE, "fingerprints", {key: data})
    return msgspec.structs.replace(memory, fingerprints=b"", row=key)


def lease(tables: Tables, attempt: str, seconds: float) -> Lease[LeaseRow]:
    """All the attempt's calls share it."""
    return Lease(_StoredLease(tables, attempt), seconds, holder=attempt)


def is_in_use(tables: Tables, pending: Pending) -> bool:
    return is_live(_StoredLease(tables, pending.attempt).read())


def behind_sink() -> ActivityError:
    """For a sink that has already taken a load from the point that a copy goes on from."""
    return ActivityError(
        "The table has later loads than this copy's watermark knows of, as when an older backup was restored. "
        "Nothing was loaded. Give `headrace watermarks set` the first value that the table lacks.",
        "WatermarkBehindSink",
    )


def set_mark(tables: Tables, name: str, value: str) -> Mark:
    """Drops any pending range. Keeps what the watermark remembers if this is its value.

    The value of a sealed range says that the sink has that range. So does the id of its run, which is needed where
    the range did not move the value.
    """

    def edit(mark: Mark) -> bool:
        pending = _require_idle(tables, mark)
        effect = effect_of_setting(mark, value)
        if pending and effect == "settles":
            mark.advance_to(pending)
        elif effect != "same":
            mark.value, mark.memory, mark.seen, mark.start = value, None, b"", None
        mark.pending, mark.updated = None, datetime.now(UTC)
        return True

    return change(tables, stored_name(tables, name), edit)


def effect_of_setting(mark: Mark, value: str) -> str:
    """ "settles" for the value of a sealed range. Otherwise how it compares with the watermark's: see `compared`."""
    pending, kind = mark.pending, mark.kind or _earlier_kind(mark)
    if pending and pending.receipt is not None:
        settling = settling_value(mark, pending)
        if value == pending.run_id or compared(mark.name, kind, value, settling) == "same":
            return "settles"
    return compared(mark.name, kind, value, mark.value)


def settling_value(mark: Mark, pending: Pending) -> str:
    """What to set the watermark to, if the sink has its sealed range."""
    return pending.value if pending.value and pending.value != mark.value else pending.run_id


def reset_mark(tables: Tables, name: str) -> None:
    mark = find(tables, stored_name(tables, name))
    if mark is None:
        hint = did_you_mean(name, (known.name for known in all_marks(tables)))
        raise NotFound(f"There is no watermark '{name}'.{hint}")
    _require_idle(tables, mark)
    _stored(tables, mark.name).delete()
    tables.delete(_TABLE, "fingerprints", _memory_rows(mark))


def stored_name(tables: Tables, name: str) -> str:
    """The name, or the one that stands for it if a copy has found it to be secure."""
    if find(tables, name):
        return name
    has_hidden = any(tables.scan(_TABLE, "marks", "secure~", "secure~~", limit=1))
    return hidden if has_hidden and find(tables, hidden := hidden_name(name)) else name


def _earlier_kind(mark: Mark) -> str:
    """Release 0.2.0 did not record the kind, so the value that its copies left has to tell."""
    if not mark.finished or mark.value is None:
        return ""
    return kind_of(mark.value) if mark.column else "time"


def _memory_rows(mark: Mark) -> set[str]:
    return {memory.row for memory in (mark.memory, mark.pending and mark.pending.memory) if memory and memory.row}


def _require_idle(tables: Tables, mark: Mark) -> Pending | None:
    if mark.pending and is_in_use(tables, mark.pending):
        raise UsageError(f"Run {mark.pending.run_id} is using watermark '{mark.name}'. Wait for it, or cancel it.")
    return mark.pending


def _stored(tables: Tables, name: str) -> StoredValue[Mark]:
    return StoredValue(tables, (_TABLE, "marks", key_of(name.lower())), Mark, codec=msgpack, new=lambda: Mark(name))
