"""`init`: writes what a repository needs for its first local run, and overwrites nothing."""

import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path

import msgspec

from headrace.config import FILE_NAME
from headrace.takeover import databases, samples
from headrace.takeover.databases import DatabaseReport, Rebuilt, short_path
from headrace.takeover.finding import find_factories, repository_of, stand_ins_in, top_of
from headrace.takeover.pairing import pair, set_up_scripts
from headrace.takeover.uses import Use, uses_of
from headrace.testing.cases import cases_folder
from shared.definitions import validation
from shared.definitions.loading import Overrides, load_factory

# Given a linked service and the projects that it might have, chooses one or none.
Ask = Callable[[str, list[Path]], Path | None]
_IGNORED = "*.duckdb\n*.duckdb.*\n"


class Input(msgspec.Struct):
    """A file or folder that pipelines read and none writes. What an expression gives is in <angle brackets>."""

    path: str
    pipelines: list[str]


class Started(msgspec.Struct, rename="camel"):
    factory: str
    other_factories: list[str]
    local: str
    config: str
    databases: list[DatabaseReport]
    # Linked services that got no project, each with those that are left over.
    unpaired: dict[str, list[str]]
    inputs: list[Input]
    # Pipelines that `validate` refuses: those that the mocks file lets run, and the others.
    need_mocks: list[str]
    refused: list[str]
    written: list[str]
    kept: list[str]  # files that were there already
    rebuilt: list[Rebuilt]


def init(
    path: Path,
    local: Path | None,
    overrides: Overrides | None,
    given: Iterable[tuple[str, Path]],
    rebuild: bool = False,
    ask: Ask | None = None,
) -> Started:
    path = Path(os.path.abspath(path))
    found, *others = find_factories(path)
    factory = load_factory(found, overrides)
    top = top_of(path)
    existing = local or stand_ins_in(top, factory)
    folder = existing or top / "stand-ins"
    projects, undecided = pair(factory, repository_of(path), given, folder)
    undecided = {
        name: free
        for name, free in undecided.items()
        if not any(folder.joinpath(name + end).exists() for end in (".sql", ".duckdb"))
    }
    for name, free in list(undecided.items()):
        if ask and free and (chosen := ask(name, free)):
            projects[name] = [chosen]
            del undecided[name]
    if not existing and any(_includes_scripts_in(each, folder) for paths in projects.values() for each in paths):
        folder = top / ".stand-ins"
    uses, cases = uses_of(factory), cases_folder(found)
    files = {folder / f"{name}.sql": script for name, script in set_up_scripts(projects, folder).items()}
    files[folder / ".gitignore"] = _IGNORED
    files[top / FILE_NAME] = "".join(
        f"{key} = {json.dumps(Path(os.path.relpath(each, top)).as_posix(), ensure_ascii=False)}\n"
        for key, each in (("factory", found), ("local", folder))
    )
    files[top / "mocks.yaml"] = samples.mocks_file(factory)
    written = [file for file, text in files.items() if _write_new(file, text)]
    rebuilt = databases.rebuild(factory, folder) if rebuild else []
    reports = databases.build(factory, folder)
    inputs = _inputs(uses, folder)
    blocked = {name for each in reports for gap in each.gaps for name in gap.pipelines}
    verdicts = validation.validate(factory, local=True).pipelines
    runnable = [factory.get("pipeline", each.name) for each in verdicts if each.runnable]
    refused = [each.name for each in verdicts if not each.runnable]
    need_mocks = [name for name in refused if samples.runs_with_mocks(factory, name)]
    if case := samples.first_case(factory, runnable, uses, folder, cases, blocked):
        files[first := cases / "first-run.yaml"] = case
        written += [first] * _write_new(first, case)
    return Started(
        short_path(found),
        [*map(short_path, others)],
        short_path(folder),
        short_path(top / FILE_NAME),
        reports,
        {name: [*map(short_path, free)] for name, free in undecided.items()},
        inputs,
        need_mocks,
        [name for name in refused if name not in need_mocks],
        [*map(short_path, written)],
        [short_path(file) for file in files if file not in written],
        rebuilt,
    )


def _includes_scripts_in(project: Path, folder: Path) -> bool:
    """A folder of scripts or an SDK-style project holds every script below it, except in hidden folders."""
    return folder.is_relative_to(project.parent if project.suffix.lower() == ".sqlproj" else project)


def _write_new(file: Path, text: str) -> bool:
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        with open(file, "x", encoding="utf-8") as stream:
            stream.write(text)
    except FileExistsError:
        return False
    return True


def _inputs(uses: list[Use], folder: Path) -> list[Input]:
    files = [use for use in uses if use.kind == "file"]
    written = {(use.service.name, use.text) for use in files if use.is_written and use.is_known}
    readers: dict[str, set[str]] = {}
    for use in files:
        if not use.is_written and (use.service.name, use.text) not in written:
            readers.setdefault(f"{short_path(folder)}/{use.service.name}/{use.text}", set()).add(use.pipeline.name)
    return [Input(path, sorted(names)) for path, names in sorted(readers.items())]
