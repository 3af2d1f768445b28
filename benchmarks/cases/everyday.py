"""Everyday file jobs, each beside the peers that can do it: DuckDB, Polars, or the format's own library."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import tables
from benchmarks.cases.files import ADF_TYPES, MEMORY_MIB
from benchmarks.results import HEADRACE, Result, Timing
from benchmarks.timing import Bench, Case, Process
from tests.copy import builders

_FARTHEST = 2
_SCRIPTS = {"DuckDB": "everyday_duckdb", "Polars": "everyday_polars", "plain library": "everyday_libraries"}
_KINDS = {"csv": "DelimitedText", "jsonl": "Json", "json": "Json", "xlsx": "Excel"}
_GERMAN = {"culture": "de-DE", "dateTimeFormat": "dd.MM.yyyy HH:mm:ss", "dateFormat": "dd.MM.yyyy"}
_AS_GERMAN = """SELECT * REPLACE (replace(weight::TEXT, '.', ',') AS weight, replace(amount::TEXT, '.', ',') AS amount,
strftime(due, '%d.%m.%Y') AS due, strftime(ordered, '%d.%m.%Y %H:%M:%S') AS ordered) FROM ({})"""
_AS_AMERICAN = """SELECT * REPLACE (format('{{:,.2f}}', amount) AS amount, strftime(due, '%-m/%-d/%Y') AS due,
strftime(ordered, '%-m/%-d/%Y %-I:%M:%S %p') AS ordered) FROM ({})"""


def _copied(options: str, query: str = "{}") -> Callable[[tables.Table, Path], object]:
    return lambda table, path: tables.sql(f"COPY ({query.format(table.query)}) TO '{path}' ({options})")


def _orders(*left_out: str) -> Callable[[int], tables.Table]:
    def table(rows: int) -> tables.Table:
        whole = tables.orders(rows)
        return whole._replace(columns=tuple(column for column in whole.columns if column[0] not in left_out))

    return table


class Job(NamedTuple):
    title: str
    rows: int
    reads: str  # a file's extension, as is `writes`
    make: Callable[[tables.Table, Path], object]
    peers: tuple[str, ...] = ("DuckDB", "Polars")
    writes: str = "parquet"
    table: Callable[[int], tables.Table] = tables.orders
    is_mapped: bool = True  # whether a translator names each column and its type
    source: dict[str, Any] = {}  # the datasets' properties
    sink: dict[str, Any] = {}
    settings: dict[str, str] = {}  # typeConversionSettings
    read_back: str = ""  # the options with which the check reads a CSV output


_SEMICOLONS = {"columnDelimiter": ";"}
_JOBS = {
    "plain-csv": Job("CSV to typed Parquet", 1_000_000, "csv", _copied("FORMAT csv")),
    "german-csv": Job(
        "CSV with decimal commas and a date format to typed Parquet",
        1_000_000,
        "csv",
        _copied("DELIMITER ';'", _AS_GERMAN),
        source=_SEMICOLONS,
        settings=_GERMAN,
    ),
    "american-csv": Job(
        "CSV with grouped amounts and AM and PM, with no format given, to typed Parquet",
        500_000,
        "csv",
        _copied("FORMAT csv", _AS_AMERICAN),
    ),
    "to-german-csv": Job(
        "Parquet to CSV with decimal commas and a date format",
        500_000,
        "parquet",
        _copied("FORMAT parquet"),
        writes="csv",
        is_mapped=False,
        sink=_SEMICOLONS,
        settings=_GERMAN,
        read_back="sep = ';', decimal_separator = ',', dateformat = '%d.%m.%Y', timestampformat = '%d.%m.%Y %H:%M:%S'",
    ),
    "json-lines": Job("JSON Lines to typed Parquet", 500_000, "jsonl", _copied("FORMAT json"), ("DuckDB",)),
    "json-array": Job(
        "A JSON array to Parquet, with no mapping",
        300_000,
        "json",
        _copied("FORMAT json, ARRAY true"),
        table=_orders("amount", "due", "ordered"),
        is_mapped=False,
    ),
    "to-json": Job(
        "Parquet to JSON Lines", 500_000, "parquet", _copied("FORMAT parquet"), writes="jsonl", is_mapped=False
    ),
    "avro": Job("Avro to Parquet", 500_000, "avro", tables.write_avro, ("Polars",), is_mapped=False),
    "excel": Job(
        "Excel to typed Parquet",
        100_000,
        "xlsx",
        tables.write_workbook,
        ("Polars", "plain library"),
        table=_orders("customer", "amount", "paid", "due"),
        source={"sheetIndex": 0},
    ),
    "xml": Job(
        "XML to typed Parquet", 100_000, "xml", tables.write_xml, ("plain library",), table=_orders("due", "paid")
    ),
}


def _define(bench: Bench, job: Job, table: tables.Table) -> None:
    def dataset(path: str, extension: str, properties: dict[str, Any]) -> dict[str, Any]:
        header = builders.TEXT if extension in ("csv", "xlsx") else {}
        kind = _KINDS.get(extension, extension.title())
        return builders.files(bench.lab, f"data/{path}.{extension}", kind, **header, **properties)

    key = "path" if job.reads == "xml" else "name"
    mappings = [
        {"source": {key: name}, "sink": {"name": name, **ADF_TYPES[kind]}} for name, kind in table.types.items()
    ]
    translator = {
        "type": "TabularTranslator",
        "mappings": mappings if job.is_mapped else [],
        "typeConversionSettings": job.settings,
        **({"collectionReference": "$.rows.row"} if job.reads == "xml" else {}),
    }
    ends = dataset("in/0", job.reads, job.source), dataset("out/rows", job.writes, job.sink)
    bench.lab.pipeline("main", [builders.copy(*ends, translator=translator)])


def run(name: str, bench: Bench) -> Result:
    job = _JOBS[name]
    table = job.table(bench.scaled(job.rows))
    folder = tables.cached(bench.cache, name, table.query, lambda to: job.make(table, to / f"0.{job.reads}"))
    tables.link(folder, bench.lab.local / "lake/data/in")
    _define(bench, job, table)

    def trial(contender: Callable[[Path], Process]) -> Timing:
        out = bench.emptied("local/lake/data/out")
        timing = contender(out).timing
        tables.check_rows(out, job.writes, table.query, job.read_back)
        return timing

    def peer(script: str, out: Path) -> Process:
        paths = {"source": folder / f"0.{job.reads}", "sink": out / f"rows.{job.writes}"}
        return bench.peer(script, name=name, types=table.types, **paths)

    contenders = {HEADRACE: lambda _: bench.pipeline()} | {each: partial(peer, _SCRIPTS[each]) for each in job.peers}
    timings = bench.compare({who: partial(trial, contender) for who, contender in contenders.items()})
    result = Result(f"{job.title}, {table.rows:,} rows", timings)
    return result.time_within(_FARTHEST, *job.peers).memory_under(MEMORY_MIB)


CASES = [Case(name, "everyday", partial(run, name)) for name in _JOBS]
