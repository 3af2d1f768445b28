"""Masks what a definition gives to a secure input, or to a SecureString parameter."""

from typing import Any

from shared.credentials import MASK
from shared.definitions.factory import REFERENCE_TYPES, Factory, Resource
from shared.definitions.loading.files import as_object
from shared.definitions.settings import Json, at

# Keys that stay visible in a secure input, since they hold no data.
_STRUCTURAL = ("type", "referenceName", "method", "variableName")


def without_secure_arguments(factory: Factory, value: Any) -> Any:
    """A copy of JSON without secure inputs, and without what it gives to the SecureString parameters of others."""
    if isinstance(value, list):
        return [without_secure_arguments(factory, item) for item in value]
    if not isinstance(value, dict):
        return value
    copy: Json = {
        key: item if type(item) is str else without_secure_arguments(factory, item) for key, item in value.items()
    }
    if "typeProperties" in copy and str(at(copy, "policy", "secureInput")).lower() == "true":
        copy |= {key: _blanked(copy[key]) for key in ("typeProperties", "inputs", "outputs") if key in copy}
    if "parameters" in copy and (secure := _secure_parameters(factory, copy)):
        arguments = copy["parameters"].items()
        copy["parameters"] = {name: _blanked(each) if name.lower() in secure else each for name, each in arguments}
    return copy


def _secure_parameters(factory: Factory, caller: Json) -> set[str]:
    """The SecureString parameters of the resource that a reference names, or of the pipeline that a caller starts."""
    if not isinstance(caller.get("parameters"), dict):
        return set()
    pipeline = caller.get("pipelineReference") or caller.get("pipeline")
    kind = "pipeline" if pipeline else REFERENCE_TYPES.get(str(caller.get("type")).lower())
    name = at(pipeline or caller, "referenceName")
    called = factory.find(kind, name) if kind and isinstance(name, str) else None
    return set(secure_names(called)) if called else set()


def secure_names(resource: Resource) -> list[str]:
    """Of its SecureString parameters, in lower case."""
    declared = as_object(resource.properties.get("parameters"))
    return [key.lower() for key, each in declared.items() if str(at(each, "type")).lower() == "securestring"]


def _blanked(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: item if key in _STRUCTURAL else _blanked(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_blanked(item) for item in value]
    return MASK if isinstance(value, str) and value else value
