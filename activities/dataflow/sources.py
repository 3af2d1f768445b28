"""Opens a data flow's sources."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from activities.call import Call
from activities.dataflow import source_paths
from activities.dataflow.file_source import SourceFiles
from activities.dataflow.locations import Locations, copy_settings
from activities.endpoints import Batches, Source, open_source
from shared.dataflows.graph import FlowStep
from shared.dataflows.options import DatasetSource, DeltaSource, DocumentSource, FileSource, RestSource, TableSource
from shared.dataflows.plan import UNKNOWN_SIZE
from shared.dataflows.transformations.sources_and_sinks import OpenSource
from shared.dataflows.types import FlowError
from shared.definitions.settings import Json
from shared.errors import ActivityError
from shared.formats import read_ahead
from shared.formats.batches import closing_batches
from shared.formats.documents import document_batch


@contextmanager
def _naming_in_errors(step: FlowStep) -> Iterator[None]:
    place = f"source '{step.key}': "
    try:
        yield
    except ActivityError as error:
        error.args = (place + str(error).removeprefix(place),)
        raise


class Sources:
    def __init__(self, call: Call, locations: Locations) -> None:
        self._call, self._locations, self._stack = call, locations, ExitStack()
        self._scanned: list[SourceFiles] = []
        self.rows: dict[str, int] = {}  # read so far, by source
        # For each file or Delta source, a value that changes whenever its rows do.
        self.versions: dict[str, object] = {}
        # By source, the files to delete or move at the end: each one's path, ETag and destination.
        self.consumed: dict[str, list[tuple[str, str, str]]] = {}

    def open(self, step: FlowStep, options: Any) -> OpenSource:
        with _naming_in_errors(step):
            if isinstance(options, FileSource):
                opened = self._files(step, options)
            elif isinstance(options, TableSource | DatasetSource):
                opened = self._endpoint(step, options)
            else:
                opened = self._delta(step, options)

        def read(names: dict[str, Any]) -> Batches:
            batches, self.rows[step.key] = read_ahead(opened.read(names)), 0
            self._stack.enter_context(closing_batches(batches))
            with _naming_in_errors(step):
                for batch in batches:
                    self.rows[step.key] += batch.num_rows
                    yield batch

        return opened._replace(read=read)

    def close(self) -> None:
        """Ends the reads so far. One that a query left unfinished could hold a lock that a sink needs."""
        self._stack.close()

    def verify(self) -> None:
        """Raises if a file that DuckDB read by itself has changed since it was listed."""
        while self._scanned:
            files = self._scanned.pop()
            for entry in files.entries:
                files.place.store.verify(entry)

    def _files(self, step: FlowStep, options: FileSource) -> OpenSource:
        declared = [one.name for one in step.declared()]
        files = SourceFiles(self._call, self._locations.dataset(step, options), options, declared)
        self.versions[step.key] = [(one.path, one.size, one.md5 or one.etag or one.modified) for one in files.entries]
        if options.purge_files or options.move_files:
            destination = partial(source_paths.destination, files.place, options)
            self.consumed[step.key] = [(one.path, one.etag, destination(one.path)) for one in files.entries]
        opened = files.open()
        if opened.parquet_files:
            self._scanned.append(files)
            self.rows[step.key] = sum(pq.read_metadata(path).num_rows for path in opened.parquet_files)
        return opened

    def _endpoint(self, step: FlowStep, options: TableSource | DatasetSource) -> OpenSource:
        settings = query_settings(step, options) if isinstance(options, TableSource) else copy_settings(options)
        dataset = self._locations.dataset(step, options)
        if isinstance(options, RestSource):
            from activities.endpoints import rest

            batches = _responses(rest.RestSource(self._call, dataset, settings).pages())
        else:
            batches = _all_pieces(open_source(self._call, dataset, settings))
        # The source is read once. Its first batch tells the columns, and a small result frees its connection at once.
        self._stack.enter_context(closing_batches(batches))
        head = list(islice(batches, 2))
        columns = {name.lower() for name in head[0].schema.names}

        def read(_: object) -> Batches:
            with closing_batches(batches):
                for batch in chain(head, batches):
                    if late := [name for name in batch.schema.names if name.lower() not in columns]:
                        raise FlowError(f"source '{step.key}': the column '{late[0]}' is missing from its first rows.")
                    yield batch

        return OpenSource(head[0].schema, read, head[0].nbytes if len(head) == 1 else UNKNOWN_SIZE)

    def _delta(self, step: FlowStep, options: Any) -> OpenSource:
        table = self._locations.table(step, options)
        if options.ignore_no_files_found and not table.exists():
            self.versions[step.key] = None
            return OpenSource(pa.schema([]), lambda _: iter(()), 0)
        moment = (options.version_as_of, options.timestamp_as_of) if isinstance(options, DeltaSource) else ()
        snapshot = table.snapshot(*moment)
        self.versions[step.key] = snapshot.identity()
        return OpenSource(snapshot.schema, lambda names: snapshot.read(list(names), in_order=True), snapshot.size() * 4)


def _all_pieces(source: Source) -> Batches:
    for piece in source.pieces():
        yield from source.read(piece)


def _responses(pages: Iterator[tuple[pa.RecordBatch, Mapping[str, str]]]) -> Batches:
    """As in ADF, a REST source's columns are `body` and `headers`."""
    with closing_batches(pages):
        from shared.formats.text import joined  # slow to load

        for documents, headers in pages:
            once = pa.array([list(headers.items())], pa.map_(pa.string(), pa.string()))
            column = once.take(pa.repeat(0, documents.num_rows))
            yield document_batch(joined('{"body":', documents.column(0), "}")).append_column("headers", column)


def query_settings(step: FlowStep, options: TableSource) -> Json:
    """A database source's options as a Copy's `source`."""
    if isinstance(options, DocumentSource):
        reading = {"pageSize": options.page_size, "preferredRegions": options.preferred_regions}
        return reading | {"query": options.query, "systemColumns": options.system_columns}
    settings: Json = {"isolationLevel": options.isolation_level.replace("_", "").replace("NONE", "")}
    if options.format == "query" or (options.query and step.written("format") in (None, "dynamicsformat")):
        settings["sqlReaderQuery"] = options.query
    elif options.format == "procedure":
        settings["sqlReaderStoredProcedureName"] = ".".join(filter(None, (options.schema_name, options.procedure_name)))
        settings["storedProcedureParameters"] = {key.lstrip("@"): {"value": one} for key, one in options.inputs.items()}
    return settings
