"""Works out what a run's expressions could read at any activity: outputs, variables and loops' items.

Records do not hold all of that: they mask secure values and shorten long ones. So the activities that only compute are
run again here, in their recorded order and at their recorded times, on the stored results of the others.
"""

from collections.abc import Iterator
from copy import deepcopy
from datetime import datetime
from typing import NamedTuple, cast

from msgspec.structs import replace

from orchestrators import control
from orchestrators.attempt import Attempt
from orchestrators.dependencies import run_graph
from orchestrators.entry import declare_variables
from orchestrators.execution import ActivityResult, Execution, Frame, Run
from orchestrators.host import Host
from orchestrators.loop_limits import may_be_shortened
from orchestrators.retries import INTERPRETED
from orchestrators.variables import RETURN_VALUE, Variables
from shared.credentials import MASK, holds_mask
from shared.definitions.graph import Graph, Node
from shared.definitions.parameters import bind
from shared.definitions.pipeline import Pipeline
from shared.definitions.settings import read
from shared.errors import ActivityError, UsageError
from shared.runs import history, recovering, results, series, snapshots
from shared.runs.control import secure_parameters, stored_start
from shared.runs.messages import child_run_id, derived_id
from shared.runs.records import FAILURES, ActivityRun, iteration_suffix
from shared.runs.runtime import Runtime
from shared.runs.system import system_variables

MOST_ITERATIONS = 200
_COMPUTED = ("setvariable", "appendvariable", "filter")
Iteration = tuple[int, ...]


class Moment(NamedTuple):
    """A point in the run. `time` is None at its end."""

    frame: Frame
    variables: Variables
    time: datetime | None


class _Clock(NamedTuple):
    """All that activities which only compute need of a host."""

    time: datetime

    def now(self) -> datetime:
        return self.time


class _Entry(NamedTuple):
    record: ActivityRun
    node: Node
    replay: "Replay"  # of the run that recorded it


def _keys(loops: tuple[Node, ...]) -> tuple[str, ...]:
    return tuple(loop.key for loop in loops)


