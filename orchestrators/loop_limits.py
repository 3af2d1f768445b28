"""Keeps what a long or endless loop writes to the state in proportion to the work that it does."""

from typing import Any

import msgspec
from msgspec.structs import replace

from shared.runs.records import ActivityRun

# In a loop's later iterations, records show only the start of a long value. Expressions still read all of it.
_WHOLE_ITERATIONS, _LONGEST_SHOWN = 20, 1000
# Past this many iterations, an Until with no I/O and no Wait records none, and any other makes ten a second.
MANY_ITERATIONS = 5000
_FREE_REPEATS = 10


def shortened(record: ActivityRun) -> ActivityRun:
    """A variable that grows in a loop would otherwise be stored again in each iteration."""
    if not may_be_shortened(record):
        return record
    return replace(record, input=_short_members(record.input), output=_short_members(record.output))


def may_be_shortened(record: ActivityRun) -> bool:
    return max(record.iteration, default=0) >= _WHOLE_ITERATIONS


def _short_members(shown: Any) -> Any:
    return {key: _short(value) for key, value in shown.items()} if isinstance(shown, dict) else shown


def _short(value: Any) -> Any:
    if not isinstance(value, str | list | dict):
        return value
    text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    return value if len(text) <= _LONGEST_SHOWN else f"{text[:200]}... ({len(text):,} characters)"


def shortest_iteration(repeats: int, position: int, *, has_tasks: bool) -> float:
    """The seconds that an Until's iteration must last. `repeats` counts those in a row that changed nothing."""
    polling = min(1, (repeats - _FREE_REPEATS) / 100)
    return max(polling, 0.1 if has_tasks and position > MANY_ITERATIONS else 0)
