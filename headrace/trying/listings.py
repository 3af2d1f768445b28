"""Readies GetMetadata, Validation and Delete, which look for files without knowing what is in them."""

from activities.call import Call
from activities.endpoints.files.reading import FileSource
from activities.endpoints.files.selection import has_wildcard
from headrace.trying.files import Content, file_at
from headrace.trying.shapes import Shape
from headrace.trying.sources import Sources
from headrace.trying.values import wants_none
from shared.definitions.settings import at
from shared.expressions import to_text


def ready_listing(call: Call, sources: Sources, output: Shape) -> None:
    dataset, output = call.resolver.dataset(at(call.properties, "dataset")), output.whole()
    fields = [to_text(each).lower() for each in at(call.properties, "fieldList") or []]
    if (
        "exists" in fields
        and not set(output.fields) - {"exists"}
        and sources.values.of(output.field("exists")) is False
    ):
        return
    settings = {key: value for key in ("storeSettings", "formatSettings") if (value := at(call.properties, key))}
    if dataset.entry.kind != "files":
        sources.provide(call, dataset, {}, Shape())
        return
    source = FileSource(call, dataset, settings)
    place, content = source.place, Content(source.format, sources.columns(dataset, Shape()))
    children = output.field("childItems").whole()
    if "childitems" in fields and place.name and not (place.is_url or has_wildcard(place.name)):
        place = place._replace(folder=place.path, name="")  # only a folder has children
    if place.is_url or (place.name and not has_wildcard(place.name)):
        sources.files.provide(dataset.service, place, source.filters, content)
    elif at(call.properties, "childItems") is False or wants_none(children):
        file_at(dataset.service, place, place.folder).mkdir(parents=True, exist_ok=True)
    else:
        child = children.item().whole()
        name = child.field("name").whole()
        kinds = child.field("type").wishes = child.field("type").whole().wishes
        is_folder = sources.values.of(child.field("type")) == "Folder" if kinds else name.looks == "folder"
        name.other_names, name.type = ["made_up"], "string"
        if name.looks in ("", "name", "folder", "file"):
            name.looks = "folder" if is_folder else "file"
            name.format = content.format.extension.replace(".txt", "") or name.format
        made = place.store.clean(sources.values.of(name)) or "made_up"
        made += f"/made_up{content.format.extension.replace('.txt', '') or '.csv'}" * is_folder
        sources.files.provide(dataset.service, place, source.filters, content, made)
