"""Tables as T-SQL declared them. What DuckDB cannot express is kept as JSON in each table's comment."""

import re

import msgspec

from shared.databases.model import DatabaseError, Table
from shared.duck import quote, text
from shared.errors import did_you_mean
from shared.standins.sql.connection import Connection
from shared.standins.sql.files import CATALOG
from shared.standins.sql.tsql.types import BIT, DATETIME2, GUID, NVARCHAR, VARBINARY, SqlType, declared

# In place of a computed column's expression.
ROWVERSION, ROW_START, ROW_END = GENERATED = "ROWVERSION", "ROW START", "ROW END"
_COMMENT_PREFIX = "headrace:"
_DUCKDB_TYPES = {
    "VARCHAR": NVARCHAR,
    "BOOLEAN": BIT,
    "BLOB": VARBINARY,
    "UUID": GUID,
    "TIMESTAMP": DATETIME2,
    "FLOAT": SqlType("real"),
    "TINYINT": SqlType("smallint"),
    "HUGEINT": SqlType("decimal", 38),
    "TIMESTAMP WITH TIME ZONE": DATETIME2,
}


class TableColumn(msgspec.Struct, omit_defaults=True):
    name: str
    type: SqlType
    nullable: bool = True
    identity: tuple[int, int] | None = None  # seed and step
    computed: str = ""
    hidden: bool = False  # from SELECT *

    @property
    def is_generated(self) -> bool:
        return self.computed in GENERATED

    @property
    def sql(self) -> str:
        """A column must not hide the `rowid` by which rows are changed."""
        return quote(self.name + "$" * (self.name.lower() == "rowid"))


class Constraint(msgspec.Struct, omit_defaults=True):
    kind: str  # PRIMARY KEY, UNIQUE, INDEX, CHECK, DEFAULT or FOREIGN KEY
    name: str
    columns: list[str] = []
    source: str = ""  # the condition or default, in T-SQL
    parent: Table | None = None
    parent_columns: list[str] = []
    cascades: bool = False  # it has an action other than NO ACTION
    on_delete: str = ""  # CASCADE, SET NULL or SET DEFAULT
    disabled: bool = False
    clustered: bool = False
    ignores_duplicates: bool = False  # IGNORE_DUP_KEY


class Trigger(msgspec.Struct, omit_defaults=True):
    """Its text is kept with the routines, in the table's schema."""

    name: str
    actions: list[str]
    instead: bool = False
    disabled: bool = False


class Layout(msgspec.Struct, omit_defaults=True):
    schema: str  # empty for a temporary table
    name: str
    columns: list[TableColumn]
    constraints: list[Constraint] = []
    last_identity: int | None = None
    last_version: int = 0
    reseeded: bool = False  # so a generated identity may be taken already
    first_identity: int | None = None  # in place of the seed
    triggers: list[Trigger] = []
    history: Table | None = None  # while it is system-versioned
    external: bool = False

    @property
    def sql(self) -> str:
        return f"{CATALOG}.{quote(self.schema)}.{quote(self.name)}" if self.schema else f"temp.main.{quote(self.name)}"

    @property
    def identity(self) -> TableColumn | None:
        return next((column for column in self.columns if column.identity), None)

    @property
    def primary_key(self) -> list[str]:
        return next((each.columns for each in self.constraints if each.kind == "PRIMARY KEY"), [])

    @property
    def enforced(self) -> list[Constraint]:
        return [each for each in self.constraints if not each.disabled]

    def column(self, name: str) -> TableColumn:
        known = {column.name.lower(): column for column in self.columns}
        if name.lower() not in known:
            raise DatabaseError(f"Invalid column name '{name}' in '{self}'.{did_you_mean(name, known)}")
        return known[name.lower()]

    def __str__(self) -> str:
        return str(Table(self.name, self.schema))


def qualified(name: Table) -> Table:
    """Adds the default schema, and drops the database's name, since a linked service is one database."""
    return Table(name.name, "" if name.name.startswith(("#", "@")) else name.schema or "dbo")


def find(connection: Connection, name: Table) -> Layout | None:
    name = qualified(name)
    found = _comments(connection, temporary=not name.schema).get(_key(name))
    return found and _layout(connection, *found)


