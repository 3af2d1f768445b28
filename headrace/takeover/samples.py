"""The mocks file and the first test case that `init` writes."""

import os
from pathlib import Path

import msgspec
import yaml

from headrace.takeover.uses import Use
from headrace.trying.demands import FactoryDemands
from headrace.trying.values import Values
from shared.definitions import catalog
from shared.definitions.factory import Factory, Resource
from shared.definitions.graph import Graph, Node
from shared.definitions.loading.files import as_object
from shared.definitions.settings import Json
from shared.definitions.validation import require_runnable
from shared.errors import UsageError
from shared.runs.runtime import real_time
from shared.standins.sql.projects import sqlcmd


def mocks_file(factory: Factory) -> str:
    heading = "# Answers for the activities that call outside, for `headrace run --mocks`. The values are made up.\n"
    return heading + _yaml(_mocks(FactoryDemands(factory), factory.all("pipeline")))


def runs_with_mocks(factory: Factory, pipeline: str) -> bool:
    """Whether it can start once the mocks file answers for the activities that call outside."""
    nodes = (
        (each, node) for each in factory.needed_by(pipeline).all("pipeline") for node in Graph.of(each).active_nodes()
    )
    mocked = [f"{each.name}/{node.name}" for each, node in nodes if _calls_outside(node)]
    try:
        require_runnable(factory, pipeline, local=True, mocked=mocked)
    except UsageError:
        return False
    return True


def first_case(
    factory: Factory, runnable: list[Resource], uses: list[Use], local: Path, folder: Path, blocked: set[str]
) -> str:
    """For the pipeline that seems to need the least. `folder` is where it will be saved. Empty if none can run."""

    def reached(pipeline: Resource) -> tuple[list[Resource], list[Use]]:
        pipelines = factory.needed_by(pipeline.name).all("pipeline")
        return pipelines, [use for use in uses if use.pipeline in pipelines]

    def needs(pipeline: Resource) -> tuple[int, bool, int]:
        pipelines, own = reached(pipeline)
        lacking = [use for use in own if not (use.is_known and (local / f"{use.service.name}.sql").exists())]
        nodes = [node for each in pipelines for node in Graph.of(each).active_nodes()]
        risks = sum(node.kind in ("fail", "until") or _calls_outside(node) for node in nodes)
        return (
            len(lacking) + risks + len(_required(pipeline)) + 100 * (pipeline.name in blocked or not nodes),
            not own,
            len(nodes),
        )

    if not runnable:
        return ""
    pipeline = min(runnable, key=needs)
    pipelines, own = reached(pipeline)
    demands = FactoryDemands(factory)
    shapes = demands.of(pipeline).parameters
    case = {
        "pipeline": pipeline.name,
        "parameters": {name: Values(real_time()).of(shapes.field(name)) for name in _required(pipeline)},
        "sql": _scripts({use.service.name for use in own}, local, folder),
        "mocks": _mocks(demands, pipelines),
        "expect": {"status": "Succeeded"},
    }
    inputs = sorted({f"{use.service.name}/{use.text}" for use in own if use.kind == "file" and not use.is_written})
    advice = "".join(f"#   {' '.join(path.split())}: ...\n" for path in inputs)
    return _yaml({key: value for key, value in case.items() if value}) + (
        advice and f"# It reads these:\n# files:\n{advice}"
    )


def _scripts(services: set[str], local: Path, folder: Path) -> dict[str, str]:
    """A case builds its databases anew, so that what runs have left in the stand-ins cannot change its result."""
    scripts, queue = {}, sorted(services)
    for name in queue:
        if os.path.isfile(script := local / f"{name}.sql") and name not in scripts:
            shared = [rest for _, command, rest in sqlcmd.lines_of(sqlcmd.read(script)) if command == "connect"]
            queue += map(sqlcmd.argument, shared)
            scripts[name] = (
                f":connect {shared[0]}" if shared else f":r {sqlcmd.quoted(os.path.relpath(script, folder))}"
            )
    return dict(reversed(scripts.items()))


def _required(pipeline: Resource) -> list[str]:
    declared = as_object(pipeline.properties.get("parameters"))
    return [name for name, each in declared.items() if "defaultValue" not in as_object(each)]


def _calls_outside(node: Node) -> bool:
    entry = catalog.activity_type(node.type)
    return entry is None or bool(entry.run and entry.calls_outside)


def _mocks(demands: FactoryDemands, pipelines: list[Resource]) -> Json:
    mocks: Json = {}
    for pipeline in pipelines:
        for node in filter(_calls_outside, Graph.of(pipeline).active_nodes()):
            shape = demands.of(pipeline).outputs.field(node.name).whole().field("output").whole()
            shape.type = "object"
            mocks[f"{pipeline.name}/{node.name}"] = {"output": Values(real_time()).of(shape)}
    return mocks


def _yaml(value: Json) -> str:
    return yaml.safe_dump(
        msgspec.json.decode(msgspec.json.encode(value)), sort_keys=False, allow_unicode=True, width=120
    )
