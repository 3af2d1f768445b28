"""Runs one case, with a home folder and stand-ins of its own."""

import os
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import msgspec

from headrace.engine import Engine, open_engine
from headrace.results import Run
from headrace.testing.cases import SYSTEM, Case, CaseOverrides, CaseRun, RawCase
from headrace.testing.clock import Clock, moment
from headrace.testing.documents import as_written, plain, section
from headrace.testing.expectations import Expectations, Outcome
from headrace.testing.mocks import input_of, mocks_for, places_for
from headrace.testing.outside import outside_call
from headrace.testing.reachable import Reachable, key_of
from headrace.testing.standins import StandIns
from headrace.testing.updating import Keys
from headrace.testing.watching import Watcher
from headrace.testing.writing import file_name
from monitor.why import why
from monitor.why_types import Why
from shared.connections.resolver import Resolver, secret_variable
from shared.definitions.factory import Factory
from shared.definitions.loading import Overrides
from shared.definitions.loading.files import as_object
from shared.definitions.settings import Json, at
from shared.definitions.validation import require_runnable
from shared.errors import ActivityError, CannotRunHere, HeadraceError, UsageError, did_you_mean
from shared.expressions import lookup
from shared.runs import control, history
from shared.runs.environment import Environment
from shared.runs.messages import Step
from shared.runs.records import ActivityRun, PipelineRun, Record
from shared.runs.runtime import real_time

_ENDLESS = "Check its expression and the mocks inside it, or raise `max_iterations`."
_BETWEEN_RUNS, _SECOND = timedelta(minutes=1), timedelta(seconds=1)
Load = Callable[[Overrides], Factory]


class Kept(Record):
    """What to give as `--home` and `--local` to look at a case's runs and data."""

    home: str
    local: str


class Result(Record):
    name: str
    file: str
    # "passed"; "failed"; "error" if the case is wrong; "refused" if the pipeline's definition is.
    status: str = "passed"
    problems: list[str] = []
    seconds: float = 0
    mocked: list[str] = []
    # The last run that was made. Here and in `earlier_runs`, the activity runs include those of child pipelines.
    run: PipelineRun | None = None
    activity_runs: list[ActivityRun] = []
    earlier_runs: list[Run] = []
    # If the case failed: the causes of that run's failures, as `headrace why` gives them.
    why: Why | None = None
    kept: Kept | None = None
    # The expected data that was rewritten.
    updated: list[str] = []


def run_case(
    written: RawCase, load: Load, keep: Path | None = None, corrections: dict[Keys, Any] | None = None
) -> Result:
    """`load` gives the factory with a case's overrides. The case's folder is made in `keep`, and stays there.

    `corrections` gets the data that differs from what was expected, by its keys in the case.
    """
    result, began = Result(written.name, written.file.as_posix()), time.monotonic()
    try:
        case = written.parse()
        overrides = section(CaseOverrides, case.overrides or {}, "overrides")
        factory = load(Overrides(*map(plain, msgspec.structs.astuple(overrides))))
        with (
            nullcontext(mkdtemp(prefix=f"{file_name(written.name)}-", dir=keep))
            if keep
            else TemporaryDirectory(prefix="headrace-test-", ignore_cleanup_errors=True)
        ) as name:
            folder = Path(name).absolute()
            result.kept = Kept(str(folder / "home"), str(folder / "local")) if keep else None
            runner = CaseRunner(case, factory, folder, result)
            runner.run(written.file.parent)
            if corrections is not None:
                corrections.update(runner.corrections)
    except (HeadraceError, OSError) as error:
        result.status = "error" if result.status == "passed" else result.status
        result.problems.append(str(error))
    result.seconds = round(time.monotonic() - began, 3)
    return result


def _secret_variables(case: Case) -> dict[str, str]:
    """Only a case with `allow` sees the machine's secrets, so that others give the same result on any machine."""
    given = {secret_variable(name): as_written(value) for name, value in case.secrets.items()}
    if not all(isinstance(value, str) for value in given.values()):
        raise UsageError("`secrets` must map the names of Key Vault secrets to text.")
    return {**os.environ, **given} if case.allow else given


