"""OData and SharePoint lists against a real OData server. `tests/run-slow` runs these."""

from decimal import Decimal

import pyarrow.parquet as pq
import pytest

from tests.copy.builders import copy, files
from tests.harness import activity
from tests.web.cds import BOOKS, cds

versions = pytest.mark.parametrize("root", ["shop", "odata/v2/shop"], ids=["4", "2"])


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with cds(tmp_path_factory.mktemp("cds")) as running:
        yield running


def resource(lab, url, path):
    return lab.dataset("d", "ODataResource", lab.service("shop", "OData", {"url": url}, real=True), {"path": path})


def look_up(lab, dataset, query=""):
    source = {"type": "ODataSource", "query": query}
    return lab.run([activity("L", "Lookup", {"source": source, "dataset": dataset, "firstRowOnly": False})])


def copied(lab, dataset):
    run = lab.run([copy(dataset, files(lab, "out/a.parquet", "Parquet"))])
    assert run["status"] == "Succeeded", run["message"]
    return pq.read_table(lab.local / "lake/out/a.parquet")


@versions
def test_every_page_is_copied(lab, url, root):
    table = copied(lab, resource(lab, f"{url}/{root}", "Books"))
    assert table.column_names == ["ID", "title", "author_ID"]
    assert table["ID"].to_pylist() == list(range(BOOKS))


@versions
def test_columns_have_the_declared_types(lab, url, root):
    dataset = resource(lab, f"{url}/{root}", "TeamTasks")
    full, empty = look_up(lab, dataset).output("L")["value"]
    assert empty == dict.fromkeys(full) | {"ID": 2}
    assert full.pop("day").startswith("1969-07-20")
    assert full == {
        "ID": 1,
        "big": 4503599627370497,
        "price": 12.345,
        "ratio": 0.25,
        "done": True,
        "code": "0f8fad5b-d9cb-469f-a165-70867728950e",
        "time": "13:20:05",
        "seen": "2024-01-31T10:00:00.123+00:00",
        "note": "é & #",
    }
    assert copied(lab, dataset)["price"][0].as_py() == Decimal("12.345")


@versions
@pytest.mark.parametrize(
    ("path", "query", "expected"),
    [
        ("Books", "$filter=title eq 'Book #7'&$select=ID,title", [{"ID": 7, "title": "Book #7"}]),
        ("Books", "$filter=ID lt 0", []),
        ("Authors(2)", "", [{"ID": 2, "name": "Bo"}]),
        ("Authors(1)/books", "$select=ID&$orderby=ID desc&$top=2", [{"ID": 2}, {"ID": 1}]),
    ],
)
def test_paths_and_queries(lab, url, root, path, query, expected):
    assert look_up(lab, resource(lab, f"{url}/{root}", path), query).output("L")["value"] == expected


@versions
def test_the_pages_of_a_navigation_are_followed(lab, url, root):
    assert len(copied(lab, resource(lab, f"{url}/{root}", "Authors(2)/books"))) == BOOKS - 3


def test_expanded_and_aggregated_columns(lab, url):
    dataset = resource(lab, f"{url}/shop", "Books")
    [row] = look_up(lab, dataset, "$top=1&$select=ID&$expand=author").output("L")["value"]
    assert row == {"ID": 0, "author": '{"ID":1,"name":"Ada"}'}
    assert look_up(lab, dataset, "$apply=aggregate($count as n)").output("L")["value"] == [{"n": BOOKS}]


@versions
def test_the_servers_reason_is_given(lab, url, root):
    message = look_up(lab, resource(lab, f"{url}/{root}", "Books"), "$filter=nope eq 1").error("L")
    assert "400" in message and "nope" in message


def test_a_sharepoint_list_is_found_by_its_title(lab, url):
    login = {"siteUrl": f"{url}/sites/team/", "tenantId": "t", "servicePrincipalId": "i", "servicePrincipalKey": "k3y"}
    site = lab.service("site", "SharePointOnlineList", login, real=True)
    tasks = lab.dataset("d", "SharePointOnlineListResource", site, {"listName": "Team tasks"})
    assert look_up(lab, tasks, "$select=ID,done&$top=1").output("L")["value"] == [{"ID": 1, "done": True}]
    books = lab.dataset("d", "SharePointOnlineListResource", site, {"listName": "books"})
    assert len(copied(lab, books)) == BOOKS
