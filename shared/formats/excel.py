"""Excel workbooks, .xlsx and .xls. As in ADF, every cell is read as text."""

import re
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import closing, suppress
from datetime import timedelta
from itertools import islice
from shutil import copyfileobj
from typing import IO, Any
from xml.etree import ElementTree

import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CalamineError, CalamineWorkbook, CellError, PasswordError

from shared.errors import ActivityError, did_you_mean
from shared.formats import Format
from shared.formats.batches import Batches, Origin, Skip, Wanted
from shared.formats.columns import corrupt_file_errors, generated_names, header_names
from shared.formats.excel_limits import check_cell_count, check_repeated_text, check_unpacked_size, column_number
from shared.formats.kernels import between, only_where, with_rows_replaced
from shared.formats.streams import temporary_file
from shared.formats.text import map_distinct, timespan_text
from shared.scratch import Scratch

_BATCH_ROWS, _BATCH_CELLS = 8192, 1_000_000
_CELL = r"\$?([A-Z]{1,3})\$?([1-9]\d{0,6})"
_RANGE = re.compile(rf"{_CELL}(?::{_CELL})?")
# zipfile raises RuntimeError for an entry that is encrypted or packed by an unknown method.
_CORRUPTION_ERRORS = (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ElementTree.ParseError)


