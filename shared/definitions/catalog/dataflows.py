"""Mapping data flows, Power Query flows and Delta tables."""

from typing import TYPE_CHECKING

from shared.definitions.catalog.entries import ActivityType, DatasetType, Plugin, Usage, always
from shared.definitions.dataflows import (
    ExecuteDataFlow,
    ExecuteWranglingDataflow,
    LakehouseTable,
    LakehouseTableSink,
    LakehouseTableSource,
)
from shared.definitions.inspection import Inspection
from shared.definitions.settings import Json, Settings, at
from shared.modules import deferred

if TYPE_CHECKING:
    from activities import error_shapes
    from activities.dataflow import admission, places
    from activities.endpoints import delta
    from shared.definitions.factory import Factory
else:
    [error_shapes] = deferred("activities", "error_shapes")
    admission, places, delta = deferred("activities", "dataflow.admission", "dataflow.places", "endpoints.delta")

_TESTED = "local folders, Azurite, PostgreSQL and the stand-in database"


def _has_other_effects(factory: "Factory", properties: Json) -> bool:
    """A REST sink's requests and a source's stored procedure may not be safe to repeat."""
    from shared.dataflows import checks, graph

    flow = graph.of_activity(factory, properties)
    sends = any(checks.storage_kind(sink, factory) == "rest" for sink in flow.sinks)
    return sends or any(step.kind == "source" and step.written("format") == "procedure" for step in flow.steps.values())


def _check_data_flow(inspection: Inspection, activity: Json) -> None:
    from shared.dataflows import checks, graph
    from shared.dataflows.types import FlowError, FlowErrors

    reference = at(activity, "typeProperties", "dataflow")
    resource = inspection.target(reference)
    if resource is None:
        return
    path, name = "typeProperties.dataflow", f"Data flow '{resource.name}'"
    try:
        flow = graph.load(inspection.factory, resource, reference, activity["typeProperties"])
    except FlowError as error:
        for message in error.messages if isinstance(error, FlowErrors) else [str(error)]:
            inspection.error(path, f"{name}: {message}")
        return
    for message in (*checks.problems(flow, inspection.factory), *checks.unset_parameters(flow, inspection.factory)):
        inspection.error(path, f"{name}: {message}")
    for message in dict.fromkeys(checks.warnings(flow, inspection.factory)):
        inspection.warning(path, f"{name}: {message}")


def _activity(model: type[Settings], tested_against: str) -> ActivityType:
    return ActivityType(
        model,
        admission.run,
        usage=Usage("executedataflow", has_duration=False),
        shape_error=error_shapes.data_flow,
        calls_outside=False,
        deletes=True,
        may_repeat=always,
        forbids_repeat=_has_other_effects,
        check=_check_data_flow,
        places=places.of_flow,
        tested_against=tested_against,
    )


TYPES = Plugin(
    activities={
        "ExecuteDataFlow": _activity(ExecuteDataFlow, _TESTED),
        "ExecuteWranglingDataflow": _activity(
            ExecuteWranglingDataflow, "the examples of Microsoft's M reference, and public flows on made-up local files"
        ),
    },
    datasets={
        "LakehouseTable": DatasetType(
            LakehouseTable,
            delta.DeltaSource,
            delta.DeltaSink,
            LakehouseTableSource,
            LakehouseTableSink,
            kind="delta",
            service="Lakehouse",
            tested_against="Delta tables in local folders; not OneLake",
        )
    },
)
