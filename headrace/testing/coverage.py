"""Which of a factory's activities and branches its cases have run."""

from collections.abc import Iterable
from itertools import chain

from headrace.testing.reachable import activity_key, key_of
from headrace.testing.runner import Result
from shared.definitions.factory import Factory, Resource
from shared.definitions.graph import Graph, Node
from shared.runs.records import FAILURES, ActivityRun, Record

_LABELS = {"ifTrueActivities": "true", "ifFalseActivities": "false", "defaultActivities": "default"}


class Share(Record):
    covered: int
    total: int
    missed: list[str]


class PipelineCoverage(Record):
    name: str
    activities: Share
    branches: Share
    # The activities that count as covered although only a mock answered for them.
    only_mocked: list[str]


class Coverage(Record):
    # In the totals, what is missed is named `Pipeline/...`.
    activities: Share
    branches: Share
    pipelines: list[PipelineCoverage]


def coverage(factory: Factory, results: Iterable[Result]) -> Coverage:
    ran: dict[str, list[ActivityRun]] = {}
    inside: dict[str | None, set[str]] = {}
    for result in results:
        for record in chain(*(run.activity_runs for run in result.earlier_runs), result.activity_runs):
            inside.setdefault(record.parent_activity_run_id, set()).add(record.activity_name.lower())
            if record.status not in ("Skipped", "Inactive"):
                ran.setdefault(key_of(record), []).append(record)
    pipelines = [_of_pipeline(each, ran, inside) for _, each in sorted(factory.resources.get("pipeline", {}).items())]
    return Coverage(
        _total({each.name: each.activities for each in pipelines}),
        _total({each.name: each.branches for each in pipelines}),
        pipelines,
    )


def _of_pipeline(
    pipeline: Resource, ran: dict[str, list[ActivityRun]], inside: dict[str | None, set[str]]
) -> PipelineCoverage:
    activities: dict[str, bool] = {}
    branches: dict[str, bool] = {}
    only_mocked = []
    for node in Graph.of(pipeline).active_nodes():
        records = ran.get(activity_key(pipeline.name, node.name), [])
        activities[node.name] = bool(records)
        if records and all(record.mocked for record in records):
            only_mocked.append(node.name)
        entered = [(record, inside.get(record.activity_run_id, set())) for record in records if not record.mocked]
        choices = _choices(node)
        for label, keys in choices.items():
            if keys:
                branches[f"{node.name}: {label}"] = any(keys & names for _, names in entered)
        if empty := [label for label, keys in choices.items() if not keys]:  # no record tells these apart
            taken = any(record.status == "Succeeded" and not names for record, names in entered)
            branches[f"{node.name}: {' or '.join(empty)}"] = taken
        if any(other.active and "Failed" in other.awaited.get(node.key, ()) for other in node.graph.nodes):
            last = {(record.pipeline_run_id, *record.iteration): record.status for record in records}
            branches[f"{node.name}: on failure"] = any(status in FAILURES for status in last.values())
    return PipelineCoverage(pipeline.name, _share(activities), _share(branches), only_mocked)


def _choices(node: Node) -> dict[str, set[str]]:
    """The branches of an If or a Switch, each with the keys of its activities."""
    return {_LABELS.get(path, f"case {value}"): set(node.body(path).by_key) for path, value in node.branches.items()}


def _share(covered: dict[str, bool]) -> Share:
    return Share(sum(covered.values()), len(covered), [name for name, is_covered in covered.items() if not is_covered])


def _total(shares: dict[str, Share]) -> Share:
    missed = [f"{name}/{each}" for name, share in shares.items() for each in share.missed]
    total = sum(share.total for share in shares.values())
    return Share(total - len(missed), total, missed)
