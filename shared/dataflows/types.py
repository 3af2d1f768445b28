"""The types of data flow values, and Spark's rules for combining them."""

from typing import NamedTuple

from shared import duck
from shared.errors import ActivityError


class FlowError(ActivityError):
    """A data flow is wrong, or uses something that is not supported."""


class FlowErrors(FlowError):
    """Several problems, which `validate` reports one by one."""

    def __init__(self, messages: list[str]) -> None:
        super().__init__(" ".join(messages))
        self.messages = messages


class Type(NamedTuple):
    kind: str
    precision: int = 0
    scale: int = 0
    # An array's item; a map's key and value; a complex type's fields, which `names` names.
    parts: tuple["Type", ...] = ()
    names: tuple[str, ...] = ()

    @property
    def item(self) -> "Type":
        return self.parts[-1]

    @property
    def fields(self) -> list[tuple[str, "Type"]]:
        return list(zip(self.names, self.parts, strict=False))

    @property
    def sql(self) -> str:
        match self.kind:
            case "decimal":
                return f"DECIMAL({self.precision},{self.scale})"
            case "array":
                return f"{self.item.sql}[]"
            case "map":
                return f"MAP({self.parts[0].sql}, {self.item.sql})"
            case "complex":
                return f"STRUCT({', '.join(f'{identifier(name)} {part.sql}' for name, part in self.fields)})"
        if self.kind not in _SQL:
            raise FlowError(f"A value of the type '{self.kind}' cannot be used here.")
        return _SQL[self.kind]

    def field(self, name: str) -> tuple[str, "Type"] | None:
        return next((field for field in self.fields if field[0].lower() == name.lower()), None)


_SQL = {
    "string": "VARCHAR",
    "boolean": "BOOLEAN",
    "byte": "TINYINT",
    "short": "SMALLINT",
    "integer": "INTEGER",
    "long": "BIGINT",
    "float": "FLOAT",
    "double": "DOUBLE",
    "date": "DATE",
    "timestamp": "TIMESTAMP",
    "binary": "BLOB",
    "null": "VARCHAR",
}
STRING, BOOLEAN, BYTE, SHORT, INTEGER, LONG, FLOAT, DOUBLE, DATE, TIMESTAMP, BINARY, NULL = map(Type, _SQL)
# Declared for a parameter or a column that takes whatever it is given.
ANY = Type("any")
NAMED = {kind: Type(kind) for kind in (*_SQL, "any") if kind != "null"}

INTEGRAL = {"byte": 3, "short": 5, "integer": 10, "long": 20}  # with the digits that each needs as a decimal
FRACTIONAL = ("float", "double", "decimal")
NUMBERS = (*INTEGRAL, *FRACTIONAL)
DATETIMES = ("date", "timestamp")
NESTED = ("array", "map", "complex")


def identifier(name: str) -> str:
    if not name or "\0" in name:
        raise FlowError("A field of a complex value needs a name, without NUL characters.")
    return duck.quote(name)


def array_of(item: Type) -> Type:
    return Type("array", parts=(item,))


def map_of(key: Type, value: Type) -> Type:
    return Type("map", parts=(key, value))


def complex_of(fields: list[tuple[str, Type]]) -> Type:
    return Type("complex", parts=tuple(part for _, part in fields), names=tuple(name for name, _ in fields))


def decimal(precision: int, scale: int) -> Type:
    """Past 38 digits, Spark's arithmetic gives up fractional digits, down to six."""
    if precision > 38:
        precision, scale = 38, max(38 - (precision - scale), min(scale, 6))
    if not 0 <= scale <= precision or precision < 1:
        raise FlowError(f"decimal({precision},{scale}) is not a valid type.")
    return Type("decimal", precision, scale)


def as_decimal(number: Type) -> Type:
    return number if number.kind == "decimal" else decimal(INTEGRAL[number.kind], 0)


def common(*types: Type) -> Type:
    """The type that holds values of all these."""
    result = NULL
    for other in types:
        result = _wider(result, other)
    return result


def _wider(a: Type, b: Type) -> Type:
    kinds = {a.kind, b.kind}
    if a == b or "null" in kinds:
        return b if a == NULL else a
    if kinds <= INTEGRAL.keys():
        return max(a, b, key=lambda integral: INTEGRAL[integral.kind])
    if kinds <= set(NUMBERS):
        if kinds & {"float", "double"}:
            return DOUBLE if kinds & {"double", "decimal"} else FLOAT
        a, b = as_decimal(a), as_decimal(b)
        scale = max(a.scale, b.scale)
        return decimal(min(38, max(a.precision - a.scale, b.precision - b.scale) + scale), scale)
    if kinds == set(DATETIMES):
        return TIMESTAMP
    if kinds == {"complex"}:
        merged = [(name, common(part, (b.field(name) or ("", NULL))[1])) for name, part in a.fields]
        return complex_of(merged + [field for field in b.fields if not a.field(field[0])])
    if kinds in ({"array"}, {"map"}):
        return a._replace(parts=tuple(map(_wider, a.parts, b.parts)))
    if "string" in kinds and not kinds & set(NESTED):
        return STRING
    raise FlowError(f"Values of the types {a.kind} and {b.kind} cannot be combined. Convert one of them.")
