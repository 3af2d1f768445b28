"""Purges old runs, with their histories, payloads and definitions."""

import os
import time
from datetime import datetime, timedelta

from shared.errors import UsageError, WrongKey
from shared.runs import history, rows, series
from shared.runs.control import stored_start
from shared.runs.records import FINISHED
from shared.runs.runtime import Runtime
from shared.state.tables import update
from shared.state.values import StoredValue

_EVERY = timedelta(hours=6)
# What is left after that waits for the next call.
_SECONDS_AT_A_TIME = 10


def days_kept() -> int:
    days = os.environ.get("HEADRACE_RETENTION_DAYS", "45")
    if not days.isdecimal() or not 1 <= int(days) <= 36500:
        raise UsageError(f"HEADRACE_RETENTION_DAYS must be a number of days from 1 to 36500, not '{days}'.")
    return int(days)


def cutoff(runtime: Runtime) -> datetime:
    """Runs that ended before this time are purged."""
    now = runtime.clock()
    return min(now, _confirmed_time(runtime).read() or now) - timedelta(days=days_kept())


def purge_if_due(runtime: Runtime) -> bool:
    """Of the processes that share the state, one does it every few hours. Says whether this call did.

    It goes by the time of the purge before, so a clock that is ahead for less than those hours purges nothing early.
    """
    now = runtime.clock()
    previous: datetime | None = None

    def claim(last: bytes | None) -> bytes | None:
        nonlocal previous
        previous = datetime.fromisoformat(last.decode()) if last else None
        return None if previous and abs(now - previous) < _EVERY else now.isoformat().encode()

    if not update(runtime.tables, "meta", "runs", "purged", claim) or previous is None or previous > now:
        return False
    _confirmed_time(runtime).write(previous)
    if not _purge(runtime, cutoff(runtime)):
        runtime.tables.put("meta", "runs", {"purged": previous.isoformat().encode()})
    return True


def _confirmed_time(runtime: Runtime) -> StoredValue[datetime]:
    return StoredValue(runtime.tables, ("meta", "runs", "confirmed"), datetime)


def _purge(runtime: Runtime, before: datetime) -> bool:
    """False if it ran out of time."""
    tables, give_up = runtime.tables, time.monotonic() + _SECONDS_AT_A_TIME
    oldest_kept, kept = before, []
    for run in history.list_runs(tables, started_before=before):
        if run.status not in FINISHED or run.last_updated >= before or series.has_later_runs(runtime, run.run_id):
            oldest_kept = run.run_start
            kept.append(run)
            continue
        if time.monotonic() > give_up:
            return False
        runtime.client.purge(run.run_id)
        tables.delete(rows.TABLE, run.run_id, [row.key for row in tables.scan(rows.TABLE, run.run_id)])
        tables.delete("runindex", "index", history.index_keys(run))
    # A child run shares its parent's snapshot, and may outlive it.
    kept += history.list_runs(tables, unfinished=True)
    try:
        in_use = {stored_start(runtime, run.run_id).snapshot for run in kept}
    except WrongKey:  # what that run needs is not known, so the rest waits until it has gone
        return True
    # Both are keyed by the day that they were made.
    for table, partition, until in (("snapshots", "snapshot", before), ("payloads", "payload", oldest_kept)):
        old = tables.scan(table, partition, stop=f"{until - timedelta(days=1):%Y%m%d}")
        tables.delete(table, partition, [row.key for row in old if row.key not in in_use])
    return True
