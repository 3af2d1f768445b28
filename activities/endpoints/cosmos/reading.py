"""A container, or a query of one, as a source of JSON documents."""

from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from typing import Any

import msgspec
from azure.cosmos import ContainerProxy
from azure.cosmos.exceptions import CosmosHttpResponseError

from activities.call import Call
from activities.endpoints import Batches, Skip
from shared.connections.resolver import Dataset
from shared.cosmos.client import open_container
from shared.cosmos.documents import flattened, without_system_properties
from shared.definitions.cosmos import CosmosSource
from shared.definitions.databases.objects import ObjectDataset
from shared.definitions.settings import Json
from shared.errors import ActivityError
from shared.formats.documents import document_batch

_PAGE, _BATCH_BYTES = 1000, 4 << 20


def container_name(dataset: Dataset) -> str:
    if name := dataset.settings(ObjectDataset).table:
        return name
    raise ActivityError(f"Dataset '{dataset.name}' needs a collectionName.")


class ContainerSource:
    def __init__(self, call: Call, dataset: Dataset, settings: CosmosSource) -> None:
        self._call, self._service, self._settings = call, dataset.service, settings
        self._name = container_name(dataset)
        self._query = (settings.query or settings.sql_reader_query).strip()
        self._limit: int | None = None

    def pieces(self) -> list[Json]:
        return [{}]

    def table_name(self) -> str | None:
        return None if self._query else self._name

    def limit(self, rows: int) -> None:
        self._limit = rows

    def read(self, piece: Json, skip: Skip = None) -> Batches:
        with open_container(self._service, self._name, self._settings.preferred_regions) as (_, container):
            texts: list[bytes] = []
            held = count = 0
            for result in self._results(container):
                texts.append(msgspec.json.encode(self._document(result)))
                held, count = held + len(texts[-1]), count + 1
                if held > _BATCH_BYTES or count == self._limit:
                    yield document_batch(texts)
                    texts, held = [], 0
            if texts or not count:
                yield document_batch(texts)

    def _results(self, container: ContainerProxy) -> Iterator[Any]:
        size = self._limit or self._settings.page_size
        query = partial(
            container.query_items,
            self._query or "SELECT * FROM c",
            enable_cross_partition_query=True,
            max_item_count=size if size > 0 else _PAGE,
        )
        results = query()
        try:
            first = list(islice(results, 1))
        except CosmosHttpResponseError as error:
            # The SDK cannot merge groups or named aggregates. A container with one physical partition needs no merging.
            if error.status_code != 400 or len(ranges := list(container.read_feed_ranges())) != 1:
                raise
            first, results = [], query(feed_range=ranges[0])
        return chain(first, results)

    def _document(self, result: Any) -> Json:
        if not isinstance(result, dict):  # from SELECT VALUE; Cosmos DB gives an unnamed column this name
            return {"$1": result}
        if not self._settings.system_columns:
            result = without_system_properties(result)
        return flattened(result, separator) if (separator := self._settings.nesting_separator) else result
