"""What T-SQL remembers between statements."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple

import pyarrow as pa

from shared.databases.database import Batches
from shared.databases.model import SQL_SERVER_BAD_ROW, DatabaseError, Table
from shared.errors import did_you_mean
from shared.formats.types import mark_of
from shared.standins.sql import record, routines
from shared.standins.sql.connection import Connection
from shared.standins.sql.errors import Unsupported
from shared.standins.sql.tsql import tables
from shared.standins.sql.tsql.conversions import convert, from_stored_text, implicit, is_plain, typed
from shared.standins.sql.tsql.tables import Layout
from shared.standins.sql.tsql.tokens import TokenReader, tokenize
from shared.standins.sql.tsql.types import SqlType, Value

# The variable that takes what a function returns. No SQL can name it.
RESULT = "result"
_did_you_mean = lru_cache(maxsize=64)(did_you_mean)  # slow among many tables, and a script repeats its mistake


class SqlServerError(DatabaseError):
    """An error as a CATCH block sees it."""

    def __init__(self, message: str, number: int | None = None, severity: int = 16, state: int = 1) -> None:
        super().__init__(message, number in SQL_SERVER_BAD_ROW)
        self.number = number
        self.severity = severity
        self.state = state
        self.line = 0
        self.procedure: str | None = None


class FailedCheck(SqlServerError):
    """What a procedure raises of its own accord, and not to pass on the error of a statement."""


class Return(Exception):
    def __init__(self, code: int) -> None:
        self.code = code


class Relation(NamedTuple):
    """A translated query. In its SQL the columns are c0, c1 and so on."""

    sql: str
    names: list[str]
    types: list[SqlType]

    def values(self, alias: str) -> list[Value]:
        return [Value(f"{alias}.c{index}", kind) for index, kind in enumerate(self.types)]


Cursor = tuple[Relation, Iterator[list[Value]] | None]  # with the rows that are left, while it is open


class Options(NamedTuple):
    """What SET has chosen. A procedure's choices end with it."""

    counting: bool = True  # NOCOUNT OFF
    first_day: int = 7  # DATEFIRST
    day_first: bool = False  # DATEFORMAT dmy
    language: str = "us_english"
    warns: bool = True  # ANSI_WARNINGS
    aborts: bool = False  # XACT_ABORT, which only @@OPTIONS shows
    executes: bool = True  # NOEXEC OFF


class Session:
    def __init__(self, connection: Connection, database: str) -> None:
        self.connection = connection
        self.database = database
        # Takes each result and returns its count of rows.
        self.receive: Callable[[Relation], int] = self.discard
        self.logs: list[str] = []
        self.affected = 0
        self.row_count = 0
        self.fetch_status = -1
        self.fetches = 0
        self.idle_rounds: int | None = None  # how often in a row a WHILE may go round and change nothing
        self.options = Options()
        self.opened = datetime.now(UTC)
        self.identity: int | None = None
        self.identity_insert = ""  # the table for which IDENTITY_INSERT is ON
        self.context: dict[str, Value] = {}  # of SESSION_CONTEXT, and CONTEXT_INFO under ""
        self.procedures: dict[str, routines.Routine] = {}  # the temporary ones
        self.savepoints: set[str] = set()
        self.triggers: list[str] = []  # those that are running, outermost first
        self.nodes: list[Any] = []  # the XML nodes that nodes() has given, which SQL knows by their positions
        self.describing = False  # queries are translated only for their columns, so nothing may run
        self.suggests = True  # a like name for a table that is missing
        self.try_depth = 0
        self.caught: SqlServerError | None = None
        self.has_caught_fault = False  # an error other than a FailedCheck
        self.pending: SqlServerError | None = None  # from RAISERROR, which fails the batch only at its end
        self.last_error: SqlServerError | None = None
        self.line = 0  # of the outermost statement that the latest error ended
        self._cause: DatabaseError | None = None
        self._numbers = count()

    def record_error(self, error: DatabaseError, line: int, procedure: Table | None) -> None:
        """Records where an error arose. Each enclosing statement calls this as the error passes through it."""
        if error is not self._cause:
            self._cause = error
            self.last_error = error if isinstance(error, SqlServerError) else SqlServerError(str(error))
            if not self.last_error.line:
                self.last_error.line, self.last_error.procedure = line, procedure and procedure.name
        self.line = line

    def count(self, rows: int) -> None:
        self.row_count = rows
        self.affected += rows * self.options.counting

    @contextmanager
    def receiving(self, receive: Callable[[Relation], int]) -> Iterator[None]:
        before, self.receive = self.receive, receive
        try:
            yield
        finally:
            self.receive = before

    @contextmanager
    def only_describing(self) -> Iterator[None]:
        before, self.describing = self.describing, True
        try:
            yield
        finally:
            self.describing = before

    def alias(self) -> str:
        return f"t{next(self._numbers)}"

    def batches(self, relation: Relation) -> Batches:
        schema = pa.schema(kind.field(name) for name, kind in zip(relation.names, relation.types, strict=True))
        with closing(self.connection.batches(relation.sql)) as batches:
            for batch in batches:
                yield pa.RecordBatch.from_arrays(list(map(_shown, batch.columns, schema)), schema=schema)

    def discard(self, relation: Relation) -> int:
        return sum(map(len, self.connection.batches(relation.sql)))

    def constants(self, relation: Relation) -> Iterator[list[Value]]:
        """Runs the query, and gives each value as an SQL literal."""
        return (list(map(from_stored_text, row, relation.types)) for row in self.texts(relation))

    def texts(self, relation: Relation) -> list[tuple[str | None, ...]]:
        """Runs the query, and gives each value as DuckDB's text for it."""
        columns = ", ".join(f"CAST({value.sql} AS VARCHAR)" for value in relation.values("q"))
        return self.connection.rows(f"SELECT {columns} FROM ({relation.sql}) q")

    def frozen(self, value: Value) -> Value:
        """Evaluates it now, and gives it as an SQL literal."""
        return self.all_frozen([value])[0]

    def all_frozen(self, values: list[Value]) -> list[Value]:
        """One query evaluates all that need it."""
        if all(map(is_plain, values)):
            return [Value(value.sql, value.type) for value in values]
        columns = ", ".join(f"{value.sql} AS c{index}" for index, value in enumerate(values))
        return next(self.constants(Relation(f"SELECT {columns}", [""] * len(values), [value.type for value in values])))

    def evaluate(self, sql: str) -> Any:
        return self.connection.rows(f"SELECT {sql}")[0][0]


