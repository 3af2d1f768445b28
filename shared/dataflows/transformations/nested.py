"""foldDown, parse and stringify: the transformations of complex values."""

import csv
import io
import json
from collections.abc import Iterator
from functools import partial
from typing import Any

from shared.dataflows import casts, options, types
from shared.dataflows import syntax as tree
from shared.dataflows.graph import FlowStep
from shared.dataflows.plan import Stream
from shared.dataflows.scope import Scope
from shared.dataflows.transformations.projection import Field, mapped, project, unrolled, with_fields
from shared.dataflows.types import FlowError, Type
from shared.dataflows.values import NULL, Value, embed, fill, literal
from shared.re2 import escape_re2


def _path(node: tree.Node) -> list[tree.Node]:
    """`a.b.c` as `a`, `a.b` and `a.b.c`."""
    return [*_path(node.parent), node] if isinstance(node, tree.Member) else [node]


class _Unrolled(Scope):
    """In this scope the path of an unrolled array stands for its current item."""

    items: dict[tree.Node, Value]

    def value(self, node: tree.Node) -> Value:
        return (isinstance(node, tree.Name | tree.Member) and self.items.get(node)) or super().value(node)

    def field(self, node: tree.Node) -> tuple[str, Value]:
        return (node.name, self.value(node)) if isinstance(node, tree.Name) else super().field(node)


def fold_down(step: FlowStep, settings: options.Mapped, scope: Scope) -> Stream:
    """`unroll(array, root)` keeps a row whose array is empty, unless its root is."""
    unrolls = [(clause.arguments[:1], clause.arguments[1:]) for clause in step.clauses("unroll")]
    unrolls += [((node,), ()) for node in step.clause("unrollMultiple")]
    stream, items = scope.streams[0], dict[tree.Node, Value]()

    def current() -> _Unrolled:
        inner = _Unrolled(scope.context, stream)
        inner.items, inner.columns = items, scope.columns
        return inner

    for arrays, roots in unrolls:
        required = [node for root in roots for node in _path(root)]
        for node in (node for array in arrays for node in _path(array)):
            array = current().value(node)
            if node in items or array.type.kind != "array":
                if node in arrays and node not in items:
                    raise FlowError(f"Only an array can be unrolled, not a value of the type {array.type.kind}.")
                continue
            stream, items[node] = unrolled(scope, stream, array, keep_empty=node not in required)
    return project(current(), step.name, mapped(current(), step, settings))


def _dialect(settings: options.Delimiters) -> dict[str, Any]:
    if len(settings.column_delimiter) != 1 or len(settings.quote_char) > 1 or len(settings.escape_char) > 1:
        raise FlowError("The delimiter, quote and escape must each be one character.")
    escape = settings.escape_char if settings.escape_char not in ("", settings.quote_char) else None
    return {
        "delimiter": settings.column_delimiter,
        "quotechar": settings.quote_char or None,
        "quoting": csv.QUOTE_MINIMAL if settings.quote_char else csv.QUOTE_NONE,
        "escapechar": escape,
        "doublequote": escape is None,
    }


def _delimited_as_json(settings: options.Parse, kind: Type, dialect: dict[str, Any], text: str) -> str | None:
    lines = text.replace(settings.row_delimiter, "\n") if settings.row_delimiter else text
    try:
        rows = list(csv.reader(io.StringIO(lines, newline=""), **dialect))[settings.column_names_as_header :]
    except csv.Error:
        return None
    names = (kind.item if kind.kind == "array" else kind).names
    found = [
        {name: cell for name, cell in zip(names, row, strict=False) if cell != settings.null_value} for row in rows
    ]
    return json.dumps(found if kind.kind == "array" else next(iter(found), None))


def _xml_as_json(settings: options.Parse, kind: Type, text: str) -> str | None:
    from lxml import etree

    def name_of(tag: Any, element: Any) -> str:
        name = etree.QName(tag).localname
        return f"{element.prefix}:{name}" if settings.namespaces and element.prefix and tag == element.tag else name

    def shaped(elements: list[Any], wanted: Type) -> Any:
        if wanted.kind == "array":
            return [shaped([element], wanted.item) for element in elements] or None
        if not elements or wanted.kind != "complex":
            return elements[0].text if elements else None
        element = elements[0]
        known = {f"@{name_of(key, element)}": value for key, value in element.attrib.items()} | {
            "_value_": element.text
        }
        return known | inside(list(element.iterchildren("*")), wanted, known)

    def inside(children: list[Any], wanted: Type, known: dict[str, Any]) -> dict[str, Any]:
        return {
            name: shaped([child for child in children if name_of(child.tag, child) == name], part)
            for name, part in wanted.fields
            if name not in known
        }

    try:
        parser = etree.XMLParser(resolve_entities=False, no_network=True, encoding="utf-8")
        return json.dumps(inside([etree.fromstring(text.encode(), parser)], kind, {}))
    except etree.XMLSyntaxError:
        return None


