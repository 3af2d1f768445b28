"""The files and tables that a data flow uses, so that it can wait its turn before it reads any."""

import re
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC
from typing import Any

from activities.call import Call
from activities.dataflow.locations import Locations, copy_settings, flow_of
from activities.dataflow.source_paths import container_of
from activities.dataflow.sources import Sources
from activities.endpoints.database.session import place_of
from activities.endpoints.files.places import locate
from activities.turns.places import UNKNOWN, Use, emptied_by, in_store, of_dataset, of_sink
from shared.dataflows import options as models
from shared.dataflows.compiler import Compiler
from shared.dataflows.engine import DuckDB
from shared.dataflows.graph import FlowStep
from shared.state.turns import Place
from shared.stores.base import join


def of_flow(call: Call) -> Iterator[Place]:
    factory, flow = call.resolver.factory, flow_of(call)
    locations, now = Locations(call, flow), call.started.astimezone(UTC).replace(tzinfo=None)
    with closing(Sources(call, locations)) as sources, closing(DuckDB(call.check)) as engine:
        compiler = Compiler(flow, factory, engine, sources.open, now, call.operation_id)
        for step in flow.steps.values():
            if step.kind in ("source", "sink") and step.written("store") != "cache":
                yield from of_step(call, locations, step, compiler.options(step))


def of_step(call: Call, locations: Locations, step: FlowStep, options: Any) -> Iterator[Place]:
    if isinstance(options, models.FileSource | models.FileSink):
        yield from _files(call, locations, step, options)
    elif isinstance(options, models.DatasetSink):
        yield from of_sink(locations.dataset(step, options), copy_settings(options))
    elif isinstance(options, models.TableSource | models.DatasetSource):
        yield from of_dataset("read", locations.dataset(step, options))
    elif isinstance(options, models.KeyedSink):
        replaces = options.truncate or getattr(options, "recreate", False) or getattr(options, "overwrite", False)
        use: Use = "clear" if replaces or options.updateable or options.deletable or options.upsertable else "write"
        if isinstance(options, models.TableSink):
            dataset = locations.dataset(step, options)
            yield from of_dataset(use, dataset)
            yield from emptied_by(place_of(dataset)[0], options.pre_sqls + options.post_sqls)
        else:
            table = locations.table(step, options)
            yield in_store(use, None, table.store, table.path)._replace(is_atomic=use != "clear")


def _files(
    call: Call, locations: Locations, step: FlowStep, options: models.FileSource | models.FileSink
) -> Iterator[Place]:
    dataset = locations.dataset(step, options)
    where, service = locate(dataset), dataset.service
    store, root = where.store, container_of(where)
    if isinstance(options, models.FileSink):
        if options.truncate or options.save_mode == "overwrite":
            yield in_store("clear", service, store, where.folder)
        for name in filter(None, [*options.partition_file_names, options.file_pattern]):
            yield in_store("write", service, store, join(where.folder, name), is_file=True)
        if not (options.partition_file_names or options.file_pattern):
            yield in_store("write", service, store, join(where.folder, call.operation_id))
    elif not where.is_url:
        use: Use = "clear" if options.purge_files or options.move_files else "read"
        patterns = [join(root, store.clean(pattern)) for pattern in options.wildcard_paths]
        for pattern in patterns or [root if options.file_list else where.path]:
            path = re.sub(r"[*?\[{]", UNKNOWN, pattern)
            place = in_store(use, service, store, path, is_file=path == where.path and bool(where.name))
            yield place._replace(is_moved=use == "clear")
