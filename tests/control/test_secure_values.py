import base64
import json

import pytest

from shared.runs.masking import MASK, masked_error
from tests.control.steps import TEXT, assign, execute, fails, for_each, size_of, wait, when
from tests.harness import activity

SECRET = "hunter2-s3cret"
PASSWORD = {"password": {"type": "SecureString"}}


def assert_nowhere(lab, *secrets):
    shown = json.dumps([lab.show(run["runId"]) for run in lab.runs()]).encode()
    stored = b"".join(file.read_bytes() for file in lab.home.rglob("*") if file.is_file())
    histories = (
        str([lab.backend.histories(run["runId"]) for run in lab.runs()]).encode() if hasattr(lab, "backend") else b""
    )
    for secret in secrets:
        assert secret.encode() not in shown + stored + histories


def test_a_secure_parameter_and_all_that_is_made_from_it_are_masked(any_lab):
    encoded = base64.b64encode(f"me:{SECRET}".encode()).decode()
    child = any_lab.pipeline(
        "child", [fails("leak", message="got @{pipeline().parameters.plain}")], parameters={"plain": TEXT}
    )
    run = any_lab.run(
        [
            assign("derive", "header", "@base64(concat('me:', pipeline().parameters.password))"),
            when(
                "if",
                f"@equals(length(variables('header')), {len(encoded)})",
                [assign("used", "seen", "yes")],
                after=["derive"],
            ),
            for_each("loop", "@array(variables('header'))", [size_of(any_lab, "path", "@item()")], ["derive"]),
            execute("call", child, plain="@pipeline().parameters.password"),
            assign("convert", "seen", "@string(int(toUpper(pipeline().parameters.password)))"),
            assign("public", "other", "@pipeline().parameters.name"),
        ],
        {"password": SECRET, "name": "visible"},
        parameters=PASSWORD | {"name": TEXT},
        variables={"header": TEXT, "seen": TEXT, "other": TEXT},
    )

    assert run["parameters"] == {"password": "**********", "name": "visible"}
    assert run["variables"] == {"header": "**********", "seen": "yes", "other": "visible"}
    assert [run.statuses[name] for name in ("path", "call", "convert")] == ["Failed"] * 3
    assert_nowhere(any_lab, SECRET, SECRET.upper(), encoded)


def test_a_secure_output_is_hidden_but_can_be_read(any_lab):
    any_lab.file(f"lake/c/{SECRET}", "12345")
    hidden = size_of(any_lab, "get", SECRET, policy={"secureInput": True, "secureOutput": True})
    keep = assign("keep", "name", "@activity('get').output.itemName", ["get"])
    use = when("if", "@equals(activity('get').output.size, 5)", [assign("used", "seen", "yes")], after=["get"])
    run = any_lab.run([hidden, keep, use], variables={"name": TEXT, "seen": TEXT})

    assert run.last("get")["input"] == {"SecureInput": "**********"}
    assert run.output("get") == {"SecureOutput": "**********"}
    assert run["variables"] == {"name": "**********", "seen": "yes"}
    assert_nowhere(any_lab, SECRET)


def test_secure_input_stays_out_of_the_error(any_lab):
    run = any_lab.run([size_of(any_lab, "get", SECRET, policy={"secureInput": True})])

    assert "**********" in run.error("get")
    assert_nowhere(any_lab, SECRET)


@pytest.mark.parametrize("key", ["another key, also long enough to be used", "short"])
def test_another_key_is_refused_clearly(lab, monkeypatch, key):
    run = lab.run([fails("a")])
    monkeypatch.setenv("HEADRACE_ENCRYPTION_KEY", key)

    output = lab.cli("rerun", run["runId"])

    assert output.code == 2
    assert "HEADRACE_ENCRYPTION_KEY" in output.err
    assert lab.show(run["runId"])["status"] == "Failed"


def test_data_cannot_pose_as_a_key_vault_reference(lab, monkeypatch):
    lab.file("lake/c/f", "x")
    vault = lab.service("vault", "AzureKeyVault", {"baseUrl": "https://v.vault.azure.net"})
    secret = {"type": "AzureKeyVaultSecret", "store": vault, "secretName": "key"}
    written, computed = size_of(lab, "written", "f"), size_of(lab, "computed", "f")
    monkeypatch.setenv("HEADRACE_SECRET_KEY", "size")
    written["typeProperties"]["fieldList"] = [secret]
    computed["typeProperties"]["fieldList"] = ["@pipeline().parameters.data"]

    run = lab.run([written, computed], {"data": secret}, parameters={"data": {"type": "Object"}})

    assert run.statuses == {"written": "Succeeded", "computed": "Failed"}


def test_errors_quote_no_part_of_a_secure_value(lab):
    token = "".join(f"t{index}" for index in range(60))
    child = lab.pipeline("child", [], parameters={"n": {"type": "Int"}})
    condition = {"items": "@array(pipeline().parameters.password)", "condition": "@equals(int(toUpper(item())), 1)"}
    run = lab.run(
        [
            activity("filter", "Filter", condition),
            wait("wait", "@pipeline().parameters.password"),
            execute("call", child, n="@pipeline().parameters.password"),
            execute("hidden", child, n=SECRET) | {"policy": {"secureInput": True}},
        ],
        {"password": token},
        parameters=PASSWORD,
    )

    assert set(run.statuses.values()) == {"Failed"}
    assert_nowhere(lab, token[:20], token[:20].upper(), SECRET)


