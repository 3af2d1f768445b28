"""Reads as much of a query as it takes to choose an API and to type the columns."""

import re
from typing import NamedTuple

from shared.errors import ActivityError

_TEXT = r"'(?:[^'\\]|\\.)*'"
_ODBC_TIME = re.compile(rf"\{{\s*(ts|d)\s*'([^']*)'\s*\}}|{_TEXT}", re.I)
_SELECT = re.compile(r"\s*SELECT\s(.*?)\sFROM\s+[\"\[]?(\w+)[\"\]]?(?:\s+(?:AS\s+)?(\w+))?", re.I | re.S)
_ITEM = re.compile(r"(?:(\w+)\s*\(\s*)?([\w.]*)[\s)]*(\w*)")


class Item(NamedTuple):
    """Something that is selected."""

    name: str  # of its column
    path: str
    function: str


class Query(NamedTuple):
    text: str
    object: str
    items: list[Item]
    needs_rest: bool  # Bulk API 2.0 has no functions, groups, offsets or subqueries among the columns


def in_soql(text: str) -> str:
    """The older connector also takes SQL's `{ts '...'}` and `{d '...'}`."""

    def literal(found: re.Match[str]) -> str:
        return found[0] if not found[1] else found[2] if found[1] in "dD" else f"{found[2].replace(' ', 'T')}Z"

    return _ODBC_TIME.sub(literal, text).strip().rstrip(";")


def parse(text: str) -> Query:
    outline = re.sub(_TEXT, "''", text)
    while (shorter := re.sub(r"(?i)\(\s*SELECT\b(?:[^()]|\((?!\s*SELECT\b)[^()]*\))*\)", "(?)", outline)) != outline:
        outline = shorter
    found = _SELECT.match(outline)
    if not found:
        raise ActivityError("A Salesforce query must have the form SELECT fields FROM object.")
    if re.search(r"(?i)\(\?\)|\bTYPEOF\b|\bFIELDS\s*\(", found[1]):
        raise ActivityError("A subquery, TYPEOF or FIELDS() among a query's columns is not supported. Name the fields.")
    items, unnamed = [], 0
    for written in found[1].split(","):
        item = _ITEM.match(written.strip())
        assert item
        function, path, alias = (item[1] or "").lower(), item[2], item[3]
        path = path.removeprefix(f"{found[3]}.")
        if function and not alias and function not in ("tolabel", "format", "convertcurrency"):
            alias, unnamed = f"expr{unnamed}", unnamed + 1
        items.append(Item(alias or path, path, function))
    needs_rest = "(" in found[1] or re.search(r"(?i)\s(GROUP\s+BY|OFFSET)\s", outline)
    return Query(text, found[2], items, bool(needs_rest))
