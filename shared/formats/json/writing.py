"""Writes JSON Lines, or one array."""

from typing import IO

import pyarrow as pa

from shared.errors import ActivityError
from shared.formats import Format
from shared.formats.batches import Batches, in_parallel
from shared.formats.documents import document_texts
from shared.formats.encodings import text_bytes, text_writer
from shared.formats.json.nesting import nested
from shared.formats.json.values import decode, encode
from shared.formats.text import joined


def write(format: Format, stream: IO[bytes], batches: Batches) -> int:
    array = format.writing.file_pattern == "arrayOfObjects"

    def lines(batch: pa.RecordBatch) -> pa.Array:
        texts = document_texts(batch)
        if format.legacy:
            rows = decode(text_bytes(texts), "The first row")
            separator = format.legacy.nesting_separator
            texts = pa.array([encode(nested(row, separator, _clash)) for row in rows], pa.string())
        return joined("," if array else "", texts, "\r\n")

    put, rows = text_writer(stream, format.dataset.encoding_name, format.continues), 0
    put(b"[" * array)
    for texts in in_parallel(lines, batches):
        put(text_bytes(texts)[array and not rows :])
        rows += len(texts)
    put(b"]" * array)
    return rows


def _clash(name: str) -> ActivityError:
    return ActivityError(f"Column '{name}' collides with another when nested. Change nestingSeparator.")