def every(connection: Connection, having: str = "", temporary: bool = False, name: str = "") -> list[Layout]:
    """`having` is text that a table's JSON must hold, and `name` the name that it must have, in any schema."""
    found = (each for (_, own), each in _comments(connection, temporary).items() if name.lower() in ("", own))
    return [_layout(connection, *each) for each in found if having in each[2]]


def mentioning(connection: Connection, word: str) -> list[Layout]:
    """The tables whose name or JSON holds the word, in any case."""
    word = word.lower()
    found = (each for (_, own), each in _comments(connection, False).items() if word in own or word in each[2].lower())
    return [_layout(connection, *each) for each in found]


def names(connection: Connection) -> list[Table]:
    return [Table(name, schema) for schema, name, _ in _comments(connection, temporary=False).values()]


def schemas(connection: Connection) -> list[str]:
    condition = "database_name = 'stand-in' AND schema_name NOT IN ('main', 'headrace$')"
    return [name for (name,) in connection.definitions(f"SELECT schema_name FROM duckdb_schemas() WHERE {condition}")]


def save(connection: Connection, layout: Layout, *creation: str) -> None:
    """Call it inside `writing`. `creation` is the statements that make the table, if it is new or made anew."""
    comment, is_temporary = _COMMENT_PREFIX + msgspec.json.encode(layout).decode(), not layout.schema
    before = {"tables": _comments(connection, is_temporary), **connection.known(is_temporary)}
    for sql in (*creation, f"COMMENT ON TABLE {layout.sql} IS {text(comment)}"):
        connection.rows(sql)
    before["tables"][_key(layout)] = layout.schema, layout.name, comment
    if creation:
        before.pop("views", None)
    connection.known(is_temporary).update(before)  # nothing else has changed


def drop(connection: Connection, layout: Layout) -> None:
    """Call it inside `writing`."""
    is_temporary = not layout.schema
    before = {"tables": _comments(connection, is_temporary), **connection.known(is_temporary)}
    connection.rows(f"DROP TABLE {layout.sql}")
    del before["tables"][_key(layout)]
    before.pop("views", None)
    connection.known(is_temporary).update(before)


def _key(name: Table | Layout) -> tuple[str, str]:
    return (name.schema or "main").lower(), name.name.lower()


def _comments(connection: Connection, temporary: bool) -> dict[tuple[str, str], tuple[str, str, str]]:
    """Each table's schema, name and comment."""
    known = connection.known(temporary)
    if "tables" not in known:
        place = "'temp' AND table_name NOT LIKE '$%'" if temporary else "'stand-in' AND schema_name <> 'headrace$'"
        found = connection.rows(
            f"SELECT schema_name, table_name, coalesce(comment, '') FROM duckdb_tables() WHERE database_name = {place}"
        )
        known["tables"] = {_key(Table(row[1], row[0])): row for row in found}
    return known["tables"]  # type: ignore[no-any-return]


def _layout(connection: Connection, schema: str, name: str, comment: str) -> Layout:
    if comment.startswith(_COMMENT_PREFIX):
        return msgspec.json.decode(comment.removeprefix(_COMMENT_PREFIX), type=Layout)
    return _external_layout(connection, schema, name)


def from_duckdb(kind: str) -> SqlType:
    base, *numbers = re.split(r"[(,]", kind.rstrip(")"))
    return _DUCKDB_TYPES.get(kind) or declared(base, numbers)


def _external_layout(connection: Connection, schema: str, name: str) -> Layout:
    """The layout of a table that another program made, and which so has no JSON comment."""
    where = f"database_name = 'stand-in' AND schema_name = {text(schema)} AND table_name = {text(name)}"
    columns = []
    for column, kind, nullable in connection.rows(
        f"SELECT column_name, data_type, is_nullable FROM duckdb_columns() WHERE {where} ORDER BY column_index"
    ):
        columns.append(TableColumn(column, from_duckdb(kind), nullable))
    keys = connection.rows(
        f"SELECT constraint_column_names FROM duckdb_constraints() WHERE {where} AND constraint_type = 'PRIMARY KEY'"
    )
    return Layout(schema, name, columns, [Constraint("PRIMARY KEY", f"PK_{name}", names) for (names,) in keys])
