"""Readies a data flow: sources with the columns that it declares or reads, and values that pass its filters."""

import re
from contextlib import closing
from datetime import UTC
from typing import Any

import msgspec

from activities.call import Call
from activities.dataflow import source_paths
from activities.dataflow import sources as opening
from activities.dataflow.delimiters import with_empty_delimiters
from activities.dataflow.locations import WORKSPACE, Locations, copy_settings, flow_of, settings_of
from activities.endpoints.database.session import place_of
from activities.endpoints.files.reading import FileSource
from headrace.trying.columns import declare, of_schema
from headrace.trying.files import Content, file_at, matching
from headrace.trying.power_query import columns_read
from headrace.trying.shapes import Shape, Test, Wish
from headrace.trying.sources import Sources
from headrace.trying.values import ROWS
from shared.dataflows import options as models
from shared.dataflows import syntax as tree
from shared.dataflows.compiler import Compiler
from shared.dataflows.engine import DuckDB
from shared.dataflows.graph import Flow, FlowStep
from shared.dataflows.types import Type
from shared.definitions.files import StoreReadSettings
from shared.definitions.settings import at
from shared.stores.base import join

FLOWS = ("executedataflow", "executewranglingdataflow")
_TESTS: dict[str, tuple[Test, bool]] = {
    **dict.fromkeys(("equals", "===", "equalsIgnoreCase", "like"), ("equals", True)),
    "notEquals": ("equals", False),
    "greater": ("greater", True),
    "lesser": ("less", True),
    "greaterOrEqual": ("less", False),
    "lesserOrEqual": ("greater", False),
    "startsWith": ("startswith", True),
    "endsWith": ("endswith", True),
}


def ready_flow(call: Call, sources: Sources) -> str:
    """Returns why the flow cannot run here, if it cannot."""
    factory, flow = call.resolver.factory, flow_of(call)
    locations, now = Locations(call, flow), call.started.astimezone(UTC).replace(tzinfo=None)
    read: dict[str, Shape] = {}
    if any(step.build for step in flow.steps.values()):
        resource = factory.get("dataflow", settings_of(call).dataflow.reference_name)
        read = columns_read(at(resource.properties, "typeProperties", "script"), flow)
    sources.originals.copy_folder(WORKSPACE, sources.root)
    with closing(opening.Sources(call, locations)) as opened, closing(DuckDB(call.check)) as engine:
        compiler = Compiler(flow, factory, engine, opened.open, now, call.operation_id)
        keys = {step.key: getattr(compiler.options(step), "keys", []) for step in flow.sinks}
        for step in flow.steps.values():
            if step.kind not in ("source", "sink") or step.written("store") == "cache":
                continue
            options = compiler.options(step)
            if isinstance(options, models.RestSource | models.RestSink):
                return "its data flow calls a REST service"
            if step.kind == "source":
                wanted = _wanted(flow, step, keys)
                for column in read.get(step.key, Shape()).fields.values():
                    wanted.field(column.name).becomes(column)
                _source(call, sources, locations, step, options, wanted)
        for step in flow.sinks:
            if isinstance(options := compiler.options(step), models.TableSink):
                service, table = place_of(locations.dataset(step, options))
                scripts = [*options.pre_sqls, *options.post_sqls]
                if table and (scripts or sources.tables.is_made_up(service, table)):
                    written = Shape()
                    for field in compiler.output(step.key).fields:
                        declare(written.field(field.name), field.value.type.kind)
                    opened.close()
                    sources.tables.provide(service, table, written, 0)
                for name in (name for script in scripts for name in sources.tables.for_sql(service, script, rows=0)):
                    sources.stubbed[str(name)] = None
                    return f"its data flow calls the procedure {name}"
    return ""


def _source(call: Call, sources: Sources, locations: Locations, step: FlowStep, options: Any, wanted: Shape) -> None:
    if isinstance(options, models.TableSource):
        sources.provide(call, locations.dataset(step, options), opening.query_settings(step, options), wanted)
    elif isinstance(options, models.DatasetSource):
        sources.provide(call, locations.dataset(step, options), copy_settings(options), wanted)
    elif isinstance(options, models.FileSource):
        _files(call, sources, locations, step, options, wanted)
    else:
        sources.delta(locations.table(step, options), sources.columns(None, wanted), ROWS)


