"""Readies a Copy: a source with the columns that its sink takes, and a sink table with those that its source gives."""

from contextlib import suppress
from itertools import islice
from typing import cast

from activities.call import Call
from activities.endpoints import open_source
from activities.endpoints.database.session import place_of
from headrace.trying.columns import additional_names, declare, of_schema, of_translator
from headrace.trying.shapes import Shape
from headrace.trying.sources import Sources
from shared.connections.resolver import Dataset
from shared.databases.classify import is_query
from shared.databases.model import Column, Table
from shared.definitions.databases.tables import TableSink
from shared.definitions.settings import Json, at, read
from shared.errors import HeadraceError
from shared.expressions import lookup, to_text
from shared.formats.batches import closing_batches
from shared.formats.documents import as_columns
from shared.formats.types import interim_name


def ready_copy(call: Call, sources: Sources) -> str:
    """Returns the sink's procedure if nothing defines it, and the Copy cannot run."""
    source, sink = call.resolver.dataset(call.inputs[0]), call.resolver.dataset(call.outputs[0])
    settings: Json = at(call.properties, "source") or {}
    load = (
        read(cast(type[TableSink], sink.entry.sink_model), at(call.properties, "sink") or {}, "sink")
        if sink.entry.kind == "database"
        else None
    )
    taken = _columns_of_sink(sink, load, sources)
    mapped = of_translator(at(call.properties, "translator"), taken)
    wanted = mapped[0] if mapped else Shape()
    own = of_schema(source.schema).whole().fields
    for key, field in taken.fields.items() if not mapped else ():
        if key in own or not own:
            wanted.field(field.name).becomes(field)
    for name in load.upsert_settings.keys if load and load.upsert_settings and not mapped else ():
        wanted.field(name)
    if column := at(call.properties, "incremental", "column") or at(settings, "incremental", "column"):
        wanted.field(to_text(column))
    for name in additional_names(settings):
        wanted.fields.pop(name, None)
    sources.provide(call, source, settings, wanted)
    if load is None:
        return ""
    service, table = place_of(sink)
    if procedure := load.sql_writer_stored_procedure_name:
        return "" if sources.tables.has_procedure(service, Table.parse(procedure)) else procedure
    if table and (
        load.table_option != "autoCreate" or load.pre_copy_script or sources.tables.is_made_up(service, table)
    ):
        given = mapped[1] if mapped else _columns_of_source(call, source, settings, wanted)
        sources.tables.provide(service, table, Shape().becomes(of_schema(sink.schema)).becomes(given), 0)
    if missing := sources.tables.for_sql(service, load.pre_copy_script, rows=0):
        sources.stubbed.update(dict.fromkeys(map(str, missing)))
        written = at(call.properties, "sink")
        del written[lookup(written, "preCopyScript")]
    return ""


def _columns_of_sink(sink: Dataset, load: TableSink | None, sources: Sources) -> Shape:
    if load is None:
        return of_schema(sink.schema if sink.entry.is_legacy else None, is_stored=False)
    (service, table), shape = place_of(sink), Shape()
    database = sources.tables.database(service)
    if load.sql_writer_table_type:
        with suppress(HeadraceError):
            return _described(database.type_columns(Table.parse(load.sql_writer_table_type)), shape)
    columns = table and database.columns(database.locate(table))
    return _described(columns, shape) if columns else of_schema(sink.schema, is_stored=False)


def _described(columns: list[Column], shape: Shape) -> Shape:
    for column in columns:
        if not (column.identity or column.read_only):
            declare(shape.field(column.name), column.native or str(column.type), is_stored=False)
    return shape


def _columns_of_source(call: Call, source: Dataset, settings: Json, wanted: Shape) -> Shape:
    """From its first rows, unless reading them could have effects."""
    shape, query = Shape(), to_text(at(settings, "sqlReaderQuery") or at(settings, "query"))
    engine = getattr(source.service.entry, "engine", "")
    source = call.resolver.dataset(call.inputs[0])
    is_replaced = source.name in getattr(call.resolver, "made_up", ())
    if is_replaced or not (
        at(settings, "sqlReaderStoredProcedureName") or (engine and query and not is_query(query, engine))
    ):
        with suppress(HeadraceError), closing_batches(batches := open_source(call, source, settings).read({})):
            for field in next(as_columns(islice(batches, 1))).schema:
                if field.name:  # the Copy will say that a column needs one
                    declare(shape.field(field.name), interim_name(field))
    for each in at(settings, "additionalColumns") or []:
        shape.field(to_text(at(each, "name")))
    return shape if shape.fields else wanted
