"""Turns version 1 definitions into version 2 ones that run one slice at a time."""

from collections.abc import Callable
from copy import deepcopy
from typing import TYPE_CHECKING

from shared.definitions.factory import Factory, Resource
from shared.definitions.loading.activities import add_reference_types, all_activities, reference
from shared.definitions.loading.files import as_object, objects_in
from shared.definitions.loading.slices import WINDOW, Slices
from shared.definitions.settings import Json, at, read
from shared.errors import UsageError
from shared.modules import deferred

if TYPE_CHECKING:
    from shared.definitions.loading import slice_series
    from shared.definitions.loading.availability import SlicedDataset
else:  # every factory passes through this module, and few are version 1
    [slice_series] = deferred("shared.definitions.loading", "slice_series")

_SERVICE_TYPES = {
    "AwsAccessKey": "AmazonS3",
    "AzureStorageSas": "AzureStorage",
    "Http": "HttpServer",
    **{f"OnPremises{kind}": kind for kind in ("SqlServer", "FileServer", "Oracle", "Odbc", "MySql", "PostgreSql")},
}
_DATASET_TYPES = {"AzureDataLakeStore": "AzureDataLakeStoreFile", "Http": "HttpFile", "AmazonS3": "AmazonS3Object"}
_SERVICE_KEYS = ("linkedServiceName", "scriptLinkedService", "jarLinkedService", "sparkJobLinkedService")
_DATASET_KEYS = ("availability", "external", "published", "policy", "createTime")
_PIPELINE_KEYS = ("start", "end", "isPaused", "pipelineMode", "expirationTime", "hubName", "runtimeInfo")
_SLICE_POLICY = ("concurrency", "executionPriorityOrder", "style", "delay", "longRetry", "longRetryInterval")
_CLEANING = ("sqlWriterCleanupScript", "sliceIdentifierColumnName", "preCopyScript")
_SCHEDULED = "The slices of this version 1 pipeline run once its triggers are started: one for each activity."
_ON_DEMAND = "This version 1 pipeline has no active period, so it runs only on demand."


def normalise(resources: list[Resource], factory: Factory, *, adds_triggers: bool = True) -> None:
    """Rewrites in place those that are version 1. The factory supplies the datasets that their pipelines name."""
    timings = {
        each.name.lower(): {key: each.properties.get(key) for key in ("availability", "policy")}
        for each in resources
        if each.kind == "dataset" and "availability" in each.properties
    }

    def sliced(name: str) -> "SlicedDataset":
        from shared.definitions.loading.availability import SlicedDataset

        if name.lower() not in timings:
            raise UsageError(f"Dataset '{factory.get('dataset', name).name}' has no availability.")
        return read(SlicedDataset, timings[name.lower()], name)

    scheduled: list[slice_series.Scheduled] = []
    for resource in sorted(resources, key=lambda each: each.kind == "pipeline"):
        try:
            if resource.kind == "linkedService":
                _service(resource.properties)
            elif resource.kind == "dataset":
                _dataset(resource.properties)
            elif resource.kind == "pipeline":
                scheduled += _Pipeline(resource, factory, timings, sliced).normalise(adds_triggers)
        except UsageError as error:
            resource.broken = str(error)
    if scheduled:
        slice_series.add_series(factory, scheduled, sliced)


def has_old_references(pipeline: Resource) -> bool:
    return any(_old_references(each, "outputs") for each in all_activities(pipeline.properties.get("activities")))


def _name_services(settings: Json) -> None:
    """Version 1 gives a linked service's bare name where version 2 has a reference."""
    for key in _SERVICE_KEYS:
        if isinstance(settings.get(key), str):
            settings[key] = reference("LinkedService", settings[key])


def _service(properties: Json) -> None:
    properties.pop("hubName", None)
    _name_services(as_object(properties.get("typeProperties")))
    if (kind := str(properties.get("type"))) in _SERVICE_TYPES:
        properties["type"] = _SERVICE_TYPES[kind]
    if gateway := as_object(properties.get("typeProperties")).pop("gatewayName", None):
        properties["connectVia"] = reference("IntegrationRuntime", gateway)


def _dataset(properties: Json) -> None:
    add_reference_types(properties)
    service = properties.get("linkedServiceName")
    if not isinstance(service, str) and "availability" not in properties:
        return
    if isinstance(service, str):
        properties["linkedServiceName"] = reference("LinkedService", service)
    if (kind := str(properties.get("type"))) in _DATASET_TYPES:
        properties["type"] = _DATASET_TYPES[kind]
    for column in objects_in(properties.get("structure")):
        if str(column.get("type")).lower() == "int":
            column["type"] = "Int32"
    for key in _DATASET_KEYS:
        properties.pop(key, None)
    slices = Slices("dataset()")
    properties["typeProperties"] = slices.rewrite(properties.get("typeProperties") or {})
    if slices.used:
        _declare_window(properties)


def _declare_window(properties: Json, is_needed: bool = True) -> None:
    declared = {"type": "string"} if is_needed else {"type": "string", "defaultValue": ""}
    properties["parameters"] = {name: dict(declared) for name in WINDOW} | as_object(properties.get("parameters"))


def _old_references(activity: Json, side: str) -> list[Json]:
    """Version 1's references, which give only a name."""
    return [entry for entry in objects_in(activity.get(side)) if "name" in entry and "referenceName" not in entry]


