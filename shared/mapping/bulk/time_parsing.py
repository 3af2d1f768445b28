"""`times.parse_time` for a column."""

import re
from calendar import isleap, monthrange
from contextlib import suppress
from functools import cache, lru_cache, reduce
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from shared.expressions.cultures import Culture, culture
from shared.expressions.dates import tokenize
from shared.expressions.dates.exact import split_exact
from shared.expressions.dates.parsing import split_datetime
from shared.expressions.dates.timestamp import DAY, HOUR, MINUTE, SECOND, Parts, full_year, split_offset
from shared.expressions.errors import ExpressionError
from shared.formats.kernels import between, floor_divmod, only_where
from shared.mapping.bulk.fixed_width import ISO, rearranged
from shared.mapping.bulk.shapes import Fields, Layout, layout_of, shape_of
from shared.mapping.rules import Rules
from shared.mapping.times import EPOCH, SPAN_UNITS, has_period, is_date_or_timestamp, span_grammar

# The hours that each kind of field allows without AM or PM, with AM, and with PM.
_HOURS = {"H": ((0, 23), (0, 11), (12, 23)), "h": ((0, 12),) * 3, "hour": ((0, 23), (0, 12), (0, 23))}


def cast(texts: pa.Array, kind: pa.DataType, rules: Rules) -> pa.Array:
    """Raises ArrowInvalid unless Arrow's own parser reads every value, and none loses anything."""
    if pattern := rules.pattern(kind):
        return _exactly(_from_fixed_width(texts.cast(pa.string()), pattern, culture(rules.culture_name)), kind)
    with suppress(pa.ArrowInvalid):
        texts[:32].cast(kind)  # Try a few first: Arrow builds an error message for every value that fails.
        return texts.cast(kind)
    # Nanoseconds take .NET's seventh digit, but reach only from 1678 to 2261.
    zone = "UTC" if pc.all(pc.ends_with(texts, "Z")).as_py() else None
    return _exactly(texts.cast(pa.timestamp("ns", zone)).cast(pa.timestamp("us")), kind)


def _from_fixed_width(texts: pa.Array, pattern: str, known: Culture) -> pa.Array:
    tokens = tokenize(pattern, known)
    fields, allowed = [token for token in tokens if token.field], [token for token in ISO if token.field]
    is_fixed = len(set(fields)) == len(fields) and set(allowed[:3]) <= set(fields) <= set(allowed)
    # A text is stripped before it is read, so a format that starts or ends with a space fits none.
    written = "".join(text for _, text in tokens)
    if not is_fixed or written != written.strip() or texts.null_count == len(texts):
        raise pa.ArrowInvalid
    filled = texts.fill_null(pc.first(texts)) if texts.null_count else texts
    timestamps = rearranged(filled, tokens, ISO).cast(pa.timestamp("us"))
    if pc.min(timestamps).value * 10 < -EPOCH:  # Arrow has a year 0.
        raise pa.ArrowInvalid
    return only_where(texts.is_valid(), timestamps)


def _exactly(timestamps: pa.Array, kind: pa.DataType) -> pa.Array:
    converted = timestamps.cast(kind)
    if pa.types.is_date(kind) and not converted.cast(timestamps.type).equals(timestamps):
        raise pa.ArrowInvalid
    return converted


def parse(texts: pa.Array, kind: pa.DataType, rules: Rules) -> pa.Array:
    """Ticks."""
    if is_date_or_timestamp(kind):
        return parse_moments(texts, kind, rules)[0]
    if has_period(pattern := rules.pattern(kind)):
        return floor_divmod(parse_moments(texts, kind, rules)[0], DAY)[1]
    fields = Fields(texts, lambda shape: _span_layout(shape, pattern))
    values = {name: fields[name] for name in SPAN_UNITS}
    # A count of days so large as to overflow is left out.
    checks = [pc.less(values[name], min(limit, 10**7)) for name, (_, limit) in SPAN_UNITS.items()]
    ticks = _sum(
        pc.divide(fields["f"], 10), *(pc.multiply(values[name], unit) for name, (unit, _) in SPAN_UNITS.items())
    )
    return pc.if_else(reduce(pc.and_, checks, fields.is_known), pc.multiply(ticks, fields["sign"]), None)


def parse_moments(texts: pa.Array, kind: pa.DataType, rules: Rules) -> tuple[pa.Array, Any]:
    """Ticks in UTC, and the offsets in minutes."""
    pattern, known, needs_date = rules.pattern(kind), culture(rules.culture_name), is_date_or_timestamp(kind)
    fields = Fields(texts, lambda shape: _layout(shape, pattern, known, needs_date))
    checks = [fields.is_known]
    days, hours, minutes, seconds = _days(fields, checks), _hours(fields, checks), fields["m"], fields["s"]
    checks += [pc.less(minutes, 60), pc.less(seconds, 60), pc.equal(fields[""], fields["literal"])]
    ticks = _sum(*map(pc.multiply, (days, hours, minutes, seconds), (DAY, HOUR, MINUTE, SECOND)))
    if fields.has("f"):
        ticks = pc.add(ticks, pc.divide(pc.add(fields["f"], 5), 10))
    offsets = pa.scalar(0)
    if fields.has("sign"):
        size = pc.add(pc.multiply(fields["zh"], 60), rest := fields["zm"])
        checks += [pc.less(rest, 60), pc.less_equal(size, 14 * 60)]
        if needs_date and not getattr(kind, "tz", None) and not rules.settings.allow_data_truncation:
            checks += [pc.equal(size, 0), pc.equal(fields["after zone"], 0)]
        offsets = pc.multiply(size, fields["sign"])
        ticks = pc.subtract(ticks, pc.multiply(offsets, MINUTE))
    return pc.if_else(reduce(pc.and_, checks), ticks, None), offsets


