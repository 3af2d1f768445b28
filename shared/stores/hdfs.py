"""HDFS through its REST interface, WebHDFS. As in ADF, files can be read and deleted but not written."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import BinaryIO, TypeVar
from urllib.parse import quote, urlencode

import msgspec

from shared.connections.resolver import Service
from shared.definitions.stores import Hdfs
from shared.errors import ActivityError, CannotRunHere
from shared.http.addresses import combine
from shared.http.client import MB, Client
from shared.http.messages import HttpError, Request, Response
from shared.stores.base import Entry, Store, join
from shared.stores.errors import Forbidden, InvalidPath, PathNotFound, StoreError, Unavailable
from shared.stores.transfer import BACKGROUND, ranged

_LARGEST_ANSWER = 256 * MB
T = TypeVar("T")


class _Status(msgspec.Struct, rename="camel"):
    type: str
    length: int
    modification_time: int
    path_suffix: str = ""
    file_id: int = 0

    def entry(self, path: str) -> Entry:
        modified = datetime.fromtimestamp(self.modification_time / 1000, UTC)
        if self.type == "DIRECTORY":
            return Entry(path, is_folder=True, modified=modified)
        return Entry(path, False, self.length, modified, f"{self.file_id}-{self.modification_time}-{self.length}")


class _Stat(msgspec.Struct, rename="pascal"):
    file_status: _Status


class _Statuses(msgspec.Struct, rename="pascal"):
    file_status: list[_Status]


class _Listing(msgspec.Struct, rename="pascal"):
    file_statuses: _Statuses


class _Deletion(msgspec.Struct):
    boolean: bool


class HdfsStore(Store):
    def __init__(self, service: Service) -> None:
        self.name, self._service, self._settings = service.name, service, service.settings(Hdfs)
        self._ahead = BACKGROUND

    def list(self, folder: str, *, recursive: bool = False, prefix: str = "") -> Iterator[Entry]:
        folder = self.clean(folder)
        statuses = self._ask(folder, "LISTSTATUS", _Listing).file_statuses.file_status
        if statuses and not statuses[0].path_suffix:  # a file lists itself
            raise PathNotFound(self.name, folder)
        for status in statuses:
            if status.path_suffix.startswith(prefix):
                yield (entry := status.entry(join(folder, status.path_suffix)))
                if recursive and entry.is_folder:
                    yield from self.list(entry.path, recursive=True)

    def stat(self, path: str) -> Entry:
        path = self.clean(path)
        return self._ask(path, "GETFILESTATUS", _Stat).file_status.entry(path)

    def open(self, entry: Entry, *, seekable: bool = False, start: int = 0, end: int | None = None) -> BinaryIO:
        entry = entry._replace(path=self.clean(entry.path)) if entry.etag else self.stat(entry.path)
        if entry.is_folder:
            raise InvalidPath(self.name, entry.path, "It is not a file.")

        def fetch(first: int, last: int) -> bytes:
            try:
                data = self._send("GET", entry.path, op="OPEN", offset=first, length=last - first).body
            except PathNotFound:
                self.stat(entry.path)  # a Copy may skip a file that has gone, but never one that is still there
                detail = "The DataNode cannot find it. Hadoop 2.7 misreads some names that hold '%' or '+'."
                raise StoreError(self.name, entry.path, detail) from None
            self.verify(entry)  # WebHDFS has no conditional read
            if len(data) != last - first:
                raise StoreError(self.name, entry.path, f"The server sent {len(data)} of {last - first} bytes.")
            return data

        stop = entry.size if end is None else min(end, entry.size)
        return ranged(fetch, start, stop, ahead=0 if seekable else self._ahead)

    def allow(self, connections: int | None) -> None:
        self._ahead = min(connections - 1, BACKGROUND) if connections else BACKGROUND

    def delete(self, entry: Entry) -> None:
        path = self.clean(entry.path)
        if not path:
            raise InvalidPath(self.name, entry.path, "The root of a store cannot be deleted.")
        with suppress(PathNotFound):
            self.verify(entry)
            answer = self._send("DELETE", path, op="DELETE", recursive=str(entry.is_folder).lower())
            if not self._decoded(path, answer, _Deletion).boolean and self.find(path):
                raise StoreError(self.name, path, "The server did not delete it.")

    def _ask(self, path: str, operation: str, model: type[T]) -> T:
        return self._decoded(path, self._send("GET", path, op=operation), model)

    def _decoded(self, path: str, answer: Response, model: type[T]) -> T:
        try:
            return msgspec.json.decode(answer.body, type=model)
        except msgspec.DecodeError:
            raise self._not_webhdfs(path, answer) from None

    def _not_webhdfs(self, path: str, answer: Response) -> StoreError:
        detail = f"{answer.request} did not answer as WebHDFS does: {answer.text[:200]!r}. Its url ends in /webhdfs/v1."
        return StoreError(self.name, path, detail)

    def _send(self, method: str, path: str, **query: str | int) -> Response:
        settings = self._settings
        query |= {"user.name": settings.user_name} if settings.user_name else {}
        try:
            # A client serves one thread, and a store many.
            with Client(self._service, settings.url) as client:
                url = combine(client.base, f"/{quote(path)}?{urlencode(query)}")
                return client.fetch(Request(method, url, {"Accept-Encoding": "identity"}), _LARGEST_ANSWER)
        except HttpError as error:
            raise self._failure(path, error) from None
        except CannotRunHere:
            raise
        except ActivityError as error:
            raise StoreError(self.name, path, str(error)) from None

    def _failure(self, path: str, error: HttpError) -> StoreError:
        answer, reason = error.response, ""
        with suppress(ActivityError, LookupError, TypeError):
            reason = str(answer.json()["RemoteException"]["message"]).partition("\n")[0] if answer else ""
        if answer and answer.status == 404:
            return PathNotFound(self.name, path) if reason else self._not_webhdfs(path, answer)
        kind = Forbidden if error.status in (401, 403) else Unavailable if error.transient else StoreError
        return kind(self.name, path, reason or str(error))


def connect(service: Service) -> HdfsStore:
    return HdfsStore(service)
