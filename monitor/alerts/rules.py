"""The `[[alerts]]` tables of headrace.toml, which reach a process as JSON in HEADRACE_ALERTS."""

import os
import re
from datetime import UTC, datetime, time, timedelta
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Literal, get_args

import msgspec

from shared.definitions.settings import parse_timespan
from shared.errors import HeadraceError, UsageError, did_you_mean
from shared.expressions import ExpressionError
from shared.expressions.timezones import zone
from shared.http.addresses import check_target

VARIABLE = "HEADRACE_ALERTS"
Event = Literal["failed", "handled", "warnings", "slow", "late", "missed", "blocked"]
Day = Literal["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
_MOST_RULES = 100


class Rule(msgspec.Struct, forbid_unknown_fields=True):
    """One receiver, and what it is told of."""

    webhook: str = ""
    webhook_secret: str = ""
    format: Literal["json", "teams", "slack"] | None = None
    mail: str | list[str] = []
    on: list[Event] | None = None
    pipelines: list[str] = []
    longer_than: str = ""
    done_by: str = ""
    within: str = "12:00:00"
    time_zone: str = "UTC"
    days: list[Day] = []

    @property
    def addresses(self) -> list[str]:
        return [self.mail] if isinstance(self.mail, str) else self.mail

    def wants(self, event: Event) -> bool:
        if event in ("slow", "late"):
            return bool(self.longer_than if event == "slow" else self.done_by)
        return event in (("failed", "missed", "blocked") if self.on is None else self.on)

    def covers(self, pipeline: str) -> bool:
        return not self.pipelines or any(_matches(pipeline, each) for each in self.pipelines)

    def unmatched(self, published: list[str]) -> list[str]:
        """Those of its `pipelines` that stand for none of these."""
        return [each for each in self.pipelines if not any(_matches(name, each) for name in published)]

    def names(self, pipeline: str) -> bool:
        """In full, and not by a wildcard."""
        return pipeline.lower() in map(str.lower, self.pipelines)

    def last_deadline(self, now: datetime) -> datetime:
        """The latest time, up to now, that `done_by` stands for."""
        place, weekdays = zone(self.time_zone), self.days or get_args(Day)
        days = (now.astimezone(place).date() - timedelta(days=back) for back in range(9))
        chosen = (day for day in days if get_args(Day)[day.weekday()] in weekdays)
        times = (datetime.combine(day, time.fromisoformat(self.done_by), place).astimezone(UTC) for day in chosen)
        return next(each for each in times if each <= now)


def _matches(pipeline: str, pattern: str) -> bool:
    return fnmatchcase(pipeline.lower(), pattern.lower())


def configured_rules() -> list[Rule]:
    return read_rules(os.environ.get(VARIABLE) or "[]", VARIABLE)


@lru_cache(maxsize=4)
def read_rules(text: str, source: str) -> list[Rule]:
    """No message quotes a webhook's URL, which is a secret."""
    try:
        tables = msgspec.json.decode(text, type=list[dict[str, object]])
    except msgspec.DecodeError as error:
        raise UsageError(f"{source}: alerts must be a list of tables, each written [[alerts]]. {error}") from None
    if len(tables) > _MOST_RULES:
        raise UsageError(f"{source}: has more alerts than the limit of {_MOST_RULES}.")
    rules = []
    for number, table in enumerate(tables, 1):
        try:
            rules.append(_read_rule(table))
        except (HeadraceError, ExpressionError, msgspec.ValidationError) as error:
            raise UsageError(f"{source}: alert {number}: {error}") from None
    return rules


def _read_rule(table: dict[str, object]) -> Rule:
    _require_known("setting", list(table), Rule.__struct_fields__)
    _require_known("event", table.get("on"), get_args(Event))
    _require_known("day", table.get("days"), get_args(Day))
    rule = msgspec.convert(table, Rule)
    if sum(map(bool, (rule.webhook, rule.webhook_secret, rule.mail))) != 1:
        raise UsageError("give one of webhook, webhook_secret and mail.")
    if rule.webhook:
        check_webhook(rule.webhook, "webhook")
    for address in rule.addresses:
        if not re.fullmatch(r"[\w.!#$%&'*+/=?^`{|}~-]+@[\w.-]+", address):
            raise UsageError(f"{address!r} is not a mail address. Write several as a list.")
    for event, setting in (("slow", "longer_than"), ("late", "done_by")):
        if event in (rule.on or ()) and not getattr(rule, setting):
            raise UsageError(f"'{event}' needs {setting}.")
    if not any(map(rule.wants, get_args(Event))):
        raise UsageError("'on' is empty, so it would send nothing.")
    for setting, text in (("longer_than", rule.longer_than or "0:0:1"), ("within", rule.within)):
        try:
            is_valid = timedelta() < parse_timespan(text) <= timedelta(days=366)
        except ValueError:
            is_valid = False
        if not is_valid:
            raise UsageError(f'{setting} must be a length of time up to a year, such as "01:30:00" or "1.00:00:00".')
    if rule.done_by and not re.fullmatch(r"([01][0-9]|2[0-3])(:[0-5][0-9]){1,2}", rule.done_by):
        raise UsageError('done_by must be a time of day, such as "06:00".')
    if rule.done_by and (not rule.pipelines or re.search(r"[*?]", "".join(rule.pipelines))):
        raise UsageError("done_by needs pipelines, with their names in full.")
    zone(rule.time_zone)
    if not rule.done_by and (unused := next((each for each in ("days", "within", "time_zone") if each in table), "")):
        raise UsageError(f"{unused} applies only to done_by, which is not set.")
    return rule


def check_webhook(url: str, source: str) -> None:
    try:
        check_target(url)
    except HeadraceError:
        raise UsageError(f"{source} must be an http:// or https:// URL, and not a link-local one.") from None


def _require_known(kind: str, given: object, known: tuple[str, ...]) -> None:
    for word in given if isinstance(given, list) else ():
        if word not in known:
            hint = did_you_mean(str(word), known) or f" Use: {', '.join(known)}."
            raise UsageError(f"there is no {kind} {word!r}.{hint}")
