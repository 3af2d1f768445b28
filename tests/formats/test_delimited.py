import csv
import io

import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from shared.errors import ActivityError
from shared.formats.delimited import quoting, reading
from tests.formats.files import HEADER, rows, table, text, translator, written

CSV = "DelimitedText"
CLEAN = [{"id": "007", "name": 'Zoë "Z", jr'}, {"id": "1.10", "name": None}]
few = settings(derandomize=True, max_examples=40, deadline=None, suppress_health_check=list(HealthCheck))


@pytest.fixture(params=["whole", "in tiny pieces"])
def pieces(request, monkeypatch):
    """Tiny pieces put a boundary everywhere, and take the route of large files."""
    if request.param != "whole":
        monkeypatch.setattr(reading, "PIECE_BYTES", 16)
        monkeypatch.setattr(quoting, "_SMALL", 0)


@pytest.mark.parametrize(
    "data",
    [
        'id,name\n007,"Zoë ""Z"", jr"\n1.10,\n',
        'id,name\n007,"Zoë \\"Z\\", jr"\n1.10,""',
        'id,name\n007,"Zoë ""Z"", jr"\n1.10,\n'.encode("utf-16"),
        'id,name\n  \n007,"Zoë ""Z"", jr"\n \n1.10,\n ',
        '\ufeff"id","name"\r\n007,"Zoë ""Z"", jr"\r\n1.10,\r\n',
        '\n\nid,name\r\r007,"Zoë ""Z"", jr"\r1.10\r\r',
    ],
)
def test_files_as_people_save_them(data, pieces):
    assert rows(CSV, data, HEADER) == CLEAN


@pytest.mark.parametrize(
    ("field", "value"),
    [
        (r"C:\temp", r"C:\temp"),
        (r'"C:\temp"', r"C:\temp"),
        (r'"C:\\temp"', r"C:\temp"),
        (r'"\\host\share"', r"\\host\share"),
        (r"\\host\share", r"\\host\share"),
        (r'"C:\temp\"', "C:\\temp\\"),
        (r'"C:\"', "C:\\"),
        (r'"{""p"":""a\\b""}"', r'{"p":"a\\b"}'),
        (r'"say \"C:\temp\" now"', r'say "C:\temp" now'),
        ('5" disk', '5" disk'),
        ('"two\r\nlines"', "two\r\nlines"),
    ],
)
def test_backslashes_and_quotes(field, value, pieces):
    assert rows(CSV, f'a,b\n{field},x\n"y",{field}\n', HEADER) == [{"a": value, "b": "x"}, {"a": "y", "b": value}]


def test_empty_file_and_header_alone():
    assert rows(CSV, "", HEADER) == rows(CSV, "\ufeff\r\n", HEADER) == []
    assert text(CSV, table(CSV, "a,b", HEADER), HEADER) == "a,b\r\n"


def test_skipped_lines_count_only_filled_ones(pieces):
    data = 'A "title\n\nof two, lines\n1;NULL;"NULL"\n'
    found = rows(CSV, data, {"columnDelimiter": ";", "nullValue": "NULL"}, {"skipLineCount": 2})
    assert found == [{"Prop_0": "1", "Prop_1": None, "Prop_2": "NULL"}]


@pytest.mark.parametrize(
    ("data", "dataset", "message"),
    [
        ("a;b\n1;2,5\n", {}, "line 2: found 2 columns.*separated by ';'"),
        ("Sales\n\na,b\n1,2\n", {}, "line 3: .*skipLineCount"),
        ("Sales,,\na,b,c\n", {}, "line 1: column 2 .*skipLineCount"),
        ("a,a\n1,2\n", {}, "line 1: .*more than once"),
        ('a,b\n"1\n1",2\n3,4,5\n', {}, "line 4: found 3 columns"),
        ('a,b\n1,"x\n2,y\n', {}, "line 2: a quoted value is not closed"),
        ('a,b\n1,"x\n2,"y"\n3,z\n', {}, "line 2: a quoted value is not closed"),
        ('a,b\n1,2\n"x"y,2\n', {}, "line 3: .*after its closing quote"),
        ("a,b\n1,2\n3,é\n".encode("cp1252"), {}, "line 3: byte 0xE9 .*encodingName"),
        ("a,b\n".encode("utf-16"), {"encodingName": "UTF-8"}, "UTF-16.*encodingName"),
        (b"a,b\n1,\x81\n", {"encodingName": "windows-1252"}, "line 2: byte 0x81 .*encodingName"),
        (b"\x1f\x8b\x08\0", {}, "line 1: byte 0x8B .*compression"),
        ("a,b\n1,2\n", {"rowDelimiter": "\r\n"}, "rowDelimiter"),
    ],
)
def test_a_file_that_contradicts_its_dataset_fails(data, dataset, message, pieces):
    with pytest.raises(ActivityError, match=f"in/file.*{message}"):
        rows(CSV, data, HEADER | dataset)


def test_long_rows_are_skipped_but_a_title_is_not():
    skipped = []
    found = rows(CSV, "a,b\n1,2\n3,4,5\n6,7\n", HEADER, skip=lambda row, why: skipped.append(row))
    assert ([row["a"] for row in found], skipped) == (["1", "6"], ["3,4,5"])
    with pytest.raises(ActivityError, match="skipLineCount"):
        rows(CSV, "Sales\na,b\n1,2\n", HEADER, skip=lambda row, why: None)


