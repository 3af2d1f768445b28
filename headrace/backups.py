"""Copies the state and the journal to one SQLite file, and back into either state store."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import datetime
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path

from activities.lost_runs import end_if_lost
from api.keys import KEYS_ROW, all_keys
from headrace.embedded.journal import Journal
from headrace.engine import open_engine
from shared.clock import now
from shared.errors import HeadraceError, UsageError, WrongKey
from shared.runs import history
from shared.runs.callers import audited, local_user
from shared.runs.environment import Environment
from shared.runs.records import Record
from shared.runs.runtime import EARLIER_KEYS_ROW, FORMAT_ROW, RESTORING, Runtime, connect_tables, encrypted_sample
from shared.state import restored_marks
from shared.state.cipher import Cipher
from shared.state.tables import FORMAT_VERSION, Row, Tables
from shared.state.values import Address
from shared.syncing import sync_folder

_APPLICATION_ID = 0x48524243
_JOURNAL_TABLES = ("instances", "events", "signals")
# Table storage is read in this order, so that what records progress is no newer than the work that it stands for, and
# what a run refers to is no older than the run. Any other table comes last.
_ORDER = ("triggers", "triggerruns", "queues", "runindex", "runs", "watermarks", "snapshots", "payloads")
_MOST_PASSES = 4
_BATCH = 100


class Backup(Record):
    file: str
    taken: datetime
    runs: int
    watermarks: int


class Restored(Record):
    backup: Backup
    # The runs that `serve` or `resume` goes on with, and those that were failed because their history was not kept.
    resumable: list[str]
    failed: list[str]
    # False if the encryption key is missing here, or is another one.
    has_key: bool
    # A backup of the state that was replaced.
    replaced: str | None
    # The names of the API's keys that came from the backup. State that has keys of its own keeps those instead.
    keys: list[str]


def back_up(environment: Environment, file: Path) -> Backup:
    if not (environment.storage or (environment.home / "state.sqlite").exists()):
        raise UsageError(f"There is no state in {environment.home}. Name the home folder with --home.")
    if file.exists():
        try:
            _open_backup(file).close()
        except UsageError:
            raise UsageError(f"{file} exists and is not a backup, so it is left as it is.") from None
    draft = file.with_name(f".{file.name}.{os.urandom(4).hex()}")
    with _file_errors(file):
        try:
            draft.touch(0o600)
            with closing(sqlite3.connect(draft)) as target:
                _write(environment, target)
                summary = _summary(target, file)
            draft.replace(file)
            sync_folder(file.parent)
        finally:
            draft.unlink(missing_ok=True)
    return summary


def _write(environment: Environment, target: sqlite3.Connection) -> None:
    target.executescript(
        f"PRAGMA application_id={_APPLICATION_ID}; PRAGMA user_version={FORMAT_VERSION}; CREATE TABLE about (taken);"
        "CREATE TABLE rows (name, part, key, etag, value, PRIMARY KEY (name, part, key))"
    )
    names = ("journal",) if environment.storage else ("journal", "state")
    files = [file for name in names if (file := environment.home / f"{name}.sqlite").exists()]
    with target, _at_one_moment(files) as sources:
        target.execute("INSERT INTO about VALUES (?)", [now().isoformat()])
        for source in sources:
            for (table,) in source.execute("SELECT name FROM sqlite_master WHERE type='table'").fetchall():
                if table in ("rows", *_JOURNAL_TABLES):
                    _copy_table(source, target, table)
        if environment.storage:
            with closing(connect_tables(environment.home, environment.storage)) as tables:
                _read_until_still(tables, target)


@contextmanager
def _at_one_moment(files: list[Path]) -> Iterator[list[sqlite3.Connection]]:
    """A reader of each SQLite file. Writers wait only until all the readers have begun."""

    def begun(stack: ExitStack, file: Path, statement: str) -> sqlite3.Connection:
        connection = stack.enter_context(closing(sqlite3.connect(file, timeout=60, isolation_level=None)))
        connection.execute(statement)
        connection.execute("SELECT count(*) FROM sqlite_master").fetchall()
        return connection

    with ExitStack() as reading:
        with ExitStack() as locks:
            for file in files:
                begun(locks, file, "BEGIN IMMEDIATE")
            readers = [begun(reading, file, "BEGIN") for file in files]
        yield readers


def _copy_table(source: sqlite3.Connection, target: sqlite3.Connection, table: str) -> None:
    rows = source.execute(f"SELECT * FROM {table} ORDER BY rowid")
    columns = [column[0] for column in rows.description]
    target.execute(f"CREATE TABLE IF NOT EXISTS {table} ({', '.join(columns)})")
    target.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})", rows)


def _read_until_still(tables: Tables, target: sqlite3.Connection) -> None:
    """Table storage has no snapshots. A pass that finds no change shows that the copy is of one moment."""
    insert = "INSERT OR REPLACE INTO rows VALUES (?,?,?,?,?)"
    for number in range(_MOST_PASSES):
        changes = target.total_changes
        for name in sorted(tables.names(), key=lambda each: _ORDER.index(each) if each in _ORDER else len(_ORDER)):
            if number == 0:
                target.executemany(
                    insert, ((name, part, row.key, row.etag, row.value) for part, row in tables.all(name))
                )
                continue
            known = {row[:2]: row[2] for row in target.execute("SELECT part, key, etag FROM rows WHERE name=?", [name])}
            for part, listed in tables.all(name, values=False):
                if known.get((part, listed.key)) == listed.etag:
                    del known[part, listed.key]
                elif row := tables.get(name, part, listed.key):
                    target.execute(insert, (name, part, row.key, row.etag, row.value))
                    known.pop((part, row.key), None)
            target.executemany("DELETE FROM rows WHERE name=? AND part=? AND key=?", ((name, *each) for each in known))
        if number and target.total_changes == changes:
            return


def restore(environment: Environment, file: Path, force: bool) -> Restored:
    with _file_errors(file), closing(_open_backup(file)) as source:
        if source.execute("PRAGMA quick_check").fetchone() != ("ok",):
            raise UsageError(f"{file} is damaged. Nothing was restored.")
        backup = _summary(source, file)
        with (
            closing(connect_tables(environment.home, environment.storage)) as tables,
            closing(Journal(environment.home, Cipher(environment.home))) as journal,
        ):
            if journal.is_shared():
                raise UsageError(f"Another process is using {environment.home}. Stop it first.")
            replaced = _set_aside(environment, tables, force)
            has_keys, earlier = tables.get(*KEYS_ROW) is not None, tables.get(*EARLIER_KEYS_ROW)
            _replace_rows(tables, source, [FORMAT_ROW, KEYS_ROW] if has_keys else [FORMAT_ROW])
            if earlier:
                _keep_earlier_keys(environment, tables, earlier)
            restored_marks.doubt_all(tables, backup.taken)
            with journal.emptied() as target:
                for (table,) in source.execute("SELECT name FROM sqlite_master").fetchall():
                    if table in _JOURNAL_TABLES:
                        _copy_table(source, target, table)
            _mark_format(tables, b"%d" % FORMAT_VERSION)
    with (
        open_engine(environment) as engine,
        audited(engine.runtime.tables, local_user(), f"restore as of {backup.taken}"),
    ):
        has_key = _has_key(engine.runtime)
        keys = [] if has_keys else [key.name for key in all_keys(engine.runtime)]
        return Restored(backup, *_settle_runs(engine.runtime), has_key, replaced, keys)


def _set_aside(environment: Environment, tables: Tables, force: bool) -> str | None:
    was_cut_off = (row := tables.get(*FORMAT_ROW)) and row.value == RESTORING
    if was_cut_off or not any(next(tables.all(name, values=False), None) for name in tables.names() if name != "meta"):
        return None
    if not force:
        where = "HEADRACE_STORAGE" if environment.storage else environment.home
        raise UsageError(f"{where} already holds state. Restore into a new --home, or give --force to replace it.")
    return back_up(environment, environment.home / f"replaced-{now():%Y%m%d-%H%M%S-%f}.backup").file


def _replace_rows(tables: Tables, source: sqlite3.Connection, kept: list[Address]) -> None:
    """The audit log is only added to."""
    _mark_format(tables, RESTORING)
    for name in (name for name in tables.names() if name != "audit"):
        old = [(part, row.key) for part, row in tables.all(name, values=False) if (name, part, row.key) not in kept]
        for part, keys in groupby(old, itemgetter(0)):
            tables.delete(name, part, [key for _, key in keys])
    stored = source.execute("SELECT name, part, key, value FROM rows ORDER BY name, part")
    found = (row for row in stored if row[:3] not in kept)
    for (name, part), rows in groupby(found, itemgetter(0, 1)):
        while batch := {key: value for *_, key, value in islice(rows, _BATCH)}:
            tables.put(name, part, batch)
    # Table storage was read while runs began and ended, so its lists of runs may be behind them.
    listed = {run.run_id for run in history.list_runs(tables)}
    for (run_id,) in source.execute("SELECT part FROM rows WHERE name='runs' AND key='run'"):
        if run_id not in listed:
            history.index(tables, history.get_run(tables, run_id))


def _keep_earlier_keys(environment: Environment, tables: Tables, earlier: Row) -> None:
    """A backup from before a rotation needs a key that only the replaced state had."""
    cipher = Cipher(environment.home, lambda: True, lambda: earlier)
    with suppress(WrongKey):
        if sample := encrypted_sample(tables):
            cipher.open(earlier.value)
            cipher.open(sample)
            table, partition, key = EARLIER_KEYS_ROW
            tables.put(table, partition, {key: earlier.value})


def _mark_format(tables: Tables, value: bytes) -> None:
    table, partition, key = FORMAT_ROW
    tables.put(table, partition, {key: value})


def _settle_runs(runtime: Runtime) -> tuple[list[str], list[str]]:
    """Makes the unfinished runs this host's. Returns those that can go on, and those that it has failed."""

    def adopt(stored: history.StoredRun) -> bool:
        stored.host = runtime.journal_id()
        return stored.claim is not None

    resumable, failed = list[str](), list[str]()
    for run in list(history.list_runs(runtime.tables, unfinished=True)):
        history.change_run(runtime.tables, run.run_id, None, adopt)
        # A run that only lacks the key can go on once that is in place.
        is_lost = runtime.client.condition(run.run_id) == "unknown" and end_if_lost(runtime, run.run_id)
        (failed if is_lost else resumable).append(run.run_id)
    return resumable, failed


