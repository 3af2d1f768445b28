"""Each file format, read and written with each option. The other end of every copy is plain Parquet."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, get_args, get_type_hints

from python_calamine import CalamineWorkbook

from benchmarks import tables
from benchmarks.sweep.probes import Probe, Work, run
from shared.definitions.formats import FORMATS, Codec
from tests.copy import builders
from tests.dataflows import flows
from tests.harness import Lab

_ENCODINGS = ("UTF-16", "UTF-16BE", "UTF-32", "ISO-8859-1", "WINDOWS-1252", "IBM037", "GB18030")
_DIALECTS = [
    *({"columnDelimiter": mark} for mark in ("\t", ";", "||", "§")),
    *({"rowDelimiter": mark} for mark in ("\r\n", "\r", "~", "|\n")),
    *({"quoteChar": ""}, {"quoteChar": "'"}, {"escapeChar": '"'}, {"nullValue": "NULL"}),
]
_CODEC_KEYS = {"Parquet": "compression_codec", "Orc": "compression_codec", "Avro": "avro_compression_codec"}
_NESTED = "SELECT id, {'id': customer, 'city': city} AS buyer, [quantity, customer] AS counts, reference FROM rows"


class Variant(NamedTuple):
    kind: str
    dataset: dict[str, Any] = {}
    writing: dict[str, Any] = {}
    data: str = ""  # a key of _DATA

    @property
    def name(self) -> str:
        settings = (f"{key}={json.dumps(value)}" for key, value in (self.dataset | self.writing).items())
        return " ".join(filter(None, [self.kind, *settings, self.data]))

    def file(self, lab: Lab) -> dict[str, Any]:
        header = builders.TEXT if self.kind in ("DelimitedText", "Excel") else {}
        return builders.files(lab, "data/file", self.kind, **header, **self.dataset)


_DATA: dict[str, Callable[[int], str]] = {
    "": lambda rows: tables.orders(rows).query,
    "with quotes and newlines": lambda rows: tables.quoted(rows).query,
    "with accents": lambda rows: tables.accented(rows).query,
    "with nulls": lambda rows: tables.null_heavy(rows).query,
    "nested": lambda rows: f"WITH rows AS ({tables.orders(rows).query}) {_NESTED}",
}


def _variants() -> Iterator[Variant]:
    for kind in ("DelimitedText", "Json"):
        yield from (Variant(kind, data=data) for data in _DATA)
        yield from (Variant(kind, {"encodingName": name}, data="with accents") for name in _ENCODINGS)
    for codec in get_args(Codec)[1:]:
        yield Variant("DelimitedText", {"compressionCodec": codec})
    yield Variant("DelimitedText", {"compressionCodec": "gzip", "compressionLevel": "Fastest"})
    yield from (Variant("DelimitedText", dialect) for dialect in _DIALECTS)
    for dialect in ({"escapeChar": '"'}, {"columnDelimiter": "||"}, {"rowDelimiter": "~"}):
        yield Variant("DelimitedText", dialect, data="with quotes and newlines")
    yield Variant("Json", writing={"filePattern": "arrayOfObjects"})
    for kind, key in _CODEC_KEYS.items():
        model = FORMATS[kind].dataset
        written = dict(zip(model.__struct_fields__, model.__struct_encode_fields__, strict=True))[key]
        yield from (Variant(kind, {written: codec}) for codec in get_args(get_type_hints(model)[key]))
        yield from (Variant(kind, data=data) for data in ("with nulls", "nested"))


def probes() -> Iterator[Probe]:
    for variant in _variants():
        shape = variant.data if variant.data in ("nested", "with nulls") else ""
        yield Probe(f"write {variant.name}", partial(_write, variant), f"write{shape}")
        yield Probe(f"read {variant.name}", partial(_read, variant), f"read{shape}")
    yield Probe("read Excel", _excel)
    for form in ("elements", "attributes", "namespaces"):
        yield Probe(f"read Xml {form}", partial(_xml, form), "read")
    yield Probe("write Delta", partial(_delta, False), "write")
    yield Probe("read Delta", partial(_delta, True), "read")


def _rows(lab: Lab, data: str, rows: int) -> Path:
    path = lab.file("lake/data/in/rows.parquet", b"")
    tables.sql(f"COPY ({_DATA[data](rows)}) TO '{path}' (COMPRESSION uncompressed)")
    return path


def _parquet(lab: Lab, folder: str) -> dict[str, Any]:
    return builders.files(lab, f"data/{folder}/rows.parquet", "Parquet", compressionCodec="none")


def _duckdb(variant: Variant, source: str, target: Path, options: str) -> Callable[[], object] | None:
    """DuckDB is the peer for text with no settings."""
    if variant.kind not in ("DelimitedText", "Json") or variant.dataset or variant.writing:
        return None
    return lambda: tables.sql(f"COPY (FROM {source}) TO '{target}' ({options})")


def _write(variant: Variant, lab: Lab, rows: int) -> Work:
    path = _rows(lab, variant.data, rows)
    peer = _duckdb(variant, f"'{path}'", lab.folder / "peer", f"FORMAT {'json' if variant.kind == 'Json' else 'csv'}")
    return Work([builders.copy(_parquet(lab, "in"), variant.file(lab), into=variant.writing)], peer)


def _read(variant: Variant, lab: Lab, rows: int) -> Work:
    run(lab, _write(variant, lab, rows).activities)
    path = lab.local / "lake/data/file"
    source = f"read_json('{path}')" if variant.kind == "Json" else f"read_csv('{path}', all_varchar = 1, escape = '\\')"
    peer = _duckdb(variant, source, lab.folder / "peer", "FORMAT parquet, COMPRESSION uncompressed")
    return Work([builders.copy(variant.file(lab), _parquet(lab, "out"))], peer)


def _excel(lab: Lab, rows: int) -> Work:
    path = lab.file("lake/data/file", b"")
    tables.write_workbook(tables.orders(rows), path)

    def peer() -> None:
        with path.open("rb") as file:
            CalamineWorkbook.from_filelike(file).get_sheet_by_index(0, load_merged_cells=False).to_python()

    return Work([builders.copy(Variant("Excel", {"sheetIndex": 0}).file(lab), _parquet(lab, "out"))], peer)


def _xml(form: str, lab: Lab, rows: int) -> Work:
    table, prefix = tables.orders(rows), "o:" if form == "namespaces" else ""
    tables.write_xml(table, lab.file("lake/data/file", b""), form == "attributes", prefix)
    sign = "@" if form == "attributes" else prefix
    translator = {
        "type": "TabularTranslator",
        "mappings": [{"source": {"path": f"['{sign}{name}']"}, "sink": {"name": name}} for name in table.types],
        "collectionReference": f"$['{prefix}rows']['{prefix}row']",
    }
    return Work([builders.copy(Variant("Xml").file(lab), _parquet(lab, "out"), translator=translator)])


def _delta(reads: bool, lab: Lab, rows: int) -> Work:
    _rows(lab, "", rows)
    table = "format: 'delta', fileSystem: 'data', folderPath: 'table'"
    flows.add_flow(lab, f"source({flows.PARQUET}, folderPath: 'in') ~> rows\nrows sink({table}) ~> out")
    if reads:
        run(lab, [flows.execute()])
        flows.add_flow(lab, f"source({table}) ~> rows\nrows sink({flows.PARQUET}, folderPath: 'out') ~> out")
    return Work([flows.execute()])
