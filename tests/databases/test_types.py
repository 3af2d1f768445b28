"""Values survive a trip into every database and out again."""

from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest

from tests.databases.engines import needs_server, only

GUID = "6f9619ff-8b86-d011-b42d-00c04fc964ff"
TEXTS = ['\ufeffZoë 東京 😀 "q", \\N \\. 100% ?\r\nnext ', "", None, "x" * 9000, "NULL 東"]
VALUES = pa.table(
    {
        "id": pa.array([1, 2, 3, 4, 5], pa.int32()),
        'Text [`"%s?': TEXTS,
        "big": [2**63 - 1, -(2**63), None, 0, 2**53 + 1],
        "small": pa.array([-32768, 32767, None, 0, 1], pa.int16()),
        "flag": [True, False, None, True, False],
        "exact": pa.array(
            [Decimal("9" * 28 + "." + "9" * 10), Decimal("-1e-10"), None, Decimal(0), Decimal("1.5")],
            pa.decimal128(38, 10),
        ),
        "double": [0.1, -1.7976931348623157e308, None, 1 / 3, 1e-300],
        "day": [date(1, 1, 1), date(9999, 12, 31), None, date(2024, 2, 29), date(1970, 1, 1)],
        "moment": [datetime(2024, 2, 29, 1, 2, 3, 456789), datetime(9999, 12, 31), None, datetime(1900, 1, 1), None],
        "bytes": [bytes(range(256)), b"", None, b"\0" * 9000, b"\\x"],
        "nothing": pa.nulls(5, pa.binary()),
    }
)


def test_a_created_table_keeps_every_value(bench, engine):
    table = engine.name_for("values")
    assert bench.load(VALUES, table, {"tableOption": "autoCreate"}).output("copy")["rowsCopied"] == 5
    assert [row[1] for row in engine.rows(table)][1:] == TEXTS[1:]
    back = bench.extract(table).sort_by("id")
    assert [column.to_pylist() for column in back.columns] == [column.to_pylist() for column in VALUES.columns]
    assert back.schema.types == [pa.int32() if kind == pa.int16() else kind for kind in VALUES.schema.types]


def test_text_takes_the_types_of_an_existing_table(bench, engine):
    table = engine.table("id int, price decimal(9,2), seen {timestamp}, flag {bool}, guid {guid}, clock {time}")
    text = f"ID,price,seen,flag,guid,clock\n1,12.50,2024-01-31 10:00:00.25,true,{GUID},01:02:03.5\n2,,,,,\n"
    bench.load(text, table).output("copy")
    full, empty = engine.rows(table)
    assert full[:4] == (1, Decimal("12.50"), datetime(2024, 1, 31, 10, 0, 0, 250000), True)
    assert str(full[4]) == GUID
    assert str(full[5]).endswith("1:02:03.500000")
    assert empty == (2, None, None, None, None, None)
    assert bench.lookup(table).output("lookup")["value"][0]["guid"] == GUID


@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("varchar(3)", "abcd"),
        ("decimal(5,2)", "1.005"),
        ("decimal(5,2)", "1000"),
        ("smallint", "40000"),
        ("int", "1.5"),
    ],
)
def test_a_value_that_does_not_fit_fails_the_load(bench, engine, column, value):
    table = engine.table(f"id int, v {column}")
    assert bench.load(f"id,v\n1,1\n2,{value}\n", table).error("copy")
    assert engine.rows(table) == []


def test_a_fraction_of_a_second_is_dropped_only_on_request(bench, engine):
    table = engine.table(
        "v " + {"sqlserver": "datetime2(0)", "mysql": "datetime"}.get(engine.dialect.name, "timestamp(0)")
    )
    text = "v\n2024-01-31 10:00:00.25\n"
    assert "'v'" in bench.load(text, table).error("copy")
    translator = {"type": "TabularTranslator", "typeConversionSettings": {"allowDataTruncation": True}}
    bench.load(text, table, translator=translator).output("copy")
    assert engine.rows(table) == [(datetime(2024, 1, 31, 10),)]


@only("postgresql", "sqlserver")
def test_an_instant_survives(bench, engine):
    table, copy = engine.table("v {instant}"), engine.name_for("copy")
    bench.load("v\n2024-01-31 10:00:00.123456 +02:00\n", table).output("copy")
    bench.lab.run([bench.copying(bench.table(table), bench.table(copy), None, {"tableOption": "autoCreate"})]).output(
        "copy"
    )
    assert engine.rows(copy) == [(datetime(2024, 1, 31, 8, 0, 0, 123456, UTC),)]


@only("sqlserver")
def test_sql_servers_own_types(bench, engine):
    columns = "id int IDENTITY, m money, o datetimeoffset, g uniqueidentifier, d datetime, t time, b tinyint, r real"
    source, sink = engine.table(columns), engine.table(columns)
    row = (
        f"922337203685477.5807, '2024-01-31 10:00:00.5 -09:30', '{GUID}', '2024-01-31T01:02:03.127', '01:02:03.123456'"
    )
    engine.run(
        f"INSERT INTO {source} (b) VALUES (0); DELETE FROM {source}; INSERT INTO {source} VALUES ({row}, 255, 0.1)"
    )
    bench.lab.run([bench.copying(bench.table(source), bench.table(sink))]).output("copy")
    assert repr(engine.rows(sink)) == repr(engine.rows(source))
    found = bench.extract(sqlReaderQuery=f"SELECT m, g, t FROM {sink}").to_pylist()
    assert found == [{"m": Decimal("922337203685477.5807"), "g": GUID, "t": time(1, 2, 3, 123456)}]
    if not engine.local:
        assert bench.lookup(sqlReaderQuery="SELECT CAST(7 AS sql_variant) AS v").output("lookup")["value"] == [
            {"v": "7"}
        ]


