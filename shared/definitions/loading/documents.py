"""Finds a factory's files and tells what each one is."""

import os
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any

from shared.definitions.factory import KINDS, LABELS, Factory, Kind, Resource
from shared.definitions.loading import arm, fabric, version1
from shared.definitions.loading.files import as_object, read_json
from shared.definitions.loading.overrides import Overrides, apply_overrides
from shared.definitions.loading.placeholders import connect_sql_pools, connect_undefined
from shared.definitions.loading.spelling import respell
from shared.definitions.settings import Json
from shared.errors import UsageError, unreadable_file

MAX_FOLDERS = 20_000

_FOLDERS: dict[str, Kind] = {kind.lower() + plural: kind for kind in KINDS for plural in ("", "s")}
_SETTINGS_FOLDERS = ("factory", "factories", "globalparameters")
_FABRIC_PIPELINE = "pipeline-content.json"


def load_factory(path: Path, overrides: Overrides | None = None) -> Factory:
    """Reads a Git folder, an ARM template, a folder of Fabric items or of loose definitions, or a zip of these.

    Raises UsageError if there is no factory there. A file that cannot be read becomes a `broken` resource.
    """
    try:
        factory = _load(path, overrides.arm_parameters if overrides else {})
    except OSError as error:
        raise unreadable_file(error.filename or path, error) from None
    return apply_overrides(factory, overrides) if overrides else factory


def _load(path: Path, arm_parameters: Json) -> Factory:
    if not (path.suffix.lower() == ".zip" and path.is_file()):
        return _Loader(path, arm_parameters).load()
    from shared.definitions.loading.archives import unpacked

    with unpacked(path) as folder:
        loader = _Loader(folder, arm_parameters)
        loader.factory.name = path.stem
        try:
            return loader.load()
        except UsageError as error:
            raise UsageError(str(error).replace(str(folder), str(path))) from None


def enclosing_factory(path: Path) -> Path | None:
    """The Git folder whose `pipeline/` is or holds this path, if it has datasets or linked services too."""
    folder = path.resolve().parent if path.is_file() else path.resolve()
    if _FOLDERS.get(folder.name.lower()) != "pipeline":
        return None
    beside = {_FOLDERS.get(entry.name.lower()) for entry in folder.parent.glob("*")}
    return folder.parent if beside & {"dataset", "linkedService"} else None


def load_folder(root: Path) -> Factory:
    """As `load_factory`, but the folder may hold no definitions yet."""
    return _Loader(root, {}).load(may_be_empty=True)


def definition_files(root: Path, *, settings: bool) -> Iterator[Path]:
    """The files of a Git folder's resources and, with `settings`, those of the factory itself."""
    for folder in sorted(root.iterdir()):
        if folder.name.lower() in _FOLDERS or (settings and folder.name.lower() in _SETTINGS_FOLDERS):
            yield from (file for file in _json_files(folder) if file.name != _FABRIC_PIPELINE)


def folder_of(root: Path, kind: Kind) -> str:
    """Where a Git folder keeps that kind of resource, or would."""
    return next((each.name for each in sorted(root.iterdir()) if _FOLDERS.get(each.name.lower()) == kind), kind)


def read_resource(kind: Kind, name: str, document: Any, factory: Factory | None = None) -> list[Resource]:
    """Normalises a definition from the REST API. Returns it, then the datasets and services that it had inline.

    `factory` is what has been published so far, and is left as it is.
    """
    if not isinstance(as_object(document).get("properties"), dict):
        raise UsageError(f"The definition of {LABELS[kind]} '{name}' needs a 'properties' object.")
    resource, published, made = Resource(kind, name, deepcopy(document["properties"])), factory or Factory(), Factory()
    respell(resource.properties)
    version1.normalise([resource], published, adds_triggers=False)
    if resource.broken:
        raise UsageError(resource.broken)
    connect_sql_pools(made, [resource])
    if kind == "pipeline":
        fabric.normalise(resource, made, {}, {})
    services = [service for service in made.all("linkedService") if not published.find(service.kind, service.name)]
    return [resource, *made.all("dataset"), *services]


