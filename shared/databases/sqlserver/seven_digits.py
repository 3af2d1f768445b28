"""Reads times with all seven fractional digits. The driver keeps only six, so the server is asked to send text.

A single SELECT is wrapped in a query that casts those columns. Other SQL that only reads is run under `WITH RESULT
SETS`. The server aborts a batch that does not fit that clause, so SQL with effects always runs as written, and gives
six digits.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import closing
from datetime import datetime, time
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import pyarrow as pa

from shared.databases.classify import is_query
from shared.databases.database import Batches, Values
from shared.databases.dbapi import Description
from shared.databases.model import BIND, DatabaseError, Reply, Result, unterminated, with_binds
from shared.databases.script_state import ScriptState
from shared.databases.sqlserver import types
from shared.errors import ActivityError
from shared.formats.documents import json_rows
from shared.formats.text import joined
from shared.formats.types import marked_text

if TYPE_CHECKING:
    from shared.databases.sqlserver.database import SqlServer

T = TypeVar("T")
PARAMETER_MARKS = {"DateTime": "DateTime", "DateTimeOffset": "DateTimeOffset", "Timespan": "Time"}
_DESCRIBED_MARKS = {"datetime2(7)": "DateTime", "datetimeoffset(7)": "DateTimeOffset", "time(7)": "Time"}
_NOT_IN_ARROW = ("datetimeoffset", "sql_variant")
_TEXT = "varchar(34)"
_SECOND_RESULT = "(error 11535)"  # the SQL returned more results than WITH RESULT SETS lists
_LAST_TICK = 900  # nanoseconds into a microsecond


class Casts(NamedTuple):
    clause: str  # the WITH RESULT SETS that goes after an EXEC
    marks: list[str]  # for each column, the type that its text stands for; empty if it is not cast


UNCHANGED = Casts("", [])


def mark_for(column: Description) -> str:
    """The type of a column that must be read as text, or empty. Only its width tells datetimeoffset from datetime2."""
    _, kind, _, size, _, scale, _ = column
    if kind is not datetime:
        return "Time" if kind is time and scale == 7 else ""
    return "DateTimeOffset" if size - scale >= 26 else "DateTime" if scale == 7 else ""


def truncated_columns(columns: Sequence[Description], in_arrow: bool = False) -> list[int]:
    """The columns whose seventh digit the driver drops. Its Arrow reader keeps that of a time of day."""
    kinds = (datetime,) if in_arrow else (datetime, time)
    return [index for index, column in enumerate(columns) if column[1] in kinds and column[5] == 7]


def refusal(column: str) -> ActivityError:
    return ActivityError(
        f"Column '{column}' has seven digits of a second, but from this SQL the driver can read only six. Set "
        f"typeConversionSettings.allowDataTruncation to allow that, or select {as_text('column')} to keep all seven."
    )


def as_text(value: str) -> str:
    return f"CAST({value} AS {_TEXT})"


def last_tick(value: str) -> str:
    """SQL for the latest time that gives this one when it is cut to microseconds."""
    return (
        f"DATEADD(nanosecond, CASE DATEPART(nanosecond, {value}) % 1000 WHEN 0 THEN {_LAST_TICK} ELSE 0 END, {value})"
    )


def read(database: "SqlServer", sql: str, values: Values) -> Batches:
    def begin(query: str, bound: Values) -> tuple[pa.RecordBatch, Batches]:
        batches = database.read(query, bound)
        return next(batches), batches

    accepted = _as_subquery(database, sql, values, begin, in_arrow=True)
    accepted = accepted or _under_result_sets(database, sql, values, begin, in_arrow=True)
    if not accepted:
        yield from database.read_as_written(sql, values)
        return
    (first, rest), marks = accepted
    with closing(rest):
        yield _marked(first, marks)
        try:
            yield from (_marked(batch, marks) for batch in rest)
        except DatabaseError as error:
            if not str(error).endswith(_SECOND_RESULT):  # Only the first is wanted.
                raise


def reply(database: "SqlServer", sql: str, state: ScriptState, run: Callable[[str, Values], Reply]) -> Reply:
    """What `run` gives for a script without parameters. Its times come as the text that Lookup shows."""
    accepted = _as_subquery(database, sql, (), run) if state.shows_rows else None
    # sp_executesql would discard the block's session settings, which a later block may need.
    if not accepted and state.shows_rows and (state.is_last or is_query(sql, "sqlserver")):
        accepted = _under_result_sets(database, sql, (), run)
    if not accepted:
        return run(sql, ())
    answer, marks = accepted
    return answer._replace(results=[for_output(result, marks) for result in answer.results])


def unless_refused(database: "SqlServer", run: Callable[[], T]) -> T | None:
    """What `run` returns, or None if the server refuses it. Only for SQL without effects."""
    try:
        return run()
    except DatabaseError:
        if database.was_interrupted:
            raise
        return None


def casts_for(database: "SqlServer", sql: str, declarations: str, in_arrow: bool = False) -> Casts:
    """How to cast the SQL's seven-digit times. UNCHANGED if it has none, may have effects or cannot be described."""
    if not (database.has_result_sets_clause and unless_refused(database, lambda: database.only_reads(sql))):
        return UNCHANGED
    # The failure to describe must not end a transaction that an earlier block of a script has left open.
    guard = "" if is_query(sql, "sqlserver") else "IF @@TRANCOUNT = 0 "
    arguments = [sql, declarations] if declarations else [sql]
    describe = f"{guard}EXEC sp_describe_first_result_set {', '.join(BIND * len(arguments))}"
    columns = [
        (row[2], row[5], row[9]) for row in unless_refused(database, lambda: database.query(describe, arguments)) or ()
    ]
    marks = [_DESCRIBED_MARKS.get(kind, "") for _, kind, _ in columns]
    in_arrow = in_arrow and not any(str(kind).startswith(_NOT_IN_ARROW) for _, kind, _ in columns)
    if not (_needs_text(marks, in_arrow) and all(name and kind for name, kind, _ in columns)):
        return UNCHANGED
    declared = (
        f"{database.dialect.quote(name)} {_TEXT if mark else kind}" + (f" COLLATE {collation}" if collation else "")
        for (name, kind, collation), mark in zip(columns, marks, strict=True)
    )
    return Casts(f" WITH RESULT SETS (({', '.join(declared)}))", marks)


