"""Makes up the files that an activity is about to read, unless they are there."""

import json
import os
import re
import zipfile
from codecs import BOM_UTF8
from datetime import datetime, timedelta
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote
from xml.sax.saxutils import escape, quoteattr

from activities.endpoints.files.places import Place
from activities.endpoints.files.selection import has_wildcard, select, url_name
from headrace.testing.standins import format_of
from headrace.trying.columns import as_batch
from headrace.trying.shapes import Shape
from headrace.trying.values import ROWS, Values
from shared.connections.resolver import Service
from shared.definitions.files import StoreReadSettings
from shared.errors import HeadraceError
from shared.expressions import to_text
from shared.formats import Compression, Format
from shared.formats.documents import document_batch
from shared.stores.base import join
from shared.stores.connect import stand_in
from shared.stores.local import LocalStore

_LARGEST = 1 << 20
_OFFICE = "http://schemas.openxmlformats.org"


class Content(NamedTuple):
    format: Format
    shape: Shape
    rows: int = ROWS


class Files:
    def __init__(self, values: Values, now: datetime) -> None:
        self._values, self._now = values, now
        # Each made-up file's bytes and modified time.
        self.made: dict[Path, tuple[bytes, datetime]] = {}
        self._contents: dict[bytes, Content] = {}

    def provide(
        self, service: Service, place: Place, filters: StoreReadSettings, content: Content, name: str = ""
    ) -> None:
        """`name` is for a file that the activity does not name."""
        at = partial(file_at, service, place)
        try:
            found = [at(place.store.stat(place.name).path)] if place.is_url else []
            found = found or [at(entry.path) for entry in select(place, filters, True).files]
        except HeadraceError:
            found = []
        if place.is_url:
            path = unquote(place.name.partition("?")[0]).strip("/") or url_name(str(service.properties.get("url")))
            if found and not at(path).is_file():
                return
            found = [at(path)] * bool(found)
        else:
            path = _path(place, filters, name or f"made_up{content.format.extension.replace('.txt', '.csv') or '.csv'}")
        if filters.file_list_path and not found:
            self._put(at(place.store.clean(filters.file_list_path)), path.rpartition("/")[2].encode(), self._now)
        for file in found:
            self.refit(file, content)
        if not found:
            self.write(at(stand_in(service).clean(path)), content, _within(filters, self._now))

    def write(self, file: Path, content: Content, modified: datetime | None = None) -> None:
        data = self._bytes(content, file.name)
        self._contents[data] = content
        self._put(file, data, modified or self._now - timedelta(minutes=1))

    def refit(self, file: Path, content: Content) -> None:
        """Gives a made-up file, or an exact copy of one, the format and columns that a later reader needs."""
        old = file.read_bytes() if file.is_file() and file.stat().st_size < _LARGEST else None
        if old is None or old not in self._contents:
            return
        if content.format.type != "Binary":
            content = content._replace(shape=Shape().becomes(content.shape).becomes(self._contents[old].shape))
            new, stat = self._bytes(content, file.name), file.stat()
            self._contents[new] = content
            file.write_bytes(new)
            os.utime(file, (stat.st_mtime,) * 2)
            copied = [path for path, (data, _) in self.made.items() if data == old]
            for origin in [file] if file in self.made else copied[-1:]:
                self.made[origin] = new, self.made[origin][1]

    def _put(self, file: Path, data: bytes, modified: datetime) -> None:
        if file.is_dir():  # the activity will say that it is no file
            return
        for parent in file.parents:
            if parent in self.made and parent.is_file():  # it was listed before anything showed it to be a folder
                parent.unlink()
                del self.made[parent]
        file.parent.mkdir(parents=True, exist_ok=True)
        write_file(file, data, modified)
        self.made[file] = data, modified

    def _bytes(self, content: Content, name: str) -> bytes:
        layout, stream = content.format, BytesIO()
        rows = self._values.rows(content.shape, content.rows)
        if layout.type == "Binary":
            inner = name.lower().removesuffix(layout.compression.extension)
            known = inner.endswith((".json", ".parquet", ".avro", ".orc", ".tsv"))
            plain = format_of(inner if known else "made_up.csv", {})
        else:
            plain = layout._replace(compression=Compression())
        if plain.type == "Excel":
            data = _workbook(rows, plain.dataset)
        elif plain.type == "Xml":
            data = _xml(rows[0] if rows and len(rows[0]) == 1 else {"root": rows[:1]}).encode()
        else:
            is_text = plain.takes == "text"
            batch = as_batch(content.shape, rows, as_text=is_text) if plain.takes != "documents" else None
            if is_text and plain.legacy is None:
                plain = plain._replace(writing=type(plain.writing)(quote_all_text=False))
            plain.write(stream, iter([document_batch(map(json.dumps, rows)) if batch is None else batch]), name)
            data = stream.getvalue()
            if skipped := getattr(plain.reading, "skip_line_count", 0):
                data = b"skipped\n" * skipped + data.removeprefix(BOM_UTF8)
        packed = BytesIO()
        with layout.compression.pack(packed) as archive, archive.entry("made_up.csv") as entry:
            entry.write(data)
        return packed.getvalue()


