"""The editor in real browsers, against `headrace serve --edit`.

The suite's own Playwright cannot drive an ordinary Firefox. To test that too:

    HEADRACE_TEST_FIREFOX=/usr/bin/firefox uv run --with playwright==1.58.0 pytest tests/studio/test_page.py -k firefox
"""

import csv
import json
import os
import shutil

import pytest
from azure.mgmt.datafactory import models
from playwright.sync_api import expect, sync_playwright

from tests.copy.builders import csv as text_file
from tests.dataflows import test_power_query as power_query
from tests.deployments import KEY, served
from tests.harness import activity, reference
from tests.monitor.conftest import QUIET
from tests.servers import program

QUIET_FIREFOX = dict.fromkeys(
    (
        *("toolkit.telemetry.enabled", "datareporting.policy.dataSubmissionEnabled", "app.normandy.enabled"),
        *("network.captive-portal-service.enabled", "network.connectivity-service.enabled", "app.update.auto"),
    ),
    False,
)
WAIT = activity("Pause", "Wait", {"waitTimeInSeconds": 0})


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request):
    firefox = os.environ.get("HEADRACE_TEST_FIREFOX")
    if request.param == "firefox" and not firefox:
        pytest.skip("HEADRACE_TEST_FIREFOX names no Firefox")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        if request.param == "chromium":
            yield playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)
        else:  # this channel drives an ordinary Firefox
            yield playwright.firefox.launch(
                channel="moz-firefox", executable_path=firefox, firefox_user_prefs=QUIET_FIREFOX
            )


class Keyboard:
    """Reaches each control with Tab, as someone without a mouse does."""

    def __init__(self, page):
        self.page = page

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def reach(self, label):
        target = self.page.get_by_label(label, exact=True) if isinstance(label, str) else label
        target = target.and_(self.page.locator(":not([role=group])")).first
        expect(target).to_be_visible()
        for _ in range(80):
            place = target.evaluate("own => own.compareDocumentPosition(document.activeElement)")
            if not place:
                return target
            self.press("Shift+Tab" if place & 4 else "Tab")  # 4: the focus comes after it
        pytest.fail(f"Tab does not reach {label}")

    def fill(self, label, text):
        self.reach(label)
        self.press("Control+a")
        self.page.keyboard.insert_text(text)

    def choose(self, label, option):
        control = self.reach(label)
        self.page.keyboard.type(option)
        expect(control).to_have_value(option)

    def push(self, label):
        self.reach(self.page.get_by_role("button", name=label, exact=True))
        self.press("Enter")

    def add(self, kind, name):
        self.press("a")
        self.page.keyboard.insert_text(kind)
        self.press("Enter")
        expect(box(self.page, name)).to_be_focused()

    def create(self, kind, name, **fields):
        self.push(f"New {kind}")
        self.page.keyboard.insert_text(name)
        for key, value in fields.items():
            (self.fill if key == "location" else self.choose)(self.page.locator(f"dialog [name={key}]"), value)
        self.push("Create")
        expect(self.page.locator("h1")).to_have_text(name)

    def save(self):
        self.press("Control+s")
        expect(self.page.get_by_role("button", name="Saved")).to_be_visible()


def box(page, name):
    return page.locator(".node .face").filter(has=page.get_by_text(name, exact=True))


@pytest.fixture
def page(browser, lab):
    """On an empty folder. A script error, or a request to another host, fails the test."""
    shutil.rmtree(lab.factory / "pipeline")
    with served(lab, lab.factory, "--edit") as site:
        page, errors = browser.new_page(viewport={"width": 1366, "height": 768}), []
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
        page.on("request", lambda request: request.url.startswith(site.url) or errors.append(request.url))
        page.goto(f"{site.url}/#key={KEY}")
        expect(page.get_by_text("This folder is empty")).to_be_visible()
        yield page
        page.close()
    assert errors == []


def saved(lab, path):
    return json.loads((lab.factory / f"{path}.json").read_text())


def run_ends(page, status="Succeeded"):
    expect(page.get_by_role("status", name="Run")).to_contain_text(status)


