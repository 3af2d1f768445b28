"""The columns and rows of each INFORMATION_SCHEMA and sys view that a stand-in can fill."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from shared.databases.model import Table
from shared.standins.sql import routines
from shared.standins.sql.tsql import properties, system, tables
from shared.standins.sql.tsql.headings import Declaration, declarations
from shared.standins.sql.tsql.session import Frame
from shared.standins.sql.tsql.system import COLLATION, TYPE_IDS, constraints, id_of, number, objects
from shared.standins.sql.tsql.tables import Constraint, Layout, TableColumn
from shared.standins.sql.tsql.tokens import TokenReader, stored_tokens
from shared.standins.sql.tsql.types import NUMBERS, SqlType

Rows = Iterable[tuple[Any, ...]]
# The columns' names, and a function for the rows. Columns are text unless marked: # for int, ? for bit, @ for
# datetime, ~ for sql_variant. Those at the end may have one value for all rows, as in `?is_ms_shipped=0`, where $ is
# the database.
View = tuple[str, Callable[[Frame], Rows]]
Columns = Iterable[tuple[Layout, int, TableColumn]]
_KEYS = ("PRIMARY KEY", "UNIQUE", "FOREIGN KEY")
_OBJECT = "name #object_id #schema_id #parent_object_id type type_desc"
_SHIPPED = "?is_ms_shipped=0 ?is_published=0 #principal_id"
_DESCRIPTIONS = {"U": "USER_TABLE", "V": "VIEW", "P": "SQL_STORED_PROCEDURE", "PK": "PRIMARY_KEY_CONSTRAINT"}
_DESCRIPTIONS |= {"UQ": "UNIQUE_CONSTRAINT", "C": "CHECK_CONSTRAINT", "D": "DEFAULT_CONSTRAINT", "SN": "SYNONYM"}
_DESCRIPTIONS |= {"F": "FOREIGN_KEY_CONSTRAINT", "FN": "SQL_SCALAR_FUNCTION", "TF": "SQL_TABLE_VALUED_FUNCTION"}
_DESCRIPTIONS |= {"IF": "SQL_INLINE_TABLE_VALUED_FUNCTION", "TR": "SQL_TRIGGER", "SO": "SEQUENCE_OBJECT"}
_SIZES = "#system_type_id #user_type_id #max_length #precision #scale collation_name"
_USAGE = "CONSTRAINT_SCHEMA CONSTRAINT_NAME TABLE_SCHEMA TABLE_NAME"
_CATALOGS = "CONSTRAINT_CATALOG=$ TABLE_CATALOG=$"


def _object(each: system.Object) -> tuple[Any, ...]:
    return each.name, each.id, number(each.schema), each.parent, each.code.ljust(2), _DESCRIPTIONS.get(each.code)


def _objects(*codes: str) -> View:
    return f"{_OBJECT} {_SHIPPED}", lambda frame: (
        _object(each) for each in objects(frame) if each.code in codes or (not codes and each.code != "TT")
    )


def _constraints(kinds: tuple[str, ...], heading: str, more: Callable[[Layout, Constraint], tuple[Any, ...]]) -> View:
    def find(frame: Frame) -> Rows:
        for layout, each in constraints(frame, *kinds):
            own = system.Object(layout.schema, each.name, system.CONSTRAINT_CODES[each.kind], id_of(layout))
            yield *_object(own), *more(layout, each)

    return f"{_OBJECT} {heading} {_SHIPPED}", find


def _place(layout: Layout, column: str) -> int:
    return layout.columns.index(layout.column(column)) + 1


def _tables(frame: Frame) -> Rows:
    kinds = system.temporal_types(layouts := tables.every(frame.connection))
    for each in layouts:
        kind = kinds[id_of(each)]
        label = ("NON_TEMPORAL_TABLE", "HISTORY_TABLE", "SYSTEM_VERSIONED_TEMPORAL_TABLE")[kind]
        own = _object(system.Object(each.schema, each.name, "U"))
        yield *own, kind, label, each.history and id_of(each.history), each.external


def _sizes(name: str, kind: SqlType) -> tuple[Any, ...]:
    fraction = kind.scale + bool(kind.scale)
    clock = {"date": 10, "smalldatetime": 16, "time": 8, "datetime": 19, "datetime2": 19, "datetimeoffset": 26}
    precision = clock[kind.name] + fraction if kind.name in clock else {"real": 24, "float": 53}.get(kind.name, 0)
    precision = kind.digits if kind.family in NUMBERS[:3] else precision
    return (
        TYPE_IDS[name],
        TYPE_IDS[name],
        kind.bytes,
        precision,
        kind.scale,
        COLLATION if kind.family == "text" else None,
    )


def _types(frame: Frame) -> Rows:
    for each in system.types(frame):
        base, _, *sizes = (
            _sizes(each.base.origin or each.base.name, each.base) if each.base else (243, 0, -1, 0, 0, None)
        )
        own = each.schema != "sys"
        yield (
            each.name,
            number(each.schema),
            base if own or each.id > 255 else each.id,
            each.id,
            *sizes,
            own,
            not each.base,
        )


def _default(layout: Layout, column: TableColumn) -> Constraint | None:
    return next((each for each in layout.constraints if each.kind == "DEFAULT" and each.columns == [column.name]), None)


def _standard_columns(columns: Columns) -> Rows:
    for layout, place, column in columns:
        kind, default = column.type, _default(layout, column)
        length = (kind.size or -1) if kind.family in ("text", "binary") else None
        exact = kind.family in NUMBERS[1:3]
        precision = kind.digits if exact else {"real": 24, "float": 53}.get(kind.name)
        seconds = kind.scale if "date" in kind.name or "time" in kind.name else None
        yield (
            *(layout.schema, layout.name, column.name, place, default and default.source),
            *("YES" if column.nullable else "NO", system.type_name(column), length, length and kind.bytes),
            *(precision, kind.scale if exact else None, seconds, COLLATION if kind.family == "text" else None),
            ("UNICODE" if kind.name.startswith("n") else "iso_1") if kind.family == "text" else None,
        )


def _sys_columns(columns: Columns) -> Rows:
    for layout, place, column in columns:
        default, identity = _default(layout, column), column.identity or (None, None)
        yield (
            *(id_of(layout), column.name, place, *_sizes(system.type_name(column), column.type), column.nullable),
            *(bool(column.identity), bool(column.computed) and not column.is_generated, column.hidden),
            {tables.ROW_START: 1, tables.ROW_END: 2}.get(column.computed, 0),
            number(f"{layout.schema}.{default.name}") if default else 0,
            *(*identity, layout.last_identity, column.computed),
        )


def _numbered_indexes(frame: Frame) -> Iterator[tuple[Layout, int, Constraint]]:
    """A heap counts as the index 0, and a clustered index is 1."""
    for layout in tables.every(frame.connection):
        every = [each for each in layout.constraints if each.kind in ("PRIMARY KEY", "UNIQUE", "INDEX")]
        first = next((each for each in reversed(every) if each.clustered), None)
        yield layout, int(bool(first)), first or Constraint("INDEX", "")
        yield from ((layout, n, each) for n, each in enumerate((each for each in every if each is not first), 2))


def _indexes(frame: Frame) -> Rows:
    for layout, place, each in _numbered_indexes(frame):
        kind = min(place, 2)
        yield (
            *(id_of(layout), each.name or None, place, kind, ("HEAP", "CLUSTERED", "NONCLUSTERED")[kind]),
            *(each.kind != "INDEX", each.kind == "PRIMARY KEY", each.disabled, bool(each.source), each.source or None),
        )


def _partitions(frame: Frame) -> Rows:
    for layout, place, _ in _numbered_indexes(frame):
        count = frame.session.evaluate(f"count(*) FROM {layout.sql}")
        yield id_of(layout), place, number(f"{layout}.{place}"), count, count


def _foreign_key_columns(frame: Frame) -> Rows:
    for layout, each in constraints(frame, "FOREIGN KEY"):
        assert each.parent
        parent, own = frame.table(each.parent), number(f"{layout.schema}.{each.name}")
        for place, (mine, theirs) in enumerate(zip(each.columns, each.parent_columns, strict=False), 1):
            yield own, place, id_of(layout), _place(layout, mine), id_of(parent), _place(parent, theirs)


def _referential(frame: Frame) -> Rows:
    keys = {(str(layout), *each.columns): each.name for layout, each in constraints(frame, "PRIMARY KEY", "UNIQUE")}
    for layout, each in constraints(frame, "FOREIGN KEY"):
        key = keys.get((str(each.parent), *each.parent_columns))
        yield layout.schema, each.name, each.parent and each.parent.schema, key, each.on_delete or "NO ACTION"


def _properties(frame: Frame) -> Rows:
    layouts = {id_of(each): each for each in tables.every(frame.connection)}
    for each in properties.every(frame):
        owner, kind = number(f"{each.schema}.{each.object}"), each.part_kind.upper()
        names = [column.name.lower() for column in layouts[owner].columns] if owner in layouts else []
        if not each.object:
            yield *((3, "SCHEMA", number(each.schema)) if each.schema else (0, "DATABASE", 0)), 0, each.name, each.value
        elif kind in ("", "CONSTRAINT", "TRIGGER"):
            yield 1, "OBJECT_OR_COLUMN", number(f"{each.schema}.{each.part or each.object}"), 0, each.name, each.value
        elif kind == "COLUMN" and each.part.lower() in names:
            yield 1, "OBJECT_OR_COLUMN", owner, names.index(each.part.lower()) + 1, each.name, each.value


def _parameters(frame: Frame) -> Iterator[tuple[routines.Routine, int, Declaration, SqlType | None]]:
    for routine in routines.every(frame.connection, "kind IN ('PROCEDURE', 'FUNCTION')"):
        for place, each in enumerate(declarations(TokenReader(stored_tokens(routine.source))), 1):
            yield routine, place, each, None if isinstance(each.type, Table) else frame.resolved(each.type)


def _key_usage(frame: Frame) -> Rows:
    for layout, each in constraints(frame, *_KEYS):
        for place, name in enumerate(each.columns, 1):
            yield layout.schema, each.name, layout.schema, layout.name, name, place


def _routines(frame: Frame) -> Rows:
    sources = dict(system.definitions(frame))
    for each in routines.every(frame.connection, "kind IN ('PROCEDURE', 'FUNCTION')"):
        yield *each[:2], *each[:3], sources[id_of(Table(each.name, each.schema))][:4000]


_COLUMN = (
    f"#object_id name #column_id {_SIZES} ?is_nullable ?is_identity ?is_computed ?is_hidden #generated_always_type "
    "#default_object_id ~seed_value ~increment_value ~last_value definition ?is_sparse=0 ?is_filestream=0"
)
_PARTITIONS = "#object_id #index_id #partition_id #rows #row_count #partition_number=1", _partitions
COLUMN_VIEWS: dict[str, tuple[str, Callable[[Columns], Rows]]] = {
    "information_schema.columns": (
        "TABLE_SCHEMA TABLE_NAME COLUMN_NAME #ORDINAL_POSITION COLUMN_DEFAULT IS_NULLABLE DATA_TYPE "
        "#CHARACTER_MAXIMUM_LENGTH #CHARACTER_OCTET_LENGTH #NUMERIC_PRECISION #NUMERIC_SCALE #DATETIME_PRECISION "
        "COLLATION_NAME CHARACTER_SET_NAME TABLE_CATALOG=$ DOMAIN_NAME",
        _standard_columns,
    ),
    "sys.columns": (_COLUMN, _sys_columns),
    "sys.identity_columns": (_COLUMN, lambda columns: _sys_columns(each for each in columns if each[2].identity)),
    "sys.computed_columns": (
        _COLUMN,
        lambda columns: _sys_columns(each for each in columns if each[2].computed and not each[2].is_generated),
    ),
    "sys.syscolumns": ("#id name #colid", lambda columns: (row[:3] for row in _sys_columns(columns))),
}
VIEWS: dict[str, View] = {
    "information_schema.schemata": (
        "CATALOG_NAME SCHEMA_NAME SCHEMA_OWNER=dbo",
        lambda frame: ((frame.session.database, name) for name in tables.schemas(frame.connection)),
    ),
    "information_schema.tables": (
        "TABLE_CATALOG TABLE_SCHEMA TABLE_NAME TABLE_TYPE",
        lambda frame: (
            (frame.session.database, each.schema, each.name, "VIEW" if each.code == "V" else "BASE TABLE")
            for each in objects(frame)
            if each.code in ("U", "V")
        ),
    ),
    "information_schema.views": (
        "TABLE_CATALOG TABLE_SCHEMA TABLE_NAME VIEW_DEFINITION",
        lambda frame: (
            (frame.session.database, *each[:2], sources.get(each.id))
            for sources in [dict(system.definitions(frame))]
            for each in objects(frame)
            if each.code == "V"
        ),
    ),
    "information_schema.routines": (
        "ROUTINE_SCHEMA ROUTINE_NAME SPECIFIC_SCHEMA SPECIFIC_NAME ROUTINE_TYPE ROUTINE_DEFINITION ROUTINE_CATALOG=$",
        _routines,
    ),
    "information_schema.parameters": (
        "SPECIFIC_SCHEMA SPECIFIC_NAME #ORDINAL_POSITION PARAMETER_MODE PARAMETER_NAME DATA_TYPE "
        "#CHARACTER_MAXIMUM_LENGTH",
        lambda frame: (
            (
                *(*routine[:2], place, "INOUT" if each.output else "IN", each.name),
                kind.origin or kind.name if kind else "table type",
                (kind.size or -1) if kind and kind.family in ("text", "binary") else None,
            )
            for routine, place, each, kind in _parameters(frame)
        ),
    ),
    "information_schema.table_constraints": (
        f"{_USAGE} CONSTRAINT_TYPE {_CATALOGS}",
        lambda frame: (
            (layout.schema, each.name, layout.schema, layout.name, each.kind)
            for layout, each in constraints(frame, *_KEYS, "CHECK")
        ),
    ),
    "information_schema.key_column_usage": (f"{_USAGE} COLUMN_NAME #ORDINAL_POSITION {_CATALOGS}", _key_usage),
    "information_schema.constraint_column_usage": (
        f"{_USAGE} COLUMN_NAME {_CATALOGS}",
        lambda frame: (row[:-1] for row in _key_usage(frame)),
    ),
    "information_schema.referential_constraints": (
        "CONSTRAINT_SCHEMA CONSTRAINT_NAME UNIQUE_CONSTRAINT_SCHEMA UNIQUE_CONSTRAINT_NAME DELETE_RULE "
        "CONSTRAINT_CATALOG=$ UNIQUE_CONSTRAINT_CATALOG=$",
        _referential,
    ),
    "sys.schemas": (
        "name #schema_id #principal_id=1",
        lambda frame: ((name, number(name)) for name in tables.schemas(frame.connection)),
    ),
    "sys.databases": (
        f"name #database_id=5 #state=0 state_desc=ONLINE #compatibility_level=160 collation_name={COLLATION} "
        "?is_read_only=0 ?is_cdc_enabled=0",
        lambda frame: [(frame.session.database,)],
    ),
    "sys.objects": _objects(),
    "sys.sysobjects": (
        "name #id #uid #parent_obj type xtype",
        lambda frame: ((*row[:5], row[4]) for row in _objects()[1](frame)),
    ),
    "sys.tables": (
        f"{_OBJECT} #temporal_type temporal_type_desc #history_table_id ?is_external {_SHIPPED} "
        "?is_memory_optimized=0 ?is_tracked_by_cdc=0 ?is_replicated=0 ?is_filetable=0",
        _tables,
    ),
    "sys.external_tables": (_OBJECT, lambda frame: (row[:6] for row in _tables(frame) if row[-1])),
    "sys.views": _objects("V"),
    "sys.procedures": _objects("P"),
    "sys.sequences": _objects("SO"),
    "sys.synonyms": (
        "name #object_id #schema_id base_object_name",
        lambda frame: (
            (
                each.name,
                id_of(Table(each.name, each.schema)),
                number(each.schema),
                "[{1}].[{0}]".format(*Table.parse(each.source)),
            )
            for each in routines.every(frame.connection, "kind = 'SYNONYM'")
        ),
    ),
    "sys.triggers": (
        "name #object_id #parent_id ?is_disabled ?is_instead_of_trigger type=TR #parent_class=1 ?is_ms_shipped=0",
        lambda frame: (
            (each.name, number(f"{layout.schema}.{each.name}"), id_of(layout), each.disabled, each.instead)
            for layout in tables.every(frame.connection)
            for each in layout.triggers
        ),
    ),
    "sys.foreign_keys": _constraints(
        ("FOREIGN KEY",),
        "#referenced_object_id ?is_disabled delete_referential_action_desc",
        lambda _, each: (
            each.parent and id_of(each.parent),
            each.disabled,
            (each.on_delete or "NO ACTION").replace(" ", "_"),
        ),
    ),
    "sys.foreign_key_columns": (
        "#constraint_object_id #constraint_column_id #parent_object_id #parent_column_id #referenced_object_id "
        "#referenced_column_id",
        _foreign_key_columns,
    ),
    "sys.key_constraints": _constraints(("PRIMARY KEY", "UNIQUE"), "", lambda layout, each: ()),
    "sys.check_constraints": _constraints(
        ("CHECK",), "definition ?is_disabled", lambda _, each: (f"({each.source})", each.disabled)
    ),
    "sys.default_constraints": _constraints(
        ("DEFAULT",),
        "#parent_column_id definition",
        lambda layout, each: (_place(layout, each.columns[0]), each.source),
    ),
    "sys.indexes": (
        "#object_id name #index_id #type type_desc ?is_unique ?is_primary_key ?is_disabled ?has_filter "
        "filter_definition ?is_hypothetical=0",
        _indexes,
    ),
    "sys.index_columns": (
        "#object_id #index_id #index_column_id #key_ordinal #column_id ?is_included_column=0",
        lambda frame: (
            (id_of(layout), index, place, place, _place(layout, name))
            for layout, index, each in _numbered_indexes(frame)
            for place, name in enumerate(each.columns, 1)
        ),
    ),
    "sys.partitions": _PARTITIONS,
    "sys.dm_db_partition_stats": _PARTITIONS,
    "sys.types": (f"name #schema_id {_SIZES} ?is_user_defined ?is_table_type", _types),
    "sys.table_types": (
        f"name #schema_id {_SIZES} ?is_user_defined ?is_table_type",
        lambda frame: (row for row in _types(frame) if row[-1]),
    ),
    "sys.parameters": (
        f"#object_id name #parameter_id ?is_output {_SIZES}",
        lambda frame: (
            (
                *(id_of(Table(routine.name, routine.schema)), each.name, place, each.output),
                *(_sizes(kind.origin or kind.name, kind) if kind else (243, None, -1, 0, 0, None)),
            )
            for routine, place, each, kind in _parameters(frame)
        ),
    ),
    "sys.dm_exec_sessions": (
        "@login_time #session_id=51 login_name=dbo original_login_name=dbo host_name=localhost program_name=Headrace "
        "status=running #database_id=5 ?is_user_process=1",
        lambda frame: [(f"{frame.session.opened:%Y-%m-%d %H:%M:%S.%f}"[:-3],)],
    ),
    "sys.sql_modules": ("#object_id definition", system.definitions),
    "sys.extended_properties": ("#class class_desc #major_id #minor_id name ~value", _properties),
    # Statements that make these are passed over, so scripts that look for one first find none.
    "sys.database_principals": (
        "name #principal_id type type_desc ?is_fixed_role=0 default_schema_name=dbo sid",
        lambda frame: [("dbo", 1, "S", "SQL_USER")],
    ),
    **{
        f"sys.{name}": (heading, lambda frame: ())
        for names, heading in {
            "sysusers server_principals sql_logins syslogins": "name #principal_id #uid type type_desc sid",
            "database_role_members": "#role_principal_id #member_principal_id",
            "database_permissions": "#class class_desc #major_id #minor_id #grantee_principal_id type "
            "permission_name state state_desc",
            "symmetric_keys": "name #symmetric_key_id",
            "certificates database_scoped_credentials external_data_sources external_file_formats": "name",
            "partition_functions partition_schemes fulltext_catalogs": "name",
            "stats": "name #object_id #stats_id ?user_created",
        }.items()
        for name in names.split()
    },
}
