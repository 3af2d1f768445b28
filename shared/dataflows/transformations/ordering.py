"""Transformations that depend on the order of rows."""

from shared.dataflows import casts, options, types
from shared.dataflows.graph import FlowStep
from shared.dataflows.plan import POSITION, SortKey, Stream, order_by
from shared.dataflows.scope import Scope, Window
from shared.dataflows.transformations.projection import Field, assigned, with_fields
from shared.dataflows.types import FlowError
from shared.dataflows.values import Value

_UNBOUNDED = 2**62
_DAY = 86_400_000


def sort_keys(step: FlowStep, scope: Scope, ignore_case: bool = False) -> list[SortKey]:
    """From `asc(value, nullsFirst)` and `desc(...)`."""
    keys = []
    for clause in step.clauses("asc", "desc"):
        if len(clause.arguments) not in (1, 2):
            raise FlowError(f"{clause.name}() takes a value and whether nulls come first.")
        value, ascending = casts.storable(scope.value(clause.arguments[0])), clause.name == "asc"
        nulls_first = bool(scope.constant(clause.arguments[1])) if clause.arguments[1:] else ascending
        sql = f"lower({value.sql})" if ignore_case and value.type == types.STRING else value.sql
        keys.append(SortKey(sql, not ascending, nulls_first))
    return keys


def _reordered(scope: Scope, stream: Stream, keys: list[SortKey]) -> Stream:
    return scope.plan.reorder(stream, keys)._replace(is_sorted=True)


def _numbered(step: FlowStep, scope: Scope, sql: str) -> Stream:
    declared = step.declared()
    if len(declared) != 1:
        raise FlowError("output() must declare one column.")
    value = casts.convert(Value(sql, types.LONG), declared[0].type)
    return with_fields(scope, step.name, [Field(declared[0].name, value)])._replace(is_sorted=True)


def sort(step: FlowStep, settings: options.Sort, scope: Scope) -> Stream:
    return _reordered(scope, scope.streams[0], sort_keys(step, scope, settings.case_insensitive))


def key_generate(step: FlowStep, settings: options.KeyGenerate, scope: Scope) -> Stream:
    scope = Scope(scope.context, scope.plan.in_order(scope.streams[0]))
    return _numbered(step, scope, f"(({POSITION} - 1) * ({settings.step_value}) + ({settings.start_at}))")


def rank(step: FlowStep, settings: options.Rank, scope: Scope) -> Stream:
    keys = sort_keys(step, scope, settings.case_insensitive)
    if not keys:
        raise FlowError("It needs asc() or desc().")
    ranked = Scope(scope.context, _reordered(scope, scope.streams[0], keys))
    return _numbered(step, ranked, f"{'dense_rank' if settings.dense else 'rank'}() OVER (ORDER BY {order_by(keys)})")


def window(step: FlowStep, settings: options.Window, scope: Scope) -> Stream:
    groups = assigned(scope, step.clause("over"))
    partition = [casts.storable(field.value).sql for field in groups]
    keys, frame = sort_keys(step, scope, settings.case_insensitive), ""
    start, end = settings.start_row_offset, settings.end_row_offset
    if start is not None or end is not None:
        frame = f"ROWS BETWEEN {_bound(start, 'PRECEDING')} AND {_bound(end, 'FOLLOWING')}"
    elif settings.start_range is not None or settings.end_range is not None:
        keys = [_range_key(step, settings, scope, keys)]
        frame = (
            f"RANGE BETWEEN {_bound(settings.start_range, 'PRECEDING')} AND {_bound(settings.end_range, 'FOLLOWING')}"
        )
    # As in Spark, the rows leave in the window's order.
    inner = Scope(scope.context, _reordered(scope, scope.streams[0], [*map(SortKey, partition), *keys]))
    within = f"PARTITION BY {', '.join(partition)}" if partition else ""
    inner.window = Window(within, keys, scope.streams[0].keys, frame)
    carried = inner.streams[0].carried
    named = [field for field in groups if field.value.sql not in carried or not scope.matches(field.name)]
    return with_fields(inner, step.name, named + assigned(inner, step.assignments))


def _range_key(step: FlowStep, settings: options.Window, scope: Scope, keys: list[SortKey]) -> SortKey:
    """The sort key as a number, for a range of its values. Time counts in milliseconds, as days() and hours() do."""
    value = scope.value(step.clauses("asc", "desc")[0].arguments[0]) if len(keys) == 1 else None
    if value is None or value.type.kind not in (*types.NUMBERS, *types.DATETIMES):
        raise FlowError("A range needs one sort column, which is a number, a date or a time stamp.")
    offsets = [one for one in (settings.start_range, settings.end_range) if one and abs(one) < _UNBOUNDED]
    if value.type == types.DATE and any(one % _DAY for one in offsets):
        raise FlowError("Give a range of dates in whole days, such as -days(7).")
    if value.type.kind in types.DATETIMES:
        return keys[0]._replace(sql=f"epoch_ms({casts.convert(value, types.TIMESTAMP).sql})")
    # DuckDB adds the offsets in the key's own type.
    wide = casts.convert(value, types.LONG) if value.type.kind in types.INTEGRAL else value
    return keys[0]._replace(sql=wide.sql)


def _bound(offset: int | None, unbounded: str) -> str:
    if offset is None or abs(offset) >= _UNBOUNDED:
        return f"UNBOUNDED {unbounded}"
    return f"{abs(offset)} {'PRECEDING' if offset < 0 else 'FOLLOWING'}"
