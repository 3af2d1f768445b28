"""Values that replace a factory's own for one environment."""

from pathlib import Path
from typing import Any

import msgspec

from shared.credentials import MASK, holds_mask
from shared.definitions.factory import Factory, Resource, references_in
from shared.definitions.loading.files import as_object, read_json
from shared.definitions.loading.spelling import respell
from shared.definitions.parameters import TYPES, type_of_value, typed
from shared.definitions.settings import Json
from shared.errors import UsageError, did_you_mean
from shared.expressions import lookup

_SERVICE_KEYS = ("type", "parameters", "connectVia", "version", "annotations", "description")


class Overrides(msgspec.Struct, rename="camel", forbid_unknown_fields=True, omit_defaults=True):
    linked_services: dict[str, Json] = {}
    global_parameters: Json = {}
    arm_parameters: Json = {}
    library_variables: Json = {}


def load_overrides(path: Path) -> Overrides:
    data = read_json(path)
    sections = Overrides.__struct_encode_fields__
    if not isinstance(data, dict):
        raise UsageError(f"{path}: expected an object with any of: {', '.join(sections)}.")
    for key, section in data.items():
        if key not in sections and key != "$schema":
            hint = did_you_mean(key, sections) or f" Use any of: {', '.join(sections)}."
            raise UsageError(f"{path}: '{key}' cannot be overridden.{hint}")
        if key in sections and not isinstance(section, dict | None):
            raise UsageError(f"{path}: {key}: expected an object that maps names to values.")
    for name, entry in as_object(data.get("linkedServices")).items():
        if not isinstance(entry, dict):
            raise UsageError(f"{path}: linkedServices.{name}: expected an object with 'type' and 'typeProperties'.")
    return Overrides(*(data.get(key) or {} for key in sections))


def apply_overrides(factory: Factory, overrides: Overrides) -> Factory:
    """A new factory. `armParameters` act only in `load_factory`, which has the template."""
    for section, entries in msgspec.to_builtins(overrides).items():
        for name, value in entries.items():
            if holds_mask(value):
                raise UsageError(
                    f"The override {section}.{name} holds {MASK}, the mask of a secret. Give the real one."
                )
    result = factory.copy()
    for name, entry in overrides.linked_services.items():
        result.add(_service(factory, name, entry))
    for name in overrides.linked_services:
        if not factory.find("linkedService", name):
            _refuse_misspelling(result, name)
    for name, value in overrides.global_parameters.items():
        key = lookup(result.global_parameters, name) or name
        result.global_parameters[key] = _global_parameter(key, result.global_parameters.get(key, {}), value)
    for name, value in overrides.library_variables.items():
        result.library_variables[lookup(result.library_variables, name) or name] = value
    return result


def _service(factory: Factory, name: str, entry: Json) -> Resource:
    original = factory.find("linkedService", name)
    entry = as_object(entry.get("properties")) or entry
    respell(entry)
    properties = {
        key: value for key, value in (original.properties if original else {}).items() if key in _SERVICE_KEYS
    }
    properties.update((key, value) for key, value in entry.items() if key in _SERVICE_KEYS)
    bare = {key: value for key, value in entry.items() if key not in (*_SERVICE_KEYS, "typeProperties")}
    nested = entry.get("typeProperties") or {}
    if not isinstance(nested, dict):
        raise UsageError(f"The override of linked service '{name}' needs an object as its 'typeProperties'.")
    # Nothing of the original's address or credentials is kept, so the two cannot be mixed by accident.
    properties["typeProperties"] = {**bare, **nested}
    if not properties.get("type"):
        hint = "" if original else did_you_mean(name, (known.name for known in factory.all("linkedService")))
        raise UsageError(f"The factory does not define linked service '{name}', so its override needs a 'type'.{hint}")
    return Resource("linkedService", original.name if original else name, properties, "overrides", overridden=True)


def _refuse_misspelling(factory: Factory, name: str) -> None:
    """A misspelt override would leave a run on the very service that it was meant to replace."""
    from difflib import get_close_matches

    others = {known.name.lower(): known.name for known in factory.all("linkedService") if not known.overridden}
    close = get_close_matches(name.lower(), others, n=1, cutoff=0.85)
    if close and not any(
        kind == "linkedService" and str(reference["referenceName"]).lower() == name.lower()
        for resource in factory.every_resource()
        for _, kind, reference in references_in(resource.properties)
    ):
        raise UsageError(f"Nothing uses the overridden linked service '{name}'. Did you mean '{others[close[0]]}'?")


def _global_parameter(name: str, declared: Json, value: Any) -> Json:
    kind = str(declared.get("type") or type_of_value(value))
    if isinstance(value, dict) and value.keys() == {"type", "value"} and str(value["type"]).lower() in TYPES:
        kind, value = value["type"], value["value"]
    return {"type": kind, "value": typed(value, kind, f"Global parameter '{name}'")}