def write_file(file: Path, data: bytes, modified: datetime) -> None:
    file.write_bytes(data)
    os.utime(file, (modified.timestamp(),) * 2)


def file_at(service: Service, place: Place, path: str) -> Path:
    return Path(*(place.store if isinstance(place.store, LocalStore) else stand_in(service)).place_of(path))


def matching(pattern: str) -> str:
    """A path that the wildcards match."""
    pattern = re.sub(r"\{([^,}]*)[^}]*\}|\[(\w)[^\]]*\]", lambda found: found[1] or found[2] or "", pattern)
    return re.sub(r"\*+", "1", pattern).replace("?", "1")


def _path(place: Place, filters: StoreReadSettings, default: str) -> str:
    store = place.store
    if filters.prefix and not (filters.wildcard_folder_path or filters.wildcard_file_name):
        return join(place.container, store.clean(filters.prefix + default))
    folder = (
        join(place.container, store.clean(filters.wildcard_folder_path))
        if filters.wildcard_folder_path
        else place.folder
    )
    name = store.clean(filters.wildcard_file_name) or place.name
    if name.endswith("*") and "." not in name:
        name = name.rstrip("*") + default
    name = default if name in ("", "*.*") else name
    return join(matching(folder) if has_wildcard(folder) else folder, matching(name) if has_wildcard(name) else name)


def _within(filters: StoreReadSettings, now: datetime) -> datetime:
    start, end = filters.modified_datetime_start, filters.modified_datetime_end
    moment = min(now, end or now) - timedelta(minutes=1)
    return max(moment, start or moment)


def _xml(value: Any, name: str = "") -> str:
    if isinstance(value, list):
        return "".join(_xml(item, name) for item in value)
    own = {key: item for key, item in value.items() if key[0] != "@"} if isinstance(value, dict) else {"_value_": value}
    inner = "".join(escape(to_text(item)) if key == "_value_" else _xml(item, key) for key, item in own.items())
    pairs = value.items() if isinstance(value, dict) else ()
    attributes = "".join(f" {key[1:]}={quoteattr(to_text(item))}" for key, item in pairs if key[0] == "@")
    name = re.sub(r"[^\w.-]", "_", name)
    return f"<{name}{attributes}>{inner}</{name}>" if name else inner


def _workbook(rows: list[dict[str, Any]], settings: Any) -> bytes:
    """The smallest .xlsx file with these rows, on the sheet and at the range that the dataset names."""
    corner = re.match(r"([A-Z]*)(\d*)", settings.range.upper())
    assert corner
    left = sum((ord(letter) - 64) * 26**place for place, letter in enumerate(reversed(corner[1]))) - 1
    lines = [list(rows[0])] * bool(rows and settings.first_row_as_header) + [list(row.values()) for row in rows]
    cells = "".join(
        f'<row r="{number}">{"<c/>" * left}'
        + "".join(f'<c t="inlineStr"><is><t>{escape(to_text(cell))}</t></is></c>' for cell in line)
        + "</row>"
        for number, line in enumerate(lines, int(corner[2] or 1))
    )
    names = [*(f"Other{index}" for index in range(settings.sheet_index or 0)), settings.sheet_name or "Sheet1"]
    sheets = "".join(f'<sheet name={quoteattr(name)} sheetId="{at}" r:id="s"/>' for at, name in enumerate(names, 1))
    main, kinds = f'xmlns="{_OFFICE}/spreadsheetml/2006/main"', f"{_OFFICE}/officeDocument/2006/relationships"
    relation = f'<Relationship Id="s" Type="{kinds}/{{}}" Target="{{}}"/>'
    link = f'<Relationships xmlns="{_OFFICE}/package/2006/relationships">{relation}</Relationships>'
    stream = BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("_rels/.rels", link.format("officeDocument", "xl/workbook.xml"))
        archive.writestr("xl/_rels/workbook.xml.rels", link.format("worksheet", "worksheets/sheet1.xml"))
        archive.writestr("xl/workbook.xml", f'<workbook {main} xmlns:r="{kinds}"><sheets>{sheets}</sheets></workbook>')
        archive.writestr("xl/worksheets/sheet1.xml", f"<worksheet {main}><sheetData>{cells}</sheetData></worksheet>")
    return stream.getvalue()
