"""OData, SharePoint and Dynamics AX on a mock, for what a real server will not stage. The answers are model-written."""

from threading import Event

import pytest

from tests.copy.builders import copy, csv, lines, tree
from tests.dataflows.flows import PARQUET, rows, run_flow
from tests.harness import activity, cli, eventually
from tests.web.servers import HANG_UP, Answer

METADATA = """<Edmx><Schema Namespace="Shop" Alias="S">
<EntityType Name="Item"><Property Name="id" Type="Edm.Int32"/><Property Name="v" Type="{}"/></EntityType>
<EntityContainer><EntitySet Name="Items" EntityType="S.Item"/></EntityContainer></Schema></Edmx>"""
PRINCIPAL = {"tenant": "t", "servicePrincipalId": "i", "servicePrincipalKey": "k3y"}
LOOP = {"value": [{"id": 1}], "@odata.nextLink": "Items?again"}


def items(lab, server, *answers, kind="Edm.String", **login):
    server.on(r"GET .*/\$metadata", METADATA.format(kind))
    server.on("GET .*/Items", *answers)
    service = lab.service("shop", "OData", {"url": f"{server.url}/shop", **login}, real=True)
    return lab.dataset("d", "ODataResource", service, {"path": "Items"})


def look_up(lab, dataset, query="", **settings):
    source = {"query": query, **settings}
    return lab.run([activity("L", "Lookup", {"source": source, "dataset": dataset, "firstRowOnly": False})])


@pytest.mark.parametrize(
    "page",
    [
        lambda found, link: {"value": found, "@odata.nextLink": link},
        lambda found, link: {"value": found, "odata.nextLink": link},
        lambda found, link: {"d": {"results": found, "__next": link}},
    ],
    ids=["4", "3", "2"],
)
def test_paging_outlasts_an_empty_page_throttling_and_a_lost_connection(lab, server, other, page):
    dataset = items(
        lab,
        server,
        page([{"id": 1}], "Items?p=2"),
        Answer(429, headers={"Retry-After": "0"}),
        page([], f"{other.url}/shop/Items?p=3"),
        HANG_UP,
        page([{"v": "late", "id": 2}], None),
        authenticationType="Basic",
        userName="u",
        password="secret",
        authHeaders={"X-Key": {"type": "SecureString", "value": "k3y"}},
    )
    assert lab.run([copy(dataset, csv(lab, "out/a.csv"))]).output("copy")["rowsCopied"] == 2
    assert lines(tree(lab, "out")["a.csv"]) == ["id,v", "1,", "2,late"]
    assert [seen.query.get("p") for seen in server.to("GET /shop/Items")] == [None, "2", "2", "3", "3"]
    assert {(seen.headers["Authorization"], seen.headers["X-Key"]) for seen in server.seen} == {
        ("Basic dTpzZWNyZXQ=", "k3y")
    }
    assert other.seen == []


@pytest.mark.parametrize(
    ("kind", "sent", "expected"),
    [
        ("Edm.Int64", "9007199254740993", 9007199254740993),
        ("Edm.DateTime", "/Date(-1000)/", "1969-12-31T23:59:59Z"),
        ("Edm.DateTimeOffset", "2024-01-31T10:00:00.1234567-05:00", "2024-01-31T10:00:00.1234567-05:00"),
        ("Edm.Duration", "P1DT2H3.5S", "1.02:00:03.5000000"),
        ("Edm.Binary", "-_8", "+/8="),
        ("Edm.String", "/Date(0)/", "/Date(0)/"),
        ("Shop.Address", {"city": "Oslo"}, '{"city":"Oslo"}'),
    ],
)
def test_values(lab, server, kind, sent, expected):
    dataset = items(lab, server, {"value": [{"id": 1, "v": sent}]}, kind=kind)
    assert look_up(lab, dataset).output("L")["value"] == [{"id": 1, "v": expected}]


