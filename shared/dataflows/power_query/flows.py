"""Reads a Power Query flow, and the sinks that it or its activity holds, into steps."""

import re

from shared.dataflows.graph import MAX_STEPS, FlowStep
from shared.dataflows.parser import parse_script
from shared.dataflows.power_query.evaluation import Evaluator
from shared.dataflows.power_query.parser import MError, parse_section
from shared.dataflows.types import FlowError, FlowErrors
from shared.definitions.factory import Resource
from shared.definitions.loading.files import as_object, objects_in
from shared.definitions.settings import Json, at
from shared.errors import did_you_mean

_FIRST_QUERY = "UserQuery"


def sinks_of(flow: Json, activity: Json) -> list[tuple[str, Json]]:
    """Each sink's entry, after its query's name. Both arguments are `typeProperties`."""
    listed = [
        (str(at(query, "queryName")), sink)
        for query in objects_in(at(activity, "queries"))
        for sink in objects_in(at(query, "dataflowSinks"))
    ]
    keyed = [(query, as_object(sink)) for query, sink in as_object(at(activity, "sinks")).items()]
    return listed or keyed or [(_FIRST_QUERY, sink) for sink in objects_in(flow.get("sinks"))]


def steps_of(resource: Resource, activity: Json) -> list[FlowStep]:
    """The steps that the sinks need, each after those that it reads. Without sinks, those of every query."""
    properties = as_object(resource.properties.get("typeProperties"))
    script = properties.get("script")
    if not isinstance(script, str) or not script.strip():
        raise FlowError("The Power Query flow has no script.")
    sources = [_end("source", entry, []) for entry in objects_in(properties.get("sources"))]
    names, sinks = [one.name for one in sources], sinks_of(properties, activity)
    try:
        queries = parse_section(script)
        evaluator = Evaluator(script, queries, names, str(properties.get("documentLocale") or "en-us").lower())
        known = [*queries, *names]
        own = sorted((name for name in queries if name not in names), key=lambda name: name == _FIRST_QUERY)
        ends = {name: evaluator.query(name) for name in dict(sinks) or own if name in known}
    except MError as error:
        raise FlowError(error.described(script)) from None
    except RecursionError:
        raise FlowError("The script nests too deeply, or a function in it calls itself.") from None
    problems = evaluator.problems + [
        f"A sink takes the query '{name}', which "
        + ("is not a table." if name in known else f"does not exist.{did_you_mean(name, known)}")
        for name in dict(sinks)
        if not ends.get(name)
    ]
    if problems:
        raise FlowErrors(list(dict.fromkeys(problems)))
    steps = [
        FlowStep("", one.name, one.function, one.inputs, (), [], {}, one.build) for one in evaluator.steps.values()
    ]
    read = {key for step in steps for key in step.inputs}
    steps = [one for one in sources if one.name in read] + steps
    steps += [_end("sink", entry, [str(ends[query])]) for query, entry in sinks]
    keys = [step.key for step in steps]
    if len(keys) > MAX_STEPS:
        raise FlowError(f"A Power Query flow has at most {MAX_STEPS:,} steps.")
    if len(set(keys)) < len(keys):
        raise FlowError(f"Two of its sources, queries and sinks are named '{max(keys, key=keys.count)}'.")
    return steps


def _end(kind: str, entry: Json, inputs: list[str]) -> FlowStep:
    """A source or a sink. Its script is a data flow's, with no incoming stream, and may be empty."""
    name = entry.get("name")
    if not isinstance(name, str) or not name or "@" in name:
        raise FlowError(f"Each {kind} needs a name, without '@'.")
    script = str(entry.get("script") or "").strip() or f"{kind}(allowSchemaDrift: true) ~> name"
    try:
        _, statements = parse_script(re.sub(r"~>[^~)]*$", "~> name", script))
    except FlowError as error:
        raise FlowError(f"{kind} '{name}': {error}") from None
    if [one.kind for one in statements] != [kind]:
        raise FlowError(f"{kind} '{name}': its script must be one {kind}(...).")
    return FlowStep("", name, kind, inputs, statements[0].arguments, [], entry)
