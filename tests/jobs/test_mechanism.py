"""What every remote job does, whatever its service."""

import pytest

from activities.jobs import remote
from tests.harness import activity, eventually
from tests.jobs import services
from tests.web.servers import HANG_UP, Answer


@pytest.fixture(params=services.PLAIN + services.WITH_STORAGE, ids=lambda make: make.__name__)
def service(request, server):
    storage = [request.getfixturevalue("azurite")] if request.param in services.WITH_STORAGE else []
    return lambda lab: request.param(lab, server, *storage)


def test_a_job_is_submitted_once_though_every_task_is_delivered_twice(durable_lab, server, service):
    protocol = service(durable_lab)
    protocol.serve(server, protocol.running, protocol.running, protocol.succeeded)
    durable_lab.backend.deliveries = 2
    durable_lab.run([protocol.activity]).output("job")
    assert [len(server.to(route)) for route in (protocol.submit, protocol.poll, protocol.cancel)] == [1, 3, 0]


def test_a_failed_job_gives_its_reason(lab, server, service):
    protocol = service(lab)
    protocol.serve(server, protocol.failed)
    message = lab.run([protocol.activity]).error("job")
    assert "out of memory" in message or "exit code 137" in message
    assert not server.to(protocol.cancel)


def test_cancelling_the_run_cancels_the_job(durable_lab, server, service):
    protocol = service(durable_lab)
    protocol.serve(server, protocol.running)
    durable_lab.pipeline("main", [protocol.activity])
    run_id = durable_lab.launch("main")
    eventually(lambda: server.to(protocol.poll))
    durable_lab.cancel(run_id)
    assert durable_lab.finished(run_id).statuses == {"job": "Cancelled"}
    assert len(server.to(protocol.cancel)) == 1


def test_a_timeout_cancels_the_job(any_lab, server):
    protocol = services.databricks(any_lab, server)
    protocol.serve(server, protocol.running)
    server.on(protocol.cancel, Answer(503), {})
    run = any_lab.run([{**protocol.activity, "policy": {"timeout": "00:00:01"}}])
    assert run.statuses == {"job": "TimedOut"}
    assert [seen.json for seen in server.to(protocol.cancel)] == [{"run_id": 5}] * 2


def test_a_job_submitted_while_its_run_is_cancelled_is_cancelled_too(durable_lab, server):
    protocol = services.fabric_notebook(durable_lab, server)
    protocol.serve(server, protocol.running)
    started = []
    server.on(protocol.submit, lambda seen: durable_lab.cancel(eventually(lambda: started)[0]) or protocol.accepted)
    durable_lab.pipeline("main", [protocol.activity])
    started.append(durable_lab.launch("main"))
    assert durable_lab.finished(started[0])["status"] == "Cancelled"
    assert eventually(lambda: server.to(protocol.cancel))


def test_throttling_and_outages_are_waited_out(any_lab, server):
    protocol = services.fabric_notebook(any_lab, server)
    protocol.serve(server, Answer(502), HANG_UP, protocol.succeeded)
    server.on(protocol.submit, Answer(429, "", {"Retry-After": "0"}), protocol.accepted)
    assert any_lab.run([protocol.activity]).output("job")["result"]["exitValue"] == "42"


@pytest.mark.parametrize(
    ("make", "refusal"),
    [
        (services.databricks, {"error_code": "BAD_REQUEST", "message": "There is no worker environment with id w-1"}),
        (services.fabric_notebook, {"errorCode": "CapacityLimitExceeded", "message": "", "isRetriable": True}),
    ],
    ids=["databricks", "fabric"],
)
def test_a_refusal_that_asks_for_another_try_is_waited_out(lab, server, make, refusal):
    protocol, busy = make(lab, server), Answer(400, refusal, {"Retry-After": "0"})
    protocol.serve(server, busy, protocol.succeeded)
    server.on(protocol.submit, busy, protocol.accepted)
    lab.run([protocol.activity]).output("job")
    assert not server.to(protocol.cancel)


