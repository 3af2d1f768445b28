"""aggregate, pivot and unpivot."""

import re
from copy import copy

from shared.dataflows import casts, options, types
from shared.dataflows import syntax as tree
from shared.dataflows.graph import FlowStep
from shared.dataflows.plan import Column, SortKey, Stream
from shared.dataflows.scope import Scope
from shared.dataflows.transformations.projection import Field, assigned, project
from shared.dataflows.types import FlowError
from shared.dataflows.values import AGGREGATED, Value, literal, references

MAX_PIVOT_VALUES = 10_000


def _grouped(step: FlowStep, scope: Scope) -> tuple[Scope, list[Column]]:
    """The scope for the aggregates, and the group keys."""
    stream, outputs, keys = scope.streams[0], {}, []
    for name, given, drifted in assigned(scope, step.clause("groupBy")):
        value = casts.storable(given)
        key = value.sql if value.sql in stream.carried else scope.plan.id()
        outputs[key] = value.sql
        seen = next((column.seen for column in scope.columns if column.id == key), frozenset[str]())
        keys.append(Column(name, key, value.type, step.name, drifted, seen))
    # The keys are outputs of the relation, though no column of the stream names them.
    inner = Scope(scope.context, scope.plan.extend(stream, outputs))
    inner.grouped = True
    return inner, keys


def _aggregated(step: FlowStep, scope: Scope, keys: list[Column], fields: list[Field]) -> Stream:
    plan, stream, columns = scope.plan, scope.streams[0], list(keys)
    order, first, outputs = plan.id(), plan.id(), {key.id: key.id for key in keys}
    grouping, ungrouped = ", ".join(outputs) or "()", stream.carried.keys() - outputs.keys()
    key_names = {key.name.lower() for key in keys}
    for name, given, drifted in fields:
        value = casts.storable(given)
        if name.lower() in key_names:  # a pattern that also matches a key
            continue
        if AGGREGATED not in value.sql and ungrouped.intersection(references(value.sql)):
            raise FlowError(f"'{name}' uses a column that is not grouped by. Wrap it in an aggregate such as first().")
        columns.append(Column(name, plan.id(), value.type, step.name, drifted))
        outputs[columns[-1].id] = f"CAST({value.sql} AS {value.type.sql})"
    outputs |= {order: f"coalesce(min({stream.order}), 1)", first: f"min({stream.sort_value})"}
    size = stream.relation.size // 8 if keys else 0
    relation = plan.add(outputs, f"FROM {stream.relation.name} GROUP BY {grouping}", size)
    return Stream(relation, columns, order).ordered_by(order, [SortKey(first)])


def aggregate(step: FlowStep, _: object, scope: Scope) -> Stream:
    grouped, keys = _grouped(step, scope)
    named = (node.target for node in step.assignments if isinstance(node, tree.Assignment))
    for name in (one.name for one in named if isinstance(one, tree.Name)):
        if any(name.lower() == key.name.lower() for key in keys):
            raise FlowError(f"'{name}' names both a group key and an aggregate. Rename one.")
    return _aggregated(step, grouped, keys, assigned(grouped, step.assignments))


def pivot(step: FlowStep, settings: options.Pivot, scope: Scope) -> Stream:
    clause = step.clause("pivotBy")
    if not 1 <= len(clause) <= 2:
        raise FlowError("pivotBy() takes a column and, optionally, an array of its values.")
    key = casts.storable(
        scope.field(clause[0])[1] if isinstance(clause[0], tree.Assignment) else scope.value(clause[0])
    )
    text = casts.convert(key, types.STRING).sql
    values = scope.constant(casts.convert(scope.value(clause[1]), types.array_of(types.STRING))) if clause[1:] else []
    is_dynamic = not values
    if is_dynamic:
        rows = f"FROM {scope.streams[0].relation.name} WHERE {key.sql} IS NOT NULL"
        query = f"SELECT v FROM (SELECT DISTINCT {text} AS v, {key.sql} AS k {rows}) ORDER BY k"
        values = [row[0] for row in scope.context.engine.rows(f"{query} LIMIT {MAX_PIVOT_VALUES + 1}")]
    if len(values) > MAX_PIVOT_VALUES:
        raise FlowError(f"The pivot key has more than {MAX_PIVOT_VALUES:,} values.")
    grouped, keys = _grouped(step, scope)
    table = []
    for value in values:
        inner, fields = copy(grouped), []
        # A value is read as the key's type, so '7' finds the decimal 7.00.
        found = Value(text, types.STRING) if is_dynamic else key
        test = "IS NULL" if value is None else f"= {casts.convert(literal(value), found.type).sql}"
        inner.row_filter = f"{found.sql} {test}"
        for name, given, _ in assigned(inner, step.assignments):
            parts, result = {"$N": name, "$V": "NULL" if value is None else value}, casts.storable(given)
            title = "".join(parts.get(piece, piece) for piece in re.split(r"(\$[NV])", settings.column_naming))
            sql = f"CASE WHEN bool_or({inner.row_filter}) THEN {result.sql} END"
            fields.append(Field(title, Value(sql, result.type), is_dynamic))
        table.append(fields)
    arranged = zip(*table, strict=True) if settings.lateral else table
    return _aggregated(step, grouped, keys, [field for fields in arranged for field in fields])


def unpivot(step: FlowStep, settings: options.Unpivot, scope: Scope) -> Stream:
    """Each column that `pivotValues` names, or else each that is not in ungroupBy(), becomes a row."""
    key, held = step.declared()
    plan, stream, kept = scope.plan, scope.streams[0], assigned(scope, step.clause("ungroupBy"))
    ids = {field.value.sql for field in kept}
    unpivoted = [
        scope.column(tree.Name(name if scope.matches(name) else name.strip())) for name in settings.pivot_values
    ]
    unpivoted = unpivoted or [column for column in scope.columns if column.id not in ids]
    if not unpivoted:
        raise FlowError("No column is left to unpivot.")
    name, value = plan.id(), plan.id()
    values = (casts.convert(column.value, held.type) for column in unpivoted)
    names, cells = scope.call("array", *(literal(one.name) for one in unpivoted)), scope.call("array", *values)
    condition = f"{value} IS NOT NULL" if settings.ignore_null_pivots else "true"
    rows = plan.unnest(stream, {name: names.sql, value: cells.sql}, str(len(unpivoted)), condition)
    added = [Column(key.name, name, types.STRING, step.name), Column(held.name, value, cells.type.item, step.name)]
    inner = Scope(scope.context, rows._replace(columns=rows.columns + added))
    fields = [Field(key.name, casts.convert(added[0].value, key.type)), Field(held.name, added[1].value)]
    return project(inner, step.name, kept + fields)
