"""Evaluates M. A table function does not compute rows: it adds a step to the flow."""

from collections import ChainMap
from collections.abc import Callable, Iterator, MutableMapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from shared.dataflows import types
from shared.dataflows.plan import Stream
from shared.dataflows.power_query import columns, joins, operators, rows, tables  # noqa: F401 (they register)
from shared.dataflows.power_query.arguments import (
    CONSTANTS,
    Arguments,
    Function,
    Group,
    Row,
    Setting,
    Table,
    TypeName,
    constant,
    plain,
)
from shared.dataflows.power_query.functions import FUNCTIONS
from shared.dataflows.power_query.parser import MError, Node, Token
from shared.dataflows.power_query.tables import TABLE_FUNCTIONS, Build, Rows
from shared.dataflows.types import FlowError
from shared.dataflows.values import NULL, Value, fill
from shared.errors import did_you_mean

if TYPE_CHECKING:
    from shared.dataflows.scope import Scope

MAX_WORK = 500_000  # see `_size`
MAX_RANGE = 10_000
# In a source's query, these only show the editor what the dataset holds.
_CONNECTORS = ("AzureStorage.", "DataLake.", "Sql.Database", "Web.Contents")
_OPENERS = ("Csv.Document", "Parquet.Document", "Excel.Workbook", "Json.Document", "Table.PromoteHeaders")
_ADVICE = {
    "Table.PromoteHeaders": "Set firstRowAsHeader in the dataset.",
    "Table.CombineColumns": "Use Table.AddColumn with `&`.",
    "Table.SplitColumn": "Use Table.AddColumn with Text.Start or Text.Middle.",
    "List.Distinct": "Write the values as a list.",
}


class TableStep(NamedTuple):
    name: str
    function: str
    inputs: list[str]
    build: Callable[["Scope"], Stream]


@dataclass(frozen=True)
class Dataset(Table):
    """What the opening steps of a source's query stand for."""

    is_numbered: bool = False  # it is delimited text or a sheet whose first row is not promoted


@dataclass(frozen=True)
class _NestedJoin:
    arguments: Arguments


class Names(NamedTuple):
    """Where an expression stands."""

    values: ChainMap[str, Any]
    query: str
    step: str = ""
    source: Dataset | None = None

    def inside(self, values: MutableMapping[str, Any]) -> "Names":
        return self._replace(values=self.values.new_child(values))


@dataclass(eq=False)
class _Binding:
    """A query or a step, which is evaluated when it is first needed."""

    node: Node
    names: Names
    table: Any = None
    is_open: bool = False


def _holds_tables(value: Any) -> bool:
    return isinstance(value, Table | _NestedJoin) or (isinstance(value, list) and any(map(_holds_tables, value)))


def _size(value: Any) -> int:
    """What a value costs each time that it is used, so that steps which double a text or a list are soon refused."""
    if isinstance(value, Value):
        return len(value.sql) // 100
    return sum(1 + _size(item) for item in value) if isinstance(value, list) else 0


