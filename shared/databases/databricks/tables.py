"""Writes to Delta tables. A cluster has no transactions, so all the rows of a load are added by one statement."""

import os
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from shared.connections.resolver import Service
from shared.databases.databricks import literals
from shared.databases.databricks.connection import Connection, open_connection
from shared.databases.model import Column, DatabaseError, Table
from shared.stopping import unstoppable

# A statement may have 16 MiB, and base64 adds a third.
STATEMENT_BYTES = 6 << 20
_DELTA = "spark.databricks.delta"


def connect(service: Service) -> "Databricks":
    return Databricks(open_connection(service))


class _Waiting:
    """Rows on their way to a table. Those that one statement cannot hold wait in a staging table."""

    def __init__(self, table: Table, columns: list[Column]) -> None:
        self.table, self.columns = table, columns
        self.stage: Table | None = None
        self.rows = bytearray()
        self.count = 0


class Databricks(Connection):
    has_transactions = False

    def __init__(self, connection: Any) -> None:
        super().__init__(connection)
        self._waiting: _Waiting | None = None
        self._stages: set[Table] = set()
        self._additions = 0

    def begin(self) -> None:
        pass

    def end(self, commit: bool) -> None:
        try:
            if commit:
                self._add_waiting()
        finally:
            self._waiting = None
            for stage in list(self._stages):
                with unstoppable(), suppress(DatabaseError):
                    self.drop_stage(stage)

    def append(self, table: Table, columns: list[Column], batch: pa.RecordBatch) -> None:
        if not len(batch):
            return
        rows = literals.encoded(batch, columns)
        if len(rows) > STATEMENT_BYTES and len(batch) > 1:
            for half in (batch[: len(batch) // 2], batch[len(batch) // 2 :]):
                self.append(table, columns, half)
        elif table in self._stages:
            self._insert_query(table, columns, literals.query_for(rows, columns))
        else:
            if self._waiting and (self._waiting.table, self._waiting.columns) != (table, columns):
                self._add_waiting()
            waiting = self._waiting = self._waiting or _Waiting(table, columns)
            if len(waiting.rows) + len(rows) > STATEMENT_BYTES:
                self._stage_rows(waiting)
            waiting.rows += rows
            waiting.count += len(batch)

    def execute_within(self, script: str) -> None:
        self._add_waiting()
        self.execute(script)

    def _stage_rows(self, waiting: _Waiting) -> None:
        if waiting.stage is None:
            name = f"headrace_stage_{os.urandom(4).hex()}"
            waiting.stage = self.create_stage(name, waiting.table, waiting.columns)
        if waiting.rows:
            self._insert_query(waiting.stage, waiting.columns, literals.query_for(waiting.rows, waiting.columns))
            waiting.rows.clear()

    def _add_waiting(self) -> None:
        waiting, self._waiting = self._waiting, None
        if waiting is None:
            return
        if waiting.stage:
            self._stage_rows(waiting)
            query = f"SELECT * FROM {self.dialect.table(waiting.stage)}"
        else:
            query = literals.query_for(waiting.rows, waiting.columns)
        # The history tells a retry that the rows are in. The application id makes Delta itself drop a second commit,
        # should the statement of a process that died still be running.
        tag = self.before_adding()
        self._additions += 1
        settings = {
            "commitInfo.userMetadata": f"{tag} {waiting.count}",
            "write.txnAppId": tag,
            "write.txnVersion": self._additions,
        }
        for name, value in settings.items() if tag else ():
            self.execute(f"SET {_DELTA}.{name} = {value}")
        self._insert_query(waiting.table, waiting.columns, query)
        for name in settings if tag else ():
            self.execute(f"RESET {_DELTA}.{name}")

    def _insert_query(self, table: Table, columns: list[Column], query: str) -> None:
        names = self.dialect.names([column.name for column in columns])
        self.execute(f"INSERT INTO {self.dialect.table(table)} ({names}) {query}")

    def rows_tagged(self, table: Table, tag: str) -> int | None:
        if self.columns(table) is not None:
            for batch in self.read(f"DESCRIBE HISTORY {self.dialect.table(table)}"):
                notes = batch["userMetadata"]
                for note in notes.filter(pc.starts_with(notes, f"{tag} ")).to_pylist():
                    return int(note.removeprefix(tag))
        return None

    def truncate(self, table: Table) -> None:
        self.execute(f"TRUNCATE TABLE {self.dialect.table(table)}")

    def create_stage(self, name: str, table: Table, columns: list[Column]) -> Table:
        stage = table._replace(name=name)
        self._stages.add(stage)
        # Column mapping allows any character in a column's name.
        self.execute(
            f"CREATE TABLE {self.dialect.table(stage)} USING DELTA TBLPROPERTIES ('delta.columnMapping.mode' = 'name') "
            f"AS {self._empty_query(table, columns)}"
        )
        return stage

    def drop_stage(self, stage: Table) -> None:
        self.execute(f"DROP TABLE IF EXISTS {self.dialect.table(stage)}")
        self._stages.discard(stage)

    def update_from(self, table: Table, stage: Table, names: list[str], keys: list[str]) -> None:
        changes = ", ".join(f"{name} = s.{name}" for name in map(self.dialect.quote, names))
        self._merge(table, stage, keys, f"UPDATE SET {changes}")

    def delete_from(self, table: Table, stage: Table, keys: list[str]) -> None:
        self._merge(table, stage, keys, "DELETE")

    def _merge(self, table: Table, stage: Table, keys: list[str], action: str) -> None:
        self.execute(
            f"MERGE INTO {self.dialect.table(table)} t USING {self.dialect.table(stage)} s "
            f"ON {self._match('t', keys)} WHEN MATCHED THEN {action}"
        )
