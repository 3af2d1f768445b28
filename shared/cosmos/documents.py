"""Prepares documents for a container, and for a table."""

import json
import re
from hashlib import blake2b
from typing import Any

import msgspec

from shared.formats.json.doubles import fits_double

Document = dict[str, Any]
SYSTEM_PROPERTIES = ("_rid", "_self", "_etag", "_attachments", "_ts", "_lsn")
_LARGEST = 2 << 20
_LONG_NUMBER = re.compile(r"\d{16}|[\d.]{17}")
_ENCODER = msgspec.json.Encoder(order="sorted")


def without_system_properties(document: Document) -> Document:
    for name in SYSTEM_PROPERTIES:
        document.pop(name, None)
    return document


def for_container(text: str, truncates: bool) -> Document:
    """Raises ValueError for a document that Cosmos DB would refuse or change."""
    data = text.encode()
    if len(data) > _LARGEST:
        raise ValueError("it is larger than 2 MB")
    document = without_system_properties(msgspec.json.decode(data))
    if not truncates and _LONG_NUMBER.search(text):
        json.loads(text, parse_float=_exactly, parse_int=_whole)
    key = document.get("id")
    if type(key) is int:
        document["id"] = str(key)
    elif key is not None and not (isinstance(key, str) and re.fullmatch(r"[^/\\?#\t\r\n]{1,1023}(?<! )", key)):
        raise ValueError(r"its id must be text without / \ ? # or a final space")
    return document


def _exactly(number: str) -> float:
    if not fits_double(number):
        raise ValueError(f"Cosmos DB would round {number}; map it to a String, or set allowDataTruncation")
    return float(number)


def _whole(number: str) -> float:
    """Cosmos DB keeps 64 bits of a whole number, and makes a double of any larger."""
    return int(number) if -(2**63) <= int(number) < 2**63 else _exactly(number)


def digest(value: Any) -> bytes:
    return blake2b(_ENCODER.encode(value), digest_size=16).digest()


def at_path(document: Document, path: str) -> Any:
    """The value at a partition key's path, or `{}`, which is how Cosmos DB writes that there is none."""
    value: Any = document
    for step in path.strip("/").split("/"):
        value = value.get(step.strip('"'), {}) if isinstance(value, dict) else {}
    return value


def flattened(document: Document, separator: str) -> Document:
    flat: Document = {}
    for name, value in document.items():
        if isinstance(value, dict) and value:
            flat |= {f"{name}{separator}{inner}": each for inner, each in flattened(value, separator).items()}
        else:
            flat[name] = value
    return flat
