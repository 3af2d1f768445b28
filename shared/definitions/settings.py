"""Typed models of ADF's JSON. One model serves both `validate` and the run, so the two cannot disagree.

A key that a model neither declares nor accepts is an unsupported setting, unless ADF ignores it too.
Fields may be `str`, `int`, `float`, `bool`, `timedelta` (`[d.]hh:mm:ss`), `datetime` (aware), `Literal` strings, `Any`,
other models, and lists, dicts and unions of those. As in ADF, keys and literals ignore case, `"true"` and `"5"`
convert, and null or (for anything but text) an empty string means the default.
"""

import re
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from functools import cache
from types import NoneType, UnionType
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar, Union, get_args, get_origin

import msgspec

from shared.clock import assume_utc
from shared.definitions.adf_keys import is_ignored_by_adf
from shared.errors import UsageError, did_you_mean
from shared.expressions import Scope, is_expression, is_wrapper, lookup, resolve, to_text

Json = dict[str, Any]


class Settings(msgspec.Struct, rename="camel"):
    # Keys to ignore, because they cannot change a result. Subclasses add to their parents' keys.
    accepted: ClassVar[tuple[str, ...]] = ()
    # Keys that are not implemented, each with its error message. This overrides an inherited field of that name.
    refused: ClassVar[dict[str, str]] = {}


class Finding(NamedTuple):
    path: str
    message: str
    # For a key that ADF ignores: the warning to give in place of the error.
    warning: str = ""

    def __str__(self) -> str:
        return f"{self.path}: {self.message}" if self.path else self.message


S = TypeVar("S", bound=Settings)


def read(model: type[S], data: Any, path: str = "") -> S:
    """Builds a model from JSON whose expressions have been evaluated."""
    reader = _Reader(validating=False)
    result: S = reader.convert(model, data, path)
    if reader.findings:
        raise UsageError(" ".join(map(str, reader.findings)))
    return result


def check(model: type[Settings], data: Any, path: str = "") -> list[Finding]:
    """Everything wrong with JSON as it was written. Values known only at run time pass."""
    reader = _Reader(validating=True)
    reader.convert(model, data, path)
    return reader.findings


def check_model(model: Any) -> None:
    """Raises TypeError unless the model has only fields that `read` can fill."""
    if not (isinstance(model, type) and issubclass(model, Settings)):
        raise TypeError(f"{model!r} must be a subclass of Settings")
    kinds, seen = [model], {Any, NoneType, *_SCALARS}
    for kind in kinds:
        if kind in seen or get_origin(kind) is Literal:
            continue
        seen.add(kind)
        if get_origin(kind) in (Union, UnionType, list, dict):
            kinds += get_args(kind)
        elif isinstance(kind, type) and issubclass(kind, Settings):
            kinds += [field.type for field in msgspec.structs.fields(kind)]
        else:
            raise TypeError(f"a field of {model.__name__} has the type {kind!r}, which settings cannot have")


def is_secret(value: Any) -> bool:
    return isinstance(value, dict) and value.get("type") in ("SecureString", "AzureKeyVaultSecret")


def secrets_in(value: Any) -> Iterator[Json]:
    if is_secret(value):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from secrets_in(item)


def literal(value: Any) -> Any:
    """The value as written, without an `Expression` wrapper; None if it is known only at run time."""
    if is_expression(value) or is_secret(value):
        return None
    return resolve(value, Scope()) if is_wrapper(value) else value


def at(data: Any, *keys: str) -> Any:
    """The value at this path of keys, ignoring case. None if the path does not exist."""
    for key in keys:
        data = data.get(lookup(data, key)) if isinstance(data, dict) else None
    return data


_SPAN = re.compile(r"(-)?(?:(\d{1,6})[.:])?(\d{1,6}):(\d{1,2}):(\d{1,2}(?:\.\d+)?)")


def parse_timespan(text: str) -> timedelta:
    found = _SPAN.fullmatch(text.strip())
    if not found:
        raise ValueError(text)
    sign, days, hours, minutes, seconds = found.groups()
    span = timedelta(days=int(days or 0), hours=int(hours), minutes=int(minutes), seconds=float(seconds))
    return -span if sign else span


def parse_time(text: str) -> datetime:
    """ISO 8601, or as .NET's invariant culture writes it."""
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        from dateutil.parser import parse

        return parse(text, default=datetime(1, 1, 1))


def parse_instant(text: str) -> datetime:
    """Like `parse_time`, and in UTC unless the text has a zone."""
    return assume_utc(parse_time(text))


def _text(value: Any) -> str:
    if isinstance(value, dict | list):
        raise ValueError(value)
    return value if isinstance(value, str) else to_text(value)


def _boolean(value: Any) -> bool:
    return {"true": True, "false": False}[str(value).lower()]


def _integer(value: Any) -> int:
    return int(_text(value))


_SCALARS: dict[Any, tuple[Callable[[Any], Any], str]] = {
    str: (_text, "text"),
    bool: (_boolean, "true or false"),
    int: (_integer, "a whole number"),
    float: (lambda value: float(_text(value)), "a number"),
    timedelta: (lambda value: parse_timespan(_text(value)), "a time span such as 0.12:00:00"),
    datetime: (parse_instant, "a time such as 2024-01-31T00:00:00Z"),
}


class _ModelKeys(NamedTuple):
    fields: dict[str, msgspec.structs.FieldInfo]
    required: list[msgspec.structs.FieldInfo]
    accepted: set[str]
    refused: dict[str, str]


