"""File formats: byte streams to and from Arrow record batches, with compression and archives.

Hierarchical data (JSON, XML, REST pages) travels as document batches; see `shared.formats.documents`.
"""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import msgspec

from shared.definitions.formats import FORMATS, LegacyDataset, LegacyFormat, legacy_format_type
from shared.definitions.settings import Json, S, read
from shared.errors import ActivityError
from shared.formats.batches import Batches, Skip, Takes, Wanted, read_ahead
from shared.formats.compression import Compression
from shared.formats.streams import random_access
from shared.modules import own_module

if TYPE_CHECKING:
    from shared.formats.parts import Part

__all__ = ["Compression", "Format", "open_format", "read_ahead"]


class _FileFormat(NamedTuple):
    reader: str  # a module with `read(format, stream, name, skip, wanted)`
    writer: str  # a module with `write(format, stream, batches)`
    extension: str
    takes: Takes = "table"
    seeks: bool = False  # whether the reader needs random access


_FILE_FORMATS = {
    "Binary": _FileFormat("", "", ""),
    "DelimitedText": _FileFormat("delimited.reading", "delimited.writing", ".txt", "text"),
    "Json": _FileFormat("json.reading", "json.writing", ".json", "documents"),
    "Parquet": _FileFormat("parquet", "parquet", ".parquet", seeks=True),
    "Orc": _FileFormat("orc", "orc", ".orc", seeks=True),
    "Avro": _FileFormat("avro.reading", "avro.writing", ".avro"),
    "Excel": _FileFormat("excel", "", ".xlsx", seeks=True),
    "Xml": _FileFormat("xml.reading", "", ".xml"),
}


class Format(NamedTuple):
    type: str  # a key of FORMATS
    dataset: Any  # the typeProperties, and then a source's and a sink's formatSettings, in the models of FORMATS
    reading: Any
    writing: Any  # `max_rows_per_file` and `file_name_prefix` are for the caller to apply
    compression: Compression
    legacy: LegacyFormat | None = None
    width: int = 0  # how many columns a schema or a sink expects of delimited text; 0 if unknown
    has_copy_types: bool = False  # whether Parquet gets the physical types of ADF's Copy, and not those of a data flow
    quotes_header: bool = False  # whether quoteAllText also applies to the header, as in a data flow
    warn: Callable[[str], None] | None = None  # is told of a file that is read as declared, but looks odd
    part: "Part | None" = None  # the only part of the file to read
    continues: bool = False  # whether the text to write follows an earlier part, so has no header or byte order mark

    @property
    def extension(self) -> str:
        """With its dot and without `compression.extension`; empty for Binary."""
        chosen = getattr(self.writing, "file_extension", "")
        return (chosen if "." in chosen else chosen and f".{chosen}") or _FILE_FORMATS[self.type].extension

    @property
    def takes(self) -> Takes:
        """What to pass to `Mapping.apply` when this format is the sink."""
        return _FILE_FORMATS[self.type].takes

    @property
    def archive_as_folder(self) -> bool:
        """Whether a binary copy unpacks an archive into a folder of the archive's name."""
        chosen = self.reading.compression_properties
        return not chosen or (
            chosen.preserve_zip_file_name_as_folder and chosen.preserve_compression_file_name_as_folder
        )

    def read(self, stream: IO[bytes], name: str, skip: Skip = None, wanted: Wanted | None = None) -> Batches:
        """Yields at least one batch; an empty file gives one without columns. The caller closes `stream`.

        Decompresses, and reads every entry of an archive. `wanted` is `Mapping.wanted`; if it is given, other columns
        may be left out, so only that mapping can use the batches.
        """
        found = False
        for entry, content in self.compression.unpack(stream, name):
            for batch in self._read_decompressed(content, f"{name}/{entry}" if entry else name, skip, wanted):
                found = True
                yield batch
        if not found:
            import pyarrow as pa

            yield pa.record_batch([], names=[])

    def _read_decompressed(self, stream: IO[bytes], name: str, skip: Skip, wanted: Wanted | None) -> Iterator[Any]:
        if _FILE_FORMATS[self.type].seeks:
            with random_access(stream) as file:
                yield from self._module(_FILE_FORMATS[self.type].reader).read(self, file, name, skip, wanted)
        else:
            yield from self._module(_FILE_FORMATS[self.type].reader).read(self, stream, name, skip, wanted)

    def write(self, stream: IO[bytes], batches: Batches, name: str = "") -> int:
        """Writes one whole file, compressed, and returns its rows. Only calls `stream.write`; the caller closes it.

        Pulls `batches` on another thread, so reading overlaps writing. Later batches are matched to the first one's
        columns by name, or fail. `name` is the file's, for the entry in an archive.
        """
        if self.writing is None:
            raise ActivityError(f"{self.type} files can be read, not written.")
        from shared.formats.columns import merge_small_batches, with_same_schema
        from shared.formats.documents import as_columns

        text = self.takes == "text"
        source = (
            batches
            if self.takes == "documents"
            else merge_small_batches(with_same_schema(as_columns(batches, text), text))
        )
        entry = name.rpartition("/")[2].removesuffix(self.compression.extension) or f"data{self.extension}"
        ahead: Any = read_ahead(source)
        try:
            first = next(ahead)
            with self.compression.pack(stream) as archive, archive.entry(entry) as content:
                rows: int = self._module(_FILE_FORMATS[self.type].writer).write(self, content, chain([first], ahead))
            return rows
        finally:
            ahead.close()

    def _module(self, name: str) -> Any:
        if self.type == "Binary":
            raise ActivityError("A Binary dataset has no rows; it can be copied only to another Binary dataset.")
        return own_module(f"shared.formats.{name}")


def open_format(dataset_type: str, type_properties: Json, format_settings: Json | None = None) -> Format:
    """The format of a dataset, given evaluated JSON. Any type outside FORMATS is legacy, with a `format` block.

    `format_settings` is a source's or a sink's. Keys that are not the format's, such as `location`, are left alone.
    """
    kind = next((name for name in FORMATS if name.lower() == dataset_type.lower()), None)
    settings, legacy = format_settings or {}, None
    if kind is None:
        kind, legacy = legacy_format_type(type_properties), _read_known_keys(LegacyDataset, type_properties).format
        block = msgspec.to_builtins(legacy) or {}
        type_properties, settings = type_properties | block, block | settings
    models = FORMATS[kind]
    dataset: Any = _read_known_keys(models.dataset, type_properties)
    declared = _read_known_keys(LegacyDataset, {"compression": type_properties.get("compression")}).compression
    if declared:
        compression = Compression(declared.type, declared.level)
    elif kind == "DelimitedText":
        compression = Compression(dataset.compression_codec, dataset.compression_level)
    else:
        compression = Compression()
    writing = _read_known_keys(models.write, settings, "formatSettings") if models.write else None
    return Format(
        kind, dataset, _read_known_keys(models.read, settings, "formatSettings"), writing, compression, legacy
    )


def _read_known_keys(model: type[S], data: Json, path: str = "typeProperties") -> S:
    keys = {key.lower() for key in model.__struct_encode_fields__}
    return read(model, {key: value for key, value in data.items() if key.lower() in keys}, path)
