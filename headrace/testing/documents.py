"""YAML as plain data. It builds no objects and guesses no types: `no`, `007` and `2024-01-31` stay text."""

import re
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml

from shared.errors import UsageError, did_you_mean
from shared.expressions.values import map_scalars

MOST_BYTES = 1024 * 1024
MOST_VALUES = 500_000  # once aliases are expanded
DEEPEST = 60
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_NUMBER = re.compile(r"(0|-?[1-9][0-9]{0,37})|-?(?:0|[1-9][0-9]{0,37})\.[0-9]{1,38}")
_TYPE_WORDS = {"str": "text", "object": "a mapping", "array": "a list", "int": "a whole number", "decimal": "a number"}
S = TypeVar("S", bound="Section")


class Mapping(dict[str, Any]):
    """A YAML mapping that remembers where each key and its value were written."""

    def __init__(self) -> None:
        self.nodes: dict[str, tuple[yaml.Node, yaml.Node]] = {}

    def line(self, key: str) -> int:
        return self.nodes[key][0].start_mark.line + 1

    def merged(self, other: "Mapping") -> "Mapping":
        both = Mapping()
        both.update(self | other)
        both.nodes = self.nodes | other.nodes
        return both


class Section(msgspec.Struct, kw_only=True):
    """A part of a case, with fixed keys."""


def read_documents(file: Path) -> list[Any]:
    with open(file, "rb") as stream:
        return parse_documents(stream.read(MOST_BYTES + 1))


def parse_documents(data: bytes) -> list[Any]:
    """Numbers with a fraction come as Decimal, so that `1.10` can still be turned into the text '1.10'."""
    if len(data) > MOST_BYTES:
        raise UsageError(f"A case file may have at most {MOST_BYTES >> 20} MB. Keep data in files, and use `from`.")
    builder = _Builder()
    try:
        return [builder.build(node, 0) for node in yaml.compose_all(data, _Loader)]
    except yaml.MarkedYAMLError as error:
        line = f"Line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise UsageError(f"{line}this is not valid YAML: {error.problem}.") from None
    except yaml.YAMLError as error:
        reason = str(error).partition("\n")[0]
        raise UsageError(f"This is not text that YAML allows ({reason}). Save it as UTF-8.") from None


def section(model: type[S], data: Any, where: str) -> S:
    """Refuses unknown keys and values of the wrong type."""
    known = model.__struct_encode_fields__
    if not isinstance(data, dict):
        raise UsageError(f"{where} must be a mapping with any of: {', '.join(known)}.")

    def wrong(key: str, message: str) -> UsageError:
        return UsageError(f"Line {data.line(key)}: {message}" if isinstance(data, Mapping) else message)

    values = {}
    fields = {field.encode_name: field for field in msgspec.structs.fields(model)}
    for key, value in data.items():
        if key not in known:
            raise wrong(key, f"{where} has no key '{key}'.{did_you_mean(key, known) or ' Use: ' + ', '.join(known)}")
        if value is None and fields[key].type is not Any:
            raise wrong(key, f"'{key}' in {where} has no value.")
        try:
            values[fields[key].name] = msgspec.convert(value, fields[key].type)
        except msgspec.ValidationError as error:
            reason = re.sub(r"`([\w |]+)`", lambda found: _in_words(found[1]), str(error).partition(" - at")[0])
            raise wrong(key, f"'{key}' in {where}: {reason}.") from None
    return model(**values)


def plain(value: Any) -> Any:
    """The value as ordinary JSON data, with floats for decimals."""
    return map_scalars(value, lambda each: float(each) if isinstance(each, Decimal) else each)


def as_written(value: Any) -> Any:
    """A number or a boolean as text. Anything else is left as it is."""
    if isinstance(value, bool):
        return str(value).lower()
    return f"{Decimal(value):f}" if isinstance(value, int | Decimal) else value


def unquoted(text: str) -> Any:
    """What a value means when it is written without quotes."""
    if number := _NUMBER.fullmatch(text):
        return int(text) if number[1] else Decimal(text)
    return _WORDS.get(text.lower(), text)


def _in_words(types: str) -> str:
    return " or ".join(_TYPE_WORDS.get(name, name) for name in types.split(" | "))


class _Loader(yaml.BaseLoader):
    depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        if tag := getattr(event, "tag", None):
            raise UsageError(f"Line {event.start_mark.line + 1}: tags such as {tag} are not used. Quote text instead.")
        self.depth += 1
        _check_depth(self.depth)
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


def _check_depth(depth: int) -> None:
    if depth > DEEPEST:
        raise UsageError(f"Values may nest at most {DEEPEST} deep, and an alias may not hold itself.")


class _Builder:
    def __init__(self) -> None:
        self._values = 0
        self._characters = 0

    def build(self, node: yaml.Node, depth: int) -> Any:
        self._values += 1
        self._characters += len(node.value)
        _check_depth(depth)
        if self._values > MOST_VALUES or self._characters > 64 * MOST_BYTES:
            raise UsageError(f"Its aliases expand to more than the limit of {MOST_VALUES:,} values or 64 MB.")
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, depth + 1) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, depth + 1)
        text: str = node.value
        if re.search("[\ud800-\udfff]", text):
            raise UsageError(f"Line {node.start_mark.line + 1}: write the character itself, not its surrogates.")
        return text if getattr(node, "style", None) else unquoted(text)

    def _mapping(self, node: yaml.MappingNode, depth: int) -> Mapping:
        inherited, own = Mapping(), Mapping()
        for key, item in node.value:
            line, value = key.start_mark.line + 1, self.build(item, depth)
            if not isinstance(key, yaml.ScalarNode):
                raise UsageError(f"Line {line}: a key must be text. Quote a value that starts with a brace.")
            if key.value == "<<" and not key.style:
                for base in value if isinstance(value, list) else [value]:
                    if not isinstance(base, Mapping):
                        raise UsageError(f"Line {line}: only a mapping can be merged with <<.")
                    inherited = base.merged(inherited)
            elif key.value in own:
                raise UsageError(f"Line {line}: '{key.value}' is given twice. Line {own.line(key.value)} has it too.")
            else:
                own[key.value], own.nodes[key.value] = value, (key, item)
        return inherited.merged(own) if inherited else own
