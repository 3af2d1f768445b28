"""Makes up a value that suits a shape. The same shape, row and day always give the same value."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from headrace.trying.shapes import NEEDED, Shape, Wish
from shared.expressions import ExpressionError, ValueScope, evaluate, lookup, to_text

ROWS = 3
_DEEPEST, _MOST_ITEMS = 12, 200
# Tried in order on a name's words, such as "source file name".
_BY_NAME = {
    "columns": r"\b(columns|fields|(columns?|fields?|select) list)$",
    "name": r"\b(column|col|field)( name)?$",
    "sql": r"\b(sql|query|statement|script)( text| string)?$",
    "url": r"\b(url|uri|endpoint)$",
    "file": r"\bfile ?name$|\bfile$",
    "guid": r"\b(run id|guid|uuid)$",
    "bool": r"^(is|has|should|enable|use)\b|\b(enabled|active|exists|flag)$",
    "int": r"\b(id|key|count|cnt|number|num|no|year|month|day|hour|size|days|hours|minutes|seconds|rows|total)$",
    "date": r"(date|time|timestamp)\b|\b(water ?mark|modified|created|updated|last run)\b|\b(dt|dttm|ts|at)$",
}
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# The start of a range is earlier than other dates, so that an incremental load finds rows.
_EARLY = re.compile("water.?mark|last.?(run|load|sync|exec)|start|begin|from|prev", re.I)
_LATE = re.compile("new|max|current", re.I)
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
# The pattern of a date that an expression splits, by the separator.
_SPLIT_DATES = {"/": "yyyy/MM/dd", ".": "yyyy.MM.dd", " ": "yyyy-MM-dd HH:mm:ss"} | dict.fromkeys(
    ("T", ":"), "yyyy-MM-ddTHH:mm:ss"
)
_FIXED = {
    "sql": "SELECT * FROM made_up",
    "condition": "1 = 1",
    "columns": "*",
    "clause": "",
    "url": "https://made-up.invalid/",
    "time": "12:00:00",
}


def looks_of(shape: Shape) -> str:
    """Of a whole shape. Where nothing that reads it tells, the literals that it is compared with or its name may."""
    if shape.looks:
        return shape.looks
    if shape.type in ("int", "float", "bool"):
        return "bool" if shape.type == "bool" else "int"
    for value in (wish.value for wish in shape.wishes if wish.test in ("equals", "greater", "less")):
        if isinstance(value, int | float):
            return "bool" if isinstance(value, bool) else "int"
        if isinstance(value, str) and value:
            return "date" if _DATE.match(value) else ""
    names = (" ".join(_WORDS.findall(name)).lower() for name in shape.other_names)
    return next((looks for name in names for looks, pattern in _BY_NAME.items() if re.search(pattern, name)), "")


def is_met(wish: Wish, value: Any) -> bool:
    if wish.test == "empty":
        return (value in (None, "", [], {})) == wish.holds
    if isinstance(value, dict | list):
        has = lookup(value, to_text(wish.value)) is not None if isinstance(value, dict) else wish.value in value
        return wish.test != "contains" or has == wish.holds
    mine, theirs = _comparable(value), _comparable(wish.value)
    if wish.test in ("greater", "less"):
        return type(mine) is type(theirs) and (mine > theirs if wish.test == "greater" else mine < theirs) == wish.holds
    if wish.test == "equals":
        return bool(mine == theirs) == wish.holds
    test = {"startswith": str.startswith, "endswith": str.endswith, "contains": str.__contains__}[wish.test]
    return test(to_text(value), to_text(wish.value)) == wish.holds


def suits(shape: Shape, value: Any, depth: int = 0) -> bool:
    """Whether a real value has what the run needs in order to go on."""
    shape = shape.whole()
    needed = [wish for wish in shape.wishes if wish.weight >= NEEDED]
    if not all(is_met(wish, value) for wish in needed):
        return False
    if isinstance(value, list) and shape.element and depth < _DEEPEST:
        return all(suits(shape.element, item, depth + 1) for item in value[:ROWS])
    if isinstance(value, dict) and depth < _DEEPEST:
        return all(suits(shape.field(key), item, depth + 1) for key, item in value.items())
    return value is not None or not (shape.fields or shape.element or shape.parsed or shape.looks)


def lacks_number(shape: Shape, value: Any) -> bool:
    """Whether a whole shape is used as a number or a Boolean, and the value is neither."""
    return shape.looks in ("int", "bool") and not isinstance(_comparable(value), float)


def _score(shape: Shape, value: Any, plain: Any) -> float:
    """A value that its readers would refuse is taken only if the run needs it."""
    is_odd_name = shape.looks == "name" and isinstance(_comparable(value), float)
    is_odd_date = shape.looks == "date" and not _DATE.match(to_text(value))
    is_short = len(to_text(value)) < shape.least
    fits = value == plain or not (is_odd_name or is_odd_date or is_short or lacks_number(shape, value))
    weight = NEEDED - 0.5 if shape.looks == "date" else NEEDED / 4
    return sum(wish.weight for wish in shape.wishes if is_met(wish, value)) + fits * weight


def _comparable(value: Any) -> Any:
    text = to_text(value)
    if text.lower() in ("true", "false"):
        return float(text.lower() == "true")
    return float(text) if re.fullmatch(r"-?\d+(\.\d+)?", text) else text


class Values:
    def __init__(self, now: datetime) -> None:
        self._yesterday = now - timedelta(days=1)

    def of(self, shape: Shape, row: int = 1, depth: int = 0) -> Any:
        shape = shape.whole()
        if depth > _DEEPEST:
            return None
        if shape.parsed and shape.type != "string" and (shape.type or shape.fields or shape.element):
            shape = shape.becomes(shape.parsed).whole()
        elif shape.parsed:
            return json.dumps(self.of(shape.parsed, row, depth + 1))
        if shape.type == "array" or (shape.element and not shape.fields and shape.type in ("", "object")):
            return self._array(shape, row, depth)
        if shape.type == "object" or (shape.fields and not shape.type):
            return self._object(shape, row, depth)
        return self._scalar(shape, row, depth)

    def rows(self, shape: Shape, count: int = ROWS) -> list[dict[str, Any]]:
        shape = shape.whole()
        if not shape.fields:
            shape.field("id"), shape.field("name")
        return [self._object(shape, row, 0) for row in range(1, count + 1)]

    def completed(self, shape: Shape, value: Any) -> Any:
        """A given value, with any properties that are read and that it lacks."""
        shape = shape.whole()
        if isinstance(value, list) and shape.element:
            return [self.completed(shape.element, item) for item in value]
        if not isinstance(value, dict):
            return value
        lacking = {field.name: self.of(field) for field in shape.fields.values() if lookup(value, field.name) is None}
        return {key: self.completed(shape.field(key), item) for key, item in value.items()} | lacking

    def _array(self, shape: Shape, row: int, depth: int) -> list[Any]:
        if wants_none(shape):
            return []
        item = Shape(shape.name.removesuffix("s")).becomes(shape.item())
        own = {index: Shape(item.name).becomes(each).whole() for index, each in shape.positions.items()}
        if len({(each.type, each.looks) for each in own.values()}) < 2 or item.whole().fields:
            own = {}
        count = min(max(shape.least, 1), _MOST_ITEMS)
        items = [self.of(own.get(index, item), row + index, depth + 1) for index in range(count)]
        return items + [wish.value for wish in shape.wishes if wish.test == "contains" and wish.holds]

    def _object(self, shape: Shape, row: int, depth: int) -> dict[str, Any]:
        absent = set[str]()
        for wish in sorted(shape.wishes, key=lambda each: each.weight):
            if wish.test == "contains" and isinstance(wish.value, str):
                shape.field(wish.value)
                absent = absent - {wish.value.lower()} if wish.holds else absent | {wish.value.lower()}
        fields = (field for key, field in shape.fields.items() if key not in absent)
        return {field.name: self.of(field, row, depth + 1) for field in fields}

    def _scalar(self, shape: Shape, row: int, depth: int) -> Any:
        looks = looks_of(shape)
        candidates = [self._plain(shape, looks, row, depth)]
        candidates += [value for wish in shape.wishes for value in _candidates(wish, candidates[0], shape.wishes)]
        best = max(candidates, key=lambda value: _score(shape, value, candidates[0]))
        if shape.type == "string":
            return to_text(best)
        number = _comparable(best)
        if shape.type in ("int", "float", "bool"):
            return {"int": int, "float": float, "bool": bool}[shape.type](number if isinstance(number, float) else row)
        compared = [wish.value for wish in shape.wishes if wish.test in ("equals", "greater", "less")]
        if compared and not isinstance(compared[0], str | None) and isinstance(number, float):
            return type(compared[0])(number)
        return best

    def _plain(self, shape: Shape, looks: str, row: int, depth: int) -> Any:
        """Text where it can be, since text converts to the most. Plain cells are row numbers, so that joins match."""
        name = next(iter(shape.other_names), "value")
        if shape.parts and looks not in ("date", "url"):
            parts = Shape(name).becomes(shape.parts).whole()
            for part in (parts.item(), *parts.positions.values()):
                part.type = "string"
            pieces = map(to_text, self._array(parts, row, depth))
            text = shape.separator.join(piece.partition(shape.separator or "\0")[0] for piece in pieces)
            return text + (shape.format or ".csv") if looks == "file" and shape.separator != "." else text
        if looks == "date":
            names = " ".join(shape.other_names)
            day = self._yesterday - timedelta(days=7 * bool(_EARLY.search(names) and not _LATE.search(names)))
            return self._date(day, shape.format or _SPLIT_DATES.get(shape.separator, ""))
        if looks == "bool":
            return "true" if shape.type == "string" else True
        if looks == "guid":
            return f"00000000-0000-4000-a000-{row:012}"
        if looks in _FIXED and (shape.is_read or shape.looks):
            return _FIXED[looks]
        if looks == "int" or not (shape.is_read or shape.looks):
            return str(row).rjust(min(shape.least, _MOST_ITEMS), "1")
        if re.search("(status|state|result)$", name, re.I):
            return "Succeeded"
        text = f"{re.sub(r'[^A-Za-z0-9]+', '_', name).strip('_') or 'value'}{row}".ljust(min(shape.least, 999), "1")
        return text + (shape.format or ".csv") if looks == "file" else text

    def _date(self, moment: datetime, pattern: str) -> str:
        scope = ValueScope(parameters={"day": f"{moment:%Y-%m-%d}", "pattern": pattern or "yyyy-MM-dd"})
        with suppress(ExpressionError):
            return str(evaluate("@formatDateTime(pipeline().parameters.day, pipeline().parameters.pattern)", scope))
        return f"{moment:%Y-%m-%d}"


def wants_none(shape: Shape) -> bool:
    """Whether a whole shape needs to be empty. A mere preference would leave the activities after it nothing to do."""
    return sum(each.weight * (1 if each.holds else -1) for each in shape.wishes if each.test == "empty") >= NEEDED / 2


def wants_zero(count: Shape) -> bool:
    return any(each.weight >= NEEDED and is_met(each, 0) and not is_met(each, 1) for each in count.whole().wishes)


def _candidates(wish: Wish, plain: Any, wishes: list[Wish]) -> Iterator[Any]:
    if wish.test == "empty":
        yield ""
    elif wish.test in ("startswith", "endswith", "contains"):
        affixes = {each.test: to_text(each.value) for each in (*reversed(wishes), wish) if each.holds}
        stem, dot, extension = to_text(plain).partition(".")
        end = affixes.get("endswith", dot + extension)
        yield affixes.get("startswith", "") + stem + affixes.get("contains", "") + end
    elif isinstance(wish.value, bool):
        yield from (wish.value, not wish.value)
    elif wish.value is not None:
        yield wish.value
        for step in (1, -1):
            if isinstance(wish.value, int | float):
                yield wish.value + step
            elif re.fullmatch(r"-?\d{1,18}", wish.value):
                yield str(int(wish.value) + step)
            elif _DATE.match(wish.value):
                with suppress(ValueError, OverflowError):
                    yield (datetime.fromisoformat(wish.value[:10]) + timedelta(days=step)).date().isoformat()
