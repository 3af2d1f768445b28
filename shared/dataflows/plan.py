"""Relations, and the streams of named columns that they carry."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

from shared.dataflows.types import Type
from shared.dataflows.values import Value

if TYPE_CHECKING:
    import pyarrow as pa

# The marks of alterRow, and the column that takes them to a sink.
OPERATION = "$operation"
INSERT, UPDATE, DELETE, UPSERT = 1, 2, 3, 4
UNKNOWN_SIZE = 1 << 27
# Gives a source's rows, given the ids of the columns that are needed.
Read = Callable[[list[str]], "pa.RecordBatchReader"]
# Numbers the rows as they come, which needs no sort.
POSITION = "row_number() OVER ()"
# Joins and unions add up their inputs' sort keys. Past this many, one number takes their place.
_MOST_KEYS = 12
_MAY_REORDER = re.compile(r"\b(SELECT|OVER|JOIN|QUALIFY|GROUP BY|ORDER BY)\b|\(FROM ")


class Relation(NamedTuple):
    """`SELECT outputs tail`. Column ids are unique in a plan, so only outputs that something mentions are computed."""

    name: str
    outputs: dict[str, str]  # SQL by column id
    tail: str
    size: int  # a guess at its bytes, which picks the side of a join to hold in memory
    read: Read | None = None
    comes_in: str = ""  # the id of the order in which its rows come without ORDER BY, if they do


class SortKey(NamedTuple):
    sql: str
    descending: bool = False
    nulls_first: bool = False

    @property
    def direction(self) -> str:
        return f"{'DESC' if self.descending else 'ASC'} NULLS {'FIRST' if self.nulls_first else 'LAST'}"

    @property
    def reversed(self) -> "SortKey":
        return SortKey(self.sql, not self.descending, not self.nulls_first)


def order_by(keys: Iterable[SortKey]) -> str:
    return ", ".join(f"{key.sql} {key.direction}" for key in keys)


def keeps_order(*parts: str) -> bool:
    """Whether a query with these outputs and clauses gives rows in the order in which it reads them."""
    return not any(_MAY_REORDER.search(sql.replace(POSITION, "")) for sql in parts)


class Scan(NamedTuple):
    """Parquet files on this machine that hold a source's rows. DuckDB reads them faster by itself."""

    files: tuple[str, ...]
    outputs: dict[str, str]  # SQL by column id


class Column(NamedTuple):
    name: str
    id: str
    type: Type
    origin: str  # the stream that made it
    drifted: bool = False
    seen: frozenset[str] = frozenset()  # the streams that it has passed through since

    @property
    def value(self) -> Value:
        return Value(self.id, self.type)


class Stream(NamedTuple):
    relation: Relation
    columns: list[Column]
    # The id of a unique number that gives the rows' order. It makes first(), keyGenerate and uuid() repeatable.
    # Computing it may cost a sort, so use `keys` where any values that sort alike will do.
    order: str
    # Ids of what else rows carry: "mark" from alterRow, "match" from lookup, "errors" from assert and cast.
    tags: dict[str, str] = {}
    # Whether a sink must sort by `order`.
    is_sorted: bool = False
    # For the id `order`, the ids of values that sort as it does.
    keys_of: dict[str, tuple[SortKey, ...]] = {}

    @property
    def keys(self) -> tuple[SortKey, ...]:
        return self.keys_of.get(self.order) or (SortKey(self.order),)

    @property
    def sort_value(self) -> str:
        """SQL for one value that sorts as `keys` do."""
        if self.keys == (SortKey(self.order),):
            return self.order
        return "create_sort_key(" + ", ".join(f"{key.sql}, '{key.direction}'" for key in self.keys) + ")"

    @property
    def comes_in_order(self) -> bool:
        return self.relation.comes_in == self.order

    def ordered_by(self, order: str, keys: Sequence[SortKey]) -> "Stream":
        """Its relation must have the number `order`, and the keys that sort as that does."""
        return self._replace(order=order, keys_of={order: tuple(keys)} if len(keys) <= _MOST_KEYS else {})

    @property
    def carried(self) -> dict[str, str]:
        """Outputs that pass every column on."""
        order = (self.order, *(key.sql for key in self.keys))
        return {key: key for key in (*(column.id for column in self.columns), *order, *self.tags.values())}


