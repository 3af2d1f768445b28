"""A Copy's type conversions, formats and cultures. Each probe maps one column from Parquet to Parquet."""

from collections.abc import Iterator
from functools import partial
from itertools import permutations
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.sweep.probes import Probe, Work, run
from tests.copy import builders
from tests.harness import Lab

# In SQL, `n` is a random number.
_MOMENT = "TIMESTAMP '1990-01-01' + to_seconds(n % 1500000000)"
_VALUES = {
    "Boolean": "n % 2 = 0",
    "Int32": "(n % 2000000000)::INTEGER",
    "Int64": "n % 2000000000",
    "Single": "(n % 10000000 / 100)::FLOAT",
    "Double": "n % 1000000000 / 1000",
    "Decimal": "(n % 1000000000 / 100)::DECIMAL(18, 2)",
    "DateTime": _MOMENT,
    "DateTimeOffset": f"({_MOMENT}) AT TIME ZONE 'UTC'",
    "Date": "DATE '1900-01-01' + (n % 50000)::INTEGER",
    "Time": "TIME '00:00' + to_milliseconds(n % 86400000)",
    "TimeSpan": "n % 1000000000 * 1000",
    "Guid": "md5(n::VARCHAR)::UUID",
    "Byte[]": "unhex(md5(n::VARCHAR))",
}
_NUMBERS, _MOMENTS = ("Int32", "Int64", "Single", "Double", "Decimal"), ("DateTime", "DateTimeOffset", "Date")
_CULTURES = ("en-GB", "de-DE", "fr-FR", "de-CH", "ja-JP")
_DATE_FORMATS = (
    *("yyyyMMddHHmmss", "dd.MM.yyyy HH:mm:ss", "d/M/yy H:mm", "M/d/yyyy h:mm:ss tt", "dd-MMM-yyyy HH:mm:ss"),
    *("dddd, MMMM d, yyyy HH:mm", "yyyy-MM-dd HH:mm:ss.FFF", "yyyy-MM-ddTHH:mm:ssK", "o", "s", "u", "r", "G", "F"),
)
# Each type with a format and a culture.
_STYLES = [
    *((kind, "", "") for kind in _VALUES),
    *((kind, "", culture) for kind in ("Double", "Decimal", "DateTime") for culture in _CULTURES),
    ("Int64", "", "de-DE"),
    ("Int64", "D12", ""),
    *((kind, form, name) for kind in ("Double", "Decimal") for form in ("N2", "0.0#") for name in ("", "fr-FR")),
    *(("DateTime", form, "") for form in _DATE_FORMATS),
    *(("DateTime", "d MMMM yyyy HH:mm", culture) for culture in ("de-DE", "fr-FR", "ru-RU")),
    ("DateTimeOffset", "dd/MM/yyyy HH:mm:ss zzz", ""),
    ("Date", "dd/MM/yyyy", ""),
    ("Date", "MMM d, yyyy", ""),
    ("Time", "hh:mm:ss tt", ""),
    ("TimeSpan", r"d\.hh\:mm\:ss", ""),
]
_WITH_OFFSET = f"strftime({_MOMENT}, '%Y-%m-%dT%H:%M:%S') || ['+01:00', '-05:30'][1 + n % 2]"
# Text as other programs write it: its SQL, and the settings of the two sides of its mapping.
_TEXTS: dict[str, tuple[str, dict[str, str], dict[str, str]]] = {
    "padded integers": ("' ' || n % 1000000000 || ' '", {}, {"type": "Int64"}),
    "integers among blanks": ("if(n % 9 = 0, '', (n % 1000000000)::VARCHAR)", {}, {"type": "Int64"}),
    "integers with a plus": ("'+' || n % 1000000000", {}, {"type": "Int64"}),
    "integers with .0": ("n % 1000000000 || '.0'", {}, {"type": "Int64"}),
    "decimals with extra digits": ("(n % 1000000000 / 10000)::VARCHAR", {}, {"type": "Decimal"}),
    "large doubles": ("(n * 1e10)::VARCHAR", {}, {"type": "Double"}),
    "padded booleans": ("if(n % 2 = 0, ' true', 'False ')", {}, {"type": "Boolean"}),
    "upper-case GUIDs": (f"'{{' || upper({_VALUES['Guid']}::VARCHAR) || '}}'", {}, {"type": "Guid"}),
    "dates among blanks": (f"if(n % 9 = 0, ' ', ({_MOMENT})::VARCHAR)", {}, {"type": "DateTime"}),
    "times to dates": (f"({_MOMENT})::VARCHAR", {}, {"type": "Date"}),
    "seven digits of a second": (f"({_MOMENT}) || '.1234567'", {}, {"type": "DateTime"}),
    "US dates": (f"strftime({_MOMENT}, '%-m/%-d/%Y %-I:%M:%S %p')", {}, {"type": "DateTime"}),
    "German dates": (f"strftime({_MOMENT}, '%d.%m.%Y %H:%M')", {"culture": "de-DE"}, {"type": "DateTime"}),
    "Oracle's dates": (f"upper(strftime({_MOMENT}, '%d-%b-%y %I.%M.%S %p'))", {}, {"type": "DateTime"}),
    "offsets to UTC": (_WITH_OFFSET, {}, {"type": "DateTime"}),
    "offsets to a format": (_WITH_OFFSET, {"type": "DateTimeOffset"}, {"type": "String", "format": "d/M/yy H:mm zzz"}),
    "decimal commas to text": (
        "n % 10000000 || ',' || n % 97",
        {"type": "Decimal", "culture": "de-DE"},
        {"type": "String"},
    ),
}


