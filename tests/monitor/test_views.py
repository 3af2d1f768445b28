"""The page's routes, on both hosts."""

import calendar
import json

import httpx
import pytest

from api import monitor
from headrace.client import Api
from headrace.engine import open_engine
from shared.definitions.settings import read
from shared.definitions.triggers import ScheduleRules
from shared.errors import UsageError
from shared.runs.environment import Environment
from tests.copy.builders import copy, csv
from tests.harness import activity, eventually, expression, reference
from tests.monitor.factory import PASSWORD, build, call, each, fail, note, wait
from triggers.describing import schedule_of


def get(lab, *path, **query):
    with open_engine(Environment.read(lab.home)) as engine:
        return Api.of(engine).call("GET", "views", *path, **query)


def test_files_are_anonymous_and_data_is_not(deployment):
    with httpx.Client(base_url=deployment.url) as stranger:
        page = stranger.get("/")
        assert "default-src 'none'" in page.headers["content-security-policy"]
        assert stranger.get("/monitor/app.js").headers["content-type"].startswith("text/javascript")
        assert stranger.get("/monitor/..%2Foutline.py").status_code == 404
        for path in ("/views/runs", "/views/factory", "/assistant/choices", "/watermarks"):
            assert (stranger.get(path).status_code, deployment.http.get(path).status_code) == (401, 200)
    for query in ("status=Odd", "after=yesterday", "hours=-1", "hours=1e99", "token=é"):
        assert deployment.http.get(f"/views/runs?{query}").status_code == 400


def test_a_run_keeps_its_own_graph_and_shows_no_credentials(deployment):
    lab, http = deployment.lab, deployment.http
    secret = {"key": {"type": "securestring", "defaultValue": PASSWORD}}
    web = activity("Call", "WebActivity", {"url": "http://127.0.0.1:1", "method": "GET"}, state="Inactive")
    web["typeProperties"]["authentication"] = {"type": "Basic", "username": "me", "password": PASSWORD}
    lab.pipeline("main", [web, each("Loop", "@range(0, 3)", [wait("Inner")])], parameters=secret)
    deployment.deploy()
    assert PASSWORD not in http.get("/views/pipelines/main").text
    run_id = http.post("/pipelines/main/createRun").json()["runId"]
    eventually(lambda: http.get(f"/pipelineruns/{run_id}").json()["runEnd"])
    lab.pipeline("main", [wait("Other")])
    deployment.deploy()
    level = http.get(f"/views/runs/{run_id}").json()["level"]
    assert [node["name"] for node in level["body"]["nodes"]] == ["Call", "Loop"]
    inside = http.get(f"/views/runs/{run_id}", params={"in": level["states"]["loop"]["line"]["order"]}).json()["level"]
    assert inside["states"]["inner"]["statuses"] == {"Succeeded": 3}
    source = http.get(f"/views/runs/{run_id}/source").text
    assert "Basic" in source and PASSWORD not in source


def test_the_assistant_publishes_without_replacing(deployment):
    build(deployment.lab)
    deployment.deploy()
    plan = {"name": "Mine", "source": {"dataset": "raw", "parameters": {"table": "orders"}}}
    plan["sink"] = {"linkedService": "lake", "location": "out"}
    assert [deployment.http.post("/assistant/publish", json=plan).status_code for _ in range(2)] == [200, 400]
    assert deployment.http.get("/views/pipelines/Mine").json()["runnable"]
    faulty = deployment.http.get("/datasets/raw").json()
    faulty["properties"]["parameters"] = {}
    deployment.http.put("/datasets/faulty", json={"properties": faulty["properties"]})
    refused = deployment.http.post("/assistant/publish", json=plan | {"name": "Bad", "source": {"dataset": "faulty"}})
    assert "Nothing was published" in refused.text
    assert deployment.http.get("/pipelines/Bad").status_code == 404


def test_a_large_output_is_cut_and_can_be_had_whole(lab):
    big = note("Big", expression("@string(range(0, 50000))"))
    run = lab.run([big], variables={"note": {"type": "String"}})
    assert len(json.dumps(get(lab, "runs", run["runId"]))) < 3000
    path = ("runs", run["runId"], "activities", run.last("Big")["order"])
    output = get(lab, *path)["output"]
    assert len(output["text"]) == 100_000 < output["size"]
    assert get(lab, *path, whole="true")["output"] == run.output("Big")
    with pytest.raises(UsageError, match="no such activity run"):
        get(lab, "runs", run["runId"], "activities", "0")


def test_a_loop_that_fails_by_itself_is_the_cause(lab):
    body = [fail("Inner", "handled"), wait("Catch", after={"Inner": "Failed"})]
    run = lab.run([activity("Loop", "Until", {"expression": expression("@div(1, 0)"), "activities": body})])
    cause = get(lab, "runs", run["runId"])["cause"]
    assert [link["line"]["name"] for link in cause["path"]] == ["Loop"]


