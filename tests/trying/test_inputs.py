"""What `try` makes up lets a pipeline do its work."""

import pytest

from tests.harness import activity, expression

FAIL = activity("Fail", "Fail", {"message": "wrong branch", "errorCode": "1"})


def set_variable(name, variable, text, after=()):
    return activity(name, "SetVariable", {"variableName": variable, "value": expression(text)}, after)


def test_a_mapping_gives_columns_and_types_and_what_was_written_is_kept(shop):
    mappings = [{"source": {"name": "day"}, "sink": {"name": "sold", "type": "DateTime"}}]
    translator = {"type": "TabularTranslator", "mappings": mappings}
    trial = shop.clean(
        [
            shop.copy(
                "Load", shop.csv("in.csv", schema=[{"name": "DAY"}]), shop.table("orders"), translator=translator
            ),
            shop.copy(
                "Export", shop.database, shop.csv("out.csv"), "SELECT TOP 2 YEAR(sold) y FROM dbo.orders", ["Load"]
            ),
        ]
    )
    assert (trial["rowsWritten"], trial["filesWritten"]) == (5, 1)
    assert trial["madeUp"] == ["the file Lake/raw/in.csv", "the table Sales/dbo.orders"]
    assert trial["mocked"] == trial["stubbed"] == trial["unreached"] == []


@pytest.mark.parametrize(
    "query",
    [
        "SELECT o.id FROM orders o JOIN shops s ON o.shop = s.code WHERE s.land = 'NO' AND o.total > 500",
        "SELECT id FROM orders (NOLOCK) WHERE changed > (SELECT watermark FROM marks)",
        "SELECT a.x FROM a JOIN b ON a.n = b.n AND a.at = b.at WHERE a.at > DATEADD(day, -8, GETDATE())",
        "SELECT value FROM settings CROSS APPLY STRING_SPLIT(names, ',')",
        "SELECT s.n FROM (SELECT value AS n FROM settings CROSS APPLY STRING_SPLIT(names, ',')) s",
        "SELECT CASE WHEN active = 'NULL' THEN 0 ELSE CAST(active AS bit) END AS active FROM shops",
    ],
)
def test_rows_survive_filters_and_joins(shop, query):
    assert shop.clean([shop.copy("Export", shop.database, shop.csv("out.csv"), query)])["rowsWritten"] == 3


def test_a_control_table_drives_a_loop(shop):
    query = expression("SELECT * FROM @{item().SchemaName}.@{item().TableName}")
    body = [shop.copy("Export", shop.database, shop.csv("out.csv"), query)]
    loop = {"items": expression("@activity('List').output.value"), "activities": body}
    listing = shop.lookup("List", "SELECT * FROM etl.control WHERE Enabled = 1", firstRowOnly=False)
    trial = shop.clean([listing, activity("Each", "ForEach", loop, ["List"])])
    assert (trial["rowsWritten"], trial["mocked"], trial["unreached"]) == (3, [], [])


def test_polling_ends_and_takes_the_branch_that_works_without_waiting(shop):
    status = "activity('Poll').output.job.state"
    body = [
        activity("Pause", "Wait", {"waitTimeInSeconds": 3600}),
        activity("Poll", "WebActivity", {"url": "https://jobs.invalid/", "method": "GET"}, ["Pause"]),
    ]
    check = {"expression": expression(f"@equals({status}, 'Done')"), "ifFalseActivities": [FAIL]}
    trial = shop.clean(
        [
            activity(
                "Until", "Until", {"expression": expression(f"@not(equals({status}, 'Busy'))"), "activities": body}
            ),
            activity("Check", "IfCondition", check, ["Until"]),
        ]
    )
    assert (trial["mocked"], trial["unreached"]) == (["Poll"], ["Fail"])


