"""Parquet."""

from collections.abc import Iterator
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from shared.errors import ActivityError
from shared.formats import Format
from shared.formats.batches import Batches, Origin, Skip, Wanted, closing_batches, gathered, read_ahead
from shared.formats.columns import corrupt_file_errors, projection
from shared.formats.parquet_batches import BATCH_BYTES, batch_rows
from shared.formats.streams import BLOCK, writer
from shared.formats.types import marked_text

ROW_GROUP_BYTES = 16 << 20
_SMALL_BYTES = 1 << 20
_SAMPLE_ROWS, _SAMPLE_VALUES = 8192, 200_000
# Arrow's own levels, 9 and 8, take many times as long and save a few percent.
_LEVELS = {"gzip": 4, "brotli": 4}
# ADF's Copy writes integers as plain INT32 or INT64, with no annotation of a width or a sign.
_WIDER = dict.fromkeys((pa.int8(), pa.uint8(), pa.int16(), pa.uint16()), pa.int32()) | {pa.uint32(): pa.int64()}


def read(format: Format, stream: IO[bytes], name: str, skip: Skip, wanted: Wanted | None) -> Batches:
    with corrupt_file_errors(name, "Parquet"):
        file = open_file(stream, "us")
        columns = projection(file.schema_arrow.names, wanted, skip)
        if (part := format.part) and part.groups:
            groups = range(*part.groups)
            needs_text = {name: far for name, far in part.needs_text.items() if not columns or name in columns}
        else:
            groups, needs_text = range(file.num_row_groups), finer_than_microseconds(file, stream, columns)
        row = 1
        for group in groups:
            size, usual = batch_rows(file, stream, group, columns)
            batches = file.iter_batches(size, [group], columns, use_threads=False)
            if needs_text:
                exact = open_file(stream, "ns").iter_batches(size, [group], list(needs_text), use_threads=False)
                batches = _with_finer(batches, exact, needs_text)
            for batch in gathered(batches, usual, BATCH_BYTES) if size < usual else batches:
                yield Origin(name, row).mark(batch)
                row += batch.num_rows
        if row == 1:
            yield pa.RecordBatch.from_pylist([], file.schema_arrow.remove_metadata())


def open_file(stream: IO[bytes], int96_unit: str) -> pq.ParquetFile:
    return pq.ParquetFile(stream, coerce_int96_timestamp_unit=int96_unit, buffer_size=1 << 20, pre_buffer=False)


def _with_finer(batches: Batches, exact: Batches, needs_text: dict[str, bool]) -> Batches:
    """Replaces INT96 columns by those read as nanoseconds."""
    for batch, fine in zip(batches, exact, strict=True):
        for column, values in zip(needs_text, fine.columns, strict=True):
            field = marked_text(column, "DateTime") if needs_text[column] else column
            values = _int96_text(batch[column], values) if needs_text[column] else values
            batch = batch.set_column(batch.schema.get_field_index(column), field, values)
        yield batch


def finer_than_microseconds(file: pq.ParquetFile, stream: IO[bytes], columns: list[str] | None) -> dict[str, bool]:
    """The INT96 columns that have digits below a microsecond. True for those that must be read as text, because they
    also have years outside the range of Arrow's nanoseconds (1678 to 2261).
    """
    leaves = (file.schema.column(index) for index in range(len(file.schema)))
    chosen = columns or file.schema_arrow.names
    candidates = [leaf.path for leaf in leaves if leaf.physical_type == "INT96" and leaf.path in chosen]
    if not candidates:
        return {}
    import pyarrow.compute as pc

    finer, far = set(), set()
    micros, nanos = (opened.iter_batches(columns=candidates) for opened in (file, open_file(stream, "ns")))
    for coarse, fine in zip(micros, nanos, strict=True):
        for column in candidates:
            counts = coarse[column].view(pa.int64())
            # Outside the range of nanoseconds both values overflow in the same way, so the comparison still holds.
            if pc.any(pc.not_equal(pc.multiply(counts, 1000), fine[column].view(pa.int64()))).as_py():
                finer.add(column)
            if (pc.max(pc.abs(counts)).as_py() or 0) >= 2**63 // 1000:
                far.add(column)
    return {column: column in far for column in candidates if column in finer}


