"""The files and tables that a case's run has written, in the form that `expect` takes."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from headrace.testing.matching import in_order
from headrace.testing.standins import StandIns, file_rows, format_of
from shared.connections.resolver import Resolver
from shared.definitions.settings import Json
from shared.errors import HeadraceError
from shared.lineage.feeds import Feeds
from shared.runs.messages import Step

# More rows than this make a case hard to read, so only their number is expected.
_MOST_ROWS = 200
_GUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32}", re.IGNORECASE)


class Written(NamedTuple):
    expect: Json  # `files` and `tables`
    # Below the stand-ins' folder: the files, with `*` for any GUID, and the folders of Delta tables.
    paths: list[str]
    # In databases, as `LinkedService/schema.table`, the last written first.
    tables: list[str]


def without_guids(file: Path, root: Path) -> str:
    return _GUID.sub("*", file.relative_to(root).as_posix())


def written_data(stand_ins: StandIns, given_at: datetime, calls: Iterable[tuple[Resolver, Step]]) -> Written:
    """A file counts as written unless it still has the time that inputs get. A table counts if lineage leads to it."""
    root, folders, paths, tables = stand_ins.root, set[str](), set[str](), list[str]()
    deltas = [log.parent for log in root.glob("*/**/_delta_log")]
    for file in root.glob("*/**/*"):
        if file.is_file() and abs(file.stat().st_mtime - given_at.timestamp()) > 0.001:
            if delta := next((each for each in deltas if file.is_relative_to(each)), None):
                folders.add(delta.relative_to(root).as_posix())
            else:
                paths.add(without_guids(file, root))
    for resolver, step in calls:
        for _, end in Feeds(resolver, follows_routines=True).of_step(step):
            if end.location and end.service and end.service.entry.stand_in == "database":
                tables.insert(0, end.location)
    expected: Json = {"files": {}, "tables": {}}
    for path in sorted(paths):
        with suppress(HeadraceError):
            expected["files"][path] = _files(stand_ins.files(path))
    for path in sorted({*folders, *tables}):
        with suppress(HeadraceError):
            if (rows := stand_ins.table_rows(path)) is not None:
                expected["tables"][path] = _rows(rows)
    return Written(
        expected, sorted(paths | folders), [each for each in dict.fromkeys(tables) if each in expected["tables"]]
    )


def _files(files: list[Path]) -> Any:
    try:
        return _rows([row for file in files for row in file_rows(file, format_of(file.name, {}))])
    except HeadraceError:  # its name does not tell its format
        return "present"


def _rows(rows: list[Json]) -> Any:
    return in_order(rows) if len(rows) <= _MOST_ROWS else {"rows": len(rows)}
