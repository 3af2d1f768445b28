"""The small interface that all durable state goes through."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from hashlib import sha256
from typing import NamedTuple, Protocol
from urllib.parse import quote

from shared.errors import HeadraceError

FORMAT_VERSION = 1
SMALL_ROW = 64_000


class Row(NamedTuple):
    key: str
    value: bytes
    etag: str


class Conflict(HeadraceError):
    """Another writer came first."""


class Tables(Protocol):
    """Tables appear on first use; their names are lower-case letters. Values may have any size.

    Partitions and keys are printable ASCII without spaces or `/ \\ # ?`: pass users' text through `key_of`.
    Safe to share among threads.
    """

    def get(self, table: str, partition: str, key: str) -> Row | None: ...

    def scan(
        self, table: str, partition: str, start: str = "", stop: str | None = None, limit: int | None = None
    ) -> Iterator[Row]:
        """Rows with `start <= key < stop`, in key order."""

    def write(self, table: str, partition: str, key: str, value: bytes, etag: str | None) -> str:
        """Replaces the row that has this ETag or, given None, inserts. Returns the new ETag, or raises Conflict."""

    def put(self, table: str, partition: str, rows: Mapping[str, bytes | None]) -> None:
        """Inserts or replaces, in batches and in the order given. Only each batch is atomic.

        None deletes a row that has always been under SMALL_ROW bytes, and costs fewer requests than `delete`.
        """

    def delete(self, table: str, partition: str, keys: Iterable[str]) -> None:
        """Absent keys are no error."""

    def names(self) -> list[str]:
        """The tables. Empty ones may be left out."""

    def all(self, table: str, *, values: bool = True) -> Iterator[tuple[str, Row]]:
        """Every row of a table, after its partition. Without `values`, the rows' values are empty."""

    def close(self) -> None: ...

    def __hash__(self) -> int:
        """By identity, so that what has been read from a store can be cached."""


@lru_cache(maxsize=256)
def key_of(text: str) -> str:
    """A key for any text. Different texts get different keys, and none holds `|`, which can therefore separate them."""
    quoted = quote(text, safe="")
    return quoted if len(quoted) <= 160 else f"{quoted[:100]}={sha256(text.encode()).hexdigest()[:40]}"


def with_prefix(tables: Tables, table: str, partition: str, prefix: str) -> Iterator[Row]:
    return tables.scan(table, partition, prefix, prefix + "~~")


def update(
    tables: Tables, table: str, partition: str, key: str, change: Callable[[bytes | None], bytes | None]
) -> bytes | None:
    """Applies `change` atomically, again if another writer intervened. It returns None to leave the row alone.

    Returns what was written.
    """
    while True:
        row = tables.get(table, partition, key)
        value = change(row.value if row else None)
        if value is None:
            return None
        try:
            tables.write(table, partition, key, value, row.etag if row else None)
        except Conflict:
            continue
        return value
