"""`numbers.format_number` for a column."""

import pyarrow as pa
import pyarrow.compute as pc

from shared.expressions.cultures import culture
from shared.formats.kernels import inserted, matching, replaced, rounded_digits, sliced
from shared.formats.text import joined
from shared.mapping.numbers import style_of
from shared.mapping.rules import Rules

# The most digits before and after the point. With one more for rounding up, they fill a decimal of 38.
_WHOLE, _FRACTION = 19, 18
_PAST_THE_END = 1 << 20


def format_numbers(texts: pa.Array, rules: Rules) -> pa.Array:
    known = culture(rules.culture_name)
    if not rules.format:
        return replaced(texts, ".", known.decimal_separator)
    width, least, most, grouped = style_of(rules.format)
    if most >= _FRACTION:
        return pa.nulls(len(texts), pa.string())
    texts = matching(texts, rf"-?\d{{1,{_WHOLE}}}(\.\d+)?")
    # Only the first digit that is left out decides the rounding.
    texts = pc.replace_substring_regex(texts, rf"(\.\d{{{most + 1}}})\d+", r"\1")
    digits = rounded_digits(texts.cast(pa.decimal128(37, most + 1)), most)
    is_negative = pc.and_(pc.starts_with(texts, "-"), pc.not_equal(digits, ""))
    whole, ending = pc.ascii_lpad(digits, width + most, "0"), []
    if most:
        whole, fraction = sliced(whole, 0, -most), inserted(sliced(whole, -most, _PAST_THE_END), 0, ".")
        if least < most:
            fraction = pc.ascii_rtrim(pc.ascii_rpad(pc.ascii_rtrim(fraction, "0"), least + 1, "0"), ".")
        ending = [replaced(fraction, ".", known.decimal_separator)]
    if grouped:
        whole = replaced(_grouped(whole), ",", known.group_separator)
    return joined(pc.if_else(is_negative, "-", ""), whole, *ending)


def _grouped(digits: pa.Array) -> pa.Array:
    """A short number gets commas at its start, which are then taken off."""
    for group in range(1, ((pc.max(pc.binary_length(digits)).as_py() or 0) + 2) // 3):
        digits = inserted(digits, 1 - 4 * group, ",")
    return pc.ascii_ltrim(digits, ",")