def test_a_row_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(reading, "PIECE_BYTES", 64)
    monkeypatch.setattr(reading, "MAX_ROW_BYTES", 200)
    with pytest.raises(ActivityError, match=r"line 2: .*longer than the limit"):
        rows(CSV, 'a\n"' + "x\n" * 500, HEADER)


def test_writes_as_adf_does():
    source = pa.table({"s": ['a"b\\', None], "n": [1, None], "f": [12345678901.5, 1e21], "ok": [True, False]})
    assert (
        written(CSV, source, HEADER) == b'\xef\xbb\xbfs,n,f,ok\r\n"a\\"b\\\\",1,12345678901.5,True\r\n,,1E+21,False\r\n'
    )
    assert written(
        CSV, pa.table({"s": ["é", "a,b"]}), {"encodingName": "UTF-8 without BOM"}, {"quoteAllText": False}
    ) == ('é\r\n"a,b"\r\n'.encode())


def test_what_cannot_be_written_fails():
    with pytest.raises(ActivityError, match="quoteChar"):
        written(CSV, pa.table({"s": ["a,b"]}), {"quoteChar": "", "escapeChar": ""})
    with pytest.raises(ActivityError, match="quoteChar"):
        written(CSV, pa.table({"s": ["a|"], "t": ["b"]}), {"columnDelimiter": "||", "quoteChar": ""})
    with pytest.raises(ActivityError, match="encodingName"):
        written(CSV, pa.table({"s": ["日本"]}), {"encodingName": "ISO-8859-1"})


@pytest.mark.parametrize(
    ("name", "value"),
    [("UTF-16", "日é"), ("UTF-16BE", "é"), ("UTF-32", "😀"), ("windows-1252", "€"), ("SHIFT-JIS", "日本"),
     ("GB2312", "中"), ("BIG5", "中"), ("IBM037", "é"), ("IBM01140", "€"), ("WINDOWS-874", "ก"), ("KOI8-R", "я")],
)  # fmt: skip
def test_encodings(name, value, pieces):
    dataset, source = HEADER | {"encodingName": name}, pa.table({"a": [value] * 9, "b": ["x"] * 9})
    assert table(CSV, written(CSV, source, dataset), dataset) == source


def test_legacy_text_format():
    dataset = {"format": {"type": "TextFormat", "columnDelimiter": "|", "skipLineCount": 1}}
    assert rows("AzureBlob", 'x\n"a|\\N|\n', dataset) == [{"Prop_0": '"a', "Prop_1": None, "Prop_2": None}]
    assert text("AzureBlob", pa.table({"a": ["x"], "b": pa.nulls(1)}), dataset) == "x|\\N\r\n"


values = st.none() | st.text(list("ab ,;|~\"'\\\r\n\té§¦\x1f"), min_size=1, max_size=6)
tables = st.integers(2, 3).flatmap(lambda width: st.lists(st.lists(values, min_size=width, max_size=width), min_size=1))


@pytest.mark.parametrize(
    "dialect",
    [
        {},
        {"escapeChar": '"'},
        {"columnDelimiter": "||", "quoteChar": "'"},
        {"columnDelimiter": "¦", "rowDelimiter": "§"},
        {"columnDelimiter": "~|~", "rowDelimiter": "\r\n", "nullValue": "a"},
        {"columnDelimiter": "\t", "rowDelimiter": "\n", "quoteChar": ""},
    ],
    ids=str,
)
@few
@given(cells=tables, quote_all=st.booleans())
def test_round_trip(dialect, cells, quote_all, pieces):
    source = pa.table(
        {f"c{index}": pa.array(column, pa.string()) for index, column in enumerate(zip(*cells, strict=True))}
    )
    data = written(CSV, source, HEADER | dialect, {"quoteAllText": quote_all})
    assert table(CSV, data, HEADER | dialect).to_pylist() == source.to_pylist()


@few
@given(cells=tables)
def test_reads_what_another_writer_wrote(cells, pieces):
    csv.writer(buffer := io.StringIO()).writerows(cells)
    assert [list(row.values()) for row in rows(CSV, buffer.getvalue(), {"escapeChar": '"'})] == cells


def test_a_comma_in_a_title_or_a_header_does_not_hide_the_mistake():
    with pytest.raises(ActivityError, match="skipLineCount"):
        rows(CSV, "Sales, 2024\na,b,c\n1,2,3\n4,5,6\n", HEADER, skip=lambda row, why: None)
    with pytest.raises(ActivityError, match=r"line 1: .* separated by ';'.*columnDelimiter"):
        rows(CSV, "id;price, net;unit\n1;2,5;kg\n", HEADER, translator=translator(("id", "id")))
    assert rows(CSV, 'id,"a;b;c"\n1,"x;y;z"\n', HEADER) == [{"id": "1", "a;b;c": "x;y;z"}]
    assert rows(CSV, "id;a, b, c\n1;x, y, z\n", HEADER | {"columnDelimiter": ";"}) == [
        {"id": "1", "a, b, c": "x, y, z"}
    ]


@pytest.mark.parametrize("last", ["", "|\r\n", "|\r\n\r\n"])
def test_a_row_delimiter_that_ends_in_a_line_break_also_ends_the_last_row(last):
    found = rows("DelimitedText", f"a,b|\r\n1,x|\r\n2,y{last}", HEADER | {"rowDelimiter": "|\r\n"})
    assert found == [{"a": "1", "b": "x"}, {"a": "2", "b": "y"}]
