"""Counts a source's values that do not fit their column's declared type, in the same pass that converts them.

Each watched column has a DuckDB sequence, which only such a value advances. The first one is kept in DuckDB's log.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from shared.dataflows import casts, types
from shared.dataflows.types import Type
from shared.dataflows.values import Value

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

LOG_SETTINGS = "SET logging_level = 'error'; SET logging_sink = 'memory'; SET enable_logging = true"
_LONGEST_EXAMPLE = 100


class Watched(NamedTuple):
    source: str
    column: str
    type: Type
    place: str = "source"  # or a step of Power Query


def as_text(kind: Type) -> Type:
    """The same structure, with text for each plain value."""
    return kind._replace(parts=tuple(map(as_text, kind.parts))) if kind.kind in types.NESTED else types.STRING


def lost_text(given: Value, converted: Value) -> str | None:
    """SQL for the text of a value that the conversion made null, if any. None if it cannot lose one."""
    kinds = {given.type.kind, converted.type.kind}
    if given.type in (converted.type, types.NULL) or converted.type == types.STRING:
        return None
    if kinds == {"complex"}:
        pairs = ((casts.member(given, name), casts.member(converted, name)) for name in converted.type.names)
        tests = [test for old, new in pairs if old and new and (test := lost_text(old, new))]
        return f"coalesce({', '.join(tests)})" if tests else None
    if kinds in ({"array"}, {"map"}):
        items = [one.sql if kinds == {"array"} else f"map_values({one.sql})" for one in (given, converted)]
        test = lost_text(Value("z[1]", given.type.item), Value("z[2]", converted.type.item))
        return test and f"list_any_value(list_transform(list_zip({', '.join(items)}), lambda z: {test}))"
    return f"CASE WHEN {converted.sql} IS NULL THEN nullif(trim({casts.convert(given, types.STRING).sql}), '') END"


class Unconverted:
    def __init__(self) -> None:
        self._watched: dict[str, Watched] = {}  # by sequence
        self._totals: dict[str, int] = {}  # of the sequences that exist
        self._found: dict[str, tuple[int, str]] = {}

    def watch(self, column: Watched, converted: Value, lost: str) -> Value:
        """The same value, counted whenever `lost` is not null."""
        name = f"unconverted_{len(self._watched)}"
        self._watched[name] = column
        logged = f"write_log(left({lost}, {_LONGEST_EXAMPLE}), level := 'error', log_type := '{name}')"
        counted = f"CASE WHEN {lost} IS NULL THEN true WHEN nextval('{name}') > 1 THEN true ELSE {logged} IS NULL END"
        return Value(f"CASE WHEN {counted} THEN {converted.sql} END", converted.type)

    def prepare(self, connection: "DuckDBPyConnection") -> None:
        """Call it before a query that may read a watched column."""
        for name in self._watched.keys() - self._totals.keys():
            connection.execute(f"CREATE SEQUENCE {name}")
            self._totals[name] = 0

    def collect(self, connection: "DuckDBPyConnection") -> None:
        """Call it after each such query. Several may convert the same rows, so the largest count is kept."""
        if not self._totals:
            return
        for name, total in connection.execute("SELECT sequence_name, last_value FROM duckdb_sequences()").fetchall():
            if total and total > self._totals[name]:
                ((example,),) = connection.execute(f"SELECT message FROM duckdb_logs WHERE type = '{name}'").fetchall()
                self._found[name] = max(self._found.get(name, (0, "")), (total - self._totals[name], example))
                self._totals[name] = total

    def warnings(self) -> Iterator[str]:
        for name, (count, example) in self._found.items():
            source, column, kind, place = self._watched[name]
            declared = kind.sql.lower() if kind.kind == "decimal" else kind.kind
            holder = f"the column '{column}'" if column else "a formula"
            yield (
                f"{place} '{source}': in {count:,} row{'s' * (count > 1)}, {holder} has a value that does "
                f"not fit its type ({declared}) and became null, such as '{example}'. Check the type and its format."
            )
