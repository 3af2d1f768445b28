"""Storage and custom events, from any source, matched against the started triggers."""

import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from shared.clock import assume_utc
from shared.definitions.settings import Json
from shared.definitions.triggers import CREATED, DELETED, BlobEventRules, CustomEventRules
from shared.errors import UsageError
from shared.runs.messages import derived_id
from shared.runs.publishing import published
from shared.runs.runtime import Runtime
from shared.stores.base import is_staging_name
from triggers import deletions, firing, records
from triggers.state import Published, all_states

EMULATOR_ACCOUNT = "devstoreaccount1"
# Data Lake and SFTP announce a file with these before any of its data.
_BEFORE_DATA = ("CreateFile", "SftpCreate")
# A digest of each event that has fired. It is never purged, since an event may be sent again at any time.
_DELIVERED = "triggers", "delivered"
_SUBJECT = "/blobServices/default/containers/"
_ACCOUNT_IN_URL = re.compile(r"\w+://(\w+)\.\w+\.core\.")


class BlobEvent(NamedTuple):
    kind: str  # CREATED or DELETED
    account: str  # empty if it matches any trigger's scope
    container: str
    path: str
    size: int | None
    # Identifies this change of the blob. For a creation it is the ETag, which every source reports alike.
    version: str
    # Given by a source that also reports blobs which were there before the trigger started.
    modified: datetime | None = None
    is_listed: bool = False
    # The change was made between these times, as far as the source knows. A listing's `latest` is now.
    earliest: datetime | None = None
    latest: datetime | None = None


class GridEvent(msgspec.Struct, rename="camel"):
    """Event Grid's own schema."""

    id: str
    event_type: str
    subject: str = ""
    topic: str | None = None
    event_time: str | None = None
    data_version: str | None = None
    data: Any = None


def receive(runtime: Runtime, events: list[GridEvent]) -> None:
    """An error of the state store is raised, so that the sender delivers the events again."""
    triggers = list(_listening(runtime))
    for event in events:
        blob = _blob_event(event)
        for trigger, started in triggers:
            if blob:
                fire_for(runtime, trigger, blob, started)
            if isinstance(trigger.rules, CustomEventRules) and _matches_custom(trigger.rules, event):
                identity = derived_id(trigger.name.lower(), (event.topic or "").lower(), event.id)
                properties = {"EventType": event.event_type, "Subject": event.subject}
                outputs = {"body": {"event": msgspec.to_builtins(event)}}
                occurrence = firing.Occurrence(identity, properties, None, outputs)
                _once(runtime, occurrence, _time_of(event), partial(_fire_custom, runtime, trigger, occurrence))


def _fire_custom(runtime: Runtime, trigger: Published, occurrence: firing.Occurrence) -> None:
    """An event that has another's id but says something else is no redelivery."""

    def content(each: firing.Occurrence) -> bytes:
        return msgspec.json.encode([each.properties, each.outputs["body"]["event"]["data"]], order="sorted")

    # Release 0.2.0 recorded an event under its id alone.
    known = records.find(runtime, occurrence.trigger_run_id)
    if not (known and content(firing.stored_occurrence(runtime, known)) == content(occurrence)):
        identity = derived_id(occurrence.trigger_run_id, content(occurrence))
        firing.fire(runtime, trigger, replace(occurrence, trigger_run_id=identity))


def receive_blob(runtime: Runtime, event: BlobEvent) -> None:
    for trigger, started in _listening(runtime):
        fire_for(runtime, trigger, event, started)


def fire_for(runtime: Runtime, trigger: Published, event: BlobEvent, started: datetime) -> None:
    """Fires if the event is for this trigger, and no source has reported it before."""
    if occurrence := occurrence_for(trigger, event, started):
        _once(runtime, occurrence, event.latest or event.modified, partial(_fire, runtime, trigger, event, occurrence))


def _fire(runtime: Runtime, trigger: Published, event: BlobEvent, occurrence: firing.Occurrence) -> None:
    own = occurrence.trigger_run_id
    if event.kind == DELETED and event.earliest and not records.has_fired(runtime, own):
        now = runtime.clock()
        report = deletions.Report(own, event.is_listed, event.earliest, min(event.latest or now, now))
        occurrence.trigger_run_id = deletions.first_report(
            runtime, trigger.name, occurrence.properties["Subject"], report
        )
    firing.fire(runtime, trigger, occurrence)


