"""Transformations of several streams."""

from typing import NamedTuple

from shared.dataflows import casts, options, types
from shared.dataflows import syntax as tree
from shared.dataflows.functions.logic import comparable
from shared.dataflows.graph import FlowStep, is_call
from shared.dataflows.plan import Column, SortKey, Stream, order_by
from shared.dataflows.scope import AmbiguousColumn, Scope
from shared.dataflows.transformations.ordering import sort_keys
from shared.dataflows.types import FlowError
from shared.dataflows.values import NULL, references

_KINDS = {"left_outer": "left", "right_outer": "right", "outer": "full", "cross": "inner"}
_MIRRORED = {"left": "right", "right": "left"}
_EQUALITIES = {"equals": "=", "===": "IS NOT DISTINCT FROM"}


class JoinCondition(NamedTuple):
    left: Stream
    right: Stream  # renumbered
    condition: str
    keys: list[tuple[str, str]]  # the two sides of each equality between the streams
    is_keyed: bool  # whether the condition is nothing but those

    @classmethod
    def of(cls, scope: Scope, node: tree.Node) -> "JoinCondition":
        left, right = scope.streams[0], scope.plan.renumber(scope.streams[1])
        both, sides = Scope(scope.context, left, right), (Scope(scope.context, left), Scope(scope.context, right))
        parts = node.operands if isinstance(node, tree.Chain) and node.functions[0] == "and" else (node,)
        tests, keys = [], []
        for part in parts:
            if not (isinstance(part, tree.Chain) and len(part.operands) == 2 and part.functions[0] in _EQUALITIES):
                tests.append(both.condition(part))
                continue
            values = []
            for operand, side in zip(part.operands, sides, strict=True):
                # The designer writes the left stream's column on the left, so byName() looks there too.
                dynamic = any(is_call(one, "byName", "byNames", "byPosition") for one in tree.walk(operand))
                try:
                    own = side.value(operand) if dynamic else None
                    values.append(own if own and not side.is_constant(own) else both.value(operand))
                except AmbiguousColumn:
                    values.append(side.value(operand))
            a, b = (value.sql for value in comparable(*(casts.convert(value, types.ANY) for value in values)))
            tests.append(f"({a} {_EQUALITIES[part.functions[0]]} {b})")
            for first, second in ((a, b), (b, a)):
                if _within(first, left) and _within(second, right):
                    keys.append((first, second))
        return cls(left, right, " AND ".join(tests), keys, len(keys) == len(tests))


def _within(sql: str, stream: Stream) -> bool:
    mentioned = set(references(sql))
    return bool(mentioned) and mentioned <= stream.carried.keys()


def joined(scope: Scope, on: JoinCondition, kind: str, clauses: str = "") -> Stream:
    left, right, order = on.left, on.right, scope.plan.id()
    keys = [*right.keys, *left.keys] if kind == "right" else [*left.keys, *right.keys]
    if kind == "full":  # rows that only the right stream has come last
        left, present = _marked(scope, left)
        keys.insert(0, SortKey(present))
    outputs = left.carried | right.carried | {key.sql: key.sql for key in keys}
    outputs[order] = f"row_number() OVER (ORDER BY {order_by(keys)})"
    large, small = left.relation, right.relation
    if small.size > large.size:  # DuckDB holds the right side in memory
        large, small, kind = small, large, _MIRRORED.get(kind, kind)
    tail = f"FROM {large.name} {kind.upper()} JOIN {small.name} ON {on.condition} {clauses}"
    relation = scope.plan.add(outputs, tail, large.size + small.size)
    return Stream(relation, left.columns + right.columns, order, on.left.tags).ordered_by(order, keys)


def _marked(scope: Scope, stream: Stream) -> tuple[Stream, str]:
    """Adds a value that is null only where an outer join has found no row of the stream, and gives its id."""
    present = scope.plan.id()
    return scope.plan.extend(stream, {present: "true"})._replace(tags=stream.tags | {"present": present}), present


