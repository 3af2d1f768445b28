"""BSON as text: the "strict mode" JSON that ADF exchanges, and the shell's notation, which its filters also take."""

import json
import math
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from bson import DatetimeMS, Decimal128, json_util
from bson.codec_options import DatetimeConversion
from bson.errors import BSONError

from shared.errors import ActivityError
from shared.formats.json.doubles import fits_double
from shared.mongodb import Document

_OPTIONS = json_util.LEGACY_JSON_OPTIONS.with_options(datetime_conversion=DatetimeConversion.DATETIME_MS)
_STRING = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
_SHELL = re.compile(
    rf"""(?P<string>{_STRING})
    | (?:new\s+)?(?P<function>\w++)\s*+\((?P<arguments>[^()]*+)\)
    | (?P<word>[\w$.]++)(?P<colon>\s*+:)?
    | /(?P<pattern>(?:[^/\\]|\\.)++)/(?P<flags>[a-z]*)""",
    re.VERBOSE,
)
_CONSTRUCTORS: dict[str, Callable[..., Any]] = {
    "ObjectId": lambda text: {"$oid": text},
    "ISODate": lambda text: {"$date": text},
    "Date": lambda value: {"$date": value},
    "NumberInt": int,
    "NumberLong": int,
    "NumberDecimal": lambda value: {"$numberDecimal": str(value)},
    "BinData": lambda kind, text: {"$binary": text, "$type": f"{kind:02x}"},
    "UUID": lambda text: {"$uuid": text},
}


def _strict(value: Any) -> Any:
    return {"$date": int(value)} if isinstance(value, DatetimeMS) else json_util.default(value, _OPTIONS)


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, float) and not math.isfinite(value):
        return {"$numberDouble": json.dumps(value)}
    return list(map(_finite, value)) if isinstance(value, list) else value


def _typed(members: Document) -> Any:
    if isinstance(members.get("$date"), str):
        from dateutil.parser import isoparse

        return DatetimeMS(isoparse(members["$date"]))
    # The library would drop the operators beside a `$regex`.
    if "$regex" in members and members.keys() - {"$regex", "$options"}:
        return members
    return json_util.object_hook(members, _OPTIONS)


def _fraction(text: str, may_round: bool) -> float | Decimal128:
    if fits_double(text):
        return float(text)
    try:
        return Decimal128(text)
    except ArithmeticError:
        if may_round:
            return float(text)
        raise ValueError(
            "a number has more than the 34 digits that MongoDB holds; "
            "set typeConversionSettings.allowDataTruncation to store the nearest double"
        ) from None


_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_strict).encode
_DECODERS = {
    (may_round, hook): json.JSONDecoder(object_hook=hook, parse_float=partial(_fraction, may_round=may_round))
    for may_round in (False, True)
    for hook in (None, _typed)
}


def to_json(value: Any) -> str:
    try:
        return _encode(value)
    except ValueError:
        return _encode(_finite(value))


def from_json(text: str, may_round: bool = True) -> Document:
    """Raises ValueError for anything but one well-formed document.

    A fraction that a double would change becomes a Decimal128. One too long even for that needs `may_round`.
    """
    try:
        document = _DECODERS[may_round, _typed if '"$' in text or "\\u0024" in text else None].decode(text)
    except (BSONError, TypeError, LookupError, ArithmeticError, RecursionError) as error:
        raise ValueError(str(error) or "a value does not fit its type") from None
    if not isinstance(document, dict):
        raise ValueError("it is not a document")
    return document


def parse_setting(written: str | Document, name: str) -> Document:
    """A filter, projection or order, in either notation."""
    text = written if isinstance(written, str) else json.dumps(written)
    try:
        return from_json(_SHELL.sub(_as_json, text.strip() or "{}"))
    except (ValueError, TypeError) as error:
        raise ActivityError(f"{name} is not a MongoDB document ({error}): {text[:200]}") from None


def _as_json(found: re.Match[str]) -> str:
    if text := found["string"]:
        if text[0] == '"':
            return text
        return '"' + re.sub(r'\\.|"', lambda part: {"\\'": "'", '"': '\\"'}.get(part[0], part[0]), text[1:-1]) + '"'
    if found["pattern"]:
        return json.dumps({"$regex": found["pattern"], "$options": found["flags"]})
    if function := found["function"]:
        if function not in _CONSTRUCTORS:
            raise ValueError(f"{function}() is not one of {', '.join(_CONSTRUCTORS)}")
        return json.dumps(_CONSTRUCTORS[function](*json.loads(f"[{_SHELL.sub(_as_json, found['arguments'])}]")))
    return f'"{found["word"]}":' if found["colon"] else found[0]
