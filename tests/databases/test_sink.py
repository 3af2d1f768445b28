"""Writing to every database."""

from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from shared.databases.database import Database
from tests.databases.engines import needs_server, only

PEOPLE = "id int PRIMARY KEY, name varchar(5)"
UPSERT = {"writeBehavior": "upsert", "upsertSettings": {"useTempDB": True, "keys": ["ID"]}}


def test_the_script_runs_before_the_load(bench, engine):
    table = engine.table(PEOPLE, "1, 'old'")
    settings = {"preCopyScript": f"TRUNCATE TABLE {table}", "writeBatchSize": 2, "writeBatchTimeout": "00:01:00"}
    run = bench.load("name,id\na,1\nb,2\nc,3\n", table, settings | {"sqlWriterUseTableLock": True})
    assert run.output("copy")["rowsCopied"] == 3
    assert engine.rows(table) == [(1, "a"), (2, "b"), (3, "c")]


def test_a_failed_load_takes_its_script_back(bench, engine):
    table = engine.table(PEOPLE, "9, 'old'")
    script = f"{'TRUNCATE TABLE' if engine.dialect.rolls_back_ddl else 'DELETE FROM'} {table}"
    run = bench.load("id,name\n1,a\n2,b\n1,c\n", table, {"preCopyScript": script, "writeBatchSize": 1})
    assert "duplicate" in run.error("copy").lower()
    assert engine.rows(table) == [(9, "old")]


@needs_server
def test_a_script_that_commits_leaves_the_rows_a_transaction(bench, engine):
    table = engine.table(PEOPLE, "9, 'old'")
    settings = {"preCopyScript": f"DELETE FROM {table}; COMMIT", "writeBatchSize": 1, "writeBatchTimeout": "00:01:00"}
    assert "duplicate" in bench.load("id,name\n1,a\n2,b\n1,c\n", table, settings).error("copy").lower()
    assert engine.rows(table) == []


def test_a_source_that_fails_late_leaves_the_table_alone(bench, engine):
    table = engine.table("id int, name {text}", "9, 'old'")
    text = "id,name\n" + f"1,{'x' * 3000}\n" * 2000 + "oops,b\n"
    assert "oops" in bench.load(text, table, {"preCopyScript": f"TRUNCATE TABLE {table}"}).error("copy")
    assert engine.rows(table) == [(9, "old")]


@pytest.mark.parametrize("script", ["DROP TABLE IF EXISTS {}", "TRUNCATE TABLE {}"])
def test_a_script_and_auto_create(bench, engine, script):
    table = engine.name_for("made")
    for _ in range(2):
        bench.load("a,b\n1,2\n", table, {"tableOption": "autoCreate", "preCopyScript": script.format(table)}).output(
            "copy"
        )
    assert engine.rows(table) == [("1", "2")]


@only("postgresql")
def test_a_source_may_read_the_table_that_is_loaded(bench, engine):
    table = engine.table("id int, name {text}", *(f"{n}, '{'x' * 60}'" for n in range(60)))
    reading = {
        "sqlReaderQuery": f"SELECT a.id + 100 AS id, b.name || c.name AS name FROM {table} a, {table} b, {table} c"
    }
    copy = bench.copying(bench.table(), bench.table(table), reading, {"preCopyScript": f"TRUNCATE TABLE {table}"})
    bench.lab.run([copy]).output("copy")
    assert engine.run(f"SELECT MIN(id), COUNT(*) FROM {table}") == [(100, 60**3)]


def test_a_missing_table_or_column_is_named(bench, engine):
    assert "autoCreate" in bench.load("id\n1\n", "no_such_table").error("copy")
    assert "no column 'nmae'. Did you mean 'name'?" in bench.load("id,nmae\n1,a\n", engine.table(PEOPLE)).error("copy")


def test_upsert(bench, engine):
    table = engine.table(f"{PEOPLE}, kept int DEFAULT 0", "1, 'old', 7", "2, 'same', 8")
    assert bench.load("id,name\n1,new\n3,added\n", table, UPSERT).output("copy")["rowsCopied"] == 2
    assert engine.rows(table) == [(1, "new", 7), (2, "same", 8), (3, "added", 0)]


