"""One connection to a database. Each engine supplies the abstract methods, and overrides the SQL that differs."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Self

from shared.databases import classify
from shared.databases.dialects import Dialect
from shared.databases.model import BIND, Column, DatabaseError, Parameter, Reply, Table
from shared.databases.script_state import ScriptState
from shared.stopping import unstoppable

if TYPE_CHECKING:
    import pyarrow as pa

    from shared.stores.base import Store

Batches = Generator["pa.RecordBatch", None, None]
Values = Sequence[Any]


class Database(ABC):
    """Used by one thread at a time. Outside `transaction`, each statement commits. Failures are DatabaseError.

    SQL is in the engine's dialect, with BIND in the place of each of `values`.
    """

    dialect: Dialect
    # The precision and scale at which to read an Oracle NUMBER that declares none.
    undeclared_number: tuple[int, int] | None = None
    # Whether `read_exactly` drops a second's seventh digit when the driver cannot deliver it, rather than fail.
    may_truncate_times = False
    # Without staging tables, rows are changed by key one at a time.
    has_stages = True
    # Without transactions, a load's rows are added by one statement. Just before that, the database calls
    # `before_adding`, and stores the tag that it returns with the rows, for `rows_tagged` to find.
    has_transactions = True
    before_adding: Callable[[], str] = staticmethod(lambda: "")
    # A query for `oldest_transaction`, on engines that can tell.
    oldest_transaction_query = ""
    # The activity sets these: where warnings go, and the store and folder that its settings name for staging rows.
    warn: Callable[[str], None] = staticmethod(lambda message: None)
    staging_folder: Callable[[], "tuple[Store, str] | None"] = staticmethod(lambda: None)

    @abstractmethod
    def execute(self, sql: str, values: Values = ()) -> int:
        """Runs SQL to its end and returns the rows affected. Without values, it may hold several statements."""

    @abstractmethod
    def query(self, sql: str, values: Values = ()) -> list[tuple[Any, ...]]:
        """A small result, as Python values."""

    @abstractmethod
    def read(self, sql: str, values: Values = ()) -> Batches:
        """The first result, in at least one batch. An error after that result is raised at the end."""

    def script(self, text: str, parameters: Sequence[Parameter] = (), state: ScriptState | None = None) -> Reply:
        """Runs the user's statements. Stops them as soon as they return too much."""
        return self._script(text, parameters, state or ScriptState())

    @abstractmethod
    def _script(self, text: str, parameters: Sequence[Parameter], state: ScriptState) -> Reply: ...

    @abstractmethod
    def columns(self, table: Table) -> list[Column] | None:
        """None if there is no such table or view."""

    @abstractmethod
    def primary_key(self, table: Table) -> list[str]: ...

    @abstractmethod
    def append(self, table: Table, columns: list[Column], batch: "pa.RecordBatch") -> None:
        """Inserts a batch that has the names and types of `columns`. Called only inside a transaction."""

    @abstractmethod
    def begin(self) -> None: ...

    @abstractmethod
    def end(self, commit: bool) -> None: ...

    @abstractmethod
    def interrupt(self) -> None:
        """Makes the running statement fail. Called from another thread; never raises."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with unstoppable():
            self.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.begin()
        try:
            yield
        except BaseException:
            with unstoppable(), suppress(DatabaseError):  # a lost connection has rolled back already
                self.end(commit=False)
            raise
        with unstoppable():  # the caller may have recorded that it is committing
            self.end(commit=True)

    def warnings(self) -> list[str]:
        """What the user of this database should be told, whatever the SQL."""
        return []

    def only_reads(self, sql: str) -> bool:
        """Whether the SQL has no effects, as far as its words show."""
        return classify.only_reads(sql, self.dialect.name)

    def begin_read_only(self) -> None:
        """Begins a transaction in which the server refuses to write, if it has such a mode."""
        self.begin()
        for statement in self.dialect.read_only:
            self.execute(statement)

    def undoable(self, script: str) -> str:
        """The user's script, with what a rollback would not undo replaced by an equal that it does, if there is one."""
        return script

    def trial_table(self, table: Table) -> Table | None:
        """An empty temporary table with the same columns and constraints, where TRUNCATE cannot be rolled back."""
        return None

    def execute_within(self, script: str) -> None:
        """Runs the user's script in a transaction. If the script ends that, what follows gets a new one."""
        self.execute(self.undoable(script))

    @contextmanager
    def time_limit(self, timeout: timedelta | None, setting: str) -> Iterator[None]:
        """Interrupts a block that outlasts the timeout, with an error that names `setting`. Zero means no limit."""
        if not timeout:
            yield
            return
        expired = threading.Event()

        def expire() -> None:
            expired.set()
            self.interrupt()

        timer = threading.Timer(timeout.total_seconds(), expire)
        timer.daemon = True
        timer.start()
        try:
            yield
        except DatabaseError:
            if expired.is_set():
                raise DatabaseError(f"The database did not answer within the {setting} of {timeout}.") from None
            raise
        finally:
            timer.cancel()

    def read_exactly(self, sql: str, values: Values = ()) -> Batches:
        """Like `read`, but a time that the driver would cut short comes as marked text."""
        return self.read(sql, values)

    def placeholder(self, column: Column) -> str:
        """The SQL that stands for a bound value of this column."""
        return BIND

    def isolate(self, level: str) -> None:
        """Sets a level such as READ COMMITTED for the reads that follow."""
        if level == "SNAPSHOT" and self.dialect.name != "sqlserver":
            level = "REPEATABLE READ"
        self.execute(self.dialect.isolation.format(level))

    def stay_open(self) -> Callable[[], None] | None:
        """A hint that another activity may soon follow. Gives a function that frees what `close` then keeps, if any."""
        return None

    def locate(self, table: Table) -> Table:
        """The table's actual name, for engines where case matters or there is no `dbo` schema."""
        return table

    def call(self, procedure: Table, parameters: Sequence[Parameter]) -> None:
        self.execute(*self.call_statement(procedure, parameters))

    def read_call(self, procedure: Table, parameters: Sequence[Parameter], exactly: bool = False) -> Batches:
        return (self.read_exactly if exactly else self.read)(*self.call_statement(procedure, parameters))

    def call_statement(self, procedure: Table, parameters: Sequence[Parameter]) -> tuple[str, Values]:
        arguments = ", ".join(f"{self.dialect.quote(parameter.name)} => {BIND}" for parameter in parameters)
        return f"CALL {self.dialect.table(procedure)}({arguments})", [parameter.value for parameter in parameters]

    def type_columns(self, table_type: Table) -> list[Column]:
        """The columns of a user-defined table type."""
        raise DatabaseError("A stored-procedure sink needs SQL Server's table types.")

    def call_with_rows(
        self, procedure: Table, parameters: Sequence[Parameter], name: str, table_type: Table, batch: "pa.RecordBatch"
    ) -> None:
        """Passes the batch, which has all of `type_columns` in order, as the table-valued parameter `name`."""
        raise DatabaseError("A stored-procedure sink needs SQL Server's table types.")

    def partition_key(self, table: Table) -> list[str]:
        """The columns by which to divide a read that names none."""
        return self.primary_key(table)

    def partitions(self, table: Table) -> list[str]:
        """For each physical partition, what to write after `SELECT * FROM`. Empty if the table has none."""
        return []

    def oldest_open_version(self, version: bytes, database: str) -> bytes | None:
        """The lowest rowversion, up to `version`, that an open transaction may still commit. None if there is none."""
        return None

    def oldest_transaction(self) -> float | None:
        """Seconds since the oldest open transaction of another session began. Infinite if its age is hidden.

        None if there is none, or if the server does not tell this login.
        """
        if self.oldest_transaction_query:
            with suppress(DatabaseError):
                [(age,)] = self.query(self.oldest_transaction_query)
                return None if age is None else max(0, float(age))
        return None

    def count_near_keys(self, table: Table, stage: Table, keys: list[Column]) -> int:
        """How many of the table's rows have a key that differs from a staged one only below a microsecond."""
        return 0

    def rows_tagged(self, table: Table, tag: str) -> int | None:
        """How many rows were added with this tag from `before_adding`. None if the table knows of none."""
        return None

    def lock(self, table: Table) -> None:  # noqa: B027
        """A hint that the loads that follow may lock the whole table."""

    def create_table(self, table: Table, schema: "pa.Schema") -> None:
        from shared.databases.columns import declaration  # loads pyarrow

        columns = ", ".join(f"{self.dialect.quote(field.name)} {declaration(self.dialect, field)}" for field in schema)
        self.create_schema(table.schema)
        self.execute(f"CREATE TABLE {self.dialect.table(table)} ({columns})")

    def create_schema(self, name: str) -> None:  # noqa: B027
        """Makes the schema if it is missing, on engines where a load may do so."""

    def truncate(self, table: Table) -> None:
        verb = "TRUNCATE TABLE" if self.dialect.rolls_back_ddl else "DELETE FROM"
        self.execute(f"{verb} {self.dialect.table(table)}")

    def drop_table(self, table: Table) -> None:
        self.execute(f"DROP TABLE {self.dialect.table(table)}")

    def load(self, table: Table, columns: list[Column], batches: Iterable["pa.RecordBatch"]) -> None:
        """Like `append`, for engines that gain from one statement for all batches."""
        for batch in batches:
            self.append(table, columns, batch)

    def append_skipping(
        self,
        table: Table,
        columns: list[Column],
        batch: "pa.RecordBatch",
        skip: Callable[["pa.RecordBatch", str], None],
    ) -> None:
        """Like `append`, but hands each row that the server refuses to `skip`. Of duplicates, the first stays."""
        self.write_skipping(batch, lambda rows: self.append(table, columns, rows), skip)

    def write_skipping(
        self,
        batch: "pa.RecordBatch",
        write: Callable[["pa.RecordBatch"], None],
        skip: Callable[["pa.RecordBatch", str], None],
    ) -> None:
        """Calls `write` with ever smaller parts of a batch that is refused, down to the rows at fault."""
        refusal = self.try_rows(lambda: write(batch))
        if refusal and len(batch) == 1:
            skip(batch, refusal)
        elif refusal:
            step = -(-len(batch) // 8)
            for start in range(0, len(batch), step):
                self.write_skipping(batch.slice(start, step), write, skip)

    def try_rows(self, work: Callable[[], None]) -> str | None:
        """Does the work, or undoes it and returns why a row was rejected. Without savepoints, the error is raised."""
        save, restore, release = self.dialect.savepoint
        refusal = None
        if save:
            self.execute(save)
        try:
            work()
        except DatabaseError as error:
            if not (error.bad_row and save):
                raise
            refusal = str(error)
            self.execute(restore)
        if release:
            self.execute(release)
        return refusal

    def create_stage(self, name: str, table: Table, columns: list[Column]) -> Table:
        """An empty table, private to this connection, with the types of some columns of `table`."""
        self.execute(f"CREATE TEMPORARY TABLE {self.dialect.quote(name)} AS {self._empty_query(table, columns)}")
        return Table(name)

    def drop_stage(self, stage: Table) -> None:
        self.drop_table(stage)

    def update_from(self, table: Table, stage: Table, names: list[str], keys: list[str]) -> None:
        """Sets the columns `names` in the rows whose keys are in the stage."""
        changes = ", ".join(f"{name} = s.{name}" for name in map(self.dialect.quote, names))
        target, source = self.dialect.table(table), self.dialect.table(stage)
        self.execute(
            self.dialect.update.format(target=target, source=source, changes=changes, match=self._match("t", keys))
        )

    def insert_from(self, table: Table, stage: Table, columns: list[Column], keys: list[str]) -> None:
        """Inserts the staged rows whose keys are not in the table."""
        names = [column.name for column in columns]
        target, source = self.dialect.table(table), self.dialect.table(stage)
        self.execute(
            f"INSERT INTO {target} ({self.dialect.names(names)}) SELECT {self.dialect.names(names, 's.')} "
            f"FROM {source} s WHERE NOT EXISTS (SELECT 1 FROM {target} t WHERE {self._match('t', keys)})"
        )

    def delete_from(self, table: Table, stage: Table, keys: list[str]) -> None:
        target, source = self.dialect.table(table), self.dialect.table(stage)
        self.execute(f"DELETE FROM {target} WHERE EXISTS (SELECT 1 FROM {source} s WHERE {self._match(target, keys)})")

    def _empty_query(self, table: Table, columns: list[Column], into: str = "") -> str:
        """A query for the columns, without rows. The outer join removes NOT NULL and IDENTITY from them."""
        names, target = self.dialect.names([column.name for column in columns], "t."), self.dialect.table(table)
        return f"SELECT {names} {into} FROM {target} s LEFT JOIN {target} t ON 1 = 0 WHERE 1 = 0"

    def _match(self, target: str, keys: list[str]) -> str:
        return " AND ".join(f"{target}.{key} = s.{key}" for key in map(self.dialect.quote, keys))