def _once(runtime: Runtime, occurrence: firing.Occurrence, time: datetime | None, fire: Callable[[], None]) -> None:
    """Skips a repeated event, even if its trigger run is purged. Senders reuse ids, so time and content count too."""
    if time is None:
        fire()
        return
    content = msgspec.json.encode(occurrence.outputs, order="sorted")
    key = derived_id(occurrence.trigger_run_id, time.isoformat(), content)
    if runtime.tables.get(*_DELIVERED, key) is None:
        fire()
        runtime.tables.put(*_DELIVERED, {key: b""})


def occurrence_for(trigger: Published, event: BlobEvent, started: datetime) -> firing.Occurrence | None:
    """None if the event is not for this trigger."""
    rules = trigger.rules
    if not isinstance(rules, BlobEventRules) or event.kind not in rules.events:
        return None
    if not matches_path(rules.blob_path_begins_with, rules.blob_path_ends_with, event.container, event.path):
        return None
    if is_staging_name(event.path.rpartition("/")[2]):
        return None
    if event.kind == CREATED and event.size == 0 and rules.ignore_empty_blobs:
        return None
    if event.account not in ("", EMULATOR_ACCOUNT) and account_of(rules) not in ("", event.account.lower()):
        return None
    if event.modified and event.modified < started.replace(microsecond=0):  # Storage keeps whole seconds
        return None
    folder, _, name = f"{event.container}/{event.path}".rpartition("/")
    identity = derived_id(trigger.name.lower(), event.kind, folder, name, event.version.strip('"'))
    properties = {"EventType": event.kind, "Subject": f"{_SUBJECT}{event.container}/blobs/{event.path}"}
    body = {"folderPath": folder, "fileName": name, "filePath": f"{folder}/{name}"}
    return firing.Occurrence(identity, properties, None, {"body": body})


def matches_path(begins: str, ends: str, container: str, path: str) -> bool:
    subject = f"/{container}/blobs/{path}".lower()
    return subject.startswith("/" + begins.lower().removeprefix("/")) and subject.endswith(ends.lower())


def account_of(rules: BlobEventRules) -> str:
    return rules.scope.lower().partition("/storageaccounts/")[2].split("/")[0]


def _listening(runtime: Runtime) -> Iterator[tuple[Published, datetime]]:
    factory, states = published(runtime), all_states(runtime)
    for resource in factory.all("trigger"):
        state = None if runtime.holds_back(resource.name) else states.get(resource.name.lower())
        if state and state.started and resource.type.lower().endswith("eventstrigger"):
            try:
                yield Published.of(factory, resource), state.started
            except UsageError:  # its status shows why
                continue


def _blob_event(event: GridEvent) -> BlobEvent | None:
    data: Json = event.data if isinstance(event.data, dict) else {}
    container, found, path = event.subject.removeprefix(_SUBJECT).partition("/blobs/")
    if event.event_type not in (CREATED, DELETED) or not found or data.get("api") in _BEFORE_DATA:
        return None
    host = _ACCOUNT_IN_URL.match(str(data.get("url")))
    account = (event.topic or "").lower().partition("/storageaccounts/")[2] or (host[1] if host else "")
    size = data.get("contentLength")
    version = (data.get("eTag") if event.event_type == CREATED else data.get("sequencer")) or event.id
    size, time = size if isinstance(size, int) else None, _time_of(event)
    return BlobEvent(event.event_type, account, container, path, size, str(version), earliest=time, latest=time)


def _time_of(event: GridEvent) -> datetime | None:
    try:
        return assume_utc(datetime.fromisoformat(event.event_time or "")).astimezone(UTC)
    except (ValueError, OverflowError):
        return None


def _matches_custom(rules: CustomEventRules, event: GridEvent) -> bool:
    subject, topic, scope = event.subject.lower(), (event.topic or "").lower(), rules.scope.lower()
    # Event Grid fills in the topic. An event that is posted directly need not have one.
    elsewhere = (
        "/providers/" in topic
        and "/providers/" in scope
        and topic.split("/providers/")[1] != scope.split("/providers/")[1]
    )
    return (
        not elsewhere
        and (not rules.events or event.event_type.lower() in map(str.lower, rules.events))
        and subject.startswith(rules.subject_begins_with.lower())
        and subject.endswith(rules.subject_ends_with.lower())
    )
