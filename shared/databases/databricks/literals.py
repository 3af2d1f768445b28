"""Spark SQL as a cluster takes it: one statement at a time and, before Databricks Runtime 14.1, no bound values."""

from base64 import b64encode
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlglot

from shared.clock import assume_utc
from shared.databases.model import Column
from shared.formats.encodings import text_bytes
from shared.formats.json.encoding import json_text
from shared.formats.text import iso_text, joined, to_text
from shared.formats.types import is_bytes


def statements_of(script: str) -> list[str]:
    if ";" not in script:
        return [script]
    try:
        tokens = sqlglot.tokenize(script, "databricks")
    except sqlglot.TokenError:  # the cluster can say better what is wrong
        return [script]
    statements, start, has_words = [], 0, False
    for token in tokens:
        if token.token_type != sqlglot.TokenType.SEMICOLON:
            has_words = True
            continue
        statements += [script[start : token.start]] * has_words
        start, has_words = token.end + 1, False
    statements += [script[start:]] * has_words
    return statements or [script]


def literal(value: Any) -> str:
    if value is None or isinstance(value, int):
        return "NULL" if value is None else str(value)
    if isinstance(value, float | Decimal):
        return f"CAST('{value}' AS DOUBLE)" if isinstance(value, float) else f"{value:f}"
    if isinstance(value, datetime):
        return f"CAST('{assume_utc(value).isoformat()}' AS TIMESTAMP)"
    if isinstance(value, date):
        return f"CAST('{value}' AS DATE)"
    return f"X'{value.hex()}'" if isinstance(value, bytes) else _text(str(value).encode())


def _text(data: bytes) -> str:
    """Spark replaces `${...}` even within quotes, so text travels as base64."""
    return f"CAST(unbase64('{b64encode(data).decode()}') AS STRING)"


def encoded(batch: pa.RecordBatch, columns: list[Column]) -> bytes:
    """Each row as a comma and a JSON array of texts."""
    parts: list[Any] = []
    for column in columns:
        parts += ["," if parts else ",[", _cells(batch[column.name], column).fill_null("null")]
    return bytes(text_bytes(joined(*parts, "]")))


def _cells(values: pa.Array, column: Column) -> pa.Array:
    kind = values.type
    if pa.types.is_timestamp(kind):
        moments = iso_text(values.cast(pa.timestamp(kind.unit)))
        return joined('"', moments, '"' if column.native == "timestamp_ntz" else 'Z"')
    if pa.types.is_date(kind) or pa.types.is_boolean(kind) or pa.types.is_floating(kind):
        return joined('"', pc.cast(values, pa.string()), '"')
    return json_text(values if is_bytes(kind) else to_text(values))


def query_for(rows: bytes | bytearray, columns: list[Column]) -> str:
    """A query that gives the `encoded` rows."""
    cells = ", ".join(_typed(f"r[{index}]", column.native) for index, column in enumerate(columns))
    parsed = _from_json(_text(b"[" + rows[1:] + b"]"), "array<array<string>>")
    return f"SELECT {cells} FROM (SELECT explode({parsed}) AS r) sent"


def _typed(text: str, native: str) -> str:
    if native == "binary":
        return f"unbase64({text})"
    if native == "variant":
        return f"parse_json({text})"
    return _from_json(text, native) if native.startswith(("array", "map", "struct")) else f"CAST({text} AS {native})"


def _from_json(text: str, native: str) -> str:
    """By default Spark would turn JSON that does not fit into null."""
    return f"from_json({text}, {_text(native.encode())}, map('mode', 'FAILFAST'))"
