"""Parses the M of a section document."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, NoReturn, TypeVar

from shared.dataflows.types import FlowError

T = TypeVar("T")
_WORD = r"[^\W\d]\w*(?:\.\w+)*"
_TOKEN = re.compile(
    rf"""(?P<space>[\s\ufeff]+|//[^\r\n]*|/\*.*?\*/)|(?P<quoted>\#"(?:[^"]|"")*+")|(?P<text>"(?:[^"]|"")*+")
    |(?P<number>0[xX][0-9a-fA-F]+|(?:[0-9]*\.)?[0-9]+(?:[eE][+-]?[0-9]+)?)|(?P<word>\#?{_WORD})
    |(?P<sign>=>|<=|>=|<>|\?\?|\.\.\.?|.)""",
    re.DOTALL | re.VERBOSE,
)
_FIELD = re.compile(r"[\w.]+(?: +[\w.]+)*")
_ESCAPE = r"cr|lf|tab|\#|[0-9a-fA-F]{8}|[0-9a-fA-F]{4}"
_ESCAPES = re.compile(rf"\#\(((?:{_ESCAPE})(?:,(?:{_ESCAPE}))*)\)")
_CHARACTERS = {"cr": "\r", "lf": "\n", "tab": "\t", "#": "#"}
_LEVELS = ("??", "or", "and", "is", "as", "= <>", "< > <= >=", "+ - &", "* /", "meta")
_PRECEDENCE = {sign: level for level, signs in enumerate(_LEVELS) for sign in signs.split()}
_LITERALS = {"true": True, "false": False, "null": None, "#infinity": float("inf"), "#nan": float("nan")}
_RESERVED = ("then", "else", "in", "otherwise", "shared", "section", *_PRECEDENCE)


class Token(NamedTuple):
    kind: str
    text: str
    start: int


class Node(NamedTuple):
    """`value` is a literal, a name or an operator. For a let, a record or a function, it is the names that it binds."""

    kind: str
    token: Token
    value: Any = None
    children: tuple["Node", ...] = ()

    def walk(self) -> Iterator["Node"]:
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending += node.children


class MError(FlowError):
    """Something wrong or unsupported. Without a token, it gets that of the expression being evaluated."""

    def __init__(self, message: str, token: Token | None = None) -> None:
        super().__init__(message)
        self.token = token

    def described(self, script: str) -> str:
        if self.token is None:
            return str(self)
        kind, text, start = self.token
        line, column = script.count("\n", 0, start) + 1, start - script.rfind("\n", 0, start)
        # Text is not quoted, since a source's address may hold a signature.
        shown = {"text": "the text", "end": "the end"}.get(kind) or f"`{text[:60]}`"
        return f"line {line}, column {column}, at {shown}: {self}"


def parse_section(script: str) -> dict[str, Node]:
    """The queries, by name."""
    parser, queries = _Parser(script), {}
    parser.attributes()
    parser.expect("section")
    parser.name()
    parser.expect(";")
    while parser.token.kind != "end":
        parser.attributes()
        parser.take("shared")
        token, (name, node) = parser.token, parser.binding(parser.name)
        if name in queries:
            raise MError(f"Two queries are named '{name}'.", token)
        queries[name] = node
        parser.expect(";")
    return queries


def _unquoted(token: Token) -> str:
    def characters(found: re.Match[str]) -> str:
        return "".join(_CHARACTERS.get(code) or chr(int(code, 16)) for code in found[1].split(","))

    try:
        text = _ESCAPES.sub(characters, token.text.removeprefix("#")[1:-1].replace('""', '"'))
        return text.encode("utf-16", "surrogatepass").decode("utf-16")
    except (ValueError, OverflowError):
        raise MError("An escape in it is not a character.", token) from None


class _Parser:
    def __init__(self, script: str) -> None:
        self._script = script
        self._move_to(0)

    def _move_to(self, position: int) -> None:
        while (found := _TOKEN.match(self._script, position)) and found.lastgroup == "space":
            position = found.end()
        self.token = Token(str(found.lastgroup), found[0], position) if found else Token("end", "", position)

    def _next(self) -> Token:
        token = self.token
        self._move_to(token.start + len(token.text))
        return token

    def _fail(self, wanted: str) -> NoReturn:
        raise MError(f"Expected {wanted}.", self.token)

    def take(self, text: str) -> bool:
        return self.token.text == text and bool(self._next())

    def expect(self, text: str) -> None:
        if not self.take(text):
            self._fail(f"`{text}`")

    def attributes(self) -> None:
        if self.token.text == "[":
            self._primary()

    def name(self) -> str:
        if self.token.kind == "quoted":
            return _unquoted(self._next())
        if self.token.kind != "word" or self.token.text in _RESERVED:
            self._fail("a name")
        return self._next().text

    def _field(self) -> str:
        """Unlike other names, a field's may hold spaces and keywords, or start with a digit."""
        if found := _FIELD.match(self._script, self.token.start):
            self._move_to(found.end())
            return found[0]
        return self.name()

    def binding(self, name: Callable[[], str]) -> tuple[str, Node]:
        bound = name()
        self.expect("=")
        return bound, self.expression()

    def _several(self, item: Callable[[], T], closer: str) -> list[T]:
        items = [] if self.token.text == closer else [item()]
        while self.take(","):
            items.append(item())
        self.expect(closer)
        return items

    def _bindings(self, kind: str, token: Token, name: Callable[[], str], closer: str) -> Node:
        pairs = self._several(lambda: self.binding(name), closer)
        names = [name for name, _ in pairs]
        if len(set(names)) < len(names):
            raise MError(f"It defines '{max(names, key=names.count)}' twice.", token)
        return Node(kind, token, names, tuple(node for _, node in pairs))

    def expression(self, level: int = 0) -> Node:
        left = self._unary()
        while _PRECEDENCE.get(self.token.text, -1) >= level:
            sign = self._next()
            right = self._type() if sign.text in ("is", "as") else self.expression(_PRECEDENCE[sign.text] + 1)
            left = left if sign.text == "meta" else Node("operator", sign, sign.text, (left, right))
        return left

    def _unary(self) -> Node:
        token = self.token
        if token.text in ("+", "-", "not"):
            return Node("operator", self._next(), token.text, (self._unary(),))
        if self.take("type"):
            return self._type()
        if self.take("each"):
            return Node("function", token, ["_"], (self.expression(),))
        if self.take("let"):
            steps = self._bindings("let", token, self.name, "in")
            return steps._replace(children=(*steps.children, self.expression()))
        if self.take("if"):
            parts = [self.expression()]
            for word in ("then", "else"):
                self.expect(word)
                parts.append(self.expression())
            return Node("if", token, None, tuple(parts))
        if self.take("try") or self.take("error"):
            parts = [self.expression(), *([self.expression()] if self.take("otherwise") else [])]
            return Node("unsupported", token, "Errors in single cells are not supported.", tuple(parts))
        return self._postfix(self._primary())

    def _type(self) -> Node:
        self.take("nullable")
        token, fields = self.token, []
        if self.take("{"):
            self._several(self._type, "}")
        elif token.text != "[":
            self.name()
        if self.take("["):
            fields = self._several(self._typed_field, "]")
        return Node("type", token, token.text, tuple(fields))

    def _typed_field(self) -> Node:
        """A field of a table's or a record's type. Only its name matters."""
        field = Node("literal", self.token, self._field())
        if self.take("="):
            self._type()
        return field

    def _primary(self) -> Node:
        token = self.token
        if token.kind == "text":
            return Node("literal", self._next(), _unquoted(token))
        if token.kind == "number":
            text = token.text.lower()
            number = int(text[:40], 16) if "x" in text else int(text) if text.isdigit() and len(text) < 20 else None
            return Node("literal", self._next(), float(text) if number is None else number)
        if token.text in _LITERALS:
            return Node("literal", self._next(), _LITERALS[token.text])
        if self.take("{"):
            return Node("list", token, None, tuple(self._several(self._item, "}")))
        if self.take("["):
            if self.token.text != "]":
                start = self.token.start
                is_record = bool(self._field()) and self.token.text == "="
                self._move_to(start)
                if not is_record:
                    return self._access(Node("name", token, "_"))
            return self._bindings("record", token, self._field, "]")
        if self.take("("):
            return self._function(token) or self._parenthesised()
        self.take("@")
        if self.token.kind not in ("word", "quoted"):
            self._fail("an expression")
        return Node("name", token, self.name())

    def _item(self) -> Node:
        first, token = self.expression(), self.token
        return Node("range", token, None, (first, self.expression())) if self.take("..") else first

    def _parenthesised(self) -> Node:
        node = self.expression()
        self.expect(")")
        return node

    def _function(self, token: Token) -> Node | None:
        def parameter() -> str:
            self.take("optional")
            name = self.name()
            if self.take("as"):
                self._type()
            return name

        start = self.token.start
        try:
            names = self._several(parameter, ")")
            if self.take("as"):
                self._type()
            self.expect("=>")
        except MError:
            self._move_to(start)
            return None
        return Node("function", token, names, (self.expression(),))

    def _access(self, parent: Node) -> Node:
        token, name = self.token, self._field()
        self.expect("]")
        kind = "optional field" if self.take("?") else "field"
        return Node(kind, token._replace(kind="word", text=f"[{name}]"), name, (parent,))

    def _postfix(self, node: Node) -> Node:
        while True:
            token = self.token
            if self.take("("):
                node = Node("call", node.token, None, (node, *self._several(self.expression, ")")))
            elif self.take("["):
                node = self._access(node)
            elif self.take("{"):
                node = Node("item", token, None, (node, self.expression()))
                self.expect("}")
                self.take("?")
            else:
                return node
