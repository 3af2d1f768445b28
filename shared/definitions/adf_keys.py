"""Tells a key that ADF ignores from a setting that ADF acts on and Headrace lacks.

`tests/definitions/test_stray_keys.py` compares this with Microsoft's schema. A model that is not named here is not
in that schema, so every key that it does not know is an error.
"""

# The models that know every key of the ADF types that they serve.
_COMPLETE = """
    Activity AppendVariable ArchiveReadSettings AvroDataset AvroWriteSettings BatchService BinaryDataset
    BlobEventRules BlobStorage Case CollectionDataset CompressionSettings CursorMethods Custom CustomEventRules
    DataFlowReference DatabricksJar DatabricksJob DatabricksNotebook DatabricksPython DatabricksService Declaration
    Delete DelimitedTextDataset DelimitedTextReadSettings DelimitedTextWriteSettings Dependency ExcelDataset
    ExecutePipeline Fail FileServer FileSourceSettings FileStorage Filter ForEach Ftp FunctionActivity
    FunctionService GetMetadata HDInsightMapReduce HDInsightSpark HDInsightStreaming HttpServer IfCondition
    JsonDataset JsonWriteSettings KeyVaultService Lakehouse LakehouseTable LakehouseTableSink LakehouseTableSource
    Location LogLevels LogLocation LogSettings LogStorageSettings MachineLearningPipeline MachineLearningService
    MetadataItem MongoSink MongoSource MonthlyOccurrence MySqlLogin NotebookParameter OdbcLogin OracleLogin
    OrcDataset ParquetDataset PartitionSettings Pipeline Policy PostgreSqlLogin ReadSettings Recurrence Reference
    ReferenceObjects RestResource RestService RestSink RestSource RetryPolicy S3 Schedule ScheduleRules Script
    ScriptBlock ScriptLog ScriptParameter Server SetVariable Sftp SkipErrorFile SnowflakeLogin SqlServerLogin
    SsisPackage SsisValue Storage StoredProcedure Switch SynapseNotebook SynapseService SynapseSparkJob TableDataset
    TableSink Target Trigger TumblingRules Until UpsertSettings Validation Wait WebActivity WebAuthentication
    WebHook WindowDependency WriteSettings XmlDataset XmlReadSettings _CopyCommand _Dataset _LinkedService _PolyBase
    _SnowflakeCommand
"""
# The others, each with the keys that it lacks, in lower case.
LACKING: dict[str, tuple[str, ...]] = dict.fromkeys(_COMPLETE.split(), ()) | {
    "Copy": ("preserverules",),
    "ExecuteDataFlow": ("queries", "sinks"),
    "FileSinkSettings": ("blobwriterdatetimeformat", "enableadlssinglefileparallel"),
    "HDInsightScript": ("variables",),
    "HDInsightService": ("credential",),
    "LegacyFileDataset": ("tablerootlocation",),
    "LegacyFormat": ("deserializer", "serializer"),
    "Lookup": ("treatdecimalasstring",),
    "StoreReadSettings": ("additionalcolumns", "listafter", "listbefore"),
    "StoreWriteSettings": ("expirydatetime",),
    "TableSource": ("querytimeout",),
    "_PackageLocation": ("typeproperties",),
    "_PowerQuery": ("continuationsettings", "continueonerror"),
}


def is_ignored_by_adf(model: type, key: str) -> bool:
    """For a key that the model does not know. A plug-in's model may share a name with one of these."""
    lacking = LACKING.get(model.__name__) if model.__module__.startswith(f"{__package__}.") else None
    return lacking is not None and key.lower() not in lacking
