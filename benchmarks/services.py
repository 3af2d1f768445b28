"""Rows for each second of Headrace's processor time, and its peak memory, for Databricks, Salesforce and Cosmos DB.

    uv run --with databricks-sql-connector python -m benchmarks.services [a name in SIZES]...

The servers give prepared answers and discard what they are sent. Each copy is to or from Parquet, at two sizes, and the
rate is that of the difference, which leaves out start-up.
"""

import json
import shutil
import subprocess
import sys
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.parquet as pq

from tests.copy.builders import copy, files
from tests.harness import Lab
from tests.services.org import API, Org, as_csv
from tests.web.servers import Answer, Server

PAGE = 50_000
ROWS = pa.table(
    {
        "Code__c": [f"code-{n}" for n in range(PAGE)],
        "LastName": [f"Name number {n % 977}" for n in range(PAGE)],
        "Worth__c": [n / 4 for n in range(PAGE)],
        "Seen__c": pa.array(range(1_700_000_000, 1_700_000_000 + PAGE), pa.timestamp("s")).cast(pa.timestamp("us")),
        "Keen__c": [n % 2 == 0 for n in range(PAGE)],
    }
)
# A child's peak memory would otherwise start at that of this process.
MEASURED = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True); "
    "used = resource.getrusage(resource.RUSAGE_CHILDREN); print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)"
)


def table(rows):
    return pa.concat_tables([ROWS] * -(-rows // PAGE))[:rows]


def databricks(lab, server, rows):
    from tests.services.cluster import TOKEN, Cluster

    def run(sql):
        if "typeof" in sql[:20]:
            return pa.table({kind + str(n): [kind] for n, kind in enumerate(natives)})
        return table(rows) if sql == "SELECT * FROM `t`" else ROWS[:0]

    natives, cluster = ("string", "string", "double", "timestamp", "boolean"), Cluster(server, None)
    cluster.run, cluster.page = run, PAGE
    login = {"domain": f"{server.url}/?o=42", "clusterId": "0101-abc", "accessToken": TOKEN}
    service = lab.service("far", "AzureDatabricksDeltaLake", login, real=True)
    return lab.dataset("d", "AzureDatabricksDeltaLakeDataset", service, {"table": "t"}), {}


def salesforce(lab, server, rows):
    def results(seen):
        following = int(seen.query.get("locator", 0)) + 1
        return Answer(200, page, {"Sforce-Locator": following if following * PAGE < rows else "null"})

    def upload(seen):
        done["numberRecordsProcessed"] = seen.body.count(b"\n") - 1
        return Answer(201)

    values = (
        [a, b, c, f"{d.isoformat()}.000Z", str(e).lower()] for a, b, c, d, e in map(dict.values, ROWS.to_pylist())
    )
    page, done = as_csv(ROWS.column_names, values).encode(), {"id": "1", "state": "JobComplete"}
    Org(server)
    server.on(rf"\w+ {API}/jobs/.*", lambda _: done)
    server.on("GET .*/results", results)
    server.on("PUT .*", upload)
    login = {"environmentUrl": server.url, "clientId": "app", "clientSecret": "s3cret"}
    service = lab.service("far", "SalesforceV2", login, real=True)
    query = f"SELECT {', '.join(ROWS.column_names)} FROM Contact"
    return lab.dataset("d", "SalesforceV2Object", service, {"objectApiName": "Contact"}), {"query": query}


def cosmos(lab, server, rows, key="/id"):
    def documents(seen):
        if "x-ms-cosmos-is-batch-request" in seen.headers:
            return Answer(200, json.dumps([{"statusCode": 201, **each} for each in json.loads(seen.body)]))
        if "x-ms-documentdb-isquery" not in seen.headers:
            return Answer(201)
        following = int(seen.headers.get("x-ms-continuation", 0)) + 1000
        return Answer(200, page, {"x-ms-continuation": following} if following < rows else {})

    page = json.dumps({"Documents": ROWS[:1000].to_pylist()}, default=str)
    server.on(
        "GET /",
        {
            "id": "a",
            "writableLocations": [],
            "readableLocations": [],
            "userConsistencyPolicy": {"defaultConsistencyLevel": "Eventual"},
        },
    )
    server.on(
        "GET /dbs/.*",
        {"id": "t", "_rid": "r", "_self": "dbs/d/colls/t/", "partitionKey": {"paths": [key], "kind": "Hash"}},
    )
    server.on("POST .*", documents)
    login = {"accountEndpoint": server.url, "accountKey": "a2V5", "database": "d"}
    service = lab.service("far", "CosmosDb", login, real=True)
    return lab.dataset("d", "CosmosDbSqlApiCollection", service, {"collectionName": "t"}), {}


def cosmos_batches(lab, server, rows):
    """Documents share a request only if they share a partition key. This one has 977 values."""
    return cosmos(lab, server, rows, "/LastName")


def measure(connector, rows, writes):
    with TemporaryDirectory() as folder, Server() as server:
        lab = Lab(folder)
        dataset, reading = connector(lab, server, rows)
        file, path = files(lab, "c/a.parquet", "Parquet"), lab.file("lake/c/a.parquet", b"")
        pq.write_table(table(rows if writes else 1), path, row_group_size=PAGE)
        lab.pipeline("main", [copy(file, dataset) if writes else copy(dataset, file, reading=reading)])
        command = [shutil.which("headrace"), "run", lab.factory, "main", *lab.options]
        printed = subprocess.check_output([sys.executable, "-c", MEASURED, *command], text=True)
        assert writes or pq.read_metadata(path).num_rows == rows
        return map(float, printed.split())


SIZES = {
    databricks: (9_000_000, 3_000_000),
    salesforce: (4_500_000, 3_000_000),
    cosmos: (600_000, 4500),
    cosmos_batches: (0, 30_000),
}

if __name__ == "__main__":
    for connector, sizes in SIZES.items():
        for writes, rows in enumerate(sizes if connector.__name__ in (sys.argv[1:] or [connector.__name__]) else ()):
            if not rows:
                continue
            measure(connector, PAGE if rows > PAGE else 10, writes)  # so that nothing is compiled while it is timed
            (less, small), (more, large) = measure(connector, rows // 3, writes), measure(connector, rows, writes)
            print(
                f"{connector.__name__} {'sink' if writes else 'source'}: {rows * 2 / 3 / (more - less):,.0f} rows/s; "
                f"{small:.0f} MB for {rows // 3:,} rows, {large:.0f} MB for {rows:,}",
                flush=True,
            )
