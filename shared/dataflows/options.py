"""Models of the `name: value` options of each transformation. `validate` and the run share them."""

from typing import Any, Literal, NamedTuple

from msgspec import field

from shared.definitions.settings import Json, Settings

Off = Literal["false"]  # an option that is implemented only when it is switched off
ERROR_LOG_SERVICE = "rejectedDataLinkedService"  # the key of a sink's entry that says where its logs go


class Mapped(Settings):
    skip_duplicate_map_inputs: bool = False
    skip_duplicate_map_outputs: bool = False


class Join(Settings):
    accepted = ("broadcast", "ignoreSpaces")  # ignoreSpaces matters only to fuzzy matching
    join_type: Literal["inner", "left", "right", "outer", "cross", "left_outer", "right_outer"] = "inner"
    match_type: Literal["exact"] = "exact"


class Lookup(Settings):
    accepted = ("broadcast",)
    multiple: bool = True
    pickup: Literal["any", "first", "last"] = "any"


class Exists(Settings):
    accepted = ("broadcast",)
    negate: bool = False


class Union(Settings):
    by_name: bool = True


class Split(Settings):
    disjoint: bool = False


class Sort(Settings):
    accepted = ("partitionLevel",)  # a stream is one partition
    case_insensitive: bool = False


class Rank(Sort):
    dense: bool = False


class KeyGenerate(Settings):
    start_at: int = 1
    step_value: int = 1


class Window(Settings):
    accepted = ("partitionLevel", "rangeSpecified")  # rangeSpecified only says that there are offsets
    case_insensitive: bool = False
    start_row_offset: int | None = None
    end_row_offset: int | None = None
    start_range: int | None = None
    end_range: int | None = None


class Pivot(Settings):
    column_naming: str = "$N$V"
    lateral: bool = True


class Unpivot(Settings):
    accepted = ("lateral",)  # it only arranges several value columns
    ignore_null_pivots: bool = False
    pivot_values: list[str] = []


class Cast(Settings):
    errors: bool = False


class Assert(Settings):
    abort: bool = False


class Delimiters(Settings):
    column_delimiter: str = ","
    row_delimiter: str = ""
    quote_char: str = '"'
    escape_char: str = "\\"
    null_value: str = ""
    column_names_as_header: bool = False


class Parse(Delimiters):
    accepted = ("documentForm", "singleDocument")
    format: Literal["json", "delimited", "xml"] = "json"
    namespaces: bool = True


class Stringify(Delimiters):
    format: Literal["json", "delimited"] = "json"


class Input(Settings):
    accepted = ("order",)
    allow_schema_drift: bool = True


class Compose(Settings):
    accepted = ("composition",)


class Inline(Settings):
    """Where an inline dataset is and what its files are like. A source or sink with a dataset repeats some of it."""

    store: str = ""
    database_type: str = ""
    format: str = ""
    container: str = ""
    file_system: str = ""
    bucket: str = ""
    folder_path: str = ""
    file_name: str = ""
    database: str = ""
    schema_name: str = ""
    table_name: str = ""
    compression_codec: str = ""
    compression_type: str = ""
    compression_level: str = ""
    encoding_name: str = ""
    column_delimiter: str | None = None
    row_delimiter: str | None = None
    quote_char: str | None = None
    escape_char: str | None = None
    null_value: str | None = None
    column_names_as_header: bool = False


class Source(Inline):
    allow_schema_drift: bool = False
    validate_schema: bool = False
    infer_drifted_column_types: bool = False
    limit: int | None = None
    date_formats: list[str] = []
    timestamp_formats: list[str] = []
    preferred_integral_type: Literal["short", "integer", "long"] = "short"
    preferred_fractional_type: Literal["float", "double"] = "double"
    ignore_no_files_found: bool = False
    enable_cdc: Off = "false"
    enable_native_cdc: Off = "false"


