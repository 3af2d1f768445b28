"""`try` says what really ran, touches nothing of the user's, and contacts nothing."""

import socket

import pytest

import headrace
from tests.harness import activity, cli, expression

SQL = """
CREATE TABLE dbo.orders (id int NOT NULL, total int);
INSERT INTO dbo.orders VALUES (1, 10);
GO
CREATE PROCEDURE dbo.add_one AS INSERT INTO dbo.orders VALUES (2, 20);
"""


def how(trial):
    return {each["name"]: each["how"] for each in trial["activities"]}


def test_own_sql_runs_on_a_copy_and_other_procedures_are_stubbed(shop):
    shop.file("Sales.sql", SQL)
    trial = shop.clean(
        [
            shop.procedure("Own", "dbo.add_one"),
            shop.procedure("Other", "[etl].[log]", ["Own"]),
            shop.copy("Export", shop.table("orders"), shop.csv("out.csv"), after=["Other"]),
            shop.lookup("Function", "SELECT dbo.rate(total) AS rate FROM dbo.orders", ["Export"]),
            activity("On failure", "Wait", {"waitTimeInSeconds": 1}, {"Export": "Failed"}),
            activity("Off", "Wait", {"waitTimeInSeconds": 1}, state="Inactive", onInactiveMarkAs="Succeeded"),
        ]
    )
    assert how(trial) == {
        **dict.fromkeys(("Own", "Export"), "ran"),
        **dict.fromkeys(("Other", "Function"), "stubbed"),
        **dict.fromkeys(("On failure", "Off"), "unreached"),
    }
    assert (trial["stubbed"], trial["rowsWritten"], trial["madeUp"]) == (["etl.log", "dbo.rate"], 2, [])
    assert [file.name for file in shop.local.iterdir()] == ["Sales.sql"]
    assert not shop.home.exists()


def test_sql_that_has_changed_since_the_stand_in_was_built_is_used(shop):
    shop.file("Sales.sql", SQL)
    export = [shop.copy("Export", shop.table("orders"), shop.csv("out.csv"))]
    shop.run([shop.procedure("Own", "dbo.add_one")])
    built = (shop.local / "Sales.duckdb").read_bytes()
    assert shop.clean(export)["rowsWritten"] == 2
    shop.file("Sales.sql", SQL.replace("(1, 10)", "(1, 10), (3, 30), (4, 40)"))
    assert shop.clean(export)["rowsWritten"] == 3
    assert (shop.local / "Sales.duckdb").read_bytes() == built


def test_a_lookup_that_finds_nothing_is_mocked_unless_that_fails_the_run(shop):
    shop.file("Sales.sql", SQL)
    listing = shop.lookup("List", "SELECT id FROM dbo.orders WHERE id < 0", firstRowOnly=False)
    for query, mocked in [("SELECT @{item().id}", ["List"]), ("SELECT 1 / (@{item().id} - 1)", [])]:
        loop = {"items": expression("@activity('List').output.value"), "activities": [shop.lookup("Use", query)]}
        trial = shop.clean([listing, activity("Each", "ForEach", loop, ["List"])])
        assert (trial["mocked"], trial["unreached"]) == (mocked, [] if mocked else ["Use"])


def test_a_validation_that_would_wait_is_mocked(shop):
    checks = [
        activity("Any", "Validation", {"dataset": shop.csv("a.csv")}),
        activity("Large", "Validation", {"dataset": shop.csv("b.csv"), "minimumSize": 1024}),
    ]
    assert how(shop.clean(checks)) == {"Any": "ran", "Large": "mocked"}


def test_an_object_that_a_project_could_not_load_is_not_made_up(shop):
    (shop.folder / "sql").mkdir()
    (shop.folder / "sql/v.sql").write_text("CREATE TABLE dbo.v (a int, FROM FROM)")
    shop.file("Sales.sql", ":r ../sql")
    trial = shop.tried([shop.lookup("Read", "SELECT * FROM dbo.v")])
    assert (trial["outcome"], trial["blame"]) == ("failed", "headrace")
    assert "v.sql:1" in trial["message"]


