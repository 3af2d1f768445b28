"""M's table functions that choose, name and compute columns."""

from shared.dataflows import types
from shared.dataflows.plan import Stream
from shared.dataflows.power_query import conversions
from shared.dataflows.power_query.arguments import (
    UNKNOWN,
    Arguments,
    Function,
    Row,
    TypeName,
    cast,
    constant,
    plain,
    typed,
)
from shared.dataflows.power_query.parser import MError
from shared.dataflows.power_query.tables import ANY_ROW, Build, Rows, table_function, tried
from shared.dataflows.values import Value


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
    rename = tried(arguments, 1, UNKNOWN)

    def build(rows: Rows) -> Stream:
        texts = [typed(rename(constant(name)), "text").sql for name, _ in rows.fields]
        ((names,),) = rows.scope.context.engine.rows(f"SELECT [{', '.join(texts)}]")
        if None in names:
            raise MError("A column's new name is null.")
        return rows.project([(name, value) for name, (_, value) in zip(names, rows.fields, strict=True)])

    return build


@table_function("Table.AddColumn", 3, 4)
def _add_column(arguments: Arguments) -> Build:
    name, compute = arguments.text(1), tried(arguments, 2, ANY_ROW)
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
    changes = {each.text(0): tried(each, 1, UNKNOWN) for each in arguments.lists(1)}
    if len(changes) < len(arguments.lists(1)):
        arguments.refuse(1, "names a column twice.")
    default = tried(arguments, 2, UNKNOWN) if arguments.has(2) else None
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

    replacer, names = tried(arguments, 3, UNKNOWN, of_row(1, ANY_ROW), of_row(2, ANY_ROW)), arguments.names(4)
    return lambda rows: rows.changed(
        {name: replacer(rows.value(name), of_row(1, rows.row), of_row(2, rows.row)) for name in names}
    )
