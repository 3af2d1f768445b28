"""Evaluates as much of a definition as is known before a run. The rest becomes UNKNOWN."""

from functools import cache, cached_property
from typing import Any

from shared.definitions.arguments import secure_names
from shared.definitions.factory import Factory, Resource
from shared.definitions.loading.files import as_object
from shared.definitions.parameters import global_values
from shared.definitions.settings import Json, at
from shared.expressions import ExpressionError, Scope, resolve, to_text
from shared.expressions.evaluation import Evaluation
from shared.expressions.evaluator import compile_tree
from shared.expressions.parser import Access, Call, Interpolation, Literal, Node, parse

# A word, so that SQL with it still parses.
UNKNOWN = "headrace_unknown"
# What is known of these functions' arguments is still true of their results.
_KEEP_KNOWN_PARTS = ("concat", "string", "createarray")


def evaluate_known(text: str, scope: Scope) -> Any:
    """Like `evaluate`, but a part is UNKNOWN if it fails, or if it is computed from something that is UNKNOWN."""
    run = Evaluation(scope)

    def known(node: Node) -> Literal:
        try:
            return Literal(value_of(node), node.start, node.end)
        except ExpressionError:
            return Literal(UNKNOWN, node.start, node.end)

    def value_of(node: Node) -> Any:
        if isinstance(node, Interpolation):
            node = node._replace(parts=tuple(map(known, node.parts)))
        elif isinstance(node, Access):
            steps = tuple(step._replace(key=known(step.key)) for step in node.steps)
            if any(_is_unknown(step.key) for step in steps):
                return UNKNOWN
            node = node._replace(target=known(node.target), steps=steps)
        elif isinstance(node, Call):
            name, arguments = node.function.name.lower(), tuple(map(known, node.arguments))
            deciding = arguments[:1] if name == "if" else () if name in _KEEP_KNOWN_PARTS else arguments
            if any(map(_is_unknown, deciding)):
                return UNKNOWN
            node = node._replace(arguments=arguments)
        return compile_tree(node, text)(run)

    try:
        return run.copy(known(parse(text)).value)
    except ExpressionError:
        return UNKNOWN


def _is_unknown(node: Node) -> bool:
    return isinstance(node, Literal) and UNKNOWN in to_text(node.value)


class KnownValues(Scope):
    """`arguments` are those that a parent pipeline passes. Secure ones count as unknown, so that nothing shows them."""

    def __init__(self, factory: Factory, pipeline: Resource, arguments: Json) -> None:
        declared = as_object(pipeline.properties.get("parameters"))
        secure = secure_names(pipeline)
        given = {name: None if name.lower() in secure else at(arguments, name) for name in declared}
        self._factory = factory
        self._parameters = {name: UNKNOWN if value is None else value for name, value in given.items()}
        self._value_of = cache(lambda text: evaluate_known(text, self))

    def pipeline(self) -> Json:
        return {"parameters": self._parameters, "globalParameters": self._globals}

    @cached_property
    def _globals(self) -> Json:
        return global_values(self._factory.global_parameters)

    def variable(self, name: str) -> str:
        return UNKNOWN

    def item(self) -> str:
        return UNKNOWN

    def evaluate(self, written: Any) -> Any:
        return resolve(written, self, evaluator=lambda text, _: self._value_of(text))