def test_fabric_says_when_to_poll_again(lab, server, monkeypatch):
    waits, later = [], remote._State.later
    monkeypatch.setattr(remote._State, "later", lambda state, seconds: waits.append(seconds) or later(state, 0))
    protocol = services.fabric_notebook(lab, server)
    protocol.serve(server, Answer(200, protocol.running, {"Retry-After": "60"}), protocol.succeeded)
    lab.run([protocol.activity]).output("job")
    assert waits[-1] == 60


def test_a_job_that_cannot_be_watched_is_cancelled(lab, server):
    protocol = services.databricks(lab, server)
    protocol.serve(server, Answer(403, {"message": "token expired"}))
    assert "token expired" in lab.run([protocol.activity]).error("job")
    assert server.to(protocol.cancel)


def test_a_lost_answer_is_sent_again_with_the_same_token_but_a_retry_gets_a_new_one(lab, server):
    protocol = services.databricks(lab, server)
    protocol.serve(server, protocol.failed, protocol.succeeded)
    server.on(protocol.submit, HANG_UP, protocol.accepted)
    lab.run([{**protocol.activity, "policy": {"retry": 1, "retryIntervalInSeconds": 0}}]).output("job")
    first, again, retried = (seen.json["idempotency_token"] for seen in server.to(protocol.submit))
    assert first == again != retried


def test_without_a_token_a_lost_job_is_looked_up(lab, server):
    protocol = services.synapse_spark(lab, server)
    protocol.serve(server, protocol.succeeded)
    server.on(protocol.submit, HANG_UP)

    def listing(seen):
        others = [{"id": number, "name": "other"} for number in range(100, 125)]
        batches = [*others, {"id": 9, "name": server.to(protocol.submit)[0].json["name"]}]
        return {"sessions": batches[int(seen.query["from"]) :][: int(seen.query["size"])]}

    server.on(protocol.submit.replace("POST", "GET"), listing)
    assert lab.run([protocol.activity]).output("job")["jobId"] == 9
    assert len(server.to(protocol.submit)) == 1


def test_a_worker_killed_while_submitting_finds_its_job_on_resuming(lab, server):
    protocol = services.synapse_notebook(lab, server)
    protocol.serve(server, protocol.succeeded)
    server.on(protocol.submit, lambda seen: lab.process.kill() or HANG_UP)
    lab.pipeline("main", [protocol.activity])
    run_id = lab.launch("main")
    lab.process.wait()
    assert lab.cli("resume", run_id).code == 0
    assert len(server.to(protocol.submit)) == 1


def test_a_job_that_may_have_started_is_never_submitted_again(lab, server, monkeypatch):
    monkeypatch.setattr(remote, "MAX_SEARCHES", 1)
    protocol = services.fabric_notebook(lab, server)
    server.on(protocol.submit, Answer(504))
    message = lab.run([protocol.activity]).error("job")
    assert "may have started" in message
    assert "504" in message
    assert len(server.seen) == 1


def test_a_wrong_server_gets_a_clear_error(lab, server):
    protocol = services.databricks(lab, server)
    server.on(protocol.submit, {"page": "sign in"})
    assert "did not answer with a JSON object with run_id" in lab.run([protocol.activity]).error("job")


def test_a_notebook_without_a_workspace_says_what_to_add(lab):
    run = lab.run([activity("job", "TridentNotebook", {"notebookId": "n", "workspaceId": "w"})])
    assert "linked service 'Workspace' of type Fabric" in run.error("job")


@pytest.mark.parametrize(
    ("kind", "advice"),
    [
        ("DataLakeAnalyticsU-SQL", "Synapse or Fabric Spark"),
        ("AzureMLBatchExecution", "AzureMLExecutePipeline"),
        ("DatabricksJob", "needs a linked service of type AzureDatabricks"),
    ],
)
def test_validate_explains_what_cannot_run(lab, kind, advice):
    lab.pipeline("main", [activity("job", kind, {"jobId": "1"})])
    [problem] = lab.problems()
    assert advice in problem
