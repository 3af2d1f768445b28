"""Converts one column to another type. Arrow does the bulk, and Python only the values that Arrow leaves."""

import re
from base64 import b64decode
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc

from shared.definitions.mapping import TypeConversionSettings
from shared.errors import ActivityError
from shared.formats.byte_text import from_base64, with_dashes
from shared.formats.kernels import matching, replaced
from shared.formats.text import plain, to_text
from shared.formats.types import (
    TIME_MARKS,
    counts_of,
    interim_name,
    is_bytes,
    is_number,
    is_text,
    mark_of,
)
from shared.mapping import numbers, time_text, times
from shared.mapping.bulk import number_formatting, number_parsing, ticks, time_formatting, time_parsing
from shared.mapping.rules import ConversionError, Rules

# The reason for each row that failed, by its index. Its value in the result is null.
Failures = dict[int, str]
_MIN_SLICE = 128
_SLICES = 16
_GUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_WholeColumn = Callable[[pa.Array], pa.Array]


class _Converter(NamedTuple):
    one_value: Callable[[Any], Any]  # converts a value from `values` in Python, or raises ConversionError
    # Gives what `one_value` would. It leaves a value to that by giving null, or the whole column by ArrowInvalid.
    whole_column: _WholeColumn | None = None
    values: _WholeColumn = to_text
    cast: _WholeColumn | None = None  # is quicker and tried first, but raises ArrowInvalid unless all values convert


def convert(column: pa.Array, source: pa.Field, target: pa.Field, rules: Rules) -> tuple[pa.Array, Failures]:
    column = plain(column)
    if column.null_count == len(column):
        return pa.nulls(len(column), target.type), {}
    converter = _converter(source.with_type(column.type), target, rules)
    # A few values go first, since Arrow builds an error message for every value that fails.
    if _attempt(converter.cast, column[:32]) is not None and (cast := _attempt(converter.cast, column)) is not None:
        return cast, {}
    converted = _convert_in_slices(converter.whole_column, column, target.type)
    if converted.null_count == column.null_count:
        return converted, {}
    if converted.null_count == len(column):
        return _convert_in_python(converter, column, target.type)
    is_left = pc.and_(converted.is_null(), column.is_valid())
    rest, failures = _convert_in_python(converter, column.filter(is_left), target.type)
    rows = pc.indices_nonzero(is_left).cast(pa.int64())
    merged = pc.coalesce(converted, pc.scatter(rest, rows, max_index=len(column) - 1))
    return merged, dict(
        zip(rows.take(pa.array(list(failures), pa.int64())).to_pylist(), failures.values(), strict=True)
    )


