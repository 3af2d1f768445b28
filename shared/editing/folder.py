"""A factory's Git folder: reads its definitions as they are written, and saves changes to them."""

import os
import re
import threading
from collections import deque
from collections.abc import Callable, Iterator
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from shared.definitions.factory import LABELS, Factory, Kind, Resource
from shared.definitions.loading import parse_json
from shared.definitions.loading.documents import definition_files, folder_of, load_folder
from shared.definitions.loading.files import as_object
from shared.definitions.loading.spelling import respell
from shared.definitions.settings import Json
from shared.editing.json_text import rewritten, written
from shared.editing.renaming import with_resource_renamed
from shared.errors import UsageError, unreadable_file

# ADF's rule for names, less what cannot be in the name of a file on some system.
_NAME = re.compile(r'(?!(con|prn|aux|nul|com\d|lpt\d)$)\w[^.+?/\\<>*%&:"|]{0,139}(?<! )', re.IGNORECASE)
_MOST_UNDONE = 50


class ChangedOnDisk(UsageError):
    def __init__(self, file: str) -> None:
        super().__init__(f"{file} has changed on disk since it was read. Nothing was saved. Read it again.")


class File(NamedTuple):
    """One definition's file, as it was at the time of reading."""

    label: str  # its path in the folder
    data: bytes
    document: Json  # with ADF's usual spelling of keys

    @property
    def properties(self) -> Json:
        return as_object(self.document.get("properties"))

    def changed(self, **members: object) -> bytes:
        return rewritten(self.data, self.document, self.document | members)


class Change(NamedTuple):
    label: str
    before: bytes | None  # None if there must be no such file
    after: bytes | None  # None deletes it


class Done(NamedTuple):
    """A definition that was created, copied, renamed or deleted."""

    text: str
    changes: list[Change]
    mode: int | None = None  # the permissions of the file that went or was copied
    respelt: tuple[str, str] | None = None  # a file's labels before and after, which differ only in case


