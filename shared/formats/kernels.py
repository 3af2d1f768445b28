"""Operations on whole columns that Arrow lacks. Text columns must be of the type `string` or `binary`."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from shared.formats.encodings import as_array, text_bytes


def only_where(is_kept: pa.Array, values: pa.Array) -> pa.Array:
    """The other values become null."""
    return values if is_kept.true_count == len(values) else pc.if_else(is_kept, values, None)


def matching(texts: pa.Array, pattern: str) -> pa.Array:
    """Texts that do not match the whole RE2 pattern become null. The pattern must match no line break."""
    # One search of all the texts takes a third of the time of one for each, and usually finds that all match.
    if b"\n" not in bytes(text_bytes(texts)):
        lines = as_array(text_bytes(inserted(texts, 0, "\n")), pa.string())
        if pc.match_substring_regex(lines, f"^(?:\n(?:{pattern}))*$").true_count:
            return texts
    return only_where(pc.match_substring_regex(texts, f"^(?:{pattern})$"), texts)


def with_rows_replaced(values: pa.Array, is_chosen: pa.Array, change: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """`change` is given the chosen values alone."""
    if not is_chosen.true_count:
        return values
    return pc.replace_with_mask(values, is_chosen.fill_null(False), change(values.filter(is_chosen)))


def between(numbers: pa.Array, least: Any, most: Any) -> pa.Array:
    return pc.and_(pc.greater_equal(numbers, least), pc.less_equal(numbers, most))


def floor_divmod(numbers: pa.Array, divisor: int) -> tuple[pa.Array, pa.Array]:
    """Python's `divmod`. Arrow's own division rounds towards zero."""
    quotients = pc.divide(numbers, divisor)
    rests = pc.subtract(numbers, pc.multiply(quotients, divisor))
    if not (is_below := pc.less(rests, 0)).true_count:
        return quotients, rests
    borrowed = is_below.cast(pa.int64())
    return pc.subtract(quotients, borrowed), pc.add(rests, pc.multiply(borrowed, divisor))


def rounded_digits(decimals: pa.Array, scale: int, half_up: bool = True) -> pa.Array:
    """The digits of each size at a smaller scale, without a point or leading zeros. The type needs a digit to spare.

    Arrow's own rounding and cutting of decimals is wrong for some, such as 2**64 - 1.
    """
    kind, dropped = decimals.type, decimals.type.scale - scale
    whole = (pa.decimal128 if kind.bit_width == 128 else pa.decimal256)(kind.precision)
    counts = pc.add(pc.abs(decimals.view(whole)), pa.scalar(5 * 10 ** (dropped - 1) * half_up, whole))
    return pc.ascii_ltrim(sliced(pc.ascii_lpad(counts.cast(pa.string()), dropped, "0"), 0, -dropped), "0")


def sliced(texts: pa.Array, start: int, stop: int) -> pa.Array:
    """`text[start:stop]` for each value, counted in bytes."""
    return pc.binary_slice(texts.view(pa.binary()), start, stop).view(texts.type)


def inserted(texts: pa.Array, at: int, text: str) -> pa.Array:
    """`at` counts bytes, from the end if it is negative."""
    return pc.binary_replace_slice(texts, at, at, text)


def replaced(texts: pa.Array, old: str, new: str) -> pa.Array:
    """`text.replace(old, new)` for each value."""
    data, before, after = bytes(text_bytes(texts)), old.encode(), new.encode()
    if old == new or before not in data:
        return texts
    if len(before) == len(after) == 1:
        return with_bytes(texts, data.translate(bytes.maketrans(before, after)))
    return pc.replace_substring(texts, old, new)


def offsets_of(texts: pa.Array) -> pa.Array:
    """Where each value starts in `text_bytes(texts)`, and then where the last one ends."""
    offsets = pa.Array.from_buffers(pa.int32(), len(texts) + 1, [None, texts.buffers()[1]], offset=texts.offset)
    return pc.subtract(offsets, offsets[0])


def with_bytes(texts: pa.Array, data: bytes, offsets: pa.Array | None = None) -> pa.Array:
    """A column with the nulls of `texts` and other contents. Without `offsets`, each value keeps its length."""
    # Concatenating makes the bits start at the start of their buffer.
    valid = pa.concat_arrays([texts.is_valid()]).buffers()[1] if texts.null_count else None
    offsets = offsets_of(texts) if offsets is None else offsets.cast(pa.int32())
    return pa.Array.from_buffers(texts.type, len(texts), [valid, offsets.buffers()[1], pa.py_buffer(data)])
