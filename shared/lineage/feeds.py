"""What one activity reads and writes, from its evaluated definition."""

from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any, NamedTuple

from shared.connections.resolver import Resolver, Service
from shared.databases.model import Table
from shared.dataflows import graph as flows
from shared.dataflows.syntax import Literal, to_json
from shared.definitions.catalog.entries import DatabaseConnector
from shared.definitions.factory import Resource
from shared.definitions.loading.files import as_object, objects_in
from shared.definitions.settings import Json, at
from shared.errors import HeadraceError
from shared.lineage import locations
from shared.lineage.values import UNKNOWN
from shared.runs.messages import Step

_QUERY_KEYS = ("sqlReaderQuery", "oracleReaderQuery", "query", "SOQLQuery")
# The `typeProperties` that say where data comes from or goes, in lower case.
_DATA_KEYS = ("source", "sink", "dataset", "dataflow", "queries", "sinks", "scripts", "storedprocedurename")


class End(NamedTuple):
    dataset: str = ""
    location: str = ""  # see `locations`
    service: Service | None = None


# Where the rows go that a Lookup reads.
PIPELINE = End()


def data_settings(activity: Json) -> Json:
    """The part of an activity that `Feeds` reads, so that no more need be evaluated."""
    written = as_object(activity.get("typeProperties"))
    properties = {key: value for key, value in written.items() if key.lower() in _DATA_KEYS}
    beside = {key: activity.get(key) for key in ("inputs", "outputs", "linkedServiceName")}
    return beside | {"typeProperties": properties} if properties or beside["inputs"] else {}


