import json
import os
import zipfile
from datetime import UTC, datetime, timedelta

import pytest
from aiosmtpd.smtp import AuthResult

from monitor.alerts.rules import Rule
from monitor.alerts.watching import watch
from tests.control.steps import execute, fails, ok, size_of, wait
from tests.deployments import served
from tests.harness import activity, cli, eventually, expression
from tests.operating.receivers import mail_server
from tests.triggers.test_hosts import call
from tests.triggers.test_windows import hourly, on

HOURLY = {"recurrence": {"frequency": "Hour", "interval": 1, "startTime": "2027-01-01T00:00:00Z"}}


@pytest.fixture
def alerts(hook, monkeypatch):
    """Sets rules for the hosts of a world, and returns a function that lets time pass and gives the new alerts."""

    def set_rules(world, *rules):
        monkeypatch.setenv("HEADRACE_ALERTS", json.dumps([{"webhook": hook.url, **rule} for rule in rules or [{}]]))
        for engine in world.engines:
            engine.runtime.has_alerts, engine.runtime.callback_url = True, lambda: "https://headrace.example"

        def look(**passed):
            known = len(hook.alerts)
            for step, engine in zip((passed, {"seconds": 6}), world.engines, strict=True):
                world.now += timedelta(**step)
                watch(engine.runtime)
            return hook.alerts[known:]

        return look

    return set_rules


def start(world, pipeline, **arguments):
    return world.api.call("POST", "pipelines", pipeline, "createRun", body=arguments)["runId"]


def run(world, *pipelines, **arguments):
    ids = [start(world, pipeline, **arguments) for pipeline in pipelines]
    world.settle()
    return ids


def summaries(found):
    return sorted(alert["summary"] for alert in found)


def test_a_failure_is_told_once_with_its_root_cause_a_link_and_no_secret(world, alerts, hook):
    lab = world.lab
    message = expression("@concat('refused ', pipeline().parameters.s)")
    secure = {"s": {"type": "SecureString"}}
    child = lab.pipeline("child", [fails("inner", message=message)], parameters=secure)
    lab.pipeline("parent", [execute("call", child, s=expression("@pipeline().parameters.s"))], parameters=secure)
    world.publish()
    look = alerts(world)
    run_id, _ = *run(world, "parent", s="hunter2hunter2"), *run(world, "p")

    [alert] = look()

    assert (alert["event"], alert["pipeline"], alert["runId"]) == ("failed", "parent", run_id)
    assert (alert["cause"]["pipeline"], alert["cause"]["activity"]) == ("child", "inner")
    assert alert["detail"] == "call > inner: **********"
    assert alert["link"] == f"https://headrace.example/#/runs/{run_id}"
    assert b"hunter2" not in hook.bodies[0]
    assert look(minutes=1) == []


def test_rules_choose_events_and_pipelines(world, alerts):
    lab = world.lab
    child = lab.pipeline("child", [fails("inner")])
    lab.pipeline("careful", [execute("call", child), ok("mend", {"call": "Failed"})])
    lab.pipeline("launcher", [execute("call", lab.pipeline("loose", [fails("inner")]), waits=False)])
    dataset = size_of(lab, "size", "*.none")["typeProperties"]["dataset"]
    lab.pipeline("odd", [activity("clean", "Delete", {"dataset": dataset})])
    lab.file("lake/c/other", "x")
    world.publish()
    look = alerts(world, {"on": ["failed", "handled", "warnings"]})
    run(world, "careful", "launcher", "odd")
    assert summaries(look()) == [
        "Pipeline careful succeeded, but an activity failed",
        "Pipeline loose failed",
        "Pipeline odd succeeded with warnings",
    ]

    look = alerts(world, {"pipelines": ["CHILD"]}, {"pipelines": ["child", "o*"]})
    run(world, "careful", "launcher", "odd")
    assert summaries(look()) == ["Pipeline child failed"]


