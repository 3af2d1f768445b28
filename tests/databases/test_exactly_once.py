"""A load commits once, whatever is repeated or cut off."""

import threading
from contextlib import contextmanager
from datetime import timedelta

import pytest

from activities.call import Call
from activities.endpoints.database import loading
from shared.databases.database import Database
from shared.databases.model import DatabaseError
from tests.control.steps import size_of
from tests.databases import servers
from tests.databases.conftest import on_postgresql
from tests.databases.engines import Bench, Engine, needs_server, only

ROWS = "id\n1\n2\n"


class Killed(Exception):
    """Stands for the worker's death: the code in hand gets no chance to note anything."""


@pytest.fixture
def cut_off_after_commit(monkeypatch):
    """Makes the first commit raise `error` once it has taken effect."""

    def arrange(error):
        errors, transaction = [error], Database.transaction

        @contextmanager
        def cut_off(database):
            with transaction(database):
                yield
            if errors:
                raise errors.pop()

        monkeypatch.setattr(Database, "transaction", cut_off)

    return arrange


def retried(copy):
    return copy | {"policy": {"retry": 1, "retryIntervalInSeconds": 0}}


def without_marker_rights(lab, engine, table):
    user = engine.prefix + "user"
    engine.run(f"CREATE USER {user} PASSWORD 'secret'; GRANT INSERT ON {table} TO {user}")
    engine.run("REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    login = engine.properties | {"username": user, "password": "secret"}
    return Bench(lab, Engine("limited", "postgresql", engine.kind, login, engine.run))


def test_a_load_that_comes_again_after_its_commit_adds_nothing(bench, engine, cut_off_after_commit):
    table = engine.table("id int")
    cut_off_after_commit(Killed())
    run = bench.lab.run([retried(bench.loading(ROWS, table, {"preCopyScript": f"INSERT INTO {table} VALUES (0)"}))])
    assert [record["status"] for record in run.all("copy")] == ["Failed", "Succeeded"]
    assert run.output("copy")["rowsCopied"] == 2
    assert engine.rows(table) == [(0,), (1,), (2,)]


@only("postgresql")
def test_a_new_run_loads_again(any_lab, engine):
    bench, table = Bench(any_lab, engine), engine.table("id int")
    if hasattr(any_lab, "backend"):
        any_lab.backend.deliveries = 2
    for _ in range(2):
        bench.load(ROWS, table).output("copy")
    assert engine.rows(table) == [(1,), (1,), (2,), (2,)]


@only("postgresql")
def test_a_commit_whose_answer_is_lost_succeeds(bench, engine, cut_off_after_commit):
    table = engine.table("id int")
    cut_off_after_commit(DatabaseError("connection lost"))
    assert bench.load(ROWS, table).output("copy")["rowsCopied"] == 2
    assert engine.rows(table) == [(1,), (2,)]


@needs_server
def test_of_two_deliveries_at_once_one_commits(bench, engine, monkeypatch):
    table, both, load_once = engine.table("id int"), threading.Barrier(2, timeout=60), loading.load_once
    counts = []

    def insert(database):
        database.execute(f"INSERT INTO {table} VALUES (1)")
        both.wait()
        return 1

    def twice(call, service, name, *_, **__):
        twin = threading.Thread(target=lambda: counts.append(load_once(call, service, name, insert)))
        twin.start()
        counts.append(load_once(call, service, name, insert))
        twin.join()
        return 1

    monkeypatch.setattr(loading, "load_once", twice)
    bench.load(ROWS, table).output("copy")
    assert (counts, engine.rows(table)) == ([1, 1], [(1,)])


@only("postgresql")
def test_without_marker_rights_a_load_works(lab, engine):
    table = engine.table("id int")
    assert without_marker_rights(lab, engine, table).load(ROWS, table).output("copy")["rowsCopied"] == 2
    assert engine.rows(table) == [(1,), (2,)]


@only("postgresql")
def test_without_marker_rights_an_unknown_outcome_fails(lab, engine, cut_off_after_commit):
    table = engine.table("id int")
    bench = without_marker_rights(lab, engine, table)
    cut_off_after_commit(Killed())
    assert "the outcome is unknown" in lab.run([retried(bench.loading(ROWS, table))]).error("copy")
    assert engine.rows(table) == [(1,), (2,)]


@only("postgresql")
def test_without_marker_rights_a_noted_commit_is_not_repeated(lab, engine, monkeypatch):
    table, remember, deaths = engine.table("id int"), Call.remember, [Killed()]

    def die_after_noting(call, name, value, **options):
        remember(call, name, value, **options)
        if value == b"2" and deaths:
            raise deaths.pop()

    monkeypatch.setattr(Call, "remember", die_after_noting)
    run = lab.run([retried(without_marker_rights(lab, engine, table).loading(ROWS, table))])
    assert (len(run.all("copy")), run.output("copy")["rowsCopied"]) == (2, 2)
    assert engine.rows(table) == [(1,), (2,)]


def test_old_markers_are_pruned(bench, engine, monkeypatch):
    table = engine.table("id int")
    bench.load(ROWS, table).output("copy")
    for name, moment in (("old", "'2001-01-01'"), ("new", "CURRENT_TIMESTAMP")):
        engine.run(f"INSERT INTO headrace_loads VALUES ('{table}{name}', 1, {moment})")
    monkeypatch.setattr(loading, "_PRUNE_EVERY", 1)
    bench.load(ROWS, table).output("copy")
    assert engine.run(f"SELECT load_id FROM headrace_loads WHERE load_id LIKE '{table}%'") == [(f"{table}new",)]


@only("postgresql")
def test_a_marker_that_may_have_been_pruned_proves_nothing(bench, engine, cut_off_after_commit, monkeypatch):
    table = engine.table("id int")
    cut_off_after_commit(Killed())
    run = bench.load(ROWS, table)
    engine.run("DELETE FROM headrace_loads")
    monkeypatch.setattr(loading, "_MARKER_LIFETIME", timedelta())
    assert "the outcome is unknown" in bench.lab.rerun(run, from_failure=True).error("copy")
    assert engine.rows(table) == [(1,), (2,)]


def test_a_restart_in_the_middle_of_a_load(lab):
    with servers.postgresql() as server:
        engine = Engine("postgresql", *on_postgresql(server))
        table = engine.table("id int", "-1")
        # The 500th row waits for as long as another connection holds this lock.
        engine.run("CREATE FUNCTION gate() RETURNS bool LANGUAGE sql AS 'SELECT true FROM pg_advisory_lock(1)'")
        engine.run(f"ALTER TABLE {table} ADD CHECK (CASE id WHEN 500 THEN gate() ELSE true END)")
        holder = server.connect()
        holder.execute("SELECT pg_advisory_lock(1)")
        text = "id\n" + "".join(f"{n}\n" for n in range(1000))
        with server.restarting_at_a_lock():
            failed = Bench(lab, engine).load(text, table, {"preCopyScript": f"TRUNCATE {table}"})
        holder.close()
        assert "connection" in failed.error("copy")
        assert engine.rows(table) == [(-1,)]
        assert lab.cli("rerun", failed["runId"], "--from-failure").code == 0
        assert engine.rows(table) == [(n,) for n in range(1000)]


def test_a_recovery_finds_the_rows_of_a_load_that_followed_a_failure(bench, engine):
    table = engine.table("id int, name varchar(9), day date, at_time {timestamp}, price decimal(5, 2), part float")
    rows = "ID,name,day,at_time,price,part\n1,O'é %,2024-01-31,2024-01-31 10:00:00,1.5,0.1\n2,,,,,\n"
    after = {"dependsOn": [{"activity": "gate", "dependencyConditions": ["Completed"]}]}
    first = bench.lab.run([size_of(bench.lab, "gate", "go"), bench.loading(rows, table) | after])

    assert bench.lab.rerun(first, from_failure=True).output("copy")["rowsCopied"] == 0
    engine.run(f"DELETE FROM {table}")
    assert bench.lab.rerun(first, from_failure=True).output("copy")["rowsCopied"] == 2
