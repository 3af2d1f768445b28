"""Which watermarks may be behind their sinks, because copies may have run after the backup that they came from.

A restore puts all of them in doubt, also those that the backup lacks. A copy does not go on from such a watermark
unless its sink would notice a repeat, or a person has set, reset or confirmed it.
"""

from datetime import datetime

from shared.state.tables import Tables, key_of

# One row has the time of the backup. Each of the others names a watermark that is no longer in doubt.
_PARTITION, _TAKEN = ("watermarks", "restored"), "taken"


def doubt_all(tables: Tables, taken: datetime) -> None:
    tables.delete(*_PARTITION, _keys(tables))
    tables.put(*_PARTITION, {_TAKEN: taken.isoformat().encode()})


def in_doubt_since(tables: Tables, name: str) -> datetime | None:
    taken = tables.get(*_PARTITION, _TAKEN)
    if taken is None or tables.get(*_PARTITION, _key(name)):
        return None
    return datetime.fromisoformat(taken.value.decode())


def confirm(tables: Tables, name: str) -> None:
    if in_doubt_since(tables, name):
        tables.put(*_PARTITION, {_key(name): b""})


def confirm_all(tables: Tables) -> None:
    tables.delete(*_PARTITION, [_TAKEN])
    tables.delete(*_PARTITION, _keys(tables))


def _keys(tables: Tables) -> list[str]:
    return [row.key for row in tables.scan(*_PARTITION)]


def _key(name: str) -> str:
    return key_of(f"mark {name.lower()}")
