"""Compiles expressions to SQL over the columns of a stream."""

from collections.abc import Callable, Iterator, Mapping
from copy import copy
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from shared.dataflows import casts, types
from shared.dataflows import syntax as tree
from shared.dataflows.function_table import find
from shared.dataflows.plan import Column, SortKey, Stream
from shared.dataflows.types import FlowError, Type
from shared.dataflows.values import AGGREGATED, NULL, Value, literal, references
from shared.errors import did_you_mean
from shared.expressions import lookup

if TYPE_CHECKING:
    from shared.dataflows.engine import DuckDB

NEEDS_A_COLUMN = (
    "cannot be applied to an array's item, an aggregate or two streams' columns. "
    "Make the value a column first, and apply it in a derive."
)


class AmbiguousColumn(FlowError):
    """Several columns have the name."""


class Cache(NamedTuple):
    """What a cached sink holds."""

    stream: Stream
    keys: list[str]


class Context(NamedTuple):
    """What the expressions of a data flow, or of one use of a flowlet, share."""

    engine: "DuckDB"
    now: datetime  # in UTC, without a zone
    seed: str  # fixes uuid() and random()
    # A parameter's type and expression. It is compiled where it is used, since it may name columns.
    parameters: Mapping[str, tuple[Type, Callable[["Scope"], Value]]]
    streams: dict[str, Stream]
    caches: dict[str, Cache]
    call_numbers: Iterator[int]  # numbers the calls of uuid() and random()


class Window(NamedTuple):
    partition: str
    order: list[SortKey]
    ties: tuple[SortKey, ...]  # the order among rows that `order` leaves equal
    frame: str


