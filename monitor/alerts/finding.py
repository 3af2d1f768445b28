"""The alerts that runs and triggers call for. They are made from records, in which secure values are masked already."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property
from urllib.parse import quote

from monitor import why, why_types
from monitor.alerts.messages import Alert, Cause
from monitor.alerts.rules import Rule
from shared.credentials import without_credentials
from shared.definitions.settings import parse_timespan
from shared.errors import UsageError, shortened
from shared.runs import control, history, rows
from shared.runs.messages import derived_id
from shared.runs.publishing import published
from shared.runs.records import PipelineRun, time_span
from shared.runs.runtime import Runtime
from triggers.blocking import blocking_window
from triggers.records import TriggerRun
from triggers.state import Published, TriggerState, all_states

_LONGEST_DETAIL = 2000


class RunAlerts:
    """What there is to say about one run. Each costly answer is looked up once, however many rules ask."""

    def __init__(self, runtime: Runtime, run: PipelineRun) -> None:
        self._runtime, self._run = runtime, run

    def for_rule(self, rule: Rule) -> Iterator[Alert]:
        """For a run that has not ended, only that it is slow."""
        run = self._run
        end = run.run_end or self._runtime.clock()
        is_slow = rule.wants("slow") and end - run.run_start > parse_timespan(rule.longer_than)
        failed = run.status == "Failed" and rule.wants("failed")
        handled = run.status == "Succeeded" and rule.wants("handled")
        warned = run.status == "Succeeded" and rule.wants("warnings") and run.warnings
        if not ((is_slow or failed or handled or warned) and self._concerns(rule)):
            return
        if failed:
            yield self._with_cause("failed", "failed")
        if handled and self._causes:
            yield self._with_cause("handled", "succeeded, but an activity failed")
        if warned:
            warnings = "\n".join(f"{each.activity_name}: {each.message}" for each in run.warnings)
            yield self._alert("warnings", "succeeded with warnings", warnings)
        if is_slow:
            ended = f"It ended as {run.status} after {time_span(timedelta(seconds=(run.duration_in_ms or 0) // 1000))}."
            detail = ended if run.run_end else _progress(self._runtime, run)
            yield self._alert("slow", f"has taken longer than {rule.longer_than}", detail, rule.longer_than)

    def _concerns(self, rule: Rule) -> bool:
        """A parent that waits for a child run reports for it. Someone is watching a debug run."""
        run = self._run
        if not rule.covers(run.pipeline_name):
            return False
        parent = run.invoked_by.pipeline_run_id
        is_awaited = parent and not self._runtime.tables.get(*rows.detached_child(parent, run.run_id))
        if is_awaited and not rule.names(run.pipeline_name):
            return False
        return not control.is_debug_run(self._runtime, run.run_id)

    @cached_property
    def _causes(self) -> list[why_types.Cause]:
        """Without those of children that it does not wait for, which report for themselves."""
        detached = history.detached_runs(self._runtime.tables, self._run.run_id)
        with suppress(UsageError):  # such as definitions that were encrypted with another key
            return [cause for cause in why.why(self._runtime, self._run).causes if cause.run_id not in detached]
        return []

    def _with_cause(self, event: str, what: str) -> Alert:
        root = next(iter(self._causes), None)
        if root is None or not root.activity:
            return self._alert(event, what, self._run.message)
        alert = self._alert(event, what, f"{' > '.join(root.path)}: {root.message}")
        alert.cause = Cause(root.pipeline, root.activity, _fit(root.message))
        return alert

    def _alert(self, event: str, what: str, detail: str, *identity: str) -> Alert:
        run = self._run
        id, time = derived_id(event, run.run_id, *identity), run.run_end or self._runtime.clock()
        summary = f"Pipeline {run.pipeline_name} {what}"
        return Alert(id, event, time, summary, _fit(detail), run.pipeline_name, run.run_id, link=f"#/runs/{run.run_id}")


def _progress(runtime: Runtime, run: PipelineRun) -> str:
    running = (each for each in history.activity_runs(runtime.tables, run.run_id) if not each.activity_run_end)
    names = ", ".join(dict.fromkeys(each.activity_name for each in running))
    return f"It is at {names}." if names else f"It is {run.status}. {run.message}".strip()


def late(runtime: Runtime, rule: Rule, pipeline: str, deadline: datetime) -> Alert | None:
    tables, since = runtime.tables, deadline - parse_timespan(rule.within)
    found = history.list_runs(tables, pipeline=pipeline, started_after=history.earliest_start(tables, since))
    latest = None
    for run in (run for run in found if not run.run_end or run.run_end > since):
        if control.is_debug_run(runtime, run.run_id):
            continue
        if run.status == "Succeeded" and run.run_end and run.run_end <= deadline:
            return None
        latest = latest or run
    summary = f"Pipeline {pipeline} was not done by {rule.done_by} ({rule.time_zone})"
    alert = Alert(derived_id("late", pipeline, deadline.isoformat()), "late", deadline, summary, pipeline=pipeline)
    if latest is None:
        is_known = published(runtime).find("pipeline", pipeline)
        alert.detail = f"It has not run since {since:%Y-%m-%d %H:%M} UTC." if is_known else "It is not published."
        alert.link = f"#/pipelines/{quote(pipeline, safe='')}"
    else:
        ended = f"Its latest run ended as {latest.status}. {latest.message}".strip()
        alert.detail = _fit(ended if latest.run_end else _progress(runtime, latest))
        alert.run_id, alert.link = latest.run_id, f"#/runs/{latest.run_id}"
    return alert


class TriggerAlerts:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def missed(self, rule: Rule, run: TriggerRun) -> Iterator[Alert]:
        if rule.wants("missed") and self._concerns(rule, run.trigger_name):
            due = run.properties.get("ScheduleTime") or run.properties.get("windowStartTime")
            what = f"its run for {due[:19].replace('T', ' ')} UTC" if due else "an event"
            id = derived_id("missed", run.trigger_run_id, run.status, run.message)
            yield _about(run.trigger_name, id, "missed", run.trigger_run_timestamp, f"missed {what}", run.message)

    def blocked(self, rule: Rule) -> Iterator[Alert]:
        if rule.wants("blocked"):
            yield from (each for each in self._blocked if self._concerns(rule, str(each.trigger)))

    @cached_property
    def _blocked(self) -> list[Alert]:
        found = []
        for state in all_states(self._runtime).values():
            window = self._failed_window(state)
            if window or (state.started and state.error):
                id = derived_id("blocked", state.epoch, window and window.trigger_run_id)
                detail = _waits_for(window) if window else state.error
                found.append(_about(state.name, id, "blocked", self._runtime.clock(), "is blocked", detail))
        return found

    def _failed_window(self, state: TriggerState) -> TriggerRun | None:
        is_waiting = state.started and any(not window.running for window in state.open.values())
        trigger = self._published(state.name) if is_waiting else None
        return blocking_window(self._runtime, trigger, state) if trigger else None

    def _concerns(self, rule: Rule, name: str) -> bool:
        """A trigger whose definition cannot be read may be anybody's."""
        trigger = self._published(name) if rule.pipelines else None
        return not trigger or any(
            rule.covers(to.pipeline_reference.reference_name) for to in trigger.definition.targets
        )

    def _published(self, name: str) -> Published | None:
        with suppress(UsageError):
            factory = published(self._runtime)
            return Published.of(factory, factory.get("trigger", name))
        return None


def _waits_for(window: TriggerRun) -> str:
    start = window.properties["windowStartTime"][:19].replace("T", " ")
    return (
        f"It waits for the window of {window.trigger_name} at {start} UTC, which is {window.status}. {window.message}"
    )


def _about(trigger: str, id: str, event: str, time: datetime, what: str, detail: str) -> Alert:
    link = f"#/triggers/{quote(trigger, safe='')}"
    return Alert(id, event, time, f"Trigger {trigger} {what}", _fit(detail), trigger=trigger, link=link)


def _fit(text: str) -> str:
    return shortened(without_credentials(text).strip(), _LONGEST_DETAIL)
