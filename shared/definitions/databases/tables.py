"""Table datasets, sources and sinks. Every engine shares them, since overrides may change a linked service's type."""

from datetime import timedelta
from typing import Any, ClassVar, Literal

from shared.definitions.endpoints import SinkSettings, SourceSettings
from shared.definitions.inspection import Inspection
from shared.definitions.settings import Json, Settings, at

ParameterType = Literal[
    "String", "Boolean", "Byte", "Int", "Int16", "Int32", "Int64", "Decimal", "Double", "Single",
    "Guid", "Date", "DateTime", "DateTimeOffset", "Timespan", "Byte[]",
]  # fmt: skip


class ProcedureParameter(Settings):
    value: Any = None
    type: ParameterType | None = None


class TableDataset(Settings):
    schema: str = ""
    table: str = ""
    table_name: str = ""
    database: str = ""


class PartitionSettings(Settings):
    partition_column_name: str = ""
    partition_lower_bound: str = ""
    partition_upper_bound: str = ""
    partition_names: list[str] | str = ""


class _SnowflakeCopyOptions(Settings, rename="upper"):
    # These concern the staged files or the command's report, and rows travel without either.
    accepted = (
        "MAX_FILE_SIZE", "OVERWRITE", "SINGLE", "PURGE", "FORCE", "LOAD_UNCERTAIN_FILES", "RETURN_FAILED_ONLY",
        "INCLUDE_QUERY_ID", "DETAILED_OUTPUT",
    )  # fmt: skip
    on_error: str = ""  # see `Copy.continues_on_error`
    # Only the values that say what a load does anyway.
    truncatecolumns: Literal["false"] = "false"
    enforce_length: Literal["true"] = "true"
    match_by_column_name: Literal["CASE_INSENSITIVE"] = "CASE_INSENSITIVE"


class _SnowflakeFormatOptions(Settings, rename="upper"):
    # These values keep NULL and empty text apart, as a direct read or write does.
    null_if: Literal["()"] = "()"
    empty_field_as_null: Literal["false"] = "false"
    escape_unenclosed_field: Literal["NONE"] = "NONE"


class _SnowflakeCommand(Settings):
    accepted = ("type", "storageIntegration")
    additional_copy_options: _SnowflakeCopyOptions | None = None
    additional_format_options: _SnowflakeFormatOptions | None = None


class TableSource(SourceSettings):
    accepted: ClassVar[tuple[str, ...]] = ("produceAdditionalTypes", "redshiftUnloadSettings")
    sql_reader_query: str = ""
    oracle_reader_query: str = ""
    query: str = ""
    sql_reader_stored_procedure_name: str = ""
    stored_procedure_parameters: dict[str, ProcedureParameter] = {}
    query_timeout: timedelta = timedelta(hours=2)
    isolation_level: Literal[
        "Unspecified", "ReadCommitted", "ReadUncommitted", "RepeatableRead", "Serializable", "Snapshot"
    ] = "Unspecified"
    partition_option: Literal["None", "DynamicRange", "PhysicalPartitionsOfTable", "Hash", "DataSlice"] = "None"
    partition_settings: PartitionSettings | None = None
    convert_decimal_to_integer: Literal["false"] = "false"
    number_precision: int | None = None
    number_scale: int | None = None
    export_settings: _SnowflakeCommand | None = None


class UpsertSettings(Settings):
    accepted = ("useTempDB", "interimSchemaName")
    keys: list[str] = []


class _PolyBase(Settings):
    accepted = ("rejectType", "rejectValue", "rejectSampleValue")
    use_type_default: bool = False


class _CopyCommand(Settings):
    refused = {
        "defaultValues": "default values are not supported; give the columns defaults and leave them unmapped.",
        "additionalOptions": "COPY options are not supported, since rows load by the ordinary bulk path.",
    }


class TableSink(SinkSettings):
    accepted: ClassVar[tuple[str, ...]] = ("allowCopyCommand",)
    allow_poly_base: bool = False
    pre_copy_script: str = ""
    table_option: Literal["none", "autoCreate"] = "none"
    write_behavior: Literal["insert", "upsert", "storedProcedure"] = "insert"
    write_method: Literal["BulkInsert", "CopyCommand", "Upsert"] = "BulkInsert"
    upsert_settings: UpsertSettings | None = None
    write_batch_size: int | None = None
    write_batch_timeout: timedelta | None = None
    sql_writer_use_table_lock: bool = False
    sql_writer_stored_procedure_name: str = ""
    sql_writer_table_type: str = ""
    stored_procedure_table_type_parameter_name: str = ""
    stored_procedure_parameters: dict[str, ProcedureParameter] = {}
    poly_base_settings: _PolyBase | None = None
    copy_command_settings: _CopyCommand | None = None
    import_settings: _SnowflakeCommand | None = None

    @staticmethod
    def inspect(inspection: Inspection, path: str, written: Json) -> None:
        """Warns of the limits on bad rows that have no effect, since rows load without PolyBase or staged files."""
        if "SKIP_FILE" in str(at(written, "importSettings", "additionalCopyOptions", "ON_ERROR")).upper():
            inspection.warning(
                f"{path}.importSettings.additionalCopyOptions.ON_ERROR",
                "No file is skipped: one bad row fails the load. To skip bad rows, use CONTINUE.",
            )
        poly_base = at(written, "polyBaseSettings")
        if str(at(written, "allowPolyBase")).lower() in ("none", "false") or not isinstance(poly_base, dict):
            return
        if str(at(poly_base, "rejectValue")).lower() not in ("none", "", "0", "0.0"):
            inspection.warning(
                f"{path}.polyBaseSettings.rejectValue",
                "Rows load by the ordinary bulk path, so one bad row fails the load. "
                "To skip bad rows, set enableSkipIncompatibleRow.",
            )
