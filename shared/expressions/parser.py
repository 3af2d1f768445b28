"""Turns a string from a definition into a syntax tree, checking function names and argument counts."""

import re
from functools import lru_cache
from typing import Any, NamedTuple, NoReturn

from shared.errors import did_you_mean
from shared.expressions import limits
from shared.expressions.errors import ExpressionError, quoted
from shared.expressions.functions import Function, all_functions, find_function
from shared.expressions.values import INT64


class Literal(NamedTuple):
    value: Any
    start: int
    end: int


class Call(NamedTuple):
    function: Function
    arguments: tuple["Node", ...]
    start: int
    end: int


class Accessor(NamedTuple):
    """`.name` or `[key]`; optional when it follows a `?`."""

    key: "Node"
    optional: bool


class Access(NamedTuple):
    target: "Node"
    steps: tuple[Accessor, ...]
    start: int
    end: int


class Interpolation(NamedTuple):
    parts: tuple["Node", ...]
    start: int
    end: int


Node = Literal | Call | Access | Interpolation

_TOKEN = re.compile(
    r"""\s*(?:
        (?P<string>'[^']*+(?:''[^']*+)*+')
      | (?P<number>(?:[-+]?[0-9]+\.?[0-9]*|[-+]\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
      | (?P<name>(?:[^\W\d]|\$)[\w$]*)
      | (?P<mark>.|\Z)
    )""",
    re.VERBOSE | re.DOTALL,
)
_OPENING = re.compile(r"@?@\{")
_KEYWORDS = {"true": True, "false": False, "null": None}
_HINTS = {
    "@": " Only the start of an expression takes an '@'.",
    '"': " Strings take single quotes.",
    **dict.fromkeys("+*/=<>!&|", " There are no operators: use functions such as add(), equals() and concat()."),
    "-": " Subtract with sub(), and write a property whose name holds a hyphen as ['a-b'].",
}


def is_dynamic(text: str) -> bool:
    """Whether the text holds an expression, well formed or not."""
    if text.startswith("@"):
        return len(text) > 1 and text[1] != "@"
    return "@{" in text and "@{" in _OPENING.findall(text)


def unescape(text: str) -> str:
    """The value of text that holds no expression."""
    return text[1:] if text.startswith("@@") else text.replace("@@{", "@{")


@lru_cache(maxsize=8192)
def parse(text: str) -> Node:
    if not is_dynamic(text):
        return Literal(unescape(text), 0, len(text))
    if len(text) > limits.SOURCE_LENGTH:
        raise ExpressionError(f"The expression has {len(text):,} characters. The limit is {limits.SOURCE_LENGTH:,}.")
    if text[0] == "@" and text[1] != "{":
        parser = _Parser(text, 1)
        node = parser.expression(0)
        parser.require("", "the end of the expression")
        return node
    parts: list[Node] = []
    position = 0
    while opening := _OPENING.search(text, position):
        if opening[0] == "@@{":
            parts.append(Literal(text[position : opening.start()] + "@{", position, opening.end()))
            position = opening.end()
        else:
            parts.append(Literal(text[position : opening.start()], position, opening.start()))
            parser = _Parser(text, opening.end())
            parts.append(parser.expression(0))
            parser.require("}", "'}'")
            position = parser.end
    parts.append(Literal(text[position:], position, len(text)))
    return Interpolation(tuple(parts), 0, len(text))


class _Parser:
    """Recursive descent with one token of look-ahead, which is `token`, of `kind`, at `text[start:end]`."""

    def __init__(self, text: str, position: int) -> None:
        self.text = text
        self.end = position
        self.advance()

    def advance(self) -> None:
        match = _TOKEN.match(self.text, self.end)
        assert match and match.lastgroup  # The last alternative matches anything.
        self.previous_end = self.end
        self.kind = match.lastgroup
        self.token: str = match[self.kind]
        self.start, self.end = match.span(self.kind)

    def fail(self, message: str) -> NoReturn:
        raise ExpressionError(message, self.text, self.start, self.end)

    def unexpected(self, wanted: str) -> NoReturn:
        if self.token == "'":
            self.fail("This string has no closing quote. Write a quote inside a string as ''.")
        if not self.token:
            self.start = self.end = self.previous_end
            self.fail(f"Expected {wanted}, but the expression ends here.")
        found = "a string" if self.kind == "string" else quoted(self.token)
        self.fail(f"Expected {wanted}, but found {found}.{_HINTS.get(self.token[0], '')}")

    def require(self, token: str, wanted: str) -> None:
        if self.token != token:
            self.unexpected(wanted)

    def expression(self, depth: int) -> Node:
        if depth > limits.NESTING:
            self.fail(f"The expression nests more than {limits.NESTING} levels deep, which is the limit.")
        target = self.named(depth) if self.kind == "name" else self.literal()
        if isinstance(target, Literal):
            return target
        steps: list[Accessor] = []
        while self.token in (".", "?", "["):
            steps.append(self.step(depth, dotless=target.function.name == "pipeline" and not steps))
        return Access(target, tuple(steps), target.start, self.previous_end) if steps else target

    def literal(self) -> Literal:
        value: Any
        if self.kind == "string":
            value = self.token[1:-1].replace("''", "'")
        elif self.kind != "number":
            self.unexpected("a value or a function call")
        elif not self.token.lstrip("+-").isdigit():
            value = float(self.token)
        elif len(self.token) > 100 or (value := int(self.token)) not in INT64:
            self.fail("This integer does not fit in 64 bits.")
        node = Literal(value, self.start, self.end)
        self.advance()
        return node

    def named(self, depth: int) -> Literal | Call:
        name, start, end = self.token, self.start, self.end
        lower = name.lower()
        self.advance()
        if lower in _KEYWORDS:
            return Literal(_KEYWORDS[lower], start, end)
        function = find_function(lower)
        if function is None:
            if self.token == "(":
                hint = did_you_mean(name, [known.name for known in all_functions()])
            else:
                hint = " Put text in single quotes, or start with '@@' for a value that begins with '@'."
            raise ExpressionError(f"There is no function {quoted(name)}.{hint}", self.text, start, end)
        self.require("(", f"'(' after {function.name}")
        self.advance()
        arguments = []
        if self.token != ")":
            arguments.append(self.expression(depth + 1))
            while self.token == ",":
                self.advance()
                arguments.append(self.expression(depth + 1))
        self.require(")", "',' or ')'")
        self.advance()
        if len(arguments) not in function.counts:
            raise ExpressionError(function.wrong_count(len(arguments)), self.text, start, end)
        return Call(function, tuple(arguments), start, self.previous_end)

    def step(self, depth: int, dotless: bool) -> Accessor:
        """`dotless` allows `?name`, which is how ADF's docs write `pipeline()?TriggeredByPipelineName`."""
        optional = self.token == "?"
        if optional:
            self.advance()
        key: Node
        if self.token == "[":
            self.advance()
            key = self.expression(depth + 1)
            self.require("]", "']'")
        else:
            if self.token == "." or not dotless:
                self.require(".", "'.' or '['")
                self.advance()
            if self.kind != "name":
                self.unexpected("a property name")
            key = Literal(self.token, self.start, self.end)
        self.advance()
        return Accessor(key, optional)
