"""Finds the columns that a Power Query flow reads from each source, their types, and values that pass its filters."""

from collections.abc import Callable, Iterator
from functools import cache

from headrace.trying.columns import declare
from headrace.trying.shapes import Shape, Test, Wish
from shared.dataflows.graph import Flow
from shared.dataflows.power_query.conversions import TARGETS
from shared.dataflows.power_query.joins import NESTED_JOINS
from shared.dataflows.power_query.parser import Node, Token, parse_section

# A table, as the function that leads from a column's name to the source's column that it comes from.
_Table = Callable[[str], Shape]
_NOTHING = Node("list", Token("end", "", 0))
# The positions of the arguments that name columns, where that is not 1.
_READS = {"ReplaceValue": (4,), "Pivot": (2, 3)} | dict.fromkeys(
    ("AddColumn", "PrefixColumns", "TransformColumnNames", "SelectRows", "ExpandTableColumn"), ()
)
_TESTS: dict[str, tuple[Test, bool]] = {
    "=": ("equals", True),
    "<>": ("equals", False),
    ">": ("greater", True),
    "<": ("less", True),
    ">=": ("less", False),
    "<=": ("greater", False),
    "Text.Contains": ("contains", True),
    "Text.StartsWith": ("startswith", True),
    "Text.EndsWith": ("endswith", True),
}
_OF_NUMBERS = ("+", "-", "*", "/", "List.Sum", "List.Average", "List.StandardDeviation")
_LOOKS = {"Date": "date", "DateTime": "date", "Time": "date", "Number": "int", "Int64": "int"}


def columns_read(script: str, flow: Flow) -> dict[str, Shape]:
    """By source."""
    sources = {step.key: Shape() for step in flow.steps.values() if step.kind == "source"}
    queries, joined = parse_section(script), dict[_Table, _Table]()

    @cache
    def query(name: str) -> _Table:
        start = sources[name].field if name in sources else _computed
        return table(queries[name], {}, start) if name in queries else start

    def table(node: Node, steps: dict[str, _Table], start: _Table) -> _Table:
        if node.kind == "let":
            steps = dict(steps)
            for name, step in zip(node.value, node.children, strict=False):
                steps[name] = table(step, steps, start)
            return table(node.children[-1], steps, start)
        if node.kind == "name":
            return steps.get(node.value) or (query(node.value) if node.value in {*queries, *sources} else start)
        function, *given = list(node.children) + [_NOTHING] * 5
        if node.kind != "call" or not str(function.value).startswith("Table."):
            return start
        if function.value == "Table.Combine":
            parts = [table(one, steps, start) for one in given[0].children or given[:1]]
            return lambda name: [part(name) for part in parts][0]  # noqa: RUF015 (each part gets the column)
        first = table(given[0], steps, start)
        result = _step(function.value.removeprefix("Table."), first, given, joined.get(first, _computed))
        if function.value in ("Table.Join", *NESTED_JOINS):
            joined[result] = table(given[2], steps, start)
            for name in _names(given[3]):
                joined[result](name)
        return result

    for name in filter(flow.steps.__contains__, queries):
        query(name)
    return sources


def _step(function: str, column: _Table, given: list[Node], joined: _Table) -> _Table:
    made: dict[str, Shape] = {}
    for name in (name for position in _READS.get(function, (1,)) for name in _names(given[position], function)):
        column(name)
    for node in (node for one in given[1:] if one.kind in ("function", "list") for node in one.walk()):
        _note(node, column, is_filter=function == "SelectRows")
    if function == "TransformColumnTypes":
        for name, kind in _pairs(given[1]):
            if (target := TARGETS.get(kind.value)) is not None:
                declare(column(name), target.kind, is_stored=False)
    elif function == "RenameColumns":
        made = {str(new.value): column(old) for old, new in _pairs(given[1])}
    elif function == "DuplicateColumn":
        made = {str(given[2].value): column(str(given[1].value))}
    elif function == "ExpandTableColumn":
        inner = _names(given[2])
        made = {new: joined(old) for old, new in zip(inner, _names(given[3]) or inner, strict=False)}
    elif function in ("AddColumn", "Pivot"):
        made = {name: Shape() for name in _names(given[1])}
    elif function == "Group":
        made = {name: Shape() for name, _ in _pairs(given[2])}
    elif function == "PrefixColumns":
        return lambda name: column(name.removeprefix(f"{given[1].value}."))
    return lambda name: made[name] if name in made else column(name)


def _note(node: Node, column: _Table, *, is_filter: bool) -> None:
    """What one part of an expression tells of a column."""
    name, sides = (node.children[0].value, node.children[1:]) if node.kind == "call" else (node.value, node.children)
    if node.kind == "field":
        column(node.value)
    if node.kind not in ("call", "operator") or not sides or sides[0].kind != "field":
        return
    shape, value = column(sides[0].value), sides[-1].value if sides[-1].kind == "literal" else None
    is_number = name in _OF_NUMBERS or (name in _TESTS and type(value) in (int, float))
    shape.like("int" if is_number else _LOOKS.get(str(name).partition(".")[0], ""))
    if name in _TESTS and value not in (None, ""):
        shape.wishes.append(Wish(_TESTS[name][0], value, _TESTS[name][1], 2 if is_filter else 1))


def _names(node: Node, function: str = "") -> list[str]:
    """The text in an argument such as "a" or {"a", "b"}, and the first of each pair in {{"a", ...}}."""
    if function in ("RenameColumns", "TransformColumns", "TransformColumnTypes"):
        return [name for name, _ in _pairs(node)]
    items = [one.children[0] if one.kind == "list" and one.children else one for one in node.children or [node]]
    return [one.value for one in items if one.kind == "literal" and isinstance(one.value, str)]


def _pairs(node: Node) -> Iterator[tuple[str, Node]]:
    for pair in (node, *node.children):
        if pair.kind == "list" and len(pair.children) > 1 and pair.children[0].kind == "literal":
            yield str(pair.children[0].value), pair.children[1]


def _computed(name: str) -> Shape:
    return Shape()
