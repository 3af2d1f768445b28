"""Stand-ins for the connectors that Headrace cannot reach. The expected rows are model-labelled."""

import pytest
from azure.mgmt.datafactory import models

from shared.definitions import catalog
from tests.copy.builders import copy, csv, lines, tree
from tests.dataflows.flows import PARQUET, rows, run_flow
from tests.harness import activity, cli

PEOPLE = "INSERT INTO {} VALUES (1, 'Ada', '2024-01-31 10:00:00'), (2, NULL, '2024-02-01 10:00:00'), (3, 'Bo', {})"
CREATE = "CREATE TABLE {} (id int, name {}, seen {});"


def set_up(table, text="varchar(20)", time="timestamp", now="CURRENT_TIMESTAMP"):
    schema = f"CREATE SCHEMA {table.split('.')[0]};" if "." in table else ""
    return schema + CREATE.format(table, text, time) + PEOPLE.format(table, now)


def look_up(lab, service, dataset, script, source, properties=None):
    lab.file("far.sql", script)
    reference = lab.dataset("d", dataset, lab.service("far", service, {"server": "none.invalid"}), properties)
    return lab.run([activity("L", "Lookup", {"source": source, "dataset": reference, "firstRowOnly": False})])


DATABRICKS = ("AzureDatabricksDeltaLake", "AzureDatabricksDeltaLakeDataset", set_up("hr.people", "string"))
SALESFORCE = ("SalesforceV2", "SalesforceV2Object", set_up("Contact", time="datetime"))
QUERIES = [
    (DATABRICKS, "SELECT `id` / 2 AS h FROM main.hr.people WHERE name RLIKE '^B'", [{"h": 1.5}]),
    (
        ("GoogleBigQueryV2", "GoogleBigQueryV2Object", set_up("hr.people", "string", "datetime", "NULL")),
        "SELECT COUNTIF(name IS NULL) AS n, SAFE_CAST('x' AS INT64) AS x FROM `my-project.hr.people`",
        [{"n": 1, "x": None}],
    ),
    (
        ("Teradata", "TeradataTable", set_up("hr.people")),
        "LOCKING ROW FOR ACCESS SEL id / 2 AS h FROM hr.people WHERE name = 'BO'",
        [{"h": 1}],
    ),
    (
        ("Db2", "Db2Table", set_up("hr.people")),
        "SELECT id / 2 AS h, 'WITH UR' AS t FROM hr.people WHERE seen > CURRENT DATE - 2 DAYS "
        "FETCH FIRST 1 ROWS ONLY WITH UR",
        [{"H": 1, "T": "WITH UR"}],
    ),
    (
        ("Sybase", "SybaseTable", set_up("people", time="datetime", now="getdate()")),
        "SELECT TOP 1 isnull(name, '-') AS n FROM dbo.people WHERE id > 1 ORDER BY id",
        [{"n": "-"}],
    ),
    (SALESFORCE, "SELECT id FROM Contact WHERE name != 'ada' AND seen < 2024-02-01T11:30:00+01:00", [{"id": 2}]),
    (
        SALESFORCE,
        "SELECT id FROM Contact WHERE seen = LAST_N_DAYS:3 OR name = null ORDER BY id",
        [{"id": 2}, {"id": 3}],
    ),
    (SALESFORCE, "SELECT MAX(id) FROM Contact WHERE seen < LAST_WEEK AND name LIKE 'a%'", [{"expr0": 1}]),
    (SALESFORCE, "SELECT id FROM Contact WHERE name NOT IN ('Ada', 'it\\'s 2024-01-01') AND id < 3", [{"id": 2}]),
    (
        ("CosmosDb", "CosmosDbSqlApiCollection", set_up("people")),
        'SELECT c.id FROM c WHERE c.name = "Bo"',
        [{"id": 3}],
    ),
]


@pytest.mark.parametrize(("service", "query", "expected"), QUERIES, ids=[query[:40] for _, query, _ in QUERIES])
def test_a_query_is_in_the_services_dialect(lab, service, query, expected):
    run = look_up(lab, *service, {"query": query}, {"collectionName": "people"})
    assert run.output("L")["value"] == expected


def test_what_the_stand_in_cannot_answer_ends_the_run(lab):
    run = look_up(lab, *SALESFORCE, {"SOQLQuery": "SELECT Account.Name FROM Contact"})
    assert run.last("L")["error"]["errorCode"] == "HeadraceCannotRun"