def join(step: FlowStep, settings: options.Join, scope: Scope) -> Stream:
    kind = _KINDS.get(settings.join_type, settings.join_type)
    return joined(scope, JoinCondition.of(scope, step.conditions[0]), kind)


def lookup(step: FlowStep, settings: options.Lookup, scope: Scope) -> Stream:
    on = JoinCondition.of(scope, step.conditions[0])
    (right, present), left, qualify = _marked(scope, on.right), on.left, ""
    on = on._replace(right=right)
    if not settings.multiple:
        keys = [*sort_keys(step, Scope(scope.context, right)), *right.keys]
        order = order_by(key.reversed if settings.pickup == "last" else key for key in keys)
        groups = ", ".join([key for _, key in on.keys] if on.is_keyed else [key.sql for key in left.keys])
        qualify = f"QUALIFY row_number() OVER (PARTITION BY {groups} ORDER BY {order}) = 1"
        if on.is_keyed:
            on, qualify = on._replace(right=scope.plan.extend(right, {}, qualify)), ""
    stream, matched = joined(scope, on, "left", qualify), scope.plan.id()
    if not settings.multiple:
        stream = stream.ordered_by(left.order, left.keys)
    stream = scope.plan.extend(stream, {matched: f"{present} IS NOT NULL"})
    return stream._replace(tags=left.tags | {"match": matched}, is_sorted=left.is_sorted)


def exists(step: FlowStep, settings: options.Exists, scope: Scope) -> Stream:
    on = JoinCondition.of(scope, step.conditions[0])
    kind = "ANTI" if settings.negate else "SEMI"
    return scope.plan.extend(on.left, {}, f"{kind} JOIN {on.right.relation.name} ON {on.condition}")


def union(step: FlowStep, settings: options.Union, scope: Scope) -> Stream:
    """Columns pair up by name or by position. A stream that lacks one gives nulls."""
    plan = scope.plan
    slots: dict[tuple[str, int], dict[int, Column]] = {}
    for index, stream in enumerate(scope.streams):
        names = [column.name.lower() if settings.by_name else "" for column in stream.columns]
        for position, (name, column) in enumerate(zip(names, stream.columns, strict=True)):
            slots.setdefault((name, names[:position].count(name)), {})[index] = column
    columns = []
    for members in slots.values():
        first = next(iter(members.values()))
        try:
            kind = types.common(*(column.type for column in members.values()))
        except FlowError as error:
            raise FlowError(f"Column '{first.name}': {error}") from None
        drifted = all(column.drifted for column in members.values())
        seen = frozenset(name for column in members.values() for name in column.seen)
        columns.append(Column(first.name, plan.id(), kind, step.name, drifted, seen))
    tags = {tag: plan.id() for tag in sorted({tag for stream in scope.streams for tag in stream.tags})}
    branch, within, order, parts = plan.id(), plan.id(), plan.id(), []
    keys = {branch: SortKey(branch)}
    for index, stream in enumerate(scope.streams):
        outputs = {
            column.id: casts.convert(members[index].value if index in members else NULL, column.type).sql
            for column, members in zip(columns, slots.values(), strict=True)
        }
        outputs |= {key: stream.tags.get(tag, "NULL") for tag, key in tags.items()}
        for key in stream.keys:  # only the streams that sort by a number share a key; the others' are null
            name = within if key == SortKey(stream.order) else plan.id()
            outputs[name], keys[name] = key.sql, key._replace(sql=name)
        parts.append(plan.over(stream.relation, outputs | {branch: str(index)}))
    result = Stream(parts[0], columns, order, tags, any(stream.is_sorted for stream in scope.streams))
    result = result.ordered_by(order, list(keys.values()))
    outputs = result.carried | {order: f"row_number() OVER (ORDER BY {order_by(keys.values())})"}
    tail = f"FROM ({' UNION ALL BY NAME '.join(f'FROM {part.name}' for part in parts)})"
    return result._replace(relation=plan.add(outputs, tail, sum(part.size for part in parts)))