def test_nothing_is_contacted_even_on_loopback_or_with_overrides(shop):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        url = f"http://127.0.0.1:{port}/"
        rest = shop.service("Api", "RestService", {"url": url, "authenticationType": "Anonymous"}, real=True)
        http = shop.service("Site", "HttpServer", {"url": url, "authenticationType": "Anonymous"})
        shop.service("Sales", "AzureSqlDatabase", {"connectionString": f"Server=127.0.0.1,{port}"}, real=True)
        api = shop.dataset("Feed", "RestResource", rest)
        page = shop.dataset("Page", "Json", http, {"location": {"type": "HttpServerLocation", "relativeUrl": "a"}})
        trial = shop.clean(
            [
                activity("Web", "WebActivity", {"url": url, "method": "GET"}),
                activity("Hook", "WebHook", {"url": url, "method": "POST"}),
                shop.copy("From REST", api, shop.csv("orders.json", "Json")),
                shop.copy("To REST", shop.table("orders"), api),
                shop.copy("Download", page, shop.csv("page.json", "Json")),
                shop.lookup("Query", "SELECT 1 AS one"),
            ]
        )
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert trial["mocked"] == ["Web", "Hook", "From REST", "To REST"]
    assert [name for name, each in how(trial).items() if each == "ran"] == ["Download", "Query"]
    assert trial["filesWritten"] == 2


def test_a_failure_is_not_clean_even_if_handled_and_says_whose_it_looks(shop):
    shop.file("Sales.sql", SQL)
    handler = activity("Handle", "Wait", {"waitTimeInSeconds": 1}, {"Read": "Failed"})
    for query, blame, text in [
        ("SELECT totl FROM dbo.orders", "factory", "Invalid column name 'totl'"),
        ("SELECT 1 / (amount - 1) AS x FROM dbo.others", "data", "Divide by zero"),
        ("SELECT * FROM OPENQUERY(other, 'SELECT 1') q", "headrace", "cannot run"),
    ]:
        trial = shop.tried([shop.lookup("Read", query), handler])
        assert (trial["outcome"], trial["blame"], how(trial)["Read"]) == ("failed", blame, "failed")
        assert text in trial["message"]


def test_all_pipelines_are_tried_and_top_level_ones_are_counted_apart(shop):
    shop.pipeline("child", [shop.copy("Load", shop.csv("in.csv"), shop.table("orders"))])
    shop.pipeline("top", [shop.call("Call", "child")])
    shop.pipeline("broken", [shop.call("Call", "missing")])
    output = shop.cli("try", shop.factory)
    assert output.code == 1
    assert "CLEAN   top  (2 of 2 activities ran; wrote 3 rows and 0 files)" in output.out
    assert "All pipelines: 2 clean, 0 failed, 1 refused; 2 wrote data" in output.out
    assert "Top-level pipelines: 1 clean, 0 failed, 1 refused; 1 wrote data" in output.out
    [trial] = headrace.Factory(shop.factory).try_pipelines("child")
    assert (trial.outcome, trial.top_level, trial.rows_written) == ("clean", False, 3)


def test_a_mocks_file_answers_and_a_misspelt_name_is_refused(shop):
    ask = activity("Ask", "WebActivity", {"url": "https://jobs.invalid/", "method": "GET"})
    stop = activity("Stop", "Fail", {"message": expression("@activity('Ask').output.why"), "errorCode": "1"}, ["Ask"])
    file = shop.folder / "mocks.yaml"
    file.write_text("Ask: {output: {why: closed}}")
    assert shop.tried([ask, stop], "--mocks", file)["message"] == "Activity 'Stop' failed: closed"
    file.write_text("Asks: {}")
    output = shop.cli("try", shop.factory, "--mocks", file)
    assert output.code == 2
    assert "no activity 'Asks'. Did you mean 'Ask'?" in output.err


