"""Tables in one SQLite file, which several processes may share."""

import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from random import Random
from typing import Any

from shared.errors import HeadraceError
from shared.forking import after_fork
from shared.state.cipher import make_home
from shared.state.tables import Conflict, Row
from shared.syncing import sync_folder

_DELETE = "DELETE FROM rows WHERE name=? AND part=? AND key=?"
_PAGE = 500
_LOCK_SECONDS = 60
# For ETags. Unlike os.urandom it keeps the GIL, which a busy process is slow to give back.
_random = Random()
after_fork(_random.seed)  # with the same ETags, a stale write would pass for a fresh one


class Database:
    """One connection, shared by threads. A commit survives a killed process and, with `syncs`, a loss of power."""

    def __init__(self, file: Path, schema: str, syncs: bool = False) -> None:
        self._file, self._syncs = file, syncs
        self._lock = threading.RLock()
        with self._using():
            make_home(file.parent)
            self._connection = sqlite3.connect(
                file, timeout=_LOCK_SECONDS, isolation_level=None, check_same_thread=False
            )
            self._prepare(schema)
            if syncs:
                sync_folder(file.parent)

    def _prepare(self, schema: str) -> None:
        # Changing the journal mode does not wait for a lock as other statements do.
        give_up = time.monotonic() + _LOCK_SECONDS
        while True:
            try:
                self._set_syncing(self._syncs)
                self._connection.executescript(f"PRAGMA journal_mode=WAL; {schema}")
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > give_up:
                    raise
                time.sleep(0.01)

    def query(self, statement: str, *values: object) -> list[Any]:
        with self._using():
            return self._connection.execute(statement, values).fetchall()

    @contextmanager
    def transaction(self, syncs: bool = False) -> Iterator[sqlite3.Connection]:
        with self._using(), self._syncing() if syncs and not self._syncs else nullcontext(), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield self._connection

    @contextmanager
    def _syncing(self) -> Iterator[None]:
        self._set_syncing(True)
        try:
            yield
        finally:
            self._set_syncing(False)

    def _set_syncing(self, syncs: bool) -> None:
        self._connection.execute(f"PRAGMA synchronous={'FULL' if syncs else 'NORMAL'}")

    def close(self) -> None:
        with self._using():
            self._connection.close()

    @contextmanager
    def _using(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (sqlite3.Error, OSError) as error:
            raise HeadraceError(f"Cannot use {self._file}: {error}") from None


class SqliteTables:
    def __init__(self, file: Path, syncs: bool = False) -> None:
        self._database = Database(
            file,
            "CREATE TABLE IF NOT EXISTS rows"
            " (name TEXT, part TEXT, key TEXT, etag TEXT, value BLOB, PRIMARY KEY (name, part, key))",
            syncs,
        )

    def get(self, table: str, partition: str, key: str) -> Row | None:
        statement = "SELECT key, value, etag FROM rows WHERE name=? AND part=? AND key=?"
        found = self._database.query(statement, table, partition, key)
        return Row(*found[0]) if found else None

    def scan(
        self, table: str, partition: str, start: str = "", stop: str | None = None, limit: int | None = None
    ) -> Iterator[Row]:
        statement = (
            "SELECT key, value, etag FROM rows WHERE name=? AND part=? AND key>=? AND key<? ORDER BY key LIMIT ?"
        )
        while limit != 0:
            size = min(limit or _PAGE, _PAGE)
            page = self._database.query(statement, table, partition, start, "\x7f" if stop is None else stop, size)
            yield from map(Row._make, page)
            if len(page) < size:
                return
            start, limit = page[-1][0] + "!", None if limit is None else limit - size

    def write(self, table: str, partition: str, key: str, value: bytes, etag: str | None) -> str:
        new = _etag()
        if etag is None:
            statement = "INSERT OR IGNORE INTO rows (etag, value, name, part, key) VALUES (?,?,?,?,?)"
        else:
            statement = "UPDATE rows SET etag=?, value=? WHERE name=? AND part=? AND key=? AND etag=?"
        condition = () if etag is None else (etag,)
        # A watermark that fell behind its sink would have rows copied twice.
        with self._database.transaction(syncs=table == "watermarks") as connection:
            changed = connection.execute(statement, (new, value, table, partition, key, *condition)).rowcount
        if not changed:
            raise Conflict(f"The row '{key}' of '{table}' has been changed by another writer.")
        return new

    def put(self, table: str, partition: str, rows: Mapping[str, bytes | None]) -> None:
        values = [(table, partition, key, _etag(), value) for key, value in rows.items() if value is not None]
        with self._database.transaction() as connection:
            connection.executemany("INSERT OR REPLACE INTO rows VALUES (?,?,?,?,?)", values)
            if len(values) < len(rows):
                connection.executemany(_DELETE, [(table, partition, key) for key in rows if rows[key] is None])

    def delete(self, table: str, partition: str, keys: Iterable[str]) -> None:
        values = [(table, partition, key) for key in keys]
        with self._database.transaction() as connection:
            connection.executemany(_DELETE, values)

    def names(self) -> list[str]:
        return [name for (name,) in self._database.query("SELECT DISTINCT name FROM rows")]

    def all(self, table: str, *, values: bool = True) -> Iterator[tuple[str, Row]]:
        statement = (
            f"SELECT part, key, {'value' if values else 'zeroblob(0)'}, etag FROM rows"
            f" WHERE name=? AND (part, key) > (?, ?) ORDER BY part, key LIMIT {_PAGE}"
        )
        after = ("", "")
        while page := self._database.query(statement, table, *after):
            yield from ((part, Row(*row)) for part, *row in page)
            after = page[-1][:2]

    def close(self) -> None:
        self._database.close()


def _etag() -> str:
    return f"{_random.getrandbits(64):016x}"
