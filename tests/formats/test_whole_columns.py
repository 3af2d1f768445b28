"""A conversion of a whole column gives what converting each value by itself gives, and leaves Python little to do."""

import random
import struct
from base64 import b64encode
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import product
from uuid import UUID

import pyarrow as pa
import pytest

from shared.definitions.mapping import TypeConversionSettings
from shared.expressions.cultures import culture
from shared.expressions.dates import format_datetime
from shared.formats import excel
from shared.formats.text import timespan_text, to_text
from shared.formats.types import counts_of, marked_text
from shared.mapping import conversion
from shared.mapping.rules import Rules

COUNT = 24
TEXT, MOMENT, ZONED, SPAN = pa.string(), pa.timestamp("us"), pa.timestamp("us", "UTC"), pa.duration("us")
NUMBERS = [pa.int8(), pa.int64(), pa.uint64(), pa.float32(), pa.float64(), pa.bool_(), "Number"]
NUMBERS += [pa.decimal128(*size) for size in ((12, 2), (38, 18), (4, 4), (38, 0))]
MOMENTS = [MOMENT, ZONED, pa.timestamp("ns"), pa.timestamp("s"), pa.date32(), "DateTime", "DateTimeOffset"]
SPANS = [SPAN, pa.duration("ns"), pa.time64("us"), pa.time32("s")]
DATE_FORMATS = [
    *("yyyyMMddHHmmss", "dd.MM.yyyy HH:mm", "d/M/yy H:m:s", "M/d/yyyy h:mm:ss tt", "dd-MMM-y hh.mm t", "yyyyMM"),
    *("dddd, d MMMM yyyy g", "ddd MMM d yyyy HH:mm tt", "yyyy-MM-dd HH:mm:ss.FFFFFFFK", "yyyy-MM-ddT23:59:00.fff"),
    *("yyyy-MM-dd HH:mm zzz", "zz yyyy-MM-dd", "yyyyMdHz", "yyyyMMdd-HHmm", "yyyy-MM-dd (yy)", "MMM.FF yyyy"),
    *("o", "s", "u", "r", "d", "D", "F", "G", "Y"),
]
LOOSE_FORMATS = [
    *("d", "G", "F", "o", "r", "Y", "yyyy/M/d", "dd-MMM-yy hh.mm.ss.ffffff tt", "yy MMM d", "h tt d/M/yyyy")
]
LOOSE_FORMATS += ["yyyy-MM-dd HH:mm:ss.fffffff'51' zzz", "M/d/yy HH:mm tt zz", "yyyy-MM-ddTHH:mm:ssZ", "M/yyyy"]
SPAN_FORMATS = ["c", r"d\.hh\:mm\:ss", "HH:mm:ss.fff", "h:m:s.FFF", "hh:mm tt", "HHmm"]
CULTURES = ["en-US", "de-DE", "fr-FR", "de-CH", "en-IN", "ru-RU", "ja-JP", "vi-VN"]


@pytest.fixture
def draw(request):
    return random.Random(request.node.name)


def outcome(column, old, new, rules):
    source, target = (marked_text("v", kind) if isinstance(kind, str) else pa.field("v", kind) for kind in (old, new))
    result, failures = conversion.convert(column, source, target, rules)
    result.validate(full=True)
    assert result.type == target.type
    exact = counts_of(result) if pa.types.is_temporal(result.type) else result
    return [(repr(value), failures.get(row)) for row, value in enumerate(exact.to_pylist())]


def check(values, old, new, form="", name="", cuts=(False, True)):
    """Returns how many values were left to Python, the last time."""
    column = values if isinstance(values, pa.Array) else pa.array(values, TEXT if isinstance(old, str) else old)
    # With a null, and not at the start of its buffers.
    column = pa.concat_arrays([column[:3], pa.nulls(1, column.type), column])[1:]
    in_python, left = conversion._convert_in_python, []
    for cut in cuts:
        rules = Rules(TypeConversionSettings(allow_data_truncation=cut), form, name)
        left.clear()
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(conversion, "_convert_in_python", lambda *all: left.extend(all[1]) or in_python(*all))
            whole = outcome(column, old, new, rules)
            patch.setattr(conversion, "_convert_in_python", in_python)
            patch.setattr(conversion, "_attempt", lambda work, column: None)
            single = outcome(column, old, new, rules)
        different = [
            (column[row], *pair) for row, pair in enumerate(zip(whole, single, strict=True)) if len(set(pair)) > 1
        ]
        assert not different, (old, new, rules)
    return len(left)


def damaged(draw, texts):
    """The texts, and each again with one slip."""

    def slip(text):
        at, other = draw.randrange(len(text) + 1), draw.choice("0123456789" * 3 + " .,-+:eZ\u00a0=é")
        changed = text[:at] + other + text[at + 1 :]
        return draw.choice(
            [changed, changed, text[:at] + other + text[at:], text[:at] + text[at + 1 :], f" {text.upper()}\t"]
        )

    return [*texts, *map(slip, texts), *map(slip, texts), "", " "]


