"""Copies the user's stand-ins into a scratch folder, each when it is first used. The originals are only read."""

import os
import shutil
from contextlib import suppress
from functools import partial
from pathlib import Path

from headrace.takeover.finding import repository_of, stand_ins_in, top_of
from headrace.takeover.pairing import pair, set_up_scripts
from shared.connections.resolver import Service
from shared.databases import open_database
from shared.definitions.factory import Factory
from shared.standins.sql.base import StandIn
from shared.stores.connect import lakehouses_of


def stand_ins_for(path: Path, factory: Factory, empty: Path) -> tuple[Path, dict[str, list[Path]]]:
    """Those that `init` would use. If there are none, the repository's projects get set-up scripts in `empty`.

    Also gives those projects, by linked service.
    """
    path = Path(os.path.abspath(path))
    if found := stand_ins_in(top_of(path), factory):
        return found, {}
    empty.mkdir()
    projects = pair(factory, repository_of(path)).projects
    for name, script in set_up_scripts(projects, empty).items():
        (empty / f"{name}.sql").write_text(script, encoding="utf-8")
    return empty, projects


class Originals:
    def __init__(self, folder: Path | None, built: Path) -> None:
        """`built` gets one copy of each database for all pipelines, which is made anew if its SQL has changed."""
        self._folder, self._built = folder, built

    def has(self, name: str) -> bool:
        folder = self._folder
        return folder is not None and any((folder / f"{name}{end}").exists() for end in ("", ".sql", ".duckdb"))

    def copy(self, service: Service) -> None:
        """Into the folder that the service uses, unless that has it already."""
        for shortcut in (one for lakehouse in lakehouses_of(service) for one in lakehouse.shortcuts.values()):
            if shortcut.folder and service.local:
                self.copy_folder(shortcut.folder, service.local)
        if not (self._folder and service.local and self.has(service.name)):
            return
        if service.entry.stand_in == "database":
            self._copy_database(service, self._folder, service.local)
        else:
            self.copy_folder(service.name, service.local)

    def copy_folder(self, name: str, scratch: Path) -> None:
        if self._folder and (self._folder / name).is_dir() and not (scratch / name).exists():
            shutil.copytree(self._folder / name, scratch / name, ignore_dangling_symlinks=True)

    def _copy_database(self, service: Service, folder: Path, scratch: Path) -> None:
        original = open_database(service._replace(local=folder))  # opens no file yet
        assert isinstance(original, StandIn)
        name = original.path.name
        if original.path.stem != service.name:  # its script only names the linked service whose database it shares
            shutil.copyfile(folder / f"{service.name}.sql", scratch / f"{service.name}.sql")
        if (scratch / name).exists():
            return
        built = self._built / name
        if not built.exists():
            self._built.mkdir(exist_ok=True)
            _copy_database_file(original.path, built)
            database = partial(type(original), built, original.dialect, original.script_path)
            with database() as copy:
                is_out_of_date = copy.is_out_of_date()
            if is_out_of_date:
                built.unlink()
                with database() as fresh:
                    fresh.query("SELECT 1")
        _copy_database_file(built, scratch / name)


def _copy_database_file(source: Path, target: Path) -> None:
    for ending in ("", ".wal"):
        with suppress(FileNotFoundError):
            shutil.copy2(f"{source}{ending}", f"{target}{ending}")
