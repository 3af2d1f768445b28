"""What SQL computes for usual values must be what Python computes for all."""

import csv
import hashlib
import html
import io
import json
import random
import struct
import unicodedata
from decimal import ROUND_HALF_UP, Decimal

import pyarrow as pa
import pytest

from shared.dataflows.numbers import number_format
from tests.dataflows.flows import transform

_PATTERNS = ("0.00", "#,##0.00", "#.##", "000000", "#.00", "0.0#%", "$#,##0;(#,##0)", "#,###.0##", "#,##,##0", "#")


def _numbers(kind):
    draw = random.Random(1)
    exact = [Decimal(draw.randrange(-(10**size), 10**size)).scaleb(-draw.randrange(5)) for size in range(1, 19)]
    exact += [Decimal(draw.randrange(-4000, 4000) * 5).scaleb(-draw.randrange(1, 5)) for _ in range(150)]
    if pa.types.is_floating(kind):
        return [*map(float, exact), 0.0, -0.0, 2.675, 1e22, 1e-9, float("inf"), float("nan"), None]
    if pa.types.is_decimal(kind):
        fitting = (each for each in exact if abs(each) < 10 ** (kind.precision - kind.scale))
        return [*(round(each, kind.scale) for each in fitting), Decimal(0), None]
    return [*(int(each) for each in exact if abs(each) < 2**31), -(2 ** (kind.bit_width - 1)), None]


@pytest.mark.parametrize(
    "kind", [pa.float64(), pa.float32(), pa.int32(), pa.int64(), pa.decimal128(10, 2), pa.decimal128(28, 4)], ids=str
)
def test_number_formats(lab, kind):
    numbers = pa.array(_numbers(kind), kind)
    forms = [*((pattern, "") for pattern in _PATTERNS), ("#,##0.00", "de")]
    columns = ", ".join(f"t{n} = toString(v, '{pattern}', '{locale}')" for n, (pattern, locale) in enumerate(forms))
    found = transform(lab, f"src derive({columns}) ~> out", src={"v": numbers})[1:]
    wanted = [tuple(number_format(*form).write(value) for form in forms) for value in numbers.to_pylist()]
    assert [row[1:] for row in found] == wanted


def test_a_large_decimal_with_all_its_places(lab):
    numbers = pa.array([Decimal("8327328.530852"), Decimal("-999999999.999999")], pa.decimal128(18, 6))
    found = transform(lab, "src derive(t = toString(v, '#,##0.000000')) ~> out", src={"v": numbers})[1:]
    assert [row[1] for row in found] == ["8,327,328.530852", "-999,999,999.999999"]


def _texts():
    draw = random.Random(2)
    return ["".join(draw.choices("aab1 ,,é\"'\\&<\t\n", k=draw.randrange(6))) for _ in range(300)]


def test_escapes_and_character_sets(lab):
    calls = {
        "normalize(s)": lambda text: unicodedata.normalize("NFD", text),
        "encode(s, 'ISO-8859-1')": lambda text: text.encode("latin-1"),
        "decode(toBinary(s), 'ISO-8859-1')": lambda text: text.encode().decode("latin-1"),
        "decode(encode(s, 'windows-1252'), 'windows-1252')": str,
        "escape(s, 'java')": lambda text: json.dumps(text)[1:-1].replace("00e9", "00E9"),
        "escape(s, 'xml')": lambda text: html.escape(text).replace("&#x27;", "&apos;"),
        "unescape(escape(s, 'html'), 'html')": str,
        "unescape(escape(s, 'json'), 'json')": str,
    }
    columns = ", ".join(f"t{n} = {call}" for n, call in enumerate(calls))
    found = transform(lab, f"src derive({columns}) ~> out", src={"s": [*_texts(), None]})[1:]
    wanted = [(text, *(work(text) for work in calls.values())) for text in _texts()]
    assert found == [*wanted, (None,) * (len(calls) + 1)]


def test_delimited_text(lab):
    def read(text):
        cells = next(csv.reader(io.StringIO(text, newline=""), escapechar="\\", doublequote=False), None)
        return None if cells is None else dict(zip("ab", [cell or None for cell in [*cells, "", ""]], strict=False))

    def write(*cells):
        csv.writer(line := io.StringIO(), escapechar="\\", doublequote=False, lineterminator="\n").writerow(cells)
        return line.getvalue()[:-1]

    steps = """src derive(pair = @(a = s, b = iif(length(s) > 1, 'x'))) ~> paired
        paired parse(read = s ? (a as string, b as string), format: 'delimited') ~> parsed
        parsed stringify(pair = pair ? string, format: 'delimited') ~> out"""
    found = transform(lab, steps, src={"s": _texts()})[1:]
    assert found == [(text, write(text, "x" * (len(text) > 1)), read(text)) for text in _texts()]


def test_doubles_round_as_they_are_written(lab):
    numbers = [each for each in _numbers(pa.float64()) if each is not None and abs(each) < 1e17]
    numbers += [each / 7 for each in numbers]
    found = transform(lab, "src derive(a = round(v), b = round(v, 2), c = round(v, 3)) ~> out", src={"v": numbers})
    units = Decimal(1), Decimal("0.01"), Decimal("0.001")
    wanted = [(v, *(float(Decimal(repr(v)).quantize(unit, ROUND_HALF_UP)) + 0 for unit in units)) for v in numbers]
    assert repr(found[1:]) == repr(wanted)


def test_numbers_are_hashed_as_little_endian_bytes(lab):
    kinds = {"b": pa.int8(), "h": pa.int16(), "i": pa.int32(), "q": pa.int64(), "f": pa.float32(), "d": pa.float64()}
    draw = random.Random(3)
    rows = [draw.randbytes(23).replace(b"\x7f", b"a").replace(b"\xff", b"a") + b"\x01\x02\x03\xc0" for _ in range(50)]
    columns = zip(*(struct.unpack("<" + "".join(kinds), row) for row in rows), strict=True)
    table = {name: pa.array(values, kind) for (name, kind), values in zip(kinds.items(), columns, strict=True)}
    found = transform(lab, f"src derive(digest = md5({', '.join(kinds)})) ~> out", src=table)[1:]
    assert [row[-1] for row in found] == [hashlib.md5(row).hexdigest() for row in rows]
