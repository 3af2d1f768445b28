"""A page of the list of runs."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import islice

from msgspec.structs import asdict, replace

from monitor.causes import root_cause
from monitor.outline import outline_of
from shared.runs.records import PipelineRun
from shared.runs.runtime import Runtime
from shared.state.tables import Tables

_LONGEST = 300


class ListedRun(PipelineRun):
    """Its long values are cut, and it has only its first warning."""

    warning_count: int = 0
    # For a failed run: the activity where the failure began, and its error.
    cause: str = ""


def listed_runs(runtime: Runtime, runs: Iterable[PipelineRun]) -> list[ListedRun]:
    return [
        ListedRun(
            **asdict(shortened(replace(run, warnings=run.warnings[:1]), _LONGEST)),
            warning_count=len(run.warnings),
            cause=_cause(runtime, run) if run.status == "Failed" else "",
        )
        for run in runs
    ]


def shortened(run: PipelineRun, longest: int) -> PipelineRun:
    parameters = {name: value[:100] for name, value in islice(run.parameters.items(), 8)}
    return replace(run, parameters=parameters, variables={}, annotations=[], message=run.message[:longest])


def _cause(runtime: Runtime, run: PipelineRun) -> str:
    slot = _cache_slot(runtime.tables, run.run_id)
    if not slot:
        cause = root_cause(runtime, run, outline_of(runtime, run))
        slot.append(f"{cause.path[-1].line.name}: {cause.path[-1].line.error}" if cause else "")
    return slot[0]


@lru_cache(maxsize=1024)
def _cache_slot(_tables: Tables, _run_id: str) -> list[str]:
    """Where a failed run's cause is kept, since the list is asked for every few seconds."""
    return []
