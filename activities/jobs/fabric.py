"""Fabric's notebooks and dataflows through its Job Scheduler API, and semantic models through Power BI's."""

import re
from urllib.parse import urlsplit

import msgspec

from activities.call import Call
from activities.jobs.job import Job, Status, given
from shared.definitions import jobs
from shared.definitions.settings import Json
from shared.errors import ActivityError
from shared.expressions import to_text
from shared.http.addresses import segment
from shared.http.authentication import entra
from shared.http.client import Client
from shared.http.messages import Response

_TYPES = {"int": ("Integer", int), "float": ("Number", float), "bool": ("Boolean", bool)}


class _InWorkspace(Job):
    power_bi = False

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        service = self.workspace("Fabric")
        self._fabric = fabric = service.settings(jobs.FabricService)
        endpoint = fabric.power_bi_endpoint if self.power_bi else fabric.endpoint
        resource = "https://analysis.windows.net/powerbi/api" if self.power_bi else "https://api.fabric.microsoft.com"
        self.api = self.keep(Client(service, endpoint, entra(call.resolver, fabric, resource), is_busy=_is_busy))

    def locate(self, workspace: str, item: str) -> Json:
        # A Git export writes zeros for the pipeline's own workspace.
        workspace = workspace if workspace.strip("0-") else self._fabric.workspace_id
        if not workspace:
            raise ActivityError("The activity names no workspace. Give its Fabric linked service a workspaceId.")
        return {"workspace": segment(workspace), "item": segment(self._fabric.items.get(item, item))}


class _ItemJob(_InWorkspace):
    def execute(self, item: Json, collection: str, body: Json, query: Json | None = None) -> Json:
        path = f"v1/workspaces/{item['workspace']}/{collection}/{item['item']}/jobs/execute/instances"
        answer = self.api.ask("POST", path, given(body) or None, query)
        self.least_wait = answer.retry_after or 0
        return {**item, "id": _new_id(answer)}

    def poll(self, handle: Json) -> Status:
        answer = self.api.ask("GET", f"{_instances(handle)}/{handle['id']}")
        instance, self.least_wait = answer.fields("status"), answer.retry_after or 0
        status = "Succeeded" if instance["status"] == "Completed" else instance["status"]
        result = {"runId": handle["id"], "runStatus": status, "exitValue": None, "error": None}
        output = {"status": status, "result": result}
        if status in ("Failed", "Cancelled", "Deduped"):
            failure = instance.get("failureReason") or {}
            reason = "Another run of it was in progress." if status == "Deduped" else failure.get("message") or ""
            result["error"] = {"ename": failure.get("errorCode"), "evalue": reason}
            return Status(output, True, f"The Fabric job ended as {status}. {reason}".rstrip())
        return Status(output, status == "Succeeded")

    def cancel(self, handle: Json) -> None:
        self.api.ask("POST", f"{_instances(handle)}/{handle['id']}/cancel")


class Notebook(_ItemJob):
    def submit(self) -> Json:
        settings = self.call.settings(jobs.FabricNotebook)
        item = self.locate(settings.workspace_id, settings.notebook_id)
        parameters = [_typed(name, parameter) for name, parameter in settings.parameters.items()]
        return self.execute(item, "notebooks", {"parameters": parameters}, {"beta": "false"})

    def poll(self, handle: Json) -> Status:
        status = super().poll(handle)
        result = status.output["result"]
        if status.done and status.error is None:
            # Only the notebook's own API has the exit value.
            path = "v1/workspaces/{workspace}/notebooks/{item}/jobs/execute/instances/{id}".format(**handle)
            instance = self.api.ask("GET", path, query={"beta": "true"}).fields()
            result["exitValue"] = (instance.get("properties") or {}).get("exitValue")
        return status


class Dataflow(_ItemJob):
    def submit(self) -> Json:
        settings = self.call.settings(jobs.FabricDataflow)
        parameters = [
            {"parameterName": name, "type": "Automatic", "value": parameter.value}
            for name, parameter in settings.parameters.items()
        ]
        # The API's default would run the last published version, not the saved one.
        data = given({"executeOption": "ApplyChangesIfNeeded", "parameters": parameters})
        return self.execute(
            self.locate(settings.workspace_id, settings.dataflow_id), "dataflows", {"executionData": data}
        )


class Refresh(_InWorkspace):
    power_bi = True

    def submit(self) -> Json:
        settings = self.call.settings(jobs.ModelRefresh)
        model = self.locate(settings.group_id or settings.workspace_id, settings.dataset_id)
        path = "v1.0/myorg/groups/{workspace}/datasets/{item}/refreshes".format(**model)
        request = {
            "type": settings.type,
            "commitMode": settings.commit_mode,
            # Power BI refuses the default, true, for batched commits.
            "applyRefreshPolicy": False if settings.commit_mode.lower() == "partialbatch" else None,
            "maxParallelism": settings.max_parallelism,
            "retryCount": settings.retry_count,
            "objects": settings.objects,
        }
        refresh = _new_id(self.api.ask("POST", path, given(request)))
        return {"path": f"{path}/{refresh}", "id": refresh, "waits": settings.wait_on_completion}

    def poll(self, handle: Json) -> Status:
        if not handle["waits"]:
            return Status({"requestId": handle["id"]}, True)
        refresh = self.api.ask("GET", handle["path"]).fields("status")
        output = {"requestId": handle["id"], **refresh}
        # "Unknown" is Power BI's word for a refresh in progress.
        for status in (refresh.get("extendedStatus"), refresh["status"]):
            if status in ("Failed", "Cancelled", "Disabled", "TimedOut"):
                reasons = " ".join(str(message.get("message")) for message in refresh.get("messages") or [])
                return Status(output, True, f"The refresh ended as {status}. {reasons}".rstrip())
        return Status(output, refresh["status"] == "Completed")

    def cancel(self, handle: Json) -> None:
        self.api.ask("DELETE", handle["path"])


def _is_busy(response: Response) -> bool:
    return bool(re.search(r'"isRetriable"\s*:\s*true|"TooManyRequestsForJobs"', response.text))


def _typed(name: str, parameter: jobs.NotebookParameter) -> Json:
    """The editor keeps a number or a Boolean as text, and the API wants JSON's own."""
    word, kind = _TYPES.get(parameter.type.lower(), ("Text", str))
    try:
        value = to_text(parameter.value) if kind is str else msgspec.convert(parameter.value, kind, strict=False)
    except msgspec.ValidationError:
        raise ActivityError(f"The notebook parameter '{name}' is not of its type, {parameter.type}.") from None
    return {"name": name, "type": word, "value": value}


def _instances(item: Json) -> str:
    return "v1/workspaces/{workspace}/items/{item}/jobs/instances".format(**item)


def _new_id(answer: Response) -> str:
    """The id in the Location header. The URL itself is not used, since its host should not get our token."""
    if not answer.location:
        raise ActivityError(f"{answer.request} did not say where the job is: its answer has no Location.")
    return segment(urlsplit(answer.location).path.rstrip("/").rpartition("/")[2])
