"""Everyday work on the T-SQL stand-in and in data flows, beside the same in DuckDB and Polars."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import tables
from benchmarks.cases.files import dataset
from benchmarks.results import HEADRACE, Result, Timing
from benchmarks.timing import Bench, Case, Process, expect
from tests.copy import builders
from tests.dataflows import flows
from tests.harness import activity, expression

_ROWS, _CALLS, _FARTHEST = 1_000_000, 300, 2
_LOG = """CREATE TABLE dbo.log (id int IDENTITY PRIMARY KEY, step int, message nvarchar(200), logged datetime2)
GO
CREATE PROCEDURE dbo.write_log @step int, @message nvarchar(200) AS
INSERT INTO dbo.log (step, message, logged) VALUES (@step, @message, SYSUTCDATETIME())"""
_PEERS_LOG = """CREATE SCHEMA dbo; CREATE SEQUENCE ids;
CREATE TABLE dbo.log (id INTEGER DEFAULT nextval('ids') PRIMARY KEY, step INTEGER, message TEXT, logged TIMESTAMP)"""
_ORDERS = """CREATE TABLE dbo.orders (id bigint PRIMARY KEY, customer int, quantity int, weight float,
amount decimal(12,2), due date, ordered datetime2, paid bit, city nvarchar(50), reference varchar(40))"""


class Databases:
    """The stand-in of the linked service `db`, and a database of DuckDB's own. Each trial starts from copies."""

    def __init__(self, bench: Bench, script: str, peers_script: str) -> None:
        self.bench, self.file = bench, bench.lab.local / "db.duckdb"
        self.service = bench.lab.service("db", "AzureSqlDatabase", {"connectionString": "Server=example.invalid"})
        bench.lab.file("db.sql", script)
        expect("set-up", bench.lab.cli("sql", bench.lab.factory, "db", "SELECT 1").code, 0)
        self._peers = bench.folder / "peers.duckdb"
        tables.sql(f"ATTACH '{self._peers}' AS db; USE db; {peers_script}")

    def compare(self, statements: list[str], table: str, wanted: str) -> dict[str, Timing]:
        """Afterwards the query `table` must give the rows of the query `wanted`."""
        ours = shutil.copy(self.file, self.bench.folder / "ours.duckdb")

        def trial(start: Path, run: Callable[[], Process]) -> Timing:
            shutil.copy(start, self.file)
            timing, out = run().timing, self.bench.emptied("out")
            tables.sql(f"ATTACH '{self.file}' AS db; USE db; COPY ({table}) TO '{out}/rows.parquet'")
            tables.check_rows(out, "parquet", wanted)
            return timing

        duckdb = partial(self.bench.peer, "tables_duckdb", database=self.file, statements=statements)
        return self.bench.compare(
            {HEADRACE: partial(trial, ours, self.bench.pipeline), "DuckDB": partial(trial, self._peers, duckdb)}
        )


def log(bench: Bench) -> Result:
    calls, databases = bench.scaled(_CALLS), Databases(bench, _LOG, _PEERS_LOG)
    parameters = {
        "step": {"value": expression("@item()"), "type": "Int32"},
        "message": {"value": expression("Step @{item()} is done"), "type": "String"},
    }
    settings = {"storedProcedureName": "dbo.write_log", "storedProcedureParameters": parameters}
    call = activity("Log", "SqlServerStoredProcedure", settings, linkedServiceName=databases.service)
    loop = {"items": expression(f"@range(1, {calls})"), "isSequential": True, "activities": [call]}
    bench.lab.pipeline("main", [activity("Each", "ForEach", loop)])
    insert = "INSERT INTO dbo.log (step, message, logged) VALUES ({0}, 'Step {0} is done', now())".format
    timings = databases.compare(
        [insert(step) for step in range(1, calls + 1)],
        "SELECT id, step, message FROM dbo.log WHERE logged IS NOT NULL",
        f"SELECT i AS id, i AS step, 'Step ' || i || ' is done' AS message FROM range(1, {calls + 1}) numbers(i)",
    )
    return Result(f"{calls:,} calls of a logging procedure on the stand-in", timings).time_within(_FARTHEST, "DuckDB")


