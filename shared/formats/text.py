"""Columns as text, the way that ADF writes values."""

from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from shared.errors import ActivityError
from shared.formats.byte_text import to_base64, uuid_text
from shared.formats.encodings import text_bytes
from shared.formats.kernels import floor_divmod, inserted, replaced, sliced, with_rows_replaced
from shared.formats.types import counts_of, is_bytes

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_PAST_THE_END = 1 << 40


def joined(*parts: pa.Array | str) -> pa.Array:
    """Concatenates columns and constant strings, row by row. The result is null where any part is."""
    arrays = [index for index, part in enumerate(parts) if not isinstance(part, str)]
    if len(arrays) != 1:
        return pc.binary_join_element_wise(*parts, "")
    # With a single column, adding a prefix and a suffix is four times as fast as joining.
    texts = parts[arrays[0]]
    for at, affix in ((0, "".join(parts[: arrays[0]])), (_PAST_THE_END, "".join(parts[arrays[0] + 1 :]))):
        texts = pc.binary_replace_slice(texts, at, at, affix) if affix else texts
    return texts


def map_distinct(column: pa.Array, convert: Callable[[Any], Any], kind: pa.DataType) -> pa.Array:
    """Runs Python once for each distinct value that is not null."""
    encoded = column.dictionary_encode()
    return pa.array([convert(value) for value in encoded.dictionary.to_pylist()], kind).take(encoded.indices)


def plain(column: pa.Array) -> pa.Array:
    """Decodes a dictionary column, and unwraps an extension type. UUIDs become text."""
    if pa.types.is_dictionary(column.type):
        return plain(column.dictionary_decode())
    if column.type == pa.uuid():
        return uuid_text(column.storage)
    return column.storage if isinstance(column.type, pa.BaseExtensionType) else column


def with_list_items(lists: pa.Array, items: pa.Array) -> pa.Array:
    """Lists of the same lengths and nulls as `lists`, filled with `items`."""
    ends = pc.cumulative_sum(pc.list_value_length(lists).fill_null(0).cast(pa.int32()))
    return pa.ListArray.from_arrays(pa.concat_arrays([pa.array([0], pa.int32()), ends]), items, mask=lists.is_null())


def to_text(column: pa.Array) -> pa.Array:
    column = plain(column)
    kind = column.type
    if kind == pa.string():
        return column
    if pa.types.is_boolean(kind):
        return pc.if_else(column, "True", "False")
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return _number_text(column)
    if pa.types.is_date(kind):
        return joined(iso_text(column), " 00:00:00.0000000")
    if pa.types.is_timestamp(kind):
        return joined(timestamp_text(column), " ", offset_text(column)) if kind.tz else timestamp_text(column)
    if pa.types.is_time(kind) or pa.types.is_duration(kind):
        return _timespan_texts(column)
    if is_bytes(kind):
        return to_base64(column.cast(pa.binary()))
    if pa.types.is_nested(kind):
        from shared.formats.json.encoding import json_text

        return json_text(column)
    if pa.types.is_interval(kind):
        return pa.array([value and _interval_text(*value) for value in column.to_pylist()], pa.string())
    return column.cast(pa.string())


def iso_text(column: pa.Array) -> pa.Array:
    """Dates or times as Arrow writes them. Fails where Arrow would write `<value out of range>`."""
    texts = column.cast(pa.string())
    if b"<" in bytes(text_bytes(texts)):
        raise _too_far(column)
    return texts


def _in_microseconds(column: pa.Array) -> pa.Array:
    try:
        return column.cast(pa.timestamp("us"))
    except pa.ArrowInvalid:
        raise _too_far(column) from None


def _too_far(column: pa.Array) -> ActivityError:
    count = max(pc.min_max(counts_of(column)).as_py().values(), key=abs)
    unit = "days" if column.type == pa.date32() else getattr(column.type, "unit", "ms")
    return ActivityError(
        f"A date lies {count} {unit} from 1970, which is too far to be written. Check the unit in which it was stored.",
        "TypeConversionFailure",
    )


def timestamp_text(column: pa.Array) -> pa.Array:
    """Timestamps as `yyyy-MM-dd HH:mm:ss.fffffff` in their own zone. Nanoseconds add two digits unless those are 00."""
    if column.type.tz:
        column = column.view(pa.timestamp(column.type.unit)) if column.type.tz == "UTC" else pc.local_timestamp(column)
    if column.type.unit != "ns":
        return joined(iso_text(column if column.type.unit == "us" else _in_microseconds(column)), "0")
    return _without_final_zeros(column.cast(pa.string()))


