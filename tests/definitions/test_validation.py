import pytest

from shared.definitions.loading import load_factory
from shared.definitions.validation import require_runnable, validate
from shared.errors import UsageError
from tests.definitions.writing import wait
from tests.harness import activity, cli, expression, reference

DECLARED = {
    "parameters": {"table": {"type": "string"}},
    "variables": {"text": {"type": "String"}, "count": {"type": "Integer"}},
}


def assign(value, name="set", after=(), variable="text"):
    return activity(name, "SetVariable", {"variableName": variable, "value": value}, after)


def each(*activities, name="each", after=()):
    return activity(name, "ForEach", {"items": [1], "activities": list(activities)}, after)


def branch(*activities):
    return activity("if", "IfCondition", {"expression": expression("@true"), "ifTrueActivities": list(activities)})


def call(name, **parameters):
    return activity(f"call {name}", "ExecutePipeline", {"pipeline": reference("Pipeline", name), **parameters})


def read(name):
    return f"@string(activity('{name}').output)"


def found(lab, activities, local=False, **rest):
    lab.pipeline("main", activities, **{**DECLARED, **rest})
    return validate(load_factory(lab.factory), local=local, only="main").pipelines[0]


def inspect(lab, service, location=None, **rest):
    location = {"type": "AzureBlobStorageLocation", "container": "c", **(location or {})}
    dataset = lab.dataset("file", "Binary", service, {"location": location}, **rest)
    return [activity("inspect", "GetMetadata", {"dataset": dataset, "fieldList": ["exists"]})]


@pytest.mark.parametrize(
    ("activities", "severity", "message"),
    [
        ([assign("@concat('a'")], "error", "Expected"),
        ([assign("@pipeline().parameters.tabel")], "error", "Did you mean 'table'?"),
        ([assign("@variables('cont')")], "error", "Did you mean 'count'?"),
        ([assign("@pipeline().globalParameters.env")], "error", "no global parameter 'env'"),
        ([assign("@variables('TEXT')")], "error", "cannot read the variable"),
        ([assign("x", variable="txt")], "error", "no variable 'txt'"),
        ([assign("many", variable="count")], "error", "whole number"),
        ([activity("add", "AppendVariable", {"variableName": "text", "value": 1})], "error", "not an Array"),
        ([assign("@item()")], "error", "only inside a ForEach"),
        ([activity("f", "Filter", {"items": "@item()", "condition": "@item()"})], "error", "only inside a ForEach"),
        ([assign(read("absent"))], "error", "no activity 'absent'"),
        ([wait(), assign(read("wait"))], "error", "not an ancestor"),
        ([each(assign(read("each")))], "error", "not an ancestor"),
        ([wait("a", ["b"]), wait("b", ["a"])], "error", "cycle"),
        ([wait("first"), wait("b", ["frist"])], "error", "Did you mean 'first'?"),
        ([wait("a"), each(wait("b", ["a"]))], "error", "another container"),
        ([wait("a"), each(wait("A"))], "error", "more than one activity"),
        ([wait("a"), wait("b", {"a": "Done"})], "error", "'Done' is not supported"),
        ([activity("a", "Wiat")], "error", "Did you mean 'Wait'?"),
        ([activity("a", "DataLakeAnalyticsU-SQL")], "error", "retired"),
        ([activity("a", "Wait", {"waitTimeInSeconds": 1, "jitter": 1})], "warning", "jitter"),
        ([wait(policy={"timeout": "soon"})], "error", "time span"),
        ([activity("a", "Switch")], "error", "required"),
        ([activity("a", "ForEach", {"items": [], "activities": {"a": 1}})], "error", "array of activities"),
        ([call("mian")], "error", "Did you mean 'main'?"),
        ([assign("@pipeline().RunNumber")], "warning", "no property 'RunNumber'"),
        ([wait(state="Inactive"), assign(read("wait"), after=["wait"])], "warning", "inactive"),
        ([each(wait()), assign(read("wait"), after=["each"])], "warning", "inside a ForEach"),
        ([wait(userProperties=[{"name": "a", "value": "@item()"}])], "warning", "ForEach"),
        ([each(each(wait(), name="inner"))], "note", "ADF does not allow ForEach inside ForEach"),
        ([wait(str(n)) for n in range(121)], "note", "ADF allows 120"),
        ([call("main")], "note", "call itself"),
        (
            [activity("w", "Wait", {"waitTimeInSeconds": {**expression("@pipeline().RunId"), "stray": 1}})],
            "error",
            "expected a number, got an object",
        ),
    ],
)
def test_one_fault_gives_one_problem(lab, activities, severity, message):
    report = found(lab, activities)
    [problem] = report.problems
    assert (problem.severity, report.runnable) == (severity, severity != "error")
    assert message in problem.message


