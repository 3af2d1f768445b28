"""Files as a sink of rows, and the names that ADF gives them."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from posixpath import splitext
from threading import Lock
from typing import IO, TYPE_CHECKING, cast
from uuid import NAMESPACE_URL, uuid5

from activities.call import Call
from activities.endpoints import Batches, Skip, Written
from activities.endpoints.files.places import least, locate
from activities.endpoints.files.reading import row_format
from activities.threads import each
from shared.connections.resolver import Dataset
from shared.definitions.files import FileSinkSettings, StoreWriteSettings
from shared.definitions.settings import Json, read
from shared.errors import ActivityError
from shared.runs.records import timestamp
from shared.stopping import finishing
from shared.stores.base import MIB, Entry, Staging, Store, Token, WriteOptions, join
from shared.stores.errors import StoreError

if TYPE_CHECKING:
    import pyarrow as pa


def discard(store: Store, tokens: list[Token]) -> None:
    """Cleans up after a failure, so it raises nothing that would hide that failure."""
    for token in tokens:
        with suppress(StoreError):
            store.discard(token)


@contextmanager
def staged_files(store: Store) -> Iterator[list[Token]]:
    """A list for tokens, which are discarded if the block fails."""
    tokens: list[Token] = []
    try:
        yield tokens
    except BaseException:
        discard(store, tokens)
        raise


def require_distinct(paths: list[str]) -> None:
    for path, count in Counter(paths).most_common(1):
        if count > 1:
            raise ActivityError(
                f"{count} source files would be written to '{path}'. Set copyBehavior to FlattenHierarchy or "
                "MergeFiles, or choose fewer files.",
                "SinkFileNameConflict",
            )


class FileSink:
    def __init__(self, call: Call, dataset: Dataset, settings: Json) -> None:
        self.call, self.dataset = call, dataset
        self.settings = read(FileSinkSettings, settings, "typeProperties.sink")
        self.store_settings = self.settings.store_settings or StoreWriteSettings()
        self.place = locate(dataset)
        self.store = self.place.store
        if self.place.is_url:
            raise ActivityError(f"Dataset '{dataset.name}' is on an HTTP server, which cannot be a sink.")
        legacy = {"firstRowAsHeader": True} if self.settings.blob_writer_add_header else {}
        self.format = row_format(dataset, self.settings.format_settings, legacy)
        self.behavior = self.store_settings.copy_behavior or self.settings.copy_behavior or "PreserveHierarchy"
        self.connections = least(
            self.settings.max_concurrent_connections, self.store_settings.max_concurrent_connections
        )
        self.store.allow(self.connections)
        # Tells apart the generated names of an incremental copy's ranges.
        self.increment = ""
        self._owner = uuid5(NAMESPACE_URL, call.activity_run_id).hex[:16]
        self._finished_bytes = 0
        self._open: list[Staging] = []
        self._lock = Lock()

    def bytes_written(self) -> int:
        """The running total of what `stage` has been given."""
        with self._lock:
            return self._finished_bytes + sum(staging.size for staging in self._open)

    def write(self, batches: Batches, skip: Skip = None) -> Written:
        with staged_files(self.store) as tokens:
            rows = self.stage(batches, self.place.name or self.named(self.generated()), tokens)
            self.call.confirm()
            self.commit(tokens)
        return Written(rows, sum(token["size"] for token in tokens), len(tokens))

    def commit(self, tokens: list[Token], threads: int = 0) -> None:
        """Makes staged files visible. Safe to repeat."""
        with finishing() if len(tokens) > 1 else nullcontext():
            each(self.store.commit, tokens, threads or self.store.connections)

    def sweep(self) -> None:
        """Deletes files that killed tasks of this attempt left staged. Call it only after the last commit."""
        folder, recursive = self.place.folder, "/" in self.place.name or not self.place.name
        while True:
            with suppress(StoreError):
                self.store.sweep(folder, self._owner, recursive)
            if not folder:
                return
            # A file is staged in the nearest folder that exists.
            folder, recursive = folder.rpartition("/")[0], False

    def generated(self, source: str = "", operation_id: str = "") -> str:
        """A name in ADF's shape, without extension, that is the same for retries and reruns."""
        operation = uuid5(NAMESPACE_URL, operation_id or self.call.operation_id)
        return f"data_{operation}_{uuid5(operation, source + self.increment)}"

    def named(self, stem: str) -> str:
        packed = self.format.compression.extension
        return stem + self.format.extension.removesuffix(packed) + packed

    def options(self, source: Entry | None = None, preserve: bool = False) -> WriteOptions:
        """`source` is the one file that is being copied; with `preserve` it must come from `Store.stat`."""
        metadata = dict(source.metadata) if source and preserve else {}
        content = source.content if source and preserve else {}
        for item in self.store_settings.metadata or self.settings.metadata:
            if item.value != "$$LASTMODIFIED":
                metadata[item.name] = item.value
            elif source and source.modified:
                metadata[item.name] = timestamp(source.modified)
            else:
                raise ActivityError("$$LASTMODIFIED needs each sink file to come from one source file with a time.")
        if metadata and not self.store.keeps_metadata:
            raise ActivityError(f"Linked service '{self.store.name}' cannot keep metadata on its files.")
        size = self.store_settings.block_size_in_mb
        return WriteOptions(
            int(size * MIB) if size else None,
            metadata,
            content if self.store.keeps_metadata else {},
            in_place=not self.store_settings.use_temp_file_rename,
            owner=self._owner,
        )

    def stage(
        self,
        batches: Batches,
        name: str,
        tokens: list[Token],
        options: WriteOptions | None = None,
        use_prefix: bool = True,
    ) -> int:
        """Stages the file `name` in the dataset's folder, or several under `maxRowsPerFile`. Returns the rows."""
        options, writing = options or self.options(), self.format.writing
        if not writing.max_rows_per_file or writing.max_rows_per_file < 0:
            return self._stage(batches, name, tokens, options)
        packed = self.format.compression.extension if name.endswith(self.format.compression.extension) else ""
        stem, extension = splitext(name.removesuffix(packed))
        stem = (use_prefix and writing.file_name_prefix) or stem
        return sum(
            self._stage(chunk, f"{stem}_{index:05}{extension}{packed}", tokens, options)
            for index, chunk in enumerate(_chunks(batches, writing.max_rows_per_file))
        )

    def _stage(self, batches: Batches, name: str, tokens: list[Token], options: WriteOptions) -> int:
        with self._counted(self.store.stage(join(self.place.folder, name), options)) as staging:
            rows = self.format.write(cast(IO[bytes], staging), batches, name)
            tokens.append(staging.finish())
        return rows

    def stage_part(self, batches: Batches, name: str, options: WriteOptions, is_first: bool) -> tuple[Token, bytes]:
        """Stages a part of the file `name`. A Parquet part's footer is returned, to be joined with the others."""
        format = self.format._replace(continues=not is_first)
        with self._counted(self.store.stage_part(join(self.place.folder, name), options)) as staging:
            footer = b""
            if format.type == "Parquet":
                from shared.formats.parquet_parts import WithoutFooter

                body = WithoutFooter(staging.write, is_first)
                format.write(cast(IO[bytes], body), batches, name)
                footer = body.finish()
            else:
                format.write(cast(IO[bytes], staging), batches, name)
            return staging.finish(), footer

    @contextmanager
    def _counted(self, staging: Staging) -> Iterator[Staging]:
        with staging:
            self._open.append(staging)
            yield staging
        with self._lock:
            self._open.remove(staging)
            self._finished_bytes += staging.size


def _chunks(batches: Batches, size: int) -> Iterator[Batches]:
    """Chunks of `size` rows, each to be read to its end before the next. Only the first may be empty."""
    held: pa.RecordBatch | None = next(batches)

    def chunk() -> Batches:
        nonlocal held
        room = size
        while held is not None and room:
            taken, held = held.slice(0, room), held.slice(min(room, held.num_rows))
            room -= taken.num_rows
            yield taken
            while held is not None and not held.num_rows:
                held = next(batches, None)

    while held is not None:
        yield chunk()
