"""Tells which numbers in JSON text a double would change."""

import math
from decimal import Decimal
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow as pa

# A double keeps any 15 digits, and with its point a number of 16 digits has 17 characters.
_LONG = 17
_DOUBTFUL = rf"\s*-?(?:[0-9.]{{{_LONG}}}|[0-9.]+[eE]-[0-9]{{3}})"


def fits_double(text: str) -> bool:
    """Whether the number can be had back from its nearest double."""
    value = float(text)
    if len(text) < _LONG and 1e-300 < abs(value) < 1e300:
        return True
    if not math.isfinite(value) or not value:
        return not text.lower().partition("e")[0].strip("-0.")
    number = Decimal(text)
    if Decimal(repr(value)) == number:
        return True
    # Many programs print a double with spare digits, as 0.10000000000000001. In a large amount, those may be cents.
    return abs(value) < 1e9 and Decimal(f"{value:.{len(number.as_tuple().digits) - 1}e}") == number


def all_fit(texts: "pa.Array", doubles: "pa.Array") -> bool:
    """`fits_double` for a column of numbers, given also as doubles."""
    import pyarrow.compute as pc

    doubtful = pc.or_(pc.greater_equal(pc.binary_length(texts), _LONG), pc.less(pc.abs(doubles), 1e-300))
    texts, doubles = texts.filter(doubtful), doubles.filter(doubtful)
    return all(map(fits_double, texts.filter(pc.not_equal(texts, doubles.cast("string"))).unique().to_pylist()))


def may_have_long_numbers(documents: "pa.Array", in_arrays: bool) -> bool:
    """False if no member of these JSON texts has over 15 digits or is too close to zero for a double.

    `in_arrays` covers the elements of arrays too, which takes twice as long.
    """
    import pyarrow.compute as pc

    return bool(pc.match_substring_regex(documents, (r"[:,\[]" if in_arrays else ":") + _DOUBTFUL).true_count)
