"""select and derive, and the column patterns that other transformations share with them."""

from collections.abc import Iterator
from typing import NamedTuple

from shared.dataflows import casts, options, types
from shared.dataflows import syntax as tree
from shared.dataflows.graph import FlowStep, is_call
from shared.dataflows.patterns import regex
from shared.dataflows.plan import Column, Stream
from shared.dataflows.scope import Scope
from shared.dataflows.types import FlowError
from shared.dataflows.values import NULL, Value, literal


class Field(NamedTuple):
    name: str
    value: Value
    drifted: bool = False


def _candidates(scope: Scope, parents: list[tree.Node], deep: bool) -> Iterator[tuple[Column, Value, str]]:
    """The columns, or the fields of one column, that a pattern is tested against, each with its path."""
    if not parents:
        found = [(column, column.value) for column in scope.columns]
    else:
        name, parent = scope.field(parents[0])
        found = _fields(Column(name, "", parent.type, ""), parent)
    pending = [(column, value, column.name) for column, value in reversed(found)]
    while pending:
        column, value, path = pending.pop()
        if deep and value.type.kind == "complex":
            pending += [(one, inner, f"{path}.{one.name}") for one, inner in reversed(_fields(column, value))]
        else:
            yield column, value, path


def _fields(column: Column, value: Value) -> list[tuple[Column, Value]]:
    kind = value.type
    while kind.kind == "array":
        kind = kind.item
    return [(column._replace(name=name), casts.member(value, name) or NULL) for name in kind.names]


def expand(scope: Scope, each: tree.Call) -> Iterator[Field]:
    """`each([parent,] match(condition), name = value...)`"""
    rule = next((one for one in each.arguments if is_call(one, "match", "patternMatch")), None)
    if not isinstance(rule, tree.Call) or len(rule.arguments) not in (1, 2):
        raise FlowError("each() needs match(condition) or patternMatch(expression).")
    parents = list(each.arguments[: each.arguments.index(rule)])
    deep = len(rule.arguments) == 2 and bool(scope.constant(rule.arguments[1]))
    assignments = each.arguments[len(parents) + 1 :]
    for position, (column, value, path) in enumerate(_candidates(scope, parents, deep), 1):
        name = literal(column.name)
        metadata = {"name": name, "type": literal(value.type.kind), "position": literal(position, types.INTEGER)}
        metadata |= {"stream": literal(column.origin), "origin": literal(column.origin)}
        variables = {"$0": literal(path)}
        if rule.name == "patternMatch":
            pattern = literal(str(scope.constant(rule.arguments[0])))
            groups = range(1, regex(pattern.python).groups + 1)
            variables |= {f"${n}": scope.call("regexExtract", name, pattern, literal(n, types.INTEGER)) for n in groups}
            test = scope.call("regexMatch", name, pattern)
        naming = scope.where(metadata | variables | {"$$": name})
        if rule.name == "match":
            test = naming.value(rule.arguments[0])
        if not naming.constant(test):
            continue
        if not assignments:
            yield Field(column.name, value, column.drifted)
        for node in assignments:
            if not isinstance(node, tree.Assignment):
                raise FlowError("After its match, each() takes `name = expression`.")
            inner = scope.where(variables | {"$$": value})
            # These words mean the matched column's metadata unless a column has their name.
            inner = inner.where({word: item for word, item in metadata.items() if not scope.matches(word)})
            named = (
                node.target.name if isinstance(node.target, tree.Name) and node.target.name not in metadata else None
            )
            yield Field(named or str(naming.constant(node.target)), inner.value(node.value), column.drifted)


def assigned(scope: Scope, nodes: list[tree.Node]) -> list[Field]:
    """The fields that assignments, column names and patterns give."""
    fields: list[Field] = []
    others = []
    for node in nodes:
        if isinstance(node, tree.Assignment) and isinstance(node.target, tree.Variable) and node.target.name[0] == ":":
            scope = scope.where({node.target.name: scope.value(node.value)})
        else:
            others.append(node)
    for node in others:
        fields += (
            expand(scope, node) if isinstance(node, tree.Call) and node.name == "each" else [Field(*scope.field(node))]
        )
    return fields


