"""Cosmos DB for NoSQL, through its SDK and `@vercel/cosmosdb-server`. A proxy in between adds the failures.

That server has no transactional batches, so the proxy imitates them.
"""

import json
import ssl
import sys
from uuid import uuid4

import httpx
import pytest
from azure.cosmos import CosmosClient, PartitionKey

from tests.copy.builders import RETRY, copy, csv, files, lines, tree
from tests.dataflows.flows import PARQUET, put, rows, run_flow
from tests.harness import activity, reference
from tests.servers import TOOLS, free_port, program, serving
from tests.web.servers import HANG_UP, Answer, Server, self_signed

KEY, DOCUMENTS = "a2V5IG9mIHRoZSB0ZXN0cw==", "POST /dbs/.*/docs/?"
BATCH = "x-ms-cosmos-is-batch-request"


@pytest.fixture(scope="module")
def account(tmp_path_factory):
    port, command = free_port(), program("cosmosdb-server", TOOLS / "cosmos/node_modules/.bin")
    with (
        serving(
            [command, "--host", "127.0.0.1", "--port", port, "--no-ssl"], [port], tmp_path_factory.mktemp("c") / "log"
        ),
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as direct,
        CosmosClient(str(direct.base_url), KEY, enable_endpoint_discovery=False) as client,
    ):
        yield direct, client.create_database("shop")


class Container:
    def __init__(self, lab, server, account):
        self.lab, self.server, (self._direct, self.database) = lab, server, account
        self.name = f"c{uuid4().hex}"
        self.real = self.database.create_container(self.name, PartitionKey("/town"))
        self.login = {"connectionString": f"AccountEndpoint={server.url}/;AccountKey={KEY};Database=shop"}
        server.on(".*", self.forward)

    def forward(self, seen):
        if BATCH in seen.headers:
            return self._batch(json.loads(seen.body), *json.loads(seen.headers["x-ms-documentdb-partitionkey"]))
        answer = self._direct.request(seen.method, seen.target, headers=dict(seen.headers), content=seen.body)
        headers = {
            name: text for name, text in answer.headers.items() if name.startswith(("x-ms", "etag", "content-t"))
        }
        return Answer(answer.status_code, answer.content, headers)

    def _batch(self, operations, town):
        """If one operation fails, none is applied."""
        held, statuses = {key for key, place in self.held("id", "town") if place == town}, []
        assert len(operations) <= 100
        for each in operations:
            kind, body = each["operationType"], each.get("resourceBody", {"id": each.get("id"), "town": town})
            assert body["town"] == town
            statuses.append({"Create": (200, 409), "Upsert": (200, 200)}.get(kind, (404, 200))[body["id"] in held])
        if max(statuses) > 200:
            return Answer(207, json.dumps([{"statusCode": 424 if each == 200 else each} for each in statuses]))
        for each in operations:
            if each["operationType"] == "Delete":
                self.real.delete_item(each["id"], town)
            else:
                self.real.upsert_item(each["resourceBody"])
        return Answer(200, json.dumps([{"statusCode": 200}] * len(operations)))

    def dataset(self, kind="CosmosDbSqlApiCollection"):
        service = self.lab.service("db", "CosmosDb", self.login, real=True)
        return self.lab.dataset("d", kind, service, {"collectionName": self.name})

    def add(self, *documents):
        for document in documents:
            self.real.create_item(document)

    def held(self, *names):
        return sorted((tuple(each.get(name) for name in names) for each in self.real.read_all_items()), key=repr)

    def look_up(self, policy=None, **source):
        properties = {"source": source, "dataset": self.dataset(), "firstRowOnly": False}
        return self.lab.run([activity("L", "Lookup", properties, policy=policy or {})])

    def load(self, documents, writing=None, **rest):
        self.lab.file("lake/in/a.json", "\n".join(map(json.dumps, documents)))
        return self.lab.run([copy(files(self.lab, "in/a.json", "Json"), self.dataset(), writing=writing or {}, **rest)])


@pytest.fixture
def container(lab, server, account):
    return Container(lab, server, account)


def throttled(milliseconds):
    return Answer(429, {"code": "TooManyRequests"}, {"x-ms-retry-after-ms": milliseconds})