@pytest.mark.parametrize(
    ("answers", "message"),
    [
        ([Answer(401, "no")], "Linked service 'shop' was refused"),
        (["<html>Sign in</html>"], "did not answer with OData's JSON: '<html>"),
        ([LOOP, '{"value": [{"id": 2}'], "did not answer with OData's JSON"),
        ([{"error": {"message": "busy"}}], "busy"),
        ([{"value": [{"id": "x"}]}], "gave 'x' for the Int32 column 'id'"),
        ([LOOP], "paging would never end"),
        ([LOOP, {"value": [{"id": 2, "new": 1}]}], "the property 'new'"),
        ([{"value": [{"id": 1, "parts": [], "parts@odata.nextLink": "x"}]}], "only the first page of the expanded"),
    ],
)
def test_a_bad_answer_fails_the_copy_and_leaves_no_file(lab, server, answers, message):
    assert message in lab.run([copy(items(lab, server, *answers), csv(lab, "out/a.csv"))]).error("copy")
    assert tree(lab, "out") == {}


def test_an_empty_first_page_hides_no_column(lab, server):
    pages = {"value": [], "@odata.nextLink": "Items?p=2"}, {"value": [{"id": 1, "parts": [{"n": 2}]}]}
    run = look_up(lab, items(lab, server, *pages), "$select=id&$expand=parts($select=n,m)")
    assert run.output("L")["value"] == [{"id": 1, "parts": '[{"n":2}]'}]
    assert "the property 'parts'" in look_up(lab, items(lab, server, *pages), "$select=*").error("L")


def test_a_lookup_of_the_first_row_stops_paging(lab, server):
    run = lab.run([activity("L", "Lookup", {"dataset": items(lab, server, LOOP)})])
    assert run.output("L")["firstRow"] == {"id": 1, "v": None}


def test_a_cancel_interrupts_a_request(lab, server):
    asked = Event()
    dataset = items(lab, server, lambda seen: asked.set() or (server.closing.wait() and HANG_UP))
    lab.pipeline("main", [copy(dataset, csv(lab, "out/a.csv"))])
    run_id = lab.launch("main")
    eventually(asked.is_set)
    lab.cancel(run_id)
    lab.process.communicate()
    assert lab.show(run_id)["status"] == "Cancelled"


def test_a_data_flow_reads_it(lab, server):
    script = f"source(allowSchemaDrift: true) ~> s\ns sink({PARQUET}, folderPath: 'out') ~> out"
    run_flow(lab, script, s={"dataset": items(lab, server, {"value": [{"id": 1, "v": "a"}]})}).output("Flow")
    assert rows(lab, "out") == [{"id": 1, "v": "a"}]


@pytest.mark.parametrize("kind", ["OData", "DynamicsAX", "SharePointOnlineList"])
def test_an_application_signs_in_with_a_token(lab, server, kind):
    items(lab, server, {"value": [{"id": 1}]})
    login = {"url": f"{server.url}/shop", "aadResourceId": server.url, **PRINCIPAL}
    login |= {"authenticationType": "AadServicePrincipal"} if kind == "OData" else {}
    name = {"path": "Items"}
    if kind == "SharePointOnlineList":
        login, name = {"siteUrl": f"{server.url}/sites/a", **PRINCIPAL}, {"listName": "items"}
    dataset = lab.dataset("d", f"{kind}Resource", lab.service("shop", kind, login, real=True), name)
    assert look_up(lab, dataset).output("L")["count"] == 1
    assert {seen.headers["Authorization"] for seen in server.seen} == {"Bearer headrace-local-token"}


def test_it_is_a_sink_only_under_local(lab):
    lab.file("lake/in/a.csv", "id\n1\n")
    dataset = lab.dataset("d", "ODataResource", lab.service("shop", "OData"), {"path": "Items"})
    assert lab.run([copy(csv(lab, "in/a.csv"), dataset)])["status"] == "Succeeded"
    assert "is a sink only under --local" in cli("validate", lab.factory).out
    assert look_up(lab, dataset).output("L")["value"] == [{"id": "1"}]
