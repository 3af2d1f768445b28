"""The stand-in's failures, which replace sqlglot's warnings."""

import logging
from threading import get_ident

from sqlglot import Parser, exp
from sqlglot.tokenizer_core import Token

from shared.databases.model import DatabaseError
from shared.errors import CannotRunHere


class Unsupported(DatabaseError, CannotRunHere):
    """SQL that may be valid, but that the stand-in cannot run faithfully. No CATCH block sees this error."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"The --local stand-in cannot run {' '.join(what.split())[:300]}. "
            "If the SQL is right, point --overrides at a real server for this linked service."
        )


class SetUpFailed(DatabaseError, CannotRunHere):
    """The stand-in could not be made."""


class EndlessLoop(Unsupported):
    def __init__(self) -> None:
        super().__init__("a WHILE that goes round and changes nothing. It may be looking for rows that were not loaded")


class Interrupted(DatabaseError):
    def __init__(self) -> None:
        super().__init__("The statement was interrupted.")


def parse_quietly(parser: Parser, tokens: list[Token], sql: str) -> list[exp.Expr | None]:
    """Drops this thread's warnings about unsupported syntax, for which the stand-ins raise a clearer error."""
    logger, thread = logging.getLogger("sqlglot"), get_ident()
    logger.addFilter(other_threads := lambda record: record.thread != thread)
    try:
        return parser.parse(tokens, sql)
    finally:
        logger.removeFilter(other_threads)
