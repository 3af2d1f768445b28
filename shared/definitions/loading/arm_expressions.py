"""Evaluates ARM template expressions, except those that only Azure can answer during a deployment."""

import base64
import re
from collections.abc import Callable, Generator
from contextlib import closing
from typing import Any

import msgspec

from shared.definitions.loading.files import MAX_BYTES, as_object
from shared.definitions.settings import Json
from shared.errors import UsageError
from shared.expressions import lookup, to_text

MAX_DEPTH = 64
# Characters and array items that one template's expressions may produce in all.
MAX_OUTPUT = 2 * MAX_BYTES
# Each function call counts as this much output, so that the limit also bounds the number of calls.
_CALL_COST = 256
MAX_COPIES = 800  # ARM's own limit for one loop

_TOKEN = r"'(?:[^']|'')*+'|-?\d+|\w+|\S"


def _concat(*parts: Any) -> Any:
    if parts and all(isinstance(part, list) for part in parts):
        return [item for part in parts for item in part]
    return "".join(map(to_text, parts))


def _format(pattern: str, *values: Any) -> str:
    return re.sub(
        r"\{\{|}}|\{(\d+)}", lambda found: to_text(values[int(found[1])]) if found[1] else found[0][0], pattern
    )


def _checked_count(count: Any) -> int:
    if type(count) is not int or not 0 <= count <= MAX_COPIES:
        raise Unresolved(f"An ARM count must be a whole number from 0 to {MAX_COPIES}, not {repr(count)[:40]}.")
    return count


def _are_loops(value: Any) -> bool:
    """Whether the value of a `copy` key makes properties or variables."""
    return (
        isinstance(value, list)
        and bool(value)
        and all(as_object(each).keys() >= {"name", "count", "input"} for each in value)
    )


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": lambda left, right: int(left) + int(right),
    "and": lambda *values: all(values),
    "base64": lambda text: base64.b64encode(text.encode()).decode(),
    "bool": lambda value: {"true": True, "false": False, "1": True, "0": False}[str(value).lower()],
    "coalesce": lambda *values: next((value for value in values if value is not None), None),
    "concat": _concat,
    "contains": lambda whole, part: lookup(whole, part) is not None if isinstance(whole, dict) else part in whole,
    "createarray": lambda *values: list(values),
    "createobject": lambda *pairs: dict(zip(map(str, pairs[::2]), pairs[1::2], strict=True)),
    "empty": lambda value: value in (None, "", [], {}),
    "equals": lambda left, right: left == right,
    "false": lambda: False,
    "first": lambda values: values[0],
    "greater": lambda left, right: left > right,
    "int": int,
    "items": lambda whole: [{"key": key, "value": whole[key]} for key in sorted(whole, key=str.lower)],
    "json": msgspec.json.decode,
    "last": lambda values: values[-1],
    "length": len,
    "less": lambda left, right: left < right,
    "mod": lambda left, right: int(left) % int(right),
    "not": lambda value: not value,
    "null": lambda: None,
    "or": lambda *values: any(values),
    "padleft": lambda value, width, fill=" ": to_text(value).rjust(_checked_count(width), fill),
    "range": lambda start, count: [*range(start, start + _checked_count(count))],
    "replace": str.replace,
    "format": _format,
    "split": lambda text, separator: text.split(separator),
    "string": to_text,
    "sub": lambda left, right: int(left) - int(right),
    "substring": lambda text, start, length=None: text[start:][:length],
    "take": lambda values, count: values[: max(count, 0)],
    "tolower": str.lower,
    "toupper": str.upper,
    "trim": str.strip,
    "true": lambda: True,
}


class Unresolved(UsageError):
    """An ARM expression has no value outside a deployment."""


