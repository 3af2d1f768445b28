"""The seventh digit of a second. Babelfish keeps six, so a fake driver gives the seventh, as SQL Server's docs say."""

from datetime import datetime, time

import pyarrow as pa
import pytest

from shared.databases.model import DatabaseError, Table
from shared.databases.parameters import parameter
from shared.databases.script_state import ScriptState
from shared.databases.sqlserver import seven_digits
from shared.databases.sqlserver.database import SqlServer
from shared.errors import ActivityError
from tests.databases.engines import needs_server, only
from tests.dataflows.flows import around, run_flow
from tests.stores.test_table import stamped

TEXTS = {"at": "2024-01-31 10:00:00.1234567", "clock": "10:00:00.1234567"}
SHOWN = ("2024-01-31T10:00:00.1234567Z", "10:00:00.1234567")
CLAUSE = "WITH RESULT SETS (([at] varchar(34), [clock] varchar(34)))"
READER = (
    "-- Create date: today\nCREATE PROCEDURE p AS SELECT * FROM [Transaction] WHERE kind = 'update' /* no insert */"
)


class Driver:
    """A connection and its cursor. Every statement gives one row of a datetime2(7) and a time(7)."""

    rowcount = -1

    def __init__(self, can_describe=True, definition=READER, refuses_clause=False):
        self.definition, self.refuses_clause = definition, refuses_clause
        self.can_describe, self.messages, self.ran = can_describe, [], []

    def cursor(self):
        return self

    def execute(self, sql, values=(), use_prepare=False):
        assert sql.count("?") == len(values)
        columns, rows = [(name, str, None, 34, 34, 0, True) for name in TEXTS], [tuple(TEXTS.values())]
        if "sp_describe" in sql:
            kinds = {"at": "datetime2(7)", "clock": "time(7)"}
            rows = [(0, 1, name, 1, 0, kind, 0, 0, 7, None) for name, kind in kinds.items() if self.can_describe]
        elif "OBJECT_DEFINITION" in sql:
            rows = [(self.definition,)]
        elif "0000001" in sql:
            rows = [("00:00:00.0000001",)]
        else:
            self.ran += [] if sql.endswith("1 = 0") else [(sql, list(values))]
            if CLAUSE in sql and self.refuses_clause:
                raise DatabaseError("EXECUTE statement failed because ... (error 11536)")
            if CLAUSE not in sql and "CAST([at] AS varchar(34))" not in sql:
                columns = [("at", datetime, None, 27, 27, 7, True), ("clock", time, None, 16, 16, 7, True)]
                rows = [(datetime.fromisoformat(TEXTS["at"]), time.fromisoformat(TEXTS["clock"]))]
        self.description, self.rows = columns, rows

    def fetchmany(self, count=0):
        rows, self.rows = self.rows, []
        return rows

    fetchall = fetchmany

    def fetchone(self):
        return self.rows.pop() if self.rows else None

    def arrow_batch(self, count):
        raise RuntimeError

    def nextset(self):
        return False

    def close(self):
        pass

    cancel = close


@pytest.mark.parametrize(
    ("text", "parameters"),
    [
        ("SELECT * FROM t;", []),
        ("SELECT * FROM t ORDER BY at", []),
        ("DECLARE @n int = 1; SELECT * FROM t WHERE n = @n", []),
        ("EXEC dbo.p 1", []),
        ("SELECT * FROM t WHERE n = @n", [parameter("n", 1, None)]),
    ],
)
def test_a_script_keeps_it(text, parameters):
    driver = Driver()
    assert SqlServer(driver, None).script(text, parameters).results[0].rows == [SHOWN]
    assert len(driver.ran) == 1


@pytest.mark.parametrize(
    "read",
    [
        lambda database: database.read_call(Table("p"), [parameter("n", 5, None)], exactly=True),
        lambda database: database.read_exactly("WITH c AS (SELECT * FROM t WHERE n < \0) SELECT * FROM c", [5]),
    ],
)
def test_procedures_and_ranges_keep_it(read):
    driver = Driver()
    batch, *_ = read(SqlServer(driver, None))
    assert (batch["at"].to_pylist(), batch["clock"].cast(pa.string()).to_pylist()) == (
        [TEXTS["at"]],
        ["10:00:00.123456700"],
    )
    [(_, values)] = driver.ran
    assert "@headrace_value0" in values[0]
    assert values[1:] == ["@headrace_value0 bigint", 5]


