"""A container as a sink. Only documents with one partition key can share a request, and nothing can be undone.

So every document is read and checked before the first is written, and has an id that a retry gives it again.
"""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import chain
from typing import Any, NamedTuple
from uuid import UUID

import msgspec
from azure.cosmos import ContainerProxy, DatabaseProxy, PartitionKey
from azure.cosmos.exceptions import CosmosBatchOperationError, CosmosHttpResponseError, CosmosResourceNotFoundError
from azure.cosmos.partition_key import NonePartitionKeyValue, NullPartitionKeyValue

from activities.call import Call
from activities.endpoints import Batches, Skip, Written
from activities.endpoints.cosmos.reading import container_name
from activities.endpoints.truncation import allows_truncation
from shared.connections.resolver import Dataset
from shared.cosmos.client import open_container, reason_of
from shared.cosmos.documents import Document, at_path, digest, for_container, without_system_properties
from shared.counts import Counts
from shared.dataflows.options import DocumentSink
from shared.dataflows.plan import DELETE, INSERT, OPERATION, UPDATE, UPSERT
from shared.definitions.cosmos import CosmosSink
from shared.errors import ActivityError
from shared.formats.batches import closing_batches, in_parallel
from shared.formats.documents import document_texts, is_documents
from shared.formats.json.nesting import nested
from shared.spool import Spool

_PAGE_ROWS, _PAGE_BYTES = 10_000, 4 << 20
# Cosmos DB takes 100 operations in a batch, and gives it 5 seconds.
_BATCH_ROWS, _BATCH_BYTES = 100, 256 << 10
_CONNECTIONS = 8
_BEGUN = "cosmos begun"
_OF_ONE_DOCUMENT = (400, 409, 413)


class _Change(NamedTuple):
    operation: int
    document: Document
    partition: bytes  # its partition key, as JSON
    size: int = 1

    @property
    def key(self) -> bytes:
        return self.partition + str(self.document["id"]).encode()

    def in_batch(self) -> tuple[str, tuple[Any, ...]]:
        if self.operation == DELETE:
            return "delete", (self.document["id"],)
        if self.operation == UPDATE:
            return "replace", (self.document["id"], self.document)
        return "create" if self.operation == INSERT else "upsert", (self.document,)