class Sink(Inline):
    skip_duplicate_map_inputs: bool = False
    skip_duplicate_map_outputs: bool = False
    allow_schema_drift: bool | None = None
    validate_schema: bool = False
    save_order: int = 0
    error_handling_option: Literal["stopOnFirstError"] = "stopOnFirstError"
    ignore_assert_failed_rows: bool = False
    output_assert_failed_rows: bool = False
    assert_container: str = field(default="", name="assertFailure_container")
    assert_file_system: str = field(default="", name="assertFailure_fileSystem")
    assert_folder: str = field(default="", name="assertFailure_folderPath")
    # Rows are rejected only by a database, under `errorHandlingOption: 'allErrors'`.
    report_success_on_error: bool = False
    output_rejected_data: bool = False
    rejected_container: str = field(default="", name="rejectedData_container")
    rejected_file_system: str = field(default="", name="rejectedData_fileSystem")
    rejected_folder: str = field(default="", name="rejectedData_folderPath")


class KeyedSink(Sink):
    insertable: bool = True
    updateable: bool = False
    deletable: bool = False
    upsertable: bool = False
    keys: list[str] = []
    skip_key_writes: bool = False
    truncate: bool = False


class CacheSink(Sink):
    keys: list[str] = []
    output: bool = False


FILE_FORMATS = {
    "delimited": "DelimitedText",
    "parquet": "Parquet",
    "json": "Json",
    "avro": "Avro",
    "orc": "Orc",
    "excel": "Excel",
    "xml": "Xml",
}


class FileSource(Source):
    # Line breaks within quotes and the layout of JSON are recognised without being told.
    accepted = ("multiLineRow", "documentForm", "singleDocument", "maxColumns", "useSchema")
    wildcard_paths: list[str] = []
    file_list: bool = False
    row_url_column: str = ""
    partition_root_path: str = ""
    modified_after: str = ""
    modified_before: str = ""
    purge_files: bool = False
    move_files: list[str] = []
    skip_lines: int = 0
    sheet_name: str = ""
    sheet_index: int | None = None
    range: str = ""
    first_row_as_header: bool = False
    namespaces: bool = True
    validation_mode: Literal["none"] = "none"


class FileSink(Sink):
    accepted = ("umask",)  # stores are written without access control lists
    refused = dict.fromkeys(("preCommands", "postCommands"), "file system commands are not supported.")
    truncate: bool = False
    save_mode: Literal["append", "overwrite"] = "append"
    partition_file_names: list[str] = []
    file_pattern: str = ""
    row_url_column: str = ""
    row_folder_url_column: str = ""
    quote_all: bool = False
    date_format: list[str] | str = ""
    timestamp_format: list[str] | str = ""
    boolean_format: list[str] = []


class TableSource(Source):
    accepted = ("batchSize", "staged", "partitionColumn", "baseUrl")
    format: Literal["table", "query", "procedure", "dynamicsformat"] = "table"
    entity: str = ""  # an inline Dynamics dataset's table
    query: str = ""
    procedure_name: str = ""
    inputs: dict[str, Any] = {}
    result_set: Literal["true"] = "true"
    isolation_level: Literal["NONE", "READ_UNCOMMITTED", "READ_COMMITTED", "REPEATABLE_READ", "SERIALIZABLE"] = "NONE"


class TableSink(KeyedSink):
    accepted = (
        *("batchSize", "staged", "stageInsert", "allowCopyCommand", "stagingSchemaName", "transactionCommit"),
        "quoteAll",  # real table sinks have it, though it means nothing there
    )
    format: Literal["table"] = "table"
    error_handling_option: Literal["stopOnFirstError", "allErrors"] = "stopOnFirstError"  # type: ignore[assignment]
    recreate: bool = False
    pre_sqls: list[str] = field(default=[], name="preSQLs")
    post_sqls: list[str] = field(default=[], name="postSQLs")