@pytest.mark.parametrize(
    ("sql", "definition"),
    [
        ("UPDATE t SET n = 1; SELECT * FROM t", ""),
        ("SELECT * INTO #t FROM t SELECT * FROM #t", ""),
        ("SELECT 1DELETE t", ""),
        ("SELECT NEXT VALUE FOR s", ""),
        ("p 1", ""),
        ("SELECT 1 /* /* */ ' */ DELETE t --'", ""),
        ("SELECT 1 AS [it's] DELETE t --'", ""),
        ("EXEC p", None),
        ("EXEC p", "CREATE PROCEDURE p AS SELECT * FROM t; INSERT log VALUES (1)"),
        ("EXEC p", "CREATE PROCEDURE p AS EXEC q"),
        ("EXEC p", "CREATE PROCEDURE p AS CREATE TABLE t (n int)"),
        *[
            (f"EXEC {call}", "CREATE PROCEDURE p AS SELECT 1")
            for call in ("other.dbo.p", "other..p", "other . dbo.p", "p;2", "@name", "@status = p", "('DROP' + @t)")
        ],
    ],
)
def test_what_may_have_effects(sql, definition):
    assert not SqlServer(Driver(definition=definition), None).only_reads(sql)


@pytest.mark.parametrize("obstacle", [{"can_describe": False}, {"definition": "CREATE PROC p AS DELETE t"}])
def test_other_sql_runs_once_as_written(obstacle):
    driver = Driver(**obstacle)
    database = SqlServer(driver, None)
    assert database.script("EXEC p").results[0].rows[0][0] == datetime(2024, 1, 31, 10, 0, 0, 123456)
    assert driver.ran == [("EXEC p", [])]
    with pytest.raises(ActivityError, match=r"Column 'at' has seven digits.*allowDataTruncation"):
        list(database.read_call(Table("p"), [], exactly=True))
    database.may_truncate_times = True
    assert sum(map(len, database.read_call(Table("p"), [], exactly=True))) == 1
    assert not any("RESULT SETS" in sql for sql, _ in driver.ran)


def test_a_block_that_others_follow_stays_in_its_own_batch():
    driver, state = Driver(), ScriptState()
    state.is_last = False
    SqlServer(driver, None).script("SET NOCOUNT ON; SELECT * FROM t", state=state)
    assert driver.ran == [("SET NOCOUNT ON; SELECT * FROM t", [])]


@pytest.mark.parametrize(
    "count",
    [
        lambda database: sum(map(len, database.read_call(Table("p"), [], exactly=True))),
        lambda database: len(database.script("EXEC p").results[0].rows),
        lambda database: len(database.script("EXEC p @n", [parameter("n", 1, None)]).results[0].rows),
    ],
)
def test_sql_that_does_not_fit_the_clause_runs_without_it(count):
    driver = Driver(refuses_clause=True)
    database = SqlServer(driver, None)
    database.may_truncate_times = True
    assert count(database) == 1
    assert [CLAUSE in sql for sql, _ in driver.ran] == [True, False]


def test_a_source_ignores_a_second_result():
    class Twice(Driver):
        def nextset(self):
            if self.ran:
                raise DatabaseError("EXECUTE statement failed because ... (error 11535)")

    assert sum(map(len, SqlServer(Twice(), None).read_call(Table("p"), [], exactly=True))) == 1


@needs_server
@only("sqlserver")
def test_procedures_with_such_times_run_once(bench, engine, monkeypatch):
    monkeypatch.setattr(SqlServer, "keeps_seven_digits", True)
    table, log = engine.table("at datetime2", "'2024-01-31'"), engine.table("n int")
    reading = f"SET NOCOUNT ON; IF @n = 1 SELECT at FROM {table}; SELECT 2 AS other"
    writing = f"INSERT INTO {log} VALUES (@n); SELECT * INTO #t FROM {table}; SELECT * FROM #t; SELECT 2 AS other"
    for body in (reading, writing):
        name = engine.procedure({"n": "int"}, body)
        run = bench.lookup(sqlReaderStoredProcedureName=name, storedProcedureParameters={"n": {"value": 1}})
        assert run.output("lookup")["value"] == [{"at": "2024-01-31T00:00:00Z"}]
        assert bench.script(f"EXEC {name} 1").output("script")["resultSetCount"] == 2
    assert len(engine.rows(log)) == 2


