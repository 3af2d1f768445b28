"""From a linked service to its store, or to the folder that stands in for it."""

import os
from pathlib import Path

from shared.connections.resolver import Service
from shared.definitions.catalog.entries import FileConnector
from shared.definitions.factory import Lakehouse
from shared.definitions.stores import FileServer
from shared.errors import ActivityError
from shared.stores.base import Store
from shared.stores.errors import Forbidden, InvalidPath
from shared.stores.local import LocalStore

ROOTS = "HEADRACE_FILE_ROOTS"


def file_connector(service: Service) -> FileConnector:
    if not isinstance(service.entry, FileConnector):
        raise ActivityError(f"Linked service '{service.name}' is a {service.type}, which holds no files.")
    return service.entry


def open_store(service: Service) -> Store:
    connector = file_connector(service)
    return (connector.connect_local or stand_in)(service) if service.local else connector.connect(service)


def stand_in(service: Service) -> LocalStore:
    """The folder that stands in for a linked service under --local."""
    assert service.local
    if service.name in ("", ".", "..") or "/" in service.name or "\\" in service.name:
        raise InvalidPath(service.name, "", "The linked service's name cannot be a folder's.")
    return LocalStore(service.name, service.local / service.name)


def lakehouse_stand_in(service: Service) -> LocalStore:
    is_tables = str(service.properties.get("rootFolder")).lower() == "tables"
    return _lakehouse_area(service, "Tables" if is_tables else "Files")


def _lakehouse_area(service: Service, area: str) -> LocalStore:
    known, item = lakehouses_of(service), str(service.properties.get("artifactId")).lower()
    matches = [one for one in known if item in one.ids] or [one for one in known if one.folder == service.name]
    if not matches:
        return LocalStore(service.name, f"{stand_in(service).root}/{area}")
    from shared.stores.shortcuts import ShortcutStore

    return ShortcutStore(service, area, matches[0], known)


def lakehouses_of(service: Service) -> list[Lakehouse]:
    """Those with shortcuts that the service may stand for, or lead to."""
    resource = service.resolver.factory.find("linkedService", service.name)
    return resource.lakehouses if resource else []


def lakehouse_tables(service: Service) -> Store:
    """The Tables folder of a Lakehouse, whatever its `rootFolder`."""
    if service.local:
        return _lakehouse_area(service, "Tables")
    from shared.stores.azure.connect import lakehouse

    return lakehouse(service, "Tables")


def file_server(service: Service) -> LocalStore:
    """Folders of this machine, within the roots that its operator allows."""
    return LocalStore(service.name, allowed_path(service.name, service.settings(FileServer).host), stand_in=False)


def allowed_path(service: str, written: str) -> Path:
    """The real location of a path from a definition.

    The setting lists, between semicolons, `FOLDER` or `NAME=FOLDER`, where NAME is how definitions write that folder.
    """
    path = written.replace("\\", "/").rstrip("/") + "/"
    rules = [[side.strip() for side in rule.split("=", 1)] for rule in os.environ.get(ROOTS, "").split(";")]
    for rule in sorted(filter(all, rules), key=lambda rule: -len(rule[0])):
        name, root = rule[0].replace("\\", "/").rstrip("/") + "/", Path(rule[-1]).resolve()
        # Windows names ignore case.
        if (
            written
            and "\0" not in path
            and (path.lower().startswith(name.lower()) if rule[1:] else path.startswith(name))
        ):
            location = (root / path[len(name) :]).resolve()
            if location.is_relative_to(root):
                return location
    raise Forbidden(service, written, f"Allow its folder in {ROOTS}, as FOLDER or as NAME=FOLDER for a mounted share.")
