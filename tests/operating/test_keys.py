"""Keys with roles, the audit log, and TLS."""

import re
import ssl
import subprocess

import httpx

from api.app import all_routes
from tests import deployments
from tests.control.steps import ok

OPERATES = {
    "POST /events",
    "POST /pipelines/{pipelineName}/createRun",
    *(f"POST /pipelineruns/{{runId}}/{verb}" for verb in ("cancel", "rerun")),
    *(f"POST /triggers/{{name}}/{verb}" for verb in ("start", "stop")),
    *(f"POST /triggers/{{name}}/triggerRuns/{{runId}}/{verb}" for verb in ("cancel", "rerun")),
}
QUERIES = {"POST /queryPipelineRuns", "POST /queryTriggerRuns", "POST /pipelineruns/{runId}/queryActivityruns"}


def least_role(route):
    name = f"{route.method} {route.path}"
    reads = route.method == "GET" and not re.match("/(assistant|studio|keys|audit)", route.path)
    return 0 if reads or name in QUERIES else 1 if name in OPERATES else 2


def key_for(deployment, monkeypatch, role):
    key = deployment.cli("keys", "add", f"the {role}", "--role", role, "--json").json["key"]
    monkeypatch.setattr(deployments, "PLATFORM_KEYS", deployments.PLATFORM_KEYS | {key})
    return {"x-functions-key": key}


def test_every_route_against_every_role(deployment, monkeypatch):
    routes = [route for route in all_routes() if not route.anonymous]
    for rank, role in enumerate(("viewer", "operator", "admin")):
        headers, refused = key_for(deployment, monkeypatch, role), set()
        for route in routes:
            path = re.sub(r"{\w+}", "absent", route.path)
            answer = deployment.http.request(route.method, path, headers=headers, content=b"[]")
            assert answer.status_code != 401
            if answer.status_code == 403:
                refused.add(route[:2])
        assert refused == {route[:2] for route in routes if least_role(route) > rank}


def test_an_operator_runs_only_what_is_published_and_is_named(deployment, monkeypatch):
    lab, http = deployment.lab, deployment.http
    lab.pipeline("main", [ok("A")])
    deployment.deploy()
    operator = key_for(deployment, monkeypatch, "operator")
    own = http.post("/pipelines/main/createRun", headers=operator).json()["runId"]
    lab.pipeline("main", [ok("B")])
    debug = deployment.cli("run", lab.factory, "main", "--json").json
    assert deployment.cli("resume", own, "--json").json["startedBy"] == "the operator"
    assert debug["startedBy"].endswith(" key")

    def rerun(run_id, **body):
        return http.post(f"/pipelineruns/{run_id}/rerun", headers=operator, json=body).status_code

    assert (rerun(debug["runId"]), rerun(own, factory={"name": "x"}), rerun(own)) == (403, 403, 200)

    deployment.cli("watermarks", "set", "orders", "7")
    deployment.cli("watermarks", "reset", "orders")
    deployment.cli("watermarks", "reset", "absent")
    deployment.cli("keys", "remove", "The Operator")

    key = operator["x-functions-key"]
    assert http.get("/factory", headers=operator).status_code == 401
    assert http.get(f"/factory?code={key.replace('_', '%5F')}", headers={"x-functions-key": "x"}).status_code == 401
    log = deployment.cli("audit", "--json")
    assert [(change["action"], change["details"]) for change in log.json] == [
        ("DELETE /keys/The Operator", {}),
        ("POST /watermarks/reset", {"name": "orders"}),
        ("POST /watermarks/set", {"name": "orders", "value": "7"}),
        ("POST /keys", {"name": "the operator", "role": "operator"}),
        ("PUT /definitions", {}),
    ]
    assert not any(key.encode() in file.read_bytes() for file in lab.home.glob("state.*"))


def test_no_key_has_a_name_that_could_not_be_revoked(lab):
    assert [lab.cli("keys", "add", name, "--role", "admin").code for name in (".", "..", "a..")] == [2, 2, 0]


def test_serve_speaks_tls(lab):
    certificate, key = lab.folder / "cert.pem", lab.folder / "key.pem"
    options = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=x -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(["openssl", *options.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    assert "Cannot use the certificate" in lab.cli("serve", "--tls-cert", certificate, "--port", "0").err

    with deployments.served(lab, "--tls-cert", certificate, "--tls-key", key) as served:
        trusting = ssl.create_default_context(cafile=certificate)
        assert served.url.startswith("https://")
        assert httpx.get(f"{served.url}/factory?code={deployments.KEY}", verify=trusting).status_code == 200
