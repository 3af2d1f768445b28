"""The OneLake shortcuts of a Fabric Git folder, under --local."""

from itertools import pairwise

import pytest

from tests.definitions.test_fabric import CONNECTION, item
from tests.definitions.writing import write
from tests.harness import activity, cli

OWN = "00000000-0000-0000-0000-000000000000"
IDS = {"Bronze": "11111111-0000-4000-8000-000000000001", "Gold": "22222222-0000-4000-8000-000000000002"}
ROWS = "id\n1\n2\n"
S3 = {"location": "https://my.bucket.s3.us-west-2.amazonaws.com", "subpath": "/drop", "connectionId": "aws"}
ADLS = {"location": "https://example.dfs.core.windows.net", "subpath": "/data/in", "connectionId": CONNECTION}


def onelake(lakehouse, path, **rest):
    return {"type": "OneLake", "oneLake": {"path": path, "itemId": IDS.get(lakehouse, lakehouse), **rest}}


SHORTCUTS = {
    "Gold/Files/all/raw": onelake("Bronze", "Files/raw", workspaceId=OWN),
    "Gold/Files/aws": {"type": "AmazonS3", "amazonS3": S3},
    "Gold/Files/chained": onelake("Bronze", "Files/lake"),
    "Gold/Tables/dbo/orders": onelake("Bronze", "Tables/dbo/landed"),
    "Gold/Tables/dbo/facts": onelake("another-workspace", "Tables/dbo/facts", artifactType="Warehouse"),
    "Bronze/Files/lake": {"type": "AdlsGen2", "adlsGen2": ADLS},
}


def workspace(lab, *activities, shortcuts=SHORTCUTS):
    for before, after in pairwise(activities):
        after["dependsOn"] = [{"activity": before["name"], "dependencyConditions": ["Succeeded"]}]
    files = item("main", activities=list(activities))
    for name, logical_id in IDS.items():
        files[f"{name}.Lakehouse/.platform"] = {"metadata": {"displayName": name}, "config": {"logicalId": logical_id}}
        files[f"{name}.Lakehouse/shortcuts.metadata.json"] = [
            {"name": path.rpartition("/")[2], "path": path.rpartition("/")[0].removeprefix(name), "target": target}
            for path, target in shortcuts.items()
            if path.startswith(name)
        ]
    lab.factory = write(lab.folder / "workspace", files)


def run(lab, *activities, **options):
    workspace(lab, *activities, **options)
    return lab.start("main")


def end(path, side):
    """A source or a sink, at a path such as Gold/Files/a.csv, Gold/Files/folder/ or Gold/Tables/dbo/name."""
    name, area, rest = path.split("/", 2)
    folder, _, last = rest.rpartition("/")
    service = {"type": "Lakehouse", "typeProperties": {"workspaceId": OWN, "artifactId": IDS[name], "rootFolder": area}}
    location = {"type": "LakehouseLocation", "folderPath": folder, "fileName": last}
    kind, properties = "DelimitedText", {"location": location, "firstRowAsHeader": True}
    settings = {"storeSettings": {"type": "LakehouseReadSettings", "recursive": True}} if side == "Source" else {}
    if area == "Tables":
        kind, properties, settings = "LakehouseTable", {"schema": folder, "table": last}, {}
    dataset = {"type": kind, "typeProperties": properties, "linkedService": {"name": name, "properties": service}}
    return {"type": kind + side, "datasetSettings": dataset, **settings}


def copy(source, sink, name="copy"):
    return activity(name, "Copy", {"source": end(source, "Source"), "sink": end(sink, "Sink")})


def on(kind, path, **settings):
    return activity(kind, kind, {"datasetSettings": end(path, "Source")["datasetSettings"], **settings})


def stored(lab):
    return sorted(path.relative_to(lab.local).as_posix() for path in lab.local.rglob("*") if path.is_file())


def test_files_are_listed_read_and_written_through_shortcuts(lab):
    given = ["Bronze/Files/raw/day/a.csv", "Gold/Files/all/own.csv", "aws/my.bucket/drop/b.csv"]
    for path in given:
        lab.file(path, ROWS)
    result = run(
        lab,
        on("GetMetadata", "Gold/Files/", fieldList=["childItems"]),
        copy("Gold/Files/all/", "Gold/Files/chained/"),
        copy("Gold/Files/aws/b.csv", "Gold/Files/all/raw/b.csv", "back"),
    )
    assert result.output("GetMetadata")["childItems"] == [
        {"name": name, "type": "Folder"} for name in ("all", "aws", "chained")
    ]
    written = [f"{CONNECTION}/data/in/own.csv", f"{CONNECTION}/data/in/raw/day/a.csv", "Bronze/Files/raw/b.csv"]
    assert stored(lab) == sorted(given + written)


