"""What is done only for speed must change no result."""

import io
import threading
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from shared.errors import ActivityError
from shared.formats import open_format
from shared.formats.batches import in_parallel
from shared.formats.columns import merge_small_batches
from shared.formats.delimited.small_files import read_concatenated
from shared.formats.json import splitting
from shared.formats.text import joined
from shared.formats.types import exceeds_float_precision
from tests.formats.files import HEADER, rows, translator, written


@pytest.mark.parametrize("count", [1, 500])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("value", "beyond"), [(2**49, False), (2**53 - 1, False), (2**53, True), (1e999, True)])
def test_doubles_beyond_exact(count, sign, value, beyond):
    column = pa.array([1e300, *[0.5, None] * count, sign * float(value), 1e300])
    assert exceeds_float_precision(column[1:-1]) is beyond


def test_work_runs_on_as_many_threads_as_asked():
    together = threading.Barrier(5, timeout=10)
    arrivals = in_parallel(lambda item: item and together.wait(), range(6), 5)
    assert sorted(list(arrivals)[1:]) == [0, 1, 2, 3, 4]


def test_text_around_one_array():
    assert joined("«", "(", pa.array(["x", "é", "", None])[1:], ")").to_pylist() == ["«(é)", "«()", None]


def test_small_batches_are_joined_in_order_while_their_types_agree():
    coded = pa.array(["a"]).dictionary_encode()
    source = [pa.record_batch({"a": values}) for values in ([1], [2], ["3"], ["4"], coded, coded)]
    assert [batch["a"].to_pylist() for batch in merge_small_batches(iter(source))] == [[1, 2], ["3", "4"], ["a"], ["a"]]


def test_only_columns_that_repeat_get_a_dictionary():
    numbers = range(45_000)  # over a megabyte: in a smaller file, every column gets one
    source = pa.table(
        {
            "key": [f"k{n}" for n in numbers],
            "amount": [Decimal(n) if n % 2 else None for n in numbers],
            "city": [f"c{n % 7}" for n in numbers],
            "day": [date.fromordinal(700_000 + n % 1999) for n in numbers],
        }
    )
    group = pq.read_metadata(io.BytesIO(written("Parquet", source))).row_group(0)
    assert [group.column(index).has_dictionary_page for index in range(4)] == [False, False, True, True]


@pytest.mark.parametrize("kind", ["Int32", "Double", "Boolean", "DateTime", "String"])
def test_a_line_of_spaces_is_no_row_whatever_the_first_type(kind):
    value = "2024-01-02 03:04:05" if kind == "DateTime" else "1"
    mapping = translator(("a", {"name": "a", "type": kind}), ("b", "b"))
    found = rows("DelimitedText", f"a,b\n{value},x\n  \n{value},\n", HEADER, translator=mapping)
    assert [row["b"] for row in found] == ["x", None]


BODIES = st.lists(st.sampled_from(["1", "x", ",", '"', '"q"', "\\", " ", "\n", "\r", "\r\n", "1,2\n"]), max_size=5)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(
    st.sampled_from(["a,b\n", "a,b\r\n", "\ufeffa\n", '"a\n', "\n"]),
    st.lists(BODIES.map("".join), min_size=2, max_size=3),
    st.sampled_from([{}, {"rowDelimiter": "\n"}, {"rowDelimiter": "\r\n"}, {"quoteChar": ""}]),
)
@example("a,b\n", ['1,"open\n', 'closed"\n'], {})
@example("a,b\n", ['1,"open\n', 'closed"\r2\n'], {})
@example("a,b\n", ["", "\\\r"], {"quoteChar": ""})
@example('"a\\"\n', ["1\n", 'x"'], {})
@example("a,b\r\n", ["1,2", "3,4"], {"rowDelimiter": "\n"})
def test_concatenated_files_give_the_rows_that_they_give_apart(header, bodies, dataset):
    contents = [("file", (header + body).encode()) for body in bodies]
    concatenated = read_concatenated(open_format("DelimitedText", HEADER | dataset), contents, None, None)
    if concatenated is not None:
        assert concatenated.to_pylist() == [
            row for _, data in contents for row in rows("DelimitedText", data, HEADER | dataset)
        ]


def test_plain_files_are_concatenated():
    contents = [("one", b"a\r\n1"), ("two", b"a\r\n"), ("three", b"a\r\n2\r\n")]
    assert read_concatenated(open_format("DelimitedText", HEADER), contents, None, None)["a"].to_pylist() == ["1", "2"]


@pytest.mark.parametrize("odd", ['{"a": 1.50}', '{"a":\n1}', "7", '{"a":' + "[" * 201 + "]" * 201 + "}"])
def test_a_long_json_array_is_split_as_a_short_one_is(monkeypatch, odd):
    def outcome():
        try:
            return [
                text for texts, _ in splitting.split(iter([data[:40], data[40:]]), "f") for text in texts.to_pylist()
            ]
        except ActivityError as error:
            return str(error)

    data = ("[" + '{"a": "x"},\n' * 5 + odd + ", {}]").encode()
    expected = outcome()
    monkeypatch.setattr(splitting, "_MANY", 0)
    assert outcome() == expected