class _Loader:
    def __init__(self, path: Path, arm_parameters: Json) -> None:
        self.path = path
        self.root = path if path.is_dir() else path.parent
        self.arm_parameters = arm_parameters
        self.factory = Factory(path.resolve().name if path.is_dir() else path.stem)
        self.from_templates: list[Resource] = []

    def load(self, *, may_be_empty: bool = False) -> Factory:
        if not self.path.exists():
            raise UsageError(f"There is no file or folder '{self.path}'.")
        if self.path.is_dir():
            self._folder()
        elif self.path.name == _FABRIC_PIPELINE:
            self._fabric([self.path])
        else:
            self._document(self.path, read_json(self.path), None)
        resources = self.factory.every_resource()
        if not resources and (not may_be_empty or self._inner_factory()):
            raise UsageError("\n".join(self.factory.unreadable.values()) or self._nothing_found())
        version1.normalise(resources, self.factory)
        connect_sql_pools(self.factory, resources)
        connect_undefined(self.factory, self.from_templates)
        return self.factory

    def _folder(self) -> None:
        entries = sorted(self.path.iterdir())
        for folder in entries:
            if kind := _FOLDERS.get(folder.name.lower()):
                files = list(_json_files(folder))
                if all(file.name != _FABRIC_PIPELINE for file in files):
                    for file in files:
                        self._file(file, kind)
        if any(map(version1.has_old_references, self.factory.all("pipeline"))):
            for folder in (each for each in entries if each.name.lower() == "tables"):  # version 1's word for datasets
                for file in _json_files(folder):
                    self._file(file, "dataset")
        if not self.factory.resources:
            self._fabric(list(_json_files(self.path)))
        if not self.factory.resources:
            for file in filter(_is_json, entries):
                self._file(file, None)
        for folder in entries:
            if folder.name.lower() in _SETTINGS_FOLDERS:
                for file in _json_files(folder):
                    self._settings(file)

    def _file(self, file: Path, kind: Kind | None) -> None:
        label = self._label(file)
        try:
            self._document(file, read_json(file, label), kind)
        except UsageError as error:
            if kind:
                self._add(Resource(kind, file.stem, {}, label, broken=str(error).removeprefix(f"{label}: ")))
            else:
                self.factory.unreadable[label] = str(error)

    def _document(self, file: Path, document: Any, kind: Kind | None) -> None:
        label, fields = self._label(file), as_object(document)
        if arm.is_template(document):
            values = arm.parameter_values(file, document) | self.arm_parameters
            for resource in list(arm.read_template(document, values, label, self.factory)):
                self._add(resource)
                self.from_templates.append(resource)
        elif isinstance(properties := fields.get("properties"), dict):
            if kind := kind or _kind_of(properties):
                self._add(Resource(kind, str(fields.get("name") or file.stem), properties, label))
        elif kind and "contentVersion" not in fields:  # that is a template's parameters file
            raise UsageError(f"has no 'properties' object, so it is not a {LABELS[kind]}.")

    def _settings(self, file: Path) -> None:
        """The factory's own file, with its name and global parameters."""
        try:
            document = as_object(read_json(file, self._label(file)))
            if "contentVersion" in document:
                self._document(file, document, None)
                return
        except UsageError as error:
            self.factory.unreadable[self._label(file)] = str(error)
            return
        declared = document  # as an export writes them beside its template
        if file.parent.name.lower() != "globalparameters":
            self.factory.name = str(document.get("name") or file.stem)
            declared = as_object(as_object(document.get("properties")).get("globalParameters"))
        for name, entry in declared.items():
            self.factory.global_parameters.setdefault(name, as_object(entry))

    def _fabric(self, files: list[Path]) -> None:
        names: dict[str, str] = {}
        libraries: Json = {}
        for file in files:
            label = self._label(file)
            if file.name == _FABRIC_PIPELINE:
                name, ids = fabric.identify(file.parent)
                names.update(dict.fromkeys(ids, name))
                pipeline = Resource("pipeline", name, {}, label, fabric_ids=ids)
                try:
                    pipeline.properties = as_object(as_object(read_json(file, label)).get("properties"))
                    pipeline.broken = "" if pipeline.properties else "has no 'properties' object."
                except UsageError as error:
                    pipeline.broken = str(error).removeprefix(f"{label}: ")
                self._add(pipeline)
            elif file.name == "variables.json" and file.parent.suffix == ".VariableLibrary":
                try:
                    libraries |= fabric.read_library(file, label)
                except UsageError as error:
                    self.factory.unreadable[label] = str(error)
        for pipeline in self.factory.all("pipeline"):
            fabric.normalise(pipeline, self.factory, names, libraries)
        if lakehouses := {file.parent for file in files if file.parent.suffix == ".Lakehouse"}:
            from shared.definitions.loading.shortcuts import add_shortcuts

            add_shortcuts(self.factory, self.root, lakehouses)

    def _add(self, resource: Resource) -> None:
        """If two definitions share a name, the one whose file has that name wins. If there is none, it is an error."""
        respell(resource.properties)
        other = self.factory.find(resource.kind, resource.name)
        if other is None:
            self.factory.add(resource)
        elif other.properties != resource.properties:
            named = [each for each in (other, resource) if Path(each.file).stem.lower() == each.name.lower()]
            kept, passed = (resource, other) if named == [resource] else (other, resource)
            clash = f"{passed.file} also defines a {LABELS[kept.kind]} named '{kept.name}'"
            if len(named) == 1:
                kept.notes = [*kept.notes, f"{clash}, and is not used."]
            else:
                kept.broken = f"{clash}. Rename or remove one of them."
            self.factory.add(kept)

    def _label(self, file: Path) -> str:
        return file.relative_to(self.root).as_posix()

    def _inner_factory(self) -> Path | None:
        folders = (file.parent for file in _json_files(self.path))
        return next((folder.parent for folder in folders if _FOLDERS.get(folder.name.lower()) == "pipeline"), None)

    def _nothing_found(self) -> str:
        inner = self._inner_factory()
        advice = "Give the folder that holds pipeline/, an ARM template or a folder of Fabric pipelines."
        return f"There is no factory in '{self.path}'. " + (f"Did you mean '{inner}'?" if inner else advice)


