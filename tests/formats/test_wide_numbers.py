"""Numbers that Arrow's own parsing, cutting or rounding gets wrong."""

from decimal import Decimal

import pyarrow as pa
import pytest

from activities.endpoints.database.conversions import as_assigned
from shared.definitions.mapping import TypeConversionSettings
from shared.mapping.conversion import convert
from shared.mapping.rules import Rules

WHOLES = [2**bits - 1 for bits in (32, 33, 48, 62, 63)]


def converted(column, kind, format=""):
    rules = Rules(TypeConversionSettings(allow_data_truncation=True), format)
    values, failures = convert(column, pa.field("a", column.type), pa.field("a", kind), rules)
    return values.to_pylist(), list(failures)


@pytest.mark.parametrize("kind", [pa.int64(), pa.decimal128(19), pa.decimal128(28), pa.decimal128(38)])
def test_cutting_a_fraction_keeps_the_whole_part(kind):
    assert converted(pa.array([f"{whole}.9" for whole in WHOLES]), kind) == (WHOLES, [])


@pytest.mark.parametrize("places", range(1, 8))
def test_a_format_rounds_only_the_fraction(places):
    numbers = [Decimal(whole).scaleb(-places) for whole in WHOLES]
    column = pa.array([number + Decimal(4).scaleb(-places - 1) for number in numbers])
    assert converted(column, pa.string(), f"F{places}") == (list(map(str, numbers)), [])


@pytest.mark.parametrize(
    ("text", "kind"), [("3.5e38", pa.decimal128(38)), ("35" + "0" * 19, pa.decimal128(38, 18)), ("0x10", pa.int32())]
)
def test_a_text_that_is_no_number_of_the_type_fails(text, kind):
    assert converted(pa.array([text]), kind) == ([None], [0])


def test_a_data_flow_rounds_only_the_fraction_for_a_table():
    batch = pa.record_batch({"a": [f"{2**64 - 1}.4", "-2.5", "-0.4", "9.5", None]})
    assert as_assigned(batch, {"a": pa.decimal128(38)}, "postgresql")[0].to_pylist() == [2**64 - 1, -3, 0, 10, None]
