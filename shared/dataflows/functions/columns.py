"""Functions of a stream's columns, of what its rows are tagged with, and of cached sinks."""

from functools import partial
from typing import Any

from shared.dataflows import types
from shared.dataflows.casts import member, structure
from shared.dataflows.function_table import function
from shared.dataflows.functions.logic import comparable
from shared.dataflows.parser import parse_expression
from shared.dataflows.plan import DELETE, INSERT, UPDATE, UPSERT, Column
from shared.dataflows.scope import Scope
from shared.dataflows.types import BOOLEAN, DATETIMES, INTEGRAL, NUMBERS, STRING, FlowError, array_of
from shared.dataflows.values import NULL, Value, literal

ERRORS = array_of(types.complex_of([("key", STRING), ("value", STRING)]))


def _several(values: list[Value]) -> Value:
    return Value("", types.ANY, several=tuple(values))


def _columns(scope: Scope, stream: Any = "") -> list[Column]:
    return [column for column in scope.columns if not stream or stream == column.origin or str(stream) in column.seen]


def _named(columns: list[Column], name: Any) -> Value | None:
    found = [column for column in columns if column.name.lower() == str(name).lower()]
    return found[0].value if found else None


def _path(scope: Scope, path: Any, stream: Any = "") -> Value | None:
    first, *rest = str(path).split(".")
    value = _named(_columns(scope, stream), first)
    for name in rest:
        value = value and member(value, name)
    return value


def _made_by(scope: Scope, stream: Any = "") -> list[Column]:
    return [column for column in scope.columns if not stream or column.origin == stream]


def _all_named(columns: list[Column], names: Any) -> Value:
    if not isinstance(names, list):
        raise FlowError("byNames() and byOrigins() take an array of names.")
    found = [value for name in names if (value := _named(columns, name))]
    return _several(found) if len(found) == len(names) else NULL


function("byName", "c|c")(lambda scope, name, *stream: _named(_columns(scope, *stream), name) or NULL)
function("byNames", "c|c")(lambda scope, names, *stream: _all_named(_columns(scope, *stream), names))
function("byOrigin", "c|c")(lambda scope, name, *stream: _named(_made_by(scope, *stream), name) or NULL)
function("byOrigins", "c|c")(lambda scope, names, *stream: _all_named(_made_by(scope, *stream), names))
function("byPath", "c|c")(lambda scope, *given: _path(scope, *given) or NULL)
function("byItem", "xc")(lambda _, parent, name: member(parent, str(name)) or NULL)
function("hasColumn", "c|c")(lambda scope, name, *of: literal(bool(_named(_columns(scope, *of), name)), BOOLEAN))
function("hasPath", "c|c")(lambda scope, *given: literal(bool(_path(scope, *given)), BOOLEAN))
function("columns", "|c")(lambda scope, *stream: _several([column.value for column in _columns(scope, *stream)]))
function("originColumns", "c")(lambda scope, stream: _several([column.value for column in _made_by(scope, stream)]))
function("expr", "c")(lambda scope, text: scope.deeper("expr()").value(parse_expression(str(text))))


@function("byPosition", "c")
def by_position(scope: Scope, position: Any) -> Value:
    return scope.columns[int(position) - 1].value if position in range(1, len(scope.columns) + 1) else NULL


@function("columnNames", "|cc")
def column_names(scope: Scope, stream: Any = "", drifted: Any = False) -> Value:
    known = scope.context.streams.get(str(stream))
    columns = known.columns if known else _columns(scope, stream)
    return scope.call("array", *(literal(column.name) for column in columns if column.drifted or not drifted))


@function("typeMatch", "cc")
def type_match(_: Scope, kind: Any, family: Any) -> Value:
    families = {"number": NUMBERS, "integral": tuple(INTEGRAL), "fractional": types.FRACTIONAL, "datetime": DATETIMES}
    return literal(kind in families.get(str(family), (family,)), BOOLEAN)


def _tag(scope: Scope, tag: str, index: Any) -> str:
    if index not in range(1, len(scope.streams) + 1):
        raise FlowError(f"There is no incoming stream number {index}.")
    return scope.streams[int(index) - 1].tags.get(tag, "NULL")


def _marked(mark: int, scope: Scope, index: Any = 1) -> Value:
    return Value(f"(coalesce({_tag(scope, 'mark', index)}, {INSERT}) = {mark})", BOOLEAN)


_MARKS = {"isIgnore": 0, "isInsert": INSERT, "isUpdate": UPDATE, "isDelete": DELETE, "isUpsert": UPSERT}
for _name, _mark in _MARKS.items():
    function(_name, "|c")(partial(_marked, _mark))
function("isMatch", "|c")(lambda scope, index=1: Value(f"coalesce({_tag(scope, 'match', index)}, false)", BOOLEAN))


def errors(scope: Scope, index: Any = 1) -> str:
    """The id and message of each assertion that the row has failed."""
    return f"coalesce({_tag(scope, 'errors', index)}, CAST([] AS {ERRORS.sql}))"


function("isError", "|c")(lambda scope, *index: Value(f"(len({errors(scope, *index)}) > 0)", BOOLEAN))
function("assertErrorMessages", "")(
    lambda scope: Value(f"map_from_entries({errors(scope)})", types.map_of(STRING, STRING))
)


@function("hasError", "|s")
def has_error(scope: Scope, key: Value | None = None) -> Value:
    if key is None:
        return scope.call("isError")
    return Value(f"list_contains(list_transform({errors(scope)}, lambda e: e.key), {key.sql})", BOOLEAN)


def _cached(many: bool, keyed: bool, scope: Scope, name: str, *keys: Value) -> Value:
    cache = scope.context.caches.get(name)
    if cache is None:
        raise FlowError(f"'{name}' is not a cached sink.")
    if keyed and len(keys) != len(cache.keys):
        raise FlowError(f"The cached sink '{name}' has {len(cache.keys)} key column(s), not {len(keys)}.")
    stream, tests = cache.stream, ["true"]
    for column, key in zip(cache.keys, keys, strict=False):
        tests.append(" = ".join(value.sql for value in comparable(_named(stream.columns, column) or NULL, key)))
    row = structure([(column.name, column.value) for column in stream.columns])
    order = stream.sort_value
    picked = f"coalesce(list({row.sql} ORDER BY {order}), [])" if many else f"arg_min({row.sql}, {order})"
    sql = f"(SELECT {picked} FROM {stream.relation.name} WHERE {' AND '.join(tests)})"
    return Value(sql, array_of(row.type) if many else row.type)


function("#lookup", "x*")(partial(_cached, False, True))
function("#mlookup", "x*")(partial(_cached, True, True))
function("#output", "")(partial(_cached, False, False))
function("#outputs", "")(partial(_cached, True, False))