def _int96_text(micros: pa.Array, nanos: pa.Array) -> pa.Array:
    """Timestamps as text, since no Arrow type holds a value such as 9999-12-31 23:59:59.9999999."""
    import pyarrow.compute as pc

    from shared.formats.text import iso_text, joined

    rest = pc.subtract(nanos.view(pa.int64()), pc.multiply(micros.view(pa.int64()), 1000))
    digits = pc.replace_substring_regex(pc.ascii_lpad(rest.cast(pa.string()), 3, "0"), "00$", "")
    return joined(iso_text(micros), digits)


def write(format: Format, stream: IO[bytes], batches: Batches) -> int:
    # The next row group is collected while this one is encoded.
    groups = read_ahead(_row_groups(_widened(batches) if format.has_copy_types else batches), depth=1)
    with closing_batches(groups):
        group, rows = next(groups), 0
        # Buffered, since Arrow makes many tiny writes and each one has to take the GIL.
        buffered = pa.output_stream(writer(stream.write), buffer_size=BLOCK)
        try:
            with buffered, _writer(buffered, group, format) as file:
                while group is not None:
                    file.write_table(group)
                    rows += group.num_rows
                    group = next(groups, None)
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid) as error:
            raise ActivityError(f"Parquet cannot hold a column ({error}). Map it to another type.") from None
    return rows


def _widened(batches: Batches) -> Batches:
    for batch in batches:
        for index, field in enumerate(batch.schema):
            if pa.types.is_integer(field.type) and (wide := _WIDER.get(field.type)):
                batch = batch.set_column(index, field.with_type(wide), batch[index].cast(wide))
        yield batch


def _writer(stream: pa.NativeFile, first: pa.Table, format: Format) -> pq.ParquetWriter:
    return pq.ParquetWriter(
        stream,
        first.schema,
        compression=format.dataset.compression_codec.removesuffix("hadoop"),
        compression_level=_LEVELS.get(format.dataset.compression_codec),
        use_dictionary=_dictionary_columns(first),
        # ADF, Synapse and older Spark do not read version 2 pages.
        data_page_version="1.0",
        store_decimal_as_integer=True,
        write_batch_size=8192,
        use_deprecated_int96_timestamps=format.has_copy_types,
    )


def _row_groups(batches: Batches) -> Iterator[pa.Table]:
    """Groups batches into row groups. There is an empty group only if there are no rows at all."""
    pending: list[pa.RecordBatch] = []
    size, any_rows = 0, False
    for batch in batches:
        if batch.num_rows or not (any_rows or pending):
            pending.append(batch)
        size, any_rows = size + batch.get_total_buffer_size(), any_rows or bool(batch.num_rows)
        if size >= ROW_GROUP_BYTES and pending and any_rows:
            yield pa.Table.from_batches(pending)
            pending, size = [], 0
    if pending:
        yield pa.Table.from_batches(pending)


def _dictionary_columns(group: pa.Table) -> list[str] | bool:
    """The columns in which a dictionary saves a third of a sample, or True for all those of a small file.

    Writing the sample is quicker than loading `pyarrow.compute` to count its values.
    """
    if group.num_rows < 256 or group.get_total_buffer_size() < _SMALL_BYTES:
        return True
    flat = [
        index
        for index, kind in enumerate(group.schema.types)
        if not (pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType))
    ]
    sample = group.select(flat).slice(0, min(_SAMPLE_ROWS, max(256, _SAMPLE_VALUES // group.num_columns)))
    plain, encoded = (_column_sizes(sample, use_dictionary) for use_dictionary in (False, True))
    return [
        field.name
        for field, without, size in zip(sample.schema, plain, encoded, strict=True)
        if size * 3 < without * 2 or pa.types.is_dictionary(field.type)
    ]


def _column_sizes(table: pa.Table, use_dictionary: bool) -> list[int]:
    written: list[pq.FileMetaData] = []
    options = {"compression": "none", "write_statistics": False, "store_schema": False}
    pq.write_table(table, pa.MockOutputStream(), use_dictionary=use_dictionary, metadata_collector=written, **options)
    return [written[0].row_group(0).column(index).total_uncompressed_size for index in range(table.num_columns)]
