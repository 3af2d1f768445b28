"""The files and tables that an activity uses. Nothing here opens a connection."""

import json
import re
from collections.abc import Iterator
from hashlib import sha256
from typing import TYPE_CHECKING, Any, Literal

from activities.call import Call
from activities.endpoints.files.places import is_files, locate
from activities.endpoints.files.selection import filters_of
from activities.endpoints.files.wildcards import Pattern
from shared.connections.resolver import Dataset, Service
from shared.definitions.endpoints import read_known
from shared.definitions.files import StoreReadSettings
from shared.definitions.settings import Json, at
from shared.runs.masking import texts_in
from shared.state.turns import Place
from shared.stores.base import Store, join
from shared.stores.connect import file_connector, lakehouse_tables
from shared.stores.local import LocalStore

if TYPE_CHECKING:
    from shared.databases.model import Table

Use = Literal["read", "write", "clear"]
# Stands for an expression of an activity that has not started. A place then takes in all that it might turn out to be.
UNKNOWN = "\ue000"
_FILTERS = ("wildcardFolderPath", "wildcardFileName", "fileFilter", "prefix", "fileListPath")
_SERVER_KEYS = ("server", "host", "dsn", "accountidentifier", "serviceurl", "url", "accountname", "connectionstring")
# The settings with which a sink of rows does more than append.
_REPLACES = {
    "preCopyScript": r"\s*\S.*",
    "sqlWriterStoredProcedureName": ".+",
    "writeBehavior": "upsert",
    "writeMethod": "upsert",
    "tableActionOption": "upsert|overwrite.*",
}
_NAME = r'(?:\[[^\]]+\]|"[^"]+"|`[^`]+`|[\w$]+)'
_TABLE = rf"{_NAME}(?:\s*\.\s*{_NAME}){{0,2}}"
# These are compiled on first use, since most copies have no SQL.
_EMPTIES = (
    rf"(?i)\b(?:delete\s+(?:top\s*\(\w+\)\s*)?(?:(?:\w+\s+)?from\s+)?|truncate\s+(?:table\s+)?|drop\s+table\s+)"
    rf"(?:if\s+exists\s+|only\s+)?({_TABLE}(?:\s*,\s*{_TABLE})*)"
)
_FILTER = r"(?i)\s+where\b"
_INSERTS = rf"(?i)\binsert\s+(?:into\s+)?({_TABLE})"


def of_copy(call: Call) -> Iterator[Place]:
    reading, writing = at(call.properties, "source") or {}, at(call.properties, "sink") or {}
    source, sink = call.resolver.dataset(call.inputs[0]), call.resolver.dataset(call.outputs[0])
    settings = at(reading, "storeSettings")
    moves = str(at(settings, "deleteFilesAfterCompletion") or "").lower() not in ("", "false")
    read = [each._replace(is_moved=moves) for each in of_dataset("clear" if moves else "read", source, settings)]
    yield from read
    if not is_files(sink):
        yield from of_sink(sink, writing)
        return
    # Files in a folder are named after their sources, so only copies of the same files replace each other's.
    origin = (
        repr([[each.path for each in read], at(settings, "wildcardFileName")])
        if is_files(source)
        else call.operation_id
    )
    target = locate(sink)
    name = target.name or sha256(origin.encode()).hexdigest()
    yield in_store("write", sink.service, target.store, join(target.folder, name), is_file=bool(target.name))


def written_folder(place: Place) -> str:
    """The path of a place that is written to, without the hash that `of_copy` adds to a folder."""
    return re.sub("[0-9a-f]{64}/$", "", place.path)


def of_delete(call: Call) -> Iterator[Place]:
    return of_dataset("clear", _dataset(call), at(call.properties, "storeSettings"))


def of_metadata(call: Call) -> Iterator[Place]:
    if "childitems" in str(at(call.properties, "fieldList")).lower():
        yield from (place._replace(is_atomic=True) for place in of_dataset("read", _dataset(call)))


def of_lookup(call: Call) -> Iterator[Place]:
    dataset = _dataset(call)
    if dataset.entry.kind == "database":
        yield from emptied_by(_table_of(dataset)[0], at(call.properties, "source"))


def of_sql(call: Call) -> Iterator[Place]:
    """A Script or stored procedure may use any table of its database."""
    from activities.endpoints.database.session import in_database

    service = in_database(call.service(), at(call.properties, "database") or "")
    yield _place("write", _address(service), is_atomic=True)
    yield from emptied_by(service, call.properties)


def of_sink(dataset: Dataset, settings: Json) -> Iterator[Place]:
    """For a sink of rows. The SQL in its settings may empty other tables too."""
    yield from of_dataset("clear" if replaces(settings) else "write", dataset)
    if dataset.entry.kind == "database":
        yield from emptied_by(_table_of(dataset)[0], at(settings, "preCopyScript"))


