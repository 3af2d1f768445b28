"""Opens the database connection of a linked service, and finds a dataset's table."""

from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import lru_cache, partial
from itertools import count
from threading import Event, Thread

from activities.call import Call
from shared.connections.resolver import Dataset, Service
from shared.databases import open_database
from shared.databases.database import Database
from shared.databases.model import Table
from shared.definitions.databases.tables import TableDataset
from shared.definitions.settings import at
from shared.errors import Stopped
from shared.stopping import with_stop_signal
from shared.stores.base import Store
from shared.stores.connect import open_store


@contextmanager
def session(call: Call, service: Service) -> Iterator[Database]:
    """Cancelling the attempt interrupts the running statement."""
    with _connect(call, service) as database, call.interruptible(database.interrupt):
        database.warn, database.staging_folder = call.warn, partial(_staging_folder, call)
        if call.instance_id and (free := database.stay_open()):
            call.runtime.clean_ups.add(free)
        for message in database.warnings():
            if _is_new(call.run_id, message):
                call.warn(message)
        yield database


def _staging_folder(call: Call) -> tuple[Store, str] | None:
    """A Copy's `stagingSettings`, or the `staging` of an Execute Data Flow."""
    if str(at(call.properties, "enableStaging")).lower() == "true":
        service, path = (at(call.properties, "stagingSettings", key) for key in ("linkedServiceName", "path"))
    else:
        service, path = (at(call.properties, "staging", key) for key in ("linkedService", "folderPath"))
    return (open_store(call.resolver.service(service)), str(path or "headrace-staging")) if service else None


def _is_new(run_id: str, message: str) -> bool:
    """Each activity of a run would otherwise repeat the warning."""
    return next(_times_given(run_id, message)) == 0


@lru_cache(maxsize=256)
def _times_given(run_id: str, message: str) -> Iterator[int]:
    return count()


def _connect(call: Call, service: Service) -> Database:
    """Drivers cannot interrupt a login, so it runs on a thread that a stopped attempt does not wait for."""
    login, done = Future[Database](), Event()

    def run() -> None:
        try:
            login.set_result(open_database(service))
        except BaseException as error:
            login.set_exception(error)
        done.set()

    try:
        with call.interruptible(done.set):
            Thread(target=with_stop_signal(run), daemon=True).start()
            done.wait()
            call.check()
    except Stopped:
        login.add_done_callback(lambda _: login.exception() or login.result().close())
        raise
    return login.result()


def in_database(service: Service, name: str) -> Service:
    """Fabric's connections name only a server, and each use of one names the database."""
    return service._replace(properties={**service.properties, "database": name}) if name else service


def place_of(dataset: Dataset) -> tuple[Service, Table | None]:
    """The dataset's linked service and table. A dataset that serves only queries has no table."""
    model = dataset.entry.model
    settings = dataset.settings(model if issubclass(model, TableDataset) else TableDataset)
    service = in_database(dataset.service, settings.database)
    if not (settings.table or settings.table_name).strip('[]"`'):  # Studio wants a value, so people type ""
        return service, None
    if settings.table.startswith("[") and not settings.schema:
        return service, Table.parse(settings.table)
    if settings.table:
        return service, Table(_unquoted(settings.table), _unquoted(settings.schema))
    return service, Table.parse(settings.table_name)


def _unquoted(name: str) -> str:
    if name[:1] + name[-1:] not in ("[]", '""', "``"):
        return name
    return Table.parse(name).name if name[1:-1] else ""
