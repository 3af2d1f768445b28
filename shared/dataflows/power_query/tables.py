"""M's table functions.

Each reads its arguments, which is all that `validate` does, and returns the function that builds its stream.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from shared.dataflows import types
from shared.dataflows.plan import Column, Plan, Stream
from shared.dataflows.power_query import conversions
from shared.dataflows.power_query.arguments import (
    DURATION,
    UNKNOWN,
    Arguments,
    Function,
    Group,
    Row,
    TypeName,
    alike,
    cast,
    constant,
    plain,
    sql_type,
    typed,
)
from shared.dataflows.power_query.parser import MError
from shared.dataflows.values import AGGREGATED, NULL, Value, fill
from shared.errors import did_you_mean

if TYPE_CHECKING:
    from shared.dataflows.scope import Scope

type Fields = list[tuple[str, Value]]
type Build = Callable[["Rows"], Stream]
type Read = Callable[[Arguments], Build]
# With the positions of the arguments that are tables.
TABLE_FUNCTIONS: dict[str, tuple[Read, tuple[int, ...]]] = {}
_ANY_ROW = Row(lambda name, is_optional: UNKNOWN)


class Rows:
    """A step's first incoming stream. Unlike a mapping data flow's, its names mind case."""

    def __init__(self, scope: "Scope", step: str, stream: Stream | None = None) -> None:
        self.scope, self.step, self._stream = scope, step, stream
        self.plan: Plan = scope.plan
        self.row = Row(self.value)

    @property
    def stream(self) -> Stream:
        return self._stream or self.scope.streams[0]

    @property
    def fields(self) -> Fields:
        return [(column.name, column.value) for column in self.stream.columns]

    def value(self, name: str, is_optional: bool = False) -> Value:
        known = dict(self.fields)
        if name not in known and not is_optional:
            raise MError(f"There is no column '{name}'.{did_you_mean(name, known)}")
        return known.get(name, NULL)

    def present(self, names: Sequence[str], missing: str) -> list[str]:
        """The names to work on, by a `MissingField` choice."""
        return [name for name in names if self.value(name, missing != "Error") != NULL or missing == "UseNull"]

    def columns(self, fields: Fields) -> tuple[list[Column], dict[str, str]]:
        """New columns for the fields, and their SQL by id."""
        names, columns, outputs = [name for name, _ in fields], [], {}
        if len(set(names)) < len(names):
            raise MError(f"Two columns would be named '{max(names, key=names.count)}'.")
        for name, value in fields:
            kind = types.STRING if value.type == types.NULL else value.type
            columns.append(Column(name, self.plan.id(), kind, self.step))
            outputs[columns[-1].id] = f"CAST({value.sql} AS {sql_type(kind)})"
        return columns, outputs

    def project(self, fields: Fields) -> Stream:
        columns, outputs = self.columns(fields)
        return self.plan.extend(self.stream._replace(columns=[]), outputs)._replace(columns=columns)

    def changed(self, values: dict[str, Value]) -> Stream:
        added = [(name, value) for name, value in values.items() if self.value(name, True) == NULL]
        return self.project([(name, values.get(name, value)) for name, value in self.fields] + added)

    def grouped(self, keys: Sequence[str], summaries: Fields) -> Stream:
        """Groups come in the order of their first rows."""
        groups, order = [(name, self.value(name)) for name in keys], self.plan.id()
        columns, outputs = self.columns(groups + summaries)
        clause = f"GROUP BY ({', '.join(value.sql for _, value in groups)}) HAVING count(*) > 0"
        relation = self.plan.over(self.stream.relation, outputs | {order: f"min({self.stream.order})"}, clause)
        return Stream(relation, columns, order, is_sorted=True)

    def kept(self, window: str, test: str) -> Stream:
        clause = f"QUALIFY row_number() OVER ({window} ORDER BY {self.stream.order}) {test}"
        return self.plan.extend(self.stream, {}, clause)._replace(is_sorted=True)


def table_function(name: str, least: int, most: int, tables: tuple[int, ...] = (0,)) -> Callable[[Read], Read]:
    def register(read: Read) -> Read:
        def counted(arguments: Arguments) -> Build:
            arguments.count(least, most)
            return read(arguments)

        TABLE_FUNCTIONS[name] = counted, tables
        return read

    return register


def _tried(arguments: Arguments, index: int, *samples: object) -> Callable[..., Value]:
    """A function that has been evaluated once on unknown values, so that `validate` sees into it."""
    function = arguments.function(index)
    if arguments.setting.context is None:
        function(*samples)
    return function


def result(rows: Rows) -> Stream:
    """The end of a query."""
    for name, value in rows.fields:
        if value.type == DURATION:
            raise MError(f"The column '{name}' is a duration, which cannot be written. Use Duration.TotalDays on it.")
    return rows.stream._replace(columns=[column._replace(drifted=False) for column in rows.stream.columns])


def numbered(rows: Rows) -> Stream:
    """Gives delimited text without a header the names that Csv.Document does."""
    fields = enumerate(rows.fields)
    return rows.project([(f"Column{at + 1}" if name == f"_col{at}_" else name, value) for at, (name, value) in fields])


# Columns
@table_function("Table.SelectColumns", 2, 3)
def _select_columns(arguments: Arguments) -> Build:
    names, missing = arguments.names(1), arguments.choice(2, "MissingField", "Error")
    return lambda rows: rows.project([(name, rows.value(name, True)) for name in rows.present(names, missing)])


@table_function("Table.RemoveColumns", 2, 3)
def _remove_columns(arguments: Arguments) -> Build:
    names, missing = arguments.names(1), arguments.choice(2, "MissingField", "Error")

    def build(rows: Rows) -> Stream:
        removed = rows.present(names, missing)
        return rows.project([field for field in rows.fields if field[0] not in removed])

    return build


@table_function("Table.RenameColumns", 2, 3)
def _rename_columns(arguments: Arguments) -> Build:
    renames = {pair.text(0): pair.text(1) for pair in arguments.lists(1)}
    missing = arguments.choice(2, "MissingField", "Error")

    def build(rows: Rows) -> Stream:
        fields = dict(rows.fields) | {name: rows.value(name, True) for name in rows.present(list(renames), missing)}
        return rows.project([(renames.get(name, name), value) for name, value in fields.items()])

    return build


@table_function("Table.ReorderColumns", 2, 3)
def _reorder_columns(arguments: Arguments) -> Build:
    names, missing = arguments.names(1), arguments.choice(2, "MissingField", "Error")

    def build(rows: Rows) -> Stream:
        """The named columns change places among themselves."""
        moved = rows.present(list(dict.fromkeys(names)), missing)
        places, following = dict.fromkeys([*dict(rows.fields), *moved]), iter(moved)
        order = [next(following) if name in moved else name for name in places]
        return rows.project([(name, rows.value(name, True)) for name in order])

    return build


@table_function("Table.PrefixColumns", 2, 2)
def _prefix_columns(arguments: Arguments) -> Build:
    prefix = arguments.text(1)
    return lambda rows: rows.project([(f"{prefix}.{name}", value) for name, value in rows.fields])


@table_function("Table.TransformColumnNames", 2, 2)
def _transform_column_names(arguments: Arguments) -> Build:
    rename = _tried(arguments, 1, UNKNOWN)

    def build(rows: Rows) -> Stream:
        texts = [typed(rename(constant(name)), "text").sql for name, _ in rows.fields]
        ((names,),) = rows.scope.context.engine.rows(f"SELECT [{', '.join(texts)}]")
        if None in names:
            raise MError("A column's new name is null.")
        return rows.project([(name, value) for name, (_, value) in zip(names, rows.fields, strict=True)])

    return build


@table_function("Table.AddColumn", 3, 4)
def _add_column(arguments: Arguments) -> Build:
    name, compute = arguments.text(1), _tried(arguments, 2, _ANY_ROW)
    # The type is a label that converts nothing, but it is all that tells the type of a column of nulls.
    label = conversions.TARGETS.get(arguments[3].name) if isinstance(arguments[3], TypeName) else None

    def build(rows: Rows) -> Stream:
        value = compute(rows.row)
        if value.type == types.NULL and label and label != types.ANY:
            value = cast(value, label)
        return rows.project([*rows.fields, (name, value)])

    return build


@table_function("Table.DuplicateColumn", 3, 4)
def _duplicate_column(arguments: Arguments) -> Build:
    old, new = arguments.text(1), arguments.text(2)
    return lambda rows: rows.project([*rows.fields, (new, rows.value(old))])


@table_function("Table.TransformColumns", 2, 4)
def _transform_columns(arguments: Arguments) -> Build:
    changes = {each.text(0): _tried(each, 1, UNKNOWN) for each in arguments.lists(1)}
    if len(changes) < len(arguments.lists(1)):
        arguments.refuse(1, "names a column twice.")
    default = _tried(arguments, 2, UNKNOWN) if arguments.has(2) else None
    missing = arguments.choice(3, "MissingField", "Error")

    def build(rows: Rows) -> Stream:
        named = {name: changes[name](rows.value(name, True)) for name in rows.present(list(changes), missing)}
        return rows.changed(
            {name: default(value) for name, value in rows.fields if default and name not in named} | named
        )

    return build


@table_function("Table.TransformColumnTypes", 2, 3)
def _transform_column_types(arguments: Arguments) -> Build:
    targets, culture = {}, arguments.culture(2)
    for pair in arguments.lists(1):
        kind = pair.fixed(1, TypeName, "a type")
        if kind.name not in conversions.TARGETS:
            raise MError(f"Converting to {kind.name} is not supported.", kind.token)
        targets[pair.text(0)] = conversions.TARGETS[kind.name]
    return lambda rows: rows.changed(
        {
            name: conversions.convert(rows.value(name), to, arguments.setting, culture, name)
            for name, to in targets.items()
        }
    )


@table_function("Table.ReplaceValue", 5, 5)
def _replace_value(arguments: Arguments) -> Build:
    def of_row(index: int, row: Row) -> Value:
        return arguments.function(index)(row) if isinstance(arguments[index], Function) else plain(arguments[index])

    replacer, names = _tried(arguments, 3, UNKNOWN, of_row(1, _ANY_ROW), of_row(2, _ANY_ROW)), arguments.names(4)
    return lambda rows: rows.changed(
        {name: replacer(rows.value(name), of_row(1, rows.row), of_row(2, rows.row)) for name in names}
    )


# Rows
@table_function("Table.SelectRows", 2, 2)
def _select_rows(arguments: Arguments) -> Build:
    test = arguments.function(1)
    typed(test(_ANY_ROW), "logical")
    return lambda rows: rows.plan.extend(rows.stream, {}, f"WHERE {typed(test(rows.row), 'logical').sql}")


@table_function("Table.Distinct", 1, 2)
def _distinct(arguments: Arguments) -> Build:
    names = arguments.names(1) if arguments.has(1) else []
    return lambda rows: rows.kept(
        f"PARTITION BY {', '.join(rows.value(name).sql for name in names or dict(rows.fields))}", "= 1"
    )


@table_function("Table.Sort", 2, 2)
def _sort(arguments: Arguments, *, backwards: bool = False) -> Build:
    criteria = arguments.items(1)
    is_pair = isinstance(criteria[1], Value) and criteria[1].type == types.LONG
    each = [criteria] if is_pair else [criteria.items(index) for index in range(len(criteria.values))]
    keys = [(one.text(0), (one.choice(1, "Order", "Ascending") == "Descending") != backwards) for one in each]

    def build(rows: Rows) -> Stream:
        by = [f"{rows.value(name).sql} {'DESC NULLS LAST' if down else 'NULLS FIRST'}" for name, down in keys]
        order = rows.plan.id()
        numbers = {order: f"row_number() OVER (ORDER BY {', '.join([*by, rows.stream.order])})"}
        return rows.plan.extend(rows.stream, numbers)._replace(order=order, is_sorted=True)

    return build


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
    sort, count = _sort(arguments, backwards=arguments.name == "Table.MaxN"), _row_count(arguments, 2)
    return lambda rows: Rows(rows.scope, rows.step, sort(rows)).kept("", f"<= {count}")


# Groups
@table_function("Table.Group", 3, 4)
def _group(arguments: Arguments) -> Build:
    keys = arguments.names(1)
    summaries = [(each.text(0), _tried(each, 1, Group(_ANY_ROW, ""))) for each in arguments.lists(2)]
    if arguments.choice(3, "GroupKind", "Global") == "Local":
        arguments.refuse(3, "is not supported with GroupKind.Local.")
    return lambda rows: rows.grouped(keys, [(name, of(Group(rows.row, rows.stream.order))) for name, of in summaries])


@table_function("Table.Pivot", 4, 5)
def _pivot(arguments: Arguments) -> Build:
    headings, attribute, measure = arguments.names(1), arguments.text(2), arguments.text(3)
    summary = _tried(arguments, 4, Group(_ANY_ROW, "", UNKNOWN)) if arguments.has(4) else _only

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
