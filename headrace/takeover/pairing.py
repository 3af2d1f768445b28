"""Tells which database project belongs to which linked service, by the objects that the pipelines name."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from headrace.takeover.finding import repository_files
from headrace.takeover.uses import engine_of, uses_of
from shared.definitions.factory import Factory, Resource
from shared.errors import UsageError
from shared.standins.sql.projects import sqlcmd
from shared.standins.sql.projects.reading import Project, read_project
from shared.standins.sql.projects.sqlcmd import PROJECT_SUFFIXES, ScriptError

# Projects keep copies of these so that they build. They describe the server's own objects.
_SERVER_PACKAGES = ("master.dacpac", "msdb.dacpac")
_PART = r'(?:\[[^]\n]+\]|"[^"\n]+"|\w+)'
_NAME = rf"({_PART}(?:\s?\.\s?{_PART})*)"
_CREATED = re.compile(
    rf"(?i)\bCREATE\s+(?:OR\s+ALTER\s+)?(?:EXTERNAL\s+)?(?:TABLE|VIEW|PROC(?:EDURE)?|FUNCTION|SYNONYM)\s+{_NAME}"
)
_USED = re.compile(
    rf"(?i)\b(?:FROM|JOIN|INTO|INSERT(?:\s+INTO)?|UPDATE|MERGE(?:\s+INTO)?|USING|APPLY|TABLE|REFERENCES|FOR|EXEC(?:UTE)?(?:\s+@\w+\s*=)?)\s+{_NAME}"
    rf"|(?<![\w\]])({_PART}\.{_PART})\s*\("
)


class Pairing(NamedTuple):
    projects: dict[str, list[Path]]  # by linked service
    # Linked services for which nothing was found, each with the projects that it might have.
    undecided: dict[str, list[Path]]


class _Candidate(NamedTuple):
    path: Path
    name: str
    objects: set[str]
    others: set[Path]  # the projects that it refers to


def keys_in(sql: str) -> set[str]:
    """The objects that SQL, or an expression that builds it, seems to name. A key is a lower-case `schema.name`."""
    return {key_of(first or second) for first, second in _USED.findall(sql)}


def created_in(sql: str) -> set[str]:
    """Also by SELECT INTO."""
    return set(
        map(key_of, _CREATED.findall(sql) + re.findall(rf"(?i)(?<!INSERT)(?<!MERGE)\s+INTO\s+{_NAME}\s+FROM\b", sql))
    )


def key_of(name: str) -> str:
    parts = [each.strip('[]"').lower() for each in re.findall(_PART, name)]
    return ".".join(["dbo", *parts][-2:])


def pair(
    factory: Factory, repository: Path, given: Iterable[tuple[str, Path]] = (), skipped: Path | None = None
) -> Pairing:
    """`given` pairs are kept. `skipped` is the folder of stand-ins, whose scripts are no project."""
    projects: dict[str, list[Path]] = {}
    for name, path in given:
        service = factory.get("linkedService", name)
        if engine_of(service) != "sqlserver":
            raise UsageError(
                f"Linked service '{service.name}' ({service.type}) has no T-SQL stand-in, as a project needs."
            )
        projects.setdefault(service.name, []).append(_project_at(path))
    wanted: dict[str, set[str]] = defaultdict(set)
    for use in uses_of(factory):
        if engine_of(use.service) == "sqlserver" and use.service.name not in projects:
            is_name = use.kind != "sql" and use.is_known
            wanted[use.service.name] |= {key_of(use.text)} if is_name else keys_in(use.text.replace("\\n", " "))
    if not wanted:
        return Pairing(projects, {})
    files = [file for file in repository_files(repository) if not (skipped and file.is_relative_to(skipped))]
    own = (file for file in files if file.name.lower() not in _SERVER_PACKAGES)
    declared = [_candidate(read_project(file, {})) for file in own if file.suffix.lower() in PROJECT_SUFFIXES]
    loose = _LooseFiles(files, repository)
    undecided = []
    for name, keys in wanted.items():
        if found := _best(factory.get("linkedService", name), keys, declared, loose):
            projects[name] = found
        else:
            undecided.append(name)
    taken = {path for paths in projects.values() for path in paths}
    taken |= {other for each in declared if each.path in taken for other in each.others}
    names = {each.name for each in declared if each.path in taken}
    free = [
        each.path
        for each in declared
        if each.path not in taken and each.name not in names and each.others.isdisjoint(taken)
    ]
    free += [] if declared or taken else loose.top()
    if len(undecided) == len(free) == len(wanted) == 1 and not projects:
        return Pairing({undecided[0]: free}, {})
    return Pairing(projects, dict.fromkeys(undecided, free))


def set_up_scripts(projects: dict[str, list[Path]], folder: Path) -> dict[str, str]:
    """The set-up script of each linked service, for a folder of stand-ins.

    Services share a database if they have the same projects, or if one's project refers to the other's.
    """
    known: dict[Path, Project] = {}
    groups: list[tuple[list[str], dict[Path, _Candidate]]] = []
    for service, paths in projects.items():
        own = {
            each.path: _candidate(each, alone=True) for path in paths for each in read_project(path, {}, known).walk()
        }
        joined = [service]
        for group in list(groups):
            both = {**group[1], **own}
            is_distinct = len({key for each in both.values() for key in each.objects}) == sum(
                len(each.objects) for each in both.values()
            )
            if own.keys() == group[1].keys() or (own.keys() & group[1].keys() and is_distinct):
                groups.remove(group)
                joined, own = group[0] + joined, both
        groups.append((joined, own))
    scripts = {}
    for services, reached in groups:
        first, *others = sorted(services, key=lambda name: (len(name), name))  # most of Fabric's names are long ids
        paths = [path for path in reached if any(path in projects[name] for name in (first, *others))]
        lines = "".join(f":r {sqlcmd.quoted(os.path.relpath(path.resolve(), folder.resolve()))}\n" for path in paths)
        unset = {
            name.lower(): f'-- :setvar {name} ""\n'
            for path in paths
            for script in (*known[path].before, *known[path].after)
            for _, name in re.findall(rf"(?s)(--[^\n]*|/\*.*?\*/)|{sqlcmd.VARIABLE.pattern}", script.text)
            if name
        }
        if unset:
            lines = f"-- The deployment scripts need values for these:\n{''.join(unset.values())}{lines}"
        scripts[first] = f"{lines}\n-- Statements below run after the project's, to add rows for example.\n"
        scripts |= dict.fromkeys(
            others, f"-- The same database as another linked service.\n:connect {sqlcmd.quoted(first)}\n"
        )
    return scripts


def _project_at(path: Path) -> Path:
    path = Path(os.path.abspath(path))
    if path.is_dir():
        inner = [each for each in path.iterdir() if each.suffix.lower() == ".sqlproj"]
        if len(inner) == 1 or any(file.suffix.lower() == ".sql" for file in repository_files(path)):
            return inner[0] if len(inner) == 1 else path
    elif path.is_file() and path.suffix.lower() in (*PROJECT_SUFFIXES, ".sql"):
        return path
    raise UsageError(f"{path} is not a .sqlproj, a .dacpac, a .sql file or a folder that holds one.")


def _objects_in(sql: str) -> set[str]:
    return set(map(key_of, _CREATED.findall(sql)))


def _candidate(project: Project, alone: bool = False) -> _Candidate:
    """Unless `alone`, with the objects of the projects that are parts of the same database."""
    parts = [project] if alone else project.same_database()
    objects = {key for part in parts for script in part.scripts for key in _objects_in(script.text)}
    return _Candidate(project.path, project.name, objects, {each.path for each in project.walk()} - {project.path})


def _best(service: Resource, keys: set[str], declared: list[_Candidate], loose: "_LooseFiles") -> list[Path]:
    words = set(re.findall(r"[\w-]+", msgspec.json.encode(service.properties.get("typeProperties")).decode().lower()))

    def rank(each: _Candidate) -> tuple[int, bool, bool, int]:
        is_named = each.name.lower() in words or (len(each.name) > 2 and each.name.lower() in service.name.lower())
        return len(keys & each.objects), is_named, each.path.suffix.lower() == ".sqlproj", -len(each.objects)

    best = max(declared, key=rank, default=None)
    count, is_named = rank(best)[:2] if best else (0, False)
    folder, in_folder = loose.best(keys)
    if folder and in_folder > count:
        return [folder]
    return [best.path] if best and (count or is_named) else []


class _LooseFiles:
    """The scripts that are in no project."""

    def __init__(self, files: list[Path], repository: Path) -> None:
        self._repository = repository
        self._projects = {file.parent for file in files if file.suffix.lower() == ".sqlproj"}
        self._defines: dict[Path, set[str]] = {}
        self._names = cache(lambda file: keys_in(sqlcmd.read(file)))  # slow, and seldom needed for all
        for file in files:
            if file.suffix.lower() == ".sql" and self._projects.isdisjoint(file.parents):
                with suppress(ScriptError):
                    self._defines[file] = _objects_in(sqlcmd.read(file))

    def top(self) -> list[Path]:
        folders = [file.parent for file, keys in self._defines.items() if keys]
        return [Path(os.path.commonpath(folders))] if folders else []

    def best(self, keys: set[str]) -> tuple[Path | None, int]:
        """The smallest folder that has the most of these objects and the scripts that go with them, and that count."""
        counts: dict[Path, set[str]] = defaultdict(set)
        for file, defined in self._defines.items():
            for folder in file.parents if defined & keys else ():
                if folder.is_relative_to(self._repository):
                    counts[folder] |= defined & keys
        if not counts:
            return None, 0
        folder = max(counts, key=lambda each: (len(counts[each]), len(each.parts)))
        count = len(counts[folder])
        for wider in folder.parents:
            inside = {file for file in self._defines if file.is_relative_to(folder)}
            added = {file for file in self._defines if file.is_relative_to(wider)} - inside
            had = {key for file in inside for key in self._defines[file]}
            gains = {key for file in added for key in self._defines[file]}
            if not wider.is_relative_to(self._repository) or len(gains & had) > len(had) / 2:
                break  # another copy of the same database
            new = gains - had
            if any(self._names(file) & had for file in added) or (
                new and any(self._names(file) & new for file in inside)
            ):
                folder = wider
            elif added:
                break
        return folder, count
