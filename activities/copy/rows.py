"""Row copies: each source file or partition to its own sink file, or all of them to one file, table or other sink."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from posixpath import splitext
from typing import TYPE_CHECKING

import pyarrow as pa
from msgspec.msgpack import decode, encode

from activities.copy.job import CopyJob, Unit, Work, source_errors
from activities.copy.memory import share_for
from activities.copy.move import LOADED, note_files, source_files
from activities.copy.repeats import changing_columns, repeated_copy
from activities.copy.row_pipeline import RowPipeline, StreamTotals
from activities.endpoints import Batches, CanName
from activities.endpoints.columns import with_columns
from activities.endpoints.files.reading import File, FileSource
from activities.endpoints.files.writing import FileSink
from activities.threads import interleaved
from shared.errors import ActivityError

if TYPE_CHECKING:
    from activities.copy.large_files import LargeFiles


class RowTransfer:
    commits_together = True

    def __init__(self, job: CopyJob) -> None:
        self.job = job
        sink = job.file_sink
        self._has_separate_files = bool(sink and not sink.place.name and sink.behavior != "MergeFiles")
        # An incremental copy of a table is not divided, since one task must see all its rows to set the watermark.
        self.is_divisible = self._has_separate_files and not (job.incremental and not job.file_source)
        self._repeat = repeated_copy(job)
        self.is_divisible &= not self._repeat
        # Set by an incremental copy: `sift` drops rows that were copied before; `on_last_row` runs before the commit.
        self.sift: Callable[[Batches, int], Batches] = lambda batches, pieces: batches
        self._pieces = 1
        self._listed: list[File] = []
        self.on_last_row: Callable[[], None] = lambda: None
        self._pipeline = RowPipeline(job)
        self._skip_in_source = self._pipeline.skip(is_counted=False)

    def plan(self, choose: Callable[[list[File]], list[File]]) -> list[Unit]:
        with source_errors():
            if self.job.file_source:
                self._listed = source_files(self.job.call, self.job.file_source)
                if self.job.file_sink:
                    note_files(self.job.call, self.job.file_source, self._listed)
                return self._units(choose(self._listed))
            pieces = self.job.source.pieces()
        return [Unit(None, piece, index if len(pieces) > 1 else None) for index, piece in enumerate(pieces)]

    def _may_cut(self, files: list[File]) -> bool:
        # On one machine a single task already uses the cores.
        if self._repeat or not (self._has_separate_files or len(files) == 1) or not self.job.call.runtime.has_instances:
            return False
        from activities.copy.large_files import can_copy_in_parts

        return can_copy_in_parts(self.job)

    def _units(self, files: list[File]) -> list[Unit]:
        if not self._may_cut(files):
            return [Unit(file) for file in files]
        large = self._large_files()
        units = [unit for file in files for unit in large.units(file)]
        self.is_divisible |= len(units) > 1
        return units

    def _large_files(self) -> "LargeFiles":
        from activities.copy.large_files import LargeFiles

        source, sink = self.job.file_source, self.job.file_sink
        assert source and sink

        def name(file: File) -> str:
            return _name(source, sink, file, file.relative) if self._has_separate_files else _only_name(sink)

        return LargeFiles(self.job, source, sink, name)

    def join_parts(self, works: list[Work]) -> None:
        """Takes the work of the parts of large files, in order."""
        for file in self._large_files().join(works):
            with share_for(self.job, [Unit(file)]):
                self.move([Unit(file)])

    def move(self, units: list[Unit]) -> None:
        job, sink = self.job, self.job.file_sink
        if units and units[0].is_file_part:
            job.each(lambda unit: self._large_files().stage(unit, self._pipeline), units)
            self._pipeline.count_bytes()
            return
        took_all, self._pieces = True, len(units)
        if sink is None:
            took_all = self._write_to_sink(units)
        elif self._has_separate_files:
            job.each(lambda unit: self._to_separate_file(unit, sink), units)
        elif units:
            only = units[0].file if len(units) == 1 else None
            self._stage(self._merged(units), sink, _only_name(sink), only, use_prefix=not job.file_source)
        if sink and self._repeat:
            self._repeat.seal()
        self._pipeline.count_bytes()
        read, copied, skipped = (job.work.counts.get(name, 0) for name in ("rowsRead", "rowsCopied", "rowsSkipped"))
        if job.settings.validate_data_consistency and took_all and read != copied + skipped:
            message = f"{read} rows were read, but {copied} were copied and {skipped} skipped."
            raise ActivityError(message, "DataConsistencyTabularRowCountMismatch")
        if skipped and job.settings.continues_on_error:
            job.call.warn(f"{skipped:,} bad row(s) were left out, since the sink's ON_ERROR is CONTINUE.")
        if not took_all:
            job.count(rowsRead=copied + skipped - read)
            job.call.was_done = True

    def _not_yet_loaded(self, batches: Batches) -> Batches:
        return self._repeat.sift(batches, changing_columns(self.job)) if self._repeat else batches

    def _to_separate_file(self, unit: Unit, sink: FileSink) -> None:
        job, source = self.job, self.job.file_source
        if source is None or unit.file is None:
            # Under the table's name, each increment would replace the one before.
            table = job.source.table_name() if isinstance(job.source, CanName) and not job.incremental else None
            stem = table.replace("/", "_").replace("\\", "_") if table else sink.generated()
            name = sink.named(stem if unit.index is None else f"{stem}_{unit.index:05}")
            self._stage(self._piece(unit), sink, name, None, use_prefix=unit.index is None and not job.incremental)
            return
        with closing(self._tables(source, unit.file)) as tables:
            for relative, batches in tables:
                self._stage(batches, sink, _name(source, sink, unit.file, relative), unit.file, use_prefix=False)

    def _tables(self, source: FileSource, file: File) -> Generator[tuple[str, Batches], None, None]:
        self.job.file_started(file)
        with source_errors():
            yield from source.tables(file, self._skip_in_source)

    def _stage(self, batches: Batches, sink: FileSink, name: str, file: File | None, use_prefix: bool) -> None:
        job, totals = self.job, StreamTotals()
        with closing(self._pipeline.convert(self._not_yet_loaded(batches), totals)) as mapped:
            rows = sink.stage(mapped, name, job.work.tokens, job.rewritten_options(file), use_prefix)
        totals.release_memory()
        job.count(rowsCopied=rows - totals.rows)

    def _write_to_sink(self, units: list[Unit]) -> bool:
        """For a sink that commits by itself. False if it left rows unread, since an earlier attempt had committed."""
        job, totals = self.job, StreamTotals()
        deletes_sources = job.is_move

        def rows() -> Generator[pa.RecordBatch, None, None]:
            last = None
            with closing(self._pipeline.convert(self._not_yet_loaded(self._merged(units)), totals)) as converted:
                for last in converted:
                    if last.num_columns:
                        yield last
            self._pipeline.count_bytes()
            job.log.flush()
            if deletes_sources:
                job.call.remember(LOADED, encode(job.work.files), across_attempts=True)
            if job.file_source:  # only now, since the files of an attempt that has committed must stay on record
                note_files(job.call, job.file_source, self._listed)
            self.on_last_row()
            # A source with no files gives one batch without columns, after which a sink need not read on.
            if last is not None and not last.num_columns:
                yield last

        with closing(rows()) as batches:
            written = job.sink.write(self._repeat.watch(batches) if self._repeat else batches, self._pipeline.skip())
        if self._repeat:
            self._repeat.confirm()
        if job.file_source and not totals.has_ended:
            note_files(job.call, job.file_source, self._listed, replaces=False)
        totals.release_memory()
        job.count(rowsCopied=written.rows - totals.rows, dataWritten=written.bytes or totals.bytes)
        if deletes_sources and not totals.has_ended:
            # Delete the files that the committed attempt read, which may differ from those listed now.
            loaded = job.call.recall(LOADED, across_attempts=True)
            job.work.files = decode(loaded[0], type=list[File]) if loaded else []
        return totals.has_ended

    def _merged(self, units: list[Unit]) -> Batches:
        job = self.job
        if job.file_source is None:
            return interleaved([self._piece(unit) for unit in units], job.threads)

        job.share_connections(len(units))

        def files() -> Iterator[File]:
            for file in (unit.file for unit in units if unit.file):
                job.file_started(file)
                yield file

        return job.file_source.read_files(files(), self._skip_in_source, min(job.threads, len(units)))

    def _piece(self, unit: Unit) -> Batches:
        batches = self.sift(self.job.source.read(unit.piece, self._skip_in_source), self._pieces)
        yield from with_columns(batches, self.job.source_settings.additional_columns)


def _only_name(sink: FileSink) -> str:
    return sink.place.name or sink.named(sink.generated())


def _name(source: FileSource, sink: FileSink, file: File, relative: str) -> str:
    if sink.behavior == "FlattenHierarchy":
        return sink.named(sink.generated(f"{file.entry.path}/{relative}"))
    stem, extension = splitext(relative)
    if extension and source.format.type == sink.format.type and not getattr(sink.format.writing, "file_extension", ""):
        return relative + sink.format.compression.extension
    return sink.named(stem)
