"""A database table, query or stored procedure as a source."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from typing import Any

import pyarrow as pa

from activities.call import Call
from activities.endpoints import Batches, Skip
from activities.endpoints.database import buckets, ranges
from activities.endpoints.database.session import place_of, session
from shared.connections.resolver import Dataset
from shared.databases.classify import is_query
from shared.databases.database import Database
from shared.databases.model import BIND, DatabaseError, Table, closest
from shared.databases.outline import Outline, outline
from shared.databases.parameters import procedure_parameters
from shared.databases.read_only import read_only
from shared.definitions.catalog.entries import DatabaseConnector
from shared.definitions.databases.tables import PartitionSettings, TableSource
from shared.definitions.settings import Json
from shared.errors import ActivityError, did_you_mean
from shared.formats.types import interim_name

_RANGE_HOOK = re.compile(r"\?(?:Adf|Df)DynamicRangePartitionCondition", re.I)
_NAME_HOOK = "?AdfTabularPartitionName"
_COLUMN_HOOK = "?AdfRangePartitionColumnName"
_PIECES = 8
_FIRST_ROWS = {
    "sqlserver": "SELECT TOP {count} {query}",
    "oracle": "SELECT {query} FETCH FIRST {count} ROWS ONLY",
    **dict.fromkeys(("postgresql", "mysql", "snowflake", "databricks"), "SELECT {query} LIMIT {count}"),
}


class DatabaseSource:
    def __init__(self, call: Call, dataset: Dataset, settings: TableSource) -> None:
        self._call = call
        self._settings = settings
        self._service, table = place_of(dataset)
        self._query = (settings.sql_reader_query or settings.oracle_reader_query or settings.query).strip()
        self._procedure = "" if self._query else settings.sql_reader_stored_procedure_name
        if table is None and not (self._query or self._procedure):
            raise ActivityError(f"Dataset '{dataset.name}' names no table, and the source has no query.")
        self._table = None if self._query or self._procedure else table
        self._partitioning = settings.partition_settings or PartitionSettings()
        self._limit: int | None = None
        self._reads_exactly, self._may_truncate = False, True
        self._watermark_range: tuple[str, Any, Any] | None = None  # the column, and its low and high bounds

    def table_name(self) -> str | None:
        return str(self._table) if self._table else None

    def identity(self) -> str:
        return self._query or self._procedure or str(self._table)

    def limit(self, rows: int) -> None:
        self._limit = rows

    def keep_seven_digits(self, may_truncate: bool = True, sink_keeps_them: bool = True) -> None:
        self._reads_exactly, self._may_truncate = True, may_truncate

    def narrow(self, column: str, low: Any, high: Any) -> None:
        self._watermark_range = (column, low, high)

    def exists(self) -> bool:
        with self._session() as database:
            return self._table is None or database.columns(database.locate(self._table)) is not None

    def structure(self) -> list[Json]:
        with self._session() as database:
            return [{"name": field.name, "type": interim_name(field)} for field in self._schema(database)]

    def primary_key(self) -> list[str]:
        if self._table is None:
            return []
        with self._session() as database:
            return database.primary_key(database.locate(self._table))

    def highest(self, column: str) -> "pa.Scalar[Any]":
        with self._session() as database:
            field = self._field(database, column)
            name, relation = database.dialect.quote(field.name), self._relation(database)[0]

            def value(sql: str, *values: Any) -> "pa.Scalar[Any]":
                [batch] = filter(len, self._timed(database, database.read(sql, values)))
                return batch.column(0).cast(field.type)[0]

            if not (field.type == pa.binary() and database.dialect.name == "sqlserver"):
                return value(f"SELECT MAX({name}) AS highest FROM {relation}")
            # Babelfish's MAX turns a row version into a number.
            top = f"SELECT (SELECT TOP 1 {name} FROM {relation}", f"ORDER BY {name} DESC) AS highest"
            highest = value(" ".join(top))
            # Order matters: a lower version that is no longer open at this point has committed, and will be copied.
            catalog = self._table.database if self._table else ""
            if highest.is_valid and (oldest_open := database.oldest_open_version(highest.as_py(), catalog)):
                return value(f" WHERE {name} < {BIND} ".join(top), oldest_open)
            return highest

    def highest_values(self, column: str, low: Any, high: Any, count: int) -> "pa.Array[Any]":
        with self._session() as database:
            field = self._field(database, column)
            name, found = database.dialect.quote(field.name), [pa.array([], field.type)]
            between, values = _between(name, low, high)
            query = f"{name} FROM {self._relation(database)[0]} WHERE {between} ORDER BY {name} DESC"
            sql = _FIRST_ROWS.get(database.dialect.name, "SELECT {query}").format(query=query, count=count)
            with closing(database.read(sql, values)) as batches:
                for batch in self._timed(database, batches):
                    found.append(batch.column(0).cast(field.type))
                    if sum(map(len, found)) > count:
                        break
            return pa.concat_arrays(found)[:count]

    def oldest_transaction(self) -> float | None:
        with self._session() as database:
            return database.oldest_transaction()

    def outline(self) -> Outline:
        if self._table:
            return Outline(self._table, [])
        assert isinstance(self._service.entry, DatabaseConnector)
        return outline(self._query, self._service.entry.engine)

    def pieces(self) -> list[Json]:
        option, settings = self._settings.partition_option, self._partitioning
        if option == "None" or self._procedure:
            return [{}]
        if option in ("Hash", "DataSlice"):
            return self._buckets()
        if option == "PhysicalPartitionsOfTable" and self._query:
            return [{"name": name} for name in self._partition_names()] if _NAME_HOOK in self._query else [{}]
        if self._query and not _RANGE_HOOK.search(self._query):
            return [{}]
        with self._session() as database:
            if self._table and option == "PhysicalPartitionsOfTable":
                table = database.locate(self._table)
                relations = [
                    f"{database.dialect.table(table)} PARTITION ({database.dialect.quote(name)})"
                    for name in self._partition_names()
                ]
                return [{"relation": relation} for relation in relations or database.partitions(table)] or [{}]
            column = self._range_column(database)
            low, high = settings.partition_lower_bound, settings.partition_upper_bound
            if not (low and high):
                name = database.dialect.quote(column.name)
                with database.time_limit(self._settings.query_timeout, "queryTimeout"):
                    [found] = database.query(f"SELECT MIN({name}), MAX({name}) FROM {self._relation(database)[0]}")
                low, high = low or found[0], high or found[1]
            quoted = database.dialect.table(column)
        return [piece | {"column": quoted} for piece in ranges.divide(low, high, _PIECES)]

    def _buckets(self) -> list[Json]:
        """One read gives the same rows, so it serves wherever there is nothing to divide them by."""
        if self._query and not buckets.has_hook(self._query):
            return [{}]
        with self._session() as database:
            formula, column = database.dialect.bucket, ""
            if "{column}" in formula:
                if not self._partition_columns(database):
                    return [{}]
                column = database.dialect.table(self._range_column(database))
        return buckets.divide(formula, column, _PIECES)

    def read(self, piece: Json, skip: Skip = None) -> Batches:
        with self._session() as database:
            if self._settings.isolation_level != "Unspecified" and not self._call.resolver.is_read_only:
                database.isolate(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", self._settings.isolation_level).upper())
            with closing(self._open(database, piece)) as opened:
                batches = self._timed(database, opened)
                if self._limit is None or self._table or is_query(self._query, database.dialect.name):
                    yield from batches
                    return
                # A Lookup that needs only the first rows must not cut a procedure short, or miss a later error.
                kept, count = [], 0
                for batch in batches:
                    if count <= self._limit:
                        kept.append(batch)
                        count += len(batch)
        yield from kept

    @contextmanager
    def _session(self) -> Iterator[Database]:
        with session(self._call, self._service) as database:
            if self._settings.number_precision:
                database.undeclared_number = (self._settings.number_precision, self._settings.number_scale or 0)
            with read_only(database, self._own_sql(database)) if self._call.resolver.is_read_only else nullcontext():
                yield database

    def _own_sql(self, database: Database) -> str:
        """What the user has asked to run. Empty for a table."""
        if not self._procedure:
            return self._query
        parameters = procedure_parameters(self._settings.stored_procedure_parameters)
        return database.call_statement(Table.parse(self._procedure), parameters)[0].replace(BIND, "NULL")

    def _timed(self, database: Database, batches: Batches) -> Batches:
        """As in ADF, the timeout bounds each wait for the server and not the whole read."""
        while True:
            self._call.check()
            with database.time_limit(self._settings.query_timeout, "queryTimeout"):
                batch = next(batches, None)
            if batch is None:
                return
            yield batch

    def _open(self, database: Database, piece: Json) -> Any:
        database.may_truncate_times = self._may_truncate
        if self._procedure:
            parameters = procedure_parameters(self._settings.stored_procedure_parameters)
            return database.read_call(Table.parse(self._procedure), parameters, self._reads_exactly)
        read = database.read_exactly if self._reads_exactly else database.read
        if self._query and self._watermark_range is None:
            return read(*self._statement(database, piece))
        relation, values = self._relation(database, piece)
        conditions = []
        if self._table and "column" in piece:
            condition, values = ranges.condition(piece["column"], piece)
            conditions.append(condition)
        if self._table and "bucket" in piece:
            conditions.append(buckets.condition(piece))
        if self._watermark_range:
            name, low, high = self._watermark_range
            column = database.dialect.quote(self._field(database, name).name)
            between, bounds = _between(column, low, high)
            conditions.append(f"({between} OR {column} IS NULL)")
            values += bounds
        return read(_select(relation, conditions), values)

    def _statement(self, database: Database, piece: Json) -> tuple[str, list[Any]]:
        """The query, with ADF's partition hooks filled in."""
        condition, values = ranges.condition(piece.get("column", ""), piece)
        sql, count = _RANGE_HOOK.subn(lambda _: condition, buckets.fill(self._query, piece))
        if "name" in piece:
            name = database.dialect.quote(piece["name"])
            sql = sql.replace(f'"{_NAME_HOOK}"', _NAME_HOOK).replace(_NAME_HOOK, name)
        values *= count
        if _COLUMN_HOOK in sql:
            # The hooks of Oracle, Teradata and Netezza. Their bounds filter the rows, which are read as one range.
            settings = self._partitioning
            low, high = settings.partition_lower_bound, settings.partition_upper_bound
            if not all(re.fullmatch(r"-?\d+", bound) for bound in (low, high)):
                raise ActivityError(f"A query with {_COLUMN_HOOK} needs whole numbers as its partition bounds.")
            sql = sql.replace(_COLUMN_HOOK, database.dialect.table(self._range_column(database)))
            sql = sql.replace("?AdfRangePartitionLowbound", low).replace("?AdfRangePartitionUpbound", high)
        return sql, values

    def _relation(self, database: Database, piece: Json | None = None) -> tuple[str, list[Any]]:
        """What to write after FROM."""
        piece = piece or {}
        if self._table:
            return piece.get("relation") or database.dialect.table(database.locate(self._table)), []
        if self._procedure:
            raise ActivityError("A stored procedure's rows cannot be filtered or described. Use a table or a query.")
        sql, values = self._statement(database, piece)
        return f"({sql.rstrip('; ')}\n) q", values

    def _schema(self, database: Database) -> pa.Schema:
        try:
            first, *_ = self._timed(database, database.read(_select(self._relation(database)[0], ["1 = 0"])))
            return first.schema
        except DatabaseError as error:
            if self._table:
                raise
            raise DatabaseError(f"The source's query must be one SELECT that works as a subquery: {error}") from None

    def _field(self, database: Database, name: str) -> pa.Field:
        schema = self._schema(database)
        found = closest(name, schema.names)
        if found is None:
            raise ActivityError(f"The source has no column '{name}'.{did_you_mean(name, schema.names)}")
        return schema.field(found)

    def _range_column(self, database: Database) -> Table:
        """The column, which a query may qualify by a table's alias."""
        name = self._partitioning.partition_column_name
        if self._table is None and name:
            column = Table.parse(name)
            if name[-1] in '"]`' or database.dialect.name not in ("postgresql", "oracle", "snowflake", "netezza"):
                return column
            return Table(*map(str.lower if database.dialect.name == "postgresql" else str.upper, column))
        names = self._partition_columns(database)
        if not names:
            raise ActivityError(
                "DynamicRange needs partitionSettings.partitionColumnName, or a table with a primary key."
            )
        return Table(self._field(database, names[0]).name)

    def _partition_columns(self, database: Database) -> list[str]:
        if name := self._partitioning.partition_column_name:
            return [Table.parse(name).name]
        return database.partition_key(database.locate(self._table)) if self._table else []

    def _partition_names(self) -> list[str]:
        names = self._partitioning.partition_names
        return [name.strip() for name in (names.split(",") if isinstance(names, str) else names) if name.strip()]


def _between(column: str, low: Any, high: Any) -> tuple[str, list[Any]]:
    """A condition that no null meets, and its values. None leaves a side open."""
    bounds = {f"{column} {sign} {BIND}": bound for sign, bound in ((">=", low), ("<=", high)) if bound is not None}
    return " AND ".join(bounds) or f"{column} IS NOT NULL", list(bounds.values())


def _select(relation: str, conditions: list[str]) -> str:
    return f"SELECT * FROM {relation}" + (f" WHERE {' AND '.join(conditions)}" if conditions else "")