def numbers(draw):
    def one():
        whole = draw.randrange(10 ** draw.choice([0, 1, 2, 4, 7, 9, 18]))
        fraction = draw.choice(["", "", ".0", ".5", ".995", f".{draw.randrange(10 ** draw.choice([2, 7, 22]))}"])
        return Decimal(f"{draw.choice(['', '-'])}{whole}{fraction}")

    return [one() for _ in range(COUNT)]


def moments(draw):
    usual = [datetime(1890, 1, 1) + timedelta(microseconds=draw.randrange(6 * 10**15)) for _ in range(COUNT // 2)]
    usual = [draw.choice([one, one.replace(microsecond=0), datetime(*one.timetuple()[:3])]) for one in usual]
    return [*usual, datetime(2000, 2, 29, 12), datetime(1900, 2, 28), datetime.min, datetime.max]


def with_offsets(draw, texts):
    offsets = ["+00:00", "-00:00", "+05:30", "-0800", "+14:00", "+1:00"]
    return [text.replace("+00:00", draw.choice(offsets)) for text in texts]


@pytest.mark.parametrize("name", CULTURES[:5])
def test_text_to_numbers(draw, name):
    known = culture(name)
    marks = str.maketrans({",": known.group_separator, ".": known.decimal_separator})
    texts = [format(one, draw.choice(["f", ",f", "+f", "012f", ".3e"])).translate(marks) for one in numbers(draw)]
    odd = [text.translate(marks) for text in ("-", ".", "1.", "-.5", "e5", "-0", "1e999", "NaN", "−1", "1,23,456")]
    for kind in NUMBERS:
        check(damaged(draw, texts) + odd, TEXT, kind, name=name)
    usual = [f" {Decimal(draw.randrange(10**9)) / 1000:+,}".translate(marks) for _ in range(COUNT)]
    for kind in (pa.int32(), pa.float64(), pa.decimal128(12, 2), pa.decimal128(38, 18), "Number"):
        assert check([*usual, ""], TEXT, kind, name=name, cuts=[True]) == 1


@pytest.mark.parametrize("old", [pa.int64(), pa.float32(), pa.float64(), pa.decimal128(38, 18)], ids=str)
def test_numbers_to_numbers_and_text(draw, old):
    python = int if old == pa.int64() else float if pa.types.is_floating(old) else lambda one: round(one, 8)
    values = list(map(python, numbers(draw))) + [float("nan"), -1e30, 2e-9, -0.0] * (python is float)
    for new in NUMBERS:
        check(values, old, new)
    usual = [value for value in values if 1e-6 < abs(value) < 1e14]
    for form in ["", "N2", "N0", "F3", "D8", "#.##", "0,000,000.0#"]:
        check(values, old, TEXT, form, draw.choice(CULTURES), [False])
        assert not check(usual, old, TEXT, form, "fr-FR", [False])


@pytest.mark.parametrize("form", DATE_FORMATS)
def test_dates_in_a_format(draw, form):
    for name in ["en-US", draw.choice(CULTURES[1:])]:
        values = moments(draw)
        written = [format_datetime(one.replace(tzinfo=draw.choice([None, UTC])), form, culture(name)) for one in values]
        for kind in (MOMENT, "DateTimeOffset", draw.choice(MOMENTS)):
            check(damaged(draw, with_offsets(draw, written)), TEXT, kind, form, name)
        for kind in (MOMENT, ZONED, pa.date32()):
            assert not check(pa.array(values).cast(kind), kind, TEXT, form, name, [False])
        marked = [f"{format_datetime(one, 'yyyy-MM-dd HH:mm:ss.fffffff')}" for one in values[:-2]]
        assert not check(marked, "DateTime", TEXT, form, name, [False])
        marked = [f"{text} {draw.choice(['+00:00', '-03:30', '+11:00'])}" for text in marked]
        assert not check(marked, "DateTimeOffset", TEXT, form, name, [False])
    if form not in ("yyyy-MM-dd (yy)", "yyyyMdHz"):
        assert not check([format_datetime(one, form) for one in values[:-2]], TEXT, MOMENT, form, cuts=[True])


@pytest.mark.parametrize("name", CULTURES)
def test_dates_without_a_format(draw, name):
    for form in LOOSE_FORMATS if name == "en-US" else draw.sample(LOOSE_FORMATS, 4):
        written = with_offsets(draw, [format_datetime(one, form, culture(name)) for one in moments(draw)])
        check(damaged(draw, written), TEXT, draw.choice(MOMENTS), name=name)
    usual = [format_datetime(one, "dd/MM/yyyy HH:mm:ss") for one in moments(draw)[:-2]]
    assert not check(usual, TEXT, MOMENT, name="en-GB")


@pytest.mark.parametrize("form", ["", *SPAN_FORMATS])
def test_times_and_spans(draw, form):
    counts = [draw.randrange(-(10**12), 10**12) // (unit := draw.choice([1, 10**6])) * unit for _ in range(COUNT)]
    of_day = [count % 86_400_000_000 for count in counts]
    assert not check(counts, SPAN, TEXT, form)
    assert not check(of_day, pa.time64("us"), TEXT, form)
    rules = Rules(TypeConversionSettings(allow_data_truncation=True), form)
    texts = conversion.convert(pa.array(of_day + counts, SPAN), pa.field("v", SPAN), pa.field("v", TEXT), rules)[0]
    for kind in SPANS:
        check(damaged(draw, texts.to_pylist()), TEXT, kind, form)
    assert not check(texts[:COUNT], TEXT, SPAN, form)


@pytest.mark.parametrize("form", ["", "dd.MM.yyyy", "yyyyMMddHHmmss", "HH:mm yyyy年MM月dd日"])
def test_one_slip_in_a_column_that_arrow_could_cast(draw, form):
    texts = [format_datetime(one, form or "yyyy-MM-dd HH:mm:ss") for one in moments(draw)]
    for odd in [*draw.sample(damaged(draw, texts), 20), *([texts[0].replace(texts[0][-4:], "0000")] if form else [])]:
        check([texts[0], odd], TEXT, draw.choice(MOMENTS), form, cuts=[False])


@pytest.mark.parametrize("name", CULTURES[:3])
def test_one_slip_among_numbers_that_arrow_could_cast(draw, name):
    texts = [str(one).replace(".", culture(name).decimal_separator) for one in numbers(draw)]
    for odd in damaged(draw, texts):
        check(["1", odd], TEXT, draw.choice(NUMBERS), name=name, cuts=[False])


def test_times_to_times(draw):
    for old, new in [*product(MOMENTS[:5], MOMENTS), *product(SPANS, SPANS)]:
        if getattr(old, "unit", "") == getattr(new, "unit", "") == "ns":
            continue  # A cast keeps nanoseconds, which ticks cannot.
        most = 86_400 * 10**6 if old == pa.time64("us") else 86_400 if old.bit_width == 32 else 10**10
        counts = [draw.randrange(0 if pa.types.is_time(old) else -most, most) for _ in range(COUNT)]
        column = pa.array(counts, pa.int32() if old.bit_width == 32 else pa.int64()).view(old)
        assert not check(column, old, new) or new in (MOMENTS[2], *SPANS[2:])  # These have a narrow range.


def test_guids_and_bytes(draw):
    guids = [UUID(int=draw.getrandbits(128)) for _ in range(COUNT)]
    texts = [draw.choice([str(one), one.hex, f" {{{str(one).upper()}}}"]) for one in guids]
    contents = [draw.randbytes(draw.randrange(1, 9)) for _ in range(COUNT)]
    encoded = [b64encode(one).decode() for one in contents]

    check(damaged(draw, texts), TEXT, "Guid")
    check(damaged(draw, encoded), TEXT, pa.binary())
    assert not check(texts, TEXT, "Guid")
    assert not check(encoded, TEXT, pa.binary())
    assert to_text(pa.array([b"x", None, b"", *contents])[1:]).to_pylist() == [None, "", *encoded]
    column = pa.array([guids[0].bytes, None, *(one.bytes for one in guids)], pa.uuid())
    assert to_text(column[1:]).to_pylist() == [None, *map(str, guids)]


@pytest.mark.parametrize(("unit", "nanoseconds"), [("s", 10**9), ("ms", 10**6), ("us", 1000), ("ns", 1)])
def test_spans_as_text(draw, unit, nanoseconds):
    counts = [draw.randrange(-(10**size), 10**size) * draw.choice([1, 1000]) for size in range(16) for _ in range(9)]

    found = to_text(pa.array([None, *counts], pa.duration(unit)))

    assert found.to_pylist() == [None, *(timespan_text(count * nanoseconds) for count in counts)]


def test_doubles_as_text(draw):
    def as_dotnet(value):
        number = Decimal(repr(value)).normalize()
        digits, _, exponent = f"{number:e}".partition("e")
        return f"{number:f}" if -6 <= number.adjusted() < 15 else f"{digits}E{int(exponent):+03}"

    values = [
        float(f"{draw.uniform(-9, 9):.{draw.randrange(17)}f}e{size}") for size in range(-12, 20) for _ in range(9)
    ]
    values += [struct.unpack("d", draw.randbytes(7) + bytes([top]))[0] for top in range(0, 127, 3)]

    found = to_text(pa.array([None, float("nan"), float("-inf"), *values])).to_pylist()

    assert found == [None, "NaN", "-Infinity", *map(as_dotnet, values)]


def test_excel_cells_as_text(draw):
    amounts = [*map(float, numbers(draw) + numbers(draw)), -0.0, 0.1 + 0.2, 1e-4, 2e-5, 1e10 + 0.5, 1e20, 1e22]

    for others in ([], [""], ["", "n/a"], [True, timedelta(1)]):
        for cells in ([*amounts, *others], [*moments(draw), *others]):
            assert excel._texts(cells).fill_null("").to_pylist() == list(map(excel._text, cells))
