"""Describes the catalog's models to the editor, which draws its forms from them."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import msgspec

from shared.credentials import is_credential_name
from shared.dataflows import functions as _  # noqa: F401  (fills TABLE)
from shared.dataflows.function_table import TABLE
from shared.dataflows.options import OPTION_MODELS, SIGNATURES, Inline
from shared.definitions import catalog, triggers
from shared.definitions.catalog.entries import Connector, DatabaseConnector, FileConnector
from shared.definitions.formats import FORMATS
from shared.definitions.mapping import Translator
from shared.definitions.pipeline import CONTAINERS, UNRETRIED, Activity, Pipeline, Policy
from shared.definitions.settings import Json, Settings, fields_of
from shared.editing.renaming import REFERENCE_KEYS
from shared.expressions.functions import all_functions

_SCALARS = {str: "text", bool: "boolean", int: "integer", float: "number", timedelta: "timespan", datetime: "time"}


class Shape(msgspec.Struct, omit_defaults=True):
    """What a value may be. `kind` is a scalar's name, or any, choice, list, map, object or reference."""

    kind: str
    choices: list[Any] = []
    of: "Shape | None" = None  # the items of a list or map
    model: str = ""  # an object's key in `models`
    to: str = ""  # the kind of resource that a reference names


class Field(msgspec.Struct, omit_defaults=True):
    key: str
    shape: Shape
    required: bool = False
    default: Any = None
    secret: bool = False


@cache
def forms() -> Json:
    """Each type's entry names its models, whose fields are under `models`."""
    models = _Models()
    return {
        "activities": {
            name: {
                "model": models.add(entry.model),
                "service": entry.service,
                "needsService": entry.needs_service,
                "plugin": entry.plugin,
                "isContainer": name.lower() in CONTAINERS,
                "retries": name.lower() not in UNRETRIED,
            }
            for name, entry in catalog.entries(lambda plugin: plugin.activities)
            if not entry.refusal
        },
        "linkedService": {
            name: {"model": models.add(entry.model), "holds": entry.kind, **_connector(name, entry)}
            for name, entry in catalog.entries(lambda plugin: plugin.connectors)
        },
        "dataset": {
            name: {
                "model": models.add(entry.model),
                "holds": entry.kind,
                "source": entry.source and models.add(entry.source_model),
                "sink": entry.sink and models.add(entry.sink_model),
            }
            for name, entry in catalog.entries(lambda plugin: plugin.datasets)
        },
        "trigger": {name: {"model": models.add(model)} for name, model in triggers.TYPES.items()},
        "steps": {
            kind: {
                "model": models.add(each.options),
                "clauses": each.clauses.split(),
                "takes": each.takes,
                "inputs": each.inputs,
            }
            for kind, each in SIGNATURES.items()
        },
        "stores": {
            kind: {"source": models.add(source), "sink": models.add(sink)}
            for kind, (source, sink) in OPTION_MODELS.items()
        },
        "common": {
            model.__name__: models.add(model)
            for model in (Pipeline, Activity, Policy, Translator, Inline, triggers.Trigger)
        },
        "functions": {each.name: _arguments(each.implementation, each.takes_evaluation) for each in all_functions()},
        "flowFunctions": sorted(each.name for each in TABLE.values() if each.name[0].isalpha()),
        "models": models.fields,
    }


def _connector(name: str, entry: Connector) -> Json:
    own = [kind for kind, each in catalog.entries(lambda plugin: plugin.datasets) if each.service == name]
    if isinstance(entry, FileConnector):
        others = [kind for kind in own if (each := catalog.dataset_type(kind)) and not each.is_legacy]
        return {"datasets": [*FORMATS, *others], "containerKey": entry.container_key, "servesUrls": entry.serves_urls}
    if isinstance(entry, DatabaseConnector):
        return {"datasets": own[:1], "queryKey": entry.query_key, "hasSchemas": entry.has_schemas}
    return {"datasets": own}


def _arguments(function: Any, takes_evaluation: bool) -> str:
    return ", ".join([name for name in function.__annotations__ if name != "return"][takes_evaluation:])


class _Models:
    def __init__(self) -> None:
        self.fields: dict[str, list[Field]] = {}
        self._keys: dict[type[Settings], str] = {}

    def add(self, model: type[Settings]) -> str:
        if model not in self._keys:
            key = self._keys[model] = f"{model.__name__}.{len(self._keys)}"
            self.fields[key] = list(self._fields(model))
        return self._keys[model]

    def _fields(self, model: type[Settings]) -> Iterator[Field]:
        for field in fields_of(model):
            default = field.default if isinstance(field.default, str | int | float) else None
            if isinstance(field.default, timedelta):
                minutes, seconds = divmod(field.default.seconds, 60)
                default = f"{field.default.days}.{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
            shape = self._shape(field.type, key := field.encode_name)
            yield Field(key, shape, field.required, default, shape.kind == "text" and is_credential_name(key))

    def _shape(self, kind: Any, key: str) -> Shape:
        origin, arguments = get_origin(kind), get_args(kind)
        if origin in (Union, UnionType):
            return self._shape(next(each for each in arguments if each is not NoneType), key)
        if origin is Literal:
            return Shape("choice", choices=list(arguments))
        if origin is list:
            return Shape("list", of=self._shape(arguments[0], key))
        is_model = isinstance(kind, type) and issubclass(kind, Settings)
        if key in REFERENCE_KEYS and (origin is dict or (is_model and "reference_name" in kind.__struct_fields__)):
            return Shape("reference", to=REFERENCE_KEYS[key])
        if origin is dict:
            return Shape("map", of=self._shape(arguments[1], ""))
        return Shape("object", model=self.add(kind)) if is_model else Shape(_SCALARS.get(kind, "any"))
