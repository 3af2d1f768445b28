"""`times.format_time` for a column."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from shared.expressions.cultures import Culture, culture
from shared.expressions.dates import Timestamp, Token, expand, tokenize
from shared.expressions.dates.formatting import format_field
from shared.expressions.dates.timestamp import DAY, MINUTE, SECOND
from shared.formats.kernels import between, floor_divmod, only_where, sliced
from shared.formats.text import joined, map_distinct, to_text
from shared.mapping.bulk.fixed_width import ISO, rearranged
from shared.mapping.rules import Rules
from shared.mapping.times import EPOCH, has_period, is_date_or_timestamp, offset_text

# Where each token stands in `yyyy-MM-dd HH:mm:ss`.
_SLICES = {"yyyy": (0, 4), "yy": (2, 4), "MM": (5, 7), "dd": (8, 10), "HH": (11, 13), "mm": (14, 16), "ss": (17, 19)}
# The one of those that decides each other field's text.
_DECIDED_BY = {"y": "yyyy", "M": "MM", "d": "dd", "H": "HH", "h": "HH", "t": "HH", "m": "mm", "s": "ss"}
_LAST = Timestamp.nearest(1 << 62).ticks - EPOCH


def format_ticks(ticks: pa.Array, kind: pa.DataType, rules: Rules) -> pa.Array:
    pattern, known = rules.pattern(kind), culture(rules.culture_name)
    if is_date_or_timestamp(kind):
        return format_moments(ticks, pattern, known, "+00:00" if getattr(kind, "tz", None) else "")
    if len(pattern) == 1:
        return to_text(pc.multiply_checked(ticks, 100).view(pa.duration("ns")))
    days, clock = floor_divmod(pc.abs_checked(ticks), DAY)
    moments, tokens = _Moments(pc.subtract(clock, EPOCH), known, ""), tokenize(pattern)
    parts = [pc.if_else(pc.less(ticks, 0), "-", "")]
    for field, text in tokens:
        if field == "d":
            parts.append(pc.ascii_lpad(days.cast(pa.string()), len(text), "0"))
        elif field == "h" and not has_period(pattern):
            parts.append(moments.text((Token("H", text.upper()),), 0))
        else:
            parts.append(moments.text((Token(field, text),), 0))
    keeps_days = rules.settings.allow_data_truncation or any(token.field == "d" for token in tokens)
    return joined(*parts) if keeps_days else only_where(pc.equal(days, 0), joined(*parts))


def format_moments(ticks: pa.Array, pattern: str, known: Culture, suffix: str = "", minutes: Any = None) -> pa.Array:
    """With `minutes`, each time is shown at that offset from UTC."""
    if minutes is not None:
        ticks = pc.add(ticks, pc.multiply(minutes, MINUTE))
    pattern, known = expand(pattern, known)
    ticks = only_where(between(ticks, -EPOCH, _LAST), ticks)
    moments, tokens = _Moments(ticks, known, suffix), tokenize(pattern, known)
    if any(field for field, _ in tokens) and all(text in _SLICES for field, text in tokens if field):
        return only_where(ticks.is_valid(), rearranged(moments.iso, ISO, tokens))
    parts: list[Any] = []
    for index, (field, text) in enumerate(tokens):
        is_offset = minutes is not None and field in ("z", "K")
        part = _offset_texts(minutes, text) if is_offset else moments.text(tokens, index)
        if field == "F":  # Without digits, it takes away the point before it.
            before = _joined(parts, ticks)
            is_bare = pc.and_(pc.equal(part, ""), pc.ends_with(before, "."))
            parts = [pc.if_else(is_bare, sliced(before, 0, -1), before)]
        parts.append(part)
    return _joined(parts, ticks)


def _joined(parts: list[Any], ticks: pa.Array) -> pa.Array:
    if all(isinstance(part, str) for part in parts):
        return pc.if_else(ticks.is_valid(), "".join(parts), None)
    return only_where(ticks.is_valid(), joined(*parts))


def _offset_texts(minutes: Any, token: str) -> pa.Array | str:
    if isinstance(minutes, pa.Scalar):
        return offset_text(minutes.as_py(), token)
    return map_distinct(minutes, lambda offset: offset_text(offset, token), pa.string())


class _Moments:
    def __init__(self, ticks: pa.Array, known: Culture, suffix: str) -> None:
        self.ticks, self.known, self.suffix = ticks, known, suffix
        seconds, self.rests = floor_divmod(ticks, SECOND)
        self.seconds = seconds.view(pa.timestamp("s"))
        self.iso = self.seconds.fill_null(0).cast(pa.string())

    @cached_property
    def fractions(self) -> pa.Array:
        """Seven digits after a leading 1."""
        return pc.add(self.rests, SECOND).cast(pa.string())

    def text(self, tokens: tuple[Token, ...], index: int) -> pa.Array | str:
        """What the token at this index writes."""
        field, text = tokens[index]

        def one_value(ticks: int) -> str:
            return format_field(Timestamp(ticks + EPOCH).clock, self.suffix, tokens, index, self.known)

        if not field:
            return text
        if text in _SLICES:
            return sliced(self.iso, *_SLICES[text])
        if field in "fF":
            digits = sliced(self.fractions, 1, 1 + len(text))
            return digits if field == "f" else pc.ascii_rtrim(digits, "0")
        if field == "d" and len(text) > 2:
            return self._by_key(pc.day_of_week(self.seconds), one_value)
        if field in _DECIDED_BY:
            return self._by_key(sliced(self.iso, *_SLICES[_DECIDED_BY[field]]), one_value)
        return one_value(0)

    def _by_key(self, keys: pa.Array, one_value: Callable[[int], str]) -> pa.Array:
        """Formats one row for each distinct key, and gives its text to all rows with that key."""
        encoded = only_where(self.ticks.is_valid(), keys).dictionary_encode()
        if not len(encoded.dictionary):
            return pa.nulls(len(keys), pa.string())
        samples = self.ticks.take(pc.inverse_permutation(encoded.indices, max_index=len(encoded.dictionary) - 1))
        return pa.array(list(map(one_value, samples.to_pylist())), pa.string()).take(encoded.indices)