def test_upsert_defaults_to_the_primary_key(bench, engine):
    table = engine.table("a int, b int, PRIMARY KEY (b, a)", "1, 1")
    bench.load("a,b\n1,1\n2,1\n", table, {"writeBehavior": "upsert"}).output("copy")
    assert engine.rows(table) == [(1, 1), (2, 1)]


def test_upsert_adds_a_row_without_a_key_once(bench, engine):
    table = engine.table("n int, id int NULL, code char(4), price decimal(6, 2)")
    for more in ("", "3,,b,2\n"):
        run = bench.load(f"n,id,code,price\n1,1,a,1\n2,,a,1.5\n2,,a,1.5\n{more}", table, UPSERT)
        assert "have an empty key" in run["warnings"][0]["message"]
    assert engine.rows(table, "n") == [(1,), (2,), (2,), (3,)]


def test_upsert_refuses_a_key_that_comes_twice(bench, engine):
    table = engine.table(PEOPLE, "1, 'old'")
    assert "more than once" in bench.load("id,name\n1,a\n1,b\n", table, UPSERT).error("copy")
    assert engine.rows(table) == [(1, "old")]


def test_skipping_rows(bench, engine):
    table = engine.table("id int PRIMARY KEY, name varchar(5) NOT NULL", "1, 'old'")
    text = "id,name\n1,clash\n2,first\nx,word\n2,again\n3,too long\n4,\n" + "".join(f"{n},ok\n" for n in range(5, 30))
    output = bench.load(text, table, enableSkipIncompatibleRow=True).output("copy")
    assert (output["rowsRead"], output["rowsCopied"], output["rowsSkipped"]) == (31, 26, 5)
    assert engine.rows(table) == [(1, "old"), (2, "first"), *((n, "ok") for n in range(5, 30))]


@needs_server
def test_an_upsert_skips_rows_that_break_a_constraint(bench, engine):
    table = engine.table("id int PRIMARY KEY, name varchar(5) NOT NULL UNIQUE", "1, 'a'", "2, 'b'")
    text = "id,name\n1,new\n2,\nx,word\n3,b\n" + "".join(f"{n},n{n}\n" for n in range(4, 20))
    output = bench.load(text, table, UPSERT, enableSkipIncompatibleRow=True).output("copy")
    assert (output["rowsRead"], output["rowsCopied"], output["rowsSkipped"]) == (20, 17, 3)
    assert engine.rows(table) == [(1, "new"), (2, "b"), *((n, f"n{n}") for n in range(4, 20))]


@only("odbc", "mariadb")
def test_upsert_without_staging_tables(bench, engine, monkeypatch):
    monkeypatch.setattr(Database, "has_stages", property(lambda _: False, lambda *_: None))
    table = engine.table("id int PRIMARY KEY, name varchar(5) NOT NULL", "1, 'old'", "2, 'same'")
    assert "more than once" in bench.load("id,name\n5,a\n5,b\n", table, UPSERT | {"writeBatchSize": 1}).error("copy")
    run = bench.load("name,id\nnew,1\nsame,2\nadded,3\n,4\n", table, UPSERT, enableSkipIncompatibleRow=True)
    assert run.output("copy")["rowsCopied"] == 3
    assert engine.rows(table) == [(1, "new"), (2, "same"), (3, "added")]


@only("postgresql")
def test_validate_names_the_polybase_settings_that_would_change_rows(bench):
    for value, count in ((0, 0), (5, 1)):
        settings = {"allowPolyBase": True, "polyBaseSettings": {"rejectValue": value, "useTypeDefault": bool(value)}}
        bench.lab.pipeline("main", [bench.loading("id\n1\n", "t", settings)])
        report = bench.lab.cli("validate", bench.lab.factory, "--json").out
        assert report.count("one bad row fails") == count


@only("sqlserver")
def test_polybase_s_type_defaults_replace_missing_values(bench, engine):
    table = engine.table("id int, n int NOT NULL, price decimal(5, 2), name varchar(5), day date")
    settings = {"allowPolyBase": True, "polyBaseSettings": {"useTypeDefault": True}}
    bench.load("id,n,price,name,day\n1,,,,\n", table, settings).output("copy")
    assert engine.rows(table) == [(1, 0, 0, "", date(1900, 1, 1))]


