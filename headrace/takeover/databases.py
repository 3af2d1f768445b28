"""Builds a folder's stand-in databases, and checks the SQL of pipelines against them."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import msgspec

from headrace.takeover.pairing import created_in, key_of, keys_in
from headrace.takeover.uses import Use, engine_of, uses_of, with_callers
from shared.databases.model import DatabaseError, Table
from shared.definitions.factory import Factory
from shared.definitions.validation import Problem, Report
from shared.errors import HeadraceError
from shared.standins.sql import record, stand_in
from shared.standins.sql.base import StandIn
from shared.standins.sql.errors import Unsupported
from shared.standins.sql.projects.building import reason
from shared.standins.sql.projects.compiling import Compiler, Fault, compiler
from shared.standins.sql.record import Build


class Gap(msgspec.Struct):
    file: str
    line: int
    message: str
    pipelines: list[str]  # those that reach it
    blocks: bool  # false if it only leaves tables without some rows or constraints


class DatabaseReport(msgspec.Struct, rename="camel"):
    name: str  # the linked service's
    objects: int
    loaded: int  # made, with SQL that compiles
    gaps: list[Gap]
    shared_with: list[str]  # other linked services that use it
    is_out_of_date: bool


class Rebuilt(msgspec.Struct):
    name: str
    backup: str  # the earlier file, with all its rows


def short_path(path: Path) -> str:
    """From the current folder, if it is below that."""
    path = Path(os.path.abspath(path))
    return (path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path).as_posix()


def stand_ins(factory: Factory, folder: Path) -> list[tuple[StandIn, list[str]]]:
    """Each database that has a set-up script, with the linked services that use it. None is open yet."""
    found: dict[Path, tuple[StandIn, list[str]]] = {}
    for service in factory.all("linkedService"):
        if (engine := engine_of(service)) and os.path.isfile(folder / f"{service.name}.sql"):
            database = stand_in(folder, service.name, engine)
            found.setdefault(database.path, (database, []))[1].append(service.name)
    return list(found.values())


def rebuild(factory: Factory, folder: Path) -> list[Rebuilt]:
    """Builds anew each database whose SQL has changed. If that fails, the earlier file stays in use."""
    done = []
    for database, _ in stand_ins(factory, folder):
        with database:
            if not (database.path.exists() and database.script_path.exists() and database.is_out_of_date()):
                continue
        names = (database.path.with_name(f"{database.path.name}.{number}.bak") for number in count(1))
        backup = next(name for name in names if not name.exists())
        database.rebuild(backup)
        done.append(Rebuilt(database.path.stem, short_path(backup)))
    return done


def build(factory: Factory, folder: Path) -> list[DatabaseReport]:
    """Builds those that are missing, and reports on all."""
    uses, reports = uses_of(factory), []
    for database, services in stand_ins(factory, folder):
        with database:
            built = record.read(database.connection) or Build()
            reached: list[tuple[str, set[str]]] = []
            if built.gaps:
                with compiler(database.connection, database.path.stem) as compiling:
                    reach = _Reach(compiling)
                    reached = [(use.pipeline.name, reach.of(use)) for use in uses if use.service.name in services]
            gaps = []
            for gap in built.gaps:
                direct = {name for name, keys in reached if not keys.isdisjoint([*gap.objects, *gap.incomplete])}
                gaps.append(
                    Gap(
                        short_path(folder.resolve() / gap.file),
                        gap.line,
                        gap.message,
                        with_callers(factory, direct) if direct else [],
                        bool(gap.objects),
                    )
                )
            name = database.path.stem
            others = [each for each in services if each != name]
            reports.append(
                DatabaseReport(name, len(built.objects), built.loaded, gaps, others, database.is_out_of_date())
            )
    return reports


def check_sql(factory: Factory, folder: Path, report: Report) -> None:
    """Adds the problems of the T-SQL that the report's pipelines reach. Nothing runs, and no stand-in changes."""
    by_name = {each.name: each for each in report.pipelines}
    uses = [use for use in uses_of(factory) if use.pipeline.name in by_name and engine_of(use.service) == "sqlserver"]
    found: list[tuple[Use, Problem]] = []
    groups: dict[Path, tuple[StandIn, list[Use]]] = {}
    for use in uses:
        try:
            database = stand_in(folder, use.service.name, "sqlserver")
            groups.setdefault(database.path, (database, []))[1].append(use)
        except DatabaseError as error:
            found.append((use, Problem("error", str(error))))
    for database, own in groups.values():
        try:
            found += _problems(database, own, folder)
        except DatabaseError as error:
            found += [(use, Problem("error", str(error))) for use in own]
    blocked = set()
    for use, problem in found:
        if problem not in (problems := by_name[use.pipeline.name].problems):
            problems.append(problem)
        blocked |= {use.pipeline.name} if problem.severity == "error" else set()
    for name in with_callers(factory, blocked) if blocked else ():
        if (pipeline := by_name.get(name)) and pipeline.runnable:
            pipeline.runnable = False
            if name not in blocked:
                resource = factory.get("pipeline", name)
                message = "It calls a pipeline whose SQL cannot run on the stand-in."
                pipeline.problems.append(Problem("error", message, resource.file, f"pipeline '{name}'"))