class Frame:
    """The variables of one batch or procedure call."""

    def __init__(self, session: Session, caller: "Frame | None" = None, procedure: Table | None = None) -> None:
        self.session = session
        self.connection = session.connection
        self.procedure = procedure
        self.depth: int = caller.depth + 1 if caller else 0
        if self.depth > 32:
            raise DatabaseError("Procedures, functions and views are nested more than 32 deep.")
        self.variables: dict[str, Value] = {}
        self.table_variables: dict[str, str] = {}  # the names of their temporary tables
        self.temporary: list[Layout] = []  # to drop when the call ends
        self.cursors: dict[str, Cursor] = {}
        self.identity: int | None = None
        self.updated: list[str] = []  # in a trigger, the columns that its statement set
        self.outer: Any = None  # in a function that is translated into a query, the scope of its call

    def get(self, name: str) -> Value:
        if name.lower() not in self.variables:
            raise DatabaseError(f'Must declare the scalar variable "{name}".')
        return self.variables[name.lower()]

    def cursor(self, name: str) -> Cursor:
        if name not in self.cursors:
            raise DatabaseError(f"A cursor with the name '{name}' does not exist.")
        return self.cursors[name]

    def declare(self, name: str, kind: SqlType) -> None:
        if kind.alias and (table_type := self.routine(Table.parse(kind.alias), "TYPE")):
            from shared.standins.sql.tsql import ddl, table_syntax  # they need this module's names as they load

            if name.lower() not in self.table_variables:
                ddl.declare_table(self, name, table_syntax.layout_of(table_type.source))
        else:
            self.variables.setdefault(name.lower(), typed("NULL", self.resolved(kind)))

    def resolved(self, kind: SqlType) -> SqlType:
        """The built-in type that a user-defined one stands for."""
        if not kind.alias:
            return kind
        if alias := self.routine(Table.parse(kind.alias), "ALIAS"):
            return TokenReader(tokenize(alias.source)).type()
        raise Unsupported(
            f"the type {Table.parse(kind.alias)}, which is not built in and which no CREATE TYPE has made"
        )

    def fitted(self, name: str, value: Value) -> Value:
        """Unlike a column, a variable cuts text that is too long."""
        kind = self.get(name).type
        return convert(value, kind) if kind.family in ("text", "binary") else implicit(value, kind)

    def set(self, name: str, value: Value) -> None:
        self.variables[name.lower()] = self.session.frozen(self.fitted(name, value))

    def find(self, name: Table) -> Layout | None:
        if name.name.startswith("@") or (not name.schema and name.name.lower() in self.table_variables):
            name = Table(self.table_variables.get(name.name.lower(), "@"))
        elif (
            self.procedure
            and self.procedure.schema
            and tables.qualified(name).schema
            and tables.qualified(name).schema != name.schema
        ):
            return self.find(name._replace(schema=self.procedure.schema)) or tables.find(self.connection, name)
        return tables.find(self.connection, name)

    def routine(self, name: Table, *kinds: str) -> routines.Routine | None:
        if name.name.startswith("#"):
            return self.session.procedures.get(name.name.lower()) if "PROCEDURE" in kinds else None
        own = name._replace(schema=self.procedure.schema) if self.procedure and not name.schema else None
        found = own and routines.find(self.connection, own, *kinds)
        return found or routines.find(self.connection, tables.qualified(name), *kinds)

    def resolve_synonym(self, name: Table) -> Table:
        """The target of a synonym, or else the name itself."""
        synonym = self.routine(name, "SYNONYM")
        return Table.parse(synonym.source) if synonym else name

    def table(self, name: Table) -> Layout:
        if layout := self.find(name):
            return layout
        raise self.no_such_table(name)

    def no_such_table(self, name: Table) -> SqlServerError:
        record.refuse_if_not_loaded(self.connection, name)
        known = tables.names(self.connection) if self.session.suggests else ()
        hint = _did_you_mean(str(tables.qualified(name)), tuple(map(str, known)))
        advice = f" The stand-in is made from {self.session.database}.sql when it has no .duckdb file yet."
        return SqlServerError(f"Invalid object name '{name}'.{hint or advice}", 208)


CompiledStatement = Callable[[Frame], None]


def _shown(column: pa.Array, field: pa.Field) -> pa.Array:
    column = column.cast(field.type) if column.type != field.type else column
    if mark_of(field) != "DateTimeOffset":
        return column
    import pyarrow.compute as pc

    return pc.replace_substring_regex(column, "T(.{15})", r" \10 ")
