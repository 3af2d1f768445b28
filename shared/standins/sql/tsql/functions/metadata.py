"""Functions that describe the database and the session."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

from shared.duck import text
from shared.standins.sql.errors import Unsupported
from shared.standins.sql.tsql import system, tables
from shared.standins.sql.tsql.conversions import constant, convert, typed
from shared.standins.sql.tsql.operators import as_text
from shared.standins.sql.tsql.scope import Scope
from shared.standins.sql.tsql.session import Frame
from shared.standins.sql.tsql.tables import TableColumn
from shared.standins.sql.tsql.types import BIGINT, INT, NVARCHAR, VARIANT, SqlType, Value

T = TypeVar("T")
_NAME, _IDENTITY = NVARCHAR.sized(128), SqlType("decimal", 38)
# The stand-in answers as Azure SQL Database does.
_SERVER = {"Edition": "SQL Azure", "EngineEdition": 5, "ProductVersion": "12.0.2000.8", "ProductMajorVersion": 12}
_SERVER |= {"ProductLevel": "RTM", "ServerName": "localhost", "Collation": system.COLLATION}
_SERVER |= {"IsXTPSupported": 0, "IsFullTextInstalled": 0}
_SERVER |= dict.fromkeys(("MachineName", "InstanceName", "ComputerNamePhysicalNetBIOS", "IsHadrEnabled", "IsClustered"))
_DATABASE: dict[str, object] = {"Collation": system.COLLATION, "Status": "ONLINE", "Recovery": "FULL"}
_DATABASE |= {"Updateability": "READ_WRITE"}
_DATABASE |= {"UserAccess": "MULTI_USER", "Edition": "GeneralPurpose", "ServiceObjective": "GP_Gen5_2"}
_DATABASE |= {"IsAutoClose": 0, "IsAutoShrink": 0, "IsAutoCreateStatistics": 1, "IsAutoUpdateStatistics": 1}
# ANSI_PADDING, ANSI_NULLS, ARITHABORT, QUOTED_IDENTIFIER, ANSI_NULL_DFLT_ON and CONCAT_NULL_YIELDS_NULL.
_ANSI_OPTIONS = 16 + 32 + 64 + 256 + 1024 + 4096


def state(name: str, scope: Scope) -> Value:
    """A value such as @@ROWCOUNT or ERROR_MESSAGE()."""
    frame, name = scope.frame, name.upper()
    session, connection, error = frame.session, frame.connection, frame.session.caught
    options = session.options
    if name == "CONTEXT_INFO":
        return convert(session.context.get("", constant(None)), SqlType("binary", 128))
    known: dict[str, tuple[Any, SqlType]] = {
        "@@ROWCOUNT": (session.row_count, INT),
        "@@TRANCOUNT": (connection.depth, INT),
        "@@FETCH_STATUS": (session.fetch_status, INT),
        "@@ERROR": ((session.pending and session.pending.number) or 0, INT),
        "@@IDENTITY": (session.identity, _IDENTITY),
        "@@PROCID": (frame.procedure and system.number(str(frame.procedure)), INT),
        "@@DATEFIRST": (options.first_day, INT),
        "@@OPTIONS": (_ANSI_OPTIONS + 8 * options.warns + 512 * (not options.counting) + 16384 * options.aborts, INT),
        "@@MAX_PRECISION": (38, SqlType("tinyint")),
        "ORIGINAL_DB_NAME": (session.database, _NAME),
        "@@SPID": (51, SqlType("smallint")),
        "@@NESTLEVEL": (frame.depth, INT),
        "@@LANGUAGE": (options.language, _NAME),
        "@@VERSION": (f"Microsoft SQL Azure (RTM) - {_SERVER['ProductVersion']}, as Headrace stands in for it", _NAME),
        "ROWCOUNT_BIG": (session.row_count, BIGINT),
        "HOST_NAME": ("localhost", _NAME),
        "APP_NAME": ("Headrace", _NAME),
        "CURRENT_TIMEZONE": ("(UTC) Coordinated Universal Time", _NAME),
        **dict.fromkeys(("USER_ID", "SUSER_ID"), (1, INT)),
        "@@SERVERNAME": ("localhost", _NAME),
        "SCOPE_IDENTITY": (frame.identity, _IDENTITY),
        "XACT_STATE": (-1 if connection.doomed else min(connection.depth, 1), INT),
        "ERROR_MESSAGE": (error and str(error), NVARCHAR.sized(4000)),
        # Failures that DuckDB found have no number of SQL Server's.
        "ERROR_NUMBER": (error and (error.number or 50000), INT),
        "ERROR_SEVERITY": (error and error.severity, INT),
        "ERROR_STATE": (error and error.state, INT),
        "ERROR_LINE": (error and error.line, INT),
        "ERROR_PROCEDURE": (error and error.procedure, _NAME),
        **dict.fromkeys(("USER_NAME", "ORIGINAL_LOGIN"), ("dbo", _NAME)),
    }
    if name not in known:
        raise Unsupported(f"the function {name}")
    return typed(constant(known[name][0]).sql, known[name][1])


def _look_up(sql: str, known: Mapping[Any, Any], kind: SqlType) -> Value:
    entries = ", ".join(
        f"{text(str(name).lower())}: {text(str(found))}" for name, found in known.items() if found is not None
    )
    return typed(f"MAP {{{entries}}}[lower(CAST({sql} AS VARCHAR))]" if entries else "NULL", kind)


def _with_schema(name: Value) -> str:
    bare = rf"""regexp_replace(trim({as_text(name).sql}), '[\[\]"]', '', 'g')"""
    return rf"regexp_replace(regexp_replace({bare}, '^[^.]*\.([^.]*\.)', '\1'), '^\.?([^.]*)$', 'dbo.\1')"


def _object_id(frame: Frame, name: Value, code: Value | None = None) -> Value:
    plain = re.fullmatch(r"(?a)(?:[\w.\[\]]+\.)?\[?(\w+)\]?", name.literal if isinstance(name.literal, str) else "")
    objects = [each for each in system.objects(frame, plain[1] if plain else "") if each.code != "TT"]
    objects += [system.Object("dbo", layout.name, "U") for layout in tables.every(frame.connection, temporary=True)]
    wanted = str(frame.session.evaluate(as_text(code).sql)).strip().upper() if code else ""
    known = {f"{each.schema}.{each.name}".lower(): each.id for each in objects if not code or each.code == wanted}
    return _look_up(_with_schema(name), known, INT)


def _type_id(frame: Frame, name: Value) -> Value:
    known = {f"{each.schema.replace('sys', 'dbo')}.{each.name}": each.id for each in system.types(frame)}
    return _look_up(_with_schema(name), known, INT)


def _of_column(
    frame: Frame, table: str, column: Value, find: Callable[[int, TableColumn], Any], kind: SqlType
) -> Value:
    """`table` is SQL for an object's id."""
    every = system.columns(frame, temporary=True)
    known = {f"{system.id_of(layout)}.{each.name}".lower(): find(place, each) for layout, place, each in every}
    return _look_up(f"{table} || '.' || {as_text(column).sql}", known, kind)


