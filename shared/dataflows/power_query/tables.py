"""What M's table functions share, and their registry.

Each reads its arguments, which is all that `validate` does, and returns the function that builds its stream.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from shared.dataflows import types
from shared.dataflows.plan import Column, Plan, Stream
from shared.dataflows.power_query.arguments import (
    DURATION,
    UNKNOWN,
    Arguments,
    Row,
    sql_type,
)
from shared.dataflows.power_query.parser import MError
from shared.dataflows.values import NULL, Value
from shared.errors import did_you_mean

if TYPE_CHECKING:
    from shared.dataflows.scope import Scope

Fields = list[tuple[str, Value]]
Build = Callable[["Rows"], Stream]
Read = Callable[[Arguments], Build]
# With the positions of the arguments that are tables.
TABLE_FUNCTIONS: dict[str, tuple[Read, tuple[int, ...]]] = {}
ANY_ROW = Row(lambda name, is_optional: UNKNOWN)


class Rows:
    """A step's first incoming stream. Unlike a mapping data flow's, its names mind case."""

    def __init__(self, scope: "Scope", step: str, stream: Stream | None = None) -> None:
        self.scope, self.step, self._stream = scope, step, stream
        self.plan: Plan = scope.plan
        self.row = Row(self.value)

    @property
    def stream(self) -> Stream:
        return self._stream or self.scope.streams[0]

    @property
    def fields(self) -> Fields:
        return [(column.name, column.value) for column in self.stream.columns]

    def value(self, name: str, is_optional: bool = False) -> Value:
        known = dict(self.fields)
        if name not in known and not is_optional:
            raise MError(f"There is no column '{name}'.{did_you_mean(name, known)}")
        return known.get(name, NULL)

    def present(self, names: Sequence[str], missing: str) -> list[str]:
        """The names to work on, by a `MissingField` choice."""
        return [name for name in names if self.value(name, missing != "Error") != NULL or missing == "UseNull"]

    def columns(self, fields: Fields) -> tuple[list[Column], dict[str, str]]:
        """New columns for the fields, and their SQL by id."""
        names, columns, outputs = [name for name, _ in fields], [], {}
        if len(set(names)) < len(names):
            raise MError(f"Two columns would be named '{max(names, key=names.count)}'.")
        for name, value in fields:
            kind = types.STRING if value.type == types.NULL else value.type
            columns.append(Column(name, self.plan.id(), kind, self.step))
            outputs[columns[-1].id] = f"CAST({value.sql} AS {sql_type(kind)})"
        return columns, outputs

    def project(self, fields: Fields) -> Stream:
        columns, outputs = self.columns(fields)
        return self.plan.extend(self.stream._replace(columns=[]), outputs)._replace(columns=columns)

    def changed(self, values: dict[str, Value]) -> Stream:
        added = [(name, value) for name, value in values.items() if self.value(name, True) == NULL]
        return self.project([(name, values.get(name, value)) for name, value in self.fields] + added)

    def grouped(self, keys: Sequence[str], summaries: Fields) -> Stream:
        """Groups come in the order of their first rows."""
        groups, order = [(name, self.value(name)) for name in keys], self.plan.id()
        columns, outputs = self.columns(groups + summaries)
        clause = f"GROUP BY ({', '.join(value.sql for _, value in groups)}) HAVING count(*) > 0"
        relation = self.plan.over(self.stream.relation, outputs | {order: f"min({self.stream.order})"}, clause)
        return Stream(relation, columns, order, is_sorted=True)

    def kept(self, window: str, test: str) -> Stream:
        clause = f"QUALIFY row_number() OVER ({window} ORDER BY {self.stream.order}) {test}"
        return self.plan.extend(self.stream, {}, clause)._replace(is_sorted=True)


def table_function(name: str, least: int, most: int, tables: tuple[int, ...] = (0,)) -> Callable[[Read], Read]:
    def register(read: Read) -> Read:
        def counted(arguments: Arguments) -> Build:
            arguments.count(least, most)
            return read(arguments)

        TABLE_FUNCTIONS[name] = counted, tables
        return read

    return register


def tried(arguments: Arguments, index: int, *samples: object) -> Callable[..., Value]:
    """A function that has been evaluated once on unknown values, so that `validate` sees into it."""
    function = arguments.function(index)
    if arguments.setting.context is None:
        function(*samples)
    return function


def result(rows: Rows) -> Stream:
    """The end of a query."""
    seen: dict[str, str] = {}
    for name, value in rows.fields:
        if seen.setdefault(name.lower(), name) != name:  # a sink would keep only one of them
            raise MError(f"The columns '{seen[name.lower()]}' and '{name}' differ only in case. Rename one.")
        if value.type == DURATION:
            raise MError(f"The column '{name}' is a duration, which cannot be written. Use Duration.TotalDays on it.")
    return rows.stream._replace(columns=[column._replace(drifted=False) for column in rows.stream.columns])


def numbered(rows: Rows) -> Stream:
    """Gives delimited text without a header the names that Csv.Document does."""
    fields = enumerate(rows.fields)
    return rows.project([(f"Column{at + 1}" if name == f"_col{at}_" else name, value) for at, (name, value) in fields])