def read(format: Format, stream: IO[bytes], name: str, skip: Skip, wanted: Wanted | None) -> Batches:
    dataset = format.dataset
    with corrupt_file_errors(name, "Excel", *_CORRUPTION_ERRORS):
        check_unpacked_size(stream, name)
        try:
            sheet = _sheet(stream, dataset, name)
        except CalamineError:
            if not zipfile.is_zipfile(stream):
                _refuse_protected(stream, name)
                raise
            with _packed_again(stream) as tidy:
                sheet = _sheet(tidy, dataset, name)
    if sheet.start is None:
        return
    bounds = _bounds(dataset.range) if dataset.range else None
    if not (filled := _filled_columns(sheet)) and not bounds:
        return
    top, left, bottom, right = bounds or (sheet.start[0], filled.start, None, None)
    right = int(right or max(filled.stop, left + 1))
    # The library starts at the sheet's first row, but at the first column in use.
    margin = [""] * sheet.start[1]
    cells = sheet.iter_rows(preserve_errors=True)
    if (left, right) != (sheet.start[1], sheet.end[1] + 1):
        cells = ((margin + row + [""] * (right - sheet.end[1] - 1))[left:right] for row in cells)
    rows = (pair for pair in islice(enumerate(cells, 1), top, bottom) if pair[1].count("") < len(pair[1]))
    names = generated_names(right - left)
    if dataset.first_row_as_header:
        number, header = next(rows, (0, []))
        names = header_names(
            list(map(_text, header)), f"File '{name}', row {number}", "set range to the table's first cell"
        )
    nulls, count, size = pa.array(["", dataset.null_value]), 0, min(_BATCH_ROWS, _BATCH_CELLS // (right - left) + 1)
    while (chunk := list(islice(rows, size))) or not count:
        texts = map(_texts, zip(*(row for _, row in chunk), strict=True) if chunk else [()] * len(names))
        columns = [only_where(pc.invert(pc.is_in(column, nulls)), column) for column in texts]
        is_consecutive = chunk and chunk[-1][0] - chunk[0][0] == len(chunk) - 1
        origin = Origin(name, chunk[0][0]) if is_consecutive else Origin(name, count + 1, "data row")
        yield origin.mark(pa.record_batch(columns, names=names))
        count += size


def _sheet(stream: IO[bytes], dataset: Any, name: str) -> Any:
    stream.seek(0)
    book = CalamineWorkbook.from_filelike(stream)
    chosen = _sheet_name(book, dataset, name)
    check_cell_count(stream, chosen, name)
    check_repeated_text(stream, chosen, name)
    return book.get_sheet_by_name(chosen, load_merged_cells=False)


def _packed_again(stream: IO[bytes]) -> IO[bytes]:
    """Some exporters give a zip entry's two headers different times, which Calamine refuses."""
    tidy = temporary_file()
    with zipfile.ZipFile(stream) as old, zipfile.ZipFile(tidy, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as new:
        for part in dict.fromkeys(old.namelist()):
            with old.open(part) as content, new.open(part, "w", force_zip64=True) as target:
                copyfileobj(content, target)
    return tidy


def _refuse_protected(stream: IO[bytes], name: str) -> None:
    """Calamine tells why it cannot open a workbook only if a file's extension names the format."""
    with closing(Scratch()) as scratch:
        path = scratch.path / "book"
        stream.seek(0)
        with path.open("wb") as file:
            copyfileobj(stream, file)
        for extension in (".xlsx", ".xls"):
            path = path.rename(path.with_suffix(extension))
            with suppress(CalamineError):
                try:
                    CalamineWorkbook.from_path(path).close()
                except PasswordError:
                    raise ActivityError(
                        f"File '{name}' is a protected workbook, which is encrypted. "
                        "Save a copy without its password or sensitivity label.",
                        "EncryptedExcelIsNotSupported",
                    ) from None


def _filled_columns(sheet: Any) -> range:
    """From the first to the last column that shows something. The library also counts cells of empty text."""
    first, last = sheet.width, -1
    for row in sheet.iter_rows(preserve_errors=True):
        first = next((index for index in range(min(first, len(row))) if row[index] != ""), first)
        last = next((index for index in range(len(row) - 1, last, -1) if row[index] != ""), last)
        if last - first + 1 == sheet.width:
            break
    return range(sheet.start[1] + first, sheet.start[1] + last + 1) if last >= 0 else range(0)


def _sheet_name(book: CalamineWorkbook, dataset: Any, name: str) -> str:
    names = book.sheet_names
    chosen = dataset.sheet_name
    if not chosen and dataset.sheet_index is None:
        raise ActivityError("An Excel dataset needs a sheetName or a sheetIndex.")
    if not chosen and 0 <= dataset.sheet_index < len(names):
        chosen = names[dataset.sheet_index]
    found = next((sheet for sheet in names if sheet.lower() == chosen.lower()), None)
    if found is None:
        sought = f"sheet '{chosen}'" if chosen else f"sheet at sheetIndex {dataset.sheet_index}, counting from 0"
        raise ActivityError(f"File '{name}' has no {sought}.{did_you_mean(chosen, names)} Its sheets are {names}.")
    return found


def _bounds(written: str) -> tuple[int, int, int | None, int | None]:
    """Top and left from 0; bottom and right exclusive, or None to the end of the data."""
    found = _RANGE.fullmatch(written.strip().upper())
    if found:
        top, left = int(found[2]) - 1, column_number(found[1]) - 1
        if not found[3]:
            return top, left, None, None
        if int(found[4]) > top and column_number(found[3]) > left:
            return top, left, int(found[4]), column_number(found[3])
    raise ActivityError(f"The Excel range '{written}' is not valid; write a first cell, A3, or a block, A3:H20.")


def _texts(cells: Sequence[Any]) -> pa.Array:
    """`_text` for a column."""
    kinds = set(map(type, cells))
    if kinds.isdisjoint((float, timedelta, CellError)):
        return pa.array(cells if kinds == {str} else list(map(str, cells)), pa.string())
    if kinds == {float, str} and cells.count("") == list(map(type, cells)).count(str):
        return _number_texts(pa.array(list(map({"": None}.get, cells, cells)), pa.float64()))
    return _number_texts(pa.array(cells, pa.float64())) if kinds == {float} else pa.array(list(map(_text, cells)))


def _number_texts(numbers: pa.Array) -> pa.Array:
    """Arrow's text is Excel's for a number of up to 15 digits, unless either would give it an exponent."""
    sizes, texts = pc.abs(numbers), numbers.cast(pa.string())
    is_whole = pc.and_(pc.equal(pc.trunc(numbers), numbers), pc.less(sizes, 1e18))
    is_short = pc.and_(pc.less_equal(pc.binary_length(texts), 16), between(sizes, 1e-4, 1e9))
    texts = pc.if_else(is_whole, only_where(is_whole, numbers).cast(pa.int64()).cast(pa.string()), texts)
    is_odd = pc.invert(pc.or_(is_whole, is_short))
    return with_rows_replaced(texts, is_odd, lambda _: map_distinct(numbers.filter(is_odd), _text, pa.string()))


def _text(cell: Any) -> str:
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, float):
        # Excel keeps and shows 15 digits.
        return str(int(cell)) if cell.is_integer() and abs(cell) < 1e21 else f"{cell:.15G}"
    return timespan_text(cell // timedelta(microseconds=1) * 1000) if isinstance(cell, timedelta) else str(cell)
