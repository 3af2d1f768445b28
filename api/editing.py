"""ADF's resource routes under `serve --edit`, where the factory's files are what is read and written."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from api.documents import COLLECTIONS, Document, document_of, require_match
from api.protocol import Refused, Request
from api.publication import refuse_wrong_folder
from shared.definitions.factory import Kind, Resource
from shared.definitions.loading import read_resource
from shared.definitions.settings import Json
from shared.editing.drafts import Renames, unmasked
from shared.editing.folder import Change, ChangedOnDisk, File, Folder
from shared.errors import UsageError
from shared.runs.messages import derived_id
from shared.runs.publishing import publish_folder, source_row, stored
from shared.runs.records import Record
from shared.runs.runtime import Runtime


class Saved(Record):
    properties: Json
    renames: Renames = []


def start_editing(runtime: Runtime, path: Path, *, force: bool) -> None:
    """From now on, what is published is what the folder holds."""
    folder, source = Folder(path), derived_id(str(path.resolve()))
    if not force and source != source_row(runtime).read():
        refuse_wrong_folder(stored(runtime), folder.factory)
    runtime.folder = folder
    publish_folder(runtime)
    source_row(runtime).write(source)


@contextmanager
def editing(runtime: Runtime) -> Iterator[Folder]:
    """Sole use of the folder as it is now. What the block saves is published."""
    if runtime.folder is None:
        raise Refused(409, "NotEditing", "To edit a factory, start the server with: headrace serve FACTORY --edit")
    with runtime.folder.lock:
        publish_folder(runtime)
        try:
            yield runtime.folder
        except ChangedOnDisk as error:
            raise Refused(412, "PreconditionFailed", str(error)) from None
        if not runtime.folder.version:
            publish_folder(runtime)


def list_documents(kind: Kind, runtime: Runtime, request: Request) -> list[Document]:
    documents = []
    with editing(runtime) as folder:
        for resource in folder.factory.all(kind):
            try:
                documents.append(_sent(runtime, request, folder, resource))
            except UsageError:  # it has no file of its own that can be read
                collection = COLLECTIONS[kind]
                documents.append(
                    document_of(runtime, request, folder.factory, collection, resource.name, resource.properties)
                )
    return documents


def get_document(kind: Kind, runtime: Runtime, request: Request) -> Document:
    with editing(runtime) as folder:
        return _sent(runtime, request, folder, folder.factory.get(kind, request.arguments["name"]))


def put_document(kind: Kind, runtime: Runtime, request: Request) -> Document:
    name, body = request.arguments["name"], request.json(Saved)
    with editing(runtime) as folder:
        resource = folder.factory.find(kind, name)
        file = folder.read(resource) if resource else None
        _require_known(runtime, request, folder, file)
        properties = unmasked(folder.factory, body.properties, file.properties if file else {}, body.renames)
        read_resource(kind, name, {"properties": properties}, folder.factory)  # refuses what could not be loaded
        if file:
            folder.save([Change(file.label, file.data, file.changed(properties=properties))])
        else:
            folder.create(kind, name, properties)
    return get_document(kind, runtime, request)


def delete_document(kind: Kind, runtime: Runtime, request: Request) -> bool:
    """Returns whether there was one."""
    with editing(runtime) as folder:
        resource = folder.factory.find(kind, request.arguments["name"])
        if resource is None:
            return False
        file = File(resource.file, folder.data(resource.file) or b"", {})
        if resource.properties or Path(resource.file).stem != resource.name:
            file = folder.read(resource)
        _require_known(runtime, request, folder, file)
        folder.delete(resource.name, file)
    return True


def etag_of(runtime: Runtime, file: File) -> str:
    return runtime.cipher.fingerprint(file.data)


def _require_known(runtime: Runtime, request: Request, folder: Folder, file: File | None) -> None:
    require_match(request, file and Document({}, etag=etag_of(runtime, file)))
    if file and "if-match" not in request.headers:
        folder.require_seen(file.label, file.data)


def _sent(runtime: Runtime, request: Request, folder: Folder, resource: Resource) -> Document:
    file = folder.read(resource)
    folder.note_seen(file)
    document = document_of(runtime, request, folder.factory, COLLECTIONS[resource.kind], resource.name, file.properties)
    document.etag = etag_of(runtime, file)
    return document
