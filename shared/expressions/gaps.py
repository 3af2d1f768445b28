"""Shows where an empty value has left a gap in a text, so that nothing is deleted on a path that it has widened.

`@concat('land/', variables('v'))` gives `land/` if `v` is empty. Evaluated again here, it gives `land/` and a GAP. Such
a *marked* value is kept beside the real one, in variables, items and arguments, and is only ever used for that check.
Conditions see the real values, so an expression that deals with an empty value itself leaves no mark.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from shared.expressions.errors import ExpressionError
from shared.expressions.evaluation import Evaluation
from shared.expressions.evaluator import select
from shared.expressions.parser import Access, Call, Interpolation, Literal, Node, parse
from shared.expressions.properties import resolve
from shared.expressions.scope import Scope
from shared.expressions.values import is_blank, map_scalars, to_text

# Unicode sets these aside for a program's own use. GAP comes before a value that is empty or white space, and NO_NAME
# before one such as `/`, which is fine as a separator or a root. _NULL stands for a whole value that is null.
GAP, NO_NAME, _NULL = "\ufdd0", "\ufdd2", "\ufdd1"
# A longer text is no path, and a variable that grows in a loop need not be kept twice.
_LONGEST = 4096


def resolve_marked(value: Any, scope: Scope) -> Any:
    """Like `resolve`, with marks. The scope gives the marked form of what it holds, where it has one."""
    return resolve(value, scope, evaluator=_evaluate)


def unmarked(value: Any) -> Any:
    def real(one: Any) -> Any:
        return None if one == _NULL else one.replace(GAP, "").replace(NO_NAME, "") if type(one) is str else one

    return map_scalars(value, real)


def has_gap(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(has_gap, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and (GAP in value or NO_NAME in value or value == _NULL)


def mark_blank(value: Any) -> Any:
    """Marks a value that is null or blank."""
    if value is None:
        return _NULL
    if not (isinstance(value, str) and is_blank(value)):
        return value
    return (NO_NAME if value.strip() else GAP) + value


def marked_or_real(argument: Any, parameter: Any) -> Any:
    """The marked argument, unless it has no mark, or was converted to another type to give the parameter."""
    is_same_type = parameter is None or type(argument) is type(parameter)
    return argument if is_same_type and has_gap(argument) else parameter


def as_text(value: Any) -> str:
    return GAP if value == _NULL else to_text(value)


def apply_marked(function: Callable[..., Any], arguments: list[Any], errors: type[Exception]) -> Any:
    """The function's real result, with its arguments' marks if it passes them on without reacting to them."""
    real = function(*unmarked(arguments))
    if not (isinstance(real, str | list | dict) and has_gap(arguments)):
        return real
    try:
        marked = function(*map_scalars(arguments, lambda one: GAP if one == _NULL else one))
    except errors:
        marked = real
    return marked if unmarked(marked) == real and has_gap(marked) else mark_blank(real)


def _evaluate(text: str, scope: Scope) -> Any:
    node, run = parse(text), Evaluation(scope)
    try:
        value = run.copy(_marked(node, run))
    except (ExpressionError, TypeError, ValueError):  # as on a random value that differs from the real one
        return None
    if _reads_run(node):
        value = mark_blank(value)
    return unmarked(value) if isinstance(value, str) and len(value) > _LONGEST else value


def _marked(node: Node, run: Evaluation) -> Any:
    if isinstance(node, Literal):
        return node.value
    if isinstance(node, Interpolation):
        return "".join(as_text(run.copy(_marked(part, run))) for part in node.parts)
    if isinstance(node, Call) and node.function.name == "if":
        condition, when_true, when_false = node.arguments
        return _marked(when_true if _marked(condition, run) else when_false, run)
    value = _access(node, run) if isinstance(node, Access) else _call(node, run)
    return mark_blank(value) if (value is None or isinstance(value, str)) and _reads_run(node) else value


def _access(node: Access, run: Evaluation) -> Any:
    value = _marked(node.target, run)
    for step in node.steps:
        value = select(None if value == _NULL else value, unmarked(_marked(step.key, run)), step.optional)
    return value


def _call(node: Call, run: Evaluation) -> Any:
    function = node.function
    if function.is_lazy:
        return function.implementation(*(partial(_null_as_none, argument, run) for argument in node.arguments))
    implementation = partial(function.implementation, run) if function.takes_evaluation else function.implementation
    arguments = [run.copy(_marked(argument, run)) for argument in node.arguments]
    if function.reads_scope:
        return implementation(*unmarked(arguments))
    if function.name == "join" and _reads_run(node.arguments[0]):
        arguments[0] = [mark_blank(item) for item in arguments[0]]
    return apply_marked(implementation, arguments, ExpressionError)


def _null_as_none(node: Node, run: Evaluation) -> Any:
    value = _marked(node, run)
    return None if value == _NULL else value


def _reads_run(node: Node) -> bool:
    """A dataset's or linked service's parameters do not count: they arrive marked, unless written out as empty."""
    if isinstance(node, Literal):
        return False
    if isinstance(node, Interpolation):
        return any(map(_reads_run, node.parts))
    if isinstance(node, Access):
        return _reads_run(node.target)
    if node.function.reads_scope:
        return node.function.name not in ("dataset", "linkedService")
    return any(map(_reads_run, node.arguments))
