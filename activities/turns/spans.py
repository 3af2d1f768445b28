"""What an activity keeps for later ones: files that it reads until they are deleted, and a place that it empties until
that has been filled and used. Otherwise two runs could both load the files, or both empty the table and then fill it.
"""

from typing import Any

from msgspec.structs import replace

from activities.call import Call
from activities.turns.places import UNKNOWN
from shared.definitions import catalog
from shared.definitions.graph import Graph, Node
from shared.definitions.spans import followers, may_clear, users_in, waits_for_data
from shared.errors import HeadraceError
from shared.expressions import Scope, is_expression, resolve
from shared.state.turns import Place, Span


def span_of(call: Call, places: list[Place], iteration: list[int]) -> Span | None:
    """It ends in the innermost list of activities that comes back to one of the places."""
    own = [place for place in places if place.use != "write" and not place.is_refilled]
    factory = call.resolver.factory
    node = Graph.of(factory.get("pipeline", call.pipeline)).find(call.name) if own else None
    if node is None:
        return None
    for start, later in zip((node, *reversed(node.containers)), followers(node), strict=True):
        # An Until may be waiting for a file, which could not arrive while the folder is kept.
        if start.kind == "until" and all(place.is_atomic for place in places):
            return None
        needs = {
            end: _needed(own, [p for user in users_in(factory, end) for p in _possible_places(call, user)])
            for end in later
        }
        if ends := [end for end in later if needs[end]]:
            kept = list(dict.fromkeys(place for end in ends for place in needs[end]))
            awaited = [each for each in start.graph.nodes if any(start.graph.waits_for(end, each) for end in ends)]
            depth = len(start.loops)
            is_in_loop = len(node.loops) > depth
            # What it waits for may be a file that another run is to write there. It then keeps out only what clears.
            waits = any(waits_for_data(factory, each) for each in awaited if each.follows(start))
            needs_lock = waits or is_in_loop or _runs_beside_another(call, node, awaited)
            locks = {_group_lock(call, place) for place in kept if needs_lock}
            kept = [*(place._replace(use="read" if waits else "clear", is_atomic=False) for place in kept), *locks]
            return Span(kept, iteration[:depth], [end.key for end in ends], _keys(awaited), _keys(later))
    return None


def _needed(own: list[Place], later: list[Place]) -> list[Place]:
    return [one for one in own if any("clear" in (one.use, other.use) and one.overlaps(other) for other in later)]


def _runs_beside_another(call: Call, node: Node, awaited: list[Node]) -> bool:
    beside = (each for one in awaited for each in one.walk() if not (each.follows(node) or node.follows(each)))
    return any(each is not node and not each.bodies and any(users_in(call.resolver.factory, each)) for each in beside)


def _group_lock(call: Call, place: Place) -> Place:
    """A made-up place that stands for several. Two runs that took those in no fixed order could each get some."""
    folder = "" if place.use == "clear" else place.path.rstrip("/").rpartition("/")[0]
    return Place("clear", f"\0{call.pipeline.lower()}\0{folder}\0")


def _keys(nodes: list[Node]) -> list[str]:
    return [inner.key for node in nodes for inner in node.walk()]


def _possible_places(call: Call, node: Node) -> list[Place]:
    """The places that an activity may use, whatever its expressions give."""
    entry = catalog.activity_type(node.type)
    assert entry and entry.places
    try:
        activity = node.activity
        later = replace(
            call,
            properties=_unevaluated(node.properties),
            inputs=_unevaluated(activity.inputs),
            outputs=_unevaluated(activity.outputs),
            linked_service=_unevaluated(activity.linked_service_name),
        )
        return list(entry.places(later))
    except HeadraceError:  # as when a number or a date is needed to tell
        return [Place("clear" if may_clear(node) else "write", "")]


def _unevaluated(value: Any) -> Any:
    if is_expression(value):
        return UNKNOWN
    if isinstance(value, dict) and value.get("type") != "Expression":
        return {key: _unevaluated(item) for key, item in value.items()}
    return [_unevaluated(item) for item in value] if isinstance(value, list) else resolve(value, Scope())