def build_datasets(keys):
    keys.create("linked service", "Lake")
    keys.create("dataset", "Names", location="in/names.csv")
    for name, folder in (("Input", "in"), ("Output", "out")):
        keys.create("dataset", name, location=f"{folder}/")
        keys.push("Add a parameter")
        keys.fill("Name of parameter 1", "file")
        keys.press("Enter")
        keys.fill("File name", "@dataset().file")
    keys.save()
    keys.create("dataset", "Totals", location="totals/")


def build_pipeline(page, keys):
    keys.create("pipeline", "Load")
    keys.add("lookup", "Lookup1")
    keys.choose("Dataset", "Names")
    keys.reach("First row only")
    keys.press("Space")
    keys.push("Run until here")
    run_ends(page)
    keys.press("Escape")
    keys.add("foreach", "ForEach1")
    keys.fill("Items", "@activity('Lookup2').output")
    expect(page.locator(".setting .note")).to_contain_text("has no activity 'Lookup2'")
    keys.fill("Items", "@act")
    keys.press("Enter")
    expect(page.get_by_label("Items", exact=True)).to_have_value("@activity('Lookup1').output.value")
    expect(page.locator("output:visible")).to_have_text('= [{"name":"a.csv"},{"name":"b.csv"}]')
    keys.press("Escape", "o")
    keys.add("copy", "Copy1")
    for side, dataset in (("Source", "Input"), ("Sink", "Output")):
        keys.choose(f"{side} dataset", dataset)
        keys.fill(page.get_by_role("group", name=f"{side} dataset").get_by_label("file"), "@item().name")
    keys.press("Control+Enter")
    expect(box(page, "Copy1")).to_contain_text("Succeeded2 of 2")
    run_ends(page)


def build_flow(page, keys):
    keys.create("data flow", "Sum")
    keys.add("source", "source1")
    keys.choose("Dataset", "Names")
    keys.push("Import from the data")
    expect(page.get_by_label("Columns 1: name")).to_have_value("name")
    keys.press("Escape")
    keys.add("sink", "sink1")
    keys.choose("Dataset", "Totals")
    keys.press("Escape", "ArrowLeft", "Enter")
    keys.add("sort", "sort1")
    keys.press("Delete")
    expect(box(page, "sort1")).to_have_count(0)
    keys.add("derived", "derive1")
    keys.fill("Column 1: name", "loud")
    keys.fill("Column 1: expression", "upper(name")
    expect(page.locator(".refusal:visible")).to_contain_text("expected")
    keys.fill("Column 1: expression", "upper(name)")
    keys.press("Control+Enter")
    expect(page.get_by_role("region", name="Rows").locator("td")).to_have_text(["a.csv", "A.CSV", "b.csv", "B.CSV"])
    keys.create("pipeline", "Summarise")
    keys.add("data flow", "ExecuteDataFlow1")
    keys.choose("Data flow", "Sum")
    keys.press("Control+Enter")
    run_ends(page)