def _requests(page: list[_Change]) -> Iterator[list[_Change]]:
    """The changes that can share a transactional batch."""
    by_partition: dict[bytes, list[_Change]] = {}
    for change in page:
        by_partition.setdefault(change.partition, []).append(change)
    for changes in by_partition.values():
        step = min(max(_BATCH_BYTES // max(change.size for change in changes), 1), _BATCH_ROWS)
        yield from (changes[start : start + step] for start in range(0, len(changes), step))


class ContainerSink:
    takes = "documents"

    def __init__(self, call: Call, dataset: Dataset, settings: CosmosSink, flow: DocumentSink | None = None) -> None:
        self._call, self._service, self._settings, self._flow = call, dataset.service, settings, flow
        self._name = container_name(dataset)
        self._truncates = bool(flow) or allows_truncation(call)
        self._paths: list[str] = []
        self._rows = self._bytes = 0
        self._without_id = 0  # a sum over the documents that were given an id, whatever their order
        self._is_repeat = False

    def write(self, batches: Batches, skip: Skip = None) -> Written:
        with closing_batches(batches), closing(Spool[list[_Change]]()) as pages:
            with open_container(self._service, self._name, []) as (_, container):
                self._paths, exists = self._partition_paths(container)
            for page in self._pages(batches, skip):
                pages.add(page)
            self._begin()
            with open_container(self._service, self._name, []) as (database, container):
                if not exists:
                    self._create(database)
                elif self._flow and (self._flow.recreate or self._flow.truncate):
                    self._empty(container)
                for page in pages:
                    self._apply_all(container, page, skip)
        return Written(self._rows, self._bytes)

    def _partition_paths(self, container: ContainerProxy) -> tuple[list[str], bool]:
        """And whether the container exists."""
        wanted = self._flow.partition_key if self._flow and self._flow.recreate else []
        try:
            paths = container.read().get("partitionKey", {}).get("paths", [])
        except CosmosResourceNotFoundError:
            if not wanted:
                raise
            return wanted, False
        if wanted and wanted != paths:
            raise ActivityError(f"Container '{self._name}' has the partition key {paths}. Delete it to get {wanted}.")
        return paths, True

    def _pages(self, batches: Batches, skip: Skip) -> Iterator[list[_Change]]:
        """A page has each key once, so that its documents can be written in any order."""
        default = UPSERT if self._settings.write_behavior == "upsert" else INSERT
        page: dict[bytes, _Change] = {}
        number = size = 0
        with closing(Counts()) as counts:
            for batch in batches:
                has_marks = OPERATION in batch.schema.names
                marks = batch[OPERATION].to_pylist() if has_marks else [default] * len(batch)
                texts = document_texts(
                    batch.drop_columns([OPERATION]) if has_marks else batch, "Z" if self._flow else ""
                )
                separator = "" if is_documents(batch) else self._settings.nesting_separator
                for operation, text in zip(marks, texts.to_pylist(), strict=True):
                    number += 1
                    try:
                        change = self._change(operation, text, separator, counts)
                    except ValueError as error:
                        if skip is None:
                            problem = f"Row {number} cannot go in container '{self._name}': {error}"
                            raise ActivityError(f"{problem}. Nothing was written.") from None
                        skip(text, str(error))
                        continue
                    if change.key in page or len(page) == _PAGE_ROWS or size > _PAGE_BYTES:
                        yield list(page.values())
                        page, size = {}, 0
                    page[change.key] = change
                    size += len(text)
                    self._bytes += len(text)
        yield list(page.values())

    def _change(self, operation: int, text: str, separator: str, counts: Counts) -> _Change:
        document = nested(for_container(text, self._truncates), separator, _clash)
        if document.get("id") is None:
            if operation in (UPDATE, DELETE):
                raise ValueError("it has no id")
            content = digest(document).hex()
            self._without_id += int(content, 16)
            document["id"] = str(UUID(bytes=digest([self._call.operation_id, content, counts.add(content.encode())])))
        partition = self._key_values(document)
        if any(value and isinstance(value, dict | list) for value in partition):
            raise ValueError("its partition key is an object or an array")
        change = _Change(operation, document, msgspec.json.encode(partition), len(text))
        if operation == INSERT and counts.add(change.key) > 1:
            raise ValueError(f"an earlier row has its id, {document['id']}. To replace documents, upsert them")
        return change

    def _begin(self) -> None:
        mark, earlier = b"%x" % self._without_id, self._call.recall(_BEGUN, across_attempts=True)
        empties = self._flow and (self._flow.recreate or self._flow.truncate)
        if earlier and earlier[0] not in (mark, b"0") and not empties:
            raise ActivityError(
                f"An earlier try began to write rows without an id to container '{self._name}', and the source's rows "
                "have changed since. Nothing more was written. Remove its documents and start a new run, or map an id."
            )
        self._is_repeat = bool(earlier)
        self._call.confirm()
        self._call.remember(_BEGUN, mark, across_attempts=True)

    def _create(self, database: DatabaseProxy) -> None:
        assert self._flow
        key = PartitionKey(self._paths, kind="MultiHash") if self._paths[1:] else PartitionKey(self._paths[0])
        database.create_container(self._name, key, offer_throughput=self._flow.throughput or None)

    def _empty(self, container: ContainerProxy) -> None:
        """Deleting the container itself would lose its indexes, its throughput and its other settings."""
        with closing(Spool[list[_Change]]()) as pages:
            for documents in container.read_all_items(max_item_count=_PAGE_ROWS).by_page():
                pages.add([_Change(DELETE, each, msgspec.json.encode(self._key_values(each))) for each in documents])
            for page in pages:
                self._apply_all(container, page, None)
        self._rows = 0

    def _apply_all(self, container: ContainerProxy, page: list[_Change], skip: Skip) -> None:
        threads = min(self._settings.max_concurrent_connections or _CONNECTIONS, _CONNECTIONS)
        requests = list(_requests(page))
        with closing_batches(refusals := in_parallel(partial(self._apply_together, container), requests, threads)):
            for change, refusal in zip(chain(*requests), chain.from_iterable(refusals), strict=True):
                if refusal is None:
                    self._rows += 1
                elif skip:
                    skip(msgspec.json.encode(change.document).decode(), refusal)
                else:
                    raise ActivityError(
                        f"Container '{self._name}' refused the document {change.document['id']}: {refusal} "
                        "The documents that were written stay, and a retry does not add them again."
                    )

    def _apply_together(self, container: ContainerProxy, changes: list[_Change]) -> list[str | None]:
        """A batch that is refused has changed nothing. Sending its documents singly then finds those at fault."""
        if changes[1:]:
            operations, partition = [change.in_batch() for change in changes], self._partition(changes[0].document)
            try:
                answers = container.execute_item_batch(operations, partition)
            except CosmosBatchOperationError:
                pass
            except CosmosHttpResponseError as error:
                if error.status_code not in _OF_ONE_DOCUMENT:
                    raise
            else:
                return [None] * len(answers)
        return [self._apply(container, change) for change in changes]

    def _apply(self, container: ContainerProxy, change: _Change) -> str | None:
        """Returns why the document was refused."""
        operation, document = change.operation, change.document
        try:
            if operation == DELETE:
                container.delete_item(document["id"], self._partition(document))
            elif operation == UPDATE:
                container.replace_item(document["id"], document, no_response=True)
            else:
                (container.create_item if operation == INSERT else container.upsert_item)(document, no_response=True)
        except CosmosHttpResponseError as error:
            if error.status_code == 404 and operation in (UPDATE, DELETE) and not error.sub_status:
                return None  # as in a table, a key that matches nothing changes nothing
            if error.status_code not in _OF_ONE_DOCUMENT:
                raise
            if not (error.status_code == 409 and self._is_repeat and self._is_there(container, document)):
                advice = "Its id or a unique key is taken. " if error.status_code == 409 else ""
                return advice + reason_of(error)
        return None

    def _is_there(self, container: ContainerProxy, document: Document) -> bool:
        try:
            found = container.read_item(document["id"], self._partition(document))
        except CosmosResourceNotFoundError:
            return False
        return without_system_properties(dict(found)) == document

    def _key_values(self, document: Document) -> list[Any]:
        return [at_path(document, path) for path in self._paths]

    def _partition(self, document: Document) -> Any:
        values = self._key_values(document) or [{}]
        if values[1:]:
            return [None if value == {} else value for value in values]
        return NonePartitionKeyValue if values[0] == {} else NullPartitionKeyValue if values[0] is None else values[0]


def _clash(name: str) -> ValueError:
    return ValueError(f"the column '{name}' clashes with another, once they are nested")