def replaces(settings: Json) -> bool:
    """Whether a sink with these settings may do anything but append rows."""
    return any(re.fullmatch(value, str(at(settings, key) or ""), re.I | re.S) for key, value in _REPLACES.items())


def of_dataset(use: Use, dataset: Dataset, store_settings: Json | None = None) -> Iterator[Place]:
    kind = dataset.entry.kind
    if kind == "files":
        if not file_connector(dataset.service).serves_urls:
            yield _files(use, dataset, store_settings)
    elif kind == "database":
        service, table = _table_of(dataset)
        if table:
            yield _table(use, service, table)
    elif kind == "delta":
        path = join(*(str(at(dataset.properties, key) or "").strip() for key in ("schema", "table")))
        yield in_store(use, dataset.service, lakehouse_tables(dataset.service), path)._replace(is_atomic=use != "clear")
    elif kind != "rest":
        name = json.dumps(sorted(texts_in(dataset.properties)), ensure_ascii=False)
        yield _place(use, _address(dataset.service), name, is_atomic=use != "clear")


def emptied_by(service: Service, sql: Any) -> Iterator[Place]:
    """The tables that a DELETE, TRUNCATE or DROP TABLE names in any text of `sql`, even within a string."""
    from shared.databases.model import Table

    for text in texts_in(sql):
        for found in re.finditer(_EMPTIES, text):
            has_filter = re.compile(_FILTER).match(text, found.end())
            inserted = re.compile(_INSERTS).findall(text, found.end()) if has_filter else []
            refilled = [_table("clear", service, Table.parse(name)) for name in inserted]
            for name in re.findall(_TABLE, found[1]):
                place = _table("clear", service, Table.parse(name))
                yield place._replace(is_refilled=place in refilled)


def in_store(
    use: Use, service: Service | None, store: Store, path: str, *, is_file: bool = False, start: str = ""
) -> Place:
    """`start` is what the names of the chosen files start with."""
    if isinstance(store, LocalStore):
        root, path = store.place_of(path)
    else:
        root = store.address or (_address(service) if service else "")
    name = f"{path.rpartition('/')[2]}/" if is_file else start
    return _place(use, root, path, name=name, is_atomic=is_file and use == "read")


def _files(use: Use, dataset: Dataset, settings: Json | None) -> Place:
    where = locate(dataset)
    filters = filters_of(where, read_known(StoreReadSettings, {key: at(settings, key) or "" for key in _FILTERS}))
    folder, name, clean = where.folder, where.name, where.store.clean
    if filters.file_list_path:
        return in_store(use, dataset.service, where.store, folder)
    if filters.wildcard_folder_path or filters.wildcard_file_name:
        if filters.wildcard_folder_path:
            pattern = Pattern(clean(filters.wildcard_folder_path))
            folder = join(where.container, pattern.prefix.rpartition("/")[0] if pattern.is_wild else pattern.literal)
        pattern = Pattern(clean(filters.wildcard_file_name) or name)
        start = pattern.prefix + ("/" if pattern.literal and not pattern.is_wild else "")
        return in_store(use, dataset.service, where.store, folder, start="" if "/" in pattern.literal else start)
    if filters.prefix:
        return in_store(use, dataset.service, where.store, join(where.container, clean(filters.prefix) + UNKNOWN))
    return in_store(use, dataset.service, where.store, where.path, is_file=bool(name))


def _dataset(call: Call) -> Dataset:
    return call.resolver.dataset(at(call.properties, "dataset"))


def _table_of(dataset: Dataset) -> tuple[Service, "Table | None"]:
    from activities.endpoints.database.session import place_of

    return place_of(dataset)


def _table(use: Use, service: Service, table: "Table") -> Place:
    schema = "" if table.schema.lower() in ("dbo", "public") else table.schema
    return _place(use, _address(service, table.database), schema, table.name, is_atomic=use != "clear")


def _address(service: Service, database: str = "") -> str:
    """The same for linked services that reach one server, whatever their names and logins."""
    if service.local:
        return f"{service.local}/{service.name}"
    settings = {key.lower(): value for key, value in service.resolver.reveal(service.properties).items()}
    text = str(settings.get("connectionstring") or "")
    if "=" in text.partition("://")[0]:
        from shared.databases.login import parse

        settings = parse(service, text) | settings | {"connectionstring": ""}
    server = str(next(filter(None, map(settings.get, _SERVER_KEYS)), service.name))
    host = re.split("[:,/?]", server.rpartition("@")[2].rpartition("://")[2].removeprefix("tcp:"))[0]
    inside = database or settings.get("database") or settings.get("fileshare") or ""
    return join(host.replace("localhost", "127.0.0.1"), str(inside))


def _place(use: Use, *names: str, name: str = "", is_atomic: bool = False) -> Place:
    path, is_cut, _ = f"{join(*(each.strip('/') for each in names))}/".lower().partition(UNKNOWN)
    return Place(use, path, "" if is_cut else name.lower().partition(UNKNOWN)[0], is_atomic)