def test_a_run_is_kept_for_the_monitor_and_saved_as_a_case_that_passes(shop):
    kept, cases = shop.folder / "kept", shop.folder / "cases"
    activities = [
        shop.copy("Load", shop.csv("in.csv"), shop.table("orders")),
        shop.procedure("Log", "etl.log", ["Load"]),
        activity("Tell", "WebActivity", {"url": "https://jobs.invalid/", "method": "GET"}, ["Log"]),
    ]
    trial = shop.clean(activities, "--keep", kept, "--save", cases)
    shown = cli("show", trial["runId"], "--home", kept, "--json").json
    assert [bool(each.get("mocked")) for each in shown["activityRuns"]] == [False, True, True]
    assert cli("test", shop.factory, cases).code == 0
    again = shop.cli("try", shop.factory, "--save", cases)
    assert again.code == 2
    assert "exist already" in again.err


def test_a_saved_case_makes_the_schema_that_the_run_had_made_before_a_table_was_made_up(shop):
    stock, cases = shop.service("Stock", "PostgreSqlV2"), shop.folder / "cases"
    new, old = (shop.dataset(name, "PostgreSqlV2Table", stock, {"schema": "stg", "table": name}) for name in "ab")
    load = shop.copy("Load", shop.csv("in.csv"), new)
    load["typeProperties"]["sink"]["tableOption"] = "autoCreate"
    shop.clean([load, shop.copy("Export", old, shop.csv("out.csv"), after=["Load"])], "--save", cases)
    assert cli("test", shop.factory, cases).code == 0


def test_own_sql_in_another_dialect_is_used(shop):
    shop.file("Stock.sql", "CREATE TABLE items (id int); INSERT INTO items VALUES (1), (2), (3), (4)")
    items = shop.dataset("Items", "PostgreSqlV2Table", shop.service("Stock", "PostgreSqlV2"), {"table": "items"})
    trial = shop.clean([shop.copy("Export", items, shop.csv("out.csv"))])
    assert (trial["rowsWritten"], trial["madeUp"]) == (4, [])


CHECK = "IF NOT EXISTS (SELECT 1 FROM dbo.orders WHERE id = 7) RAISERROR('No such order', 16, 1)"


@pytest.mark.parametrize(
    ("body", "options", "expected"),
    [
        (CHECK, [], "mocked"),
        (f"BEGIN TRY {CHECK} END TRY BEGIN CATCH THROW 50001, 'No such order', 1 END CATCH", [], "mocked"),
        (CHECK, ["-p", "day=x"], "failed"),
        ("BEGIN TRY SELECT 1 / 0 END TRY BEGIN CATCH RAISERROR('No such order', 16, 1) END CATCH", [], "failed"),
    ],
)
def test_a_procedures_own_check_is_mocked_only_if_data_is_made_up_and_no_statement_failed(
    shop, body, options, expected
):
    shop.file("Sales.sql", f"{SQL}\nGO\nCREATE PROCEDURE dbo.verify AS {body}")
    trial = shop.tried([shop.procedure("Verify", "dbo.verify")], *options, parameters={"day": {"type": "String"}})
    [verify] = trial["activities"]
    assert verify["how"] == expected
    assert "No such order" in verify["note"] + trial["message"]


def test_the_first_failure_is_told_and_not_one_in_the_child_that_handles_it(shop):
    shop.pipeline("log", [activity("Second", "Fail", {"message": "second", "errorCode": "1"})])
    activities = [
        activity("Start", "Wait", {"waitTimeInSeconds": 0}),
        activity("First", "Fail", {"message": "first", "errorCode": "1"}, ["Start"]),
        {**shop.call("Log", "log"), "dependsOn": [{"activity": "First", "dependencyConditions": ["Failed"]}]},
    ]
    assert shop.tried(activities)["message"] == "Activity 'First' failed: first"
