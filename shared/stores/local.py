"""A folder on this machine: a FileServer, or the stand-in for any file store."""

import errno
import io
import json
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from hashlib import file_digest, md5
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, cast

from shared.permissions import keep_permissions
from shared.stores.base import DEFAULTS, Entry, Staging, Store, Token, WriteOptions, is_staging_name, join, staging_name
from shared.stores.errors import Changed, Forbidden, InvalidPath, NoSpace, PathNotFound, StoreError
from shared.syncing import make_folder, sync_folder

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_ERRORS: dict[int | None, type[StoreError]] = {
    errno.ENOENT: PathNotFound,
    errno.ENOTDIR: PathNotFound,
    errno.EACCES: Forbidden,
    errno.EPERM: Forbidden,
    errno.EROFS: Forbidden,
    errno.ENOSPC: NoSpace,
    errno.EDQUOT: NoSpace,
}
_ATTRIBUTE = "user.headrace"


class LocalStore(Store):
    """As a stand-in it keeps metadata in an extended attribute, where the system has those, and does not fsync."""

    stages_files = True

    def __init__(self, name: str, root: Path | str, *, stand_in: bool = True) -> None:
        self.name = name
        self.root = _real(root)
        self.stand_in = self.keeps_metadata = stand_in

    def list(self, folder: str, *, recursive: bool = False, prefix: str = "") -> Iterator[Entry]:
        folder = self.clean(folder)
        if folder or not self.stand_in or os.path.isdir(self.root):
            yield from self._walk(folder, (self._locate(folder),), recursive, prefix)

    def stat(self, path: str) -> Entry:
        path = self.clean(path)
        if os.name == "nt" and not set(path).isdisjoint('*?<>"|'):  # no file there can have such a name
            raise PathNotFound(self.name, path)
        location = self._locate(path)
        with self.errors(path):
            entry = _entry(path, os.stat(location))
        if self.keeps_metadata and hasattr(os, "getxattr"):
            with suppress(OSError):
                metadata, content = json.loads(os.getxattr(location, _ATTRIBUTE))
                return entry._replace(metadata=metadata, content=content)
        return entry

    def open(self, entry: Entry, *, seekable: bool = False, start: int = 0, end: int | None = None) -> BinaryIO:
        return cast(BinaryIO, io.BufferedReader(self._open_checked(entry, start, end)))

    def read(self, entry: Entry) -> bytes:
        with self._open_checked(entry) as file:
            return file.readall()

    def md5(self, entry: Entry) -> bytes | None:
        with io.BufferedReader(self._open_checked(entry)) as stream:
            return file_digest(stream, lambda: md5(usedforsecurity=False)).digest()

    def stage(self, path: str, options: WriteOptions = DEFAULTS) -> "_LocalStaging":
        path = self.clean(path)
        if not path:
            raise InvalidPath(self.name, path, "A file needs a name.")
        self.require_writable(path)
        # Stage in the nearest folder that exists, so that a failed write leaves no new one.
        folder = os.path.dirname(self._locate(path))
        folder = folder if self._is_inside(folder) else self.root  # a token names its staged file from the root
        with self.errors(path):
            if self.stand_in and not os.path.isdir(self.root):
                os.makedirs(self.root, exist_ok=True)
            while len(folder) > len(self.root) and not os.path.isdir(folder):
                folder = os.path.dirname(folder)
            return _LocalStaging(self, path, os.path.join(folder, staging_name(options.owner)), options)

    def stage_copy(self, source: Store, entry: Entry, path: str, options: WriteOptions = DEFAULTS) -> Token | None:
        if not (isinstance(source, LocalStore) and hasattr(os, "copy_file_range")):
            return None
        with source._open_checked(entry) as file, self.stage(path, options) as staging:
            try:
                while moved := os.copy_file_range(file.fileno(), staging.file.fileno(), 1 << 30):
                    staging.size += moved
            except OSError:  # Not every pair of file systems supports it. The ordinary copy reports any real error.
                return None
            file.check()
            return staging.finish() if staging.size == file.end else None

    def commit(self, token: Token) -> None:
        path = token["path"]
        staged, target = self._locate(token["staged"]), self._locate(path)
        folder = os.path.dirname(target)
        with self.errors(path):
            try:
                if not os.path.isdir(folder) and os.path.exists(staged):
                    if self.stand_in:
                        os.makedirs(folder, exist_ok=True)
                    else:
                        make_folder(Path(folder))
                os.replace(staged, target)
            except (FileExistsError, NotADirectoryError):
                raise InvalidPath(self.name, path, "A file has the name of one of its folders.") from None
            except FileNotFoundError:
                if not os.path.exists(target) or _etag(os.stat(target)) != token["etag"]:
                    raise Changed(self.name, path, "Its staged bytes are gone.") from None
        if not self.stand_in:  # before a move deletes the source, or a watermark passes it
            sync_folder(folder)

    def discard(self, token: Token) -> None:
        with self.errors(token["path"]), suppress(FileNotFoundError):
            os.unlink(self._locate(token["staged"]))

    def sweep(self, folder: str, owner: str, recursive: bool) -> None:
        for parent, _, names in islice(os.walk(self._locate(folder)), None if recursive else 1):
            for name in names:
                if is_staging_name(name, owner):
                    with suppress(OSError):
                        os.unlink(os.path.join(parent, name))

    def delete(self, entry: Entry) -> None:
        folder, _, name = self.clean(entry.path).rpartition("/")
        if not name:
            raise InvalidPath(self.name, entry.path, "The root of a store cannot be deleted.")
        location = os.path.join(self._locate(folder), name)  # A link is removed, not followed.
        with self.errors(entry.path), suppress(FileNotFoundError, NotADirectoryError):
            if os.path.islink(location):
                os.unlink(location)
            elif entry.is_folder:
                shutil.rmtree(location)
            elif entry.etag and _etag(os.stat(location)) != entry.etag:
                raise Changed(self.name, entry.path)
            else:
                os.unlink(location)

    def is_link(self, path: str) -> bool:
        folder, _, name = self.clean(path).rpartition("/")
        return os.path.islink(os.path.join(self._locate(folder), name))

    def make_folder(self, path: str) -> None:
        self.require_writable(path)
        with self.errors(path):
            os.makedirs(self._locate(path), exist_ok=True)

    def place_of(self, path: str) -> tuple[str, str]:
        """The root that really holds the path, and the path from there."""
        return self.root, path

    def local_path(self, entry: Entry) -> str:
        with self._open_checked(entry) as file:
            return file.location

    def object_url(self, path: str) -> tuple[str, dict[str, str]]:
        return Path(self._locate(path)).as_uri(), {}

    @contextmanager
    def errors(self, path: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            kind = _ERRORS.get(error.errno)
            if kind is PathNotFound and self.stand_in:
                raise kind(self.name, path, f"Its stand-in is {os.path.join(*self.place_of(path))}.") from None
            raise (kind or StoreError)(self.name, path, "" if kind else f"{error.strerror}.") from None

    def _open_checked(self, entry: Entry, start: int = 0, end: int | None = None) -> "_CheckedFile":
        with self.errors(entry.path):
            return _CheckedFile(self, entry, self._locate(entry.path), start, end)

    def _locate(self, path: str) -> str:
        """The path on disk. Symbolic links are followed, unless they lead out of the root."""
        location = self.root
        for segment in filter(None, self.clean(path).split("/")):
            location = os.path.join(location, segment)
            if os.name == "nt" or os.path.islink(location):
                location = _real(location)
                if not self._is_inside(location):
                    raise Forbidden(self.name, path, "It leads out of the store's folder.")
        return location

    def _is_inside(self, location: str) -> bool:
        return Path(location).is_relative_to(self.root)

    def _walk(self, folder: str, ancestors: tuple[str, ...], recursive: bool, prefix: str) -> Iterator[Entry]:
        with self.errors(folder), os.scandir(ancestors[-1]) as scan:
            found = [item for item in scan if item.name.startswith(prefix) and not is_staging_name(item.name)]
        for item in sorted(found, key=lambda item: item.name):
            path = join(folder, item.name)
            location = _real(item.path) if item.is_symlink() else item.path
            # A link that leads outside is listed as a file, which cannot be opened.
            follow = location is item.path or (self._is_inside(location) and os.path.exists(location))
            try:
                with self.errors(path):
                    entry = _entry(path, item.stat(follow_symlinks=follow))
            except PathNotFound:  # Removed since the scan.
                continue
            yield entry
            if recursive and entry.is_folder and location not in ancestors:
                yield from self._walk(path, (*ancestors, location), True, "")


class _CheckedFile(io.RawIOBase):
    """Checks after each read that the file has not been written to."""

    _file: io.FileIO | None = None

    def __init__(self, store: LocalStore, entry: Entry, location: str, start: int, end: int | None) -> None:
        self._store, self._path, self.location = store, entry.path, location
        if not stat.S_ISREG(os.stat(location).st_mode):
            raise InvalidPath(store.name, entry.path, "It is not a file.")
        self._file = self._open = io.FileIO(location)
        status = os.fstat(self.fileno())
        self._etag = _etag(status)
        if entry.etag and entry.etag != self._etag:
            self.close()
            raise Changed(store.name, entry.path)
        self.end = status.st_size if end is None else min(end, status.st_size)
        self._position = self._open.seek(start) if start else 0

    def check(self) -> None:
        if _etag(os.fstat(self.fileno())) != self._etag:
            raise Changed(self._store.name, self._path)

    def readinto(self, buffer: "WriteableBuffer") -> int:
        with self._store.errors(self._path):
            count = self._open.readinto(memoryview(buffer).cast("B")[: max(0, self.end - self._position)]) or 0
            self.check()
        self._position += count
        return count

    def readall(self) -> bytes:
        pieces = []
        with self._store.errors(self._path):
            while self._position < self.end and (piece := self._open.read(self.end - self._position)):
                self._position += len(piece)
                pieces.append(piece)
            self.check()
        return b"".join(pieces)

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = self._open.seek(offset, whence)
        return self._position

    def fileno(self) -> int:
        return self._open.fileno()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        if self._file:
            self._file.close()
        super().close()


class _LocalStaging(Staging):
    def __init__(self, store: LocalStore, path: str, location: str, options: WriteOptions) -> None:
        self._store, self._path, self._location, self._options = store, path, location, options
        # On Linux the file has no name until it is complete, so that a killed process leaves nothing.
        self._nameless: int | None = None
        if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
            with suppress(OSError):
                self._nameless = os.open(os.path.dirname(location), os.O_TMPFILE | os.O_WRONLY, 0o666)
        self.file = open(location if self._nameless is None else self._nameless, "xb")  # noqa: SIM115
        keep_permissions(store._locate(path), self.file.fileno())

    def _write(self, view: memoryview) -> None:
        with self._store.errors(self._path):
            self.file.write(view)

    def _finish(self) -> Token:
        store, options = self._store, self._options
        with store.errors(self._path):
            self.file.flush()
            if self._nameless is not None:
                # Only with a `src_dir_fd` does every Python version follow the link.
                os.link(f"/proc/self/fd/{self._nameless}", self._location, src_dir_fd=self._nameless)
            if not store.stand_in:
                os.fsync(self.file.fileno())
            elif (options.metadata or options.content) and hasattr(os, "setxattr"):
                kept = json.dumps([dict(options.metadata), dict(options.content)])
                with suppress(OSError):
                    os.setxattr(self._location, _ATTRIBUTE, kept.encode())
            self.file.close()
            etag = _etag(os.stat(self._location))
        return {"path": self._path, "staged": self._location[len(store.root) :], "etag": etag}

    def _abandon(self) -> None:
        with suppress(OSError):
            self.file.close()
        with suppress(OSError):
            os.unlink(self._location)


def _real(location: Path | str) -> str:
    """On Windows, `realpath` adds a prefix to a missing path whose folder another thread creates meanwhile."""
    real = os.path.realpath(location)
    return real.replace("\\\\?\\UNC\\", "\\\\").removeprefix("\\\\?\\") if os.name == "nt" else real


def _etag(status: os.stat_result) -> str:
    return f"{status.st_mtime_ns:x}-{status.st_size:x}"


def _entry(path: str, status: os.stat_result) -> Entry:
    modified = datetime.fromtimestamp(status.st_mtime, UTC)
    born = getattr(status, "st_birthtime", None)
    created = datetime.fromtimestamp(born, UTC) if born else modified
    if stat.S_ISDIR(status.st_mode):
        return Entry(path, True, 0, modified, created=created)
    return Entry(path, False, status.st_size, modified, _etag(status), None, created)
