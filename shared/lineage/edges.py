"""Finds a factory's lineage from its definitions, without running anything."""

from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import msgspec

from shared.connections.resolver import Resolver
from shared.credentials import without_credentials
from shared.definitions.factory import Factory, Resource
from shared.definitions.graph import Graph, Node
from shared.definitions.loading.files import as_object
from shared.definitions.settings import Json, at
from shared.errors import NotFound, did_you_mean
from shared.lineage import locations
from shared.lineage.feeds import End, Feeds, data_settings
from shared.lineage.values import UNKNOWN, KnownValues, evaluate_known
from shared.runs.masking import masked

# A pipeline is followed with at most so many different arguments.
_MOST_CALLS = 100


class Edge(msgspec.Struct):
    """Its ends are datasets' names, or else locations. In a location, `*` is what only a run can tell."""

    source: str = msgspec.field(name="from")
    target: str = msgspec.field(name="to")
    pipeline: str
    activity: str
    sources: list[str] = msgspec.field(default=[], name="fromLocations")
    targets: list[str] = msgspec.field(default=[], name="toLocations")


class Lineage(msgspec.Struct):
    edges: list[Edge]

    def mermaid(self) -> str:
        def label(text: str) -> str:
            return '"' + "".join(char if char.isalnum() or char in " _./-" else f"#{ord(char)};" for char in text) + '"'

        names = dict.fromkeys(name for edge in self.edges for name in (edge.source, edge.target))
        ids = {name: f"n{number}" for number, name in enumerate(names)}
        lines = [f"{ids[name]}[{label(name)}]" for name in names]
        lines += [f"{ids[e.source]} -- {label(f'{e.pipeline}/{e.activity}')} --> {ids[e.target]}" for e in self.edges]
        lines += [f"{ids[written]} -.-> {ids[read]}" for written, read in self.links()]
        return "\n    ".join(["flowchart LR", *lines])

    def links(self) -> list[tuple[str, str]]:
        """Pairs of an end that is written and another that is read, whose locations may share data."""
        written = dict.fromkeys((edge.target, place) for edge in self.edges for place in edge.targets)
        read = dict.fromkeys((edge.source, place) for edge in self.edges for place in edge.sources)
        by_service: dict[str, list[tuple[str, str]]] = {}
        for name, place in (each for each in read if locations.is_known(each[1])):
            by_service.setdefault(place.partition("/")[0], []).append((name, place))
        pairs = (
            (target, source)
            for target, one in written
            for source, other in by_service.get(one.partition("/")[0], ())
            if target != source and locations.is_known(one) and locations.overlap(one, other)
        )
        return list(dict.fromkeys(pairs))

    def around(self, name: str, *, upstream: bool) -> "Lineage":
        """The edges that lead to a dataset or location, or else from it."""

        def ends(edge: Edge, *, targets: bool) -> list[_Place]:
            dataset, places = (edge.target, edge.targets) if targets else (edge.source, edge.sources)
            return [_Place.of(dataset, place) for place in places or [""]]

        asked = _Place.of(name, ""), _Place.of("", name.rstrip("/"))
        every = {place for edge in self.edges for side in (True, False) for place in ends(edge, targets=side)}
        if not any(each.meets(place) for each in asked for place in every):
            known = {each for edge in self.edges for each in (edge.source, edge.target, *edge.sources, *edge.targets)}
            raise NotFound(f"Nothing reads or writes '{name}'.{did_you_mean(name, known)}")
        unreached: dict[_Place, list[Edge]] = {}
        for edge in self.edges:
            for place in ends(edge, targets=upstream):
                unreached.setdefault(place, []).append(edge)
        queue, found = list(asked), set[int]()
        for each in queue:
            for edge in [edge for place in list(filter(each.meets, unreached)) for edge in unreached.pop(place)]:
                queue += [] if id(edge) in found else ends(edge, targets=not upstream)
                found.add(id(edge))
        return Lineage([edge for edge in self.edges if id(edge) in found])


