"""The Python API. The commands call the same methods."""

import json
import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from api.queries import Page
from api.runs import DebugRun, Rerun
from headrace import waiting
from headrace.client import Api, matching, open_api
from headrace.factory_files import FactoryFiles, StrPath
from headrace.results import Run
from monitor.debugging import Debugging, Evaluated, start_debug_run
from monitor.why_types import Why
from shared.definitions.factory import Factory as Definitions
from shared.definitions.loading import Overrides, load_factory, load_overrides
from shared.definitions.settings import Json
from shared.errors import UsageError, did_you_mean
from shared.expressions import ExpressionError
from shared.runs.callers import Change, Role
from shared.runs.records import STATUSES, PipelineRun
from shared.runs.retention import purge_if_due

if TYPE_CHECKING:
    import pyarrow as pa

    from api.keys import Key
    from api.publication import Published
    from api.watermarks import Watermark
    from headrace.backups import Backup, Restored
    from headrace.tables import SqlSession
    from headrace.testing.runner import Result
    from headrace.trying.report import Trial
    from monitor.alerts.watching import Receiver
    from monitor.profile_types import Profile
    from triggers.operations import TriggerStatus
    from triggers.records import TriggerRun


class Factory(FactoryFiles):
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

    def deploy(self, *, force: bool = False) -> "Published":
        """Publishes the definitions for the API and triggers, in place of those published before.

        Without `force`, a file that cannot be read, or what looks like the wrong folder, raises UsageError.
        """
        definitions = self.definitions()
        with self.open_api() as api:
            return api.publish(definitions, self._required_path(), force=force)

    def alerts(self) -> list["Receiver"]:
        """The receivers of alerts, and what each has not been sent."""
        return self._receivers("GET", "alerts")

    def send_test_alert(self) -> list["Receiver"]:
        """A receiver that did not take it has an `error`."""
        return self._receivers("POST", "alerts", "test")

    def _receivers(self, *request: str) -> list["Receiver"]:
        from monitor.alerts.watching import Receiver

        with self.open_api() as api:
            return list(api.call(*request, answer=Page[Receiver]).value)

    def triggers(self) -> list["TriggerStatus"]:
        """The published triggers."""
        from triggers.operations import TriggerStatus

        with self.open_api() as api:
            return list(api.call("GET", "triggerStatuses", answer=Page[TriggerStatus]).value)

    def start_trigger(self, name: str) -> None:
        """`headrace serve` or the Function app then fires it."""
        self._post("triggers", name, "start")

    def stop_trigger(self, name: str) -> None:
        self._post("triggers", name, "stop")

    def trigger_runs(self, name: str | None = None, *, limit: int = 50) -> list["TriggerRun"]:
        """Trigger runs and windows, newest first."""
        from triggers.records import TriggerRun

        with self.open_api() as api:
            listed = api.query("queryTriggerRuns", item=TriggerRun, body=matching(TriggerName=name))
            return list(islice(listed, max(0, limit)))

    def rerun_trigger_run(self, name: str, trigger_run_id: str) -> None:
        """`headrace serve` or the Function app carries it out."""
        self._post("triggers", name, "triggerRuns", trigger_run_id, "rerun")

    def cancel_trigger_run(self, name: str, trigger_run_id: str) -> None:
        """Cancels a tumbling window. `headrace serve` or the Function app carries it out."""
        self._post("triggers", name, "triggerRuns", trigger_run_id, "cancel")

    def watermarks(self) -> list["Watermark"]:
        from api.watermarks import Watermark

        with self.open_api() as api:
            return list(api.call("GET", "watermarks", answer=Page[Watermark]).value)

    def set_watermark(self, name: str, value: str) -> "Watermark":
        """The next incremental copy starts at this value."""
        from api.watermarks import Setting, Watermark

        watermark: Watermark = self._post("watermarks", "set", body=Setting(name, value), answer=Watermark)
        return watermark

    def reset_watermark(self, name: str) -> None:
        """The next incremental copy starts from the beginning."""
        from api.watermarks import Reset

        self._post("watermarks", "reset", body=Reset(name))

    def confirm_watermark(self, name: str | None) -> None:
        """After a restore: the sink has had no load since the backup. None says so of every watermark."""
        from api.watermarks import Confirmation

        self._post("watermarks", "confirm", body=Confirmation(name))

    def add_key(self, name: str, role: Role) -> str:
        """Returns the key, which cannot be read again."""
        key: str = self._post("keys", body={"name": name, "role": role})["key"]
        return key

    def keys(self) -> list["Key"]:
        from api.keys import Key

        with self.open_api() as api:
            return list(api.call("GET", "keys", answer=Page[Key]).value)

    def remove_key(self, name: str) -> None:
        with self.open_api() as api:
            api.call("DELETE", "keys", name)

    def audit(self, *, limit: int = 100) -> list[Change]:
        """The changes to definitions, triggers, watermarks and keys, newest first."""
        with self.open_api() as api:
            return list(api.call("GET", "audit", answer=Page[Change], limit=str(limit)).value)

    def backup(self, file: StrPath) -> "Backup":
        """Copies the state to a file, without the encryption key. The state may be in use."""
        from headrace.backups import back_up

        self._refuse_url("backup")
        return back_up(self.environment, Path(file))

    def restore(self, file: StrPath, *, force: bool = False) -> "Restored":
        """Without `force`, a home or storage account that holds state raises UsageError."""
        from headrace.backups import restore

        self._refuse_url("restore")
        return restore(self.environment, Path(file), force)

    def rotate_key(self) -> int:
        """Replaces the encryption key. Returns how many values were encrypted again."""
        from headrace.rotating import rotate_key

        self._refuse_url("rotate-key")
        return rotate_key(self.environment)

    def open_api(self) -> AbstractContextManager[Api]:
        """A client for any route of the REST API, on the server or in this process."""
        if self.url and self._given_local:
            raise UsageError(
                f"--local cannot apply to the server that {self._url_source} names. Give it to `headrace serve`."
            )
        return open_api(self.environment, self.url)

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

    def _post(self, *path: str, body: object = None, answer: Any = Any) -> Any:
        with self.open_api() as api:
            return api.call("POST", *path, body=body, answer=answer)

    def _definitions_to_run(self) -> Definitions | None:
        if self.path is None and self.url and self._given_overrides:
            raise UsageError(
                "With --url, --overrides can apply only to definitions that you give. Name the factory too."
            )
        return None if self.path is None else self.definitions()

    def _refuse_url(self, method: str) -> None:
        if self.url:
            raise UsageError(f"`{method}` connects from this process, so it cannot act on the server at {self.url}.")


def _as_json(parameters: Mapping[str, Any] | None) -> Json:
    """Dates, times, UUIDs and decimals become text."""
    try:
        values: Json = json.loads(json.dumps(msgspec.to_builtins(dict(parameters or {})), allow_nan=False))
    except (TypeError, ValueError) as error:
        raise UsageError(f"Parameters must be JSON values, dates or times: {error}") from None
    return values
