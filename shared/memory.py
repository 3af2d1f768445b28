"""The memory that the heavy activities of one process share. Each takes its share first, or waits its turn.

Data flows and copies have a budget each, so that a queue of long flows holds up no copy.
"""

import os
import re
from contextlib import AbstractContextManager, suppress
from functools import cache
from pathlib import Path, PurePosixPath

from shared.errors import ActivityError, UsageError
from shared.slots import Slots

MIB = 1 << 20
# Estimates of what each needs, besides a flow's DuckDB.
_FLOW_BUFFERS, _COPY_BUFFERS = 200 * MIB, 64 * MIB
_LEAST_FLOW, _USUAL_FLOW = 100 * 10**6, 10**9
FLOW_VARIABLE = "HEADRACE_DATAFLOW_MEMORY"
_UNKNOWN_MACHINE = 8 << 30
_BUDGETS: dict[tuple[str, int], Slots] = {}


def check_settings() -> None:
    try:
        _total()
        flow_limit()
    except ActivityError as error:
        raise UsageError(str(error)) from None


def flow_limit() -> int:
    """The bytes past which a data flow's DuckDB spills to disk."""
    return _size_in(FLOW_VARIABLE) or max(_LEAST_FLOW, min(_USUAL_FLOW, _total() // 2 - _FLOW_BUFFERS))


def for_flow() -> AbstractContextManager[None]:
    share = flow_limit() + _FLOW_BUFFERS
    # Each flow uses every core, so more flows than cores would take memory and gain no speed.
    at_once = min(_total() // 2 // share, max(2, os.cpu_count() or 1))
    return _slots("flows", max(1, at_once)).taken()


def for_copy(streams: int) -> AbstractContextManager[None]:
    """`streams` is how many files or queries it reads at once."""
    return _slots("copies", max(2, _total() // 3 // _COPY_BUFFERS)).taken(streams)


def _slots(name: str, capacity: int) -> Slots:
    return _BUDGETS.setdefault((name, capacity), Slots("memory", capacity))


def _total() -> int:
    return _size_in("HEADRACE_MEMORY") or machine_memory()


@cache
def machine_memory(root: Path = Path("/")) -> int:
    """The machine's memory, or the lowest limit of the process's cgroup (version 1 or 2) and those above it."""
    limits, groups = [], []
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    with suppress(OSError):
        groups = [line.split(":", 2) for line in (root / "proc/self/cgroup").read_text().splitlines()]
    for _, controllers, group in groups:
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, file = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
        path = PurePosixPath(group.lstrip("/"))
        for folder in (path, *path.parents):
            with suppress(OSError, ValueError):  # absent, or "max"
                limits.append(int((root / "sys/fs/cgroup" / mount / folder / file).read_text()))
    return min(limits, default=_UNKNOWN_MACHINE)


def _size_in(variable: str) -> int:
    """0 if it is not set."""
    written = os.environ.get(variable) or "0B"
    found = re.fullmatch(r"\s*(\d+\.?\d*)\s*(?:([KMGT])(I?)B?|B|BYTES?)\s*", written.upper())
    if not found:
        raise ActivityError(f"{variable} must be a size such as 4GB, not '{written}'.")
    return int(float(found[1]) * (1024 if found[3] else 1000) ** " KMGT".index(found[2] or " "))
