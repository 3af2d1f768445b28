"""A load that its sink has a record of, and the state has not, since an older backup was restored.

The sink does not take it again. But the run's other activities are repeated, and often one of them empties the table
first. The run must not then succeed without its rows.
"""

import re
from collections.abc import Callable, Iterator

import pyarrow as pa

from activities.call import Call
from shared.definitions.settings import at
from shared.errors import ActivityError
from shared.expressions.values import to_text
from shared.runs import history
from shared.runs.masking import SECURE_INPUT
from shared.runs.records import ActivityRun
from shared.runs.recovering import NO_WORK
from shared.runs.retried import LOADS
from shared.state.tables import Tables

_REMOVE_NOTHING = (*NO_WORK, *LOADS, "getmetadata", "validation", "webactivity")
_MAY_REMOVE = re.compile(r"(?i)\b(delete|truncate|drop|replace|switch|exec|execute|call)\b|storedProcedureName")


def require_still_loaded(call: Call, has_rows: Callable[[], bool] = lambda: False) -> None:
    """`has_rows` looks for the load's rows in the sink, where that can be done."""
    remover = next(_removers(call.runtime.tables, _top_run(call)), None)
    if remover and not has_rows():
        raise ActivityError(
            f"This run made this load before a backup was restored, but '{remover}' has now run again and may have "
            "removed its rows. Nothing was loaded. If the sink lacks them, rerun the pipeline from its start. If it "
            "has them, that could add them twice.",
            "LoadedBeforeRestore",
        )


def has_first_row(batches: Iterator[pa.RecordBatch], count_like: Callable[[pa.RecordBatch], int]) -> bool:
    first = next((batch for batch in batches if len(batch)), None)
    return first is not None and count_like(first.take([0])) > 0


def _top_run(call: Call) -> str:
    run = history.get_run(call.runtime.tables, call.run_id)
    while parent := run.invoked_by.pipeline_run_id:
        run = history.get_run(call.runtime.tables, parent)
    return run.run_id


def _removers(tables: Tables, run_id: str) -> Iterator[str]:
    """The names of the activities so far, in a run and its children, that may have removed rows."""
    for record in history.activity_runs(tables, run_id):
        if record.status in ("Skipped", "Inactive"):
            continue
        if record.activity_type.lower() == "executepipeline":
            child = at(record.output, "pipelineRunId")  # secureOutput hides it
            yield from _removers(tables, child) if child else [record.activity_name]
        elif _may_remove(record):
            yield record.activity_name


def _may_remove(record: ActivityRun) -> bool:
    kind = record.activity_type.lower()
    if kind in ("script", "lookup") and record.input != SECURE_INPUT:
        return bool(_MAY_REMOVE.search(re.sub(r"\\[nrt]", " ", to_text(record.input))))
    return kind not in _REMOVE_NOTHING
