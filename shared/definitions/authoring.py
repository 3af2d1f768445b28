"""Writes the datasets and the pipeline of a copy, for the monitor's assistant and `headrace new copy`."""

import re
from hashlib import sha256
from posixpath import splitext
from typing import Literal, NamedTuple

import msgspec

from shared.definitions import catalog
from shared.definitions.catalog.entries import DatabaseConnector, FileConnector
from shared.definitions.factory import LABELS, Factory, Resource
from shared.definitions.formats import FORMATS
from shared.definitions.loading.activities import reference, string_literal
from shared.definitions.loading.files import as_object
from shared.definitions.settings import Json
from shared.errors import UsageError

Side = Literal["source", "sink"]
Holds = Literal["files", "database", "other"]

_EXTENSIONS = {
    "DelimitedText": (".csv", ".tsv", ".txt"),
    "Parquet": (".parquet",),
    "Json": (".json", ".jsonl", ".ndjson"),
    "Avro": (".avro",),
    "Orc": (".orc",),
    "Excel": (".xlsx", ".xls"),
    "Xml": (".xml",),
}
# ADF names a location, a dataset, a source and their settings after the linked service's type, except for these.
_DATASET_STEMS = {"AzureStorage": "AzureBlobStorage", "AzureSqlDatabase": "AzureSql"}
_SETTINGS_STEMS = {"FtpServer": "Ftp", "HttpServer": "Http", "AzureSqlMI": "SqlMI", "AzureSqlDW": "SqlDW"}
_SETTINGS_STEMS |= {"RestResource": "Rest", "Azure": "AzureTable", "AzureBlob": "Blob"}
_NAME = re.compile(r"\w[\w -]{0,99}(?<! )")
_RUN_STAMP = "data_@{formatDateTime(pipeline().TriggerTime, 'yyyyMMddHHmmss')}_@{pipeline().RunId}"


class Choice(msgspec.Struct, rename="camel"):
    """Something that a copy can read or write."""

    kind: Literal["dataset", "linkedService"]
    name: str
    type: str
    holds: Holds
    writable: bool
    parameters: list[str]


