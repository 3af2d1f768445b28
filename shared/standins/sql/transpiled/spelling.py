"""Respells what sqlglot cannot parse in Db2's SQL, Teradata's, ODBC's, and Salesforce's SOQL."""

import re
from collections.abc import Callable
from datetime import UTC, datetime

from shared.standins.sql.errors import Unsupported

Rule = tuple[str, str | Callable[[re.Match[str]], str]]
_FIELD_AND_SIGN = r"([\w.]+)\s*(!=|<>|<=|>=|=|<|>)\s*"
_PERIODS = {"TODAY": "THIS_DAY", "YESTERDAY": "LAST_DAY", "TOMORROW": "NEXT_DAY"}


def respelled(sql: str, engine: str) -> str:
    quoted = r"'(?:[^'\\]|\\.)*'" if engine == "soql" else r"""'[^']*'|"[^"]*"|--.*|/\*[\s\S]*?\*/"""
    for pattern, replacement in _RULES.get(engine, ()):

        def replace(found: re.Match[str], replacement: str | Callable[[re.Match[str]], str] = replacement) -> str:
            if found["quoted"]:
                return found[0]
            return found.expand(replacement) if isinstance(replacement, str) else replacement(found)

        sql = re.sub(f"(?i){pattern}|(?P<quoted>{quoted})", replace, sql)
    return sql


def _instant(found: re.Match[str]) -> str:
    try:
        return f"CAST('{datetime.fromisoformat(found[0].upper()).astimezone(UTC):%Y-%m-%d %H:%M:%S.%f}' AS DATETIME(6))"
    except ValueError:
        raise Unsupported(f"the time {found[0]}") from None


def _period(found: re.Match[str]) -> str:
    """A date literal such as LAST_N_DAYS:7 is a range. Days are UTC's, and weeks start on Sunday."""
    field, sign, word = found[1], found[2], found[3].upper()
    parts = re.fullmatch(r"(THIS|LAST|NEXT)_(?:N_|(90)_)?(DAY|WEEK|MONTH|QUARTER|YEAR)S?", _PERIODS.get(word, word))
    if not parts:
        raise Unsupported(f"the SOQL date literal {word}")
    which, unit, many = parts[1], parts[3], found[4] or parts[2]
    count = int(many or 1)
    # Only the last so many days take in the present one.
    first, last = {"THIS": (0, 1), "NEXT": (1, count + 1), "LAST": (-count, int(bool(many) and unit == "DAY"))}[which]
    now = f"DATE_TRUNC('{unit}', CURRENT_DATE)"
    if unit == "WEEK":
        now = "(CURRENT_DATE - INTERVAL (EXTRACT(DOW FROM CURRENT_DATE)) DAY)"
    start, end = (f"({now} + INTERVAL ({offset}) {unit})" for offset in (first, last))
    inside = f"({field} >= {start} AND {field} < {end})"
    bounds = {">": f">= {end}", ">=": f">= {start}", "<": f"< {start}", "<=": f"< {end}"}
    return f"{field} {bounds[sign]}" if sign in bounds else inside if sign == "=" else f"({inside} IS NOT TRUE)"


_RULES: dict[str, tuple[Rule, ...]] = {
    "db2": (
        (
            r"\bWITH\s+(?:UR|CS|RS|RR)\b(?=\s*(?:;|$))|\bFOR\s+(?:READ|FETCH)\s+ONLY\b|\bOPTIMIZE\s+FOR\s+\d+\s+ROWS?",
            "",
        ),
        (r"\bCURRENT\s+(DATE|TIMESTAMP|TIME)\b", r"CURRENT_\1"),
        (r"\bSYSIBM\.(?:SYSDUMMY1|DUAL)\b", "DUAL"),
        (r"([-+])\s*(\d+)\s+(YEAR|MONTH|DAY|HOUR|MINUTE|SECOND)S?\b", r"\1 INTERVAL '\2' \3"),
    ),
    # The drivers of Access, Excel and SQL Server quote names so.
    "odbc": ((r'(?<![\w\])"])\[([^\W\d][^]\[",\n]*)\]', r'"\1"'),),
    "teradata": ((r"\bLOCK(?:ING)?\s+(?:ROW|(?:TABLE|VIEW|DATABASE)\s+\S+)\s+(?:FOR|IN)\s+ACCESS\b", ""),),
    "soql": (
        (r"\{(?:ts|d)\s*('[^']*')\s*\}", r"CAST(\1 AS DATETIME(6))"),
        (r"\b\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[-+]\d\d:?\d\d)", _instant),
        (r"\b\d{4}-\d\d-\d\d\b", r"CAST('\g<0>' AS DATE)"),
        (rf"{_FIELD_AND_SIGN}(TODAY|YESTERDAY|TOMORROW|(?:THIS|LAST|NEXT|N)_\w+)\b(?:\s*:\s*(\d+))?", _period),
        (r"\bCOUNT\(\s*\)", "COUNT(*)"),
        (r"\bFIELDS\(\s*ALL\s*\)", "*"),
    ),
}
