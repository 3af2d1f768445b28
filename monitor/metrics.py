"""Prometheus metrics. They are read from the state store, so all hosts agree and a restart resets none."""

from collections import Counter
from datetime import timedelta
from itertools import chain, islice
from operator import attrgetter

from prometheus_client import CollectorRegistry, Gauge, ProcessCollector, generate_latest

from monitor.alerts.watching import receivers
from shared.runs import history
from shared.runs.control import is_debug_run
from shared.runs.publishing import published
from shared.runs.records import FINISHED, STATUSES, PipelineRun
from shared.runs.runtime import Runtime
from triggers.health import last_tick
from triggers.operations import statuses

_RECENT = timedelta(hours=24)
# How far back a pipeline's last success is looked for, among runs that are not recent.
_MOST_OLDER = 60


def exposition(runtime: Runtime) -> bytes:
    registry = CollectorRegistry()
    ProcessCollector("headrace", registry=registry)

    def gauge(name: str, text: str, *labels: str) -> Gauge:
        return Gauge(name, text, labels, namespace="headrace", registry=registry)

    counts, succeeded = _runs(runtime)
    runs = gauge("runs", "Runs that have not ended, or ended in the last 24 hours.", "pipeline", "status")
    for labels, count in counts.items():
        runs.labels(*labels).set(count)
    ended = gauge("last_success_timestamp_seconds", "When the pipeline last succeeded, or 0 if not lately.", "pipeline")
    took = gauge("last_success_duration_seconds", "How long that run took.", "pipeline")
    for name, run in succeeded.items():
        # If the gauge went away while a pipeline kept failing, so would an alarm on its age.
        ended.labels(name).set((run.run_end or run.last_updated).timestamp() if run else 0)
        if run:
            took.labels(name).set((run.duration_in_ms or 0) / 1000)

    started = gauge("trigger_started", "1 if the trigger is started.", "trigger")
    blocked = gauge("trigger_blocked", "1 if it has an error, or waits for a window that failed.", "trigger")
    failed = gauge("trigger_failed_windows", "Its windows that failed or were cancelled.", "trigger")
    for trigger in statuses(runtime):
        started.labels(trigger.name).set(trigger.runtime_state == "Started")
        blocked.labels(trigger.name).set(bool(trigger.error or trigger.blocked_by))
        failed.labels(trigger.name).set(trigger.failed_windows)

    gauge("alerts_waiting", "Alerts that have not been sent.").set(sum(each.waiting for each in receivers(runtime)))
    gauge("last_tick_timestamp_seconds", "When triggers were last checked.").set(last_tick(runtime).timestamp())
    return generate_latest(registry)


def _runs(runtime: Runtime) -> tuple[Counter[tuple[str, str]], dict[str, PipelineRun | None]]:
    """Counts by pipeline and status, and the last success, if any, of each pipeline that has ended a run."""
    tables, since = runtime.tables, runtime.clock() - _RECENT
    names = [each.name for each in published(runtime).all("pipeline")]
    counts = Counter({(name, status): 0 for name in names for status in STATUSES})
    recent: dict[str, list[PipelineRun]] = {name: [] for name in names}
    earliest = history.earliest_start(tables, since)
    for run in history.list_runs(tables, started_after=earliest):
        counts[run.pipeline_name, run.status] += run.status not in FINISHED or (run.run_end or since) > since
        recent.setdefault(run.pipeline_name, []).append(run)
    succeeded: dict[str, PipelineRun | None] = {}
    for name, runs in recent.items():
        older = islice(history.list_runs(tables, pipeline=name, started_before=earliest), _MOST_OLDER)
        for run in chain(sorted(runs, key=attrgetter("last_updated"), reverse=True), older):
            if run.status == "Succeeded" and not is_debug_run(runtime, run.run_id):
                succeeded[name] = run
                break
            if run.status in FINISHED:
                succeeded[name] = None
    return counts, succeeded
