"""The API under `serve --edit` reads and writes the factory's files."""

import json
import shutil
from pathlib import Path

import pytest

from api.documents import COLLECTIONS
from shared.credentials import MASK
from shared.editing.folder import Folder
from shared.runs.history import list_runs
from tests.harness import activity, expression, reference
from tests.studio.conftest import editor_of
from tests.studio.test_text import STRIDE, git_folders
from triggers.tick import tick

WAIT = activity("Wait", "Wait", {"waitTimeInSeconds": 0})


def contents(folder):
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def stored(lab, path):
    return json.loads((lab.factory / f"{path}.json").read_text())


def test_an_edit_keeps_the_rest_of_the_file_and_is_published(lab, edit):
    file = lab.factory / "pipeline" / "Other name.json"
    text = '\ufeff{\r\n  "x": 1.50, // mine\r\n  "name": "P",\r\n  "properties": {\r\n    "Activities": [],\r\n    "concurrency": 1\r\n  }\r\n}\r\n'  # noqa: E501
    file.write_bytes(text.encode())
    file.chmod(0o640)
    editor = edit()
    document = editor.call("GET", "/pipelines/p")
    document["properties"]["concurrency"] = 2
    editor.call("PUT", "/pipelines/p", document, if_match=document["etag"])
    assert contents(lab.factory) == {"pipeline/Other name.json": text.replace('cy": 1', 'cy": 2').encode()}
    assert file.stat().st_mode & 0o777 == 0o640
    assert '"concurrency": 2' in editor.call("GET", "/views/pipelines/P")["definition"]["text"]


def test_an_empty_folder_is_filled_and_emptied(lab, edit):
    editor = edit()
    editor.call("PUT", "/linkedservices/Lake", {"properties": {"type": "AzureBlobFS"}})
    editor.call("PUT", "/globalParameters/default", {"properties": {"n": {"type": "int", "value": 1}}})
    assert contents(lab.factory)["linkedService/Lake.json"] == (
        b'{\n\t"name": "Lake",\n\t"properties": {\n\t\t"type": "AzureBlobFS"\n\t}\n}'
    )
    assert stored(lab, "factory/factory")["properties"]["globalParameters"]["n"]["value"] == 1
    editor.call("DELETE", "/linkedservices/lake")
    assert list(contents(lab.factory)) == ["factory/factory.json"]
    assert editor.send("DELETE", "/linkedservices/lake")[0] == 204


@pytest.mark.parametrize("method", ["PUT", "DELETE"])
def test_a_change_on_disk_is_never_overwritten_unseen(lab, edit, method):
    lab.pipeline("P", [])
    editor = edit()
    old = editor.call("GET", "/pipelines/P")
    lab.pipeline("P", [WAIT])
    lab.pipeline("New", [])
    before = contents(lab.factory)
    assert editor.refusal(method, "/pipelines/P", old, if_match=old["etag"])[0] == 412
    assert editor.refusal(method, "/pipelines/P", old)[0] == 412
    assert editor.refusal(method, "/pipelines/New", old)[0] == 412
    assert contents(lab.factory) == before
    assert editor.call("GET", "/pipelines/P")["properties"]["activities"] == [WAIT]
    editor.call(method, "/pipelines/P", old)


@pytest.mark.parametrize("name", ["../Up", "..", "a\\b", "C:x", "nul", ".hidden", "a\n", "x" * 141, "Taken"])
def test_a_name_must_make_a_new_file_in_the_folder(lab, edit, name):
    lab.pipeline("P", [])
    (lab.factory / "pipeline" / "Taken.json").write_text('{"name": "Q", "properties": {"activities": []}}')
    editor, before = edit(), contents(lab.factory)
    editor.refusal("PUT", f"/pipelines/{name}", {"properties": {}})
    for action in ("copy", "rename"):
        editor.refusal("POST", f"/studio/{action}", {"kind": "pipeline", "name": "P", "to": name})
    assert contents(lab.factory) == before


def test_a_link_out_of_the_folder_is_not_written_through(lab, edit):
    (outside := lab.folder / "outside").mkdir()
    (lab.factory / "dataset").symlink_to(outside)
    assert "outside the factory" in edit().refusal("PUT", "/datasets/D", {"properties": {}})[1]
    assert contents(outside) == {}


