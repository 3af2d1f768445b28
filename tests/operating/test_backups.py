"""`backup`, `restore` and `rotate-key`."""

import os
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from headrace import Factory
from headrace.client import Api
from headrace.engine import open_engine
from shared.definitions.loading import load_factory
from shared.runs import publishing
from shared.runs.environment import Environment
from shared.state.azure import AzureTables
from tests import servers
from tests.control.steps import await_file, ok
from tests.copy.builders import copy, csv
from tests.copy.test_watermarks import DAY, arrive
from tests.harness import activity, cli, eventually, reference
from triggers.tick import fire_triggers, tick

TABLES = "CREATE TABLE a (id int); CREATE TABLE b (id int); INSERT INTO a VALUES (1), (2);"


def home(lab, *arguments):
    return cli(*arguments, "--home", lab.home)


def move_to(lab, name, with_key=True):
    old, lab.home = lab.home, lab.folder / name
    if with_key:
        lab.home.mkdir()
        shutil.copy(old / "encryption.key", lab.home)


def incremental(lab):
    """A pipeline that copies the new rows of table a to table b. Returns a function that runs SQL there."""
    service = lab.service("db", "AzureSqlDatabase")
    lab.file("db.sql", TABLES)
    a, b = (lab.dataset(name, "AzureSqlTable", service, {"table": name}) for name in "ab")
    lab.pipeline("main", [copy(a, b, incremental={"column": "id", "name": "mark"})])
    return lambda sql: Factory(lab.factory, local=lab.local).sql("db", sql).to_pylist()


@pytest.fixture(scope="module")
def storage(tmp_path_factory):
    """An Azurite of its own, since the state's tables have fixed names."""
    with servers.azurite(tmp_path_factory.mktemp("azurite")) as connection_string:
        yield connection_string


def test_state_moves_to_table_storage_and_back(lab, storage, monkeypatch):
    sql = incremental(lab)
    first, file = lab.start("main"), lab.folder / "state.backup"
    key = (lab.home / "encryption.key").read_text()
    for number, setting in ((3, storage), (4, "")):
        done = home(lab, "backup", file)
        assert "key is not in the backup" in done.err and key.encode() not in file.read_bytes()
        assert file.stat().st_mode & 0o077 == 0
        move_to(lab, f"home{number}")
        monkeypatch.setenv("HEADRACE_STORAGE", setting)

        assert home(lab, "restore", file, "--json").json["hasKey"]

        assert lab.show(first["runId"]) == first
        sql(f"INSERT INTO a VALUES ({number})")
        assert lab.start("main").output("copy")["rowsCopied"] == 1
    assert len(lab.runs()) == 3 and len(sql("SELECT id FROM b")) == 4


def test_table_storage_is_read_again_until_it_is_still(lab, storage, monkeypatch):
    monkeypatch.setenv("HEADRACE_STORAGE", storage)
    tables, read = AzureTables(storage), AzureTables.all
    tables.put("aaa", "p", {"changed": b"old", "gone": b"old"})
    changes = [
        lambda: (tables.put("aaa", "p", {"changed": b"new", "added": b"new"}), tables.delete("aaa", "p", ["gone"]))
    ]

    def then_change(self, table, **options):
        yield from read(self, table, **options)
        if table == "aaa" and changes:
            changes.pop()()

    monkeypatch.setattr(AzureTables, "all", then_change)
    assert home(lab, "backup", lab.folder / "b").code == 0

    with closing(sqlite3.connect(lab.folder / "b")) as backup:
        assert dict(backup.execute("SELECT key, value FROM rows WHERE name='aaa'")) == {
            "changed": b"new",
            "added": b"new",
        }


def test_a_run_in_flight_goes_on_from_the_backup_under_a_new_key(lab):
    lab.file("lake/in/a.csv", "id\n1\n")
    load = copy(csv(lab, "in/a.csv"), csv(lab, "out/a.csv"))
    lab.pipeline("main", [load, await_file(lab, "Gate", "go", after=["copy"]), ok("End", ["Gate"])])
    run_id = lab.launch("main")
    try:
        eventually(lambda: lab.show(run_id).statuses.get("Gate"))
        assert home(lab, "backup", lab.folder / "b").code == 0
        assert "Another process" in home(lab, "restore", lab.folder / "b", "--force").err
    finally:
        lab.process.kill()
        lab.process.communicate()
    old_key = lab.home / "encryption.key"
    move_to(lab, "new", with_key=False)

    restored = home(lab, "restore", lab.folder / "b", "--json").json
    assert (restored["resumable"], restored["hasKey"]) == ([run_id], False)
    shutil.copy(old_key, lab.home)
    assert home(lab, "rotate-key").code == 0
    (lab.local / "lake/out/a.csv").unlink()
    lab.file("lake/c/go", "")

    assert lab.cli("resume", run_id, "--json").json["status"] == "Succeeded"
    assert not (lab.local / "lake/out/a.csv").exists()


