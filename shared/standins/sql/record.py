"""What a stand-in remembers of how it was built. One that release 0.2.0 built remembers nothing."""

import msgspec

from shared.databases.model import Table
from shared.duck import text
from shared.standins.sql.connection import Connection
from shared.standins.sql.errors import Unsupported
from shared.standins.sql.files import CATALOG

# The record is a sequence's comment, since a table would show in the user's own catalog queries.
_NAME = "headrace$build"


class Gap(msgspec.Struct, omit_defaults=True):
    """A part of a project that the stand-in lacks."""

    file: str  # relative to the folder of stand-ins
    line: int
    message: str
    # As lower-case `schema.name`: the objects that cannot be used, and the tables that may lack rows or constraints.
    objects: list[str] = []
    incomplete: list[str] = []


class Build(msgspec.Struct):
    digest: str = ""  # of all the SQL that it was built from
    objects: list[str] = []  # that its projects define, loaded or not
    gaps: list[Gap] = []

    @property
    def loaded(self) -> int:
        return len(set(self.objects).difference(*(gap.objects for gap in self.gaps)))


def key_of(name: Table) -> str:
    return f"{name.schema or 'dbo'}.{name.name}".lower()


def save(connection: Connection, build: Build) -> None:
    sequence, comment = f'{CATALOG}.main."{_NAME}"', text(msgspec.json.encode(build).decode())
    with connection.writing():
        connection.rows(f"CREATE SEQUENCE {sequence}; COMMENT ON SEQUENCE {sequence} IS {comment}")


def read(connection: Connection) -> Build | None:
    found = connection.definitions(f"SELECT comment FROM duckdb_sequences() WHERE sequence_name = '{_NAME}'")
    return msgspec.json.decode(found[0][0], type=Build) if found else None


def refuse_if_not_loaded(connection: Connection, name: Table) -> None:
    """For an object that is missing. If a project has it, that is the stand-in's failure and not the pipeline's."""
    for gap in (read(connection) or Build()).gaps:
        if key_of(name) in gap.objects:
            raise Unsupported(
                f"SQL that uses {name}, which was not loaded from {gap.file}:{gap.line}. {gap.message}".rstrip(".")
            )