@pytest.mark.parametrize(
    "activities",
    [
        [],
        [assign("@pipeline().parameters.TABLE"), assign("@pipeline().parameters?.absent", "other")],
        [wait("a"), wait("b", ["A"]), each(branch(assign(read("a"))), after=["b"])],
        [branch(wait()), assign(read("wait"), after=["if"])],
        [activity("u", "Until", {"expression": "@empty(activity('wait').output)", "activities": [wait()]})],
        [activity("f", "Filter", {"items": [1], "condition": "@equals(item(), 1)"})],
        [activity("off", "Unknown", {"a": "@nonsense("}, state="Inactive", inputs=[reference("Dataset", "absent")])],
        [{**each(activity("a", "Unknown")), "state": "Inactive"}],
        [wait(description="@not an expression")],
        [wait(str(n), [str(n - 1)] if n else []) for n in range(120)],
    ],
)
def test_what_adf_accepts_gives_no_problem(lab, activities):
    assert found(lab, activities).problems == []


def test_declared_types_are_checked(lab):
    parameters = {"a": {"type": "strng"}, "b": {"type": "int", "defaultValue": "x"}, "c": {"type": "Bool"}}
    report = found(lab, [], parameters=parameters, variables={"d": {"type": "Array", "defaultValue": 1}})
    assert [(problem.severity, problem.property) for problem in report.problems] == [
        ("error", "parameters.a.type"),
        ("warning", "parameters.b.defaultValue"),
        ("error", "variables.d.defaultValue"),
    ]


def test_a_withheld_secret_needs_an_override_and_blocks_nothing(lab):
    service = lab.service("blob", "AzureBlobStorage", {"connectionString": "AccountName=a", "encryptedCredential": "e"})
    report = found(lab, inspect(lab, service))
    assert report.runnable
    assert [(each.file, "override" in each.message) for each in report.problems] == [("linkedService/blob.json", True)]


def test_a_stand_in_makes_a_services_settings_irrelevant(lab):
    secret = {"type": "AzureKeyVaultSecret", "store": reference("LinkedService", "absent"), "secretName": "s"}
    service = lab.service("blob", "AzureBlobStorage", {"connectionString": secret, "unheardOf": 1})
    assert len(found(lab, inspect(lab, service)).problems) == 2
    assert found(lab, inspect(lab, service), local=True).problems == []


@pytest.mark.parametrize(
    ("kind", "dataset_kind", "name"),
    [("MongoDbV2", "MongoDbV2Collection", "collection"), ("AzureTableStorage", "AzureTable", "tableName")],
)
def test_documents_on_a_stand_in_need_no_vault(lab, kind, dataset_kind, name):
    secret = {"type": "AzureKeyVaultSecret", "store": reference("LinkedService", "absent"), "secretName": "s"}
    service = lab.service("documents", kind, {"connectionString": secret, "encryptedCredential": "e"})
    lab.file("documents/people.jsonl", '{"PartitionKey": "p", "RowKey": "r"}\n')
    look = activity("look", "Lookup", {"dataset": lab.dataset("people", dataset_kind, service, {name: "people"})})
    assert any("or run with --local" in each.message for each in found(lab, [look]).problems)
    assert found(lab, [look], local=True).problems == []
    assert lab.start("main").output("look")["firstRow"]["RowKey"] == "r"


@pytest.mark.parametrize(("kind", "hinted"), [("DelimtedTxt", True), ("CassandraTable", False)])
def test_a_hint_corrects_a_spelling_and_names_no_other_product(lab, kind, hinted):
    dataset = lab.dataset("data", kind, lab.service("blob", "AzureBlobStorage"), {})
    [problem] = found(lab, [activity("look", "Lookup", {"dataset": dataset})], local=False).problems
    assert ("Did you mean" in problem.message) == hinted


