"""Functions of regular expressions. RE2 runs them wherever it gives Java's result, and Python does the rest."""

from collections.abc import Callable, Sequence
from typing import Any

from shared.dataflows import backtracking
from shared.dataflows.function_table import function, sql_list
from shared.dataflows.patterns import DOLLAR, ENDS_IN_BREAK, LAST_BREAK, Regex, regex, replacement
from shared.dataflows.scope import Scope
from shared.dataflows.types import BOOLEAN, STRING, Type, array_of
from shared.dataflows.values import Value, fill, literal
from shared.stopping import with_stop_signal

_NAME = "This regular expression"
_LAST_RE2_GROUP = 9


def _together(texts: Sequence[Value]) -> Value:
    """One list, which is null if any text is."""
    present = " AND ".join(f"{text.sql} IS NOT NULL" for text in texts)
    return Value(f"CASE WHEN {present} THEN [{sql_list(texts)}] END", array_of(STRING))


def _in_python(scope: Scope, work: Callable[..., Any], texts: Sequence[Value], result: Type) -> Value:
    return scope.in_python(_NAME, with_stop_signal(lambda values: work(*values)), _together(texts), result)


def _combined(scope: Scope, by_re2: Value, differs: list[Value], work: Callable[..., Any], *texts: Value) -> Value:
    """RE2's result, but Python's for the rows where any of `differs` holds."""
    if not differs:
        return by_re2
    test = f"({' OR '.join(one.sql for one in differs)})"
    return scope.in_python_where(_NAME, test, with_stop_signal(lambda values: work(*values)), _together(texts), by_re2)


def _matching(text: Value, *patterns: str) -> list[Value]:
    return [fill("regexp_matches({0}, {1})", BOOLEAN, text, literal("|".join(patterns)))] if patterns else []


def _for_re2(found: Regex, text: Value, *, may_take_break: bool) -> tuple[Value, list[Value], bool]:
    """The pattern, the tests for where it differs, and whether it takes a last line break into one more group."""
    assert found.re2 is not None
    pattern, differs_on = found.re2, found.differs_on
    takes_break = may_take_break and pattern.endswith(DOLLAR) and found.groups < _LAST_RE2_GROUP
    if takes_break:
        pattern = f"{pattern[:-1]}({LAST_BREAK})"
    if DOLLAR in pattern:
        pattern, differs_on = pattern.replace(DOLLAR, r"\z"), (*differs_on, ENDS_IN_BREAK)
    return literal(pattern), _matching(text, *differs_on), takes_break


def _is_found(text: str, java: str) -> bool:
    return backtracking.search(java, text) is not None


@function("regexMatch rlike", "ss", {1: regex})
def regex_match(scope: Scope, text: Value, pattern: Value) -> Value:
    if not scope.is_constant(pattern):
        if scope.can_call_python(text, pattern):
            return _in_python(scope, _is_found, [text, pattern], BOOLEAN)
        return fill("regexp_matches({0}, {1})", BOOLEAN, text, pattern)
    java = scope.constant(pattern)
    if java is None:
        return literal(None, BOOLEAN)
    found = regex(java)
    if found.re2 is None:
        return _in_python(scope, lambda one: _is_found(one, java), [text], BOOLEAN)
    (by_re2,) = _matching(text, found.re2.replace(DOLLAR, f"(?:{LAST_BREAK})"))
    return _combined(scope, by_re2, _matching(text, *found.differs_on), lambda one: _is_found(one, java), text)


@function("regexExtract", "sc|c", {1: regex})
def regex_extract(scope: Scope, text: Value, java: Any, group: Any = 1) -> Value:
    if java is None or group is None:
        return literal(None)
    found = regex(java := str(java))
    if not isinstance(group, int) or not 0 <= group <= found.groups:
        return fill("left({0}, 0)", STRING, text)

    def extract(one: str) -> str:
        return ((match := backtracking.search(java, one)) and match[group]) or ""

    if found.re2 is None or group > _LAST_RE2_GROUP:
        return _in_python(scope, extract, [text], STRING)
    pattern, differs, _ = _for_re2(found, text, may_take_break=group > 0)
    return _combined(
        scope, fill(f"regexp_extract({{0}}, {{1}}, {group})", STRING, text, pattern), differs, extract, text
    )


@function("regexReplace", "scs", {1: regex})
def regex_replace(scope: Scope, text: Value, java: Any, new: Value) -> Value:
    new = literal(scope.constant(new)) if scope.is_constant(new) else new
    if java is None or new.python is None:
        return literal(None)
    found = regex(java := str(java))
    parts = replacement(new.python, found) if new.is_known else None

    def replace(one: str, written: str) -> str:
        return backtracking.replace(java, one, replacement(written, found) if parts is None else parts)

    groups = {part for part in parts or () if isinstance(part, int)}
    # RE2 passes over an empty match that follows another match, which shows unless nothing is put in its place.
    if found.re2 is None or (found.can_be_empty and java and parts != []) or max(groups, default=0) > _LAST_RE2_GROUP:
        return _in_python(scope, replace, [text, new], STRING)
    pattern, differs, takes_break = _for_re2(
        found, text, may_take_break=0 not in groups and not found.may_match_last_break
    )
    if parts is None:
        differs += _matching(new, rf"\$[{{0]|\$[0-9][0-9]|\$[^0-{min(found.groups, 9)}]|\\[0-9]")
        written = fill(r"regexp_replace({0}, '\$([0-9])|\\([^\\])|(\\\\)', '\\\1\2\3', 'g')", STRING, new)
        written = fill(r"regexp_replace({0}, '\\(\\\\)|\\([^0-9])', '\1\2', 'g')", STRING, written)
    else:
        written = literal("".join(f"\\{one}" if isinstance(one, int) else one.replace("\\", "\\\\") for one in parts))
    if takes_break:
        written = scope.call("concat", written, literal(f"\\{found.groups + 1}"))
    by_re2 = fill("regexp_replace({0}, {1}, {2}, 'g')", STRING, text, pattern, written)
    return _combined(scope, by_re2, differs, replace, text, new)


@function("regexSplit", "sc", {1: regex})
def regex_split(scope: Scope, text: Value, java: Any) -> Value:
    if java is None:
        return literal(None, array_of(STRING))
    found = regex(java := str(java))

    def split(one: str) -> list[str]:
        return backtracking.split(java, one)

    # DuckDB searches each remainder as if it were the whole text, so it would find a start or a boundary anew.
    if (
        found.re2 is None
        or (found.can_be_empty and java)
        or any(one in found.re2 for one in (r"\A", r"\b", r"\B", ":^"))
    ):
        return _in_python(scope, split, [text], array_of(STRING))
    pattern, differs, _ = _for_re2(found, text, may_take_break=False)
    return _combined(scope, fill("string_split_regex({0}, {1})", array_of(STRING), text, pattern), differs, split, text)
