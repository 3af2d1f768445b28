"""Runs, previews, expressions and lineage for the editor, on the factory as it is with its unsaved drafts."""

from contextlib import suppress

from api.debugging import PREVIEW_SECONDS
from api.protocol import MAX_FACTORY, Request, Route
from api.runs import Created
from api.studio import Check, Drafted, drafted
from monitor.debugging import Debugging, Evaluated, evaluate_in_run, evaluated, start_debug_run
from monitor.profile_types import Profile, Wanted
from monitor.profiles import profile
from shared.credentials import MASK
from shared.definitions.factory import Factory, Resource
from shared.definitions.graph import Graph
from shared.definitions.parameters import bind, global_values, is_secure
from shared.definitions.pipeline import Pipeline
from shared.definitions.redaction import redact, redacted_refusals, restore_defaults
from shared.definitions.settings import Json, read
from shared.editing.drafts import Draft
from shared.errors import NotFound, UsageError
from shared.expressions import ExpressionError, ValueScope, references
from shared.lineage.edges import Edge, Lineage, lineage
from shared.runs.records import Record
from shared.runs.runtime import Runtime


class DraftRun(Debugging, kw_only=True):
    pipeline: str
    parameters: Json = {}
    drafts: list[Draft] = []


class DraftPreview(Wanted):
    drafts: list[Draft] = []


class DraftExpression(Drafted, kw_only=True):
    pipeline: str
    activity: str
    expression: str
    parameters: Json = {}
    # The run that gives outputs, variables and items.
    run_id: str | None = None


class Linked(Record):
    edges: list[Edge]
    # From an end that is written to one that may read it under another name.
    links: list[tuple[str, str]]


def run(runtime: Runtime, request: Request) -> Created:
    body = request.json(DraftRun)
    factory, run_id = drafted(runtime, body.drafts), request.idempotent_id(body.pipeline.lower())
    arguments = restore_defaults(factory, factory.get("pipeline", body.pipeline), body.parameters)
    with redacted_refusals(factory, body.pipeline):
        return Created(start_debug_run(runtime, factory, body.pipeline, arguments, body, run_id=run_id))


def preview(runtime: Runtime, request: Request) -> Profile:
    body = request.json(DraftPreview)
    return profile(runtime, drafted(runtime, body.drafts), body, PREVIEW_SECONDS)


def evaluate(runtime: Runtime, request: Request) -> Evaluated:
    body = request.json(DraftExpression)
    factory = drafted(runtime, body.drafts)
    pipeline = factory.get("pipeline", body.pipeline)
    try:
        reads = {use.kind for use in references(body.expression)}
    except ExpressionError as error:
        return Evaluated(None, [], error.message)
    if reads <= {"parameter", "globalParameter"} or (not body.run_id and not reads & {"activity", "item", "system"}):
        return evaluated(body.expression, _before_any_run(factory, pipeline, body.parameters))
    if not body.run_id:
        return Evaluated(None, [], "Debug the pipeline to see this value.")
    node = Graph.of(pipeline).find(body.activity)
    # A new activity has no place in the run. One beside it, or the run's end, has nearly the same view.
    for each in [node, *node.graph.nodes] if node else ():
        with suppress(UsageError):
            first = "[0]" * len(each.loops)
            return evaluate_in_run(runtime, body.run_id, body.expression, each.name + first, {})
    return evaluate_in_run(runtime, body.run_id, body.expression, None, {})


def _before_any_run(factory: Factory, pipeline: Resource, arguments: Json) -> ValueScope:
    """Secrets are masked before an expression can read them."""
    declared = read(
        Pipeline, {key: redact(factory, pipeline.properties.get(key)) for key in ("parameters", "variables")}
    )
    parameters = bind(declared.parameters, redact(factory, arguments), f"pipeline '{pipeline.name}'")
    return ValueScope(
        parameters=parameters | {name: MASK for name, each in declared.parameters.items() if is_secure(each)},
        variables=bind(declared.variables, {}, f"pipeline '{pipeline.name}'"),
        global_parameters=global_values(redact(factory, factory.global_parameters)),
    )


def around(runtime: Runtime, request: Request) -> Linked:
    body = request.json(Check)
    factory = drafted(runtime, body.drafts)
    found = lineage(factory, body.name if body.kind == "pipeline" else None, runtime.environment.local)
    if body.kind != "pipeline":
        try:
            found = Lineage([edge for side in (True, False) for edge in found.around(body.name, upstream=side).edges])
        except NotFound:
            found = Lineage([])
    return Linked(found.edges, found.links())


ROUTES = [
    Route("POST", "/studio/run", run, "Run a pipeline, saved or not.", DraftRun, max_body=MAX_FACTORY),
    Route("POST", "/studio/preview", preview, "Preview rows, saved or not.", DraftPreview, max_body=MAX_FACTORY),
    Route("POST", "/studio/evaluate", evaluate, "An expression's value now.", DraftExpression, max_body=MAX_FACTORY),
    Route("POST", "/studio/lineage", around, "Lineage of a pipeline or dataset.", Check, max_body=MAX_FACTORY),
]
