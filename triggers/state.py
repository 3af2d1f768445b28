"""Each trigger's progress: one row, changed by ETag, so that hosts that tick at the same time agree."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple

import msgspec

from shared.definitions.factory import Factory, Resource
from shared.definitions.settings import Json
from shared.definitions.triggers import Rules, Trigger, read_trigger
from shared.errors import UsageError
from shared.runs.messages import derived_id, new_id
from shared.runs.runtime import Runtime
from shared.state.tables import key_of, update

_TABLE, _PARTITION, _LISTINGS = "triggers", "state", "listing"


class Window(msgspec.Struct, omit_defaults=True):
    """A window that is due and has not ended."""

    opened: datetime
    # Counts every run of the window, reruns included. Each run's id is derived from it.
    attempt: int = 0
    retries: int = 0
    running: bool = False
    not_before: datetime | None = None
    waits_for: str = ""
    # A user asked for a rerun, which goes ahead even while the trigger is stopped.
    asked_for: bool = False
    cancelled: bool = False
    # The pipeline that it was last started with.
    pipeline: str = ""


class WindowChange(msgspec.Struct):
    """A change of a window's status, to be written to its trigger run."""

    version: int
    number: int
    attempt: int
    status: str
    message: str
    # Empty if it has no run.
    pipeline: str
    # Set if a rerun of its run made it succeed.
    run_id: str = ""


class Overdue(msgspec.Struct):
    """Occurrences that no tick had reached when their schedule was stopped, changed or deleted."""

    rules: Json
    first: datetime
    last: datetime


# These fields are stored under other names.
_STORED_AS = {"overdue": "owed", "unrecorded": "notes", "last_change": "last_note"}


class TriggerState(msgspec.Struct, omit_defaults=True, rename=_STORED_AS):
    name: str
    # A random id that distinguishes this trigger from a deleted one of the same name.
    epoch: str
    # Since when it has been started. None while it is stopped.
    started: datetime | None = None
    # The `runtimeState` that was last published for it, in lower case, and empty for none. None if not known yet.
    declared: str | None = None
    # When the clock last came back from a leap ahead: the time that it had reached, and the time that it came back to.
    rewound_from: datetime | None = None
    rewound_to: datetime | None = None
    error: str = ""
    # The earliest occurrence or window that has not been dealt with, and the `typeProperties` that it came from.
    pending: datetime | None = None
    rules: Json = {}
    # Reruns that a command has left for the next tick: the earlier trigger run's id, by the new one's.
    reruns: dict[str, str] = {}
    # Schedule triggers only.
    overdue: list[Overdue] = []
    is_schedule: bool = False
    # Storage events: when it was stopped. Cleared once a last listing has been made.
    stopped: datetime | None = None
    # Tumbling: the `startTime`, `frequency` and `interval` by which its windows are numbered.
    grid: Json = {}
    # Tumbling: the windows below `next` have succeeded, unless they are open, have failed or are in the backlog.
    next: int = 0
    # Where the newest go first: the start and stop of each range of windows that are due and have not been opened.
    backlog: list[tuple[int, int]] = []
    first_attempt: int = 0  # of each window that opens
    open: dict[int, Window] = {}
    # The ids of the latest requests to rerun a window, so that one which is sent again does nothing.
    rerun_requests: list[str] = []
    # Ranges of failed windows, as a sorted list: start, stop, start, stop and so on.
    failed: list[int] = []
    # Changes still to be recorded. The state is stored first, so no record shows a change that lost an ETag race.
    unrecorded: list[WindowChange] = []
    last_change: int = 0

    def window_id(self, number: int) -> str:
        """The id of that window's trigger run."""
        return derived_id(self.epoch, number)

    def has_succeeded(self, number: int) -> bool:
        is_to_come = number in self.open or any(start <= number < stop for start, stop in self.backlog)
        return 0 <= number < self.next and not is_to_come and not self._has_failed(number)

    def set_failed(self, number: int, failed: bool) -> None:
        for edge in (number, number + 1) if failed != self._has_failed(number) else ():
            at = bisect_left(self.failed, edge)
            if self.failed[at : at + 1] == [edge]:
                del self.failed[at]
            else:
                self.failed.insert(at, edge)

    def drop_schedule(self, now: datetime) -> None:
        if self.is_schedule and self.pending and self.pending <= now:
            self.overdue.append(Overdue(self.rules, self.pending, now))
        self.pending, self.rules, self.is_schedule = None, {}, False

    def _has_failed(self, number: int) -> bool:
        return bisect_right(self.failed, number) % 2 == 1


class Published(NamedTuple):
    """A published trigger whose definition is valid."""

    name: str
    definition: Trigger
    rules: Rules
    factory: Factory

    @classmethod
    def of(cls, factory: Factory, resource: Resource) -> "Published":
        if resource.broken:
            raise UsageError(resource.broken)
        return cls(resource.name, *read_trigger(resource.properties), factory)


_decode = msgspec.json.Decoder(TriggerState).decode


def all_states(runtime: Runtime) -> dict[str, TriggerState]:
    """By lower-case name."""
    states = (_decode(row.value) for row in runtime.tables.scan(_TABLE, _PARTITION))
    return {state.name.lower(): state for state in states}


def state_of(runtime: Runtime, name: str) -> TriggerState:
    row = runtime.tables.get(_TABLE, _PARTITION, key_of(name.lower()))
    return _decode(row.value) if row else TriggerState(name, "")


def change_state(runtime: Runtime, name: str, change: Callable[[TriggerState], object]) -> TriggerState:
    """`change` edits the state in place. It may be called more than once."""
    versions: list[TriggerState] = []

    def edit(value: bytes | None) -> bytes | None:
        state = _decode(value) if value else TriggerState(name, new_id())
        versions.append(state)
        change(state)
        changed = msgspec.json.encode(state)
        return None if changed == value else changed

    update(runtime.tables, _TABLE, _PARTITION, key_of(name.lower()), edit)
    return versions[-1]


def listing_row(name: str) -> tuple[str, str, str]:
    """Where a storage event trigger keeps its last listing."""
    return _TABLE, _LISTINGS, key_of(name.lower())


def forget(runtime: Runtime, name: str) -> None:
    """Removes a deleted trigger's state, except for overdue occurrences, which are still to be recorded as Missed."""

    def empty(value: bytes | None) -> bytes | None:
        return value and msgspec.json.encode(TriggerState(name, new_id(), overdue=_decode(value).overdue))

    key = key_of(name.lower())
    left = update(runtime.tables, _TABLE, _PARTITION, key, empty)
    for partition in [_LISTINGS] if left and _decode(left).overdue else [_LISTINGS, _PARTITION]:
        runtime.tables.delete(_TABLE, partition, [key])
