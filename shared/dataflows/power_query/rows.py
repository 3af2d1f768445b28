"""M's table functions that choose, sort, group and write out rows."""

from dataclasses import replace
from functools import partial

from shared.dataflows import types
from shared.dataflows.plan import Stream
from shared.dataflows.power_query.arguments import (
    UNKNOWN,
    Arguments,
    Group,
    alike,
    constant,
    plain,
    typed,
)
from shared.dataflows.power_query.parser import MError
from shared.dataflows.power_query.tables import ANY_ROW, Build, Rows, table_function, tried
from shared.dataflows.values import AGGREGATED, NULL, Value, fill


@table_function("Table.SelectRows", 2, 2)
def _select_rows(arguments: Arguments) -> Build:
    test = arguments.function(1)
    typed(test(ANY_ROW), "logical")
    return lambda rows: rows.plan.extend(rows.stream, {}, f"WHERE {typed(test(rows.row), 'logical').sql}")


@table_function("Table.Distinct", 1, 2)
def _distinct(arguments: Arguments) -> Build:
    names = arguments.names(1) if arguments.has(1) else []
    return lambda rows: rows.kept(
        f"PARTITION BY {', '.join(rows.value(name).sql for name in names or dict(rows.fields))}", "= 1"
    )


def _sort(arguments: Arguments) -> Build:
    criteria, backwards = arguments.items(1), arguments.name == "Table.MaxN"
    is_pair = isinstance(criteria[1], Value) and criteria[1].type == types.LONG
    each = [criteria] if is_pair else [criteria.items(index) for index in range(len(criteria.values))]
    keys = [(one.text(0), (one.choice(1, "Order", "Ascending") == "Descending") != backwards) for one in each]

    def build(rows: Rows) -> Stream:
        by = [f"{rows.value(name).sql} {'DESC NULLS LAST' if down else 'NULLS FIRST'}" for name, down in keys]
        order = rows.plan.id()
        numbers = {order: f"row_number() OVER (ORDER BY {', '.join([*by, rows.stream.order])})"}
        return rows.plan.extend(rows.stream, numbers)._replace(order=order, is_sorted=True)

    return build


table_function("Table.Sort", 2, 2)(_sort)


def _row_count(arguments: Arguments, index: int, default: int | None = None) -> int:
    if (count := arguments.whole(index, default)) < 0:
        arguments.refuse(index, "takes no negative count.")
    return count


@table_function("Table.FirstN", 2, 2)
def _first_rows(arguments: Arguments) -> Build:
    return partial(Rows.kept, window="", test=f"<= {_row_count(arguments, 1)}")


@table_function("Table.Skip", 1, 2)
@table_function("Table.RemoveFirstN", 1, 2)
def _skip(arguments: Arguments) -> Build:
    return partial(Rows.kept, window="", test=f"> {_row_count(arguments, 1, 1)}")


@table_function("Table.Range", 2, 3)
def _range(arguments: Arguments) -> Build:
    start, count = _row_count(arguments, 1), _row_count(arguments, 2, 2**62)
    return partial(Rows.kept, window="", test=f"BETWEEN {start + 1} AND {start + count}")


@table_function("Table.MinN", 3, 3)
@table_function("Table.MaxN", 3, 3)
def _extremes(arguments: Arguments) -> Build:
    sort, count = _sort(arguments), _row_count(arguments, 2)
    return lambda rows: Rows(rows.scope, rows.step, sort(rows)).kept("", f"<= {count}")


# Groups
@table_function("Table.Group", 3, 4)
def _group(arguments: Arguments) -> Build:
    keys = arguments.names(1)
    summaries = [(each.text(0), tried(each, 1, Group(ANY_ROW, ""))) for each in arguments.lists(2)]
    if arguments.choice(3, "GroupKind", "Global") == "Local":
        arguments.refuse(3, "is not supported with GroupKind.Local.")
    return lambda rows: rows.grouped(keys, [(name, of(Group(rows.row, rows.stream.order))) for name, of in summaries])


@table_function("Table.Pivot", 4, 5)
def _pivot(arguments: Arguments) -> Build:
    headings, attribute, measure = arguments.names(1), arguments.text(2), arguments.text(3)
    summary = tried(arguments, 4, Group(ANY_ROW, "", UNKNOWN)) if arguments.has(4) else _only

    def build(rows: Rows) -> Stream:
        cells, heading = Group(rows.row, rows.stream.order, rows.value(measure)), typed(rows.value(attribute), "text")
        fields = [(one, summary(replace(cells, condition=f"{heading.sql} = {constant(one).sql}"))) for one in headings]
        return rows.grouped([name for name, _ in rows.fields if name not in (attribute, measure)], fields)

    return build


def _only(cell: Group) -> Value:
    value, among = plain(cell.value), f"FILTER (WHERE {cell.condition})"
    several = "error('Table.Pivot found several values for one cell. Give it a function such as List.Sum.')"
    sql = f"{AGGREGATED}CASE WHEN count(*) {among} > 1 THEN {several} ELSE first({value.sql}) {among} END"
    return fill("{0}", value.type, Value(sql, value.type))


# Tables that are written out
def _written(names: list[str], records: list[list[Value]]) -> Build:
    if not names or any(len(record) != len(names) for record in records):
        raise MError("A table needs columns, and each of its rows a value for each of them.")
    columns = [alike([record[index] for record in records] or [NULL]) for index in range(len(names))]

    def build(rows: Rows) -> Stream:
        lists = [Value(f"unnest([{', '.join(one.sql for one in values)}])", values[0].type) for values in columns]
        (made, outputs), order = rows.columns(list(zip(names, lists, strict=True))), rows.plan.id()
        tail = "" if records else "WHERE false"
        relation = rows.plan.add(outputs | {order: f"unnest(range({len(records)}))"}, tail, 0)
        rows.scope.context.engine.materialize(relation)
        return Stream(relation, made, order)

    return build


@table_function("#table", 2, 2, ())
def _table(arguments: Arguments) -> Build:
    return _written(arguments.names(0), [[*map(plain, row.values)] for row in arguments.lists(1)])


@table_function("Table.FromRecords", 1, 1, ())
def _from_records(arguments: Arguments) -> Build:
    items = arguments.items(0)
    records = [items.fixed(index, dict, "records") for index in range(len(items.values))]
    names = list(records[0]) if records else []
    if any(record.keys() != set(names) for record in records):
        arguments.refuse(0, "needs records that all have the same fields.")
    return _written(names, [[plain(record[name]) for name in names] for record in records])
