"""The SQL, procedures, tables and files that a pipeline's activities name, read without running anything."""

import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from shared.dataflows.power_query.flows import sinks_of
from shared.definitions import catalog
from shared.definitions.catalog.entries import DatabaseConnector, FileConnector
from shared.definitions.factory import Factory, Resource
from shared.definitions.graph import Graph, Node
from shared.definitions.loading.files import as_object, objects_in
from shared.definitions.settings import Json, at, literal
from shared.expressions import is_expression

_SQL_KEYS = ("sqlReaderQuery", "query", "preCopyScript")
_PROCEDURE_KEYS = ("storedProcedureName", "sqlReaderStoredProcedureName", "sqlWriterStoredProcedureName")
_PARAMETER = re.compile(r"@?\{?(dataset\(\)|pipeline\(\)\.parameters)(?:\.(\w+)|\.\w+\['([^']*)'\])\}?$")
_PATH_KEYS = ("container", "fileSystem", "bucketName", "folderPath", "fileName")


class Use(NamedTuple):
    pipeline: Resource
    activity: str
    service: Resource
    kind: Literal["sql", "procedure", "table", "file"]
    text: str
    is_known: bool  # false if `text` holds an expression
    is_written: bool = False
    variables: tuple[str, ...] = ()  # a script's parameters


def engine_of(service: Resource) -> str:
    """The SQL that its stand-in speaks. Empty if it has none."""
    entry = catalog.connector(service.type)
    return entry.engine if isinstance(entry, DatabaseConnector) and not service.overridden else ""


def uses_of(factory: Factory) -> list[Use]:
    return [
        use
        for pipeline in factory.all("pipeline")
        for node in Graph.of(pipeline).active_nodes()
        for use in _uses(factory, pipeline, node)
    ]


def with_callers(factory: Factory, pipelines: set[str]) -> list[str]:
    """The names of these pipelines, and of all that call them."""
    calls = {
        each.name: {(node.called_pipeline or "").lower() for node in Graph.of(each).active_nodes()}
        for each in factory.all("pipeline")
    }
    found = list(pipelines)
    for name in found:
        found += [caller for caller, called in calls.items() if name.lower() in called and caller not in found]
    return sorted(found)


def _uses(factory: Factory, pipeline: Resource, node: Node) -> Iterator[Use]:
    properties = node.type_properties
    if service := _target(factory, "linkedService", node.definition.get("linkedServiceName")):
        yield from _sql_in(Use(pipeline, node.name, service, "sql", "", True), properties)
    source, sink = as_object(properties.get("source")), as_object(properties.get("sink"))
    ends = [
        (each, source, False)
        for each in objects_in([properties.get("dataset"), *objects_in(node.definition.get("inputs"))])
    ]
    ends += [(each, sink, True) for each in objects_in(node.definition.get("outputs"))]
    if flow := _target(factory, "dataflow", at(properties, "dataflow")):
        own = as_object(flow.properties.get("typeProperties"))
        ends += [(as_object(each.get("dataset")), {}, False) for each in objects_in(own.get("sources"))]
        ends += [(as_object(each.get("dataset")), {}, True) for _, each in sinks_of(own, properties)]
    for reference, settings, is_written in ends:
        dataset = _target(factory, "dataset", reference)
        service = dataset and _target(factory, "linkedService", dataset.properties.get("linkedServiceName"))
        if dataset and service:
            use = Use(pipeline, node.name, service, "table", "", True, is_written or node.kind == "delete")
            named = list(_sql_in(use, settings))
            yield from named
            if is_written or not named:
                yield from _place(use, dataset, reference, settings)


def _sql_in(use: Use, settings: Json) -> Iterator[Use]:
    if not engine_of(use.service):
        return
    for key in (*_SQL_KEYS, *_PROCEDURE_KEYS):
        text, is_known = _text(at(settings, key))
        if text:
            yield use._replace(kind="sql" if key in _SQL_KEYS else "procedure", text=text, is_known=is_known)
    for script in objects_in(settings.get("scripts")):
        text, is_known = _text(script.get("text"))
        names = tuple(f"@{each.get('name')}" for each in objects_in(script.get("parameters")))
        yield use._replace(kind="sql", text=text, is_known=is_known, variables=names)


def _place(use: Use, dataset: Resource, reference: Json, settings: Json) -> Iterator[Use]:
    def filled(value: Any) -> tuple[str, bool]:
        """A value that is only a parameter becomes its argument, or its default."""
        text, is_known = _text(value)
        for owner, arguments in ((dataset, as_object(reference.get("parameters"))), (use.pipeline, {})):
            if not is_known and (found := _PARAMETER.match(text)) and (found[1] == "dataset()") == (owner is dataset):
                given = at(arguments, "datasetSettings", found[3]) if found[3] else at(arguments, found[2])
                given = at(owner.properties, "parameters", found[2] or "", "defaultValue") if given is None else given
                text, is_known = (text, False) if given is None else _text(given)
        return text, is_known

    properties = as_object(dataset.properties.get("typeProperties"))
    if engine_of(use.service):
        parts = [
            filled(at(properties, key)) for key in (("schema", "table") if at(properties, "table") else ("tableName",))
        ]
        if name := ".".join(f"[{text}]" if len(parts) > 1 and text[0] != "[" else text for text, _ in parts if text):
            yield use._replace(text=name, is_known=all(is_known for _, is_known in parts))
    elif isinstance(catalog.connector(use.service.type), FileConnector) and not use.service.overridden:
        location, store = as_object(properties.get("location")) or properties, at(settings, "storeSettings")
        parts = [filled(at(store, f"wildcard{key}") or at(location, key)) for key in _PATH_KEYS]
        path = "/".join(
            text.strip("/") if is_known else f"<{' '.join(text.split())}>"
            for text, is_known in parts
            if text.strip("/ ")
        )
        yield use._replace(
            kind="file", text=path + "/" * (bool(path) and not parts[-1][0]), is_known=all(each for _, each in parts)
        )


def _text(value: Any) -> tuple[str, bool]:
    if is_expression(value):
        return str(value["value"] if isinstance(value, dict) else value), False
    return ("" if (written := literal(value)) is None else str(written)), True


def _target(factory: Factory, kind: Literal["linkedService", "dataset", "dataflow"], reference: Any) -> Resource | None:
    name = literal(as_object(reference).get("referenceName"))
    return factory.find(kind, name) if isinstance(name, str) else None
