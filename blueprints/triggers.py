"""The functions that fire triggers: a timer, Event Grid and, where one is configured, an inbox container."""

import os

from azure.core.exceptions import ResourceNotFoundError
from azure.durable_functions import Blueprint, SyncDurableFunctionsClient
from azure.functions import BlobSource, EventGridEvent, TimerRequest
from azurefunctions.extensions.bindings.blob import BlobClient

from blueprints.runtime import app_runtime
from shared.definitions.triggers import CREATED
from shared.state.tables import Tables
from triggers import events
from triggers.health import note_shared_tick
from triggers.operations import apply_chosen_states
from triggers.tick import tick

blueprint = Blueprint()
# The state stores to which this process has applied its settings.
_started: set[Tables] = set()


# Triggers keep their own progress, so the host need not track missed ticks.
@blueprint.timer_trigger("timer", schedule=os.environ.get("HEADRACE_TICK", "0 * * * * *"), use_monitor=False)
@blueprint.durable_client_input("client")
def timer_tick(timer: TimerRequest, client: SyncDurableFunctionsClient) -> None:
    runtime = app_runtime(client)
    is_first = runtime.tables not in _started
    try:
        if is_first:
            apply_chosen_states(runtime)
            _started.add(runtime.tables)
        tick(runtime, has_event_grid=True)
        note_shared_tick(runtime)
    finally:
        if runtime.has_alerts:
            from monitor.alerts.watching import mention_unknown_pipelines, watch

            watch(runtime)
            if is_first:
                mention_unknown_pipelines(runtime)


@blueprint.event_grid_trigger("event")
@blueprint.durable_client_input("client")
def event_grid(event: EventGridEvent, client: SyncDurableFunctionsClient) -> None:
    time = event.event_time.isoformat() if event.event_time else None
    given = events.GridEvent(
        event.id, event.event_type, event.subject, event.topic, time, event.data_version, event.get_json()
    )
    events.receive(app_runtime(client), [given])


def inbox(blob: BlobClient, client: SyncDurableFunctionsClient) -> None:
    """The binding passes a client, so the blob is not downloaded."""
    try:
        found = blob.get_blob_properties()
    except ResourceNotFoundError:
        return
    if found.metadata.get("hdi_isfolder") != "true":
        account = str(blob.account_name)
        event = events.BlobEvent(
            CREATED, account, found.container, found.name, found.size, found.etag, found.last_modified
        )
        events.receive_blob(app_runtime(client), event)


if _container := os.environ.get("HEADRACE_INBOX"):
    # For blob triggers, Flex Consumption supports only Event Grid, and Azurite only scanning.
    _source = BlobSource.EVENT_GRID if "WEBSITE_SITE_NAME" in os.environ else BlobSource.LOGS_AND_CONTAINER_SCAN
    blueprint.blob_trigger("blob", path=f"{_container}/{{name}}", connection="AzureWebJobsStorage", source=_source)(
        blueprint.durable_client_input("client")(inbox)
    )
