"""Storage events where there is no Event Grid: each tick compares a listing with the one before."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple
from weakref import WeakKeyDictionary

import msgspec
from msgspec.structs import replace

from shared.connections.resolver import Resolver
from shared.definitions import catalog
from shared.definitions.catalog.entries import FileConnector
from shared.definitions.factory import Resource
from shared.definitions.triggers import CREATED, DELETED, BlobEventRules
from shared.errors import HeadraceError, UsageError
from shared.runs import retention
from shared.runs.masking import masked_error
from shared.runs.runtime import Runtime
from shared.state.tables import Conflict, Tables
from shared.stores.base import Entry, Store
from shared.stores.connect import open_store
from shared.stores.errors import PathNotFound
from shared.stores.writers import has_writer
from triggers import firing
from triggers.events import BlobEvent, account_of, fire_for, matches_path, occurrence_for
from triggers.state import Published, TriggerState, change_state, listing_row, state_of

MOST_FILES = 100_000
# A local file counts as complete once its size and time have not changed for this long.
_SETTLE = timedelta(seconds=2)
_EMULATOR = re.compile(r"127\.0\.0\.1|localhost|devstoreaccount1|usedevelopmentstorage")
_LONGEST_PAUSE = 30
# Another host may have seen a file that this one has not, so the stored listing is read again after these seconds.
_TRUSTED_FOR = 60
_Found = dict[str, tuple[Store, Entry]]


class _Listing(msgspec.Struct):
    """A listing, with the start, filters and stores that it was made for."""

    started: datetime | None = None
    begins: str = ""
    ends: str = ""
    services: list[str] = []
    local: str = ""
    # ETags by `<linked service>/<container>/<path>`.
    files: dict[str, str] = {}
    settling: dict[str, tuple[str, datetime]] = {}
    # When the first listing with this result began.
    since: datetime | None = None

    def covers(self, place: str) -> bool:
        service, container, path = place.split("/", 2)
        return service in self.services and matches_path(self.begins, self.ends, container, path)


class _LastListing(NamedTuple):
    """The last listing that this process has compared and stored. The times are monotonic."""

    listing: _Listing
    unchanged_since: float
    compared: float
    listed: float
    is_remote: bool

    def is_too_soon(self, now: float) -> bool:
        """Storage bills each listing, so after a quiet minute they slow down."""
        quiet = now - self.unchanged_since
        return self.is_remote and quiet > 60 and now - self.listed < min(quiet / 10, _LONGEST_PAUSE)


# By state store, and then by trigger.
_last_listings: WeakKeyDictionary[Tables, dict[str, _LastListing]] = WeakKeyDictionary()


def compare(
    runtime: Runtime,
    trigger: Published,
    *,
    real_accounts: bool,
    fresh_until: float = 0,
    known: TriggerState | None = None,
) -> None:
    """Stand-ins and emulators are always listed. A Function app leaves `real_accounts` to Event Grid.

    Until `fresh_until` (monotonic), the request that starts the trigger has not returned, so no file found is new.
    Given the state that a tick has just read, a listing that finds nothing new costs no request to the state store.
    """
    assert isinstance(trigger.rules, BlobEventRules)
    rules, now, where = trigger.rules, runtime.clock(), listing_row(trigger.name)
    resolver = Resolver(trigger.factory, runtime.environment.local, now)
    names = _services(trigger, rules, local=resolver.local is not None, real_accounts=real_accounts)
    if not names:
        return
    state, memory = known or state_of(runtime, trigger.name), _last_listings.setdefault(runtime.tables, {})
    after = _Listing(state.started, rules.blob_path_begins_with, rules.blob_path_ends_with, names, str(resolver.local))
    last, began = memory.get(trigger.name), time.monotonic()
    if last and (state.stopped or state.error or replace(last.listing, files={}, since=None) != after):
        last = None
    if last and last.is_too_soon(began):
        return
    if last and began - last.compared < _TRUSTED_FOR:
        files = {place: entry.etag for place, (_, entry) in _list_files(resolver, names, rules).items()}
        if files == last.listing.files:
            memory[trigger.name] = last._replace(listed=began)
            return
    memory.pop(trigger.name, None)
    # The stored listing is read first, so that it is never newer than the one that it is compared with.
    row = runtime.tables.get(*where)
    before = msgspec.json.decode(row.value, type=_Listing) if row else _Listing()
    found = _list_files(resolver, names, rules)
    if state_of(runtime, trigger.name).started != state.started:
        return
    if before.local != after.local:
        before = _Listing()
    if before.started not in (None, state.started) and state.stopped:
        _record_missed(runtime, trigger, before, found, state.stopped)
    if state.started:
        is_fresh = before.started != state.started and time.monotonic() < fresh_until
        # Trigger runs before the cutoff are purged, so older files might fire a second time.
        since = None if is_fresh else max(state.started, retention.cutoff(runtime))
        for event in _changes(before, after, found, now, since):
            if not runtime.fires_triggers:
                return
            fire_for(runtime, trigger, event, state.started)
    after.since = before.since
    if after != before:
        after.since = now
        with suppress(Conflict):  # another host has stored the same listing
            runtime.tables.write(*where, msgspec.json.encode(after), row.etag if row else None)
    if not after.settling:
        is_remote = any(not resolver.service({"referenceName": name}).local for name in names)
        unchanged_since = last.unchanged_since if last and last.listing.files == after.files else began
        memory[trigger.name] = _LastListing(after, unchanged_since, began, began, is_remote)

    def done(current: TriggerState) -> None:
        if current.stopped == state.stopped:
            current.stopped = None

    if state.stopped:
        change_state(runtime, trigger.name, done)


def _list_files(resolver: Resolver, names: list[str], rules: BlobEventRules) -> _Found:
    found: _Found = {}
    try:
        for name in names:
            store = open_store(resolver.service({"referenceName": name}))
            for entry in _files(store, rules):
                found[f"{name}/{entry.path}"] = store, entry
                if len(found) > MOST_FILES:
                    raise UsageError(
                        f"More than {MOST_FILES:,} files match. Narrow blobPathBeginsWith, or use Event Grid."
                    )
    except HeadraceError as error:
        raise HeadraceError(masked_error(str(error), resolver.secrets, resolver.public)) from None
    return found


def _changes(
    before: _Listing, after: _Listing, found: _Found, now: datetime, since: datetime | None
) -> Iterator[BlobEvent]:
    """Fills in `after` as it goes. With no earlier listing to compare, a file is new if modified from `since` on."""
    goes_on = before.started == after.started
    for place, (store, entry) in found.items():
        known = before.files.get(place) if goes_on else None
        if goes_on and place.partition("/")[0] in before.services:
            is_old = known == entry.etag or not before.covers(place)
        else:
            is_old = not (since and entry.modified) or _is_before(entry.modified, since)
        waiting = before.settling.get(place)
        if is_old:
            after.files[place] = entry.etag
        elif _has_settled(store, entry, waiting, now):
            after.files[place] = entry.etag
            yield _event(CREATED, place, entry.size, entry.etag)
        else:
            after.settling[place] = waiting if waiting and waiting[0] == entry.etag else (entry.etag, now)
            after.files |= {place: known} if known else {}
    for place in sorted(before.files.keys() - found.keys()) if goes_on else ():
        if after.covers(place):
            yield _event(DELETED, place, None, before.files[place])._replace(is_listed=True, earliest=before.since)


def _is_before(modified: datetime, moment: datetime) -> bool:
    """Blob Storage keeps whole seconds. A file that may be new counts as new."""
    return modified < (moment if modified.microsecond else moment.replace(microsecond=0))


def _record_missed(runtime: Runtime, trigger: Published, before: _Listing, found: _Found, stopped: datetime) -> None:
    """Records as Missed the files that arrived between the last listing and the stop."""
    for place, (_, entry) in found.items():
        came = before.files.get(place) != entry.etag and entry.modified and entry.modified <= stopped
        event = _event(CREATED, place, entry.size, entry.etag)
        if came and before.covers(place) and (occurrence := occurrence_for(trigger, event, stopped)):
            why = "The trigger was stopped before a host saw this."
            firing.record_missed(runtime, trigger.name, trigger.definition.type, occurrence, why)


def _event(kind: str, place: str, size: int | None, etag: str) -> BlobEvent:
    _, container, path = place.split("/", 2)
    return BlobEvent(kind, "", container, path, size, etag)


def _services(trigger: Published, rules: BlobEventRules, *, local: bool, real_accounts: bool) -> list[str]:
    """The linked services that name the trigger's account or, failing that, all that stand in for some account."""

    def text(resource: Resource) -> str:
        return f"{resource.name} {resource.properties}".lower()

    storage = [
        each
        for each in trigger.factory.all("linkedService")
        if isinstance(entry := catalog.connector(each.type), FileConnector) and entry.has_blob_events
    ]
    stand_ins = [each for each in storage if (local and not each.overridden) or _EMULATOR.search(text(each))]
    account = account_of(rules)
    pattern = re.compile(rf"(?<![a-z0-9]){re.escape(account)}(?![a-z0-9])")
    named = [each for each in (storage if real_accounts else stand_ins) if account and pattern.search(text(each))]
    if real_accounts and not (named or stand_ins):
        raise UsageError(f"No linked service names the account '{account}', so only events posted to /events fire it.")
    # Two linked services for one real account would list the same blobs.
    return [each.name for each in ([each for each in named if each in stand_ins] or named[:1] or stand_ins)]