def _kind_of(properties: Json) -> Kind | None:
    """What a definition outside the usual folders is, by its shape."""
    kind = properties.get("type")
    if "activities" in properties:
        return "pipeline"
    if "linkedServiceName" in properties:
        return "dataset"
    if not isinstance(kind, str) or "typeProperties" not in properties:
        return None
    if kind.endswith("Trigger"):
        return "trigger"
    if kind.endswith(("DataFlow", "Flowlet")):
        return "dataflow"
    return "integrationRuntime" if kind in ("Managed", "SelfHosted") else "linkedService"


def _is_json(file: Path) -> bool:
    """A link to nothing counts, so that it is reported."""
    return file.suffix.lower() == ".json" and not file.name.startswith(".") and (file.is_file() or not file.exists())


def _raise_for_folder(error: OSError) -> None:
    """A folder that cannot be listed must not pass for an empty one."""
    if not isinstance(error, NotADirectoryError):
        raise error


def _json_files(folder: Path) -> Iterator[Path]:
    for count, (parent, folders, names) in enumerate(os.walk(folder, onerror=_raise_for_folder)):
        if count == MAX_FOLDERS:
            raise UsageError(f"'{folder}' holds more than the limit of {MAX_FOLDERS:,} folders.")
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "node_modules")
        yield from filter(_is_json, (Path(parent, name) for name in sorted(names)))
