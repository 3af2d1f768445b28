"""Giving declared parameters and variables their typed values."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec

from shared.credentials import MASK, is_credential_name, without_credentials
from shared.definitions.pipeline import Declaration
from shared.definitions.settings import Json
from shared.errors import UsageError, did_you_mean
from shared.expressions import lookup, to_text

_ALIASES = {"boolean": "bool", "integer": "int", "number": "float"}
_JSON_TYPES: dict[str, tuple[type, str]] = {
    "bool": (bool, "true or false"),
    "int": (int, "a whole number"),
    "float": (float, "a number"),
    "array": (list, "a JSON array"),
    "object": (dict, "a JSON object"),
}
TYPES = ("string", "securestring", *_JSON_TYPES, *_ALIASES)


def is_secure(declaration: Declaration) -> bool:
    return declaration.type.lower() == "securestring"


def kind_of(declared: str) -> str:
    """One spelling for each type: string, securestring, bool, int, float, array or object."""
    return _ALIASES.get(declared.lower(), declared.lower())


def type_of_value(value: Any) -> str:
    """The type to declare for a parameter that has this value."""
    return {bool: "bool", int: "int", float: "float", list: "array", dict: "object"}.get(type(value), "string")


def typed(value: Any, declared: str, what: str, name: str = "") -> Any:
    """Converts a value, which may be JSON in text, to a declared type. `what` names it in the error."""
    kind, is_secret = kind_of(declared), False
    if isinstance(value, dict) and value.get("type") == "SecureString":
        value, is_secret = value.get("value"), True
    if value is None:
        return None
    if kind not in _JSON_TYPES:
        return to_text(value)
    expected, description = _JSON_TYPES[kind]
    converted = value
    if isinstance(value, str):
        if not value.strip():
            return None
        with suppress(ValueError, RecursionError):
            converted = int(value) if kind == "int" else msgspec.json.decode(value.lower() if kind == "bool" else value)
    if kind == "float" and type(converted) is int:
        return float(converted)
    if kind == "int" and type(converted) is float and converted.is_integer():
        return int(converted)
    # ADF lets an Object parameter carry an array.
    if type(converted) is not expected and not (kind == "object" and isinstance(converted, list)):
        shown = MASK if is_secret or is_credential_name(name) else to_text(without_credentials(value))[:80]
        raise UsageError(f"{what} is declared as {declared} and needs {description}, not '{shown}'.")
    return converted


def bind(declared: Mapping[str, Declaration], given: Mapping[str, Any], owner: str, *, strict: bool = False) -> Json:
    """Values for every declared parameter; one with no value and no default is null.

    `strict` also refuses names that are not declared, which ADF ignores.
    """
    values = {}
    for name, declaration in declared.items():
        key = lookup(given, name)
        value = declaration.default_value if key is None else given[key]
        values[name] = typed(value, declaration.type, f"Parameter '{name}' of {owner}", name)
    for name in given if strict else ():
        if lookup(declared, name) is None:
            raise UsageError(f"There is no parameter '{name}' in {owner}.{did_you_mean(name, declared)}")
    return values


def left_unset(dataset: Json, given: Mapping[str, Any]) -> list[str]:
    """The parameters that a dataset's `typeProperties` read, and that have neither a value nor a default."""
    used = str(dataset.get("typeProperties")).lower()
    written = dataset.get("parameters")
    return [
        name
        for name, declared in (written.items() if isinstance(written, dict) else ())
        if isinstance(declared, dict)
        and "defaultValue" not in declared
        and lookup(given, name) is None
        and f".{name.lower()}" in used
    ]


def global_value(name: str, entry: Json) -> Any:
    return typed(entry.get("value"), str(entry.get("type", "string")), f"Global parameter '{name}'", name)


def global_values(declared: Mapping[str, Json]) -> Json:
    """Leaves out a parameter whose value does not fit its type. `validate` blocks the pipelines that read it."""
    values = {}
    for name, entry in declared.items():
        with suppress(UsageError):
            values[name] = global_value(name, entry)
    return values