class Evaluator:
    def __init__(self, script: str, queries: dict[str, Node], sources: list[str], culture: str) -> None:
        self.steps: dict[str, TableStep] = {}  # each after those that it reads
        self.problems: list[str] = []
        self._script, self._setting, self._work = script, Setting(culture), 0
        self._sources, self._taken = sources, {*sources, *queries}
        self._queries: dict[str, Any] = {name: Dataset(name) for name in sources}
        for name, node in queries.items():
            names = Names(ChainMap(self._queries), name, source=Dataset(name) if name in sources else None)
            self._queries[name] = _Binding(node, names)

    def query(self, name: str) -> str | None:
        """The key of the step that ends a query. None if the query is not a table."""
        if name in self.steps:
            return name
        try:
            value = self._bound(self._queries[name])
            if not isinstance(value, Table | _NestedJoin):
                return None
            key = self._new_name(f"{name}.result") if name in self._sources else name
            self._add(key, "query", [self._key(value)], None, lambda: tables.result)
            return key
        except MError as error:
            self.problems.append(error.described(self._script))
            return name

    def _bound(self, binding: Any) -> Any:
        if not isinstance(binding, _Binding):
            return binding
        known = self._setting.known
        if binding.table is None and binding not in known:
            if binding.is_open:
                raise MError("It refers to itself.")
            binding.is_open = True
            try:
                known[binding] = self.value(binding.node, binding.names)
            finally:
                binding.is_open = False
            binding.table = known[binding] if _holds_tables(known[binding]) else None
        return known[binding] if binding.table is None else binding.table

    def value(self, node: Node, names: Names) -> Any:
        with _at(node.token):
            self._spend(1)
            value = self._value(node, names)
            self._spend(_size(value))
            return value

    def _spend(self, work: int) -> None:
        self._work += work
        if self._work > MAX_WORK:
            raise MError("The query is too large to evaluate.")

    def _value(self, node: Node, names: Names) -> Any:
        match node.kind, node.children:
            case "literal", _:
                return constant(node.value)
            case "type", fields:
                return TypeName(node.value, node.token, tuple(field.value for field in fields))
            case "name", _:
                return self._named(node, names)
            case "list", items:
                return [one for item in items for one in self._items(item, names)]
            case "record", fields:
                return {name: self.value(field, names) for name, field in zip(node.value, fields, strict=True)}
            case "let", _:
                return self._let(node, names)
            case "function", (body,):
                return Function("The function", lambda given: self.value(body, names.inside(_passed(node, given))))
            case "if", parts:
                return operators.choose(*(plain(self.value(part, names)) for part in parts))
            case "operator", (operand,):
                return operators.unary(node.value, self.value(operand, names))
            case "operator", (left, right) if node.value == "is" and right.value == "null":
                return fill("({0} IS NULL)", types.BOOLEAN, plain(self.value(left, names)))
            case "operator", _ if node.value not in ("is", "as"):
                return self._chain(node, names)
            case "field" | "optional field", (parent,):
                return _field(self.value(parent, names), node.value, node.kind != "field")
            case "item", (parent, _) if isinstance(found := self.value(parent, names), Dataset) and names.source:
                return found
            case "call", _:
                return self._call(node, names)
        raise MError(node.value if node.kind == "unsupported" else "This is not supported.")

    def _chain(self, node: Node, names: Names) -> Any:
        """A loop, since the editor writes a filter on hundreds of values as one chain of `or`."""
        links = []
        while node.kind == "operator" and len(node.children) == 2 and node.value not in ("is", "as"):
            links.append(node)
            node = node.children[0]
        result = self.value(node, names)
        for link in reversed(links):
            with _at(link.token):
                result = operators.binary(link.value, result, self.value(link.children[1], names), self._setting)
        return result

    def _named(self, node: Node, names: Names) -> Any:
        name = node.value
        if name in names.values:
            return self._bound(names.values[name])
        if name in CONSTANTS:
            return constant(CONSTANTS[name])
        if name in FUNCTIONS:
            return Function(name, FUNCTIONS[name])
        if name.endswith(".Type"):
            return TypeName(name, node.token)
        if node.token.kind == "quoted" or not ("." in name or name.startswith("#")):
            raise MError(f"There is no query or step '{name}'.{did_you_mean(name, names.values)}")
        raise MError(f"{name} is not supported. {_ADVICE.get(name, '')}".strip())

    def _items(self, node: Node, names: Names) -> list[Any]:
        if node.kind != "range":
            return [self.value(node, names)]
        ends = [plain(self.value(end, names)).python for end in node.children]
        is_text = all(isinstance(end, str) and len(end) == 1 for end in ends)
        first, last = map(ord, ends) if is_text else ends
        if not (isinstance(first, int) and isinstance(last, int) and last - first < MAX_RANGE):
            raise MError(f"A range needs fixed ends, and at most {MAX_RANGE:,} items.", node.token)
        self._spend(max(last - first, 0))
        return [constant(chr(number) if is_text else number) for number in range(first, last + 1)]

    def _let(self, node: Node, names: Names) -> Any:
        steps: dict[str, Any] = {}
        inner = names.inside(steps)
        for name, step in zip(node.value, node.children, strict=False):
            is_address = name == "AdfDoc" and names.source
            steps[name] = names.source if is_address else _Binding(step, inner._replace(step=name))
        needed = {one.value for one in node.children[-1].walk() if one.kind == "name"}
        for name, step in reversed(steps.items()):
            if name in needed and isinstance(step, _Binding):
                needed.update(one.value for one in step.node.walk() if one.kind == "name")
        # From the top, so that a long query does not nest. What fails here fails again where it is used.
        for name in filter(needed.__contains__, steps):
            with suppress(MError):
                self._bound(steps[name])
        return self.value(node.children[-1], inner)

    def _arguments(self, name: str, node: Node, names: Names) -> Arguments:
        given = node.children[1:]
        return Arguments(name, [self.value(one, names) for one in given], [one.token for one in given], self._setting)

    def _call(self, node: Node, names: Names) -> Any:
        callee = node.children[0]
        name = callee.value if callee.kind == "name" and callee.value not in names.values else ""
        if names.source and name.startswith(_CONNECTORS):
            return names.source
        if names.source and name in _OPENERS and node.children[1:]:
            opened = self.value(node.children[1], names)
            if isinstance(opened, Dataset):
                return replace(opened, is_numbered=name in ("Csv.Document", "Excel.Workbook"))
        if name.startswith(("Table.", "#table")) and name not in FUNCTIONS:
            try:
                with _at(node.token):
                    return self._table(name, node, names)
            except MError as error:  # the steps after it are still checked
                self.problems.append(error.described(self._script))
                return Table("")
        function = self.value(callee, names)
        if not isinstance(function, Function):
            raise MError("This is not a function.")
        return function.apply(self._arguments(function.name, node, names))

    def _table(self, name: str, node: Node, names: Names) -> Any:
        if name not in (*TABLE_FUNCTIONS, *joins.NESTED_JOINS, "Table.ExpandTableColumn"):
            self._named(node.children[0], names)
        first = self._arguments(name, node, names)
        if name in joins.NESTED_JOINS:
            return _NestedJoin(first)
        if name == "Table.ExpandTableColumn":
            if not isinstance(first[0], _NestedJoin):
                first.refuse(0, "is supported only straight after Table.NestedJoin or Table.AddJoinColumn.")
            join = first[0].arguments
            inputs = [self._input(join, join[index], index) for index in (0, 2)]
            read: tables.Read = partial(joins.expanded_join, join)
        else:
            read, positions = TABLE_FUNCTIONS[name]
            listed = [(one, at) for at in positions for one in (first.items(at).values or [NULL])]
            if len(listed) > len(positions) and name != "Table.Combine":
                first.refuse(0, "needs a table here.")
            inputs = [self._input(first, *each) for each in listed]
        read(first)

        def read_again() -> Build:
            """Now with the run's time, and with the tables that `validate` found."""
            pairs = zip(first.values, node.children[1:], strict=True)
            values = [old if _holds_tables(old) else self.value(given, names) for old, given in pairs]
            return read(Arguments(name, values, first.tokens, self._setting))

        key = self._new_name(f"{names.query}.{names.step or name}")
        self._add(key, name, inputs, node.token, read_again)
        return Table(key)

    def _input(self, arguments: Arguments, value: Any, index: int) -> str:
        if not isinstance(value, Table | _NestedJoin):
            arguments.refuse(index, "needs a table here.")
        return self._key(value)

    def _key(self, table: Table | _NestedJoin) -> str:
        if isinstance(table, _NestedJoin):
            table.arguments.refuse(4, "must be followed at once by Table.ExpandTableColumn.")
        if not (isinstance(table, Dataset) and table.is_numbered):
            return table.key
        key = self._new_name(f"{table.key}.Csv")
        self._add(key, "Csv.Document", [table.key], None, lambda: tables.numbered)
        return key

    def _new_name(self, wanted: str) -> str:
        name = stem = wanted.replace("@", "_").replace(":", "_")  # which have a meaning in a step's key
        while name in self._taken:
            name = f"{stem} {len(self._taken)}"
            stem += "_"
        self._taken.add(name)
        return name

    def _add(self, key: str, function: str, inputs: list[str], token: Token | None, read: Callable[[], Build]) -> None:
        def build(scope: "Scope") -> Stream:
            self._setting, self._work = Setting(self._setting.culture, scope.context, key), 0
            try:
                with _at(token):
                    return read()(Rows(scope, key))
            except MError as error:
                raise FlowError(error.described(self._script)) from None

        self.steps[key] = TableStep(key, function, inputs, build)


@contextmanager
def _at(token: Token | None) -> Iterator[None]:
    try:
        yield
    except MError as error:
        error.token = error.token or token
        raise
    except FlowError as error:
        raise MError(str(error), token) from None


def _passed(function: Node, given: Arguments) -> dict[str, Any]:
    if len(given.values) > len(function.value):
        raise MError(f"The function takes {len(function.value)} argument(s), not {len(given.values)}.")
    return {name: given[index] for index, name in enumerate(function.value)}


def _field(parent: Any, name: str, is_optional: bool) -> Any:
    if isinstance(parent, Row):
        return parent.column(name, is_optional)
    if isinstance(parent, Group) and parent.value is None:
        return replace(parent, value=parent.row.column(name, is_optional))
    if isinstance(parent, Dataset) and name in ("Data", "Content"):
        return parent
    if isinstance(parent, dict) and (name in parent or is_optional):
        return parent.get(name, NULL)
    raise MError("A field can be read only from a row, a group, or a record that has it.")