def test_a_mask_is_never_saved(lab, edit):
    call = activity("Call", "WebActivity", {"url": "@activity('Wait').output.a"}, policy={"secureInput": True})
    lab.pipeline("P", [WAIT, call])
    lab.service("Db", "AzureSqlDatabase", {"connectionString": "Server=a;Password=hunter2"})
    editor = edit()
    service = editor.call("GET", "/linkedservices/Db")["properties"]
    assert "hunter2" not in str([service, editor.call("GET", "/studio/index")])
    editor.call("PUT", "/linkedservices/Db", {"properties": service | {"description": "Sales"}})
    editor.call("POST", "/studio/copy", {"kind": "linkedService", "name": "Db", "to": "Twin"})
    assert "hunter2" in stored(lab, "linkedService/Twin")["properties"]["typeProperties"]["connectionString"]
    assert MASK in editor.refusal("PUT", "/linkedservices/New", {"properties": service})[1]
    properties = editor.call("GET", "/pipelines/P")["properties"]
    renames = [["activity", "Call", "Ask"], ["activity", "Wait", "Pause"]]
    for part, name, to in renames:
        body = {"properties": properties, "part": part, "name": name, "to": to}
        properties = editor.call("POST", "/studio/renamePart", body)["properties"]
    editor.call("PUT", "/pipelines/P", {"properties": properties, "renames": renames})
    saved = stored(lab, "pipeline/P")["properties"]["activities"][1]
    assert (saved["name"], saved["typeProperties"]) == ("Ask", {"url": "@activity('Pause').output.a"})


@pytest.fixture
def linked(lab):
    rows = lab.dataset("Rows", "Json", lab.service("Lake", "AzureBlobFS"), {"location": {"fileName": "Rows"}})
    lab.pipeline("Rows", [activity("Look", "Lookup", {"dataset": rows | {"referenceName": "rows"}})])
    lab.pipeline("Parent", [activity("Call", "ExecutePipeline", {"pipeline": reference("Pipeline", "Rows")})])
    lab.add("dataflow", "Flow", {"typeProperties": {"sources": [{"name": "Rows", "dataset": rows}]}})
    return lab


def test_references_follow_a_rename(linked, edit):
    editor, before = edit(), contents(linked.factory)
    answer = editor.call("POST", "/studio/rename", {"kind": "dataset", "name": "Rows", "to": "Lines"})
    assert answer == {"changed": ["dataflow/Flow.json", "pipeline/Rows.json"]}
    after = contents(linked.factory)
    assert after.pop("dataset/Lines.json") == before.pop("dataset/Rows.json").replace(b"Rows", b"Lines", 1)
    assert after.pop("pipeline/Rows.json") == before.pop("pipeline/Rows.json").replace(b'"rows"', b'"Lines"')
    assert after.pop("dataflow/Flow.json") == before.pop("dataflow/Flow.json").replace(
        b'Name": "Rows', b'Name": "Lines'
    )
    assert after == before
    editor.call("POST", "/studio/rename", {"kind": "dataset", "name": "Lines", "to": "LINES"})
    assert stored(linked, "dataset/LINES")["name"] == "LINES"


def test_creating_copying_renaming_and_deleting_are_undone_in_turn(linked, edit):
    (linked.factory / "linkedService/Lake.json").chmod(0o600)
    editor, states = edit(), []
    for method, path, body in (
        ("PUT", "/pipelines/New", {"properties": {"activities": []}}),
        ("POST", "/studio/copy", {"kind": "dataset", "name": "Rows", "to": "More"}),
        ("POST", "/studio/rename", {"kind": "dataset", "name": "Rows", "to": "Lines"}),
        ("POST", "/studio/rename", {"kind": "dataset", "name": "Lines", "to": "LINES"}),
        ("DELETE", "/linkedservices/Lake", None),
    ):
        states.append(contents(linked.factory))
        editor.call(method, path, body)
    assert "no longer" in editor.refusal("POST", "/studio/undo", {"text": "Created New"})[1]
    while len(states) > 1:
        editor.call("POST", "/studio/undo", {"text": editor.call("GET", "/studio/index")["undoable"]["text"]})
        assert contents(linked.factory) == states.pop()
    assert (linked.factory / "linkedService/Lake.json").stat().st_mode & 0o777 == 0o600
    linked.pipeline("New", [WAIT])
    assert editor.call("GET", "/studio/index")["undoable"] is None
    assert "no longer" in editor.refusal("POST", "/studio/undo", {"text": "Created New"})[1]


