"""`headrace init`."""

import sys
from pathlib import Path

from headrace.commands.common import Commands, Options, add_command, add_rebuild, name_and_value, refuse_options
from headrace.commands.files import CommandFiles, describe_rebuilt
from headrace.commands.terminal import counted, print_json, printable, say
from headrace.takeover.databases import DatabaseReport, Gap, short_path
from headrace.takeover.starting import Started


def register(commands: Commands) -> None:
    parser = add_command(
        commands,
        "init",
        init,
        "headrace init .",
        "headrace init ./adf --database Sales=./sql/Sales.sqlproj --local ./stand-ins",
    )
    parser.add_argument(
        "repository", metavar="FACTORY", nargs="?", default=".", help="a factory, or a repository that holds one"
    )
    parser.add_argument(
        "--database",
        action="append",
        default=[],
        metavar="SERVICE=PATH",
        help="a linked service's .sqlproj, .dacpac, folder of .sql files or script",
    )
    add_rebuild(parser)


def init(options: Options) -> int:
    refuse_options(options, "`init` works on files", "url")
    config, options.factory = options.settings, options.repository
    given = [name_and_value("--database", pair) for pair in options.database]
    if config.factory and Path(options.factory).resolve() == config.file.parent.resolve():
        options.factory = str(config.factory)
    asks = sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty() and not options.json
    started = CommandFiles(options).init(given, rebuild=options.rebuild, ask=_ask if asks else None)
    if options.json:
        print_json(started)
    else:
        print(printable("\n\n".join(filter(None, _paragraphs(started)))))
    return 0


def _ask(service: str, projects: list[Path]) -> Path | None:
    choices = {str(number): path for number, path in enumerate(projects, 1)}
    say(
        "\n".join(
            [
                f"Which is the database of linked service '{service}'?",
                *(f"  {n}. {short_path(path)}" for n, path in choices.items()),
            ]
        )
    )
    while True:
        say("Its number, or Enter for none:")
        answer = sys.stdin.readline().strip()
        if not answer or answer in choices:
            return choices.get(answer)


def _paragraphs(started: Started) -> list[str]:
    def listed(heading: str, lines: list[str]) -> str:
        return "\n  ".join([heading, *lines]) if lines else ""

    free = list(dict.fromkeys(path for paths in started.unpaired.values() for path in paths))
    folder = Path(started.config).parent
    return [
        f"Factory: {started.factory}",
        listed("Other factories, which `headrace init PATH` would choose:", started.other_factories),
        *map(describe_rebuilt, started.rebuilt),
        *map(_described, started.databases),
        listed("These start as empty databases. Give one its SQL with --database SERVICE=PATH:", [*started.unpaired]),
        listed("No linked service has these:", free),
        listed(
            "Input files that the pipelines expect:",
            [f"{each.path}  ({_some(each.pipelines)})" for each in started.inputs],
        ),
        listed("These run only with --mocks mocks.yaml:", started.need_mocks),
        listed("These cannot run, and `headrace validate` says why:", started.refused),
        listed("Written:", started.written),
        listed("Already there, and left as they were:", started.kept),
        f"Next: {f'cd {folder} && ' if folder != Path() else ''}headrace try .",
    ]


def _described(database: DatabaseReport) -> str:
    loaded = f"{database.loaded:,} of {counted(database.objects, 'object')} loaded"
    lines = [f"Database {database.name}: {loaded if database.objects else 'made by its set-up script'}."]
    lines += [f"  It also serves {_some(database.shared_with)}."] if database.shared_with else []
    if database.is_out_of_date:
        lines.append("  Its SQL has changed since it was built. Use --rebuild to build it anew.")
    alike: dict[tuple[str, str], list[Gap]] = {}
    for gap in database.gaps:
        alike.setdefault((gap.file, gap.message), []).append(gap)
    for (file, message), gaps in alike.items():
        lines.append(f"  {file}:{_some([str(gap.line) for gap in gaps])}: {message}")
        for blocks, effect in ((True, "Blocks"), (False, "Tables may lack rows or constraints for")):
            names = sorted({name for gap in gaps if gap.blocks == blocks for name in gap.pipelines})
            lines += [f"    {effect} {', '.join(names)}."] if names else []
    return "\n".join(lines)


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + f" and {len(names) - 3} more" * (len(names) > 3)
