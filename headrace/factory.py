"""The Python API. The commands call the same methods."""

import json
import os
import warnings
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from api.runs import DebugRun, Rerun
from headrace import waiting
from headrace.client import Api, open_api
from headrace.factory_files import StrPath
from headrace.factory_operations import FactoryOperations
from headrace.results import Run
from monitor.debugging import Debugging, Evaluated, start_debug_run
from monitor.why_types import Why
from shared.definitions.factory import Factory as Definitions
from shared.definitions.loading import Overrides, load_factory, load_overrides
from shared.definitions.settings import Json
from shared.errors import UsageError, did_you_mean
from shared.expressions import ExpressionError
from shared.runs.records import STATUSES, PipelineRun
from shared.runs.retention import purge_if_due

if TYPE_CHECKING:
    import pyarrow as pa

    from headrace.tables import SqlSession
    from headrace.testing.runner import Result
    from headrace.trying.report import Trial
    from monitor.profile_types import Profile


class Factory(FactoryOperations):
    """A factory's definitions, and the home folder or server that keeps its runs.

    The arguments mean what FACTORY and the options of the same names mean on the command line, and default to the same
    environment variables. Without `path`, the published definitions run.

    It holds nothing open, and reads the definitions again for each call. Threads may share one.
    """

    def run(
        self,
        pipeline: str,
        parameters: Mapping[str, Any] | None = None,
        *,
        until: str | None = None,
        only: str | None = None,
        with_run: str | None = None,
        no_wait: bool = False,
        mocks: StrPath | Mapping[str, Any] | None = None,
    ) -> Run:
        """Runs a pipeline and waits for it. A failed run is a result. One that cannot start raises UsageError.

        `until` stops after that activity. `only` runs one activity, on the outputs and variables of the run `with_run`.
        `no_wait` skips Wait activities and retry intervals. `mocks` is a test case's `mocks`, or a YAML file of them.
        """
        arguments, definitions = _as_json(parameters), self._definitions_to_run()
        if mocks is not None and (self.url or definitions is None):
            raise UsageError("Mocks apply only to a factory's files, run in this process. Give FACTORY, and no --url.")
        with self.open_api() as api:
            how = Debugging(until=until, only=only, with_run=with_run and api.full_id(with_run), no_wait=no_wait)
            if definitions is None and how == Debugging():
                run_id = api.call("POST", "pipelines", pipeline, "createRun", body=arguments)["runId"]
            elif api.engine and definitions:
                runtime, mocked = api.engine.runtime, tuple[str, ...]()
                if mocks is not None:
                    from headrace.mocking import RunMocks

                    given = RunMocks(mocks if isinstance(mocks, Mapping) else Path(mocks), definitions, pipeline)
                    runtime.mock, runtime.relays_unmocked, mocked = given.answer, True, tuple(given.by_key)
                run_id = start_debug_run(runtime, definitions, pipeline, arguments, how, mocked=mocked)
            else:
                needed = definitions and definitions.needed_by(pipeline)
                body = DebugRun(needed, pipeline, arguments, **msgspec.structs.asdict(how))
                run_id = api.call("POST", "debugRuns", body=body)["runId"]
            run = self._follow(api, run_id)
            if api.engine and not self.environment.storage:  # shared state is purged by its server
                purge_if_due(api.engine.runtime)
            return run

    def rerun(self, run_id: str, *, from_failure: bool = False, from_activity: str | None = None) -> Run:
        """Runs again with the same parameters, and waits. Without `path`, it uses the run's own definitions."""
        if from_failure and from_activity:
            raise UsageError("Give from_failure or from_activity, not both.")
        body = Rerun(from_failure, from_activity, self._definitions_to_run())
        with self.open_api() as api:
            return self._follow(api, api.call("POST", "pipelineruns", api.full_id(run_id), "rerun", body=body)["runId"])

    def resume(self, run_id: str) -> Run:
        """Goes on with a run whose process died, and waits. For any other run it only waits."""
        with self.open_api() as api:
            run_id = api.full_id(run_id)
            if api.engine:
                waiting.resume(api.engine, run_id)
            return self._follow(api, run_id, is_new=False)

    def cancel(self, run_id: str, *, keep_children: bool = False) -> PipelineRun:
        """Stops a run and its child runs, and waits until it has stopped."""
        with self.open_api() as api:
            return waiting.cancel(api, api.full_id(run_id), keep_children)

    def runs(
        self, pipeline: str | None = None, *, status: str | None = None, limit: int = 50, children: bool = False
    ) -> list[PipelineRun]:
        """Newest first. Runs that a pipeline started are left out, unless `children` or `pipeline` asks for them."""
        if status and status.lower() not in map(str.lower, STATUSES):
            raise UsageError(f"A run has no status '{status}'.{did_you_mean(status, STATUSES)}")
        with self.open_api() as api:
            found = api.runs(min(max(100, limit), 1000), PipelineName=pipeline, Status=status)
            wanted = (run for run in found if children or pipeline or not run.invoked_by.pipeline_run_id)
            return list(islice(wanted, max(0, limit)))

    def show(self, run_id: str | None = None) -> Run:
        """A run as it is now; by default, the latest. As everywhere, the start of an id is enough."""
        with self.open_api() as api:
            return api.with_activities(api.run(api.full_id(run_id)))

    def why(self, run_id: str | None = None) -> Why:
        """The failures of a run and its children that no inner failure explains; by default, of the latest run."""
        with self.open_api() as api:
            return api.why(api.full_id(run_id))

    def evaluate(
        self, expression: str, run_id: str, *, at: str | None = None, parameters: Mapping[str, Any] | None = None
    ) -> Any:
        """An expression's value at the end of a run, or as the activity `at` started. Raises ExpressionError."""
        result = self.explain(expression, run_id, at=at, parameters=parameters)
        if result.error:
            raise ExpressionError(result.error)
        return result.value

    def explain(
        self, expression: str, run_id: str, *, at: str | None = None, parameters: Mapping[str, Any] | None = None
    ) -> Evaluated:
        """Like `evaluate`, but gives the `value` or `error` together with the value of each of the `parts`."""
        from api.debugging import EvaluateRequest

        with self.open_api() as api:
            path, body = (
                ("pipelineruns", api.full_id(run_id), "evaluate"),
                EvaluateRequest(expression, at, _as_json(parameters)),
            )
            result: Evaluated = api.call("POST", *path, body=body, answer=Evaluated)
            return result

    def interrupted(self) -> list[str]:
        """The ids of the runs in this home folder whose processes have died."""
        with self.open_api() as api:
            return api.abandoned()

    def sql(
        self, service: str, query: str, parameters: Mapping[str, Any] | None = None, *, write: bool = False
    ) -> "pa.Table":
        """A query's first result, from a linked service or its stand-in. `parameters` are the linked service's.

        Without `write`, a real server is sent only SQL that reads.
        """
        with self.sql_session(service, parameters, write=write) as session:
            return session.query(query)

    def sql_session(
        self, service: str, parameters: Mapping[str, Any] | None = None, *, write: bool = False
    ) -> "SqlSession":
        """For a `with` block of several queries that share transactions and temporary tables. See `sql`."""
        from headrace.tables import SqlSession

        self._refuse_url("sql")
        return SqlSession(self.definitions(), self.environment.local, service, _as_json(parameters), write)

    def preview(
        self, name: str, parameters: Mapping[str, Any] | None = None, *, at: str | None = None, rows: int = 100
    ) -> "pa.Table":
        """The first rows of a dataset, as a Copy would read them, or of a data flow at a step. Writes nothing."""
        from headrace.tables import scratch_runtime
        from monitor.profile_types import Wanted
        from monitor.profiles import first_table

        self._refuse_url("preview")
        with scratch_runtime(self.environment) as runtime:
            return first_table(runtime, self.definitions(), Wanted(name, at, _as_json(parameters), rows))

    def profile(
        self,
        name: str,
        parameters: Mapping[str, Any] | None = None,
        *,
        at: str | None = None,
        rows: int = 20,
        sample: int | None = None,
    ) -> "Profile":
        """What `headrace preview` shows: first rows as JSON, the row count, column statistics and each step's count.

        `sample` is the most rows to read from each source.
        """
        from api.debugging import PreviewRequest
        from headrace.tables import scratch_runtime
        from monitor.profile_types import Profile
        from monitor.profiles import profile

        wanted = PreviewRequest(name, at, _as_json(parameters), rows, sample)
        if self.url:
            wanted.factory = self._definitions_to_run()
            answer: Profile = self._post("preview", body=wanted, answer=Profile)
            return answer
        with scratch_runtime(self.environment) as runtime:
            return profile(runtime, self.definitions(), wanted)

    def record(self, run_id: str | None = None, to: StrPath | None = None) -> "Result":
        """Writes a finished run, by default the latest, as a test case. Returns the result of running that case.

        `to` is a YAML file or a folder; by default, the factory's `tests`. The case gets a copy of any stand-ins.
        """
        from headrace.testing.cases import cases_folder
        from headrace.testing.recording import record

        place = cases_folder(self._required_path()) if to is None else Path(to)
        with open_api(self.environment, self.url) as api:
            return record(api, run_id, self.definitions(), self.environment.local, place)

    def try_pipelines(self, *pipelines: str, **options: Any) -> list["Trial"]:
        """Runs the pipelines, or all, on made-up data and copies of the stand-ins. See `each_try` for the options."""
        return list(self.each_try(*pipelines, **options))

    def each_try(
        self,
        *pipelines: str,
        parameters: Mapping[str, Any] | None = None,
        mocks: StrPath | None = None,
        keep: StrPath | None = None,
        save: StrPath | None = None,
    ) -> Iterator["Trial"]:
        """Like `try_pipelines`, but yields each result as it comes.

        `mocks` is a YAML file. `keep` is a new home folder for the runs, and `save` a folder for them as test cases.
        """
        from headrace.trying.suite import try_pipelines

        paths = (None if each is None else Path(each) for each in (mocks, keep, save))
        path, local = self._required_path(), self.environment.local
        return try_pipelines(path, self._load_with, pipelines, local, _as_json(parameters), *paths)

    def _load_with(self, arm_parameters: Json) -> Definitions:
        overrides = load_overrides(self.environment.overrides) if self.environment.overrides else Overrides()
        values = arm_parameters | overrides.arm_parameters
        return load_factory(self._required_path(), msgspec.structs.replace(overrides, arm_parameters=values))

    def _follow(self, api: Api, run_id: str, *, is_new: bool = True) -> Run:
        run = self._wait(api, run_id, is_new=is_new)
        if api.engine and os.environ.get("HEADRACE_ALERTS"):
            from monitor.alerts.watching import alert_now

            for problem in alert_now(api.engine.runtime, run):
                self._warn(problem)
        return run

    def _warn(self, text: str) -> None:
        warnings.warn(text, stacklevel=4)

    def _wait(self, api: Api, run_id: str, *, is_new: bool = True) -> Run:
        """Ctrl-C cancels the run before it is raised, since a notebook's process, and the run's threads, live on."""
        try:
            return waiting.wait(api, run_id)
        except KeyboardInterrupt:
            waiting.cancel_all(api, run_id)
            waiting.wait(api, run_id)
            raise

    def _definitions_to_run(self) -> Definitions | None:
        if self.path is None and self.url and self._given_overrides:
            raise UsageError(
                "With --url, --overrides can apply only to definitions that you give. Name the factory too."
            )
        return None if self.path is None else self.definitions()


def _as_json(parameters: Mapping[str, Any] | None) -> Json:
    """Dates, times, UUIDs and decimals become text."""
    try:
        values: Json = json.loads(json.dumps(msgspec.to_builtins(dict(parameters or {})), allow_nan=False))
    except (TypeError, ValueError) as error:
        raise UsageError(f"Parameters must be JSON values, dates or times: {error}") from None
    return values
