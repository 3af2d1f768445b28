"""Definitions as the editor has them: unsaved, and with their secrets masked."""

from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from typing import Any

import msgspec

from shared.dataflows import checks, graph
from shared.dataflows.types import FlowError
from shared.definitions.factory import Factory, Kind, Resource
from shared.definitions.loading import read_resource
from shared.definitions.loading.files import as_object
from shared.definitions.loading.spelling import respell
from shared.definitions.pipeline import bodies_of
from shared.definitions.redaction import redact_problems, restore_secrets
from shared.definitions.settings import Json
from shared.definitions.validation import Problem
from shared.definitions.validation.checker import problems_of
from shared.editing.folder import Folder
from shared.editing.renaming import Part, with_part_renamed
from shared.errors import UsageError

# What was renamed since the definition was read, in order: the part, its old name and its new one.
Renames = list[tuple[Part, str, str]]


class Draft(msgspec.Struct):
    kind: Kind
    name: str
    properties: Json
    renames: Renames = []


class Located(msgspec.Struct):
    severity: str
    message: str
    # From `properties`, such as `activities[0].typeProperties.url`.
    path: str
    # The activity or step, and the path from there.
    activity: str
    property: str
    excerpt: str


def unmasked(factory: Factory, given: Json, stored: Json, renames: Renames) -> Json:
    """`given`, with what its masks stand for. They are found by name, so `stored` is renamed as the draft was."""
    for part, old, new in renames:
        stored = with_part_renamed(stored, part, old, new)
    given = deepcopy(given)
    respell(given)
    properties: Json = restore_secrets(factory, given, stored)
    return properties


def with_drafts(folder: Folder, drafts: list[Draft]) -> Factory:
    """The factory as it would be once they were saved."""
    factory = folder.factory.copy()
    for draft in drafts:
        saved, stored = folder.factory.find(draft.kind, draft.name), {}
        with suppress(UsageError):  # the draft would replace a file that cannot be read
            stored = folder.read(saved).properties if saved else {}
        properties = unmasked(folder.factory, draft.properties, stored, draft.renames)
        for resource in read_resource(draft.kind, draft.name, {"properties": properties}, factory):
            factory.add(resource)
    return factory


def located_problems(factory: Factory, resource: Resource, *, local: bool) -> list[Located]:
    problems = [*problems_of(factory, resource, local=local), *_flow_problems(factory, resource)]
    paths = dict(_activity_paths(resource.properties.get("activities"), "activities"))
    return [
        Located(
            each.severity,
            each.message,
            ".".join(filter(None, (paths.get(each.activity), each.property))),
            each.activity,
            each.property,
            each.excerpt,
        )
        for each in redact_problems(factory.needed_by(resource.name, resource.kind), problems)
    ]


def _activity_paths(activities: Any, path: str) -> Iterator[tuple[str, str]]:
    for index, activity in enumerate(activities if isinstance(activities, list) else []):
        yield str(as_object(activity).get("name")), f"{path}[{index}]"
        for key, body in bodies_of(as_object(activity)):
            yield from _activity_paths(body, f"{path}[{index}].typeProperties.{key}")


def _flow_problems(factory: Factory, resource: Resource) -> Iterator[Problem]:
    """`validate` checks a script with the activity that runs it, and leaves out steps that feed no sink yet."""
    if resource.kind != "dataflow":
        return
    try:
        flow = graph.load(factory, resource, {})
    except FlowError as error:
        yield Problem("error", str(error), property="typeProperties")
        return
    if not flow.sinks and resource.type.lower() not in ("flowlet", "wranglingdataflow"):
        yield Problem("error", "The data flow has no sink.")
    for step in flow.steps.values():
        for message in dict.fromkeys(checks.step_problems(flow, step, factory)):
            sentence = message if ": " in message else message[0].upper() + message[1:]
            yield Problem("error", sentence, activity=step.key.partition("/")[0], property="typeProperties")
