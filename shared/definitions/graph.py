"""How a pipeline's activities nest and depend on one another.

Any JSON gives a graph, so that `validate` and the monitor can use it on a definition that is wrong. Only `activity`,
`properties` and `fixed_policy` need a valid one.
"""

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any

from shared.definitions.factory import Resource
from shared.definitions.loading.files import as_object, objects_in
from shared.definitions.pipeline import BODY_KEYS, CONTAINERS, LOOPS, Activity, Policy, bodies_of
from shared.definitions.settings import Json, at, literal, read
from shared.expressions import ExpressionError, Reference, Scope, expressions_in, references, resolve

# The statuses that a dependency can wait for.
ENDINGS = frozenset(("Succeeded", "Failed", "Skipped"))
_KEYS_OF_INACTIVE = ("name", "type", "dependsOn", "state", "onInactiveMarkAs")


class Node:
    """An activity. `key`, `kind` and `parents` are in lower case, since ADF ignores the case of names and types."""

    def __init__(self, definition: Json, graph: "Graph | None" = None) -> None:
        self.definition = definition
        self.graph = graph or Graph([])
        # Outermost first.
        self.containers: tuple[Node, ...] = self.graph.containers
        self.active = str(definition.get("state")).lower() != "inactive"
        self.in_inactive_container = not all(container.active for container in self.containers)
        # The part of the definition that counts. The rest of an inactive activity is neither validated nor used.
        self.effective = definition if self.active else {k: v for k, v in definition.items() if k in _KEYS_OF_INACTIVE}
        self.name, self.type = (_text(at(self.effective, key)) for key in ("name", "type"))
        self.key, self.kind = self.name.lower(), self.type.lower()
        self.dependencies = objects_in(at(self.effective, "dependsOn"))
        self.parents = [_text(at(each, "activity")).lower() for each in self.dependencies]
        self.type_properties = as_object(definition.get("typeProperties"))
        # The lists of activities inside it, by path below `typeProperties`.
        self.bodies = {path: Graph(body, (*self.containers, self)) for path, body in bodies_of(definition)}

    @property
    def called_pipeline(self) -> str | None:
        """The pipeline that an ExecutePipeline names. None if an expression gives the name."""
        name = literal(as_object(self.type_properties.get("pipeline")).get("referenceName"))
        return name if isinstance(name, str) else None

    @property
    def loops(self) -> tuple["Node", ...]:
        """The ForEach and Until activities around it, outermost first."""
        return tuple(each for each in self.containers if each.kind in LOOPS)

    @property
    def branches(self) -> dict[str, Any]:
        """For an If or a Switch: the path of each branch, empty ones too, with the value that leads to it."""
        if self.kind == "ifcondition":
            return {"ifTrueActivities": True, "ifFalseActivities": False}
        if self.kind != "switch":
            return {}
        cases = enumerate(objects_in(self.type_properties.get("cases")))
        return {f"cases[{index}].activities": case.get("value") for index, case in cases} | {"defaultActivities": None}

    def body(self, path: str = "activities") -> "Graph":
        return self.bodies.get(path) or Graph([])

    def walk(self) -> Iterator["Node"]:
        """This activity, then all those inside it."""
        yield self
        for body in self.bodies.values():
            yield from body.walk()

    @cached_property
    def awaited(self) -> dict[str, frozenset[str]]:
        """For each activity that it depends on, the statuses that let it run."""
        found: dict[str, frozenset[str]] = {}
        for parent, edge in zip(self.parents, self.dependencies, strict=True):
            written = at(edge, "dependencyConditions")
            conditions = (
                {str(each).title() for each in written} if written and isinstance(written, list) else {"Succeeded"}
            )
            statuses = conditions | {"Succeeded", "Failed"} if "Completed" in conditions else conditions
            found[parent] = found.get(parent, ENDINGS) & statuses
        return found

    def is_met(self, parent: str, status: str) -> bool:
        return ("Failed" if status == "TimedOut" else status) in self.awaited[parent]

    def follows(self, other: "Node") -> bool:
        """Whether the other activity, or a container around it, ends before this one starts."""
        for mine, theirs in zip((*self.containers, self), (*other.containers, other), strict=False):
            if mine is not theirs:
                return mine.graph is theirs.graph and mine.graph.waits_for(mine, theirs)
        return False

    def may_follow(self, other: "Node") -> bool:
        """Also true within one Until, where each iteration follows the one before."""
        return self.follows(other) or any(each.kind == "until" and each in other.containers for each in self.containers)

    @cached_property
    def activity(self) -> Activity:
        return read(Activity, self.effective)

    @cached_property
    def properties(self) -> Json:
        """`typeProperties` without the activities inside."""
        properties = self.activity.type_properties
        if self.kind not in CONTAINERS:
            return properties
        own = {key: value for key, value in properties.items() if key not in BODY_KEYS}
        if "cases" in own:
            own["cases"] = [{"value": case.get("value")} for case in own["cases"] or []]
        return own

    @cached_property
    def fixed_policy(self) -> Policy | None:
        """The policy, or None if it holds an expression."""
        written = self.activity.policy
        return None if any(expressions_in(written)) else read(Policy, resolve(written, Scope()), "policy")

    def reads(self, kind: str, name: str) -> bool:
        """Whether an expression in it, or in an activity inside it, may read that variable or activity."""
        return any(use.kind == kind and use.name.lower() in ("", name.lower()) for use in self._references)

    def shares_variables(self) -> bool:
        """Whether a branch that can run beside it reads a variable that it writes, or writes one that it reads."""
        return any(
            (self._reads_from(other) or other._reads_from(self)) and not (self.follows(other) or other.follows(self))
            for other in self.graph.nodes
            if other is not self
        )

    def _reads_from(self, writer: "Node") -> bool:
        return any(self.reads("variable", name) for name in writer.variables_written)

    @cached_property
    def _references(self) -> list[Reference]:
        return read_by(self.definition)

    @cached_property
    def own_references(self) -> list[Reference]:
        """What its settings read, without the activities inside it."""
        inner = (*BODY_KEYS, "cases") if self.kind in CONTAINERS else ()
        return read_by({key: value for key, value in self.type_properties.items() if key not in inner})

    @cached_property
    def variables_written(self) -> set[str]:
        writers = (node for node in self.walk() if node.kind in ("setvariable", "appendvariable"))
        return {str(literal(node.properties.get("variableName"))) for node in writers if not node.in_inactive_container}


