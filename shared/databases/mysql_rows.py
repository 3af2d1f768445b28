"""Rows as the VALUES of MySQL's INSERT, written a column at a time."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from shared.formats.encodings import text_bytes
from shared.formats.kernels import offsets_of

_STATEMENT_BYTES = 1_000_000  # below any server's max_allowed_packet


def value_lists(batch: pa.RecordBatch, escape: Callable[[Any], str]) -> Iterator[str]:
    """Each is some rows, as `(...),(...)`. `escape` is the driver's, which knows the session's SQL mode."""
    cells = [_literals(column, escape).fill_null("NULL") for column in batch.columns]
    rows = pc.binary_join_element_wise("(", pc.binary_join_element_wise(*cells, ","), "),", "")
    offsets, start = offsets_of(rows), 0
    while start < len(rows):
        limit = offsets[start].as_py() + _STATEMENT_BYTES
        end = max(start + 1, bisect_right(offsets, limit, key=lambda each: each.as_py()) - 1)
        yield bytes(text_bytes(rows[start:end])).decode()[:-1]
        start = end


def _literals(column: pa.Array, escape: Callable[[Any], str]) -> pa.Array:
    kind = column.type
    if pa.types.is_boolean(kind):
        return column.cast(pa.int8()).cast(pa.string())
    if pa.types.is_integer(kind):
        return column.cast(pa.string())
    if pa.types.is_floating(kind) and pc.all(pc.is_finite(column), min_count=0).as_py():
        texts = column.cast(pa.float64()).cast(pa.string())  # without an exponent, it would be read as a decimal
        return pc.if_else(pc.match_substring(texts, "e"), texts, pc.binary_join_element_wise(texts, "e0", ""))
    if kind == pa.string():
        column = pc.replace_substring(pc.replace_substring(column, "\\", escape("\\")[1:-1]), "'", "''")
    elif not (pa.types.is_decimal(kind) or pa.types.is_date(kind) or (pa.types.is_timestamp(kind) and not kind.tz)):
        return pa.array(map(escape, column.to_pylist()), pa.string())
    return pc.binary_join_element_wise("'", column.cast(pa.string()), "'", "")
