"""The commands. Each module has `register(commands)`, and only the one that is asked for gets imported."""

import argparse
import io
import logging
import os
import re
import sys
from collections.abc import Sequence
from importlib import import_module

from headrace.commands.common import COMMANDS
from headrace.commands.configured import configured, make_factory_optional
from headrace.commands.terminal import logs_are_json, print_json, say, show_logs
from shared.errors import HeadraceError, UsageError

_EXAMPLES = """examples:
  headrace demo
  headrace validate ./my-factory
  headrace run ./my-factory LoadOrders -p day=2024-01-31 --local ./stand-ins
  headrace serve ./my-factory --local ./stand-ins"""


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print("headrace", version("headrace"))
        parser.exit()


def dispatch(arguments: Sequence[str]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # JSON is UTF-8, whatever the locale
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    parser = argparse.ArgumentParser(
        prog="headrace",
        description="Runs Azure Data Factory definitions, unchanged.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    asked = next((each for each in arguments if not each.startswith("-")), "")
    if asked in COMMANDS:
        import_module(f"{__name__}.{COMMANDS[asked].module}").register(commands)
        make_factory_optional(commands.choices[asked])
    if not (asked in COMMANDS and arguments[0] == asked):  # for the help, a name and a summary are enough
        for name, command in COMMANDS.items():
            if name not in commands.choices:
                commands.add_parser(name, help=command.summary)
    try:
        options = parser.parse_args(arguments or ["--help"])
    except SystemExit as stop:
        return int(stop.code or 0)
    try:
        # Python keeps bytes that it cannot decode as lone surrogates, which nothing can store.
        if garbled := next((each for each in arguments if re.search("[\udc80-\udcff]", each)), None):
            raise UsageError(f"The argument {garbled.partition('=')[0]!a} is not valid {sys.getfilesystemencoding()}.")
        with configured(options):
            # A command's own output says what happened, so logs and tracebacks are shown only on request.
            if os.environ.get("HEADRACE_DEBUG") or (asked in ("serve", "worker") and logs_are_json()):
                show_logs()
            return int(options.handler(options))
    except BrokenPipeError:  # as in `headrace runs | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (HeadraceError, OSError) as error:
        say(f"error: {error}", logging.ERROR)
        if options.json:
            print_json({"error": str(error)})
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        return 130
