"""Reads a data flow's definition into a graph of steps, with its flowlets inlined."""

from collections.abc import Callable
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING, Any, NamedTuple

from shared.dataflows.options import SIGNATURES
from shared.dataflows.parser import parse_script
from shared.dataflows.syntax import Assignment, Call, Declaration, Literal, Node, Option, caches
from shared.dataflows.types import FlowError
from shared.definitions.factory import Factory, Resource
from shared.definitions.settings import Json, at
from shared.errors import did_you_mean

if TYPE_CHECKING:
    from shared.dataflows.plan import Stream
    from shared.dataflows.scope import Scope

MAX_STEPS = 2000
MAX_FLOWLET_NESTING = 10


class FlowStep(NamedTuple):
    """One transformation. Keys are names, preceded by `prefix` for the steps of a flowlet."""

    prefix: str
    name: str
    kind: str
    inputs: list[str]  # keys, each perhaps followed by `@output`
    arguments: tuple[Node, ...]
    outputs: list[str]
    entry: Json  # from the definition's `sources`, `sinks` or `transformations`
    build: Callable[["Scope"], "Stream"] | None = None  # only for a step of Power Query, whose kind is an M function

    @property
    def key(self) -> str:
        return self.prefix + self.name

    @property
    def options(self) -> dict[str, Node]:
        return {node.name: node.value for node in self.arguments if isinstance(node, Option)}

    @property
    def assignments(self) -> list[Node]:
        """`name = value` and the column patterns among them."""
        return [node for node in self.arguments if isinstance(node, Assignment) or is_call(node, "each")]

    @property
    def needs(self) -> list[str]:
        """The steps that it reads, cached sinks included."""
        return [key.partition("@")[0] for key in self.inputs] + [self.prefix + one for one in caches(*self.arguments)]

    @property
    def conditions(self) -> list[Node]:
        """The arguments that are plain expressions."""
        clauses = (*SIGNATURES[self.kind].clauses.split(), "partitionBy", "each")
        return [
            one for one in self.arguments if not isinstance(one, Option | Assignment) and not is_call(one, *clauses)
        ]

    def clauses(self, *names: str) -> list[Call]:
        return [node for node in self.arguments if isinstance(node, Call) and node.name in names]

    def clause(self, name: str) -> list[Node]:
        """The arguments of `name(...)`; empty if it is absent."""
        return [node for clause in self.clauses(name) for node in clause.arguments]

    def declared(self, clause: str = "output") -> list[Declaration]:
        nodes = self.clause(clause)
        if not all(isinstance(node, Declaration) for node in nodes):
            raise FlowError(f"{clause}() takes a list of `name as type`.")
        return [node for node in nodes if isinstance(node, Declaration)]

    def written(self, option: str) -> Any:
        """An option's value if it is a literal."""
        node = self.options.get(option)
        return node.value if isinstance(node, Literal) else None


class FlowInstance(NamedTuple):
    """The data flow itself, or one use of a flowlet."""

    parameters: list[Declaration]
    reference: Json  # holds `parameters` and `datasetParameters`
    caller: str | None  # the prefix of the instance whose parameters the reference may use


class Flow(NamedTuple):
    steps: dict[str, FlowStep]  # each after those that it needs
    instances: dict[str, FlowInstance]  # by prefix, callers first

    def upstream(self, *keys: str) -> list[FlowStep]:
        """These steps and all that they need, in order."""
        wanted = set(keys)
        for key in reversed(self.steps):
            if key in wanted:
                wanted.update(self.steps[key].needs)
        return [step for key, step in self.steps.items() if key in wanted]

    @property
    def sinks(self) -> list[FlowStep]:
        return [step for step in self.steps.values() if step.kind == "sink"]


def is_call(node: Node, *names: str) -> bool:
    return isinstance(node, Call) and node.name in names


def of_activity(factory: Factory, properties: Json) -> Flow:
    """The flow that an activity with these `typeProperties` runs."""
    reference = at(properties, "dataflow")
    return load(factory, factory.get("dataflow", at(reference, "referenceName")), reference, properties)


