import pytest
import yaml

import headrace
from tests.copy.builders import copy, csv
from tests.harness import activity, cli, expression
from tests.web.servers import Answer, Server


@pytest.fixture
def recorded(lab):
    """Runs a pipeline that calls a server in a parallel loop, and loads a file and a table."""
    database = lab.service("db", "AzureSqlDatabase")
    table = lab.dataset("orders", "AzureSqlTable", database, {"schema": "dbo", "table": "orders"})
    lab.file("db.sql", "CREATE TABLE orders (id int, loaded uniqueidentifier DEFAULT NEWID())")
    lab.file("lake/in/a.csv", "id\n1\n2\n")
    source, sink = csv(lab, "in/a.csv"), {"type": "AzureSqlSink", "preCopyScript": "DELETE FROM orders"}
    load = {"source": {"type": "DelimitedTextSource"}, "sink": sink}
    with Server() as server:
        server.on("POST /a", Answer(500), {"n": 1})
        server.on("POST /b", {"n": 2})
        web = {
            "url": expression(f"{server.url}/@{{item()}}"),
            "method": "POST",
            "body": {"key": expression("@pipeline().parameters.key"), "id": expression("@guid()")},
            "headers": {"Authorization": "Bearer inline-hunter2-token"},
        }
        call = activity("call", "WebActivity", web, policy={"retry": 1, "retryIntervalInSeconds": 0})
        steps = [
            activity("each", "ForEach", {"items": expression("@pipeline().parameters.names"), "activities": [call]}),
            copy(source, csv(lab, "out/a.csv"), name="file"),
            activity("table", "Copy", load, inputs=[source], outputs=[table]),
        ]
        lab.pipeline("main", steps, parameters={"names": {"type": "Array"}, "key": {"type": "SecureString"}})
        assert lab.start("main", {"names": ["a", "b"], "key": "hunter2-given"})["status"] == "Succeeded"
    return lab.factory / "tests/main.yaml"


def test_a_run_on_stand_ins_becomes_a_case_with_its_data(lab, recorded):
    output = lab.cli("record", lab.factory)
    assert output.code == 0, output
    case = yaml.safe_load(recorded.read_text())
    assert case["expect"]["tables"] == {"db/dbo.orders": [{"id": 1}, {"id": 2}]}
    assert case["expect"]["files"] == {"lake/out/a.csv": [{"id": "1"}, {"id": "2"}]}
    assert (list(case["mocks"]), "hunter2" in recorded.read_text()) == (["call"], False)
    assert not (recorded.with_suffix(".inputs") / "lake/out/a.csv").exists()
    assert "exist already" in lab.cli("record", lab.factory).err
    definition = lab.factory / "pipeline/main.json"
    definition.write_text(definition.read_text().replace("DELETE FROM orders", "SELECT 1"))
    assert "Table db/dbo.orders" in cli("test", lab.factory).out


def test_without_stand_ins_the_case_replays_outputs_and_checks_inputs(lab, recorded):
    factory = headrace.Factory(lab.factory, home=lab.home)
    result = factory.record(factory.show().run_id[:8])
    assert (result.problems, sorted(result.mocked)) == ([], ["call", "file", "table"])
    definition = lab.factory / "pipeline/main.json"
    definition.write_text(definition.read_text().replace("/@{item()}", "/v2/@{item()}"))
    assert "/v2/a" in factory.test()[0].problems[0]


def test_an_activity_whose_input_is_gone_is_mocked(lab, recorded):
    (lab.local / "lake/in/a.csv").unlink()
    result = headrace.Factory(lab.factory, home=lab.home, local=lab.local).record()
    assert (result.problems, sorted(result.mocked)) == ([], ["call", "file", "table"])


@pytest.mark.parametrize("key", ["", "PRIMARY KEY"])
def test_what_a_run_appended_is_expected_once(lab, key):
    table = lab.dataset("orders", "AzureSqlTable", lab.service("db", "AzureSqlDatabase"), {"table": "orders"})
    lab.file("db.sql", f"CREATE TABLE orders (id int {key})")
    lab.file("lake/in/a.csv", "id\n1\n2\n")
    source = csv(lab, "in/a.csv")
    lab.run([copy(source, table, name="table"), copy(source, csv(lab, "out/@{guid()}.csv"), after=["table"])])
    result = headrace.Factory(lab.factory, home=lab.home, local=lab.local).record()
    assert (result.problems, result.mocked) == ([], [])
    expect = yaml.safe_load((lab.factory / "tests/main.yaml").read_text())["expect"]
    assert expect["tables"] == {"db/orders": [{"id": 1}, {"id": 2}]}
    assert expect["files"] == {"lake/out/*.csv": [{"id": "1"}, {"id": "2"}]}


def test_a_table_whose_earlier_rows_the_run_reads_is_kept_and_not_expected_twice(lab):
    table = lab.dataset("orders", "AzureSqlTable", lab.service("db", "AzureSqlDatabase"), {"table": "orders"})
    lab.file("db.sql", "CREATE TABLE orders (id int); INSERT INTO orders VALUES (7)")
    lab.file("lake/in/a.csv", "id\n1\n")
    query = {"type": "AzureSqlSource", "sqlReaderQuery": "SELECT id FROM orders WHERE id = 7"}
    export = copy(table, csv(lab, "out/a.csv"), reading=query, after=["load"])
    lab.run([copy(csv(lab, "in/a.csv"), table, name="load"), export])
    assert headrace.Factory(lab.factory, home=lab.home, local=lab.local).record().problems == []
    expect = yaml.safe_load((lab.factory / "tests/main.yaml").read_text())["expect"]
    assert ("tables" in expect, expect["files"]) == (False, {"lake/out/a.csv": [{"id": "7"}]})


def test_a_lookup_of_a_watermark_that_the_run_has_moved_is_mocked(lab):
    database = lab.service("db", "AzureSqlDatabase")
    table = lab.dataset("marks", "AzureSqlTable", database, {"table": "marks"})
    lab.file("db.sql", "CREATE TABLE marks (id int); INSERT marks VALUES (0); SELECT 1 AS id INTO orders")
    query = "SELECT id FROM orders WHERE id > @{activity('mark').output.firstRow.id}"
    move = {"scripts": [{"type": "NonQuery", "text": "UPDATE marks SET id = 1"}]}
    lab.run(
        [
            activity("mark", "Lookup", {"dataset": table, "source": {"type": "AzureSqlSource"}}),
            copy(table, csv(lab, "out/a.csv"), reading={"sqlReaderQuery": query}, after=["mark"]),
            activity("move", "Script", move, ["copy"], linkedServiceName=database),
        ]
    )
    result = headrace.Factory(lab.factory, home=lab.home, local=lab.local).record()
    assert (result.problems, result.mocked) == ([], ["mark"])
    assert yaml.safe_load((lab.factory / "tests/main.yaml").read_text())["expect"]["files"] == {
        "lake/out/a.csv": [{"id": "1"}]
    }
