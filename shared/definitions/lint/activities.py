"""Lint rules about a pipeline's activities."""

import re
from collections.abc import Iterator

from shared.definitions import catalog
from shared.definitions.factory import Factory, Resource
from shared.definitions.graph import ENDINGS, Graph, Node
from shared.definitions.lint.findings import Finding
from shared.definitions.pipeline import UNRETRIED
from shared.definitions.settings import at, literal
from shared.expressions import is_expression

_LOOKUP_ROWS = 5000
_RAISES = re.compile(r"(?i)\b(?:throw|raiserror)\b|raise|fail[_ ]?pipeline")


def never_run(factory: Factory, checked: list[Resource]) -> Iterator[Finding]:
    for pipeline, graph in _graphs(checked):
        # For each activity, the statuses that others must have for it to run.
        needs: dict[str, dict[str, frozenset[str]]] = {}
        for node in graph.in_order:
            own = needs[node.key] = {}
            for parent, allowed in node.awaited.items():
                inherited = {} if "Skipped" in allowed else needs.get(parent, {})
                for key, statuses in (*inherited.items(), (parent, allowed)):
                    own[key] = own.get(key, ENDINGS) & statuses
            conflicting = next((key for key, statuses in own.items() if not statuses), None)
            if conflicting and all(all(needs.get(parent, {}).values()) for parent in node.parents):
                name = graph.by_key[conflicting].name if conflicting in graph.by_key else conflicting
                message = (
                    f"It never runs: its dependencies need '{name}' to end in two different ways. "
                    "An activity waits for all of its dependencies, not for any one."
                )
                yield Finding(pipeline, message, node, "dependsOn")


def swallowed_failures(factory: Factory, checked: list[Resource]) -> Iterator[Finding]:
    for pipeline, graph in _graphs(checked):
        # In an Until, a failure path is the usual way to try again.
        if any(container.kind == "until" for container in graph.containers):
            continue
        handlers = {key: node for node in graph.nodes for key, allowed in node.awaited.items() if allowed == {"Failed"}}
        for node in (node for node in graph.nodes if node.key in handlers and node.active and node.kind != "fail"):
            statuses = _if_it_fails(graph, node)
            after = [each for each in graph.nodes if statuses[each.key] != "Skipped" and each.follows(node)]
            # Looking for a file or table is a test, whose failure is an answer.
            is_test = node.kind in ("getmetadata", "validation")
            if not (graph.failed_leaf(statuses) or is_test or any(_may_raise(factory, each) for each in after)):
                message = (
                    f"If it fails, '{handlers[node.key].name}' runs and the failure goes no further: the run says "
                    "Succeeded. End that path with a Fail activity."
                )
                yield Finding(pipeline, message, node)


def parallel_variables(factory: Factory, checked: list[Resource]) -> Iterator[Finding]:
    for pipeline, node in _active(checked):
        name = str(node.type_properties.get("variableName"))
        loop = next(filter(_is_parallel, node.containers), None)
        # Iterations that all set the same value cannot disturb each other.
        varies = node.kind == "setvariable" and is_expression(node.type_properties.get("value"))
        if loop and varies and any(each.reads("variable", name) for each in loop.body().nodes):
            message = (
                f"All iterations of '{loop.name}' share the variable '{name}', so one may read what another has set. "
                "Make the loop sequential, or move its body to a child pipeline."
            )
            yield Finding(pipeline, message, node)


def unbounded_lookups(factory: Factory, checked: list[Resource]) -> Iterator[Finding]:
    for pipeline, node in _active(checked):
        if node.kind != "lookup" or str(literal(node.type_properties.get("firstRowOnly"))).lower() != "false":
            continue
        source = node.type_properties.get("source")
        dataset = factory.find("dataset", str(at(node.type_properties, "dataset", "referenceName")))
        entry = catalog.dataset_type(dataset.type) if dataset else None
        query = literal(
            next(filter(None, (at(source, key) for key in ("sqlReaderQuery", "oracleReaderQuery", "query"))), "")
        )
        if query is None or at(source, "sqlReaderStoredProcedureName") or not (entry and entry.kind == "database"):
            continue
        most = re.search(r"(?i)\b(?:top|limit|first)\s*\(?(\d+)", str(query))
        reads_all = not query or re.fullmatch(
            r"(?is)\s*select\s[^()]+\sfrom\s+\S+\s*(order\s+by\s.*|;\s*)?", str(query)
        )
        if int(most[1]) > _LOOKUP_ROWS if most else reads_all:
            what = f"up to {int(most[1]):,} rows" if most else "a whole table"
            yield Finding(pipeline, f"It reads {what}, and ADF drops the rows past 5,000 without a word.", node)


def default_timeouts(factory: Factory, checked: list[Resource]) -> Iterator[Finding]:
    """One finding for a pipeline, since its activities are usually all alike."""
    found: dict[str, tuple[Resource, list[Node]]] = {}
    for pipeline, node in _active(checked):
        holder = node.type_properties if node.kind in ("until", "validation") else node.definition.get("policy")
        if at(holder, "timeout") == "7.00:00:00" and (node.kind == "until" or node.kind not in UNRETRIED):
            found.setdefault(pipeline.name, (pipeline, []))[1].append(node)
    for pipeline, (first, *others) in found.values():
        more = f" So do {len(others)} more activities of this pipeline." if len(others) > 1 else ""
        more = f" So does '{others[0].name}'." if len(others) == 1 else more
        yield Finding(pipeline, f"It has the default timeout of 7 days, so a hang would go unnoticed.{more}", first)


def _graphs(checked: list[Resource]) -> Iterator[tuple[Resource, Graph]]:
    """Each list of activities that can run."""
    for pipeline in (each for each in checked if each.kind == "pipeline"):
        graphs = [Graph.of(pipeline)]
        for graph in graphs:
            graphs += [body for node in graph.nodes if node.active for body in node.bodies.values()]
            if not graph.cycle:
                yield pipeline, graph


def _active(checked: list[Resource]) -> Iterator[tuple[Resource, Node]]:
    return ((pipeline, node) for pipeline, graph in _graphs(checked) for node in graph.nodes if node.active)


def _if_it_fails(graph: Graph, failing: Node) -> dict[str, str]:
    """Each activity's status when that one fails and all others do as they should."""
    statuses = graph.statuses_if([failing.key])
    # One that runs only after another's failure has no run of its own to spoil.
    return statuses if statuses[failing.key] == "Failed" else dict.fromkeys(statuses, "Failed")


def _may_raise(factory: Factory, node: Node) -> bool:
    """Whether it looks made to fail the run: it holds or calls a Fail activity, or SQL that raises an error."""
    for each in node.walk():
        child = factory.find("pipeline", each.called_pipeline or "")
        inner = Graph(child.properties.get("activities") if child else []).walk()
        if any(one.kind == "fail" for one in (each, *inner)):
            return True
    return bool(_RAISES.search(f"{node.name} {node.type_properties}"))


def _is_parallel(node: Node) -> bool:
    settings = (str(node.type_properties.get(key)).lower() for key in ("isSequential", "batchCount"))
    return node.kind == "foreach" and not {"true", "1"}.intersection(settings)
