"""The one rule for what counts as a credential, in definitions, records, errors and logs alike."""

import re
from functools import lru_cache
from typing import Any

MASK = "**********"

_NAME = re.compile(
    r"(password|passwd|passphrase|secret$|connectionstring|credential$|token$|sasur[il]|^pfx$|embeddedcert$|pwd$"
    r"|^(proxy)?authorization$|^(set)?cookie$|sharedaccesssignature$"
    r"|(account|access|api|client|function|functions|principal|private|secret|storage|subscription)key(content)?$)"
)
# These say where a credential is kept, tell of one, or are a position in a list of pages.
_NOT_A_CREDENTIAL = re.compile(
    r"(name|id|type|path|column|version|length|date|time|at|policy|(?<!sas)ur[il])$"
    r"|(page|paging|continuation|next|skip|delta|sync|resume)token$"
)
# Looking for these first keeps large texts fast. Each credential that the rule finds comes with one of them.
_HINTS: tuple[str, ...] = ("pass", "pwd", "secret", "token", "key", "sig", "code=", "://", "authoriz", "cookie")
_HINTS += ("credential", "connection", "sas", "pfx", "cert", "identified")
_ANY_HINT = re.compile("|".join(_HINTS))
_URL_PASSWORD = re.compile(r"://[^\s/:@]*:(?!@\{)([^\s/?#\"]+)(?=@(?!\{))")
_LABEL = re.compile(
    r"""(?<![\w-]) (?P<name>[\w-]{2,60}+)
        (?P<link> \s{0,9}=\s{0,9} | \\?["']\s{0,9}:\s{0,9}(?=\\?["']) | > | :[ ] | (?<=ied)[ ]by[ ] )""",
    re.IGNORECASE | re.VERBOSE,
)
_QUOTED = re.compile(r"""N?'((?:[^']|'')*+)'|"((?:[^"\\]|\\.)*+)"|\\"(.{0,4000}?)\\"|(\{(?:[^{}]|\}\})*+\})""")
_IN_QUERY, _IN_SETTINGS = re.compile(r"[^&\s'\"#]+"), re.compile(r"[^;\r\n]+")
_WORD, _ELEMENT, _LINE = re.compile(r"[^;\s'\"]+"), re.compile(r"[^<>]++(?=</)"), re.compile(r"[^\r\n]+")
# An expression supplies the value: the text goes on with `@{`, or ends as an argument of concat().
_COMPUTED = re.compile(r"""N?\\?["']?(?:\w+ )?@\{|\\?"?'(?:'')?\s*[,)]""")
_VALUES = ("value", "defaultValue")
# The keys that name the value beside them.
_NAMING = ("name", "variableName", "key")


@lru_cache(maxsize=4096)
def is_credential_name(name: str) -> bool:
    letters = re.sub(r"[\W_]", "", name[-100:]).lower()
    return bool(_NAME.search(letters)) and not _NOT_A_CREDENTIAL.search(letters)


def may_hold_credentials(text: str) -> bool:
    if len(text) < 100:  # one search is quicker for a name, and many are for a long text
        return _ANY_HINT.search(text.lower()) is not None
    return any(map(text.lower().__contains__, _HINTS))


def credentials_in(text: str) -> list[str]:
    return [found for start, end in _spans(text) if (found := text[start:end]) != MASK]


def without_credentials(value: Any, found: set[str] | None = None) -> Any:
    """A copy of JSON or text without the credentials written into it. They go in `found`."""
    return _without(value, set() if found is None else found, is_credential=False)


def holds_mask(value: Any) -> bool:
    """Whether a mask stands for a value or a credential. A row of asterisks inside other text is only text."""
    if isinstance(value, dict | list):
        return any(map(holds_mask, value.values() if isinstance(value, dict) else value))
    if not isinstance(value, str) or MASK not in value:
        return False
    return value == MASK or f'"{MASK}"' in value or any(value[start:end] == MASK for start, end in _spans(value))


def _without(value: Any, found: set[str], is_credential: bool) -> Any:
    if isinstance(value, str):
        if not (is_credential or may_hold_credentials(value)):
            return value
        return _text_without(value, [(0, len(value))] if is_credential and value else _spans(value), found)
    if isinstance(value, list):
        return [_without(item, found, is_credential) for item in value]
    if not isinstance(value, dict):
        return value
    hides_value = not value.keys().isdisjoint(_VALUES) and (
        is_credential
        or str(value.get("type")).lower() == "securestring"
        or any(isinstance(name := value.get(key), str) and is_credential_name(name) for key in _NAMING)
    )
    return {
        key: _without(item, found, hides_value if key in _VALUES else is_credential_name(key))
        for key, item in value.items()
    }


def _text_without(text: str, spans: list[tuple[int, int]], found: set[str]) -> str:
    pieces, position = [], 0
    for start, end in spans:
        if start >= position:
            pieces += [text[position:start], MASK]
            found.update({text[start:end]} - {MASK})
        position = max(position, end)
    return "".join([*pieces, text[position:]]) if pieces else text


def _spans(text: str) -> list[tuple[int, int]]:
    """Where credentials stand in a URL, form, connection string, header, JSON, XML or SQL."""
    if not may_hold_credentials(text):
        return []
    spans, position = [found.span(1) for found in _URL_PASSWORD.finditer(text)], 0
    while label := _LABEL.search(text, position):
        position = label.end()
        if (value := _value_after(label, text)) and value.group(part := value.lastindex or 0):
            spans.append(value.span(part))
            position = value.end()
    return sorted(spans)


def _value_after(label: re.Match[str], text: str) -> re.Match[str] | None:
    """The credential that follows a name, if the name is a credential's."""
    name, link, at = label["name"].lower(), label["link"].strip().lower(), label.end()
    before = text[max(0, label.start() - 9) : label.start()].rstrip(" ")[-1:]
    if name in ("sig", "code", "key", "signature", "x-amz-signature") and label["link"] == "=" and before in ("?", "&"):
        found = None if _COMPUTED.match(text, at) else _IN_QUERY.match(text, at)
        return found if found and len(found[0]) >= 8 else None
    if not (is_credential_name(name) or (link == "by" and name == "identified")) or _COMPUTED.match(text, at):
        return None
    if link == ">":
        return _ELEMENT.match(text, at) if before in ("<", ":") else None
    if link == ":":  # A header. Elsewhere a colon starts what a message says about the setting.
        is_header = before in ("", "\n") and ("-" in name or name in ("authorization", "cookie"))
        return _LINE.match(text, at) if is_header else None
    if (quoted := _QUOTED.match(text, at)) or link != "=":
        return quoted
    if before in ("?", "&") or (not before and "&" in text and ";" not in text):
        return _IN_QUERY.match(text, at)
    if before in ("", ";"):
        return _IN_SETTINGS.match(text, at)
    word = _WORD.match(text, at) if label["link"] == "=" else None
    # In SQL, `a.token=b.token` and `password=@password` hold no value.
    return None if word and re.split(r"[.@:]", word[0].lower())[1:] == [name] else word
