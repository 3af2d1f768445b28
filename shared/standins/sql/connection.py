"""One activity's connection to a stand-in file. It takes DuckDB's SQL."""

import re
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

import duckdb
import pyarrow as pa

from shared.databases.database import Batches
from shared.databases.model import DatabaseError
from shared.standins.sql.errors import Interrupted
from shared.standins.sql.files import CATALOG, OpenFile, locked

CARRIED = "headrace$error "  # starts an error's message that is raised by casting it to a number
_BATCH_ROWS = 32_768
_DEFINES = re.compile(r'(CREATE|DROP|ALTER|COMMENT) |(INSERT INTO|DELETE FROM|UPDATE) "headrace\$"')
_DEFINES_TEMPORARY = re.compile(r"(CREATE TEMPORARY TABLE|DROP TABLE( IF EXISTS)?|COMMENT ON TABLE) temp\.[^;]*")
_DEFINES_SCRATCH = re.compile(r'(CREATE TEMPORARY|DROP) TABLE "\$[^;]*')  # a table that no user's SQL names


class Connection:
    """DuckDB has no savepoints, so an error undoes the whole transaction. That is then `doomed` until it is ended."""

    def __init__(self, file: OpenFile, schema: str, interrupted: threading.Event) -> None:
        self._file = file
        self._cursor = file.root.cursor()
        self._write_lock = ExitStack()
        self.interrupted = interrupted
        self.depth = 0
        self.doomed = False
        self.writes = 0  # how many have begun
        self.began = datetime.now(UTC)  # the latest transaction
        self._version = self._version_at_begin = file.version
        self._known = {False: file.known.pop(self._version, {}), True: {}}  # by whether it is of temporary tables
        self._has_defined = False  # something shared, which is not yet committed
        if not self.definitions(
            f"FROM duckdb_schemas() WHERE database_name = 'stand-in' AND schema_name ILIKE '{schema}'"
        ):
            with self.writing():
                self.rows(f"CREATE SCHEMA IF NOT EXISTS {CATALOG}.{schema}")
        self.rows(f"USE {CATALOG}.{schema}")

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        with self._duckdb_errors():
            found = self._cursor.execute(sql).fetchall()
        if _DEFINES.match(sql) and not _DEFINES_SCRATCH.fullmatch(sql):
            is_temporary = bool(_DEFINES_TEMPORARY.fullmatch(sql))
            self._known[True].clear()
            if not is_temporary:
                self._known[False].clear()
                self._has_defined = True
                self._publish()
        return found

    def known(self, temporary: bool = False) -> dict[str, Any]:
        """A place for what has been read of definitions, which is emptied whenever one may have changed."""
        if self._version != self._file.version:
            self._version = self._file.version
            self._known[False].clear()
        return self._known[temporary]

    def definitions(self, sql: str) -> list[tuple[Any, ...]]:
        """The rows of a query that reads only shared definitions. Do not change them."""
        known = self.known()
        if sql not in known:
            known[sql] = self.rows(sql)
        return known[sql]  # type: ignore[no-any-return]

    def count(self, sql: str) -> int:
        """Runs a statement and gives the rows that it affected."""
        return int(next((row[0] for row in self.rows(sql)), 0))

    def failing_rows(self, rows: str, tests: list[tuple[str, str]]) -> dict[int, str]:
        """Each test is a condition and a reason. Gives the first reason that holds for each row `t`, by its "$n"."""
        failed: dict[int, str] = {}
        for test, reason in tests:
            left = f'FROM {rows} WHERE t."$n" NOT IN (SELECT unnest({list(failed)}::BIGINT[]))'
            found = self.rows(f'SELECT n FROM (SELECT t."$n" AS n, {test} AS bad {left}) WHERE bad')
            failed |= {position: reason for (position,) in found}
        return failed

    def batches(self, sql: str) -> Batches:
        """At least one. The connection can run nothing else until they end."""
        with self._duckdb_errors(), closing(self._cursor.sql(sql).to_arrow_reader(_BATCH_ROWS)) as reader:
            yield next(reader, None) or pa.RecordBatch.from_pylist([], reader.schema)
            for batch in reader:
                self.check()
                yield batch

    @contextmanager
    def registered(self, batch: pa.RecordBatch) -> Iterator[str]:
        """Registers the batch as a table and gives its name. Its columns are c0, c1 and so on."""
        table = pa.table(batch.columns, names=[f"c{index}" for index in range(batch.num_columns)])
        with self._duckdb_errors():
            self._cursor.register("$batch", table)
        try:
            yield '"$batch"'
        finally:
            with suppress(duckdb.Error):
                self._cursor.unregister("$batch")

    @contextmanager
    def writing(self, private: bool = False) -> Iterator[None]:
        """Runs the block in a transaction. A `private` one changes only temporary tables, and needs no write lock."""
        if self.doomed:
            raise DatabaseError("An error has undone the current transaction. Roll it back before writing again.")
        self.writes += 1
        self.begin(private)
        try:
            yield
        except BaseException:
            self._doom()
            self._leave()
            raise
        self.end(commit=True)

    def begin(self, private: bool = False, read_only: bool = False) -> None:
        if not self.depth:
            with ExitStack() as write_lock:
                if not private:
                    write_lock.enter_context(locked(self._file.writer, self.interrupted))
                self._version_at_begin = self._file.version
                self.rows("BEGIN TRANSACTION READ ONLY" if read_only else "BEGIN")
                self._write_lock = write_lock.pop_all()
            self.began = datetime.now(UTC)
        self.depth += 1

    def end(self, commit: bool) -> None:
        if not commit:
            self._doom()
            self.depth = 0
            self._leave()
            return
        try:
            if self.doomed:
                raise DatabaseError("An error has undone the current transaction, so it cannot be committed.")
            if not self.depth:
                raise DatabaseError("There is no open transaction to commit.")
            if self.depth == 1:
                self.rows("COMMIT")
        finally:
            self._leave()

    def check(self) -> None:
        if self.interrupted.is_set():
            raise Interrupted

    def interrupt(self) -> None:
        with suppress(duckdb.Error):
            self._cursor.interrupt()

    def close(self) -> None:
        if self.depth:
            self.end(commit=False)
        self._file.known = {self._version: self._known[False]}
        self._cursor.close()

    def _leave(self) -> None:
        self.depth = max(self.depth - 1, 0)
        if not self.depth:
            self.doomed = False
            if self._version_at_begin != self._file.version:  # what it read was of its own snapshot
                self._known[False].clear()
            self._publish()
            self._write_lock.close()

    def _publish(self) -> None:
        """Tells the other connections of a committed change of definitions."""
        if self._has_defined and not self.depth:
            self.known()
            self._has_defined = False
            self._file.version += 1
            self._version += 1

    def _doom(self) -> None:
        if self.depth and not self.doomed:
            self.doomed = True
            self._known[True].clear()
            if self._has_defined:
                self._known[False].clear()
            with suppress(duckdb.Error):  # a failed COMMIT has rolled back already
                self._cursor.execute("ROLLBACK")

    @contextmanager
    def _duckdb_errors(self) -> Iterator[None]:
        self.check()
        try:
            yield
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            self._file.is_usable &= not isinstance(error, duckdb.FatalException | duckdb.InternalException)
            self._doom()
            self.check()
            # What follows the first paragraph quotes the translation, which the user never wrote.
            message = re.sub(r"^[\w ]+ Error: ", "", str(error).split("\n\n")[0])
            if CARRIED in message:
                message = message.partition(CARRIED)[2].rpartition("' to INT32")[0]
            if message.startswith("Division by zero"):
                message = "Divide by zero error encountered."
            bad_row = isinstance(error, duckdb.ConstraintException | duckdb.ConversionException)
            raise DatabaseError(message, bad_row) from None
