"""Making, sharing and guarding the file."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import duckdb
import pytest

from shared.databases.model import DatabaseError
from shared.standins.sql import files
from shared.standins.sql.tsql.tokens import batches, tokenize
from tests.harness import activity, eventually, expression
from tests.standin.conftest import stand_in

SSMS = """USE [Shop]\r
GO\r
/****** Object:  Table [dbo].[Caf\u00e9] ******/\r
SET ANSI_NULLS ON\r
GO\r
SET QUOTED_IDENTIFIER ON\r
GO\r
CREATE TABLE [dbo].[Caf\u00e9](\r
\t[Id] [int] IDENTITY(1,1) NOT NULL,\r
\t[Name] [nvarchar](50) NULL,\r
\t[Price] [numeric](18, 2) NOT NULL,\r
 CONSTRAINT [PK] PRIMARY KEY CLUSTERED ([Id] ASC)WITH (PAD_INDEX = OFF, IGNORE_DUP_KEY = OFF) ON [PRIMARY]\r
) ON [PRIMARY]\r
GO\r
ALTER TABLE [dbo].[Caf\u00e9] ADD  CONSTRAINT [DF]  DEFAULT ((0)) FOR [Price]\r
GO\r
CREATE UNIQUE NONCLUSTERED INDEX [IX] ON [dbo].[Caf\u00e9] ([Name] ASC) WHERE ([Name] IS NOT NULL) ON [PRIMARY]\r
GO\r
INSERT [dbo].[Caf\u00e9] ([Name]) VALUES (N'one\r\nGO\r\ntwo'), (NULL), (NULL)\r
INSERT [Shop].[dbo].[Caf\u00e9] ([Name], [Price]) VALUES (N'x', CAST(1.5 AS Numeric(18, 2)))\r
GO\r
"""


def script(service, text, name="Script"):
    return activity(name, "Script", {"scripts": [{"type": "Query", "text": text}]}, linkedServiceName=service)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_script_as_management_studio_saves_it(tmp_path, encoding):
    (tmp_path / "Db.sql").write_bytes(SSMS.encode(encoding))
    with stand_in(tmp_path) as database:
        found = database.query(
            "SELECT id, name, CAST(price AS varchar) FROM shop..CAF\u00c9 WHERE name > '' ORDER BY id"
        )
    assert found == [(1, "one\r\nGO\r\ntwo", "0.00"), (4, "x", "1.50")]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"CREATE TABLE t (a int)\nGO\n\nINSERT t VALUES ('x')\nSELECT 1", "Line 4: Conversion failed"),
        (b"CREATE TABLE t (a int)\nSELECT 1\nDBCC PAGE (1)\n\nSELECT 1", "Line 3: .*DBCC"),
        (b"CREATE TABLE t (a int)\nBEGIN TRAN\nINSERT t VALUES (1)", "transaction open"),
        (b"SELECT '\xe9'", "UTF-8"),
        (b"\nSELECT 'a", "Line 2: the quotation"),
    ],
)
def test_a_failed_set_up_leaves_no_database(tmp_path, content, words):
    (tmp_path / "Db.sql").write_bytes(content)
    with stand_in(tmp_path) as database, pytest.raises(DatabaseError, match=words):
        database.query("SELECT 1")
    assert [path.name for path in tmp_path.iterdir()] == ["Db.sql"]


def test_a_file_that_duckdb_made_can_be_used(tmp_path):
    with duckdb.connect(tmp_path / "Db.duckdb") as connection:
        connection.execute("CREATE SCHEMA dbo; CREATE TABLE dbo.t AS SELECT 7 AS n, 'A' AS s, 1.5 AS d")
    with stand_in(tmp_path) as database:
        database.execute("UPDATE t SET n /= 2 WHERE s = 'a' AND d > 1")
    with duckdb.connect(tmp_path / "Db.duckdb") as connection:
        assert connection.execute("SELECT n FROM dbo.t").fetchall() == [(3,)]


def test_a_file_of_another_kind_is_named_and_kept(tmp_path):
    (tmp_path / "Db.duckdb").write_text("notes")
    with stand_in(tmp_path) as database, pytest.raises(DatabaseError, match="cannot be opened"):
        database.query("SELECT 1")
    assert (tmp_path / "Db.duckdb").read_text() == "notes"


def test_parallel_items_all_write(lab):
    lab.file("db.sql", "CREATE TABLE total (n int) INSERT total VALUES (0) CREATE TABLE log (id int IDENTITY, n int)")
    text = expression("BEGIN TRAN UPDATE total SET n += @{item()} INSERT log VALUES (@{item()}) COMMIT")
    body = [script(lab.service("db", "AzureSqlDatabase"), text)]
    run = lab.run([activity("Each", "ForEach", {"items": expression("@range(1, 20)"), "activities": body})])
    assert run["status"] == "Succeeded", run["message"]
    with stand_in(lab.local, name="db") as database:
        assert database.query("SELECT MAX(t.n), COUNT(DISTINCT id) FROM total t, log") == [(210, 20)]


def test_a_copy_within_one_database(lab):
    lab.file("db.sql", "SELECT value AS n INTO numbers FROM GENERATE_SERIES(1, 200000)")
    table = lab.dataset("table", "AzureSqlTable", lab.service("db", "AzureSqlDatabase"), {"table": "numbers"})
    properties = {
        "source": {"type": "AzureSqlSource", "sqlReaderQuery": "SELECT -n AS n FROM numbers"},
        "sink": {"type": "AzureSqlSink", "preCopyScript": "TRUNCATE TABLE numbers"},
    }
    lab.run([activity("Copy", "Copy", properties, inputs=[table], outputs=[table])]).output("Copy")
    with stand_in(lab.local, name="db") as database:
        assert database.query("SELECT COUNT(DISTINCT n), MAX(n) FROM numbers") == [(200000, -1)]


def test_a_second_process_waits_its_turn(lab):
    lab.file("db.sql", "CREATE TABLE t (n int)")
    lab.pipeline("main", [script(lab.service("db", "AzureSqlDatabase"), "INSERT t SELECT COUNT(*) FROM t")])
    with stand_in(lab.local, name="db") as database:
        database.query("SELECT 1")
        run_id = lab.launch("main")
        with pytest.raises(subprocess.TimeoutExpired):
            lab.process.wait(1.5)
        database.execute("INSERT t VALUES (0)")
    assert lab.finished(run_id)["status"] == "Succeeded"
    lab.process.communicate()
    with stand_in(lab.local, name="db") as database:
        assert database.query("SELECT n FROM t ORDER BY n") == [(0,), (1,)]


def test_the_file_is_free_after_use(tmp_path):
    with stand_in(tmp_path) as database:
        database.execute("SELECT 1 AS n INTO t")
    code = "import duckdb, sys; print(duckdb.connect(sys.argv[1]).execute('FROM dbo.t').fetchall())"
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path / "Db.duckdb"], text=True) == "[(1,)]\n"


def test_a_run_opens_the_file_once_and_frees_it_at_its_end(lab, monkeypatch):
    opened, attach = [], files._attach
    monkeypatch.setattr(files, "_IDLE_SECONDS", 600)
    service = lab.service("db", "AzureSqlDatabase")
    lab.run([script(service, "CREATE TABLE t (id int IDENTITY)")])
    monkeypatch.setattr(files, "_attach", lambda *given: opened.append(given) or attach(*given))
    body = [script(service, expression("ALTER TABLE t ADD c@{item()} int; INSERT t DEFAULT VALUES"))]
    run = lab.run([activity("Each", "ForEach", {"items": [1, 2, 3], "isSequential": True, "activities": body})])
    assert (run["status"], len(opened)) == ("Succeeded", 1)
    with duckdb.connect(lab.local / "db.duckdb") as connection:
        assert connection.execute("SELECT id, c3 FROM dbo.t").fetchall() == [(1, None), (2, None), (3, None)]


def test_a_run_that_keeps_the_file_busy_lets_another_process_in(lab):
    lab.file("db.sql", "CREATE TABLE t (n int)")
    body = [script(lab.service("db", "AzureSqlDatabase"), "SELECT COUNT(*) AS n FROM t")]
    is_filled = expression("@greater(activity('Script').output.resultSets[0].rows[0].n, 0)")
    lab.pipeline("main", [activity("Until", "Until", {"expression": is_filled, "activities": body})])
    run_id = lab.launch("main")
    eventually((lab.local / "db.duckdb").exists)
    with stand_in(lab.local, name="db") as database:
        database.execute("INSERT t VALUES (1)")
    lab.process.communicate()
    assert lab.show(run_id)["status"] == "Succeeded"


def test_an_upsert_of_many_rows_keeps_the_tables_rules(lab):
    lab.file(
        "db.sql",
        """CREATE TABLE t (k varchar(9) PRIMARY KEY, n int CHECK (n < 5000))
        INSERT t SELECT CONCAT('K', value), 0 FROM GENERATE_SERIES(1, 1500)""",
    )
    table = lab.dataset("table", "AzureSqlTable", lab.service("db", "AzureSqlDatabase"), {"table": "t"})

    def upsert(factor):
        query = f"SELECT CONCAT('k', value) AS k, {factor} * (3000 - value) AS n FROM GENERATE_SERIES(501, 2000)"
        properties = {"source": {"sqlReaderQuery": query}, "sink": {"writeBehavior": "upsert"}}
        return lab.run([activity("Copy", "Copy", properties, inputs=[table], outputs=[table])])

    upsert(1).output("Copy")
    assert "CHECK" in upsert(3).error("Copy")
    with stand_in(lab.local, name="db") as database:
        assert database.query("SELECT COUNT(*), SUM(n) FROM t") == [(2000, sum(range(1000, 2500)))]


def test_a_writer_that_waits_can_be_interrupted(tmp_path):
    with stand_in(tmp_path) as first, stand_in(tmp_path) as second, ThreadPoolExecutor(1) as pool:
        first.execute("SELECT 1 AS n INTO t BEGIN TRAN DELETE t")
        assert second.query("SELECT COUNT(*) FROM t") == [(1,)]
        waiting = pool.submit(second.execute, "INSERT t VALUES (2)")
        threading.Timer(0.1, second.interrupt).start()
        assert "interrupted" in str(waiting.exception())


@pytest.mark.parametrize("dialect", ["sqlserver", "postgresql", "mysql", "snowflake"])
def test_sql_reaches_no_file_and_no_extension(tmp_path, dialect):
    secret = tmp_path / "secret.csv"
    secret.write_text("a\nhidden\n")
    attempts = (
        f"SELECT * FROM read_csv('{secret}')",
        f"SELECT * FROM '{secret}'",
        f"COPY (SELECT 1) TO '{tmp_path}/out.csv'",
        f"ATTACH '{tmp_path}/other.duckdb'",
        f"LOAD '{tmp_path}/none.duckdb_extension'",
    )
    with stand_in(tmp_path, dialect) as database:
        with suppress(DatabaseError):  # to Snowflake, this only makes a variable
            database.execute("SET enable_external_access = true")
        for sql in attempts:
            with pytest.raises(DatabaseError) as caught:
                database.query(sql)
            assert "hidden" not in str(caught.value)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["Db.duckdb", "secret.csv"]


def test_a_carriage_return_ends_a_comment_and_a_line():
    script = "-- set-up\rSELECT 1\rGO\rSELECT 2"
    assert [(token.text, token.line) for token in tokenize(script)[:3]] == [("SELECT", 2), ("1", 2), ("GO", 3)]
    assert len(list(batches(script))) == 2


@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_file_that_stays_open_is_let_go_once_it_is_deleted_or_replaced(tmp_path, monkeypatch, is_replaced):
    monkeypatch.setattr("shared.standins.sql.files._IDLE_SECONDS", 30)
    for name in ("Db", "Other"):
        (tmp_path / f"{name}.sql").write_text("CREATE TABLE t (a int)")
    with stand_in(tmp_path, name="Other") as other:
        other.execute("INSERT t VALUES (0)")
    with stand_in(tmp_path) as database:
        close_idle = database.stay_open()
        database.execute("INSERT t VALUES (1)")
    (tmp_path / "Db.duckdb").unlink()
    if is_replaced:
        (tmp_path / "Other.duckdb").rename(tmp_path / "Db.duckdb")
    with stand_in(tmp_path) as database:
        database.execute("INSERT t VALUES (2)")
    close_idle()
    with stand_in(tmp_path) as database:
        assert database.query("SELECT a FROM t ORDER BY a") == [(0,)] * is_replaced + [(2,)]
