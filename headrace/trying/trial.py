"""One run of a pipeline on made-up data."""

import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from headrace.engine import open_engine
from headrace.mocking import reached_mocks
from headrace.testing.clock import Clock
from headrace.testing.reachable import Reachable, activity_key, key_of
from headrace.testing.watching import Watcher
from headrace.testing.writing import SECRET
from headrace.trying.arguments import Callers, choose_arguments
from headrace.trying.demands import FactoryDemands
from headrace.trying.inputs import Inputs
from headrace.trying.report import Trial, TriedActivity, blame_for
from headrace.trying.scratch import Originals
from headrace.trying.shapes import Shape
from headrace.trying.sources import Sources
from headrace.trying.tables import Asked
from headrace.trying.values import Values
from shared.definitions import catalog
from shared.definitions.factory import Resource
from shared.definitions.graph import Node, read_by
from shared.definitions.settings import Json
from shared.errors import ActivityError, UsageError
from shared.expressions import Reference
from shared.runs import control, history
from shared.runs.environment import Environment
from shared.runs.messages import Step
from shared.runs.records import FAILURES, ActivityRun
from shared.runs.runtime import real_time

MOST_ITERATIONS, MOST_SECONDS = 200, 120
_NO_END = "The values that were made up do not end it."


class TrySetup(NamedTuple):
    """What the tries of all pipelines share."""

    demands: FactoryDemands
    callers: Callers
    originals: Originals
    parameters: Json
    mocks: Json


class Lessons(NamedTuple):
    """What the failures of earlier tries of a pipeline have shown."""

    # The columns that activities needed, and did not find in what earlier ones had written.
    columns: Shape
    # Whether parameters' empty defaults are kept, and not replaced by made-up values.
    keeps_empty: bool = False
    # The activities to mock since made-up values lead them astray, each with the reason.
    mocked: dict[str, str] = {}
    # What activities asked of each table.
    tables: Asked = {}
    # Whether a Lookup that finds no rows is left at that.
    keeps_found: bool = False


class _Secrets(Mapping[str, str]):
    """Has every secret, and notes which were asked for."""

    def __init__(self) -> None:
        self.asked: dict[str, None] = {}

    def __getitem__(self, variable: str) -> str:
        self.asked[variable.removeprefix("HEADRACE_SECRET_").lower().replace("_", "-")] = None
        return SECRET

    def __iter__(self) -> Iterator[str]:
        return iter(())

    def __len__(self) -> int:
        return 0


