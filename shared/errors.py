"""Errors that users are meant to read. Anything else that escapes is a fault in Headrace."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any


class HeadraceError(Exception):
    """Its message says where and why, and is shown without a traceback."""


class UsageError(HeadraceError):
    """A wrong request or definition: nothing ran."""


class NotFound(UsageError):
    """A named run, pipeline or other resource does not exist."""


class WrongKey(UsageError):
    """The state was encrypted with a key that this process does not have."""


class ActivityError(HeadraceError):
    """Fails the activity with ADF's error code, where one is known. `output` stays readable by later activities."""

    def __init__(self, message: str, code: str = "", output: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.output = output
        # If the message quotes a server's answer: what can be said without it.
        self.summary = ""


class CannotRunHere(ActivityError):
    """Headrace or its set-up lacks something, so the activity would not have failed like this in ADF.

    It ends the run: nothing is retried, and no failure path runs. So does an error raised while handling it.
    """

    CODE = "HeadraceCannotRun"


def with_causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error, then each one that was being handled when the last was raised."""
    while error:
        yield error
        error = error.__cause__ or error.__context__


def cannot_run_here(error: BaseException | None) -> bool:
    return any(isinstance(each, CannotRunHere) for each in with_causes(error))


class Stopped(HeadraceError):
    """The attempt was cancelled or timed out, so it must commit nothing."""


def unreadable_file(name: object, error: OSError) -> UsageError:
    return UsageError(f"{name}: cannot be read: {error.strerror}.")


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence with a leading space, or nothing when no known name is close."""
    from difflib import get_close_matches

    by_lower = {candidate.lower(): candidate for candidate in known}
    close = get_close_matches(name.lower(), by_lower, n=1)
    return f" Did you mean '{by_lower[close[0]]}'?" if close else ""


def first_few(names: Sequence[str], most: int) -> str:
    """Such as `a, b and 3 more`."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: longest - 3] + "..."