class Graph:
    """One list of activities: a pipeline's own, a loop's, or a branch's."""

    def __init__(self, activities: Any, containers: tuple[Node, ...] = ()) -> None:
        self.containers = containers
        self.nodes = [Node(activity, self) for activity in objects_in(activities)]
        self.by_key = {node.key: node for node in self.nodes}

    @classmethod
    def of(cls, pipeline: Resource) -> "Graph":
        return cls(pipeline.properties.get("activities"))

    def walk(self) -> Iterator[Node]:
        """Each activity, followed by those inside it."""
        for node in self.nodes:
            yield from node.walk()

    def active_nodes(self) -> list[Node]:
        """Like `walk`, but without inactive activities and those inside them."""
        return [node for node in self.walk() if node.active and not node.in_inactive_container]

    def find(self, name: str) -> Node | None:
        """The first activity of that name, at any depth."""
        return self._at_any_depth.get(name.lower())

    @cached_property
    def leaves(self) -> list[str]:
        """The keys of the activities that no other depends on."""
        followed = {parent for node in self.nodes for parent in node.parents}
        return [key for key in self.by_key if key not in followed]

    def failed_leaf(self, statuses: Mapping[str, str]) -> str | None:
        return next(self.failed_leaves(statuses), None)

    def failed_leaves(self, statuses: Mapping[str, str]) -> Iterator[str]:
        """ADF's leaf rule: each activity that nothing depends on must succeed. For a skipped one, its parents count."""
        queue, seen = list(self.leaves), set(self.leaves)
        for key in queue:
            if statuses[key] == "Skipped":
                queue += (parent for parent in self.by_key[key].parents if parent not in seen and parent in statuses)
                seen.update(self.by_key[key].parents)
            elif statuses[key] != "Succeeded":
                yield key

    def statuses_if(self, failing: Collection[str]) -> dict[str, str]:
        """Each activity's status, by key, if those and any Fail activity fail when they run, and the rest succeed."""
        statuses: dict[str, str] = {}
        for node in self.in_order:
            if not all(statuses.get(parent) in allowed for parent, allowed in node.awaited.items()):
                statuses[node.key] = "Skipped"
            else:
                statuses[node.key] = "Failed" if node.key in failing or node.kind == "fail" else "Succeeded"
        return statuses

    def without_failures(self) -> Iterator[Node]:
        """Like `walk`, but only the active activities that need no failure in order to run."""
        statuses = self.statuses_if(())
        for node in self.nodes:
            if node.active and statuses[node.key] != "Skipped":
                yield node
                for body in node.bodies.values():
                    yield from body.without_failures()

    @cached_property
    def in_order(self) -> list[Node]:
        """Each activity after those that it depends on. The graph must have no cycle."""
        return list(TopologicalSorter(self._parents).static_order())

    @cached_property
    def cycle(self) -> list[Node]:
        """Activities that depend on each other in a circle, if there are any."""
        try:
            TopologicalSorter(self._parents).prepare()
        except CycleError as error:
            return list(error.args[1])
        return []

    def waits_for(self, node: Node, earlier: Node) -> bool:
        """Directly or through others. Always true in a graph with a cycle, which has no order to violate."""
        return bool(self.cycle) or self._ancestry[earlier] & ~self._ancestry[node] == 0

    @cached_property
    def _ancestry(self) -> dict[Node, int]:
        """For each activity, its own bit and that of each one that it waits for. Sets would not fit a long chain."""
        bits = {node: 1 << place for place, node in enumerate(self.nodes)}
        for node in self.in_order:
            for parent in self._parents[node]:
                bits[node] |= bits[parent]
        return bits

    @cached_property
    def _at_any_depth(self) -> dict[str, Node]:
        return {node.key: node for node in reversed(list(self.walk()))}

    @cached_property
    def _parents(self) -> dict[Node, list[Node]]:
        return {node: [self.by_key[key] for key in node.parents if key in self.by_key] for node in self.nodes}


def read_by(value: Any) -> list[Reference]:
    """What the expressions in some JSON refer to. Those that do not parse are left out."""
    found: list[Reference] = []
    for _, text in expressions_in(value):
        try:
            found += references(text)
        except ExpressionError:  # a description, or part of an inactive activity
            continue
    return found


def _text(value: Any) -> str:
    return "" if value is None else str(value)
