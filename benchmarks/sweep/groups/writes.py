"""Each way in which a Copy or a data flow writes to each database. Tables start with half of the incoming keys."""

import atexit
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from functools import cache, partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb

from benchmarks import tables
from benchmarks.sweep.probes import Probe, Work, run
from tests.copy import builders
from tests.databases import servers
from tests.databases.conftest import on_postgresql
from tests.dataflows import flows
from tests.harness import Lab, activity
from tests.mongodb.conftest import Mongo
from tests.servers import TOOLS, free_port, program, serving

_COLUMNS = """id bigint PRIMARY KEY, customer int, quantity int, weight double precision, amount decimal(12,2),
due date, ordered {timestamp}, paid {boolean}, city varchar(50), reference varchar(40)"""
# The type of linked service, and the dialect's own types.
_DATABASES = {
    "T-SQL stand-in": ("AzureSqlDatabase", {"timestamp": "datetime2", "boolean": "bit"}),
    "PostgreSQL stand-in": ("PostgreSqlV2", {"timestamp": "timestamp", "boolean": "boolean"}),
    "MySQL stand-in": ("MariaDB", {"timestamp": "datetime", "boolean": "boolean"}),
    "PostgreSQL": ("PostgreSqlV2", {"timestamp": "timestamp", "boolean": "boolean"}),
    "MariaDB": ("MariaDB", {"timestamp": "datetime", "boolean": "boolean"}),
}
_UPSERT = {"writeBehavior": "upsert", "upsertSettings": {"keys": ["id"]}}
_COPIES: dict[str, dict[str, Any]] = {
    "insert": {},
    "insert in batches of 10,000": {"writing": {"writeBatchSize": 10_000}},
    "insert after a script": {"writing": {"preCopyScript": "TRUNCATE TABLE {table}"}},
    "insert, skipping bad rows": {"enableSkipIncompatibleRow": True},
    "create": {"writing": {"tableOption": "autoCreate"}},
    "upsert": {"writing": _UPSERT},
}
_MARKS = ("insert", "update", "upsert", "delete")
_numbers, _servers = count(), ExitStack()
atexit.register(_servers.close)


@cache
def _server(start: Callable[[], AbstractContextManager[Any]]) -> Any:
    return _servers.enter_context(start())


@cache
def _mongodb() -> str:
    folder, port = Path(_servers.enter_context(TemporaryDirectory())), free_port()
    command = [program("mongod", TOOLS / "mongodb" / "bin"), "--dbpath", folder, "--bind_ip", "127.0.0.1"]
    _servers.enter_context(serving([*command, "--port", port, "--nounixsocket"], [port], folder / "log"))
    return f"mongodb://127.0.0.1:{port}"


def _orders(lab: Lab, rows: int, name: str = "new", first: int = 0, key: str = "id") -> dict[str, Any]:
    path = lab.file(f"lake/data/{name}/rows.parquet", b"")
    duckdb.sql(f"COPY (SELECT id + {first} AS {key}, * EXCLUDE id FROM ({tables.orders(rows).query})) TO '{path}'")
    return builders.files(lab, f"data/{name}/rows.parquet", "Parquet")


