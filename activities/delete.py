"""The Delete activity."""

import csv
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from io import StringIO
from itertools import count
from posixpath import dirname

from activities.call import Call
from activities.endpoints.files.places import is_files, locate
from activities.endpoints.files.selection import filters_of, has_wildcard, select
from activities.threads import each
from activities.turns.arrivals import Arrivals
from activities.widening import refuse_widened, selection_settings
from shared.connections.resolver import Dataset
from shared.definitions.copying import Delete
from shared.definitions.settings import Json, at
from shared.errors import ActivityError
from shared.stopping import unstoppable
from shared.stores.base import Entry, join
from shared.stores.connect import file_connector, open_store
from shared.stores.errors import PathNotFound, StoreError
from shared.stores.local import LocalStore

_MAX_THREADS = 64


def run(call: Call) -> Json:
    settings = call.settings(Delete)
    dataset = call.resolver.dataset(settings.dataset)
    if not is_files(dataset):
        raise ActivityError(f"Delete removes files, and dataset '{dataset.name}' is a {dataset.type}.")
    marked = call.marked("properties")
    marked_dataset = call.resolver.dataset(at(marked, "dataset"), marked=True)
    refuse_widened(selection_settings(marked_dataset, at(marked, "storeSettings")))
    deletion = _Deletion(call, dataset, settings)
    try:
        deleted = deletion.run()
    finally:
        with unstoppable():  # the log must name what was deleted before a stop
            deletion.log.write()
    return {
        "datasetName": dataset.name,
        "type": dataset.service.type,
        "recursive": deletion.recursive,
        "isWildcardUsed": bool(deletion.filters.wildcard_folder_path or deletion.filters.wildcard_file_name),
        "maxConcurrentConnections": deletion.threads,
        "filesDeleted": deleted,
        **({"logPath": deletion.log.folder} if deletion.log.store else {}),
    }


class _Deletion:
    def __init__(self, call: Call, dataset: Dataset, settings: Delete) -> None:
        self.call, self._service = call, dataset.service
        place = self.place = locate(dataset)
        filters = self.filters = filters_of(place, settings.store_settings)
        self.recursive = settings.recursive if filters.recursive is None else filters.recursive
        limit = filters.max_concurrent_connections or settings.max_concurrent_connections
        self.threads = min(limit or place.store.connections, _MAX_THREADS)
        self.log = _Log(call, settings)
        self._has_containers = bool(file_connector(dataset.service).container_key)
        self._done = count(1)
        chooses_paths = filters.wildcard_folder_path or filters.prefix or filters.file_list_path
        narrowed = chooses_paths or filters.wildcard_file_name or filters.modified_datetime_start
        self._deletes_folder = self.recursive and not (narrowed or filters.modified_datetime_end)
        if not (place.path or chooses_paths) and (self._has_containers or self._deletes_folder):
            raise ActivityError(f"Dataset '{dataset.name}' names no folder. Delete does not empty a whole store.")

    def run(self) -> int:
        store, path = self.place.store, self.place.path
        if self.filters.file_list_path:
            store.stat(self.filters.file_list_path)  # The list must exist, though the files in it need not.
        try:
            selection = select(self.place, self.filters, self.recursive, self.call.warn)
            # A file that the list names but that does not exist has no ETag and no modified time.
            files = [entry for entry in selection.files if entry.etag or entry.modified]
        except PathNotFound as error:
            if self.filters.wildcard_folder_path or self.filters.wildcard_file_name:
                self.call.warn(f"The wildcard matched no files. {error}")
            elif has_wildcard(path):
                self.call.warn(f"No file is named '{path}'. To delete by a wildcard, set it in storeSettings.")
            return 0
        arrivals = Arrivals(self.call, self._service, store, path if selection.named else selection.base)
        late = arrivals.late(files)
        to_delete = files = chosen = [entry for entry in files if entry.path not in late]
        takes_folder = self._deletes_folder and not selection.named
        if takes_folder and isinstance(store, LocalStore):
            to_delete = files = self._not_behind_links(files)
            if kept := len(chosen) - len(files):
                self.call.warn(f"{kept:,} file(s) were not deleted, since they lie behind a shortcut or a link.")
        self.call.confirm()
        if takes_folder and arrivals.choices:
            return self._empty_folder(files)
        if takes_folder:
            to_delete = self._whole_folder()
        each(self._remove, to_delete, self.threads)
        removed = {entry.path for entry in to_delete}
        for entry in files:
            if entry.path not in removed:
                self.log.add(entry)
        return len(files)

    def _empty_folder(self, files: list[Entry]) -> int:
        """For a folder in which files may arrive. It goes only if it is empty once these have gone."""
        store, path = self.place.store, self.place.path
        each(self._remove, self._not_behind_links(files), self.threads)
        with suppress(PathNotFound):
            if not self._not_behind_links(store.list(path, recursive=True)):
                each(self._remove, self._whole_folder(), self.threads)
        return len(files)

    def _not_behind_links(self, entries: Iterable[Entry]) -> list[Entry]:
        """The files that deleting the folder removes."""
        store, path = self.place.store, self.place.path

        @cache
        def is_linked(folder: str) -> bool:
            return len(folder) >= max(1, len(path)) and (store.is_link(folder) or is_linked(dirname(folder)))

        return [entry for entry in entries if not (entry.is_folder or is_linked(dirname(entry.path)))]

    def _whole_folder(self) -> list[Entry]:
        """The folder, and not each file in it, so that no link is followed. A container is only emptied."""
        path = self.place.path
        return list(self.place.store.list(path)) if self._has_containers and "/" not in path else [Entry(path, True)]

    def _remove(self, entry: Entry) -> None:
        self.call.check()
        try:
            self.place.store.delete(entry)
        except StoreError as error:
            self.log.add(entry, str(error))
            raise
        self.log.add(entry)
        if not entry.is_folder:
            self.call.progress["filesDeleted"] = next(self._done)


class _Log:
    def __init__(self, call: Call, settings: Delete) -> None:
        where = settings.log_storage_settings if settings.enable_logging else None
        service = where.linked_service_name if where else None
        self.store = open_store(call.resolver.service(service)) if service else None
        self.folder = join((where.path.strip("/") if where else "") or "deleteactivity-logs", call.activity_run_id)
        self._name = f"{call.activity_run_id}.csv"
        self._rows = [("Name", "Category", "Status", "Error")]

    def add(self, entry: Entry, error: str = "") -> None:
        if self.store:
            self._rows.append(
                (entry.path, "Folder" if entry.is_folder else "File", "Failed" if error else "Deleted", error)
            )

    def write(self) -> None:
        if self.store is None:
            return
        path, text = join(self.folder, self._name), StringIO()
        earlier = self.store.find(path)  # written by an earlier run of this task
        csv.writer(text).writerows(self._rows[1:] if earlier else self._rows)
        self.store.put(path, (self.store.read(earlier) if earlier else b"") + text.getvalue().encode())
