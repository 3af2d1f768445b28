"""Starts a run of a part of a pipeline, and evaluates expressions against a run."""

from typing import Any

import msgspec

from shared.credentials import MASK, without_credentials
from shared.definitions.factory import Factory
from shared.definitions.graph import Graph
from shared.definitions.loading.files import as_object
from shared.definitions.settings import Json
from shared.errors import UsageError
from shared.expressions import ExpressionError, Scope, SecureReads, lookup
from shared.expressions.explaining import Part, explain
from shared.runs import control
from shared.runs.messages import Debug
from shared.runs.partial import find_activity
from shared.runs.records import Record, iteration_suffix
from shared.runs.runtime import Runtime

# These follow today's definitions. The other members of `pipeline()` stay the earlier run's.
_FROM_DEFINITIONS = ("globalParameters", "libraryVariables")


class Debugging(Record, kw_only=True):
    """Which part of a pipeline to run, and how."""

    until: str | None = None
    # An activity, perhaps with an iteration: `Copy[2]`.
    only: str | None = None
    with_run: str | None = None
    no_wait: bool = False


class Evaluated(Record):
    value: Any
    # The calls and properties that were evaluated, each before those inside it.
    parts: list[Part]
    error: str | None = None


def start_debug_run(
    runtime: Runtime,
    factory: Factory,
    pipeline: str,
    arguments: Json,
    how: Debugging,
    *,
    run_id: str | None = None,
    mocked: tuple[str, ...] = (),
) -> str:
    if "" in (how.until, how.only, how.with_run):  # as from an unset shell variable, which must not run everything
        raise UsageError("The name of an activity or a run is empty.")
    if how.until and how.only:
        raise UsageError("Give --until or --only, not both.")
    if bool(how.only) != bool(how.with_run):
        raise UsageError("--only and --with go together: one activity runs on the outputs and variables of that run.")
    if how.only and how.with_run:
        return _start_only(runtime, factory, pipeline, arguments, how, run_id, mocked)
    debug = Debug(how.no_wait, how.until or "") if how.no_wait or how.until else None
    return control.start_run(
        runtime, factory, pipeline, arguments, run_id=run_id, mocked=mocked, checking="strict", debug=debug
    )


def _start_only(
    runtime: Runtime,
    factory: Factory,
    pipeline: str,
    arguments: Json,
    how: Debugging,
    run_id: str | None,
    mocked: tuple[str, ...],
) -> str:
    from monitor.replay import Replay
    from orchestrators.alone import Context

    definition, earlier = factory.get("pipeline", pipeline), Replay(runtime, str(how.with_run))
    if earlier.start.pipeline.lower() != definition.name.lower():
        raise UsageError(f"Run {earlier.run_id} is of the pipeline '{earlier.start.pipeline}'.")
    node, iteration = find_activity(Graph.of(definition), definition.name, str(how.only))
    contexts: list[Context] = []
    for frame, variables, _ in earlier.before(node, iteration):
        needed = variables.read_by(node) if contexts else variables.by_name
        contexts.append(Context(frame.trimmed_for(node), {name: variables.by_name[name] for name in needed}))
    system = {name: value for name, value in earlier.execution.run.system.items() if name not in _FROM_DEFINITIONS}
    declared = as_object(definition.properties.get("parameters"))
    kept = {
        name: value
        for name, value in earlier.start.arguments.items()
        if lookup(declared, name) and not lookup(arguments, name)
    }
    return control.start_run(
        runtime,
        factory,
        pipeline,
        kept | arguments,
        run_id=run_id,
        trigger=earlier.start.trigger,
        mocked=mocked,
        marked={name: mark for name, mark in earlier.start.marked.items() if name in kept},
        checking="strict",
        debug=Debug(how.no_wait, "", node.name, earlier.run_id, system, msgspec.to_builtins(contexts)),
        secure=earlier.start.secure,
        local=earlier.snapshot.stand_ins,
    )


def evaluate_in_run(runtime: Runtime, run_id: str, expression: str, at: str | None, arguments: Json) -> Evaluated:
    """At the run's end, or as the activity `at` started. `arguments` replace the run's own. Secrets are masked."""
    from monitor.replay import Replay
    from orchestrators.scope import ActivityScope
    from shared.definitions.parameters import bind
    from shared.definitions.pipeline import Pipeline
    from shared.definitions.settings import read

    replay = Replay(runtime, run_id)
    definition = replay.snapshot.factory.get("pipeline", replay.start.pipeline)
    moments = [replay.at_end()] if at is None else replay.before(*find_activity(replay.graph, definition.name, at))
    if len(moments) > 1:
        first = iteration_suffix(moments[0].frame.iteration)
        raise UsageError(f"'{at}' ran in {len(moments)} iterations. Name one: {str(at).partition('[')[0]}{first}")
    (frame, variables, time), execution = moments[0], replay.execution
    given = {name: value for name, value in replay.start.arguments.items() if not lookup(arguments, name)}
    declared, owner = read(Pipeline, definition.properties).parameters, f"pipeline '{definition.name}'"
    bind(declared, arguments, owner, strict=True)
    execution.run.parameters, execution.variables = bind(declared, given | arguments, owner), variables
    result = evaluated(expression, ActivityScope(execution, frame, run_id, time or runtime.clock()))
    if result.error and at is None and result.error.startswith(("item()", "The activity")):
        result.error += "\nTo evaluate inside a ForEach, name an activity and its iteration: --at 'NAME[0]'"
    return result


def evaluated(expression: str, scope: Scope) -> Evaluated:
    """An error is part of the answer, so that the parts which led to it can be shown."""
    parts: list[Part] = []
    reads = scope.reads or SecureReads()
    try:
        value = reads.during(lambda: explain(expression, scope, parts))
    except ExpressionError as error:
        return Evaluated(None, parts, str(error))
    return Evaluated(MASK if reads.values else without_credentials(value) if scope.reads else value, parts)
