"""What an M expression can stand for, and the reading of a function's arguments.

A plain value is a `Value`, with its SQL. Lists and records are Python's. `validate` evaluates the same expressions as
a run, with `UNKNOWN` for each column, so whatever does not depend on the data's types is refused before the run.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from shared.dataflows import types
from shared.dataflows.power_query.parser import MError, Token
from shared.dataflows.types import Type
from shared.dataflows.values import NULL, Value, fill, literal

if TYPE_CHECKING:
    from shared.dataflows.scope import Context

T = TypeVar("T")
UNKNOWN = Value("NULL", types.ANY)
DURATION = Type("duration")  # held as microseconds
_M_TYPES = {"string": "text", "boolean": "logical", "timestamp": "datetime"} | dict.fromkeys(types.NUMBERS, "number")
_ENUMERATIONS = {
    "JoinKind": "Inner LeftOuter RightOuter FullOuter LeftAnti RightAnti",
    "Order": "Ascending Descending",
    "MissingField": "Error Ignore UseNull",
    "Day": "Sunday Monday Tuesday Wednesday Thursday Friday Saturday",
    "RoundingMode": "Up Down AwayFromZero TowardZero ToEven",
    "Occurrence": "First Last",
    "GroupKind": "Local Global",
}
CONSTANTS: dict[str, float] = {
    f"{group}.{name}": number for group, names in _ENUMERATIONS.items() for number, name in enumerate(names.split())
} | {"Number.PI": 3.141592653589793, "Number.E": 2.718281828459045}


@dataclass(frozen=True)
class Table:
    key: str  # of the step that gives its rows


@dataclass(frozen=True)
class TypeName:
    name: str
    token: Token
    fields: tuple[str, ...] = ()  # of a table's type


@dataclass(frozen=True)
class Function:
    name: str
    apply: Callable[["Arguments"], Any]


@dataclass(frozen=True)
class Row:
    column: Callable[[str, bool], Value]  # given a name, and whether the column may be missing


@dataclass(frozen=True)
class Group:
    """The rows of one group or, with `value`, one column of them."""

    row: Row
    order: str
    value: Value | None = None
    condition: str = "true"


@dataclass
class Setting:
    """What surrounds an evaluation. Under `validate` there is no `context`."""

    culture: str
    context: "Context | None" = None
    step: str = ""
    known: dict[object, Any] = field(default_factory=dict)  # the values of names

    def warn(self, message: str) -> None:
        if self.context:
            self.context.engine.warnings.append(f"step '{self.step}': {message}")


def constant(value: Any) -> Value:
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        value = float(value)
    kinds = {str: types.STRING, bool: types.BOOLEAN, int: types.LONG, float: types.DOUBLE}
    return literal(value, kinds.get(type(value), types.NULL))


def m_type(value: Value) -> str:
    """The name of its type in M, where all numbers are one type."""
    return _M_TYPES.get(value.type.kind, value.type.kind)


def sql_type(kind: Type) -> str:
    return "BIGINT" if kind == DURATION else kind.sql


def cast(value: Value, kind: Type) -> Value:
    """Only for a null, or between types that M takes for one."""
    if types.ANY in (value.type, kind):
        return Value("NULL", kind)
    if kind in (value.type, types.NULL):
        return value
    return fill(f"CAST({{0}} AS {sql_type(kind)})", kind, value)


def plain(value: Any) -> Value:
    if not isinstance(value, Value):
        raise MError("A single value is needed here, not a list, a record, a table or a function.")
    return value


def typed(value: Any, wanted: str) -> Value:
    """The value as text, logical, duration, day (a date or a datetime), number (long or double), double or whole."""
    found = m_type(value := plain(value))
    name = {"whole": "number", "double": "number", "day": "date or datetime"}.get(wanted, wanted)
    if found not in ("any", "null", *name.split()):
        raise MError(f"It needs the type {name} here, and has {found}. Convert it with Table.TransformColumnTypes.")
    if wanted == "whole" and value.type.kind in types.FRACTIONAL:
        checked = "CASE WHEN {0} <> trunc({0}) THEN error('A whole number is needed, not ' || {0}) ELSE {0} END"
        value = fill(checked, value.type, value)
    if wanted in ("number", "day") and found != "null":
        is_whole = value.type.kind in types.INTEGRAL
        return cast(value, types.LONG if is_whole else types.DOUBLE) if found == "number" else value
    kinds = {"text": types.STRING, "logical": types.BOOLEAN, "duration": DURATION, "day": types.TIMESTAMP}
    return cast(value, types.DOUBLE if wanted == "double" else kinds.get(wanted, types.LONG))


def alike(values: Sequence[Value]) -> list[Value]:
    """The values in one type. Unlike a cell of M, a column cannot mix types."""
    if len(names := sorted({m_type(value) for value in values} - {"null", "any"})) > 1:
        raise MError(f"These values must have one type, and have {' and '.join(names)}.")
    kinds = [value.type for value in values]
    kind = types.ANY if types.ANY in kinds else types.common(*kinds)
    return [cast(value, kind) for value in values]


class Arguments:
    """A call's arguments. One that is null counts as left out."""

    def __init__(self, name: str, values: Sequence[Any], tokens: Sequence[Token], setting: Setting) -> None:
        self.name, self.values, self.tokens, self.setting = name, list(values), list(tokens), setting

    def __getitem__(self, index: int) -> Any:
        return self.values[index] if index < len(self.values) else NULL

    def has(self, index: int) -> bool:
        return bool(self[index] != NULL)

    def refuse(self, index: int, message: str) -> NoReturn:
        raise MError(f"{self.name} {message}", self.tokens[index] if index < len(self.tokens) else None)

    def count(self, least: int, most: int) -> None:
        if len(self.values) < least:
            self.refuse(len(self.values), f"needs {least} argument{'s' * (least > 1)}.")
        for index in filter(self.has, range(most, len(self.values))):
            self.refuse(index, f"is not supported with argument {index + 1}.")

    def inner(self, index: int, values: Sequence[Any]) -> "Arguments":
        """The items of a list inside an argument, to be read as arguments are."""
        return Arguments(self.name, values, self.tokens[index : index + 1] * len(values), self.setting)

    def fixed(self, index: int, kind: type[T], wanted: str) -> T:
        value = self[index].python if isinstance(self[index], Value) else self[index]
        if not isinstance(value, kind) or (kind is int and isinstance(value, bool)):
            self.refuse(index, f"is supported only with {wanted} here.")
        return value

    def text(self, index: int) -> str:
        return self.fixed(index, str, "fixed text")

    def whole(self, index: int, default: int | None = None) -> int:
        return self.fixed(index, int, "a fixed whole number") if self.has(index) or default is None else default

    def choice(self, index: int, group: str, default: str) -> str:
        """A name such as `Inner` of `JoinKind.Inner`."""
        names = _ENUMERATIONS[group].split()
        number = self.whole(index, names.index(default))
        if not 0 <= number < len(names):
            self.refuse(index, f"takes one of {group}.{', '.join(names)} here.")
        return names[number]

    def items(self, index: int) -> "Arguments":
        """A list, or one item that stands for a list of it."""
        return self.inner(index, self[index] if isinstance(self[index], list) else [self[index]])

    def names(self, index: int) -> list[str]:
        if isinstance(self[index], TypeName) and self[index].fields:
            return list(self[index].fields)
        items = self.items(index)
        return [items.text(each) for each in range(len(items.values))]

    def lists(self, index: int) -> list["Arguments"]:
        """A list of lists, such as {{"a", "b"}}, which may also be written {"a", "b"}."""
        items = self.fixed(index, list, "a list")
        is_nested = all(isinstance(item, list) for item in items)
        return [self.inner(index, item) for item in (items if is_nested else [items])]

    def function(self, index: int) -> Callable[..., Value]:
        """A function that gives a plain value."""
        function, tokens = self.fixed(index, Function, "a function"), self.tokens[index : index + 1]

        def apply(*values: Any) -> Value:
            try:
                return plain(function.apply(Arguments(function.name, values, tokens * len(values), self.setting)))
            except MError as error:
                error.token = error.token or next(iter(tokens), None)
                raise

        return apply

    def culture(self, index: int) -> str:
        if self.has(index) and self.text(index).lower() != "en-us":
            self.refuse(index, "is supported only with the culture en-US.")
        return "en-us" if self.has(index) else self.setting.culture

    def need_english(self, index: int, instead: str) -> None:
        if not self.has(index) and self.setting.culture != "en-us":
            self.refuse(
                index, f"depends on the culture, and the flow's documentLocale is not en-US. Give it {instead}."
            )
