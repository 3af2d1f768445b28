"""Formats a run for the terminal."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime

from headrace.client import Api
from headrace.commands.terminal import counted, print_json, print_table, printable
from headrace.explaining import explanation
from headrace.factory import Factory
from headrace.results import Run
from shared.runs.records import FAILURES, ActivityRun, iteration_suffix, milliseconds

_COUNTS = {"rowsCopied": "row", "rowsSkipped": "skipped row", "filesWritten": "file", "filesDeleted": "deleted file"}
# Past this many, the iterations of an activity share one line.
_LISTED = 5


def duration(milliseconds: int | None) -> str:
    if milliseconds is None:
        return ""
    if round(milliseconds / 1000, 2) < 60:
        return f"{milliseconds / 1000:.2f} s"
    minutes, seconds = divmod(round(milliseconds / 1000), 60)
    return f"{minutes} min {seconds} s"


def when(moment: datetime | None) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S}" if moment else ""


def size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if round(count, 1) < 1000:
            return f"{count:.0f} B" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:.1f} TB"


def label(record: ActivityRun) -> str:
    places = iteration_suffix(record.iteration)
    return record.activity_name + places + (f" (retry {record.retry_attempt})" if record.retry_attempt else "")


def details(records: Iterable[ActivityRun]) -> str:
    """Rows, files and bytes, summed over the records."""
    totals: Counter[str] = Counter()
    remarks = set()
    for record in records:
        if isinstance(record.output, dict):
            totals.update({key: value for key, value in record.output.items() if type(value) is int})
            if "waitingFor" in record.output and not record.activity_run_end:
                remarks.add(f"waiting for {record.output['waitingFor']}")
        if record.mocked:
            remarks.add("mocked")
        elif record.recovery_status == "Reused":
            remarks.add(f"reused from run {record.reused_from_run_id[:8]}" if record.reused_from_run_id else "reused")
    shown = [key for key in _COUNTS if totals[key] or (key in totals and key != "rowsSkipped")]
    words = [counted(totals[key], _COUNTS[key]) for key in shown]
    moved = totals["dataWritten"] or totals["dataRead"]
    return ", ".join([*words, *([size(moved)] if moved else []), *sorted(remarks)])


def how_to_recover(run_id: str) -> str:
    return f"Run {run_id} was interrupted. Go on with `headrace resume {run_id[:8]}`, or end it with `cancel`."


def print_result(factory: Factory | Api, run: Run, *, as_json: bool) -> int:
    """Returns the exit code."""
    if as_json:
        print_json(run)
    else:
        _print_run(factory, run)
    return 0 if run.status == "Succeeded" else 1


def _print_run(factory: Factory | Api, run: Run) -> None:
    records = run.activity_runs
    groups: dict[tuple[str, str, str], list[ActivityRun]] = {}
    for record in records:
        groups.setdefault((record.activity_name, record.status, record.recovery_status), []).append(record)
    rows = []
    for record in records:
        group = groups[record.activity_name, record.status, record.recovery_status]
        if len(group) <= _LISTED:
            rows.append(_row(label(record), [record]))
        elif record is group[0]:
            rows.append(_row(f"{record.activity_name} x{len(group):,}", group))
    if rows:
        print_table(("ACTIVITY", "TYPE", "STATUS", "TIME", ""), rows)
        print()
    took = f" in {duration(run.duration_in_ms)}" if run.run_end else ""
    print(printable(f"{run.pipeline_name}: {run.status}{took} (run {run.run_id})"))
    may_have_causes = run.status == "Failed" or any(each.status in FAILURES or each.child_run_id for each in records)
    if run.message and run.status != "Failed":
        print(printable(run.message))
    if may_have_causes and (causes := explanation(factory.why(run.run_id))):
        print(printable(causes))
    if reused := run.reused():
        print(f"Reused, and not done again: {counted(len(reused), 'activity run')}.")
    for warning in run.warnings:
        print(printable(f"warning: {warning.activity_name}: {warning.message}"))


def _row(name: str, records: list[ActivityRun]) -> tuple[str, ...]:
    first = records[0]
    ended = max((record.activity_run_end for record in records if record.activity_run_end), default=None)
    took = milliseconds(first.activity_run_start, ended) if ended else None
    return name, first.activity_type, first.status, duration(took), details(records)