def test_a_rename_that_fails_halfway_changes_nothing(linked, edit, monkeypatch):
    editor, before, replace = edit(), contents(linked.factory), Path.replace

    def full_at_the_pipeline(path, target):
        if target.parent.name == "pipeline":
            raise OSError(28, "No space left on device")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", full_at_the_pipeline)
    assert "No space" in editor.refusal("POST", "/studio/rename", {"kind": "dataset", "name": "Rows", "to": "X"})[1]
    assert contents(linked.factory) == before


def test_an_overridden_service_keeps_its_name(lab, edit):
    lab.service("Db", "AzureSqlDatabase", real=True)
    assert (
        "--overrides" in edit().refusal("POST", "/studio/rename", {"kind": "linkedService", "name": "Db", "to": "X"})[1]
    )


def test_expressions_follow_a_renamed_parameter_or_variable(edit):
    value = "@concat(pipeline().parameters.day, pipeline()?.parameters?.DAY, 'day', variables('day'))"
    setting = activity("Set", "SetVariable", {"variableName": "day", "value": expression(value)})
    properties, editor = {"activities": [setting], "parameters": {"day": {}}, "variables": {"day": {}}}, edit()
    for part, to in (("parameter", "the day"), ("variable", "it's")):
        body = {"properties": properties, "part": part, "name": "day", "to": to}
        properties = editor.call("POST", "/studio/renamePart", body)["properties"]
    value = "@concat(pipeline().parameters['the day'], pipeline()?.parameters?['the day'], 'day', variables('it''s'))"
    assert properties["activities"][0]["typeProperties"] == {"variableName": "it's", "value": expression(value)}
    assert [*properties["parameters"], *properties["variables"]] == ["the day", "it's"]


def test_a_draft_has_its_problems_located(linked, edit):
    inner = [WAIT, activity("Slow", "Wait", {"waitTimeInSeconds": "@variables('no')"})]
    look = activity("Look", "Lookup", {"dataset": reference("Dataset", "Rows")})
    activities = [look, activity("Each", "ForEach", {"items": [], "activities": inner})]
    drafts = [
        {"kind": "pipeline", "name": "Parent", "properties": {"activities": activities}},
        {"kind": "linkedService", "name": "Lake", "properties": {"type": "Nothing"}},
    ]
    before = contents(linked.factory)
    found = edit().call("POST", "/studio/check", {"kind": "pipeline", "name": "Parent", "drafts": drafts})["problems"]
    assert {each["path"]: each["message"][:38] for each in found} == {
        "activities[1].typeProperties.activities[1].typeProperties.waitTimeInSeconds": (
            "Pipeline 'Parent' has no variable 'no'"
        ),
        "activities[0]": "In linked service 'Lake': The linked s",
    }
    assert contents(linked.factory) == before


def test_forms_come_from_the_models(edit):
    forms = edit().call("GET", "/studio/forms")
    assert forms["models"][forms["activities"]["Lookup"]["model"]][::2] == [
        {"key": "dataset", "shape": {"kind": "reference", "to": "dataset"}, "required": True},
        {"key": "firstRowOnly", "shape": {"kind": "boolean"}, "default": True},
    ]
    assert "ExecuteWranglingDataflow" in forms["activities"]


