"""`headrace serve`."""

import logging
import os
import re
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from headrace.client import Api
from headrace.commands.common import FACTORY_HELP, Commands, Options, add_command, refuse_options
from headrace.commands.deploy import FORCE_HELP, mention_problems
from headrace.commands.following import CommandFactory, handling
from headrace.commands.terminal import logs_are_json, say, show_logs
from headrace.engine import open_engine
from headrace.stopping import let_calls_finish, seconds_to_finish
from shared import memory
from shared.errors import HeadraceError, UsageError
from shared.runs.publishing import publish_folder
from shared.runs.retention import days_kept
from shared.runs.runtime import Runtime
from shared.state.cipher import private_secret
from triggers import chosen_states
from triggers.health import stuck_after
from triggers.operations import apply_chosen_states
from triggers.tick import fire_triggers, tick

log = logging.getLogger("headrace.serve")
_TICK_SECONDS = 2
_SHORTEST_KEY, _FEWEST_CHARACTERS = 16, 5


def register(commands: Commands) -> None:
    parser = add_command(commands, "serve", serve, "headrace serve ./my-factory --local ./stand-ins")
    parser.set_defaults(takes_alerts=True)
    parser.add_argument("factory", metavar="FACTORY", nargs="?", help=f"publish this first: {FACTORY_HELP}")
    parser.add_argument(
        "--edit", action="store_true", help="edit FACTORY's files in the browser; triggers wait to be started"
    )
    parser.add_argument("--force", action="store_true", help=FORCE_HELP)
    parser.add_argument("--port", type=int, default=7071, help="default 7071; 0 takes a free one")
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default 127.0.0.1)")
    parser.add_argument("--tls-cert", metavar="FILE", help="serve HTTPS with this PEM certificate chain")
    parser.add_argument("--tls-key", metavar="FILE", help="its private key, unless that file holds it")


def serve(options: Options) -> int:
    from headrace.alerting import alerting, checked_receivers
    from headrace.server import bind, listening, tls_context, url_of  # uvicorn is slow to load
    from monitor.alerts.watching import mention_unknown_pipelines

    refuse_options(options, "`serve` listens where --host and --port say", "url")
    factory = CommandFactory(options)
    factory.mention_new_stand_ins()
    if options.edit and not factory.path:
        raise UsageError("--edit needs the folder to edit: headrace serve ./my-factory --edit")
    environment = factory.environment._replace(syncs=True)
    definitions = factory.definitions() if factory.path and not options.edit else None
    given_key = os.environ.get("HEADRACE_KEY", "").strip()
    key = given_key or private_secret(environment.home / "api.key")
    if len(key) < _SHORTEST_KEY or len(set(key)) < _FEWEST_CHARACTERS:
        where = "HEADRACE_KEY" if given_key else environment.home / "api.key"
        raise UsageError(
            f"The key in {where} is easy to guess, and it gives full control. Use at least {_SHORTEST_KEY} random "
            "characters, or remove it to have one made."
        )
    _check_settings()
    receivers = checked_receivers()
    tls = tls_context(
        options.tls_cert or os.environ.get("HEADRACE_TLS_CERT"), options.tls_key or os.environ.get("HEADRACE_TLS_KEY")
    )
    bound = bind(options.host, options.port)  # first, so that a server that cannot start publishes nothing
    url = url_of(bound, options.host, tls)
    with bound, _stop_requests() as (stopping, impatient), open_engine(environment) as engine, ExitStack() as stack:
        fire_triggers(engine.runtime)
        engine.runtime.ticked = engine.runtime.clock()
        if not os.environ.get("HEADRACE_PUBLIC_URL"):
            engine.runtime.callback_url = lambda: url
        if receivers:
            stack.enter_context(alerting(engine.runtime))
        if definitions and factory.path:
            mention_problems(Api.of(engine).publish(definitions, factory.path, force=options.force))
        elif factory.path:
            from api.editing import start_editing

            start_editing(engine.runtime, factory.path, force=options.force)
        stack.enter_context(listening(engine.runtime, key, bound, tls))
        hides_key = given_key or logs_are_json()  # such logs are collected, and read by many
        say(f"Headrace is at {url}/" + ("" if hides_key else f"#key={key}\nFor the command line: HEADRACE_KEY={key}"))
        if receivers:
            say(f"Alerts go to: {'; '.join(receivers)}")
        show_logs()
        apply_chosen_states(engine.runtime)
        mention_unknown_pipelines(engine.runtime)
        while not stopping.is_set():
            engine.host.wait(0)  # raises what stopped the host, if anything has
            for chore in (
                engine.host.adopt,
                partial(publish_folder, engine.runtime),
                partial(_tick, engine.runtime),
            ):
                try:
                    chore()
                except Exception as error:
                    log.error("%s", error, exc_info=not isinstance(error, HeadraceError))
            stopping.wait(_TICK_SECONDS)
        let_calls_finish(engine, impatient.is_set, say)
    say("Stopped. Unfinished runs resume when it starts again.")
    return 0


def _check_settings() -> None:
    """Refuses a wrong setting now, and not hours later when it is first needed."""
    for read in (seconds_to_finish, chosen_states.configured_states, stuck_after, days_kept, memory.check_settings):
        read()
    if (url := os.environ.get("HEADRACE_PUBLIC_URL")) and not re.match(r"https?://[^/\s]", url, re.IGNORECASE):
        raise UsageError("HEADRACE_PUBLIC_URL (public_url) must be a URL that starts with https:// or http://.")


def _tick(runtime: Runtime) -> None:
    tick(runtime, patience=0)
    runtime.ticked = runtime.clock()


@contextmanager
def _stop_requests() -> Iterator[tuple[threading.Event, threading.Event]]:
    """The first Ctrl-C or SIGTERM sets the first event, and a further one the second."""
    first, second = threading.Event(), threading.Event()
    with handling(lambda *_: (second if first.is_set() else first).set()):
        yield first, second