def _property(name: str, known: Mapping[str, T], wanted: Value) -> T:
    for label, found in known.items():
        if label.lower() == str(wanted.literal).lower():
            return found
    raise Unsupported(f"{name} with {wanted.sql.removesuffix('::VARCHAR')}")


def _column_property(frame: Frame, table: Value, column: Value, wanted: Value) -> Value:
    known: dict[str, Callable[[int, TableColumn], Any]] = {
        "ColumnId": lambda place, each: place,
        "AllowsNull": lambda place, each: int(each.nullable),
        "IsIdentity": lambda place, each: int(bool(each.identity)),
        "IsComputed": lambda place, each: int(bool(each.computed) and not each.is_generated),
        "IsHidden": lambda place, each: int(each.hidden),
    }
    return _of_column(frame, table.sql, column, _property("COLUMNPROPERTY", known, wanted), INT)


def _object_property(frame: Frame, id: Value, wanted: Value) -> Value:
    kinds = {"IsTable": "U", "IsUserTable": "U", "IsView": "V", "IsProcedure": "P", "IsTrigger": "TR"}
    kinds |= {"IsPrimaryKey": "PK", "IsForeignKey": "F", "IsUniqueCnst": "UQ", "IsScalarFunction": "FN"}
    kinds |= {"IsInlineFunction": "IF", "IsTableFunction": "TF", "IsMSShipped": ""}
    objects, layouts = list(system.objects(frame)), tables.every(frame.connection)
    known = {label: {each.id: int(each.code == code) for each in objects} for label, code in kinds.items()}
    known["TableHasIdentity"] = {system.id_of(each): int(bool(each.identity)) for each in layouts}
    known["TableHasPrimaryKey"] = {system.id_of(each): int(bool(each.primary_key)) for each in layouts}
    known["TableTemporalType"] = system.temporal_types(layouts)
    return _look_up(id.sql, _property("OBJECTPROPERTY", known, wanted), INT)


def _identity(part: int, frame: Frame, table: Value) -> Value:
    """Of the seed, the step and the current value."""
    known = {}
    for layout in tables.every(frame.connection):
        if (column := layout.identity) and column.identity:
            current = (layout.last_identity, layout.first_identity, column.identity[0])
            known[str(layout)] = (*column.identity, next(each for each in current if each is not None))[part]
    return _look_up(_with_schema(table), known, _IDENTITY)


