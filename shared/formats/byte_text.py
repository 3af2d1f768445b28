"""Columns of bytes to and from base64, and UUIDs as text. Each column's bytes are encoded in one call."""

from binascii import a2b_base64, b2a_base64

import pyarrow as pa
import pyarrow.compute as pc

from shared.formats.encodings import text_bytes
from shared.formats.kernels import inserted, matching, offsets_of, replaced, sliced, with_bytes

_BASE64 = r"(?:#{4})*(?:#{4}|#{3}=|##==)".replace("#", "[A-Za-z0-9+/]")


def to_base64(values: pa.Array) -> pa.Array:
    """Zeros fill each value up to a multiple of three bytes, so that no group of three spans two values."""
    lengths = pc.binary_length(values)
    missing = pc.subtract(pc.multiply(pc.divide(pc.add(lengths, 2), 3), 3), lengths).fill_null(0)
    filled = pc.binary_join_element_wise(values, pa.array([b"", b"\0", b"\0\0"]).take(missing), b"")
    offsets = pc.multiply(pc.divide(offsets_of(filled), 3), 4)
    texts = with_bytes(filled, b2a_base64(text_bytes(filled), newline=False), offsets).view(pa.string())
    return pc.choose(
        missing, texts, *(pc.binary_replace_slice(texts, -count, 1 << 40, "=" * count) for count in (1, 2))
    )


def from_base64(texts: pa.Array) -> pa.Array:
    """Null for text that is empty or is not base64."""
    texts = matching(pc.ascii_trim_whitespace(texts), _BASE64)
    # A null may still hold bytes, which joining drops.
    filled = pc.binary_join_element_wise(replaced(texts, "=", "A"), "", "").view(pa.binary())
    values = with_bytes(filled, a2b_base64(text_bytes(filled)), pc.multiply(pc.divide(offsets_of(filled), 4), 3))
    extra = pc.add(*(pc.ends_with(texts, padding).cast(pa.int8()) for padding in ("=", "==")))
    return pc.choose(extra, values, sliced(values, 0, -1), sliced(values, 0, -2))


def uuid_text(values: pa.Array) -> pa.Array:
    values = values.cast(pa.binary())
    digits = with_bytes(values, text_bytes(values).hex().encode(), pc.multiply(offsets_of(values), 2))
    return with_dashes(digits.view(pa.string()))


def with_dashes(digits: pa.Array) -> pa.Array:
    """Each GUID's 32 digits in their five groups."""
    for at in (20, 16, 12, 8):
        digits = inserted(digits, at, "-")
    return digits
