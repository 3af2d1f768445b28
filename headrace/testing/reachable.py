"""The activities of the tested pipeline and of those that it calls, found by the names that a case gives them."""

from typing import NamedTuple

from shared.definitions.factory import Factory
from shared.definitions.graph import Graph, Node
from shared.errors import UsageError, did_you_mean
from shared.runs.records import ActivityRun


class Place(NamedTuple):
    """Where an activity is."""

    pipeline: str
    name: str
    # The loops around it in its pipeline, outermost first.
    loops: tuple[Node, ...]
    type: str

    @property
    def key(self) -> str:
        return activity_key(self.pipeline, self.name)


def activity_key(pipeline: str, activity: str) -> str:
    return f"{pipeline}/{activity}".lower()


def key_of(record: ActivityRun) -> str:
    return activity_key(record.pipeline_name, record.activity_name)


class Reachable:
    def __init__(self, factory: Factory, pipeline: str) -> None:
        self._pipeline = factory.get("pipeline", pipeline).name
        self.places: dict[str, Place] = {}
        # The keys of the activities that may run several times at once.
        self.parallel: set[str] = set()
        queue = [(self._pipeline.lower(), False)]
        for name, parallel in queue:
            resource = factory.find("pipeline", name)
            if resource is None:
                continue
            for node in Graph.of(resource).walk():
                _check_until(node)
                place = Place(resource.name, node.name, node.loops, node.type)
                self.places[place.key] = place
                at_once = parallel or any(map(_is_parallel, node.loops))
                if at_once:
                    self.parallel.add(place.key)
                queue += (call for child in _children(factory, node) if (call := (child, at_once)) not in queue)

    def find(self, name: str, where: str) -> Place:
        """Takes `Pipeline/Activity`, or a bare name: first in the tested pipeline, then in just one of its children."""
        if place := self.places.get(activity_key(self._pipeline, name)) or self.places.get(name.lower()):
            return place
        found = [place for place in self.places.values() if place.name.lower() == name.lower()]
        if len(found) == 1:
            return found[0]
        if found:
            choices = " or ".join(f"'{place.pipeline}/{place.name}'" for place in found)
            raise UsageError(f"{where}: several pipelines have an activity '{name}'. Write {choices}.")
        known = (f"{each.pipeline}/{each.name}" if "/" in name else each.name for each in self.places.values())
        hint = did_you_mean(name, known)
        raise UsageError(f"{where}: '{self._pipeline}' and the pipelines it calls have no activity '{name}'.{hint}")

    def label(self, record: ActivityRun) -> str:
        """The activity's name as a case would write it."""
        return self._label(record.pipeline_name, record.activity_name)

    def label_at(self, key: str) -> str:
        """Like `label`, for a key of `places`."""
        return self._label(self.places[key].pipeline, self.places[key].name)

    def _label(self, pipeline: str, activity: str) -> str:
        return activity if pipeline == self._pipeline else f"{pipeline}/{activity}"


def _check_until(node: Node) -> None:
    if node.kind == "until" and node.active and not node.type_properties.get("activities"):
        raise UsageError(f"The Until '{node.name}' has no activities, so nothing could end it.")


def _is_parallel(node: Node) -> bool:
    return node.kind == "foreach" and str(node.type_properties.get("isSequential")).lower() != "true"


def _children(factory: Factory, node: Node) -> list[str]:
    """The pipelines that it may call: all of them if an expression gives the name."""
    if node.kind != "executepipeline":
        return []
    return list(factory.resources["pipeline"]) if node.called_pipeline is None else [node.called_pipeline.lower()]
