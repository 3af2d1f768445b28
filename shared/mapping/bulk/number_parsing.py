"""`numbers.parse_number` and `numbers.fit_to_type` for a column."""

from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from shared.expressions.cultures import culture
from shared.formats.encodings import text_bytes
from shared.formats.kernels import matching, only_where, replaced, with_rows_replaced
from shared.formats.types import is_text, may_be_misparsed
from shared.mapping.numbers import grammar, group_separators
from shared.mapping.rules import Rules

_EXACT = r"-?(0|[1-9]\d{0,79})(\.\d{1,79})?"
_INTEGER_DIGITS = 20


def cast(column: pa.Array, kind: pa.DataType, culture_name: str) -> pa.Array:
    """From numbers, or text without groups. Raises ArrowInvalid unless every value converts without loss."""
    if culture_name.lower() != "en-us":
        column, point = column.cast(pa.string()), culture(culture_name).decimal_separator
        if bytes(text_bytes(column)).translate(None, b"0123456789-" + point.encode()):
            raise pa.ArrowInvalid
        column = replaced(column, point, ".")
    # Cast by way of text, since Arrow's direct casts between decimals and floats round.
    by_digits = pa.types.is_decimal(column.type) != pa.types.is_decimal(kind) or column.type == pa.float32()
    column = column.cast(pa.string()) if by_digits or is_text(column.type) else column
    if is_text(column.type) and _may_be_misread(column, kind):
        raise pa.ArrowInvalid
    converted = column.cast(kind)
    if may_be_misparsed(converted):
        raise pa.ArrowInvalid
    return converted


def _may_be_misread(texts: pa.Array, kind: pa.DataType) -> bool:
    """Arrow reads `0x10` as an integer, and lets a decimal of over 38 digits wrap around to one that fits."""
    if pa.types.is_floating(kind):
        return False
    data = bytes(text_bytes(texts))
    if not pa.types.is_decimal(kind):
        return b"x" in data or b"X" in data
    return b"e" in data or b"E" in data or (pc.max(pc.binary_length(texts)).as_py() or 0) + kind.scale > 38


def parse(texts: pa.Array, kind: pa.DataType, culture_name: str, rules: Rules) -> pa.Array:
    texts, may_cut = _invariant(texts, culture_name), rules.settings.allow_data_truncation
    if pa.types.is_floating(kind):
        floats = _doubles(texts).cast(kind)
        limit = float("inf") if may_cut else 2.0 ** (24 if kind == pa.float32() else 53)
        return only_where(pc.less(pc.abs(floats), limit), floats)
    if kind == pa.bool_():
        usual = matching(texts, r"-?\d{1,40}(\.\d{0,40})?" if may_cut else r"[01](\.0*)?")
        return usual.cast(pa.float64()).cast(kind)
    scale = kind.scale if pa.types.is_decimal(kind) else 0
    whole = kind.precision - scale if pa.types.is_decimal(kind) else _INTEGER_DIGITS
    if scale < 0 or whole < 0:
        return pa.nulls(len(texts), kind)
    fitting = matching(texts, _fixed_point(whole, scale))
    if fitting.null_count == texts.null_count:
        return fitting.cast(kind)
    # Digits are cut from the text, since Arrow's division of decimals is wrong for some, such as 2**64 - 1.
    kept, extra = rf"(\.\d{{{scale}}})" if scale else r"()\.", r"\d*$" if may_cut else "0*$"
    return matching(pc.replace_substring_regex(texts, kept + extra, r"\1"), _fixed_point(whole, scale)).cast(kind)


def exact_texts(texts: pa.Array, culture_name: str) -> pa.Array:
    """Numbers as invariant text that keeps their digits."""
    if culture_name.lower() == "en-us" and matching(texts, _EXACT).null_count == texts.null_count:
        return texts
    texts = _invariant(texts, culture_name)
    is_odd = pc.match_substring_regex(texts, r"^-?(0\d|\.\d)")
    texts = with_rows_replaced(texts, is_odd, lambda odd: pc.replace_substring_regex(odd, r"^(-?)\.", r"\10."))
    texts = with_rows_replaced(texts, is_odd, lambda odd: pc.replace_substring_regex(odd, r"^(-?)0+(\d)", r"\1\2"))
    return matching(texts, _EXACT)


def _invariant(texts: pa.Array, culture_name: str) -> pa.Array:
    """The texts that fit the culture's grammar, with a point, and without groups or a leading plus."""
    texts = matching(pc.ascii_trim_whitespace(replaced(texts, "−", "-")), grammar(culture_name).pattern)
    for separator in group_separators(culture_name):
        texts = replaced(texts, separator, "")
    texts = replaced(texts, culture(culture_name).decimal_separator, ".")
    return pc.ascii_ltrim(texts, "+") if b"+" in bytes(text_bytes(texts)) else texts


def _doubles(texts: pa.Array) -> pa.Array:
    with suppress(pa.ArrowInvalid):
        return texts.cast(pa.float64())
    # The grammar lets through what has no digit before its exponent, such as "" and "-".
    return matching(texts, r"-?\.?\d.*").cast(pa.float64())


def _fixed_point(whole: int, fraction: int) -> str:
    """A pattern for numbers with at most so many digits before and after the point."""
    before = rf"0*\d{{1,{whole}}}" if whole else "0+"
    return rf"-?(?:{before}(?:\.\d{{0,{fraction}}})?|\.\d{{1,{fraction}}})" if fraction else f"-?{before}"
