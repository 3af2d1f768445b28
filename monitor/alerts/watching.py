"""The periodic work of alerts, on both hosts. Any number of hosts may do it at once, if they have the same rules."""

import logging
from functools import partial

from msgspec.json import decode, encode

from monitor.alerts.finding import RunAlerts, TriggerAlerts, late
from monitor.alerts.messages import Alert, Message
from monitor.alerts.outbox import Contents, Outbox, base_url, outboxes
from monitor.alerts.rules import Rule, configured_rules
from monitor.alerts.sending import send
from shared.errors import HeadraceError, UsageError, did_you_mean
from shared.runs import history, notices
from shared.runs.messages import derived_id, new_id
from shared.runs.publishing import published
from shared.runs.records import PipelineRun, Record
from shared.runs.runtime import Runtime
from triggers.records import TriggerRun

log = logging.getLogger("headrace.alerts")
_NOTICES_AT_A_TIME = 500


class Receiver(Record):
    name: str
    # How many alerts it has not been sent yet, and why the last try failed.
    waiting: int
    error: str


def watch(runtime: Runtime) -> None:
    """Finds the alerts that are called for, and sends those that are due."""
    rules, tables = configured_rules(), runtime.tables
    boxes = outboxes(runtime, rules)
    wants_slow = any(rule.wants("slow") for rule in rules)
    running = [RunAlerts(runtime, run) for run in history.list_runs(tables, unfinished=True)] if wants_slow else []
    triggers = TriggerAlerts(runtime)
    while True:
        rows = list(tables.scan(notices.TABLE, notices.PARTITION, limit=_NOTICES_AT_A_TIME))
        ended = [RunAlerts(runtime, decode(row.value, type=PipelineRun)) for row in rows if _is_of_run(row.key)]
        missed = [decode(row.value, type=TriggerRun) for row in rows if not _is_of_run(row.key)]
        due = []
        for box in boxes:
            new = [alert for rule in box.rules for run in ended for alert in run.for_rule(rule)]
            new += [alert for rule in box.rules for run in missed for alert in triggers.missed(rule, run)]
            lasting = [alert for rule in box.rules for run in running for alert in run.for_rule(rule)]
            lasting += [alert for rule in box.rules for alert in triggers.blocked(rule)]
            contents = box.row.change(partial(_update, runtime, box, sorted(new, key=lambda each: each.time), lasting))
            due += [box] if contents and contents.is_due(runtime.clock()) else []
        if rows:
            tables.delete(notices.TABLE, notices.PARTITION, [row.key for row in rows])
        if len(rows) < _NOTICES_AT_A_TIME:
            break
    for box in due:
        box.deliver()


def mention_unknown_pipelines(runtime: Runtime) -> None:
    """A server calls this as it starts, since a misspelt name would never raise an alert."""
    for number, rule in enumerate(configured_rules(), 1):
        names = [each.name for each in published(runtime).all("pipeline")]
        for name in rule.unmatched(names):
            log.warning(
                "Alert %d names '%s', but no such pipeline is published.%s", number, name, did_you_mean(name, names)
            )


def _is_of_run(key: str) -> bool:
    return key.startswith(notices.RUN_ENDED)


def _update(runtime: Runtime, box: Outbox, new: list[Alert], lasting: list[Alert], contents: Contents) -> bool:
    before, now = encode(contents), runtime.clock()
    contents.add(new)
    contents.set_lasting([each for each in lasting if each.id not in contents.known_ids], now)
    checked, contents.deadlines = contents.deadlines, {}
    for rule in (rule for rule in box.rules if rule.wants("late")):
        key = derived_id(rule.done_by, rule.time_zone, *rule.days, *rule.pipelines)
        deadline = contents.deadlines[key] = rule.last_deadline(now)
        if deadline > checked.get(key, deadline):  # a new rule starts with its next deadline
            contents.add(filter(None, (late(runtime, rule, pipeline, deadline) for pipeline in rule.pipelines)))
    return encode(contents) != before


def alert_now(runtime: Runtime, run: PipelineRun) -> list[str]:
    """For a command, which does not stay to watch: reports a run that has ended, and those that it started.

    Returns what went wrong. Alerts that could not be sent go with the next ones.
    """
    below = (history.find_run(runtime.tables, each) for each in history.detached_runs(runtime.tables, run.run_id))
    runs = [RunAlerts(runtime, each) for each in (run, *(stored.run for stored in below if stored)) if each.run_end]
    problems = []
    for box in outboxes(runtime, configured_rules()):
        box.row.change(partial(_add, [alert for rule in box.rules for each in runs for alert in each.for_rule(rule)]))
        if problem := box.deliver(at_once=True):
            problems.append(f"An alert for {box.receiver} was not sent, and will go with the next run's. {problem}")
    return problems


def _add(alerts: list[Alert], contents: Contents) -> bool:
    contents.add(alerts)
    return bool(alerts)


def receivers(runtime: Runtime) -> list[Receiver]:
    found = ((box.receiver, box.row.read() or Contents()) for box in outboxes(runtime, configured_rules()))
    return [Receiver(name, contents.count, contents.error) for name, contents in found]


def send_test(runtime: Runtime) -> list[Receiver]:
    """Sends each receiver a test alert, at once and only once."""
    boxes = outboxes(runtime, configured_rules())
    if not boxes:
        raise UsageError("No alerts are set. Add an [[alerts]] table to headrace.toml, or set HEADRACE_ALERTS.")
    alert = Alert(new_id(), "test", runtime.clock(), "This is a test alert", "Alerts reach you here.", link="#/runs")
    return [Receiver(box.receiver, 0, _try(box.rules[0], Message([alert], {}, base_url(runtime)))) for box in boxes]


def _try(rule: Rule, message: Message) -> str:
    try:
        return send(rule, message)
    except HeadraceError as error:
        return str(error)
