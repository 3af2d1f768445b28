"""Java's SimpleDateFormat patterns as SQL. Time stamps are held in UTC, which is also the default zone."""

import re
from typing import Any

from shared.dataflows import types
from shared.dataflows.types import FlowError
from shared.dataflows.values import Value, embed, fill
from shared.re2 import escape_re2

_PIECE = re.compile(r"([A-Za-z])\1*|'(?:[^']|'')*+'|[^A-Za-z']+")
_NUMBERS = {
    "y": "year({0})",
    "M": "month({0})",
    "d": "day({0})",
    "D": "dayofyear({0})",
    "H": "hour({0})",
    "k": "(hour({0}) + 23) % 24 + 1",
    "h": "(hour({0}) + 11) % 12 + 1",
    "K": "hour({0}) % 12",
    "m": "minute({0})",
    "s": "second({0})",
    "S": "millisecond({0}) % 1000",
    "u": "isodow({0})",
    "F": "(day({0}) + 6) // 7",
    # Weeks start on Sunday, and the first is the one that holds 1 January.
    "Y": "year(CAST({0} AS DATE) + CAST(6 - dayofweek({0}) AS INTEGER))",
    "w": "(dayofyear(CAST({0} AS DATE) + CAST(6 - dayofweek({0}) AS INTEGER)) + 6) // 7",
    "W": "(day({0}) + 12 - dayofweek({0})) // 7",
}
_STRFTIME = {"yyyy": "%Y", "MM": "%m", "dd": "%d", "HH": "%H", "mm": "%M", "ss": "%S"}
_FIXED = {"G": "AD", "z": "UTC", "Z": "+0000", "X": "Z"}
_OFFSET = r"(?:GMT)?[+-](?:[01][0-9]|2[0-3])(?::?[0-5][0-9]|\b)|Z|UTC|GMT"
# The hours that Java gives a zone's short name, whatever the date. IST is left out: Java takes it for Israel's.
_ZONES = {
    "EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "AKST": -9, "AKDT": -8,
    "HST": -10, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "HKT": 8, "SGT": 8, "JST": 9,
    "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13,
}  # fmt: skip


def pieces(pattern: str, *, reading: bool = False) -> list[tuple[str, str]]:
    """Each run of one letter with that letter, and each stretch of plain text with none."""
    found = list(_PIECE.finditer(pattern))
    if sum(len(piece[0]) for piece in found) != len(pattern):
        raise FlowError(f"The date format '{pattern}' leaves a quote open.")
    result = []
    for piece in found:
        letter, text = (piece[1] or "").replace("L", "M"), piece[0]
        if letter and (letter not in (*_NUMBERS, *_FIXED, "E", "a") or (reading and letter in "FWG")):
            raise FlowError(f"The letter '{letter}' in the date format '{pattern}' is not supported.")
        result.append((letter, (text[1:-1].replace("''", "'") or "'") if text[0] == "'" else text))
    return result


def locale_of(name: str) -> Any:
    from babel import Locale, UnknownLocaleError

    try:
        return Locale.parse(name.replace("_", "-"), sep="-")
    except (UnknownLocaleError, ValueError, TypeError):
        raise FlowError(f"'{name}' is not a known locale.") from None


def _names(letter: str, wide: bool, locale: str) -> list[str]:
    """Months from January, or days from Monday."""
    known = locale_of(locale or "en-US")
    names = (known.months if letter == "M" else known.days)["format"]["wide" if wide else "abbreviated"]
    return [str(names[key]) for key in sorted(names)]


def _list(names: list[str]) -> str:
    return f"[{', '.join(map(embed, names))}]"


def _strftime(found: list[tuple[str, str]]) -> str | None:
    if all(not letter or text in _STRFTIME for letter, text in found):
        return embed("".join(_STRFTIME[text] if letter else text.replace("%", "%%") for letter, text in found))
    return None


def format_datetime(time: Value, pattern: str, locale: str = "") -> Value:
    found = pieces(pattern)
    if found and (plain := _strftime(found)):
        return fill(f"strftime({{0}}, {plain})", types.STRING, time)
    parts = ["CASE WHEN {0} IS NOT NULL THEN '' END"]
    for letter, text in found:
        if letter == "E" or (letter == "M" and len(text) > 2):
            parts.append(f"{_list(_names(letter, len(text) > 3, locale))}[{_NUMBERS[letter.replace('E', 'u')]}]")
        elif letter in _NUMBERS:
            century = " % 100" if text in ("yy", "YY") else ""
            parts.append(f"printf('%0{len(text)}d', {_NUMBERS[letter]}{century})")
        else:
            parts.append("strftime({0}, '%p')" if letter == "a" else embed(_FIXED.get(letter, text)))
    return fill(f"({' || '.join(parts)})", types.STRING, time)


