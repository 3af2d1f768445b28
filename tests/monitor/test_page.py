"""The page in Chromium, on `headrace serve`."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

from playwright.sync_api import expect

from benchmarks.monitor_data import seed_large_run, seed_runs
from headrace.engine import open_engine
from shared.definitions.factory import Factory, Resource
from shared.runs.control import start_run
from shared.runs.environment import Environment
from tests.copy.builders import copy
from tests.deployments import KEY
from tests.harness import activity, eventually, expression, reference
from tests.monitor.factory import HOSTILE, PASSWORD, each, fail, note, wait


def start(site, pipeline, to_end=True):
    run_id = site.http.post(f"/pipelines/{quote(pipeline, safe='')}/createRun", json={}).json()["runId"]
    eventually(lambda: not to_end or site.http.get(f"/pipelineruns/{run_id}").json()["runEnd"])
    return run_id


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def confirm(page, name):
    press(page.get_by_role("dialog"), name)
    expect(page.get_by_role("dialog")).to_have_count(0)


def follow(within, name):
    within.get_by_role("link", name=name, exact=True).click()


def node(page, name):
    return page.locator(".node").filter(has=page.get_by_text(name, exact=True))


def rows(page):
    return page.locator("tbody tr")


def test_the_key_leaves_the_url_and_a_wrong_one_is_asked_for_again(page, site):
    assert KEY not in page.url
    press(page, "Sign out")
    page.goto("/#/pipelines")
    page.get_by_label("Key").fill("wrong")
    press(page, "Sign in")
    expect(page.get_by_role("alert")).to_have_text("The server refused that key.")
    assert page.errors and all("401" in error for error in page.errors)
    page.errors.clear()
    page.get_by_label("Key").fill(KEY)
    press(page, "Sign in")
    expect(page.locator("h1")).to_have_text("Pipelines")


def test_a_failure_is_followed_to_its_cause_and_recovered(page, site):
    page.goto(f"/#/runs/{start(site, 'Nightly')}")
    # Neither the handled failure before it nor the Fail activity after it is the cause.
    expect(page.locator(".outcome h2")).to_have_text(["Root cause: Copy table failed in Ingest", "All 3 failures"])
    expect(node(page, "Run ingest")).to_contain_text("1 failed inside")
    expect(page.locator(".outcome pre")).to_have_text(re.compile(r"^The path 'raw/returns.csv' .*\.csv\.$"))
    expect(node(page, "Publish")).to_contain_text("Skipped")
    expect(page.locator(".edge.bad:not(.untaken)")).to_have_count(1)
    expect(page.locator(".edge.untaken")).to_have_count(1)

    follow(page.locator(".outcome").first, "Copy table #3")
    expect(page.get_by_label("Activity run")).to_contain_text("Error 2200")
    page.reload()
    trail = page.locator("graph-canvas .crumbs")
    expect(trail.locator("> *")).to_have_text(["Nightly", "Ingest", "Each table", "Iteration 3"])
    follow(page, "Previous")
    expect(node(page, "Copy table")).to_contain_text("3 rows")
    follow(trail, "Each table")
    expect(node(page, "Copy table")).to_contain_text("1 of 4")
    follow(page, "Timeline")
    expect(page.locator(".track .good")).to_have_count(3)
    follow(trail, "Nightly")

    site.lab.file("lake/raw/returns.csv", "id,name\n9,late\n")
    expect(page.locator("h1")).to_contain_text("Nightly")
    press(page, "Rerun from failure")
    expect(page.locator("dialog li")).to_have_text(["Optional check", "Run ingest", "Go on", "Publish"])
    confirm(page, "Rerun")
    expect(page.locator("h1 .badge")).to_have_text("Succeeded")
    expect(page.locator(".outcome h2")).to_have_text("Succeeded after handling 1 failure")
    expect(rows(page).filter(has_text="Run ingest")).to_contain_text("1 ran, 3 reused")
    node(page, "Run ingest").click()
    node(page, "Each table").click()
    expect(rows(page).filter(has_text="reused")).to_have_count(3)
    rows(page).filter(has_not_text="reused").get_by_role("link", name="Copy table").click()
    expect(page.locator(".progress")).to_contain_text("Rows copied1")
    expect(page.locator(".panel .code").filter(has_text="Datasets")).to_contain_text('"fileName": "returns.csv"')
    press(page, "Rerun from here")
    expect(page.locator("dialog li")).to_have_text(["Copy tablefor returns"])
    confirm(page, "Rerun")
    expect(page.get_by_label("Activity run")).to_have_count(0)
    expect(page.locator("h1 .badge")).to_have_text("Succeeded")
    node(page, "Each table").click()
    expect(rows(page)).to_have_count(4)
    expect(rows(page).filter(has_text="reused")).to_have_count(3)  # only the chosen iteration ran again


def test_a_rerun_offers_a_fix_that_was_published_since(page, site):
    site.http.put("/pipelines/Mended", json={"properties": {"activities": [fail("Step", "not yet")]}})
    page.goto(f"/#/runs/{start(site, 'Mended')}")
    site.http.put("/pipelines/Mended", json={"properties": {"activities": [wait("Step")]}})
    for choice, status in (("pinned", "Failed"), ("published", "Succeeded")):
        before = page.url
        press(page, "Rerun from failure")
        page.get_by_label("Definitions").select_option(choice)
        press(page, "Rerun")
        expect(page.locator(".facts code")).not_to_have_text(before.rpartition("/")[2])
        expect(page.locator("h1 .badge")).to_have_text(status)


def test_a_copy_shows_its_progress(page, site):
    release = threading.Event()

    class Pages(BaseHTTPRequestHandler):
        def do_GET(self):
            is_last = self.path == "/last"
            release.wait(120 * is_last)
            self.send_response(200)
            if not is_last:
                self.send_header("Link", '</last>; rel="next"')
            self.end_headers()
            self.wfile.write(json.dumps([{"id": number} for number in range(1500)]).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Pages) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        settings = {"url": f"http://127.0.0.1:{server.server_port}", "authenticationType": "Anonymous"}
        site.lab.dataset("pages", "RestResource", site.lab.service("web", "RestService", settings, real=True))
        site.deploy()
        plan = {
            "name": "Fetch",
            "source": {"dataset": "pages"},
            "sink": {"linkedService": "lake", "location": "a/b.json"},
        }
        page.goto(f"/#/runs/{site.http.post('/assistant/run', json=plan).json()['runId']}")
        expect(page.locator(".node")).to_contain_text("In progress1,500 rows")
        page.locator(".node").click()
        expect(page.get_by_label("Copying")).to_be_visible()
        release.set()
        expect(page.locator(".node")).to_contain_text("Succeeded3,000 rows")
        server.shutdown()


def test_a_wide_graph_opens_at_its_failure_and_marks_what_was_mocked(page, site):
    chain = [wait(f"w{number}", after=[f"w{number - 1}"][:number]) for number in range(20)]
    factory = Factory()
    factory.add(Resource("pipeline", "Wide", {"activities": [*chain, fail("Last", "no", ["w19"]), wait("Alone")]}))
    with open_engine(Environment.read(site.lab.home)) as engine:
        engine.runtime.mock = lambda step: {}
        run_id = start_run(engine.runtime, factory, "Wide", {}, mocked=("w0",))
        eventually(lambda: site.http.get(f"/pipelineruns/{run_id}").json()["runEnd"])
    page.goto(f"/#/runs/{run_id}")
    expect(rows(page).filter(has_text="mocked")).to_contain_text(["w0"])
    expect(node(page, "Last")).to_be_in_viewport()
    expect(node(page, "Alone")).not_to_be_in_viewport()
    press(page, "Show all")
    for name in ("Alone", "Last"):
        expect(node(page, name)).to_be_in_viewport()


def test_a_run_is_polled_only_while_it_is_live_and_visible(page, site):
    page.clock.install()
    page.reload()
    page.goto(f"/#/runs/{start(site, 'Slow', to_end=False)}")
    expect(node(page, "Hold")).to_contain_text("In progress")
    page.evaluate("() => { const send = fetch; window.sent = 0; window.fetch = (...a) => (sent++, send(...a)) }")

    def requests_in_an_hour():
        return page.evaluate("-sent") + (page.clock.fast_forward(3_600_000) or page.evaluate("sent"))

    eventually(requests_in_an_hour)
    page.evaluate("() => { Object.defineProperty(document, 'hidden', {get: () => window.away}); window.away = true }")
    assert [requests_in_an_hour() for _ in range(5)] == [0] * 5
    page.evaluate("() => { window.away = false; document.dispatchEvent(new Event('visibilitychange')) }")
    press(page, "Cancel")
    press(page, "Cancel the run")
    expect(page.locator("h1 .badge")).to_have_text("Cancelled")
    assert [requests_in_an_hour() for _ in range(5)] == [0] * 5


def test_pipelines_show_problems_and_run_with_typed_parameters(page, site):
    page.goto("/#/pipelines?find=brok")
    expect(rows(page).filter(visible=True)).to_have_count(1)
    follow(page, "Broken")
    expect(page.locator(".problems")).to_contain_text("no parameter 'tabel'")
    expect(page.get_by_role("button", name="Run now")).to_be_disabled()

    page.goto("/#/pipelines/Typed?tab=definition")
    node(page, "Choose").click()
    expect(page.locator(".branch")).to_have_text(["True", "False"])
    press(page, "Run now")
    assert PASSWORD not in page.content()
    for name, value in {"day": "Monday", "count": "9007199254740993", "tables": "[oops"}.items():
        page.get_by_label(name).fill(value)
    page.get_by_role("dialog").get_by_label("full").select_option("true")
    press(page, "Run")
    expect(page.get_by_role("alert")).to_contain_text("needs a JSON array")
    assert "400" in page.errors.pop()
    page.get_by_label("tables").fill('["a", "b"]')
    press(page, "Run")
    expect(page.locator("h1 .badge")).to_have_text("Succeeded")
    node(page, "Choose").click()
    node(page, "Join").click()
    expect(page.get_by_label("Activity run")).to_contain_text(
        re.compile(r"Monday\|9007199254740994\|false\|b\|west", re.I)
    )


def test_windows_wait_and_are_cancelled_and_rerun(page, site):
    page.goto("/#/triggers")
    press(rows(page).filter(has_text="Rollup"), "Start")
    follow(page, "Rollup")
    expect(page.locator(".windows a.warn")).to_have_count(3)
    expect(rows(page).first).to_contain_text("Waiting for the window of 'Hourly'")
    press(rows(page).first, "Cancel")
    confirm(page, "Cancel the window")
    expect(page.locator(".windows a.halted")).to_have_count(1)
    site.http.post("/triggers/Hourly/start")
    expect(page.locator(".windows a.good")).to_have_count(2)
    press(rows(page).first, "Rerun")
    confirm(page, "Rerun")
    expect(page.locator(".windows a.good")).to_have_count(3)
    press(page, "Stop")
    expect(page.locator("h1 .badge")).to_have_text("Stopped")
    page.locator(".windows a").last.click()
    follow(rows(page), "Tick")
    expect(page.locator(".facts")).to_contain_text("Started byRollup")


def test_the_assistant_makes_a_copy_whose_watermark_can_be_changed(page, site):
    follow(page, "New copy")
    page.get_by_label("Read from").select_option(label="shop (AzureSqlDatabase)")
    page.get_by_label("Table").fill("dbo.orders")
    press(page, "Preview rows")
    expect(page.locator(".preview td")).to_have_text(["1", "a", "2", "b"])
    page.get_by_label("Path").fill("export/orders")
    expect(page.locator(".preview td")).to_have_count(4)
    page.get_by_label("Table").first.fill("orders")
    expect(page.locator(".preview td")).to_have_count(0)
    page.get_by_label("Name").fill("Export")
    page.get_by_label("Load").select_option("incremental")
    page.get_by_label("Growing column").fill("id")
    press(page, "Write the definitions")
    with page.expect_download() as saved:
        press(page.locator(".code").last, "Download")
    assert json.loads(saved.value.path().read_text())["name"] == "Export"
    press(page, "Run once")
    expect(node(page, "Copy").first).to_contain_text("Succeeded2 rows")
    page.go_back()
    for label, value in {"Table": "orders", "Path": "export/orders", "Growing column": "id"}.items():
        expect(page.get_by_label(label).first).to_have_value(value)

    follow(page, "Watermarks")
    expect(page.locator("td code")).to_have_text("2")
    press(page, "Set")
    page.get_by_label("Value").fill("02")
    expect(page.get_by_role("dialog")).to_contain_text("nothing changes")
    page.get_by_label("Value").fill("1")
    expect(page.get_by_role("dialog")).to_contain_text("rows whose id is 1 or more. Those up to 2 were copied before")
    press(page.get_by_role("dialog"), "Set")
    expect(page.locator("td code")).to_have_text("1")
    press(page, "Reset")
    expect(page.get_by_role("dialog")).to_contain_text("takes all rows, from the beginning")
    press(page.get_by_role("dialog"), "Reset")
    expect(page.locator(".empty")).to_contain_text("No watermarks")


def test_a_runs_warnings_are_shown_as_text_and_marked_in_the_list(page, site):
    page.goto(f"/#/runs/{start(site, 'Tick')}")
    expect(page.locator("h1")).to_contain_text("Tick")
    expect(page.locator(".warnings")).to_have_count(0)
    start(site, "Unmatched")
    follow(page, "Runs")
    marked = rows(page).filter(has=page.get_by_text("1 warning", exact=True))
    expect(marked).to_have_count(1)
    follow(marked, "Unmatched")
    expect(page.locator(".warnings h2")).to_have_text("1 warning")
    expect(page.locator(".warnings li b")).to_have_text(f"copy {HOSTILE}")
    expect(page.locator(".warnings li")).to_contain_text(f"{HOSTILE}*")
    assert page.locator("main img").count() == 0


def test_names_and_data_stay_text(page, site):
    def shows_text(selector):
        expect(page.locator(selector).first).to_contain_text(HOSTILE)
        assert page.locator("main img, dialog img").count() == 0

    site.http.post("/watermarks/set", json={"name": HOSTILE, "value": HOSTILE})
    follow(page, "Watermarks")
    shows_text("td code")
    site.http.post("/watermarks/reset", json={"name": HOSTILE})
    follow(page, "Triggers")
    follow(page, HOSTILE)
    shows_text("h1")
    follow(page, "Pipelines")
    expect(page.locator("h1")).to_have_text("Pipelines")
    follow(page, HOSTILE)
    shows_text("h1")
    press(page, "Run now")
    shows_text("dialog label")
    press(page, "Run")
    shows_text(".outcome pre")
    expect(node(page, "__proto__")).to_contain_text("Succeeded")
    page.locator(".outcome a").last.click()
    shows_text(".panel .banner")
    expect(page.locator(".panel .code").first).to_contain_text(json.dumps(HOSTILE))
    follow(page, "Runs")
    page.get_by_label("Pipeline").select_option(HOSTILE)
    expect(rows(page)).to_have_count(1)
    shows_text("td .clip")


def test_long_lists_come_a_page_at_a_time(page, site):
    with open_engine(Environment.read(site.lab.home)) as engine:
        seed_runs(engine.runtime, 1400)
        large = seed_large_run(engine.runtime, 10_000)
    page.goto("/#/runs?pipeline=Load02")
    expect(rows(page).filter(has_text="Load02")).to_have_count(50)
    follow(page, "Older")
    expect(rows(page)).to_have_count(20)
    follow(page, "Failed")
    expect(rows(page)).to_have_count(3)
    page.get_by_label("Period").select_option("1")
    expect(rows(page)).to_have_count(1)
    page.go_back()
    expect(page.get_by_label("Period")).to_have_value("")

    page.goto(f"/#/runs/{large}")
    expect(page.locator(".outcome").first).to_contain_text("Copy #9999")
    node(page, "Each table").click()
    expect(rows(page)).to_have_count(100)
    follow(page.locator(".pager"), "Next")
    expect(page.locator(".pager")).to_contain_text("101–200 of 9,999")
    expect(rows(page).first).to_be_in_viewport()
    follow(page, "Failed 1")
    expect(rows(page)).to_contain_text(["t9999"])


def test_a_trigger_run_with_a_message_still_says_what_it_was_for(page, site):
    target = {"pipelineReference": {"referenceName": "Tick"}, "parameters": {"a": "@triggerBody().absent"}}
    trigger = {"type": "CustomEventsTrigger", "runtimeState": "Started", "pipelines": [target]}
    site.http.put("/triggers/Custom", json={"properties": trigger})
    site.http.post("/events", json={"id": "1", "eventType": "done", "subject": "sales/eu"})

    page.goto("/#/triggers/Custom")

    expect(page.locator("tbody tr", has_text="could not be evaluated")).to_contain_text("sales/eu")


def test_a_double_click_or_a_lost_answer_makes_one_action(page, site):
    site.http.put("/pipelines/Once", json={"properties": {"activities": [fail("Step", "no")]}})
    page.goto(f"/#/runs/{start(site, 'Once')}")
    page.get_by_role("button", name="Rerun all").dblclick()
    expect(page.get_by_role("dialog")).to_have_count(1)
    page.route("**/rerun", lambda route: (route.fetch(), route.abort()), times=1)
    press(page, "Rerun")
    expect(page.get_by_role("alert")).to_have_text("The server cannot be reached.")
    assert "ERR_FAILED" in page.errors.pop()
    page.get_by_role("button", name="Rerun", exact=True).dblclick()
    expect(page.locator(".facts")).to_contain_text("Rerun of")
    assert len(site.http.get("/views/runs?pipeline=Once").json()["value"]) == 2

    page.goto(f"/#/triggers/{quote(HOSTILE, safe='')}")
    expect(page.locator(".facts")).to_contain_text("Every day at 06:00 (UTC)")
    start_button = page.get_by_role("button", name="Start")
    start_button.click()
    expect(page.locator("h1 .badge")).to_have_text("Started")
    assert start_button.is_disabled()


def test_the_run_form_sends_exactly_what_it_shows(page, site):
    parameters = {name: {"type": "string", "defaultValue": "usual"} for name in ("cleared", "nulled", "lines", "kept")}
    parameters |= {"blank": {"type": "string"}, "size": {"type": "int", "defaultValue": 3}}
    parameters["login"] = {"type": "object", "defaultValue": {"user": "a", "password": PASSWORD}}
    read = [f"pipeline().parameters.{name}" for name in parameters if name != "login"]
    login = "concat(pipeline().parameters.login.user, pipeline().parameters.login.password)"
    check = {"expression": expression(f"@equals({login}, 'b{PASSWORD}')"), "ifFalseActivities": [fail("Wrong", "no")]}
    activities = [note("Show", f"@string(createArray({', '.join(read)}))"), activity("Check", "IfCondition", check)]
    properties = {"activities": activities, "parameters": parameters, "variables": {"note": {"type": "String"}}}
    site.http.put("/pipelines/Exact", json={"properties": properties})
    page.goto("/#/pipelines/Exact")
    press(page, "Run now")
    form = page.get_by_role("dialog")
    form.get_by_label("login").fill(form.get_by_label("login").input_value().replace('"a"', '"b"'))
    for name, value in {"cleared": "", "size": "", "lines": "one\ntwo"}.items():
        form.get_by_label(name).fill(value)
    press(form.locator(".argument", has_text="nulled"), "Null")
    press(form.locator(".argument", has_text="blank"), "Empty")
    press(form, "Run")
    expect(page.get_by_role("alert")).to_contain_text("Give 'size' a value")
    press(form.locator(".argument", has_text="size"), "Default")
    press(form, "Run")
    expect(page.locator("h1 .badge")).to_have_text("Succeeded")
    shown = site.http.get(f"/pipelineruns/{page.url.rpartition('/')[2]}").json()["variables"]["note"]
    assert json.loads(shown) == ["", None, "one\ntwo", "usual", "", 3]


def test_a_loop_shows_true_counts_and_its_items(page, site):
    check = activity("Check", "IfCondition", {"expression": expression("@equals(item(), 107)")})
    check["typeProperties"]["ifTrueActivities"] = [fail("Bad", "no")]
    loops = [each("Forty", "@range(100, 40)", [check]), each("Held", "@range(0, 40)", [wait("Hold", 600)])]
    call = copy(*(reference("Dataset", name, table="absent") for name in ("raw", "bronze")), name="Call")
    call["policy"] = {"retry": 1, "retryIntervalInSeconds": 600}
    site.http.put("/pipelines/Loops", json={"properties": {"activities": [*loops, call]}})
    run_id = start(site, "Loops", to_end=False)
    page.goto(f"/#/runs/{run_id}")
    expect(node(page, "Forty")).to_contain_text("Failed1 of 40")
    expect(node(page, "Held")).to_contain_text("0 of 40 done")
    expect(node(page, "Call")).to_contain_text("Retryingin 9 min")
    expect(page.locator(".failures li")).to_have_text(["Bad #8107no"])
    node(page, "Held").click()
    expect(node(page, "Hold")).to_contain_text("In progress20 of 40")
    expect(rows(page).locator(".item")).to_have_text([str(number) for number in range(20)])
    site.http.post(f"/pipelineruns/{run_id}/cancel")


def test_a_failed_window_that_blocks_a_trigger_is_one_click_away(page, site):
    site.http.put("/pipelines/Fragile", json={"properties": {"activities": [fail("Step", "no")]}})
    rules = {"frequency": "Hour", "interval": 1, "startTime": "2024-01-01T00:00:00Z", "endTime": "2024-01-01T03:00:00Z"}
    own = {"type": "SelfDependencyTumblingWindowTriggerReference", "offset": "-01:00:00"}
    other = {"type": "TumblingWindowTriggerDependencyReference", "offset": "01:00:00"}
    other["referenceTrigger"] = {"referenceName": "Chain", "type": "TriggerReference"}
    for name, dependency in {"Chain": own, "Behind": other}.items():
        trigger = {"type": "TumblingWindowTrigger", "pipeline": {"pipelineReference": {"referenceName": "Fragile"}}}
        trigger |= {"runtimeState": "Started", "typeProperties": rules | {"dependsOn": [dependency]}}
        site.http.put(f"/triggers/{name}", json={"properties": trigger})
    follow(page, "Triggers")
    # It needs only windows that are waiting themselves.
    behind = rows(page).filter(has=page.get_by_role("link", name="Behind"))
    expect(behind.locator(".badge")).to_have_text("Blocked")
    follow(behind, "failed window 2024-01-01 00:00:00 of Chain")
    expect(page.locator("tr.selected")).to_contain_text("Failed2024-01-01 00:00:00")

    window = f"/triggers/Chain/triggerRuns/{page.url.rpartition('=')[2]}"
    runs = []
    for _ in range(2):
        assert site.http.post(f"{window}/rerun", headers={"Idempotency-Key": "one"}).status_code == 200
        eventually(lambda: site.http.get(window).json()["status"] == "Failed")
        runs.append(site.http.get(window).json()["triggeredPipelines"])
    assert runs[0] == runs[1]
    site.http.put("/pipelines/Fragile", json={"properties": {"activities": [wait("Step")]}})
    press(page, "Rerun that window")
    confirm(page, "Rerun")
    expect(page.locator(".windows a.good")).to_have_count(3)


def test_the_page_stays_fresh_and_says_when_it_is_not(page, site):
    page.clock.install()
    page.goto("/#/pipelines")
    page.reload()
    page.get_by_label("Find a pipeline").fill("later")
    site.http.put("/pipelines/Later", json={"properties": {"activities": []}})
    expect(rows(page).filter(visible=True)).to_contain_text(["Later"])
    expect(page.get_by_label("Find a pipeline")).to_be_focused()

    held = []
    page.route("**/views/pipelines", lambda route: held.append(route))
    eventually(lambda: page.clock.fast_forward(5000) or page.locator("#connection").inner_text())
    page.unroute_all(behavior="ignoreErrors")
    eventually(
        lambda: (
            page.clock.fast_forward(30_000)
            or page.wait_for_timeout(200)
            or not page.locator("#connection").inner_text()
        )
    )

    with page.expect_popup() as opened:
        page.evaluate("open(location.href)")
    press(opened.value, "Sign out")
    expect(page.locator("h1")).to_have_text("Sign in")


CONTRASTS = """() => ["good", "bad", "busy", "warn", "halted", "idle"].map((tone) => {
  const badge = document.body.appendChild(document.createElement("span"));
  badge.className = `badge ${tone}`;
  const paint = new OffscreenCanvas(1, 1).getContext("2d");
  const [dark, light] = ["color", "backgroundColor"].map((key) => {
    paint.fillStyle = getComputedStyle(badge)[key];
    paint.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...paint.getImageData(0, 0, 1, 1).data].map((value) => ((value / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  }).sort((a, b) => a - b);
  return light / dark;
})"""


def test_badges_have_the_contrast_that_wcag_asks_for(page):
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        assert min(page.evaluate(CONTRASTS)) >= 4.5
