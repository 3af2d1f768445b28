"""Salesforce, on a local server that follows its published API. The expected rows are model-labelled."""

from datetime import datetime
from decimal import Decimal

import pyarrow.parquet as pq
import pytest
import requests
from simple_salesforce import Salesforce

from tests.copy.builders import RETRY, copy, csv, files, log_settings, tree
from tests.dataflows.flows import PARQUET, put, rows, run_flow
from tests.harness import activity
from tests.services.org import API, Org, refusal
from tests.web.servers import HANG_UP, Answer

RESULTS, JOB = r"GET /jobs/query/\w+/results", r"GET /jobs/\w+/\w+"
LOGINS = {
    "SalesforceV2": {
        "clientId": "app",
        "clientSecret": {"type": "SecureString", "value": "s3cret"},
        "apiVersion": "61.0",
    },
    "Salesforce": {"username": "ada@example.com", "password": "p<ss", "securityToken": "T0KEN"},
}


@pytest.fixture
def org(server):
    return Org(server)


def contacts(lab, org, kind="SalesforceV2", place=None, **login):
    usual = LOGINS[kind.replace("ServiceCloud", "")]
    service = lab.service("crm", kind, {"environmentUrl": f"{org.server.url}/", **usual, **login}, real=True)
    return lab.dataset("d", f"{kind}Object", service, place or {"objectApiName": "Contact"})


def look_up(lab, dataset, policy=None, **source):
    properties = {"source": source, "dataset": dataset, "firstRowOnly": False}
    return lab.run([activity("L", "Lookup", properties, policy=policy or {})])


def load(lab, org, text, writing=None, **rest):
    lab.file("lake/in/a.csv", text)
    return lab.run([copy(csv(lab, "in/a.csv", escapeChar='"'), contacts(lab, org), writing=writing or {}, **rest)])


def test_simple_salesforce_accepts_the_server(org):
    class ToTheOrg(requests.Session):
        def request(self, method, url, **options):
            return super().request(method, f"{org.server.url}/{url.split('/', 3)[3]}", **options)

    client = Salesforce("ada@example.com", "p<ss", "T0KEN", session=ToTheOrg())
    records = [{"LastName": name, "Code__c": name[0]} for name in ("Ada", "Bo", "Cy", "x" * 21)]
    [job] = client.bulk2.Contact.upsert(records=records, external_id_field="Code__c", wait=0)
    assert "STRING_TOO_LONG" in client.bulk2.Contact.get_failed_records(job["job_id"])
    assert client.bulk2.Contact.get_successful_records(job["job_id"]).count("\n") == 4
    pages = client.bulk2.Contact.query("SELECT LastName FROM Contact", max_records=2, wait=0)
    assert list(pages) == ['"LastName"\n"Ada"\n"Bo"\n', '"LastName"\n"Cy"\n']
    assert len(client.query_all("SELECT Id FROM Contact")["records"]) == 3
    assert client.Contact.describe()["fields"][0]["name"] == "Id"


@pytest.mark.parametrize("kind", LOGINS)
def test_a_whole_object_in_pages_despite_throttling(lab, org, kind):
    first = {
        "LastName": 'O"Neil,\né',
        "Worth__c": "1.25E7",
        "Seen__c": "2024-01-31T10:00:00.123Z",
        "Birthdate": "1969-07-20",
    }
    key = org.add("Contact", **first, Keen__c="true")
    for _ in range(4):
        org.add("Contact")
    org.add("Contact", IsDeleted="true")
    org.first(RESULTS, Answer(503), lambda seen, own: own(seen), HANG_UP)
    org.first(
        "POST /jobs/query", refusal(403, "REQUEST_LIMIT_EXCEEDED", "Concurrent")._replace(headers={"Retry-After": "0"})
    )
    lab.run([copy(contacts(lab, org, kind), files(lab, "out/a", "Parquet"), reading={"pageSize": 2})]).output("copy")
    found = pq.read_table(lab.local / "lake/out/a").to_pylist()
    expected = [key, False, first["LastName"], None, Decimal(12500000), datetime(2024, 1, 31, 10, 0, 0, 123000)]
    assert list(found[0].values()) == [*expected, datetime(1969, 7, 20), True, None]
    assert len({row["Id"] for row in found}) == len(found) == 5


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ({"SOQLQuery": "SELECT Account.since__c FROM Contact LIMIT 1"}, [{"Account.Since__c": "2020-02-29T00:00:00Z"}]),
        ({"query": "SELECT Code__c FROM Contact WHERE LastName = 'Bo'"}, [{"Code__c": None}]),
        ({"query": "SELECT Id FROM Contact WHERE LastName = 'COUNT(x) FROM y'"}, []),
        ({"query": "SELECT LastName FROM Contact WHERE Seen__c > {ts'2024-01-01 00:00:00'}"}, [{"LastName": "Ada"}]),
        (
            {"query": "SELECT LastName FROM Contact WHERE IsDeleted = 'true'", "includeDeletedObjects": True},
            [{"LastName": "Di"}],
        ),
        ({"query": "SELECT MAX(Seen__c), COUNT(Id) n FROM Contact"}, [{"expr0": "2024-01-31T10:00:00Z", "n": 3}]),
        (
            {"query": "SELECT LastName FROM Contact GROUP BY LastName"},
            [{"LastName": name} for name in ("Ada", "Bo", "Cy")],
        ),
    ],
)
def test_queries(lab, org, source, expected):
    account = org.add("Account", Since__c="2020-02-29")
    org.add("Contact", LastName="Ada", AccountId=account, Seen__c="2024-01-31T10:00:00.000+0000")
    for name in ("Bo", "Cy", "Di"):
        org.add("Contact", LastName=name, IsDeleted=str(name == "Di").lower())
    assert look_up(lab, contacts(lab, org), **source).output("L")["value"] == expected


