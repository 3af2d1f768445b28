"""A soak of `headrace serve`, outside the suite: uv run python -m tests.operating.soak --minutes 30

Schedules, windows and file events load PostgreSQL and a folder, and an incremental copy fills another folder. In the
first half the server is restarted, killed and restored from a backup, and the database and the alerts' receiver go
down. In the second half one process runs on, and its memory is watched. It exits with 1 unless every check holds.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from csv import DictReader
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from shared.definitions.triggers import CREATED
from tests.control.steps import TEXT, fails, ok, wait, when
from tests.copy.builders import copy, csv
from tests.databases.servers import PASSWORD, postgresql
from tests.harness import Lab, activity, expression, reference
from tests.operating.receivers import Webhook
from tests.servers import free_port

KEY = "the-key-of-this-soak"
HEADRACE = Path(sys.executable).with_name("headrace")
ROWS, FILE_SECONDS, BAD_EVERY, STORM, PAST_WINDOWS = 100, 3, 40, 25, 12
MINUTE = timedelta(minutes=1)
MOST_GROWTH_MB = 10
MERGED = {"copyBehavior": "MergeFiles"}  # gives each run's file a generated name


def now():
    return datetime.now(UTC)


def note(text):
    print(f"{now():%H:%M:%S} {text}", flush=True)


def text_of(moment):
    return f"{moment:%Y-%m-%dT%H:%M:%S}Z"


def compared(sink, found, keys):
    wanted = Counter((key, str(number)) for key in keys for number in range(ROWS))
    lost, extra = (sorted({key for key, _ in rows}) for rows in (wanted - found, found - wanted))
    counts = f"{sink}: {len(keys)} loads, {found.total():,} rows"
    return found == wanted, f"{counts}. Lost: {lost}. Doubled or unasked: {extra}."


class Soak:
    def __init__(self, folder, minutes, database, hook):
        self.lab, self.database, self.hook = Lab(folder), database, hook
        self.start, self.length, self.port = now(), minutes * MINUTE, free_port()
        self.end = self.start + self.length
        self.http = httpx.Client(base_url=f"http://127.0.0.1:{self.port}", headers={"x-functions-key": KEY}, timeout=60)
        self.process = None
        # What must come of it: the keys under which rows are loaded, and alerts as (event, subject).
        self.loads, self.alerts = set(), Counter()
        # The ids of alerts that were sent just before a kill, or after a backup that was then restored.
        self.may_repeat = set()
        self.memory, self.times_down = [], 0

    def write_factory(self):
        lab = self.lab
        login = f"Host=127.0.0.1;Port={self.database.port};Database=postgres;Username=postgres;SslMode=Disable"
        password = {"type": "SecureString", "value": PASSWORD}
        service = lab.service("db", "AzurePostgreSql", {"connectionString": login, "password": password}, real=True)
        table = lab.dataset("loads", "AzurePostgreSqlTable", service, {"schema": "public", "table": "loads"})
        with self.database.connect() as connection:
            connection.execute("CREATE TABLE loads (n int, key text)")  # no primary key, so a repeat would show
        self.drop("seed/rows.csv")

        def pipeline(name, *activities):
            lab.pipeline(name, activities, parameters={"key": TEXT | {"defaultValue": "-"}})

        def load(path, after=(), **read):
            key = {"additionalColumns": [{"name": "key", "value": expression("@pipeline().parameters.key")}]}
            retry = {"retry": 30, "retryIntervalInSeconds": 10}
            source = csv(lab, path)
            return (
                copy(source, table, read, policy=retry, after=after, reading=key),
                copy(source, csv(lab, "out/"), read, MERGED, name="to files", after=after, reading=key),
            )

        check = when("check", "@startsWith(pipeline().parameters.key, 'bad')", [fails("refuse")])
        pipeline("File", check, *load("in/", ["check"], wildcardFileName=expression("@pipeline().parameters.key")))
        pipeline("Timed", wait("pause", 20), *load("seed/rows.csv", ["pause"]))
        good, named = {"wildcardFileName": "good-*"}, {"additionalColumns": [{"name": "key", "value": "$$FILEPATH"}]}
        mark = {"name": "files"}
        pipeline("New", copy(csv(lab, "in/"), csv(lab, "new/"), good, MERGED, reading=named, incremental=mark))
        source = {"type": "AzurePostgreSqlSource", "query": "SELECT 1 AS one"}
        pipeline("Probe", activity("ask", "Lookup", {"source": source, "dataset": table}))
        pipeline("Long", wait("pause", 30))
        pipeline("Broken", fails("refuse"))
        pipeline("Never", ok("nothing"))

    def write_triggers(self):
        def trigger(name, kind, rules, pipeline, key="-"):
            target = {"pipelineReference": reference("Pipeline", pipeline), "parameters": {"key": key}}
            starts = {"pipeline": target} if kind == "TumblingWindow" else {"pipelines": [target]}
            self.lab.add("trigger", name, {"type": f"{kind}Trigger", "typeProperties": rules, **starts})

        def windows(name, pipeline, first, count, after=None):
            rules = {"frequency": "Minute", "interval": 1, "maxConcurrency": 4, "startTime": text_of(first)}
            rules["endTime"] = text_of(first + count * MINUTE)
            if after:
                upstream = {"referenceTrigger": reference("Trigger", after)}
                rules["dependsOn"] = [{"type": "TumblingWindowTriggerDependencyReference", **upstream}]
            key = f"{name} @{{formatDateTime(trigger().outputs.windowStartTime, 'dd HH:mm')}}"
            trigger(name, "TumblingWindow", rules, pipeline, key)
            return {f"{name} {first + number * MINUTE:%d %H:%M}" for number in range(count)}

        first = (self.start + 2 * MINUTE).replace(second=0, microsecond=0)
        count = (self.end - first) // MINUTE
        every = {"frequency": "Minute", "interval": 1, "startTime": text_of(first)}
        every["endTime"] = text_of(first + (count - 0.5) * MINUTE)
        key = "Minutely @{formatDateTime(trigger().scheduledTime, 'dd HH:mm')}"
        trigger("Minutely", "Schedule", {"recurrence": every}, "Timed", key)
        self.loads |= {f"Minutely {first + number * MINUTE:%d %H:%M}" for number in range(count)}

        first -= PAST_WINDOWS * MINUTE
        self.loads |= windows("Windows", "Timed", first, (self.end - first) // MINUTE)
        self.loads |= windows("Dependent", "Timed", first, (self.end - first) // MINUTE, after="Windows")
        windows("Failing", "Broken", first, 1)
        windows("Blocked", "Timed", first, 1, after="Failing")
        self.alerts.update([("failed", "Broken"), ("blocked", "Blocked")])

        for name, key in (("in", "@triggerBody().fileName"), ("odd", "@int(triggerBody().fileName)")):
            trigger(
                f"Files {name}", "BlobEvents", {"events": [CREATED], "blobPathBeginsWith": f"/{name}/"}, "File", key
            )

    def write_settings(self):
        names = (file.stem for file in (self.lab.factory / "trigger").iterdir())
        rules = [
            "",
            'on = ["slow"]\npipelines = ["Long"]\nlonger_than = "00:00:10"',
            f'on = ["late"]\npipelines = ["Never", "File"]\ndone_by = "{self.start + 0.6 * self.length:%H:%M:%S}"',
        ]
        self.alerts["late", "Never"] += 1
        lines = ['factory = "factory"', "[triggers]", *(f'"{name}" = "Started"' for name in names)]
        lines += [f'[[alerts]]\nwebhook = "{self.hook.url}"\n{rule}' for rule in rules]
        (self.lab.folder / "headrace.toml").write_text("\n".join(lines))

    def drop(self, path):
        whole = self.lab.file(f"drafts/{path}", "n\n" + "".join(f"{number}\n" for number in range(ROWS)))
        target = self.lab.local / "lake" / path
        target.parent.mkdir(parents=True, exist_ok=True)
        whole.replace(target)

    def rows_in(self, folder):
        """Counts each (key, n)."""
        files = (self.lab.local / "lake" / folder).glob("data_*")
        tables = (DictReader(file.read_text("utf-8-sig").splitlines()) for file in files)
        return Counter((row["key"], row["n"]) for table in tables for row in table)

    def drop_files(self):
        number = 0
        while now() < self.end:
            number += 1
            name = f"{'good' if number % BAD_EVERY else 'bad'}-{number}.csv"
            self.drop(f"in/{name}")
            if number % BAD_EVERY:
                self.loads.add(name)
            else:
                self.alerts["failed", name] += 1
            time.sleep(FILE_SECONDS)

    def command(self, *arguments):
        subprocess.run([HEADRACE, *arguments, "--home", self.lab.home], cwd=self.lab.folder, check=True)

    def serve(self):
        settings = {name: value for name, value in os.environ.items() if not name.startswith(("HEADRACE_", "OTEL_"))}
        with open(self.lab.folder / "serve.log", "ab") as log:
            command = [HEADRACE, "serve", "--port", str(self.port), *self.lab.options]
            self.process = subprocess.Popen(
                command, cwd=self.lab.folder, env=settings | {"HEADRACE_KEY": KEY}, stdout=log, stderr=log
            )
        while self.process.poll() is None:
            with suppress(httpx.TransportError):
                self.http.get("/healthz").raise_for_status()
                return
            time.sleep(0.5)
        raise RuntimeError("The server did not start. See serve.log.")

    def metrics(self, name):
        families = text_string_to_metric_families(self.http.get("/metrics").raise_for_status().text)
        return [sample for family in families for sample in family.samples if sample.name == f"headrace_{name}"]

    def unfinished(self):
        return sum(each.value for each in self.metrics("runs") if each.labels["status"] in ("Queued", "InProgress"))

    def run(self, pipeline):
        return self.http.post(f"/pipelines/{pipeline}/createRun").raise_for_status().json()["runId"]

    def finish(self, pipeline):
        run_id = self.run(pipeline)
        while not (run := self.http.get(f"/pipelineruns/{run_id}").json())["runEnd"]:
            time.sleep(0.5)
        return run

    def kill(self):
        """Waits until a run is under way."""
        while not (count := self.unfinished()):
            time.sleep(0.1)
        self.process.kill()
        self.process.wait()
        self.may_repeat |= {alert["id"] for message in self.hook.messages[-1:] for alert in message["alerts"]}
        note(f"killed, with {count:.0f} runs unfinished")

    def restart(self):
        self.process.terminate()
        self.process.wait()
        note("stopped in order")
        self.serve()

    def crash(self):
        self.run("New")
        self.kill()
        self.serve()

    def storm_with_no_receiver(self):
        self.hook.status = 503
        for number in range(STORM):
            self.drop(f"in/bad-storm-{number}.csv")
            self.alerts["failed", f"bad-storm-{number}.csv"] += 1
        self.drop("odd/no-number.csv")
        self.run("Long")
        self.alerts.update([("missed", "Files odd"), ("slow", "Long")])
        time.sleep(20)
        self.crash()
        time.sleep(10)
        self.hook.status = 200

    def database_outage(self):
        self.database.crash()
        note("the database is down")
        self.finish("Probe")
        self.alerts["failed", "Probe"] += 1
        time.sleep(30)
        self.crash()
        self.database.start()
        note("the database is up")

    def restore(self):
        """Into a new home folder, as after the loss of a disk. All that happened since the backup is forgotten."""
        earlier = max(0, len(self.hook.messages) - 1)
        self.finish("New")
        self.command("backup", "soak.backup")
        time.sleep(min(75, self.length.total_seconds() / 20))
        self.finish("New")
        self.kill()
        self.may_repeat |= {alert["id"] for message in self.hook.messages[earlier:] for alert in message["alerts"]}
        lost, self.lab.home = self.lab.home, self.lab.folder / "restored"
        self.command("restore", "soak.backup")
        shutil.copy(lost / "encryption.key", self.lab.home)
        self.serve()
        note(self.finish("New")["message"])
        self.alerts["failed", "New"] += 1
        # What that failure asks of the operator.
        copied = {key for key, _ in self.rows_in("new")}
        left = (file for file in (self.lab.local / "lake/in").glob("good-*") if file.name not in copied)
        first = min((file.stat().st_mtime for file in left), default=time.time())
        self.command("watermarks", "set", "files", datetime.fromtimestamp(first - 0.001, UTC).isoformat())

    def carry_out(self):
        self.serve()
        dropping = threading.Thread(target=self.drop_files, daemon=True)
        dropping.start()
        steps = [self.crash, self.restart, self.storm_with_no_receiver, self.database_outage, self.crash, self.restore]
        for number, step in enumerate(steps, 1):
            time.sleep(max(0, (self.start + self.length * number * 0.07 - now()).total_seconds()))
            note(step.__name__.replace("_", " "))
            step()
        while now() < self.end:
            self.times_down += self.http.get("/healthz").status_code != 200
            self.memory.append(self.metrics("process_resident_memory_bytes")[0].value / 2**20)
            if len(self.memory) % 12 == 1:
                self.run("New")
            time.sleep(5)
        dropping.join()
        self.run("New")
        note("waiting for the last runs and alerts")
        quiet, give_up = 0, now() + 10 * MINUTE
        while quiet < 4 and now() < give_up:
            time.sleep(3)
            quiet = 0 if self.unfinished() or self.metrics("alerts_waiting")[0].value else quiet + 1

    def checks(self):
        """Yields whether each holds, and what was found."""
        with self.database.connect() as connection:
            in_table = Counter(connection.execute("SELECT key, n::text FROM loads"))
        yield compared("The table", in_table, self.loads)
        yield compared("The folder", self.rows_in("out"), self.loads)
        yield compared("The increments", self.rows_in("new"), {key for key in self.loads if key.startswith("good-")})

        runs = self.lab.runs("--limit", "1000000")
        keys = {run["runId"]: run["parameters"].get("key") for run in runs if run["pipelineName"] in ("File", "Timed")}
        twice = sorted(key for key, count in Counter(keys.values()).items() if count > 1)
        statuses = Counter(run["status"] for run in runs)
        is_settled = set(statuses) <= {"Succeeded", "Failed"}
        yield is_settled and not twice, f"{len(runs)} runs: {dict(statuses)}. Started twice: {twice}."

        sent = {alert["id"]: alert for alert in self.hook.alerts}
        came = Counter((a["event"], keys.get(a["runId"]) or a["trigger"] or a["pipeline"]) for a in sent.values())
        missing, unexpected = list(self.alerts - came), list(came - self.alerts)
        counts = f"{len(sent)} alerts in {len(self.hook.messages)} messages"
        yield came == self.alerts, f"{counts}. Missing: {missing}. Unexpected: {unexpected}."

        again = {id for id, count in Counter(alert["id"] for alert in self.hook.alerts).items() if count > 1}
        unexplained = len(again - self.may_repeat)
        yield (
            not unexplained,
            f"{len(again)} alerts came again with the same id; {unexplained} with no kill or restore.",
        )

        is_of_storm = lambda alert: "storm" in keys.get(alert["runId"], "")  # noqa: E731
        told = {frozenset(a["id"] for a in message["alerts"] if is_of_storm(a)) for message in self.hook.messages}
        yield len(told - {frozenset()}) == 1, f"The storm of {STORM} failures took {len(told - {frozenset()})} message."

        # The first quarter is left out, as libraries are still being loaded.
        quarter = len(self.memory) // 4
        early, late = statistics.median(self.memory[quarter : 2 * quarter]), statistics.median(self.memory[-quarter:])
        yield late - early < MOST_GROWTH_MB, f"The last process's memory went from {early:.1f} MB to {late:.1f} MB."
        yield not self.times_down, f"/healthz said down {self.times_down} times in {len(self.memory)}."


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minutes", type=int, default=30, help="at least 5; default 30")
    minutes = parser.parse_args().minutes
    if minutes < 5:
        parser.error("--minutes must be at least 5.")
    folder = Path(tempfile.mkdtemp(prefix="headrace-soak-"))
    note(f"The factory, state and serve.log are in {folder}, which is kept if a check fails.")
    with postgresql() as database, Webhook() as hook:
        soak = Soak(folder, minutes, database, hook)
        soak.write_factory()
        soak.write_triggers()
        soak.write_settings()
        try:
            soak.carry_out()
            results = list(soak.checks())
        finally:
            if soak.process:
                soak.process.terminate()
                soak.process.wait()
    for holds, text in results:
        print("ok    " if holds else "FAILED", text)
    if all(holds for holds, _ in results):
        shutil.rmtree(folder)
        return 0
    return 1


if __name__ == "__main__":
    sys.exit(main())
