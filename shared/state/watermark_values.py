"""A watermark's value is stored as text. Its kind says how to read that."""

from collections.abc import Callable
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any, Literal

from shared.clock import assume_utc
from shared.errors import UsageError


def _time(text: str) -> datetime:
    return assume_utc(datetime.fromisoformat(text)).astimezone(UTC)


def _number(text: str) -> Decimal:
    if not (number := Decimal(text)).is_finite():
        raise ValueError(text)
    return number


def _whole(bits: int, is_signed: bool) -> tuple[Callable[[str], Any], str]:
    allowed = range(-(1 << bits - 1), 1 << bits - 1) if is_signed else range(1 << bits)

    def read(text: str) -> int:
        if int(text) not in allowed:
            raise ValueError(text)
        return int(text)

    return read, f"a whole number up to {allowed[-1]}"


_KINDS: dict[str, tuple[Callable[[str], Any], str]] = {
    "number": (_number, "a number"),
    "time": (_time, "a time such as 2024-01-31T10:00:00"),
    "date": (lambda text: datetime.fromisoformat(text).date(), "a date such as 2024-01-31"),
    "bytes": (lambda text: bytes.fromhex(text.removeprefix("0x")), "a row version such as 0x00000000000007d1"),
    "text": (str, "text"),
    **{f"{sign}int{bits}": _whole(bits, not sign) for sign in ("", "u") for bits in (8, 16, 32, 64)},
}


def require_kind(name: str, kind: str, text: str) -> Any:
    """The value. A time is in UTC. If the kind is not known yet, any text passes."""
    read, wanted = _KINDS[kind or "text"]
    try:
        return read(text)
    except (ValueError, ArithmeticError):
        raise UsageError(f"Watermark '{name}' cannot be '{text}'. It must be {wanted}.") from None


def compared(name: str, kind: str, text: str, other: str | None) -> Literal["same", "earlier", "later", "other"]:
    """By value, whatever the spelling. Only the database knows the order of text."""
    if text == other:
        return "same"
    value = require_kind(name, kind, text)
    if other is None or kind in ("", "text"):
        return "other"
    try:
        known = require_kind(name, kind, other)
    except UsageError:
        return "other"
    return "same" if value == known else "earlier" if value < known else "later"


def kind_of(text: str) -> str:
    """The widest kind that a stored value may have."""
    for kind in ("bytes",) if text.startswith("0x") else ("number", "time"):
        try:
            require_kind("", kind, text)
        except UsageError:
            continue
        return kind
    return "text"


def as_text(value: Any) -> str | None:
    if isinstance(value, bytes):
        return "0x" + value.hex()
    return value.isoformat() if isinstance(value, date) else None if value is None else str(value)
