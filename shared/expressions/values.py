"""JSON values in expressions: their type names, text, equality and binary content."""

import json
import math
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping
from typing import Any

from shared.expressions.errors import ExpressionError

INT32 = range(-(2**31), 2**31)
INT64 = range(-(2**63), 2**63)

_KINDS: dict[type, str] = {
    str: "a string",
    int: "an integer",
    float: "a float",
    bool: "a boolean",
    list: "an array",
    type(None): "null",
}
# Json.NET escapes these line breaks too.
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}
_encode = json.JSONEncoder(ensure_ascii=False).encode


def kind_of(value: Any) -> str:
    return _KINDS.get(type(value), "an object")


def is_blank(text: str) -> bool:
    """Whether it names nothing when it is part of a path."""
    return not text.strip(" \t\r\n/\\.")


def lookup(mapping: Mapping[str, Any], name: str) -> str | None:
    """The key that matches `name` exactly, or else the first that matches ignoring case. Reads no value."""
    if name in mapping:
        return name
    lower = name.lower()
    return next((key for key in mapping if key.lower() == lower), None)


def map_scalars(value: Any, change: Callable[[Any], Any]) -> Any:
    """A copy of JSON, with `change` applied to all that is neither an object nor an array."""
    if isinstance(value, dict):
        return {key: map_scalars(item, change) for key, item in value.items()}
    return [map_scalars(item, change) for item in value] if isinstance(value, list) else change(value)


def to_text(value: Any) -> str:
    """ADF's string(): `True`, `4` for 4.0, nothing for null, and compact JSON for arrays and objects."""
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, float):
        return _float_text(value)
    if isinstance(value, int):
        return str(value)
    content = content_of(value)
    return to_json(value) if content is None else content.decode(errors="replace")


def to_json(value: Any) -> str:
    if isinstance(value, str):
        return _encode(value) if value.isascii() else _encode(value).translate(_LINE_BREAKS)
    if isinstance(value, Mapping):
        return "{" + ",".join([f"{to_json(key)}:{to_json(item)}" for key, item in value.items()]) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join([to_json(item) for item in value]) + "]"
    if isinstance(value, float):
        text = _float_text(value)
        if not math.isfinite(value):
            return f'"{text}"'
        return text if "." in text or "E" in text else text + ".0"
    return _encode(value)


def _float_text(number: float) -> str:
    """.NET's shortest text that reads back as the same double."""
    if not math.isfinite(number):
        return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"
    text = repr(number)
    if text.endswith("e+16"):
        sign, digits = ("-", text[1:-4]) if number < 0 else ("", text[:-4])
        return sign + digits.replace(".", "").ljust(17, "0")
    return text.removesuffix(".0").upper()


def make_content(data: bytes, content_type: str = "application/octet-stream") -> dict[str, str]:
    """ADF's object for binary data and XML: a content type and base64 text."""
    return {"$content-type": content_type, "$content": b64encode(data).decode()}


def content_of(value: Any) -> bytes | None:
    """The bytes in an object from `make_content`; None for any other value."""
    if not (isinstance(value, Mapping) and "$content" in value and "$content-type" in value):
        return None
    if not (isinstance(value["$content"], str) and isinstance(value["$content-type"], str)):
        return None
    return from_base64(value["$content"])


def from_base64(text: str) -> bytes:
    try:
        return b64decode(text.translate(dict.fromkeys(b" \t\r\n")), validate=True)
    except ValueError:
        raise ExpressionError("The text is not valid base64.") from None


def identity(value: Any) -> object:
    """A hashable key, equal for equal JSON values: key order does not matter, and 1, 1.0 and true all differ."""
    if isinstance(value, dict):
        return frozenset([(key, identity(item)) for key, item in value.items()])
    if isinstance(value, list):
        return list, tuple([identity(item) for item in value])
    return type(value), value


def utf16_length(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "surrogatepass")) // 2


def utf16_slice(text: str, start: int, stop: int | None = None) -> str:
    """Slice by UTF-16 units, as .NET does. Half of a surrogate pair becomes U+FFFD."""
    if text.isascii():
        return text[start:stop]
    units = text.encode("utf-16-le", "surrogatepass")
    return units[2 * start : None if stop is None else 2 * stop].decode("utf-16-le", "replace")
