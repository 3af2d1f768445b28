"""Keeps a copy from loading rows again after an older backup has been restored."""

from msgspec.structs import replace

from activities.copy.job import CopyJob
from activities.endpoints import CanSettle, open_sink
from shared.errors import ActivityError
from shared.state import restored_marks
from shared.state.watermarks import Mark


def require_up_to_date(job: CopyJob, mark: Mark) -> None:
    tables = job.call.runtime.tables
    taken = restored_marks.in_doubt_since(tables, mark.name)
    if taken is None:
        return
    if not _sink_would_notice(job, mark):
        reached = f"stood at {mark.value}" if mark.value else "had no value"
        raise ActivityError(
            f"The state was restored from a backup of {taken:%Y-%m-%d %H:%M:%S} UTC, when this copy's watermark "
            f"{reached}, and the sink cannot tell whether it has had later loads. Nothing was loaded. If it has had "
            f'none, run: headrace watermarks confirm "{mark.name}". Otherwise give `headrace watermarks set` the first '
            "value that it lacks.",
            "WatermarkRestored",
        )
    restored_marks.confirm(tables, mark.name)


def _sink_would_notice(job: CopyJob, mark: Mark) -> bool:
    """A sink that still has the record of the watermark's last load also has that of any load after it."""
    if not (mark.finished and mark.updated and getattr(job.sink, "checks_watermark", False)):
        return False
    last = open_sink(replace(job.call, operation_id=next(reversed(mark.finished))), job.output, job.settings.sink)
    return isinstance(last, CanSettle) and bool(last.has_loaded(last.load_id(), mark.updated.timestamp()))