class _Place(NamedTuple):
    name: str
    location: str  # empty if too little is known of it

    @classmethod
    def of(cls, name: str, location: str) -> "_Place":
        return cls(locations.comparable(name), location if locations.is_known(location) else "")

    def meets(self, other: "_Place") -> bool:
        """Two datasets can name one place, and one dataset can name many. So locations decide, if both are known."""
        if self.location and other.location:
            return locations.overlap(self.location, other.location)
        return self.name == other.name


def lineage(factory: Factory, only: str | None, local: Path | None) -> Lineage:
    """Of every pipeline, or of one and those that it calls. The stand-ins in `local` give procedures and views."""
    finder = _Finder(factory, local)
    pipelines = [factory.get("pipeline", only)] if only else factory.all("pipeline")
    called = {str(node.called_pipeline).lower() for each in pipelines for node in finder.activities(each)}
    # Parents come first, since they tell more about where their children read and write.
    for pipeline in sorted(pipelines, key=lambda each: (each.name.lower() in called, each.name)):
        if pipeline.name not in finder.calls:
            finder.add_pipeline(pipeline, {})
    return Lineage(list(finder.edges.values()))


def _without_columns(factory: Factory) -> Factory:
    """Columns are most of a factory's datasets, take time to evaluate, and do not matter here."""
    lean = factory.copy()
    for each in factory.all("dataset"):
        properties = {key: value for key, value in each.properties.items() if key not in ("schema", "structure")}
        lean.add(msgspec.structs.replace(each, properties=properties))
    return lean


class _Finder:
    def __init__(self, factory: Factory, local: Path | None) -> None:
        self.edges: dict[tuple[str, ...], Edge] = {}
        self.calls: dict[str, list[Json]] = {}
        self._factory = factory
        self._activities: dict[str, list[Node]] = {}
        # As under --local, so that no linked service needs an override.
        resolver = Resolver(_without_columns(factory), local or Path(), datetime.now(UTC), evaluator=evaluate_known)
        self._secrets = resolver.secrets
        self._feeds = Feeds(resolver, follows_routines=local is not None)

    def activities(self, pipeline: Resource) -> list[Node]:
        if pipeline.name not in self._activities:
            self._activities[pipeline.name] = Graph.of(pipeline).active_nodes()
        return self._activities[pipeline.name]

    @cached_property
    def _dataset_at(self) -> dict[str, str]:
        fixed = (each for each in self._factory.all("dataset") if not each.properties.get("parameters"))
        ends = (self._feeds.dataset({"referenceName": each.name}) for each in fixed)
        return {locations.comparable(end.location): end.dataset for end in ends if end.location}

    def add_pipeline(self, pipeline: Resource, arguments: Json) -> None:
        calls = self.calls.setdefault(pipeline.name, [])
        if arguments in calls or len(calls) >= _MOST_CALLS:
            return
        calls.append(arguments)
        values = KnownValues(self._factory, pipeline, arguments)
        for node in self.activities(pipeline):
            if node.called_pipeline and (child := self._factory.find("pipeline", node.called_pipeline)):
                self.add_pipeline(child, as_object(values.evaluate(at(node.type_properties, "parameters"))))
            settings = data_settings(node.definition)
            for ends in self._feeds.of(values.evaluate(settings)) if settings else ():
                (source, read), (target, written) = map(self._shown, ends)
                if source and target:
                    key = (source, target, pipeline.name, node.name)
                    edge = self.edges.setdefault(key, Edge(*key))
                    for known, location in ((edge.sources, read), (edge.targets, written)):
                        known += [location] if location and location not in known else []

    def _shown(self, end: End) -> list[str]:
        """Its name and location. A place is named by its dataset, or else as it was first spelt."""
        name = end.dataset or self._dataset_at.setdefault(locations.comparable(end.location), end.location)
        return [
            without_credentials(masked(text, self._secrets - {UNKNOWN})).replace(UNKNOWN, "*")
            for text in (name, end.location)
        ]
