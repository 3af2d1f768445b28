"""Decides what a retry of a window or of ExecutePipeline does again.

Such a retry is a recovery, so that it loads nothing twice. But it is often there to ask again, as when a Lookup found
that the data was not ready. So it reuses only the loads that succeeded, and what led up to them.
"""

from shared.definitions.graph import Graph, Node
from shared.runs import history
from shared.runs.messages import Member
from shared.runs.records import ActivityRun
from shared.runs.recovering import NO_WORK
from shared.state.tables import Tables

LOADS = ("copy", "executedataflow", "executewranglingdataflow")
_SQL = ("script", "sqlserverstoredprocedure", "sqlpoolstoredprocedure")


def repeated_activities(tables: Tables, earlier: list[Member], graph: Graph) -> list[str]:
    """The keys of the activities that run again even where they had succeeded. ExecutePipeline retries its child."""
    nodes = {node.key: node for node in graph.walk()}
    writers = {key for key, node in nodes.items() if node.kind in LOADS or _is_loading_sql(node, graph)}
    loads = {
        nodes[key]
        for run in earlier
        for record in history.activity_runs(tables, run.run_id)
        if (key := record.activity_name.lower()) in nodes
        and ((key in writers and record.status == "Succeeded") or _child_has_loaded(tables, record))
    }
    return [
        key
        for key, node in nodes.items()
        if key not in writers and node.kind not in NO_WORK and not any(load.may_follow(node) for load in loads)
    ]


def _is_loading_sql(node: Node, graph: Graph) -> bool:
    """Not SQL that answers a question, nor that in a branch or on a failure's path, which usually only reports."""
    around = (*node.containers, node)
    conditions = [edge.dependency_conditions for each in around for edge in each.activity.depends_on]
    return (
        node.kind in _SQL
        and not any(each and "Succeeded" not in each for each in conditions)
        and not any(each.kind in ("ifcondition", "switch") for each in around)
        and not any(other.reads("activity", node.key) for other in graph.nodes)
    )


def may_have_loaded(tables: Tables, run_id: str) -> bool:
    """If not, a retry starts from the beginning, as in ADF. A load that failed may have written some of its rows."""
    return any(
        (record.activity_type.lower() in LOADS and record.status not in ("Skipped", "Inactive"))
        or (record.activity_type.lower() in _SQL and record.status == "Succeeded")
        or _child_has_loaded(tables, record)
        for record in history.activity_runs(tables, run_id)
    )


def _child_has_loaded(tables: Tables, record: ActivityRun) -> bool:
    if record.activity_type.lower() != "executepipeline" or not isinstance(record.output, dict):
        return False
    child = record.output.get("pipelineRunId")
    return may_have_loaded(tables, child) if child else True  # secureOutput hides the id
