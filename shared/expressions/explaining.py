"""Evaluates an expression, and notes the value of each of its parts on the way."""

from collections.abc import Callable
from typing import Any

import msgspec

from shared.credentials import MASK, without_credentials
from shared.expressions.evaluation import Evaluation
from shared.expressions.evaluator import compile_tree
from shared.expressions.functions import Function
from shared.expressions.parser import Access, Call, Interpolation, Literal, Node, parse
from shared.expressions.scope import Scope


class Part(msgspec.Struct):
    expression: str
    # Where it starts in the whole text, and how many parts it is inside.
    start: int
    depth: int
    value: Any = None
    # Whether it gave no value, because it or a part inside it failed.
    failed: bool = True


def explain(text: str, scope: Scope, parts: list[Part]) -> Any:
    """Like `evaluate`. Adds to `parts` each call and property that is evaluated, which a branch not taken is not."""

    def watched(node: Node, depth: int) -> Node:
        if isinstance(node, Literal):
            return node
        if isinstance(node, Interpolation):
            return with_watched_parts(node, depth)

        def note(compute: Callable[[], Any]) -> Any:
            part, known = Part(text[node.start : node.end], node.start, depth), len(run.secure)
            parts.append(part)
            value = compute()
            # Showing a value reads all of it, which must not make the expression's own result secure.
            read, shown = len(run.secure), Evaluation(scope).copy(value)
            part.value = MASK if len(run.secure) > known else without_credentials(shown) if scope.reads else shown
            part.failed = False
            del run.secure[read:]
            return value

        function = Function("", note, ((),), range(1, 2), False, is_lazy=True, shallow=True, reads_scope=False)
        return Call(function, (with_watched_parts(node, depth + 1),), node.start, node.end)

    def with_watched_parts(node: Call | Access | Interpolation, depth: int) -> Node:
        if isinstance(node, Interpolation):
            return node._replace(parts=tuple(watched(part, depth) for part in node.parts))
        if isinstance(node, Call):
            return node._replace(arguments=tuple(watched(argument, depth) for argument in node.arguments))
        # `pipeline()` and `activity('x')` are only ways to reach a value.
        if isinstance(node.target, Call) and node.target.function.name in ("pipeline", "activity"):
            target = with_watched_parts(node.target, depth)
        else:
            target = watched(node.target, depth)
        return node._replace(
            target=target, steps=tuple(step._replace(key=watched(step.key, depth)) for step in node.steps)
        )

    run = Evaluation(scope)
    return run.copy(compile_tree(watched(parse(text), 0), text)(run))
