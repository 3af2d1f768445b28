"""The list of commands, and the options that they share."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from shared.errors import UsageError

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
Options: TypeAlias = argparse.Namespace
Handler: TypeAlias = Callable[[Options], int]  # returns the exit code
FACTORY_HELP = "an ADF or Synapse Git folder, an ARM template or its zip, or a folder of Fabric pipelines"


class Command(NamedTuple):
    module: str
    summary: str


COMMANDS = {
    "demo": Command("demo", "write a sample factory with data, and run it"),
    "init": Command("init", "find a repository's factory and database projects, and set up stand-ins for them"),
    "validate": Command("validate", "report every problem in a factory's definitions, contacting nothing"),
    "lineage": Command("lineage", "show which datasets, tables and files feed which"),
    "support": Command("support", "list the supported types, with those of installed plug-ins"),
    "run": Command("run", "run a pipeline and wait for it"),
    "preview": Command("preview", "show a dataset, or a data flow at any step, writing nothing"),
    "sql": Command("sql", "query a linked service or its stand-in, once or at a prompt"),
    "eval": Command("evaluate", "evaluate an expression"),
    "runs": Command("history", "list top-level runs, newest first"),
    "show": Command("history", "show a run and its activities"),
    "why": Command("why", "explain why a run failed, and which failures it handled"),
    "cancel": Command("recover", "stop a run and its child runs"),
    "rerun": Command("recover", "run again with the same parameters"),
    "resume": Command("recover", "go on with a run whose process died"),
    "serve": Command("serve", "serve the API and the monitor, fire triggers, and resume interrupted runs"),
    "deploy": Command("deploy", "publish definitions for the API and triggers, in place of those published before"),
    "triggers": Command("triggers", "list, start, stop and preview triggers, and see their runs"),
    "watermarks": Command("watermarks", "list, set, reset and confirm the watermarks of incremental copies"),
    "keys": Command("keys", "add, list and revoke the API's keys, each with a role"),
    "audit": Command("keys", "list who changed definitions, triggers, watermarks and keys"),
    "alerts": Command("alerts", "list the receivers of alerts, or send them a test alert"),
    "backup": Command("backup", "copy the state to a file, also while it is in use"),
    "restore": Command("backup", "put a backup into a home folder or Table storage"),
    "rotate-key": Command("backup", "replace the key that encrypts the state"),
    "test": Command("test", "run pipeline tests, on stand-ins and mocks"),
    "record": Command("record", "write a finished run as a test case"),
    "schema": Command("schema", "print the JSON Schema of test cases, mocks, overrides or headrace.toml"),
    "try": Command("trying", "run pipelines on made-up data, in a scratch folder, contacting nothing"),
    "new": Command("new", "write the definitions of a copy"),
    "worker": Command("worker", "carry out the activities of a self-hosted integration runtime"),
    "package": Command("package", "write the Function app as a zip, to deploy with a remote build"),
}


def add_command(commands: Commands, name: str, handler: Handler, *examples: str) -> argparse.ArgumentParser:
    return add_verb(commands, name, handler, COMMANDS[name].summary, *examples)


def add_verb(commands: Commands, name: str, handler: Handler, summary: str, *examples: str) -> argparse.ArgumentParser:
    """A command, or a verb of one such as `triggers list`, with the options that all take."""
    parser = commands.add_parser(
        name,
        help=summary,
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog="examples:\n" + "\n".join(f"  {example}" for example in examples) if examples else None,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.set_defaults(handler=handler)
    shared = parser.add_argument_group("common options")
    shared.add_argument("--json", action="store_true", help="print JSON")
    shared.add_argument("--home", metavar="DIR", help="where state is kept (HEADRACE_HOME; default ./.headrace)")
    shared.add_argument("--local", metavar="DIR", help="stand in for stores and databases with files in this folder")
    shared.add_argument("--overrides", metavar="FILE", help="JSON that replaces linked services and parameters")
    shared.add_argument("--url", help="act on a running server or Function app (HEADRACE_URL, HEADRACE_KEY)")
    shared.add_argument("--config", metavar="FILE", help="settings (default: ./headrace.toml, if it is there)")
    return parser


def hide_options(parser: argparse.ArgumentParser, *names: str) -> None:
    """Leaves common options out of a command's help. They still parse, so that the command can say why it refuses."""
    for action in parser._actions:
        if action.dest in names:
            action.help = argparse.SUPPRESS


def add_rebuild(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--rebuild", action="store_true", help="build anew the stand-in databases whose SQL has changed"
    )


def add_parameters(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-p", dest="values", action="append", default=[], metavar="NAME=VALUE", help="a parameter")
    parser.add_argument("--parameters", metavar="FILE", help="a JSON object of parameters")


def parameters_of(options: Options) -> dict[str, Any]:
    from shared.definitions.loading import read_json

    values = read_json(Path(options.parameters)) if options.parameters else {}
    if not isinstance(values, dict):
        raise UsageError(f"{options.parameters} must hold a JSON object of parameter names and values.")
    for pair in options.values:
        name, value = name_and_value("-p", pair)
        values = {key: each for key, each in values.items() if key.lower() != name.lower()} | {name: value}
    return values


def name_and_value(option: str, pair: str) -> tuple[str, str]:
    name, equals, value = pair.partition("=")
    if not (name and equals):
        raise UsageError(f"Write {option} as NAME=VALUE.")  # not quoted, as the value may be a secret
    return name, value


def refuse_options(options: Options, reason: str, *names: str) -> None:
    """Refuses common options that would do nothing in this command."""
    for name in names:
        if getattr(options, name):
            raise UsageError(f"{reason}, so it does not take --{name}.")