def mapped(scope: Scope, step: FlowStep, skip: options.Mapped | options.Sink) -> list[Field]:
    """What `mapColumn(...)` picks; every column if there is none."""
    if step.clauses("mapColumn"):
        fields = assigned(scope, step.clause("mapColumn"))
    else:
        fields = [Field(column.name, column.value, column.drifted) for column in scope.columns]
    kept: list[Field] = []
    names: dict[str, str] = {}  # by their lower case
    used: set[str] = set()
    for field in fields:
        # One id may stand for several columns, which then differ in name.
        twice = field.value.sql in used and sum(column.id == field.value.sql for column in scope.columns) == 1
        named_twice = field.name.lower() in names
        if not (skip.skip_duplicate_map_outputs and named_twice) and not (skip.skip_duplicate_map_inputs and twice):
            kept.append(field)
            names[field.name.lower()] = field.name
            used.add(field.value.sql)
        elif not field.drifted and field.value.sql not in used and (first := names[field.name.lower()]) != field.name:
            scope.context.engine.warnings.append(
                f"{step.kind} '{step.key}' kept the column '{first}' and not '{field.name}', whose name differs only "
                "in case. Map the one that you want."
            )
    return kept


def _computed(scope: Scope, origin: str, fields: list[Field]) -> tuple[Stream, list[Column]]:
    stream, outputs, columns = scope.streams[0], {}, []
    carried = stream.carried
    for name, given, drifted in fields:
        value = casts.storable(given)
        key = value.sql
        if key not in carried:
            key = scope.plan.id()
            outputs[key] = f"CAST({value.sql} AS {value.type.sql})"
        columns.append(Column(name, key, value.type, origin, drifted))
    if any("(SELECT " in sql for sql in outputs.values()):  # DuckDB runs a subquery as a join, which may reorder rows
        stream = stream._replace(is_sorted=True)
    return scope.plan.extend(stream, outputs) if outputs else stream, columns


def project(scope: Scope, origin: str, fields: list[Field]) -> Stream:
    """The stream with only these fields."""
    stream, columns = _computed(scope, origin, fields)
    return stream._replace(columns=columns)


def with_fields(scope: Scope, origin: str, fields: list[Field], *, minds_case: bool = False) -> Stream:
    """The stream with these fields added, or in the place of columns of the same name.

    With `minds_case`, a declared column whose name differs in case stays, unless the field only copies it.
    """
    stream, added = _computed(scope, origin, fields)
    new = {column.name if minds_case else column.name.lower(): column for column in added}
    spelled = {name.lower(): name for name in new}
    columns, placed = [], set[str]()
    for column in stream.columns:
        name = column.name if column.name in new else spelled.get(column.name.lower())
        if name is None or (minds_case and name != column.name and not column.drifted and column.id != new[name].id):
            columns.append(column)
        elif name not in placed:
            columns.append(new[name])
            placed.add(name)
    return stream._replace(columns=columns + [column for name, column in new.items() if name not in placed])


def select(step: FlowStep, settings: options.Mapped, scope: Scope) -> Stream:
    return project(scope, step.name, mapped(scope, step, settings))


def derive(step: FlowStep, _: object, scope: Scope) -> Stream:
    stream, items = scope.streams[0], dict[tree.Node, Value]()
    for node in tree.walk(*(one for one in step.assignments if not is_call(one, "each"))):
        if isinstance(node, tree.Call) and node.name.lower() == "unfold" and node.arguments[0] not in items:
            array = casts.storable(scope.value(node.arguments[0]))
            if array.type.kind != "array":
                raise FlowError(f"unfold() needs a value of the type array, not {array.type.kind}.")
            stream, items[node.arguments[0]] = unrolled(scope, stream, array, keep_empty=False)
    inner = Scope(scope.context, stream)
    inner.columns, inner.unfolded = scope.columns, items
    stream = with_fields(inner, step.name, assigned(inner, step.assignments), minds_case=True)
    return stream._replace(columns=[column for column in stream.columns if column.origin])


def unrolled(scope: Scope, stream: Stream, array: Value, *, keep_empty: bool) -> tuple[Stream, Value]:
    """A row for each item of the array, and that item. The stream gains a column for it, with no name or origin."""
    column = Column("", scope.plan.id(), array.type.item, "")
    rows = scope.plan.unnest(stream, {column.id: array.sql}, f"greatest(len({array.sql}), {int(keep_empty)})")
    return rows._replace(columns=[*rows.columns, column]), column.value


def flowlet_input(step: FlowStep, settings: options.Input, scope: Scope) -> Stream:
    declared = step.declared()
    fields = [Field(one.name, casts.convert(scope.column(tree.Name(one.name)).value, one.type)) for one in declared]
    names = {one.name.lower() for one in declared}
    if settings.allow_schema_drift:
        fields += [Field(one.name, one.value, True) for one in scope.columns if one.name.lower() not in names]
    return project(scope, step.name, fields)


def compose(step: FlowStep, _: options.Compose, scope: Scope) -> list[Stream]:
    return [
        stream._replace(columns=[column._replace(origin=f"{step.name}@{name}") for column in stream.columns])
        for name, stream in zip(step.outputs, scope.streams, strict=True)
    ]