class CaseRunner:
    """Makes a case's runs in order, on one home folder and one set of stand-ins, up to the first that goes wrong."""

    def __init__(self, case: Case, factory: Factory, folder: Path, result: Result) -> None:
        """Checks the whole case, so that a mistake in its last run is reported before the first is made."""
        self.case, self.factory, self.result = case, factory, result
        runs = case.each_run()
        start = runs[0].clock or case.clock
        self.clock = Clock(moment(start, "clock") if start else real_time())
        self.stand_ins = StandIns(factory, folder / "local", self.clock.now())
        self.environment = Environment(
            folder / "home", local=self.stand_ins.root, secret_variables=_secret_variables(case)
        )
        self.reachable = {run.pipeline: Reachable(factory, run.pipeline) for run in runs}
        self.runs = [_Run(self, run) for run in runs]
        self.corrections: dict[Keys, Any] = {}

    def run(self, case_folder: Path) -> None:
        result = self.result
        try:
            for run in self.runs:
                require_runnable(self.factory, run.written.pipeline, local=True, mocked=run.mocks)
        except UsageError:
            result.status = "refused"
            raise
        self.stand_ins.fill(self.case, case_folder)
        with open_engine(self.environment, self.clock.now, self.clock.skip_to) as engine:
            for position, run in enumerate(self.runs):
                name = f" ({run.written.name})" * bool(run.written.name)
                title = f"Run {position + 1}{name}: " * bool(self.case.runs)
                try:
                    self._prepare(run.written, case_folder, is_first=position == 0)
                    problems = self._make(engine, run, self.runs[position - 1] if run.written.rerun else None)
                except UsageError as error:
                    raise UsageError(f"{title}{error}") from None
                if problems:
                    result.why = why(engine.runtime, run.outcome.run)
                    result.problems = [title + problem for problem in problems]
                    above = ("runs", position, "expect") if self.case.runs else ("expect",)
                    self.corrections = {(*above, *keys): value for keys, value in run.expectations.corrections.items()}
                    break
            else:
                result.problems = self._unused_answers()
        result.status = "failed" if result.problems else "passed"

    def _prepare(self, run: CaseRun, case_folder: Path, *, is_first: bool) -> None:
        start = changed = self.clock.now()
        if not is_first:
            start = moment(run.clock, "clock") if run.clock else start + _BETWEEN_RUNS
            if start <= changed:
                raise UsageError(f"clock must be later than the end of the run before it, {changed.isoformat()}.")
            changed = max(changed, start - _SECOND)
        self.stand_ins.change(run, case_folder, changed)
        self.clock.skip_to(start)

    def _make(self, engine: Engine, run: "_Run", recovers: "_Run | None") -> list[str]:
        result, outcome = self.result, run.make(engine, recovers)
        if result.run:
            result.earlier_runs.append(Run(**msgspec.structs.asdict(result.run), activity_runs=result.activity_runs))
        result.run, result.activity_runs = outcome.run, sorted(outcome.records, key=lambda record: record.order)
        mocked = (run.reachable.label(each) for each in result.activity_runs if each.mocked)
        result.mocked = list(dict.fromkeys([*result.mocked, *mocked]))
        return list(run.faults) or run.expectations.unmet(outcome)

    def _unused_answers(self) -> list[str]:
        """An answer that several runs share needs to be given in only one of them."""
        unused: dict[tuple[int, str], list[str]] = {}
        for position, run in enumerate(self.runs, 1):
            for mock in run.mocks.values():
                is_own = mock.where.removeprefix("mocks.") in run.written.mocks
                key, found = (position * is_own, mock.where), mock.unused()
                unused[key] = [each for each in unused.get(key, found) if each in found]
        return [f"Run {owner}: " * bool(owner) + each for (owner, _), found in unused.items() for each in found]


