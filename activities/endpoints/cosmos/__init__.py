"""Cosmos DB containers as sources and sinks. A stand-in, or an override to a database, has a table in their place."""

from activities.call import Call
from activities.endpoints import Batches, Sink, Source
from activities.endpoints.database import objects
from shared.connections.resolver import Dataset
from shared.databases import driver_needed
from shared.dataflows.options import DocumentSink, TableSink
from shared.definitions.cosmos import Account, CosmosSink, CosmosSource
from shared.definitions.settings import Json, read
from shared.errors import ActivityError


def source(call: Call, dataset: Dataset, written: Json) -> Source:
    if not dataset.service.is_real(Account):
        return objects.container_source(call, dataset, written)
    with driver_needed(dataset.service):
        from activities.endpoints.cosmos.reading import ContainerSource

    return ContainerSource(call, dataset, read(CosmosSource, call.resolver.reveal(written), "source"))


def sink(call: Call, dataset: Dataset, written: Json) -> Sink:
    settings = read(CosmosSink, call.resolver.reveal(written), "sink")
    if not dataset.service.is_real(Account):
        keys = {"upsertSettings": {"keys": ["id"]}} if settings.write_behavior == "upsert" else {}
        return objects.sink(call, dataset, keys | written)
    with driver_needed(dataset.service):
        from activities.endpoints.cosmos.writing import ContainerSink

    return ContainerSink(call, dataset, settings)


def legacy_sink(call: Call, dataset: Dataset, written: Json) -> Sink:
    """It nests a table's columns at their dots, unless told otherwise."""
    given = any(key.lower() == "nestingseparator" for key in written)
    return sink(call, dataset, written if given else written | {"nestingSeparator": "."})


def apply_changes(call: Call, dataset: Dataset, options: TableSink, batches: Batches) -> int:
    if not isinstance(options, DocumentSink):
        raise ActivityError("A sink in Cosmos DB needs format: 'document'.")
    with driver_needed(dataset.service):
        from activities.endpoints.cosmos.writing import ContainerSink

    return ContainerSink(call, dataset, CosmosSink(), options).write(batches).rows
