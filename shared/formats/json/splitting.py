"""Splits JSON text (one object, an array or JSON Lines) into its objects, in bounded memory."""

import re
from collections.abc import Iterator

import msgspec
import pyarrow as pa

from shared.errors import ActivityError
from shared.formats.encodings import as_array, check_utf8, count_byte

MAX_DOCUMENT_BYTES = 256 << 20
MAX_DEPTH = 200

_SEQUENCE = msgspec.json.Decoder(msgspec.Raw)
_ARRAY = msgspec.json.Decoder(list[msgspec.Raw])
_encode_lines = msgspec.json.Encoder().encode_lines
_TO_NEXT_BRACE = re.compile(rb'(?:[^"{}]++|"(?:[^"\\]++|\\.)*+")*+(?:(\{)|\})', re.DOTALL)
_ALL_BUT_QUOTES_AND_BRACKETS = bytes(byte for byte in range(256) if byte not in b'"[]{}')
_BRACES_TO_BRACKETS = bytes.maketrans(b"{}", b"[]")
_BRACES_TO_LOOK_BACK = 2000
_LARGE, _MANY = 1 << 16, 1000  # bytes and objects, from which Arrow is quicker


class _Object(msgspec.Struct, gc=False):
    """Decoding to this checks the syntax of an object and keeps nothing."""


_OBJECTS = msgspec.json.Decoder(_Object)


def split(blocks: Iterator[bytes], name: str) -> Iterator[tuple[pa.Array, int | None]]:
    """Yields arrays of objects as one-line JSON, each with its first line number if the file has an object per line."""
    text, line, retry_size = b"", 1, 0
    in_array: bool | None = None
    block = next(blocks, None)
    while block is not None:
        pieces, size = [text], len(text)
        while block is not None and (size < retry_size or len(pieces) == 1):
            pieces.append(block)
            size, block = size + len(block), next(blocks, None)
        text = b"".join(pieces)
        del pieces
        if in_array is None and text.strip():
            in_array = text.lstrip().startswith(b"[")
        if not in_array and (found := _json_lines(text)):
            yield found[0], line
            text, line = text[found[1] :], line + len(found[0])
            if block is not None:
                continue
        if block is None:
            objects, cut = _decode(text, bool(in_array), name, line), len(text)
        else:
            objects, cut = _whole_objects(text, bool(in_array), name, line)
        piece, text = text[:cut], text[cut:]
        if max(len(text), len(piece) if len(objects) == 1 else 0) > MAX_DOCUMENT_BYTES:
            raise ActivityError(
                f"File '{name}', line {line}: one JSON object is larger than the limit of "
                f"{MAX_DOCUMENT_BYTES >> 20} MiB. Arrays and JSON Lines of smaller objects may be any size."
            )
        # Wait for twice as much text before trying again, so that the time for one huge object stays linear.
        retry_size = min(2 * len(text), MAX_DOCUMENT_BYTES)
        if objects:
            check_utf8(piece, name, line)
            lines = count_byte(piece, b"\n")
            if in_array and len(objects) > _MANY and (documents := _one_line_objects(objects)) is not None:
                yield documents, None
                text, line = b"[" + text[1:], line + lines
                continue
            texts = _require_objects(objects, piece, name, line)
            by_line = not in_array and piece.startswith(b"{") and lines + (not piece.endswith(b"\n")) == len(texts)
            del objects, piece  # Free each copy of a huge object before the next is made.
            if max(map(len, texts)) > 2 * MAX_DEPTH and any(map(_is_too_deep, texts)):
                raise _too_deep(name, line)
            if lines and b"\n" in b"".join(texts):
                texts, by_line = [msgspec.json.format(text, indent=-1) for text in texts], False
            documents = pa.array(texts, pa.binary()).view(pa.string())
            del texts
            yield documents, line if by_line else None
            line += lines
            if in_array:
                text = b"[" + text[1:]


def _json_lines(text: bytes) -> tuple[pa.Array, int] | None:
    """Fast path: the complete lines of a large text and the offset after them, if each is one valid object."""
    end = text.rfind(b"\n")
    if end < _LARGE or not text.startswith(b"{") or not text.startswith(b"{", text.find(b"\n") + 1):
        return None
    import pyarrow.compute as pc

    ending = b"\r\n" if text[end - 1 : end] == b"\r" else b"\n"
    body = memoryview(text)[: end + 1 - len(ending)]
    whole = as_array(body, pa.string())
    try:
        whole.validate(full=True)
        count = len(_OBJECTS.decode_lines(body))
    except (pa.ArrowInvalid, msgspec.DecodeError, RecursionError, UnicodeDecodeError):
        return None
    lines = pc.split_pattern(whole, ending).flatten()
    braced = pc.all(pc.and_(pc.starts_with(lines, "{"), pc.ends_with(lines, "}"))).as_py()
    if not braced or count != len(lines) or (ending != b"\n" and text.count(b"\n") != count):
        return None
    return None if _any_too_deep(lines) else (lines, end + 1)


def _one_line_objects(values: list[msgspec.Raw]) -> pa.Array | None:
    """Fast path: the values of an array, if each is an object on one line."""
    if b"\n" in bytes(values[0]):
        return None
    import pyarrow.compute as pc

    lines = pc.split_pattern(as_array(_encode_lines(values), pa.string()), "\n").flatten()[:-1]
    are_objects = len(lines) == len(values) == pc.starts_with(lines, "{").true_count
    return lines if are_objects and not _any_too_deep(lines) else None