def parse_datetime(text: Value, pattern: str, year: int, locale: str = "") -> Value:
    """Null where the text does not fit. As in Java, text after the pattern is ignored.

    Two-digit years fall within 80 years before and 20 after `year`.
    """
    found = pieces(pattern, reading=True)
    expression, groups, fields = "(?i)^", list[str](), {}
    for index, (letter, written) in enumerate(found):
        if not letter:
            expression += escape_re2(written)
            continue
        group = f"p.g{len(groups)}"
        groups.append(f"'g{len(groups)}'")
        if letter == "E" or (letter == "M" and len(written) > 2):
            full = [name.lower() for wide in (True, False) for name in _names(letter, wide, locale)]
            names = [name.removesuffix(".") for name in full]  # `Dez.` is also written `Dez`
            expression += f"({'|'.join(name.replace('.', '[.]') for name in sorted(names, key=len, reverse=True))})"
            expression += "[.]?" * (names != full)
            fields[letter] = f"((list_position({_list(names)}, lower({group})) - 1) % {len(names) // 2} + 1)"
        elif letter in _NUMBERS:
            following = found[index + 1] if index + 1 < len(found) else ("", "")
            abuts = following[0] in _NUMBERS and not (following[0] == "M" and len(following[1]) > 2)
            expression += f"[ \\t]*([0-9]{{{len(written)}}})" if abuts else "[ \\t]*([0-9]+)"
            fields[letter] = f"CAST({group} AS INTEGER)"
            if letter == "S":
                fields[letter] = f"CAST(rpad(lpad({group}, greatest(3, length({group}))::INTEGER, '0'), 6, '0') AS INT)"
            elif written in ("y", "yy", "Y", "YY"):
                near = f"({fields[letter]} + {100 - (year - 80) % 100}) % 100 + {year - 80}"
                fields[letter] = f"if(length({group}) = 2, {near}, {fields[letter]})"
        elif letter == "a":
            expression += "([AP]M)"
            fields["a"] = group
        else:
            expression += f"[ \\t]*({'|'.join([_OFFSET] if letter == 'X' else [_OFFSET, *_ZONES])})"
            offsets = " ".join(f"WHEN '{name}' THEN '{hours:+03}'" for name, hours in _ZONES.items())
            fields["z"] = group if letter == "X" else f"CASE upper({group}) {offsets} ELSE {group} END"
    if not groups:
        raise FlowError(f"The date format '{pattern}' has no date or time in it.")
    matched = f"regexp_extract({{0}}, {embed(expression)}, [{', '.join(groups)}])"
    sql = f"list_transform([{matched}], lambda p: CASE WHEN p.g0 <> '' THEN try({_assemble(fields)}) END)[1]"
    letters = [letter for letter, _ in found if letter]
    if len(set(letters)) == len(letters) and {"y", "M", "d"} <= set(letters) and (quick := _strftime(found)):
        # DuckDB also takes a year 0, which Java's calendar lacks.
        usual = f"try_strptime(if(regexp_matches({{0}}, '^[0-9]'), {{0}}, NULL), {quick})"
        sql = f"coalesce(list_filter([{usual}], lambda e: e >= DATE '0001-01-01')[1], {sql})"
    return fill(sql, types.TIMESTAMP, text)


def _assemble(fields: dict[str, str]) -> str:
    def within(letter: str, low: int, high: int | str) -> str:
        return f"CASE WHEN {fields[letter]} BETWEEN {low} AND {high} THEN {fields[letter]} END"

    afternoon = f" + if(upper({fields['a']}) = 'PM', 12, 0)" if "a" in fields else ""
    hours = {"H": (0, 23, ""), "k": (1, 24, " % 24"), "h": (1, 12, f" % 12{afternoon}"), "K": (0, 11, afternoon)}
    hour = next((within(key, low, high) + rest for key, (low, high, rest) in hours.items() if key in fields), "0")
    if "a" in fields and fields.keys() & {"H", "k"}:
        hour = f"CASE WHEN ({hour} >= 12) = (upper({fields['a']}) = 'PM') THEN {hour} END"
    minute, second = (within(letter, 0, 59) if letter in fields else "0" for letter in "ms")
    year = next((within(letter, 1, 290_000) for letter in "yY" if letter in fields), "1970")
    day = f"make_date({year}, {fields.get('M', 1)}, {fields.get('d', 1)})"
    if "w" in fields or ("Y" in fields and "y" not in fields):
        # As in Java, a week's year overrides the month and the day. Weeks are counted as in `_NUMBERS`.
        weeks, weekday = within("w", 1, 53) if "w" in fields else 1, fields.get("E") or fields.get("u", "0")
        first = f"make_date({year}, 1, 1)"
        day = f"({first} + CAST(({weeks} - 1) * 7 + {weekday} % 7 - dayofweek({first}) AS INTEGER))"
    elif "D" in fields and "d" not in fields:
        last = f"dayofyear(make_date({year}, 12, 31))"
        day = f"(make_date({year}, 1, 1) + {within('D', 1, last)} - 1)"
        if "M" in fields:
            day = f"CASE WHEN month({day}) = {fields['M']} THEN {day} END"
    if "E" in fields and "d" in fields:
        day = f"CASE WHEN isodow({day}) = {fields['E']} THEN {day} END"
    seconds = f"(({hour}) * 60 + {minute}) * 60 + {second}"
    if "z" in fields:
        digits = f"CAST(rpad(regexp_replace({fields['z']}, '[^0-9]', '', 'g'), 4, '0') AS INTEGER)"
        seconds += f" - if(contains({fields['z']}, '-'), -60, 60) * ({digits} // 100 * 60 + {digits} % 100)"
    return f"{day} + to_microseconds(CAST({seconds} AS BIGINT) * 1000000 + {fields.get('S', 0)})"
