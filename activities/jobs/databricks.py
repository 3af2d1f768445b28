"""Databricks, through the Jobs API 2.2."""

import re
from typing import Any

import msgspec

from activities.call import Call
from activities.jobs.job import Job, Status, given, texts
from shared.connections.databricks import authentication
from shared.definitions import jobs
from shared.definitions.settings import Json
from shared.errors import ActivityError
from shared.expressions import to_text
from shared.http.client import Client
from shared.http.messages import Response

_ENDED = ("TERMINATED", "SKIPPED", "INTERNAL_ERROR")
# A workspace that is starting or overloaded may say so with the status 400.
_BUSY = re.compile(r"worker ?environment|ClusterNotReadyException|try again later|RPC token bucket limit", re.I)


class _Run(Job):
    idempotent = True
    # Whether to fetch the task's output after a success, and after a failure.
    reads_output = False
    reads_error = True

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        service = call.service()
        self._service = service.settings(jobs.DatabricksService)
        authenticate = authentication(call.resolver, self._service)
        self._api = self.keep(Client(service, self._service.domain.partition("?")[0], authenticate, is_busy=_is_busy))

    def _submit(self, path: str, body: Json) -> Json:
        answer = self._api.ask("POST", f"api/2.2/jobs/{path}", {**body, "idempotency_token": self.label})
        return {"run_id": answer.fields("run_id")["run_id"]}

    def _submit_task(self, task: Json) -> Json:
        call = self.call
        name = f"ADF_{call.resolver.factory.name}_{call.pipeline}_{call.name}_{call.activity_run_id}"
        task = {"task_key": "main", **task, **_compute(self._service)}
        return self._submit("runs/submit", {"run_name": name, "tasks": [given(task)]})

    def poll(self, handle: Json) -> Status:
        run = self._api.ask("GET", "api/2.2/jobs/runs/get", query=handle).fields("state")
        state = run["state"]
        output = {"runId": handle["run_id"], "runPageUrl": run.get("run_page_url")}
        if state.get("life_cycle_state") not in _ENDED:
            return Status(output)
        result = state.get("result_state") or state["life_cycle_state"]
        # With failures, a job counts as successful when all its leaf tasks succeeded.
        failed = result not in ("SUCCESS", "SUCCESS_WITH_FAILURES")
        detail: Json = {}
        if run.get("tasks") and (self.reads_error if failed else self.reads_output):
            task = max(run["tasks"], key=lambda attempt: attempt.get("attempt_number", 0))
            detail = self._api.ask("GET", "api/2.2/jobs/runs/get-output", query={"run_id": task["run_id"]}).fields()
        if failed:
            reason = detail.get("error") or state.get("state_message") or ""
            message = f"The Databricks run ended as {result}. {reason} Run page: {output['runPageUrl']}"
            return Status({**output, "runError": reason}, True, message)
        exited = detail.get("notebook_output") or {}
        if exited.get("truncated"):
            return Status(output, True, "Databricks cut the notebook's exit value. Write large results to storage.")
        return Status({**output, "runOutput": _parsed(exited["result"])} if "result" in exited else output, True)

    def cancel(self, handle: Json) -> None:
        self._api.ask("POST", "api/2.2/jobs/runs/cancel", handle)


class Notebook(_Run):
    reads_output = True

    def submit(self) -> Json:
        notebook = self.call.settings(jobs.DatabricksNotebook)
        task = {"notebook_path": notebook.notebook_path, "base_parameters": texts(notebook.base_parameters)}
        return self._submit_task({"notebook_task": task, "libraries": notebook.libraries})


class Python(_Run):
    def submit(self) -> Json:
        script = self.call.settings(jobs.DatabricksPython)
        task = {"python_file": script.python_file, "parameters": list(map(to_text, script.parameters))}
        return self._submit_task({"spark_python_task": task, "libraries": script.libraries})


class Jar(_Run):
    def submit(self) -> Json:
        jar = self.call.settings(jobs.DatabricksJar)
        task = {"main_class_name": jar.main_class_name, "parameters": list(map(to_text, jar.parameters))}
        return self._submit_task({"spark_jar_task": task, "libraries": jar.libraries})


class SavedJob(_Run):
    reads_error = False

    def submit(self) -> Json:
        job = self.call.settings(jobs.DatabricksJob)
        return self._submit("run-now", given({"job_id": job.job_id, "job_parameters": texts(job.job_parameters)}))


def _is_busy(response: Response) -> bool:
    return bool(_BUSY.search(response.text))


def _parsed(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return text


def _compute(service: jobs.DatabricksService) -> Json:
    """With neither kind of cluster, Databricks uses serverless compute."""
    if service.existing_cluster_id:
        return {"existing_cluster_id": service.existing_cluster_id}
    if not (service.new_cluster_version or service.instance_pool_id or service.policy_id):
        return {}
    cluster: Json = {
        "spark_version": service.new_cluster_version,
        "instance_pool_id": service.instance_pool_id,
        "policy_id": service.policy_id,
        "apply_policy_default_values": True if service.policy_id else None,
        "data_security_mode": service.data_security_mode,
        "spark_conf": service.new_cluster_spark_conf,
        "spark_env_vars": service.new_cluster_spark_env_vars,
        "custom_tags": service.new_cluster_custom_tags,
        "cluster_log_conf": service.new_cluster_log_destination and _place(service.new_cluster_log_destination),
        "init_scripts": [_place(path) for path in service.new_cluster_init_scripts],
    }
    if not service.instance_pool_id:
        cluster["node_type_id"] = service.new_cluster_node_type
        cluster["driver_node_type_id"] = service.new_cluster_driver_node_type
        cluster["enable_elastic_disk"] = service.new_cluster_enable_elastic_disk
    workers = re.fullmatch(r"(\d{1,6})(?::(\d{1,6}))?", service.new_cluster_num_of_worker.strip() or "1")
    if not workers:
        raise ActivityError(
            f"newClusterNumOfWorker is '{service.new_cluster_num_of_worker}'. Write 4, or 2:8 to scale."
        )
    if workers[2]:
        cluster["autoscale"] = {"min_workers": int(workers[1]), "max_workers": int(workers[2])}
    else:
        cluster["num_workers"] = int(workers[1])
    if cluster.get("num_workers") == 0:
        single = {"spark.databricks.cluster.profile": "singleNode", "spark.master": "local[*]"}
        cluster["spark_conf"] = single | cluster["spark_conf"]
        cluster["custom_tags"] = {"ResourceClass": "SingleNode"} | cluster["custom_tags"]
    return {"new_cluster": given(cluster)}


def _place(path: str) -> Json:
    scheme = path.partition(":")[0]
    if scheme in ("dbfs", "abfss", "file"):
        return {scheme: {"destination": path}}
    path = path.removeprefix("workspace:")
    return {"volumes" if path.startswith("/Volumes/") else "workspace": {"destination": path}}
