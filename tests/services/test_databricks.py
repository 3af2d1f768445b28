"""Databricks Delta Lake, through Databricks' connector and a local Spark."""

import sys
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from shared.databases.databricks import literals
from shared.databases.model import Column
from tests.copy.builders import RETRY, copy, csv, lines, tree
from tests.databases import test_sink, test_source
from tests.databases.engines import Bench, Engine
from tests.dataflows.flows import PARQUET, put, rows, run_flow
from tests.harness import activity
from tests.operating.test_backups import home, schedule, serve_until
from tests.servers import slow
from tests.web.servers import Answer

KIND = "AzureDatabricksDeltaLake"


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    slow()
    from tests.services.cluster import local_spark

    with local_spark(tmp_path_factory.mktemp("warehouse")) as session:
        yield session


@pytest.fixture
def cluster(spark, server):
    from tests.services.cluster import Cluster

    return Cluster(server, spark)


class DeltaBench(Bench):
    def table(self, name=""):
        return self._dataset(f"{KIND}Dataset", self.service, {"database": "default", "table": name} if name else {})


@pytest.fixture
def engine(cluster, server):
    login = {"domain": f"{server.url}/?o=42", "clusterId": "0101-abc"}
    login["accessToken"] = {"type": "SecureString", "value": "dapi-t0ken"}

    def run(sql):
        """A Delta table enforces no key, and Databricks takes text for a time where Spark does not."""
        cluster.spark.conf.set("spark.sql.storeAssignmentPolicy", "LEGACY")
        found = cluster.spark.sql(sql.replace(" PRIMARY KEY", "")).collect()
        cluster.spark.conf.unset("spark.sql.storeAssignmentPolicy")
        return list(map(tuple, found))

    made = Engine("databricks", "databricks", KIND, login, run)
    yield made
    made.clean()
    assert made.run("SHOW TABLES LIKE 'headrace*'") == []


@pytest.fixture
def bench(lab, engine):
    return DeltaBench(lab, engine)


# The cases of the databases' suite that need no constraint or transaction.
test_no_rows_still_give_the_columns = test_source.test_no_rows_still_give_the_columns
test_the_servers_message_is_shown = test_source.test_the_servers_message_is_shown
test_metadata = test_source.test_metadata
test_a_watermark_on_a_time = test_source.test_a_watermark_on_a_time
test_the_script_runs_before_the_load = test_sink.test_the_script_runs_before_the_load
test_a_source_that_fails_late = test_sink.test_a_source_that_fails_late_leaves_the_table_alone
test_a_missing_table_or_column_is_named = test_sink.test_a_missing_table_or_column_is_named


@pytest.mark.parametrize("links", [False, True])
def test_every_page_despite_throttling(bench, cluster, server, links):
    cluster.links = links
    server.on("POST /sql/.*", Answer(503), cluster.answer, Answer(429, headers={"Retry-After": "1"}), cluster.answer)
    assert bench.extract(query="SELECT id FROM range(3500)")["id"].to_pylist() == list(range(3500))
    assert {seen.path.split("/")[1] for seen in server.seen} == {"sql", "results"} - {"" if links else "results"}


def test_a_page_that_cannot_be_fetched_fails_the_read(bench, cluster, server):
    cluster.links = True
    server.on("GET /results/2", Answer(404))
    assert "404" in bench.lookup(query="SELECT id FROM range(3500)").error("lookup")


def test_a_database_may_name_its_catalog(bench, engine):
    place = {"database": "spark_catalog.default", "table": engine.table("id int", "7")}
    properties = {"source": {}, "dataset": bench.lab.dataset("c", f"{KIND}Dataset", bench.service, place)}
    assert bench.lab.run([activity("L", "Lookup", properties)]).output("L")["firstRow"] == {"id": 7}


