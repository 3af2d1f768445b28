"""What `validate` says of Copy, Lookup, GetMetadata, Delete and file datasets, beyond their models."""

from typing import Any

from shared.definitions import catalog
from shared.definitions.catalog.entries import DatasetType
from shared.definitions.factory import Resource
from shared.definitions.files import StoreReadSettings
from shared.definitions.format_checks import format_problems, translator_problems
from shared.definitions.formats import FORMATS
from shared.definitions.inspection import Inspection
from shared.definitions.mapping import Translator
from shared.definitions.settings import Json, at, check, literal
from shared.expressions import is_expression


def _is_on(value: Any) -> bool:
    return str(literal(value)).lower() == "true"


def _entry(dataset: Resource | None) -> DatasetType | None:
    """None if the dataset or its type is unknown, which is reported elsewhere."""
    return catalog.dataset_type(dataset.type) if dataset else None


def _check_side(inspection: Inspection, activity: Json, side: str, dataset: Resource | None) -> None:
    entry = _entry(dataset)
    if dataset is None or entry is None:
        return
    opens, model = (entry.source, entry.source_model) if side == "source" else (entry.sink, entry.sink_model)
    written, own = at(activity, "typeProperties", side), at(dataset.properties, "typeProperties")
    if entry.format == "DelimitedText" and at(own, "columnDelimiter") == "":
        problem = f"dataset '{dataset.name}' has an empty columnDelimiter, which only a data flow accepts."
        inspection.error(f"typeProperties.{side}", problem)
    if opens is None:
        inspection.error(f"typeProperties.{side}", f"dataset '{dataset.name}' ({dataset.type}) cannot be a {side}.")
    elif side == "sink" and entry.writes_only_locally and not inspection.local:
        inspection.error(
            "typeProperties.sink", f"dataset '{dataset.name}' ({dataset.type}) is a sink only under --local."
        )
    elif isinstance(written, dict):
        inspection.settings(f"typeProperties.{side}", model, written)
        model.inspect(inspection, f"typeProperties.{side}", written)


def _first_dataset(inspection: Inspection, activity: Json, key: str) -> Resource | None:
    references = at(activity, key)
    if not isinstance(references, list) or not references:
        inspection.error(key, "a Copy activity needs a dataset here.")
        return None
    return inspection.target(references[0])


def _check_deleting_filters(inspection: Inspection, path: str, written: Any) -> None:
    """ADF would ignore a misspelt filter, and delete what it was meant to spare."""
    for finding in check(StoreReadSettings, written, path) if isinstance(written, dict) else ():
        if "Did you mean" in finding.warning:
            inspection.error(finding.path, "it looks misspelt, and more files would be deleted if it were ignored.")


def check_copy(inspection: Inspection, activity: Json) -> None:
    properties = at(activity, "typeProperties")
    source, sink = _first_dataset(inspection, activity, "inputs"), _first_dataset(inspection, activity, "outputs")
    _check_side(inspection, activity, "source", source)
    _check_side(inspection, activity, "sink", sink)
    if at(filters := at(properties, "source", "storeSettings"), "deleteFilesAfterCompletion"):
        _check_deleting_filters(inspection, "typeProperties.source.storeSettings", filters)
    if isinstance(translator := at(properties, "translator"), dict):
        inspection.settings("typeProperties.translator", Translator, translator)
        for problem in translator_problems(translator):
            inspection.error(problem.path, problem.message)
    if _is_on(at(properties, "logSettings", "enableCopyActivityLog")) and not at(
        properties, "logSettings", "logLocationSettings"
    ):
        inspection.error("typeProperties.logSettings", "the log needs logLocationSettings.")
    reads, writes = _entry(source), _entry(sink)
    if not (source and sink and reads and writes):
        return
    _check_incremental(inspection, properties, reads.kind == "files")
    if reads.is_binary(at(source.properties, "typeProperties")) and writes.is_binary(
        at(sink.properties, "typeProperties")
    ):
        for keys in (("translator", "mappings"), ("source", "additionalColumns")):
            if at(properties, *keys):
                inspection.error(".".join(("typeProperties", *keys)), "a binary copy has no columns.")
        return
    if "Binary" in (reads.format, writes.format) and not reads.writes_json:
        inspection.error("outputs", "a Binary dataset can be copied only from or to another Binary dataset.")
    if at(properties, "preserve") and not reads.kind == writes.kind == "files":
        inspection.error("typeProperties.preserve", "attributes can be preserved only from files to files.")


def _check_incremental(inspection: Inspection, properties: Any, is_files: bool) -> None:
    for keys in (("incremental",), ("source", "incremental")):
        path, written = ".".join(("typeProperties", *keys)), at(properties, *keys)
        if not isinstance(written, dict) or is_expression(written):
            continue
        if is_files and (at(written, "column") or at(written, "keys")):
            inspection.error(path, "files are copied incrementally by modified time; remove 'column' and 'keys'.")
        elif not is_files and not at(written, "column"):
            inspection.error(path, "name the 'column' whose values grow.")


def check_lookup(inspection: Inspection, activity: Json) -> None:
    dataset = inspection.target(at(activity, "typeProperties", "dataset"))
    _check_side(inspection, activity, "source", dataset)
    if (entry := _entry(dataset)) and entry.format == "Binary":
        inspection.error("typeProperties.dataset", "a Binary dataset has no rows to look up.")
    if at(activity, "typeProperties", "source", "incremental") is not None:
        inspection.error("typeProperties.source.incremental", "only Copy keeps a watermark.")
    if _is_on(at(activity, "typeProperties", "source", "storeSettings", "deleteFilesAfterCompletion")):
        inspection.error("typeProperties.source.storeSettings.deleteFilesAfterCompletion", "only Copy moves files.")


def check_metadata(inspection: Inspection, activity: Json) -> None:
    properties = at(activity, "typeProperties")
    dataset = inspection.target(at(properties, "dataset"))
    for key in ("wildcardFolderPath", "wildcardFileName", "prefix", "fileListPath", "fileFilter"):
        if at(properties, "storeSettings", key):
            advice = "GetMetadata does not take this. Put a wildcard in the dataset's file name."
            inspection.error(f"typeProperties.storeSettings.{key}", advice)
    if (entry := _entry(dataset)) and entry.format and isinstance(written := at(properties, "formatSettings"), dict):
        inspection.settings("typeProperties.formatSettings", FORMATS[entry.format].read, written)


def check_delete(inspection: Inspection, activity: Json) -> None:
    properties = at(activity, "typeProperties")
    dataset = inspection.target(at(properties, "dataset"))
    if dataset and (entry := _entry(dataset)) and entry.kind != "files":
        inspection.error("typeProperties.dataset", f"Delete removes files, and '{dataset.name}' is a {dataset.type}.")
    _check_deleting_filters(inspection, "typeProperties.storeSettings", at(properties, "storeSettings"))
    if _is_on(at(properties, "enableLogging")) and not at(properties, "logStorageSettings", "linkedServiceName"):
        inspection.error("typeProperties.logStorageSettings", "enableLogging needs a linkedServiceName here.")


def check_file_dataset(inspection: Inspection, properties: Json) -> None:
    for problem in format_problems(str(at(properties, "type")), at(properties, "typeProperties")):
        inspection.error(problem.path, problem.message)
    service = inspection.target(at(properties, "linkedServiceName"))
    connector = catalog.connector(service.type) if service and not is_expression(service.type) else None
    if service and connector and connector.kind != "files":
        inspection.error("linkedServiceName", f"'{service.name}' is a {service.type}, which holds no files.")
