"""The interface of a file store.

Paths are `<container>/<folder>/<name>`, and "" is the root. Every method cleans the paths that it is given, so none
leaves the root. A store is safe to share between threads, and raises only the errors of `shared.stores.errors`,
or Stopped: once its attempt has been stopped, a store sends no request except to discard what it has staged.
"""

import io
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

from shared.errors import Stopped
from shared.stopping import unstoppable
from shared.stores.errors import Changed, InvalidPath, PathNotFound, StoreError

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

# JSON that names staged bytes. It holds no secret, may cross tasks and machines, and has "path" and "size".
Token = dict[str, Any]
MIB = 1 << 20


class Entry(NamedTuple):
    path: str
    is_folder: bool = False
    size: int = 0
    modified: datetime | None = None  # aware; None for a folder that exists only as a prefix
    etag: str = ""  # changes when the content does; if empty, reads do not check for changes
    md5: bytes | None = None  # only where the store keeps one; see Store.md5
    created: datetime | None = None
    # `stat` fills these two; a listing may leave them empty.
    metadata: Mapping[str, str] = {}
    content: Mapping[str, str] = {}  # Content-Type, -Encoding, -Language, -Disposition and Cache-Control
    is_appendable: bool = False  # an append or page blob

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


class WriteOptions(NamedTuple):
    block_size: int | None = None  # in bytes; a hint
    metadata: Mapping[str, str] = {}  # only where Store.keeps_metadata
    content: Mapping[str, str] = {}  # likewise; keys as in Entry.content
    md5: bytes | None = None  # recorded where the store keeps one
    in_place: bool = False  # for SFTP servers that forbid renaming: the file is visible while it is written
    owner: str = ""  # letters and digits that `Store.sweep` finds the staged file by


DEFAULTS = WriteOptions()


class Staging(io.RawIOBase):
    """A file being written that readers cannot see yet. Leaving its `with` block without `finish` discards it.

    `close` does nothing, so a wrapper (gzip, pyarrow) may call it.
    """

    size = 0
    _finished = False

    def finish(self) -> Token:
        """Waits until every byte is in the store. The token is for `Store.commit` or `Store.discard`."""
        token = self._finish()
        self._finished = True
        return {**token, "size": self.size}

    def write(self, data: "ReadableBuffer") -> int:
        view = memoryview(data).cast("B")
        self._write(view)
        self.size += len(view)
        return len(view)

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self.size

    def close(self) -> None:
        pass

    def __exit__(self, *failure: object) -> None:
        if not self._finished:
            self._finished = True
            with unstoppable():
                self._abandon()

    def _write(self, view: memoryview) -> None:
        """Takes all of the view, which may be reused after the call."""
        raise NotImplementedError

    def _finish(self) -> Token:
        raise NotImplementedError

    def _abandon(self) -> None:
        raise NotImplementedError


