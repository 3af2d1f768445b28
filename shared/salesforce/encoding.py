"""Rows as the CSV text of an ingest job."""

from collections.abc import Iterator
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from shared.errors import ActivityError
from shared.formats.batches import Batches, Origin, Skip
from shared.formats.documents import document_texts
from shared.formats.encodings import text_bytes
from shared.formats.kernels import sliced
from shared.formats.text import iso_text, joined, to_text
from shared.formats.types import is_number
from shared.mapping import Mapping
from shared.mapping.conversion import convert
from shared.salesforce.fields import ROUNDING, Field, column_for

NULL = "#N/A"  # an empty value leaves a field as it is
_CONVERTED = {"boolean": pa.bool_(), "date": pa.timestamp("us"), "datetime": pa.timestamp("us", "UTC")}


def as_texts(
    batches: Batches, fields: dict[str, Field], key: str, keeps_nulls: bool, mapping: Mapping, skip: Skip
) -> Batches:
    """`fields` has the field for each column. Unless it `keeps_nulls`, a null changes nothing."""
    targets = pa.schema((name, _CONVERTED[each.type]) for name, each in fields.items() if each.type in _CONVERTED)
    for batch in mapping.conform(batches, targets, skip):
        if late := [name for name in batch.schema.names if name not in fields]:
            raise ActivityError(f"The column '{late[0]}' is missing from the first rows. Name it in a mapping.")
        columns = [_text(batch[name], field.type) for name, field in fields.items()]
        is_reserved = reduce(pc.or_, (pc.equal(column, NULL) for column in columns))
        for row in pc.indices_nonzero(is_reserved).to_pylist():
            reason = f"Salesforce would store the text {NULL} as null."
            if skip is None:
                raise ActivityError(f"{Origin.of(batch).at(row)}: {reason} Nothing was written.")
            skip(document_texts(batch.slice(row, 1))[0].as_py(), reason)
        for place, field in enumerate(fields.values()):
            if keeps_nulls and field.name not in (key, "Id") and "." not in field.name:
                null = "false" if field.type == "boolean" else NULL
                columns[place] = pc.if_else(pc.equal(columns[place], ""), null, columns[place])
        texts = pa.record_batch(columns, names=[field.name for field in fields.values()])
        yield texts.filter(pc.invert(is_reserved)) if is_reserved.true_count else texts


def _text(values: pa.Array, kind: str) -> pa.Array:
    if kind == "date":
        texts = sliced(iso_text(values), 0, 10)
    elif kind == "datetime":
        moments = iso_text(values.cast(pa.timestamp("us")))
        texts = joined(sliced(moments, 0, 10), "T", sliced(moments, 11, 23), "Z")
    elif kind == "boolean":
        texts = values.cast(pa.string())
    elif kind in ("int", "long") and is_number(values.type):
        texts = pc.replace_substring_regex(to_text(values), r"\.0+$", "")
    else:
        texts = to_text(values)
    return texts.fill_null("")


def csv_lines(texts: pa.RecordBatch) -> pa.Array:
    parts: list[pa.Array | str] = []
    for column in texts.columns:
        parts += ['","' if parts else '"', pc.replace_substring(column.fill_null(""), '"', '""')]
    return joined(*parts, '"\n')


def uploads(batches: Batches, most_rows: int, most_bytes: int) -> Iterator[tuple[int, bytes]]:
    """The number of rows and the content for each job."""
    content, rows = bytearray(), 0
    for batch in batches:
        lines = csv_lines(batch)
        while len(lines):
            content = content or bytearray(f"{','.join(batch.schema.names)}\n".encode())
            some, lines = lines[: most_rows - rows], lines[most_rows - rows :]
            content += text_bytes(some)
            rows += len(some)
            if rows == most_rows or len(content) >= most_bytes:
                yield rows, bytes(content)
                content, rows = bytearray(), 0
    if rows:
        yield rows, bytes(content)


def comparable(texts: pa.RecordBatch, fields: list[Field]) -> pa.RecordBatch:
    """The same for a row as it was sent and as a job's results give it back, where values are spelt differently."""
    columns = []
    for field in fields:
        values = pc.utf8_trim_whitespace(pc.replace_substring(texts[field.name], "\r\n", "\n"))
        is_null = pc.is_in(values, pa.array(["", NULL, *(["false"] if field.type == "boolean" else [])]))
        values = pc.if_else(is_null, None, values)
        if field.type in ("id", "reference", "datetime"):  # without an id's checksum, or parts of a second
            values = pc.utf8_slice_codeunits(values, 0, 19 if field.type == "datetime" else 15)
        elif field.type in ("email", "picklist"):
            values = pc.utf8_lower(values)
        elif is_number(column_for("", field.type).type):
            values = convert(values, pa.field("", pa.string()), pa.field("", pa.float64()), ROUNDING)[0]
        columns.append(values)
    return pa.record_batch(columns, names=[field.name for field in fields])