@only("mariadb")
@pytest.mark.parametrize("key", ["", "AUTO_INCREMENT"])
def test_a_bad_row_does_not_leave_a_truncated_table_empty(bench, engine, key):
    table = engine.table(f"id int PRIMARY KEY {key}, name varchar(5) UNIQUE", "7, 'old'")
    emptying = {"preCopyScript": f"truncate table `{table}`;"}
    assert "Duplicate" in bench.load("id,name\n1,a\n2,a\n", table, emptying).error("copy")
    assert engine.rows(table) == [(7, "old")]
    bench.load("name\nnew\n" if key else "id,name\n1,new\n", table, emptying).output("copy")
    assert engine.rows(table) == [(1, "new")]


def test_warehouse_settings_load_by_the_ordinary_path(bench, engine):
    table = engine.table(PEOPLE)
    settings = {"allowPolyBase": True, "polyBaseSettings": {"rejectValue": 0, "rejectType": "value"}}
    staging = {"enableStaging": True, "stagingSettings": {"linkedServiceName": bench.files, "path": "stage"}}
    bench.load("id,name\n1,a\n", table, settings, **staging).output("copy")
    assert engine.rows(table) == [(1, "a")]


@only("sqlserver")
def test_a_procedure_takes_the_rows(bench, engine):
    table, kind = engine.table("id int, name nvarchar(5), spare int, tag int"), engine.name_for("rows", "TYPE")
    engine.run(f"CREATE TYPE {kind} AS TABLE (id int, spare int, name nvarchar(5))")
    body = f"INSERT INTO {table} SELECT id, name, spare, @tag FROM @rows"
    settings = {
        "sqlWriterStoredProcedureName": engine.procedure({"rows": f"{kind} READONLY", "tag": "int"}, body),
        "sqlWriterTableType": f"[dbo].[{kind}]",
        "storedProcedureTableTypeParameterName": "rows",
        "storedProcedureParameters": {"tag": {"type": "Int32", "value": "7"}},
        "writeBatchSize": 1,
    }
    assert bench.load("name,id\né,1\nb,2\n", "", settings).output("copy")["rowsCopied"] == 2
    assert engine.rows(table) == [(1, "é", None, 7), (2, "b", None, 7)]


@only("sqlserver")
def test_upsert_keeps_identity_values(bench, engine):
    table = engine.table("id int IDENTITY PRIMARY KEY, name varchar(5)", "'old'")
    bench.load("id,name\n1,new\n7,added\n", table, UPSERT).output("copy")
    assert engine.rows(table) == [(1, "new"), (7, "added")]


@only("mariadb")
@pytest.mark.parametrize("mode", ["", "NO_BACKSLASH_ESCAPES"])
def test_values_reach_mysql_as_they_are(bench, engine, mode):
    others = "d double, n decimal(30, 20), t datetime(6), day date, b blob, f boolean"
    table = engine.table(f"id int, s longtext CHARACTER SET utf8mb4, {others}")
    odd = {
        "s": ["'); DROP TABLE t; --", "\\", "\\'", "a\0\x1a\r\n%s é😀", "", "NULL", "x" * 1_100_000, "y"],
        "d": [0.1, 1e22, 5e-324, 1.7976931348623157e308, 100.0, -1 / 3],
        "n": pa.array(map(Decimal, ("0", "1e-20", "-1234567890.12345678901234567891")), pa.decimal128(30, 20)),
        "t": [datetime(1, 2, 3, 4, 5, 6, 7), datetime(9999, 12, 31)],
        "day": [date(999, 1, 2)],
        "b": [b"\0\xff'", b""],
        "f": [True, False],
    }
    columns = {name: pa.array(values) for name, values in odd.items()}
    padded = {name: pa.concat_arrays([each, pa.nulls(9 - len(each), each.type)]) for name, each in columns.items()}
    rows = pa.table({"id": range(9)} | padded)
    bench.load(rows, table, {"preCopyScript": f"SET SESSION sql_mode = 'STRICT_ALL_TABLES,{mode}'"}).output("copy")
    assert engine.rows(table) == [tuple(row.values()) for row in rows.to_pylist()]
