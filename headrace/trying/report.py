"""What a try says of one pipeline."""

import re
from typing import Literal

from shared.runs.records import ActivityRun, Record, RunWarning

Blame = Literal["factory", "data", "headrace"]
# Errors that no choice of rows or values would have avoided, if the database is the user's own.
_OF_DEFINITIONS = re.compile(
    "Invalid (column|object) name|is not a parameter for|expects parameter|too many arguments|Could not find stored"
)
_OF_EXPRESSIONS = re.compile("has not run before this one|is declared as|Variable '.*' (is|of)|cannot be (set|updated)")


class TriedActivity(Record):
    # `Pipeline/Activity` for one in a child pipeline.
    name: str
    how: Literal["ran", "failed", "mocked", "stubbed", "unreached"]
    note: str = ""


class Trial(Record):
    name: str
    # "clean": it Succeeded, and no activity failed. "refused": it could not start.
    outcome: Literal["clean", "failed", "refused"]
    message: str = ""
    # For a failure: whose fault it looks like.
    blame: Blame | None = None
    # Whether no other pipeline calls it.
    top_level: bool = True
    mocked: list[str] = []
    stubbed: list[str] = []  # procedures
    unreached: list[str] = []
    made_up: list[str] = []
    # The repository's database projects that were used, where no stand-ins were named.
    found_sql: list[str] = []
    # By Copy activities and data flows that really ran.
    rows_written: int = 0
    files_written: int = 0
    activities: list[TriedActivity] = []
    warnings: list[RunWarning] = []
    seconds: float = 0
    # Set if the run was kept, and if it was saved as a test case.
    run_id: str | None = None
    saved: str | None = None
    # Why the saved case does not pass as it is.
    saved_problems: list[str] = []


def blame_for(failed: ActivityRun, *, is_always_reached: bool, reads_made_up: bool, is_on_given_data: bool) -> Blame:
    """A guess. `reads_made_up` tells whether anything that the activity reads may have been made up."""
    message = failed.error.message
    if failed.error.failure_type == "SystemError" or "stand-in cannot run" in message:
        return "headrace"
    if failed.activity_type.lower() == "fail":
        return "factory" if is_always_reached else "data"
    if _OF_EXPRESSIONS.search(message) or (is_on_given_data and _OF_DEFINITIONS.search(message)):
        return "factory"
    return "data" if reads_made_up else "factory"