class Replay:
    def __init__(self, runtime: Runtime, run_id: str) -> None:
        self._runtime, self.run_id = runtime, run_id
        run, start = history.get_run(runtime.tables, run_id), stored_start(runtime, run_id)
        self.start, self.snapshot = start, snapshots.load(runtime, start.snapshot)
        definition = self.snapshot.factory.get("pipeline", start.pipeline)
        pipeline = read(Pipeline, definition.properties)
        self.graph = Graph(pipeline.activities)
        earlier = series.earlier_runs(runtime, start) if start.recovery else []
        first = stored_start(runtime, earlier[-1].run_id) if earlier else start
        system = system_variables(self.snapshot.factory, definition, start, first)
        context = Run(start, bind(pipeline.parameters, start.arguments, ""), secure_parameters(pipeline, start), system)
        context.spells_durations = True
        self._kept = context.kept = recovering.kept_evaluations(runtime.tables, earlier, self.graph) if earlier else {}
        found = (
            (record, self.graph.find(record.activity_name)) for record in history.activity_runs(runtime.tables, run_id)
        )
        self._entries: list[_Entry] = [_Entry(record, node, self) for record, node in found if node]
        began = self._entries[0].record.activity_run_start if self._entries else run.run_start
        self.execution = Execution(cast(Host, _Clock(began)), context, Variables.empty(), run_graph)
        try:
            declare_variables(self.execution, pipeline, evaluates=True)
        except ActivityError as error:
            raise UsageError(f"Run {run_id} could not set its variables. {error}") from None
        self._defaults: Variables = self.execution.variables
        if start.debug and start.debug.only:
            self._put_in_place(Replay(runtime, start.debug.earlier_run), start.debug.only)

    def _put_in_place(self, earlier: "Replay", only: str) -> None:
        """A run of one activity stands for the earlier run, with that activity done again."""
        self._defaults.by_name |= earlier._defaults.by_name
        node, own, self._entries = self.graph.find(only), self._entries, list(earlier._entries)
        if node is None:
            return
        inner, depth = {each.key for each in node.walk()}, len(node.loops)
        for at in dict.fromkeys(tuple(entry.record.iteration[:depth]) for entry in own):
            old = [
                place
                for place, entry in enumerate(self._entries)
                if entry.node.key in inner and tuple(entry.record.iteration[:depth]) == at
            ]
            for place in reversed(old):
                del self._entries[place]
            place = old[0] if old else len(self._entries)
            self._entries[place:place] = [entry for entry in own if tuple(entry.record.iteration[:depth]) == at]

    def at_end(self) -> Moment:
        for _ in self._steps():
            pass
        return Moment(self._frame((), ()), self._variables, None)

    def before(self, node: Node, wanted: list[int]) -> list[Moment]:
        """The moments at which the activity started, in the iterations that begin with `wanted`.

        Of an Until, only the last iteration counts. An activity that has no record sees the end of its loop's
        iterations, or of the run.
        """
        loops = node.loops
        stops = self._stops(node, loops, wanted)
        if not stops and not (loops or wanted):
            return [self.at_end()]
        if not stops:
            where = f"iteration {iteration_suffix(wanted)}" if wanted else "any iteration"
            raise UsageError(f"Run {self.run_id} did not come to '{node.name}' in {where}.")
        if len(stops) > MOST_ITERATIONS:
            raise UsageError(f"'{node.name}' has over {MOST_ITERATIONS} iterations. Name one: {node.name}[0]")
        places: dict[int, list[Iteration]] = {}
        for at, place in stops:
            places.setdefault(place, []).append(at)
        taken = []
        for place, time in enumerate(self._steps()):
            for at in places.get(place, ()):
                frame = self._frame(loops, at)
                taken.append((frame, frame.visible(), deepcopy(self._variables), time))
        # Today's definition may read an activity that then ran later.
        moments = [
            Moment(replace(frame, results=frame.visible() | seen, outer=None), variables, time)
            for frame, seen, variables, time in taken
        ]
        return sorted(moments, key=lambda moment: moment.frame.iteration)

    def _stops(self, node: Node, loops: tuple[Node, ...], wanted: list[int]) -> list[tuple[Iteration, int]]:
        """Each iteration, and how many records come before the activity in it."""
        ran: dict[Iteration, int] = {}
        skipped: dict[Iteration, int] = {}
        ends: dict[Iteration, int] = {}
        for place, (record, recorded, _) in enumerate(self._entries):
            at, around = tuple(record.iteration[: len(loops)]), _keys(recorded.loops)
            if around[: len(loops)] == _keys(loops) and list(at[: len(wanted)]) == wanted:
                if recorded.key == node.key:
                    (skipped if record.status == "Skipped" else ran).setdefault(at, place)
                elif loops:
                    ends[at] = place + 1
        latest = {}
        for at, place in (ran or skipped or ends).items():
            latest[tuple(each for loop, each in zip(loops, at, strict=True) if loop.kind == "foreach")] = (at, place)
        return list(latest.values())

    def _steps(self) -> Iterator[datetime | None]:
        """Goes through the records. Yields each one's time before applying it, and None after the last."""
        self._variables = deepcopy(self._defaults)
        self._frames: dict[tuple[tuple[str, ...], Iteration], Frame] = {((), ()): Frame({})}
        self._items: dict[tuple[str, Iteration], list[Frame]] = {}
        for entry in self._entries:
            yield entry.record.activity_run_start
            frame = self._frame(entry.node.loops, tuple(entry.record.iteration))
            frame.results[entry.node.key] = self._apply(entry, frame)
        yield None

    def _frame(self, loops: tuple[Node, ...], at: Iteration) -> Frame:
        if (key := (_keys(loops), at)) not in self._frames:
            outer, items = self._frame(loops[:-1], at[:-1]), self._items.get((loops[-1].key, at[:-1]), [])
            frame = outer if loops[-1].kind == "until" else items[at[-1]] if at[-1] < len(items) else Frame({}, outer)
            self._frames[key] = replace(frame, iteration=at, path=derived_id(key))
        return self._frames[key]

    def _apply(self, entry: _Entry, frame: Frame) -> ActivityResult:
        record, node, replay = entry
        if record.status in ("Skipped", "Inactive"):
            inactive = record.status == "Inactive"
            return ActivityResult(
                node.activity.on_inactive_mark_as if inactive else "Skipped", node.name, inactive=inactive
            )
        result = ActivityResult(
            record.status, node.name, record.output, record.error if record.status in FAILURES else None
        )
        result.activity_run_id, result.started = record.activity_run_id, record.activity_run_start
        result.ended, result.type = record.activity_run_end, record.activity_type
        result.reused = record.recovery_status == "Reused"
        if record.mocked or node.kind not in INTERPRETED:
            if holds_mask([record.output, record.error.message]):
                self._read_stored(record, node, result)
        elif node.kind == "executepipeline":
            self._read_child(record, result)
        elif node.kind == "foreach" or (node.kind in _COMPUTED and record.status == "Succeeded"):
            self._compute(replay._attempt(entry, frame, self._variables), record, result)
        elif node.kind == "until" and "iterationsNotRecorded" in (record.output or ()):
            raise UsageError(f"Run {self.run_id} did not record all the iterations of '{node.name}'.")
        return result

    def _attempt(self, entry: _Entry, frame: Frame, variables: Variables) -> Attempt:
        record, execution = entry.record, self.execution
        execution.scheduler.now, execution.variables = record.activity_run_start, variables
        execution.run.kept = self._kept if record.values_from_run_id else {}
        frame = replace(frame, path=record.iteration_hash, is_recorded=False)
        return Attempt(execution, frame, entry.node, record.retry_attempt or 0)

    def _compute(self, attempt: Attempt, record: ActivityRun, result: ActivityResult) -> None:
        try:
            attempt.prepare()
            if attempt.node.kind == "foreach":
                self._list_items(attempt)
            else:  # these never wait, so they end at once
                next(INTERPRETED[attempt.node.kind](attempt).__await__())
        except StopIteration as done:
            result.output, result.secure, result.marked = done.value.output, done.value.secure, done.value.marked
        except ActivityError as error:
            if record.status == "Succeeded":
                raise UsageError(f"What '{record.activity_name}' gave in run {self.run_id} is lost. {error}") from None
        is_whole = not (result.secure or holds_mask(record.output) or may_be_shortened(record))
        if attempt.node.kind == "setvariable" and is_whole and result.output != record.output:
            result.output = record.output  # as when it read a time that the records round differently
            if not attempt.node.properties.get("setSystemVariable"):
                self._variables.get(record.output["name"]).value = record.output["value"]

    def _list_items(self, attempt: Attempt) -> None:
        items, outer = control.items_of(attempt), self._frame(attempt.node.loops, attempt.frame.iteration)
        marks = control.marked_items(attempt, items) or items
        self._items[attempt.node.key, outer.iteration] = [
            Frame({}, outer, True, item, attempt.secure, None if mark == item else mark)
            for item, mark in zip(items, marks, strict=True)
        ]

    def _read_stored(self, record: ActivityRun, node: Node, result: ActivityResult) -> None:
        path = derived_id(record.iteration_hash, node.key)
        if stored := results.stored_work(self._runtime, record.pipeline_run_id, path).result:
            reply = stored.reply
            result.output, result.secure, result.secure_message = reply.output, reply.secure, reply.secure_message
        else:  # an expression that reads it is then refused
            result.output, result.secure = MASK, True

    def _read_child(self, record: ActivityRun, result: ActivityResult) -> None:
        output = record.output or {}
        if "pipelineReturnValue" not in output and not holds_mask(output):
            return
        child = record.child_run_id or child_run_id(
            record.pipeline_run_id, derived_id(record.iteration_hash, result.name.lower()), record.retry_attempt or 0
        )
        if not (run := history.find_run(self._runtime.tables, child)):
            result.output, result.secure = (MASK, True) if holds_mask(output) else (output, False)
            return
        returned = Replay(self._runtime, child).at_end().variables.get(RETURN_VALUE)

        def with_result(value: object) -> dict[str, object]:
            fabric = {"properties": {"returnValue": value}} if "properties" in output else {}
            return {
                "pipelineName": run.run.pipeline_name,
                "pipelineRunId": child,
                "pipelineReturnValue": value,
            } | fabric

        result.output, result.marked = with_result(returned.value), returned.marked and with_result(returned.marked)
        result.secure = returned.secure or "pipelineReturnValue" not in output
