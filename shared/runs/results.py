"""Each activity's result is stored, so that a repeated task or a rerun can return it instead of working again."""

from typing import NamedTuple

import msgspec

from shared.runs import rows, series
from shared.runs.messages import Member, Reply, Start, Step, derived_id
from shared.runs.runtime import Runtime
from shared.state.tables import with_prefix


class StoredResult(msgspec.Struct):
    attempt: int
    operation_id: str
    reply: Reply


class StoredWork(NamedTuple):
    """What a run has stored about one activity in one iteration."""

    result: StoredResult | None  # of its latest attempt
    warnings: list[str]


def stored_work(runtime: Runtime, run_id: str, path: str) -> StoredWork:
    found = {row.key: row.value for row in with_prefix(runtime.tables, *rows.result(run_id, path))}
    warnings = msgspec.json.decode(found.pop(rows.warnings(run_id, path)[2], b"[]"))
    result = msgspec.json.decode(runtime.cipher.open(found[max(found)]), type=StoredResult) if found else None
    return StoredWork(result, warnings)


def recovered_work(runtime: Runtime, step: Step) -> tuple[StoredWork, str]:
    """The newest work that the runs before this recovery, if it is one, did for this activity, and its operation id.

    Sinks remember that id, to recognise a load that they have committed.
    """
    start = step.start
    first: Start | Member = start
    if start.recovery and step.may_reuse:
        # A recovery that 0.2.0 began has no list.
        for run in start.recovery.earlier or series.earlier_runs(runtime, start):
            if run.generation < step.since:
                continue
            work = stored_work(runtime, run.run_id, step.path)
            if work.result:
                reply = work.result.reply
                generation = reply.generation if reply.done_in else run.generation
                # Reruns that are asked for at the same time may run in another order than their generations'.
                reply.done_in, reply.generation = reply.done_in or run.run_id, min(generation, start.generation)
                return work, work.result.operation_id
            first = run
    # The first run that could have done this work may have committed it without storing a result.
    return StoredWork(None, []), derived_id(first.run_id, first.seed, step.path)
