"""Hashes, encodings, escapes and generated values."""

import codecs
import hashlib
import html
import json
import re
import zlib
from collections.abc import Callable
from functools import partial
from html.entities import codepoint2name
from typing import Any
from unicodedata import normalize

from shared import duck
from shared.dataflows import syntax as tree
from shared.dataflows import types
from shared.dataflows.casts import convert
from shared.dataflows.function_table import function, template
from shared.dataflows.scope import Scope
from shared.dataflows.types import BINARY, BOOLEAN, DATE, DOUBLE, INTEGER, LONG, STRING, TIMESTAMP, FlowError
from shared.dataflows.values import AGGREGATED, Value, fill, literal

HASHES = ("md5", "sha1", "sha2", "crc32", "blake2b", "blake2bbinary")
_WIDTHS = {"byte": 1, "short": 2, "integer": 4, "long": 8, "float": 4, "double": 8}
_UNSIGNED = {1: "UTINYINT", 2: "USMALLINT", 4: "UINTEGER", 8: "UBIGINT"}


def _bytes(value: Value) -> Value:
    """Numbers are little-endian, a boolean is one byte and a date counts days, as Microsoft's sample digests show."""
    if value.type == BOOLEAN:
        value = convert(value, types.BYTE)
    elif value.type == DATE:
        value = fill("CAST({0} - DATE '1970-01-01' AS INTEGER)", INTEGER, value)
    elif value.type == TIMESTAMP:
        value = fill("epoch_us({0})", LONG, value)
    width = _WIDTHS.get(value.type.kind)
    if width is None:
        return value if value.type == BINARY else convert(convert(value, STRING), BINARY)
    unsigned = _UNSIGNED[width]
    bits = f"CAST(CAST(CAST({{0}} AS {value.type.sql}) AS BIT) AS {unsigned})"
    moved = (f"((a >> {8 * place}) & 255) * {256 ** (width - 1 - place)}::{unsigned}" for place in range(width))
    backwards = f"list_transform([{bits}], lambda a: CAST({' | '.join(moved)} AS {unsigned}))[1]"
    return fill(f"CAST(CAST({backwards} AS BIT) AS BLOB)", BINARY, value)


def is_untyped(node: tree.Node) -> bool:
    """What is looked up by name is hashed as text, so that a text file's row matches a table's."""
    return isinstance(node, tree.Call) and node.name.lower() in ("byname", "bynames", "byposition")


def _hash_input(scope: Scope, nodes: tuple[tree.Node, ...]) -> Value:
    """What is hashed: the bytes of each value that is not null, end to end."""
    parts = []
    for node in nodes:
        given = scope.value(node)
        for value in (given,) if given.several is None else given.several:
            data = _bytes(convert(value, STRING) if is_untyped(node) else value)
            parts.append(f"coalesce({data.sql}, CAST('' AS BLOB))")
    while len(parts) > 1:  # in pairs, so that a wide row is not copied once for each column
        parts = [f"({' || '.join(parts[start : start + 2])})" for start in range(0, len(parts), 2)]
    return Value(parts[0], BINARY) if parts else literal(b"", BINARY)


function("md5", "e*")(lambda scope, *nodes: fill("md5({0})", STRING, _hash_input(scope, nodes)))
function("sha1", "e*")(lambda scope, *nodes: fill("sha1({0})", STRING, _hash_input(scope, nodes)))
function("crc32", "e*")(lambda scope, *nodes: scope.in_python("crc32()", zlib.crc32, _hash_input(scope, nodes), LONG))


@function("sha2", "ce*")
def sha2(scope: Scope, bits: Any, *nodes: tree.Node) -> Value:
    if bits in (0, 256):
        return fill("sha256({0})", STRING, _hash_input(scope, nodes))
    if bits not in (224, 384, 512):
        raise FlowError("sha2() takes a length of 0, 224, 256, 384 or 512 bits.")
    data = _hash_input(scope, nodes)
    return scope.in_python("sha2()", lambda one: hashlib.new(f"sha{bits}", one).hexdigest(), data, STRING)


