"""Chooses a pipeline's arguments: the user's, else its defaults, else what its callers pass, else made-up values."""

from collections import defaultdict
from contextlib import suppress
from typing import Any

from headrace.trying.demands import FactoryDemands
from headrace.trying.values import Values, lacks_number, suits
from shared.definitions.factory import Factory, Resource
from shared.definitions.graph import Graph
from shared.definitions.loading.files import as_object, objects_in
from shared.definitions.parameters import typed
from shared.definitions.settings import Json, at
from shared.errors import UsageError
from shared.expressions import expressions_in, lookup

_EMPTY: tuple[Any, ...] = (None, "", [], {})


class Callers:
    """What the factory's pipelines and triggers pass to each pipeline."""

    def __init__(self, factory: Factory) -> None:
        self.called: set[str] = set()
        self._arguments: dict[str, list[Json]] = defaultdict(list)
        for trigger in factory.all("trigger"):
            for target in objects_in(
                [*objects_in(trigger.properties.get("pipelines")), trigger.properties.get("pipeline")]
            ):
                name = str(at(target, "pipelineReference", "referenceName")).lower()
                self._arguments[name].append(as_object(target.get("parameters")))
        for pipeline in factory.all("pipeline"):
            for node in Graph.of(pipeline).walk():
                child = node.kind == "executepipeline" and factory.find("pipeline", node.called_pipeline or "")
                if child and child is not pipeline:
                    self.called.add(child.name)
                    self._arguments[child.name.lower()].append(as_object(node.type_properties.get("parameters")))

    def literal(self, pipeline: str, parameter: str) -> Any:
        values = (at(arguments, parameter) for arguments in self._arguments[pipeline.lower()])
        return next((value for value in values if value not in _EMPTY and not any(expressions_in(value))), None)


def choose_arguments(
    pipeline: Resource, given: Json, callers: Callers, demands: FactoryDemands, values: Values, *, keeps_empty: bool
) -> tuple[Json, list[str]]:
    """The arguments, and the names of those that are made up in whole or in part.

    With `keeps_empty`, a default that is empty is taken as meant.
    """
    arguments, made_up = {}, []
    for name, declared in as_object(pipeline.properties.get("parameters")).items():
        if (key := lookup(given, name)) is not None:
            arguments[name] = given[key]
            continue
        shape, known = demands.of(pipeline).parameters.field(name), None
        for candidate in (at(declared, "defaultValue"), callers.literal(pipeline.name, name)):
            with suppress(UsageError):
                value = typed(candidate, str(at(declared, "type") or "string"), name)
                if (
                    known is None
                    and value is not None
                    and (keeps_empty or value not in _EMPTY or not shape.whole().is_read)
                ):
                    known = value
        if pipeline.name in callers.called and isinstance(known, str) and known and lacks_number(shape.whole(), known):
            known = None  # a placeholder, since callers give the real value
        value = values.of(shape) if known is None or (known in _EMPTY and not suits(shape, known)) else known
        arguments[name] = values.completed(shape, value)
        made_up += [name] * (arguments[name] != known)
    return arguments, made_up