def _any_too_deep(lines: pa.Array) -> bool:
    import pyarrow.compute as pc

    long = lines.filter(pc.greater(pc.binary_length(lines), 2 * MAX_DEPTH))
    return any(map(_is_too_deep, long.view(pa.binary()).to_pylist()))


def _whole_objects(text: bytes, in_array: bool, name: str, line: int) -> tuple[list[msgspec.Raw], int]:
    """The complete objects at the start of the text, and the offset after them. In an array, that is at a comma."""
    if _first_is_unfinished(text, in_array):
        return [], 0
    closing = b"]" if in_array else b""
    cut = _cut_after(text, _likely_end(text, in_array), in_array)
    if cut > len(text) // 2:
        try:
            return (_ARRAY.decode if in_array else _SEQUENCE.decode_lines)(text[:cut] + closing), cut
        except (msgspec.DecodeError, RecursionError):
            pass
    depth = at = cut = 0
    while brace := _TO_NEXT_BRACE.match(text, at):
        depth, at = depth + (1 if brace[1] else -1), brace.end()
        if depth > MAX_DEPTH:
            raise _too_deep(name, line + text.count(b"\n", 0, at))
        if depth <= 0:
            cut = _cut_after(text, at, in_array) or cut
    return (_decode(text[:cut] + closing, in_array, name, line) if cut else []), cut


def _first_is_unfinished(text: bytes, in_array: bool) -> bool:
    """A quick check that avoids scanning a huge, incomplete object brace by brace in Python."""
    try:
        # Stop at a brace, since a number that is cut off would be reported as malformed, not as truncated.
        _SEQUENCE.decode(memoryview(text)[text.find(b"[") + 1 if in_array else 0 : text.rfind(b"}") + 1])
    except (msgspec.DecodeError, RecursionError) as error:
        return "truncated" in str(error)
    return False


def _cut_after(text: bytes, end: int, in_array: bool) -> int:
    following = re.compile(rb"\s*+(?=,\s*+\{)" if in_array else rb"\s*+(?=\S)").match(text, end)
    return following.end() if following and end else 0


def _likely_end(text: bytes, in_array: bool) -> int:
    """Guesses where one of the last top-level objects ends. A brace inside a string can make the guess wrong."""
    if not in_array and (found := text.rfind(b"}\n{")) > 0:
        return found + 1
    depth, opening, closing = count_byte(text, b"{") - count_byte(text, b"}"), text.rfind(b"{"), text.rfind(b"}")
    for _ in range(_BRACES_TO_LOOK_BACK):
        if opening > closing:
            depth, opening = depth - 1, text.rfind(b"{", 0, opening)
        elif closing < 0 or (depth == 0 and _cut_after(text, closing + 1, in_array)):
            return closing + 1
        else:
            depth, closing = depth + 1, text.rfind(b"}", 0, closing)
    return 0


def _decode(text: bytes, in_array: bool, name: str, line: int) -> list[msgspec.Raw]:
    try:
        return _ARRAY.decode(text) if in_array else _SEQUENCE.decode_lines(text)
    except RecursionError:
        raise _too_deep(name, line) from None
    except msgspec.DecodeError as error:
        check_utf8(text, name, line)
        reason, _, offset = str(error).removeprefix("JSON is malformed: ").partition(" (byte ")
        at = int(offset.rstrip(")")) if offset else len(text.rstrip())
        near = text[max(at - 30, text.rfind(b"\n", 0, at) + 1) : at + 30].decode(errors="ignore").partition("\n")[0]
        line += text.count(b"\n", 0, at)
        raise ActivityError(
            f"File '{name}', line {line}: not valid JSON ({reason}) near {near!r}.", "JsonInvalidDataFormat"
        ) from None


def _require_objects(objects: list[msgspec.Raw], piece: bytes, name: str, line: int) -> list[bytes]:
    texts = list(map(bytes, objects))
    if not (min(texts)[:1] == max(texts)[:1] == b"{"):
        index = next(index for index, text in enumerate(texts) if not text.startswith(b"{"))
        at = 0
        for text in texts[: index + 1]:
            at = piece.find(text, at) + len(text)
        line += piece.count(b"\n", 0, at)
        raise ActivityError(
            f"File '{name}', line {line}: expected a JSON object, found `{texts[index][:60].decode(errors='ignore')}`. "
            "A file holds objects, one after another or in one array.",
            "JsonInvalidDataFormat",
        )
    return texts


def _is_too_deep(text: bytes) -> bool:
    if text.count(b"{") + text.count(b"[") <= MAX_DEPTH:
        return False
    if b"\\" in text:
        text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    skeleton = text.translate(_BRACES_TO_BRACKETS, _ALL_BUT_QUOTES_AND_BRACKETS)
    # Keep the brackets outside strings. Removing adjacent quotes first is faster, and gives the same result.
    brackets = b"".join(skeleton.replace(b'""', b"").split(b'"')[::2])
    for _ in range(MAX_DEPTH):
        brackets = brackets.replace(b"[]", b"")
    return bool(brackets)


def _too_deep(name: str, line: int) -> ActivityError:
    return ActivityError(
        f"File '{name}', from line {line}: JSON is nested deeper than the limit of {MAX_DEPTH} levels."
    )