def test_a_storm_waits_for_a_receiver_that_is_down_and_becomes_one_message(any_world, alerts, hook, monkeypatch):
    world = any_world
    monkeypatch.setattr("monitor.alerts.outbox._MOST_WAITING", 5)
    world.lab.pipeline("storm", [fails("bad")])
    world.lab.pipeline("other", [fails("bad")])
    world.publish()
    look, hook.status = alerts(world), 503
    run(world, *["storm"] * 8)
    assert look() == []
    run(world, "other")
    assert look() == []
    assert world.api.call("GET", "alerts")["value"] == [
        {"name": "the webhook on 127.0.0.1", "waiting": 9, "error": "It answered with status 503."}
    ]

    hook.status = 200
    assert [alert["pipeline"] for alert in look(days=2)] == ["storm"] * 5 + ["other"]
    assert [message["title"] for message in hook.messages] == ["9 alerts: storm failed (8), other failed (1)"]


def test_failures_that_go_on_are_sent_at_most_five_times_in_five_minutes(world, alerts, hook):
    world.fail_for("-")
    world.publish()
    look = alerts(world)
    for _ in range(8):
        run(world, "p")
        look()
    look(minutes=5)
    assert [message["count"] for message in hook.messages] == [1, 1, 1, 1, 1, 3]


def test_a_slow_run_is_told_of_once_while_it_runs(world, alerts):
    world.lab.pipeline("long", [wait("pause", 7200)])
    world.publish()
    look = alerts(world, {"longer_than": "01:00:00"})
    run_id = start(world, "long")
    eventually(lambda: world.api.activity_runs(run_id))
    assert look(minutes=59) == []
    [alert] = look(minutes=1)
    assert (alert["event"], alert["detail"]) == ("slow", "It is at pause.")
    assert look(minutes=30) == []
    world.api.call("POST", "pipelineruns", run_id, "cancel")
    world.settle()
    assert look() == []


def test_a_pipeline_that_is_not_done_in_time_is_late(world, alerts):
    world.fail_for("bad")
    world.publish()
    # It is noon UTC on a Monday, and 14:00 in Berlin is an hour later.
    rule = {"on": ["late"], "pipelines": ["p"], "done_by": "14:00", "time_zone": "W. Europe Standard Time"}
    look = alerts(world, rule | {"days": ["Monday", "Tuesday", "Thursday"]})
    assert look() == []
    run(world, "p")
    assert look(hours=1) == []
    [alert] = look(days=1)
    assert alert["summary"] == "Pipeline p was not done by 14:00 (W. Europe Standard Time)"
    assert alert["detail"] == "It has not run since 2027-01-05 01:00 UTC."
    assert look(hours=47) == []
    [run_id] = run(world, "p", a="bad")
    [alert] = look(hours=1)
    assert alert["runId"] == run_id and "boom" in alert["detail"]


def test_a_run_of_a_part_does_not_make_a_pipeline_done(world, alerts):
    world.lab.pipeline("load", [ok("a"), ok("b", ["a"])])
    world.publish()
    look = alerts(world, {"pipelines": ["load"], "done_by": "13:00"})
    look()
    world.api.call("POST", "debugRuns", body={"pipeline": "load", "until": "a"})
    world.settle()
    assert summaries(look(hours=1)) == ["Pipeline load was not done by 13:00 (UTC)"]


def test_a_test_alert_names_an_address_that_is_refused(lab, monkeypatch):
    named = settings(lab, '[[alerts]]\nmail = ["a@example.com", "nobody@example.com"]')
    with mail_server() as (port, mails):
        monkeypatch.setenv("HEADRACE_SMTP_URL", f"smtp://127.0.0.1:{port}")
        tested = lab.cli("alerts", "test", *named)
    assert tested.code == 1 and "refused nobody@example.com" in tested.out
    assert [to for to, _ in mails] == [["a@example.com"]]


@pytest.mark.parametrize(
    ("now", "deadline"),
    [("03-28T00:00", "03-27T01:30"), ("03-28T02:00", "03-28T01:30"), ("10-31T02:00", "10-31T00:30")],
)
def test_a_deadline_comes_once_on_the_days_that_clocks_change(now, deadline):
    found = Rule(done_by="02:30", time_zone="Europe/Berlin").last_deadline(datetime.fromisoformat(f"2027-{now}Z"))
    assert found == datetime.fromisoformat(f"2027-{deadline}").replace(tzinfo=UTC)


def test_missed_and_blocked_triggers(world, alerts):
    world.trigger("hourly", "ScheduleTrigger", HOURLY)
    hourly(world, "up", "04T11")
    hourly(world, "down", "04T11", dependsOn=on("up"))
    world.fail_for("up11")
    look = alerts(world, {"on": ["missed", "blocked"]})
    world.publish()
    world.tick()
    [alert] = look()
    assert alert["summary"] == "Trigger down is blocked" and "boom" in alert["detail"]
    assert alert["link"].endswith("/#/triggers/down")

    world.tick(hours=2, minutes=30)
    assert summaries(look()) == ["Trigger hourly missed its run for 2027-01-04 13:00:00 UTC"]


