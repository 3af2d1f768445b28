"""Which activities may have to keep their turn at a place for a later one, as a Copy does for a Delete."""

import json
import re
from collections.abc import Iterator

from shared.definitions import catalog
from shared.definitions.factory import Factory
from shared.definitions.graph import Graph, Node

# Only a filter that spares most pipelines the work. The places themselves are compared when the activity runs.
_MAY_CLEAR = re.compile(r'delete|truncate|drop|overwrite|precopyscript|"scripts"|"dataflow"', re.IGNORECASE)


def may_clear(node: Node) -> bool:
    return bool(_MAY_CLEAR.search(json.dumps([node.type, node.type_properties])))


def users_in(factory: Factory, node: Node) -> Iterator[Node]:
    """The activities that use files or tables: this one, those inside it, and those of the pipelines that it calls."""
    return filter(_uses_places, _reached(factory, node))


def waits_for_data(factory: Factory, node: Node) -> bool:
    """Whether it has a Validation, a WebHook or an Until that polls."""
    return any(
        each.kind in ("validation", "webhook")
        or (each.kind == "wait" and any(around.kind == "until" for around in each.containers))
        for each in _reached(factory, node)
    )


def _reached(factory: Factory, node: Node, seen: frozenset[str] = frozenset()) -> Iterator[Node]:
    for inner in node.walk():
        yield inner
        if (name := inner.called_pipeline) and name not in seen and (called := factory.find("pipeline", name)):
            seen |= {name}
            for each in Graph.of(called).nodes:
                yield from _reached(factory, each, seen)


def followers(node: Node) -> Iterator[list[Node]]:
    """What waits for the activity in its own list, then what waits for the container around it, and so on."""
    for own in (node, *reversed(node.containers)):
        yield [other for other in own.graph.nodes if other is not own and own.graph.waits_for(other, own)]


def candidates(factory: Factory, graph: Graph) -> tuple[list[str], list[str]]:
    """The keys of the activities at which a span may start, and of those at which one may end."""
    users = [node for node in graph.walk() if _uses_places(node)]
    clears = {node: [may_clear(user) for user in users_in(factory, node)] for node in graph.walk()} if users else {}
    if not any(map(any, clears.values())):
        return [], []
    pairs = [
        (node.key, end.key)
        for node in users
        for ends in followers(node)
        for end in ends
        if clears[end] and any(clears[node] + clears[end])
    ]
    return sorted({start for start, _ in pairs}), sorted({end for _, end in pairs})


def _uses_places(node: Node) -> bool:
    entry = catalog.activity_type(node.type)
    return bool(entry and entry.places and node.active and not node.in_inactive_container)
