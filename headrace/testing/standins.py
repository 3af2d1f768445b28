"""A case's files and tables: written before the run, and read after it."""

import os
import shutil
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

import msgspec

from headrace.testing.cases import Case, CaseRun, InputFile
from headrace.testing.clock import moment
from headrace.testing.documents import as_written, plain, section
from shared.connections.resolver import Resolver, Service
from shared.databases import open_database
from shared.databases.database import Database
from shared.databases.model import Table
from shared.definitions import catalog
from shared.definitions.factory import Factory, references_in
from shared.definitions.formats import FORMATS
from shared.definitions.settings import Json
from shared.errors import HeadraceError, UsageError, did_you_mean
from shared.expressions import lookup
from shared.formats import Format, open_format
from shared.standins.sql.base import StandIn
from shared.standins.sql.projects.sqlcmd import ScriptError, anchored, read

if TYPE_CHECKING:
    import pyarrow as pa

_TEXT = {"type": "DelimitedText", "firstRowAsHeader": True}
_BY_SUFFIX: dict[str, Json] = {
    ".csv": _TEXT,
    ".txt": _TEXT,
    ".tsv": _TEXT | {"columnDelimiter": "\t"},
    ".json": {"type": "Json"},
    ".jsonl": {"type": "Json"},
    ".parquet": {"type": "Parquet"},
    ".avro": {"type": "Avro"},
    ".orc": {"type": "Orc"},
}


