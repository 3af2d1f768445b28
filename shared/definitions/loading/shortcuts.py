"""Reads the OneLake shortcuts of a Fabric Git folder's lakehouses."""

import re
from pathlib import Path

import msgspec

from shared.definitions.factory import Factory, Lakehouse, Shortcut, references_in
from shared.definitions.loading.fabric import identify
from shared.definitions.loading.files import as_object, read_json
from shared.definitions.settings import Json, at
from shared.errors import UsageError

_FILE = "shortcuts.metadata.json"
_THIS_ITEM = "00000000-0000-0000-0000-000000000000"
_BUCKET_IN_HOST = re.compile(r"//([^/]+?)\.(?:s3[.-]|storage\.googleapis\.)")


class _Written(msgspec.Struct):
    name: str
    path: str
    target: Json
    transform: Json | None = None


def add_shortcuts(factory: Factory, root: Path, items: set[Path]) -> None:
    """`items` are the lakehouses' folders. Each Lakehouse service gets them all, as an expression may choose one."""
    services = {service.name: service for service in factory.all("linkedService") if service.type == "Lakehouse"}
    # The name of each lakehouse's stand-in, by id: that of the linked service through which pipelines reach it.
    folders = {
        str(at(reference, "parameters", "artifactId")).lower(): name
        for resource in (*factory.all("pipeline"), *factory.all("dataset"))
        for _, kind, reference in references_in(resource.properties)
        if kind == "linkedService" and (name := str(reference["referenceName"])) in services
    }
    lakehouses: dict[Path, Lakehouse] = {}
    for item in sorted(items):
        name, ids = identify(item)
        folder = name if name in services else next((folders[one] for one in ids if one in folders), name)
        folders |= dict.fromkeys(ids, folder)
        lakehouses[item / _FILE] = Lakehouse(folder, ids)
    for file, lakehouse in lakehouses.items():
        label = file.relative_to(root).as_posix()
        try:
            for written in msgspec.convert(read_json(file, label) if file.exists() else [], list[_Written]):
                lakehouse.shortcuts[_path(written.path, written.name)] = _shortcut(written, lakehouse.ids, folders)
        except (UsageError, msgspec.ValidationError) as error:
            lakehouse.broken = factory.unreadable[label] = f"{label}: {str(error).removeprefix(f'{label}: ')}"
    for service in services.values():
        service.lakehouses = [one for one in lakehouses.values() if one.shortcuts or one.broken]


def _shortcut(written: _Written, own_ids: list[str], folders: dict[str, str]) -> Shortcut:
    if not re.match("(Files|Tables)/", _path(written.path, written.name)):
        raise UsageError(f"The shortcut '{written.name}' needs a name, and a path under Files or Tables.")
    kind = str(written.target.get("type")).lower()
    target = as_object(at(written.target, kind))
    if written.transform:  # it is a Delta table that Fabric makes from the target's files
        return Shortcut(is_read_only=True)
    if kind == "onelake":
        item, path = str(target.get("itemId")).lower(), _path(target.get("path"))
        if item in (_THIS_ITEM, *own_ids):
            return Shortcut("", path, in_lakehouse=True)
        if item in folders:
            return Shortcut(_folder_name(folders[item]), path, in_lakehouse=True)
        return Shortcut(is_read_only=target.get("artifactType", "Lakehouse") != "Lakehouse")
    is_read_only = kind not in ("adlsgen2", "azureblobstorage")
    if not (target.get("connectionId") and "location" in target):
        return Shortcut(is_read_only=is_read_only)
    in_host = _BUCKET_IN_HOST.search(str(target["location"]))
    path = _path(target.get("bucket") or (in_host and in_host[1]), target.get("subpath"))
    return Shortcut(_folder_name(target["connectionId"]), path, is_read_only)


def _folder_name(name: object) -> str:
    if _path(name) != name or "/" in str(name):
        raise UsageError(f"A shortcut leads to '{name}', which cannot be the name of a stand-in.")
    return str(name)


def _path(*pieces: object) -> str:
    segments = [one for piece in pieces for one in re.split(r"[/\\]", str(piece or "")) if one not in ("", ".")]
    if ".." in segments:
        raise UsageError("A shortcut's path may not contain '..'.")
    return "/".join(segments)
