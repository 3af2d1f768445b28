"""`headrace lineage`."""

from pathlib import Path

import pytest

import headrace
from tests.control.steps import TEXT, execute
from tests.copy.builders import copy, csv
from tests.harness import activity, cli, expression, reference

PROCEDURES = """
CREATE TABLE stg (id int); CREATE TABLE rates (id int); CREATE TABLE totals (id int)
GO
CREATE VIEW priced AS SELECT s.id FROM stg s JOIN rates r ON r.id = s.id
GO
CREATE PROCEDURE dbo.add_up AS BEGIN
  SELECT id INTO #work FROM priced
  IF @@ROWCOUNT > 0 INSERT INTO totals SELECT id FROM #work
END
"""


def pairs(lab, *options):
    output = cli("lineage", lab.factory, "--json", *options)
    assert output.code == 0, output.err
    return {(edge["from"], edge["to"]) for edge in output.json["edges"]}


def script(lab, sql, kind="AzureSqlDatabase"):
    return activity("S", "Script", {"scripts": [{"text": sql}]}, linkedServiceName=lab.service("db", kind))


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("TRUNCATE TABLE b INSERT b (x) SELECT x FROM a UNION ALL SELECT 1 FROM s.c SELECT * FROM z", "a>b s.c>b"),
        ("INSERT b VALUES (1) SELECT * FROM a", ""),
        ("WITH w AS (SELECT * FROM a) UPDATE t SET x = w.x FROM b AS t JOIN w ON w.id = t.id", "a>b"),
        (
            "MERGE b AS t USING (SELECT * FROM a) s ON s.id = t.id WHEN MATCHED THEN UPDATE SET x = s.x "
            "WHEN NOT MATCHED THEN INSERT (x) VALUES (s.x); DELETE FROM c WHERE id IN (SELECT id FROM a)",
            "a>b",
        ),
        ("DECLARE @t TABLE (x int) INSERT @t SELECT x FROM a SELECT * INTO b FROM @t", "a>b"),
        ("INSERT INTO [s].[@{activity('L').output.name}_now] SELECT * FROM a", "a>s.*_now"),
        ("INSERT INTO [t@{substring(variables('v'), 3, 2)}] SELECT * FROM [@{toUpper('a')}]", "A>t*"),
        ("@concat('INSERT [x_', toUpper(item().name), '] SELECT * FROM a')", "a>x_*"),
        ("INSERT [@{if(equals(variables('v'), 'p'), 'b', 'c')}] SELECT * FROM [@{if(true, 'a', item())}]", "a>*"),
        ("INSERT b SELECT ) nonsense INSERT c SELECT * FROM a", "a>c"),
    ],
)
def test_sql(lab, sql, expected):
    lab.pipeline("main", [script(lab, sql)])
    assert pairs(lab) == {tuple(f"db/{name}" for name in pair.split(">")) for pair in expected.split()}


def test_another_dialect(lab):
    lab.pipeline("main", [script(lab, "CREATE TABLE b AS SELECT x::int FROM a; SELECT 1", "PostgreSqlV2")])
    assert pairs(lab) == {("db/a", "db/b")}


def test_a_dataset_computes_nothing_from_a_value_that_only_a_run_can_tell(lab):
    table = {"schema": expression("@toLower('S')"), "table": expression("t_@{substring(dataset().n, 3, 2)}")}
    sink = lab.dataset("Any", "AzureSqlTable", lab.service("db", "AzureSqlDatabase"), table, parameters={"n": TEXT})
    lab.pipeline("main", [copy(csv(lab, "in/a.csv"), sink | {"parameters": {"n": expression("@variables('v')")}})])
    [edge] = cli("lineage", lab.factory, "--json").json["edges"]
    assert edge["toLocations"] == ["db/s.t_*"]


@pytest.fixture
def loads(lab):
    """A parent has a child copy two folders into two tables. A procedure then reads one of them."""
    database, lake = lab.service("db", "AzureSqlDatabase"), lab.service("lake", "AzureBlobFS")
    named = {"parameters": {"n": TEXT}}
    location = {"fileSystem": "raw", "folderPath": expression("@dataset().n")}
    passed = {"parameters": {"n": expression("@pipeline().parameters.n")}}
    source = lab.dataset("Raw", "Json", lake, {"location": location}, **named) | passed
    sink = lab.dataset("Any", "AzureSqlTable", database, {"table": expression("@dataset().n")}, **named) | passed
    child = lab.pipeline("child", [copy(source, sink, name="Load")], **named)
    add = activity(
        "Add", "SqlServerStoredProcedure", {"storedProcedureName": "[dbo].[add_up]"}, linkedServiceName=database
    )
    totals = lab.dataset("Totals", "AzureSqlTable", database, {"schema": "dbo", "table": "totals"})
    export = copy(totals, report := csv(lab, "out/r.csv"), name='Ex"port')
    lab.pipeline("main", [execute("One", child, n="stg"), execute("Two", child, n="other"), add, export])
    lab.file("db.sql", PROCEDURES)
    return report["referenceName"]


def test_children_procedures_and_views(lab, loads):
    assert pairs(lab) == {("Raw", "Any"), ("Totals", loads)}
    [edge] = [each for each in headrace.Factory(lab.factory).lineage().edges if each.activity == "Load"]
    assert (edge.sources, edge.targets) == (["lake/raw/stg", "lake/raw/other"], ["db/stg", "db/other"])
    inner = {("db/stg", "db/dbo.priced"), ("db/rates", "db/dbo.priced"), ("db/dbo.priced", "Totals")}
    assert pairs(lab, "--local", lab.local, "--upstream", "db/dbo.TOTALS") == {("Raw", "Any"), *inner}
    assert pairs(lab, "--local", lab.local, "--downstream", "db/priced") == {
        ("db/dbo.priced", "Totals"),
        ("Totals", loads),
    }
    assert "Did you mean 'Totals'" in cli("lineage", lab.factory, "--upstream", "Total").err


