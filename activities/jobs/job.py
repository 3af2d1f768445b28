"""The interface of a remote job. `remote.py` drives it."""

from abc import ABC, abstractmethod
from contextlib import ExitStack
from typing import NamedTuple

from activities.call import Call
from shared.connections.resolver import Service
from shared.definitions.catalog.entries import WORKSPACE
from shared.definitions.settings import Json
from shared.errors import ActivityError
from shared.expressions import to_text
from shared.http.client import Client


class Status(NamedTuple):
    output: Json
    done: bool = False
    error: str | None = None  # why a job that is done failed


class Job(ABC):
    """A new instance serves each call. Methods try once and raise HttpError; Headrace does the waiting and retrying."""

    # Whether the service itself makes a second submission by the same attempt harmless.
    idempotent = False
    least_wait = 0.0  # seconds before the next poll; `submit` and `poll` may set it from the service's answer
    longest_wait = 600.0  # seconds between polls; lower it for a service that soon forgets a finished job

    def __init__(self, call: Call) -> None:
        self.call = call
        self.label = f"headrace-{call.activity_run_id}"
        self.resources = ExitStack()

    @abstractmethod
    def submit(self) -> Json:
        """Starts the job and returns its handle, which holds no secret."""

    def find(self) -> Json | None:
        """Looks for the job, by `label`, after a submission got no answer. Returns its handle if it did start."""
        return None

    @abstractmethod
    def poll(self, handle: Json) -> Status: ...

    @abstractmethod
    def cancel(self, handle: Json) -> None: ...

    def keep(self, client: Client) -> Client:
        """The client, to be closed when the call ends."""
        return self.resources.enter_context(client)

    def workspace(self, kind: str) -> Service:
        """The activity's linked service. Synapse and Fabric activities name none, and use `Workspace`."""
        if self.call.linked_service:
            return self.call.service()
        if not self.call.resolver.factory.find("linkedService", WORKSPACE):
            raise ActivityError(
                f"The activity names no workspace. Add a linked service '{WORKSPACE}' of type {kind} with --overrides, "
                "or mock the activity with --mocks or in a test."
            )
        return self.call.resolver.service({"referenceName": WORKSPACE})


def given(fields: Json) -> Json:
    """Drops the empty values, so that the service's defaults apply."""
    return {key: value for key, value in fields.items() if value not in (None, "", [], {})}


def texts(fields: Json) -> dict[str, str]:
    return {key: to_text(value) for key, value in fields.items()}


def spark_conf(fields: Json) -> dict[str, str]:
    """Spark reads only `true` and `false`, and the editor writes null for a setting that was not chosen."""
    return texts(
        {key: str(value).lower() if isinstance(value, bool) else value for key, value in given(fields).items()}
    )
