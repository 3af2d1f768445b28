"""How long an answer takes while debugging: from the command line, over HTTP, and in Studio."""

import json
import time
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

from playwright.sync_api import Page, sync_playwright

from benchmarks.results import Result, Timing
from benchmarks.timing import Bench, Case, Trial, expect
from tests.copy.builders import copy, csv
from tests.deployments import KEY, Deployment, served
from tests.harness import Lab, activity, expression, reference
from tests.monitor.conftest import QUIET
from tests.servers import program

_ROWS, _LARGE = 1000, 256


def _fill(lab: Lab, pipelines: int) -> None:
    """Each has a dataset of 40 columns, and eight copies from a query."""
    table = lab.dataset("Warehouse", "AzureSqlTable", lab.service("warehouse", "AzureSqlDatabase"))
    schema = [{"name": f"column{number}", "type": "String"} for number in range(40)]
    day = {"day": {"type": "string"}}
    for number in range(pipelines):
        location = {"fileSystem": "raw", "folderPath": f"p{number}", "fileName": expression("@{dataset().day}.csv")}
        lake = reference("LinkedService", "lake")
        sink = lab.dataset(f"Raw{number}", "DelimitedText", lake, {"location": location}, schema=schema, parameters=day)
        sink |= {"parameters": {"day": expression("@pipeline().parameters.day")}}
        queries = ({"type": "AzureSqlSource", "sqlReaderQuery": f"SELECT * FROM t{number}_{n}"} for n in range(8))
        copies = [copy(table, sink, name=f"Copy {n}", reading=query) for n, query in enumerate(queries)]
        lab.pipeline(f"Load{number}", copies, parameters=day)


def answers(bench: Bench, title: str) -> Result:
    """Adds a failing pipeline to whatever the lab's factory holds, and asks about it."""
    lab = bench.lab
    lab.file("lake/in/rows.csv", "id\n" + "".join(f"{number}\n" for number in range(_ROWS)))
    rows, absent = csv(lab, "in/rows.csv"), csv(lab, "in/absent.csv")
    pause = activity("Pause", "Wait", {"waitTimeInSeconds": 0})
    run = lab.run([pause, copy(rows, csv(lab, "out/a.csv"), name="Good"), copy(absent, rows, name="Bad")])
    name = rows["referenceName"]
    # Each has a command's arguments, a request, and a check of the answer.
    questions: dict[str, tuple[tuple[object, ...], str, object, Callable[[Any], bool]]] = {
        "preview": (
            (lab.factory, name, *lab.options),
            "/preview",
            {"name": name},
            lambda answer: answer["rowCount"] == _ROWS,
        ),
        "why": (
            ("--home", lab.home),
            f"/pipelineruns/{run['runId']}/why",
            None,
            lambda answer: answer["causes"][0]["activity"] == "Bad",
        ),
        "lineage": (
            (lab.factory,),
            "/studio/lineage",
            {"kind": "dataset", "name": name},
            lambda answer: any(edge["activity"] == "Good" for edge in answer["edges"]),
        ),
    }

    def command(question: str) -> Timing:
        arguments, _, _, is_right = questions[question]
        process = bench.headrace(question, *arguments, "--json", codes=(0, 1))
        expect(question, is_right(json.loads(process.out)), True)
        return process.timing

    def request(server: Deployment, question: str) -> Timing:
        _, path, body, is_right = questions[question]
        response = server.http.request("GET" if body is None else "POST", path, json=body)
        expect(question, response.is_success and is_right(response.json()), True)
        return Timing(response.elapsed.total_seconds())

    timings = bench.compare({f"`{each}`": partial(command, each) for each in questions})
    with served(lab, lab.factory, "--edit") as server, sync_playwright() as playwright:
        timings |= bench.compare({f"{each} over HTTP": partial(request, server, each) for each in questions})
        page = playwright.chromium.launch(executable_path=program("chromium"), args=QUIET).new_page()
        page.goto(f"{server.url}/#key={KEY}")
        page.get_by_label("Find a definition").wait_for()
        page.goto(f"{server.url}/#/edit?kind=pipeline&name=main")
        page.locator(".node .face", has_text="Pause").click()
        timings |= bench.compare(_edits(page, lab))
    slowest, is_right = max(each.seconds for each in timings.values()), not any(each.error for each in timings.values())
    return Result(title, timings).goal("each within 1 s", f"{slowest:.2f} s", is_right and slowest <= 1)


def _edits(page: Page, lab: Lab) -> dict[str, Trial]:
    field, problem, numbers = page.get_by_label("Wait time in seconds"), page.locator(".setting .note"), count(1)

    def check() -> Timing:
        start = time.perf_counter()
        field.fill("@variables('absent')")
        problem.wait_for()
        return Timing(time.perf_counter() - start)

    def save() -> Timing:
        field.fill(str(seconds := next(numbers)))
        problem.wait_for(state="detached")
        start = time.perf_counter()
        page.keyboard.press("Control+s")
        page.get_by_role("button", name="Saved").wait_for()
        timing = Timing(time.perf_counter() - start)
        saved = json.loads((lab.factory / "pipeline/main.json").read_text())["properties"]["activities"][0]
        expect("the saved value", saved["typeProperties"]["waitTimeInSeconds"], seconds)
        return timing

    return {"Studio shows a mistake": check, "Studio saves": save}


def _case(others: int, bench: Bench) -> Result:
    others = others and bench.scaled(others)
    _fill(bench.lab, others)
    return answers(bench, f"Debugging one pipeline, in a factory of {others + 1}")


CASES = [Case("debug-small", "debugging", partial(_case, 0)), Case("debug-large", "debugging", partial(_case, _LARGE))]