def test_a_table_is_one_with_its_target(lab):
    lab.file("Bronze/Files/a.csv", ROWS)
    result = run(
        lab,
        copy("Bronze/Files/a.csv", "Bronze/Tables/dbo/landed", "land"),
        copy("Bronze/Files/a.csv", "Gold/Tables/dbo/orders", "append"),
        copy("Gold/Tables/dbo/orders", "Bronze/Files/out.csv"),
    )
    assert result.output("copy")["rowsCopied"] == 4
    assert not (lab.local / "Gold/Tables/dbo").exists()


@pytest.mark.parametrize("target", ["Gold/Files/aws/b.csv", "Gold/Tables/dbo/facts", None])
def test_a_read_only_target_is_left_as_it_is(lab, target):
    file = lab.file("aws/my.bucket/drop/b.csv", ROWS)
    lab.file("Gold/Files/new.csv", "id\n3\n")
    before = stored(lab)
    result = run(lab, copy("Gold/Files/new.csv", target) if target else on("Delete", "Gold/Files/aws/b.csv"))
    assert "read-only shortcut" in result["message"]
    assert (stored(lab), file.read_text()) == (before, ROWS)


@pytest.mark.parametrize(
    ("path", "left"),
    [("raw/a.csv", ["Gold/Files/all/own.csv"]), ("", ["Bronze/Files/raw/a.csv"])],
    ids=["inside", "around"],
)
def test_only_a_delete_inside_a_shortcut_reaches_its_target(lab, path, left):
    lab.file("Bronze/Files/raw/a.csv", ROWS)
    lab.file("Gold/Files/all/own.csv", ROWS)
    settings = {"type": "LakehouseReadSettings", "recursive": True}
    result = run(lab, on("Delete", f"Gold/Files/all/{path}", storeSettings=settings))
    assert (stored(lab), result.output("Delete")["filesDeleted"]) == (left, 1)
    assert ["shortcut" in each["message"] for each in result["warnings"]] == ([] if path else [True])


def test_a_folder_at_the_shortcuts_place_stands_in_for_its_target(lab):
    lab.file("Gold/Files/aws/b.csv", ROWS)
    assert run(lab, copy("Gold/Files/aws/b.csv", "Gold/Files/out.csv")).output("copy")["filesWritten"] == 1


def test_a_missing_or_overridden_target_is_named(lab):
    assert "aws/my.bucket/drop" in run(lab, copy("Gold/Files/aws/b.csv", "Gold/Files/out.csv"))["message"]
    lab.overrides = {"linkedServices": {"aws": {"type": "AmazonS3", "serviceUrl": "http://127.0.0.1:9"}}}
    assert "which --overrides makes real" in lab.start("main")["message"]


@pytest.mark.parametrize(("start", "is_refused"), [("s0", True), ("s1", False), ("loop", True), ("s6", False)])
def test_a_chain_has_at_most_five_links(lab, start, is_refused):
    chain = {f"Gold/Files/s{number}": onelake(OWN, f"Files/s{number + 1}") for number in range(6)}
    chain |= {"Gold/Files/loop": onelake(OWN, "Files/loop")}
    chain |= {"Gold/Files/s6/up": onelake(OWN, "Files/s6")} if start == "s6" else {}
    lab.file("Gold/Files/s6/a.csv", ROWS)
    result = run(lab, copy(f"Gold/Files/{start}/", "Bronze/Files/out/"), shortcuts=chain)
    assert ("more than 5 shortcuts" in result["message"]) == is_refused
    assert stored(lab)[:-1] == ([] if is_refused else ["Bronze/Files/out/a.csv"])


@pytest.mark.parametrize("target", [onelake("Bronze", "Files/../../x"), "Files/raw"])
def test_shortcuts_that_cannot_be_read_stop_the_use_of_their_lakehouse(lab, target):
    lab.file("Bronze/Files/a.csv", ROWS)
    result = run(lab, copy("Bronze/Files/a.csv", "Gold/Files/bad/a.csv"), shortcuts={"Gold/Files/bad": target})
    assert "Gold.Lakehouse/shortcuts.metadata.json" in result["message"]
    assert "Gold.Lakehouse/shortcuts.metadata.json" in lab.cli("validate", lab.factory).out
    assert stored(lab) == ["Bronze/Files/a.csv"]


def test_try_uses_the_targets_stand_in_and_makes_up_the_rest(lab):
    lab.file("Bronze/Files/raw/a.csv", ROWS)
    sources = ["Gold/Files/all/raw/a.csv", "Gold/Files/aws/b.csv", "Gold/Tables/dbo/facts"]
    workspace(lab, *(copy(source, "Gold/Files/out.csv", f"copy{at}") for at, source in enumerate(sources)))
    (tried,) = cli("try", lab.factory, "--local", lab.local, "--json").json["pipelines"]
    assert tried["outcome"] == "clean", tried["message"]
    assert sorted(tried["madeUp"]) == ["the Delta table Gold/dbo/facts", "the file aws/my.bucket/drop/b.csv"]
