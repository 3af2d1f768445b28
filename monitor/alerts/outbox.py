"""What one receiver has still to be told. It is one row, so that hosts that look at the same time agree."""

import logging
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta

from monitor.alerts.messages import Alert, Message
from monitor.alerts.rules import Rule
from monitor.alerts.sending import receiver_of, send
from shared.errors import ActivityError, HeadraceError
from shared.runs import notices
from shared.runs.messages import derived_id
from shared.runs.runtime import Runtime, configured_url
from shared.state.leases import Lease, LeaseRow
from shared.state.values import StoredValue

log = logging.getLogger("headrace.alerts")
# Alerts are gathered until none has come for the first time, or the oldest has waited for the second.
_LULL, _LONGEST_GATHERING = timedelta(seconds=5), timedelta(minutes=1)
_MOST_MESSAGES, _IN_ANY = 5, timedelta(minutes=5)
_MOST_WAITING, _IDS_KEPT = 100, 1000
# A state that comes back sooner is taken to be the same one.
_OVER_AFTER = timedelta(minutes=10)
_FIRST_RETRY, _LONGEST_RETRY, _LEASE = 2, 60, 30


class Contents(LeaseRow):
    waiting: list[Alert] = []
    # By group, how many more came than can wait.
    unlisted: dict[str, int] = {}
    known_ids: list[str] = []
    # The ids of alerts about a lasting state, such as a blocked trigger, each with the time that it ended.
    lasting: dict[str, datetime | None] = {}
    # The latest deadline that has been checked, for each `done_by`.
    deadlines: dict[str, datetime] = {}
    sent: list[datetime] = []
    failures: int = 0
    retry_at: datetime | None = None
    error: str = ""

    @property
    def count(self) -> int:
        return len(self.waiting) + sum(self.unlisted.values())

    def add(self, alerts: Iterable[Alert]) -> None:
        """Leaves out those that it has had before."""
        for alert in alerts:
            if alert.id not in self.known_ids and alert.id not in self.lasting:
                self.known_ids = [*self.known_ids, alert.id][-_IDS_KEPT:]
                self._keep(alert)

    def set_lasting(self, alerts: list[Alert], now: datetime) -> None:
        """Given every state that holds now, adds those that have just begun."""
        current = {alert.id: alert for alert in alerts}
        for alert in current.values():
            if alert.id not in self.lasting:
                self._keep(alert)
        ended = {id: at or now for id, at in self.lasting.items() if not at or now - at < _OVER_AFTER}
        self.lasting = {**ended, **dict.fromkeys(current)}

    def is_due(self, now: datetime) -> bool:
        if not self.count or (self.retry_at and now < self.retry_at <= now + timedelta(seconds=_LONGEST_RETRY)):
            return False
        ages = [abs(now - each.time) for each in self.waiting] or [_LULL]
        is_gathered = min(ages) >= _LULL or max(ages) >= _LONGEST_GATHERING
        return is_gathered and sum(abs(now - each) < _IN_ANY for each in self.sent) < _MOST_MESSAGES

    def _keep(self, alert: Alert) -> None:
        # A storm in one pipeline must not hide another's cause.
        if len(self.waiting) < _MOST_WAITING * (1 if any(each.group == alert.group for each in self.waiting) else 2):
            self.waiting.append(alert)
        else:
            self.unlisted[alert.group] = self.unlisted.get(alert.group, 0) + 1


class Outbox:
    def __init__(self, runtime: Runtime, rules: list[Rule]) -> None:
        """The rules have the same receiver."""
        self._runtime, self.rules, self.receiver = runtime, rules, receiver_of(rules[0])
        self.row = StoredValue(runtime.tables, (notices.TABLE, "outbox", _key_of(rules[0])), Contents, new=Contents)

    def deliver(self, *, at_once: bool = False) -> str:
        """Sends all that waits as one message, if that is due. Returns why it could not. What is not sent stays."""
        now, lease = self._runtime.clock(), Lease(self.row, _LEASE)
        if not (lease.take(lambda row: row.count > 0 if at_once else row.is_due(now)) and (taken := lease.row)):
            return ""
        problem = ""
        try:
            with lease.kept_alive():
                if warning := send(self.rules[0], Message(taken.waiting, taken.unlisted, base_url(self._runtime))):
                    log.warning("%s", warning)
            log.info("Alerts sent to %s: %d", self.receiver, taken.count)
        except HeadraceError as error:
            if (problem := str(error)) != taken.error:
                log.warning("Alerts for %s are kept, to be sent again. %s", self.receiver, problem)

        def settle(row: Contents) -> bool:
            row.error, row.failures, row.retry_at = problem, row.failures + 1 if problem else 0, None
            if problem:
                pause = min(_FIRST_RETRY * 2 ** min(row.failures - 1, 10), _LONGEST_RETRY)
                row.retry_at = now + timedelta(seconds=pause)
            else:
                row.waiting, row.sent = row.waiting[len(taken.waiting) :], [*row.sent, now][-_MOST_MESSAGES:]
                row.unlisted = dict(Counter(row.unlisted) - Counter(taken.unlisted))
            return True

        lease.as_holder(settle)
        lease.release()
        return problem


def outboxes(runtime: Runtime, rules: list[Rule]) -> list[Outbox]:
    by_receiver: dict[str, list[Rule]] = {}
    for rule in rules:
        by_receiver.setdefault(_key_of(rule), []).append(rule)
    return [Outbox(runtime, each) for each in by_receiver.values()]


def base_url(runtime: Runtime) -> str | None:
    """Where the monitor is. A command has none of its own."""
    with suppress(ActivityError):
        return runtime.callback_url() if runtime.fires_triggers else configured_url()
    return None


def _key_of(rule: Rule) -> str:
    return derived_id(rule.webhook, rule.webhook_secret, rule.format, *rule.addresses)
