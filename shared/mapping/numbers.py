"""Parses, converts and formats numbers and booleans as .NET does, one value at a time."""

import math
import re
import struct
from decimal import ROUND_DOWN, ROUND_HALF_UP, Context, Decimal, InvalidOperation
from functools import cache
from typing import NamedTuple

import pyarrow as pa

from shared.errors import ActivityError
from shared.expressions.cultures import culture
from shared.mapping.rules import ConversionError, Rules

_WIDE = Context(prec=400)
_SPACES = " \u00a0\u202f"
_NOT_FINITE = {"nan", "inf", "infinity", "∞"}
_STANDARD = re.compile(r"([DdFfNn])(\d{0,2})")
_CUSTOM = re.compile(r"([#0,]*[#0])(?:\.(0*)(#*))?")


class Style(NamedTuple):
    """What a number format asks for."""

    width: int  # the fewest digits before the point
    least: int  # and the fewest and the most after it
    most: int
    grouped: bool


def group_separators(culture_name: str) -> str:
    """Each character that may stand between groups of digits."""
    separator = culture(culture_name).group_separator
    return _SPACES if separator in _SPACES else separator.replace("’", "’'")


@cache
def grammar(culture_name: str) -> re.Pattern[str]:
    """Unlike .NET, accepts a group separator only between complete groups, so `1,5` is never read as 15.

    RE2 reads the pattern too.
    """
    group, point = group_separators(culture_name), culture(culture_name).decimal_separator
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{group}]\d{{2,3}})*[{group}]\d{{3}}|"
    return re.compile(rf"([-+]?)({whole})(?:[{point}](\d*))?([eE][-+]?\d{{1,4}})?", re.ASCII)


def parse_number(text: str, culture_name: str) -> Decimal:
    text = text.strip().replace("−", "-")
    if text.lower().removeprefix("-") in _NOT_FINITE:
        return Decimal(text.replace("∞", "inf"))
    found = grammar(culture_name).fullmatch(text)
    if not found or not (found[2] or found[3]):
        raise ConversionError(f"it is not a number in culture {culture_name}; check the column's type and culture")
    sign, whole, fraction, exponent = found.groups("")
    return Decimal(f"{sign}{re.sub('[^0-9]', '', whole)}.{fraction}{exponent}")


def parse_boolean(text: str) -> bool:
    try:
        return {"true": True, "false": False, "1": True, "0": False}[text.strip().lower()]
    except KeyError:
        raise ConversionError("it is not true, false, 1 or 0") from None


def fit_to_type(number: Decimal, kind: pa.DataType, rules: Rules) -> Decimal | int | float | bool:
    """The number as a value of the Arrow type. Raises ConversionError if it is out of range or loses digits."""
    if pa.types.is_floating(kind):
        return _floating(number, kind == pa.float32(), rules)
    if not number.is_finite() or (number and number.adjusted() > 80):
        raise ConversionError("it is out of range")
    if pa.types.is_boolean(kind):
        if number not in (0, 1):
            rules.check_truncation("its value, being neither 0 nor 1")
        return bool(number)
    scale = kind.scale if pa.types.is_decimal(kind) else 0
    cut = number.quantize(Decimal(1).scaleb(-scale), ROUND_DOWN, _WIDE)
    if pa.types.is_decimal(kind):
        fits = not cut or cut.adjusted() < kind.precision - scale
    else:
        low = -(2 ** (kind.bit_width - 1)) if pa.types.is_signed_integer(kind) else 0
        fits = low <= cut < low + 2**kind.bit_width
    if not fits:
        raise ConversionError("it is out of range; map it to a wider type")
    if cut != number:
        rules.check_truncation("digits")
    return cut if pa.types.is_decimal(kind) else int(cut)


def _floating(number: Decimal, single: bool, rules: Rules) -> float:
    """The nearest float. Rounding counts as truncation only if it changes the integer part."""
    value = float(number)
    try:
        value = struct.unpack("f", struct.pack("f", value))[0] if single else value
    except OverflowError:
        value = math.inf
    if not number.is_finite():
        return value
    if math.isinf(value):
        raise ConversionError("it is out of range; map it to a wider type")
    digits = len(number.normalize(_WIDE).as_tuple().digits)
    if abs(value) >= (2**24 if single else 2**53) and Decimal(f"{value:.{digits - 1}e}") != number:
        rules.check_truncation("digits")
    return value


def style_of(pattern: str) -> Style:
    """Supports .NET's D, F and N, and patterns such as `#,##0.00`."""
    if standard := _STANDARD.fullmatch(pattern):
        letter, count = standard[1].upper(), int(standard[2] or (1 if standard[1] in "Dd" else 2))
        return Style(count, 0, 0, False) if letter == "D" else Style(1, count, count, letter == "N")
    if custom := _CUSTOM.fullmatch(pattern):
        before, needed, optional = custom.groups("")
        return Style(before.count("0"), len(needed), len(needed + optional), "," in before)
    raise ActivityError(f"The number format '{pattern}' is not supported; use one such as N2 or #,##0.00.")


def format_number(text: str, rules: Rules) -> str:
    """Formats a number given in invariant text."""
    known = culture(rules.culture_name)
    number = Decimal(text)
    if not rules.format or not number.is_finite():
        return text.replace(".", known.decimal_separator)
    width, least, most, grouped = style_of(rules.format)
    try:
        rounded = number.quantize(Decimal(1).scaleb(-most), ROUND_HALF_UP, _WIDE)
    except InvalidOperation:
        raise ConversionError("it is out of range") from None
    whole, _, fraction = f"{rounded.copy_abs():f}".partition(".")
    whole, fraction = whole.lstrip("0").zfill(width), fraction.rstrip("0").ljust(least, "0")
    if grouped:
        whole = re.sub(r"(?<=\d)(?=(\d{3})+$)", known.group_separator, whole)
    return "-" * (rounded < 0) + whole + (known.decimal_separator + fraction if fraction else "")
