"""The stand-in for a lakehouse that has shortcuts. The real OneLake resolves them by itself."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from shared.connections.resolver import Service
from shared.definitions.factory import Lakehouse
from shared.errors import CannotRunHere
from shared.stores.base import Entry, join
from shared.stores.connect import stand_in
from shared.stores.errors import Forbidden, InvalidPath, PathNotFound
from shared.stores.local import LocalStore

MAX_LINKS = 5  # as in OneLake


class _Target(NamedTuple):
    """Where a path leads."""

    store: LocalStore  # the whole stand-in
    path: str
    lakehouse: Lakehouse | None  # whose shortcuts may lie below the path
    is_read_only: bool = False
    in_lakehouse: bool = True

    @property
    def location(self) -> str:
        return os.path.join(self.store.root, self.path)

    @property
    def below(self) -> list[str]:
        """The paths of the shortcuts inside it, from there."""
        paths = self.lakehouse.shortcuts if self.lakehouse else ()
        return [path.removeprefix(f"{self.path}/") for path in paths if path.startswith(f"{self.path}/")]


class ShortcutStore(LocalStore):
    """A folder that exists at a shortcut's own place stands in for its target."""

    def __init__(self, service: Service, area: str, own: Lakehouse, lakehouses: list[Lakehouse]) -> None:
        """`area` is Files or Tables."""
        self._service, self._lakehouses = service, {one.folder: one for one in lakehouses}
        self._start = _Target(stand_in(service), area, own)
        super().__init__(service.name, self._start.location)

    def list(self, folder: str, *, recursive: bool = False, prefix: str = "") -> Iterator[Entry]:
        return self._list(self.clean(folder), recursive, prefix, ())

    def _list(self, folder: str, recursive: bool, prefix: str, ancestors: tuple[str, ...]) -> Iterator[Entry]:
        below, location = self._follow(folder).below, self._locate(folder)
        if location in ancestors:
            return
        if not below:
            yield from super().list(folder, recursive=recursive, prefix=prefix)
            return
        names = {path.partition("/")[0] for path in below if path.startswith(prefix)}
        own = self._walk(folder, (location,), False, prefix) if os.path.isdir(location) else ()
        entries = {name: Entry(join(folder, name), True) for name in names} | {entry.name: entry for entry in own}
        for _, entry in sorted(entries.items()):
            yield entry
            if recursive and entry.is_folder:
                with suppress(PathNotFound):  # a target that has no stand-in yet
                    yield from self._list(entry.path, True, "", (*ancestors, location))

    def stat(self, path: str) -> Entry:
        if self._follow(path).below and not os.path.exists(self._locate(path)):
            return Entry(self.clean(path), True)
        return super().stat(path)

    def delete(self, entry: Entry) -> None:
        """A shortcut itself stays, as the Git folder defines it, and so does its target."""
        if self._is_shortcut(entry.path):
            return
        self.require_writable(entry.path)
        if self.clean(entry.path) and self._follow(entry.path).below:
            for inner in self.list(entry.path):
                self.delete(inner)
        else:
            super().delete(entry)

    def is_link(self, path: str) -> bool:
        return self._is_shortcut(path) or super().is_link(path)

    def require_writable(self, path: str) -> None:
        if self._follow(path).is_read_only:
            raise Forbidden(self.name, path, "It is in a read-only shortcut.")

    def place_of(self, path: str) -> tuple[str, str]:
        target = self._follow(path)
        if not target.in_lakehouse:
            return target.store.root, target.path
        area, _, rest = target.path.partition("/")
        return os.path.realpath(os.path.join(target.store.root, area)), rest

    def _is_shortcut(self, path: str) -> bool:
        folder, _, name = self.clean(path).rpartition("/")
        return name in self._follow(folder).below

    def _locate(self, path: str) -> str:
        root, rest = self.place_of(path)
        return LocalStore(self.name, root)._locate(rest)

    def _follow(self, path: str) -> _Target:
        target = self._start._replace(path=join(self._start.path, self.clean(path)))
        for _ in range(MAX_LINKS + 1):
            if target.lakehouse and target.lakehouse.broken:
                raise CannotRunHere(f"The shortcuts of '{target.store.name}' cannot be read. {target.lakehouse.broken}")
            shortcuts = target.lakehouse.shortcuts if target.lakehouse else {}
            place = next((one for one in shortcuts if f"{target.path}/".startswith(f"{one}/")), None)
            if place is None:
                return target
            shortcut = shortcuts[place]
            target = target._replace(is_read_only=target.is_read_only or shortcut.is_read_only)
            if shortcut.folder is None or os.path.isdir(os.path.join(target.store.root, place)):
                return target
            target = target._replace(path=join(shortcut.path, target.path[len(place) + 1 :]))
            if shortcut.folder:
                store, lakehouse = self._stand_in(shortcut.folder, place), self._lakehouses.get(shortcut.folder)
                target = target._replace(store=store, lakehouse=lakehouse, in_lakehouse=shortcut.in_lakehouse)
        raise InvalidPath(self.name, path, f"It passes through more than {MAX_LINKS} shortcuts.")

    def _stand_in(self, name: str, shortcut: str) -> LocalStore:
        found = self._service.resolver.factory.find("linkedService", name)
        if found and found.overridden:
            raise CannotRunHere(
                f"The shortcut '{shortcut}' leads from a stand-in to '{name}', which --overrides makes real. "
                f"Name '{self.name}' there too, or put a folder at the shortcut's place among the stand-ins."
            )
        return stand_in(self._service._replace(name=found.name if found else name))
