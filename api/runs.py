"""Starting, querying and cancelling pipeline runs."""

from collections.abc import Iterator
from datetime import timedelta
from functools import partial
from heapq import merge
from itertools import groupby
from operator import attrgetter

from activities import lost_runs
from api.protocol import MAX_FACTORY, Request, Route, forbidden
from api.queries import Listing, Order, Page, Query, query_of
from monitor.debugging import Debugging, start_debug_run
from monitor.why_types import Why
from shared.definitions.factory import Factory
from shared.definitions.redaction import redacted_refusals, restore_defaults
from shared.definitions.settings import Json
from shared.errors import UsageError
from shared.runs import control, history
from shared.runs.publishing import for_this_host, published, stored
from shared.runs.records import STATUSES, ActivityRun, PipelineRun, Record
from shared.runs.runtime import Runtime

_CLOCK_SKEW = timedelta(minutes=5)


class Created(Record):
    run_id: str


class DebugRun(Debugging):
    """Definitions to run without publishing them."""

    # None stands for the published ones.
    factory: Factory | None = None
    pipeline: str = ""
    parameters: Json = {}


class Rerun(Record):
    from_failure: bool = False
    from_activity: str | None = None
    # By default, the definitions that the run had.
    factory: Factory | None = None


_RUNS = Listing[PipelineRun](
    {
        "PipelineName": attrgetter("pipeline_name"),
        "Status": attrgetter("status"),
        "RunStart": attrgetter("run_start"),
        "RunEnd": attrgetter("run_end"),
        "RunGroupId": attrgetter("run_group_id"),
        "LatestOnly": attrgetter("is_latest"),
        "TriggeredByName": attrgetter("invoked_by.name"),
    },
    attrgetter("last_updated"),
    Order("RunStart", "DESC"),
    history.position,
)
_ACTIVITY_RUNS = Listing[ActivityRun](
    {
        "ActivityName": attrgetter("activity_name"),
        "ActivityType": attrgetter("activity_type"),
        "Status": attrgetter("status"),
        "ActivityRunStart": attrgetter("activity_run_start"),
        "ActivityRunEnd": attrgetter("activity_run_end"),
    },
    lambda record: record.activity_run_end or record.activity_run_start,
    Order("ActivityRunStart", "ASC"),
    attrgetter("order"),
)


def create_run(runtime: Runtime, request: Request) -> Created:
    pipeline, factory = request.arguments["pipelineName"], published(runtime)
    run_id = request.idempotent_id(pipeline.lower())
    if run_id and (known := history.find_run(runtime.tables, run_id)) and known.claim:
        return Created(run_id)
    with redacted_refusals(factory, pipeline):
        if reference := request.query.get("referencepipelinerunid"):
            return Created(_recover(runtime, request, factory, reference, run_id))
        arguments = request.json(Json)
        if request.flag("keepSecrets"):
            arguments = restore_defaults(factory, factory.get("pipeline", pipeline), arguments)
        run_id = control.start_run(runtime, factory, pipeline, arguments, run_id=run_id, checking="missing")
    return Created(run_id)


def _recover(runtime: Runtime, request: Request, factory: Factory, reference: str, run_id: str | None) -> str:
    """ADF's way to rerun: createRun with `referencePipelineRunId`."""
    earlier = history.get_run(runtime.tables, reference)
    if earlier.pipeline_name.lower() != request.arguments["pipelineName"].lower():
        raise UsageError(f"Run {reference} is of the pipeline '{earlier.pipeline_name}'.")
    return control.rerun(
        runtime,
        reference,
        factory,
        from_failure=request.flag("startFromFailure"),
        from_activity=request.query.get("startactivityname") or None,
        same_group=request.flag("isRecovery"),
        run_id=run_id,
    )


def debug_run(runtime: Runtime, request: Request) -> Created:
    body = request.json(DebugRun)
    factory, run_id = (
        for_this_host(runtime, body.factory or stored(runtime)),
        request.idempotent_id(body.pipeline.lower()),
    )
    with redacted_refusals(factory, body.pipeline):
        return Created(start_debug_run(runtime, factory, body.pipeline, body.parameters, body, run_id=run_id))


