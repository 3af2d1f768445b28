"""Conversions between files on the local disk."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import tables
from benchmarks.results import HEADRACE, LEVEL, Result, Timing
from benchmarks.timing import Bench, Case
from tests.copy import builders
from tests.harness import Lab

MEMORY_MIB = 400
# One folder for all, so that each starts as the last one's output is freed: fresh pages can cost more than the work.
_OUT = "local/lake/data/out"
ADF_TYPES = {
    "BIGINT": {"type": "Int64"},
    "INTEGER": {"type": "Int32"},
    "DOUBLE": {"type": "Double"},
    "DECIMAL(12,2)": {"type": "Decimal", "precision": 12, "scale": 2},
    "DATE": {"type": "DateTime", "physicalType": "date"},
    "TIMESTAMP": {"type": "DateTime"},
    "BOOLEAN": {"type": "Boolean"},
    "VARCHAR": {"type": "String"},
}


class Conversion(NamedTuple):
    title: str
    table: Callable[[int], tables.Table]
    rows: int
    reads: str = "csv"
    writes: str = "parquet"
    encoding: str = "utf-8"
    files: int = 1

    def times(self, factor: int) -> "Conversion":
        return self._replace(rows=self.rows * factor, files=self.files * factor if self.files > 1 else 1)


class Job:
    """A conversion at the bench's scale: its input, Headrace's pipeline and the peers' argument."""

    def __init__(self, bench: Bench, conversion: Conversion) -> None:
        self.bench, self.conversion = bench, conversion
        self.table = conversion.table(bench.scaled(conversion.rows))
        files = bench.scaled(conversion.files) if conversion.files > 1 else 1
        self.source = self.table.folder(bench.cache, conversion.reads, conversion.encoding, files)
        self.title = f"{conversion.title.format(files=files)}, {tables.size(self.source)}"
        tables.link(self.source, bench.lab.local / "lake/data/in")
        self.define()

    def define(self) -> None:
        lab, job = self.bench.lab, self.conversion
        many = job.files > 1
        source = dataset(lab, "data/in/" + ("" if many else f"0.{job.reads}"), job.reads, job.encoding)
        sink = dataset(lab, f"data/out/rows.{job.writes}", job.writes)
        stores = ({"wildcardFileName": "*.csv"}, {"copyBehavior": "MergeFiles"}) if many else ()
        typed = {"translator": self._translator()} if job.writes == "parquet" else {}
        if job.reads == job.writes:  # Without mappings the bytes would be copied, while the peers parse.
            typed = {"translator": builders.typed(**dict.fromkeys(self.table.types, "String"))}
        lab.pipeline("main", [builders.copy(source, sink, *stores, **typed)])

    @property
    def for_peers(self) -> dict[str, Any]:
        job, types = self.conversion, self.table.types
        return {
            "source": self.source,
            "reads": job.reads,
            "writes": job.writes,
            "encoding": job.encoding,
            "multiline": job.table is tables.quoted,
            "types": dict.fromkeys(types, "VARCHAR") if job.reads == job.writes else types,
        }

    def trial(self, run: Callable[[], Timing]) -> Timing:
        """`run` must make the lab's copy."""
        out = self.bench.emptied(_OUT)
        timing = run()
        self.table.check(out, self.conversion.writes)
        return timing

    def headrace(self) -> Timing:
        return self.trial(lambda: self.bench.pipeline().timing)

    def peer(self, name: str) -> Timing:
        out = self.bench.emptied(_OUT)
        timing = self.bench.peer(f"files_{name}", sink=out, **self.for_peers).timing
        self.table.check(dlt_rows(out) if name == "dlt" else out, self.conversion.writes)
        return timing

    def _translator(self) -> dict[str, Any]:
        is_json = self.conversion.reads == "jsonl"
        mappings = [
            {"source": {"path": f"$.{name}"} if is_json else {"name": name}, "sink": {"name": name, **ADF_TYPES[kind]}}
            for name, kind in self.table.types.items()
        ]
        return {"type": "TabularTranslator", "mappings": mappings, "typeConversion": True}


def dataset(lab: Lab, path: str, form: str, encoding: str = "utf-8") -> dict[str, Any]:
    if kind := {"parquet": "Parquet", "jsonl": "Json", "avro": "Avro"}.get(form):
        return builders.files(lab, path, kind)
    return builders.csv(
        lab,
        path,
        escapeChar='"',
        encodingName={"utf-8": "UTF-8", "latin-1": "ISO-8859-1"}[encoding],
        compressionCodec="gzip" if form == "csv.gz" else "none",
    )


def dlt_rows(out: Path) -> Path:
    """dlt keeps tables of its own beside this one."""
    return out / "loaded" / "rows"


def convert(conversion: Conversion, bench: Bench) -> Result:
    job = Job(bench, conversion)
    peers = {name: partial(job.peer, name.lower()) for name in ("dlt", "DuckDB", "Polars")}
    result = Result(job.title, bench.compare({HEADRACE: job.headrace, **peers}))
    result.faster(2, "dlt").time_within(1.25, "DuckDB").time_within(LEVEL, "DuckDB", "Polars")
    return result.memory_under(MEMORY_MIB)


CSV_TO_PARQUET = Conversion("CSV to typed Parquet", tables.orders, 2_000_000)
_FORMATS = {
    "csv-csv": Conversion("CSV to CSV", tables.orders, 2_000_000, writes="csv"),
    "jsonl-parquet": Conversion("JSON Lines to typed Parquet", tables.orders, 1_000_000, "jsonl"),
    "gzip-parquet": Conversion("Gzip CSV to typed Parquet", tables.orders, 2_000_000, "csv.gz"),
    "parquet-csv": Conversion("Parquet to CSV", tables.orders, 2_000_000, "parquet", "csv"),
}
_SHAPES = {
    "wide": Conversion("CSV of 300 columns to typed Parquet", tables.wide, 17_000),
    "quoted": Conversion("CSV with quoted commas, quotes and newlines to typed Parquet", tables.quoted, 400_000),
    "nulls": Conversion("CSV that is 90% null to typed Parquet", tables.null_heavy, 2_000_000),
    "latin-1": Conversion("Latin-1 CSV to typed Parquet", tables.accented, 500_000, encoding="latin-1"),
    "tiny-files": Conversion("{files:,} CSV files to one typed Parquet file", tables.orders, 20_000, files=1000),
}


def _cases(group: str, conversions: dict[str, Conversion], factor: int = 1) -> list[Case]:
    suffix = f"-x{factor}" if factor > 1 else ""
    return [Case(name + suffix, group, partial(convert, each.times(factor))) for name, each in conversions.items()]


CASES = [
    *_cases("files", {"csv-parquet": CSV_TO_PARQUET} | _FORMATS),
    *_cases("shapes", _SHAPES),
    *_cases("tenfold", {"csv-parquet": CSV_TO_PARQUET} | _SHAPES, 10),
    *_cases("extended", _FORMATS, 10),
]