def test_nothing_is_replaced_unasked_or_lost(lab):
    first, file, other = lab.run([ok("A")]), lab.folder / "b", lab.file("notes.txt", "mine")
    home(lab, "backup", file)
    lab.start("main")
    assert "--force" in home(lab, "restore", file).err
    assert "not a backup" in home(lab, "backup", other).err and other.read_text() == "mine"
    cut = lab.file("cut", file.read_bytes()[:5000])
    for bad in (other, cut, lab.home / "state.sqlite"):
        assert home(lab, "restore", bad, "--force").code != 0
    assert len(lab.runs()) == 2

    replaced = home(lab, "restore", file, "--force", "--json").json["replaced"]

    assert [run["runId"] for run in lab.runs()] == [first["runId"]]
    home(lab, "restore", replaced, "--force")
    assert len(lab.runs()) == 2


def test_a_watermark_from_an_old_backup_doubles_no_rows(lab):
    sql = incremental(lab)
    lab.start("main")
    home(lab, "backup", lab.folder / "b")
    sql("INSERT INTO a VALUES (3)")
    lab.start("main")
    sql("INSERT INTO a VALUES (4)")
    home(lab, "restore", lab.folder / "b", "--force")

    assert "watermarks set" in lab.start("main").error("copy")
    [mark] = lab.cli("watermarks", "list", "--json").json
    lab.cli("watermarks", "set", mark["name"], "4")
    lab.start("main")

    assert [row["id"] for row in sql("SELECT id FROM b ORDER BY id")] == [1, 2, 3, 4]


def new_files(lab):
    """A pipeline that merges the new files of a folder into one with a generated name."""
    merged = {"copyBehavior": "MergeFiles"}
    lab.pipeline("main", [copy(csv(lab, "in/"), csv(lab, "out/"), write=merged, incremental={"name": "mark"})])


def merged_rows(lab):
    return sorted(row for file in (lab.local / "lake/out").iterdir() for row in file.read_text().split()[1:])


@pytest.mark.parametrize("ran_before", [True, False])
def test_a_restored_watermark_doubles_no_rows_in_files(lab, ran_before):
    new_files(lab)
    arrive(lab, "a", 1)
    lab.start("main") if ran_before else lab.cli("deploy", lab.factory)
    home(lab, "backup", lab.folder / "b")
    arrive(lab, "b", 2)
    lab.start("main")
    arrive(lab, "c", 3)
    home(lab, "restore", lab.folder / "b", "--force")
    lab.cli("watermarks", "confirm", "another")

    assert 'watermarks confirm "mark"' in lab.start("main").error("copy")
    lab.cli("watermarks", "set", "mark", DAY(3))
    lab.start("main").output("copy")

    assert merged_rows(lab) == ['"a"', '"b"', '"c"']


@pytest.mark.parametrize("which", ["MARK", "--all"])
def test_a_confirmed_watermark_goes_on_until_the_next_restore(lab, which):
    new_files(lab)
    arrive(lab, "a", 1)
    lab.start("main")
    for name, day in (("b", 2), ("c", 3)):
        home(lab, "backup", lab.folder / "b")
        home(lab, "restore", lab.folder / "b", "--force")
        arrive(lab, name, day)
        assert "Nothing was loaded" in lab.start("main").error("copy")

        assert lab.cli("watermarks", "confirm", which).code == 0

        lab.start("main").output("copy")
    assert merged_rows(lab) == ['"a"', '"b"', '"c"']


def test_a_table_that_has_lost_its_markers_is_not_trusted_after_a_restore(lab):
    sql = incremental(lab)
    lab.start("main")
    home(lab, "backup", lab.folder / "b")
    sql("INSERT INTO a VALUES (3)")
    lab.start("main")
    sql("DELETE FROM headrace_loads")
    home(lab, "restore", lab.folder / "b", "--force")

    assert "watermarks confirm" in lab.start("main").error("copy")
    assert len(sql("SELECT id FROM b")) == 3


def serve_until(lab, minute):
    """Publishes the factory, and fires what is due up to that minute of one hour."""
    moment = datetime(2030, 1, 1, 12, minute, tzinfo=UTC)
    with open_engine(Environment(lab.home, None, lab.local, lab.options[-1]), lambda: moment) as engine:
        fire_triggers(engine.runtime)
        api = Api.of(engine)
        api.call("PUT", "definitions", body=load_factory(lab.factory))
        tick(engine.runtime)
        engine.host.wait()
        return [run.status for run in api.runs()]


