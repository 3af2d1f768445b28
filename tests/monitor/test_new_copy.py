"""`headrace new copy`: what it writes is run."""

import gzip
import io

import pytest

from monitor.drafts import checked_draft
from shared.definitions.authoring import CopyPlan, End, choices
from shared.definitions.catalog import built_in
from shared.definitions.factory import Factory, Resource
from tests.copy.builders import lines, tree
from tests.monitor.factory import build


@pytest.fixture
def lab(lab):
    return build(lab)


def new(lab, *arguments):
    return lab.cli("new", "copy", lab.factory, *arguments)


def made(lab, name, source, sink, *arguments):
    output = new(lab, "--name", name, "--source", source, "--sink", sink, *arguments)
    assert output.code == 0, output.err
    return lambda: lab.start(name).output("Copy")["rowsCopied"]


def preview(lab, source, *arguments):
    output = new(lab, "--source", source, "--preview", "--json", *arguments)
    assert output.code == 0, output.err
    return output.json["rows"]


def test_files_go_to_a_table_and_only_new_rows_come_back(lab):
    load = made(lab, "Load", "lake:in/*.csv", "shop:dbo.orders", "--key", "id")
    export = made(lab, "Export", "shop:dbo.orders", "lake:out/orders", "--column", "id", "--sink-format", "csv")
    assert export() == 2
    lab.file("lake/in/1.csv", 'id,item\n2,"say ""b"""\n3,c\n')
    assert (load(), load()) == (2, 2)
    assert preview(lab, "shop:", "--query", "SELECT * FROM orders ORDER BY id") == [
        ["1", "a"],
        ["2", 'say "b"'],
        ["3", "c"],
    ]
    assert (export(), export()) == (1, 0)
    written = [line for content in tree(lab, "out/orders").values() for line in lines(content)[1:]]
    assert sorted(written) == ["1,a", "2,b", "3,c"]


def test_a_full_copy_of_a_query_replaces_its_file(lab):
    export = made(lab, "Export", "shop:", "lake:out", "--query", "SELECT id FROM orders")
    assert (export(), export()) == (2, 2)
    assert list(tree(lab, "out")) == ["Export.parquet"]


def test_a_watermark_knows_its_value_in_any_spelling_and_its_initial_one(lab):
    export = made(lab, "Export", "shop:dbo.orders", "lake:out/orders", "--column", "id")
    path = lab.factory / "pipeline" / "Export.json"
    path.write_text(path.read_text().replace('"column"', '"initial": 2, "column"'))
    assert export() == 1
    [mark] = lab.cli("watermarks", "list", "--json").json
    assert mark["initial"] == "2"
    assert lab.cli("watermarks", "set", mark["name"], "02").code == 0
    assert export() == 0
    text = path.read_text()
    for written, shown in (('"initial": 7,', "7"), ('"initial": "@string(8)",', None), ("", "")):
        path.write_text(text.replace('"initial": 2,', written))
        assert lab.cli("deploy", lab.factory).code == 0
        assert lab.cli("watermarks", "list", "--json").json[0]["initial"] == shown


def test_new_files_are_copied_once(lab):
    copy = made(lab, "New files", "lake:raw", "lake:out", "--source-format", "csv", "--incremental")
    assert copy() == 9
    lab.file("lake/raw/more.csv", "id,name\n4,d\n")
    assert (copy(), copy()) == (1, 0)
    assert len(tree(lab, "out")) == 4


@pytest.mark.parametrize("file", ["all.json", "all.avro", "all.orc", "all.parquet", "all.tsv.gz", "@{x}'s.csv"])
def test_many_files_merge_into_one_of_any_format(lab, file):
    assert made(lab, "Merge", "lake:raw/*.csv", f"lake:out/{file}")() == 9
    assert list(tree(lab, "out")) == [file]
    assert preview(lab, f"lake:out/{file}")[:2] == [["1", "customers"], ["2", None]]
    if file.endswith(".gz"):
        assert b"\t" in gzip.decompress(tree(lab, "out")[file])


def test_it_asks_for_what_is_missing(lab, monkeypatch):
    answers = ["raw", "orders", "y", "2", "dbo.names", "n", "", "Asked"]
    monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(answers) + "\n"))
    output = new(lab)
    assert output.code == 0 and "<b>three</b>" in output.out, output.err
    assert lab.start("Asked").output("Copy")["rowsCopied"] == 3
    assert "In a script, give --name" in new(lab).err


def test_a_preview_is_short(lab):
    lab.file("lake/in/long.csv", "text\n" + f"{'x' * 1000}\n" * 5000)
    assert preview(lab, "lake:in/long.csv") == [["x" * 200]] * 20
    assert "does not exist" in new(lab, "--source", "lake:in/absent.csv", "--preview").err


@pytest.mark.parametrize(
    ("name", "source", "sink", "more", "message"),
    [
        ("nightly", "lake:raw/a.csv", "lake:out", [], "There is a pipeline 'nightly' already"),
        ("Taken", "lake:raw/a.csv", "lake:out", [], "nothing was written"),
        ("../Up", "lake:raw/a.csv", "lake:out", [], "Give the pipeline a name"),
        ("A", "lkae:raw/a.csv", "lake:out", [], "Did you mean 'lake'"),
        ("A", "lake:raw", "lake:out", [], "Choose the source's format"),
        ("A", "shop:orders", "lake:out", ["--incremental"], "needs a column"),
        ("A", "shop:orders", "lake:out/one.csv", ["--column", "id"], "would replace the file"),
        ("A", "shop:orders", "lake:out", ["--query", "SELECT 1"], "a table or a query, not both"),
        ("A", "shop:orders", "lake:out", ["--key", "id"], "only to a database sink"),
    ],
)
def test_a_refusal_writes_nothing(lab, name, source, sink, more, message):
    (lab.factory / "pipeline" / "Taken.json").write_text('{"name": "Renamed", "properties": {"activities": []}}')
    before = {path: path.read_bytes() for path in lab.factory.rglob("*.json")}
    output = new(lab, "--name", name, "--source", source, "--sink", sink, *more)
    assert output.code == 2 and message in output.err
    assert {path: path.read_bytes() for path in lab.factory.rglob("*.json")} == before


def test_every_linked_service_on_offer_gives_a_valid_copy():
    factory = Factory()
    for kind in (kind for family in built_in() for kind in family.connectors):
        factory.add(Resource("linkedService", kind, {"type": kind, "typeProperties": {}}))
    offered = choices(factory)
    assert len(offered) > 20
    for choice in offered:
        end = End(linked_service=choice.name, location="a/b/c.csv" if choice.holds == "files" else "a.b")
        sink = end if choice.writable else End(linked_service="AzureBlobStorage", location="a")
        assert checked_draft(factory, CopyPlan("Copy", end, sink), local=True).problems == [], choice.name
