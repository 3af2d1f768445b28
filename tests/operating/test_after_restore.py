"""What a restore must not undo: loads that were made after the backup, revocations, the audit log and old keys."""

import pytest
from deltalake import DeltaTable

from tests.control.steps import execute, ok
from tests.copy.builders import copy
from tests.dataflows.test_tables import delta_rows
from tests.harness import activity, reference
from tests.operating.test_backups import home, incremental, move_to, schedule, serve_until


def script(text):
    settings = {"scripts": [{"type": "NonQuery", "text": text}]}
    return activity("first", "Script", settings) | {"linkedServiceName": reference("LinkedService", "db")}


def after_first(step):
    return step | {"dependsOn": [{"activity": "first", "dependencyConditions": ["Succeeded"]}]}


def fire_again(lab, between=lambda: None):
    """Returns the run that a trigger fires both before and after a restore."""
    schedule(lab)
    home(lab, "backup", lab.folder / "b")
    assert set(serve_until(lab, 30)) == {"Succeeded"}
    home(lab, "restore", lab.folder / "b", "--force")
    between()
    serve_until(lab, 31)
    return lab.cli("show", "--json").json


@pytest.mark.parametrize("in_child", ["neither", "script", "copy"])
def test_a_run_that_empties_its_table_again_does_not_succeed_without_its_rows(lab, in_child):
    sql = incremental(lab)
    clear, load = script("SELECT 1;\nDELETE FROM b"), copy(reference("Dataset", "a"), reference("Dataset", "b"))
    if in_child == "script":
        clear = execute("first", lab.pipeline("child", [clear]))
    if in_child == "copy":
        load = execute("call", lab.pipeline("child", [load]))
    lab.pipeline("main", [clear, after_first(load)])

    run = fire_again(lab)

    assert run["status"] == "Failed" and "'first' has now run again" in run["message"]
    assert lab.cli("rerun", run["runId"]).code == 0
    assert len(sql("SELECT id FROM b")) == 2


@pytest.mark.parametrize(
    ("first", "last", "rows"), [("DELETE FROM b WHERE id = 9", "SELECT 1", 2), ("SELECT 1", "DELETE FROM b", 0)]
)
def test_a_run_that_has_removed_no_rows_of_its_load_goes_on(lab, first, last, rows):
    sql = incremental(lab)
    load = after_first(copy(reference("Dataset", "a"), reference("Dataset", "b")))
    then = script(last) | {"name": "last", "dependsOn": [{"activity": "copy", "dependencyConditions": ["Succeeded"]}]}
    lab.pipeline("main", [script(first), load, then])
    assert (fire_again(lab)["status"], len(sql("SELECT id FROM b"))) == ("Succeeded", rows)


@pytest.mark.parametrize("is_emptied", [False, True])
def test_a_delta_table_is_looked_at_too(lab, is_emptied):
    incremental(lab)
    house = lab.service("house", "Lakehouse", {"workspaceId": "w", "artifactId": "a"})
    table = lab.dataset("table", "LakehouseTable", house, {"table": "people"})
    lab.pipeline("main", [script("DELETE FROM b"), after_first(copy(reference("Dataset", "a"), table))])
    folder = lab.local / "house/Tables/people"

    run = fire_again(lab, lambda: is_emptied and DeltaTable(folder).delete())

    assert (run["status"], len(delta_rows(folder))) == (("Failed", 0) if is_emptied else ("Succeeded", 2))


def test_a_restore_revives_no_key_unsaid_and_keeps_the_audit_log_and_earlier_encryption_keys(lab):
    first, file = lab.run([ok("A")]), lab.folder / "b"
    home(lab, "keys", "add", "leaked", "--role", "admin")
    home(lab, "backup", file)
    home(lab, "keys", "remove", "leaked")
    home(lab, "keys", "add", "fresh", "--role", "admin")
    home(lab, "rotate-key")
    log = home(lab, "audit", "--json").json

    assert home(lab, "restore", file, "--force", "--json").json["hasKey"]

    assert [key["name"] for key in home(lab, "keys", "list", "--json").json] == ["fresh"]
    assert home(lab, "audit", "--json").json[1:] == log
    assert lab.rerun(first)["status"] == "Succeeded"
    move_to(lab, "new")
    assert "Remove any that you have revoked: leaked" in home(lab, "restore", file).err
