"""Decodes Avro blocks into columns with arrow-rs, whose reader DataFusion brings to Python."""

import os
from collections.abc import Sequence
from contextlib import closing
from functools import cache
from io import BytesIO
from types import SimpleNamespace
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from fastavro.write import Writer

from shared.formats.avro import LOGICAL, PRIMITIVES
from shared.formats.byte_text import uuid_text
from shared.formats.columns import one_batch
from shared.formats.json.encoding import json_text
from shared.formats.text import joined, with_list_items
from shared.formats.types import mark_of
from shared.scratch import Scratch


def can_decode(schema: Any, fields: Sequence[pa.Field]) -> bool:
    """Of the columns that become JSON, it decodes unions of plain types and maps of those, as Event Hubs writes."""

    def is_plain(kind: Any) -> bool:
        kind = kind["values"] if isinstance(kind, dict) and kind["type"] == "map" else kind
        return isinstance(kind, list) and all(isinstance(option, str) and option in PRIMITIVES for option in kind)

    pairs = zip(schema["fields"], fields, strict=True)
    return all(mark_of(field) != "Json" or is_plain(written["type"]) for written, field in pairs)


def decode(blocks: Sequence[Any], schema: Any, fields: Sequence[pa.Field]) -> list[pa.Array] | None:
    """The columns of fastavro's blocks. None if they are damaged or unusual, and so are for fastavro to judge."""
    from datafusion import SessionConfig, SessionContext

    if _first_process() != os.getpid():  # The library's threads do not survive a fork.
        return None
    count = sum(block.num_records for block in blocks)
    try:
        with closing(Scratch()) as scratch:
            path = scratch.path / "blocks.avro"
            with path.open("wb") as file:
                Writer(file, _with_checked_unions(schema)).write_block(_as_one_block(blocks))
            # With one partition, rows keep their order.
            context = SessionContext(SessionConfig().with_target_partitions(1).with_batch_size(max(count, 1)))
            batch = one_batch(context.read_avro(path).limit(count + 1).to_arrow_table())
        columns = [
            _as_field(_as_nullable(column, written["type"]), field)
            for column, written, field in zip(batch.columns, schema["fields"], fields, strict=True)
        ]
        for column in columns:
            column.validate(full=True)
    except Exception:  # DataFusion raises nothing more specific.
        return None
    return columns if batch.num_rows == count else None


def _is_nullable(kind: Any) -> bool:
    """A union of null and a type without a name or attributes, since the library fails on others in a wider union."""
    plain = [*PRIMITIVES, *({"type": base, "logicalType": logical} for base, logical in LOGICAL)]
    return isinstance(kind, list) and len(kind) == 2 and "null" in kind and all(option in plain for option in kind)


def _with_checked_unions(schema: Any) -> Any:
    """The library checks a union's index only if it is more than a nullable type, so such columns get a third type."""
    fields = [
        field | {"type": [*field["type"], "int" if "boolean" in field["type"] else "boolean"]}
        if _is_nullable(field["type"])
        else field
        for field in schema["fields"]
    ]
    return schema | {"fields": fields}


def _as_nullable(column: pa.Array, kind: Any) -> pa.Array:
    """Undoes `_with_checked_unions`."""
    if not _is_nullable(kind):
        return column
    if len(column.field(2)):
        raise ValueError("a union's index is out of range")
    values = column.field(index := 1 - kind.index("null"))
    if len(values) == len(column):
        return values
    return values.take(pc.if_else(pc.equal(column.type_codes, index), column.offsets, None))


def _as_one_block(blocks: Sequence[Any]) -> Any:
    """The library loops for ever on a block with bytes left after its last row, so this one claims endless rows.

    Read as one batch of the true count, it ends where its bytes do, or else gives an error or further rows.
    """
    return SimpleNamespace(num_records=1 << 62, bytes_=BytesIO(b"".join(block.bytes_.getvalue() for block in blocks)))


@cache
def _first_process() -> int:
    return os.getpid()


def _as_field(column: pa.Array, field: pa.Field) -> pa.Array:
    if mark_of(field) == "Guid":
        return uuid_text(column.cast(pa.binary(16)))
    if mark_of(field) != "Json":
        return column.cast(field.type)
    if not pa.types.is_map(column.type):
        return _union_text(column)
    entries = column.cast(pa.list_(column.type.field(0)))
    keys, values = entries.flatten().flatten()
    members = joined(json_text(keys), ":", _union_text(values).fill_null("null"))
    return joined("{", pc.binary_join(with_list_items(entries, members), ","), "}")


def _union_text(column: pa.UnionArray) -> pa.Array:
    texts = [_json(column.field(index)) for index in range(column.type.num_fields)]
    starts = pa.array([sum(map(len, texts[:index])) for index in range(len(texts))])
    places = pc.add(starts.take(column.type_codes), column.offsets)
    return pa.concat_arrays(texts).take(places)


def _json(values: pa.Array) -> pa.Array:
    if not pa.types.is_floating(values.type) or not len(values):
        return json_text(values)
    # As on fastavro's path, a whole double keeps its `.0`.
    return pc.split_pattern(pa.array([msgspec.json.encode(values.to_pylist())[1:-1]], pa.string()), ",").flatten()
