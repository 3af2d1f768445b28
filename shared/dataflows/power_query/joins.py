"""M's functions of several tables."""

from collections.abc import Callable

from shared.dataflows.plan import Stream
from shared.dataflows.power_query.arguments import Arguments, Function, alike
from shared.dataflows.power_query.operators import equals
from shared.dataflows.power_query.tables import Build, Fields, Rows, table_function

NESTED_JOINS = ("Table.NestedJoin", "Table.AddJoinColumn")
_KINDS = {"Inner": "inner", "FullOuter": "full"} | {
    side + rest: side.lower() for side in ("Left", "Right") for rest in ("Outer", "Anti")
}


def _join(arguments: Arguments, kind: str, fields: Callable[[Rows, Rows], Fields]) -> Build:
    """Both Table.Join and Table.NestedJoin have their keys and their comparers at the same positions."""
    left_keys, right_keys = arguments.names(1), arguments.names(3)
    comparers = ["Value.Equals"] * len(left_keys)
    if arguments.has(6):
        comparers = [one.name if isinstance(one, Function) else "" for one in arguments.items(6).values]
    if not set(comparers) <= {"Value.Equals", "Value.NullableEquals"}:
        arguments.refuse(6, "is supported only with the comparers Value.Equals and Value.NullableEquals.")
    if not left_keys or not len(left_keys) == len(right_keys) == len(comparers):
        arguments.refuse(3, "needs as many keys on each side, and a comparer for each or for none.")

    def build(left: Rows) -> Stream:
        from shared.dataflows.transformations.joins import JoinCondition, joined  # loads Arrow

        right = Rows(left.scope, left.step, left.plan.renumber(left.scope.streams[1]))
        tests = [
            equals(left.value(a), right.value(b), arguments.setting, nulls_match=comparer == "Value.Equals").sql
            for a, b, comparer in zip(left_keys, right_keys, comparers, strict=True)
        ]
        unmatched = {"LeftAnti": right.stream.order, "RightAnti": left.stream.order}.get(kind)
        on = JoinCondition(left.stream, right.stream, " AND ".join(tests), [], False)
        both = joined(left.scope, on, _KINDS[kind], f"WHERE {unmatched} IS NULL" if unmatched else "")
        return Rows(left.scope, left.step, both._replace(is_sorted=left.stream.is_sorted)).project(fields(left, right))

    return build


@table_function("Table.Join", 4, 7, (0, 2))
def _flat_join(arguments: Arguments) -> Build:
    kind, pairs = arguments.choice(4, "JoinKind", "Inner"), zip(arguments.names(1), arguments.names(3), strict=False)
    # An inner join gives a key that has one name on both sides once.
    shared = {a for a, b in pairs if a == b and kind == "Inner"}
    return _join(arguments, kind, lambda a, b: a.fields + [field for field in b.fields if field[0] not in shared])


def expanded_join(join: Arguments, expansion: Arguments) -> Build:
    """A nested join, and the Table.ExpandTableColumn that follows it."""
    join = Arguments(join.name, join.values, join.tokens, expansion.setting)
    join.count(5, 7 if join.name == "Table.NestedJoin" else 5)
    expansion.count(3, 4)
    if expansion.text(1) != join.text(4):
        expansion.refuse(1, f"must expand '{join.text(4)}', which the join before it makes.")
    inner = expansion.names(2)
    names = expansion.names(3) if expansion.has(3) else inner
    if len(names) != len(inner):
        expansion.refuse(3, "needs a new name for each column.")
    return _join(
        join,
        join.choice(5, "JoinKind", "LeftOuter"),
        lambda left, right: left.fields + [(new, right.value(old)) for old, new in zip(inner, names, strict=True)],
    )


@table_function("Table.Combine", 1, 2)
def _combine(arguments: Arguments) -> Build:
    wanted = arguments.names(1) if arguments.has(1) else []

    def build(rows: Rows) -> Stream:
        plan, parts = rows.plan, [Rows(rows.scope, rows.step, stream) for stream in rows.scope.streams]
        names = wanted or list(dict.fromkeys(name for part in parts for name, _ in part.fields))
        values = [alike([part.value(name, True) for part in parts]) for name in names]
        columns, _ = rows.columns([(name, each[0]) for name, each in zip(names, values, strict=True)])
        branch, within, order, branches = plan.id(), plan.id(), plan.id(), []
        for index, part in enumerate(parts):
            outputs = {column.id: each[index].sql for column, each in zip(columns, values, strict=True)}
            branches.append(plan.over(part.stream.relation, outputs | {branch: str(index), within: part.stream.order}))
        outputs = {one.id: one.id for one in columns} | {order: f"row_number() OVER (ORDER BY {branch}, {within})"}
        tail = f"FROM ({' UNION ALL '.join(f'FROM {one.name}' for one in branches)})"
        relation = plan.add(outputs, tail, sum(one.size for one in branches))
        return Stream(relation, columns, order, is_sorted=any(part.stream.is_sorted for part in parts))

    return build
