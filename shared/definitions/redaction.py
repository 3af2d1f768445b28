"""Masks the secrets in definitions that the API returns, and puts them back when such a definition is saved again."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from msgspec.structs import replace

from shared.credentials import MASK, holds_mask, without_credentials
from shared.definitions.arguments import without_secure_arguments
from shared.definitions.factory import Factory, Resource
from shared.definitions.loading.files import as_object
from shared.definitions.parameters import typed
from shared.definitions.settings import Json
from shared.definitions.validation import Problem
from shared.errors import UsageError
from shared.expressions import ExpressionError, to_text
from shared.runs.masking import masked, texts_in

# An excerpt, its carets, and the message that follows them.
_EXCERPT = re.compile(r"^  (?:\.\.\.)?(.*?)(?:\.\.\.)?\n +\^+$(\n.*)?", re.MULTILINE)
_NO_EXCERPT = "\n"  # two empty lines
_QUOTED = re.compile(r"(?<!\w)'(.+?)(?:\.\.\.)?'(?!\w)")
# Keys that identify an item of a list, so that it is recognised after the list is reordered.
_IDENTITIES = ("name", "pipelineReference", "value")


def redact(factory: Factory, value: Any) -> Any:
    """A copy of a definition without its credentials, secure inputs, and arguments for secure parameters."""
    return without_secure_arguments(factory, without_credentials(value))


def restore_secrets(factory: Factory, given: Any, stored: Any) -> Any:
    """The submitted definition, with each mask that was left untouched replaced by the stored value."""
    return _restored(given, stored, redact(factory, stored))


def restore_defaults(factory: Factory, pipeline: Resource, arguments: Json) -> Json:
    """Arguments that were edited from masked defaults, with each untouched mask replaced by the default's secret."""
    declared, restored = as_object(pipeline.properties.get("parameters")), dict(arguments)
    for name, value in arguments.items():
        entry = as_object(declared.get(name))
        if MASK in to_text(value) and entry.get("defaultValue") is not None:
            kind, what = str(entry.get("type", "string")), f"Parameter '{name}'"
            shown = redact(factory, {"parameters": {name: entry}})["parameters"][name]["defaultValue"]
            restored[name] = _restored(*(typed(each, kind, what) for each in (value, entry["defaultValue"], shown)))
    return restored


def redact_problems(factory: Factory, problems: list[Problem]) -> list[Problem]:
    """Validation problems without the secrets that their messages and excerpts may quote."""
    texts = _without_hidden(factory, [f"{each.excerpt or _NO_EXCERPT}\n{each.message}" for each in problems])
    parts = (text.split("\n", 2) for text in texts)
    return [
        replace(each, message=message, excerpt=each.excerpt and f"{line}\n{carets}")
        for each, (line, carets, message) in zip(problems, parts, strict=True)
    ]


def redact_refusal(factory: Factory, pipeline: str, error: UsageError) -> str:
    """The error that stops the pipeline from starting, without secrets."""
    used = factory.needed_by(pipeline) if factory.find("pipeline", pipeline) else Factory()
    return _without_hidden(used, [str(error)])[0]


@contextmanager
def redacted_refusals(factory: Factory, pipeline: str) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        error.args = (redact_refusal(factory, pipeline, error),)
        raise


def redact_error(factory: Factory, error: ExpressionError) -> str:
    """An expression's error, unless the expression holds a secret."""
    return str(error) if _without_hidden(factory, [error.text]) == [error.text] else "Its expression is secure."


def _without_hidden(factory: Factory, texts: list[str]) -> list[str]:
    if not texts:
        return []
    properties = [each.properties for each in factory.every_resource()]
    whole, joined = [factory.global_parameters, *properties], "\n".join(texts)
    hidden = set(texts_in(whole)) - set(texts_in(redact(factory, whole)))
    # Excerpts show unprintable characters as spaces.
    lines = "\n".join("".join(char if char.isprintable() else " " for char in each) for each in hidden)

    def without_part(found: re.Match[str]) -> str:
        """An excerpt is one line of a value, and a shortened one, so the whole value may not be found in it."""
        if found[1] not in lines:
            return found[0]
        message = _QUOTED.sub(lambda part: f"'{MASK}'" if part[1] in lines else part[0], found[2] or "")
        return f"  {MASK}\n  {'^' * len(MASK)}{message}"

    texts = [_EXCERPT.sub(without_part, text) for text in texts]
    result: list[str] = masked(texts, (each for each in hidden if each in joined))
    return result


def _restored(given: Any, stored: Any, redacted: Any, path: str = "") -> Any:
    if given == redacted:
        return stored
    if isinstance(given, dict):
        stored, redacted = as_object(stored), as_object(redacted)
        return {
            key: _restored(item, stored.get(key), redacted.get(key), f"{path}.{key}") for key, item in given.items()
        }
    if isinstance(given, list):
        pairs = list(zip(stored, redacted, strict=True)) if isinstance(stored, list) else []
        by_identity: dict[str, list[tuple[Any, Any]]] = {}
        for pair in pairs:
            by_identity.setdefault(_identity(pair[1]), []).append(pair)
        matches = (by_identity.get(_identity(item), []) for item in given)
        originals = (found[0] if len(found) == 1 else (None, None) for found in matches)
        return [
            _restored(item, real, shown, f"{path}[{_label(item, place)}]")
            for place, (item, (real, shown)) in enumerate(zip(given, originals, strict=True))
        ]
    if holds_mask(given) or (isinstance(given, str) and MASK in given and redacted != stored):
        where = f": {path.lstrip('.')}" if path else ""
        raise UsageError(f"A value that was changed, copied or moved still holds {MASK}{where}. Write it out again.")
    return given


def _label(item: Any, place: int) -> str:
    return repr(as_object(item).get("name", place))


def _identity(item: Any) -> str:
    return str(next((item[key] for key in _IDENTITIES if key in as_object(item)), item))