def load(upserts: bool, bench: Bench) -> Result:
    """Before an upsert, the table has half of the incoming keys and as many others."""
    orders = tables.orders(bench.scaled(_ROWS))
    source = orders.folder(bench.cache, "parquet")
    tables.link(source, bench.lab.local / "lake/data/in")
    earlier = f"SELECT * REPLACE (id + {orders.rows // 2} AS id) FROM '{source}/0.parquet' WHERE {upserts}"
    columns = ", ".join(f"{name} {kind}" for name, kind in orders.types.items())
    # A key would only slow DuckDB down, since MERGE needs none.
    peers_script = f"CREATE SCHEMA dbo; CREATE TABLE dbo.orders ({columns}); INSERT INTO dbo.orders {earlier}"
    databases = Databases(bench, _ORDERS, peers_script)
    tables.sql(f"ATTACH '{databases.file}' AS db; INSERT INTO db.dbo.orders {earlier}")
    sink = bench.lab.dataset("orders", "AzureSqlTable", databases.service, {"schema": "dbo", "table": "orders"})
    writing = {"writeBehavior": "upsert", "upsertSettings": {"keys": ["id"]}} if upserts else {}
    copy = builders.copy(dataset(bench.lab, "data/in/0.parquet", "parquet"), sink, writing=writing)
    bench.lab.pipeline("main", [copy])
    statement = f"INSERT INTO dbo.orders FROM '{source}/0.parquet'"
    if upserts:
        statement = f"""MERGE INTO dbo.orders USING '{source}/0.parquet' USING (id)
        WHEN MATCHED THEN UPDATE WHEN NOT MATCHED THEN INSERT"""
    wanted = f"{orders.query} UNION ALL FROM ({earlier}) WHERE id >= {orders.rows}"
    title = f"{'Upsert' if upserts else 'Insert'} {orders.rows:,} rows of 10 columns into the stand-in"
    return Result(title, databases.compare([statement], "FROM dbo.orders", wanted)).time_within(_FARTHEST, "DuckDB")


# By name: a title, the steps from the sources to `result`, and the same as a query.
_FLOWS = {
    "keys": (
        "Join {rows:,} rows to {customers:,} and generate keys",
        f"""source(output(number as integer, name as string), {flows.PARQUET}, folderPath: 'customers') ~> customers
        orders, customers join(customer == number, joinType: 'inner', broadcast: 'auto') ~> joined
        joined keyGenerate(output(key as long), startAt: 1L, stepValue: 1L) ~> result""",
        "SELECT *, row_number() OVER (ORDER BY id) AS key FROM {orders} JOIN {customers} ON customer = number",
    ),
    "aggregate": (
        "Filter and aggregate {rows:,} rows",
        """orders filter(paid) ~> settled
        settled aggregate(groupBy(customer, city),
            orders = count(), units = sum(quantity), total = sum(amount), latest = max(ordered)) ~> result""",
        """SELECT customer, city, count(*) AS orders, sum(quantity)::BIGINT AS units, sum(amount) AS total,
        max(ordered) AS latest FROM {orders} WHERE paid GROUP BY ALL""",
    ),
    "functions": (
        "Derive six columns of {rows:,} rows with string and date functions",
        """orders derive(place = upper(trim(city)), code = concat(substring(reference, 7, 8), '/', toString(customer)),
            label = lower(replace(reference, 'order-', '')), day = toString(ordered, 'yyyyMMdd'),
            due_year = year(due), reminder = addDays(due, 30)) ~> derived
        derived select(mapColumn(id, place, code, label, day, due_year, reminder)) ~> result""",
        """SELECT id, upper(trim(city)) AS place, substr(reference, 7, 8) || '/' || customer AS code,
        lower(replace(reference, 'order-', '')) AS label, strftime(ordered, '%Y%m%d') AS day,
        year(due) AS due_year, due + 30 AS reminder FROM {orders}""",
    ),
}
_PROJECTION = """id as long, customer as integer, quantity as integer, weight as double, amount as decimal(12,2),
due as date, ordered as timestamp, paid as boolean, city as string, reference as string"""


def flow(name: str, bench: Bench) -> Result:
    title, steps, query = _FLOWS[name]
    orders = tables.orders(bench.scaled(_ROWS))
    customers = tables.Table("customers", 100_000, (("number", "INTEGER", "i"), ("name", "VARCHAR", "hex(#)")))
    folders = {table.name: table.folder(bench.cache, "parquet") for table in (orders, customers)}
    for table, folder in folders.items():
        tables.link(folder, bench.lab.local / "lake/data" / table)
    source = f"source(output({_PROJECTION}), {flows.PARQUET}, folderPath: 'orders') ~> orders"
    flows.add_flow(bench.lab, f"{source}\n{steps}\nresult sink({flows.PARQUET}, folderPath: 'out') ~> out")
    bench.lab.pipeline("main", [flows.execute()])
    query = query.format_map({table: f"'{folder}/*.parquet'" for table, folder in folders.items()})

    def trial(run: Callable[[Path], Process]) -> Timing:
        out = bench.emptied("local/lake/data/out")
        timing = run(out).timing
        tables.check_rows(out, "parquet", query)
        return timing

    runs = {
        HEADRACE: lambda _: bench.pipeline(),
        "DuckDB": lambda out: bench.peer("sql_duckdb", query=query, sink=out, memory="4GB"),
        "Polars": lambda out: bench.peer("flows_polars", flow=name, sink=out, **folders),
    }
    timings = bench.compare({contender: partial(trial, run) for contender, run in runs.items()})
    result = Result(title.format(rows=orders.rows, customers=customers.rows), timings)
    return result.time_within(_FARTHEST, "DuckDB", "Polars")


CASES = [
    Case("standin-log", "everyday", log),
    Case("standin-insert", "everyday", partial(load, False)),
    Case("standin-upsert", "everyday", partial(load, True)),
    *(Case(f"flow-{name}", "everyday", partial(flow, name)) for name in _FLOWS),
]
