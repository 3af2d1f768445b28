"""A run's causes of failure, with what each activity was working on."""

from collections.abc import Iterator
from typing import Any

from monitor.causes import Failures, Link, last_record
from monitor.outline import outline_of
from monitor.why_types import Cause, Resolved, Why
from shared.definitions.loading.files import as_object, objects_in
from shared.definitions.settings import at
from shared.lineage.locations import of_settings
from shared.runs.records import ActivityRun, PipelineRun, iteration_suffix
from shared.runs.runtime import Runtime

_MOST_CAUSES = 200
# The settings that say what an activity was asked to do, and their labels.
_SHOWN = {
    "url": "URL",
    "functionName": "function",
    "notebookPath": "notebook",
    "storedProcedureName": "procedure",
    "sqlReaderStoredProcedureName": "procedure",
    "sqlWriterStoredProcedureName": "procedure",
    "sqlReaderQuery": "SQL",
    "oracleReaderQuery": "SQL",
    "query": "query",
    "preCopyScript": "pre-copy script",
    "wildcardFolderPath": "wildcard folder",
    "wildcardFileName": "wildcard",
    "fileListPath": "file list",
}


def why(runtime: Runtime, run: PipelineRun) -> Why:
    failures = Failures(runtime, run, outline_of(runtime, run))
    found: dict[tuple[str, str], tuple[list[Link], bool]] = {}
    for paths, handled in ((failures.unhandled(), False), (failures.all(), run.status in ("Succeeded", "Failed"))):
        for path in paths:
            found.setdefault((path[-1].run_id, path[-1].line.order), (path, handled))
    causes = [_cause(runtime, path, handled) for path, handled in list(found.values())[:_MOST_CAUSES]]
    more = len(found) - len(causes)
    if run.status == "Failed" and all(cause.handled for cause in causes):
        causes.insert(0, Cause(run.pipeline_name, "", run.message, False, run.run_id))
    return Why(run.run_id, run.pipeline_name, run.status, causes, more)


def _cause(runtime: Runtime, path: list[Link], handled: bool) -> Cause:
    record = last_record(runtime, path)
    names = [link.line.name + iteration_suffix(link.line.iteration) for link in path]
    return Cause(
        record.pipeline_name,
        record.activity_name,
        record.error.message,
        handled,
        record.pipeline_run_id,
        record.error.error_code,
        names,
        list(_resolved(record)),
    )


def _resolved(record: ActivityRun) -> Iterator[Resolved]:
    for dataset in record.datasets:
        settings = at(dataset.type_properties, "location") or dataset.type_properties
        yield Resolved(dataset.role, f"{of_settings(dataset.linked_service, settings)} (dataset {dataset.name})")
    given = as_object(record.input)
    source = at(given, "source")
    for settings in (given, at(given, "storeSettings"), source, at(source, "storeSettings"), at(given, "sink")):
        yield from (Resolved(label, text) for key, label in _SHOWN.items() if (text := _text(at(settings, key))))
    yield from (Resolved("SQL", text) for each in objects_in(at(given, "scripts")) if (text := _text(at(each, "text"))))


def _text(value: Any) -> str:
    return value if isinstance(value, str) else ""
