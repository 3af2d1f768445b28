"""Turns a page's JSON records into typed columns."""

import re
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from shared.definitions.mapping import TypeConversionSettings
from shared.errors import ActivityError
from shared.formats.batches import Origin
from shared.formats.documents import parse_documents
from shared.formats.json.to_columns import columns_by_key
from shared.formats.text import joined, map_distinct, to_text
from shared.formats.types import TIME_MARKS, interim_name, is_bytes, is_text, mark_of
from shared.mapping.conversion import convert
from shared.mapping.rules import Rules

_EXACT = Rules(TypeConversionSettings(allow_data_truncation=False))
# Services write a float with a double's digits, and pad a time's fraction.
_NEAREST = Rules(TypeConversionSettings(allow_data_truncation=True))
_VERSION_2_TIME = r"^/Date\((?P<milliseconds>-?\d{1,15})(?P<minutes>[-+]\d{1,4})?\)/$"
_DURATION = re.compile(r"(-)?P(?:0Y)?(?:0M)?(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?)?")


def untyped(records: bytes, name: str) -> pa.RecordBatch:
    """A column for each key of a JSON array's objects. Numbers keep their digits, and nested values become text."""
    documents = parse_documents(records, name)
    return columns_by_key(documents.column(0), Origin.of(documents), None) if len(documents) else pa.record_batch({})


def typed(records: pa.RecordBatch, fields: dict[str, pa.Field], name: str) -> pa.RecordBatch:
    """`fields` has the column for each key. A key that the records lack is null."""
    columns, keys = [], set(records.schema.names)
    for key, field in fields.items():
        if key not in keys:
            columns.append(pa.nulls(len(records), field.type))
            continue
        source, values = records.schema.field(key), records[key]
        if is_text(source.type) and not mark_of(source):
            values = _respelt(values, field)
        is_inexact = pa.types.is_floating(field.type) or pa.types.is_timestamp(field.type)
        column, failures = convert(values, source.with_name(field.name), field, _NEAREST if is_inexact else _EXACT)
        for row, reason in failures.items():
            # The reason's advice is about a Copy's mapping, which has no say here.
            raise ActivityError(
                f"{name} gave {str(records[key][row])[:80]!r} for the {interim_name(field)} column '{field.name}': "
                f"{reason.partition(';')[0]}."
            )
        columns.append(column)
    return pa.record_batch(columns, schema=pa.schema(fields.values()))


def _respelt(texts: pa.Array, field: pa.Field) -> pa.Array:
    """Puts OData's own spellings in those that `convert` reads."""
    kind = field.type
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind) or mark_of(field) in TIME_MARKS:
        return _iso_times(texts, has_offset=mark_of(field) == "DateTimeOffset")
    if pa.types.is_duration(kind):
        return map_distinct(texts, _time_span, pa.string())
    if pa.types.is_floating(kind):
        return pc.replace_substring(texts, "INF", "Infinity")
    if is_bytes(kind):  # version 4 uses the alphabet for URLs, and may leave out the padding
        return map_distinct(
            texts, lambda text: text.translate({45: "+", 95: "/"}) + "=" * (-len(text) % 4), kind=texts.type
        )
    return texts


def _iso_times(texts: pa.Array, has_offset: bool) -> pa.Array:
    """Version 2 writes `/Date(milliseconds+minutes)/`, in which the milliseconds give the local time."""
    parts = pc.extract_regex(texts, _VERSION_2_TIME)
    if parts.null_count == len(parts):
        return texts
    times = to_text(pc.struct_field(parts, "milliseconds").cast(pa.int64()).cast(pa.timestamp("ms")))
    if has_offset:
        times = joined(times, map_distinct(pc.struct_field(parts, "minutes"), _offset, pa.string()))
    return pc.if_else(parts.is_valid(), times, texts)


def _offset(minutes: str) -> str:
    return "{}{:02}:{:02}".format(minutes[:1] or "+", *divmod(int(minutes[1:] or 0), 60))


def _time_span(text: str) -> str:
    """From ISO 8601's `P1DT2H` to .NET's `1.02:00:00`."""
    found = _DURATION.fullmatch(text)
    if not found:
        return text
    days, hours, minutes, seconds = (Decimal(part or 0) for part in found.groups()[1:])
    minutes, seconds = divmod(((days * 24 + hours) * 60 + minutes) * 60 + seconds, 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    return f"{found[1] or ''}{days}.{hours:02}:{minutes:02}:{seconds:09.6f}"
