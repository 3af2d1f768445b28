"""The entries of the catalog. Each declares a type's model, code and features, so no other code goes by its name."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple

from msgspec import Struct

from shared.definitions.endpoints import SinkSettings, SourceSettings
from shared.definitions.inspection import Check
from shared.definitions.settings import Json, Settings, at
from shared.modules import deferred

if TYPE_CHECKING:
    from activities.call import Call, Outcome
    from activities.endpoints import Batches, Sink, Source
    from activities.jobs import remote
    from activities.jobs.job import Job
    from shared.connections.resolver import Dataset, Service
    from shared.databases.database import Database
    from shared.dataflows.options import TableSink
    from shared.definitions.factory import Factory
    from shared.errors import ActivityError
    from shared.runs.messages import Reply
    from shared.state.turns import Place
    from shared.stores.base import Store
else:
    [remote] = deferred("activities.jobs", "remote")

# The linked service, supplied through overrides, for activities that run in "this" Synapse or Fabric workspace.
WORKSPACE = "Workspace"
Engine = Literal[
    "sqlserver",
    "postgresql",
    "mysql",
    "odbc",
    "snowflake",
    "oracle",
    "databricks",
    "bigquery",
    "teradata",
    "db2",
    "soql",
]


class TypeEntry(Struct, frozen=True, kw_only=True):
    tested_against: str = ""  # for the support page
    # What `validate` checks beyond the model. It gets the whole activity, or the resource's `properties`.
    check: Check | None = None
    local_only: bool = False  # it has a stand-in, and cannot be reached for real
    plugin: str = ""  # the plug-in that added the entry; the catalog sets this


class Usage(NamedTuple):
    """Which duration and billing fields ADF adds to an activity's output."""

    billed_as: Literal["PipelineActivity", "ExternalActivity", "DataMovement", "executedataflow"]
    has_duration: bool = True


EXTERNAL = Usage("ExternalActivity")


class ActivityType(TypeEntry, frozen=True):
    model: type[Settings]  # of typeProperties
    run: "Callable[[Call], Outcome] | None" = None  # None for what the orchestrator evaluates itself
    abort: "Callable[[Call], None] | None" = None  # cleans up after an attempt that did not succeed
    error_code: str = ""  # ADF's code for a failure that carries none of its own
    service: str = ""  # the type of linked service that it usually names
    # Whether `validate` insists on that type. With "or workspace", the linked service `Workspace` is the default.
    needs_service: Literal["yes", "or workspace", "no"] = "no"
    # Whether it reaches more than its linked services' stand-ins. `headrace test` then wants it mocked or allowed.
    calls_outside: bool = True
    reads_key_vault: bool = False  # a GET of a secret's URL is answered from HEADRACE_SECRET_*
    uses_callback: bool = False  # it hands out the app's callback URL
    refusal: str = ""  # why it is not supported, for a type that is listed only to say so
    places: "Callable[[Call], Iterable[Place]] | None" = None  # the files and tables at which it takes its turn
    deletes: bool = False  # it may delete files, so its call also gets its settings as `Call.marked`
    # Given its typeProperties, whether a call that an orderly stop cut short may be made again. Otherwise it fails.
    may_repeat: Callable[[Json], bool] = lambda _: False
    usage: Usage | None = None
    # Gives a failure ADF's code and form of message. See `activities.error_shapes`.
    shape_error: "Callable[[Call, ActivityError, Reply], Reply] | None" = None
    # Whether other definitions, which those properties name, rule that out.
    forbids_repeat: "Callable[[Factory, Json], bool]" = lambda _factory, _properties: False


def always(_: Json) -> bool:
    return True


def remote_job(
    model: type[Settings],
    job: "Callable[[Call], Job]",
    service: str = "",
    *,
    needs_service: Literal["yes", "or workspace", "no"] = "yes",
    error_code: str = "",
    tested_against: str = "",
) -> ActivityType:
    """An activity that submits a job once, polls it on durable timers, and cancels it when the activity stops."""
    run, abort = partial(remote.run, job), partial(remote.abort, job)
    needed = needs_service if service else "no"
    return ActivityType(
        model, run, abort, error_code, service, needed, may_repeat=always, usage=EXTERNAL, tested_against=tested_against
    )