class StandIns:
    def __init__(self, factory: Factory, root: Path, now: datetime) -> None:
        self.root = root
        self._factory = factory
        self._now = now

    def fill(self, case: Case, case_folder: Path) -> None:
        self.root.mkdir()
        if case.local:
            self._copy(case_folder / case.local, self.root, self._now)
            for copied in self.root.glob("*.sql"):
                with suppress(ScriptError):  # the build reports it
                    if (moved := anchored(source := read(copied), case_folder / case.local)) != source:
                        copied.write_text(moved, encoding="utf-8", errors="surrogateescape")
        self._write_files(case.files, case_folder)
        for name, script in case.sql.items():
            service = self._service(name, "database")
            if (self.root / f"{service.name}.duckdb").exists():
                self._execute(name, script)
                continue
            with open(self.root / f"{service.name}.sql", "a", encoding="utf-8") as file:
                file.write(f"\n{anchored(script, case_folder)}\n")
            open_database(service).close()
        for path, rows in case.tables.items():
            self._write_table(path, rows)

    def change(self, run: CaseRun, case_folder: Path, now: datetime) -> None:
        """Makes the changes that come before one of a case's `runs`."""
        self._now = now
        for pattern in run.delete:
            if not (files := self.files(pattern)):
                raise UsageError(f"delete: no file matches '{pattern}'.")
            for file in files:
                file.unlink()
        self._write_files(run.files, case_folder)
        for name, script in run.sql.items():
            self._execute(name, script)
        for path, rows in run.tables.items():
            self._write_table(path, rows)

    def relative(self, path: str) -> str:
        """A path below the root, with the linked service's name in the same case as its folder."""
        name, _, rest = path.partition("/")
        if not rest.strip("/") or rest.startswith("/") or ".." in rest.split("/") or "\\" in path or "\0" in path:
            raise UsageError(f"'{path}' is not a path of the form LinkedService/container/folder/file.")
        return f"{self._service(name, 'files').name}/{rest}"

    def files(self, pattern: str) -> list[Path]:
        """`*` and `?` stay within a name, and `**` is any number of folders."""
        wild = self.relative(pattern).replace("[", "[[]").rstrip("/")
        if any("**" in part and part != "**" for part in wild.split("/")):
            raise UsageError(f"'{pattern}': ** must stand alone between slashes.")
        return sorted(file for file in self.root.glob(f"{wild}/*" if wild.endswith("**") else wild) if file.is_file())

    def table_rows(self, path: str) -> list[Json] | None:
        """None if there is no such table."""
        if folder := self._delta_folder(path):
            return _delta_rows(folder, path)
        database, table = self._open(path)
        with database:
            table = database.locate(table)
            if database.columns(table) is None:
                return None
            batches = database.read(f"SELECT * FROM {database.dialect.table(table)}")
            return [row for batch in batches for row in batch.to_pylist()]

    def emptying(self, paths: list[str]) -> dict[str, str]:
        """A case's `sql` that empties those of the tables that exist, in order."""
        scripts: dict[str, str] = {}
        for path in paths:
            (database, table), name = self._open(path), path.partition("/")[0]
            with database:
                if database.columns(table := database.locate(table)) is not None:
                    scripts[name] = scripts.get(name, "") + f"DELETE FROM {database.dialect.table(table)};\n"
        return scripts

    def stand_in_of(self, name: str) -> Service | None:
        """The linked service, if it has a stand-in of either kind."""
        for kind in ("database", "files"):
            with suppress(UsageError):
                return self._service(name, kind)
        return None

    def _execute(self, name: str, script: str) -> None:
        with open_database(self._service(name, "database")) as database:
            assert isinstance(database, StandIn)
            try:
                database.set_up(script)
            except HeadraceError as error:
                raise UsageError(f"sql.{name}: {error}") from None
            if database.connection.depth:
                raise UsageError(f"sql.{name} leaves a transaction open. End it with COMMIT.")

    def _delta_folder(self, path: str) -> Path | None:
        """None for a database's table. A name without a slash is a Lakehouse's `schema.table`."""
        name, _, table = path.partition("/")
        resource = self._factory.find("linkedService", name)
        entries = map(catalog.connector, [resource.type] if resource else self._assumed_types())
        kinds = {entry.stand_in for entry in entries if entry}
        if not table or "files" not in kinds or ("database" in kinds and "/" not in table):
            return None
        return self.root / self.relative(path if "/" in table else f"{name}/Tables/{table.replace('.', '/', 1)}")

    def _write_files(self, files: Json, case_folder: Path) -> None:
        for path, written in files.items():
            spec = section(InputFile, written if isinstance(written, dict) else {"text": _text(written)}, path)
            self._write_file(path, spec, case_folder)

    def _write_file(self, path: str, spec: InputFile, case_folder: Path) -> None:
        target = self.root / self.relative(path)
        modified = moment(spec.modified, f"{path}: modified") if spec.modified else self._now
        given = [spec.text is not None, spec.rows is not None, spec.source is not None, spec.json is not msgspec.UNSET]
        if sum(given) != 1:
            raise UsageError(f"{path} needs exactly one of text, rows, json and from.")
        target.parent.mkdir(parents=True, exist_ok=True)
        if spec.source is not None:
            self._copy(case_folder / spec.source, target, modified)
            return
        if spec.rows is not None:
            _write_rows(target, spec.rows, format_of(path, spec.format))
        elif spec.text is not None:
            target.write_bytes(spec.text.encode())
        else:
            target.write_bytes(msgspec.json.Encoder(decimal_format="number").encode(spec.json))
        os.utime(target, (modified.timestamp(),) * 2)

    def _copy(self, source: Path, target: Path, modified: datetime) -> None:
        def copy(original: Any, made: Any) -> None:
            shutil.copyfile(original, made)
            os.utime(made, (modified.timestamp(),) * 2)

        if not source.exists():
            raise UsageError(f"There is no file or folder '{source}'.")
        if source.is_dir():
            shutil.copytree(source, target, copy_function=copy, dirs_exist_ok=True)
        else:
            copy(source, target)

    def _write_table(self, path: str, rows: list[Json]) -> None:
        from shared.databases.writing import Writer

        batch = _batch(rows, f"tables.{path}")
        if folder := self._delta_folder(path):
            _append_to_delta(folder, batch, path)
            return
        database, table = self._open(path)
        try:
            with database, database.transaction():
                if database.columns(database.locate(table)) is None:
                    if not batch.num_columns:
                        raise UsageError("it has no rows to tell its columns from. Create it in `sql`.")
                    database.create_table(database.locate(table), batch.schema)
                if batch.num_columns:
                    Writer(database, database.locate(table), batch.schema.names).insert(each for each in [batch])
        except HeadraceError as error:
            raise UsageError(f"tables.{path}: {error}") from None

    def _open(self, path: str) -> tuple[Database, Table]:
        name, slash, table = path.partition("/")
        if not slash:
            raise UsageError(f"'{path}' is not a table of the form LinkedService/schema.table.")
        parsed = Table.parse(table)
        return open_database(self._service(name, "database")), parsed

    def _service(self, name: str, kind: str) -> Service:
        resource = self._factory.find("linkedService", name)
        types = [resource.type] if resource else self._assumed_types()
        for each in types if name.strip(".") else ():
            if (entry := catalog.connector(each)) and entry.stand_in == kind:
                resolver = Resolver(self._factory, self.root, self._now)
                return Service(resource.name if resource else name, each, entry, {}, "", self.root, resolver)
        if resource:
            raise UsageError(f"The linked service '{name}' ({resource.type}) has no stand-in for {kind}.")
        hint = did_you_mean(name, (known.name for known in self._factory.all("linkedService")))
        raise UsageError(f"There is no linked service '{name}'.{hint}")

    def _assumed_types(self) -> list[str]:
        """The types that references assume for a linked service whose name is computed, as Fabric's are."""
        references = references_in([each.properties for each in self._factory.every_resource()])
        return [reference["standIn"] for _, _, reference in references if reference.get("standIn")]