@only("sqlserver")
@pytest.mark.parametrize("query", ["SELECT * FROM {}", "SELECT * FROM {} ORDER BY 1"])
def test_times_keep_their_offset_and_all_their_digits(bench, engine, query):
    table = engine.table("d datetime2(7), o datetimeoffset(7)")
    bench.load("d,o\n2024-01-31 10:00:00.123456,2024-01-31T10:00:00.5-09:30\n9999-12-31,\n", table).output("copy")
    digit = "0"
    if engine.keeps_seven_digits():
        engine.run(f"UPDATE {table} SET d = DATEADD(ns, 700, d), o = DATEADD(ns, 700, o)")
        digit = "7"
    sink = bench.file("out", "DelimitedText", quoteChar="")
    bench.lab.run([bench.copying(bench.table(), sink, {"sqlReaderQuery": query.format(table)})]).output("copy")
    assert (bench.lab.local / "files/c/out").read_text("utf-8-sig").splitlines() == [
        f"2024-01-31 10:00:00.123456{digit},2024-01-31 10:00:00.500000{digit} -09:30",
        f"9999-12-31 00:00:00.000000{digit},",
    ]


@only("sqlserver")
@needs_server
def test_a_seventh_digit_reaches_the_server(bench, engine, monkeypatch):
    """A text column stands for the datetime2(7), which Babelfish would round."""
    from shared.databases.sqlserver import types

    real, table = types.column_of, engine.table("v nvarchar(40)")
    monkeypatch.setattr(types, "column_of", lambda name, *row: real(name, "datetime2", 8, 27, 7, *row[4:]))
    bench.load("v\n9999-12-31T23:59:59.9999999\n1/31/2024\n", table).output("copy")
    assert engine.rows(table) == [("2024-01-31 00:00:00.0000000",), ("9999-12-31 23:59:59.9999999",)]


@only("sqlserver")
@needs_server
def test_a_parameter_keeps_its_seventh_digit(bench, engine):
    table = engine.table("a datetime2(7), n int, b datetime")
    name = engine.procedure({"n": "int", "a": "datetime2(7)", "b": "datetime"}, f"INSERT {table} VALUES (@a, @n, @b)")
    moment = {"type": "DateTime", "value": "2024-01-31T10:00:00.0000007Z"}
    bench.call(name, n={"value": 1}, a=moment, b=moment).output("call")
    found = engine.run(f"SELECT n, b FROM {table} WHERE a = '2024-01-31T10:00:00.0000007'")
    assert found == [(1, datetime(2024, 1, 31, 10))]


@only("sqlserver")
@needs_server
def test_a_character_outside_the_code_page_is_replaced_only_on_request(bench, engine):
    table, text = engine.table("v varchar(9) COLLATE Latin1_General_CI_AS"), "v\nZoë€\n東京\n"
    assert "line 3: A value has a character that the column 'v'" in bench.load(text, table).error("copy")
    assert bench.load(text, table, enableSkipIncompatibleRow=True).output("copy")["rowsSkipped"] == 1
    assert engine.rows(table) == [("Zoë€",)]
    translator = {"type": "TabularTranslator", "typeConversionSettings": {"allowDataTruncation": True}}
    assert bench.load(text, table, translator=translator).output("copy")["rowsCopied"] == 2


@only("postgresql")
def test_postgresqls_own_types(bench, engine):
    columns = "j jsonb, a int[], i interval, n numeric, wide numeric(50,2), f float8, u uuid"
    row = f"""'{{"k": 1}}', '{{1,2}}', '1 mon 2 days', 1/3.0, {"9" * 48}, 'NaN', '{GUID}'"""
    source, sink = engine.table(columns, row), engine.table(columns)
    bench.lab.run([bench.copying(bench.table(source), bench.table(sink))]).output("copy")
    assert engine.run(f"SELECT count(*) FROM (TABLE {source} INTERSECT TABLE {sink}) x") == [(1,)]


@only("postgresql")
@pytest.mark.parametrize("value", ["'infinity'::timestamp", "'NaN'::numeric(5,2)", "1e60", "1e-60"])
def test_a_value_that_arrow_cannot_hold_is_named(bench, value):
    assert "Column 'v' holds a value" in bench.lookup(query=f"SELECT 1 AS k, {value} AS v").error("lookup")


@only("postgresql")
def test_a_lone_column_keeps_its_nulls(bench, engine):
    source, sink = engine.table("v text", "NULL", "''", "'\\.'", "NULL"), engine.table("v text")
    bench.lab.run([bench.copying(bench.table(source), bench.table(sink))]).output("copy")
    assert engine.rows(sink) == [("",), ("\\.",), (None,), (None,)]


@only("mariadb")
def test_mariadbs_own_types(bench, engine):
    columns = "u bigint unsigned, b bit(9), one bit(1), t time, y year, e enum('a','b'), d decimal(5,0) unsigned"
    source, sink = engine.table(columns, f"{2**64 - 1}, 257, 1, '-100:02:03', 2024, 'b', 99999"), engine.table(columns)
    bench.lab.run([bench.copying(bench.table(source), bench.table(sink))]).output("copy")
    assert engine.rows(sink) == engine.rows(source)
    assert "Column 'v'" in bench.lookup(engine.table("v tinyint(1)", "2")).error("lookup")