class _Pipeline:
    def __init__(
        self, pipeline: Resource, factory: Factory, timings: dict[str, Json], sliced: Callable[[str], "SlicedDataset"]
    ) -> None:
        self.pipeline = pipeline
        self.factory = factory
        self.timings, self.sliced = timings, sliced
        self.slices = Slices("pipeline().parameters")

    def normalise(self, adds_triggers: bool) -> list["slice_series.Scheduled"]:
        """Returns the activities that are to run on a schedule."""
        properties = self.pipeline.properties
        activities = list(all_activities(properties.get("activities")))
        old = [
            activity
            for activity in activities
            if _old_references(activity, "inputs") or _old_references(activity, "outputs")
        ]
        period = {key: properties.get(key) for key in ("start", "end", "isPaused")}
        is_active = adds_triggers and period["start"] and str(properties.get("pipelineMode")).lower() != "onetime"
        scheduled = [
            slice_series.Scheduled(
                self.pipeline,
                each,
                period,
                deepcopy({key: at(each, key) for key in ("policy", "scheduler")}),
                _old_references(each, "inputs"),
                _old_references(each, "outputs"),
            )
            for each in old
            if is_active and _old_references(each, "outputs")
        ]
        for key in _PIPELINE_KEYS:
            properties.pop(key, None)
        producers = {str(out["name"]).lower(): each for each in old for out in _old_references(each, "outputs")}
        for activity in old:
            self._add_dependencies(activity, producers)
        for activity in activities:
            add_reference_types(activity)
            activity.pop("scheduler", None)
            self._policy(activity)
            _name_services(activity)
            as_object(activity.get("typeProperties")).pop("executionLocation", None)
        for activity in old:
            self._activity(activity)
        if self.slices.used or scheduled:
            _declare_window(properties, is_needed=self.slices.used)
        if old:
            self.pipeline.notes = [*self.pipeline.notes, _SCHEDULED if scheduled else _ON_DEMAND]
        return scheduled

    def _add_dependencies(self, activity: Json, producers: dict[str, Json]) -> None:
        """An activity waits for those that write its inputs."""
        dependencies = objects_in(activity.get("dependsOn"))
        for entry in _old_references(activity, "inputs"):
            producer = producers.get(str(entry["name"]).lower(), activity)
            if producer is not activity and all(each.get("activity") != producer.get("name") for each in dependencies):
                dependencies.append({"activity": producer.get("name"), "dependencyConditions": ["Succeeded"]})
        activity["dependsOn"] = dependencies

    def _policy(self, activity: Json) -> None:
        if "Policy" in activity:
            activity.setdefault("policy", activity.pop("Policy"))
        policy = as_object(activity.get("policy"))
        rounds, retry = policy.get("longRetry"), policy.get("retry", 0)
        if isinstance(rounds, int) and isinstance(retry, int) and rounds > 1:
            policy["retry"] = max(retry, 1) * rounds
        for key in [key for key in policy if key[:1].lower() + key[1:] in _SLICE_POLICY]:
            del policy[key]
        if policy.get("timeout") == "00:00:00":  # version 1's way to say "none"
            del policy["timeout"]

    def _activity(self, activity: Json) -> None:
        inputs, outputs = _old_references(activity, "inputs"), _old_references(activity, "outputs")
        settings = activity["typeProperties"] = self.slices.rewrite(activity.get("typeProperties") or {})
        kind = str(activity.get("type")).lower()
        for holder in (settings, at(settings, "stagingSettings"), at(settings, "redirectIncompatibleRowSettings")):
            _name_services(as_object(holder))
        if kind == "copy":
            # Only the first input is copied. The others are there to be waited for.
            if outputs:
                activity["outputs"] = [self._reference(outputs[0])]
            if inputs:
                self._copy_from(activity, inputs[0], outputs[0] if outputs else None)
            return
        activity.pop("inputs", None)
        activity.pop("outputs", None)
        if kind == "sqlserverstoredprocedure":
            output = self.factory.find("dataset", str(outputs[0]["name"])) if outputs else None
            if output:
                activity.setdefault("linkedServiceName", output.properties.get("linkedServiceName"))
            values = as_object(as_object(settings).get("storedProcedureParameters"))
            values.update({key: {"value": value} for key, value in values.items() if not isinstance(value, dict)})

    def _copy_from(self, activity: Json, entry: Json, output: Json | None) -> None:
        """Points a Copy at the slices of its input that it reads."""
        from shared.definitions.loading.slice_inputs import Period, for_each_slice, is_partitioned

        name, period = str(entry["name"]), Period.of(entry)
        dataset, window = self.factory.find("dataset", name), str((output or entry)["name"])
        is_alike = self.timings.get(name.lower(), {}).get("availability") == self.timings.get(window.lower(), {}).get(
            "availability"
        )
        if dataset is None or not is_partitioned(dataset) or (is_alike and period.is_the_window):
            activity["inputs"] = [self._reference(entry)]
            return
        self.slices.used = True
        slices, windows = self.sliced(name).availability, self.sliced(window).availability
        made = for_each_slice(dataset, slices, windows, period, lambda source: activity | {"inputs": [source]})
        sink = at(activity, "typeProperties", "sink")
        only_appends = "sql" in str(at(sink, "type")).lower() and not any(at(sink, key) for key in _CLEANING)
        if made["type"] == "ForEach" and not only_appends:
            raise UsageError(
                f"A slice of '{activity.get('name')}' may read several slices of '{name}', each of which would replace "
                "the one before. That is supported only into a SQL table, with no cleanup script."
            )
        activity.clear()
        activity.update(made)

    def _reference(self, entry: Json) -> Json:
        from shared.definitions.loading.slice_inputs import is_partitioned

        name = str(entry["name"])
        dataset = self.factory.find("dataset", name)
        if dataset is None or not is_partitioned(dataset):
            return reference("Dataset", name, as_object(entry.get("parameters")))
        self.slices.used = True
        return reference("Dataset", name, {bound: f"@pipeline().parameters.{bound}" for bound in WINDOW})
