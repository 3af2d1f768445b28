"""Reads the numbers out of texts such as dates, whatever their format.

A text's shape is that text with every digit made 0. A column has few shapes, so Python works out for each where its
fields are, and Arrow then reads the digits of all rows from those places.
"""

from collections.abc import Callable
from itertools import zip_longest
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from shared.formats.encodings import text_bytes
from shared.formats.kernels import offsets_of, only_where, with_bytes

_ZERO = ord("0")
_TO_ZEROS = bytes.maketrans(b"123456789", b"000000000")
_MOST_DIGITS, _LONGEST = 15, 200


class Layout(NamedTuple):
    """What the texts of one shape hold. A field is the sum of its constant and of its weighted digits."""

    constants: dict[str, int]
    digits: dict[str, list[tuple[int, int]]]  # each digit's byte in the text, and its weight


def shape_of(text: str) -> str:
    return text.encode().translate(_TO_ZEROS).decode()


def layout_of(shape: str, pieces: list[tuple[str, str]], constants: dict[str, int]) -> Layout | None:
    """`pieces` has all the shape's digits in order, by field. Those of `f` are a fraction, which is read in 10 ns."""
    places = [at for at, byte in enumerate(shape.encode()) if byte == _ZERO]
    if len(places) != sum(written.count("0") for _, written in pieces):
        return None
    fields: dict[str, list[int]] = {}
    for field, written in pieces:
        fields.setdefault(field, []).extend(places.pop(0) for _ in range(written.count("0")))
    fraction = [(at, 10 ** (7 - index)) for index, at in enumerate(fields.pop("f", [])[:8])]
    if any(len(found) > _MOST_DIGITS for found in fields.values()):
        return None
    digits = {field: [(at, 10**index) for index, at in enumerate(found[::-1])] for field, found in fields.items()}
    return Layout(constants, digits | {"f": fraction})


class Fields:
    """The fields of a column of text. One that a text lacks is 0."""

    def __init__(self, texts: pa.Array, layout: Callable[[str], Layout | None]) -> None:
        data = bytes(text_bytes(texts))
        shapes = with_bytes(texts, data.translate(_TO_ZEROS)).dictionary_encode()
        self._bytes = pa.Array.from_buffers(pa.uint8(), len(data), [None, pa.py_buffer(data)])
        self._layouts = [
            layout(shape) if shape.strip() and len(shape) <= _LONGEST else None
            for shape in shapes.dictionary.to_pylist()
        ]
        self._shapes = shapes.indices
        # Which rows have a layout. The fields of the others mean nothing.
        self.is_known = pa.array([found is not None for found in self._layouts], pa.bool_()).take(self._shapes)
        self._starts = only_where(self.is_known, offsets_of(texts)[:-1])

    def has(self, field: str) -> bool:
        """Whether it may be other than 0 in any row."""
        return any(found and (found.constants.get(field) or found.digits.get(field)) for found in self._layouts)

    def __getitem__(self, field: str) -> Any:
        """An array, or a scalar if the shapes alone give every row the same value."""
        known = [found for found in self._layouts if found]
        digits = [found.digits.get(field, []) for found in known]
        zeros = [_ZERO * sum(weight for _, weight in each) for each in digits]
        total = self._by_row([found.constants.get(field, 0) - zero for found, zero in zip(known, zeros, strict=True)])
        for digit in zip_longest(*digits, fillvalue=(0, 0)):
            places, weights = zip(*digit, strict=True)
            if len(set(places)) == 1:
                read = self._bytes[places[0] :].take(self._starts)
            else:
                read = self._bytes.take(pc.add(self._starts, self._by_row(list(places))))
            total = pc.add(total, read if set(weights) == {1} else pc.multiply(read, self._by_row(list(weights))))
        return total

    def _by_row(self, values: list[int]) -> Any:
        """Given a value for each shape that has a layout."""
        if len(set(values)) <= 1:
            return pa.scalar(values[0] if values else 0, pa.int64())
        given = iter(values)
        return pa.array([next(given) if found else 0 for found in self._layouts], pa.int64()).take(self._shapes)