def for_output(result: Result, marks: list[str]) -> Result:
    if not (any(marks) and result.rows):
        return result
    return result._replace(rows=list(zip(*map(_for_output, zip(*result.rows, strict=True), marks), strict=True)))


def _for_output(values: Sequence[Any], mark: str) -> Sequence[Any]:
    if not mark or any(isinstance(value, datetime | time) for value in values):  # Babelfish ignores WITH RESULT SETS
        return values
    return [row["at"] for row in json_rows(_marked(pa.record_batch({"at": pa.array(values, pa.string())}), [mark]))]


def _needs_text(marks: list[str], in_arrow: bool) -> bool:
    return bool(set(marks) - ({"", "Time"} if in_arrow else {""}))


def _as_subquery(
    database: "SqlServer", sql: str, values: Values, run: Callable[[str, Values], T], in_arrow: bool = False
) -> tuple[T, list[str]] | None:
    """What `run` gives for the query with its times cast, and the columns' marks. None if it cannot be wrapped."""
    if not is_query(sql, "sqlserver") or re.search(r"^\s*with\b|\border\s+by\b", sql, re.I):
        return None
    relation = f"({unterminated(sql)}\n) q"
    columns = unless_refused(database, lambda: database.describe(f"SELECT * FROM {relation} WHERE 1 = 0", values))
    if columns is None:
        return None
    marks, names = list(map(mark_for, columns)), (database.dialect.quote(column[0]) for column in columns)
    if not any(marks):
        return run(sql, values), []
    # Babelfish, unlike SQL Server, lets a subquery have a column without a name, which cannot be selected.
    if not (_needs_text(marks, in_arrow) and all(column[0] for column in columns)):
        return None
    chosen = (f"{as_text(name)} AS {name}" if mark else name for name, mark in zip(names, marks, strict=True))
    return run(f"SELECT {', '.join(chosen)} FROM {relation}", values), marks


def _under_result_sets(
    database: "SqlServer", sql: str, values: Values, run: Callable[[str, Values], T], in_arrow: bool = False
) -> tuple[T, list[str]] | None:
    names = [f"@headrace_value{index}" for index in range(len(values))]
    declarations = ", ".join(f"{name} {types.type_of(value)}" for name, value in zip(names, values, strict=True))
    text = with_binds(sql, names)
    casts = casts_for(database, text, declarations, in_arrow)
    if not casts.clause:
        return None
    arguments = [text, declarations, *values] if values else [text]
    wrapped = f"EXEC sp_executesql {', '.join(BIND * len(arguments))}{casts.clause}"
    return unless_refused(database, lambda: (run(wrapped, arguments), casts.marks))


def _marked(batch: pa.RecordBatch, marks: list[str]) -> pa.RecordBatch:
    for index, mark in enumerate(marks):
        if mark and batch[index].type == pa.string():
            batch = batch.set_column(index, *_from_text(batch.schema[index].name, batch[index], mark))
    return batch


def _from_text(name: str, texts: pa.Array, mark: str) -> tuple[pa.Field, pa.Array]:
    import pyarrow.compute as pc

    if mark == "Time":
        kind = pa.time64("ns")
        return pa.field(name, kind), joined("1970-01-01 ", texts).cast(pa.timestamp("ns")).cast(kind)
    clock, fraction, offset = pc.extract_regex(texts, r"^(?P<clock>.{19})\.?(?P<fraction>\d*)(?P<offset>.*)$").flatten()
    return marked_text(name, mark), joined(clock, ".", pc.ascii_rpad(fraction, 7, "0"), offset)