class Folder:
    """Hold `lock` from reading a file until the change to it has been saved."""

    def __init__(self, path: Path) -> None:
        if not path.is_dir():
            raise UsageError(f"--edit needs a factory's Git folder or an empty folder. There is no folder '{path}'.")
        self.root = path.resolve()
        self.lock = threading.RLock()
        self.version = self.published_version = ""
        self._done = deque[Done](maxlen=_MOST_UNDONE)
        self.refresh()
        if self.factory.resources and not any(definition_files(self.root, settings=False)):
            raise UsageError(f"--edit needs a Git folder, with pipeline/ and the like. '{path}' has another layout.")
        self._seen = {
            self._label(file): _digest(file.read_bytes()) for file in self._files() if os.access(file, os.R_OK)
        }

    def refresh(self) -> None:
        """Loads `factory` again if a file has changed. `version` then changes too."""
        with self.lock:
            try:
                states = ((file, file.stat()) for file in self._files())
                version = _digest(repr([(file, at.st_ctime_ns, at.st_mtime_ns, at.st_size) for file, at in states]))
                if version != self.version:
                    self.factory: Factory = load_folder(self.root)
                    self.version = version
            except OSError as error:
                raise unreadable_file(error.filename, error) from None

    def read(self, resource: Resource) -> File:
        """Raises UsageError if the resource is not the one definition of a file that can be read."""
        if resource.broken and not resource.properties:
            raise UsageError(f"{resource.file}: {resource.broken}")
        file = self.file(resource.file)
        name = str(file.document.get("name") or Path(file.label).stem)
        if "properties" not in file.document or name != resource.name or resource.needs_override:
            what = f"The {LABELS[resource.kind]} '{resource.name}'"
            raise UsageError(f"{what} comes from {file.label} and has no file of its own, so it cannot be edited.")
        respell(file.properties)
        return file

    def file(self, label: str) -> File:
        data = self.data(label)
        if data is None:
            raise ChangedOnDisk(label)
        return File(label, data, as_object(parse_json(data, label)))

    def data(self, label: str) -> bytes | None:
        try:
            return (self.root / label).read_bytes()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise unreadable_file(label, error) from None

    def note_seen(self, file: File) -> None:
        self._seen[file.label] = _digest(file.data)

    def require_seen(self, label: str, data: bytes) -> None:
        """For a writer that names no version: the file must be as it was at the start, or when it was last sent."""
        if self._seen.get(label) != _digest(data):
            raise ChangedOnDisk(label)

    def creation(self, kind: Kind, name: str, properties: Json) -> Change:
        return Change(self._free_label(kind, name), None, written({"name": name, "properties": properties}))

    def copy(self, resource: Resource, name: str) -> None:
        file = self.read(resource)
        change = Change(self._free_label(resource.kind, name, resource), None, file.changed(name=name))
        self._do(Done(f"Copied {resource.name} to {name}", [change], self._mode(file.label)))

    def create(self, kind: Kind, name: str, properties: Json) -> None:
        self._do(Done(f"Created {name}", [self.creation(kind, name, properties)]))

    def delete(self, name: str, file: File) -> None:
        self._do(Done(f"Deleted {name}", [Change(file.label, file.data, None)], self._mode(file.label)))

    def rename(self, resource: Resource, name: str) -> list[str]:
        """Also changes every reference to it. Returns the other files that changed."""
        own, changes = self.read(resource), []
        label = self._free_label(resource.kind, name, resource, may_differ_in_case=True)
        for user in self.users_of(resource):
            file = self.read(user)
            properties = with_resource_renamed(file.properties, resource.kind, resource.name, name)
            changes.append(Change(file.label, file.data, file.changed(properties=properties)))
        properties = with_resource_renamed(own.properties, resource.kind, resource.name, name)
        renamed = own.changed(name=name, properties=properties)
        text = f"Renamed {resource.name} to {name}"
        if label.lower() == own.label.lower():  # one file on some systems
            self._do(Done(text, [Change(own.label, own.data, renamed), *changes], respelt=(own.label, label)))
        else:
            moved = [Change(label, None, renamed), *changes, Change(own.label, own.data, None)]
            self._do(Done(text, moved, self._mode(own.label)))
        return [change.label for change in changes]

    def undoable(self) -> Done | None:
        """The last of those operations, if its files are still as it left them."""
        done = self._done[-1] if self._done else None
        now = dict([done.respelt]) if done and done.respelt else {}
        is_intact = done and all(self.data(now.get(label, label)) == after for label, _, after in done.changes)
        return done if is_intact else None

    def undo(self, text: str) -> None:
        """`text` is that of the operation which the user means."""
        done = self.undoable()
        if done is None or done.text != text:
            raise UsageError("That can no longer be undone, since the files have changed.")
        now = dict([done.respelt]) if done.respelt else {}
        self.save([Change(now.get(label, label), new, old) for label, old, new in reversed(done.changes)], done.mode)
        for old, new in now.items():
            (self.root / new).rename(self.root / old)
        self._done.pop()

    def _do(self, done: Done) -> None:
        self.save(done.changes, done.mode)
        if done.respelt:
            (self.root / done.respelt[0]).rename(self.root / done.respelt[1])
        self._done.append(done)

    def _mode(self, label: str) -> int:
        return (self.root / label).stat().st_mode

    def users_of(self, resource: Resource) -> list[Resource]:
        others = (each for each in self.factory.every_resource() if each is not resource)
        kind, name = resource.kind, resource.name
        return [each for each in others if with_resource_renamed(each.properties, kind, name, "") != each.properties]

    def amend(self, change: Callable[[Factory], None]) -> None:
        """Saves the definitions that `change` adds to a copy of the factory, and its global parameters."""
        with self.lock:
            self.refresh()
            change(factory := self.factory.copy())
            added = (each for each in factory.every_resource() if each is not self.factory.find(each.kind, each.name))
            changes = [self.creation(each.kind, each.name, each.properties) for each in added]
            if factory.global_parameters != self.factory.global_parameters:
                changes.append(self._global_parameters_change(factory.global_parameters))
            self.save(changes)

    def _global_parameters_change(self, parameters: Json) -> Change:
        """ADF keeps them in the factory's own file."""
        if any(self.root.glob("[gG]lobal[pP]arameters/*.json")):
            raise UsageError("This factory's global parameters are in an export's globalParameters/. Edit them there.")
        existing = next(iter(sorted(self.root.glob("[fF]actor[yi]*/*.json"))), None)
        if existing is None:
            document = {"name": self.factory.name, "properties": {"globalParameters": parameters}}
            return Change(f"factory/{self.root.name}.json", None, written(document))
        file = self.file(self._label(existing))
        properties = file.properties | {"globalParameters": parameters}
        return Change(file.label, file.data, file.changed(properties=properties))

    def save(self, changes: list[Change], mode: int | None = None) -> None:
        """All of them or none. A new file gets the permissions in `mode`."""
        changes, done = [change for change in changes if change.before != change.after], []
        for label, before, _ in changes:
            if not (self.root / label).resolve().is_relative_to(self.root):
                raise UsageError(f"{label} is a link to a place outside the factory's folder. Nothing was saved.")
            if before is not None and not os.access(self.root / label, os.W_OK):
                raise UsageError(f"{label} is read-only. Nothing was saved.")
        try:
            for change in changes:
                self._apply(change, mode)
                done.append(change)
        except (OSError, UsageError) as error:
            for label, before, after in reversed(done):
                self._apply(Change(label, after, before), mode)
            if isinstance(error, UsageError):
                raise
            raise UsageError(f"{change.label} cannot be written: {error.strerror}. Nothing was saved.") from None
        finally:
            if done:  # a file's times may be too coarse to show the change
                self.version = self.published_version = ""

    def _apply(self, change: Change, mode: int | None) -> None:
        path = self.root / change.label
        target = path.resolve()
        staged = target.with_name(f".{os.urandom(8).hex()}.tmp")
        try:
            if change.after is not None:
                target.parent.mkdir(exist_ok=True)
                with staged.open("xb") as file:
                    if mode := mode if change.before is None else target.stat().st_mode:
                        staged.chmod(mode & 0o7777)
                    file.write(change.after)
                    file.flush()
                    os.fsync(file.fileno())
            if self.data(change.label) != change.before:
                raise ChangedOnDisk(change.label)
            if change.after is None:
                path.unlink()
            else:
                staged.replace(target)
                self._seen[change.label] = _digest(change.after)
        finally:
            staged.unlink(missing_ok=True)

    def _free_label(
        self, kind: Kind, name: str, beside: Resource | None = None, *, may_differ_in_case: bool = False
    ) -> str:
        if not (_NAME.fullmatch(name) and name.isprintable()):
            raise UsageError(
                "A name starts with a letter, a digit or an underscore, has at most 140 characters, and none of "
                '. + ? / \\ < > * % & : " |'
            )
        other = self.factory.find(kind, name)
        if other and not (may_differ_in_case and other is beside):
            raise UsageError(f"There is a {LABELS[kind]} '{other.name}' already. Choose another name.")
        parent = Path(beside.file).parent if beside else Path(folder_of(self.root, kind))
        label = (parent / f"{name}.json").as_posix()
        taken = {self._label(file).lower() for file in self._files()}
        if label.lower() in taken and not (may_differ_in_case and beside and label.lower() == beside.file.lower()):
            raise UsageError(f"The file {label} holds another definition. Choose another name.")
        return label

    def _files(self) -> Iterator[Path]:
        return filter(Path.exists, definition_files(self.root, settings=True))

    def _label(self, file: Path) -> str:
        return file.relative_to(self.root).as_posix()


def _digest(data: bytes | str) -> str:
    return sha256(data.encode() if isinstance(data, str) else data).hexdigest()[:32]