def test_a_filter_keeps_nothing_if_anything_would_fail_the_run(shop):
    busy = {"items": expression("@pipeline().parameters.runs"), "condition": expression("@equals(item().is, 'Busy')")}
    check = {"expression": expression("@greater(activity('Busy').output.FilteredItemsCount, 0)")}
    activities = [
        activity("Busy", "Filter", busy),
        activity("Check", "IfCondition", {**check, "ifTrueActivities": [FAIL]}, ["Busy"]),
    ]
    assert shop.clean(activities, parameters={"runs": {"type": "Array"}})["unreached"] == ["Fail"]


def test_a_shape_is_followed_through_arrays_variables_and_return_values(shop):
    returned = [{"key": "n", "value": {"type": "Expression", "content": "@variables('rows')[0].howMany"}}]
    child = [
        activity("Ask", "WebActivity", {"url": "https://jobs.invalid/", "method": "GET"}),
        set_variable("Keep", "rows", "@array(activity('Ask').output.first)", ["Ask"]),
        activity(
            "Return",
            "SetVariable",
            {"variableName": "pipelineReturnValue", "value": returned, "setSystemVariable": True},
            ["Keep"],
        ),
    ]
    shop.pipeline("child", child, variables={"rows": {"type": "Array"}})
    compare = set_variable("Compare", "any", "@greater(activity('Call').output.pipelineReturnValue.n, 0)", ["Call"])
    assert shop.clean([shop.call("Call", "child"), compare], variables={"any": {"type": "Boolean"}})["mocked"] == [
        "child/Ask"
    ]


@pytest.mark.parametrize(
    "text",
    [
        "@formatDateTime(pipeline().parameters.p, 'yyyy')",
        "@split(pipeline().parameters.p, '#')[2]",
        "@string(add(json(pipeline().parameters.p).a.b[1], 1))",
        "@substring(pipeline().parameters.p, 10, 8)",
    ],
)
def test_a_parameter_suits_the_expressions_that_read_it(shop, text):
    declared = {"parameters": {"p": {"type": "String"}}, "variables": {"v": {"type": "String"}}}
    assert shop.clean([set_variable("Set", "v", text)], **declared)["madeUp"] == ["the parameter p"]
    assert shop.tried([set_variable("Set", "v", text)], "-p", "p=x", **declared)["blame"] == "factory"


def test_a_childs_placeholder_default_gives_way_and_a_log_takes_its_text(shop):
    sql = "INSERT INTO log (RunNo, StepNo) SELECT @{pipeline().parameters.run}, 'Step-5' SELECT 'ok' AS done"
    shop.pipeline("parent", [shop.call("Call", "main", run=expression("@pipeline().TriggerId"))])
    trial = shop.clean([shop.lookup("Log", sql)], parameters={"run": {"type": "String", "defaultValue": "tbd"}})
    assert trial["madeUp"] == ["the parameter run", "the table Sales/log"]


def test_global_parameters_and_library_variables_that_a_clone_lacks_are_made_up(shop):
    text = "@concat(pipeline().globalParameters.stage, pipeline().libraryVariables.lake)"
    trial = shop.clean([set_variable("Set", "v", text)], variables={"v": {"type": "String"}})
    assert trial["madeUp"] == ["the library variable lake", "the global parameter stage"]


def test_a_data_flow_gets_rows_that_pass_its_filter(shop):
    script = [
        "source(output(land as string, total as integer), allowSchemaDrift: true) ~> orders",
        "orders filter(land == 'NO' && total > 500) ~> large",
        "large sink(allowSchemaDrift: true) ~> out",
    ]
    ends = {
        "sources": [{"name": "orders", "dataset": shop.csv("in.csv")}],
        "sinks": [{"name": "out", "dataset": shop.table("large")}],
        "transformations": [{"name": "large"}],
    }
    shop.add("dataflow", "Flow", {"type": "MappingDataFlow", "typeProperties": {**ends, "scriptLines": script}})
    flow = {"dataflow": {"referenceName": "Flow", "type": "DataFlowReference"}}
    assert shop.clean([activity("Flow", "ExecuteDataFlow", flow)])["rowsWritten"] == 3


