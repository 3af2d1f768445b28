"""Runs a plan in a private DuckDB that can reach neither the network nor any file but its Parquet sources."""

from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import duckdb
import pyarrow as pa

from shared import disk, duck, memory
from shared.dataflows import arrow
from shared.dataflows.plan import Plan, Relation
from shared.dataflows.types import FlowError, Type
from shared.dataflows.unconverted import LOG_SETTINGS, Unconverted
from shared.dataflows.values import references
from shared.scratch import Scratch

BATCH_ROWS = 122_880
# DuckDB's planning time grows faster than the length of a chain of queries.
_LONGEST_CHAIN = 48


class _ArrowStream:
    """Shows DuckDB a reader as a plain Arrow stream."""

    def __init__(self, reader: pa.RecordBatchReader) -> None:
        self._reader = reader

    def __arrow_c_schema__(self) -> Any:
        return self._reader.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self._reader.__arrow_c_stream__(requested_schema)


class DuckDB:
    def __init__(self, check: Callable[[], None] = lambda: None) -> None:
        """`check` raises once the work should stop."""
        self.plan = Plan()
        self.unconverted = Unconverted()
        self.warnings: list[str] = []  # of what the compiler found odd
        self._check = check
        self._materialized: set[str] = set()
        self._already_read: set[str] = set()
        self._failure: BaseException | None = None
        self._memory = f"{memory.flow_limit() / 10**6:.0f}MB"
        self._spill = Scratch()
        self._opened: duckdb.DuckDBPyConnection | None = None
        self._allowed: set[str] = set()
        self._is_empty = True

    @property
    def _connection(self) -> duckdb.DuckDBPyConnection:
        """DuckDB's list of allowed files is fixed when it opens, so it is reopened for more while it is empty."""
        files = {path for scan in self.plan.scans.values() for path in scan.files} if self._is_empty else set()
        if self._opened is None or not files <= self._allowed:
            earlier, self._opened, self._allowed = self._opened, self._open(files), files
            if earlier:
                earlier.close()
        return self._opened

    def _open(self, files: set[str]) -> duckdb.DuckDBPyConnection:
        settings = duck.ISOLATED | {"memory_limit": self._memory, "temp_directory": str(self._spill.path)}
        connection = duckdb.connect(config=settings)
        # DuckDB cannot tell the size of an Arrow stream, so the compiler orders joins. `in_clause` would make a join
        # of a test for values in a list, and so reorder rows.
        return connection.execute(
            f"""SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'; SET enable_progress_bar = false;
            SET disabled_optimizers = 'join_order,build_side_probe_side,in_clause'; SET max_expression_depth = 5000;
            SET allowed_paths = [{", ".join(map(duck.text, sorted(files)))}]; SET enable_external_file_cache = false;
            {LOG_SETTINGS}; {duck.LOCK}"""
        )

    def close(self) -> None:
        if self._opened:
            self._opened.close()
        self._spill.close()

    def interrupt(self) -> None:
        with suppress(duckdb.ConnectionException):
            if opened := self._opened:
                opened.interrupt()

    def _connection_for_writing(self) -> duckdb.DuckDBPyConnection:
        connection, self._is_empty = self._connection, False
        self.unconverted.prepare(connection)
        return connection

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        """Runs a query that the compiler needs an answer to. The sources that it reads are kept for later ones."""
        self.materialize_sources(sql)
        with self._prepared([sql]) as (query,), self._translating_errors():
            return self._connection.execute(query).fetchall()

    def materialize(self, relation: Relation) -> None:
        if relation.name in self._materialized:
            return
        sql = _select(relation, set(relation.outputs))
        if relation.read:
            self._attach_source(relation, list(relation.outputs))
        else:
            self.materialize_sources(sql)
        with self._prepared([sql]) as (query,):
            self._create(relation.name, query)
        self._materialized.add(relation.name)

    def python_results(self, query: str, function: Callable[[Any], Any], result: Type) -> str:
        """Makes a table with each value `k` of the query and `r = function(k)`, and returns its name."""
        (keys,) = self.store([query])
        name, kind = self.plan.id("m"), arrow.to_arrow(result)
        with self._translating_errors(), self._connection.cursor() as cursor:
            reader = cursor.sql(f"FROM {keys}").to_arrow_reader(BATCH_ROWS // 8)
            schema = pa.schema([("k", reader.schema[0].type), ("r", kind)])
            batches = (
                pa.record_batch([batch[0], pa.array(map(function, batch[0].to_pylist()), kind)], schema=schema)
                for batch in reader
            )
            self._register(f"{name}_input", pa.RecordBatchReader.from_batches(schema, batches))
            self._create(name, f"FROM {name}_input")
        self.drop(keys)
        return name

    def store(self, queries: list[str]) -> list[str]:
        """Computes the queries, sharing their common parts, and returns the names of tables of their rows."""
        names = [self.plan.id("r") for _ in queries]
        with self._prepared(queries) as prepared:
            for name, query in zip(names, prepared, strict=True):
                self._create(name, query)
        return names

    def drop(self, table: str) -> None:
        self._connection.execute(f"DROP TABLE {table}")

    def batches(self, sql: str) -> Generator[pa.RecordBatch, None, None]:
        """Streams at least one batch. No other query may run until it is done."""
        with self._prepared([sql]) as (query,), self._translating_errors():
            reader = self._connection.sql(query).to_arrow_reader(BATCH_ROWS)
            empty = True
            for batch in reader:
                self._check()
                empty = False
                yield batch
            if empty:
                yield pa.RecordBatch.from_pylist([], reader.schema)

    def materialize_sources(self, sql: str) -> None:
        """A source is read only once, so one that later queries may need is stored whole."""
        for name in self._usage([sql])[1]:
            if self.plan.relations[name].read:
                self.materialize(self.plan.relations[name])

    def digest(self, relation: Relation) -> tuple[Any, ...]:
        """A count and hash of a relation's rows. Its sources are stored, so that other queries can still read them."""
        return self.rows(f"SELECT count(*), sum(hash({', '.join(relation.outputs)})) FROM {relation.name}")[0]

    def _usage(self, queries: list[str]) -> tuple[dict[str, set[str]], Counter[str]]:
        """The columns that the queries need of each relation, and how often each relation is read."""
        needed: dict[str, set[str]] = defaultdict(set)
        readers: Counter[str] = Counter()

        def count_uses(sql: str) -> None:
            mentioned = references(sql)
            for name in mentioned:
                if name in self.plan.relations and name not in self._materialized:
                    readers[name] += 1
                    needed[name] |= self.plan.relations[name].outputs.keys() & mentioned

        for query in queries:
            count_uses(query)
        for name in reversed(self.plan.relations) if readers else ():
            if name in readers:
                count_uses(_select(self.plan.relations[name], needed[name]))
        return needed, readers

    @contextmanager
    def _prepared(self, queries: list[str]) -> Iterator[list[str]]:
        """The queries with the relations that they read: inline if read once, and otherwise as tables."""
        needed, readers = self._usage(queries)
        if not self._is_empty:
            self.unconverted.prepare(self._connection)
        chains: dict[str, list[str]] = {}
        tables = []

        def chain(sql: str) -> list[str]:
            return [part for name in references(sql) for part in chains.pop(name, ())]

        def whole(parts: list[str], sql: str) -> str:
            return f"WITH {', '.join(parts)} {sql}" if parts else sql

        for name, relation in self.plan.relations.items() if readers else ():
            if name not in readers:
                continue
            if relation.read:
                self._attach_source(relation, [key for key in relation.outputs if key in needed[name]])
            sql = _select(relation, needed[name])
            parts = chain(sql)
            if readers[name] > 1 or len(parts) >= _LONGEST_CHAIN:
                self._create(name, whole(parts, sql))
                tables.append(name)
            else:
                chains[name] = [*parts, f"{name} AS NOT MATERIALIZED ({sql})"]
        yield [whole(chain(query), query) for query in queries]
        self.unconverted.collect(self._connection)
        for name in tables:
            self.drop(name)

    def _attach_source(self, relation: Relation, ids: list[str]) -> None:
        assert relation.read and relation.name not in self._already_read, "a source is read once"
        self._already_read.add(relation.name)
        connection, scan = self._connection_for_writing(), self.plan.scans.get(relation.name)
        if scan and self._allowed.issuperset(scan.files):
            columns = ", ".join(f"{scan.outputs[key]} AS {key}" for key in ids) or "1"
            files = f"read_parquet([{', '.join(map(duck.text, scan.files))}], hive_partitioning = false)"
            with self._translating_errors():
                connection.execute(f"CREATE VIEW {relation.name}_input AS SELECT {columns} FROM {files}")
        else:
            self._register(f"{relation.name}_input", relation.read(ids))

    def _register(self, name: str, reader: pa.RecordBatchReader) -> None:
        def watched() -> Iterator[pa.RecordBatch]:
            try:
                for batch in reader:
                    self._check()
                    yield batch
            except Exception as error:
                self._failure = error  # DuckDB would keep only its text
                raise

        with self._translating_errors():
            self._connection.register(name, _ArrowStream(pa.RecordBatchReader.from_batches(reader.schema, watched())))

    def _create(self, name: str, query: str) -> None:
        with self._translating_errors():
            self._connection_for_writing().execute(f"CREATE OR REPLACE TABLE {name} AS {query}")
            self.unconverted.collect(self._connection)

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        self._check()
        try:
            yield
        except (duckdb.Error, OSError, pa.ArrowException) as error:
            self._check()
            if self._failure:
                raise self._failure from None
            message = str(error).split("\n")[0].removeprefix("Invalid Input Error: ")
            if disk.is_full(error):
                message = disk.no_room()
            elif "Out of Memory" in message:
                message = (
                    f"The data flow needs more than {self._memory} of memory at once. Raise {memory.FLOW_VARIABLE}."
                )
            raise FlowError(message) from None


def _select(relation: Relation, needed: set[str]) -> str:
    outputs = [key if sql == key else f"{sql} AS {key}" for key, sql in relation.outputs.items() if key in needed]
    if relation.read:
        return f"SELECT {', '.join(outputs) or '1'} FROM {relation.name}_input"
    # Without GROUP BY, only an aggregate function makes a query give one row.
    nothing = "count(*)" if relation.tail.endswith("GROUP BY ()") else "1"
    return f"SELECT {', '.join(outputs) or nothing} {relation.tail}"