class TemplateScope:
    """A template's parameters and variables. `values` are given for its parameters, and beat their defaults."""

    def __init__(self, template: Json, values: Json) -> None:
        self._parameters = as_object(template.get("parameters"))
        self._variables = as_object(template.get("variables"))
        self._values = {name.lower(): value for name, value in values.items()}
        self._depth = 0
        self._allowance = MAX_OUTPUT
        self._naming = False
        # The index of each `copy` loop around what is being expanded, by name. A resource's loop is also under "".
        self._indexes: dict[str, int] = {}
        loops = self._variables.get("copy", [])
        self._made = {str(each["name"]).lower(): each for each in loops} if _are_loops(loops) else {}

    def copies(self, loop: Json, *, is_resource: bool = False) -> Generator[None, None, None]:
        """Yields once for each turn of a `copy` loop, in which `copyIndex()` has that turn's value."""
        outer, names = self._indexes, [str(loop.get("name")).lower(), *[""] * is_resource]
        try:
            for index in range(_checked_count(self.expand(loop.get("count")))):
                self._indexes = outer | dict.fromkeys(names, index)
                yield
        finally:
            self._indexes = outer

    def _looped(self, loop: Json, failed: list[str] | None) -> list[Any] | None:
        try:
            with closing(self.copies(loop)) as turns:
                return [self.expand(loop["input"], failed) for _ in turns]
        except Unresolved as error:
            if failed is None:
                raise
            failed.append(str(error))
            return None

    def expand(self, value: Any, failed: list[str] | None = None) -> Any:
        """A copy of JSON with its expressions evaluated. With `failed`, one that fails is null and is listed there."""
        self._spend(len(value) if isinstance(value, str) else 1)
        if isinstance(value, dict) and _are_loops(value.get("copy")):
            rest = self.expand({key: item for key, item in value.items() if key != "copy"}, failed)
            return rest | {str(loop["name"]): self._looped(loop, failed) for loop in value["copy"]}
        if isinstance(value, dict):
            return {
                self.name(key) if key[:1] == "[" else key: (
                    self.name(item) if key == "referenceName" and isinstance(item, str) else self.expand(item, failed)
                )
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [self.expand(item, failed) for item in value]
        if not (isinstance(value, str) and value[:1] == "[" and value[-1] == "]"):
            return value
        if value[1] == "[":
            return value[1:]
        # Hand-written templates leave SQL names and JSON paths unescaped. An expression starts with a call.
        if not re.match(r"\[\s*\w+\s*\(", value):
            return value
        try:
            return self._evaluate(value)
        except Unresolved as error:
            if failed is None:
                raise
            failed.append(str(error))
            return None

    def name(self, text: str) -> str:
        """Evaluates a resource's name. A parameter with no value gives its own name, as gallery templates need."""
        naming, self._naming = self._naming, True
        try:
            return to_text(self.expand(text))
        finally:
            self._naming = naming

    def _evaluate(self, text: str) -> Any:
        tokens = ["", *reversed(re.findall(_TOKEN, text[1:-1]))]
        try:
            value = self._term(tokens, True)
            if tokens != [""]:
                raise ValueError(text)
        except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError):
            raise Unresolved(f"The ARM expression {text[:120]} is not valid.") from None
        return value

    def _term(self, tokens: list[str], live: bool) -> Any:
        """Parses one term off the end of `tokens`. `live` is false in the branch of an if() that is not taken."""
        token = tokens.pop()
        if token[0] == "'":
            return token[1:-1].replace("''", "'")
        if tokens[-1] != "(":
            return int(token)
        if self._depth >= MAX_DEPTH:
            raise Unresolved(f"An ARM expression refers to itself, or nests deeper than {MAX_DEPTH} levels.")
        self._spend(_CALL_COST)
        self._depth += 1
        try:
            value = self._call(token.lower(), tokens, live)
            while tokens[-1] in (".", "["):
                if tokens.pop() == ".":
                    key = tokens.pop()
                else:
                    key = self._term(tokens, live)
                    if tokens.pop() != "]":
                        raise ValueError(token)
                if live:
                    value = value[lookup(value, key) if isinstance(value, dict) else key]
        finally:
            self._depth -= 1
        return value

    def _call(self, function: str, tokens: list[str], live: bool) -> Any:
        arguments: list[Any] = []
        tokens.pop()
        while tokens[-1] != ")":
            if arguments and tokens.pop() != ",":
                raise ValueError(function)
            untaken = function == "if" and arguments and len(arguments) != (1 if arguments[0] else 2)
            arguments.append(self._term(tokens, live and not untaken))
        tokens.pop()
        if not live:
            return None
        if function == "if":
            return arguments[1 if arguments[0] else 2]
        if function == "parameters":
            return self._parameter(*arguments)
        if function == "copyindex":
            name = arguments.pop(0).lower() if arguments and isinstance(arguments[0], str) else ""
            return self._indexes[name] + sum(arguments)
        if function == "variables" and arguments[0].lower() in self._made:
            return self._looped(self._made[arguments[0].lower()], None)
        if function == "variables":
            key = lookup(self._variables, arguments[0])
            if key is None:
                raise Unresolved(f"The ARM template has no variable '{arguments[0]}'.")
            return self.expand(self._variables[key])
        if function not in _FUNCTIONS:
            raise Unresolved(f"The ARM function {function}() is not supported. Put its value in a template parameter.")
        # Check the limit first, since these two can make far more text than they are given.
        if function == "replace":
            self._spend(arguments[0].count(arguments[1]) * len(arguments[2]))
        elif function == "format":
            self._spend(arguments[0].count("{") * max(len(to_text(argument)) for argument in arguments[1:] or [""]))
        return _FUNCTIONS[function](*arguments)

    def _parameter(self, name: str) -> Any:
        if name.lower() in self._values:
            value = self._values[name.lower()]
            self._spend(len(to_text(value)))
            return value
        key = lookup(self._parameters, name)
        if key is None:
            raise Unresolved(f"The ARM template has no parameter '{name}'.")
        declaration = as_object(self._parameters[key])
        if "defaultValue" in declaration:
            return self.expand(declaration["defaultValue"])
        if self._naming:
            return key
        raise Unresolved(f"The ARM parameter '{key}' has no value. Give it under armParameters in --overrides.")

    def _spend(self, size: int) -> None:
        self._allowance -= size + 16
        if self._allowance < 0:
            raise UsageError(f"The ARM template expands to more than the limit of {MAX_OUTPUT // 2**20} MB.")
