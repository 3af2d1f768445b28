"""Commits a load exactly once.

The load's transaction also inserts a marker row, which a repeated task or a retry looks for. Where the login may not
keep markers, a checkpoint serves instead, but a crash during the commit then leaves the outcome unknown. A
database without transactions keeps the marker in the table's own history.
"""

import hashlib
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from activities.call import Call
from activities.endpoints.database.session import session
from activities.restored_loads import require_still_loaded
from shared.connections.resolver import Service
from shared.databases.database import Database
from shared.databases.model import BIND, DatabaseError, Table
from shared.errors import ActivityError
from shared.state.watermarks import behind_sink

MARKERS = "headrace_loads"
_MARKER_LIFETIME = timedelta(days=90)
_HISTORY_LIFETIME = timedelta(days=30)  # Delta's default
_PRUNE_EVERY = 64  # loads, on average
_COMMITTING = b"committing"
_WITH_MARKER = b"committing with a marker at "
_WITH_TAG = b"adding with a tag at "


def load_id(call: Call, name: str) -> str:
    return hashlib.sha256(f"{call.operation_id}|{name}".encode()).hexdigest()


def has_loaded(call: Call, service: Service, marker: str, since: float, table: Table | None = None) -> bool | None:
    """Whether a load that began to commit at the Unix time `since` did commit. None if no marker can tell."""
    with session(call, service) as database:
        if not database.has_transactions:
            return _has_added(database, table, marker, since) if table else None
        if not _has_markers(database):
            return None
        if _marked_rows(database, marker) is not None:
            return True
    return None if _may_be_pruned(since) else False


def _has_added(database: Database, table: Table, marker: str, since: float) -> bool | None:
    if database.rows_tagged(table, marker) is not None:
        return True
    return None if time.time() - since > _HISTORY_LIFETIME.total_seconds() else False


def may_have_loaded(call: Call, service: Service, name: str) -> bool:
    """False if this load of the activity is certain not to have been committed yet."""
    marker = load_id(call, name)
    checkpoint = b"".join(call.recall(_checkpoint_name(marker), across_attempts=True))
    if not _would_have_marked(checkpoint):
        return bool(checkpoint)
    return has_loaded(call, service, marker, time.time()) is not False


def _checkpoint_name(marker: str) -> str:
    return f"load {marker[:16]}"


def load_once(
    call: Call,
    service: Service,
    name: str,
    work: Callable[[Database], int],
    table: Table | None = None,
    after: Sequence[str] = (),
    has_rows: Callable[[], bool] = lambda: False,
) -> int:
    """Runs `work` in a transaction, unless this load has been committed already. Returns its count of rows.

    `name` tells apart the loads of one activity. `work` adds rows to `table`, and ends with the scripts `after`.
    `has_rows` is for `require_still_loaded`.
    """
    marker = load_id(call, name)
    key = _checkpoint_name(marker)
    checkpoint = b"".join(call.recall(key, across_attempts=True))
    if checkpoint.isdigit():
        return int(checkpoint)
    has_markers = False
    try:
        with session(call, service) as database:
            if not database.has_transactions:
                return _load_in_steps(call, service, database, work, marker, checkpoint, table, after, has_rows)
            has_markers = _can_keep_markers(database)
            marked = _marked_rows(database, marker) if has_markers else None
            if marked is None:
                if checkpoint and not (has_markers and _would_have_marked(checkpoint)):
                    raise _unknown_outcome(service)
                if has_markers and int(marker, 16) % _PRUNE_EVERY == 0:
                    _prune(database)
                rows = _commit(call, service, database, work, key, marker if has_markers else None)
    except DatabaseError:
        # The reply to COMMIT may have been lost, or a repeat of this task may have committed first.
        if has_markers:
            with suppress(DatabaseError), session(call, service) as database:
                if (marked := _marked_rows(database, marker)) is not None:
                    return marked
        raise
    if marked is not None:
        if marked and not call.recall(key, across_attempts=True):
            require_still_loaded(call, has_rows)
        return marked
    call.remember(key, b"%d" % rows, across_attempts=True)
    return rows


