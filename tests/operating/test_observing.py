import json
import re
from datetime import timedelta

import httpx
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from api.app import handle
from api.protocol import Request
from shared.errors import HeadraceError
from shared.runs.callers import Caller
from tests.control.steps import execute, fails, ok, when
from tests.deployments import function_app, served
from tests.harness import eventually, not_on_windows
from tests.operating.test_alerts import run
from tests.triggers.test_hosts import call
from tests.triggers.test_windows import hourly, on


def samples(text):
    families = text_string_to_metric_families(text)
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


def test_metrics_come_from_the_state(world):
    def scrape():
        request = Request("GET", "/metrics", caller=Caller("prometheus", "viewer"))
        return samples(handle(world.engines[1].runtime, request).body.decode())

    world.lab.pipeline("weekly", [ok("a")])
    hourly(world, "up", "04T10")
    hourly(world, "down", "04T11", dependsOn=on("up"))
    world.fail_for("up11")
    world.publish()
    run(world, "weekly")
    world.tick()
    then, found = world.now.timestamp(), scrape()
    assert [found["headrace_runs", "p", status] for status in ("Succeeded", "Failed", "Cancelled")] == [1, 1, 0]
    assert (found["headrace_trigger_blocked", "down"], found["headrace_trigger_blocked", "up"]) == (1, 0)
    assert found["headrace_trigger_failed_windows", "up"] == 1
    assert all(name.startswith("headrace_") for name, *_ in found)

    world.now += timedelta(days=3)
    found = scrape()
    assert (found["headrace_runs", "weekly", "Succeeded"], found["headrace_runs", "p", "Failed"]) == (0, 0)
    assert found["headrace_last_success_timestamp_seconds", "weekly"] == then


def test_the_last_success_is_no_debug_run_and_is_not_dropped_by_failures(world, monkeypatch):
    def last_success():
        answer = handle(world.runtime, Request("GET", "/metrics", caller=Caller("prometheus", "viewer")))
        return samples(answer.body.decode())["headrace_last_success_timestamp_seconds", "p"]

    monkeypatch.setattr("monitor.metrics._MOST_OLDER", 2)
    world.fail_for("bad")
    world.publish()
    run(world, "p")
    then = world.now.timestamp()
    world.now += timedelta(hours=1)
    world.api.call("POST", "debugRuns", body={"pipeline": "p", "noWait": True})
    run(world, "p", a="bad")
    assert last_success() == then
    world.now += timedelta(days=3)
    assert last_success() == 0


def test_an_error_that_stops_serve_is_json_too(lab, monkeypatch):
    monkeypatch.setenv("HEADRACE_LOG_FORMAT", "json")
    line = json.loads(lab.spawn("serve", "--tls-key", "key.pem", "--port", "0").communicate()[1])
    assert (line["level"], line["message"]) == ("ERROR", "error: --tls-key needs --tls-cert.")


def test_the_function_app_is_down_while_its_ticks_fail(durable_lab, monkeypatch):
    def health():
        answer = httpx.get(f"{deployment.url}/healthz")
        return answer.status_code, answer.json()

    def broken(*_, **__):
        raise HeadraceError("The disk is full.")

    with function_app(durable_lab) as deployment:
        assert health() == (200, {"status": "up"})
        assert httpx.get(f"{deployment.url}/metrics").status_code == 401
        assert "headrace_last_tick_timestamp_seconds " in deployment.http.get("/metrics").text
        runtime = durable_lab.runtime
        earlier = json.dumps((runtime.clock() - timedelta(minutes=6)).isoformat()).encode()
        runtime.tables.put("meta", "triggers", {"ticked": earlier})
        with monkeypatch.context() as patch, pytest.raises(HeadraceError):
            patch.setattr("blueprints.triggers.tick", broken)
            call(durable_lab, "timer_tick", timer=None)
        assert health() == (503, {"status": "down"})
        call(durable_lab, "timer_tick", timer=None)
        assert health() == (200, {"status": "up"})


@not_on_windows
def test_serve_logs_json_sends_traces_and_notices_a_lost_state_store(lab, hook, monkeypatch):
    child = lab.pipeline("child", [when("check", "@true", [fails("bad", message='two\n"lines"')])])
    lab.pipeline("parent", [execute("call", child)])
    monkeypatch.setenv("HEADRACE_LOG_FORMAT", "json")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", hook.url)
    with served(lab, lab.factory) as deployment:
        run_id = deployment.http.post("/pipelines/parent/createRun").json()["runId"]
        eventually(lambda: any(f"{run_id} of pipeline parent ended" in line for line in lab.log))
        assert httpx.head(f"{deployment.url}/healthz").status_code == 200
        (lab.home / "state.sqlite").unlink()
        assert httpx.get(f"{deployment.url}/healthz").json() == {"status": "down"}

    lines = [json.loads(line) for line in lab.log]
    [ended] = [line for line in lines if line.get("runId") == run_id and line["status"] == "Failed"]
    assert (ended["level"], ended["pipeline"]) == ("ERROR", "parent") and re.match(r"\d{4}-.*\+00:00", ended["time"])
    assert "The health check failed. The state store is gone." in [line["message"] for line in lines]

    batches = [each for body in hook.bodies for each in ExportTraceServiceRequest.FromString(body).resource_spans]
    spans = {span.span_id: span for batch in batches for scope in batch.scope_spans for span in scope.spans}
    parents = {span.name: spans[span.parent_span_id].name if span.parent_span_id else None for span in spans.values()}
    assert parents == {"parent": None, "call": "parent", "child": "call", "check": "child", "bad": "check"}
    assert {span.trace_id.hex() for span in spans.values()} == {run_id.replace("-", "")}
    assert [span.status.message for span in spans.values() if span.name == "bad"] == ['two\n"lines"']