def probes() -> Iterator[Probe]:
    for kind, form, culture in _STYLES:
        style = {key: value for key, value in (("format", form), ("culture", culture)) if value}
        name = " ".join([kind, *style.values()])
        yield Probe(f"{name} to text", partial(_convert, kind, {}, {"type": "String", **style}))
        yield Probe(f"text to {name}", partial(_parse, kind, style))
    pairs = [*permutations(_NUMBERS, 2), *permutations(_MOMENTS, 2), ("Boolean", "Int32"), ("Int64", "Boolean")]
    for old, new in [*pairs, ("Time", "TimeSpan")]:
        yield Probe(f"{old} to {new}", partial(_convert, old, {}, {"type": new}))
    for name, (value, source, sink) in _TEXTS.items():
        yield Probe(name, partial(_convert, value, source, sink))
    for name, value in {"tiny": "n / 1e30", "huge": "n * 1e10"}.items():
        yield Probe(f"{name} Double to text", partial(_convert, value, {}, {"type": "String"}))


def _convert(value: str, source: dict[str, str], sink: dict[str, str], lab: Lab, rows: int) -> Work:
    """`value` is SQL, or the name of a type."""
    with duckdb.connect() as connection:
        connection.execute("SET TimeZone = 'UTC'; SET arrow_lossless_conversion = " + str(value == "Guid"))
        numbers = f"SELECT (hash(i) >> 1)::BIGINT AS n FROM range({rows}) AS numbers(i)"
        table = connection.sql(f"SELECT {_VALUES.get(value, value)} AS v FROM ({numbers})").to_arrow_table()
    if value == "TimeSpan":
        table = table.cast(pa.schema({"v": pa.duration("us")}))
    pq.write_table(table, lab.file("lake/data/typed.parquet", b""), compression="none", use_dictionary=False)
    return Work([_copy(lab, "typed", "converted", source, sink)])


def _parse(kind: str, style: dict[str, str], lab: Lab, rows: int) -> Work:
    """Reads back what the opposite conversion wrote. A number's format is only for writing."""
    run(lab, _convert(kind, {}, {"type": "String", **style}, lab, rows).activities)
    return Work([_copy(lab, "converted", "parsed", {"type": "String", **style}, {"type": kind})])


def _copy(lab: Lab, old: str, new: str, source: dict[str, str], sink: dict[str, str]) -> dict[str, Any]:
    size = {"precision": 18, "scale": 2} if sink["type"] == "Decimal" else {}
    translator = {
        "type": "TabularTranslator",
        "mappings": [{"source": {"name": "v", **source}, "sink": {"name": "v", **sink, **size}}],
        "typeConversionSettings": {"allowDataTruncation": True},
    }
    ends = (builders.files(lab, f"data/{name}.parquet", "Parquet", compressionCodec="none") for name in (old, new))
    return builders.copy(*ends, translator=translator)