def format_of(path: str, written: Json) -> Format:
    """By the file's suffix, unless `written` has a dataset's `type` and `typeProperties`."""
    name = PurePosixPath(path.lower())
    packed = {"compression": {"type": "gzip"}} if name.suffix == ".gz" else {}
    settings = _BY_SUFFIX.get(name.with_suffix("").suffix if packed else name.suffix, {}) | plain(written)
    kind = lookup(FORMATS, str(settings.pop("type", "")))
    if kind is None:
        raise UsageError(f"{path}: its format is not known. Add one such as `format: {{type: Parquet}}`.")
    if kind != "DelimitedText" and "firstRowAsHeader" not in written:
        settings.pop("firstRowAsHeader", None)
    elif kind == "DelimitedText":
        settings.setdefault("firstRowAsHeader", True)
    known = (*FORMATS[kind].dataset.__struct_encode_fields__, "compression")
    for key in settings:
        if key not in known:
            raise UsageError(f"{path}: a {kind} format has no key '{key}'.{did_you_mean(key, known)}")
    return open_format(kind, packed | settings)


def file_rows(file: Path, layout: Format) -> list[Json]:
    from shared.formats.documents import is_documents, json_rows

    with open(file, "rb") as stream:
        batches = layout.read(stream, file.name)
        return [row for batch in batches for row in (json_rows(batch) if is_documents(batch) else batch.to_pylist())]


def _delta_rows(folder: Path, path: str) -> list[Json] | None:
    import pyarrow as pa
    from deltalake import DeltaTable

    if not (folder / "_delta_log").is_dir():
        return None
    try:
        rows: list[Json] = pa.table(DeltaTable(folder).scan()).to_pylist()
    except Exception as error:  # deltalake raises plain Exception too
        raise UsageError(f"The Delta table {path} cannot be read: {error}") from None
    return rows


def _append_to_delta(folder: Path, batch: "pa.RecordBatch", path: str) -> None:
    from deltalake import write_deltalake

    if not batch.num_columns:
        raise UsageError(f"tables.{path}: it has no rows to tell its columns from.")
    try:
        write_deltalake(folder, batch, mode="append", schema_mode="merge")
    except Exception as error:  # deltalake raises plain Exception too
        raise UsageError(f"tables.{path}: {error}") from None


def _text(written: Any) -> Any:
    return "" if written is None else as_written(written)


def _write_rows(file: Path, rows: list[Json], layout: Format) -> None:
    from shared.formats.documents import document_batch

    if layout.takes == "documents":
        batch = document_batch(map(msgspec.json.Encoder(decimal_format="number").encode, rows))
    elif layout.takes == "text":
        batch = _batch([{name: as_written(cell) for name, cell in row.items()} for row in rows], file.name)
    else:
        batch = _batch(plain(rows), file.name)
    with open(file, "wb") as stream:
        layout.write(stream, (each for each in [batch]), file.name)


def _batch(rows: list[Json], where: str) -> "pa.RecordBatch":
    import pyarrow as pa

    columns = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        cells = [row.get(name) for row in rows]
        kind = pa.string() if all(cell is None for cell in cells) else None
        if scales := [len(as_written(cell).partition(".")[2]) for cell in cells if isinstance(cell, Decimal)]:
            # A column as narrow as its first rows would refuse what the pipeline adds.
            kind = pa.decimal128(38, max(6, *scales))
        try:
            columns[name] = pa.array(cells, kind)
        except (pa.ArrowException, OverflowError):
            raise UsageError(
                f"{where}: the values of '{name}' are not of one type. Quote those that are text."
            ) from None
    return pa.RecordBatch.from_pydict(columns)