def test_documents_go_there_and_back_in_pages_despite_throttling(lab, server, container):
    documents = [{"id": f"{n}", "town": "é" * (n % 3), "tags": [n, {"x": None}], "ratio": n / 7} for n in range(9)]
    server.on(DOCUMENTS, container.forward, throttled(1), throttled(1), container.forward)
    assert container.load(documents).output("copy")["rowsCopied"] == 9
    server.on(DOCUMENTS, container.forward, throttled(1), container.forward)
    lab.run([copy(container.dataset(), files(lab, "out/a.json", "Json"), reading={"pageSize": 2})]).output("copy")
    found = map(json.loads, sorted(tree(lab, "out")["a.json"].decode("utf-8-sig").splitlines()))
    assert [{key: each[key] for key in each if key[0] != "_"} for each in found] == documents
    assert sum("x-ms-continuation" in seen.headers for seen in server.to(DOCUMENTS)) >= 4


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SELECT c.id FROM c WHERE c.n > 1 ORDER BY c.n DESC", [{"id": "3"}, {"id": "2"}]),
        ("SELECT VALUE COUNT(1) FROM c", [{"$1": 3}]),
        ("SELECT MAX(c.n) AS top_n FROM c", [{"top_n": 3}]),
        ("SELECT * FROM c WHERE c.n > 9", []),
    ],
)
def test_queries(container, query, expected):
    container.add(*({"id": f"{n}", "town": f"t{n}", "n": n} for n in (1, 2, 3)))
    assert container.look_up(query=query).output("L")["value"] == expected


def test_the_older_dataset_nests_columns_at_their_dots(lab, container):
    lab.file("lake/in/a.csv", "id,town,name.first\n1,Oslo,Ada\n")
    dataset, reading = (
        container.dataset("DocumentDbCollection"),
        {"query": "SELECT c.name FROM c", "nestingSeparator": "_"},
    )
    lab.run(
        [
            copy(csv(lab, "in/a.csv"), dataset, name="in"),
            copy(dataset, csv(lab, "out/a.csv"), reading=reading, after=["in"]),
        ]
    )
    assert container.held("name") == [({"first": "Ada"},)]
    assert lines(tree(lab, "out")["a.csv"]) == ["name_first", "Ada"]


def test_an_insert_never_replaces_and_an_upsert_keeps_the_last(container):
    container.add({"id": "1", "town": "a", "n": 0, "old": True})
    assert "Its id or a unique key is taken" in container.load([{"id": 1, "town": "a", "n": 1}], policy=RETRY).error(
        "copy"
    )
    assert container.held("n") == [(0,)]
    container.load([{"id": "1", "town": "a", "n": n} for n in range(5)], {"writeBehavior": "upsert"}).output("copy")
    assert container.held("n", "old") == [(4, None)]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"id": "1", "town": "a"}, "an earlier row has its id"),
        ({"id": "a/b"}, "its id must be"),
        ({"x": "y" * (2 << 20)}, "2 MB"),
        ({"n": 10**20 + 1}, "would round"),
    ],
)
def test_a_bad_row_is_found_before_any_is_written(container, bad, message):
    documents = [{"id": "1", "town": "a"}, bad]
    assert message in container.load(documents).error("copy")
    assert container.held() == []
    assert container.load(documents, enableSkipIncompatibleRow=True).output("copy")["rowsSkipped"] == 1


def test_documents_of_one_partition_share_a_request_unless_one_is_refused(server, container):
    container.add({"id": "1", "town": "b"})
    documents = [{"id": f"{n}", "town": "a"} for n in range(102)] + [{"id": key, "town": "b"} for key in "012"]
    output = container.load(documents, enableSkipIncompatibleRow=True).output("copy")
    assert (output["rowsCopied"], output["rowsSkipped"], len(container.held("id"))) == (104, 1, 105)
    assert sorted(BATCH in seen.headers for seen in server.to(DOCUMENTS)) == [False] * 3 + [True] * 3


def test_a_retry_doubles_nothing_though_rows_have_no_id(lab, server, container):
    def lose_the_answer(seen):
        container.forward(seen)
        return HANG_UP

    server.on(DOCUMENTS, lose_the_answer, container.forward)
    documents = [{"town": "a"}, {"town": "a"}, {"town": "b"}, {"town": "c"}]
    failed = container.load(documents, {"maxConcurrentConnections": 1})
    assert failed.error("copy")
    lab.file("lake/in/a.json", json.dumps(documents[1:]))
    failed = lab.rerun(failed, from_failure=True)
    assert "rows have changed since" in failed.error("copy")
    lab.file("lake/in/a.json", json.dumps(documents[::-1]))
    assert lab.rerun(failed, from_failure=True).output("copy")["rowsCopied"] == 4
    assert container.held("town") == [("a",), ("a",), ("b",), ("c",)]


