"""Dataverse on a local server that follows the published Web API. Its answers are model-written."""

from urllib.parse import quote

import pytest
from lxml import etree

from tests.copy.builders import copy, csv, lines, tree
from tests.dataflows.flows import PARQUET, rows, run_flow
from tests.harness import reference
from tests.web.servers import Answer
from tests.web.test_odata import look_up

API, CRM = "GET /api/data/v9.2", "@Microsoft.Dynamics.CRM"
IDS = [f"00000000-0000-0000-0000-{number:012}" for number in range(5)]
TABLES = {
    "account": {"accountid": "Uniqueidentifier", "name": "String", "revenue": "Money", "ownerid": "Owner"},
    "contact": {"contactid": "Uniqueidentifier", "parentcustomerid": "Customer", "createdon": "DateTime"},
}
# As the service does, it leaves out what is null.
ACCOUNTS = [{"@odata.etag": "1", "accountid": key} for key in IDS]
ACCOUNTS[4] |= {"name": "Ada", "revenue": 12.34, "_ownerid_value": IDS[1]}


def cookie(page):
    return f'<cookie page="{page}"><accountid last="{{{IDS[page]}}}" /></cookie>'


def two_at_a_time(seen):
    page = int(etree.fromstring(seen.query["fetchXml"]).get("page"))
    wrapped = f'<cookie pagenumber="{page + 1}" pagingcookie="{quote(quote(cookie(page)))}" istracking="False" />'
    more = {f"{CRM}.morerecords": True, f"{CRM}.fetchxmlpagingcookie": wrapped} if page < 3 else {}
    return {"value": ACCOUNTS[2 * page - 2 : 2 * page], **more}


def accounts(lab, server, *answers, kind="CommonDataServiceForApps"):
    challenge = "Bearer authorization_uri=https://login.invalid/my-tenant/oauth2/authorize, resource_id=x"
    server.on(f"{API}/", Answer(401, headers={"WWW-Authenticate": challenge}))
    for name, columns in TABLES.items():
        attributes = [{"LogicalName": key, "AttributeType": value} for key, value in columns.items()]
        attributes.append({"LogicalName": "owneridname", "AttributeType": "String", "AttributeOf": "ownerid"})
        definition = {"EntitySetName": f"{name}s", "PrimaryIdAttribute": f"{name}id", "Attributes": attributes}
        server.on(rf"{API}/EntityDefinitions\(LogicalName='{name}'\)", definition)
    server.on(f"{API}/accounts", *answers or [two_at_a_time])
    login = {
        "deploymentType": "Online",
        "serviceUri": server.url,
        "authenticationType": "AADServicePrincipal",
        "servicePrincipalId": "i",
        "servicePrincipalCredentialType": "ServicePrincipalKey",
        "servicePrincipalCredential": {"type": "SecureString", "value": "k3y"},
    }
    return lab.dataset("d", f"{kind}Entity", lab.service("crm", kind, login, real=True), {"entityName": "account"})


def cookies(server):
    return [etree.fromstring(seen.query["fetchXml"]).get("paging-cookie") for seen in server.to(f"{API}/accounts")]


@pytest.mark.parametrize("kind", ["Dynamics", "DynamicsCrm", "CommonDataServiceForApps"])
def test_every_page_and_the_columns_that_only_the_last_fills(lab, server, kind):
    dataset = accounts(lab, server, Answer(429, headers={"Retry-After": "0"}), two_at_a_time, kind=kind)
    lab.run([copy(dataset, csv(lab, "out/a.csv"))]).output("copy")
    assert lines(tree(lab, "out")["a.csv"]) == [
        "accountid,name,revenue,ownerid",
        *(f"{key},,," for key in IDS[:4]),
        f"{IDS[4]},Ada,12.3400000000,{IDS[1]}",
    ]
    assert cookies(server) == [None, None, cookie(1), cookie(2)]


def test_a_join_to_many_rows_is_paged_by_number(lab, server):
    first = {"accountid": IDS[0], "c.createdon": "2024-01-31T10:00:00Z"}
    dataset = accounts(lab, server, lambda seen: two_at_a_time(seen) | {"value": [first]})
    link = '<link-entity name="contact" from="parentcustomerid" to="accountid" alias="c"><attribute name="createdon"/>'
    query = f'<fetch><entity name="account"><attribute name="name"/>{link}</link-entity></entity></fetch>'
    assert look_up(lab, dataset, query).output("L")["value"] == [{"name": None, **first}] * 3
    assert cookies(server) == [None] * 3


def test_an_aggregate_has_no_key(lab, server):
    count = '<attribute name="accountid" aggregate="count" alias="n"/>'
    query = f'<fetch aggregate="true"><entity name="account">{count}</entity></fetch>'
    assert look_up(lab, accounts(lab, server, {"value": [{"n": 5}]}), query).output("L")["value"] == [{"n": 5}]


@pytest.mark.parametrize("key", ["ownerid", "_ownerid_value"])
def test_a_lookup_column_whose_alias_is_its_own_name(lab, server, key):
    owner = '<attribute name="ownerid" groupby="true" alias="ownerid"/>'
    query = f'<fetch aggregate="true"><entity name="account">{owner}</entity></fetch>'
    run = look_up(lab, accounts(lab, server, {"value": [{key: IDS[1]}]}), query)
    assert run.output("L")["value"] == [{"ownerid": IDS[1]}]


@pytest.mark.parametrize(
    ("answer", "query", "message"),
    [
        (Answer(403, {"error": {"message": "not a member"}}), "", "Linked service 'crm' was refused"),
        ({"value": "x"}, "", "did not answer with OData's JSON"),
        ({"value": ACCOUNTS, f"{CRM}.morerecords": True}, "", "paging would never end"),
        ({}, "SELECT 1", "must be FetchXML"),
        ({}, '<fetch><entity name="account"><attribute name="nam"/></entity></fetch>', "Did you mean 'name'"),
        ({}, '<fetch><entity name="a\')/x"/></fetch>', "is not the logical name"),
    ],
)
def test_failures(lab, server, answer, query, message):
    assert message in look_up(lab, accounts(lab, server, answer), query).error("L")


@pytest.mark.parametrize(
    "place", ["entity: 'account'", """query: '<fetch><entity name="account"><all-attributes/></entity></fetch>'"""]
)
def test_an_inline_source_of_a_data_flow(lab, server, place):
    accounts(lab, server)
    script = f"""source(allowSchemaDrift: true, store: 'dynamics', format: 'dynamicsformat', {place}) ~> s
    s sink({PARQUET}, folderPath: 'out') ~> out"""
    run_flow(lab, script, s={"linkedService": reference("LinkedService", "crm")}).output("Flow")
    assert sorted(row["accountid"] for row in rows(lab, "out")) == IDS
