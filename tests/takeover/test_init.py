"""`init`, `headrace.toml`, rebuilding, and the SQL that `validate --local` compiles."""

import os
from pathlib import Path

import duckdb
import pytest

import headrace
from tests.harness import activity, cli
from tests.takeover.conftest import sqlproj


@pytest.fixture
def sales(repository):
    repository.write({"db/sales.sqlproj": sqlproj(), "db/t.sql": "CREATE TABLE dbo.orders (id int)"})
    repository.write({"hr/hr.sqlproj": sqlproj(), "hr/t.sql": "CREATE TABLE dbo.people (id int)"})
    repository.script("count", "SELECT COUNT(*) AS n FROM dbo.orders")
    return repository


def test_two_commands_in_a_clone(sales):
    place = {"location": {"type": "AzureBlobStorageLocation", "container": "raw", "fileName": "a.csv"}}
    dataset = sales.dataset("In", "DelimitedText", sales.service("Lake", "AzureBlobStorage"), place)
    lookup = activity("L", "Lookup", {"source": {"type": "DelimitedTextSource"}, "dataset": dataset})
    sales.pipeline("read", [lookup, activity("Call", "WebActivity", {"url": "http://127.0.0.1:9", "method": "GET"})])
    sales.script("other", "SELECT * FROM dbo.unknown", "Elsewhere")
    started = sales.init()
    assert [(each["name"], each["objects"], each["loaded"]) for each in started["databases"]] == [("Db", 1, 1)]
    assert started["unpaired"] == {"Elsewhere": ["hr/hr.sqlproj"]}
    assert started["inputs"] == [{"path": "stand-ins/Lake/raw/a.csv", "pipelines": ["read"]}]
    assert Path("headrace.toml").read_text() == 'factory = "factory"\nlocal = "stand-ins"\n'
    assert "read/Call:" in Path("mocks.yaml").read_text()
    assert cli("try", ".", "count", "--json").json["pipelines"][0]["outcome"] == "clean"
    assert cli("test", "--json").json["passed"] == 1

    for file in started["written"]:
        Path(file).write_text(Path(file).read_text() + "\n")
    before = {file: Path(file).read_bytes() for file in started["written"]}
    assert sales.init()["written"] == []
    assert {file: Path(file).read_bytes() for file in before} == before


def test_it_asks_about_what_it_cannot_pair(sales):
    sales.script("other", "SELECT 1 AS a", "Staff")
    factory = headrace.Factory(".")
    factory.init(ask=lambda service, projects: projects[0])
    assert factory.sql("Staff", "SELECT * FROM dbo.people").column_names == ["id"]


def test_a_loose_folder_is_found_with_its_tables_and_rows(repository):
    repository.write(
        {
            "sql/procedures/p.sql": "CREATE PROC dbo.p AS SELECT id FROM dbo.t",
            "sql/tables/t.sql": "CREATE TABLE dbo.t (id int)",
            "sql/data/t.sql": "INSERT INTO dbo.t VALUES (3)",
            "spark/x.sql": "CREATE TABLE x USING DELTA",
        }
    )
    repository.script("p", "EXEC dbo.p")
    assert repository.init()["databases"][0]["gaps"] == []
    assert repository.rows("EXEC dbo.p") == [(3,)]


def test_changed_sql_is_told_and_a_rebuild_keeps_the_rows(sales):
    sales.init()
    assert sales.query("INSERT dbo.orders VALUES (1)", "Db", "--rebuild").json.get("warnings", []) == []
    sales.write({"db/new.sql": "CREATE TABLE dbo.added (id int)"})
    assert "--rebuild" in str(sales.query("SELECT 1 AS a").json["warnings"])
    assert "--rebuild" in cli("validate").out
    assert sales.init()["databases"][0]["isOutOfDate"]
    done = sales.query("SELECT * FROM dbo.added", "Db", "--rebuild")
    assert (done.code, done.json.get("warnings", [])) == (0, [])
    assert "stand-ins/Db.duckdb.1.bak" in done.err
    with duckdb.connect("stand-ins/Db.duckdb.1.bak") as earlier:
        assert earlier.sql("FROM dbo.orders").fetchall() == [(1,)]


def test_a_rebuild_that_fails_changes_nothing(sales):
    sales.init()
    sales.query("INSERT dbo.orders VALUES (1)")
    sales.write({"stand-ins/Db.sql": "nonsense ("})
    assert cli("init", "--rebuild").code == 1
    assert sales.rows("SELECT id FROM dbo.orders") == [(1,)]


