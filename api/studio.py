"""What the editor needs beyond ADF's resource routes. All of it needs `serve FACTORY --edit`."""

from api.editing import editing, etag_of
from api.protocol import MAX_FACTORY, Request, Route
from shared.dataflows.types import FlowError
from shared.definitions.factory import Factory, Kind, Resource
from shared.definitions.loading.files import as_object
from shared.definitions.redaction import redact
from shared.definitions.settings import Json, at
from shared.editing import flow_steps, renaming, starters
from shared.editing.drafts import Draft, Located, located_problems, with_drafts
from shared.editing.flow_steps import Argument, FlowEdit, Step
from shared.editing.folder import File
from shared.editing.forms import forms
from shared.errors import UsageError
from shared.runs.publishing import for_this_host
from shared.runs.records import Record
from shared.runs.runtime import Runtime
from triggers.operations import stop


class Entry(Record, omit_defaults=True):
    kind: Kind
    name: str
    type: str
    file: str
    etag: str
    folder: str = ""
    parameters: Json = {}
    # Of a dataset: its linked service, and the `source` and `sink` that an activity starts with.
    service: str = ""
    settings: dict[str, Json] = {}


class Index(Record):
    """`resources` is null if the files are still at the version that was asked about."""

    version: str
    resources: list[Entry] | None
    global_parameters: list[str] = []
    undoable: "Undoable | None" = None


class Undo(Record):
    # Such as "Deleted Orders".
    text: str


class Undoable(Undo):
    files: list[str]


class Named(Record):
    kind: Kind
    name: str


class Naming(Named):
    to: str


class Drafted(Record):
    """Unsaved definitions, which count in place of their files."""

    drafts: list[Draft] = []


class Check(Drafted, kw_only=True):
    kind: Kind
    name: str


class Checked(Record):
    problems: list[Located]


class Users(Record):
    users: list[Named]


class Renamed(Record):
    # The other files whose references were changed.
    changed: list[str]


class PartNaming(Record):
    properties: Json
    part: renaming.Part
    name: str
    to: str


class Properties(Record):
    properties: Json


class NewDataset(Record):
    linked_service: str
    type: str
    location: str = ""


class FlowRequest(Properties):
    edit: FlowEdit | None = None


class FlowView(Properties):
    parameters: list[Argument]
    steps: list[Step]


def index(runtime: Runtime, request: Request) -> Index:
    with editing(runtime) as folder:
        factory = folder.factory
        if request.query.get("version") == folder.version:
            return Index(folder.version, None)
        resources = factory.every_resource()
        files = ((each, File(each.file, folder.data(each.file) or b"", {})) for each in resources)
        entries = [_entry(factory, each, etag_of(runtime, file)) for each, file in files]
        done = folder.undoable()
        undoable = Undoable(done.text, [change.label for change in done.changes]) if done else None
        return Index(folder.version, entries, list(factory.global_parameters), undoable)


def _entry(factory: Factory, resource: Resource, etag: str) -> Entry:
    properties, is_dataset = resource.properties, resource.kind == "dataset"
    return Entry(
        resource.kind,
        resource.name,
        resource.type,
        resource.file,
        etag,
        str(at(properties, "folder", "name") or ""),
        redact(factory, as_object(properties.get("parameters"))),
        str(at(properties, "linkedServiceName", "referenceName") or ""),
        starters.endpoint_settings(factory, resource) if is_dataset else {},
    )


def get_forms(runtime: Runtime, _request: Request) -> Json:
    with editing(runtime):
        return forms()


def drafted(runtime: Runtime, drafts: list[Draft]) -> Factory:
    """What would run if the drafts were saved."""
    with editing(runtime) as folder:
        return for_this_host(runtime, with_drafts(folder, drafts))


def check(runtime: Runtime, request: Request) -> Checked:
    body = request.json(Check)
    factory = drafted(runtime, body.drafts)
    resource = factory.get(body.kind, body.name)
    return Checked(located_problems(factory, resource, local=runtime.environment.local is not None))


def users(runtime: Runtime, request: Request) -> Users:
    body = request.json(Named)
    with editing(runtime) as folder:
        return Users(
            [Named(each.kind, each.name) for each in folder.users_of(folder.factory.get(body.kind, body.name))]
        )


def copy(runtime: Runtime, request: Request) -> None:
    body = request.json(Naming)
    with editing(runtime) as folder:
        folder.copy(folder.factory.get(body.kind, body.name), body.to)


def rename(runtime: Runtime, request: Request) -> Renamed:
    body = request.json(Naming)
    with editing(runtime) as folder:
        resource = folder.factory.get(body.kind, body.name)
        if for_this_host(runtime, folder.factory).get(body.kind, body.name).overridden:
            raise UsageError(
                f"--overrides replaces '{resource.name}', and would miss it under another name. "
                "Take it out of the overrides, rename it, and put it back with the new name."
            )
        changed = folder.rename(resource, body.to)
    if body.kind == "trigger" and body.to.lower() != body.name.lower():
        stop(runtime, resource.name)
    return Renamed(changed)


def undo(runtime: Runtime, request: Request) -> None:
    with editing(runtime) as folder:
        triggers = folder.factory.all("trigger")
        folder.undo(request.json(Undo).text)
    for each in (each for each in triggers if not folder.factory.find("trigger", each.name)):
        stop(runtime, each.name)


def rename_part(_runtime: Runtime, request: Request) -> Properties:
    body = request.json(PartNaming)
    renaming.require_free(body.properties, body.part, body.name, body.to)
    return Properties(renaming.with_part_renamed(body.properties, body.part, body.name, body.to))


def new_dataset(runtime: Runtime, request: Request) -> Properties:
    body = request.json(NewDataset)
    with editing(runtime) as folder:
        return Properties(starters.new_dataset(folder.factory, body.linked_service, body.type, body.location))


def flow(_runtime: Runtime, request: Request) -> FlowView:
    body = request.json(FlowRequest)
    try:
        properties = flow_steps.edited(body.properties, body.edit) if body.edit else body.properties
        return FlowView(properties, *flow_steps.steps_of(properties))
    except FlowError as error:
        raise UsageError(str(error)) from None


ROUTES = [
    Route("GET", "/studio/index", index, "List the factory's files.", query=("version",)),
    Route("GET", "/studio/forms", get_forms, "The settings of each supported type."),
    Route("POST", "/studio/check", check, "Validate one definition, saved or not.", Check, max_body=MAX_FACTORY),
    Route("POST", "/studio/users", users, "List the definitions that refer to one.", Named),
    Route("POST", "/studio/copy", copy, "Copy a definition's file.", Naming),
    Route("POST", "/studio/rename", rename, "Rename a definition, its file and the references to it.", Naming),
    Route("POST", "/studio/undo", undo, "Undo the last creation, copy, rename or deletion of a file.", Undo),
    Route("POST", "/studio/renamePart", rename_part, "Rename an activity, parameter or variable.", PartNaming),
    Route("POST", "/studio/newDataset", new_dataset, "Write a dataset's properties. Nothing is saved.", NewDataset),
    Route("POST", "/studio/flow", flow, "A data flow's steps, after an edit. Nothing is saved.", FlowRequest),
]
