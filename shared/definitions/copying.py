"""Models of Copy, Lookup, GetMetadata, Delete and Validation. A dataset's type supplies that of a source or sink."""

from datetime import timedelta
from typing import Any, Literal

from shared.definitions.endpoints import Incremental
from shared.definitions.files import LogLocation, StoreReadSettings
from shared.definitions.pipeline import Reference
from shared.definitions.settings import Json, Settings, at

MetadataField = Literal[
    "itemName", "itemType", "size", "created", "lastModified", "childItems", "contentMD5", "structure", "columnCount",
    "exists",
]  # fmt: skip


class LogLevels(Settings):
    log_level: Literal["Info", "Warning"] = "Warning"
    enable_reliable_logging: bool = False


class LogSettings(Settings):
    enable_copy_activity_log: bool = False
    copy_activity_log_settings: LogLevels | None = None
    log_location_settings: LogLocation | None = None


class LogStorageSettings(LogLevels):
    linked_service_name: Reference | None = None
    path: str = ""


class SkipErrorFile(Settings):
    file_missing: bool = True
    file_forbidden: bool = False
    data_inconsistency: bool = False
    invalid_file_name: bool = False


class Copy(Settings):
    # Staging changes no result. Only loads of Synapse and Fabric warehouses use it.
    accepted = ("enableStaging", "stagingSettings", "executionLocation")
    source: Json
    sink: Json
    translator: Any = None
    incremental: Incremental | None = None
    parallel_copies: int | None = None
    data_integration_units: int | None = None
    cloud_data_movement_units: int | None = None
    enable_skip_incompatible_row: bool = False
    redirect_incompatible_row_settings: LogLocation | None = None
    skip_error_file: SkipErrorFile | None = None
    validate_data_consistency: bool = False
    log_settings: LogSettings | None = None
    log_storage_settings: LogStorageSettings | None = None
    preserve: list[Literal["Attributes"]] = []

    def __post_init__(self) -> None:
        self.enable_skip_incompatible_row |= self.continues_on_error

    @property
    def continues_on_error(self) -> bool:
        """Whether a Snowflake sink's copy options ask for bad rows to be skipped."""
        option = at(self.sink, "importSettings", "additionalCopyOptions", "ON_ERROR")
        return str(option).strip("' ").upper() == "CONTINUE"


class Lookup(Settings):
    dataset: Json
    source: Json = {}
    first_row_only: bool = True


class GetMetadata(Settings):
    dataset: Json
    field_list: list[MetadataField] = []
    store_settings: StoreReadSettings | None = None
    format_settings: Json = {}


class Delete(Settings):
    dataset: Json
    store_settings: StoreReadSettings | None = None
    recursive: bool = False
    max_concurrent_connections: int | None = None
    enable_logging: bool = False
    log_storage_settings: LogStorageSettings | None = None


class Validation(Settings):
    dataset: Json
    timeout: timedelta = timedelta(days=7)
    sleep: float = 10
    minimum_size: int = 0
    child_items: bool | None = None
    # For version 1's slices: the bytes in a file or below a folder, and the rows of a table.
    minimum_total_size: int = 0
    minimum_rows: int = 0
