"""Wishes for values with which loops end, filters keep their items, and branches do work instead of failing."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from headrace.trying.flows import FLOWS
from headrace.trying.shapes import NEEDED, PREFERRED, Test, Wish
from headrace.trying.values import is_met, wants_zero
from shared.definitions.graph import Graph, Node
from shared.definitions.settings import at
from shared.expressions import ExpressionError, is_expression, is_wrapper, parser, to_text
from shared.expressions.parser import Call, Interpolation, Literal

if TYPE_CHECKING:
    from headrace.trying.demands import Demands

# Each comparison as a test, with whether that holds. The second is for a literal on the left.
_TESTS: dict[str, tuple[tuple[Test, bool], tuple[Test, bool] | None]] = {
    "equals": (("equals", True), ("equals", True)),
    "greater": (("greater", True), ("less", True)),
    "less": (("less", True), ("greater", True)),
    "greaterorequals": (("less", False), ("greater", False)),
    "lessorequals": (("greater", False), ("less", False)),
    "startswith": (("startswith", True), None),
    "endswith": (("endswith", True), None),
    "contains": (("contains", True), ("equals", True)),
}
_TROUBLE = re.compile("fail|error|cancel|abort|timed?out", re.I)
_RAISES = re.compile(r"(raise|throw|force).{0,10}(error|exception|fail)|^fail\W*(the\W*)?pipeline", re.I)
_DEEPEST = 6


class Steering:
    def __init__(self, demands: "Demands") -> None:
        self._demands = demands
        self._depth = 0

    def steer(self) -> None:
        for node in self._demands.graph.active_nodes():
            if any(map(_handles_failure, (*node.containers, node))):
                continue
            if node.kind == "until":
                self._wish(node.type_properties.get("expression"), node, Wish("equals", True, weight=NEEDED))
            elif node.kind == "filter":
                self._wish(node.type_properties.get("condition"), node, Wish("equals", True, weight=2 * PREFERRED))
            elif node.kind in ("ifcondition", "switch"):
                worth = {path: self._worth(node, path) for path in node.branches}
                best = max(worth, key=lambda path: worth[path])
                for path in worth:
                    if worth[path] < 0 <= worth[best]:
                        self._branch(node, path, False, NEEDED)
                self._branch(node, best, True, PREFERRED)
        for node in (each for each in self._demands.graph.walk() if each.kind == "filter"):
            if wants_zero(self._demands.outputs.at([node.name, "output", "FilteredItemsCount"])):
                self._wish(node.type_properties.get("condition"), node, Wish("equals", False, weight=NEEDED))

    def _worth(self, node: Node, path: str) -> float:
        """Below zero for a branch that fails."""
        body = node.body(path)
        if self._fails(body):
            return -1
        label = to_text(node.branches[path]) if node.kind == "switch" else ""
        work = sum(5 if each.kind in ("copy", "executepipeline", *FLOWS) else 1 for each in body.walk())
        return 0 if _TROUBLE.search(label) else work + (0.5 if path != "defaultActivities" else 0)

    def _fails(self, graph: Graph, depth: int = 0) -> bool:
        for node in graph.nodes:
            if node.active and not _handles_failure(node):
                child = node.kind == "executepipeline" and self._demands.owner.of_pipeline(node.called_pipeline)
                if fails_on_purpose(node) or (child and depth < _DEEPEST and self._fails(child.graph, depth + 1)):
                    return True
                sql = to_text(
                    at(node.type_properties, "source", "sqlReaderQuery") or at(node.type_properties, "scripts")
                )
                if re.search(r"\b(raiserror|throw)\b", sql, re.I) and not re.search(r"\b(if|catch)\b", sql, re.I):
                    return True
        return False

    def _branch(self, node: Node, path: str, is_taken: bool, weight: int) -> None:
        branches = node.branches
        selector = node.type_properties.get("on", node.type_properties.get("expression"))
        if path != "defaultActivities":
            self._wish(selector, node, Wish("equals", branches[path], is_taken, weight))
        elif cases := [value for other, value in branches.items() if other != path]:
            best = max((other for other in branches if other != path), key=lambda other: self._worth(node, other))
            for value in cases if is_taken else [branches[best]]:
                self._wish(selector, node, Wish("equals", value, not is_taken, weight))

    def _wish(self, written: Any, node: Node, wish: Wish) -> None:
        text = written["value"] if is_wrapper(written) else written
        if isinstance(text, str):
            with suppress(ExpressionError):
                self._of(parser.parse(text), node, wish)

    def _of(self, expression: parser.Node, node: Node, wish: Wish) -> None:
        if isinstance(expression, Interpolation):
            parts = [part for part in expression.parts if not (isinstance(part, Literal) and part.value == "")]
            self._joined(parts, node, wish)
        elif not (isinstance(expression, Call) and self._through(expression, node, wish)):
            self._demands.shape_of(expression, node).wishes.append(wish)

    def _joined(self, parts: Sequence[parser.Node], node: Node, wish: Wish) -> None:
        """Text that must equal 'a-b', and is made of two values with a hyphen between, needs 'a' and 'b'."""
        values = [part for part in parts if not isinstance(part, Literal)]
        pattern = "".join(re.escape(to_text(part.value)) if isinstance(part, Literal) else "(.*)" for part in parts)
        if len(parts) == 1:
            self._of(parts[0], node, wish)
        elif wish.test == "equals" and wish.holds and len(values) <= _DEEPEST:
            found = re.fullmatch(pattern, to_text(wish.value)[:100])
            for part, text in zip(values, found.groups() if found else (), strict=False):
                self._of(part, node, wish._replace(value=text))

    def _through(self, call: Call, node: Node, wish: Wish) -> bool:
        """Turns a wish for a function's result into wishes for its arguments."""
        name, arguments = call.function.name.lower(), call.arguments
        truth = (to_text(wish.value).lower() in ("true", "1")) == wish.holds
        true = Wish("equals", True, weight=wish.weight)
        if name == "variables" and isinstance(arguments[0], Literal):
            self._variable(to_text(arguments[0].value), wish)
        elif name == "not":
            self._of(arguments[0], node, true._replace(value=not truth))
        elif name in ("and", "or"):
            # Where either side will do, the other is asked too, since the first may be out of reach.
            either = truth == (name == "or")
            for index, argument in enumerate(arguments):
                self._of(argument, node, true._replace(value=truth, weight=max(1, wish.weight - either * (1 + index))))
        elif name == "empty":
            self._of(arguments[0], node, Wish("empty", None, truth, wish.weight))
        elif name == "length" and wish.test in ("equals", "greater", "less") and isinstance(wish.value, int):
            if wish.value == (wish.test == "less"):
                self._of(arguments[0], node, Wish("empty", None, wish.holds != (wish.test == "greater"), wish.weight))
            elif wish.holds != (wish.test == "less"):
                self._demands.shape_of(arguments[0], node).least = wish.value + (wish.test == "greater")
        elif name == "concat" and wish.test == "equals":
            self._joined(arguments, node, wish)
        elif name == "if":
            self._choice(call, node, wish)
        elif name in ("string", "tolower", "toupper", "trim", "replace", "int", "bool", "coalesce"):
            self._of(arguments[0], node, wish)
        elif name in _TESTS:
            self._comparison(name, arguments, node, truth, wish.weight)
        else:
            return False
        return True

    def _comparison(self, name: str, sides: tuple[parser.Node, ...], node: Node, truth: bool, weight: int) -> None:
        for (side, other), test in zip((sides, sides[::-1]), _TESTS[name], strict=True):
            if test is None:
                continue
            for value in self._constants(other, node)[: 1 if truth else None]:
                self._of(side, node, Wish(test[0], value, test[1] == truth, weight))
        if name == "equals" and truth and not any(self._constants(side, node) for side in sides):
            for side in sides:
                self._of(side, node, Wish("equals", "1", weight=weight))

    def _constants(self, expression: parser.Node, node: Node) -> list[Any]:
        """The literal that it is, or those of which it is an array."""
        if isinstance(expression, Literal):
            return [expression.value]
        name = expression.function.name.lower() if isinstance(expression, Call) else ""
        if isinstance(expression, Call) and name in ("string", "int", "bool", "tolower", "toupper", "createarray"):
            values = [value for argument in expression.arguments for value in self._constants(argument, node)]
            return list(map(to_text, values)) if name == "string" else values
        return []

    def _choice(self, call: Call, node: Node, wish: Wish) -> None:
        condition, *results = call.arguments
        fits = [not isinstance(each, Literal) or is_met(wish, each.value) for each in results]
        if fits[0] != fits[1]:
            self._of(condition, node, Wish("equals", fits[0], weight=wish.weight))
        for result in results:
            self._of(result, node, wish)

    def _variable(self, name: str, wish: Wish) -> None:
        """Wishes it of each value that the variable is set to, and steers to or past those that are literals."""
        if self._depth >= _DEEPEST:
            return
        self._depth += 1
        for node in self._demands.graph.walk():
            if node.kind == "setvariable" and to_text(node.type_properties.get("variableName")).lower() == name.lower():
                value = node.type_properties.get("value")
                text = to_text(at(value, "value") if is_wrapper(value) else value)
                if is_expression(value) and not re.fullmatch(r"@(bool\()?'?(true|false)'?\)?", text, re.I):
                    self._wish(value, node, wish)
                elif node.containers and node.containers[-1].kind in ("ifcondition", "switch"):
                    around, constant = node.containers[-1], re.sub(r"^@\W*(bool)?\W*(\w+)\W*", r"\2", text)
                    path = next(path for path, body in around.bodies.items() if body is node.graph)
                    if not self._fails(node.graph) and not _handles_failure(around):
                        self._branch(around, path, is_met(wish, constant), max(1, wish.weight // 2))
        self._depth -= 1


def fails_on_purpose(node: Node) -> bool:
    """Pipelines that are older than the Fail activity use one that is bound to fail, and usually name it so."""
    value = to_text(node.type_properties.get("value"))
    return node.kind == "fail" or bool(_RAISES.search(node.name) or re.search(r"\bdiv\(\s*\d+\s*,\s*0\s*\)", value))


def _handles_failure(node: Node, depth: int = 0) -> bool:
    """Whether it runs only after something has failed or been skipped."""
    for dependency, key in zip(node.dependencies, node.parents, strict=True):
        conditions = {to_text(each).lower() for each in at(dependency, "dependencyConditions") or ["Succeeded"]}
        parent = node.graph.by_key.get(key)
        follows_handler = bool(parent and depth < _DEEPEST and _handles_failure(parent, depth + 1))
        if ("skipped" not in conditions) if follows_handler else not conditions & {"succeeded", "completed"}:
            return True
    return False
