import pytest

from shared.definitions.loading import load_factory
from shared.definitions.loading.slices import Slices
from shared.errors import UsageError
from shared.expressions import ValueScope, resolve
from tests.definitions.writing import pipeline, write

HOURLY = {"frequency": "Hour", "interval": 1}


def dataset(name, availability=HOURLY):
    partitions = [{"name": "Day", "value": {"type": "DateTime", "date": "SliceStart", "format": "yyyyMMdd"}}]
    blob = {"folderPath": f"{name}/{{Day}}", "fileName": "rows.txt", "partitionedBy": partitions}
    properties = {"type": "AzureBlob", "linkedServiceName": "Storage", "typeProperties": blob, "external": True}
    return {"name": name, "properties": {**properties, "availability": availability}}


def copy(name, inputs, output):
    return {
        "name": name,
        "type": "Copy",
        "inputs": [{"name": each} for each in inputs],
        "outputs": [{"name": output}],
        "typeProperties": {"source": {"type": "BlobSource"}, "sink": {"type": "BlobSink"}, "executionLocation": "UK"},
        "Policy": {"concurrency": 1, "executionPriorityOrder": "OldestFirst", "retry": 0, "timeout": "01:00:00"},
        "scheduler": HOURLY,
    }


@pytest.fixture
def project(tmp_path):
    activities = copy("second", ["middle", "unread"], "last"), copy("first", ["first"], "middle")
    files = {f"{name}.json": dataset(name) for name in ("first", "middle", "last", "unread")}
    files["p.json"] = pipeline("p", *activities, start="2017-01-01T00:00:00Z", end="2017-01-02T00:00:00Z")
    storage = {"type": "AzureStorage", "hubName": "hub", "typeProperties": {"connectionString": "unused"}}
    return write(tmp_path / "v1", {**files, "s.json": {"name": "Storage", "properties": storage}})


def test_a_pipeline_runs_one_slice_in_the_order_of_its_datasets(lab, project):
    lab.file("Storage/first/20170102/rows.txt", "a,1\n")
    window = ("-p", "windowStart=2017-01-02T23:00:00Z", "-p", "windowEnd=2017-01-03T00:00:00Z")
    output = lab.cli("run", project, "p", *window, "--json")
    assert output.code == 0, output
    assert [record["activityName"] for record in output.json["activityRuns"]] == ["first", "second"]
    assert (lab.local / "Storage/last/20170102/rows.txt").read_text() == "a,1\n"
    assert "once its triggers are started" in lab.cli("validate", project).out


def test_several_slices_are_not_copied_over_each_other(project):
    write(project, {"first.json": dataset("first", {"frequency": "Minute", "interval": 15})})
    assert "several slices" in load_factory(project).get("pipeline", "p").broken


def test_text_format_becomes_an_expression():
    text = r"$$Text.Format('at >= \'{0:yyyy-MM-dd HH:mm}\' {{{1}}}', Date.AddDays(WindowStart, -1), Date.Day(SliceEnd))"
    window = {"windowStart": "2017-03-01T08:00:00Z", "windowEnd": "2017-03-02T08:00:00Z"}
    rewritten = Slices("pipeline().parameters").rewrite(text)
    assert resolve(rewritten, ValueScope(parameters=window)) == "at >= '2017-02-28 08:00' {2}"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Date.AddQuarters(SliceStart, -1)", "2015-11-10T08:00:00.0000000Z"),
        ("Date.DaysInMonth(SliceStart)", 29),
        ("Date.EndOfDay(SliceStart)", "2016-02-10T23:59:59.9999999Z"),
        ("Date.EndOfMonth(SliceStart)", "2016-02-29T23:59:59.9999999Z"),
        ("Date.AddDays(SliceStart, - Date.DayOfWeek(SliceStart))", "2016-02-07T08:00:00.0000000Z"),
        ("DateTime.Ticks(DateTime.From('0001-01-02T00:00:00Z'))", 864_000_000_000),
    ],
)
def test_functions(text, expected):
    rewritten = Slices("pipeline().parameters").rewrite(f"$${text}")
    assert resolve(rewritten, ValueScope(parameters={"windowStart": "2016-02-10T08:00:00Z"})) == expected


@pytest.mark.parametrize("text", ["$$Date.EndOfYear(SliceStart)", "$$Text.Format('{1}', SliceStart)", "$$Text.Format("])
def test_an_expression_with_no_equal_is_refused(text):
    with pytest.raises(UsageError, match="not supported"):
        Slices("dataset()").rewrite(text)


def test_a_project_keeps_its_datasets_in_tables_and_names_services_by_text(lab):
    source, target = dataset("first"), dataset("last")
    source["properties"]["policy"] = {"executionPriorityOrder": "OldestFirst"}
    for each in (source, target):
        each["properties"]["structure"] = [{"name": "n", "type": "Int"}]
    hive = {"name": "hive", "type": "HDInsightHive", "linkedServiceName": "Cluster", "outputs": [{"name": "last"}]}
    hive["typeProperties"] = {"scriptPath": "scripts/a.hql", "scriptLinkedService": "Storage"}
    cluster = {"clusterUri": "https://127.0.0.1:9", "userName": "u", "password": "p", "linkedServiceName": "Storage"}
    services = {"Storage": ("AzureStorage", {"connectionString": "unused"}), "Cluster": ("HDInsight", cluster)}
    files = {
        "Tables/first.json": source,
        "Tables/last.json": target,
        "Pipelines/p.json": pipeline("p", copy("copy", ["first"], "last"), start="2017-01-01T00:00:00Z"),
        "Pipelines/h.json": pipeline("h", hive),
    }
    for name, (kind, settings) in services.items():
        files[f"LinkedServices/{name}.json"] = {"name": name, "properties": {"type": kind, "typeProperties": settings}}
    lab.factory = write(lab.folder / "v1", files)
    checked = lab.cli("validate", lab.factory)
    assert checked.code == 0 and "error" not in checked.out, checked.out
    lab.file("Storage/first/20170102/rows.txt", "7\n")
    lab.start("p", {"windowStart": "2017-01-02T00:00:00Z", "windowEnd": "2017-01-02T01:00:00Z"}).output("copy")
    assert (lab.local / "Storage/last/20170102/rows.txt").read_text() == "7\n"
    assert load_factory(lab.factory).get("dataset", "last").properties["structure"] == [{"name": "n", "type": "Int32"}]