class Scope:
    def __init__(self, context: Context, *streams: Stream) -> None:
        self.context = context
        self.plan = context.engine.plan
        self.streams = streams
        self.columns = [column for stream in streams for column in stream.columns]
        self.variables: Mapping[str, Value] = {}
        self.unfolded: Mapping[tree.Node, Value] = {}  # the current item of each array that unfold() is given
        # Aggregate functions need one of these two. `row_filter` further restricts their rows.
        self.grouped = False
        self.window: Window | None = None
        self.row_filter = ""
        self._depth = 0

    def where(self, variables: Mapping[str, Value]) -> "Scope":
        inner = copy(self)
        inner.variables = {**self.variables, **variables}
        return inner

    def value(self, node: tree.Node) -> Value:
        match node:
            case tree.Literal():
                return literal(node.value, node.type)
            case tree.Name():
                if not node.stream and node.name in self.variables:
                    return self.variables[node.name]
                return self.column(node).value
            case tree.Variable():
                return self.variables.get(node.name) or self._parameter(node.name)
            case tree.Call():
                return find(node).compile(self, node)
            case tree.Chain():
                result = self.value(node.operands[0])
                for name, operand in zip(node.functions, node.operands[1:], strict=True):
                    result = self.call(name, result, self.value(operand))
                return result
            case tree.Member():
                parent = self.value(node.parent)
                found = NULL if parent.type == types.NULL else casts.member(parent, node.name)
                if found is None:
                    raise FlowError(f"There is no field '{node.name}'.{did_you_mean(node.name, parent.type.names)}")
                return found
            case tree.Structure():
                from shared.dataflows.transformations.projection import assigned  # which needs Scope

                return casts.structure([(field.name, field.value) for field in assigned(self, list(node.fields))])
            case tree.Typed():
                return casts.convert(self.value(node.value), node.type)
        raise FlowError("An expression is needed here, not an option, a declaration or an assignment.")

    def call(self, name: str, *values: Value) -> Value:
        return find(tree.Call(name, (tree.Node(),) * len(values))).apply(self, list(values))

    def condition(self, node: tree.Node) -> str:
        value = casts.convert(self.value(node), types.ANY)
        if value.type not in (types.BOOLEAN, types.NULL):
            raise FlowError(f"A condition must be true or false, but this one has the type {value.type.kind}.")
        return casts.convert(value, types.BOOLEAN).sql

    def field(self, node: tree.Node) -> tuple[str, Value]:
        """`name = value`, or a column or field under its own name."""
        if isinstance(node, tree.Assignment):
            named = node.target
            return named.name if isinstance(named, tree.Name) else str(self.constant(named)), self.value(node.value)
        if isinstance(node, tree.Name):
            return node.name, self.column(node).value
        if isinstance(node, tree.Member):
            return node.name, self.value(node)
        raise FlowError("This expression needs a name: write `name = expression`.")

    def matches(self, name: str) -> list[Column]:
        exact = [column for column in self.columns if column.name == name]
        return exact or [column for column in self.columns if column.name.lower() == name.lower()]

    def column(self, node: tree.Name) -> Column:
        found = self.matches(node.name)
        if node.stream:
            named = [column for column in self.columns if column.name.lower() == node.name.lower()]
            made = [column for column in named if node.stream in (column.origin, column.origin.partition("@")[0])]
            either = made or [column for column in named if node.stream in column.seen]
            found = [column for column in either if column in found] or either
        found = [column for column in found if not column.drifted] or found
        written = f"{node.stream}@{node.name}" if node.stream else node.name
        if not found:
            hint = did_you_mean(written, (f"{c.origin}@{c.name}" if node.stream else c.name for c in self.columns))
            raise FlowError(f"There is no column '{written}'.{hint}")
        if len({column.id for column in found}) > 1:
            choices = " or ".join(f"{column.origin}@{column.name}" for column in found)
            raise AmbiguousColumn(
                f"Several columns are named '{written}'. Write {choices}, or rename one with a select."
            )
        return found[0]

    def constant(self, given: tree.Node | Value) -> Any:
        """The Python value of something that may use parameters and cached sinks, but no row."""
        value = given if isinstance(given, Value) else self.value(given)
        if value.is_known:
            return value.python
        if not self.is_constant(value):
            raise FlowError("Names, formats, patterns and options cannot depend on a row's values.")
        return self.context.engine.rows(f"SELECT {value.sql}")[0][0]

    def is_constant(self, value: Value) -> bool:
        outside = {key for stream in self.streams for key in stream.carried}
        outside.update(key for variable in self.variables.values() for key in references(variable.sql))
        return value.several is None and not any(key[0] != "t" and key in outside for key in references(value.sql))

    def can_call_python(self, *arguments: Value) -> bool:
        if all(map(self.is_constant, arguments)):
            return True
        in_array = any(key.startswith("#") for key in self.variables)
        is_aggregate = any(AGGREGATED in one.sql for one in arguments)
        return not (in_array or is_aggregate or len(self._owners(*arguments)) > 1)

    def _owners(self, *values: Value) -> list[Stream]:
        mentioned = {key for value in values for key in references(value.sql)}
        return [stream for stream in self.streams if mentioned & stream.carried.keys()]

    def in_python(self, name: str, function: Callable[[Any], Any], argument: Value, result: Type) -> Value:
        """For what DuckDB lacks: calls `function` once for each distinct value that is not null."""
        if not self.can_call_python(argument):
            raise FlowError(f"{name} {NEEDS_A_COLUMN}")
        if self.is_constant(argument):
            value = self.constant(argument)
            return literal(None if value is None else function(value), result)
        owners = self._owners(argument)
        rows = ""
        if owners:
            self.context.engine.materialize(owners[0].relation)
            rows = f"FROM {owners[0].relation.name}"
        query = f"SELECT DISTINCT k FROM (SELECT {argument.sql} AS k {rows}) WHERE k IS NOT NULL"
        table = self.context.engine.python_results(query, function, result)
        if not self.context.engine.rows(f"SELECT 1 FROM {table} LIMIT 1"):
            return literal(None, result)
        return Value(f"(SELECT r FROM {table} WHERE k = {argument.sql})", result)

    def in_python_where(
        self, name: str, test: str, function: Callable[[Any], Any], argument: Value, otherwise: Value
    ) -> Value:
        """`otherwise`, but as `in_python` for the odd rows, where `test` holds."""
        if self.can_call_python(argument):
            odd = Value(f"CASE WHEN {test} THEN {argument.sql} END", argument.type)
            exact = self.in_python(name, function, odd, otherwise.type).sql
        else:
            exact = f"error({literal(f'{name}, for some of these values, {NEEDS_A_COLUMN}').sql})"
        return Value(f"CASE WHEN {test} THEN {exact} ELSE {otherwise.sql} END", otherwise.type)

    def _parameter(self, name: str) -> Value:
        if name[0] != "$" or name == "$$" or name[1:].isdigit():
            raise FlowError(f"{name} has no meaning here.")
        parameters = self.context.parameters
        key = lookup(parameters, name[1:])
        if key is None:
            raise FlowError(f"There is no parameter '{name[1:]}'.{did_you_mean(name[1:], parameters)}")
        kind, compile_in = parameters[key]
        return casts.convert(compile_in(self.deeper(name)), kind)

    def deeper(self, name: str) -> "Scope":
        """The scope for a parameter's or expr()'s expression. It limits the nesting, which could be endless."""
        if self._depth >= 8:
            raise FlowError(f"{name} refers to itself.")
        inner = copy(self)
        inner._depth += 1
        return inner
