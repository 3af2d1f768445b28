"""`times.to_ticks` and `times.from_ticks` for a column."""

import pyarrow as pa
import pyarrow.compute as pc

from shared.expressions.dates.timestamp import DAY
from shared.formats.kernels import between, floor_divmod, only_where
from shared.formats.types import counts_of
from shared.mapping.rules import Rules
from shared.mapping.times import TICKS


def to_ticks(column: pa.Array, rules: Rules) -> pa.Array:
    kind, counts = column.type, counts_of(column).cast(pa.int64())
    unit = getattr(kind, "unit", "ms")
    if unit == "ns":
        return _divided(counts, 100, rules)
    return pc.multiply_checked(counts, DAY if kind == pa.date32() else TICKS[unit])


def from_ticks(ticks: pa.Array, kind: pa.DataType, rules: Rules) -> pa.Array:
    if pa.types.is_date(kind):
        return _divided(ticks, DAY, rules).cast(pa.int32()).view(pa.date32()).cast(kind)
    if pa.types.is_time(kind):
        ticks = only_where(between(ticks, 0, DAY - 1), ticks)
    if kind.unit == "ns":
        counts = pc.multiply(only_where(between(ticks, -(2**63 // 100), 2**63 // 100), ticks), 100)
    else:
        counts = _divided(ticks, TICKS[kind.unit], rules)
    return counts.cast(pa.int32() if kind.bit_width == 32 else pa.int64()).view(kind)


def _divided(counts: pa.Array, divisor: int, rules: Rules) -> pa.Array:
    quotients, rests = floor_divmod(counts, divisor)
    return quotients if rules.settings.allow_data_truncation else only_where(pc.equal(rests, 0), quotients)