def test_each_type_goes_there_and_back(bench, engine):
    texts = ['it\'s \\ "x"\n${env:HOME} é😀', "", None]
    sent = pa.table(
        {
            "id": pa.array([1, 2, 2**63 - 1]),
            "text": texts,
            "price": pa.array([Decimal("-12345678901234567890.123456789"), Decimal(0), None], pa.decimal128(38, 9)),
            "ratio": [0.1 + 0.2, float("-inf"), 1e-300],
            "flag": [True, False, None],
            "day": [date(1969, 7, 20), date(9999, 12, 31), None],
            "seen": [datetime(2024, 3, 31, 2, 30, 0, 123456), datetime(1969, 1, 1), None],
            "plain": [datetime(2024, 3, 31, 2, 30), None, None],
            "bytes": [b"\x00\xff", b"", None],
            "nested": ['{"a":[1,2]}', None, None],
        }
    )
    table = engine.table(
        "id bigint, text string, price decimal(38,9), ratio double, flag boolean, day date, seen timestamp, "
        "plain timestamp_ntz, bytes binary, nested struct<a: array<int>>"
    )
    assert bench.load(sent, table).output("copy")["rowsCopied"] == 3
    assert [text for (_, text) in engine.rows(table, "id, text")] == texts
    assert engine.rows(table, "id, unix_micros(seen)")[0] == (1, 1711852200123456)
    assert bench.extract(table).sort_by("id").to_pylist() == sent.to_pylist()
    assert "MALFORMED_RECORD" in bench.load('id,nested\n4,"[x"\n', table).error("copy")


def test_a_large_load_is_one_commit_and_a_retry_finds_it(bench, engine, cluster, monkeypatch):
    monkeypatch.setattr("shared.databases.databricks.tables.STATEMENT_BYTES", 2000)
    table = engine.table("id int", "-1")

    def lose_the_answer(sql):
        assert not sql.startswith(f"INSERT INTO `default`.`{table}`"), "the answer was lost"

    cluster.after = lose_the_answer
    load = bench.loading(pa.table({"id": range(600)}), table, {"preCopyScript": f"TRUNCATE TABLE {table}; SELECT ';'"})
    run = bench.lab.run([load | {"policy": RETRY}])
    assert [each["status"] for each in run.all("copy")] == ["Failed", "Succeeded"]
    assert engine.rows(table) == [(number,) for number in range(600)]
    written = [name for name, _ in cluster.history]
    assert written.count(f"`default`.`{table}`") == 1 < len(written) - 1


def test_a_trigger_that_fires_again_after_a_restore_loads_nothing_twice(bench, engine, lab):
    table = engine.table("id int")
    lab.pipeline("main", [bench.loading(pa.table({"id": [1]}), table)])
    schedule(lab)
    home(lab, "backup", lab.folder / "b")
    serve_until(lab, 30)
    home(lab, "restore", lab.folder / "b", "--force")

    assert (serve_until(lab, 31), engine.rows(table)) == (["Succeeded"], [(1,)])


def test_a_restored_watermark_is_not_trusted(bench, engine, lab):
    table = engine.table("id int")
    lab.file("lake/in/1.csv", "id\n1\n")
    lab.pipeline("main", [copy(csv(lab, "in/"), bench.table(table), incremental={})])
    lab.start("main")
    home(lab, "backup", lab.folder / "b")
    lab.file("lake/in/2.csv", "id\n2\n")
    lab.start("main")
    home(lab, "restore", lab.folder / "b", "--force")

    assert "watermarks confirm" in lab.start("main").error("copy")
    assert engine.rows(table) == [(1,), (2,)]


def test_a_load_that_fails_adds_nothing(bench, engine, monkeypatch):
    monkeypatch.setattr("shared.databases.databricks.tables.STATEMENT_BYTES", 40)
    table = engine.table("name varchar(3)")
    assert "EXCEED_LIMIT_LENGTH" in bench.load("name\n" + "abc\n" * 6 + "abcd\n", table).error("copy")
    assert engine.rows(table) == []


def test_a_timeout_cancels_the_statement(bench, cluster):
    source = {"source": {"query": "SELECT 'for ever'"}, "dataset": bench.table()}
    assert bench.lab.run([activity("L", "Lookup", source, policy={"timeout": "00:00:02"})]).error("L")
    assert set(cluster.cancelled) == {"SELECT 'for ever'"}


def test_sign_ins_and_bad_answers(bench, server):
    login = bench.lab.overrides["linkedServices"]["db"]["typeProperties"]
    login["accessToken"] = "wr0ng"
    assert "Databricks refused the login (HTTP 403)" in bench.lookup(query="SELECT 1").error("lookup")
    del login["accessToken"]
    login["workspaceResourceId"] = "/subscriptions/s"
    assert bench.lookup(query="SELECT 1 AS n").output("lookup")["value"] == [{"n": 1}]
    assert server.seen[-1].headers["X-Databricks-Azure-Workspace-Resource-Id"] == "/subscriptions/s"
    server.on("POST /sql/.*", "<html>Sign in</html>")
    assert "The cluster gave no usable answer" in bench.lookup(query="SELECT 1").error("lookup")