def _load_in_steps(
    call: Call,
    service: Service,
    database: Database,
    work: Callable[[Database], int],
    marker: str,
    checkpoint: bytes,
    table: Table | None,
    after: Sequence[str],
    has_rows: Callable[[], bool],
) -> int:
    """The steps before the rows are added may be repeated: a script, and changes by key."""
    key = _checkpoint_name(marker)

    def before_adding() -> str:
        call.confirm()
        call.remember(key, _WITH_TAG + b"%d" % time.time(), across_attempts=True)
        return marker

    rows = database.rows_tagged(table, marker) if table else None
    if rows is not None:
        if rows and not checkpoint:
            require_still_loaded(call, has_rows)
        for script in after:
            database.execute(script)
    elif checkpoint and time.time() - float(checkpoint.rpartition(b" ")[2]) > _HISTORY_LIFETIME.total_seconds():
        raise ActivityError(
            f"An earlier try was adding rows to '{table}' in '{service.name}', and the table's history may no longer "
            "tell whether it did. Nothing was loaded again. Check the table, and start a new run if rows are missing."
        )
    else:
        database.before_adding = before_adding
        with database.transaction():
            rows = work(database)
    call.remember(key, b"%d" % rows, across_attempts=True)
    return rows


def _commit(
    call: Call, service: Service, database: Database, work: Callable[[Database], int], key: str, marker: str | None
) -> int:
    committing = False
    point = marker and call.goes_on_from and hashlib.sha256(call.goes_on_from.encode()).hexdigest()
    if point and _marked_rows(database, point) is not None:
        raise behind_sink()
    try:
        with database.transaction():
            rows = work(database)
            for each in filter(None, (marker, point)):
                _insert_marker(database, each, rows)
            call.confirm()
            if not marker and not call.first_time(key):
                raise _unknown_outcome(service)
            call.remember(key, _WITH_MARKER + b"%d" % time.time() if marker else _COMMITTING, across_attempts=True)
            committing = True
    except DatabaseError as error:
        if committing and error.bad_row:  # a deferred constraint: the server itself said that it rolled back
            call.remember(key, b"", across_attempts=True)
        raise
    return rows


def _unknown_outcome(service: Service) -> ActivityError:
    return ActivityError(
        f"An earlier try was committing this load to '{service.name}' when it was cut off, so the outcome is unknown. "
        "Nothing was loaded again. Check the table, and start a new run if the rows are missing. "
        f"To avoid this, let the login create the table {MARKERS}, or read and insert into it."
    )


def _has_markers(database: Database) -> bool:
    try:
        database.execute(f"INSERT INTO {MARKERS} (load_id) SELECT load_id FROM {MARKERS} WHERE 1 = 0")
    except DatabaseError:
        return False
    return True


def _can_keep_markers(database: Database) -> bool:
    types = database.dialect.types
    columns = f"row_count {types['int64']}, loaded_at {types['timestamp']}"
    # Some warehouses refuse a primary key. A parallel load may also create the table at any moment.
    for key in ("PRIMARY KEY", ""):
        if _has_markers(database):
            return True
        with suppress(DatabaseError):
            database.execute(f"CREATE TABLE {MARKERS} (load_id varchar(64) NOT NULL {key}, {columns})")
    return _has_markers(database)


def _prune(database: Database) -> None:
    # The spare day covers the server's time zone. The login need not have the right to delete.
    before = datetime.now(UTC).replace(tzinfo=None) - _MARKER_LIFETIME - timedelta(days=1)
    with suppress(DatabaseError):
        database.execute(f"DELETE FROM {MARKERS} WHERE loaded_at < {BIND}", [before])


def _would_have_marked(checkpoint: bytes) -> bool:
    """Whether the commit that the checkpoint announced would have left a marker that is not yet pruned."""
    return checkpoint.startswith(_WITH_MARKER) and not _may_be_pruned(float(checkpoint.removeprefix(_WITH_MARKER)))


def _may_be_pruned(since: float) -> bool:
    return time.time() - since > _MARKER_LIFETIME.total_seconds()


def _marked_rows(database: Database, marker: str) -> int | None:
    found = database.query(f"SELECT row_count FROM {MARKERS} WHERE load_id = {BIND}", [marker])
    return int(found[0][0]) if found else None


def _insert_marker(database: Database, marker: str, rows: int) -> None:
    # Not every engine enforces the primary key.
    if _marked_rows(database, marker) is not None:
        raise DatabaseError("A repeat of this task has committed the load.")
    database.execute(
        f"INSERT INTO {MARKERS} (load_id, row_count, loaded_at) VALUES ({BIND}, {BIND}, CURRENT_TIMESTAMP)",
        [marker, rows],
    )