def _files(store: Store, rules: BlobEventRules) -> Iterator[Entry]:
    container, whole, below = rules.blob_path_begins_with.removeprefix("/").partition("/")
    folders = below.removeprefix("blobs/").split("/")[:-1] if below.startswith("blobs/") else []
    for entry in _below(store, "", [container, *folders] if whole else []):
        first, _, path = entry.path.partition("/")
        if (
            not entry.is_folder
            and path
            and matches_path(rules.blob_path_begins_with, rules.blob_path_ends_with, first, path)
        ):
            yield entry


def _below(store: Store, folder: str, steps: list[str]) -> Iterator[Entry]:
    """A trigger's filters ignore case and stores do not, so each folder of the path is looked up in its parent."""
    with suppress(PathNotFound):
        if folder and not steps:
            yield from store.list(folder, recursive=True)
            return
        for entry in list(store.list(folder)):
            if entry.is_folder and (not steps or entry.name.lower() == steps[0].lower()):
                yield from _below(store, entry.path, steps[1:])


def _has_settled(store: Store, entry: Entry, seen: tuple[str, datetime] | None, now: datetime) -> bool:
    """A blob appears whole. A local file appears as soon as it is opened."""
    path = store.local_path(entry)
    return path is None or (
        seen is not None and seen[0] == entry.etag and now - seen[1] >= _SETTLE and not _is_open(path)
    )


def _is_open(path: str) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        return bool(has_writer(file.fileno()))
    return False