class Plan:
    def __init__(self) -> None:
        self.relations: dict[str, Relation] = {}
        self.scans: dict[str, Scan] = {}  # by relation
        self._numbers = count(1)

    def id(self, letter: str = "c") -> str:
        return f"{letter}{next(self._numbers)}"

    def add(
        self, outputs: dict[str, str], tail: str, size: int, read: Read | None = None, comes_in: str = ""
    ) -> Relation:
        relation = Relation(self.id("t"), outputs, tail, size, read, comes_in)
        self.relations[relation.name] = relation
        return relation

    def over(self, relation: Relation, outputs: dict[str, str], clauses: str = "") -> Relation:
        return self.add(outputs, f"FROM {relation.name} {clauses}", relation.size)

    def extend(self, stream: Stream, outputs: dict[str, str], clauses: str = "") -> Stream:
        """The stream with more outputs, which its columns do not name yet."""
        comes_in = stream.order if stream.comes_in_order and keeps_order(clauses, *outputs.values()) else ""
        return self._next(stream, outputs, clauses, comes_in)

    def reorder(self, stream: Stream, keys: Sequence[SortKey]) -> Stream:
        """Gives the rows a new order, in which ties stay as they were. Nothing is sorted until something needs it."""
        values = {self.id(): key for key in keys}
        stream = self.extend(stream, {name: key.sql for name, key in values.items()})
        keys, order = [*(key._replace(sql=name) for name, key in values.items()), *stream.keys], self.id()
        outputs = {name: name for name in values} | {order: f"row_number() OVER (ORDER BY {order_by(keys)})"}
        return self.extend(stream, outputs).ordered_by(order, keys)

    def in_order(self, stream: Stream) -> Stream:
        """The stream with its rows coming in their order, so that POSITION counts them in it."""
        if stream.comes_in_order:
            return stream
        return self._next(stream, {}, f"ORDER BY {order_by(stream.keys)}", stream.order)

    def unnest(self, stream: Stream, lists: dict[str, str], count: str, condition: str = "true") -> Stream:
        """`count` rows for each row, with the items of `lists` under their ids. Those that meet `condition` stay."""
        index, order = self.id(), self.id()
        lists = lists | {index: f"range({count})"}
        rows = self.extend(stream, {name: f"unnest({sql})" for name, sql in lists.items()})
        keys = [*stream.keys, SortKey(index)]
        number = POSITION if rows.comes_in_order else f"row_number() OVER (ORDER BY {order_by(keys)})"
        outputs = {name: name for name in lists} | {order: number}
        # The test of `index` keeps it, and so the rows, in the query even if nothing else needs it.
        rows = self._next(rows, outputs, f"WHERE {index} >= 0 AND {condition}", order if rows.comes_in_order else "")
        return rows.ordered_by(order, keys)

    def _next(self, stream: Stream, outputs: dict[str, str], clauses: str, comes_in: str) -> Stream:
        tail, size = f"FROM {stream.relation.name} {clauses}", stream.relation.size
        return stream._replace(relation=self.add(stream.carried | outputs, tail, size, comes_in=comes_in))

    def renumber(self, stream: Stream) -> Stream:
        """The same rows under new ids, so that a stream can meet itself."""
        ids = {old: self.id() for old in stream.carried}
        return Stream(
            self.over(stream.relation, {new: old for old, new in ids.items()}),
            [column._replace(id=ids[column.id]) for column in stream.columns],
            ids[stream.order],
            {tag: ids[old] for tag, old in stream.tags.items()},
            stream.is_sorted,
            {ids[stream.order]: tuple(key._replace(sql=ids[key.sql]) for key in stream.keys)},
        )