@pytest.mark.parametrize("kind", ["SalesforceServiceCloud", "SalesforceServiceCloudV2"])
def test_service_cloud_is_read_and_written(lab, org, kind):
    org.add("Contact", LastName="Ada")
    reading, writing = {"type": f"{kind}Source", "query": "SELECT LastName FROM Contact"}, {"type": f"{kind}Sink"}
    dataset = contacts(lab, org, kind)
    assert lab.run([copy(dataset, dataset, reading=reading, writing=writing)]).output("copy")["rowsCopied"] == 1
    assert org.rows("LastName") == [("Ada",)] * 2


def test_what_bulk_queries_cannot_read(lab, org):
    key = org.add("Account", Name="Acme")
    org.first("POST /jobs/query", refusal(400, "INVALIDENTITY", "Entity 'Account' is not supported by the Bulk API."))
    run = look_up(lab, contacts(lab, org), query="SELECT * FROM Account")
    assert run.output("L")["value"] == [{"Id": key, "Name": "Acme", "Since__c": None}]
    assert "Logo__c" in run["warnings"][0]["message"]
    assert "binary field" in look_up(lab, contacts(lab, org), query="SELECT Logo__c FROM Account").error("L")


def test_a_report_is_read_whole_or_not_at_all(lab, org, server):
    cells = [{"label": "Ada", "value": "003"}, {"label": "$1.50", "value": {"amount": 1.5, "currency": None}}]
    headings = {"N": {"label": "Name", "dataType": "string"}, "W": {"label": "Worth", "dataType": "currency"}}
    report = {
        "factMap": {"T!T": {"rows": [{"dataCells": cells}]}},
        "reportMetadata": {"reportFormat": "TABULAR", "detailColumns": ["N", "W"]},
        "reportExtendedMetadata": {"detailColumnInfo": headings},
    }
    server.on(f"GET {API}/analytics/reports/00O1", report | {"allData": True}, report | {"allData": False})
    dataset = contacts(lab, org, place={"reportId": "00O1"})
    assert look_up(lab, dataset).output("L")["value"] == [{"Name": "Ada", "Worth": 1.5}]
    assert "more than the 2,000 rows" in look_up(lab, dataset).error("L")


@pytest.mark.parametrize(("kind", "secret"), [("SalesforceV2", "clientSecret"), ("Salesforce", "password")])
def test_a_refused_login(lab, org, kind, secret):
    message = look_up(lab, contacts(lab, org, kind, **{secret: "wr0ng"})).error("L")
    assert "Salesforce refused the login of 'crm'" in message
    assert "wr0ng" not in message


@pytest.mark.parametrize(
    ("route", "answer", "message"),
    [
        (JOB, "<html>", "did not answer as Salesforce does"),
        (JOB, {"id": "1", "state": "Failed", "errorMessage": "timed out"}, "ended as Failed. timed out"),
        (JOB, refusal(403, "REQUEST_LIMIT_EXCEEDED", "TotalRequests Limit exceeded."), "TotalRequests Limit"),
        (RESULTS, '"Worth__c"\n"1"\n', "names no further page"),
        (RESULTS, Answer(200, '"Worth__c"\n', {"Sforce-Locator": "null"}), "found 1 rows, but sent 0"),
        (RESULTS, Answer(200, '"Worth__c"\n"1","2"\n', {"Sforce-Locator": "null"}), "not valid CSV"),
        (RESULTS, Answer(200, '"Worth__c"\n"x"\n', {"Sforce-Locator": "null"}), "gave 'x' for the Decimal field"),
    ],
)
def test_answers_that_fail_a_read(lab, org, route, answer, message):
    org.add("Contact")
    org.first(route, answer)
    assert message in look_up(lab, contacts(lab, org), query="SELECT Worth__c FROM Contact").error("L")


def test_a_timeout_aborts_the_job(lab, org, server):
    server.on(JOB.replace(" ", f" {API}"), {"id": "1", "state": "InProgress"})
    assert look_up(lab, contacts(lab, org), {"timeout": "00:00:01"}).error("L")
    assert [job["state"] for job in org.jobs.values()] == ["Aborted"]