def test_a_pipeline_and_a_data_flow_are_built_and_debugged_by_keyboard_alone(page, lab):
    for name, text in {"names": "name\na.csv\nb.csv\n", "a": "n\n1\n", "b": "n\n2\n"}.items():
        lab.file(f"Lake/in/{name}.csv", text)
    keys = Keyboard(page)
    build_datasets(keys)
    build_pipeline(page, keys)
    (lab.local / "Lake/out/b.csv").unlink()
    link = page.get_by_role("link", name="Open the run")
    whole = link.get_attribute("href")
    keys.push("Run only this")
    expect(link).not_to_have_attribute("href", whole)
    run_ends(page)
    expect(page.locator(".drawer .line")).to_have_count(2)
    assert saved(lab, "pipeline/Load")["properties"]["activities"] == []  # what ran was the draft
    keys.push("Lineage")
    expect(page.locator(".node .label")).to_contain_text(["Copy1", "Input", "Output"])
    build_flow(page, keys)
    keys.save()

    assert (lab.local / "Lake/out/b.csv").read_text().replace('"', "").split() == ["n", "2"]
    [part] = (lab.local / "Lake/totals").glob("*.csv")
    assert list(csv.reader(part.open())) == [["name", "loud"], ["a.csv", "A.CSV"], ["b.csv", "B.CSV"]]
    assert lab.cli("validate", lab.factory).code == 0
    # The SDK does not choose an activity's class by itself.
    look, each = models.PipelineResource(saved(lab, "pipeline/Load")).properties.activities
    look, each = models.LookupActivity(look.as_dict()), models.ForEachActivity(each.as_dict())
    [copy] = (models.CopyActivity(inner.as_dict()) for inner in each.activities)
    assert (look.first_row_only, look.dataset.reference_name) == (False, "Names")
    assert each.depends_on[0].activity == "Lookup1" and each.items_property.value.endswith(".output.value")
    assert type(copy.sink.store_settings) is models.AzureBlobStorageWriteSettings
    assert type(copy.source) is models.DelimitedTextSource and copy.outputs[0].reference_name == "Output"
    dataset = models.DatasetResource(saved(lab, "dataset/Input")).properties
    assert type(dataset.location) is models.AzureBlobStorageLocation
    flow = models.DataFlowResource(saved(lab, "dataflow/Sum")).properties
    assert [step.name for step in (*flow.sources, *flow.transformations, *flow.sinks)] == [
        "source1",
        "derive1",
        "sink1",
    ]
    service = models.LinkedServiceResource(saved(lab, "linkedService/Lake")).properties
    assert type(service) is models.AzureBlobStorageLinkedService


def test_editing_with_the_mouse_beside_another_editor(page, lab):
    (lab.factory / "pipeline").mkdir()
    big = {"n": {"type": "int", "defaultValue": 2**63 - 1}, "x": {"type": "float", "defaultValue": 1.0}}
    lab.pipeline("Child", [WAIT, WAIT | {"name": "<b>Next</b>"}], parameters=big)
    lab.pipeline("Parent", [activity("Call", "ExecutePipeline", {"pipeline": reference("Pipeline", "Child")})])
    page.get_by_role("link", name="Child").click()
    box(page, "Pause").hover()
    page.get_by_title("Connect from Pause").drag_to(box(page, "<b>Next</b>"))
    page.get_by_label("Failed", exact=True).click()
    box(page, "Pause").click()
    page.get_by_label("Activity name").fill("First")
    page.get_by_label("Wait time in seconds").fill("5")
    expect(box(page, "First")).to_be_visible()
    page.get_by_label("Delete the activity").click()
    page.get_by_label("Undo").click()
    expect(box(page, "First")).to_be_visible()
    assert page.evaluate("!dispatchEvent(new Event('beforeunload', {cancelable: true}))")
    Keyboard(page).save()
    properties = saved(lab, "pipeline/Child")["properties"]
    assert properties["activities"][0] == WAIT | {"name": "First", "typeProperties": {"waitTimeInSeconds": 5}}
    assert properties["activities"][1]["dependsOn"] == [
        {"activity": "First", "dependencyConditions": ["Succeeded", "Failed"]}
    ]
    assert json.dumps(properties["parameters"]) == json.dumps(big)

    lab.pipeline("Child", [WAIT | {"name": "Outside"}])
    box(page, "Outside").click()
    page.get_by_label("Wait time in seconds").fill("7")
    lab.pipeline("Child", [WAIT | {"name": "Theirs"}])
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.locator(".conflict")).to_contain_text("changed outside the editor")
    assert saved(lab, "pipeline/Child")["properties"]["activities"][0]["name"] == "Theirs"
    page.get_by_role("button", name="Discard mine").click()
    expect(box(page, "Theirs")).to_be_visible()

    page.get_by_label("Rename", exact=True).click()
    page.locator("dialog [name=name]").fill("Kid")
    page.locator("dialog").get_by_role("button", name="Rename").click()
    expect(page.locator("h1")).to_have_text("Kid")
    assert "Kid" in str(saved(lab, "pipeline/Parent"))
    page.get_by_label("Delete", exact=True).click()
    expect(page.locator("dialog")).to_contain_text("used by 1 definition (Parent)")
    page.locator("dialog").get_by_role("button", name="Delete").click()
    expect(page.get_by_role("link", name="Kid")).to_have_count(0)
    assert [file.name for file in (lab.factory / "pipeline").iterdir()] == ["Parent.json"]
    for text, name in (("Deleted Kid", "Kid"), ("Renamed Child to Kid", "Child")):
        page.locator(".last-change", has_text=text).get_by_role("button", name="Undo").click()
        expect(page.locator("h1")).to_have_text(name)
    assert "Child" in str(saved(lab, "pipeline/Parent"))


