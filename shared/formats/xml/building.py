"""Builds JSON from XML, as ADF does: `@name` is an attribute, and `_value_` an element's text."""

import re
from typing import Any, NamedTuple
from xml.parsers import expat

import msgspec

from shared.errors import ActivityError
from shared.formats import Format
from shared.formats.json.splitting import MAX_DEPTH
from shared.formats.json.values import XML_TEXT, encode

# For detectDataType. Only values that JSON writes back unchanged get a type, so `007` stays text.
# RE2 reads the pattern too.
TYPED = re.compile(r"true|false|0|-?[1-9][0-9]{0,30}|-?(?:0|[1-9][0-9]{0,30})\.[0-9]+")
_REPEATS = 32  # after which an element is expected to go on repeating
_SCHEMA_INSTANCE = "http://www.w3.org/2001/XMLSchema-instance"


class Template(NamedTuple):
    """The JSON of the elements of one form: texts, and between them the element's values with these numbers."""

    texts: list[str]
    order: list[int]


def _is_nil(attribute: str) -> bool:
    return attribute == "xsi:nil" or attribute.startswith(f"{_SCHEMA_INSTANCE}\nnil\n")


class Builder:
    def __init__(self, format: Format, name: str) -> None:
        self.format, self.name, self.null, self.settings = format, name, format.dataset.null_value, format.reading
        # The members of each element that has started and not ended, and where its text starts in `pieces`.
        self.open: list[tuple[dict[str, Any], int]] = [({}, 0)]
        self.pieces: list[str] = []
        self.nil_depth = 0  # of the open element that says xsi:nil
        # The rest is for converting runs of elements. `repeated` has a key and a tag as written, by depth.
        self.repeated: dict[int, tuple[str, str]] = {}
        self.namespaces: list[tuple[str | None, str | None]] = []  # each prefix in scope, with its URI
        self.templates: dict[str, Template] = {}
        self.is_plain = True  # whether the text is UTF-8, and has no DTD that could add attributes
        encoding = "utf-8" if format.dataset.encoding_name else None
        self.parser = parser = expat.ParserCreate(encoding, "\n" if self.settings.namespaces else None)
        parser.namespace_prefixes = parser.buffer_text = True
        parser.EntityDeclHandler = parser.SkippedEntityHandler = self._refuse_entity
        parser.XmlDeclHandler, parser.StartDoctypeDeclHandler = self._note_encoding, self._note_doctype
        self._listen(True)

    def _listen(self, is_on: bool) -> None:
        handlers = {
            "StartElement": self._start,
            "EndElement": self._end,
            "CharacterData": self.pieces.append,
            "StartNamespaceDecl": lambda *declared: self.namespaces.append(declared),
            "EndNamespaceDecl": lambda _: self.namespaces.pop(),
        }
        for event, handler in handlers.items():
            setattr(self.parser, f"{event}Handler", handler if is_on else None)

    def add_run(self, run: bytes, key: str, json: bytes, between: str) -> None:
        """Only checks these further siblings, whose JSON and the text between which are known."""
        self._listen(False)
        self.parser.Parse(run)
        self._listen(True)
        self.open[-1][0][key].append(msgspec.Raw(json))
        self.pieces.append(between)

    def _note_encoding(self, _: str, encoding: str | None, __: int) -> None:
        self.is_plain = bool(self.format.dataset.encoding_name) or (encoding or "utf-8").lower() == "utf-8"

    def _note_doctype(self, *_: Any) -> None:
        self.is_plain = False

    def error(self, why: str) -> ActivityError:
        return ActivityError(f"File '{self.name}', line {self.parser.CurrentLineNumber}: {why}.")

    def _refuse_entity(self, name: str, *_: Any) -> None:
        raise self.error(f"it has an entity of its own, '{name}'; such entities are never expanded")

    def _start(self, _: str, attributes: dict[str, str]) -> None:
        if len(self.open) > MAX_DEPTH // 2:
            raise self.error(f"elements are nested deeper than the limit of {MAX_DEPTH // 2} levels")
        if attributes and (nil := next(filter(_is_nil, attributes), None)):
            # Only an empty element may be nil. Its other attributes stay, but not the declaration of `xsi`.
            if attributes.pop(nil).strip() in ("true", "1"):
                self.nil_depth = len(self.open)
            attributes = {key: text for key, text in attributes.items() if text != _SCHEMA_INSTANCE}
        members = attributes and {self._key(key, "@"): self._value(text) for key, text in attributes.items()}
        self.open.append((members, len(self.pieces)))

    def _end(self, tag: str) -> None:
        if self.repeated.pop(len(self.open), None):
            self.templates.clear()  # Another parent may have other namespaces.
        members, start = self.open.pop()
        text = "".join(self.pieces[start:])
        del self.pieces[start:]
        if members and text.strip():
            members[XML_TEXT] = self._value(text)
        # Encoded as JSON at once, a finished element takes a fifth of the memory.
        value = msgspec.Raw(encode(members)) if members else self._value(text)
        if self.nil_depth == len(self.open):
            self.nil_depth, value = 0, value if members or text.strip() else None
        siblings, key = self.open[-1][0], self._key(tag) if "\n" in tag else tag
        if key not in siblings:
            siblings[key] = value
        elif isinstance(siblings[key], list):
            siblings[key].append(value)
            if len(siblings[key]) == _REPEATS:
                self.repeated[len(self.open)] = key, ":".join(tag.split("\n")[:0:-1]) or tag
        else:
            siblings[key] = [siblings[key], value]

    def _key(self, name: str, sign: str = "") -> str:
        if "\n" not in name:
            return sign + name
        uri, local, *written = name.split("\n")
        prefix = self.settings.namespace_prefixes.get(uri, written[0] if written else "")
        return f"{prefix}:{sign}{local}" if prefix else sign + local

    def _value(self, text: str) -> Any:
        if text == self.null:
            return None
        return msgspec.Raw(text) if self.settings.detect_data_type and TYPED.fullmatch(text) else text