class Store(ABC):
    """A read-only store implements `list`, `stat` and `open`."""

    name: str  # of the linked service
    # The URL of its root, where the linked service's host alone does not tell it from other stores.
    address = ""
    keeps_metadata = False
    # Whether a folder still exists once it is empty. False on object stores, where a folder is a prefix.
    has_folders = True
    # Whether `stage_part` and `join_parts` work.
    stages_parts = False
    # Whether a staging is a hidden file, which a killed process leaves behind.
    stages_files = False
    # How many files are worth moving at once.
    connections = 4

    @abstractmethod
    def list(self, folder: str, *, recursive: bool = False, prefix: str = "") -> Iterator[Entry]:
        """The files and folders whose path below `folder` starts with `prefix` (no "/"), lazily, in a stable order.

        A recursive listing has a folder only where the store has a real one, and before its contents.
        Raises PathNotFound, on iteration, if the folder is absent or is a file. Staged files are never listed.
        """

    @abstractmethod
    def stat(self, path: str) -> Entry:
        """A file or folder. Raises PathNotFound."""

    @abstractmethod
    def open(self, entry: Entry, *, seekable: bool = False, start: int = 0, end: int | None = None) -> BinaryIO:
        """Reads a file from `list` or `stat`, raising Changed if its ETag is no longer the entry's.

        By default it reads ahead from `start` to `end`; with `seekable` it fetches only what is asked, of the whole
        file. `read(n)` gives fewer than n bytes only at the end. Close it.
        """

    def find(self, path: str) -> Entry | None:
        try:
            return self.stat(path)
        except PathNotFound:
            return None

    def read(self, entry: Entry) -> bytes:
        """All of a small file."""
        with self.open(entry) as stream:
            return stream.read()

    def md5(self, entry: Entry) -> bytes | None:
        """What GetMetadata reports as `contentMD5`."""
        return entry.md5

    def stage(self, path: str, options: WriteOptions = DEFAULTS) -> Staging:
        """Starts a file that appears, with its folders and container, only at `commit`. Stagings never mix."""
        raise self._cannot(path, "written")

    def commit(self, token: Token) -> None:
        """Makes the staged file visible at once, replacing any other. Safe to repeat.

        Of two stagings of one path, the one committed second either replaces the first whole or raises Changed.
        """
        raise self._cannot(token["path"], "written")

    def discard(self, token: Token) -> None:
        """Drops staged bytes. Safe to repeat, harmless after `commit`, and works after a stop."""
        raise self._cannot(token["path"], "written")

    def put(self, path: str, data: bytes, options: WriteOptions = DEFAULTS) -> None:
        """Writes a small file atomically, in one request where the store can."""
        with self.stage(path, options) as staging:
            staging.write(data)
            token = staging.finish()
        try:
            self.commit(token)
        except (StoreError, Stopped):
            self.discard(token)
            raise

    def delete(self, entry: Entry) -> None:
        """Removes a file, or a folder and its contents, if it exists; a changed ETag raises Changed."""
        raise self._cannot(entry.path, "deleted from")

    # Optional abilities.

    def is_link(self, path: str) -> bool:
        return False

    def require_writable(self, path: str) -> None:  # noqa: B027
        """Raises Forbidden if the path is known to be read-only. For those who write through `object_url`."""

    def allow(self, connections: int | None) -> None:  # noqa: B027
        """Bounds the connections that one file uses, where it could use several. None lifts the bound."""

    def open_unchunked(self, entry: Entry) -> BinaryIO:
        """Like `open`, for servers that cannot read from an offset or do not tell a file's true size."""
        return self.open(entry)

    def sweep(self, folder: str, owner: str, recursive: bool) -> None:  # noqa: B027
        """Removes the folder's staged files that have this owner, where the store `stages_files`."""

    def make_folder(self, path: str) -> None:  # noqa: B027
        """Creates a folder and its parents, where the store `has_folders`."""

    def stage_copy(self, source: "Store", entry: Entry, path: str, options: WriteOptions = DEFAULTS) -> Token | None:
        """Stages a copy whose bytes do not pass through this process. None if that cannot be done from `source`."""
        return None

    def stage_part(self, path: str, options: WriteOptions = DEFAULTS) -> Staging:
        """Like `stage`, for one byte range of a file. Any task may stage any part."""
        raise self._cannot(path, "written in parts")

    def join_parts(self, parts: "Parts") -> Token:
        """One token for the parts' bytes, in the order given. Sends no request."""
        raise self._cannot(parts[0]["path"], "written in parts")

    def local_path(self, entry: Entry) -> str | None:
        """Where this machine has the file, for native readers. Call `verify` after reading it."""
        return None

    def verify(self, entry: Entry) -> None:
        """Raises Changed unless the file is still as it was listed."""
        if entry.etag and self.stat(entry.path).etag != entry.etag:
            raise Changed(self.name, entry.path)

    def object_url(self, path: str) -> tuple[str, dict[str, str]] | None:
        """A URL and storage options for obstore or deltalake. The options hold secrets and may expire."""
        return None

    def clean(self, path: str) -> str:
        """The path with single forward slashes and none at its ends. Raises InvalidPath for `..`."""
        segments = [segment for segment in path.replace("\\", "/").split("/") if segment not in ("", ".")]
        if ".." in segments:
            raise InvalidPath(self.name, path, "A path may not contain '..'.")
        if "\0" in path or "\r" in path or "\n" in path:
            raise InvalidPath(self.name, repr(path)[1:-1], "A path may not contain a line break or a null.")
        return "/".join(segments)

    def _cannot(self, path: str, what: str) -> StoreError:
        return StoreError(self.name, path, f"This kind of store cannot be {what}.")


Parts = list[Token]


def join(*pieces: str) -> str:
    """Joins the pieces that are not empty."""
    return "/".join(piece for piece in pieces if piece)


def staging_name(owner: str = "") -> str:
    """The hidden name of a staged file, for stores that commit by renaming."""
    return f".headrace-{owner}{os.urandom(12).hex()}.part"


def is_staging_name(name: str, owner: str = "") -> bool:
    return name.startswith(f".headrace-{owner}") and name.endswith(".part")