def _table(lab: Lab, database: str, rows: int, mode: str) -> tuple[dict[str, Any], str]:
    """A dataset and its table's name. The table has rows only if the mode changes some."""
    (kind, types), name, login = _DATABASES[database], f"orders{next(_numbers)}", {}
    if database == "PostgreSQL":
        login = on_postgresql(_server(servers.postgresql))[2]
    elif database == "MariaDB":
        place = f"Server=127.0.0.1;Port={_server(servers.mariadb)};Database=test"
        login = {"connectionString": f'{place};UID=tester;PWD="{servers.PASSWORD}";SslMode=0'}
    service = lab.service("db", kind, login, real=bool(login))
    table = lab.dataset("table", "AzureSqlTable", service, {"table": name})
    text = "SELECT 1" if mode == "create" else f"CREATE TABLE {name} ({_COLUMNS.format(**types)})"
    run(lab, [activity("Make", "Script", {"scripts": [{"type": "NonQuery", "text": text}]}, linkedServiceName=service)])
    if mode in _MARKS[1:]:
        run(lab, [builders.copy(_orders(lab, rows, "old", rows // 2), table)])
    return table, name


def _copy(database: str, mode: str, lab: Lab, rows: int) -> Work:
    (table, name), options = _table(lab, database, rows, mode), dict(_COPIES[mode])
    if script := options.get("writing", {}).get("preCopyScript"):
        options["writing"] = {"preCopyScript": script.format(table=name)}
    return Work([builders.copy(_orders(lab, rows), table, **options)])


def _flow_into(lab: Lab, rows: int, mark: str, sink: str, **entries: Any) -> Work:
    _orders(lab, rows)
    allowed = ", ".join(f"{each.replace('delete', 'delet')}able: {str(each == mark).lower()}" for each in _MARKS)
    script = f"""source({flows.PARQUET}, folderPath: 'new') ~> rows
    rows alterRow({mark}If(true())) ~> marked
    marked sink({sink}, {allowed}{", keys: ['id']" * (mark != "insert")}) ~> out"""
    flows.add_flow(lab, script, **entries)
    return Work([flows.execute()])


def _flow(database: str, mark: str, lab: Lab, rows: int) -> Work:
    return _flow_into(lab, rows, mark, "format: 'table'", out={"dataset": _table(lab, database, rows, mark)[0]})


def _lakehouse(lab: Lab, rows: int) -> dict[str, Any]:
    service = lab.service("house", "Lakehouse", {"workspaceId": "w", "artifactId": "a"})
    table = lab.dataset("table", "LakehouseTable", service, {"table": "orders"})
    run(lab, [builders.copy(_orders(lab, rows, "old", rows // 2), table)])
    return table


def _delta_copy(action: str, lab: Lab, rows: int) -> Work:
    writing = {"type": "LakehouseTableSink", "tableActionOption": action}
    keys = {"upsertSettings": {"keys": ["id"]}} if action == "Upsert" else {}
    return Work([builders.copy(_orders(lab, rows), _lakehouse(lab, rows), writing=writing | keys)])


def _delta_flow(mark: str, lab: Lab, rows: int) -> Work:
    _lakehouse(lab, rows)
    (lab.local / "house/Tables/orders").rename(lab.local / "lake/data/table")
    return _flow_into(lab, rows, mark, "format: 'delta', fileSystem: 'data', folderPath: 'table'")


def _documents(is_real: bool, mode: str, lab: Lab, rows: int) -> Work:
    collection = Mongo(lab, _mongodb() if is_real else None).dataset("orders")
    if mode == "upsert":
        run(lab, [builders.copy(_orders(lab, rows, "old", rows // 2, "_id"), collection)])
    return Work([builders.copy(_orders(lab, rows, key="_id"), collection, writing={"writeBehavior": mode})])


def probes() -> Iterator[Probe]:
    def family(mode: str) -> str:
        return "changes" if mode.lower() in _MARKS[1:] else "inserts"

    for database in _DATABASES:
        for mode in _COPIES:
            yield Probe(f"{database}: Copy, {mode}", partial(_copy, database, mode), family(mode))
        for mark in _MARKS:
            yield Probe(f"{database}: flow, {mark}", partial(_flow, database, mark), family(mark))
    for action in ("Append", "OverwriteSchema", "Upsert"):
        yield Probe(f"Delta: Copy, {action}", partial(_delta_copy, action), family(action))
    for mark in _MARKS:
        yield Probe(f"Delta: flow, {mark}", partial(_delta_flow, mark), family(mark))
    for name, is_real in {"MongoDB": True, "MongoDB stand-in": False}.items():
        for mode in ("insert", "upsert"):
            yield Probe(f"{name}: Copy, {mode}", partial(_documents, is_real, mode), family(mode))
