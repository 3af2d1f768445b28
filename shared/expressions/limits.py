"""Bounds on expressions. Each is at or above ADF's own, and is stated in docs/limits.md."""

from shared.expressions.errors import ExpressionError

SOURCE_LENGTH = 262_144
NESTING = 100
DATA_NESTING = 128
TEXT_LENGTH = 32_000_000
RANGE_COUNT = 100_000
XML_ELEMENTS = 1_000_000

# The total data that one evaluation may handle. A character counts as 1, an array item or a property as ITEM_COST.
WORK = 256_000_000
ITEM_COST = 64


def xpath_seconds(characters: int) -> float:
    """The processor time for one query on XML of that length."""
    return 2 + characters / 2_000_000


def check_text_length(length: int) -> None:
    if length > TEXT_LENGTH:
        raise ExpressionError(f"The result would have {length:,} characters. The limit is {TEXT_LENGTH:,}.")
