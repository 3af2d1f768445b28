"""Keys with roles, and the audit log."""

import os
import re
from collections.abc import Iterable
from datetime import datetime
from hashlib import sha256

from api.protocol import Request, Route
from api.queries import Page
from shared.errors import NotFound, UsageError, did_you_mean
from shared.runs.callers import Caller, Change, Role, changes
from shared.runs.records import Record
from shared.runs.runtime import Runtime
from shared.state.values import StoredValue

# The prefix tells such a key from the server's own and the platform's, even once it has been removed.
_KEY = re.compile(r"hr_[0-9a-f]{48}")
_NAME = re.compile(r"\w[\w.@ -]{0,99}")  # a URL could not name a key ".." to revoke it
KEYS_ROW = ("meta", "keys", "api")
_MOST_KEYS, _MOST_CHANGES = 1000, 100_000


class Key(Record):
    name: str
    role: Role
    created: datetime


class NewKey(Record):
    name: str
    role: Role


class MadeKey(NewKey):
    key: str


def named_keys_in(texts: Iterable[str]) -> set[str]:
    return {key for text in texts for key in _KEY.findall(text)}


def caller_with(runtime: Runtime, keys: set[str]) -> Caller | None:
    """None unless exactly one key is given, and it is known."""
    found = (_stored(runtime).read() or {}).get(_digest(min(keys))) if len(keys) == 1 else None
    return Caller(found.name, found.role) if found else None


def add(runtime: Runtime, request: Request) -> MadeKey:
    new, key = request.json(NewKey), f"hr_{os.urandom(24).hex()}"
    if not _NAME.fullmatch(new.name) or new.name != new.name.strip():
        raise UsageError("A key's name starts with a letter or digit, and has up to 100 of them, spaces and . @ _ -")

    def edit(keys: dict[str, Key]) -> bool:
        if any(each.name.lower() == new.name.lower() for each in keys.values()):
            raise UsageError(f"There is a key '{new.name}' already. Remove it first, or choose another name.")
        if len(keys) >= _MOST_KEYS:
            raise UsageError(f"There are {_MOST_KEYS:,} keys already, which is the limit.")
        keys[_digest(key)] = Key(new.name, new.role, runtime.clock())
        return True

    _stored(runtime).change(edit)
    return MadeKey(new.name, new.role, key)


def list_keys(runtime: Runtime, _request: Request) -> Page[Key]:
    return Page(all_keys(runtime))


def all_keys(runtime: Runtime) -> list[Key]:
    return sorted((_stored(runtime).read() or {}).values(), key=lambda key: key.name.lower())


def remove(runtime: Runtime, request: Request) -> None:
    name = request.arguments["name"]

    def edit(keys: dict[str, Key]) -> bool:
        digest = next((digest for digest, key in keys.items() if key.name.lower() == name.lower()), None)
        if digest is None:
            raise NotFound(f"There is no key '{name}'.{did_you_mean(name, (key.name for key in keys.values()))}")
        del keys[digest]
        return True

    _stored(runtime).change(edit)


def audit(runtime: Runtime, request: Request) -> Page[Change]:
    limit = request.query.get("limit", "100")
    if not (limit.isascii() and limit.isdecimal() and len(limit) < 9 and 0 < int(limit) <= _MOST_CHANGES):
        raise UsageError(f"The limit must be from 1 to {_MOST_CHANGES:,}.")
    return Page(changes(runtime.tables, int(limit)))


def _stored(runtime: Runtime) -> StoredValue[dict[str, Key]]:
    """By digest. The keys are random and long, so a plain hash cannot be reversed."""
    return StoredValue(runtime.tables, KEYS_ROW, dict[str, Key], new=dict)


def _digest(key: str) -> str:
    return sha256(key.encode()).hexdigest()


ROUTES = [
    Route("GET", "/keys", list_keys, "List the keys' names and roles."),
    Route("POST", "/keys", add, "Make a key. It is shown only this once.", NewKey),
    Route("DELETE", "/keys/{name}", remove, "Revoke a key."),
    Route("GET", "/audit", audit, "The log of changes, newest first.", query=("limit",)),
]