def _attempt(work: _WholeColumn | None, column: pa.Array) -> pa.Array | None:
    try:
        return work(column) if work else None
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def _convert_in_slices(work: _WholeColumn | None, column: pa.Array, kind: pa.DataType) -> pa.Array:
    """Tries ever smaller slices, so that one value that Arrow rejects leaves only a few others to Python."""
    if (converted := _attempt(work, column)) is not None:
        return converted.cast(kind)
    if work is None or len(column) <= _MIN_SLICE:
        return pa.nulls(len(column), kind)
    size = max(len(column) // _SLICES + 1, _MIN_SLICE)
    return pa.concat_arrays(
        [_convert_in_slices(work, column[at : at + size], kind) for at in range(0, len(column), size)]
    )


def _convert_in_python(converter: _Converter, column: pa.Array, kind: pa.DataType) -> tuple[pa.Array, Failures]:
    """Converts each distinct value once. Blank text becomes null, unless the target is text."""
    encoded = converter.values(column).dictionary_encode()
    results, reasons = [], {}
    for index, value in enumerate(encoded.dictionary.to_pylist()):
        try:
            is_blank = not is_text(kind) and isinstance(value, str) and not value.strip()
            results.append(None if is_blank else converter.one_value(value))
        except ConversionError as error:
            results.append(None)
            reasons[index] = str(error)
    rows = enumerate(encoded.indices.to_pylist() if reasons else ())
    failures = {row: reasons[index] for row, index in rows if index in reasons}
    return pa.array(results, kind).take(encoded.indices), failures


def _converter(source: pa.Field, target: pa.Field, rules: Rules) -> _Converter:
    old, new, mark = source.type, target.type, mark_of(target)
    # The culture applies only to text, not to a number from JSON.
    culture = rules.culture_name if is_text(old) and mark_of(source) != "Number" else "en-US"
    if mark == "Guid":
        return _Converter(_guid, _guids)
    if mark == "Number":
        return _Converter(
            lambda text: _exact_number(text, culture),
            lambda column: number_parsing.exact_texts(to_text(column), culture),
        )
    if mark_of(source) in TIME_MARKS and not is_text(new):
        rules = time_text.invariant_rules(rules)
    if mark == "DateTimeOffset":
        return _to_datetime_offset(source, target, rules)
    if mark == "DateTime":
        return _to_datetime_text(source, target, rules)
    if is_text(new):
        return _to_string(source, new, rules)
    if is_number(new) or new == pa.bool_():
        if old == pa.bool_():
            return _Converter(lambda text: numbers.fit_to_type(Decimal(text == "True"), new, rules))
        if is_text(old) and new == pa.bool_():
            return _Converter(numbers.parse_boolean, cast=lambda column: column.cast(new))
        if is_text(old) or is_number(old):
            return _Converter(
                lambda text: numbers.fit_to_type(numbers.parse_number(text, culture), new, rules),
                lambda column: number_parsing.parse(to_text(column), new, culture, rules),
                cast=None if new == pa.bool_() else lambda column: number_parsing.cast(column, new, culture),
            )
    if pa.types.is_temporal(new) and not pa.types.is_interval(new):
        is_date = times.is_date_or_timestamp(new)
        if is_text(old):
            return _Converter(
                lambda text: times.from_ticks(times.parse_time(text, new, rules), new, rules),
                lambda column: ticks.from_ticks(time_parsing.parse(to_text(column), new, rules), new, rules),
                cast=(lambda column: time_parsing.cast(column, new, rules)) if is_date else None,
            )
        if pa.types.is_temporal(old) and not pa.types.is_interval(old) and times.is_date_or_timestamp(old) == is_date:
            return _Converter(
                lambda count: times.from_ticks(times.to_ticks(count, old, rules), new, rules),
                lambda column: ticks.from_ticks(ticks.to_ticks(column, rules), new, rules),
                counts_of,
                lambda column: _lossless_cast(column, new),
            )
    if is_bytes(new) and is_text(old):
        return _Converter(_from_base64, lambda column: from_base64(to_text(column)))
    if (is_bytes(new) and is_bytes(old)) or (pa.types.is_nested(new) and pa.types.is_nested(old)):
        return _Converter(_does_not_fit, lambda column: column.cast(new))
    raise _impossible(source, target)


def _impossible(source: pa.Field, target: pa.Field) -> ActivityError:
    return ActivityError(
        f"Column '{source.name}' cannot be converted from {interim_name(source)} to {interim_name(target)}.",
        "TypeConversionFailure",
    )


def _to_datetime_offset(source: pa.Field, target: pa.Field, rules: Rules) -> _Converter:
    if not (is_text(source.type) or times.is_date_or_timestamp(source.type)):
        raise _impossible(source, target)
    if not is_text(source.type) or mark_of(source) in TIME_MARKS:
        rules = time_text.invariant_rules(rules)
    return _Converter(
        lambda text: time_text.with_offset(text, rules) if text.strip() else None,
        lambda column: time_text.with_offsets(to_text(column), rules),
    )


def _to_datetime_text(source: pa.Field, target: pa.Field, rules: Rules) -> _Converter:
    old, closest = source.type, TIME_MARKS["DateTime"]
    if mark_of(source) in TIME_MARKS:
        rules = time_text.invariant_rules(rules)
    if is_text(old):
        return _Converter(
            lambda text: (
                time_text.datetime_text(times.parse_time(text, closest, rules), rules) if text.strip() else None
            ),
            lambda column: time_text.datetime_texts(time_parsing.parse(to_text(column), closest, rules)),
            cast=lambda column: to_text(time_parsing.cast(column, closest, rules)),
        )
    if not times.is_date_or_timestamp(old):
        raise _impossible(source, target)
    return _Converter(
        lambda count: time_text.datetime_text(times.to_ticks(count, old, rules), rules),
        lambda column: time_text.datetime_texts(ticks.to_ticks(column, rules)),
        counts_of,
        lambda column: to_text(_lossless_cast(column, closest)),
    )


def _to_string(source: pa.Field, new: pa.DataType, rules: Rules) -> _Converter:
    old = source.type
    if old == pa.bool_() and rules.settings.treat_boolean_as_number:
        return _Converter(str, lambda column: pc.if_else(column, "1", "0").cast(new))
    if (is_number(old) or mark_of(source) == "Number") and (rules.format or not rules.is_english):
        return _Converter(
            lambda text: numbers.format_number(text, rules),
            lambda column: number_formatting.format_numbers(to_text(column), rules),
        )
    if (mark := mark_of(source)) in TIME_MARKS and rules.pattern(TIME_MARKS[mark]):
        return _Converter(
            lambda text: time_text.formatted(text, mark, rules),
            lambda column: time_text.formatted_column(to_text(column), mark, rules),
        )
    if pa.types.is_temporal(old) and rules.pattern(old):
        # No format shows more than seven digits of a second.
        cutting = Rules(TypeConversionSettings(allow_data_truncation=True))
        return _Converter(
            lambda count: times.format_time(times.to_ticks(count, old, cutting), old, rules),
            lambda column: time_formatting.format_ticks(ticks.to_ticks(column, cutting), old, rules),
            counts_of,
        )
    return _Converter(str, lambda column: to_text(column).cast(new))


def _lossless_cast(column: pa.Array, kind: pa.DataType) -> pa.Array:
    converted = column.cast(kind)
    if not converted.cast(column.type).equals(column):
        raise pa.ArrowInvalid
    return converted


def _exact_number(text: str, culture: str) -> str | None:
    number = numbers.parse_number(text, culture) if text.strip() else None
    if number is not None and (not number.is_finite() or abs(number.adjusted()) > 80):
        raise ConversionError("it is out of range")
    return None if number is None else f"{number:f}"


def _guid(text: str) -> str | None:
    digits = text.strip().strip("{}()").replace("-", "")
    if digits and not re.fullmatch("[0-9a-fA-F]{32}", digits):
        raise ConversionError("it is not a GUID")
    return str(UUID(digits)) if digits else None


def _guids(column: pa.Array) -> pa.Array:
    texts = pc.ascii_lower(pc.ascii_trim(pc.ascii_trim_whitespace(to_text(column)), "{}()"))
    if (usual := matching(texts, _GUID)).null_count == texts.null_count:
        return usual
    return with_dashes(matching(replaced(texts, "-", ""), "[0-9a-f]{32}"))


def _from_base64(text: str) -> bytes:
    try:
        return b64decode(text.strip(), validate=True)
    except ValueError:
        raise ConversionError("it is not base64") from None


def _does_not_fit(_: Any) -> None:
    raise ConversionError("its shape differs")
