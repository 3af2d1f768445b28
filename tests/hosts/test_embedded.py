"""Real processes that are killed, interrupted, and share a home folder."""

import json
import signal

from headrace.embedded.journal import Event
from tests.control.steps import ARRAY, TEXT, append, assign, await_file, execute, for_each, size_of, wait
from tests.harness import Run, cli, eventually, not_on_windows


def kill_when(lab, run_id, condition):
    eventually(lambda: condition(lab.show(run_id)))
    lab.process.kill()
    lab.process.communicate()


def test_a_killed_run_resumes_without_repeating_what_had_finished(lab):
    lab.file("lake/c/f", "abc")
    child = lab.pipeline("child", [size_of(lab, "inner", "f"), await_file(lab, "gate", "go", ["inner"])])
    body = [size_of(lab, "item", "f"), append("add", "sizes", "@activity('item').output.size", ["item"])]
    activities = [
        assign("id", "id", "@guid()"),
        for_each("loop", "@range(0, 5)", body),
        execute("call", child, ["loop"]),
    ]
    lab.pipeline("main", activities, variables={"id": TEXT, "sizes": ARRAY})
    run_id = lab.launch("main")
    kill_when(lab, run_id, lambda run: run.all("call") and "gate" in lab.show(lab.runs()[0]["runId"]).statuses)
    before = lab.show(run_id)
    lab.file("lake/c/f", "changed since")
    lab.file("lake/c/go", "x")

    resumed = lab.cli("resume", run_id[:8], "--json")

    run = Run(resumed.json)
    assert (resumed.code, run["status"]) == (0, "Succeeded")
    assert run["variables"] == {"id": before.output("id")["value"], "sizes": [3] * 5}
    assert run.all("item") == before.all("item")
    assert lab.show(run.output("call")["pipelineRunId"]).output("inner")["size"] == 3


@not_on_windows
def test_ctrl_c_cancels_cleanly(lab):
    lab.pipeline("main", [execute("call", lab.pipeline("child", [wait("long", 600)]))])
    run_id = lab.launch("main")
    eventually(lambda: lab.show(run_id).all("call"))

    lab.process.send_signal(signal.SIGINT)

    out, err = lab.process.communicate()
    assert (lab.process.returncode, json.loads(out)["status"]) == (1, "Cancelled")
    assert [run["status"] for run in lab.runs()] == ["Cancelled"] * 2
    assert "Traceback" not in err


def test_cancel_finishes_a_run_whose_process_has_died(lab):
    lab.pipeline("main", [wait("long", 600)])
    run_id = lab.launch("main")
    kill_when(lab, run_id, lambda run: run.statuses)

    assert lab.cli("cancel", run_id, "--json").json["status"] == "Cancelled"


def test_resume_follows_a_run_that_a_live_process_owns(lab):
    lab.pipeline(
        "main", [append("once", "v", "@guid()"), await_file(lab, "gate", "go", ["once"])], variables={"v": ARRAY}
    )
    run_id = lab.launch("main")
    second = lab.spawn("resume", run_id, "--json")
    assert "once" in second.stderr.readline()
    lab.file("lake/c/go", "x")

    outputs = [json.loads(process.communicate()[0]) for process in (lab.process, second)]

    assert outputs[0] == outputs[1]
    assert [record["status"] for record in outputs[0]["activityRuns"]] == ["Succeeded"] * 2


def test_state_can_be_kept_in_table_storage(lab, azurite, monkeypatch):
    monkeypatch.setenv("HEADRACE_STORAGE", azurite)
    monkeypatch.setenv("HEADRACE_ENCRYPTION_KEY", "the key of a state that several homes share")
    lab.file("lake/c/f", "abc")

    run = lab.run([for_each("loop", "@range(0, 3)", [size_of(lab, "item", "f")])])

    assert [record["output"]["size"] for record in run.all("item")] == [3] * 3
    assert lab.runs()[0]["runId"] == run["runId"]
    assert not (lab.home / "state.sqlite").exists()


