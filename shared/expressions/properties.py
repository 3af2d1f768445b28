"""Finds and evaluates the expressions in a definition's JSON: bare strings, and `{"type": "Expression"}` wrappers."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from shared.expressions.errors import ExpressionError
from shared.expressions.evaluator import evaluate
from shared.expressions.parser import is_dynamic, unescape
from shared.expressions.scope import Scope

Each = Callable[[Callable[[], Any]], Any]
Evaluator = Callable[[str, Scope], Any]


def resolve(value: Any, scope: Scope, each: Each | None = None, *, evaluator: Evaluator = evaluate) -> Any:
    """A copy of the JSON with its expressions evaluated. Results are never evaluated again.

    `each` wraps every evaluation: it is given a function that evaluates one expression, and returns the value to use.
    """
    try:
        return _resolve(value, scope, each, evaluator, "")
    except RecursionError:
        raise ExpressionError("The JSON is nested too deeply to evaluate.") from None


def _resolve(value: Any, scope: Scope, each: Each | None, evaluator: Evaluator, path: str) -> Any:
    if isinstance(value, dict) and (len(value) != 2 or not is_wrapper(value)):
        # This is most of what every activity evaluates, so text without an `@` costs no call.
        return {
            key: item
            if type(item) is str and "@" not in item
            else _resolve(item, scope, each, evaluator, f"{path}.{key}")
            for key, item in value.items()
        }
    if value is None or isinstance(value, int):
        return value
    value = _unwrap(value)
    if isinstance(value, str):
        if not is_dynamic(value):
            return unescape(value)
        try:
            return each(partial(evaluator, value, scope)) if each else evaluator(value, scope)
        except ExpressionError as error:
            error.path = error.path or path.removeprefix(".")
            raise
    if isinstance(value, list | tuple):
        return [_resolve(item, scope, each, evaluator, f"{path}[{index}]") for index, item in enumerate(value)]
    if isinstance(value, Mapping):
        return {key: _resolve(item, scope, each, evaluator, f"{path}.{key}") for key, item in value.items()}
    return value


def is_wrapper(value: Any) -> bool:
    return isinstance(value, dict) and value.get("type") == "Expression" and len(value) == 2 and "value" in value


def _unwrap(value: Any) -> Any:
    while is_wrapper(value):
        value = value["value"]
    return value


def is_expression(value: Any) -> bool:
    """Whether this string or wrapper has a value that is only known at run time."""
    value = _unwrap(value)
    return isinstance(value, str) and is_dynamic(value)


def escape(value: Any) -> Any:
    """JSON that `resolve` turns back into `value`."""
    if isinstance(value, str):
        return "@" + value if value.startswith("@") else value.replace("@{", "@@{")
    if isinstance(value, list | tuple):
        return [escape(item) for item in value]
    if is_wrapper(value):
        # Data that looks like a wrapper would be unwrapped, so its `type` is written as an expression.
        return {key: "@'Expression'" if key == "type" else escape(item) for key, item in value.items()}
    if isinstance(value, Mapping):
        return {key: escape(item) for key, item in value.items()}
    return value


def expressions_in(value: Any) -> Iterator[tuple[str, str]]:
    """The path, such as `source.columns[0].value`, and the text of every expression, in document order."""
    pending = [("", value)]
    while pending:
        path, value = pending.pop()
        value = _unwrap(value)
        if isinstance(value, str):
            if is_dynamic(value):
                yield path.removeprefix("."), value
        elif isinstance(value, list | tuple):
            pending += reversed([(f"{path}[{index}]", item) for index, item in enumerate(value)])
        elif isinstance(value, Mapping):
            pending += reversed([(f"{path}.{key}", item) for key, item in value.items()])
