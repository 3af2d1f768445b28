"""Results on stdout, and progress on stderr."""

import logging
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import msgspec

from shared.errors import UsageError

T = TypeVar("T")
# Control characters in data must not reach the terminal, which would obey them.
_PRINTABLE = dict.fromkeys([*range(9), *range(11, 32), *range(127, 160)], "\ufffd") | {13: ""}


def logs_are_json() -> bool:
    given = os.environ.get("HEADRACE_LOG_FORMAT") or "text"
    if given.lower() not in ("text", "json"):
        raise UsageError(f"HEADRACE_LOG_FORMAT must be text or json, not '{given}'.")
    return given.lower() == "json"


def show_logs() -> None:
    handler = logging.StreamHandler()
    if logs_are_json():
        from pythonjsonlogger.json import JsonFormatter

        names = {"levelname": "level", "name": "logger"}
        handler.setFormatter(JsonFormatter(["levelname", "name", "message"], rename_fields=names, timestamp="time"))
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", handlers=[handler])
    logging.getLogger("headrace").setLevel(logging.INFO)


def print_json(value: Any) -> None:
    print(msgspec.json.format(msgspec.json.encode(value)).decode())


def printable(text: str) -> str:
    return text.translate(_PRINTABLE)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def say(text: str, level: int = logging.INFO) -> None:
    """Progress, for a person. Among JSON logs it is one of them, so that every line parses."""
    if logging.root.handlers and os.environ.get("HEADRACE_LOG_FORMAT", "").lower() == "json":
        logging.getLogger("headrace").log(level, "%s", text)
    else:
        print(printable(text), file=sys.stderr, flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [list(header), *([printable("" if cell is None else str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def print_list(
    items: list[T], header: Sequence[str], row: Callable[[T], Sequence[object]], none: str, as_json: bool
) -> None:
    """`none` is said in place of an empty table."""
    if as_json:
        print_json(items)
    elif items or not none:
        print_table(header, map(row, items))
    else:
        say(none)