def test_settings_pick_columns_and_rows(lab):
    wanted = {"outputColumns": [{"name": "id"}], "dateFilterColumn": "seen", "endTime": "2024-02-01T00:00:00Z"}
    run = look_up(lab, "Office365", "Office365Table", set_up('"Basic_v0"'), wanted, {"tableName": "Basic_v0"})
    assert run.output("L")["value"] == [{"id": 1}]
    wanted = {"rfcTableFields": "id, name", "rfcTableOptions": "name NE 'EQ' AND id GT 1"}
    run = look_up(lab, "SapTable", "SapTableResource", "", wanted, {"tableName": "Basic_v0"})
    assert run.output("L")["value"] == [{"id": 3, "name": "Bo"}]


@pytest.mark.parametrize(
    ("service", "dataset", "properties", "writing", "rows"),
    [
        ("SalesforceV2", "SalesforceV2Object", {"objectApiName": "Lead"}, {"externalIdFieldName": "id"}, 1),
        ("AzureDatabricksDeltaLake", "AzureDatabricksDeltaLakeDataset", {"database": "hr", "table": "t"}, {}, 2),
        ("Teradata", "TeradataTable", {"database": "hr", "table": "t"}, {}, 2),
    ],
)
def test_a_sink_makes_its_table(lab, service, dataset, properties, writing, rows):
    lab.file("lake/in/a.csv", "id,name\n1,Ada\n")
    table = lab.dataset("d", dataset, lab.service("far", service), properties)
    writing |= {"writeBehavior": "Upsert"} if writing else {}
    loads = [
        copy(csv(lab, "in/a.csv"), table, writing=writing, name=name, after=after)
        for name, after in (("A", ()), ("B", ["A"]))
    ]
    run = lab.run([*loads, copy(table, csv(lab, "out/a.csv"), after=["B"])])
    assert run["status"] == "Succeeded", run["message"]
    assert lines(tree(lab, "out")["a.csv"]) == ["id,name", *["1,Ada"] * rows]


def test_a_file_store_is_a_folder_and_only_under_local(lab):
    lab.file("old/in/a.csv", "id\n1\n")
    location = {"type": "AzureDataLakeStoreLocation", "folderPath": "in", "fileName": "a.csv"}
    source = lab.dataset("d", "DelimitedText", lab.service("old", "AzureDataLakeStore"), {"location": location})
    assert lab.run([copy(source, csv(lab, "out/a.csv", firstRowAsHeader=False))])["status"] == "Succeeded"
    assert lines(tree(lab, "out")["a.csv"]) == ["id", "1"]
    real = cli("run", lab.factory, "main", "--home", lab.home)
    assert real.code == 2
    assert "Gen2, the type AzureBlobFS. It has a stand-in under --local." in real.err


def test_every_data_connector_of_microsofts_schema_has_a_stand_in():
    def lacking(base, find):
        return {name for name in base.__mapping__ if not find(name)}

    not_data = {"AzureDataLakeAnalytics", "AzureML", "HDInsightOnDemand", "CustomDataSource"}
    assert lacking(models.LinkedService, catalog.connector) == not_data
    assert lacking(models.Dataset, catalog.dataset_type) == {"CustomDataset", "Iceberg"}


# The options are those of the examples on Microsoft's page for each connector.
SAAS_SOURCES = [
    ("AppFigures", "entityType: 'products'", "products"),
    ("Asana", "workspaceId: '98', entityId: '12', entityType: 'teams'", 'teams."12"'),
    ("Dataworld", "owner: 'o', datasetId: 'd', tableId: 'Mine'", "d.Mine"),
    ("GoogleSheets", "spreadSheetId: 's', startCell: 'A2', endCell: 'F10', sheetName: 'One'", 's."One!A2:F10"'),
    ("Quickbase", "table: 't', report: 'r'", "t.r"),
    ("Smartsheet", "entityId: '41', entityType: 'sheets'", 'sheets."41"'),
    ("TeamDesk", "table: 't', view: 'v'", "t.v"),
    ("Twilio", "resource: 'Messages', from: '+1775'", '"Messages from +1775"'),
    ("Zendesk", "entity: 'tickets'", "tickets"),
]


@pytest.mark.parametrize(("service", "options", "table"), SAAS_SOURCES, ids=[each[0] for each in SAAS_SOURCES])
def test_an_inline_saas_source_of_a_data_flow_reads_a_table(lab, service, options, table):
    lab.file("far.sql", set_up(table))
    script = f"""source(output(name as string), store: '{service.lower()}', format: 'rest', {options}) ~> s
    s sink({PARQUET}, folderPath: 'out') ~> out"""
    run_flow(lab, script, s={"linkedService": lab.service("far", service)}).output("Flow")
    assert rows(lab, "out") == [{"name": "Ada"}, {"name": None}, {"name": "Bo"}]
    assert cli("validate", lab.factory).code == 1