def offset_text(column: pa.Array) -> pa.Array | str:
    if column.type.tz == "UTC":
        return "+00:00"
    return pc.utf8_replace_slice(pc.strftime(column, "%z"), 3, 3, ":")


def with_seven_digits(offsets: pa.Array) -> pa.Array:
    """DateTimeOffsets in ISO 8601, as a database gives them, in the form that ADF writes as text."""
    padded = pc.replace_substring_regex(offsets, r"^([\d-]+)[T ]([\d:]+)\.?(\d*) ?", r"\1 \2.\30000000 ")
    return pc.replace_substring_regex(padded, r"(\.\d{7})\d*", r"\1")


def timespan_text(nanoseconds: int) -> str:
    """.NET's `[-][d.]hh:mm:ss[.fffffff]`."""
    seconds, fraction = divmod(abs(nanoseconds), 10**9)
    days, clock = seconds // 86400, f"{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    digits = f".{fraction:09}".removesuffix("00") if fraction else ""
    return f"{'-' * (nanoseconds < 0)}{f'{days}.' if days else ''}{clock}{digits}"


def _timespan_texts(column: pa.Array) -> pa.Array:
    """`timespan_text` for a column of times or durations."""
    counts, per_second = counts_of(column).cast(pa.int64()), _PER_SECOND[column.type.unit]
    whole = pc.divide(counts, per_second)
    fraction = pc.multiply(pc.abs(pc.subtract(counts, pc.multiply(whole, per_second))), 10**9 // per_second)
    days, seconds = floor_divmod(pc.abs(whole), 86400)
    parts = [seconds.cast(pa.int32()).view(pa.time32("s")).cast(pa.string())]
    if pc.any(has_days := pc.not_equal(days, 0)).as_py():
        parts.insert(0, pc.if_else(has_days, joined(days.cast(pa.string()), "."), ""))
    if pc.any(is_negative := pc.less(counts, 0)).as_py():
        parts.insert(0, pc.if_else(is_negative, "-", ""))
    if pc.any(has_fraction := pc.not_equal(fraction, 0)).as_py():
        digits = pc.binary_replace_slice(pc.add(fraction, 10**9).cast(pa.string()), 0, 1, ".")
        parts.append(pc.if_else(has_fraction, _without_final_zeros(digits), ""))
    return joined(*parts)


def _without_final_zeros(texts: pa.Array) -> pa.Array:
    """Nanoseconds as .NET's seven digits, unless that would lose some."""
    return pc.if_else(pc.ends_with(texts, "00"), sliced(texts, 0, -2), texts)


def _interval_text(months: int, days: int, nanoseconds: int) -> str:
    span = timespan_text(days * 86400 * 10**9 + nanoseconds)
    return f"{months} months {span}" if months else span


def _number_text(column: pa.Array) -> pa.Array:
    """Arrow's text for numbers, with exponents, NaN and infinities rewritten as .NET writes them."""
    texts = column.cast(pa.string())
    data = bytes(text_bytes(texts))
    if not any(letter in data for letter in (b"e", b"E", b"n")):
        return texts
    if pa.types.is_floating(column.type):
        return _float_texts(texts)
    # A decimal has an exponent only if it is zero or below a millionth.
    return with_rows_replaced(
        texts,
        pc.match_substring(texts, "E"),
        lambda tiny: map_distinct(tiny, lambda text: f"{Decimal(text):f}", pa.string()),
    )


def _float_texts(texts: pa.Array) -> pa.Array:
    """Arrow gives a float an exponent from 1e+10, and .NET from 1E+15, with at least two digits."""
    for exponent in range(10, 15):
        texts = with_rows_replaced(texts, pc.ends_with(texts, f"e+{exponent}"), partial(_in_full, exponent))
    for exponent in range(7, 10):
        texts = with_rows_replaced(texts, pc.ends_with(texts, f"e-{exponent}"), lambda few: inserted(few, -1, "0"))
    for old, new in (("e", "E"), ("nan", "NaN"), ("inf", "Infinity")):
        texts = replaced(texts, old, new)
    return texts


def _in_full(exponent: int, texts: pa.Array) -> pa.Array:
    digits = pc.ascii_rpad(pc.ascii_ltrim(replaced(sliced(texts, 0, -4), ".", ""), "-"), exponent + 1, "0")
    return joined(
        pc.if_else(pc.starts_with(texts, "-"), "-", ""), pc.ascii_rtrim(inserted(digits, exponent + 1, "."), ".")
    )
