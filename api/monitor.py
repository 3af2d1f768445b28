"""The monitor page's routes: its static files, which need no key and hold no data, and the data that it shows."""

import re
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from activities.error_shapes import explanation
from api.protocol import Request, Response, Route, json_response
from api.queries import Page
from monitor.causes import Cause, Link, root_cause
from monitor.contents import Contents, Survey
from monitor.diagram import Node, diagram_of
from monitor.levels import Level, level
from monitor.listing import ListedRun, listed_runs, shortened
from monitor.outline import Line, line_of, outline_of, record_of
from monitor.pinned import is_outdated, pinned_graph, shown_definition
from monitor.reruns import RerunPlan, rerun_plan
from shared.definitions.factory import Factory
from shared.definitions.graph import Graph
from shared.definitions.loading.files import as_object
from shared.definitions.parameters import kind_of
from shared.definitions.redaction import redact, redact_problems
from shared.definitions.validation import Problem, validate
from shared.errors import NotFound, UsageError
from shared.expressions import to_text
from shared.runs import history
from shared.runs.publishing import published, stored
from shared.runs.records import STATUSES, Failure, PipelineRun, Record
from shared.runs.runtime import Runtime

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_MEDIA = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_RUNS_PAGE, _MOST_SEARCHED, _RECENT = 50, 10_000, 500
_LONGEST_TEXT = 100_000
_RUN_ID = re.compile(r"[0-9a-f-]{36}")


class Text(Record):
    """JSON, formatted here because a browser would round large numbers. It is cut if `size` is more than its length."""

    text: str
    size: int


class RunView(Record):
    run: PipelineRun
    level: Level
    cause: Cause | None
    # The cause's message, without ADF's shape around it.
    explanation: str
    retried_attempts: int
    # The whole run with its children, and the first of its failures.
    contents: Contents
    failures: list[Link]
    # The newest rerun in its group, unless that is this run.
    latest_run_id: str | None
    now: datetime


class ActivityView(Record):
    line: Line
    activity_run_id: str
    error: Failure
    input: Text
    datasets: Text | None
    output: Text
    user_properties: dict[str, Any]


class RunSource(Record):
    parameters: Text
    variables: Text
    definition: Text


class PipelineSummary(Record):
    name: str
    folder: str
    activities: int
    runnable: bool
    problems: dict[str, int]
    # Statuses by run id, newest first.
    recent: dict[str, str]


class Pipelines(Record):
    value: list[PipelineSummary]
    problems: list[Problem]


class Parameter(Record):
    name: str
    type: str
    default: str | None


class PipelineView(Record):
    name: str
    description: str
    graph: list[Node]
    parameters: list[Parameter]
    runnable: bool
    problems: list[Problem]
    definition: Text


class FactoryView(Record):
    name: str
    pipelines: list[str]
    is_local: bool
    may_edit: bool


def file(_runtime: Runtime, request: Request) -> Response:
    response = _files().get("/".join(request.arguments.values()) or "index.html")
    if response is None:
        raise NotFound("The monitor has no such file.")
    return response


@cache
def _files() -> dict[str, Response]:
    headers = {"Content-Security-Policy": _POLICY, "Referrer-Policy": "no-referrer"}
    folder = Path(__file__).parents[1] / "monitor" / "static"
    return {
        path.relative_to(folder).as_posix(): Response(
            200, path.read_bytes(), headers | {"Content-Type": f"{_MEDIA[path.suffix]}; charset=utf-8"}
        )
        for path in folder.rglob("*")
        if path.suffix in _MEDIA
    }


def factory(runtime: Runtime, request: Request) -> FactoryView:
    current = stored(runtime)
    names = sorted((each.name for each in current.all("pipeline")), key=str.lower)
    may_edit = bool(runtime.folder and request.caller and request.caller.has("admin"))
    return FactoryView(current.name, names, runtime.environment.local is not None, may_edit)