class DocumentSource(TableSource):
    """Of Cosmos DB for NoSQL."""

    accepted = ("throughput", "changeFeedStartFromTheBeginning", "captureIntermediateUpdates", "captureUserDeletes")
    format: Literal["document", "documentQuery"] = "document"  # type: ignore[assignment]
    system_columns: bool = False
    page_size: int = -1
    preferred_regions: list[str] = []
    store_type: Literal["oltp"] = "oltp"
    enable_change_feed: Off = "false"


# The connectors that only data flows have. Their scripts say `format: 'rest'`.
SAAS_STORES = (
    "appfigures", "asana", "dataworld", "googlesheets", "quickbase", "smartsheet", "teamdesk", "twilio", "zendesk",
)  # fmt: skip


class SaasSource(TableSource):
    """Of one of the SAAS_STORES. It reads a table of the stand-in, named for what the options choose."""

    accepted = ("workspaceId", "owner")  # type: ignore[assignment]
    format: Literal["rest"] = "rest"  # type: ignore[assignment]
    entity_id: str = ""
    entity_type: str = ""
    dataset_id: str = ""
    table_id: str = ""
    table: str = ""
    view: str = ""
    report: str = ""
    spread_sheet_id: str = ""
    sheet_name: str = ""
    start_cell: str = ""
    end_cell: str = ""
    resource: str = ""
    sender: str = field(default="", name="from")
    to: str = ""

    def __post_init__(self) -> None:
        """Puts the name in `schemaName` and `tableName`."""
        cells = f"!{self.start_cell}:{self.end_cell}" * bool(self.start_cell or self.end_cell)
        numbers = f" from {self.sender}" * bool(self.sender) + f" to {self.to}" * bool(self.to)
        widest_first = (
            self.entity_type, self.entity_id, self.entity, self.dataset_id, self.table_id, self.table,
            self.view or self.report, self.spread_sheet_id, self.sheet_name + cells, self.resource + numbers,
        )  # fmt: skip
        *_, self.schema_name, self.table_name = "", "", *filter(None, widest_first)


class DocumentSink(TableSink):
    accepted = ("totalWriteThroughputBudget",)  # type: ignore[assignment]  # writing slows down when it is throttled
    format: Literal["document"] = "document"  # type: ignore[assignment]
    keys: list[str] = field(default_factory=lambda: ["id"])
    partition_key: list[str] = []
    throughput: int = 0  # of a container that is created


class DeltaSource(Source):
    version_as_of: int | None = None
    timestamp_as_of: str = ""


class DeltaSink(KeyedSink):
    accepted = ("autoCompact", "optimizedWrite", "umask")
    refused = FileSink.refused
    overwrite: bool = False
    merge_schema: bool = False
    vacuum: int = 0


class WorkspaceSource(Source):
    accepted = ("manifestType", "isolationLevel", "staged")
    format: Literal["table"] = "table"


class WorkspaceSink(KeyedSink):
    accepted = ("manifestType",)
    format: Literal["table"] = "table"
    recreate: bool = False


class DatasetSource(Source):
    """Of a dataset type that has no data flow options of its own, such as MongoDB's or a plug-in's."""

    refused = dict.fromkeys(("additionalColumns", "incremental"), "only Copy has this setting.")
    copy_settings: Json = {}  # the script's other options, which are those of a Copy's `source`


class DatasetSink(Sink):
    insertable: Literal["true"] = "true"
    updateable: Off = "false"
    deletable: Off = "false"
    upsertable: Off = "false"
    copy_settings: Json = {}  # the script's other options, which are those of a Copy's `sink`


class JsonFormat(Settings):
    accepted = ("documentForm", "singleDocument")
    type: Literal["json"] = "json"


class RestSource(DatasetSource):
    entity: str = ""  # an inline dataset's relative URL
    query_parameters: dict[str, str] = {}
    timeout: int | None = None  # in seconds
    request_format: JsonFormat | None = None
    response_format: JsonFormat | None = None