def test_a_run_with_many_children_survives_being_killed_again_and_again(lab):
    lab.file("lake/c/f", "x")
    child = lab.pipeline("child", [size_of(lab, "inner", "f")])
    body = [size_of(lab, "item", "f"), execute("call", child, ["item"]), append("add", "seen", "@item()", ["call"])]
    loop = for_each("loop", "@range(0, 150)", body)
    lab.pipeline("main", [loop, await_file(lab, "gate", "go", ["loop"])], variables={"seen": ARRAY})
    run_id = lab.launch("main")
    kill_when(lab, run_id, lambda run: len(run.all("add")) > 30)
    lab.process = lab.spawn("resume", run_id)
    kill_when(lab, run_id, lambda run: run["runEnd"] or run.all("gate"))
    lab.file("lake/c/go", "x")

    run = Run(lab.cli("resume", run_id, "--json").json)

    assert sorted(run["variables"]["seen"]) == list(range(150))
    assert [each["status"] for each in lab.runs("--limit", 500)] == ["Succeeded"] * 151


def test_the_lease_of_a_process_that_died_idle_is_swept_away(lab):
    lab.run([wait("none", 0)])
    (lab.home / "leases" / ("0" * 16)).touch()

    lab.start("main")

    assert list((lab.home / "leases").iterdir()) == []


def test_resume_takes_up_a_child_that_was_not_waited_for(lab):
    child = lab.pipeline("child", [await_file(lab, "gate", "go")])
    lab.pipeline("main", [execute("call", child, waits=False)])
    run_id = lab.launch("main")
    kill_when(lab, run_id, lambda run: run["runEnd"])
    lab.file("lake/c/go", "x")

    assert lab.cli("resume", run_id).code == 0
    assert [run["status"] for run in lab.runs()] == ["Succeeded"] * 2


def test_an_interrupted_run_is_pointed_out(lab):
    lab.pipeline("main", [wait("long", 600)], concurrency=1)
    run_id = lab.launch("main")
    eventually(lambda: lab.show(run_id).statuses)
    assert lab.cli("runs").err == ""
    kill_when(lab, run_id, lambda run: True)
    hint = f"headrace resume {run_id[:8]}"

    assert hint in lab.cli("runs").err
    assert hint in lab.cli("show", run_id).err
    queued = lab.launch("main")
    assert any(hint in line for line in lab.process.stderr)
    kill_when(lab, queued, lambda run: run["status"] == "Queued")


def test_a_run_that_cannot_be_replayed_fails(lab, monkeypatch):
    lab.pipeline("main", [wait("long", 600)])
    run_id = lab.launch("main")
    kill_when(lab, run_id, lambda run: run.statuses)
    monkeypatch.setattr(
        "headrace.embedded.journal.Journal.events", lambda *_: [Event(run_id, 99, "2030-01-01T00:00Z", False, b"")]
    )

    run = lab.cli("resume", run_id, "--json").json

    assert run["status"] == "Failed"
    assert "Rerun it" in run["message"]


def test_resume_refuses_stand_ins_for_a_run_that_had_none(lab):
    lab.pipeline("main", [wait("none", 0)])
    run_id = cli("run", lab.factory, "main", "--home", lab.home, "--json").json["runId"]

    output = lab.cli("resume", run_id)

    assert (output.code, "without --local" in output.err) == (2, True)


def test_progress_shows_children_and_the_end_of_a_long_loop(lab):
    lab.file("lake/c/f", "x")
    child = lab.pipeline(
        "child", [for_each("loop", "@range(0, 300)", [wait("pause", 0.04)]), size_of(lab, "size", "f")]
    )
    lab.pipeline("main", [execute("call", child)])

    lines = [line.split()[:2] for line in lab.cli("run", lab.factory, "main").err.splitlines()[1:]]

    assert {status for status, _ in lines} == {"Succeeded"}
    assert [name for _, name in lines if "pause" not in name] == ["child/size", "child/loop", "call"]
    assert len(lines) == 23


def test_a_new_home_is_kept_out_of_git(lab):
    lab.run([wait("none", 0)])

    assert (lab.home / ".gitignore").read_text() == "*\n"


def test_an_argument_in_another_encoding_is_refused(lab):
    lab.pipeline("main", [wait("none", 0)], parameters={"name": TEXT})

    output = lab.cli("run", lab.factory, "main", "-p", "name=caf\udce9")

    assert (output.code, "'name' is not valid" in output.err) == (2, True)


def test_results_are_utf_8_in_any_locale(lab, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    lab.pipeline("main", [assign("größe", "v", "日本")], variables={"v": TEXT})

    out, _ = lab.spawn("run", lab.factory, "main", "--json").communicate()

    assert json.loads(out)["variables"] == {"v": "日本"}
