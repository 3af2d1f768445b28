"""Large Avro files are decoded by arrow-rs and small ones by fastavro, which must agree."""

import io
import random
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import fastavro
import pytest

from shared.errors import ActivityError
from shared.formats.avro import reading
from tests.formats.files import table

UNION = ["long", "double", "string", "bytes", "boolean", "null"]
MIXED = [-7, 2.0, 1e-9, float("nan"), 'a "é"\n', b"\xff\0", True, None]
MOMENTS = [datetime(1, 1, 2, tzinfo=UTC), datetime(2024, 2, 29, 1, 2, 3, 4000, UTC)]
POINT = {"type": "record", "name": "point", "fields": [{"name": "x y", "type": ["int", "null"]}]}
# Each column's type, and values to draw from.
COLUMNS = {
    "Long.1": ("long", [0, -(2**63), 2**63 - 1]),
    "int": (["int", "null"], [None, -1, 2**31 - 1]),
    "float": (["null", "float"], [None, 0.1, float("inf")]),
    "text": (["null", "string"], [None, "", "é" * 100]),
    "bytes": ("bytes", [b"", b"\0\xff"]),
    "nothing": ("null", [None]),
    "enum": (["null", {"type": "enum", "name": "e", "symbols": ["a", "b"]}], [None, "a", "b"]),
    "fixed": ({"type": "fixed", "name": "f", "size": 2}, [b"ab", b"\0\0"]),
    "guid": (["null", {"type": "string", "logicalType": "uuid"}], [None, UUID(int=2**127 + 10)]),
    "amount": ({"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}, [Decimal("-1.25"), Decimal(0)]),
    "day": ({"type": "int", "logicalType": "date"}, [date(1, 1, 1), date(2024, 2, 29)]),
    "clock": ({"type": "int", "logicalType": "time-millis"}, [time(23, 59, 59, 999000)]),
    "moment": ({"type": "long", "logicalType": "timestamp-millis"}, MOMENTS),
    "local": ({"type": "long", "logicalType": "local-timestamp-micros"}, [-1, 10**15]),
    "points": ({"type": "array", "items": POINT}, [[], [{"x y": 1}, {"x y": None}]]),
    "point": (["null", "point"], [None, {"x y": 2}]),
    "counts": ({"type": "map", "values": ["null", "long"]}, [{}, {"a": 1, "b": None}]),
    "union": (UNION, MIXED),
    "properties": ({"type": "map", "values": UNION}, [{}, *({"k": one, 'q"': 1} for one in MIXED)]),
}


def avro(names, count, codec="null"):
    draw, file = random.Random(1), io.BytesIO()
    schema = {"type": "record", "name": "row", "fields": [{"name": name, "type": COLUMNS[name][0]} for name in names]}
    records = [{name: draw.choice(COLUMNS[name][1]) for name in names} for _ in range(count)]
    fastavro.writer(file, schema, records, codec, sync_interval=1000, sync_marker=b"0123456789abcdef")
    return file.getvalue()


def outcome(data):
    try:
        found = table("Avro", data)
    except ActivityError as error:
        return str(error)
    return found.schema.to_string(), repr(found.to_pylist())


@pytest.mark.parametrize("codec", ["null", "deflate"])
def test_every_type_is_decoded_natively_to_the_same_rows(monkeypatch, codec):
    data = avro(COLUMNS, 300, codec)
    expected = outcome(data)

    monkeypatch.setattr(reading, "_MANY_VALUES", 0)
    monkeypatch.setattr(reading, "_GROUP_BYTES", 10_000)
    monkeypatch.delattr(reading, "_row_lists")

    assert outcome(data) == expected


def test_a_damaged_file_gives_the_same_rows_or_the_same_error(monkeypatch):
    draw, data = random.Random(2), avro(["Long.1", "text", "enum", "amount", "points", "properties"], 20)
    places = [draw.randrange(data.index(b"0123456789abcdef") + 16, len(data)) for _ in range(100)]
    damaged = [data[:at] + draw.randbytes(1) + data[at + 1 :] for at in places]
    expected = list(map(outcome, damaged))

    monkeypatch.setattr(reading, "_MANY_VALUES", 0)

    assert list(map(outcome, damaged)) == expected


@pytest.mark.parametrize(
    ("kind", "rows"), [("long", b"\2\4\6"), (["long", "null"], b"\0\2\4"), (["null", "long"], b"\0\4\2")]
)
def test_bytes_left_in_a_block_or_a_bad_union_index_give_the_same_outcome(monkeypatch, kind, rows):
    fastavro.writer(file := io.BytesIO(), kind, [], sync_marker=(marker := b"0123456789abcdef"))
    data = file.getvalue() + b"\4\6" + rows + marker  # two rows in three bytes
    expected = outcome(data)

    monkeypatch.setattr(reading, "_MANY_VALUES", 0)

    assert outcome(data) == expected