@function("blake2bBinary", "ce*")
def blake2b(scope: Scope, bits: Any, *nodes: tree.Node) -> Value:
    if not isinstance(bits, int) or bits not in range(8, 513, 8):
        raise FlowError("blake2b() takes a multiple of 8 bits, from 8 to 512.")
    data = _hash_input(scope, nodes)
    return scope.in_python("blake2b()", lambda one: hashlib.blake2b(one, digest_size=bits // 8).digest(), data, BINARY)


function("blake2b", "ce*")(lambda scope, *given: scope.call("hex", blake2b(scope, *given)))
function("hex", "x")(lambda _, value: fill("lower(hex({0}))", STRING, convert(value, BINARY)))
template("unhex", "s", BINARY, "try(unhex({0}))")


def _charset(name: Any) -> str:
    try:
        "".encode(str(name))
    except (LookupError, ValueError):
        raise FlowError(f"'{name}' is not a known character set.") from None
    return codecs.lookup(name).name


def _extends_ascii(charset: str) -> bool:
    return charset.startswith(("ascii", "iso8859-", "cp125"))


def _is_beyond_ascii(text: Value) -> str:
    return fill("(strlen({0}) <> length({0}))", BOOLEAN, text).sql


@function("encode", "s|c", {1: _charset})
def encode(scope: Scope, text: Value, charset: Any = "UTF-8") -> Value:
    name = _charset(charset)
    if name == "utf-8":
        return convert(text, BINARY)
    # Java's UTF-16 is big-endian.
    mark, name = (codecs.BOM_UTF16_BE, "utf-16-be") if name == "utf-16" else (b"", name)

    def encoded(one: str) -> bytes:
        return mark + one.encode(name, "replace")

    if not _extends_ascii(name):
        return scope.in_python("encode()", encoded, text, BINARY)
    return scope.in_python_where("encode()", _is_beyond_ascii(text), encoded, text, convert(text, BINARY))


@function("decode", "x|c", {1: _charset})
def decode(scope: Scope, data: Value, charset: Any = "UTF-8") -> Value:
    name, data = _charset(charset), convert(data, BINARY)
    if name == "utf-8":
        return convert(data, STRING)
    decoded = partial(bytes.decode, encoding=name, errors="replace")
    if not _extends_ascii(name):
        return scope.in_python("decode()", decoded, data, STRING)
    text = fill("try(decode({0}))", STRING, data)
    return scope.in_python_where("decode()", f"coalesce({_is_beyond_ascii(text)}, true)", decoded, data, text)


@function("toBase64", "x|c", {1: _charset})
def to_base64(scope: Scope, value: Value, charset: Any = "UTF-8") -> Value:
    data = value if value.type == BINARY else encode(scope, convert(value, STRING), charset)
    return fill("to_base64({0})", STRING, data)


@function("fromBase64", "s|c", {1: _charset})
def from_base64(scope: Scope, text: Value, charset: Any = "UTF-8") -> Value:
    padded = "{0} || repeat('=', (4 - length({0}) % 4) % 4)"
    return decode(scope, fill(f"try(from_base64({padded}))", BINARY, text), charset)


@function("normalize", "s")
def decomposed(scope: Scope, text: Value) -> Value:
    return scope.in_python_where("normalize()", _is_beyond_ascii(text), partial(normalize, "NFD"), text, text)


def _backslashed(extra: str, text: str) -> str:
    escaped = re.sub(
        r"\\\\|\\u(....)", lambda one: f"\\u{one[1].upper()}" if one[1] else one[0], json.dumps(text)[1:-1]
    )
    return escaped.translate({ord(character): "\\" + character for character in extra})


def _unbackslashed(text: str) -> str:
    def character(found: re.Match[str]) -> str:
        return str(json.loads(f'"{found[0]}"')) if found[1] is None else found[1]

    return re.sub(r"(?:\\u[0-9a-fA-F]{4})+|\\[bfnrt]|\\(.)", character, text).encode(errors="replace").decode()


def _entities(names: dict[int, str], text: str) -> str:
    return text.translate({code: f"&{name};" for code, name in names.items()})


_ESCAPES: dict[str, tuple[Callable[[str], str], Callable[[str], str]]] = {
    "java": (partial(_backslashed, ""), _unbackslashed),
    "json": (partial(_backslashed, "/"), _unbackslashed),
    "ecmascript": (partial(_backslashed, "/'"), _unbackslashed),
    "xml": (partial(_entities, {34: "quot", 38: "amp", 39: "apos", 60: "lt", 62: "gt"}), html.unescape),
    "html": (partial(_entities, codepoint2name), html.unescape),
}


def _escapes(kind: Any) -> tuple[Callable[[str], str], Callable[[str], str]]:
    if str(kind) not in _ESCAPES:
        raise FlowError(f"'{kind}' is not a format to escape for; use one of: {', '.join(_ESCAPES)}.")
    return _ESCAPES[kind]


@function("escape", "sc", {1: _escapes})
def escape(scope: Scope, text: Value, kind: Any) -> Value:
    is_odd = fill(r"""regexp_matches({0}, '[^ -~]|["&''/<>\\]')""", BOOLEAN, text)
    return scope.in_python_where("escape()", is_odd.sql, _escapes(kind)[0], text, text)


@function("unescape", "sc", {1: _escapes})
def unescape(scope: Scope, text: Value, kind: Any) -> Value:
    is_odd = fill(r"(contains({0}, '\') OR contains({0}, '&'))", BOOLEAN, text)
    return scope.in_python_where("unescape()", is_odd.sql, _escapes(kind)[1], text, text)


def _row_id(scope: Scope) -> str:
    """SQL for a number that is unique to each row."""
    order = scope.streams[0].order if scope.streams else "1"
    return f"{AGGREGATED}min({order})" if scope.grouped else order


def _row_hash(scope: Scope, given_seed: Any = None) -> Value:
    """Hex digits that differ for each row, and are the same whenever the row is computed again."""
    seed = f"{scope.context.seed}:{next(scope.context.call_numbers)}" if given_seed is None else str(given_seed)
    indexes = "".join(f", {value.sql}" for name, value in scope.variables.items() if name.startswith("#index"))
    return Value(f"md5(concat_ws(':', {duck.text(seed)}, {_row_id(scope)}{indexes}))", STRING)


@function("uuid", "")
def uuid(scope: Scope) -> Value:
    variant = "translate(a[17], '01234567cdef', '89ab89ab89ab')"
    parts = f"concat_ws('-', a[:8], a[9:12], '4' || a[14:16], {variant} || a[18:20], a[21:])"
    return fill(f"(list_transform([{{0}}], lambda a: {parts})[1])", STRING, _row_hash(scope))


@function("random", "|c")
def random(scope: Scope, seed: Any = None) -> Value:
    return fill("(CAST('0x' || {0}[:13] AS BIGINT) / 4503599627370496)", DOUBLE, _row_hash(scope, seed))


function("nextSequence", "")(lambda scope: Value(f"CAST({_row_id(scope)} AS BIGINT)", LONG))
function("partitionId", "")(lambda _: literal(0, INTEGER))