class _Run:
    def __init__(self, runner: CaseRunner, written: CaseRun) -> None:
        self._runner, self.written = runner, written
        case, reachable = runner.case, runner.reachable[written.pipeline]
        self.reachable = reachable
        shared = {name: answers for name, answers in case.mocks.items() if self._applies_here(name)}
        self.mocks = mocks_for(shared, reachable) | mocks_for(written.mocks, reachable)
        self._allowed = {reachable.find(name, "allow").key for name in case.allow if self._applies_here(name)}
        self.expectations = Expectations(written.expect, reachable, runner.stand_ins)
        self._system: Json = plain(case.system | written.system)
        for name in self._system:
            if name not in SYSTEM:
                raise UsageError(f"system has no key '{name}'.{did_you_mean(name, SYSTEM)}")
        self._inputs: dict[str, Json] = {}
        # Why the run was stopped early. These fail the case even if the pipeline handles the error.
        self.faults: dict[str, None] = {}
        # The activities that were stopped from calling out, and the calls that ran on stand-ins.
        self.blocked: set[str] = set()
        self.calls: dict[str, tuple[Resolver, Step]] = {}

    def make(self, engine: Engine, recovers: "_Run | None") -> Outcome:
        case, runtime = self._runner.case, engine.runtime
        watcher = Watcher(engine, self.reachable, case.max_iterations, _ENDLESS)
        runtime.mock, self.faults = self._intercept, watcher.faults
        if recovers is None:
            run_id = control.start_run(
                runtime,
                self._runner.factory,
                self.written.pipeline,
                self._arguments(),
                trigger=self._system,
                mocked=tuple(self.mocks),
                checking="strict",
            )
        elif self.mocks.keys() == recovers.mocks.keys():
            run_id = control.rerun(runtime, recovers.outcome.run.run_id, self._runner.factory, from_failure=True)
        else:
            raise UsageError("A rerun must mock the same activities as the run before it. Their answers may differ.")
        watcher.wait(case.timeout, "`timeout` sets that.")
        records = watcher.records(run_id)
        for record in reversed(records):  # an inner activity comes after those around it
            if record.error and record.error.error_code == CannotRunHere.CODE and not self.faults:
                self.faults[f"Activity '{self.reachable.label(record)}' cannot run here. {record.error.message}"] = None
        self.outcome: Outcome = Outcome(history.get_run(runtime.tables, run_id), records, self._inputs)
        return self.outcome

    def _applies_here(self, activity: str) -> bool:
        """Whether a name in the case's own keys applies here: it does, unless only another run's pipeline has it."""
        for reachable in (self.reachable, *self._runner.reachable.values()):
            with suppress(UsageError):
                places_for(activity, reachable)
                return reachable is self.reachable
        return True

    def _arguments(self) -> Json:
        def declared_by(pipeline: str) -> Json:
            return as_object(self._runner.factory.get("pipeline", pipeline).properties.get("parameters"))

        declared, own = declared_by(self.written.pipeline), self.written.parameters
        anywhere = {name: None for pipeline in self._runner.reachable for name in declared_by(pipeline)}
        shared = {
            name: written
            for name, written in self._runner.case.parameters.items()
            if not lookup(own, name) and (lookup(declared, name) or not lookup(anywhere, name))
        }

        def value(name: str, written: object) -> object:
            kind = str(as_object(at(declared, name)).get("type", "string"))
            return plain(as_written(written) if kind.lower().endswith("string") else written)

        return {name: value(name, written) for name, written in (shared | own).items()}

    def _intercept(self, step: Step) -> object:
        record, key, runner = step.record, key_of(step.record), self._runner
        if not runner.case.allow:  # or else a diff could show a real secret
            self._inputs[record.activity_run_id] = input_of(step)
        try:
            if record.mocked:
                return self.mocks[key].answer(step)
            local, variables = runner.stand_ins.root, runner.environment.secret_variables
            resolver = Resolver(runner.factory, local, step.started, system=step.system, secret_variables=variables)
            if key not in self._allowed and (call := outside_call(resolver, local, step)):
                self.blocked.add(key)
                raise UsageError(f"Activity '{self.reachable.label(record)}' {call}")
        except UsageError as error:
            self.faults[str(error)] = None
            raise ActivityError(str(error)) from None
        self.calls[record.activity_run_id] = resolver, step
        return None