class RestSink(DatasetSink):
    # Rows with these marks are refused.
    accepted = ("updateHttpMethod", "upsertHttpMethod", "deleteHttpMethod")
    entity: str = ""
    query_parameters: dict[str, str] = {}
    timeout: int | None = None
    request_format: JsonFormat | None = None


# The options of a REST source or sink that Copy has under another name.
REST_NAMES = {
    "httpMethod": "requestMethod",
    "insertHttpMethod": "requestMethod",
    "headers": "additionalHeaders",
    "body": "requestBody",
    "batchSize": "writeBatchSize",
}


def with_copy_settings(model: type[Settings], written: Json) -> Json:
    """The options, with those that the model does not know moved to `copySettings`, if it has that."""
    if not issubclass(model, DatasetSource | DatasetSink):
        return written
    known = {name.lower() for name in (*model.__struct_encode_fields__, *model.accepted, *model.refused)}
    names = REST_NAMES if model in (RestSource, RestSink) else {}
    own = {name: value for name, value in written.items() if name.lower() in known - {"copysettings"}}
    return own | {"copySettings": {names.get(name, name): written[name] for name in written if name not in own}}


# The models of a source and of a sink, by where their rows are.
OPTION_MODELS: dict[str, tuple[type[Settings], type[Settings]]] = {
    "files": (FileSource, FileSink),
    "database": (TableSource, TableSink),
    "documents": (DocumentSource, DocumentSink),
    "saas": (SaasSource, Settings),
    "delta": (DeltaSource, DeltaSink),
    "workspace": (WorkspaceSource, WorkspaceSink),
    "rest": (RestSource, RestSink),
    "other": (DatasetSource, DatasetSink),
    "cache": (Settings, CacheSink),
}


class Signature(NamedTuple):
    """The arguments and the number of incoming streams that a transformation takes."""

    options: type[Settings] = Settings
    clauses: str = ""  # the names of what it takes as `name(...)`, besides `partitionBy`
    takes: Literal["nothing", "conditions", "assignments"] = "nothing"
    inputs: tuple[int, int] = (1, 1)


MARKS = ("insertIf", "updateIf", "deleteIf", "upsertIf")
ASSERTIONS = ("expectTrue", "expectUnique", "expectExists")
SIGNATURES = {
    "source": Signature(clauses="output", inputs=(0, 0)),
    "sink": Signature(clauses="input mapColumn"),
    "select": Signature(Mapped, "mapColumn"),
    "derive": Signature(takes="assignments"),
    "filter": Signature(takes="conditions"),
    "split": Signature(Split, "", "conditions"),
    "alterRow": Signature(clauses=" ".join(MARKS)),
    "assert": Signature(Assert, " ".join(ASSERTIONS), inputs=(1, 2)),
    "cast": Signature(Cast, "output"),
    "parse": Signature(Parse, "", "assignments"),
    "stringify": Signature(Stringify, "", "assignments"),
    "foldDown": Signature(Mapped, "unroll unrollMultiple mapColumn"),
    "keyGenerate": Signature(KeyGenerate, "output"),
    "sort": Signature(Sort, "asc desc"),
    "rank": Signature(Rank, "asc desc output"),
    "window": Signature(Window, "over asc desc", "assignments"),
    "aggregate": Signature(clauses="groupBy", takes="assignments"),
    "pivot": Signature(Pivot, "groupBy pivotBy", "assignments"),
    "unpivot": Signature(Unpivot, "output ungroupBy"),
    "join": Signature(Join, "", "conditions", (2, 2)),
    "lookup": Signature(Lookup, "asc desc", "conditions", (2, 2)),
    "exists": Signature(Exists, "", "conditions", (2, 2)),
    "union": Signature(Union, inputs=(1, 2000)),
    "input": Signature(Input, "output"),
    "output": Signature(Mapped, "mapColumn"),
    "compose": Signature(Compose, "output input", inputs=(0, 2000)),
}
