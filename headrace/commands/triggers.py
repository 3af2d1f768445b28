"""`headrace triggers`."""

from datetime import UTC, datetime
from itertools import islice

from headrace.commands.common import FACTORY_HELP, Commands, Options, add_verb
from headrace.commands.following import CommandFactory
from headrace.commands.report import when
from headrace.commands.terminal import print_json, print_list, say
from shared.clock import assume_utc
from shared.definitions.triggers import ScheduleRules, TumblingRules
from shared.errors import UsageError
from triggers.calendars import firings
from triggers.operations import TriggerStatus
from triggers.records import TriggerRun
from triggers.state import Published

_MOST_PREVIEWED = 100_000


def register(commands: Commands) -> None:
    group = commands.add_parser("triggers")
    verbs = group.add_subparsers(metavar="VERB", required=True)
    add_verb(verbs, "list", list_triggers, "list the published triggers", "headrace triggers list")
    for verb in ("start", "stop"):
        parser = add_verb(verbs, verb, start_or_stop, f"{verb} published triggers", f"headrace triggers {verb} Hourly")
        parser.add_argument("names", metavar="TRIGGER", nargs="+")
        parser.set_defaults(verb=verb)

    example = "headrace triggers preview ./my-factory Hourly --from 2027-03-28T00:00:00Z --count 5"
    parser = add_verb(verbs, "preview", preview, "show when a trigger would fire, in UTC", example)
    parser.add_argument("factory", metavar="FACTORY", help=FACTORY_HELP)
    parser.add_argument("name", metavar="TRIGGER")
    parser.add_argument("--from", dest="start", metavar="TIME", type=datetime.fromisoformat, help="default: now")
    parser.add_argument("--count", type=int, default=10, metavar="N", help="default 10")

    parser = add_verb(
        verbs, "runs", runs, "list trigger runs and windows, newest first", "headrace triggers runs Hourly"
    )
    parser.add_argument("name", metavar="TRIGGER", nargs="?")
    parser.add_argument("--limit", type=int, default=50, metavar="N", help="how many (default 50)")
    for verb, summary in (("rerun", "rerun a window or another trigger run"), ("cancel", "cancel a window")):
        parser = add_verb(verbs, verb, rerun_or_cancel, summary)
        parser.add_argument("name", metavar="TRIGGER")
        parser.add_argument("run", metavar="TRIGGER_RUN", help="an id from `headrace triggers runs`")
        parser.set_defaults(verb=verb)


def list_triggers(options: Options) -> int:
    statuses = CommandFactory(options).triggers()
    if names := [name.lower() for name in getattr(options, "names", [])]:
        statuses = [status for status in statuses if status.name.lower() in names]
    none = "No triggers are published. Publish them with: headrace deploy FACTORY"
    print_list(statuses, ("TRIGGER", "TYPE", "STATE", "NEXT (UTC)", "PIPELINES", "ERROR"), _row, none, options.json)
    return 0


def start_or_stop(options: Options) -> int:
    factory = CommandFactory(options)
    for name in options.names:
        (factory.start_trigger if options.verb == "start" else factory.stop_trigger)(name)
    return list_triggers(options)


def preview(options: Options) -> int:
    factory = CommandFactory(options).definitions()
    trigger = Published.of(factory, factory.get("trigger", options.name))
    if not isinstance(trigger.rules, ScheduleRules | TumblingRules):
        raise UsageError(f"Trigger '{trigger.name}' fires on events, so it has no times to preview.")
    if not 1 <= options.count <= _MOST_PREVIEWED:
        raise UsageError(f"--count must be from 1 to {_MOST_PREVIEWED:,}.")
    start = options.start or datetime.now(UTC)
    moments = islice(firings(trigger.rules, assume_utc(start)), options.count)
    times = [moment.isoformat().replace("+00:00", "Z") for moment in moments]
    if options.json:
        print_json(times)
    elif times:
        print(*times, sep="\n")
    else:
        say("It does not fire after that time.")
    return 0


def runs(options: Options) -> int:
    found = CommandFactory(options).trigger_runs(options.name, limit=max(1, options.limit))
    print_list(found, ("TRIGGER RUN", "TRIGGER", "FOR", "STATUS", ""), _run_row, "", options.json)
    return 0


def rerun_or_cancel(options: Options) -> int:
    factory = CommandFactory(options)
    (factory.rerun_trigger_run if options.verb == "rerun" else factory.cancel_trigger_run)(options.name, options.run)
    say("Asked. `headrace serve` or the Function app carries it out.")
    return 0


def _row(status: TriggerStatus) -> tuple[str, ...]:
    following = when(next(iter(status.next_firings), None))
    run = status.blocked_by
    blocked = f"Blocked by the window {run.trigger_run_id} of '{run.trigger_name}' ({run.status})." if run else ""
    error = status.error or blocked
    return status.name, status.type, status.runtime_state, following, ", ".join(status.pipelines), error


def _run_row(run: TriggerRun) -> tuple[str, ...]:
    about = run.properties.get("Subject") or next(iter(run.properties.values()), "")[:19]
    return run.trigger_run_id, run.trigger_name, about, run.status, run.message.partition("\n")[0]
