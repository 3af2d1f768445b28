"""Dividing rows into buckets for parallel reads: Teradata's partition option Hash, and Netezza's DataSlice."""

import re

from shared.definitions.settings import Json

_HASH_HOOK = re.compile(r"\?AdfHashPartitionCondition", re.I)
_SLICE_HOOK = re.compile(r"\?AdfDataSliceCondition", re.I)
_COUNT_HOOK = re.compile(r"\?AdfPartitionCount", re.I)
_SLICE = re.compile(r"\bmod\s*\(\s*(\w+\.)?datasliceid\s*,\s*\?AdfPartitionCount\s*\)", re.I)


def has_hook(query: str) -> bool:
    return bool(_HASH_HOOK.search(query) or _SLICE_HOOK.search(query))


def divide(formula: str, column: str, count: int) -> list[Json]:
    """`formula` is a `Dialect.bucket`."""
    bucket = formula.format(column=column, count=count)
    return [{"bucket": bucket, "number": number, "count": count} for number in range(count)] if bucket else [{}]


def condition(piece: Json) -> str:
    return f"{piece['bucket']} = {piece['number']}" if "bucket" in piece else "1 = 1"


def fill(query: str, piece: Json) -> str:
    """The query with its hooks filled in. An undivided read asks for no data slice, since a stand-in has none."""
    if "bucket" not in piece:
        query = _SLICE.sub("0", query)
    query = _HASH_HOOK.sub(lambda _: condition(piece), query)
    return _SLICE_HOOK.sub(str(piece.get("number", 0)), _COUNT_HOOK.sub(str(piece.get("count", 1)), query))