@pytest.mark.parametrize(
    ("route", "answer", "message"),
    [
        (".*", Answer(401, {"code": "Unauthorized", "message": "wrong key"}), "Cosmos DB refused the login"),
        (DOCUMENTS, "<html>", "container 'c"),
        (DOCUMENTS, {"rows": []}, "not Cosmos DB's"),
        ("GET /dbs/.*", Answer(404, {"code": "NotFound"}), "the container does not exist"),
    ],
)
def test_answers_that_fail_a_read(server, container, route, answer, message):
    server.on(route, answer)
    assert message in container.look_up().error("L")


def test_a_timeout_ends_a_wait_for_throughput(server, container):
    server.on(DOCUMENTS, throttled(60_000))
    assert container.look_up({"timeout": "00:00:01"}).error("L")
    assert len(server.to(DOCUMENTS)) == 1


@pytest.mark.filterwarnings("ignore:Unverified HTTPS")  # the SDK trusts any certificate on loopback, for the emulator
def test_an_identity_signs_in_with_a_token(container, tmp_path):
    certificate, tls = self_signed(tmp_path, "server")[0], ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate)
    with Server(tls) as secure:
        secure.on(".*", container.forward)
        container.login = {"accountEndpoint": secure.url, "database": "shop"}
        container.look_up().output("L")
    assert "headrace-local-token" in secure.to(DOCUMENTS)[0].headers["Authorization"]


def test_a_lone_partition_answers_what_the_gateway_refuses(server, container):
    def gateway(seen):
        is_direct = "x-ms-documentdb-partitionkeyrangeid" in seen.headers
        return container.forward(seen) if is_direct else Answer(400, {"code": "BadRequest"})

    container.add({"id": "1", "town": "a", "n": 3})
    server.on(DOCUMENTS, gateway)
    assert container.look_up(query="SELECT MAX(c.n) AS n FROM c").output("L")["value"] == [{"n": 3}]


def test_a_data_flow_reads_and_changes_documents(lab, container):
    container.add(*({"id": key, "town": "a", "n": 0} for key in "12"))
    put(lab, "in/a.parquet", {"id": ["1", "2", "3"], "town": ["a"] * 3, "n": [1, 2, 3]})
    script = f"""source({PARQUET}, folderPath: 'in') ~> s
    s alterRow(deleteIf(n == 1), updateIf(n == 2), upsertIf(true())) ~> a
    a sink(format: 'document', deletable: true, updateable: true, upsertable: true, partitionKey: ['/town']) ~> out"""
    run_flow(lab, script, out={"dataset": container.dataset()}).output("Flow")
    script = f"""source(allowSchemaDrift: true, format: 'document', container: '{container.name}') ~> s
    s sink({PARQUET}, folderPath: 'out') ~> out"""
    run_flow(lab, script, s={"linkedService": reference("LinkedService", "db")}).output("Flow")
    assert sorted(tuple(map(str, row.values())) for row in rows(lab, "out")) == [("2", "a", "2"), ("3", "a", "3")]


@pytest.mark.parametrize("exists", [True, False])
def test_a_data_flow_recreates_its_container(lab, container, exists):
    container.add({"id": "old", "town": "a"})
    if not exists:
        container.database.delete_container(container.name)
    put(lab, "in/a.parquet", {"id": ["new"], "town": ["a"]})
    script = f"""source({PARQUET}, folderPath: 'in') ~> s
    s sink(format: 'document', recreate: true, partitionKey: ['/town'], throughput: 400) ~> out"""
    run_flow(lab, script, out={"dataset": container.dataset()}).output("Flow")
    assert container.held("id") == [("new",)]


def test_the_stand_in_upserts_by_id(lab):
    lab.file("lake/in/a.csv", "id,n\n1,a\n")
    dataset = lab.dataset("d", "CosmosDbSqlApiCollection", lab.service("db", "CosmosDb"), {"collectionName": "t"})
    for _ in range(2):
        lab.run([copy(csv(lab, "in/a.csv"), dataset, writing={"writeBehavior": "upsert"})]).output("copy")
    script = f"""source(allowSchemaDrift: true, format: 'documentQuery', query: 'SELECT c.n FROM c') ~> s
    s sink({PARQUET}, folderPath: 'out') ~> out"""
    run_flow(lab, script, s={"dataset": dataset}).output("Flow")
    assert rows(lab, "out") == [{"n": "a"}]


def test_the_missing_sdk_gives_its_install_command(container, monkeypatch):
    for name in ("activities.endpoints.cosmos.reading", "shared.cosmos.client"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    monkeypatch.setitem(sys.modules, "azure.cosmos", None)
    assert "'.[cosmos]'" in container.look_up().error("L")
