"""A Databricks table is an ordinary one, except that a direct copy to or from delimited text has its own formats."""

from collections.abc import Callable

import pyarrow as pa

from activities.call import Call
from activities.endpoints import Batches, Skip, Written
from activities.endpoints.database.reading import DatabaseSource
from activities.endpoints.database.writing import DatabaseSink
from shared.connections.resolver import Dataset
from shared.definitions.databricks import DeltaLakeSink, DeltaLakeSource, TextFormats, dotnet_pattern
from shared.definitions.settings import Json, at, read
from shared.errors import ActivityError
from shared.formats.batches import closing_batches
from shared.mapping import Mapping


def _text_mapping(
    call: Call, other_side: list[Json], formats: TextFormats | None
) -> tuple[Mapping, Callable[[pa.DataType], bool]]:
    """The conversion by those formats, and a test for the types that it applies to. In a staged copy, none."""
    is_direct = other_side and str(at(call.properties, "enableStaging")).lower() != "true"
    if not (formats and is_direct and call.resolver.dataset(other_side[0]).entry.format == "DelimitedText"):
        formats = TextFormats()
    try:
        dates, times = dotnet_pattern(formats.date_format), dotnet_pattern(formats.timestamp_format)
    except ValueError as error:
        raise ActivityError(f"The dateFormat or timestampFormat cannot be used: {error}") from None
    settings = {"dateFormat": dates, "dateTimeFormat": times, "dateTimeOffsetFormat": times}
    return Mapping({"typeConversionSettings": settings | {"allowDataTruncation": True}}), lambda kind: bool(
        (dates and pa.types.is_date(kind)) or (times and pa.types.is_timestamp(kind))
    )


class TableSource(DatabaseSource):
    def __init__(self, call: Call, dataset: Dataset, written: Json) -> None:
        settings = read(DeltaLakeSource, call.resolver.reveal(written), "source")
        settings.partition_option = "None"
        super().__init__(call, dataset, settings)
        self._mapping, self._has_format = _text_mapping(call, call.outputs, settings.export_settings)

    def read(self, piece: Json, skip: Skip = None) -> Batches:
        batches = super().read(piece, skip)
        with closing_batches(batches):
            for batch in batches:
                texts = pa.schema((each.name, pa.string()) for each in batch.schema if self._has_format(each.type))
                yield from self._mapping.conform(iter([batch]), texts) if texts.names else [batch]


class TableSink(DatabaseSink):
    def __init__(self, call: Call, dataset: Dataset, written: Json) -> None:
        settings = read(DeltaLakeSink, call.resolver.reveal(written), "sink")
        if dataset.service.local:  # the real table would exist
            settings.table_option = "autoCreate"
        super().__init__(call, dataset, settings)
        self._mapping, self._has_format = _text_mapping(call, call.inputs, settings.import_settings)
        self._parsed = pa.schema([])

    def columns(self) -> pa.Schema | None:
        """Those that have a format stay text until `write`."""
        columns = super().columns()
        if columns is None:
            return None
        self._parsed = pa.schema(each for each in columns if self._has_format(each.type))
        return pa.schema(each.with_type(pa.string()) if self._has_format(each.type) else each for each in columns)

    def write(self, batches: Batches, skip: Skip = None) -> Written:
        return super().write(
            self._mapping.conform(batches, self._parsed, skip) if self._parsed.names else batches, skip
        )


source = TableSource
sink = TableSink