class End(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    """One end of a copy: an existing dataset, or else a location in a linked service."""

    dataset: str = ""
    linked_service: str = ""
    parameters: Json = {}  # of the dataset or linked service
    # A table, or `container/folder/file`. A last part with no extension is a folder, and a source's may hold wildcards.
    location: str = ""
    format: str = ""
    delimiter: str = ""
    query: str = ""


class CopyPlan(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    name: str
    source: End
    sink: End
    incremental: bool = False
    # The watermark column of an incremental copy from a database.
    column: str = ""
    # With these, a database sink upserts. Without, it appends.
    keys: list[str] = []


class Endpoint(NamedTuple):
    dataset: Resource
    is_new: bool
    holds: Holds
    # What the activity gives as its input or output, and as its `source` or `sink`.
    reference: Json
    settings: Json


def choices(factory: Factory) -> list[Choice]:
    found = []
    for resource in (*factory.all("linkedService"), *factory.all("dataset")):
        parameters = list(as_object(resource.properties.get("parameters")))
        if resource.kind == "dataset" and (entry := catalog.dataset_type(resource.type)) and entry.source:
            writable = entry.sink is not None
            found.append(Choice("dataset", resource.name, resource.type, _holds(resource), writable, parameters))
        elif resource.kind == "linkedService" and (store := _connector(resource)):
            writable = store.writable
            found.append(Choice("linkedService", resource.name, resource.type, _holds(resource), writable, parameters))
    return sorted(found, key=lambda choice: (choice.kind == "dataset", choice.name.lower()))


def draft_copy(factory: Factory, plan: CopyPlan) -> list[Resource]:
    """The new datasets, then the pipeline. None has the name of a definition in the factory."""
    if not _NAME.fullmatch(plan.name):
        raise UsageError("Give the pipeline a name of up to 100 letters, digits, spaces, hyphens and underscores.")
    stem = re.sub(r"\W", "_", plan.name)
    source = endpoint(factory, plan.source, "source", f"{stem}_source")
    usual = "Binary" if format_name(source.dataset) == "Binary" else "Parquet"
    sink = endpoint(factory, plan.sink, "sink", f"{stem}_sink", usual)
    properties: Json = {"source": source.settings, "sink": sink.settings}
    if plan.keys and sink.holds != "database":
        raise UsageError("Key columns apply only to a database sink, which then upserts.")
    if plan.keys:
        sink.settings.update(writeBehavior="upsert", upsertSettings={"keys": list(map(_literal, plan.keys))})
    if plan.incremental or plan.column:
        properties["incremental"] = _incremental(plan, source, sink)
    elif source.holds == sink.holds == "files" and _file_name(sink) and not _file_name(source):
        sink.settings.setdefault("storeSettings", {})["copyBehavior"] = "MergeFiles"
    elif source.holds != "files" and sink.holds == "files" and not _file_name(sink):
        _name_the_file(plan, source, sink, stem)
    activity = {
        "name": "Copy",
        "type": "Copy",
        "dependsOn": [],
        "typeProperties": properties,
        "inputs": [source.reference],
        "outputs": [sink.reference],
    }
    resources = [each.dataset for each in (source, sink) if each.is_new]
    resources.append(Resource("pipeline", plan.name, {"activities": [activity]}))
    for resource in resources:
        if factory.find(resource.kind, resource.name):
            raise UsageError(f"There is a {LABELS[resource.kind]} '{resource.name}' already. Choose another name.")
    return resources


def with_resources(factory: Factory, resources: list[Resource]) -> Factory:
    extended = factory.copy()
    for resource in resources:
        extended.add(resource)
    return extended


def endpoint(factory: Factory, end: End, side: Side, name: str, usual_format: str = "") -> Endpoint:
    """`name` is for the dataset, if one has to be made."""
    if bool(end.dataset) == bool(end.linked_service):
        raise UsageError(f"Choose one dataset or one linked service as the {side}.")
    wildcards: Json = {}
    if end.dataset:
        if end.location or end.format or end.delimiter:
            raise UsageError(f"Dataset '{end.dataset}' has its own location and format. Leave out the {side}'s.")
        dataset = factory.get("dataset", end.dataset)
        named = reference("Dataset", dataset.name, end.parameters)
        service_name = as_object(dataset.properties.get("linkedServiceName")).get("referenceName")
        service = factory.get("linkedService", str(service_name))
    else:
        service = factory.get("linkedService", end.linked_service)
        connector = _connector(service)
        if connector is None:
            raise UsageError(f"Linked service '{service.name}' holds no files or tables. Choose one of its datasets.")
        if side == "sink" and not connector.writable:
            raise UsageError(f"Linked service '{service.name}' ({service.type}) can only be read.")
        if isinstance(connector, FileConnector):
            kind, properties, wildcards = _files(service, connector, end, side, usual_format)
        else:
            kind, properties = _table(service, connector, end, side)
        linked = reference("LinkedService", service.name, end.parameters)
        dataset = Resource("dataset", name, {"type": kind, "linkedServiceName": linked, "typeProperties": properties})
        named = reference("Dataset", name)
    if end.query and (side == "sink" or _holds(dataset) != "database"):
        raise UsageError("Only a database source takes a query.")
    settings = _settings(dataset, service, end, side, wildcards)
    return Endpoint(dataset, not end.dataset, _holds(dataset), named, settings)


def _connector(service: Resource) -> FileConnector | DatabaseConnector | None:
    connector = catalog.connector(service.type)
    if isinstance(connector, DatabaseConnector) and not catalog.dataset_type(_table_type(service)):
        return None  # it has objects or entities in place of tables
    return connector if isinstance(connector, FileConnector | DatabaseConnector) and not connector.local_only else None


def _table_type(service: Resource) -> str:
    return f"{_DATASET_STEMS.get(service.type, service.type)}Table"


def format_name(dataset: Resource) -> str:
    return entry.format if (entry := catalog.dataset_type(dataset.type)) else ""


def _holds(resource: Resource) -> Holds:
    entry = (catalog.dataset_type if resource.kind == "dataset" else catalog.connector)(resource.type)
    kind = entry.kind if entry else "other"
    return "files" if kind == "files" else "database" if kind == "database" else "other"


def _files(
    service: Resource, connector: FileConnector, end: End, side: Side, usual_format: str
) -> tuple[str, Json, Json]:
    """The dataset's type and properties, and the wildcards that go in the activity."""
    store = _DATASET_STEMS.get(service.type, service.type)
    parts = [part for part in end.location.replace("\\", "/").split("/") if part]
    location: Json = {"type": f"{store}Location"}
    if key := connector.container_key:
        if not parts:
            raise UsageError(f"Give the {side}'s path, as container/folder or container/folder/file.")
        location[key] = parts.pop(0)
    name = parts.pop() if parts and not end.location.endswith("/") and re.search(r"[.*?]", parts[-1]) else ""
    folder, wildcards = "/".join(parts), {}
    if connector.serves_urls:
        location["relativeUrl"], name = end.location, name.partition("?")[0]
    elif re.search(r"[*?]", end.location):
        if side == "sink":
            raise UsageError("A sink's path cannot hold wildcards.")
        wildcards = {"wildcardFolderPath": folder, "wildcardFileName": name or "*"}
    else:
        location |= {"folderPath": folder, "fileName": name}
    extension = splitext(name.lower().removesuffix(".gz"))[1]
    kind = _format(end.format, extension, side, "" if name else usual_format)
    properties: Json = {"location": _literals(location)}
    if kind == "DelimitedText":
        delimiter = end.delimiter.replace("\\t", "\t") or ("\t" if extension == ".tsv" else ",")
        properties |= {"columnDelimiter": delimiter, "quoteChar": '"', "escapeChar": '"', "firstRowAsHeader": True}
    elif kind == "Excel":
        properties |= {"sheetIndex": 0, "firstRowAsHeader": True}
    if name.lower().endswith(".gz") and kind != "Binary":
        properties |= {"compressionCodec": "gzip"} if kind == "DelimitedText" else {"compression": {"type": "gzip"}}
    return kind, properties, _literals(wildcards)


def _format(given: str, extension: str, side: Side, usual: str) -> str:
    allowed = [name for name, models in FORMATS.items() if side == "source" or models.write]
    by_extension = next((name for name, extensions in _EXTENSIONS.items() if extension in extensions), usual)
    wanted = "delimitedtext" if given.lower() == "csv" else (given or by_extension).lower()
    for name in allowed:
        if name.lower() == wanted:
            return name
    raise UsageError(f"Choose the {side}'s format: one of {', '.join(allowed)}.")


def _table(service: Resource, connector: DatabaseConnector, end: End, side: Side) -> tuple[str, Json]:
    if not (end.location or end.query):
        raise UsageError(f"Give the {side}'s table, as schema.table.")
    if end.location and end.query:
        raise UsageError(f"Give a table or a query, not both: the query would be read, and '{end.location}' ignored.")
    schema, _, table = end.location.rpartition(".")
    whole = not connector.has_schemas or re.search(r'["`\[]|\..*\.', end.location)
    properties = {"tableName": end.location} if whole else {"schema": schema, "table": table}
    return _table_type(service), _literals(properties)


def _settings(dataset: Resource, service: Resource, end: End, side: Side, wildcards: Json) -> Json:
    stem, connector = dataset.type.removesuffix("Table"), _connector(service)
    settings: Json = {"type": _SETTINGS_STEMS.get(stem, stem) + side.title()}
    if format_name(dataset):
        store = _DATASET_STEMS.get(service.type, service.type)
        verb = "Read" if side == "source" else "Write"
        settings["storeSettings"] = {"type": f"{_SETTINGS_STEMS.get(store, store)}{verb}Settings", **wildcards}
        if side == "source" and not (isinstance(connector, FileConnector) and connector.serves_urls):
            settings["storeSettings"]["recursive"] = not wildcards
        if side == "sink" and format_name(dataset) == "DelimitedText":
            settings["formatSettings"] = {"type": "DelimitedTextWriteSettings", "fileExtension": ".csv"}
    elif end.query:
        settings[connector.query_key if isinstance(connector, DatabaseConnector) else "query"] = _literal(end.query)
    elif side == "sink" and _holds(dataset) == "database":
        settings["tableOption"] = "autoCreate"
    return settings


def _incremental(plan: CopyPlan, source: Endpoint, sink: Endpoint) -> Json:
    """The `incremental` setting. Also gives a sink's file a name for each run, so that none is overwritten."""
    if source.holds == "other":
        raise UsageError("An incremental copy needs a source of files or a database.")
    if source.holds == "files" and plan.column:
        raise UsageError("Files are copied incrementally by modified time. Leave out the column.")
    if source.holds == "database" and not plan.column:
        raise UsageError("An incremental copy from a database needs a column whose values grow.")
    if sink.holds == "files" and (_file_name(sink) or (source.holds == "database" and not sink.is_new)):
        raise UsageError(
            "Each incremental run would replace the file of the run before. "
            "As the sink, choose a linked service and a folder."
        )
    if sink.holds == "files" and source.holds == "database":
        sink.dataset.properties["parameters"] = {"fileName": {"type": "string"}}
        sink.dataset.properties["typeProperties"]["location"]["fileName"] = _expression("@dataset().fileName")
        extension = _EXTENSIONS.get(sink.dataset.type, ("",))[0]
        sink.reference["parameters"] = {"fileName": _expression(_RUN_STAMP + extension)}
    # A draft that is tried, changed and tried again must not start from the first try's watermark.
    ends = sha256(msgspec.json.encode([plan.source, plan.sink, plan.column], order="sorted")).hexdigest()[:6]
    return {"name": f"{plan.name}-{ends}"} | _literals({"column": plan.column})


def _name_the_file(plan: CopyPlan, source: Endpoint, sink: Endpoint, stem: str) -> None:
    """Only a table gives its name to the file. Rows from anywhere else would get a new file on each run."""
    if source.holds == "database" and not plan.source.query:
        return
    if not sink.is_new:
        raise UsageError(
            f"Dataset '{sink.dataset.name}' names no file, so each run would add another with the same rows. "
            "As the sink, choose a dataset with a file name, or a linked service and a path."
        )
    extension = _EXTENSIONS.get(sink.dataset.type, ("",))[0]
    sink.dataset.properties["typeProperties"]["location"]["fileName"] = stem + extension


def _file_name(end: Endpoint) -> object:
    properties = as_object(end.dataset.properties.get("typeProperties"))
    return as_object(properties.get("location") or properties).get("fileName")


def _expression(text: str) -> Json:
    return {"value": text, "type": "Expression"}


def _literals(values: dict[str, str]) -> Json:
    return {key: _literal(value) for key, value in values.items() if value}


def _literal(text: str) -> str:
    """Text that ADF will not take for an expression."""
    if not text.startswith("@") and "@{" not in text:
        return text
    return f"@string({string_literal(text)})"
