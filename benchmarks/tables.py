"""Seeded tables, the files made from them, and the check that an output holds the same rows."""

import hashlib
import os
import re
import shutil
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import duckdb
import fastavro
import openpyxl

from benchmarks.timing import Failed, expect

_OPTIONS = {
    "csv": "FORMAT csv",
    "csv.gz": "FORMAT csv, COMPRESSION gzip",
    "jsonl": "FORMAT json",
    "parquet": "FORMAT parquet, COMPRESSION snappy",
}
_AVRO_TYPES = {
    "BIGINT": "long",
    "INTEGER": "int",
    "DOUBLE": "double",
    "BOOLEAN": "boolean",
    "VARCHAR": "string",
    "DECIMAL(12,2)": {"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 2},
    "DATE": {"type": "int", "logicalType": "date"},
    "TIMESTAMP": {"type": "long", "logicalType": "local-timestamp-micros"},
}


class Table(NamedTuple):
    name: str
    rows: int
    # Name, SQL type and SQL value. In a value, `i` is the row's number and `#` a random number of that column's own.
    columns: tuple[tuple[str, str, str], ...]

    @property
    def types(self) -> dict[str, str]:
        return {name: kind for name, kind, _ in self.columns}

    @property
    def query(self) -> str:
        values = ", ".join(
            f"CAST({value.replace('#', f'(hash(i * 1009 + {seed}) >> 1)::BIGINT')} AS {kind}) AS {name}"
            for seed, (name, kind, value) in enumerate(self.columns)
        )
        return f"SELECT {values} FROM range({self.rows}) AS numbers(i)"

    def folder(self, cache_folder: Path, form: str, encoding: str = "utf-8", files: int = 1) -> Path:
        """A folder with the rows as `0.<form>`, and more files if asked for."""

        def write(folder: Path) -> None:
            first = folder / f"0.{form}"
            sql(f"COPY ({self.query}) TO '{first}' ({_OPTIONS[form]})")
            if (encoding, files) != ("utf-8", 1):
                header, *lines = first.read_bytes().decode().encode(encoding).splitlines(keepends=True)
                for number in range(files):
                    (folder / f"{number}.{form}").write_bytes(header + b"".join(lines[number::files]))

        return cached(cache_folder, self.name, (self.query, form, encoding, files), write)

    def check(self, folder: Path, form: str) -> None:
        check_rows(folder, form, self.query)


def write_avro(table: Table, path: Path) -> None:
    fields = [{"name": name, "type": ["null", _AVRO_TYPES[kind]]} for name, kind in table.types.items()]
    with path.open("wb") as file, duckdb.connect() as connection:
        records = (row for batch in connection.sql(table.query).to_arrow_reader(10_000) for row in batch.to_pylist())
        fastavro.writer(file, {"type": "record", "name": "row", "fields": fields}, records)


def write_workbook(table: Table, path: Path) -> None:
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in (list(table.types), *sql(table.query)):
        sheet.append(row)
    book.save(path)


def write_xml(table: Table, path: Path, as_attributes: bool = False, prefix: str = "") -> None:
    """A `row` element for each row, inside `rows`. `prefix` is a namespace's, with its colon."""
    cell = """' {0}="' || {0} || '"'""" if as_attributes else f"'<{prefix}{{0}}>' || {{0}} || '</{prefix}{{0}}>'"
    cells = " || ".join(map(cell.format, table.types))
    row = f"'<row' || {cells} || '/>'" if as_attributes else f"'<{prefix}row>' || {cells} || '</{prefix}row>'"
    namespace = f' xmlns:{prefix[:-1]}="urn:rows"' if prefix else ""
    lines = "\n".join(line for (line,) in sql(f"SELECT {row} FROM ({table.query})"))
    path.write_text(f"<{prefix}rows{namespace}>\n{lines}\n</{prefix}rows>\n")


def cached(cache_folder: Path, name: str, recipe: object, write: Callable[[Path], object]) -> Path:
    """The folder that `write` fills, once for each recipe."""
    folder = cache_folder / "inputs" / f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]}"
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        partial.mkdir(parents=True, exist_ok=True)
        write(partial)
        partial.rename(folder)
    return folder


def link(source: Path, target: Path) -> None:
    shutil.copytree(source, target, copy_function=os.link)


