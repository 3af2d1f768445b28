"""Checks a pipeline's activity graph: its size, names, nesting and dependencies."""

from itertools import islice

from shared.definitions.graph import Graph, Node
from shared.definitions.loading.activities import all_activities
from shared.definitions.pipeline import CONTAINERS, LOOPS, bodies_of
from shared.definitions.settings import at
from shared.definitions.validation.inspector import Inspector

MAX_ACTIVITIES = 20_000
_ADF_MAX_ACTIVITIES = 120


def checked_graph(inspector: Inspector) -> Graph:
    """The graph of the inspected pipeline. It is empty if the pipeline is too large to check."""
    activities = inspector.resource.properties.get("activities")
    count = sum(1 for _ in islice(all_activities(activities), MAX_ACTIVITIES + 1))
    if count > MAX_ACTIVITIES:
        inspector.error("activities", f"The pipeline has more than the limit of {MAX_ACTIVITIES:,} activities.")
        return Graph([])
    if count > _ADF_MAX_ACTIVITIES:
        inspector.note("activities", f"ADF allows {_ADF_MAX_ACTIVITIES} activities in a pipeline; this has {count}.")
    graph = Graph(activities)
    for node in graph.walk():
        inspector.activity = node.name
        _check_bodies(inspector, node)
        if node.in_inactive_container:
            continue
        if node.name and graph.find(node.name) is not node:
            inspector.error("name", f"There is more than one activity named '{node.name}'.")
        if node.containers and _adf_refuses(node, node.containers[-1]):
            inspector.note("", f"ADF does not allow {node.type} inside {node.containers[-1].type}. It runs here.")
        _check_dependencies(inspector, node, graph)
        if node is node.graph.nodes[-1] and (cycle := node.graph.cycle):
            inspector.activity = cycle[0].name
            names = " -> ".join(f"'{each.name}'" for each in cycle)
            inspector.error("dependsOn", f"The activities depend on each other in a cycle: {names}.")
    inspector.activity = ""
    return graph


def _check_bodies(inspector: Inspector, node: Node) -> None:
    for path, body in bodies_of(node.definition):
        for index, activity in enumerate(body[:MAX_ACTIVITIES]):
            if not isinstance(activity, dict):
                inspector.error(f"typeProperties.{path}[{index}]", "An activity must be an object.")


def _check_dependencies(inspector: Inspector, node: Node, pipeline: Graph) -> None:
    for index, (dependency, key) in enumerate(zip(node.dependencies, node.parents, strict=True)):
        name, path = at(dependency, "activity"), f"dependsOn[{index}].activity"
        if name is None or key in node.graph.by_key:  # the model reports a missing name
            continue
        if pipeline.find(key):
            inspector.error(path, f"'{name}' is in another container, so it cannot be depended on from here.")
        else:
            hint = inspector.hint(str(name), (each.name for each in node.graph.nodes if each is not node))
            inspector.error(path, f"There is no activity '{name}' to depend on.{hint}")


def _adf_refuses(node: Node, container: Node) -> bool:
    if node.kind in CONTAINERS:
        return node.kind in LOOPS or container.kind not in LOOPS
    return node.kind == "validation"
