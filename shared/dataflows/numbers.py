"""Java's DecimalFormat patterns."""

import re
from decimal import ROUND_HALF_EVEN, Context, Decimal
from typing import NamedTuple

from shared.dataflows import types
from shared.dataflows.dates import locale_of
from shared.dataflows.types import FlowError
from shared.dataflows.values import Value, embed, fill
from shared.re2 import escape_re2

_AFFIX = r"((?:'[^']*'|[^#0,.;'])*+)"
_PATTERN = re.compile(rf"{_AFFIX}([#0,]*+)(?:\.([#0]*+))?(?:E(0+))?{_AFFIX}")
_EXACT = Context(prec=1000, rounding=ROUND_HALF_EVEN)
_EXACT_DIGITS = 15  # a double keeps any so many


class NumberFormat(NamedTuple):
    positive: tuple[str, str]  # the prefix and the suffix
    negative: tuple[str, str]
    whole: str
    fraction: str
    exponent: str
    multiplier: int
    point: str
    separator: str

    def write(self, value: float | Decimal | None) -> str | None:
        if value is None:
            return None
        if isinstance(value, float):
            # Java writes no more than a double's shortest digits. Only where it must round do the others decide.
            number, shortest = Decimal(value * self.multiplier), Decimal(repr(value * self.multiplier))
            if number.is_finite() and shortest == _EXACT.quantize(shortest, Decimal(1).scaleb(-len(self.fraction))):
                number = shortest
        else:
            number = _EXACT.multiply(Decimal(value), self.multiplier)
        if number.is_nan():
            return "NaN"
        prefix, suffix = self.negative if number.is_signed() else self.positive
        return prefix + (self._digits(number.copy_abs()) if number.is_finite() else "∞") + suffix

    def _digits(self, number: Decimal) -> str:
        least, places, power = self.whole.count("0"), len(self.fraction), ""
        if self.exponent:
            most = len(self.whole)
            engineering = most > max(least, 1)
            number = Context(prec=max(1, (most if engineering else least) + places)).plus(number)
            shift = number.adjusted() // most * most if engineering else number.adjusted() - least + 1
            shift = shift if number else 0
            number, power = _EXACT.scaleb(number, -shift), f"E{'-' * (shift < 0)}{abs(shift):0{len(self.exponent)}}"
            places += most if engineering else 0
        whole, _, fraction = f"{_EXACT.quantize(number, Decimal(1).scaleb(-places)):f}".partition(".")
        fraction = fraction.rstrip("0").ljust(self.fraction.count("0"), "0")
        # A pattern without any 0, such as #.##, still writes the zero before the point.
        whole = whole.lstrip("0").zfill(least or ("0" not in self.fraction))
        if size := len(self.whole.rpartition(",")[2]) * ("," in self.whole):
            whole = self.separator.join([whole[max(0, end - size) : end] for end in range(len(whole), 0, -size)][::-1])
        return whole + (self.point + fraction if fraction else "") + power

    def write_in_sql(self, value: Value) -> tuple[Value, str] | None:
        """The text as `write` gives it, and a test for the values that have too many digits for this, if any can.

        None for a pattern that only `write` can follow.
        """
        places, least = len(self.fraction), self.whole.count("0") or int("0" not in self.fraction)
        group = len(self.whole.rpartition(",")[2]) * ("," in self.whole)
        if self.exponent or places > 9 or value.type.scale > 18 or (group and (group != 3 or least > 1)):
            return None
        factor = 10**places * self.multiplier
        if value.type.kind in ("float", "double"):
            is_negative, size = "signbit({0})", f"abs(CAST({{0}} AS DOUBLE) * {self.multiplier})"
            units = f"replace(printf('%.{places}f', {size}), '.', '')"
        elif value.type.scale > places:
            is_negative, scaled = "{0} < 0", f"(abs(CAST({{0}} AS DECIMAL(38, {value.type.scale}))) * {factor})"
            units = f"if({scaled} % 2 = 0.5, floor({scaled}), round({scaled}))"
        else:
            width = 18 if _EXACT_DIGITS + value.type.scale <= 18 else 38  # the product keeps the scale
            is_negative, units = "{0} < 0", f"abs(CAST({{0}} AS DECIMAL({width}, {value.type.scale}))) * {factor}"
        whole = f"printf('%0{max(least, 1)}d', a // {10**places})"
        whole = f"replace(format('{{:,}}', a // {10**places}), ',', {embed(self.separator)})" if group else whole
        digits = whole if least else f"if(a < {10**places}, '', {whole})"
        if places:
            fraction, kept = f"printf('%0{places}d', a % {10**places})", self.fraction.count("0")
            if kept < places:
                fraction = f"left({fraction}, {kept}) || rtrim({fraction}[{kept + 1}:], '0')"
            digits += f" || coalesce({embed(self.point)} || nullif({fraction}, ''), '')"
        affixes = zip(self.negative, self.positive, strict=True)
        prefix, suffix = (f"if({is_negative}, {embed(minus)}, {embed(plus)})" for minus, plus in affixes)
        text = f"({prefix} || list_transform([CAST({units} AS BIGINT)], lambda a: {digits})[1] || {suffix})"
        whole_digits = {"byte": 3, "short": 5, "integer": 10, "decimal": value.type.precision - value.type.scale}
        fits = 10 ** whole_digits.get(value.type.kind, _EXACT_DIGITS + 1) * factor <= 10**_EXACT_DIGITS
        is_long = fill(f"abs(CAST({{0}} AS DOUBLE)) >= {10**_EXACT_DIGITS // factor}", types.BOOLEAN, value)
        return fill(f"CASE WHEN {{0}} IS NOT NULL THEN {text} END", types.STRING, value), "" if fits else is_long.sql

    def read(self, text: Value) -> Value:
        """The number at the start of the text, as plain digits; null if there is none."""
        point, separator = escape_re2(self.point), escape_re2(self.separator)
        grouping = separator if "," in self.whole else ""
        number = f"([0-9][0-9{grouping}]*(?:{point}[0-9]*)?(?:E-?[0-9]+)?|{point}[0-9]+)"
        found = []
        for sign, affixes in (("-", self.negative), ("", self.positive)):
            prefix, suffix = map(escape_re2, affixes)
            found.append(f"'{sign}' || nullif(regexp_extract({{0}}, {embed(f'^{prefix}{number}{suffix}')}, 1), '')")
        plain = f"translate(coalesce({', '.join(found)}), {embed(self.point + self.separator)}, '.')"
        if self.multiplier > 1:
            plain = f"({plain} || 'E-{len(str(self.multiplier)) - 1}')"
        return fill(plain, types.STRING, text)


def number_format(pattern: str, locale: str = "") -> NumberFormat:
    parts = [_PATTERN.fullmatch(part) for part in pattern.split(";", 1)]
    first, last = parts[0], parts[-1]
    if not first or not last or not (first[2] or first[3]) or len(pattern) > 200:
        raise FlowError(f"'{pattern}' is not a number format, such as #,##0.00.")
    point, separator = ".", ","
    if locale:
        symbols = locale_of(locale).number_symbols["latn"]
        point, separator = symbols["decimal"], symbols["group"]

    def affixes(part: re.Match[str]) -> tuple[str, str]:
        prefix, suffix = (re.sub("'([^']*)'", lambda found: found[1] or "'", part[index]) for index in (1, 5))
        return prefix, suffix

    positive = affixes(first)
    negative = affixes(last) if len(parts) > 1 else ("-" + positive[0], positive[1])
    bare = re.sub("'[^']*'", "", first[0])
    multiplier = 100 if "%" in bare else 1000 if "‰" in bare else 1
    return NumberFormat(positive, negative, first[2], first[3] or "", first[4] or "", multiplier, point, separator)
