"""Why a run failed, and which failures it handled. `headrace why` and the monitor both show this."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from monitor.outline import Line, Outline, outline_of, record_of
from monitor.pinned import pinned_graph
from shared.definitions.graph import Graph, Node
from shared.runs import history
from shared.runs.records import ActivityRun, Failure, PipelineRun, Record
from shared.runs.runtime import Runtime

_LONGEST_MESSAGE = 4000
# How many child runs that did not fail are searched for failures that they handled.
_MOST_CHILDREN = 200


class Link(Record):
    run_id: str
    pipeline: str
    line: Line


class Cause(Record):
    # From the run's own activity down to the one where the failure began.
    path: list[Link]
    error: Failure


def root_cause(runtime: Runtime, run: PipelineRun, outline: Outline) -> Cause | None:
    """Follows the failure that ended the run through containers and child runs."""
    path = next(Failures(runtime, run, outline).unhandled(), None)
    if path is None:
        return None
    error = last_record(runtime, path).error
    error.message = error.message[:_LONGEST_MESSAGE]
    return Cause(path, error)


def last_record(runtime: Runtime, path: list[Link]) -> ActivityRun:
    return record_of(runtime, path[-1].run_id, path[-1].line.order)


class Failures:
    """The failures of a run and its children that no inner failure explains, each as the path that leads to it."""

    def __init__(self, runtime: Runtime, run: PipelineRun, outline: Outline, above: list[Link] | None = None) -> None:
        self._runtime, self._run, self._outline, self._above = runtime, run, outline, above or []
        self._children: dict[str, Failures] = {}
        self._led_to: dict[tuple[Node, frozenset[str], Node], bool] = {}

    def unhandled(self) -> Iterator[list[Link]]:
        """Those that failed the run, the root cause first. One may come more than once."""
        if self._run.status == "Failed":
            for line in self._deciding(None):
                yield from self._behind(line)

    def all(self) -> Iterator[list[Link]]:
        """Handled or not."""
        for line in self._failed:
            if not (self._outline.has_inner_cause(line) or self._has_child_cause(line)):
                yield self._path(line)
        calls = [line for line in self._outline.lines.values() if line.child_run_id and not line.retried]
        others = islice((line for line in calls if not line.has_failed), _MOST_CHILDREN)
        for line in (*(line for line in calls if line.has_failed), *others):
            if child := self._child(line):
                yield from child.all()

    def _behind(self, line: Line) -> Iterator[list[Link]]:
        if self._outline.has_inner_cause(line):
            for inner in self._deciding(line):
                yield from self._behind(inner)
        elif self._has_child_cause(line) and (child := self._child(line)):
            yield from child.unhandled()
        else:
            if line.type.lower() == "fail" or line.name.lower() in self._on_failure_paths:
                for earlier in self._passed_on_by(line):
                    yield from self._behind(earlier)
            yield self._path(line)

    def _has_child_cause(self, line: Line) -> bool:
        child = self._child(line)
        return bool(child and child._run.status == "Failed" and child._failed)

    def _child(self, line: Line) -> "Failures | None":
        if line.order not in self._children:
            found = history.find_run(self._runtime.tables, line.child_run_id) if line.child_run_id else None
            if found is None:
                return None
            outline = outline_of(self._runtime, found.run)
            self._children[line.order] = Failures(self._runtime, found.run, outline, self._path(line))
        return self._children[line.order]

    def _deciding(self, container: Line | None) -> Iterator[Line]:
        """The failed activities directly in a container, or in the run, that made it fail."""
        iterations = defaultdict[tuple[int, ...], dict[str, Line]](dict)
        for line in self._outline.inside(container):
            iterations[tuple(line.iteration)][line.name.lower()] = line
        for lines in iterations.values():
            failed = [line for line in lines.values() if line.has_failed]
            node = self._graph.find(failed[0].name) if failed else None
            # Without the definition, or in a run that was ended early, any failure may be the cause.
            if node is None or not all(key in lines and lines[key].status != "Cancelled" for key in node.graph.by_key):
                yield from failed
                continue
            leaves = set(node.graph.failed_leaves({key: _status(node.graph, line) for key, line in lines.items()}))
            yield from (line for line in failed if line.name.lower() in leaves)

    def _passed_on_by(self, fail: Line) -> Iterator[Line]:
        """The failures without which a Fail activity, or one that handles a failure, would not have run."""
        ending = self._graph.find(fail.name)
        for depth in range(len(fail.iteration) + 1) if ending else ():
            for line in self._failed_within.get(tuple(fail.iteration[:depth]), ()):
                node = self._graph.find(line.name)
                if not (ending and node and ending.may_follow(node)) or _shared_loops(node, ending) != depth:
                    continue
                beside = self._failed_beside[line.parent, tuple(line.iteration)]
                if (key := (node, frozenset(beside), ending)) not in self._led_to:
                    self._led_to[key] = _leads_to(node, beside, ending)
                if self._led_to[key] and line.order < fail.order:
                    yield line

    def _path(self, line: Line) -> list[Link]:
        run = self._run
        return [*self._above, *(Link(run.run_id, run.pipeline_name, each) for each in self._outline.trail(line))]

    @cached_property
    def _graph(self) -> Graph:
        return pinned_graph(self._runtime, self._run)

    @cached_property
    def _on_failure_paths(self) -> set[str]:
        return {node.key for node in self._graph.walk()} - {node.key for node in self._graph.without_failures()}

    @cached_property
    def _failed(self) -> list[Line]:
        return [line for line in self._outline.lines.values() if line.has_failed]

    @cached_property
    def _failed_within(self) -> dict[tuple[int, ...], list[Line]]:
        """By iteration, at any depth."""
        found = defaultdict(list)
        for line in self._failed:
            for depth in range(len(line.iteration) + 1):
                found[tuple(line.iteration[:depth])].append(line)
        return found

    @cached_property
    def _failed_beside(self) -> dict[tuple[str | None, tuple[int, ...]], set[str]]:
        """The activities' keys, by container and iteration."""
        found = defaultdict(set)
        for line in self._failed:
            found[line.parent, tuple(line.iteration)].add(line.name.lower())
        return found


def _status(graph: Graph, line: Line) -> str:
    if line.status == "Inactive":
        return graph.by_key[line.name.lower()].activity.on_inactive_mark_as
    return line.status


def _shared_loops(one: Node, other: Node) -> int:
    return sum(each in other.loops for each in one.loops)


def _leads_to(node: Node, failed: set[str], fail: Node) -> bool:
    """Whether `fail` is on the activity's failure path, or is a Fail that reads its result or what that path sets."""
    with_it, without = node.graph.statuses_if(failed), node.graph.statuses_if(failed - {node.key})
    path = [each for each in node.graph.nodes if without[each.key] == "Skipped" != with_it[each.key]]
    around = [fail, *(each for each in fail.containers if each not in node.containers)]
    if any(each in path for each in around):
        return True
    if fail.kind != "fail":
        return False
    telling = {
        ("activity", node.key),
        *(("variable", name.lower()) for each in path for name in each.variables_written),
    }
    return any((use.kind, use.name.lower()) in telling for each in around for use in each.own_references)
