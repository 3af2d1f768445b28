"""Functions that DuckDB has only in part. The rest is computed for each distinct set of arguments."""

import gzip
import hashlib
import re
from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from functools import partial

from shared.databases.model import DatabaseError
from shared.definitions.mapping import TypeConversionSettings
from shared.duck import let
from shared.errors import ActivityError
from shared.expressions import ExpressionError
from shared.expressions.cultures import culture as find_culture
from shared.expressions.dates.formatting import format_datetime
from shared.mapping.numbers import format_number, style_of
from shared.mapping.rules import Rules
from shared.standins.sql.errors import Unsupported
from shared.standins.sql.tsql import messages, per_row, times
from shared.standins.sql.tsql.conversions import constant, convert
from shared.standins.sql.tsql.functions import dates, json_text
from shared.standins.sql.tsql.operators import as_text
from shared.standins.sql.tsql.scope import Scope
from shared.standins.sql.tsql.types import NUMBERS, NVARCHAR, TIMES, VARBINARY, VARCHAR, Value

_HASHES = {"MD5": "md5", "SHA": "sha1", "SHA1": "sha1", "SHA2_256": "sha256"}
_PLACEHOLDER = re.compile(r"%%|%([-+0 #]*\d*(?:\.\d+)?)(?:I64|[hl])?([sdiuxXo])")


def filled(message: str, fillers: per_row.Texts) -> str:
    """As RAISERROR and FORMATMESSAGE fill a message in."""
    left = iter(fillers)

    def fill(found: re.Match[str]) -> str:
        if not found[2]:
            return "%"
        if (filler := next(left, None)) is None:
            return "(null)"
        is_number = found[2] != "s" and re.fullmatch(r"-?\d+", filler)
        return f"%{found[1]}{found[2]}" % int(filler) if is_number else f"%{found[1]}s" % filler

    return _PLACEHOLDER.sub(fill, message)


def _format_message(scope: Scope, message: Value, *fillers: Value) -> Value:
    if message.type.family != "text" and not scope.frame.session.describing:
        if scope.sources and message.literal is None:
            raise Unsupported("FORMATMESSAGE with a message's number that may differ by row")
        message = constant(messages.find(scope.frame, scope.frame.session.evaluate(message.sql))[1])
    arguments = [as_text(each) for each in (message, *fillers)]
    return per_row.computed(
        scope, "FORMATMESSAGE", arguments, NVARCHAR.sized(2047), lambda texts: texts[0] and filled(texts[0], texts[1:])
    )


def _number_in_sql(value: Value, form: Value, culture: Value | None) -> Value | None:
    """FORMAT of an exact number in US English, for the usual patterns such as N2 and #,##0.00."""
    usual = re.fullmatch(r"(?i)[NF]\d?|(#,##)?0(\.0{1,9})?", str(form.literal)) and isinstance(form.literal, str)
    is_exact = value.type.family == "integer" or (value.type.family == "decimal" and value.type.size < 29)
    if not (usual and is_exact) or (culture and str(culture.literal).lower() != "en-us"):
        return None
    _, places, _, is_grouped = style_of(form.literal)
    whole = "CAST(trunc(abs(v)) AS HUGEINT)"
    whole = f"format('{{:,}}', {whole})" if is_grouped else whole
    fraction = f" || right(CAST(v AS VARCHAR), {places + 1})" * bool(places)
    rounded = f"CAST({value.sql} AS DECIMAL(38, {places}))"
    return Value(let(rounded, f"if(v < 0, '-', '') || {whole}{fraction}"), NVARCHAR.sized(4000))


def _format(scope: Scope, value: Value, form: Value, culture: Value | None = None) -> Value:
    if quick := dates.format_in_sql(value, form, culture) or _number_in_sql(value, form, culture):
        return quick
    family = value.type.family

    def compute(texts: per_row.Texts) -> str | None:
        written, pattern, name = texts
        if written is None or pattern is None:
            return None
        try:
            if family in NUMBERS[1:]:
                return format_number(f"{Decimal(written):f}", Rules(TypeConversionSettings(), pattern, name or ""))
            if family in TIMES[1:] and not re.search(r"[zK]|^[oOuUrR]$", pattern):
                return format_datetime(datetime.fromisoformat(written), pattern, find_culture(name or "en-US"))
        except (ActivityError, ExpressionError):
            pass
        raise Unsupported(f"FORMAT of {value.type.name} with '{pattern}'")

    subject = Value(f"strftime({times.local(value)}, '%Y-%m-%d %H:%M:%S.%f')", VARCHAR) if family in TIMES else value
    return per_row.computed(
        scope, "FORMAT", [subject, form, culture or Value("NULL", VARCHAR)], NVARCHAR.sized(4000), compute
    )


def _of_bytes(scope: Scope, name: str, value: Value, change: Callable[..., bytes | None], *others: Value) -> Value:
    """`change` is given the value's bytes, and then the others as text."""

    def compute(texts: per_row.Texts) -> str | None:
        try:
            changed = None if None in texts else change(bytes.fromhex(texts[0] or ""), *texts[1:])
            return None if changed is None else changed.hex()
        except (OSError, EOFError):
            raise DatabaseError(f"The data that {name} was given is not valid.") from None

    digits = Value(f"hex({convert(value, VARBINARY).sql})", VARCHAR)
    arguments = [digits, *map(as_text, others)]
    return Value(f"unhex({per_row.computed(scope, name, arguments, VARCHAR, compute).sql})", VARBINARY)


def _by_passphrase(name: str, scope: Scope, passphrase: Value, value: Value, *authenticator: Value) -> Value:
    from shared.standins.sql.tsql.functions import passphrases

    if authenticator:
        raise Unsupported(f"{name} with an authenticator")
    change = passphrases.encrypt if name == "ENCRYPTBYPASSPHRASE" else passphrases.decrypt
    return _of_bytes(scope, name, value, change, passphrase)._replace(type=VARBINARY.sized(8000))


def _hashbytes(scope: Scope, algorithm: Value, value: Value) -> Value:
    name = str(algorithm.literal or scope.frame.session.evaluate(as_text(algorithm).sql)).upper()
    if name in _HASHES:
        return Value(f"unhex({_HASHES[name]}({convert(value, VARBINARY).sql}))", VARBINARY.sized(8000))
    if name != "SHA2_512" and not scope.frame.session.describing:
        raise Unsupported(f"HASHBYTES with the algorithm {name}")
    digest = _of_bytes(scope, "HASHBYTES", value, lambda data: hashlib.sha512(data).digest())
    return digest._replace(type=VARBINARY.sized(8000))


FUNCTIONS: dict[str, Callable[..., Value]] = {
    "FORMAT": _format,
    "FORMATMESSAGE": _format_message,
    "HASHBYTES": _hashbytes,
    "COMPRESS": lambda scope, value: _of_bytes(scope, "COMPRESS", value, lambda data: gzip.compress(data, mtime=0)),
    "DECOMPRESS": lambda scope, value: _of_bytes(scope, "DECOMPRESS", value, gzip.decompress),
    **{name: partial(_by_passphrase, name) for name in ("ENCRYPTBYPASSPHRASE", "DECRYPTBYPASSPHRASE")},
    "JSON_MODIFY": json_text.modify,
}