def test_only_the_last_attempt_counts(lab):
    call = copy(csv(lab, "in/absent.csv"), csv(lab, "out/a.csv"), name="Call")
    call["policy"] = {"retry": 1, "retryIntervalInSeconds": 0}
    view = get(lab, "runs", lab.run([call, wait("Catch", after={"Call": "Failed"})])["runId"])
    assert view["level"]["states"]["call"]["statuses"] == {"Failed": 1}
    assert (view["contents"]["failed"], view["retriedAttempts"]) == (1, 1)


def test_a_search_that_stops_early_can_be_continued(lab, monkeypatch):
    monkeypatch.setattr(monitor, "_MOST_SEARCHED", 2)
    wanted = lab.run([fail("No", "no")])["runId"]
    lab.pipeline("other", [fail("No", "no")])
    for _ in range(2):
        lab.start("other")
    first = get(lab, "runs", pipeline="main", status="Failed")
    second = get(lab, "runs", pipeline="main", status="Failed", token=first["continuationToken"])
    assert (first["value"], [run["runId"] for run in second["value"]]) == ([], [wanted])


def test_the_list_has_top_level_runs_with_their_causes_and_finds_any_by_id(lab):
    lab.pipeline("child", [each("Loop", "@range(0, 2)", [fail("Deep", "the disk is full")])])
    run = lab.run([call("Call", "child")])
    [listed] = get(lab, "runs")["value"]
    assert (listed["runId"], listed["cause"]) == (run["runId"], "Deep: the disk is full")
    child = run.last("Call")["output"]["pipelineRunId"]
    assert len(get(lab, "runs", children="true")["value"]) == 2
    for given in (child, child[:8].upper()):
        assert [each["runId"] for each in get(lab, "runs", id=given)["value"]] == [child]


def test_secrets_stay_out_of_items_and_datasets(lab):
    build(lab)
    parameters = {"key": {"type": "securestring", "defaultValue": PASSWORD}}
    parameters["logins"] = {"type": "array", "defaultValue": [{"user": "me", "password": PASSWORD}]}
    ends = (reference("Dataset", name, table=expression("@item()")) for name in ("raw", "bronze"))
    loops = [
        each("Secure", "@createArray(pipeline().parameters.key)", [copy(*ends, name="Copy")]),
        each("Logins", "@pipeline().parameters.logins", [wait("Inner")]),
    ]
    run = lab.run(loops, parameters=parameters)
    assert run.last("Copy")["item"] == "**********" and '"me"' in run.last("Inner")["item"]
    assert run.last("Copy")["datasets"][0]["name"] == "raw"
    assert PASSWORD not in json.dumps([run.last("Copy"), run.last("Inner")])


@pytest.mark.parametrize(
    ("frequency", "schedule", "text"),
    [
        ("Minute", {}, "Every minute"),
        ("Hour", {"minutes": [0, 30]}, "Every hour at :00, :30"),
        ("6 Hour", {}, "Every 6 hours from 2024-01-01 06:15"),
        ("Week", {"weekDays": list(calendar.day_name[:5])}, "Every week on Monday to Friday at 06:15"),
        ("Day", {"minutes": [5]}, "Every day at :05 of each hour"),
        ("Week", {"weekDays": ["Monday"], "hours": [9, 17]}, "Every week on Monday at 09:15, 17:15"),
        (
            "Month",
            {"monthlyOccurrences": [{"day": "Friday", "occurrence": -1}]},
            "Every month on the last Friday at 06:15",
        ),
    ],
)
def test_a_schedule_is_put_in_words(frequency, schedule, text):
    interval, _, frequency = frequency.rpartition(" ")
    recurrence = {"frequency": frequency, "startTime": "2024-01-01T06:15:00Z", "schedule": schedule}
    recurrence["interval"] = int(interval or 1)
    assert schedule_of(read(ScheduleRules, {"recurrence": recurrence})) == text


def test_a_rerun_is_planned_from_the_newest_run_of_its_series(lab):
    lab.file("lake/in/other.csv", "id\n1\n")
    load = activity("Load", "Wait", {"waitTimeInSeconds": expression("@int(item())")})
    steps = [
        each("Each", "@createArray('0', 'late')", [load]),
        copy(csv(lab, "in/other.csv"), csv(lab, "out/b.csv"), name="Anyway", after={"Each": "Completed"}),
        each("Next", "@range(0, 1)", [wait("Inner")], ["Each"]),
        fail("Alarm", "it failed", {"Each": "Failed"}),
    ]
    run_id = lab.run(steps)["runId"]
    plan = get(lab, "runs", run_id, "rerun", fromFailure="true")
    assert (plan["starts"], plan["items"]) == (["Load"], {"Load": ["late"]})
    assert (plan["following"], plan["mayBeReused"]) == (["Anyway", "Next"], ["Anyway"])
    lab.pipeline("main", [wait("Each"), *steps[1:]])
    assert lab.cli("rerun", run_id, "--from-failure", "--factory", lab.factory).code == 0
    plan = get(lab, "runs", run_id, "rerun", fromFailure="true")
    assert (plan["starts"], plan["following"]) == ([], [])