def test_a_debug_run_and_a_preview_get_exactly_the_values_that_are_meant(page, lab):
    (lab.factory / "pipeline").mkdir()
    declared = {name: {"type": "string", "defaultValue": "usual"} for name in ("empty", "lines", "kept")}
    declared["login"] = {"type": "object", "defaultValue": {"user": "a", "password": "hunter2-of-the-default"}}
    seconds = "@if(startsWith(pipeline().parameters.login.password, 'hunter2'), 0, div(1, 0))"
    lab.pipeline("Main", [activity("Pause", "Wait", {"waitTimeInSeconds": seconds})], parameters=declared)
    lab.file("lake/in/a.csv", "n\n1\n2\n3\n")
    lines = ["source(output(n as string)) ~> a", "a split(n == '1', disjoint: false) ~> s@(one, rest)"]
    steps = {"sources": [{"name": "a", "dataset": text_file(lab, "in/a.csv")}], "transformations": [{"name": "s"}]}
    lab.add("dataflow", "Flow", {"type": "MappingDataFlow", "typeProperties": steps | {"scriptLines": lines}})
    page.get_by_role("link", name="Main").click()
    page.get_by_role("button", name="Debug").click()
    fields = page.locator("dialog textarea")
    for place, text in ((0, ""), (1, "a\nb"), (3, '{"user": "b", "password": "**********"}')):
        fields.nth(place).fill(text)
    page.locator("dialog").get_by_role("button", name="Run").click()
    run_ends(page)
    [run] = lab.runs()
    assert [run["parameters"][name] for name in ("empty", "lines", "kept")] == ["", "a\nb", "usual"]
    page.get_by_role("button", name="Debug").click()
    expect(fields.nth(1)).to_have_value("a\nb")
    page.keyboard.press("Escape")

    page.get_by_role("link", name="Flow").click()
    page.get_by_role("button", name="Preview").click()
    page.get_by_role("button", name="Show s@rest").click()
    expect(page.get_by_role("region", name="Rows").locator("td")).to_have_text(["2", "3"])


def test_a_power_query_flow_is_previewed_and_saved_whole(page, lab):
    (lab.factory / "pipeline").mkdir()
    lab.file("lake/data/Boats/a.csv", power_query.BOATS)
    lab.file("lake/data/Ports/a.csv", power_query.PORTS)
    power_query.add_flow(lab, power_query.BY_TOWN)
    power_query.add_pipeline(lab, queries=[{"queryName": "UserQuery", "dataflowSinks": [power_query.sink(lab)]}])
    flow, [step] = saved(lab, "dataflow/flow")["properties"], saved(lab, "pipeline/main")["properties"]["activities"]
    page.get_by_role("link", name="flow", exact=True).click()
    expect(page.get_by_text("A Power Query flow has no canvas")).to_be_visible()
    page.get_by_role("button", name="Preview").click()
    expect(page.get_by_role("region", name="Rows").locator("td")).to_have_text(["Oban", "12", "Leith", "9"])
    page.get_by_label("Description").fill("Boats by town")
    Keyboard(page).save()
    assert saved(lab, "dataflow/flow")["properties"] == flow | {"description": "Boats by town"}
    page.get_by_role("link", name="main", exact=True).click()
    box(page, "Flow").click()
    page.get_by_label("Activity name").fill("Sum")
    page.keyboard.press("Tab")
    expect(box(page, "Sum")).to_be_visible()
    Keyboard(page).save()
    assert saved(lab, "pipeline/main")["properties"]["activities"] == [step | {"name": "Sum"}]
