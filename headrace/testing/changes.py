"""Which cases a Git change can affect."""

import io
import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

from headrace.testing.cases import RawCase
from shared.definitions.factory import Factory
from shared.definitions.loading import load_factory, load_overrides
from shared.errors import UsageError

# A stand-in's script can include these from anywhere, as it does a database project.
_SQL_SUFFIXES = (".sql", ".sqlproj", ".dacpac")


class Changes:
    """All that differs between a commit and the files on disk, whether it is committed or not."""

    def __init__(self, path: Path, overrides: Path | None, reference: str) -> None:
        path = path.resolve()
        folder = path if path.is_dir() else path.parent
        self._top = top = Path(os.fsdecode(_git(folder, "rev-parse", "--show-toplevel")).rstrip("\r\n")).resolve()
        try:
            commit = _git(top, "rev-parse", "--verify", "--end-of-options", f"{reference}^{{commit}}").decode().strip()
        except UsageError:
            raise UsageError(f"--changed: {top} has no commit '{reference}'. A shallow clone may lack it.") from None
        self._edited = self._files("diff", "--name-only", "--no-renames", "-z", commit, "--")
        self._edited |= self._files("ls-files", "--others", "--exclude-standard", "-z")
        self._tracked = self._files("ls-files", "-z")
        self._overrides = overrides
        given = load_overrides(overrides) if overrides else None
        self._now = load_factory(path, given)
        self._before: Factory | None
        with TemporaryDirectory(prefix="headrace-changed-") as scratch:
            copy = Path(scratch, folder.name)
            try:
                ZipFile(io.BytesIO(_git(folder, "archive", "--format=zip", "-0", commit, "."))).extractall(copy)
                self._before = load_factory(copy / path.relative_to(folder), given)
            except UsageError:  # the commit has no such factory
                self._before = None

    def reach(self, written: RawCase) -> bool:
        """In doubt it is true, as for a case that is wrongly written."""
        try:
            case = written.parse()
            runs = case.each_run()
            if self._before is None or any(
                _needs(self._before, run.pipeline) != _needs(self._now, run.pipeline) for run in runs
            ):
                return True
        except UsageError:
            return True
        files = (file for each in (case, *runs) for file in each.files.values())
        named = [case.local, *(file.get("from") for file in files if isinstance(file, dict))]
        inputs = [written.file, self._overrides, *(written.file.parent / str(name) for name in named if name)]
        has_sql = bool(case.local or case.sql)
        return any(self._has_changed(path.resolve()) for path in inputs if path) or (
            has_sql and any(file.suffix.lower() in _SQL_SUFFIXES for file in self._edited)
        )

    def _has_changed(self, path: Path) -> bool:
        """What Git does not track may have."""
        if path in self._tracked:
            return path in self._edited
        return any(file.is_relative_to(path) for file in self._edited) or not any(
            file.is_relative_to(path) for file in self._tracked
        )

    def _files(self, *arguments: str) -> set[Path]:
        return {self._top / os.fsdecode(name) for name in _git(self._top, *arguments).split(b"\0") if name}


def _needs(factory: Factory, pipeline: str) -> object:
    part = factory.needed_by(pipeline)
    resources = {
        (each.kind, each.name): (each.properties, each.broken, each.library_variables) for each in part.every_resource()
    }
    return part.name, part.global_parameters, resources


def _git(folder: Path, *arguments: str) -> bytes:
    try:
        done = subprocess.run(["git", "-C", folder, *arguments], capture_output=True, check=False)
    except FileNotFoundError:
        raise UsageError("--changed needs the `git` command.") from None
    if done.returncode:
        raise UsageError(f"--changed: Git says: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout
