"""Tries a factory's pipelines, each in a scratch folder of its own."""

import logging
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import msgspec

from headrace.mocking import factory_mocks
from headrace.takeover.databases import short_path
from headrace.testing.writing import case_file
from headrace.trying.arguments import Callers
from headrace.trying.demands import FactoryDemands
from headrace.trying.deployment import deployed
from headrace.trying.report import Trial
from headrace.trying.saving import save_case
from headrace.trying.scratch import Originals, stand_ins_for
from headrace.trying.shapes import Shape
from headrace.trying.trial import Lessons, TrialRun, TrySetup
from shared.definitions.factory import Factory, Resource
from shared.definitions.loading.files import as_object
from shared.definitions.settings import Json
from shared.errors import UsageError, did_you_mean
from shared.expressions import lookup, to_text

log = logging.getLogger("headrace.trying")
_MOST_TRIES = 5
# In a home folder of kept runs: their stand-ins.
_KEPT = "tried"


def try_pipelines(
    path: Path,
    load: Callable[[Json], Factory],
    names: Sequence[str],
    local: Path | None,
    parameters: Json,
    mocks: Path | None = None,
    keep: Path | None = None,
    save: Path | None = None,
) -> Iterator[Trial]:
    """Without `names`, every pipeline, the top-level ones first. `load` takes further values for ARM parameters."""
    factory, made_up = deployed(load)
    callers = Callers(factory)
    everything = sorted(factory.all("pipeline"), key=lambda each: (each.name in callers.called, each.name.lower()))
    pipelines = [factory.get("pipeline", name) for name in dict.fromkeys(names)] or everything
    if not pipelines:
        raise UsageError("The factory has no pipelines. In a repository that holds one, run `headrace init .` first.")
    declared = {name: None for each in pipelines for name in as_object(each.properties.get("parameters"))}
    for name in parameters:
        if lookup(declared, name) is None:
            raise UsageError(f"No pipeline to try has a parameter '{name}'.{did_you_mean(name, declared)}")
    if keep and keep.exists() and any(keep.iterdir()) and not (keep / _KEPT).is_dir():
        raise UsageError(f"{keep} is in use. Made-up runs are kept in a folder of their own, so name a new one.")
    if save:
        for pipeline in pipelines:
            case_file(save, pipeline.name)  # refuses to overwrite, before anything has run
    answers = factory_mocks(mocks, factory) if mocks else {}
    with TemporaryDirectory(prefix="headrace-try-", ignore_cleanup_errors=True) as name:
        folder = Path(name).resolve()
        local, projects = (local, {}) if local else stand_ins_for(path, factory, folder / "found")
        originals = Originals(local, folder / "built")
        setup = TrySetup(FactoryDemands(factory), callers, originals, parameters, answers)
        for pipeline in pipelines:
            began = time.monotonic()
            try:
                trial = _try(setup, pipeline, folder / "scratch", keep, save)
            except UsageError as error:
                trial = Trial(
                    pipeline.name, "refused", str(error), "headrace" if "supported" in str(error) else "factory"
                )
            except Exception as error:  # one odd pipeline must not hide the results of the others
                log.exception("Trying pipeline %s hit a fault", pipeline.name)
                trial = Trial(pipeline.name, "refused", f"{type(error).__name__}: {error}", "headrace")
            shutil.rmtree(folder / "scratch", ignore_errors=True)
            used = to_text(msgspec.to_builtins(factory.needed_by(pipeline.name).resources)) if made_up else ""
            trial.made_up += [what for what, sign in made_up.items() if sign in used and trial.outcome != "refused"]
            services = {each.name for each in factory.needed_by(pipeline.name).all("linkedService")} if projects else ()
            trial.found_sql = sorted({short_path(each) for name in services for each in projects.get(name, [])})
            trial.top_level, trial.seconds = pipeline.name not in callers.called, round(time.monotonic() - began, 3)
            yield trial


def _try(setup: TrySetup, pipeline: Resource, scratch: Path, keep: Path | None, save: Path | None) -> Trial:
    """Starts afresh if the made-up data looks at fault, and the failure has shown how to make better data."""
    lessons: Lessons | None = Lessons(Shape())
    tried: list[tuple[TrialRun, Trial, Path]] = []
    while lessons and len(tried) < _MOST_TRIES:
        run, local = TrialRun(setup, pipeline, lessons), scratch / f"local-{len(tried)}"
        trial = run.run(scratch / f"home-{len(tried)}", local)
        tried.append((run, trial, local))
        lessons = None if trial.outcome == "clean" else run.better_lessons()
    run, trial, local = max(reversed(tried), key=lambda each: _progress(each[1]))
    if keep:
        (keep / _KEPT).mkdir(parents=True, exist_ok=True)
        local = Path(mkdtemp(dir=keep / _KEPT)).resolve() / "stand-ins"
        run = TrialRun(setup, pipeline, run.lessons)
        trial = run.run(keep, local)
        trial.run_id = run.finished.run_id
    if save:
        save_case(run, trial, local, case_file(save, pipeline.name))
    return trial


def _progress(trial: Trial) -> tuple[bool, int]:
    return trial.outcome == "clean", sum(each.how not in ("unreached", "failed") for each in trial.activities)