def test_without_rules_nothing_is_stored(world):
    world.fail_for("-")
    world.publish()
    run(world, "p")
    assert "alerts" not in world.runtime.tables.names()


def settings(lab, text):
    (lab.folder / "headrace.toml").write_text(f'factory = "factory"\n{text}')
    return "--config", lab.folder / "headrace.toml"


def test_a_command_sends_only_for_a_file_that_it_was_given(lab, hook, monkeypatch):
    monkeypatch.chdir(lab.folder)
    lab.pipeline("p", [fails("bad")])
    named = settings(lab, f'[[alerts]]\nwebhook = "{hook.url}"')
    assert lab.cli("run", "p").code == 1
    assert "failed" in cli("try", "p", *named).out.lower()
    assert lab.cli("run", "p", "--no-wait", *named).code == 1
    assert hook.requests == 0

    hook.status = 500
    told = lab.cli("run", "p", *named).err
    assert "status 500" in told and "s3cr3t" not in told
    hook.status = 200
    lab.cli("run", "p", *named)
    assert [message["count"] for message in hook.messages] == [2]


@pytest.mark.filterwarnings("ignore:Requiring AUTH")
def test_chat_and_mail_keep_text_as_text(lab, hook, monkeypatch):
    text = "<!channel> [a](https://x.example) größe\nBcc: x@example.com"
    lab.pipeline("p", [fails("bad", message=text)])
    rules = [f'webhook = "{hook.url}"\nformat = "slack"', 'webhook_secret = "chat"\nformat = "teams"']
    named = settings(lab, "".join(f"[[alerts]]\n{rule}\n" for rule in (*rules, 'mail = ["a@example.com", "b@x.org"]')))

    def login(_server, _session, _envelope, _mechanism, given):
        return AuthResult(success=(given.login, given.password) == (b"me", b"p@ss"), handled=False)

    with mail_server(authenticator=login, auth_required=True, auth_require_tls=False) as (port, mails):
        monkeypatch.setenv("HEADRACE_SECRET_CHAT", hook.url)
        monkeypatch.setenv("HEADRACE_PUBLIC_URL", "https://h.example")
        monkeypatch.setenv("HEADRACE_SMTP_URL", f"smtp://me:p%40ss@127.0.0.1:{port}")
        link = f"https://h.example/#/runs/{lab.cli('run', 'p', '--json', *named).json['runId']}"
        monkeypatch.setenv("HEADRACE_SMTP_URL", f"smtp://me:wrong@127.0.0.1:{port}")
        tested = lab.cli("alerts", "test", "--json", *named)

    slack, teams = hook.messages[:2]
    assert [(each["text"]["type"], each["text"]["text"]) for each in slack["blocks"]] == [
        ("plain_text", "Pipeline p failed"),
        ("plain_text", "bad: " + text.replace("<", "&lt;").replace(">", "&gt;")),
        ("mrkdwn", f"<{link}|Open in Headrace>"),
    ]
    runs = [block["inlines"][0] for block in teams["attachments"][0]["content"]["body"]]
    assert (runs[1], runs[2]["selectAction"]["url"]) == ({"type": "TextRun", "text": f"bad: {text}"}, link)
    [(to, mail)] = mails
    assert (to, mail["Subject"]) == (["a@example.com", "b@x.org"], "Headrace: Pipeline p failed")
    assert mail.get_content().splitlines() == ["Pipeline p failed", *f"bad: {text}".splitlines(), link]
    assert tested.code == 1 and ["535" in each["error"] for each in tested.json] == [False, False, True]
    assert len(hook.messages) == 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[alerts]\nwebhook = "http://a.example"', r"each written [[alerts]]"),
        ('[[alerts]]\nwebook = "x"', "alert 1: there is no setting 'webook'. Did you mean 'webhook'?"),
        ('[[alerts]]\nwebhook = "a.example/s3cr3t"', "must be an http:// or https:// URL"),
        ('[[alerts]]\non = ["failed"]', "give one of webhook"),
        ('[[alerts]]\nmail = "a@b.org, c@d.org"', "Write several as a list"),
        ('[[alerts]]\nmail = "a@b.org"\non = ["fail"]', "Did you mean 'failed'?"),
        ('[[alerts]]\nmail = "a@b.org"\non = ["slow"]', "needs longer_than"),
        ('[[alerts]]\nmail = "a@b.org"\nlonger_than = "1h"', 'such as "01:30:00"'),
        ('[[alerts]]\nmail = "a@b.org"\ndone_by = 06:00:00', "done_by needs pipelines"),
        ('[[alerts]]\nmail = "a@b.org"\ntime_zone = "Mars"', "no time zone"),
        ('[[alerts]]\nmail = "a@b.org"', "HEADRACE_SMTP_URL"),
        ('[[alerts]]\nwebhook_secret = "gone"', "HEADRACE_SECRET_GONE"),
        ('[[alerts]]\nmail = "a@b.org"\ndays = ["Monday"]', "days applies only to done_by"),
        ('public_url = "headrace.example"', "starts with https://"),
        ('retention_days = "a month"', "HEADRACE_RETENTION_DAYS"),
        ('memory = "lots"', "HEADRACE_MEMORY"),
        ("stop_seconds = 1.5", "a whole number"),
        ("[triggers]\nNightly = true", '"Started" or "Stopped"'),
    ],
)
def test_serve_refuses_a_wrong_setting(lab, text, message):
    lab.pipeline("p", [ok("a")])
    output = lab.cli("serve", "--port", "0", *settings(lab, text))
    assert output.code == 2 and message in output.err and "s3cr3t" not in output.err