def _sum(*terms: Any) -> Any:
    return reduce(pc.add, terms)


def _days(fields: Fields, checks: list[Any]) -> Any:
    """Days since 1970."""
    year_starts, leaps, full_years, month_starts, month_lengths = _calendar()
    years, day = fields["y"], fields["d"]
    if fields.has("yy"):
        years = pc.add(years, pc.multiply(_looked_up(full_years, fields["yy"]), fields["has yy"]))
    months = pc.add(_looked_up(leaps, years), fields["M"])
    checks.append(between(day, 1, _looked_up(month_lengths, months)))
    days = _sum(_looked_up(year_starts, years), _looked_up(month_starts, months), day)
    if fields.has("weekday"):
        weekday, found = fields["weekday"], floor_divmod(pc.add(days, 3), 7)[1]
        checks.append(pc.or_(pc.equal(weekday, 0), pc.equal(weekday, pc.add(found, 1))))
    return days


def _looked_up(table: pa.Array, indexes: Any) -> Any:
    return table[indexes.as_py()] if isinstance(indexes, pa.Scalar) else table.take(indexes)


@cache
def _calendar() -> list[pa.Array]:
    """Tables by year, by a year's last two digits, and by month. The months of a leap year are numbered from 101.

    The first and last years are left out, where an offset or a rounded fraction may go out of range.
    """
    leaps = [isleap(year) for year in range(10_000)]
    starts = list(accumulate((365 + leap for leap in leaps[1:9998]), initial=-1 - EPOCH // DAY))
    lengths = [[0, *(monthrange(year, month)[1] for month in range(1, 13)), *[0] * 87] for year in (2003, 2004)]
    before = [days for year in lengths for days in accumulate(year[:-1], initial=0)]
    tables = ([None, None, *starts[1:], None], [100 * leap for leap in leaps], list(map(full_year, range(100))))
    return [pa.array(table, pa.int64()) for table in (*tables, before, lengths[0] + lengths[1])]


def _hours(fields: Fields, checks: list[Any]) -> Any:
    hours = fields["H"]
    checks.append(between(hours, fields["first hour"], fields["last hour"]))
    if not fields.has("by twelve"):
        return hours
    wrapped = pc.multiply(pc.greater_equal(hours, 12).cast(pa.int64()), fields["by twelve"])
    return pc.add(hours, pc.multiply(pc.subtract(fields["afternoon"], wrapped), 12))


@lru_cache(4096)
def _layout(shape: str, pattern: str, known: Culture, needs_date: bool) -> Layout | None:
    """None for what is left to `parse_time`: a partial date, a field that is given twice, or digits in a name."""
    try:
        parts, literal = _split(shape.strip(), pattern, known)
    except (ValueError, KeyError, ExpressionError):
        return None
    given = [field for field, _ in parts.pieces if field] + list(parts.named)
    merged = ["y" if field == "yy" else "H" if field in _HOURS else field for field in given]
    if len(set(merged)) < len(merged) or len(dict(parts.pieces).get("y", "")) > 4:
        return None
    if "y" not in merged and (needs_date or not {"M", "d", "weekday"}.isdisjoint(merged)):
        return None
    period, clock = parts.named.get("t"), next((field for field in given if field in _HOURS), "")
    first, last = _HOURS[clock][0 if period is None else 1 + period] if clock else (0, 0)
    by_twelve = clock in ("h", "hour")
    constants = {field: value for field, value in {"y": 2000, "M": 1, "d": 1}.items() if field not in merged}
    constants |= parts.named | {
        "weekday": parts.named.get("weekday", -1) + 1,
        "has yy": "yy" in given,
        "first hour": first,
        "last hour": last,
        "by twelve": by_twelve,
        "afternoon": by_twelve and bool(period),
        "literal": literal,
    }
    pieces: list[tuple[str, str]] = []
    for field, written in parts.pieces:
        if field == "z" and written.startswith(("+", "-")):
            pieces += zip(("zh", "zm"), split_offset(written), strict=True)
            is_last = shape.strip().endswith(written) and not any(text for _, text in parts.pieces[len(pieces) - 1 :])
            constants |= {"sign": -1 if written[0] == "-" else 1, "after zone": not is_last}
        else:
            pieces.append(("H" if field in _HOURS else field, written))
    return layout_of(shape, pieces, {field: int(value) for field, value in constants.items()})


def _split(shape: str, pattern: str, known: Culture) -> tuple[Parts, int]:
    """The parts, and the digits of the pattern's own text as one number."""
    if not pattern:
        names = (*known.months, *known.short_months, *known.genitive_months, *known.days, *known.short_days)
        if any(re.match(r"\D+\d", name) for name in names):
            raise ValueError("the shape hides which name it has")
        return split_datetime(shape, known), 0
    literal = re.sub("[^0-9]", "", "".join(text for field, text in tokenize(pattern, known) if not field))
    return split_exact(shape, shape_of(pattern), known), int(literal or 0)


@lru_cache(4096)
def _span_layout(shape: str, pattern: str) -> Layout | None:
    found = span_grammar(pattern).fullmatch(shape.strip())
    if not found:
        return None
    pieces = [(name.lower(), written) for name, written in found.groupdict().items() if written]
    return layout_of(shape, pieces, {"sign": -1 if "sign" in dict(pieces) else 1})
