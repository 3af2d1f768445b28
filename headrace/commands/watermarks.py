"""`headrace watermarks list | set | reset | confirm`."""

from api.watermarks import Watermark
from headrace.commands.common import Commands, Options, add_verb
from headrace.commands.following import CommandFactory
from headrace.commands.report import when
from headrace.commands.terminal import print_json, print_list, say
from shared.errors import did_you_mean


def register(commands: Commands) -> None:
    group = commands.add_parser("watermarks")
    verbs = group.add_subparsers(required=True, metavar="list | set | reset | confirm")
    add_verb(verbs, "list", list_watermarks, "list watermarks", "headrace watermarks list --json")
    summary = "set a watermark, so that the next copy starts at this value"
    parser = add_verb(verbs, "set", set_watermark, summary, "headrace watermarks set orders 2024-01-31T00:00:00")
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("value", metavar="VALUE")
    summary = "forget a watermark, so that the next copy starts from `initial`, or the beginning"
    parser = add_verb(verbs, "reset", reset_watermark, summary, "headrace watermarks reset orders")
    parser.add_argument("name", metavar="NAME")
    summary = "after a restore, say that a watermark's sink has had no load since the backup"
    parser = add_verb(verbs, "confirm", confirm_watermark, summary, "headrace watermarks confirm orders")
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("name", metavar="NAME", nargs="?")
    which.add_argument("--all", action="store_true", help="every watermark, also those that no copy has used yet")


def list_watermarks(options: Options) -> int:
    watermarks = CommandFactory(options).watermarks()
    none = 'No watermarks. A Copy activity with "incremental" makes one.'
    print_list(watermarks, ("NAME", "COLUMN", "VALUE", "UPDATED (UTC)", "PENDING IN RUN"), _row, none, options.json)
    return 0


def set_watermark(options: Options) -> int:
    factory = CommandFactory(options)
    known = [each.name for each in factory.watermarks()]
    watermark = factory.set_watermark(options.name, options.value)
    if options.json:
        print_json(watermark)
    else:
        say(f"Set watermark '{watermark.name}' to {watermark.value}.")
    if watermark.name.lower() not in map(str.lower, known):
        say(f"No copy has used that name yet.{did_you_mean(watermark.name, known)}")
    return 0


def reset_watermark(options: Options) -> int:
    CommandFactory(options).reset_watermark(options.name)
    if options.json:
        print_json({"name": options.name, "value": None})
    else:
        say(f"Reset watermark '{options.name}'.")
    return 0


def confirm_watermark(options: Options) -> int:
    CommandFactory(options).confirm_watermark(options.name)
    if options.json:
        print_json({"name": options.name})
    else:
        say("Confirmed every watermark." if options.all else f"Confirmed watermark '{options.name}'.")
    return 0


def _row(watermark: Watermark) -> tuple[object, ...]:
    return watermark.name, watermark.column, watermark.value, when(watermark.updated), watermark.pending_run_id
