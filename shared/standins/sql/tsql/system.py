"""The database's objects, columns and types, as system views and functions tell of them."""

import re
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from shared.databases.model import DatabaseError, Table
from shared.standins.sql import routines
from shared.standins.sql.errors import Interrupted
from shared.standins.sql.tsql import duckdb_views, tables
from shared.standins.sql.tsql.session import Frame
from shared.standins.sql.tsql.tables import Constraint, Layout, TableColumn
from shared.standins.sql.tsql.types import SqlType, declared

COLLATION = "SQL_Latin1_General_CP1_CI_AS"
_CODES = {"VIEW": "V", "PROCEDURE": "P", "FUNCTION": "FN", "TYPE": "TT", "SYNONYM": "SN", "SEQUENCE": "SO"}
CONSTRAINT_CODES = {"PRIMARY KEY": "PK", "UNIQUE": "UQ", "CHECK": "C", "DEFAULT": "D", "FOREIGN KEY": "F"}
_TYPE_IDS = (
    "image 34 text 35 uniqueidentifier 36 date 40 time 41 datetime2 42 datetimeoffset 43 tinyint 48 smallint 52 int 56 "
    "smalldatetime 58 real 59 money 60 datetime 61 float 62 sql_variant 98 ntext 99 bit 104 decimal 106 numeric 108 "
    "smallmoney 122 bigint 127 hierarchyid 128 geometry 129 geography 130 varbinary 165 varchar 167 binary 173 "
    "char 175 timestamp 189 nvarchar 231 nchar 239 xml 241 sysname 256"
)
TYPE_IDS = {name: int(digits) for name, digits in re.findall(r"(\w+) (\d+)", _TYPE_IDS)}


class Object(NamedTuple):
    schema: str
    name: str
    code: str
    parent: int = 0

    @property
    def id(self) -> int:
        return number(f"{self.schema}.{self.name}")


class Type(NamedTuple):
    schema: str
    name: str
    id: int
    base: SqlType | None  # None for a table type


def number(name: str) -> int:
    """The id of a schema, or of an object named with its schema."""
    return {"dbo": 1, "sys": 4}.get(name.lower()) or zlib.crc32(name.lower().encode()) >> 1


def id_of(table: Layout | Table) -> int:
    return number(f"{table.schema or 'dbo'}.{table.name}")


def objects(frame: Frame, only: str = "") -> Iterator[Object]:
    """`only` keeps to those of that name, in any schema. While describing, they are of no use."""
    found = () if frame.session.describing else _objects(frame, only)
    return (each for each in found if only.lower() in ("", each.name.lower()))


def _objects(frame: Frame, only: str) -> Iterator[Object]:
    for layout in tables.mentioning(frame.connection, only):
        yield Object(layout.schema, layout.name, "U")
        yield from (Object(layout.schema, each.name, "TR", id_of(layout)) for each in layout.triggers)
        for each in layout.constraints:
            if each.kind in CONSTRAINT_CODES:
                yield Object(layout.schema, each.name, CONSTRAINT_CODES[each.kind], id_of(layout))
    for routine in routines.every(frame.connection, f"kind IN {tuple(_CODES)}"):
        returns = routine.kind == "FUNCTION" and re.search(r"(?i)\bRETURNS\s+(@|TABLE\b)", routine.source)
        yield Object(
            routine.schema, routine.name, ("TF" if returns[1] == "@" else "IF") if returns else _CODES[routine.kind]
        )
    yield from (Object(name.schema, name.name, "V") for name in duckdb_views.every(frame.connection))


def columns(
    frame: Frame, mentioned: str = "", temporary: bool = False, only: str = ""
) -> Iterator[tuple[Layout, int, TableColumn]]:
    """A view that cannot be translated is left out, unless the text `mentioned` has its name.

    `only` keeps to the tables and views of that name, in any schema.
    """
    from shared.standins.sql.tsql import inlining  # which needs this module's names as it loads

    session, layouts = frame.session, tables.every(frame.connection, name=only)
    layouts += tables.every(frame.connection, temporary=True) if temporary else []
    # While describing, rows are of no use, and a view of sys.columns would need itself.
    for each in [] if session.describing else _views(frame, only):
        try:
            with session.only_describing():
                relation = inlining.find_view(frame, each)
        except DatabaseError as error:
            is_wanted = re.search(rf"(?i)\b{re.escape(each.name)}\b", mentioned)
            if is_wanted or isinstance(error, Interrupted) or frame.connection.doomed:
                raise
            continue
        assert relation
        kinds = [kind.storable for kind in relation.types]
        layouts.append(Layout(each.schema, each.name, list(map(TableColumn, relation.names, kinds))))
    return ((layout, place, column) for layout in layouts for place, column in enumerate(layout.columns, 1))


def _views(frame: Frame, only: str) -> list[Table]:
    names = [Table(each.name, each.schema) for each in routines.every(frame.connection, "kind = 'VIEW'")]
    return [each for each in (*names, *duckdb_views.every(frame.connection)) if only.lower() in ("", each.name.lower())]


def constraints(frame: Frame, *kinds: str) -> Iterator[tuple[Layout, Constraint]]:
    layouts = tables.every(frame.connection)
    return ((layout, each) for layout in layouts for each in layout.constraints if each.kind in kinds)


def types(frame: Frame) -> Iterator[Type]:
    yield from (Type("sys", name, id, declared(name, length=8000)) for name, id in TYPE_IDS.items())
    for each in routines.every(frame.connection, "kind IN ('TYPE', 'ALIAS')"):
        name = Table(each.name, each.schema)
        base = frame.resolved(SqlType("null", alias=str(name))) if each.kind == "ALIAS" else None
        yield Type(each.schema, each.name, id_of(name), base)


def type_name(column: TableColumn) -> str:
    return "timestamp" if column.computed == tables.ROWVERSION else column.type.origin or column.type.name


def definitions(frame: Frame) -> Iterator[tuple[int, str]]:
    """Each routine's id and its text, which has lost its comments."""
    for each in routines.every(frame.connection, "kind IN ('PROCEDURE', 'FUNCTION', 'VIEW', 'TRIGGER')"):
        yield id_of(Table(each.name, each.schema)), f"CREATE {each.kind} [{each.schema}].[{each.name}] {each.source}"


def temporal_types(layouts: list[Layout]) -> dict[int, int]:
    """By each table's id."""
    histories = {each.history for each in layouts}
    return {id_of(each): 2 if each.history else int(Table(each.name, each.schema) in histories) for each in layouts}