def schedule(lab):
    rules = {"recurrence": {"frequency": "Hour", "interval": 1, "startTime": "2020-01-01T00:30:00Z"}}
    starts = [{"pipelineReference": reference("Pipeline", "main")}]
    trigger = {"type": "ScheduleTrigger", "runtimeState": "Started", "typeProperties": rules, "pipelines": starts}
    lab.add("trigger", "hourly", trigger)
    serve_until(lab, 0)


def test_a_trigger_that_fires_again_after_a_restore_loads_nothing_twice(lab):
    sql = incremental(lab)
    a, b = reference("Dataset", "a"), reference("Dataset", "b")
    lab.pipeline("child", [copy(a, b)])
    call = {"pipeline": reference("Pipeline", "child"), "waitOnCompletion": True}
    to_files = copy(a, csv(lab, "out/"), reading={"type": "AzureSqlSource", "sqlReaderQuery": "SELECT id FROM a"})
    lab.pipeline("main", [to_files, activity("call", "ExecutePipeline", call)])
    schedule(lab)
    home(lab, "backup", lab.folder / "b")
    serve_until(lab, 30)
    home(lab, "restore", lab.folder / "b", "--force")

    assert serve_until(lab, 31) == ["Succeeded"] * 2
    assert (len(sql("SELECT id FROM b")), len(merged_rows(lab))) == (2, 2)

    move_to(lab, "another factory")
    schedule(lab)
    serve_until(lab, 30)
    assert (len(sql("SELECT id FROM b")), len(merged_rows(lab))) == (4, 4)


def test_a_run_that_is_repeated_after_a_restore_keeps_its_earlier_increment(lab):
    new_files(lab)
    arrive(lab, "a", 1)
    schedule(lab)
    home(lab, "backup", lab.folder / "b")
    serve_until(lab, 30)
    arrive(lab, "b", 2)
    home(lab, "restore", lab.folder / "b", "--force")
    lab.cli("watermarks", "set", "mark", DAY(2))

    assert serve_until(lab, 31) == ["Succeeded"]
    assert merged_rows(lab) == ['"a"', '"b"']


@pytest.mark.parametrize("by_settings", [False, True])
def test_after_a_rotation_only_the_new_key_opens_the_state(lab, monkeypatch, by_settings):
    # The definitions' row gets a random key. This one sorts after those that are not encrypted.
    monkeypatch.setattr(publishing, "os", SimpleNamespace(urandom=lambda size: b"\xff" + os.urandom(size - 1)))
    first = lab.run([ok("A")])
    lab.cli("deploy", lab.factory)
    old = (lab.home / "encryption.key").read_text()

    def etag():
        with Factory(home=lab.home).open_api() as api:
            return api.call("GET", "pipelines", "main")["etag"]

    before = etag()
    if by_settings:
        monkeypatch.setenv("HEADRACE_ENCRYPTION_KEY", os.urandom(20).hex())
        assert "another key" in home(lab, "rotate-key").err
        monkeypatch.setenv("HEADRACE_PREVIOUS_ENCRYPTION_KEY", old)
    with Factory(home=lab.home).open_api() as running:
        running.call("GET", "pipelines")
        rotated = home(lab, "rotate-key", "--json")
        assert rotated.code == 0 and rotated.json["encrypted"] > 0, rotated.err
        assert running.call("GET", "pipelines", "main")["etag"] == before
    monkeypatch.delenv("HEADRACE_PREVIOUS_ENCRYPTION_KEY", raising=False)

    assert (lab.rerun(first)["status"], etag()) == ("Succeeded", before)
    monkeypatch.setenv("HEADRACE_ENCRYPTION_KEY", old)
    assert "another key" in lab.cli("rerun", first["runId"]).err


def test_the_folder_of_each_lasting_file_is_synced(lab, monkeypatch):
    synced, fsync = set(), os.fsync
    monkeypatch.setattr(os, "fsync", lambda descriptor: (synced.add(os.fstat(descriptor).st_ino), fsync(descriptor)))
    share, backups = lab.folder / "share", lab.folder / "backups"
    share.mkdir()
    monkeypatch.setenv("HEADRACE_FILE_ROOTS", str(share))
    backups.mkdir()
    service = lab.service("share", "FileServer", {"host": str(share)}, real=True)
    place = {"type": "FileServerLocation", "folderPath": "new/day", "fileName": "a.csv"}
    lab.file("lake/in/a.csv", "id\n1\n")

    lab.run([copy(csv(lab, "in/a.csv"), lab.dataset("out", "DelimitedText", service, {"location": place}))])
    home(lab, "backup", backups / "b")

    folders = lab.home.parent, lab.home, backups, share, share / "new", share / "new/day"
    assert [folder for folder in folders if folder.stat().st_ino not in synced] == []
