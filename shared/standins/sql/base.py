"""What the stand-ins of all dialects share."""

import json
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from hashlib import sha256
from pathlib import Path
from typing import Any

import pyarrow as pa

from shared.databases.columns import to_rows
from shared.databases.database import Database, Values
from shared.databases.dialects import Dialect
from shared.databases.model import Column, DatabaseError, Result, Table
from shared.databases.script_state import ScriptState
from shared.duck import quote
from shared.standins.sql import files, record
from shared.standins.sql.connection import Connection
from shared.standins.sql.errors import SetUpFailed
from shared.standins.sql.record import Build

_ROWS_AT_ONCE = 256


class StandIn(Database):
    """The file is opened by the first statement, so that the wait for it can be interrupted."""

    schema: str  # the default schema
    settings = ""  # DuckDB's SET statements

    def __init__(self, path: Path, dialect: Dialect, script_path: Path | None = None) -> None:
        self.path = path
        self.script_path = script_path or path.with_suffix(".sql")
        self.dialect = dialect._replace(rolls_back_ddl=True, savepoint=("", "", ""))
        self._interrupted = threading.Event()
        self._stack = ExitStack()
        self._connection: Connection | None = None
        self._stays_open = False

    @property
    def connection(self) -> Connection:
        if self._connection is None:
            opening = files.use(self.path, self.settings, self._run_set_up_script, self._interrupted, self._stays_open)
            return self._connect_to(self._stack.enter_context(opening))
        return self._connection

    @abstractmethod
    def set_up(self, script: str) -> None:
        """Runs a script as the engine's own client would. An error names its line."""

    def build(self, script: Path) -> Build:
        """Fills this new database from its set-up script."""
        source = script_text(script)
        try:
            self.set_up(source)
        except DatabaseError as error:
            raise SetUpFailed(f"The set-up script {script} failed. {error}") from None
        return Build(digest_of([source]))

    def digest(self) -> str:
        """Of the SQL that a build would now read."""
        return digest_of([script_text(self.script_path)])

    def is_out_of_date(self) -> bool:
        build = record.read(self.connection)
        if not self.script_path.exists():
            return False
        if build is None:  # release 0.2.0 or another program made it
            return self.script_path.stat().st_mtime > self.path.stat().st_mtime
        try:
            return build.digest != self.digest()
        except DatabaseError:
            return True

    def staleness(self) -> str:
        """What to tell the user, if it is out of date."""
        message = (
            f"The SQL of the stand-in {self.path.name} has changed since it was built. Use --rebuild to build it anew."
        )
        return message * self.is_out_of_date()

    def rebuild(self, backup: Path) -> None:
        """Call it while this is closed. The present file becomes `backup`, once the new one is complete."""
        files.replace(self.path, backup, self.settings, self._run_set_up_script, self._interrupted)

    def warnings(self) -> list[str]:
        name, found = self.path.name, [*filter(None, [self.staleness()])]
        for gap in (record.read(self.connection) or Build()).gaps:
            if gap.incomplete:
                tables = ", ".join(gap.incomplete[:5]) + " and more" * (len(gap.incomplete) > 5)
                found.append(f"In the stand-in {name}, {tables} may lack what {gap.file}:{gap.line} should have added.")
        return found[:5]

    @abstractmethod
    def rejected_rows(self, table: Table, columns: list[Column], batch: pa.RecordBatch) -> dict[int, str]:
        """For each row that the table would reject, its position and the reason. Of duplicates, the first stays."""

    def query(self, sql: str, values: Values = ()) -> list[tuple[Any, ...]]:
        return [row for batch in self.read(sql, values) for row in to_rows(batch)]

    def append_skipping(
        self, table: Table, columns: list[Column], batch: pa.RecordBatch, skip: Callable[[pa.RecordBatch, str], None]
    ) -> None:
        refused = self.rejected_rows(table, columns, batch)
        for index, reason in sorted(refused.items()):
            skip(batch.slice(index, 1), reason)
        self.append(table, columns, batch.filter(pa.array(index not in refused for index in range(len(batch)))))

    def create_schema(self, name: str) -> None:
        with self.connection.writing():
            self.connection.rows(f"CREATE SCHEMA IF NOT EXISTS {files.CATALOG}.{quote(name or self.schema)}")

    def isolate(self, level: str) -> None:
        """Every read sees a snapshot of what is committed, which meets all levels."""

    def begin(self) -> None:
        self.connection.begin()

    def begin_read_only(self) -> None:
        self.connection.begin(private=True, read_only=True)

    def end(self, commit: bool) -> None:
        self.connection.end(commit)

    def interrupt(self) -> None:
        self._interrupted.set()
        if connection := self._connection:
            connection.interrupt()

    def stay_open(self) -> Callable[[], None]:
        self._stays_open = True
        return files.close_idle

    def close(self) -> None:
        self._stack.close()

    def _connect_to(self, file: files.OpenFile) -> Connection:
        self._connection = self._stack.enter_context(closing(Connection(file, self.schema, self._interrupted)))
        return self._connection

    def _run_set_up_script(self, file: files.OpenFile) -> None:
        with type(self)(self.path, self.dialect) as builder:
            builder._interrupted = self._interrupted
            connection = builder._connect_to(file)
            if not self.script_path.exists():
                return record.save(connection, Build())
            build = builder.build(self.script_path)
            if connection.depth:
                raise SetUpFailed(
                    f"The set-up script {self.script_path} leaves a transaction open. End it with COMMIT."
                )
            return record.save(connection, build)


def script_text(script: Path) -> str:
    content = script.read_bytes()
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeError:
        raise SetUpFailed(f"Save the set-up script {script} as UTF-8 or UTF-16.") from None


def digest_of(texts: Iterable[str]) -> str:
    """Line endings and blank lines, which a checkout or an editor may change, do not count."""
    lines = (line for each in texts for line in each.splitlines() if line.strip())
    return sha256("\n".join(lines).encode(errors="replace")).hexdigest()


def result_of(batches: Iterable[pa.RecordBatch], state: ScriptState) -> Result:
    """Collects one result of a script, within the script's limits."""
    names, rows, schema = [], list[tuple[Any, ...]](), None
    for batch in batches:
        names, schema = batch.schema.names, batch.schema
        for start in range(0, len(batch), _ROWS_AT_ONCE):
            rows += state.counted(names, to_rows(batch.slice(start, _ROWS_AT_ONCE)))
    return Result(names, rows, schema)