def test_microsoft_365_writes_json_lines_to_a_binary_dataset(shop):
    mail = shop.dataset("Mail", "Office365Table", shop.service("M365", "Office365"), {"tableName": "Message"})
    copy = shop.copy("Export", mail, shop.csv("mail.json", "Binary"))
    copy["typeProperties"]["source"] = {"type": "Office365Source", "outputColumns": [{"name": "subject"}]}
    shop.clean([copy], "--keep", shop.folder / "kept")
    [file] = (shop.folder / "kept").rglob("mail.json")
    assert file.read_text("utf-8-sig").split() == [f'{{"subject":"{row}"}}' for row in (1, 2, 3)]


def test_items_that_are_read_by_number_each_get_their_own_type(shop):
    row = "@activity('Ask').output.rows[0]"
    activities = [
        activity("Ask", "WebActivity", {"url": "https://logs.invalid/", "method": "GET"}),
        set_variable("Flag", "flag", f"{row}[0]", ["Ask"]),
        set_variable("Text", "text", f"{row}[1]", ["Ask"]),
    ]
    shop.clean(activities, variables={"flag": {"type": "Boolean"}, "text": {"type": "String"}})


@pytest.mark.parametrize(
    "on", ["@concat(pipeline().parameters.a, '-', pipeline().parameters.b)", "@{pipeline().parameters.a}-key"]
)
def test_a_switch_on_joined_values_takes_a_case(shop, on):
    cases = [{"value": "sql-key", "activities": [activity("Work", "Wait", {"waitTimeInSeconds": 1})]}]
    switch = activity("Kind", "Switch", {"on": expression(on), "cases": cases, "defaultActivities": [FAIL]})
    assert shop.clean([switch], parameters={"a": {"type": "String"}, "b": {"type": "String"}})["unreached"] == ["Fail"]


@pytest.mark.parametrize("names", [{"schema": '""', "table": '""'}, {"tableName": "[]"}])
def test_a_query_needs_no_table_name(shop, names):
    source = shop.dataset("Any", "AzureSqlTable", shop.sales, names)
    assert shop.clean([shop.copy("Export", source, shop.csv("out.csv"), "SELECT 1 AS a")])["rowsWritten"] == 1


def test_an_odbc_query_may_have_names_in_brackets(shop):
    source = shop.dataset("Access", "OdbcTable", shop.service("Driver", "Odbc"))
    reading = {"type": "OdbcSource", "query": "SELECT [unit price] FROM [order lines] WHERE [kind] = '[a]'"}
    settings = {"source": reading, "sink": {}}
    trial = shop.clean([activity("Export", "Copy", settings, inputs=[source], outputs=[shop.csv("out.csv")])])
    assert trial["rowsWritten"] == 3


def test_a_lookup_is_mocked_if_the_sql_that_it_builds_from_made_up_rows_fails(shop):
    building = shop.lookup("Build", "SELECT 'SELECT ' + formula + ' +' AS statement FROM etl.rules")
    query = expression("@activity('Build').output.firstRow.statement")
    trial = shop.clean([building, shop.copy("Export", shop.database, shop.csv("out.csv"), query, ["Build"])])
    assert (trial["mocked"], trial["rowsWritten"]) == (["Build"], 3)


def test_a_row_that_is_passed_on_as_text_has_what_is_read_from_it(shop):
    read = set_variable("Read", "v", "@string(json(pipeline().parameters.row).vault)")
    shop.pipeline("child", [read], parameters={"row": {"type": "String"}}, variables={"v": {"type": "String"}})
    calling = shop.call("Call", "child", row=expression("@string(activity('Get').output.firstRow)"))
    calling["dependsOn"] = [{"activity": "Get", "dependencyConditions": ["Succeeded"]}]
    assert shop.clean([shop.lookup("Get", "SELECT * FROM etl.settings"), calling])["mocked"] == []