def runs(runtime: Runtime, request: Request) -> Page[ListedRun]:
    """Child runs are left out unless they are asked for, by `children`, their pipeline or the start of their id."""
    prefix = request.query.get("id", "").strip().lower()
    if _RUN_ID.fullmatch(prefix):
        known = history.find_run(runtime.tables, prefix)
        return Page(listed_runs(runtime, [known.run] if known else []))
    pipeline, status, token = (request.query.get(name, "") for name in ("pipeline", "status", "token"))
    if status not in ("", *STATUSES):
        raise UsageError(f"The status must be one of {', '.join(STATUSES)}.")
    if not (token.isascii() and len(token) < 200 and token.isprintable()):
        raise UsageError("The token is not one that a page gave.")
    after, hours = _query(request, "after", datetime), _count(request, "hours")
    # No index has both pipeline and status. With both filters, this scans the likely shorter one, up to a limit.
    by_status = not pipeline or status not in ("", "Succeeded")
    listed = history.list_runs(
        runtime.tables,
        pipeline=None if by_status else pipeline,
        status=(status or None) if by_status else None,
        started_after=runtime.clock() - timedelta(hours=hours) if hours else after,
        started_before=_query(request, "before", datetime),
        from_position=token,
    )
    found: list[PipelineRun] = []
    has_children = pipeline or prefix or request.flag("children")
    for searched, run in enumerate(listed):
        wanted = status in ("", run.status) and pipeline.lower() in ("", run.pipeline_name.lower())
        wanted = wanted and run.run_id.startswith(prefix) and bool(has_children or not run.invoked_by.pipeline_run_id)
        if searched == _MOST_SEARCHED or (wanted and len(found) == _RUNS_PAGE):
            return Page(listed_runs(runtime, found), history.position(run))
        if wanted:
            found.append(run)
    return Page(listed_runs(runtime, found))


def run(runtime: Runtime, request: Request) -> RunView:
    found = history.get_run(runtime.tables, request.arguments["runId"])
    outline, graph = outline_of(runtime, found), pinned_graph(runtime, found)
    inside, status, name = (request.query.get(key, "") for key in ("in", "status", "name"))
    latest = None if found.is_latest else history.latest_rerun(runtime.tables, found.run_group_id)
    iteration, offset = _count(request, "iteration"), _count(request, "offset") or 0
    cause = root_cause(runtime, found, outline) if found.status == "Failed" else None
    survey = Survey(runtime, found, outline)
    return RunView(
        shortened(found, 4000),
        level(outline, graph, survey, inside, iteration, status, name, offset),
        cause,
        explanation(cause.error.message) if cause else "",
        sum(line.retried for line in outline.lines.values()),
        survey.whole,
        survey.failures,
        latest,
        runtime.clock(),
    )


def activity(runtime: Runtime, request: Request) -> ActivityView | Response:
    record = record_of(runtime, request.arguments["runId"], request.arguments["order"])
    if request.flag("whole"):
        return json_response(record)
    error = replace(record.error, message=record.error.message[:_LONGEST_TEXT])
    texts = _text(record.input), _text(record.datasets) if record.datasets else None, _text(record.output)
    return ActivityView(line_of(record), record.activity_run_id, error, *texts, record.user_properties)


def run_source(runtime: Runtime, request: Request) -> RunSource:
    found = history.get_run(runtime.tables, request.arguments["runId"])
    definition = shown_definition(runtime, found)
    return RunSource(_text(found.parameters), _text(found.variables), _text(definition))


def rerun(runtime: Runtime, request: Request) -> RerunPlan:
    found, chosen = history.get_run(runtime.tables, request.arguments["runId"]), request.query.get("activity", "")
    # A recovery reuses the newest work of the whole series, whichever of its runs is named.
    latest = None if found.is_latest else history.latest_rerun(runtime.tables, found.run_group_id)
    newest = history.get_run(runtime.tables, latest) if latest else found
    return rerun_plan(
        outline_of(runtime, newest if newest.run_end else found),
        pinned_graph(runtime, found),
        is_recovery=bool(chosen) or request.flag("fromFailure"),
        chosen=chosen,
        is_outdated=is_outdated(runtime, found),
    )