def load(factory: Factory, resource: Resource, reference: Json, activity: Json | None = None) -> Flow:
    """`activity` is its `typeProperties`, which may hold a Power Query flow's sinks."""
    if resource.type.lower() == "wranglingdataflow" and not resource.broken:
        from shared.dataflows.power_query.flows import steps_of

        steps = {step.key: step for step in steps_of(resource, activity or {})}
        return Flow(steps, {"": FlowInstance([], reference, None)})
    flow = Flow({}, {})
    _add(flow, factory, resource, "", reference, None)
    for step in flow.steps.values():
        for key in step.needs:
            if key not in flow.steps:
                raise FlowError(f"'{step.key}' reads '{key}', which does not exist.{did_you_mean(key, flow.steps)}")
        for key in step.inputs:
            name, _, output = key.partition("@")
            outputs = flow.steps[name].outputs
            if output not in (outputs or [""]) and (output or len(outputs) > 1):
                raise FlowError(f"'{step.key}' reads '{key}', but the outputs of '{name}' are {outputs}.")
    order = TopologicalSorter({key: step.needs for key, step in flow.steps.items()})
    try:
        return Flow({key: flow.steps[key] for key in order.static_order()}, flow.instances)
    except CycleError as error:
        raise FlowError(f"These streams form a cycle: {' -> '.join(error.args[1])}.") from None


def _script(resource: Resource) -> tuple[str, dict[str, Json]]:
    """The script, however it is stored, and each step's entry by name."""
    if resource.broken:
        raise FlowError(f"The data flow '{resource.name}' cannot be read: {resource.broken}")
    if resource.type.lower() == "wranglingdataflow":
        raise FlowError(f"'{resource.name}' is a Power Query flow, which cannot be used as a flowlet.")
    properties = resource.properties.get("typeProperties") or {}
    try:
        groups = [properties.get(group) or [] for group in ("sources", "transformations", "sinks")]
        entries = {entry["name"]: entry for group in groups for entry in group}
        lines = properties.get("scriptLines") or [properties.get("script") or ""]
        text = "\n".join(lines)
        return text if text.strip() else "\n".join(entry.get("script") or "" for entry in entries.values()), entries
    except (AttributeError, KeyError, TypeError):
        raise FlowError(
            "typeProperties needs `script` or `scriptLines` as text, and a name for each source and sink."
        ) from None


def _add(flow: Flow, factory: Factory, resource: Resource, prefix: str, reference: Json, caller: str | None) -> None:
    text, entries = _script(resource)
    parameters, statements = parse_script(text)
    flow.instances[prefix] = FlowInstance(parameters, reference, caller)
    for statement in statements:
        inputs = [prefix + name for name in statement.inputs]
        entry = entries.get(statement.name, {})
        step = FlowStep(prefix, statement.name, statement.kind, inputs, statement.arguments, statement.outputs, entry)
        if step.key in flow.steps:
            raise FlowError(f"Two transformations are named '{step.key}'.")
        if len(flow.steps) >= MAX_STEPS:
            raise FlowError(f"A data flow has at most {MAX_STEPS:,} transformations, counting those of its flowlets.")
        flow.steps[step.key] = _inline(flow, factory, step) if step.kind == "compose" else step


def _inline(flow: Flow, factory: Factory, step: FlowStep) -> FlowStep:
    """Adds a flowlet's steps, and returns a step that passes on their outputs."""
    reference = step.entry.get("flowlet")
    if not isinstance(reference, dict):
        reference = {"referenceName": step.written("composition")}
    resource = factory.find("dataflow", str(reference.get("referenceName")))
    if resource is None:
        raise FlowError(f"'{step.key}' uses the flowlet '{reference.get('referenceName')}', which does not exist.")
    if step.prefix.count("/") >= MAX_FLOWLET_NESTING:
        raise FlowError(f"Flowlets nest at most {MAX_FLOWLET_NESTING} deep. Does '{resource.name}' use itself?")
    prefix = f"{step.key}/"
    _add(flow, factory, resource, prefix, reference, step.prefix)
    inner = [one for one in flow.steps.values() if one.prefix == prefix]
    inputs = sorted((one for one in inner if one.kind == "input"), key=lambda one: str(one.written("order")).zfill(9))
    mappings = step.clauses("mapColumn")
    if len(inputs) != len(step.inputs) or len(mappings) not in (0, len(inputs)):
        raise FlowError(f"'{step.key}' must give each of the {len(inputs)} inputs of '{resource.name}' one stream.")
    for index, (one, stream) in enumerate(zip(inputs, step.inputs, strict=True)):
        mapped = FlowStep(
            step.prefix, f"{step.name}:{one.name}", "select", [stream], tuple(mappings[index : index + 1]), [], {}
        )
        flow.steps[mapped.key] = mapped
        flow.steps[one.key] = one._replace(inputs=[mapped.key])
    outputs = step.outputs or [one.name for one in inner if one.kind == "output"]
    rest = tuple(node for node in step.arguments if not is_call(node, "mapColumn"))
    return step._replace(inputs=[prefix + name for name in outputs], outputs=outputs, arguments=rest)
