"""Nested JSON and Avro, each beside the one peer that reads it by itself."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import tables
from benchmarks.cases.files import MEMORY_MIB, dataset
from benchmarks.results import HEADRACE, LEVEL, Result, Timing
from benchmarks.timing import Bench, Case, Process
from tests.copy import builders

_ROWS = 500_000
_DOCUMENTS = """SELECT id, {{'id': customer, 'address': {{'city': city}}}} AS buyer, ordered,
{{'paid': paid, 'reference': reference}} AS payment,
[{{'quantity': quantity, 'weight': weight}}, {{'quantity': 1, 'weight': weight}}] AS lines FROM ({})"""
_SHAPE = {
    "id": "BIGINT",
    "buyer": "STRUCT(id INTEGER, address STRUCT(city VARCHAR))",
    "ordered": "TIMESTAMP",
    "payment": "STRUCT(paid BOOLEAN)",
}
_LINES = {"lines": "STRUCT(quantity INTEGER, weight DOUBLE)[]"}
# Each column's path and type.
_OF_ORDER = {
    "id": ("id", "Int64"),
    "customer": ("buyer.id", "Int32"),
    "city": ("buyer.address.city", "String"),
    "ordered": ("ordered", "DateTime"),
    "paid": ("payment.paid", "Boolean"),
}
_OF_LINE = {"quantity": "Int32", "weight": "Double"}
_PLAIN_TYPES = ("BIGINT", "INTEGER", "DOUBLE", "BOOLEAN", "VARCHAR")


def nested(bench: Bench, *, unrolls: bool) -> Result:
    documents = _DOCUMENTS.format(tables.orders(bench.scaled(_ROWS)).query)
    source = tables.cached(
        bench.cache, "nested", documents, lambda to: tables.sql(f"COPY ({documents}) TO '{to}/0.jsonl' (FORMAT json)")
    )
    tables.link(source, bench.lab.local / "lake/data/in")
    paths = {name: (f"$.{path}", kind) for name, (path, kind) in _OF_ORDER.items()}
    paths |= {name: (name, kind) for name, kind in _OF_LINE.items() if unrolls}
    translator = {
        "type": "TabularTranslator",
        "mappings": [
            {"source": {"path": path}, "sink": {"name": name, "type": kind}} for name, (path, kind) in paths.items()
        ],
        **({"collectionReference": "$.lines"} if unrolls else {}),
    }
    ends = dataset(bench.lab, "data/in/0.jsonl", "jsonl"), dataset(bench.lab, "data/out/rows.parquet", "parquet")
    bench.lab.pipeline("main", [builders.copy(*ends, translator=translator)])
    columns = ", ".join(f"{path} AS {name}" for name, (path, _) in _OF_ORDER.items())
    select = f"SELECT {columns}{', unnest(lines, recursive := true)' if unrolls else ''} FROM "
    read = (
        f"read_json('{source}/0.jsonl', format = 'newline_delimited', columns = {_SHAPE | (_LINES if unrolls else {})})"
    )
    return _beside(
        bench,
        f"Nested JSON Lines to typed Parquet{', unrolling an array' if unrolls else ''}, {tables.size(source)}",
        "DuckDB",
        lambda out: bench.peer("sql_duckdb", query=select + read, sink=out, memory="1GB"),
        lambda out: tables.check_rows(out, "parquet", f"{select}({documents})"),
    )


def avro(bench: Bench, *, reads: str, writes: str) -> Result:
    """Without times and decimals, which tools store in different ways."""
    orders = tables.orders(bench.scaled(_ROWS))
    table = orders._replace(columns=tuple(column for column in orders.columns if column[1] in _PLAIN_TYPES))

    def write(folder: Path) -> None:
        tables.write_avro(table, folder / "0.avro")

    def check(out: Path) -> None:
        for path in out.glob("*.avro"):
            with path.open("rb") as file:
                pq.write_table(pa.Table.from_pylist(list(fastavro.reader(file))), path.with_suffix(".parquet"))
        table.check(out, "parquet")

    is_read = reads == "avro"
    source = tables.cached(bench.cache, "avro", table.query, write) if is_read else table.folder(bench.cache, reads)
    tables.link(source, bench.lab.local / "lake/data/in")
    ends = dataset(bench.lab, f"data/in/0.{reads}", reads), dataset(bench.lab, f"data/out/rows.{writes}", writes)
    bench.lab.pipeline("main", [builders.copy(*ends)])
    return _beside(
        bench,
        f"{reads.title()} to {writes.title()}, {tables.size(source)}",
        "Polars",
        lambda out: bench.peer("files_polars", source=source, sink=out, reads=reads, writes=writes, types={}),
        check,
    )


def _beside(
    bench: Bench, title: str, peer: str, run_peer: Callable[[Path], Process], check: Callable[[Path], None]
) -> Result:
    def trial(run: Callable[[Path], Process]) -> Timing:
        out = bench.emptied("local/lake/data/out")
        timing = run(out).timing
        check(out)
        return timing

    timings = bench.compare({HEADRACE: partial(trial, lambda _: bench.pipeline()), peer: partial(trial, run_peer)})
    return Result(title, timings).time_within(LEVEL, peer).memory_under(MEMORY_MIB)


CASES = [
    Case("json-nested", "structures", partial(nested, unrolls=False)),
    Case("json-unrolled", "structures", partial(nested, unrolls=True)),
    Case("parquet-avro", "structures", partial(avro, reads="parquet", writes="avro")),
    Case("avro-parquet", "structures", partial(avro, reads="avro", writes="parquet")),
]
