"""The conversions that a database makes when it assigns a value to a column of another type.

A data flow has no allowDataTruncation, and ADF leaves these to the server. What a server would refuse, such as a number
out of range, is left as it is here, for the writer to name.
"""

from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from shared.formats.kernels import rounded_digits

_UNITS = {"s": "second", "ms": "millisecond"}
_HALF_UP = "half_towards_infinity"
_WIDE_SCALE = 37
_DATE_WITH_TIME = r"^(\d{4}-\d\d-\d\d)[ T]([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?$"


def as_assigned(batch: pa.RecordBatch, targets: dict[str, pa.DataType], dialect: str) -> pa.RecordBatch:
    """`targets` has the types of the table's columns, by their names in lower case."""
    for index, field in enumerate(batch.schema):
        if (target := targets.get(field.name.lower(), field.type)) != field.type:
            batch = batch.set_column(index, field.name, _converted(batch[index], target, dialect))
    return batch


def _converted(values: pa.Array, target: pa.DataType, dialect: str) -> pa.Array:
    kind, types = values.type, pa.types
    is_fraction = types.is_floating(kind) or types.is_decimal(kind)
    if types.is_timestamp(kind):
        if types.is_date(target):
            return values.cast(pa.date32())
        if types.is_timestamp(target) or types.is_time(target):
            rounded = pc.round_temporal(values, unit=_UNITS[target.unit]) if target.unit in _UNITS else values
            return rounded.cast(pa.time64("us")) if types.is_time(target) else rounded
    if types.is_string(kind) and types.is_date(target):
        return pc.replace_substring_regex(values, _DATE_WITH_TIME, r"\1")
    if types.is_decimal(target) and (is_fraction or types.is_string(kind)) and target.scale < _WIDE_SCALE:
        return _rounded(values, target, _HALF_UP)
    if is_fraction and types.is_integer(target):
        mode = "towards_zero" if dialect == "sqlserver" else _HALF_UP
        if types.is_decimal(kind):
            return _rounded(values, pa.decimal128(38, 0), mode)
        return pc.round(values, round_mode="half_to_even" if dialect == "postgresql" else mode)
    if types.is_floating(target) and (types.is_integer(kind) or kind == pa.float64() or types.is_decimal(kind)):
        nearest = (values.cast(pa.string()) if types.is_decimal(kind) else values).cast(target, safe=False)
        return values if pc.any(pc.is_inf(nearest)).as_py() else nearest
    if types.is_boolean(target) and (is_fraction or types.is_integer(kind)) and dialect == "sqlserver":
        return pc.not_equal(values.cast(pa.float64(), safe=False), 0)
    return values


def _rounded(values: pa.Array, target: pa.DataType, mode: str) -> pa.Array:
    """Rounds the digits as they are written, so 1.005 gives 1.01. Gives text if some value does not fit."""
    if pa.types.is_decimal(values.type) and values.type.scale <= target.scale:
        return values
    given = texts = values.cast(pa.string())
    with suppress(pa.ArrowInvalid):
        if not pa.types.is_string(values.type):
            return texts.cast(target)  # nothing to round
    if pa.types.is_floating(values.type) and target.scale < 20:
        texts = pc.if_else(pc.less(pc.abs(values), 1e-20), "0", texts)
    usable = pc.match_substring_regex(texts, r"^[-+]?\d{1,37}(\.\d{1,37})?$|^-?\d(\.\d{1,17})?[eE][-+]?(1?\d|20)$")
    wide = pc.if_else(usable, texts, None).cast(pa.decimal256(75, _WIDE_SCALE))
    signs = pc.if_else(pc.starts_with(texts, "-"), "-0", "0")
    counts = pc.binary_join_element_wise(signs, rounded_digits(wide, target.scale, mode == _HALF_UP), "")
    rounded = counts.cast(pa.decimal256(76)).view(pa.decimal256(76, target.scale))
    with suppress(pa.ArrowInvalid):
        if rounded.null_count == values.null_count:
            return rounded.cast(target)
    return pc.coalesce(rounded.cast(pa.string()), given)