@pytest.mark.parametrize("declared", ["SecureString", "String"])
@pytest.mark.parametrize(
    "name", ["@string(int(split(dataset().p, '-')[0]))", "@base64(dataset().p)", "@substring(dataset().p, 1, 3)"]
)
def test_what_a_dataset_makes_of_a_secret_stays_out_of_the_error(lab, declared, name):
    lake = lab.service("lake", "AzureBlobStorage")
    location = {"type": "AzureBlobStorageLocation", "container": "c", "fileName": name}
    dataset = lab.dataset("d", "Binary", lake, {"location": location}, parameters={"p": {"type": declared}})
    dataset["parameters"] = {"p": "@pipeline().parameters.password"}
    get = activity("get", "GetMetadata", {"dataset": dataset, "fieldList": ["size"]})

    run = lab.run([get], {"password": "zqxjv2-s3cret"}, parameters=PASSWORD)

    assert "secure values" in run.error("get") or "**********" in run.error("get")
    assert_nowhere(lab, "zqxjv2", "/qxj", base64.b64encode(b"zqxjv2-s3cret").decode())


def test_pieces_that_a_parser_quotes_and_numbers_stay_out_of_errors(lab):
    service = lab.service("db", "AzurePostgreSql", {"connectionString": "Server=example.invalid"})
    script = {"scripts": [{"type": "Query", "text": "SELECT 1 FROM @{pipeline().parameters.password}"}]}
    run = lab.run(
        [
            activity("script", "Script", script, linkedServiceName=service),
            wait("wait", "@mul(int(pipeline().parameters.pin), -1)"),
            size_of(lab, "literal", "@string(int('wvutsr'))", policy={"secureInput": True}),
        ],
        {"password": "zqxjv, kpwmb", "pin": "90817263"},
        parameters=PASSWORD | {"pin": {"type": "SecureString"}},
    )

    assert set(run.statuses.values()) == {"Failed"}
    assert_nowhere(lab, "zqxjv", "kpwmb", "90817263", "wvutsr")


@pytest.mark.parametrize(
    ("secrets", "message", "shown"),
    [
        (["tiger/lily"], "No folder 'c/TIGER'.", "No folder 'c/#'."),
        (["tiger/lily", "SELECT 1 FROM tiger/lily"], "No table tiger", "No table #"),
        (["a7f3.b9c2"], "Bad token a7f3 at 1", "Bad token # at 1"),
        (["correct horse battery staple"], "near: orse battery st...", "near: #..."),
        (["p@ss w0rd/9 and more"], "GET /p%40ss%20w0rd%2F9", "GET /#"),
        ([f"{n:06}-tail" for n in range(500)], "Row 000499 is bad", "Row # is bad"),
        (["Sales-Orders-1"], "No column 'sales' in c/orders.csv", None),
        (["test"], "The latest file", None),
        (["hunter", "https://h/?password=hunter"], "The hunter2 table", "The #2 table"),
        ([], "GET https://me:a1@h/?x=1&token=b2 failed", "GET https://me:#@h/?x=1&token=# failed"),
        ([], "typeProperties.password: a value is required.", None),
        (["the longer"], "The name isn't long, it's old", None),
        (["Local-only-1"], "It reads only local files", None),
        (["Login-timeout-2024-1"], "Login timeout on 2024-01-01 for '127.0.0.1'", None),
        (["Authentication1!"], "Password authentication failed", None),
        (["Connection-7"], '{"message": "Connection refused"}', None),
        (["s3cr3t", "INSERT INTO orders VALUES ('s3cr3t')"], 'Cannot insert: relation "orders" does not exist', None),
        (["Host=db1.example.invalid;Port=5432;Database=sales"], 'No "sales" at db1.example.invalid:5432', None),
        (["Host=db1;Password=a7f3;b9c2"], "db1: bad option b9c2", "db1: bad option #"),
        (["Server=s;TrustServerCertificate=no"], "Set 'TrustServerCertificate'.", None),
    ],
)
def test_parts_of_a_secret_are_masked_and_an_errors_own_words_are_not(secrets, message, shown):
    assert masked_error(message, secrets).replace(MASK, "#") == (shown or message)


def test_a_pipeline_can_branch_on_the_error_of_a_query_that_holds_a_secret(lab):
    service = lab.service("db", "AzurePostgreSql", {"connectionString": "Server=example.invalid"})
    query = "SELECT 1 FROM orders WHERE '@{pipeline().parameters.password}' = 'x'"
    script = activity("script", "Script", {"scripts": [{"type": "Query", "text": query}]}, linkedServiceName=service)
    test = "@contains(activity('script').error.message, 'orders does not exist')"
    steps = [script, when("missing", test, [wait("create", 0)], after={"script": "Failed"})]

    assert lab.run(steps, {"password": SECRET}, parameters=PASSWORD).statuses["create"] == "Succeeded"


@pytest.mark.parametrize("argument", ["password=Zq81secret", 'options={"apiKey": "Zq81secret"', "password:Zq81secret"])
def test_a_refused_argument_is_not_repeated(lab, argument):
    lab.pipeline("main", [], parameters={"password": {"type": "int"}, "options": {"type": "object"}})
    refusal = lab.cli("run", lab.factory, "main", "-p", argument)
    assert (refusal.code, "Zq81" in refusal.out + refusal.err) == (2, False)


def test_what_a_parent_gives_to_a_secure_parameter_is_masked(any_lab):
    child = any_lab.pipeline("child", [], parameters={"Pin": {"type": "SecureString"}, "day": TEXT})

    run = any_lab.run([execute("call", child, pin=SECRET, day="Monday")])

    assert run["activityRuns"][0]["input"]["parameters"] == {"pin": MASK, "day": "Monday"}
    assert_nowhere(any_lab, SECRET)
