"""Where a source or sink points: its dataset, or the one that its inline options describe."""

from typing import TYPE_CHECKING
from urllib.parse import quote, urlencode

import msgspec

from activities.call import Call
from shared.connections.resolver import Dataset, Service
from shared.dataflows import options as models
from shared.dataflows.graph import Flow, FlowStep, of_activity
from shared.dataflows.options import FILE_FORMATS, Inline, RestSink, RestSource
from shared.definitions.dataflows import ExecuteDataFlow, ExecuteWranglingDataflow
from shared.definitions.settings import Json
from shared.errors import CannotRunHere
from shared.expressions import lookup
from shared.stores.base import join
from shared.stores.connect import file_connector, lakehouse_tables, open_store
from shared.stores.local import LocalStore

if TYPE_CHECKING:
    from activities.endpoints.delta.table import Table

# The folder of stand-ins for Synapse lake databases.
WORKSPACE = "workspace"


def settings_of(call: Call) -> ExecuteDataFlow:
    return call.settings(ExecuteWranglingDataflow)  # which has the settings of both kinds of activity


def flow_of(call: Call) -> Flow:
    return of_activity(call.resolver.factory, msgspec.to_builtins(settings_of(call)))


class Locations:
    def __init__(self, call: Call, flow: Flow) -> None:
        self._call, self._flow = call, flow

    def dataset(self, step: FlowStep, options: Inline) -> Dataset:
        resolver = self._call.resolver
        if "dataset" in step.entry:
            dataset = resolver.dataset(self.reference(step, "dataset"))
        else:
            dataset = resolver.inline_dataset(step.name, *_inline(options), self._service(step))
        if isinstance(options, RestSource | RestSink) and options.query_parameters:
            properties = resolver.reveal(dataset.properties)
            url = properties.pop(lookup(properties, "relativeUrl"), None) or ""
            url += ("&" if "?" in url else "?") + urlencode(options.query_parameters, safe="{}$", quote_via=quote)
            return dataset._replace(properties=properties | {"relativeUrl": url})
        return dataset

    def table(self, step: FlowStep, options: Inline) -> "Table":
        from activities.endpoints.delta import table_of
        from activities.endpoints.delta.table import Table

        if isinstance(options, models.WorkspaceSource | models.WorkspaceSink):
            local = self._call.resolver.local
            if local is None:
                raise CannotRunHere(
                    f"'{step.key}' is a table of a Synapse lake database, which can be reached only under --local. "
                    "Point it at the table's files instead."
                )
            return Table(
                self._call, LocalStore(WORKSPACE, local / WORKSPACE), join(options.database, options.table_name)
            )
        if "dataset" in step.entry:
            return table_of(self._call, self.dataset(step, options))
        service = self._service(step)
        if options.table_name and file_connector(service).has_tables:
            return Table(self._call, lakehouse_tables(service), join(options.schema_name, options.table_name))
        return Table(self._call, open_store(service), join(_container(options), options.folder_path))

    def _service(self, step: FlowStep) -> Service:
        return self._call.resolver.service(self.reference(step, "linkedService"))

    def reference(self, step: FlowStep, kind: str) -> Json:
        """The step's reference, with the parameters from the activity or, inside a flowlet, from its caller."""
        reference: Json = step.entry[kind]
        given = (self._flow.instances[step.prefix].reference.get(f"{kind}Parameters") or {}).get(step.name) or {}
        given = given.get(kind, given) if kind == "linkedService" else given
        return reference | {"parameters": (reference.get("parameters") or {}) | given}


def copy_settings(options: models.DatasetSource | models.DatasetSink) -> Json:
    """The options as a Copy's `source` or `sink`."""
    if isinstance(options, RestSource | RestSink) and options.timeout:
        minutes, seconds = divmod(options.timeout, 60)
        return options.copy_settings | {"httpRequestTimeout": f"{minutes // 60}:{minutes % 60}:{seconds}"}
    return options.copy_settings


def _container(options: Inline) -> str:
    return options.container or options.file_system or options.bucket


def _inline(options: Inline) -> tuple[str, Json]:
    """The type and `typeProperties` of the dataset that inline options describe."""
    if isinstance(options, RestSource | RestSink):
        return "RestResource", {"relativeUrl": options.entity}
    if isinstance(options, models.DocumentSource | models.DocumentSink):
        return "CosmosDbSqlApiCollection", {"collectionName": options.container}
    if options.format in FILE_FORMATS:
        return FILE_FORMATS[options.format], _file_properties(options)
    if isinstance(options, models.TableSource) and options.format == "dynamicsformat":
        return "DynamicsEntity", {"entityName": options.entity}
    # The tables of all database engines share one model.
    return "AzureSqlTable", {"schema": options.schema_name, "table": options.table_name}


def _file_properties(options: Inline) -> Json:
    kind, codec = options.format, options.compression_codec or options.compression_type
    location = {"container": _container(options), "folderPath": options.folder_path, "fileName": options.file_name}
    properties: Json = {"location": location}
    if codec and kind in ("json", "xml", "excel"):
        properties["compression"] = {"type": codec, "level": options.compression_level}
    elif codec:
        properties["avroCompressionCodec" if kind == "avro" else "compressionCodec"] = codec
    if kind in ("delimited", "json", "xml"):
        properties["encodingName"] = options.encoding_name
    if kind in ("delimited", "xml", "excel"):
        properties["nullValue"] = options.null_value
    if kind == "delimited":
        properties |= {
            "columnDelimiter": options.column_delimiter,
            "rowDelimiter": options.row_delimiter,
            "quoteChar": options.quote_char,
            "escapeChar": options.escape_char,
            "firstRowAsHeader": options.column_names_as_header,
            "compressionLevel": options.compression_level,
        }
    if kind == "excel" and isinstance(options, models.FileSource):
        properties |= {
            "sheetName": options.sheet_name,
            "sheetIndex": options.sheet_index,
            "range": options.range,
            "firstRowAsHeader": options.first_row_as_header,
        }
    return properties
