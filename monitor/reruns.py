"""What a rerun will do if nothing fails again, for the question that comes before it."""

from monitor.outline import Outline
from shared.definitions.graph import Graph
from shared.runs.records import Record


class RerunPlan(Record):
    # The activities that failed or were cancelled, apart from containers around them, and the one that was chosen.
    starts: list[str]
    # Those that come after them. If everything runs again, all of them. A container stands for what it holds.
    following: list[str]
    # The copies among those that had succeeded, which are reused unless their source may have changed.
    may_be_reused: list[str]
    # For those of `starts` that are in a loop: the items that they did not finish.
    items: dict[str, list[str]]
    # Whether the published definitions differ from the run's.
    is_outdated: bool


def rerun_plan(outline: Outline, graph: Graph, *, is_recovery: bool, chosen: str, is_outdated: bool) -> RerunPlan:
    reached = list(graph.without_failures())
    if not is_recovery:
        return RerunPlan([], [node.name for node in reached if not node.containers], [], {}, is_outdated)
    unfinished = [line for line in outline.lines.values() if line.has_failed or line.status == "Cancelled"]
    containers = {line.parent for line in unfinished}
    unfinished = [line for line in unfinished if line.order not in containers]
    names = {line.name.lower() for line in unfinished}
    starts = [node for node in graph.walk() if node.key == chosen.lower() or (node.key in names and node in reached)]
    after = [node for node in reached if node not in starts and any(map(node.follows, starts))]
    following = [node for node in after if not any(each in after or each in starts for each in node.containers)]
    copied = {line.name for line in outline.lines.values() if line.status == "Succeeded" and line.type == "Copy"}
    items: dict[str, list[str]] = {}
    for line in (each for each in unfinished if each.iteration):
        items.setdefault(line.name, []).append(f"#{line.iteration[-1] + 1}" if line.item is None else line.item)
    return RerunPlan(
        [node.name for node in starts],
        [node.name for node in following],
        [node.name for node in following if node.name in copied],
        items,
        is_outdated,
    )