@needs_server
@only("sqlserver")
def test_a_server_takes_the_wrapped_statements(bench, engine, monkeypatch):
    """Babelfish parses the clause and ignores it, so the columns here are text already."""
    casts = seven_digits.Casts(
        " WITH RESULT SETS (([at] varchar(34), [v] varchar(3) COLLATE Latin1_General_CI_AS))", []
    )
    monkeypatch.setattr(seven_digits, "casts_for", lambda *_: casts._replace(marks=["DateTime", ""]))
    select, expected = f"SELECT '{TEXTS['at']}' AS at, CAST(@n AS varchar(3)) AS v", [{"at": SHOWN[0], "v": "4"}]
    procedure = engine.procedure({"n": "int"}, select)
    run = bench.lookup(sqlReaderStoredProcedureName=procedure, storedProcedureParameters={"n": {"value": 4}})
    assert run.output("lookup")["value"] == expected
    with_parameter = {"text": select, "parameters": [{"name": "n", "type": "Int32", "value": 4}]}
    for block in (f"DECLARE @n int = 4; {select}", with_parameter):
        assert bench.script(block).output("script")["resultSets"][0]["rows"] == expected


@needs_server
@only("sqlserver")
def test_a_time_beside_a_column_without_a_name(bench, engine):
    query = "SELECT DATEADD(day, 1, CAST('2024-01-31' AS datetime2(7))), 1 + 1"
    [row] = bench.lookup(sqlReaderQuery=query).output("lookup")["value"]
    assert "2024-02-01T00:00:00Z" in row.values()


@needs_server
@only("sqlserver")
def test_output_parameters(bench, engine):
    digits = "1234567" if engine.keeps_seven_digits() else "123456"
    values = {"DateTime": f"2024-01-31T10:00:00.{digits}Z", "Timespan": f"10:00:00.{digits:0<7}"}
    given = [{"name": kind, "type": kind, "value": value, "direction": "InputOutput"} for kind, value in values.items()]
    run = bench.script({"type": "NonQuery", "text": "PRINT 1", "parameters": given})
    assert run.output("script")["outputParameters"] == values


@needs_server
@only("sqlserver")
def test_a_copy_that_the_driver_would_cut_fails_unless_that_is_allowed(bench, engine, monkeypatch):
    monkeypatch.setattr(SqlServer, "keeps_seven_digits", True)
    table = engine.table("at datetime2", "'2024-01-31'")
    source = {"sqlReaderQuery": f"SELECT * INTO #t FROM {table}; SELECT * FROM #t"}
    assert "seven digits" in bench.lab.run([bench.copying(bench.table(), bench.file("out"), source)]).error("copy")
    allowed = {"typeConversionSettings": {"allowDataTruncation": True}}
    step = bench.copying(bench.table(), bench.file("out"), source, translator=allowed)
    assert bench.lab.run([step]).output("copy")["rowsCopied"] == 1


@needs_server
@only("sqlserver")
def test_a_data_flow_does_not_miss_a_key_by_its_last_digit(bench, engine, monkeypatch):
    fraction = "1230007"
    if not engine.keeps_seven_digits():  # so the sixth digit stands for the seventh
        real, fraction = seven_digits.types.column_of, "123007"
        monkeypatch.setattr(seven_digits.types, "column_of", lambda *row: real(*row[:4], 7, *row[5:]))
        monkeypatch.setattr(seven_digits, "_LAST_TICK", 9000)
    table = engine.table("at datetime2, n int", f"'2024-01-31 10:00:00.{fraction}', 1", "'2024-02-01', 1")
    sink = f"src sink(format: 'table', tableName: '{table}', insertable: false, upsertable: true, keys: ['at']) ~> dst"

    def upsert(at):
        script = around(bench.lab, sink, [], src={"at": [at], "n": [2]})
        return run_flow(bench.lab, script, dst={"linkedService": bench.service})

    assert "in the seventh digit" in upsert(datetime(2024, 1, 31, 10, 0, 0, 123000)).error("Flow")
    upsert(datetime(2024, 2, 1)).output("Flow")
    assert [n for _, n in engine.rows(table)] == [1, 2]


@needs_server
@only("postgresql", "sqlserver")
def test_the_stamp_of_table_storage_fails_no_copy(bench, engine):
    table = engine.table("stamp {timestamp}")
    sink = {"type": "AzureSqlSink" if engine.name == "sqlserver" else "PostgreSqlV2Sink"}
    mapped = {"mappings": [{"source": {"name": "Timestamp"}, "sink": {"name": "stamp"}}]}
    step = bench.copying(stamped(bench.lab).table, bench.table(table), None, sink, translator=mapped)
    bench.lab.run([step]).output("copy")
    assert engine.rows(table) == [(datetime(2024, 1, 31, 10, 0, 0, 123456),)]