class Feeds:
    def __init__(self, resolver: Resolver, *, follows_routines: bool) -> None:
        """With `follows_routines`, the resolver's stand-ins are asked for the text of procedures and views."""
        self._resolver, self._follows_routines = resolver, follows_routines
        self._routines: dict[str, dict[Table, str]] = {}

    def of_step(self, step: Step) -> list[tuple[End, End]]:
        beside = {"inputs": step.inputs, "outputs": step.outputs, "linkedServiceName": step.linked_service}
        return self.of(beside | {"typeProperties": step.properties})

    def of(self, activity: Json) -> list[tuple[End, End]]:
        """Pairs of a source and what it feeds."""
        found = []
        with suppress(HeadraceError):  # `validate` and the run report what is wrong with it
            for pair in self._pairs(activity):
                found.append(pair)
        return found

    def dataset(self, reference: Json, store_settings: Any = None) -> End:
        try:
            dataset = self._resolver.dataset(reference)
        except HeadraceError:
            return End(str(reference.get("referenceName")))
        return End(dataset.name, locations.of_dataset(dataset, as_object(store_settings)), dataset.service)

    def _pairs(self, activity: Json) -> Iterator[tuple[End, End]]:
        """It goes by the keys that the activity has, so that a plug-in's activities count too."""
        properties = as_object(activity.get("typeProperties"))
        inputs, outputs = objects_in(activity.get("inputs")), objects_in(activity.get("outputs"))
        if inputs and outputs:
            yield from self._source(inputs[0], at(properties, "source"), self.dataset(outputs[0]))
            script, writer = (at(properties, "sink", key) for key in ("preCopyScript", "sqlWriterStoredProcedureName"))
            yield from self._sql(self._service_of(outputs[0]), [script], writer)
        elif at(properties, "dataset") and at(properties, "source"):
            yield from self._source(as_object(at(properties, "dataset")), at(properties, "source"), PIPELINE)
        elif flow := self._resolver.factory.find("dataflow", str(at(properties, "dataflow", "referenceName"))):
            yield from self._data_flow(flow, properties)
        elif service := activity.get("linkedServiceName"):
            scripts = [at(block, "text") for block in objects_in(at(properties, "scripts"))]
            yield from self._sql(service, scripts, at(properties, "storedProcedureName"))

    def _source(self, reference: Json, settings: Any, sink: End) -> Iterator[tuple[End, End]]:
        queries, procedure = [at(settings, key) for key in _QUERY_KEYS], at(settings, "sqlReaderStoredProcedureName")
        start = self.dataset(reference, at(settings, "storeSettings"))
        # A query replaces the dataset's table.
        yield start._replace(location="") if any(queries) or procedure else start, sink
        yield from self._sql(self._service_of(reference), queries, procedure, sink)

    def _data_flow(self, resource: Resource, properties: Json) -> Iterator[tuple[End, End]]:
        flow = flows.load(self._resolver.factory, resource, at(properties, "dataflow"), properties)

        def given(step: flows.FlowStep, kind: str) -> Json:
            parameters = at(flow.instances[step.prefix].reference, f"{kind}Parameters", step.name)
            parameters = as_object(at(parameters, kind) or parameters)
            return {**step.entry[kind], "parameters": as_object(step.entry[kind].get("parameters")) | parameters}

        def end(step: flows.FlowStep, wildcard: Any = None) -> End:
            """A wildcard path replaces the folder and the file name."""
            if "dataset" in step.entry:
                return self.dataset(
                    given(step, "dataset"), {"wildcardFolderPath": wildcard, "wildcardFileName": wildcard}
                )
            options = {name: self._option(flow, step, name) for name in step.options if name in locations.KEYS}
            options |= {"folderPath": wildcard, "fileName": ""} if wildcard else {}
            location = locations.of_settings(str(at(step.entry, "linkedService", "referenceName")), options)
            with suppress(HeadraceError):
                return End("", location, self._resolver.service(given(step, "linkedService")))
            return End("", location)

        def is_stored(step: flows.FlowStep) -> bool:
            return any(isinstance(step.entry.get(kind), dict) for kind in ("dataset", "linkedService"))

        for sink in filter(is_stored, flow.sinks):
            target = end(sink)
            for step in filter(is_stored, flow.upstream(sink.key)):
                if step.kind == "source":
                    query, procedure = (self._option(flow, step, name) for name in ("query", "procedureName"))
                    wildcards = self._option(flow, step, "wildcardPaths") or [None]
                    for wildcard in wildcards if isinstance(wildcards, list) else [wildcards]:
                        yield end(step)._replace(location="") if query or procedure else end(step, wildcard), target
                    has_dataset = "dataset" in step.entry
                    service = self._service_of(given(step, "dataset")) if has_dataset else given(step, "linkedService")
                    yield from self._sql(service, [query], procedure, target)

    def _option(self, flow: flows.Flow, step: flows.FlowStep, name: str) -> Any:
        if name not in step.options or step.written(name) is not None:
            return step.written(name)
        written = to_json(step.options[name], lambda node: node.value if isinstance(node, Literal) else None)
        if isinstance(written, list) and None not in written:
            return written
        from shared.dataflows.compiler import option_value  # loads DuckDB
        from shared.dataflows.engine import DuckDB

        with suppress(HeadraceError), closing(DuckDB()) as engine:
            return option_value(flow, step, name, self._resolver.factory, engine, self._resolver.now)
        return UNKNOWN

    def _sql(
        self, reference: Json, scripts: list[Any], procedure: Any, sink: End | None = None
    ) -> Iterator[tuple[End, End]]:
        """What the SQL moves inside its database, and what it returns to `sink`."""
        if not (any(scripts) or procedure):
            return
        service = self._resolver.service(reference)
        if not isinstance(service.entry, DatabaseConnector):
            return
        from shared.lineage.sql import SqlLineage  # loads sqlglot

        reader = SqlLineage(service.entry.engine, lambda name: self._definition_of(service, name))
        returned = [table for sql in scripts if sql for table in reader.read(str(sql))]
        returned += reader.follow(Table.parse(str(procedure))) if procedure else []

        def end(table: Table) -> End:
            return End("", locations.of_table(service.name, table), service)

        yield from ((end(source), end(target)) for source, target in reader.feeds)
        yield from ((end(table), sink) for table in returned if sink is not None)

    def _definition_of(self, service: Service, name: Table) -> str | None:
        from shared.lineage.sql import routines_of

        if service.name not in self._routines:
            self._routines[service.name] = routines_of(service) if self._follows_routines else {}
        return self._routines[service.name].get(Table(name.name.lower(), name.schema.lower() or "dbo"))

    def _service_of(self, dataset: Json) -> Json:
        return as_object(self._resolver.definition("dataset", dataset)["properties"].get("linkedServiceName"))