@cache
def _keys_of(model: type[Settings]) -> _ModelKeys:
    parents = [parent for parent in model.__mro__ if issubclass(parent, Settings)]
    refused = {key.lower(): why for parent in parents for key, why in parent.refused.items()}
    fields = [field for field in msgspec.structs.fields(model) if field.encode_name.lower() not in refused]
    return _ModelKeys(
        {field.encode_name.lower(): field for field in fields},
        [field for field in fields if field.required],
        {key.lower() for parent in parents for key in parent.accepted},
        refused,
    )


def fields_of(model: type[Settings]) -> list[msgspec.structs.FieldInfo]:
    """The settings that are implemented."""
    return list(_keys_of(model).fields.values())


def _container(kind: Any) -> type | None:
    """The JSON container that a declared type is written as."""
    origin = get_origin(kind) or kind
    if origin is list:
        return list
    return dict if origin is dict or (isinstance(origin, type) and issubclass(origin, Settings)) else None


class _TypeParts(NamedTuple):
    """A declared type, taken apart."""

    kind: Any
    origin: Any
    arguments: tuple[Any, ...]
    container: type[Any] | None


# Cached by id(), because `int | str` equals `str | int`, and here the order matters.
_type_parts: dict[int, _TypeParts] = {}


def _parts_of(kind: Any) -> _TypeParts:
    known = _type_parts.get(id(kind))
    return known or _type_parts.setdefault(
        id(kind), _TypeParts(kind, get_origin(kind), get_args(kind), _container(kind))
    )


def _option_for(union: tuple[Any, ...], written: type) -> Any:
    """The member of a union as which to read a value of this Python type."""
    options = [option for option in union if option is not NoneType]
    if len(options) == 1:
        return options[0]
    container = written if issubclass(written, dict | list) else None
    fitting = [option for option in options if _parts_of(option).container is container] or options
    return written if written in fitting else fitting[0]


def _takes_text(kind: Any) -> bool:
    return kind in (str, Any) or (get_origin(kind) in (Union, UnionType) and any(map(_takes_text, get_args(kind))))


class _Reader:
    def __init__(self, validating: bool) -> None:
        self.validating = validating
        self.findings: list[Finding] = []

    def convert(self, kind: Any, value: Any, path: str) -> Any:
        if kind is Any:
            return value
        if self.validating and (isinstance(value, str) or is_wrapper(value) or is_secret(value)):
            if is_expression(value) or is_secret(value):
                return None
            value = literal(value)
        if type(value) is kind and kind in (str, bool, int):
            return value
        _, origin, arguments, container = _parts_of(kind)
        if origin in (Union, UnionType):
            if value is None and NoneType in arguments:
                return None
            return self.convert(_option_for(arguments, type(value)), value, path)
        if origin is Literal:
            for option in arguments:
                if str(option).lower() == str(value).lower():
                    return option
            choices = ", ".join(map(str, arguments))
            return self._report(path, f"{_describe(value)} is not supported; use one of: {choices}.")
        if container is None:
            parse, expected = _SCALARS[kind]
            try:
                return parse(value)
            except (ValueError, KeyError, TypeError, OverflowError):
                return self._report(path, f"expected {expected}, got {_describe(value)}.")
        if not isinstance(value, container):
            expected = "an array" if container is list else "an object"
            return self._report(path, f"expected {expected}, got {_describe(value)}.")
        if origin is list:
            return [self.convert(arguments[0], item, f"{path}[{index}]") for index, item in enumerate(value)]
        if origin is dict:
            return {key: self.convert(arguments[1], item, _child_path(path, key)) for key, item in value.items()}
        return self._model(kind, value, path)

    def _model(self, model: type[Settings], data: Json, path: str) -> Any:
        keys, values, before = _keys_of(model), {}, len(self.findings)
        for key, value in data.items():
            field = keys.fields.get(key.lower())
            if field is not None and field.type is type(value):
                values[field.name] = value  # text, a number or a Boolean that needs no conversion
                continue
            if self.validating and is_wrapper(value) and not is_expression(value):
                value = literal(value)
            if field is not None:
                if value is not None and (value != "" or _takes_text(field.type)):
                    values[field.name] = self.convert(field.type, value, _child_path(path, key))
            elif key.lower() not in keys.accepted and value not in (None, "", [], {}):
                self._unknown(model, key, _child_path(path, key))
        for field in keys.required:
            if field.name not in values:
                self._report(_child_path(path, field.encode_name), "a value is required.")
        return None if self.validating or len(self.findings) > before else model(**values)

    def _unknown(self, model: type[Settings], key: str, path: str) -> None:
        keys = _keys_of(model)
        refusal = keys.refused.get(key.lower())
        is_ignored = not refusal and is_ignored_by_adf(model, key)
        if self.validating or not is_ignored:
            hint = did_you_mean(key, (field.encode_name for field in keys.fields.values()))
            warning = f"this is no setting of ADF here, so it is ignored.{hint}" if is_ignored else ""
            self.findings.append(Finding(path, refusal or f"this setting is not supported.{hint}", warning))

    def _report(self, path: str, message: str) -> Any:
        self.findings.append(Finding(path, message))


def _child_path(path: str, key: str) -> str:
    return f"{path}.{key}" if path else key


def _describe(value: Any) -> str:
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "an array"
    return "null" if value is None else f"'{to_text(value)[:80]}'"
