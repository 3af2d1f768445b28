"""Opens stand-in files, and locks them against other processes.

DuckDB lets only one process open a file, so it is open only while in use, and that process's threads share it. The lock
covers the whole folder: with one for each file, two copies in opposite directions would deadlock.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, Generic, TypeVar

import duckdb

from shared import duck
from shared.databases.model import DatabaseError
from shared.permissions import keep_permissions
from shared.retrying import RetryPolicy, Transient
from shared.standins.sql.errors import Interrupted
from shared.stopping import StopSignal, stop_signal

# The name under which a file is attached. The file's own name could clash with a schema's.
CATALOG = '"stand-in"'
_POLL = 0.02
# Opening and closing a file cost ten times what a small statement does, so a run keeps it open for its next activity.
_IDLE_SECONDS = 0.25
_WANTED = ".wanted"  # a file in the folder, by which another process asks for it
_WAIT_FOR_OTHER_PROGRAMS = RetryPolicy(tries=60, first_wait=0.2, longest_wait=0.5)  # 30 seconds

T = TypeVar("T")
_holders: dict[threading.Lock, StopSignal] = {}


@contextmanager
def locked(lock: threading.Lock, interrupted: threading.Event) -> Iterator[None]:
    """Waiting for another activity, if that is still working, does not count against the timeout."""
    signal, is_taken = stop_signal(), lock.acquire(blocking=False)
    while not is_taken:
        if interrupted.is_set():
            raise Interrupted
        holder = _holders.get(lock, signal)
        with nullcontext() if holder is signal or holder.is_stopped else signal.waiting("a stand-in database"):
            is_taken = lock.acquire(timeout=_POLL)
    _holders[lock] = signal
    try:
        yield
    finally:
        del _holders[lock]
        lock.release()


class _RefCounted(Generic[T]):
    """A resource that the first user opens and the last one closes."""

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._stack = ExitStack()
        self._users = 0
        self._value: T

    @contextmanager
    def use(self, opener: Callable[[ExitStack], T], interrupted: threading.Event) -> Iterator[T]:
        with locked(self._guard, interrupted), ExitStack() as stack:
            if not self._users:
                self._value = opener(stack)
                self._stack = stack.pop_all()
            self._users += 1
        try:
            yield self._value
        finally:
            with self._guard:
                self._users -= 1
                if not self._users:
                    self._stack.close()


class OpenFile:
    """DuckDB fails the later of two transactions that touch the same rows, so only one may write at a time."""

    def __init__(self, root: duckdb.DuckDBPyConnection) -> None:
        self.root = root
        self.writer = threading.Lock()
        self.version = 0  # rises with each committed change of a definition
        # By version, what a closed connection had read of definitions. The next connection takes it over.
        self.known: dict[int, dict[str, Any]] = {}
        self.is_usable = True  # until DuckDB meets an error after which it must be opened again


_folders: dict[Path, _RefCounted[None]] = {}
_files: dict[Path, _RefCounted[OpenFile]] = {}
_idle: dict[Path, ExitStack] = {}
_idle_guard = threading.Lock()
_inodes: dict[Path, int | None] = {}  # of each file, as it was last opened


@contextmanager
def use(
    path: Path, setup: str, fill: Callable[[OpenFile], None], interrupted: threading.Event, stays_open: bool = False
) -> Iterator[OpenFile]:
    """`setup` configures DuckDB. A file that is missing appears only once `fill` has succeeded.

    With `stays_open`, the file is closed a moment after the block, or by `close_idle`.
    """
    path = path.parent.resolve() / path.name

    def open_file(stack: ExitStack) -> OpenFile:
        if not path.exists():
            _create(path, setup, fill, interrupted)
        _inodes[path] = _inode(path)
        return OpenFile(stack.enter_context(_attach(path, setup, interrupted)))

    if path in _idle and _inodes.get(path) != _inode(path):  # deleted or replaced, so writes to it would be lost
        close_idle()
    with ExitStack() as hold:
        file = hold.enter_context(_held(path, open_file, interrupted))
        yield file
        if not file.is_usable or _take_request(path.parent):
            close_idle()
        elif stays_open:
            _keep(path, hold.pop_all())


def _inode(path: Path) -> int | None:
    with suppress(FileNotFoundError):
        return path.stat().st_ino
    return None


def close_idle() -> None:
    with _idle_guard:
        while _idle:
            _idle.popitem()[1].close()


def _keep(path: Path, hold: ExitStack) -> None:
    def expire() -> None:
        with _idle_guard:
            hold.close()

    timer = threading.Timer(_IDLE_SECONDS, expire)
    hold.callback(timer.cancel)
    with _idle_guard:
        if path in _idle:
            _idle[path].close()
        _idle[path] = hold
        timer.start()


def _take_request(folder: Path) -> bool:
    """Whether another process has asked for the folder. One that is still waiting asks again."""
    with suppress(FileNotFoundError):
        (folder / _WANTED).unlink()
        return True
    return False


def replace(
    path: Path, backup: Path, setup: str, fill: Callable[[OpenFile], None], interrupted: threading.Event
) -> None:
    """Makes the file anew, and keeps the earlier one as `backup`."""
    path = path.parent.resolve() / path.name
    is_replaced = False
    close_idle()

    def swap(stack: ExitStack) -> OpenFile:
        nonlocal is_replaced
        with _attach(path, setup, interrupted) as root:
            root.execute(f"CHECKPOINT {CATALOG}")
        _create(path, setup, fill, interrupted, backup)
        is_replaced = True
        return OpenFile(stack.enter_context(_attach(path, setup, interrupted)))

    with _held(path, swap, interrupted):
        if not is_replaced:
            raise DatabaseError(f"The stand-in {path} is in use, so it cannot be rebuilt now.")


@contextmanager
def _held(path: Path, opener: Callable[[ExitStack], OpenFile], interrupted: threading.Event) -> Iterator[OpenFile]:
    folder_lock = _folders.setdefault(path.parent, _RefCounted())
    with (
        folder_lock.use(lambda stack: _lock(path.parent, stack, interrupted), interrupted),
        _files.setdefault(path, _RefCounted()).use(opener, interrupted) as file,
    ):
        yield file


def _lock(folder: Path, stack: ExitStack, interrupted: threading.Event) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if sys.platform == "win32":  # only DuckDB's own lock applies there
        return None
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    stack.callback(os.close, descriptor)
    while True:
        with suppress(BlockingIOError):
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        (folder / _WANTED).touch()
        if interrupted.wait(_POLL):
            raise Interrupted


def _create(
    path: Path, setup: str, fill: Callable[[OpenFile], None], interrupted: threading.Event, backup: Path | None = None
) -> None:
    draft = path.with_name(f".{path.name}.new")

    def discard() -> None:
        for leftover in (draft, Path(f"{draft}.wal"), Path(f"{path}.wal")):
            leftover.unlink(missing_ok=True)

    discard()
    try:
        with _attach(draft, setup, interrupted) as root:
            fill(OpenFile(root))
            root.execute(f"CHECKPOINT {CATALOG}")
        keep_permissions(path, draft)
        if backup:
            path.rename(backup)
        draft.replace(path)
    finally:
        discard()


def _attach(path: Path, setup: str, interrupted: threading.Event) -> duckdb.DuckDBPyConnection:
    root = duckdb.connect(config=duck.ISOLATED | {"temp_directory": f"{path}.tmp"})
    try:
        _WAIT_FOR_OTHER_PROGRAMS.run(
            lambda: root.execute(f"ATTACH {duck.text(str(path))} AS {CATALOG} (TYPE duckdb)"),
            lambda result: Transient() if _is_in_use(result) and not interrupted.is_set() else None,
        )
    except duckdb.Error as error:
        root.close()
        advice = "Close the program that has it open." if _is_in_use(error) else "Delete it to have it made anew."
        raise DatabaseError(f"The stand-in {path} cannot be opened. {advice} {error}") from None
    root.execute(f"SET GLOBAL TimeZone = 'UTC'; {setup}; SET allowed_configs = ['TimeZone']; {duck.LOCK}")
    return root


def _is_in_use(error: object) -> bool:
    return any(sign in str(error) for sign in ("Could not set lock", "being used by another process"))
