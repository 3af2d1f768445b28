"""A factory: every definition as it was written, found by kind and name."""

from collections.abc import Iterator
from typing import Any, Literal, get_args

import msgspec

from shared.definitions.settings import Json
from shared.errors import NotFound, did_you_mean

Kind = Literal["pipeline", "dataset", "linkedService", "dataflow", "trigger", "integrationRuntime", "credential"]
KINDS: tuple[Kind, ...] = get_args(Kind)
LABELS: dict[Kind, str] = {
    **{kind: kind for kind in KINDS},
    "linkedService": "linked service",
    "dataflow": "data flow",
    "integrationRuntime": "integration runtime",
}
REFERENCE_TYPES: dict[str, Kind] = {
    "pipelinereference": "pipeline",
    "datasetreference": "dataset",
    "linkedservicereference": "linkedService",
    "dataflowreference": "dataflow",
    "integrationruntimereference": "integrationRuntime",
    "credentialreference": "credential",
}


class Shortcut(msgspec.Struct, omit_defaults=True):
    """Where a OneLake shortcut leads under --local."""

    # The stand-in that holds its target: empty for the same lakehouse, and None if there is no such stand-in.
    folder: str | None = None
    path: str = ""
    is_read_only: bool = False
    in_lakehouse: bool = False  # so `path` starts with Files or Tables


class Lakehouse(msgspec.Struct, omit_defaults=True):
    folder: str  # the name of its stand-in
    ids: list[str]
    shortcuts: dict[str, Shortcut] = {}  # by paths such as `Files/raw`
    broken: str = ""  # why they could not be read


class Resource(msgspec.Struct, omit_defaults=True):
    kind: Kind
    name: str
    properties: Json
    file: str = ""
    # Why the file could not be read. Such a resource blocks only what needs it.
    broken: str = ""
    # Replaced by --overrides. Such a linked service is real even under --local.
    overridden: bool = False
    # Notes from the loader, which `validate` shows.
    notes: list[str] = []
    # Set on a placeholder or incomplete linked service: why it cannot connect without an override.
    needs_override: str = ""
    # The ids of a pipeline from a Fabric workspace, its own first.
    fabric_ids: list[str] = []
    # The default values of a Fabric pipeline's library variables, by the aliases that it declares.
    library_variables: Json = {}
    # For a Lakehouse linked service: the lakehouses of its Fabric workspace that have shortcuts.
    lakehouses: list[Lakehouse] = []
    # For a version 1 pipeline: the activities that a slice of each activity runs, by that one's name in lower case.
    slice_activities: dict[str, list[Json]] = {}

    @property
    def type(self) -> str:
        return str(self.properties.get("type", ""))


class Factory(msgspec.Struct):
    name: str = "headrace"
    # By kind, then by lower-case name: references ignore case.
    resources: dict[Kind, dict[str, Resource]] = {}
    # Name to ADF's `{"type", "value"}`.
    global_parameters: dict[str, Json] = {}
    # Fabric's library variables, as overrides give them for every pipeline.
    library_variables: Json = {}
    # Files that hold no resource and could not be read, each with the reason.
    unreadable: dict[str, str] = {}

    def add(self, resource: Resource) -> None:
        self.resources.setdefault(resource.kind, {})[resource.name.lower()] = resource

    def copy(self) -> "Factory":
        """One that can be added to without changing this one."""
        resources = {kind: dict(named) for kind, named in self.resources.items()}
        parameters, variables = dict(self.global_parameters), dict(self.library_variables)
        return Factory(self.name, resources, parameters, variables, self.unreadable)

    def find(self, kind: Kind, name: str) -> Resource | None:
        """A Fabric pipeline can also be found by its id."""
        found = self.resources.get(kind, {}).get(name.lower())
        if found is None and kind == "pipeline":
            return next((each for each in self.all(kind) if name.lower() in each.fabric_ids), None)
        return found

    def get(self, kind: Kind, name: str) -> Resource:
        resource = self.find(kind, name)
        if resource is None:
            hint = did_you_mean(name, (known.name for known in self.all(kind)))
            raise NotFound(f"There is no {LABELS[kind]} '{name}'.{hint}")
        return resource

    def all(self, kind: Kind) -> list[Resource]:
        return list(self.resources.get(kind, {}).values())

    def every_resource(self) -> list[Resource]:
        return [resource for named in self.resources.values() for resource in named.values()]

    def library_of(self, pipeline: Resource) -> Json:
        """The pipeline's `pipeline().libraryVariables`."""
        given = {name.lower() for name in self.library_variables}
        defaults = {name: value for name, value in pipeline.library_variables.items() if name.lower() not in given}
        return defaults | self.library_variables

    def needed_by(self, start: str, of_kind: Kind = "pipeline") -> "Factory":
        """The part of the factory that one pipeline, or another resource, can reach."""
        part = Factory(self.name, {}, self.global_parameters, self.library_variables)
        # Keep every overridden linked service: it may allow a host under --local, or be the default workspace.
        queue = [self.get(of_kind, start), *(each for each in self.all("linkedService") if each.overridden)]
        while queue:
            resource = queue.pop()
            if part.find(resource.kind, resource.name):
                continue
            part.add(resource)
            for _, kind, reference in references_in(resource.properties):
                name = reference["referenceName"]
                if not isinstance(name, str) or name.startswith("@"):
                    queue += self.all(kind)
                elif found := self.find(kind, name):
                    queue.append(found)
        return part


def references_in(value: Any, path: str = "") -> Iterator[tuple[str, Kind, Json]]:
    """Every typed reference in JSON, with its property path."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from references_in(item, f"{path}[{index}]")
    elif isinstance(value, dict):
        if "referenceName" in value and (kind := REFERENCE_TYPES.get(str(value.get("type")).lower())):
            yield path, kind, value
        for key, item in value.items():
            if isinstance(item, dict | list):
                yield from references_in(item, f"{path}.{key}" if path else key)