class Connector(TypeEntry, frozen=True):
    """A linked service type. This base is for those that hold neither files nor SQL tables."""

    kind: ClassVar[Literal["files", "database", "service"]] = "service"
    model: type[Settings]  # of typeProperties

    @property
    def stand_in(self) -> Literal["files", "database"] | None:
        """What replaces it under --local: a folder or a DuckDB file. A plug-in's connector always has one."""
        if self.kind == "service":
            return "files" if self.plugin else None
        return self.kind


class DocumentConnector(Connector, frozen=True):
    """Its stand-in is a folder of JSON Lines files."""

    @property
    def stand_in(self) -> Literal["files"]:
        return "files"


class VaultConnector(Connector, frozen=True):
    """Environment variables stand in for its secrets."""


class FileConnector(Connector, frozen=True):
    kind = "files"
    connect: "Callable[[Service], Store]"
    container_key: str = ""  # what a dataset's location calls the top folder; empty if there are no containers
    writable: bool = True
    connect_local: "Callable[[Service], Store] | None" = None  # the stand-in, if that is more than a folder
    serves_urls: bool = False  # a dataset is one HTTP resource, and there are no folders to list
    has_tables: bool = False  # it keeps Delta tables by name, as a Fabric Lakehouse does
    has_blob_events: bool = False  # a BlobEventsTrigger can watch it
    not_found_code: str = "UserErrorFileNotFound"  # ADF's name for a missing path


class DatabaseConnector(Connector, frozen=True):
    kind = "database"
    connect: "Callable[[Service], Database]"
    engine: Engine = "odbc"  # the SQL that its stand-in speaks
    writable: bool = True
    install: str = ""  # the command that installs its driver
    query_key: str = "query"  # where ADF's editor puts a source's query
    has_schemas: bool = True  # whether ADF's editor writes `schema` and `table`, or else `tableName`
    # For a service that takes no SQL: writes the rows of a data flow's sink, marks and all, and returns their number.
    apply_changes: "Callable[[Call, Dataset, TableSink, Batches], int] | None" = None


class DatasetType(TypeEntry, frozen=True):
    model: type[Settings]  # of typeProperties
    # These get the activity's `source` or `sink`, evaluated. None if the type cannot be read, or written.
    source: "Callable[[Call, Dataset, Json], Source] | None" = None
    sink: "Callable[[Call, Dataset, Json], Sink] | None" = None
    source_model: type[SourceSettings] = SourceSettings
    sink_model: type[SinkSettings] = SinkSettings
    kind: Literal["files", "database", "delta", "rest", "other"] = "other"
    service: str = ""  # the type of linked service that it usually names
    format: str = ""  # of files: a key of FORMATS, or empty for a legacy type, whose `format` property tells
    writes_json: bool = False  # as a source, it goes with a Binary sink, whose files are then JSON Lines
    writes_only_locally: bool = False  # only its stand-in can be a sink
    keeps_seven_digits: bool = False  # as a sink, it always stores a time to 100 ns

    @property
    def is_legacy(self) -> bool:
        return self.kind == "files" and not self.format

    def is_binary(self, properties: Json | None) -> bool:
        """Whether a dataset with these typeProperties names no format, so that its files are only bytes."""
        return self.format == "Binary" or (self.is_legacy and not at(properties, "format"))


class Plugin(Struct):
    """Entries by type name. An outside package supplies one of these, and so does each module of the catalog."""

    activities: dict[str, ActivityType] = {}
    connectors: dict[str, Connector] = {}
    datasets: dict[str, DatasetType] = {}

    @property
    def tables(self) -> tuple[Mapping[str, ActivityType | Connector | DatasetType], ...]:
        return self.activities, self.connectors, self.datasets
