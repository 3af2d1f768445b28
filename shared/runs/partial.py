"""The part of a pipeline that a debug run runs."""

import re
from copy import deepcopy

from shared.definitions.factory import Resource
from shared.definitions.graph import Graph, Node
from shared.definitions.pipeline import bodies_of
from shared.definitions.settings import Json
from shared.errors import UsageError, did_you_mean
from shared.runs.messages import Debug


def find_activity(graph: Graph, pipeline: str, where: str) -> tuple[Node, list[int]]:
    """`where` is an activity's name, to which `[4]` may be added for an iteration."""
    name, places = where, []
    if not graph.find(where) and (match := re.fullmatch(r"(.+?)((?:\[\d{1,9}\])+)", where)):
        name, places = match[1], [int(place) for place in re.findall(r"\d+", match[2])]
    node = graph.find(name)
    if node is None:
        hint = did_you_mean(name, [each.name for each in graph.walk()])
        raise UsageError(f"Pipeline '{pipeline}' has no activity '{name}'.{hint}")
    return node, places


def part_to_run(pipeline: Resource, debug: Debug | None) -> Json:
    """The pipeline's properties, without the activities that are not to run."""
    if debug is None or not (debug.until or debug.only):
        return pipeline.properties
    properties = deepcopy(pipeline.properties)
    node, places = find_activity(Graph(properties.get("activities")), pipeline.name, debug.until or debug.only)
    if places:
        raise UsageError(f"A run until '{node.name}' cannot stop at one iteration. Give the name alone.")
    if not all(each.active for each in (node, *node.containers)):
        raise UsageError(f"Activity '{node.name}' is inactive, or inside one that is.")
    if debug.only:
        return properties | {"activities": [node.definition | {"dependsOn": []}]}
    for container in reversed(node.containers):
        for path, body in bodies_of(container.definition):
            if body:
                body[:] = _up_to(node) if container.bodies[path] is node.graph else []
        if container.kind == "until":  # what would end the loop may come later in it
            container.type_properties["expression"] = {"value": "@true", "type": "Expression"}
        node = container
    return properties | {"activities": _up_to(node)}


def _up_to(last: Node) -> list[Json]:
    return [node.definition for node in last.graph.nodes if last.graph.waits_for(last, node)]


def left_out(pipeline: Resource, debug: Debug | None) -> list[str]:
    """As `pipeline/activity`, the activities that do not run, and so need not be supported."""
    if debug is None:
        return []
    kept = {node.key for node in Graph(part_to_run(pipeline, debug).get("activities")).walk()}
    everything = Graph.of(pipeline).walk()
    return [f"{pipeline.name}/{node.name}" for node in everything if node.key not in kept]


def annotations(debug: Debug | None) -> list[str]:
    """They keep a run of a part from passing for a run of the whole."""
    if debug and debug.only:
        return [f"Only {debug.only}, with run {debug.earlier_run}"]
    return [f"Until {debug.until}"] if debug and debug.until else []