def size(folder: Path) -> str:
    total = sum(path.stat().st_size for path in folder.iterdir())
    return f"{total / 1e9:.1f} GB" if total >= 1e9 else f"{total / 1e6:.0f} MB"


def sql(statement: str) -> list[tuple]:
    with duckdb.connect() as connection:
        return connection.execute(f"SET TimeZone = 'UTC'; SET enable_progress_bar = false; {statement}").fetchall()


def check_rows(folder: Path, form: str, query: str, csv_options: str = "") -> None:
    """The folder's files must hold the query's rows in any order: as Parquet, with its types and in Snappy."""
    files = [str(path) for path in folder.rglob(f"*.{form}")]
    expect("has files", bool(files), True)
    types = _types(query)
    read = {
        "parquet": f"read_parquet({files})",
        "jsonl": f"read_json({files}, columns = {types})",
        "csv": f"read_csv({files}, header = true, types = {types}{csv_options and ', '}{csv_options})",
    }[form]
    try:
        expect("columns", _families(_types(f"FROM {read}")), _families(types))
        if form == "parquet":
            expect("compression", sql(f"SELECT DISTINCT compression FROM parquet_metadata({files})"), [("SNAPPY",)])
        expect("rows and checksum", _checksum(read, types), _expected(query))
    except duckdb.Error as error:
        raise Failed(f"wrong output: {error}") from None


def _types(query: str) -> dict[str, str]:
    return {name: kind for name, kind, *_ in sql(f"DESCRIBE {query}")}


def _families(types: dict[str, str]) -> dict[str, str]:
    """Tools differ in a number's width and a timestamp's unit and zone. The checksum still covers the values."""
    return {name: re.sub(r"^(?:BIG)?(INT|DECIMAL|TIMESTAMP).*", r"\1", kind) for name, kind in types.items()}


def _checksum(source: str, types: dict[str, str]) -> tuple:
    values = ", ".join(f"{name}::{kind}" for name, kind in types.items())
    return sql(f"SELECT count(*), sum(hash({values})) FROM {source}")[0]


@cache
def _expected(query: str) -> tuple:
    return _checksum(f"({query})", _types(query))


def _one_of(*words: str) -> str:
    return f"{list(words)}[1 + # % {len(words)}]"


_ORDER = (
    ("id", "BIGINT", "i"),
    ("customer", "INTEGER", "# % 100000"),
    ("quantity", "INTEGER", "1 + # % 50"),
    ("weight", "DOUBLE", "# % 1000000 / 1000"),
    ("amount", "DECIMAL(12,2)", "# % 10000000 / 100"),
    ("due", "DATE", "DATE '2020-01-01' + (# % 2000)::INTEGER"),
    ("ordered", "TIMESTAMP", "TIMESTAMP '2020-01-01' + to_seconds(# % 150000000)"),
    ("paid", "BOOLEAN", "# % 3 > 0"),
    ("city", "VARCHAR", _one_of("Oslo", "Lisbon", "Nairobi", "San Francisco", "Osaka", "Buenos Aires", "Pune")),
    ("reference", "VARCHAR", "'order-' || hex(#)"),
)


def orders(rows: int) -> Table:
    """Ten columns, about 100 bytes a row as CSV."""
    return Table("orders", rows, _ORDER)


def wide(rows: int) -> Table:
    return Table("wide", rows, tuple((f"{name}_{n}", kind, value) for n in range(30) for name, kind, value in _ORDER))


def quoted(rows: int) -> Table:
    remark = """'Said "' || # % 1000 || '", then left,' || if(# % 4 = 0, chr(10), ' ') || 'in a hurry'"""
    address = "# % 500 || ', High Street, Leeds'"
    return Table("quoted", rows, (*_ORDER[:8], ("address", "VARCHAR", address), ("remark", "VARCHAR", remark)))


def null_heavy(rows: int) -> Table:
    """Nine values in ten are null, but for the key."""
    sparse = tuple((name, kind, f"if((# >> 40) % 10 = 0, {value}, NULL)") for name, kind, value in _ORDER[1:])
    return Table("nulls", rows, (_ORDER[0], *sparse))


def accented(rows: int) -> Table:
    city = _one_of("Tromsø", "São Paulo", "Besançon", "Düsseldorf", "Málaga", "Reykjavík")
    return Table("accents", rows, (*_ORDER[:8], ("city", "VARCHAR", city), _ORDER[9]))
