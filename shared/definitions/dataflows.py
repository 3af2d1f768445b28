"""Models of the data flow activities, and of Lakehouse tables as a dataset, a source and a sink."""

from typing import Literal

from msgspec import field

from shared.definitions.endpoints import SinkSettings, SourceSettings
from shared.definitions.settings import Json, Settings


class DataFlowReference(Settings):
    accepted = ("type",)
    reference_name: str
    parameters: Json = {}
    dataset_parameters: dict[str, Json] = {}
    linked_service_parameters: dict[str, Json] = {}


class CacheSinks(Settings):
    first_row_only: bool = True


class ExecuteDataFlow(Settings):
    # These only size and tune ADF's Spark cluster, but `integrationRuntime` may also name a self-hosted worker's.
    accepted = ("compute", "integrationRuntime", "staging", "traceLevel", "runConcurrently", "sourceStagingConcurrency")
    refused = {
        "continuationSettings": "checkpoints belong to change data capture, which is not supported.",
        "parameters": "a data flow's parameters go in dataflow.parameters.",
    }
    dataflow: DataFlowReference
    continue_on_error: bool = False
    cache_sinks: CacheSinks = field(default_factory=CacheSinks)


class ExecuteWranglingDataflow(ExecuteDataFlow):
    queries: list[Json] = []
    sinks: Json = {}


class LakehouseTable(Settings):
    table: str
    schema: str = ""


class LakehouseTableSource(SourceSettings):
    refused = {"sqlReaderQuery": "queries need the SQL endpoint; read it through a SQL linked service."}
    version_as_of: int | None = None
    timestamp_as_of: str = ""


class UpsertSettings(Settings):
    keys: list[str] = []
    key_columns: list[str] = []


class LakehouseTableSink(SinkSettings):
    accepted = ("applyVOrder", "writeBatchSize", "writeBatchTimeout")
    table_action_option: Literal["None", "Append", "Overwrite", "OverwriteSchema", "Upsert"] = "Append"
    upsert_settings: UpsertSettings = field(default_factory=UpsertSettings)
    key_columns: list[str] = []
    partition_option: Literal["None", "PartitionByKey"] = "None"
    partition_name_list: list[str] = []