def test_a_database_without_a_record_of_its_build_is_judged_by_time(sales):
    sales.write({"stand-ins/Db.sql": "CREATE TABLE dbo.orders (id int)"})
    with duckdb.connect("stand-ins/Db.duckdb") as database:
        database.sql("CREATE SCHEMA dbo; CREATE TABLE dbo.orders AS SELECT 4 AS id")
    os.utime("stand-ins/Db.sql", (0, 0))
    assert not sales.init()["databases"][0]["isOutOfDate"]
    os.utime("stand-ins/Db.sql", (2**31, 2**31))
    assert sales.init()["databases"][0]["isOutOfDate"]
    assert sales.rows("SELECT id FROM dbo.orders") == [(4,)]


def test_validate_compiles_what_each_pipeline_reaches_and_runs_nothing(repository):
    script = "CREATE TABLE t (id int)\nGO\nCREATE PROC deep AS IF 1 = 0 SELECT NO_SUCH(id) FROM t\nGO\n"
    script += "CREATE PROC p AS EXEC deep"
    repository.write({"local/Db.sql": script})
    repository.script(
        "fine",
        "CREATE TABLE #w (n int); INSERT #w SELECT id FROM t; DELETE t; SELECT * INTO made FROM t; SELECT * FROM made",
    )
    repository.script("misspelt", "SELECT * FROM tt")
    child = repository.script("child", "EXEC p")
    repository.pipeline("parent", [activity("C", "ExecutePipeline", {"pipeline": child})])
    report = {each["name"]: each for each in repository.cli("validate", "factory", "--json").json["pipelines"]}
    assert {name: each["runnable"] for name, each in report.items()} == {
        "fine": True,
        "misspelt": True,
        "child": False,
        "parent": False,
    }
    assert report["fine"]["problems"] == []
    assert "'tt'" in report["misspelt"]["problems"][0]["message"]
    assert "In dbo.deep" in report["child"]["problems"][0]["message"]
    assert os.listdir("local") == ["Db.sql"]


def test_an_option_beats_the_environment_which_beats_the_file(repository, monkeypatch):
    repository.write({f"{name}/Db.sql": f"SELECT '{name}' AS n INTO t" for name in ("file", "variable", "option")})
    repository.write({"settings/a.toml": '\ufefffactory = "../factory"\r\nlocal = "../file"\r\n'})

    def used(*options):
        run = repository.query("SELECT n FROM t", "Db", "--config", "settings/a.toml", *options).json
        return run["activityRuns"][0]["output"]["resultSets"][0]["rows"][0]["n"]

    assert used() == "file"
    assert headrace.Factory.from_config("settings/a.toml").sql("Db", "SELECT n FROM t").to_pylist() == [{"n": "file"}]
    monkeypatch.setenv("HEADRACE_LOCAL", "variable")
    assert (used(), used("--local", "option")) == ("variable", "option")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('locl = "x"', "Did you mean 'local'?"),
        ('local = ""', "not empty"),
        ('local = "C:\\data"', "not valid TOML"),
        ('url = "http://127.0.0.1:9"', "add --config"),
    ],
)
def test_wrong_settings_are_refused(repository, monkeypatch, settings, message):
    monkeypatch.setenv("HEADRACE_KEY", "0123456789abcdef")
    repository.write({"headrace.toml": settings})
    done = cli("runs")
    assert (done.code, message in done.err) == (2, True)


def test_try_finds_the_sql_without_init_and_writes_nothing(sales):
    sales.write({"db/p.sql": "CREATE PROC dbo.p AS SELECT id FROM dbo.orders"})
    sales.script("p", "EXEC dbo.p")
    before = set(Path().rglob("*"))
    [trial] = cli("try", "factory", "p", "--json").json["pipelines"]
    assert (trial["outcome"], trial["stubbed"], trial["foundSql"]) == ("clean", [], ["db/sales.sqlproj"])
    assert set(Path().rglob("*")) == before


def test_stand_ins_that_are_there_are_used(repository):
    repository.script("count", "SELECT COUNT(*) AS n FROM dbo.orders")
    repository.write({"local/Db.sql": "CREATE TABLE dbo.orders (id int) INSERT dbo.orders VALUES (4)"})
    assert cli("try", "factory", "--json").json["pipelines"][0]["madeUp"] == []
    assert repository.init()["local"] == "local"
    assert repository.rows("SELECT id FROM dbo.orders") == [(4,)]


def test_the_stand_ins_stay_out_of_a_project_at_the_top_of_the_clone(repository):
    repository.write({"db.sqlproj": sqlproj(), "t.sql": "CREATE TABLE dbo.orders (id int)"})
    repository.script("count", "SELECT COUNT(*) AS n FROM dbo.orders")
    started = repository.init()
    assert (started["local"], started["databases"][0]["gaps"]) == (".stand-ins", [])
