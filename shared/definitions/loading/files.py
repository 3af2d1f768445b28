"""JSON as people save it: with a byte order mark, in UTF-16, with comments or trailing commas."""

import json
import re
from pathlib import Path
from typing import Any

import msgspec

from shared.errors import UsageError, unreadable_file

MAX_BYTES = 32 * 2**20
MAX_NESTING = 200
TOO_DEEP = f"nests deeper than the limit of {MAX_NESTING} levels."

# An unclosed string or comment runs to the end, so that no text is scanned twice.
_STRING = r'("(?:[^"\\]|\\.)*+"?)'
_COMMENT = _STRING + r"|//[^\r\n]*|/\*.*?(?:\*/|\Z)"
_TRAILING_COMMA = _STRING + r"|,(?=\s*+[]}])"


def read_json(path: Path, label: str = "") -> Any:
    """Raises UsageError with the line and column of a fault. `label` names the file in it; by default, its path."""
    label = label or str(path)
    try:
        with path.open("rb") as file:
            size = path.stat().st_size
            data = file.read() if 0 < size <= MAX_BYTES else file.read(MAX_BYTES + 1)
    except OSError as error:
        raise unreadable_file(label, error) from None
    return parse_json(data, label)


def parse_json(data: bytes, label: str) -> Any:
    """As `read_json`, for the bytes of a file or a request."""
    if len(data) > MAX_BYTES:
        raise UsageError(f"{label}: is larger than the limit of {MAX_BYTES // 2**20} MB.")
    try:
        try:
            value = msgspec.json.decode(data)
        except ValueError:
            value = _parse_leniently(data, label)
        if not nests_too_deep(value):
            return value
    except RecursionError:
        pass
    raise UsageError(f"{label}: {TOO_DEEP}")


def _parse_leniently(data: bytes, label: str) -> Any:
    try:
        text = data.decode(json.detect_encoding(data))
        if not text.strip():
            raise UsageError(f"{label}: is empty.")
        for pattern in (_COMMENT, _TRAILING_COMMA):
            text = re.sub(pattern, _blank, text, flags=re.DOTALL)
        value = json.loads(text, strict=False)
        # Python's reader lets through NaN and halves of surrogate pairs, which could not be stored.
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{label}: line {line}: is not UTF-8 or UTF-16 text. Save it as UTF-8.") from None
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise UsageError(f"{label}: {where}: not valid JSON: {error.msg.removesuffix(' at')}.") from None
    except ValueError:
        raise UsageError(f"{label}: holds what JSON cannot represent: NaN, Infinity or half of a \\u pair.") from None
    return value


def _blank(found: re.Match[str]) -> str:
    """Keeps a string, and turns anything else into spaces so that positions stay true."""
    return found[1] or re.sub(r"[^\n]", " ", found[0])


def nests_too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_NESTING):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return False
    return True


def as_object(value: Any) -> dict[str, Any]:
    """The value if it is an object, else an empty one. Validation reports the wrong shape."""
    return value if isinstance(value, dict) else {}


def objects_in(value: Any) -> list[dict[str, Any]]:
    """The objects in what should be an array of them."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
