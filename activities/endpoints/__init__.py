"""Sources and sinks of rows. Copy, Lookup, GetMetadata and data flows all read and write through these.

A dataset type's catalog entry names the functions that open them. Neither a source nor a sink contacts anything until
it is used. Either may also have any of the `Can...` abilities below.
"""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, runtime_checkable

from activities.call import Call
from shared.connections.resolver import Dataset
from shared.definitions.settings import Json, Settings
from shared.errors import ActivityError

if TYPE_CHECKING:
    import pyarrow as pa

    from activities.endpoints.standin import StandInFile

Batches = Iterator["pa.RecordBatch"]
# Takes a row that cannot be copied, as text, and the reason. None where such a row must fail the activity.
Skip = Callable[[str, str], None] | None


class Source(Protocol):
    def pieces(self) -> list[Json]:
        """Divides the rows into pieces that can be read at the same time, by other tasks too. `[{}]` if it cannot."""

    def read(self, piece: Json, skip: Skip = None) -> Batches:
        """A generator of at least one batch, perhaps empty, so that the columns are known. Closing it ends the read."""


class Written(NamedTuple):
    rows: int
    bytes: int = 0
    files: int = 0


class Sink(Protocol):
    """A sink that stores nested JSON unchanged has the attribute `takes = "documents"`. Others get flat columns."""

    def write(self, batches: Batches, skip: Skip = None) -> Written:
        """Writes everything or nothing, calling `call.confirm()` before it commits. A repeated task adds nothing."""


@runtime_checkable
class CanDescribe(Protocol):
    """A source that GetMetadata and Validation can ask about."""

    def exists(self) -> bool: ...

    def structure(self) -> list[Json]:
        """`{"name", "type"}` for each column, with ADF's interim type names."""


@runtime_checkable
class CanName(Protocol):
    def table_name(self) -> str | None:
        """`schema.table`, or None for a query. Copy names its output file after it if the sink gives no name."""


@runtime_checkable
class CanLimit(Protocol):
    def limit(self, rows: int) -> None:
        """A hint, given before `read`, that no more rows than these will be taken."""


@runtime_checkable
class CanKeepSevenDigits(Protocol):
    """A source whose times have ADF's seven fractional digits, and which needs to know what becomes of the last."""

    def keep_seven_digits(self, may_truncate: bool = True, sink_keeps_them: bool = True) -> None:
        """Called before `read`. Unless it `may_truncate`, the read fails rather than lose a digit of the data."""


@runtime_checkable
class CanCount(Protocol):
    def bytes_read(self) -> int:
        """The running total over all reads, for `dataRead`. Without this ability, that is the size of the batches."""


@runtime_checkable
class CanIncrement(Protocol):
    """A source that a watermark can narrow. Values are as `pyarrow.Scalar.as_py()` gives them."""

    def identity(self) -> str:
        """The table's name or the query's text, which tells this source's watermark from others. No secrets."""

    def primary_key(self) -> list[str]:
        """Empty where there is none, or for a query."""

    def highest(self, column: str) -> "pa.Scalar[Any]":
        """The column's maximum, which is null without rows. It has the type that `read` gives the column.

        For a row version, it stays below those of open transactions.
        """

    def narrow(self, column: str, low: Any, high: Any) -> None:
        """From now on, `pieces` and `read` see only rows with `low <= column <= high`, and those where it is null.

        None leaves a side open.
        """

    def highest_values(self, column: str, low: Any, high: Any, count: int) -> "pa.Array[Any]":
        """The column's values in the `count` highest rows from `low` to `high`, highest first, without nulls."""

    def oldest_transaction(self) -> float | None:
        """Seconds since the oldest open transaction began. None if there is none, or if the source cannot tell."""


@runtime_checkable
class CanReceive(Protocol):
    def columns(self) -> "pa.Schema | None":
        """A sink's existing columns, in order, for mapping by ordinal and by default. None if it does not exist yet."""


@runtime_checkable
class CanSettle(Protocol):
    """A sink that can tell, after a crash and from another run, whether a load was committed.

    One that also takes only one load from each `call.goes_on_from` has the attribute `checks_watermark = True`.
    """

    def load_id(self) -> str:
        """The id that `write` stores along with its rows."""

    def has_loaded(self, load_id: str, since: float) -> bool | None:
        """Whether that load, whose commit began at the Unix time `since`, was committed. None if it is unknown."""


def open_source(call: Call, dataset: Dataset, settings: Json) -> Source:
    entry = dataset.entry
    if entry.source is None:
        raise ActivityError(f"Dataset '{dataset.name}' of type {dataset.type} cannot be a source.")
    return _stand_in(call, dataset, settings, entry.source_model) or entry.source(call, dataset, settings)


def open_sink(call: Call, dataset: Dataset, settings: Json) -> Sink:
    entry = dataset.entry
    if entry.sink is None:
        raise ActivityError(f"Dataset '{dataset.name}' of type {dataset.type} cannot be a sink.")
    return _stand_in(call, dataset, settings, entry.sink_model) or entry.sink(call, dataset, settings)


def _stand_in(call: Call, dataset: Dataset, settings: Json, model: type[Settings]) -> "StandInFile | None":
    """For a plug-in's dataset under --local, unless it is in a file store or database: those have their own."""
    connector = dataset.service.entry
    is_plugged_in = bool(dataset.entry.plugin or connector.plugin)
    if not (dataset.service.local and is_plugged_in and connector.kind == "service" and connector.stand_in):
        return None
    from activities.endpoints.standin import StandInFile  # loads pyarrow

    return StandInFile(call, dataset, settings, model)
