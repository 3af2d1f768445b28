"""Finds the factories and the database projects in a repository."""

import os
import re
from contextlib import suppress
from pathlib import Path

from shared.definitions.factory import Factory
from shared.definitions.loading import load_factory
from shared.errors import UsageError
from shared.standins.sql.projects.reading import files_under
from shared.standins.sql.projects.sqlcmd import ScriptError

_TEMPLATE = re.compile(rb'(?i)(factories|workspaces)/pipelines"|"type"\s*:\s*"(data)?pipelines"')
_TEMPLATE_BYTES = 32 * 2**20


def find_factories(path: Path) -> list[Path]:
    """`path` itself if it is a factory. Otherwise those below it, the one with the most pipelines that load first."""
    if not path.is_dir():
        load_factory(path)
        return [path]
    files = repository_files(path)
    sources = [file for file in files if file.suffix.lower() == ".json"]
    fabric = [file.parent for file in sources if file.name == "pipeline-content.json"]
    folders = {file.parent.parent for file in sources if file.parent.name.lower() in ("pipeline", "pipelines")}
    if path in folders and _pipelines(path):
        return [path]
    folders |= (
        {Path(os.path.commonpath([each.parent for each in fabric])) if path not in fabric else path}
        if fabric
        else set()
    )
    counts = {folder: _pipelines(folder) for folder in sorted(folders) if folder.is_relative_to(path)}
    if not any(counts.values()) and not _pipelines(path):
        others = [*filter(_is_template, sources), *(file for file in files if file.suffix.lower() == ".zip")]
        counts = {file: _pipelines(file) for file in others}
    found = sorted(filter(counts.get, counts), key=lambda each: (-counts[each], len(each.parts)))
    if not found:
        load_factory(path)  # says what is wrong, unless this is a folder of loose definitions
    return found or [path]


def repository_of(path: Path) -> Path:
    """Where to look for the SQL of the factory at `path`: its clone, or the current folder if that holds it."""
    folder = Path(os.path.abspath(path if path.is_dir() else path.parent))
    clone = next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)
    here = Path.cwd()
    is_project = folder.is_relative_to(here) and here not in (Path.home(), Path(here.anchor))
    return (
        here if is_project and (clone is None or (here.is_relative_to(clone) and here != folder)) else clone or folder
    )


def stand_ins_in(top: Path, factory: Factory) -> Path | None:
    """The folder of stand-ins that `top` has under one of the usual names, if any."""
    names = [service.name + end for service in factory.all("linkedService") for end in ("", ".sql", ".duckdb")]
    folders = (top / "stand-ins", top / ".stand-ins", top / "local")
    return next((each for each in folders if any(os.path.exists(each / name) for name in names)), None)


def top_of(path: Path) -> Path:
    """Where `init` puts its files: the current folder, or the factory's if that is elsewhere."""
    return Path.cwd() if path.is_relative_to(Path.cwd()) else path if path.is_dir() else path.parent


def repository_files(folder: Path) -> list[Path]:
    try:
        return list(files_under(folder))
    except ScriptError as error:
        raise UsageError(f"{folder}: {error}") from None


def _pipelines(path: Path) -> int:
    with suppress(UsageError):
        return sum(not each.broken for each in load_factory(path).all("pipeline"))
    return 0


def _is_template(file: Path) -> bool:
    with suppress(OSError):
        return file.is_file() and file.stat().st_size <= _TEMPLATE_BYTES and bool(_TEMPLATE.search(file.read_bytes()))
    return False