def test_a_data_flow_changes_rows_by_key(bench, engine, lab):
    table = engine.table("id int, name string", "1, 'a'", "2, 'b'", "3, 'c'")
    put(lab, "in/a.parquet", {"id": [1, 2, 4, 5], "name": ["x", "B", "D", "E"]})
    script = f"""source({PARQUET}, folderPath: 'in') ~> s
    s alterRow(deleteIf(id == 1), upsertIf(id < 5), insertIf(true())) ~> a
    a sink(format: 'table', deletable: true, upsertable: true, keys: ['id']) ~> out"""
    run_flow(lab, script, out={"dataset": bench.table(table)}).output("Flow")
    script = f"source(format: 'table') ~> s\ns sink({PARQUET}, folderPath: 'out') ~> out"
    run_flow(lab, script, s={"dataset": bench.table(table)}).output("Flow")
    assert sorted(tuple(row.values()) for row in rows(lab, "out")) == [(2, "B"), (3, "c"), (4, "D"), (5, "E")]


def test_an_upsert_that_a_retry_could_not_recognise_is_refused(bench, engine, lab):
    table = engine.table("id int, name string", "1, 'a'")
    put(lab, "in/a.parquet", {"id": [2], "name": ["b"]})
    script = f"""source({PARQUET}, folderPath: 'in') ~> s
    s sink(format: 'table', upsertable: true, insertable: false, skipKeyWrites: true, keys: ['id']) ~> out"""
    assert "mark those for insert" in run_flow(lab, script, out={"dataset": bench.table(table)}).error("Flow")


def test_a_direct_copy_of_text_has_its_own_formats(lab):
    lab.file("far.sql", "CREATE TABLE t (day date, seen timestamp_ntz)")
    lab.file("lake/in/a.csv", "day,seen\n02.01.2024,2024-01-02T03h04.500\n")
    table = lab.dataset("d", f"{KIND}Dataset", lab.service("far", KIND), {"table": "t"})
    given = {"dateFormat": "dd.MM.yyyy", "timestampFormat": "yyyy-MM-dd'T'HH'h'mm.SSS"}
    wanted = {"exportSettings": {"dateFormat": "MMM d yy", "timestampFormat": "hh:mm a"}}
    run = lab.run(
        [
            copy(csv(lab, "in/a.csv"), table, writing={"importSettings": given}, name="in"),
            copy(table, csv(lab, "out/a.csv"), reading=wanted, after=["in"]),
        ]
    )
    assert run["status"] == "Succeeded", run["message"]
    assert lines(tree(lab, "out")["a.csv"]) == ["day,seen", "Jan 2 24,03:04 AM"]


def test_rows_travel_as_json_texts():
    batch = pa.record_batch({"a": ['"', None], "b": [1.5, None]})
    columns = [Column("a", pa.string(), "string"), Column("b", pa.float64(), "double")]
    assert literals.encoded(batch, columns) == b',["\\"","1.5"],[null,null]'


def test_a_script_is_divided_only_at_its_own_semicolons():
    script = "SET a = 1; SELECT 'x;\\';', `;` -- ;\n, 4\n/\n2;; -- the end"
    assert literals.statements_of(script) == ["SET a = 1", " SELECT 'x;\\';', `;` -- ;\n, 4\n/\n2"]


def test_the_missing_connector_gives_its_install_command(lab, monkeypatch):
    for name in ("shared.databases.databricks.tables", "shared.databases.databricks.connection"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    monkeypatch.setitem(sys.modules, "databricks.sql", None)
    service = lab.service(
        "far", KIND, {"domain": "http://127.0.0.1:9", "clusterId": "c", "accessToken": "t"}, real=True
    )
    table = lab.dataset("d", f"{KIND}Dataset", service, {"table": "t"})
    assert "'.[databricks]'" in lab.run([activity("L", "Lookup", {"source": {}, "dataset": table})]).error("L")