def _has_key(runtime: Runtime) -> bool:
    try:
        if sample := encrypted_sample(runtime.tables):
            runtime.cipher.open(sample)
    except WrongKey:
        return False
    return True


def _open_backup(file: Path) -> sqlite3.Connection:
    if not file.is_file():
        raise UsageError(f"There is no file {file}.")
    connection = sqlite3.connect(f"{file.absolute().as_uri()}?mode=ro", uri=True)
    try:
        [(kind, version)] = connection.execute("SELECT * FROM pragma_application_id, pragma_user_version")
    except sqlite3.DatabaseError:
        kind = version = None
    if (kind, version) == (_APPLICATION_ID, FORMAT_VERSION):
        return connection
    connection.close()
    if kind == _APPLICATION_ID:
        raise UsageError(f"{file} has format {version}, and this Headrace reads {FORMAT_VERSION}. Upgrade it.")
    raise UsageError(f"{file} is not a whole file that `headrace backup` wrote.")


def _summary(backup: sqlite3.Connection, file: Path) -> Backup:
    [(taken, runs, marks)] = backup.execute(
        "SELECT taken, (SELECT count(*) FROM rows WHERE name='runs' AND key='run'),"
        " (SELECT count(*) FROM rows WHERE name='watermarks' AND part='marks') FROM about"
    )
    return Backup(str(file), datetime.fromisoformat(taken), runs, marks)


@contextmanager
def _file_errors(file: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        raise HeadraceError(f"Cannot use the backup {file}: {error}") from None