@pytest.mark.parametrize(("kind", "refused"), [("MySql", True), ("Oracle", True), ("AzureSqlDatabase", False)])
def test_an_identity_is_refused_where_the_database_cannot_use_one(lab, kind, refused):
    service = lab.service("db", kind, {"server": "s", "servicePrincipalId": "id"})
    report = found(lab, [activity("sql", "Script", {"scripts": [{"text": "SELECT 1"}]}, linkedServiceName=service)])
    assert ["user name and a password" in each.message for each in report.problems] == [True] * refused


def test_a_copy_log_needs_a_whole_reference(lab):
    source = inspect(lab, lab.service("lake", "AzureBlobStorage"))[0]["typeProperties"]["dataset"]
    log = {"enableCopyActivityLog": True, "logLocationSettings": {"linkedServiceName": {"name": "lake"}}}
    copy = activity("copy", "Copy", {"source": {}, "sink": {}, "logSettings": log}, inputs=[source], outputs=[source])
    places = [each.property for each in found(lab, [copy], local=True).problems]
    assert "typeProperties.logSettings.logLocationSettings.linkedServiceName.referenceName" in places


def test_a_password_is_not_shown_with_its_expression(lab):
    service = lab.service("blob", "AzureBlobStorage", {"connectionString": "AccountKey=hunter2;@{linkedService().x}"})
    [problem] = found(lab, inspect(lab, service)).problems
    assert "no parameter 'x'" in problem.message
    assert "hunter2" not in problem.render()


def test_a_path_cannot_lose_a_part_to_a_missing_parameter(lab):
    service = lab.service("blob", "AzureBlobStorage")
    activities = inspect(lab, service, {"folderPath": "@dataset().folder"}, parameters={"folder": {}, "spare": {}})
    assert [problem.severity for problem in found(lab, activities, local=True).problems] == ["error", "warning"]


def test_a_run_is_refused_for_what_it_reaches_unless_that_is_mocked(lab):
    lab.pipeline("unrelated", [activity("a", "Unknown")])
    lab.pipeline("grandchild", [activity("odd", "Exotic", linkedServiceName=reference("LinkedService", "absent"))])
    lab.pipeline("child", [call("grandchild")])
    lab.pipeline("main", [call("child")])
    factory = load_factory(lab.factory)
    with pytest.raises(UsageError, match=r"(?s)grandchild.json: activity 'odd'.*'absent'.*'Exotic'") as raised:
        require_runnable(factory, "main")
    assert "Unknown" not in str(raised.value)
    assert not any(each.runnable for each in validate(factory).pipelines)
    require_runnable(factory, "main", mocked=["Odd"])
    require_runnable(factory, "main", mocked=["call child"])


def test_triggers_and_unused_files_are_reported_apart(lab):
    lab.pipeline("main", [wait()])
    lab.service("spare", "Exotic")
    starts = [{"pipelineReference": reference("Pipeline", "mian")}]
    recurrence = {"frequency": "Day", "interval": 1, "startTime": "2024-01-01T00:00:00Z"}
    lab.add(
        "trigger", "t", {"type": "ScheduleTrigger", "pipelines": starts, "typeProperties": {"recurrence": recurrence}}
    )
    output = cli("validate", lab.factory, "--json")
    assert output.code == 0
    assert output.json["pipelines"] == [{"name": "main", "runnable": True, "problems": []}]
    assert [problem["file"] for problem in output.json["problems"]] == ["linkedService/spare.json", "trigger/t.json"]


def test_the_command_says_where_what_and_what_next(lab):
    lab.pipeline("Load", [assign(expression("@pipeline().parameters.tabel"))], **DECLARED)
    lab.pipeline("Fine", [wait()])
    output = cli("validate", lab.factory)
    assert output.code == 1
    assert (
        "error: pipeline/Load.json: activity 'set': typeProperties.value\n"
        "  @pipeline().parameters.tabel\n"
        "                         ^^^^^\n"
        "Pipeline 'Load' has no parameter 'tabel'. Did you mean 'table'?\n"
    ) in output.out
    assert "1 of 2 pipelines can run" in output.out
    assert cli("validate", lab.factory, "Fine").code == 0
    assert cli("validate", lab.factory, "Absent").code == 2