@pytest.mark.parametrize(("ignores", "name"), [(False, None), (True, "Ada")])
def test_an_upsert_clears_or_keeps_what_is_null(lab, org, ignores, name):
    org.add("Contact", Code__c="a", LastName="Ada")
    writing = {"writeBehavior": "Upsert", "externalIdFieldName": "Code__c", "ignoreNullValues": ignores}
    text = 'code__c,LastName,Seen__c,Birthdate\na,,,\nb,"B""o,\né",2024-01-31T11:00:00.5+01:00,1969-07-20\n'
    assert load(lab, org, text, writing).output("copy")["rowsCopied"] == 2
    assert org.rows("Code__c, LastName, Seen__c, Birthdate") == [
        ("a", name, None, None),
        ("b", 'B"o,\né', "2024-01-31T10:00:00.500Z", "1969-07-20"),
    ]


def test_a_retry_inserts_only_what_is_missing(lab, org):
    def lose_the_answer(seen, own):
        own(seen)
        org.poll(seen, seen.path.rpartition("/")[2])
        org.poll(seen, seen.path.rpartition("/")[2])
        return HANG_UP

    org.first(r"PATCH /jobs/ingest/\w+", lambda seen, own: own(seen), lose_the_answer)
    text = "LastName,Worth__c\nAda,1\nAda,1\n Bo,\nAda,1\nAda,1\n"
    run = load(lab, org, text, {"writeBatchSize": 2}, policy=RETRY)
    assert [each["status"] for each in run.all("copy")] == ["Failed", "Succeeded"]
    assert run.output("copy")["rowsCopied"] == 5
    assert org.rows("LastName") == [("Ada",)] * 4 + [("Bo",)]


def test_a_retried_upsert_by_id_adds_new_records_once(lab, org):
    key = org.add("Contact", LastName="Ada")
    writing = {"writeBehavior": "Upsert", "externalIdFieldName": "Id"}
    failed = load(lab, org, f"Id,LastName\n{key},Eve\n,Bo\n,{'x' * 21}\n", writing)
    assert "2 row(s) were written" in failed.error("copy")
    lab.file("lake/in/a.csv", f"Id,LastName\n{key},Eve\n,Bo\n,Cy\n")
    assert lab.rerun(failed, from_failure=True).output("copy")["rowsCopied"] == 3
    assert sorted(org.rows("LastName")) == [("Bo",), ("Cy",), ("Eve",)]


def test_a_refused_row_can_be_corrected_but_not_the_others(lab, org):
    failed = load(lab, org, f"LastName\nAda\n{'x' * 21}\nBo\n")
    assert "STRING_TOO_LONG" in failed.error("copy")
    assert "2 row(s) were written to 'Contact', and stay" in failed.error("copy")
    lab.file("lake/in/a.csv", "LastName\nBo\nCy\nEd\n")
    failed = lab.rerun(failed, from_failure=True)
    assert "1 of its rows are no longer the same" in failed.error("copy")
    lab.file("lake/in/a.csv", "LastName\nBo\nCy\nAda\n")
    assert lab.rerun(failed, from_failure=True)["status"] == "Succeeded"
    assert org.rows("LastName") == [("Ada",), ("Bo",), ("Cy",)]


def test_refused_rows_can_be_skipped(lab, org):
    run = load(
        lab, org, f"LastName\nAda\n{'x' * 21}\n#N/A\n", enableSkipIncompatibleRow=True, logSettings=log_settings()
    )
    assert (run.output("copy")["rowsCopied"], run.output("copy")["rowsSkipped"]) == (1, 2)
    assert b"STRING_TOO_LONG" in b"".join(tree(lab, "logs").values())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("LastNam\nAda\n", "Did you mean 'LastName'"),
        ("Birthdate\n2020-01-01\nsoon\n", "soon"),
        ("LastName\n#N/A\n", "as null"),
    ],
)
def test_a_bad_row_is_found_before_any_is_sent(lab, org, text, message):
    assert message in load(lab, org, text, {"writeBatchSize": 1}).error("copy")
    assert not org.jobs


def test_a_data_flow_reads_and_changes_records(lab, org):
    ids = [org.add("Contact", LastName=name) for name in ("Ada", "Bo")]
    put(lab, "in/a.parquet", {"Id": [*ids, None], "LastName": ["x", "Bob", "Cy"]})
    script = f"""source({PARQUET}, folderPath: 'in') ~> s
    s alterRow(deleteIf(LastName == 'x'), updateIf(!isNull(Id))) ~> a
    a sink(deletable: true, updateable: true, keys: ['Id']) ~> out"""
    run_flow(lab, script, out={"dataset": contacts(lab, org)}).output("Flow")
    script = f"source(query: 'SELECT LastName FROM Contact') ~> s\ns sink({PARQUET}, folderPath: 'out') ~> out"
    run_flow(lab, script, s={"dataset": contacts(lab, org)}).output("Flow")
    assert rows(lab, "out") == [{"LastName": "Bob"}, {"LastName": "Cy"}]
