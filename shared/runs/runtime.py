"""What a host gives to triggers and durable tasks."""

import os
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

from msgspec import Struct

from shared.clock import now
from shared.errors import ActivityError, UsageError
from shared.runs.environment import Environment
from shared.runs.messages import Step
from shared.runs.records import PipelineRun
from shared.state.cipher import Cipher, may_be_sealed
from shared.state.sqlite import SqliteTables
from shared.state.tables import FORMAT_VERSION, Conflict, Tables

if TYPE_CHECKING:
    from shared.editing.folder import Folder

real_time = now
FORMAT_ROW, EARLIER_KEYS_ROW = ("meta", "format", "version"), ("meta", "keys", "earlier")
# In place of the format's version, while a backup is being restored.
RESTORING = b"restoring"
# What a host knows of an orchestration. An abandoned one can be resumed. A broken one has failed, or cannot be read.
Condition = Literal["running", "abandoned", "broken", "unknown"]


class Client(Protocol):
    def start(self, instance_id: str, payload: bytes) -> None:
        """Starts the pipeline orchestrator. Does nothing while an instance of that id is running."""

    def signal(self, instance_id: str, signal: str) -> None:
        """Does nothing if the instance is not running."""

    def purge(self, instance_id: str) -> None:
        """Removes the history and payloads of a finished run and of its sub-orchestrations."""

    def condition(self, instance_id: str) -> Condition: ...


def configured_url() -> str:
    """The address at which other services reach this app."""
    if url := os.environ.get("HEADRACE_PUBLIC_URL"):
        return url.rstrip("/")
    if host := os.environ.get("WEBSITE_HOSTNAME"):
        return f"{'http' if host.startswith('localhost') else 'https'}://{host}"
    raise ActivityError("A callback needs an address that reaches Headrace. Set HEADRACE_PUBLIC_URL.")


def connect_tables(home: Path, storage: str | None, syncs: bool = False) -> Tables:
    if not storage:
        return SqliteTables(home / "state.sqlite", syncs)
    from shared.state.azure import AzureTables

    return AzureTables(storage)


def open_tables(home: Path, storage: str | None, syncs: bool = False) -> Tables:
    """Connects to the state store and checks its format."""
    tables = connect_tables(home, storage, syncs)
    row = tables.get(*FORMAT_ROW)
    if row is None:
        with suppress(Conflict):
            tables.write(*FORMAT_ROW, str(FORMAT_VERSION).encode(), None)
    elif row.value == RESTORING:
        raise UsageError(
            "A backup is being restored into this state. If that was cut off, run `headrace restore` again."
        )
    elif int(row.value) != FORMAT_VERSION:
        raise UsageError(
            f"This state has format {int(row.value)}, and this Headrace reads {FORMAT_VERSION}. Upgrade it."
        )
    return tables


def open_state(environment: Environment) -> tuple[Tables, Cipher]:
    tables = open_tables(environment.home, environment.storage, environment.syncs)
    return tables, Cipher(environment.home, partial(encrypted_sample, tables), partial(tables.get, *EARLIER_KEYS_ROW))


def encrypted_sample(tables: Tables) -> bytes | None:
    """None if nothing has been encrypted yet."""
    places = ("definitions", "published"), ("snapshots", "snapshot")
    rows = (row for place in places for row in tables.scan(*place, limit=3))  # two of the definitions' rows are plain
    return next((row.value for row in rows if may_be_sealed(row.value)), None)


class Runtime(Struct):
    environment: Environment
    tables: Tables
    cipher: Cipher
    client: Client
    clock: Callable[[], datetime] = real_time
    callback_url: Callable[[], str] = configured_url
    # Whether the host may run a task again while it is still running.
    may_overlap: bool = False
    # Tells apart the hosts that share state. It is empty if the state lies beside the journal.
    journal_id: Callable[[], str | None] = lambda: None
    # Called at least once after a run has been recorded as finished.
    on_finish: Callable[["Runtime", PipelineRun], None] | None = None
    # Likewise after a rerun, but also in a process that fires no triggers.
    on_rerun_finish: Callable[["Runtime", PipelineRun], None] | None = None
    # Each frees what activities keep open for later ones. They are called before a top-level run is recorded as ended.
    clean_ups: set[Callable[[], None]] = set()
    # Whether runs and triggers leave `notices` for alerts. Only a process that sends alerts sets it.
    has_alerts: bool = False
    # Under `serve`: when a tick last ended without an error.
    ticked: datetime | None = None
    # Sees every call under test, and may raise ActivityError. Returns the outcome if the activity is mocked.
    mock: Callable[[Step], object] | None = None
    # Whether the other activities still go to self-hosted workers, as they must not under test.
    relays_unmocked: bool = False
    # Under `headrace try`, gets the Call, the Step and a function that runs the handler. Returns the outcome, and
    # whether it has made that up.
    around: Callable[[Any, Step, Callable[[], object]], tuple[object, bool]] | None = None
    # Under `serve --edit`: the factory's files, and the lower-case names of the triggers that were asked to start.
    folder: "Folder | None" = None
    asked_triggers: set[str] = set()

    @classmethod
    def open(cls, environment: Environment, client: Client) -> "Runtime":
        """Opens the environment's state store. The caller closes `tables`."""
        return cls(environment, *open_state(environment), client)

    def holds_back(self, trigger: str) -> bool:
        """While its factory is being edited, a trigger fires only once it has been started there."""
        return self.folder is not None and trigger.lower() not in self.asked_triggers

    @property
    def has_instances(self) -> bool:
        """Whether tasks are spread over several machines, as only the host whose tasks may overlap does."""
        return self.may_overlap

    @property
    def fires_triggers(self) -> bool:
        """Whether this process may start triggers' runs. See `triggers.tick.fire_triggers`."""
        return self.on_finish is not None
