"""Writes a factory and runs it as a user would."""

import contextlib
import io
import json
import re
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import NamedTuple

import pytest

from headrace.main import main

not_on_windows = pytest.mark.skipif(sys.platform == "win32", reason="sends a signal, or deletes a file that is open")

_CORPUS = Path(__file__).resolve().parents[2] / "shared" / "corpus"
USAGE = ("effectiveIntegrationRuntime", "executionDuration", "durationInQueue", "billingReference")


def corpus(path=""):
    """A path in the corpus of real factories, which is optional and lies beside the checkout."""
    if not _CORPUS.is_dir():
        pytest.skip("the corpus of real factories is not present")
    return _CORPUS / path


def activity(name, kind, properties=None, after=(), **rest):
    """`after` lists names, or maps them to a condition or a list of conditions."""
    edges = after if isinstance(after, dict) else dict.fromkeys(after, "Succeeded")
    depends_on = [
        {"activity": source, "dependencyConditions": [on] if isinstance(on, str) else on}
        for source, on in edges.items()
    ]
    return {"name": name, "type": kind, "dependsOn": depends_on, "typeProperties": properties or {}, **rest}


def expression(text):
    return {"value": text, "type": "Expression"}


def reference(kind, name, **parameters):
    return {"referenceName": name, "type": f"{kind}Reference", "parameters": parameters}


class Output(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def cli(*arguments):
    """The command line, in this process."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        code = main([str(argument) for argument in arguments])
    return Output(code, out.getvalue(), err.getvalue())


class Run(dict):
    """What `run --json` prints."""

    def all(self, name):
        return [record for record in self["activityRuns"] if record["activityName"] == name]

    def last(self, name):
        return self.all(name)[-1]

    def output(self, name):
        """The output of an activity that must have succeeded, without the usage fields that most outputs have."""
        record = self.last(name)
        assert record["status"] == "Succeeded", record["error"]
        output = record["output"]
        return {key: output[key] for key in output if key not in USAGE} if isinstance(output, dict) else output

    def error(self, name):
        """The message of an activity that must have failed. For a data flow, the reason inside its JSON."""
        record = self.last(name)
        assert record["status"] in ("Failed", "TimedOut"), record
        message = record["error"]["message"]
        if record["error"]["errorCode"] != "DFExecutorUserError":
            return message
        reason = json.loads(message)["Message"].removeprefix("Job failed due to reason: ")
        return re.sub(r"^at (\w)", lambda step: step[1].lower(), reason)

    @property
    def statuses(self):
        return {record["activityName"]: record["status"] for record in self["activityRuns"]}


class Lab:
    """A factory in a folder, with stand-ins under `local`."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.factory = self.folder / "factory"
        self.local = self.folder / "local"
        self.home = self.folder / "home"
        self.overrides = {}
        (self.factory / "pipeline").mkdir(parents=True)
        self.local.mkdir()

    def add(self, kind, name, properties):
        (self.factory / kind).mkdir(exist_ok=True)
        (self.factory / kind / f"{name}.json").write_text(json.dumps({"name": name, "properties": properties}))

    def service(self, name, kind, properties=None, real=False, **rest):
        """Adds a linked service and returns a reference. Unless `real`, --local stands in for it."""
        definition = {"type": kind, "typeProperties": properties or {}, **rest}
        self.add("linkedService", name, definition)
        if real:
            self.overrides.setdefault("linkedServices", {})[name] = definition
        return reference("LinkedService", name)

    def dataset(self, name, kind, service, properties=None, **rest):
        self.add(
            "dataset", name, {"type": kind, "linkedServiceName": service, "typeProperties": properties or {}, **rest}
        )
        return reference("Dataset", name)

    def pipeline(self, name, activities, **rest):
        self.add("pipeline", name, {"activities": activities, **rest})
        return reference("Pipeline", name)

    def file(self, path, content):
        """Writes `<linked service>/<container>/<path>` among the stand-ins."""
        target = self.local / path
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content.encode() if isinstance(content, str) else content)
        return target

    @property
    def options(self):
        """The options that point a command at this lab."""
        # Replaced in one step, since a process that was started earlier may be reading it.
        draft = self.folder / f"overrides.{threading.get_ident()}"
        draft.write_text(json.dumps(self.overrides))
        draft.replace(self.folder / "overrides.json")
        return ["--home", self.home, "--local", self.local, "--overrides", self.folder / "overrides.json"]

    def cli(self, *arguments):
        return cli(*arguments, *self.options)

    def spawn(self, *arguments):
        """The command line in a process of its own."""
        command = [Path(sys.executable).with_name("headrace"), *arguments, *self.options]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8")

    def launch(self, pipeline):
        """Starts a run without waiting for it, and returns its id."""
        self.process = self.spawn("run", self.factory, pipeline, "--json")
        announcement = self.process.stderr.readline()
        assert announcement.startswith("Run "), announcement + self.process.stderr.read()
        return announcement.split()[1]

    def finished(self, run_id):
        eventually(lambda: self.show(run_id)["runEnd"])
        return self.show(run_id)

    def problems(self):
        """The messages of the errors that `validate` finds."""
        report = self.cli("validate", self.factory, "--json").json
        found = [problem for pipeline in report["pipelines"] for problem in pipeline["problems"]]
        return [problem["message"] for problem in found if problem["severity"] == "error"]

    def run(self, activities, values=None, **rest):
        """Runs the activities as the pipeline `main`. `values` are its arguments; `rest` its other properties."""
        self.pipeline("main", activities, **rest)
        return self.start("main", values)

    def start(self, pipeline, values=None):
        (self.folder / "parameters.json").write_text(json.dumps(values or {}))
        output = self.cli("run", self.factory, pipeline, "--parameters", self.folder / "parameters.json", "--json")
        assert output.code in (0, 1), output.out + output.err
        return Run(output.json)

    def rerun(self, run, from_failure=False, from_activity=None):
        where = ["--from", from_activity] if from_activity else ["--from-failure"] if from_failure else []
        return Run(self.cli("rerun", run["runId"], *where, "--json").json)

    def cancel(self, run_id, recursive=True):
        assert self.cli("cancel", run_id, *([] if recursive else ["--keep-children"])).code == 0

    def runs(self, *filters):
        return self.cli("runs", "--all", "--json", *filters).json

    def show(self, run_id):
        return Run(self.cli("show", run_id, "--json").json)


def eventually(condition):
    """Waits until the condition gives something true, and returns that. The test's timeout bounds it."""
    while not (value := condition()):
        time.sleep(0.03)
    return value
