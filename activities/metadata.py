"""The GetMetadata activity. Only `structure` and `columnCount` read a file's content."""

from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from activities.call import Call
from activities.endpoints import CanDescribe, open_source
from activities.endpoints.files.places import Place, is_files, locate
from activities.endpoints.files.selection import filters_of, has_wildcard, in_window, url_name
from activities.endpoints.files.wildcards import Pattern
from activities.turns.arrivals import Choice, note_listing
from shared.connections.resolver import Dataset
from shared.definitions.copying import GetMetadata
from shared.definitions.files import StoreReadSettings
from shared.definitions.settings import Json
from shared.errors import ActivityError
from shared.stores.base import Entry, Store
from shared.stores.errors import PathNotFound

MAX_CHILDREN = 100_000
_COLUMNS = ("structure", "columnCount")


def run(call: Call) -> Json:
    settings = call.settings(GetMetadata)
    dataset = call.resolver.dataset(settings.dataset)
    return _of_files(call, dataset, settings) if is_files(dataset) else _of_table(call, dataset, settings)


def _of_files(call: Call, dataset: Dataset, settings: GetMetadata) -> Json:
    """A field that does not apply, such as a folder's size, is left out."""
    place = locate(dataset, call.resolver.reveal(call.properties.get("storeSettings")))
    store, filters, fields = place.store, filters_of(place, settings.store_settings), settings.field_list
    pattern = Pattern(place.name) if has_wildcard(place.name) and not place.is_url else None
    try:
        entry = _matched(place, pattern, filters, fields) if pattern else _named(place)
        if not entry.is_folder and not in_window(entry, filters):
            raise PathNotFound(store.name, entry.path, "That is, not with a modified time in the given window.")
    except PathNotFound:
        if "exists" in fields:
            return {"exists": False} | ({"childItems": []} if pattern and "childItems" in fields else {})
        raise
    getters: dict[str, Callable[[], Any]] = {
        "exists": lambda: True,
        "itemName": lambda: url_name(entry.path) if place.is_url else entry.name,
        "itemType": lambda: _kind(entry),
        "created": lambda: _time(entry.created),
        "lastModified": lambda: _time(entry.modified),
    }
    if entry.is_folder:
        getters["childItems"] = lambda: _children(call, dataset, place, entry, filters, pattern)
    else:
        getters["size"] = lambda: entry.size
        getters["contentMD5"] = lambda: b64encode(digest).decode() if (digest := store.md5(entry)) else None
    result: Json = {field: value for field in fields if field in getters and (value := getters[field]()) is not None}
    if any(field in _COLUMNS for field in fields):
        source = {key: call.properties.get(key) for key in ("storeSettings", "formatSettings")}
        if pattern:
            source["storeSettings"] = (source["storeSettings"] or {}) | {"wildcardFileName": place.name}
        result |= _columns(_file_structure(call, dataset, source), settings)
    return result


def _named(place: Place) -> Entry:
    return place.store.stat(place.path) if place.path or place.is_url else Entry("", True)


def _matched(place: Place, pattern: Pattern, filters: StoreReadSettings, fields: Sequence[str]) -> Entry:
    """The folder, if `childItems` is to list the files that match. Otherwise the first of those files."""
    folder = _named(place._replace(name=""))
    if "childItems" in fields and "exists" not in fields:
        return folder
    first = next(_entries(place.store, folder, filters, pattern), None)
    if first is None:
        raise PathNotFound(place.store.name, place.path, "No file matches.")
    return folder if "childItems" in fields else first


def _of_table(call: Call, dataset: Dataset, settings: GetMetadata) -> Json:
    source = open_source(call, dataset, {})
    if not isinstance(source, CanDescribe):
        raise ActivityError(f"GetMetadata cannot describe dataset '{dataset.name}', which is a {dataset.type}.")
    if others := [field for field in settings.field_list if field not in ("exists", *_COLUMNS)]:
        raise ActivityError(f"A table has no {', '.join(others)}. Ask for exists, structure or columnCount.")
    result: Json = {"exists": source.exists()} if "exists" in settings.field_list else {}
    if result.get("exists", True) and any(field in _COLUMNS for field in settings.field_list):
        result |= _columns(source.structure(), settings)
    return result


def _columns(structure: list[Json], settings: GetMetadata) -> Json:
    found = {"structure": structure, "columnCount": len(structure)}
    return {field: found[field] for field in settings.field_list if field in found}


def _file_structure(call: Call, dataset: Dataset, settings: Json) -> list[Json]:
    from shared.formats.batches import closing_batches
    from shared.formats.documents import as_columns
    from shared.formats.types import interim_name

    batches = open_source(call, dataset, settings).read({})
    with closing_batches(batches):
        first = next(as_columns(islice(batches, 1)))
    return [{"name": field.name, "type": interim_name(field)} for field in first.schema]


def _entries(store: Store, folder: Entry, filters: StoreReadSettings, pattern: Pattern | None) -> Iterator[Entry]:
    entries = store.list(folder.path, prefix=pattern.prefix if pattern else "")
    if pattern:
        entries = (entry for entry in entries if not entry.is_folder and pattern.matches(entry.name))
    if filters.modified_datetime_start or filters.modified_datetime_end:
        entries = (entry for entry in entries if not entry.is_folder and in_window(entry, filters))
    return entries


def _children(
    call: Call, dataset: Dataset, place: Place, folder: Entry, filters: StoreReadSettings, pattern: Pattern | None
) -> list[Json]:
    entries = list(islice(_entries(place.store, folder, filters, pattern), MAX_CHILDREN + 1))
    if len(entries) > MAX_CHILDREN:
        raise ActivityError(f"'{folder.path}' has more than {MAX_CHILDREN:,} items. Narrow them by modified time.")
    narrowed = StoreReadSettings(
        wildcard_file_name=place.name if pattern else "",
        modified_datetime_start=filters.modified_datetime_start,
        modified_datetime_end=filters.modified_datetime_end,
    )
    choice = Choice(place.container, folder.path, "", narrowed, recursive=False, loads=False)
    note_listing(call, dataset.service, place.store, folder.path, choice, entries)
    return [{"name": entry.name, "type": _kind(entry)} for entry in sorted(entries, key=lambda entry: entry.name)]


def _kind(entry: Entry) -> str:
    return "Folder" if entry.is_folder else "File"


def _time(moment: datetime | None) -> str | None:
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}" if moment else None
