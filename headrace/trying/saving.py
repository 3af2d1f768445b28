"""Saves a try as a case for `headrace test`, with its made-up files in a folder beside it."""

from pathlib import Path

from headrace.testing.cases import INPUTS, find_cases
from headrace.testing.runner import run_case
from headrace.testing.writing import SECRET, write_case
from headrace.trying.report import Trial
from headrace.trying.trial import TrialRun
from shared.databases import open_database
from shared.definitions.settings import Json


def save_case(run: TrialRun, trial: Trial, local: Path, file: Path) -> None:
    """Also runs the case, since its inputs are all there from the start, which may change what happens."""
    sources, inputs = run.inputs.sources, file.with_suffix(INPUTS)
    inputs.mkdir(parents=True)
    scripts = _copy_given(run, local, inputs / "given")
    files: Json = {}
    for path, (data, modified) in sources.files.made.items():
        name = path.relative_to(local.resolve()).as_posix()
        (inputs / name).parent.mkdir(parents=True, exist_ok=True)
        (inputs / name).write_bytes(data)
        files[name] = {"from": f"{inputs.name}/{name}", "modified": modified.isoformat()}
    outcomes = {each.name: "NotRun" if each.how == "unreached" else "Succeeded" for each in trial.activities}
    case: Json = {
        "pipeline": trial.name,
        "description": "Saved by `headrace try`. The inputs and the mocks' outputs are made up.",
        "clock": run.began.isoformat(),
        "parameters": run.arguments,
        "secrets": dict.fromkeys(run.secrets.asked, SECRET),
        "local": f"{inputs.name}/given" if (inputs / "given").exists() else "",
        "files": files,
        "sql": {name: _script(statements) for name, statements in scripts.items()},
        "mocks": {run.reachable.label_at(key): {"output": outputs[-1]} for key, outputs in run.inputs.answers.items()},
        "expect": {"activities": outcomes} if trial.outcome == "clean" else {},
    }
    write_case(case, file)
    trial.saved = file.as_posix()
    trial.saved_problems = run_case(find_cases([file])[0], lambda _: run.setup.demands.factory).problems


def _copy_given(run: TrialRun, local: Path, target: Path) -> dict[str, list[str]]:
    """Writes what a case's YAML cannot hold: the user's own stand-ins, and Delta tables. Returns the other SQL."""
    sources, originals = run.inputs.sources, run.setup.originals
    scripts = dict(sources.tables.scripts)
    for folder in local.iterdir():
        originals.copy_folder(folder.name, target)
    for service in (each._replace(local=target) for each in sources.tables.services if originals.has(each.name)):
        target.mkdir(exist_ok=True)
        originals.copy(service)
        with open_database(service) as database:
            for statement in scripts.pop(sources.tables.database(service).path.stem, []):
                database.execute(statement)
    for folder, batch in sources.deltas.items():
        from deltalake import write_deltalake  # slow to load

        write_deltalake(target / folder.relative_to(local), batch)
    return scripts


def _script(statements: list[str]) -> str:
    return "".join(f"{statement};\n" for statement in statements)