def test_a_trigger_fires_only_once_it_is_asked_to(lab, edit):
    rules = {"frequency": "Hour", "interval": 1, "startTime": "2020-01-01T00:00:00Z", "endTime": "2020-01-01T01:00:00Z"}
    target = {"pipelineReference": lab.pipeline("P", [WAIT])}
    trigger = {"type": "TumblingWindowTrigger", "runtimeState": "Started", "typeProperties": rules, "pipeline": target}
    lab.add("trigger", "Hourly", trigger)
    assert lab.cli("deploy", lab.factory).code == 0
    editor = edit()
    editor.call("PUT", "/triggers/Hourly", {"properties": trigger | {"description": "Each hour"}})
    tick(editor.runtime)
    assert list(list_runs(editor.runtime.tables)) == []
    assert editor.call("GET", "/triggerStatuses")["value"][0]["runtimeState"] == "Stopped"
    editor.call("POST", "/triggers/Hourly/start")
    tick(editor.runtime)
    assert [run.pipeline_name for run in list_runs(editor.runtime.tables)] == ["P"]


def test_only_a_git_folder_is_edited(lab):
    (lab.folder / "loose").mkdir()
    (lab.folder / "loose" / "P.json").write_text('{"properties": {"activities": []}}')
    lab.pipeline("P", [])
    for path, message in (("loose", "another layout"), ("missing", "no folder"), (".", "Did you mean")):
        output = lab.cli("serve", lab.folder / path, "--edit", "--port", "0")
        assert output.code == 2 and message in output.err


def test_saving_what_was_read_changes_no_byte_of_the_corpus(tmp_path, monkeypatch):
    count = 0
    for number, original in enumerate(git_folders()):
        folder = shutil.copytree(original, tmp_path / str(number))
        with (
            editor_of(folder, tmp_path / f"home{number}", tmp_path / "local") as editor,
            monkeypatch.context() as patch,
        ):
            patch.setattr(Folder, "refresh", lambda _: None)  # which would list the folder for each file
            for collection in COLLECTIONS.values():
                for document in editor.call("GET", f"/{collection}")["value"][::STRIDE]:
                    status, answer = editor.send("PUT", f"/{collection}/{document['name']}", document)
                    assert status in (200, 400), answer
                    count += status == 200
        assert contents(folder) == contents(original)
    assert count > 1000 / STRIDE


@pytest.mark.parametrize(
    ("name", "shown"), [("day", "Mon"), ("secure", MASK), ("password", MASK), ("dbPassword", MASK)]
)
def test_an_expression_has_a_value_before_any_run_but_shows_no_secret(lab, edit, name, shown):
    declared = {each: {"type": "string", "defaultValue": "Mon"} for each in ("day", "password", "dbPassword")}
    lab.pipeline("P", [WAIT], parameters=declared | {"secure": {"type": "SecureString"}})
    text = f"@concat(pipeline().parameters.{name}, '!')"
    body = {"pipeline": "P", "activity": "Wait", "expression": text, "parameters": {"secure": "a", "dbPassword": "b"}}
    assert edit().call("POST", "/studio/evaluate", body)["value"] == f"{shown}!"


def test_refusals_show_no_secret_and_say_where_a_mask_was_copied_to(lab, edit):
    web = {"url": "https://example.invalid", "method": "GET", "headers": {"Authorization": "@concat('hunter2', no())"}}
    lab.pipeline("P", [activity("Web", "WebActivity", web)])
    editor = edit()
    for route, more in (("/studio/run", {}), ("/debugRuns", {"factory": None})):
        message = editor.refusal("POST", route, {"pipeline": "P"} | more)[1]
        assert "Authorization" in message and "hunter2" not in message
    [shown] = editor.call("GET", "/pipelines/P")["properties"]["activities"]
    message = editor.refusal("PUT", "/pipelines/P", {"properties": {"activities": [shown, shown | {"name": "Too"}]}})[1]
    assert "activities['Too'].typeProperties.headers.Authorization" in message


@pytest.mark.parametrize("parameters", [3, {"x": 1}])
def test_a_preview_of_a_malformed_draft_is_refused(lab, edit, parameters):
    properties = {"type": "Json", "linkedServiceName": lab.service("Lake", "AzureBlobFS"), "parameters": parameters}
    drafts = [{"kind": "dataset", "name": "D", "properties": properties}]
    assert "parameters" in edit().refusal("POST", "/studio/preview", {"name": "D", "drafts": drafts})[1]