def rerun(runtime: Runtime, request: Request) -> Created:
    from monitor.pinned import is_published

    body, reference = request.json(Rerun), request.arguments["runId"]
    caller = request.caller
    if caller and not caller.has("admin") and (body.factory or not is_published(runtime, get_run(runtime, request))):
        raise forbidden(caller, "It reruns only what is published: use createRun with referencePipelineRunId.")
    factory, run_id = body.factory and for_this_host(runtime, body.factory), request.idempotent_id(reference)
    run_id = control.rerun(
        runtime, reference, factory, from_failure=body.from_failure, from_activity=body.from_activity, run_id=run_id
    )
    return Created(run_id)


def get_run(runtime: Runtime, request: Request) -> PipelineRun:
    return history.get_run(runtime.tables, request.arguments["runId"])


def explain(runtime: Runtime, request: Request) -> Why:
    from monitor.why import why

    return why(runtime, get_run(runtime, request))


def cancel(runtime: Runtime, request: Request) -> None:
    lost_runs.cancel(runtime, request.arguments["runId"], recursive=request.flag("isRecursive"))


def query_runs(runtime: Runtime, request: Request) -> Page[PipelineRun]:
    query = query_of(request)
    pipelines, statuses = query.among("PipelineName"), query.among("Status")
    bounds = [query.last_updated_after and history.earliest_start(runtime.tables, query.last_updated_after)]
    # A group has the id of its first run.
    firsts = [history.find_run(runtime.tables, group) for group in query.among("RunGroupId") or () if group]
    if firsts and all(firsts):
        bounds.append(min(first.run.run_start for first in firsts if first) - _CLOCK_SKEW)
    listed = partial(
        history.list_runs,
        runtime.tables,
        started_after=max(filter(None, bounds), default=None),
        started_before=query.last_updated_before,
    )
    # Use the index that is likely the shortest. Most runs succeed, so that of any other status is short.
    if statuses is not None and (pipelines is None or "succeeded" not in statuses):
        lists = [partial(listed, status=status) for status in STATUSES if status.lower() in statuses]
    else:
        lists = [listed] if pipelines is None else [partial(listed, pipeline=name) for name in pipelines - {""}]

    def read_from(position: str) -> Iterator[PipelineRun]:
        merged = merge(*(each(from_position=position) for each in lists), key=history.position)
        # A run whose status changes while it is being read may be in two lists.
        return (next(copies) for _, copies in groupby(merged, attrgetter("run_id")))

    return _RUNS.page(query, read_from)


def query_activity_runs(runtime: Runtime, request: Request) -> Page[ActivityRun]:
    run_id = get_run(runtime, request).run_id
    return _ACTIVITY_RUNS.page(query_of(request), lambda order: history.activity_runs(runtime.tables, run_id, order))


ROUTES = [
    Route(
        "POST",
        "/pipelines/{pipelineName}/createRun",
        create_run,
        "Start a published pipeline. Requests with the same Idempotency-Key header make one run.",
        Json,
        ("referencePipelineRunId", "isRecovery", "startActivityName", "startFromFailure", "keepSecrets"),
    ),
    Route("POST", "/debugRuns", debug_run, "Run definitions without publishing them.", DebugRun, max_body=MAX_FACTORY),
    Route("GET", "/pipelineruns/{runId}", get_run, "Get a pipeline run."),
    Route("GET", "/pipelineruns/{runId}/why", explain, "The causes of a run's failures, handled or not."),
    Route("POST", "/pipelineruns/{runId}/cancel", cancel, "Cancel a pipeline run.", query=("isRecursive",)),
    Route(
        "POST", "/pipelineruns/{runId}/rerun", rerun, "Rerun any run, published or not.", Rerun, max_body=MAX_FACTORY
    ),
    Route("POST", "/queryPipelineRuns", query_runs, "Query pipeline runs.", Query),
    Route("POST", "/pipelineruns/{runId}/queryActivityruns", query_activity_runs, "Query activity runs.", Query),
]
