"""Reads Avro files. fastavro unpacks the blocks, and also decodes those that `native` does not."""

import lzma
import sys
import zlib
from collections.abc import Iterable, Iterator
from io import BytesIO
from itertools import chain, islice
from types import SimpleNamespace
from typing import IO, Any

import cramjam
import fastavro
import msgspec
import pyarrow as pa
from fastavro.read import HEADER_SCHEMA, MAGIC
from fastavro.schema import SchemaParseException, UnknownType

from shared.formats import Format, streams
from shared.formats.avro import LOGICAL, PRIMITIVES
from shared.formats.batches import Batches, Origin, Skip, Wanted
from shared.formats.columns import corrupt_file_errors
from shared.formats.types import mark_of, marked_text

if sys.version_info >= (3, 14):
    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError

_BATCH_ROWS, _BATCH_BYTES = 4096, 4 << 20
# The blocks to decode natively at a time, and the fewest values that are worth loading that library for.
_GROUP_BYTES, _GROUP_VALUES, _MANY_VALUES = 4 << 20, 1_000_000, 50_000
_CORRUPTION_ERRORS = (ValueError, EOFError, LookupError, StopIteration, OverflowError, MemoryError, TypeError)
_CODEC_ERRORS = (zlib.error, lzma.LZMAError, ZstdError, cramjam.DecompressionError)


def read(format: Format, stream: IO[bytes], name: str, skip: Skip, wanted: Wanted | None) -> Batches:
    with corrupt_file_errors(
        name, "Avro", SchemaParseException, UnknownType, RecursionError, *_CORRUPTION_ERRORS, *_CODEC_ERRORS
    ):
        if not (start := stream.read(len(MAGIC))):
            return
        if start != MAGIC:
            raise ValueError("it does not start as an Avro file does")
        content = streams.reader(chain([start], streams.blocks(stream)))
        header, schema = _plain_header(content)
        content = streams.reader(chain([header], streams.blocks(content)))
        # The library asks for each block's position, which a stream from a store cannot tell and is not needed.
        blocks = fastavro.block_reader(SimpleNamespace(read=content.read, tell=lambda: 0))  # type: ignore[arg-type]
        named: dict[str, Any] = {}
        fields, row = [_field(field["name"], field["type"], named) for field in schema["fields"]], 1
        for group in _groups(blocks, len(fields)):
            for columns in _decoded(group, schema, fields):
                batch = pa.record_batch(columns, schema=pa.schema(fields))
                yield Origin(name, row).mark(batch)
                row += batch.num_rows


def _groups(blocks: Iterable[Any], width: int) -> Iterator[list[Any]]:
    """There is an empty group only if there are no rows at all."""
    group: list[Any] = []
    size = values = 0
    for block in blocks:
        if block.num_records > 0:
            if size >= _GROUP_BYTES or values >= _GROUP_VALUES:
                yield group
                group, size, values = [], 0, 0
            group.append(block)
            size, values = size + block.bytes_.getbuffer().nbytes, values + block.num_records * width
    yield group


def _decoded(blocks: list[Any], schema: Any, fields: list[pa.Field]) -> Iterator[list[pa.Array]]:
    """The columns of each batch."""
    if sum(block.num_records for block in blocks) * len(fields) >= _MANY_VALUES:
        from shared.formats.avro import native

        if native.can_decode(schema, fields) and (columns := native.decode(blocks, schema, fields)):
            yield columns
            return
    for rows in _row_lists(blocks):
        yield [_column(field, [record[field.name] for record in rows]) for field in fields]


def _plain_header(content: IO[bytes]) -> tuple[bytes, Any]:
    """Reads the header, and returns it without what fastavro refuses but reading never uses, and its record schema.

    That is metadata of the writer's own, which need not be text, and defaults, which often do not fit their type.
    """
    header: Any = fastavro.schemaless_reader(content, HEADER_SCHEMA)
    schema = _without_defaults(msgspec.json.decode(header["meta"]["avro.schema"]))
    if not isinstance(schema, dict) or schema["type"] != "record":
        # A record of one field has the same bytes as that field. Spark gives the column this name too.
        schema = {"type": "record", "name": "headrace.row", "fields": [{"name": "value", "type": schema}]}
    meta = {"avro.schema": msgspec.json.encode(schema), "avro.codec": header["meta"].get("avro.codec", b"null")}
    fastavro.schemaless_writer(plain := BytesIO(), HEADER_SCHEMA, header | {"meta": meta})
    return plain.getvalue(), schema


def _without_defaults(schema: Any) -> Any:
    if isinstance(schema, dict):
        return {key: _without_defaults(part) for key, part in schema.items() if key != "default"}
    return list(map(_without_defaults, schema)) if isinstance(schema, list) else schema


def _row_lists(blocks: Iterable[Any]) -> Iterator[list[Any]]:
    """The rows of each batch. There is an empty list only if there are no rows at all."""
    rows: list[Any] = []
    size, is_first = 0, True
    for block in blocks:
        row_bytes, records = block.bytes_.getbuffer().nbytes // max(block.num_records, 1) + 1, iter(block)
        while more := list(islice(records, min(_BATCH_ROWS - len(rows), _BATCH_BYTES // row_bytes + 1))):
            rows += more
            size += len(more) * row_bytes
            if len(rows) == _BATCH_ROWS or size >= _BATCH_BYTES:
                yield rows
                rows, size, is_first = [], 0, False
    if rows or is_first:
        yield rows


def _field(name: str, schema: Any, named: dict[str, Any]) -> pa.Field:
    """What Arrow cannot type, such as a union of several types or a recursive record, becomes JSON text."""
    options = [option for option in schema if option != "null"] if isinstance(schema, list) else [schema]
    if len(options) == 1 and isinstance(options[0], dict) and options[0].get("logicalType") == "uuid":
        return marked_text(name, "Guid")
    kind = _arrow_type(schema, named)
    return marked_text(name, "Json") if kind is None else pa.field(name, kind)


def _arrow_type(schema: Any, named: dict[str, Any]) -> pa.DataType | None:
    if isinstance(schema, list):
        kinds = [_arrow_type(option, named) for option in schema if option != "null"] or [pa.null()]
        return kinds[0] if len(kinds) == 1 else None
    if isinstance(schema, str):
        return PRIMITIVES.get(schema, named.get(schema.rpartition(".")[2]))
    base, logical = schema["type"], schema.get("logicalType")
    kind = None
    if logical == "decimal":
        decimal = pa.decimal128 if schema["precision"] <= 38 else pa.decimal256
        kind = decimal(schema["precision"], schema.get("scale", 0))
    elif base == "record":
        members = [(field["name"], _arrow_type(field["type"], named)) for field in schema["fields"]]
        kind = pa.struct(members) if members and all(member is not None for _, member in members) else None
    elif base in ("array", "map"):
        item = _arrow_type(schema["items" if base == "array" else "values"], named)
        kind = None if item is None else pa.list_(item) if base == "array" else pa.map_(pa.string(), item)
    elif base in ("enum", "fixed"):
        kind = pa.string() if base == "enum" else pa.binary()
    elif logical != "uuid":
        kind = LOGICAL.get((str(base), logical)) or _arrow_type(base, named)
    if "name" in schema:
        named[schema["name"].rpartition(".")[2]] = kind
    return kind


def _column(field: pa.Field, values: list[Any]) -> pa.Array:
    if mark := mark_of(field):
        text = msgspec.json.Encoder(decimal_format="number").encode if mark == "Json" else str
        values = [None if value is None else text(value) for value in values]
    return pa.array(values, field.type)