def pipelines(runtime: Runtime, _request: Request) -> Pipelines:
    checked = _validated(msgspec.json.encode(published(runtime)), runtime.environment.local is not None)
    recent: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for each in islice(history.list_runs(runtime.tables), _RECENT):
        if len(recent[each.pipeline_name.lower()]) < 12:
            recent[each.pipeline_name.lower()][each.run_id] = each.status
    return replace(checked, value=[replace(each, recent=recent[each.name.lower()]) for each in checked.value])


@lru_cache(maxsize=1)
def _validated(definitions: bytes, is_local: bool) -> Pipelines:
    """Kept while the definitions stay the same, since the list refreshes and a large factory takes seconds."""
    current = msgspec.json.decode(definitions, type=Factory)
    report = validate(current, local=is_local)
    summaries = []
    for checked in report.pipelines:
        resource = current.get("pipeline", checked.name)
        folder = str(as_object(resource.properties.get("folder")).get("name") or "")
        size = len(list(Graph.of(resource).walk()))
        problems: dict[str, int] = Counter(problem.severity for problem in checked.problems)
        summaries.append(PipelineSummary(checked.name, folder, size, checked.runnable, problems, {}))
    return Pipelines(summaries, redact_problems(current, report.problems))


def pipeline(runtime: Runtime, request: Request) -> PipelineView:
    current = published(runtime)
    resource = current.get("pipeline", request.arguments["name"])
    report = validate(current, local=runtime.environment.local is not None, only=resource.name)
    checked = next(each for each in report.pipelines if each.name == resource.name)
    properties = redact(current, resource.properties)
    parameters = []
    for name, declared in as_object(properties.get("parameters")).items():
        kind, default = as_object(declared).get("type", "string"), as_object(declared).get("defaultValue")
        parameters.append(Parameter(name, kind_of(str(kind)), None if default is None else to_text(default)))
    description, graph = str(properties.get("description") or ""), diagram_of(Graph(properties.get("activities")))
    return PipelineView(
        resource.name,
        description,
        graph,
        parameters,
        checked.runnable,
        redact_problems(current, checked.problems),
        _text(properties),
    )


def _text(value: Any) -> Text:
    whole = msgspec.json.format(msgspec.json.encode(value)).decode()
    return Text(whole[:_LONGEST_TEXT], len(whole))


def _count(request: Request, name: str) -> int | None:
    count: int | None = _query(request, name, int)
    if count and not 0 < count < 10**7:
        raise UsageError(f"The query parameter {name} is out of range.")
    return count


def _query(request: Request, name: str, kind: type) -> Any:
    try:
        return msgspec.convert(request.query.get(name) or None, kind | None, strict=False)
    except msgspec.ValidationError as error:
        raise UsageError(f"The query parameter {name} is not as expected: {error}") from None


_RUNS_QUERY = ("pipeline", "status", "hours", "after", "before", "id", "children", "token")
_RUN_QUERY = ("in", "iteration", "status", "name", "offset")
ROUTES = [
    Route("GET", "/", file, "The monitor page.", anonymous=True),
    Route("GET", "/monitor/{file}", file, "A script or style of the monitor page.", anonymous=True),
    Route("GET", "/monitor/{folder}/{file}", file, "A script or style of the editor.", anonymous=True),
    Route("GET", "/views/factory", factory, "The factory's name and pipelines."),
    Route("GET", "/views/runs", runs, "A page of runs, with long values cut.", query=_RUNS_QUERY),
    Route("GET", "/views/runs/{runId}", run, "One level of a run, with the run's root cause.", query=_RUN_QUERY),
    Route("GET", "/views/runs/{runId}/source", run_source, "A run's values and pinned definition."),
    Route("GET", "/views/runs/{runId}/rerun", rerun, "What a rerun would do.", query=("fromFailure", "activity")),
    Route("GET", "/views/runs/{runId}/activities/{order}", activity, "An activity run.", query=("whole",)),
    Route("GET", "/views/pipelines", pipelines, "Pipelines, with their problems counted."),
    Route("GET", "/views/pipelines/{name}", pipeline, "A pipeline's graph, parameters and problems."),
]
