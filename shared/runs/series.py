"""A run and its reruns form a series, which is their one record of what is done.

A recovery waits for the runs before it in the series, and reuses the newest work of any of them. A child run has a
series of its own, which both its own reruns and the children of its parent's recoveries join.
"""

from itertools import count, takewhile

from msgspec.structs import replace

from shared.runs import history, rows, snapshots
from shared.runs.messages import Member, Recovery, Start, child_run_id
from shared.runs.records import FINISHED
from shared.runs.retried import may_have_loaded
from shared.runs.runtime import Runtime
from shared.state.values import StoredValue


def find_start(runtime: Runtime, run_id: str) -> Start | None:
    return start_row(runtime, run_id).read()


def start_row(runtime: Runtime, run_id: str) -> StoredValue[Start]:
    return StoredValue(runtime.tables, rows.start(run_id), Start, cipher=runtime.cipher)


def series_of(runtime: Runtime, start: Start) -> str:
    """The id of the series' first run."""
    oldest = start if start.series else _lineage(runtime, start)[0]
    return oldest.series or oldest.run_id


def members(runtime: Runtime, series: str) -> list[Member]:
    """Oldest first. Empty until there is a rerun."""
    return _row(runtime, series).read() or []


def as_rerun(runtime: Runtime, start: Start, series: str) -> Start:
    """The generation is a time, so that it also orders the reruns of a child among those of its parent."""
    last = max([start.generation, *(member.generation for member in members(runtime, series))])
    return replace(start, series=series, generation=max(round(runtime.clock().timestamp() * 1e6), last + 1))


def as_retry(runtime: Runtime, start: Start, series: str) -> Start:
    """Another run of a trigger's window. It recovers the last one, unless that succeeded."""
    known = members(runtime, series)
    ids = [each.run_id for each in known if each.stand_ins == known[0].stand_ins and each.run_id != start.run_id]
    last = history.find_run(runtime.tables, ids[-1] if ids else series)
    failed = find_start(runtime, last.run.run_id) if last and last.run.status != "Succeeded" else None
    if failed and _is_worth_keeping(runtime, failed):
        start = replace(start, recovery=Recovery(failed.run_id, is_retry=True))
    return as_rerun(runtime, start, series)


def resolved(runtime: Runtime, start: Start) -> Start:
    """For a child of a recovery or of a retry: finds the child that was last started at the same place, if any."""
    wanted = start.recovery
    if wanted is None or not wanted.path:
        return start
    for caller in wanted.callers:
        ids = takewhile(start.run_id.__ne__, (child_run_id(caller, wanted.path, number) for number in count()))
        if made := list(filter(None, takewhile(bool, (find_start(runtime, run_id) for run_id in ids)))):
            last = made[-1]
            if last.pipeline.lower() != start.pipeline.lower() or (
                wanted.is_retry and not _is_worth_keeping(runtime, last)
            ):
                break
            recovery = Recovery(last.run_id, is_retry=wanted.is_retry)
            return replace(start, group_id=last.group_id, series=series_of(runtime, last), recovery=recovery)
    return replace(start, recovery=None)


def join(runtime: Runtime, start: Start) -> None:
    """Adds a rerun to the end of its series."""
    own = _member(runtime, start)

    def add(known: list[Member]) -> bool:
        if is_new := all(each.run_id != own.run_id for each in known):
            known.append(own)
        return is_new

    def first_members() -> list[Member]:
        # Release 0.2.0 kept no list, so its recoveries are found from the newest one and from the one that is named.
        found: dict[str, Member] = {}
        latest = history.latest_rerun(runtime.tables, start.group_id)
        for run_id in filter(None, (start.series, start.recovery.run_id if start.recovery else None, latest)):
            known = find_start(runtime, run_id)
            if known and series_of(runtime, known) == start.series:
                found |= {each.run_id: _member(runtime, each) for each in _lineage(runtime, known)}
        return list(found.values())

    StoredValue(runtime.tables, rows.series(start.series), list[Member], new=first_members).change(add)


def earlier_runs(runtime: Runtime, start: Start) -> list[Member]:
    """The runs whose work a recovery may reuse, newest first. They reach back to one that ran from the start."""
    assert start.recovery
    known = members(runtime, start.series) if start.series else []
    if not known:
        known = [_member(runtime, each) for each in _lineage(runtime, start)]
    # Work that was done on stand-ins does not count for the real services.
    places = {None, *(each.stand_ins for each in known if each.run_id in (start.run_id, start.recovery.run_id))}
    earlier = []
    for each in reversed(list(takewhile(lambda each: each.run_id != start.run_id, known))):
        if each.stand_ins not in places or not (stored := history.find_run(runtime.tables, each.run_id)):
            continue
        if each.recovers:
            earlier.append(each)
        elif stored.run.status not in FINISHED or each is known[0] or _has_worked(runtime, each.run_id):
            return [*earlier, each]
    return earlier


def wait_for(runtime: Runtime, start: Start, earlier: list[Member]) -> list[str]:
    """Returns the runs that have not ended, and has them wake this one when they do."""

    def mark(stored: history.StoredRun) -> bool:
        stored.series = start.series
        return stored.run.status not in FINISHED

    for run_id in unfinished(runtime, earlier):
        history.change_run(runtime.tables, run_id, None, mark)
    return unfinished(runtime, earlier)


def has_later_runs(runtime: Runtime, run_id: str) -> bool:
    """Whether a rerun that may need this run's records is still stored."""
    stored = history.find_run(runtime.tables, run_id)
    known = members(runtime, (stored and stored.series) or run_id)
    later = takewhile(lambda each: each.run_id != run_id, reversed(known))
    return any(history.find_run(runtime.tables, each.run_id) for each in later)


def unfinished(runtime: Runtime, runs: list[Member]) -> list[str]:
    found = (history.find_run(runtime.tables, each.run_id) for each in runs)
    return [stored.run.run_id for stored in found if stored and stored.run.status not in FINISHED]


def wake_waiting(runtime: Runtime, series: str) -> None:
    for run_id in unfinished(runtime, members(runtime, series)):
        runtime.client.signal(run_id, run_id)


def _is_worth_keeping(runtime: Runtime, last: Start) -> bool:
    return last.recovery is not None or may_have_loaded(runtime.tables, last.run_id)


def _has_worked(runtime: Runtime, run_id: str) -> bool:
    return any(history.activity_runs(runtime.tables, run_id))


def _lineage(runtime: Runtime, start: Start) -> list[Start]:
    """The run, after the run that it recovers, and so on back."""
    chain = [start]
    while recovery := chain[0].recovery:
        made = takewhile(lambda run_id: history.find_run(runtime.tables, run_id), recovery.retries)
        earlier = find_start(runtime, [recovery.run_id, *made][-1])
        if earlier is None:
            break
        chain.insert(0, earlier)
    return chain


def _member(runtime: Runtime, start: Start) -> Member:
    stand_ins = snapshots.load(runtime, start.snapshot).local
    return Member(
        start.run_id,
        start.seed,
        start.group_id,
        start.generation,
        recovers=start.recovery is not None,
        stand_ins=stand_ins,
    )


def _row(runtime: Runtime, series: str) -> StoredValue[list[Member]]:
    return StoredValue(runtime.tables, rows.series(series), list[Member])