@contextmanager
def _opened(database: StandIn) -> Iterator[StandIn]:
    """One that has no file yet is built in a folder that is thrown away."""
    if database.path.exists():
        with database:
            yield database
        return
    scratch = Path(tempfile.mkdtemp(prefix="headrace-"))
    try:
        with type(database)(scratch / database.path.name, database.dialect, database.script_path) as copy:
            yield copy
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _problems(original: StandIn, uses: list[Use], folder: Path) -> Iterator[tuple[Use, Problem]]:
    is_defined = original.path.exists() or original.script_path.exists()
    with _opened(original) as database, compiler(database.connection, database.path.stem) as compiling:
        gaps = (record.read(database.connection) or Build()).gaps
        stale = database.staleness()
        reach = _Reach(compiling)
        # These may be there by the time that they are needed.
        made = {key_of(use.text) for use in uses if use.kind == "table" and use.is_written}
        made |= reach.created(use.text for use in uses if use.kind == "sql")
        for use in uses:
            keys = reach.of(use)
            if stale:
                yield use, Problem("warning", stale, short_path(original.script_path))
            for gap in gaps:
                if not keys.isdisjoint([*gap.objects, *gap.incomplete]):
                    is_needed = not keys.isdisjoint(gap.objects)
                    where = f"{short_path(folder.resolve() / gap.file)}:{gap.line}"
                    yield use, Problem("error" if is_needed else "warning", gap.message, where)
            reported = {key for gap in gaps for key in gap.objects}
            faults = [(f"Line {each.line}: " * (use.kind == "sql"), each) for each in _own_faults(use, compiling)]
            faults += [(f"In {key}: ", each) for key in sorted(keys - reported) for each in reach.faults(key)]
            for start, fault in faults:
                named = {key_of(name) for name in str(fault.error).split("'")[1:2]}
                is_unsupported = isinstance(fault.error, Unsupported)
                if (
                    (fault.is_certain or is_defined)
                    and not (named & made)
                    and "which was not loaded" not in str(fault.error)
                ):
                    place = (use.pipeline.file, f"pipeline '{use.pipeline.name}'", use.activity)
                    yield (
                        use,
                        Problem(
                            "error" if is_unsupported and (is_defined or fault.is_certain) else "warning",
                            start + reason(fault.error),
                            *place,
                        ),
                    )


def _own_faults(use: Use, compiling: Compiler) -> list[Fault]:
    if not use.is_known or (use.kind == "table" and use.is_written):
        return []
    if use.kind == "sql":
        return compiling.script(use.text, list(use.variables))
    try:
        name = ".".join(f"[{part.replace(']', ']]')}]" for part in reversed(Table.parse(use.text)) if part)
    except HeadraceError:  # the run says what is wrong with it
        return []
    return compiling.script(f"EXEC {name}" if use.kind == "procedure" else f"SELECT 1 FROM {name}", [])


class _Reach:
    """What SQL reaches through a database's procedures, views, functions and synonyms."""

    def __init__(self, compiling: Compiler) -> None:
        self._compiling = compiling
        self._names: dict[str, set[str]] = {}
        self._faults: dict[str, list[Fault]] = {}

    def of(self, use: Use) -> set[str]:
        keys = list(keys_in(use.text) if use.kind == "sql" or not use.is_known else {key_of(use.text)})
        seen = set(keys)
        for key in keys:
            if key not in self._names and (routine := self._compiling.routines.get(key)):
                named = {key_of(routine.source)} if routine.kind == "SYNONYM" else keys_in(routine.source)
                self._names[key] = named | {
                    f"{routine.schema.lower()}.{each[4:]}" for each in named if each[:4] == "dbo."
                }
            keys += (new := self._names.get(key, set()) - seen)
            seen |= new
        return seen

    def faults(self, key: str) -> list[Fault]:
        if key not in self._faults:
            routine = self._compiling.routines.get(key)
            self._faults[key] = self._compiling.routine(routine) if routine else []
        return self._faults[key]

    def created(self, scripts: Iterator[str]) -> set[str]:
        """The objects that these scripts or any procedure makes."""
        sources = [*scripts, *(each.source for each in self._compiling.routines.values())]
        return {key for sql in sources for key in created_in(sql)}
