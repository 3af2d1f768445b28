"""Moves dates between formats of fixed width, such as `dd.MM.yyyy` and ISO 8601, which Arrow reads and writes."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from shared.expressions.dates import Token, tokenize
from shared.formats.encodings import text_bytes

ISO = tokenize("yyyy-MM-dd HH:mm:ss")


def rearranged(texts: pa.Array, old: Sequence[Token], new: Sequence[Token]) -> pa.Array:
    """Each byte of the format is copied for all rows at once. A field that `old` lacks becomes zeros.

    There must be no nulls. Raises ArrowInvalid unless every text has the length and the literal text of `old`.
    """
    before, after, count = list(_bytes(old)), list(_bytes(new)), len(texts)
    if set(pc.min_max(pc.binary_length(texts)).as_py().values()) != {len(before)}:
        raise pa.ArrowInvalid
    data = bytearray(text_bytes(texts))
    if any(data[at :: len(before)] != byte * count for at, byte in enumerate(before) if isinstance(byte, bytes)):
        raise pa.ArrowInvalid
    result = bytearray(b"".join(byte if isinstance(byte, bytes) else b"0" for byte in after)) * count
    for at, byte in enumerate(after):
        if not isinstance(byte, bytes) and byte in before:
            result[at :: len(after)] = data[before.index(byte) :: len(before)]
    fixed = pa.Array.from_buffers(pa.binary(len(after)), count, [None, pa.py_buffer(result)])
    return fixed.cast(pa.binary()).view(pa.string())


def _bytes(tokens: Sequence[Token]) -> Iterator[bytes | tuple[str, int]]:
    """Each literal byte, and for each digit its field and its place counted from the field's end."""
    for field, text in tokens:
        if field:
            yield from ((field, place) for place in range(len(text), 0, -1))
        else:
            yield from (bytes([byte]) for byte in text.encode())
