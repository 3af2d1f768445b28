"""Makes up what a deployment would have supplied: template and global parameters, and library variables."""

import re
from collections.abc import Callable

from msgspec.structs import replace

from headrace.trying.demands import FactoryDemands
from headrace.trying.values import Values
from shared.definitions.factory import Factory
from shared.definitions.parameters import type_of_value
from shared.definitions.settings import Json
from shared.definitions.validation import validate
from shared.runs.runtime import real_time

_LACKING = re.compile(r"The ARM parameter '(.+?)' has no value")


def deployed(load: Callable[[Json], Factory]) -> tuple[Factory, dict[str, str]]:
    """The factory to try. Also what was made up, each with a text that occurs in the definitions that use it."""
    factory, made_up = _with_template_values(load)
    factory = factory.copy()
    for service in factory.all("linkedService"):  # an overridden one would be contacted
        factory.add(replace(service, overridden=False))
    demands, values = FactoryDemands(factory), Values(real_time())
    for pipeline in factory.all("pipeline"):
        if re.search("globalparameters|libraryvariables", str(pipeline.properties), re.I):
            demands.of(pipeline)
    known = {name.lower() for pipeline in factory.all("pipeline") for name in factory.library_of(pipeline)}
    for key, shape in demands.library_variables.fields.items():
        if key not in known:
            factory.library_variables[shape.name] = values.of(shape)
            made_up[f"the library variable {shape.name}"] = shape.name
    if not factory.global_parameters:  # if it has some, one that is missing is a fault
        for shape in demands.global_parameters.fields.values():
            value = values.of(shape)
            factory.global_parameters[shape.name] = {"type": type_of_value(value), "value": value}
            made_up[f"the global parameter {shape.name}"] = shape.name
    return factory, made_up


def _with_template_values(load: Callable[[Json], Factory]) -> tuple[Factory, dict[str, str]]:
    """Makes up text for ARM parameters that have no value. A pipeline that still cannot run is left as it was."""
    original = factory = load({})
    values: Json = {}
    while lacking := _lacking(factory) - set(values):
        values |= {name: f"made-up-{name}" for name in lacking}
        factory = load(values)
    if values:
        for report in validate(factory, local=True).pipelines:
            if not report.runnable and (pipeline := original.find("pipeline", report.name)):
                factory.add(pipeline)
    return factory, {f"the template parameter {name}": value for name, value in values.items()}


def _lacking(factory: Factory) -> set[str]:
    """The template parameters that need a value."""
    return {name for each in factory.every_resource() for name in _LACKING.findall(each.broken)}