def _typed(step: FlowStep, scope: Scope) -> Iterator[tuple[str, Value, Type]]:
    for node in step.assignments:
        if not isinstance(node, tree.Assignment) or not isinstance(node.value, tree.Typed):
            raise FlowError("It takes `name = expression ? type`.")
        yield *scope.field(tree.Assignment(node.target, node.value.value)), node.value.type


def _needs_csv_rules(settings: options.Delimiters, text: Value, *others: str) -> Value:
    """Whether the text has a quote, an escape, a line break or any of `others`."""
    marks = (settings.quote_char, settings.escape_char, settings.row_delimiter, "\r", "\n", *others)
    pattern = literal("|".join(map(escape_re2, filter(None, marks))))
    return fill("regexp_matches({0}, {1})", types.BOOLEAN, text, pattern)


def _from_delimited(settings: options.Parse, scope: Scope, text: Value, kind: Type) -> Value:
    read = partial(_delimited_as_json, settings, kind, _dialect(settings))
    if kind.kind != "complex" or settings.column_names_as_header:
        return casts.from_json(scope.in_python("parse", read, text, types.STRING), kind)
    pairs = (f"{embed(name)}, nullif(a[{place}], {{2}})" for place, name in enumerate(kind.names, 1))
    template = f"list_transform([string_split({{0}}, {{1}})], lambda a: json_object({', '.join(pairs)}))[1]"
    marks = literal(settings.column_delimiter), literal(settings.null_value)
    split = fill(f"CASE WHEN {{0}} <> '' THEN CAST({template} AS VARCHAR) END", types.STRING, text, *marks)
    is_odd = _needs_csv_rules(settings, text)
    return casts.from_json(scope.in_python_where("parse", is_odd.sql, read, text, split), kind)


def parse(step: FlowStep, settings: options.Parse, scope: Scope) -> Stream:
    fields = []
    for name, value, kind in _typed(step, scope):
        text = casts.convert(value, types.STRING)
        if settings.format == "xml":
            text = scope.in_python("parse", partial(_xml_as_json, settings, kind), text, types.STRING)
        elif settings.format == "delimited":
            fields.append(Field(name, _from_delimited(settings, scope, text, kind)))
            continue
        elif kind.kind == "complex":  # an array of documents gives its first
            items = casts.from_json(text, types.array_of(types.STRING))
            text = fill("if(starts_with(ltrim({0}), '['), ({1})[1], {0})", types.STRING, text, items)
        fields.append(Field(name, casts.from_json(text, kind)))
    return with_fields(scope, step.name, fields)


def _as_line(settings: options.Stringify, names: tuple[str, ...], dialect: dict[str, Any], cells: list[Any]) -> str:
    text, ending = io.StringIO(), settings.row_delimiter or "\n"
    writer = csv.writer(text, lineterminator=ending, **dialect)
    writer.writerows([names] * settings.column_names_as_header)
    writer.writerow(settings.null_value if cell is None else cell for cell in cells)
    return text.getvalue().removesuffix(ending)


def _to_delimited(settings: options.Stringify, scope: Scope, value: Value) -> Value:
    cells = [casts.convert(casts.member(value, one) or NULL, types.STRING) for one in value.type.names]
    row = scope.call("iif", scope.call("not", scope.call("isNull", value)), scope.call("array", *cells))
    write = partial(_as_line, settings, value.type.names, _dialect(settings))
    if settings.column_names_as_header or len(cells) == 1:  # a lone empty cell is quoted
        return scope.in_python("stringify", write, row, types.STRING)
    filled = [scope.call("coalesce", cell, literal(settings.null_value)) for cell in cells]
    delimiter = settings.column_delimiter
    is_odd = _needs_csv_rules(settings, scope.call("concat", *filled), delimiter, *settings.row_delimiter)
    joined = scope.call("concatWS", literal(delimiter), *filled)
    line = fill("CASE WHEN {0} IS NOT NULL THEN {1} END", types.STRING, value, joined)
    return scope.in_python_where("stringify", is_odd.sql, write, row, line)


def stringify(step: FlowStep, settings: options.Stringify, scope: Scope) -> Stream:
    fields = []
    for name, given, _ in _typed(step, scope):
        value = casts.storable(given)
        if settings.format == "delimited" and value.type.kind == "complex":
            value = _to_delimited(settings, scope, value)
        elif settings.format == "delimited":
            raise FlowError("Only a complex value can be written as delimited text.")
        fields.append(Field(name, casts.convert(value, types.STRING)))
    return with_fields(scope, step.name, fields)
