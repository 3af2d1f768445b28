"""Models of where a file dataset lies, and of how an activity reads or writes it."""

from datetime import datetime, timedelta
from typing import Any, Literal

from shared.definitions.endpoints import SinkSettings, SourceSettings
from shared.definitions.formats import LegacyDataset
from shared.definitions.pipeline import Reference
from shared.definitions.settings import Json, Settings

CopyBehavior = Literal["PreserveHierarchy", "FlattenHierarchy", "MergeFiles"]


class Location(Settings):
    """Serves every store: the linked service chooses the store, so that an override can change it."""

    accepted = ("type",)
    refused = {"version": "only the current version of an object can be read."}
    container: str = ""
    file_system: str = ""
    bucket_name: str = ""
    folder_path: str = ""
    file_name: str = ""
    relative_url: str = ""


class LogLocation(Settings):
    linked_service_name: Reference
    path: str = ""


class LegacyFileDataset(LegacyDataset):
    """Here `folderPath` starts with the container, and the path itself may hold wildcards."""

    accepted = ("useBinaryTransfer",)
    refused = {
        **Location.refused,
        "partitionedBy": "version 1 slices do not exist; build the path from a tumbling window trigger's times.",
    }
    folder_path: str = ""
    file_name: str = ""
    file_filter: str = ""
    bucket_name: str = ""
    key: str = ""
    prefix: str = ""
    modified_datetime_start: datetime | None = None
    modified_datetime_end: datetime | None = None
    relative_url: str = ""
    request_method: str = ""
    request_body: Any = None
    additional_headers: Any = None


class StoreReadSettings(Settings):
    # DistCp would have a Hadoop cluster copy the same files.
    accepted = ("type", "disableMetricsCollection", "distcpSettings")
    disable_chunking: bool = False
    recursive: bool | None = None
    wildcard_folder_path: str = ""
    wildcard_file_name: str = ""
    prefix: str = ""
    file_list_path: str = ""
    file_filter: str = ""
    modified_datetime_start: datetime | None = None
    modified_datetime_end: datetime | None = None
    enable_partition_discovery: bool = False
    partition_root_path: str = ""
    delete_files_after_completion: bool = False
    max_concurrent_connections: int | None = None
    use_binary_transfer: Literal[True] = True
    request_method: str = ""
    request_body: Any = None
    additional_headers: Any = None
    request_timeout: timedelta | None = None


class FileSourceSettings(SourceSettings):
    accepted = ("requestInterval", "distcpSettings")
    store_settings: StoreReadSettings | None = None
    format_settings: Json = {}
    # Legacy sources, such as BlobSource, have these in place of the two above.
    recursive: bool | None = None
    skip_header_line_count: int = 0
    treat_empty_as_null: bool | None = None
    http_request_timeout: timedelta | None = None
    # A RestSource may be pointed at a file on an HTTP server.
    request_method: str = ""
    request_body: Any = None
    additional_headers: Any = None


class MetadataItem(Settings):
    name: str
    value: str = ""


class StoreWriteSettings(Settings):
    accepted = ("type", "operationTimeout", "disableMetricsCollection")
    copy_behavior: CopyBehavior | None = None
    block_size_in_mb: float | None = None
    use_temp_file_rename: bool = True
    metadata: list[MetadataItem] = []
    max_concurrent_connections: int | None = None


class FileSinkSettings(SinkSettings):
    accepted = ("writeBatchSize", "writeBatchTimeout")
    store_settings: StoreWriteSettings | None = None
    format_settings: Json = {}
    # Legacy sinks, such as BlobSink.
    copy_behavior: CopyBehavior | None = None
    metadata: list[MetadataItem] = []
    blob_writer_add_header: bool = False
    blob_writer_overwrite_files: Literal[True] = True