def _files(
    call: Call, sources: Sources, locations: Locations, step: FlowStep, options: models.FileSource, wanted: Shape
) -> None:
    dataset = locations.dataset(step, options)
    skipped = {"skipLineCount": options.skip_lines} if options.skip_lines else {}
    source = FileSource(call, dataset._replace(schema=None), {"formatSettings": skipped})
    place, store = source.place, source.place.store
    wanted.fields.pop(options.row_url_column.lower(), None)
    shape = sources.columns(None, wanted if step.declared() else of_schema(dataset.schema).becomes(wanted))
    filters, root = StoreReadSettings(), source_paths.container_of(place)
    if options.wildcard_paths:
        folder, _, name = store.clean(options.wildcard_paths[0]).rpartition("/")
        folder, name = (folder, name) if "." in name or "*" in name else (join(folder, name), "")
        place = place._replace(folder=join(root, matching(folder)), name="")
        filters = StoreReadSettings(wildcard_file_name=matching(name) if "{" in name or "[" in name else name)
    elif options.file_list:
        filters, place = StoreReadSettings(file_list_path=place.path), place._replace(folder=root, name="")
    elif options.move_files[1:] and not place.name and not place.path.startswith(join(root, options.move_files[0])):
        place = place._replace(folder=join(root, store.clean(options.move_files[0])))
    content = Content(with_empty_delimiters(source.format, dataset, is_source=True), shape)
    if options.wildcard_paths and (found := _found(call, source, options)):
        for path in found:
            sources.files.refit(file_at(dataset.service, place, path), content)
    else:
        sources.files.provide(dataset.service, place, filters, content)


def _found(call: Call, source: FileSource, options: models.FileSource) -> list[str]:
    lenient = msgspec.structs.replace(options, ignore_no_files_found=True, purge_files=False, move_files=[])
    return [entry.path for entry in source_paths.files_of(call, source.dataset.service, source.place, lenient)]


def _wanted(flow: Flow, source: FlowStep, keys: dict[str, list[str]]) -> Shape:
    """Without a projection, the source gets every column that a later step reads and no step makes."""
    shape = Shape()
    for declared in source.declared():
        _declare(shape.field(declared.name), declared.type)
        shape.field(declared.name).format = _dotnet_pattern(declared.format[0]) if declared.format else ""
    later = [step for step in flow.steps.values() if step is not source and source in flow.upstream(step.key)]
    nodes = [node for step in later for node in tree.walk(*step.arguments)]
    made = {
        each.target.name.lower()
        for each in nodes
        if isinstance(each, tree.Assignment) and isinstance(each.target, tree.Name)
    }
    for node in nodes:
        named = node.arguments[0] if isinstance(node, tree.Call) and node.name == "byName" and node.arguments else None
        if isinstance(named, tree.Literal) and str(named.value).lower() not in made and not source.declared():
            shape.field(str(named.value))
    for key in (key for step in later for key in keys.get(step.key, [])):
        if key.lower() not in made and not source.declared():
            shape.field(key)
    for node in nodes:
        if isinstance(node, tree.Call) and node.arguments and (column := _column(node.arguments[0], shape)):
            pattern = node.arguments[1] if node.arguments[1:] else None
            if node.name in ("toDate", "toTimestamp"):
                column.like("date")
                column.format = column.format or (
                    _dotnet_pattern(pattern.value) if isinstance(pattern, tree.Literal) else ""
                )
    for step in later:
        if step.kind in ("filter", "split", "assert", "join", "exists", "lookup", "alterRow"):
            for node in tree.walk(*step.arguments):
                _wish(node, shape, 2 if step.kind in ("filter", "assert") else 1)
    return shape


def _wish(node: tree.Node, shape: Shape, weight: int) -> None:
    if isinstance(node, tree.Chain):
        name, sides = node.functions[0], node.operands
    elif isinstance(node, tree.Call):
        name, sides = node.name, node.arguments
    else:
        return
    if (
        name in _TESTS
        and len(sides) == 2
        and isinstance(sides[1], tree.Literal)
        and (column := _column(sides[0], shape))
    ):
        value = (
            sides[1].value.replace("%", "") if name == "like" and isinstance(sides[1].value, str) else sides[1].value
        )
        if isinstance(value, str | int | float) and value != "":
            column.wishes.append(Wish(_TESTS[name][0], value, _TESTS[name][1], weight))


def _column(node: tree.Node, shape: Shape) -> Shape | None:
    while isinstance(node, tree.Call) and node.arguments and re.match("to[A-Z]|trim|lower|upper", node.name):
        node = node.arguments[0]
    return shape.fields.get(node.name.lower()) if isinstance(node, tree.Name) else None


def _declare(shape: Shape, kind: Type) -> None:
    if kind.kind == "array":
        _declare(shape.item(), kind.item)
    for name, part in kind.fields:
        _declare(shape.field(name), part)
    if not kind.parts:
        declare(shape, kind.kind)


def _dotnet_pattern(java: object) -> str:
    parts = re.split(r"('[^']*')", str(java))
    swaps = str.maketrans({"S": "f", "a": "tt", "E": "d", "X": "", "Z": "+0000"})
    return "".join(part if part.startswith("'") else part.translate(swaps) for part in parts)
