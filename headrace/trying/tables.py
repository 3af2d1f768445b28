"""Makes up the tables that SQL is about to use. What the user's own SQL has defined keeps its columns."""

import re
from collections import defaultdict
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import pyarrow as pa

from headrace.trying.columns import as_batch, declare, stored_type
from headrace.trying.shapes import Shape, Wish
from headrace.trying.sql import Needs
from headrace.trying.values import ROWS, Values
from shared.connections.resolver import Service
from shared.databases import open_database
from shared.databases.columns import declaration
from shared.databases.model import Column, DatabaseError, Table
from shared.expressions import to_text
from shared.standins.sql import record, routines
from shared.standins.sql.base import StandIn

# By database and table: what each activity wanted of it.
Asked = dict[tuple[str, str], list[Shape]]


class Tables:
    def __init__(self, values: Values, stack: ExitStack, learnt: Asked) -> None:
        """`learnt` is what a failed try asked of each table.

        A new table then has all of that from the start, and no column whose type is only guessed from its name.
        """
        self._values, self._stack, self._learnt = values, stack, learnt
        self.asked: Asked = defaultdict(list)
        self._open: dict[str, StandIn] = {}
        self.services: list[Service] = []
        # By linked service: the statements that made what was made up.
        self.scripts: dict[str, list[str]] = defaultdict(list)
        # By database: the schemas that it began with, and those that its script makes.
        self._scripted_schemas: dict[str, set[str]] = {}
        self.described: dict[tuple[str, str], str] = {}
        self.made: set[tuple[str, str]] = set()
        self._written: set[tuple[str, str]] = set()
        # How many rows each table was given, and for which wishes.
        self._filled: dict[tuple[str, str], tuple[int, set[tuple[str, Wish]]]] = {}

    def database(self, service: Service) -> StandIn:
        """It stays open, which also spares each activity the time to open the file."""
        if service.name not in self._open:
            database = self._stack.enter_context(open_database(service))
            assert isinstance(database, StandIn)
            self._open[service.name] = database
            self._scripted_schemas.setdefault(database.path.stem, {"", database.schema.lower(), *_schemas(database)})
            self.services.append(service)
        return self._open[service.name]

    def for_sql(self, service: Service, text: str, result: Shape | None = None, rows: int = ROWS) -> list[Table]:
        """Returns the procedures that the SQL calls and that nothing defines."""
        database = self.database(service)
        needs = Needs(text, database.dialect.name, result, partial(self._has_column, service))
        for table, shape in needs.tables.items():
            self.provide(
                service, table, shape, 0 if table in needs.targets else min(rows, 1) if table in needs.singles else rows
            )
        if needs.reads_catalog and not database.connection.rows("FROM duckdb_tables()"):
            self.provide(service, Table("made_up"), Shape(), rows)
        return [name for name in needs.procedures if not self.has_procedure(service, name)]

    def has_procedure(self, service: Service, name: Table) -> bool:
        database = self.database(service)
        record.refuse_if_not_loaded(database.connection, name)
        return any(
            each.name.lower() == name.name.lower() and name.schema.lower() in ("", each.schema.lower())
            for each in routines.every(database.connection)
        )

    def is_made_up(self, service: Service, table: Table) -> bool:
        return self._key(service, table) in self.made

    def provide(self, service: Service, table: Table, shape: Shape, rows: int) -> None:
        """With no `rows`, the table is about to be written, and gets no made-up rows from then on."""
        database, shape = self.database(service), shape.whole()
        table = database.locate(table._replace(database=""))
        key, columns = self._key(service, table), database.columns(table)
        self.asked[key].append(shape)
        if columns is None:
            record.refuse_if_not_loaded(database.connection, table)
            for later in self._learnt.get(key, []):
                shape = Shape().becomes(shape).becomes(later).whole()
            self._create(service, table, shape)
            self.made.add(key)
            self.described[key] = f"the table {service.name}/{table}"
        elif key in self.made:
            self._widen(service, table, shape, columns)
        if not rows:
            self._written.add(key)
        elif key not in self._written:
            with suppress(DatabaseError):  # a view, or a table whose constraints refuse made-up rows
                self._fill(service, table, shape, key, rows)

    def _has_column(self, service: Service, table: Table, name: str) -> bool:
        database = self.database(service)
        return any(each.name.lower() == name.lower() for each in database.columns(database.locate(table)) or [])

    def _key(self, service: Service, table: Table) -> tuple[str, str]:
        database = self.database(service)
        return database.path.stem, f"{table.schema or database.schema}.{table.name}".lower()

    def _create(self, service: Service, table: Table, shape: Shape) -> None:
        if not shape.fields:
            shape.field("id"), shape.field("name")
        self._schema(service, table)
        columns = ", ".join(self._definition(service, field) for field in shape.fields.values())
        self._run(service, f"CREATE TABLE {self.database(service).dialect.table(table)} ({columns})")

    def _schema(self, service: Service, table: Table) -> None:
        database, schema = self.database(service), table.schema.lower()
        scripted = self._scripted_schemas[database.path.stem]
        if schema in scripted:
            return
        scripted.add(schema)
        statement = f"CREATE SCHEMA {database.dialect.quote(table.schema)}"
        if schema in _schemas(database):  # the run has made it, but a saved case needs it before the run
            self.scripts[database.path.stem].append(statement)
        else:
            self._run(service, statement)

    def _widen(self, service: Service, table: Table, shape: Shape, columns: list[Column]) -> None:
        dialect, known = self.database(service).dialect, {column.name.lower() for column in columns}
        known |= {f"column{number}" for number in range(1, len(columns) + 1)}  # of an INSERT that names none
        added = [field for key, field in shape.fields.items() if key not in known]
        definitions = [self._definition(service, field) for field in added]
        # The T-SQL stand-in copies the table for each statement. Not every dialect takes a list.
        for columns_added in [", ".join(definitions)] if added and dialect.name == "sqlserver" else definitions:
            self._run(service, f"ALTER TABLE {dialect.table(table)} ADD {columns_added}")
        if added:
            changes = ", ".join(
                f"{self._name(service, each.name)} = {self._cell(each, 1, dialect.name)}" for each in added
            )
            self._run(service, f"UPDATE {dialect.table(table)} SET {changes}")

    def _fill(self, service: Service, table: Table, shape: Shape, key: tuple[str, str], rows: int) -> None:
        """Fills an empty table. One that was filled before gets further rows for a query with other filters."""
        database = self.database(service)
        name = database.dialect.table(table)
        wishes = {(at, wish) for at, field in shape.fields.items() for wish in field.whole().wishes}
        count, met = self._filled.get(key, (0, set()))
        if (count and wishes <= met) or (not count and database.query(f"SELECT COUNT(*) FROM {name}")[0][0]):
            return
        fields = []
        for column in database.columns(table) or []:
            if not (column.identity or column.read_only):
                field = declare(Shape(column.name), column.native or str(column.type))
                fields.append(field.becomes(shape.field(column.name)))
        tuples = (
            ", ".join(self._cell(field, count + row + 1, database.dialect.name) for field in fields)
            for row in range(rows)
        )
        names = ", ".join(self._name(service, field.name) for field in fields)
        self._run(service, f"INSERT INTO {name} ({names}) VALUES ({'), ('.join(tuples)})")
        self._filled[key] = count + rows, met | wishes
        self.described.setdefault(key, f"the rows of {service.name}/{table}")

    def _definition(self, service: Service, field: Shape) -> str:
        stored = stored_type(field.whole(), by_name=not self._learnt)
        kind = declaration(self.database(service).dialect, pa.field(field.name, stored))
        return f"{self._name(service, field.name)} {kind}"

    def _name(self, service: Service, name: str) -> str:
        return self.database(service).dialect.quote(name)

    def _cell(self, field: Shape, row: int, dialect: str) -> str:
        field = field.whole()
        kind = stored_type(field)
        field.format = "" if pa.types.is_temporal(kind) else field.format
        value: Any = self._values.of(field, row)
        if kind == pa.binary():
            return "NULL"
        if kind != pa.string():
            one = Shape()
            one.field("cell").stored = kind
            if as_batch(one, [{"cell": value}]).schema[0].type != kind and not re.match(r"\d{4}-\d\d-", to_text(value)):
                value = self._values.of(declare(Shape(), str(kind)), row)  # what a filter wants does not fit the column
        text = to_text(int(value) if isinstance(value, bool) and kind != pa.string() else value).replace("'", "''")
        return "'" + (text.replace("\\", "\\\\") if dialect in ("mysql", "snowflake") else text) + "'"

    def _run(self, service: Service, statement: str) -> None:
        self.database(service).execute(statement)
        self.scripts[self.database(service).path.stem].append(statement)


def _schemas(database: StandIn) -> set[str]:
    return {name.lower() for (name,) in database.connection.rows("SELECT schema_name FROM duckdb_schemas()")}