def _cursor_status(frame: Frame, kind: Value, name: Value) -> Value:
    known = {label: -1 if rows is None else 1 for label, (_, rows) in frame.cursors.items()}
    return Value(f"coalesce({_look_up(name.sql, known, INT).sql}, -3)", INT)


def _session_context(frame: Frame, name: Value) -> Value:
    return frame.session.context.get(f"={frame.session.evaluate(as_text(name).sql)}", typed("NULL", VARIANT))


def _schema(frame: Frame, value: Value | None, by_name: bool) -> Value:
    ids = {name: system.number(name) for name in tables.schemas(frame.connection)}
    if by_name:
        return _look_up(value.sql if value else "'dbo'", ids, INT)
    return _look_up(value.sql if value else "1", {number: name for name, number in ids.items()}, _NAME)


FUNCTIONS: dict[str, Callable[..., Value]] = {
    "OBJECT_ID": _object_id,
    "TYPE_ID": _type_id,
    "TYPE_NAME": lambda frame, id: _look_up(id.sql, {each.id: each.name for each in system.types(frame)}, _NAME),
    "COL_LENGTH": lambda frame, table, column: _of_column(
        frame, _object_id(frame, table).sql, column, lambda place, each: each.type.bytes, INT
    ),
    "COL_NAME": lambda frame, table, column: _look_up(
        f"{table.sql} || '.' || {column.sql}",
        {f"{system.id_of(layout)}.{place}": each.name for layout, place, each in system.columns(frame)},
        _NAME,
    ),
    "COLUMNPROPERTY": _column_property,
    **dict.fromkeys(("OBJECTPROPERTY", "OBJECTPROPERTYEX"), _object_property),
    "OBJECT_DEFINITION": lambda frame, id: _look_up(id.sql, dict(system.definitions(frame)), NVARCHAR),
    **{name: partial(_identity, part) for part, name in enumerate(("IDENT_SEED", "IDENT_INCR", "IDENT_CURRENT"))},
    "SERVERPROPERTY": lambda frame, name: convert(constant(_property("SERVERPROPERTY", _SERVER, name)), VARIANT),
    **dict.fromkeys(
        ("DATABASEPROPERTY", "DATABASEPROPERTYEX"),
        lambda frame, database, name: convert(constant(_property("DATABASEPROPERTYEX", _DATABASE, name)), VARIANT),
    ),
    # The login is the database's owner, who may do anything in it and has no role in the server.
    **dict.fromkeys(
        ("USER_NAME", "SUSER_NAME"), lambda frame, id=None: _look_up(id.sql if id else "1", {1: "dbo"}, _NAME)
    ),
    "SUSER_SID": lambda frame: constant(b"\x01"),
    "SUSER_SNAME": lambda frame, sid=None: _look_up(f"hex({sid.sql})" if sid else "'01'", {"01": "dbo"}, _NAME),
    "IS_SRVROLEMEMBER": lambda frame, role, login=None: typed(f"lower({role.sql}) = 'public'", INT),
    "DB_ID": lambda frame, name=None: typed("5", INT),  # each name means this one database
    "DB_NAME": lambda frame, id=None: convert(constant(frame.session.database), _NAME),
    **dict.fromkeys(
        ("IS_MEMBER", "IS_ROLEMEMBER"), lambda frame, role, user=None: _look_up(role.sql, {"db_owner": 1}, INT)
    ),
    "DATABASE_PRINCIPAL_ID": lambda frame, name=None: _look_up(name.sql if name else "'dbo'", {"dbo": 1}, INT),
    "CURSOR_STATUS": _cursor_status,
    "SESSION_CONTEXT": _session_context,
    "TRIGGER_NESTLEVEL": lambda frame, id=None: typed(
        f"len(list_filter({[system.number(each) for each in frame.session.triggers]}::INTEGER[], "
        f"lambda n: {f'n = {id.sql}' if id else 'true'}))",
        INT,
    ),
    "OBJECT_NAME": lambda frame, id, database=None: _look_up(
        id.sql, {each.id: each.name for each in system.objects(frame)}, _NAME
    ),
    "OBJECT_SCHEMA_NAME": lambda frame, id, database=None: _look_up(
        id.sql, {each.id: each.schema for each in system.objects(frame)}, _NAME
    ),
    "SCHEMA_ID": lambda frame, name=None: _schema(frame, name, by_name=True),
    "SCHEMA_NAME": lambda frame, id=None: _schema(frame, id, by_name=False),
}
