"""Reads delimited text. The file is cut into pieces of complete rows, which Arrow parses in parallel."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from typing import IO, Any, NamedTuple

import pyarrow as pa
from pyarrow import csv

from shared.errors import ActivityError
from shared.formats import Format
from shared.formats.batches import Batches, Origin, Skip, Wanted, in_parallel
from shared.formats.columns import generated_names, header_names, one_batch, projection
from shared.formats.delimited.dialect import (
    NO_ROW_DELIMITER,
    PLACEHOLDER_PREFIX,
    Dialect,
    Swaps,
    apply_swaps,
    undo_swaps,
)
from shared.formats.delimited.oddities import Oddities
from shared.formats.delimited.quoting import Quoting, Rows
from shared.formats.encodings import check_utf8, count_byte, utf8_blocks
from shared.formats.types import any_misparsed

PIECE_BYTES = 1 << 20
_MIN_PIECE_ROWS, _MAX_PIECE_BLOCKS = 1000, 3
MAX_ROW_BYTES = 64 << 20
MAX_COLUMNS = 20_000
_MAX_TYPED_PARSE_FAILURES = 3
_ROWS_BELOW_A_TITLE = 3
_SPACES_ALONE = re.compile(rb"\n +[\r\n]")
_AS_BYTES = csv.ConvertOptions(default_column_type=pa.binary())
_NONEMPTY_LINE = re.compile(rb"[\r\n]*+[^\r\n]++(?:\r\n?|\n)")


class _Piece(NamedTuple):
    rows: Rows
    swaps: Swaps
    line: int  # of its first byte
    lines: int

    def after(self, offset: int) -> "_Piece":
        passed = _count_lines(self.rows.text[:offset])
        return _Piece(
            self.rows._replace(text=self.rows.text[offset:]), self.swaps, self.line + passed, self.lines - passed
        )

    def trimmed(self) -> "_Piece":
        """Without blank lines at its start."""
        text = self.rows.text
        return self.after(len(text) - len(text.lstrip(b"\r\n"))) if text[:1] in b"\r\n" else self


def _count_lines(text: bytes) -> int:
    return count_byte(text, b"\n") or count_byte(text, b"\r")


def read(format: Format, stream: IO[bytes], name: str, skip: Skip, wanted: Wanted | None) -> Batches:
    return _Reader(format, name).batches(stream, skip, wanted or {})


@lru_cache(16)
def _single_byte_dialect(dialect: Dialect) -> tuple[Dialect, Swaps, Quoting]:
    simple, swaps = dialect.single_bytes()
    return simple, swaps, Quoting(simple)


def _parse_with_arrow(
    text: bytes,
    simple: Dialect,
    escaped: bool,
    names: list[str] | None,
    convert: Any,
    on_invalid_row: Any,
    pad: bool = True,
) -> pa.Table:
    return csv.read_csv(
        # Arrow would take a first value's leading U+FEFF for a byte order mark.
        pa.BufferReader(b"\n" + text if text.startswith(b"\xef\xbb\xbf") or not text else text),
        csv.ReadOptions(
            use_threads=False, block_size=len(text) + 2, column_names=names, autogenerate_column_names=not names
        ),
        csv.ParseOptions(
            delimiter=simple.delimiter.decode(),
            quote_char=simple.quote.decode() or False,
            escape_char=escaped and simple.escape.decode(),
            newlines_in_values=True,
            pad_short_rows=pad,
            invalid_row_handler=on_invalid_row,
        ),
        convert,
    )


@lru_cache(1)  # The files of one folder tend to have the same header.
def _first_row_cells(row: bytes, simple: Dialect, escaped: bool) -> list[bytes]:
    table = _parse_with_arrow(row, simple, escaped, None, _AS_BYTES, None)
    return [column[0].as_py() for column in table.columns]


class _Reader:
    def __init__(self, format: Format, name: str) -> None:
        self.name = name
        self.typed_parse_failures = 0
        self.repeats_first_row = bool(format.part and format.part.head)
        self.ends_file = not format.part or format.part.is_last
        self.dataset, self.oddities = format.dataset, Oddities(format, name)
        self.lines_to_skip: int = format.reading.skip_line_count
        self.dialect = Dialect.of(format.dataset)
        self.simple, self.swaps, self.quoting = _single_byte_dialect(self.dialect)
        self.nulls = [self.dataset.null_value, *([""] if format.legacy and format.legacy.treat_empty_as_null else [])]

    def batches(self, stream: IO[bytes], skip: Skip, wanted: Wanted) -> Batches:
        pieces = self._pieces(stream)
        first = next((piece for piece in map(_Piece.trimmed, pieces) if piece.rows.text), None)
        if first is None:
            return
        end = self.quoting.first_row_end(first.rows)
        names = self._names(first, end, wanted)
        if self.dataset.first_row_as_header or self.repeats_first_row:
            first = first.after(end)
        named = {key: name for ordinal, name in enumerate(names, 1) for key in (ordinal, name)}
        types = {named[key]: kind for key, kind in wanted.items() if kind is not None and key in named}
        include = projection(names, wanted, skip) or []
        parsed = in_parallel(lambda piece: self._parse(piece, names, types, include), chain([first], pieces), ahead=6)
        row = 1
        for piece, batch, long_rows in parsed:
            # If every row is wider than the first, the first is a title. That is an error even when rows may be
            # skipped.
            is_alone = row == 1 and batch.num_rows <= (not self.dataset.first_row_as_header)
            has_title = is_alone and (len(names) == 1 or len(long_rows) >= _ROWS_BELOW_A_TITLE)
            if long_rows and long_rows[0].number > 1 and not (skip or wanted):
                # The rows before the bad one come first, since Lookup and GetMetadata may need no more.
                yield Origin(self.name, row).mark(batch.slice(0, long_rows[0].number - 1))
            for long_row in long_rows:
                self._skip_or_fail(piece, long_row, None if has_title else skip)
            exact = piece.lines == batch.num_rows
            yield (Origin(self.name, piece.line, "line") if exact else Origin(self.name, row)).mark(batch)
            row += batch.num_rows

    def _pieces(self, stream: IO[bytes]) -> Iterator[_Piece]:
        blocks = utf8_blocks(stream, self.dataset.encoding_name, self.name, PIECE_BYTES)
        line, carried, block, least = 1, b"", next(blocks, None), 0
        while block is not None:
            following = next(blocks, None)
            # An unfinished row doubles the next piece, so that the time for one huge row stays linear.
            while following is not None and len(block) < min(max(least, len(carried)), MAX_ROW_BYTES - len(carried)):
                block, following = block + following, next(blocks, None)
            last = following is None and self.ends_file
            text, carried = self._split_at_last_line(carried, block, last, line)
            check_utf8(text, self.name, line)
            swaps = self.dialect.line_swaps(text) + self.swaps
            text = apply_swaps(text, swaps)
            while self.lines_to_skip > 0 and (found := _NONEMPTY_LINE.match(text)):
                self.lines_to_skip -= 1
                line, text = line + _count_lines(found[0]), text[found.end() :]
            rows = self.quoting.whole_rows(text, last)
            lines = _count_lines(rows.text)
            if rows.text:
                yield _Piece(rows, swaps, line, lines)
                # Arrow spends time on each column of each piece, so wide rows come in larger pieces.
                least = min(_MIN_PIECE_ROWS * len(rows.text) // max(lines, 1), _MAX_PIECE_BLOCKS * PIECE_BYTES)
            line, carried, block = line + lines, undo_swaps(rows.rest, swaps) + carried, following
            if rows.broken:
                raise ActivityError(
                    f"File '{self.name}', line {line}: a quoted value is not closed, or has text after its closing "
                    f"quote, in {_excerpt(carried)}. Correct the row, or the dataset's quoteChar, escapeChar or "
                    "columnDelimiter.",
                    "DelimitedTextBadDataDetected",
                )
            if len(carried) > MAX_ROW_BYTES:
                raise ActivityError(
                    f"File '{self.name}', line {line}: the row is longer than the limit of {MAX_ROW_BYTES >> 20} MiB. "
                    "Look for an unclosed quote, and check the dataset's rowDelimiter, quoteChar and escapeChar."
                )
        if carried and not self.ends_file:
            raise ActivityError(f"A part of file '{self.name}' ends inside a row.")

    def _split_at_last_line(self, carried: bytes, block: bytes, last: bool, line: int) -> tuple[bytes, bytes]:
        """Splits after the last row delimiter. `Quoting` later checks whether that was inside quotes."""
        ending = self.dialect.row_delimiter
        if len(ending) < 2 and not last and (cut := block.rfind(ending or b"\n") + 1) and ending != b"\r":
            return b"".join((carried, memoryview(block)[:cut])), block[cut:]
        text = carried + block
        if line == 1 and ending not in (b"", b"\r") and ending not in text and _count_lines(text.rstrip(b"\r\n")):
            self.oddities.note_other_line_ends()
        if last:
            if self.dataset.row_delimiter not in ("", "\n", "\r", NO_ROW_DELIMITER):
                # Line breaks after the last row are dropped, but not those of a delimiter such as `|\r\n`.
                rows, delimiter, rest = text.rpartition(ending)
                is_ended = delimiter.strip(b"\r\n") and not rest.strip(b"\r\n")
                text = rows + delimiter if is_ended else text.rstrip(b"\r\n")
            return (text if text.endswith(ending or (b"\n", b"\r")) else text + (ending or b"\n")), b""
        if ending in (b"", b"\r"):
            cut = max(text.rfind(b"\n"), text.rfind(b"\r", 0, -1)) + 1
        else:
            cut = len(text) - len(text.rpartition(ending)[2])
        return text[:cut], text[cut:]

    def _names(self, piece: _Piece, end: int, wanted: Wanted) -> list[str]:
        row = piece.rows.text[:end]
        place = f"File '{self.name}', line {piece.line}"
        if row.count(self.simple.delimiter) >= MAX_COLUMNS:
            raise ActivityError(f"{place}: the row has more than the limit of {MAX_COLUMNS:,} columns.")
        cells = _first_row_cells(row, self.simple, piece.rows.escaped)
        values = [(undo_swaps(cell, piece.swaps) if piece.swaps else cell).decode() for cell in cells]
        names = values if self.dataset.first_row_as_header else generated_names(len(values))
        following = _NONEMPTY_LINE.match(piece.rows.text, end)
        first, second = self._outside_quotes(row), self._outside_quotes(following[0] if following else b"")
        self.oddities.check(f"{place}: {_excerpt(undo_swaps(row, piece.swaps))}", names, wanted, first, second)
        return header_names(names, place, "set skipLineCount")

    def _outside_quotes(self, row: bytes) -> bytes:
        quote = self.simple.quote
        if not quote:
            return row
        return b"".join(
            row.replace(self.simple.escape + quote if self.simple.escape else quote * 2, b"").split(quote)[::2]
        )

    def _parse(
        self, piece: _Piece, names: list[str], types: dict[str, Any], include: list[str]
    ) -> tuple[_Piece, pa.RecordBatch, list[Any]]:
        long_rows: list[Any] = []
        text = piece.rows.text
        # Parsed values can hold placeholders only if the piece has swapped data, quotes or escapes.
        undo = bool(piece.swaps) and (
            piece.rows.escaped or PLACEHOLDER_PREFIX in text or (self.simple.quote or PLACEHOLDER_PREFIX) in text
        )

        def on_long_row(row: Any) -> str:
            long_rows.append(row)
            return "skip"

        def parse(column_types: dict[str, Any]) -> pa.RecordBatch:
            long_rows.clear()
            convert = csv.ConvertOptions(
                check_utf8=False,
                column_types=column_types,
                default_column_type=pa.string(),
                include_columns=include,
                null_values=self.nulls,
                strings_can_be_null=True,
                quoted_strings_can_be_null=self.nulls == [""],
            )
            return one_batch(_parse_with_arrow(text, self.simple, piece.rows.escaped, names, convert, on_long_row))

        batch = None
        if types and not undo and self.typed_parse_failures < _MAX_TYPED_PARSE_FAILURES:
            with suppress(pa.ArrowInvalid):
                batch = parse(types)
            # If Arrow cannot parse a mapped type exactly, read text, and let the mapping convert or report it.
            if batch is not None and any_misparsed(batch):
                batch = None
            self.typed_parse_failures = self.typed_parse_failures + 1 if batch is None else 0
        if batch is None:
            batch = parse({})
        if undo:
            batch = pa.record_batch(
                [_restored_column(column, piece.swaps) for column in batch.columns], schema=batch.schema
            )
        padded = len(names) > 1 and (batch.num_columns == 1 or batch[batch.num_columns - 1].null_count)
        # A line of spaces is padded to a row, to be dropped. There is none if the first column parsed as non-text.
        typed = batch.field(0).name == names[0] and batch[0].type != pa.string() and not batch[0].null_count
        if padded and not typed and _SPACES_ALONE.search(b"\n" + text):
            batch = batch.filter(self._nonblank_rows(piece, names, batch.num_rows))
        return piece, batch, long_rows

    def _nonblank_rows(self, piece: _Piece, names: list[str], count: int) -> list[bool]:
        """False for each row that Arrow padded out from a line of spaces. Parses again without padding to find them."""
        filled, long_rows = [True] * count, 0

        def on_invalid_row(row: Any) -> str:
            nonlocal long_rows
            if row.actual_columns > row.expected_columns:
                long_rows += 1
            elif not row.text.strip(" "):
                filled[row.number - 1 - long_rows] = False
            return "skip"

        _parse_with_arrow(piece.rows.text, self.simple, piece.rows.escaped, names, _AS_BYTES, on_invalid_row, pad=False)
        return filled

    def _skip_or_fail(self, piece: _Piece, row: Any, skip: Skip) -> None:
        text = row.text.encode()
        shown = undo_swaps(text, piece.swaps)
        if skip:
            skip(
                shown.decode(),
                f"File '{self.name}': the row has {row.actual_columns} columns, not {row.expected_columns}.",
            )
            return
        found = re.search(rb"(?<![^\r\n])" + re.escape(text) + rb"[\r\n]", piece.rows.text)
        line = piece.line + _count_lines(piece.rows.text[: found.start() if found else 0])
        advice = self.oddities.likely_cause or (
            "If a title stands above the table, set skipLineCount. "
            "Otherwise check columnDelimiter and quoteChar, or set enableSkipIncompatibleRow to skip such rows."
        )
        raise ActivityError(
            f"File '{self.name}', line {line}: found {row.actual_columns} columns where the first row has "
            f"{row.expected_columns}, in {_excerpt(shown)}. {advice}",
            "DelimitedTextMoreColumnsThanDefined",
        )


def _restored_column(column: pa.Array, swaps: Swaps) -> pa.Array:
    import pyarrow.compute as pc

    data = column.buffers()[2].to_pybytes()
    if not any(placeholder in data for _, placeholder in swaps):
        return column
    for original, placeholder in reversed(swaps):
        column = pc.replace_substring(column, placeholder, original)
    return column


def _excerpt(text: bytes) -> str:
    return repr((text[:120].splitlines() or [b""])[0].decode(errors="ignore"))