def test_mermaid_keeps_names_as_text(lab, loads):
    chart = cli("lineage", lab.factory, "--mermaid").out
    assert chart.startswith("flowchart LR")
    assert '-- "main/Ex#34;port" -->' in chart


def test_a_flows_sink_has_only_the_sources_that_reach_it(lab):
    a, b, out = (csv(lab, f"c/{name}") for name in "abo")
    lines = ["source() ~> a", "source() ~> b", "a sink() ~> one"]
    lines += ["a, b union(byName: true) ~> u", "u sink(format: 'delta', fileSystem: 'c', folderPath: 'd') ~> two"]
    steps = {
        "sources": [{"name": "a", "dataset": a}, {"name": "b", "dataset": b}],
        "sinks": [
            {"name": "one", "dataset": out},
            {"name": "two", "linkedService": reference("LinkedService", "lake")},
        ],
    }
    lab.add("dataflow", "f", {"type": "MappingDataFlow", "typeProperties": steps | {"scriptLines": lines}})
    lab.pipeline("main", [activity("F", "ExecuteDataFlow", {"dataflow": reference("DataFlow", "f")})])
    a, b, out = (each["referenceName"] for each in (a, b, out))
    assert pairs(lab) == {(a, out), (a, "lake/c/d"), (b, "lake/c/d")}


def test_wildcard_folders_and_flow_parameters_give_the_location(lab):
    source, sink = csv(lab, "c/unused/x.csv"), csv(lab, "c/o.csv")
    wild = copy(source, sink, name="Wild")
    wild["typeProperties"]["source"]["storeSettings"] = {"wildcardFolderPath": "in/20*", "wildcardFileName": "*.csv"}
    lines = ["parameters{zone as string}", "source() ~> a"]
    lines += ["a sink(format: 'delta', fileSystem: 'c', folderPath: ($zone + '/t')) ~> one"]
    steps = {
        "sources": [{"name": "a", "dataset": sink}],
        "sinks": [{"name": "one", "linkedService": reference("LinkedService", "lake")}],
    }
    lab.add("dataflow", "f", {"type": "MappingDataFlow", "typeProperties": steps | {"scriptLines": lines}})
    flow = activity("F", "ExecuteDataFlow", {"dataflow": reference("DataFlow", "f", zone="'gold'")})
    lab.pipeline("main", [wild, flow])
    first, second = headrace.Factory(lab.factory).lineage().edges
    assert (first.sources, second.targets) == (["lake/c/in/20*"], ["lake/c/gold/t"])


@pytest.mark.parametrize(
    ("written", "read", "is_followed"),
    [
        ("c/in/a.csv", "c/in/", True),
        ("c/in/", "c/in/2027/a.csv", True),
        ("c/@{variables('v')}/a.csv", "c/in/2027/a.csv", True),
        ("c/in/a_@{variables('v')}.csv", "c/in/a_@{item()}", True),
        ("c/@{variables('v')}/a.csv", "c/@{variables('v')}/b.csv", False),
        ("c/t.parquet/", "c/t.parquet/part.parquet", True),
        ("c/in/a.csv", "c/in2/", False),
        ("c/in/a_@{variables('v')}.csv", "c/in/b_@{item()}", False),
    ],
)
def test_a_place_is_followed_into_folders_and_through_unknown_parts(lab, written, read, is_followed):
    first, last = csv(lab, "first/f.csv"), csv(lab, "last/l.csv")
    lab.pipeline("main", [copy(first, csv(lab, written), name="A"), copy(csv(lab, read), last, name="B")])
    factory = headrace.Factory(lab.factory)
    for found in (factory.lineage(upstream=last["referenceName"]), factory.lineage(downstream="lake/first")):
        assert len(found.edges) == 1 + is_followed
    assert ("-.->" in factory.lineage().mermaid()) == is_followed


def test_the_demos_gold_table_is_traced_to_the_shop():
    edges = (
        headrace.Factory(Path(__file__).parents[2] / "examples/medallion/factory")
        .lineage(upstream="Lake/gold/sales")
        .edges
    )
    assert {edge.pipeline for edge in edges} == {"Medallion"}
    assert {"ShopTable", "Lake/bronze/orders/**/*.parquet"} <= {edge.source for edge in edges}


def test_no_secure_value_shows_in_a_location(lab):
    secure, lake = {"type": "SecureString"}, lab.service("lake", "AzureBlobFS")
    location = {"location": {"fileSystem": "c", "fileName": "@base64(dataset().k)"}}
    own = lab.dataset("Own", "Json", lake, location, parameters={"k": secure | {"defaultValue": "hush-one"}})
    passed = lab.dataset("Passed", "Json", lake, location, parameters={"k": TEXT})
    passed["parameters"] = {"k": "@pipeline().parameters.s"}
    child = lab.pipeline("child", [copy(own, passed)], parameters={"s": secure})
    lab.pipeline("main", [execute("call", child, s="hush-two")])
    [edge] = headrace.Factory(lab.factory).lineage().edges
    assert {place.rstrip("*") for place in (*edge.sources, *edge.targets)} == {"lake/c/"}
