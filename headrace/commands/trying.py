"""`headrace try`."""

import sys
from collections.abc import Iterator
from textwrap import indent

from headrace.commands.common import (
    FACTORY_HELP,
    Commands,
    Options,
    add_command,
    add_parameters,
    parameters_of,
    refuse_options,
)
from headrace.commands.terminal import counted, print_json, printable
from headrace.factory import Factory
from headrace.trying.report import Trial
from shared.errors import first_few

_LISTED = 8
_BLAMES = {
    "factory": "This looks like a fault in the factory.",
    "data": "This looks like a fault in the made-up data. Give your own with -p, --local or --mocks.",
    "headrace": "This is a gap in Headrace, and not a fault in the factory.",
}


def register(commands: Commands) -> None:
    parser = add_command(
        commands,
        "try",
        try_pipelines,
        "headrace try ./my-factory",
        "headrace try ./my-factory LoadOrders -p day=2024-01-31 --keep ./tried",
        "headrace try ./my-factory LoadOrders --save ./my-factory/tests",
    )
    parser.add_argument("factory", metavar="FACTORY", help=FACTORY_HELP)
    parser.add_argument("pipelines", metavar="PIPELINE", nargs="*", help="the pipelines to try (default: all)")
    add_parameters(parser)
    parser.add_argument("--mocks", metavar="FILE", help="YAML answers for activities, as in a test case's `mocks`")
    parser.add_argument("--keep", metavar="DIR", help="keep the runs and their data in this new home folder")
    parser.add_argument("--save", metavar="DIR", help="save each run in this folder, as a case for `headrace test`")


def try_pipelines(options: Options) -> int:
    refuse_options(options, "A try runs in a scratch folder", "url")
    factory, trials = Factory(options.factory, local=options.local, overrides=options.overrides), []
    for trial in factory.each_try(
        *options.pipelines, parameters=parameters_of(options), mocks=options.mocks, keep=options.keep, save=options.save
    ):
        trials.append(trial)
        text = "\n".join(_described(trial, None if options.pipelines else _LISTED))
        print(printable(text), file=sys.stderr if options.json else sys.stdout, flush=True)
    if options.json:
        print_json({"pipelines": trials})
    else:
        print(f"\n{_total('All pipelines', trials)}")
        if 0 < len(top := [each for each in trials if each.top_level]) < len(trials):
            print(_total("Top-level pipelines", top))
        if any(each.stubbed for each in trials):
            print("If you have the SQL that was stubbed, name it: headrace init . --database SERVICE=PATH")
        if options.keep:
            print(f"To see the runs: headrace serve --home {options.keep}")
    return 0 if all(trial.outcome == "clean" for trial in trials) else 1


def _total(title: str, trials: list[Trial]) -> str:
    outcomes = [trial.outcome for trial in trials]
    counts = ", ".join(f"{outcomes.count(each)} {each}" for each in ("clean", "failed", "refused"))
    return f"{title}: {counts}; {sum(bool(each.rows_written or each.files_written) for each in trials)} wrote data"


def _described(trial: Trial, most: int | None) -> Iterator[str]:
    ran = sum(each.how == "ran" for each in trial.activities)
    wrote = f"{counted(trial.rows_written, 'row')} and {counted(trial.files_written, 'file')}"
    facts = f"  ({ran} of {len(trial.activities)} activities ran; wrote {wrote})" * (trial.outcome != "refused")
    yield f"{trial.outcome.upper():8}{trial.name}{facts}"
    lines = [trial.message, _BLAMES[trial.blame]] if trial.blame else []
    lists = {
        "SQL from": trial.found_sql,
        "Made up": trial.made_up,
        "Mocked": [f"{each.name} ({each.note})" for each in trial.activities if each.how == "mocked"],
        "Stubbed": trial.stubbed,
        "Not reached": trial.unreached,
    }
    lines += [f"{title}: {first_few(names, most or len(names))}" for title, names in lists.items() if names]
    lines += [f"Warning from {each.activity_name}: {each.message}" for each in trial.warnings[:most]]
    lines += [f"Warnings left out: {len(trial.warnings[most:]):,}"] * bool(most and trial.warnings[most:])
    lines += [f"Kept as run {trial.run_id}"] * bool(trial.run_id)
    lines += [f"Saved as {trial.saved}{', which does not pass yet:' * bool(trial.saved_problems)}"] * bool(trial.saved)
    yield from (indent(line, " " * 8) for line in (*lines, *trial.saved_problems))