class TrialRun:
    def __init__(self, setup: TrySetup, pipeline: Resource, lessons: Lessons) -> None:
        self.setup, self.pipeline, self.lessons = setup, pipeline, lessons
        self.began = real_time().replace(microsecond=0)
        self.secrets = _Secrets()
        self.reachable = Reachable(setup.demands.factory, pipeline.name)
        self.nodes: dict[str, Node] = {}
        for key, place in self.reachable.places.items():
            demands = setup.demands.of_pipeline(place.pipeline)
            if demands and (node := demands.graph.find(place.name)):
                self.nodes[key] = node
        self.mocks = reached_mocks(setup.mocks, self.reachable)
        self.records: list[ActivityRun] = []

    def run(self, home: Path, local: Path) -> Trial:
        """Raises UsageError if the pipeline cannot start."""
        setup, clock = self.setup, Clock(self.began)
        local.mkdir(parents=True)
        outside = [key for key, node in self.nodes.items() if _calls_outside(node)]
        environment = Environment(home, local=local, secret_variables=self.secrets)
        with ExitStack() as stack:
            sources = Sources(local, setup.originals, self.lessons.columns, self.lessons.tables, self.began, stack)
            self.inputs = Inputs(setup.demands, sources, keeps_found=self.lessons.keeps_found)
            self.arguments, self._made_up = self.choose(keeps_empty=self.lessons.keeps_empty)
            self.inputs.has_made_up_arguments = bool(self._made_up)
            engine = stack.enter_context(open_engine(environment, clock.now, clock.skip_to))
            engine.runtime.mock, engine.runtime.around = self._mock, self.inputs.around
            watcher = Watcher(engine, self.reachable, MOST_ITERATIONS, _NO_END)
            factory, mocked = setup.demands.factory, (*outside, *self.mocks, *self.lessons.mocked)
            run_id = control.start_run(engine.runtime, factory, self.pipeline.name, self.arguments, mocked=mocked)
            watcher.wait(MOST_SECONDS, "")
            self.finished, self.records = history.get_run(engine.runtime.tables, run_id), watcher.records(run_id)
        return self._report(list(watcher.faults), local)

    def choose(self, *, keeps_empty: bool) -> tuple[Json, list[str]]:
        demands, callers, _, given, _ = self.setup
        return choose_arguments(self.pipeline, given, callers, demands, Values(self.began), keeps_empty=keeps_empty)

    def better_lessons(self) -> Lessons | None:
        """None if another try would do no better."""
        lessons, columns = self.lessons, Shape().becomes(self.lessons.columns)
        for shape in self.inputs.missed:
            columns.becomes(shape)
        calls = (each for each in self.records if each.status in FAILURES and "no pipeline" in each.error.message)
        nameless = [key for key in map(key_of, calls) if self._calls_by_made_up_name(key)]
        if nameless:
            return lessons._replace(mocked=lessons.mocked | dict.fromkeys(nameless, "its pipeline's name is made up"))
        if writers := self._writers_of_failed_sql():
            reason = "the SQL that it built from made-up rows failed"
            return lessons._replace(mocked=lessons.mocked | dict.fromkeys(writers, reason))
        if len(columns.whole().fields) > len(lessons.columns.whole().fields):
            return lessons._replace(columns=columns)
        tables = self.inputs.sources.tables
        if tables.made and not lessons.tables:
            return lessons._replace(tables=tables.asked)
        if not lessons.keeps_empty and self.choose(keeps_empty=True)[0] != self.arguments:
            return lessons._replace(keeps_empty=True)
        if self.inputs.has_replaced_rows:
            return lessons._replace(keeps_found=True)
        return None

    def _writers_of_failed_sql(self) -> set[str]:
        """Only once its tables have all that was asked of them, since it is better to run such a Lookup."""
        if not self.lessons.tables:
            return set()
        failures = (each for each in self.records if each.status in FAILURES)
        return self.inputs.sql_writers & {
            activity_key(each.pipeline_name, use.name)
            for each in failures
            if each.error.error_code != "InvalidTemplate" and not self.nodes[key_of(each)].bodies
            for use in _uses_in(self.nodes[key_of(each)])
            if use.kind == "activity"
        }

    def _calls_by_made_up_name(self, key: str) -> bool:
        node = self.nodes[key]
        is_any_made_up = self._made_up or self.inputs.answers or self.inputs.sources.tables.described
        return node.kind == "executepipeline" and node.called_pipeline is None and bool(is_any_made_up)

    def _mock(self, step: Step) -> object:
        if not step.record.mocked:
            return None
        if (mock := self.mocks.get(key_of(step.record))) is None:
            reason = self.lessons.mocked.get(key_of(step.record), "it calls outside")
            return self.inputs.mock(step, reason, self.inputs.rows(step))
        self.inputs.mocked[key_of(step.record)] = "the mocks file answers it"
        try:
            answer = mock.answer(step)
        except UsageError as error:
            raise ActivityError(str(error)) from None
        if not isinstance(answer, dict):
            return answer
        completed = self.inputs.sources.values.completed(self.inputs.output_of(step), answer)
        return self.inputs.mock(step, "the mocks file answers it", completed)

    def _report(self, faults: list[str], local: Path) -> Trial:
        inputs, sources, run = self.inputs, self.inputs.sources, self.finished
        failures = [each for each in self.records if each.status in FAILURES]
        is_clean = run.status == "Succeeded" and not (failures or faults)
        trial = Trial(self.pipeline.name, "clean" if is_clean else "failed", warnings=run.warnings)
        trial.activities = list(self._activities())
        trial.mocked = [self.reachable.label_at(key) for key in self.nodes if key in inputs.mocked]
        trial.stubbed = list(dict.fromkeys(name for names in inputs.stubbed.values() for name in names))
        trial.unreached = [each.name for each in trial.activities if each.how == "unreached"]
        trial.rows_written, trial.files_written = inputs.written["rows"], inputs.written["files"]
        trial.made_up = [
            *(f"the parameter {name}" for name in self._made_up),
            *(f"the file {file.relative_to(local.resolve()).as_posix()}" for file in sources.files.made),
            *sources.tables.described.values(),
            *sources.others,
            *(f"the secret {name}" for name in self.secrets.asked),
        ]
        containers = {each.parent_activity_run_id for each in failures}
        callers = {each.pipeline_run_id for each in failures}
        causes = [
            each for each in failures if each.activity_run_id not in containers and each.child_run_id not in callers
        ]
        if faults:
            trial.message, trial.blame = faults[0], "data"
        elif cause := min(causes, key=self._place_in_run, default=None):
            handled = "" if run.status == "Failed" else ", which the pipeline handled"
            trial.message = f"Activity '{self.reachable.label(cause)}' failed{handled}: {cause.error.message}"
            node, kinds = self.nodes[key_of(cause)], {each.activity_type.lower() for each in failures}
            trial.blame = blame_for(
                cause,
                is_always_reached=kinds.isdisjoint(("ifcondition", "switch")),
                reads_made_up=self._reads_made_up(cause, node, bool(trial.made_up or inputs.answers)),
                is_on_given_data=key_of(cause) in inputs.on_given_data,
            )
        elif not is_clean:
            trial.message, trial.blame = run.message, "factory"
        return trial

    def _place_in_run(self, record: ActivityRun) -> list[str]:
        """Sorts a child's activities where its caller is. Times cannot, since the clock stands still."""
        caller = next((each for each in self.records if each.child_run_id == record.pipeline_run_id), None)
        return [*(self._place_in_run(caller) if caller else []), record.order]

    def _activities(self) -> Iterator[TriedActivity]:
        """An activity that was faked in any iteration counts as faked. A child that never began is left out."""
        statuses: dict[str, set[str]] = {}
        for record in self.records:
            statuses.setdefault(key_of(record), set()).add(record.status)
        begun = {self.pipeline.name, *(record.pipeline_name for record in self.records)}
        for key, node in self.nodes.items():
            name, seen, stubs = (
                self.reachable.label_at(key),
                statuses.get(key, set()),
                ", ".join(self.inputs.stubbed.get(key, [])),
            )
            if seen & {*FAILURES}:
                yield TriedActivity(name, "failed")
            elif key in self.inputs.mocked:
                yield TriedActivity(name, "mocked", self.inputs.mocked[key])
            elif stubs:
                yield TriedActivity(name, "stubbed", f"nothing defines {stubs}")
            elif node.active and "Succeeded" in seen:
                yield TriedActivity(name, "ran")
            elif self.reachable.places[key].pipeline in begun:
                yield TriedActivity(
                    name, "unreached", "stopped" if "Cancelled" in seen else "" if node.active else "inactive"
                )

    def _reads_made_up(self, record: ActivityRun, node: Node, is_any_made_up: bool) -> bool:
        if record.error.error_code != "InvalidTemplate":
            return is_any_made_up
        uses = _uses_in(node)
        is_child = record.pipeline_name != self.pipeline.name
        made_up = {name.lower() for name in self._made_up}
        if re.search("no property", record.error.message) and all(use.kind != "item" for use in uses):
            read = (activity_key(record.pipeline_name, use.name) for use in uses if use.kind == "activity")
            if any(key not in self.inputs.answers for key in read):
                return False
        return is_any_made_up and any(
            use.kind in ("item", "activity", "variable")
            or (use.kind == "parameter" and (is_child or use.name.lower() in made_up))
            for use in uses
        )


def _uses_in(node: Node) -> list[Reference]:
    return read_by([node.properties, node.definition.get("inputs"), node.definition.get("outputs")])


def _calls_outside(node: Node) -> bool:
    entry = catalog.activity_type(node.type)
    return entry is not None and entry.calls_outside and not entry.refusal
