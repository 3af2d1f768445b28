"""Which files a data flow's source reads, by Spark's wildcards, and what happens to them afterwards."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from itertools import takewhile

from activities.call import Call
from activities.endpoints.files.moving import delete_moved, unfinished
from activities.endpoints.files.places import Place
from activities.endpoints.files.selection import below, has_wildcard, in_window, listed_files, select
from activities.turns.arrivals import Arrivals, Choice, note_listing
from shared.clock import assume_utc
from shared.connections.resolver import Service
from shared.dataflows.options import FileSource
from shared.dataflows.types import FlowError
from shared.definitions.files import StoreReadSettings
from shared.stores.base import Entry, Store, join
from shared.stores.errors import PathNotFound
from shared.stores.writers import is_being_written

MAX_ALTERNATIVES = 1000
# Stands for null in a folder named `column=value`.
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def container_of(place: Place) -> str:
    """What a data flow's paths are relative to."""
    return place.container or (place.folder.partition("/")[0] if place.legacy else "")


def files_of(call: Call, service: Service, place: Place, options: FileSource) -> list[Entry]:
    store, root, paths = place.store, container_of(place), list(options.wildcard_paths)
    filters = StoreReadSettings(
        modified_datetime_start=_time(options.modified_after),
        modified_datetime_end=_time(options.modified_before),
        file_list_path=place.path if options.file_list else "",
    )
    found = _found(place, paths, filters)
    files = _in_window(found, filters)
    if options.purge_files or options.move_files:
        left = unfinished(call, store, files, is_named=[entry.path for entry in files] == [place.path])
        files = [entry for entry in files if entry.path not in left]
    if call.turn and not place.is_url and (call.turn.span or options.purge_files or options.move_files):
        extent = root if paths or options.file_list else place.folder
        arrivals = Arrivals(call, service, store, extent)
        if [entry.path for entry in files] != [place.path] and any(choice.loads for choice in arrivals.choices):
            late = arrivals.late(files)
            files = [entry for entry in files if entry.path not in late]
        choice = Choice(root, place.folder, place.name, filters, flow_paths=paths)
        note_listing(call, service, store, extent, choice, files)
    where = ", ".join(join(root, path) for path in options.wildcard_paths) or place.path
    if not files and not options.ignore_no_files_found:
        raise FlowError(f"No file was found at '{where}' in '{store.name}'. Set ignoreNoFilesFound if that is fine.")
    if not found and (options.wildcard_paths or has_wildcard(place.name)):
        call.warn(f"The wildcard '{where}' matched no files.")
    return files


def chosen(place: Place, paths: list[str], filters: StoreReadSettings) -> list[Entry]:
    return _in_window(_found(place, paths, filters), filters)


def _found(place: Place, paths: list[str], filters: StoreReadSettings) -> list[Entry]:
    store, root = place.store, container_of(place)
    if paths:
        patterns = [one for written in paths for one in _alternatives(written)]
        return [entry for pattern in patterns for entry in _matching(place, root, store.clean(pattern))]
    if filters.file_list_path:
        return list(listed_files(place._replace(folder=root), filters.file_list_path))
    if place.is_url:
        return [store.stat(place.name)]
    return list(_matching(place, place.folder, place.name, has_wildcard(place.name)))


def _in_window(found: list[Entry], window: StoreReadSettings) -> list[Entry]:
    return list({entry.path: entry for entry in found if not entry.modified or in_window(entry, window)}.values())


def _time(text: str) -> datetime | None:
    """From ISO 8601, or from milliseconds since 1970."""
    if not text:
        return None
    try:
        time = datetime.fromtimestamp(int(text) / 1000, UTC) if text.isdigit() else datetime.fromisoformat(text)
    except (ValueError, OverflowError):
        raise FlowError(f"'{text}' is not a time.") from None
    return assume_utc(time)


def _alternatives(pattern: str) -> list[str]:
    """The patterns that `{a,b}` stands for."""
    done, pending = [], [pattern]
    while pending:
        head, closed, tail = pending.pop().partition("}")
        start, opened, choices = head.rpartition("{")
        if closed and opened:
            pending += [start + choice + tail for choice in reversed(choices.split(","))]
        else:
            done.append(head + closed + tail)
        if len(done) + len(pending) > MAX_ALTERNATIVES:
            raise FlowError(f"A wildcard path stands for at most {MAX_ALTERNATIVES:,} alternatives.")
    return done


def _matching(place: Place, root: str, pattern: str, is_wild: bool = True) -> Iterator[Entry]:
    """The files that match, and all below the folders that do. Like Spark, skips names that start with _ or a dot."""
    segments = pattern.split("/") if pattern else []
    fixed = list(takewhile(lambda segment: not is_wild or not set(segment) & set("*?["), segments))
    base, rest = join(root, *fixed), segments[len(fixed) :]
    start = place._replace(folder=base, name="") if rest else place._replace(folder="", name=base)
    with suppress(PathNotFound):
        selection = select(start, StoreReadSettings(), recursive=True)
        for entry in sorted(selection.files, key=lambda one: one.path):
            names = [] if selection.named else entry.path[len(base) :].strip("/").split("/")
            hidden = any(name[0] == "." or (name[0] == "_" and "=" not in name) for name in names)
            if not hidden and _matches(rest, names):
                yield entry


def _matches(segments: list[str], names: list[str]) -> bool:
    reached = {0}
    for segment in segments:
        if segment == "**":
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(names) and fnmatchcase(names[at], segment)}
        if not reached:
            return False
    return True


def destination(place: Place, options: FileSource, path: str) -> str:
    """Where `moveFiles: [from, to]` puts a file. With only `to`, the file keeps its whole path below it."""
    if not options.move_files:
        return ""
    store, root = place.store, container_of(place)
    old, new = (join(root, store.clean(one)) for one in ["", *options.move_files][-2:])
    if (rest := below(old, path)) is None:
        raise FlowError(f"moveFiles cannot move '{path}', which is not below '{old}'.")
    return join(new, rest)


def move_or_delete(call: Call, store: Store, path: str, etag: str, target: str) -> None:
    """Deletes a file that was read, after copying it to `target` if there is one. A newer file is left alone."""
    entry = store.find(path)
    if entry is None or target == path:
        return
    if target and entry.etag == etag and not is_being_written(store, entry):
        token = store.stage_copy(store, entry, target)
        if token is None:
            with store.open(entry) as stream, store.stage(target) as staging:
                shutil.copyfileobj(stream, staging)
                token = staging.finish()
        store.commit(token)
    elif target:
        call.warn(f"'{path}' was written to after it was read, so it was not moved.")
        return
    delete_moved(call, store, entry._replace(etag=etag))
