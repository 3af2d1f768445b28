"""What Blob Storage and S3 share: flat keys in containers, shown as folders."""

import re
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from typing import BinaryIO
from xml.etree import ElementTree

from shared.stopping import with_stop_signal
from shared.stores.base import Entry, Store, WriteOptions, join
from shared.stores.errors import Changed, Forbidden, InvalidPath, PathNotFound, StoreError, Unavailable
from shared.stores.transfer import BACKGROUND, ranged
from shared.stores.transport import Body, Headers, Response, Unreachable

CONTENT_HEADERS = ("Content-Type", "Content-Encoding", "Content-Language", "Content-Disposition", "Cache-Control")
_MONTHS = "JanFebMarAprMayJunJulAugSepOctNovDec"
_ERRORS: dict[int, type[StoreError]] = {401: Forbidden, 403: Forbidden, 404: PathNotFound, 412: Changed, 416: Changed}


class ObjectStore(Store):
    keeps_metadata = True
    has_folders = False
    connections = 16
    background = BACKGROUND
    root = ""  # `<container>/<folder>`, if the store covers only part of an account

    @abstractmethod
    def _send(self, method: str, path: str, query: Headers, headers: Headers, body: Body) -> Response:
        """Signs and sends a request. The response may have any status."""

    @abstractmethod
    def _containers(self) -> Iterator[Entry]: ...

    @abstractmethod
    def _scan(self, folder: str, prefix: str, recursive: bool, page: int | None = None) -> Iterator[tuple[str, Entry]]:
        """Keys below a folder, each with an entry that has no path yet. A folder's key may end with "/"."""

    @abstractmethod
    def _describe(self, path: str, headers: Mapping[str, str]) -> Entry: ...

    @abstractmethod
    def _remove(self, path: str, etag: str) -> None: ...

    def allow(self, connections: int | None) -> None:
        self.background = min(connections - 1, BACKGROUND) if connections else BACKGROUND

    def list(self, folder: str, *, recursive: bool = False, prefix: str = "") -> Iterator[Entry]:
        folder = self.clean(folder)
        if not (folder or self.root):
            for container in self._containers():
                if container.path.startswith(prefix):
                    yield container
                    yield from self.list(container.path, recursive=True) if recursive else ()
            return
        empty, folders = True, set()
        for key, entry in self._scan(folder, prefix, recursive):
            empty = False
            if key.endswith("/") and not entry.size:
                key, entry = key.rstrip("/"), Entry("", True, 0, entry.modified)
            if entry.is_folder:
                # A folder can be listed twice: as an empty marker object, and as a prefix of other keys.
                if key in folders:
                    continue
                folders.add(key)
            if key:
                yield entry._replace(path=join(folder, key))
        if empty and self._split(folder)[1] and not self._is_folder(folder):
            raise PathNotFound(self.name, folder)

    def stat(self, path: str) -> Entry:
        path = self.clean(path)
        container, key = self._split(path)
        if key:
            with suppress(PathNotFound):
                return self._describe(path, self._request("HEAD", path).headers)
        if container and not self._has_keys(path) and key:
            raise PathNotFound(self.name, path)
        return Entry(path, True)

    def open(self, entry: Entry, *, seekable: bool = False, start: int = 0, end: int | None = None) -> BinaryIO:
        entry = self._file(entry)
        stop = entry.size if end is None else min(end, entry.size)
        return ranged(
            lambda first, last: self._fetch(entry, first, last), start, stop, ahead=0 if seekable else self.background
        )

    def read(self, entry: Entry) -> bytes:
        entry = self._file(entry)
        return self._fetch(entry, 0, entry.size) if entry.size else b""

    def delete(self, entry: Entry) -> None:
        if not entry.path.strip("/\\."):
            raise InvalidPath(self.name, entry.path, "The root of a store cannot be deleted.")
        if not entry.is_folder:
            self._remove_if_present(entry.path, entry.etag)
            return
        folder = self.clean(entry.path)
        markers = []
        with suppress(PathNotFound), ThreadPoolExecutor(self.connections) as pool:
            keys = self._scan(folder, "", True)
            while page := [(f"{folder}/{key}", found.is_folder) for key, found in islice(keys, 1000)]:
                markers += [path for path, is_folder in page if is_folder]
                remove = with_stop_signal(self._remove_if_present)
                list(pool.map(remove, (path for path, is_folder in page if not is_folder)))
        # A hierarchical namespace removes only empty folders. A container itself stays.
        for path in reversed(markers):
            self._remove_if_present(path)
        if self._split(folder)[1] and self._is_folder(folder):
            self._remove_if_present(folder)

    def _request(
        self, method: str, path: str, *, query: Headers | None = None, headers: Headers | None = None, body: Body = None
    ) -> Response:
        """A successful response."""
        try:
            response = self._send(method, path, query or {}, headers or {}, body)
        except Unreachable as error:
            raise Unavailable(self.name, path, str(error)) from None
        if response.status >= 300:
            raise self._failure(path, response)
        return response

    def _remove_if_present(self, path: str, etag: str = "") -> None:
        try:
            self._remove(path, etag)
        except PathNotFound:
            pass
        except Changed:  # If-Match also fails when the file no longer exists.
            if self.find(path):
                raise

    def _file(self, entry: Entry) -> Entry:
        entry = entry if entry.etag else self.stat(entry.path)
        if entry.is_folder:
            raise InvalidPath(self.name, entry.path, "It is not a file.")
        return entry

    def _fetch(self, entry: Entry, start: int, end: int) -> bytes:
        headers = {"if-match": f'"{entry.etag}"'}
        if end - start < entry.size:
            headers["range"] = f"bytes={start}-{end - 1}"
        response = self._request("GET", entry.path, headers=headers)
        if len(response.data) != end - start or response.headers.get("ETag", entry.etag).strip('"') != entry.etag:
            raise Changed(self.name, entry.path)
        return response.data

    def _has_keys(self, folder: str) -> bool:
        return next(self._scan(folder, "", True, 1), None) is not None

    def _is_folder(self, path: str) -> bool:
        found = self.find(path)
        return bool(found and found.is_folder)

    def _split(self, path: str) -> tuple[str, str]:
        """The container and the key. A key may hold repeated slashes, but not dots, which a server would resolve."""
        if "." in path and not {".", ".."}.isdisjoint(path.replace("\\", "/").split("/")):
            raise InvalidPath(self.name, path, "A path may not contain '.' or '..'.")
        container, _, key = join(self.root, path).partition("/")
        return container, key

    def _target(self, path: str) -> str:
        """The clean path of a file to write."""
        path = self.clean(path)
        if not (path and self._split(path)[1]):
            raise InvalidPath(self.name, path, "A file needs a container and a name.")
        return path

    def _write_headers(self, path: str, options: WriteOptions, content: str, metadata: str) -> Headers:
        headers = {content + name.lower(): value for name, value in options.content.items()}
        headers |= {metadata + name: value.strip() for name, value in options.metadata.items()}
        for name, value in headers.items():
            if not (re.fullmatch(r"[\w.-]+", name, re.ASCII) and value.isascii() and value.isprintable()):
                problem = f"The metadata '{name.removeprefix(metadata)}' must be printable ASCII, with a plain name."
                raise StoreError(self.name, path, problem)
        return headers

    def _failure(self, path: str, response: Response) -> StoreError:
        # The rest of the body can quote the request, with its signature.
        found = re.search(r"<Message>([^<\n]{1,300})", response.data.decode(errors="replace"))
        kind = _ERRORS.get(response.status, Unavailable if response.status in (408, 429, 500, 503) else StoreError)
        answer = f"{response.status} {error_code(response)}".strip()
        return kind(self.name, path, f"The service answered {answer}{': ' + found[1] if found else '.'}")

    def _document(self, path: str, response: Response) -> ElementTree.Element:
        try:
            return ElementTree.fromstring(response.data)
        except ElementTree.ParseError:
            raise StoreError(self.name, path, "The server is not this kind of store. Check its URL.") from None


def error_code(response: Response) -> str:
    # S3 sends spaces for as long as a slow request takes.
    found = re.search(rb"<Code>(\w+)", response.data[:1000] + response.data[-2000:])
    return response.headers.get("x-ms-error-code") or (found[1].decode() if found else "")


def http_time(text: str | None) -> datetime | None:
    """Parses `Sun, 06 Nov 1994 08:49:37 GMT` faster than the standard library does, since a listing has thousands."""
    if not text:
        return None
    _, day, month, year, clock, _ = text.split()
    hour, minute, second = clock.split(":")
    return datetime(int(year), _MONTHS.index(month) // 3 + 1, int(day), int(hour), int(minute), int(second), 0, UTC)


def headers_with_prefix(headers: Mapping[str, str], prefix: str) -> dict[str, str]:
    return {name[len(prefix) :]: value for name, value in headers.items() if name.lower().startswith(prefix)}