def add_trigger(lab, name, state):
    target = {"pipelineReference": {"referenceName": "p", "type": "PipelineReference"}}
    rules = {"recurrence": HOURLY["recurrence"] | {"startTime": "2100-01-01T00:00:00Z"}}
    lab.add(
        "trigger",
        name,
        {"type": "ScheduleTrigger", "runtimeState": state, "typeProperties": rules, "pipelines": [target]},
    )


def states(lab):
    return {each["name"]: each["runtimeState"] for each in lab.cli("triggers", "list", "--json").json}


def test_serve_keeps_an_alert_through_a_kill(lab, hook, monkeypatch):
    monkeypatch.chdir(lab.folder)
    lab.pipeline("p", [fails("bad")])
    add_trigger(lab, "Off", "Stopped")
    add_trigger(lab, "On", "Started")
    rule = f'webhook = "{hook.url}"\non = ["failed"]\npipelines = ["P*", "misspelt"]'
    settings(lab, f'[triggers]\noff = "Started"\nOn = "Stopped"\n[[alerts]]\n{rule}')
    with served(lab) as deployment:
        run_id = deployment.http.post("/pipelines/p/createRun").json()["runId"]
        eventually(lambda: deployment.http.get("/alerts").json()["value"][0]["waiting"])
        lab.process.kill()
    with served(lab) as deployment:
        [alert] = eventually(lambda: hook.alerts)
    assert alert["link"] == f"{deployment.url}/#/runs/{run_id}"
    [warning] = [line for line in lab.log if "no such pipeline" in line]
    assert "'misspelt'" in warning

    (lab.folder / "headrace.toml").unlink()
    assert lab.cli("deploy", lab.factory).code == 0
    assert states(lab) == {"Off": "Started", "On": "Stopped"}


def test_the_function_app_takes_the_same_settings(durable_lab, hook, monkeypatch):
    lab = durable_lab
    lab.pipeline("p", [fails("bad")])
    add_trigger(lab, "t", "Stopped")
    lab.cli("deploy", lab.factory)
    named = settings(lab, f'[triggers]\nt = "Started"\n[[alerts]]\nwebhook = "{hook.url}"')
    assert cli("package", lab.folder / "app.zip", *named).code == 0
    with zipfile.ZipFile(lab.folder / "app.zip") as package:
        os.environ.update(json.loads(package.read("settings.json")))  # the lab restores the environment
    monkeypatch.setattr("monitor.alerts.outbox._LULL", timedelta())
    run_id = lab.start("p")["runId"]

    eventually(lambda: call(lab, "timer_tick", timer=None) or hook.alerts)

    assert [alert["runId"] for alert in hook.alerts] == [run_id]
    assert states(lab) == {"t": "Started"}
