"""What `validate` says about a data flow. Nothing here loads DuckDB or reads data."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from shared.dataflows import syntax as tree
from shared.dataflows.functions import find
from shared.dataflows.functions.encodings import HASHES, is_untyped
from shared.dataflows.graph import Flow, FlowStep
from shared.dataflows.options import (
    ERROR_LOG_SERVICE,
    FILE_FORMATS,
    MARKS,
    OPTION_MODELS,
    SAAS_STORES,
    SIGNATURES,
    Inline,
    with_copy_settings,
)
from shared.dataflows.patterns import regex
from shared.dataflows.types import FlowError
from shared.definitions import catalog
from shared.definitions.catalog.entries import DatasetType
from shared.definitions.factory import Factory
from shared.definitions.pagination import parse_rules
from shared.definitions.parameters import left_unset
from shared.definitions.settings import Settings, check
from shared.errors import UsageError, did_you_mean

PARTITIONINGS = ("hash", "roundRobin", "key", "range", "dynamicRange", "external")
_AT_RUN_TIME = "@later()"


def _dataset_type(step: FlowStep, factory: Factory) -> DatasetType | None:
    """The entry for a source's or sink's dataset. None if it is inline, unless it is inline REST."""
    if not isinstance(reference := step.entry.get("dataset"), dict):
        return catalog.dataset_type("RestResource") if step.written("format") == "rest" else None
    dataset = factory.find("dataset", str(reference.get("referenceName")))
    if dataset is None or dataset.broken:
        raise FlowError(f"its dataset '{reference.get('referenceName')}' is missing or cannot be read.")
    entry = catalog.dataset_type(dataset.type)
    if entry is None or entry.format == "Binary" or not getattr(entry, step.kind):
        raise FlowError(f"a dataset of the type {dataset.type} is not supported as a data flow's {step.kind}.")
    return entry


def storage_kind(step: FlowStep, factory: Factory) -> str:
    """Where a source's or sink's rows are: a key of OPTION_MODELS."""
    store, written = step.written("store"), step.written("format")
    if store == "cache" and step.kind == "sink":
        return "cache"
    is_document = written in ("document", "documentQuery")
    if "dataset" in step.entry and (entry := _dataset_type(step, factory)):
        return "documents" if is_document and entry.kind == "database" else entry.kind
    if _is_lake_table(step):
        return "workspace"
    if not isinstance(step.entry.get("linkedService"), dict):
        raise FlowError("it has neither a dataset nor a linked service.")
    if is_document:
        return "documents"
    if store in SAAS_STORES and step.kind == "source":
        return "saas"
    if written in ("delta", "rest"):
        return str(written)
    if written in FILE_FORMATS and (step.kind == "source" or written not in ("excel", "xml")):
        return "files"
    service = factory.find("linkedService", str(step.entry["linkedService"].get("referenceName")))
    connector = service and catalog.connector(service.type)
    is_entity = written == "dynamicsformat" and step.kind == "source"
    if (is_entity or written in ("table", "query", "procedure")) and (not connector or connector.kind == "database"):
        return "database"
    raise FlowError(f"the inline format '{written}' is not supported.")


def options_model(step: FlowStep, factory: Factory) -> type[Settings]:
    if step.kind in ("source", "sink"):
        return OPTION_MODELS[storage_kind(step, factory)][step.kind == "sink"]
    return Settings if step.build else SIGNATURES[step.kind].options


def problems(flow: Flow, factory: Factory, *ends: str) -> Iterator[str]:
    """Everything that would stop a run, or a preview of the steps `ends`. A branch that feeds no sink never runs."""
    for instance in flow.instances.values():
        for parameter in instance.parameters:
            for message in _in_expressions(*tree.children(parameter)):
                yield f"Parameter '{parameter.name}': {message}"
    if not (flow.sinks or ends):
        yield "The data flow has no sink."
    for step in flow.upstream(*(ends or (sink.key for sink in flow.sinks))):
        for message in dict.fromkeys(step_problems(flow, step, factory)):
            yield f"{step.kind} '{step.key}': {message}"


def unset_parameters(flow: Flow, factory: Factory) -> Iterator[str]:
    """A path with a part left out is some other folder, which a sink could overwrite or clear."""
    for step in flow.upstream(*(sink.key for sink in flow.sinks)):
        reference = step.entry.get("dataset") or {}
        dataset = factory.find("dataset", str(reference.get("referenceName")))
        given = (flow.instances[step.prefix].reference.get("datasetParameters") or {}).get(step.name) or {}
        given = (reference.get("parameters") or {}) | given
        for name in left_unset(dataset.properties, given) if dataset else ():
            yield f"{step.kind} '{step.key}': datasetParameters gives no value to '{name}', which has no default."


def warnings(flow: Flow, factory: Factory) -> Iterator[str]:
    for step in flow.steps.values():
        if _is_lake_table(step):
            yield "Tables of Synapse lake databases can be reached only as stand-ins, under --local."
        with suppress(FlowError):  # which `problems` reports
            marks = _changing_marks(flow, step) if step.kind == "sink" else ""
            if marks and storage_kind(step, factory) == "files":
                yield f"sink '{step.key}': files cannot be changed by key, so it writes every row despite {marks}."
        for node in tree.walk(*step.arguments):
            if isinstance(node, tree.Call) and node.name.lower() in HASHES and any(map(is_untyped, node.arguments)):
                yield (
                    f"{node.name}() hashes columns that it finds by name or position as text. "
                    "For other types that may not give the digest that ADF gives, so do not compare it with ADF's."
                )


def _changing_marks(flow: Flow, sink: FlowStep) -> str:
    """Names the alterRow clauses, other than insertIf(), whose marks may still be on the rows that reach a sink."""
    carrying, found = {sink.key}, list[str]()
    for step in reversed(flow.steps.values()):
        if step.key in carrying and step.kind not in ("aggregate", "pivot"):
            # But for a union's and a flowlet's, rows keep only the marks of the first incoming stream.
            inputs = step.inputs if step.kind in ("union", "compose") else step.inputs[:1]
            carrying.update(key.partition("@")[0] for key in inputs)
            found += [f"{clause.name}() of '{step.key}'" for clause in step.clauses(*MARKS[1:])]
    return ", ".join(found)


def _is_lake_table(step: FlowStep) -> bool:
    return bool(step.written("store") == "synapse" and step.written("databaseType") == "spark")


def step_problems(flow: Flow, step: FlowStep, factory: Factory) -> Iterator[str]:
    if step.build:  # it was checked as it was read
        return
    signature = SIGNATURES.get(step.kind)
    if signature is None:
        yield f"this transformation is not supported.{did_you_mean(step.kind, SIGNATURES)}"
        return
    if not signature.inputs[0] <= len(step.inputs) <= signature.inputs[1]:
        yield f"it takes {signature.inputs[0]} incoming stream(s), not {len(step.inputs)}."
    written = {name: _written(node) for name, node in step.options.items()}
    try:
        model = options_model(step, factory)
        options = with_copy_settings(model, written)
        yield from map(str, check(model, options))
        if options is not written and (entry := _dataset_type(step, factory)):
            copy_model = entry.sink_model if step.kind == "sink" else entry.source_model
            yield from map(str, check(copy_model, options["copySettings"]))
            if isinstance(rules := written.get("paginationRules"), dict):
                parse_rules({key: rule for key, rule in rules.items() if _AT_RUN_TIME not in (key, rule)})
            if step.kind == "sink" and (marks := _changing_marks(flow, step)):
                yield f"it can only insert, so it cannot honour {marks}. Give it a stream without those marks."
    except (FlowError, UsageError) as error:
        yield str(error)
    for name in ("store", "format", "saveOrder", "output"):
        if written.get(name) == _AT_RUN_TIME:
            yield f"{name}: this option cannot be an expression."
    if "dataset" in step.entry:
        own = {"store", "format", "databaseType"}
        if written.get("format") == "procedure":
            own.add("schemaName")
        for name in written.keys() & {*Inline.__struct_encode_fields__, "entity"} - own:
            yield f"{name}: set this in the dataset."
    elif step.kind == "sink" and written.get("fileName"):
        yield "fileName: name a sink's file with partitionFileNames or filePattern."
    rejects = written.get("errorHandlingOption") == "allErrors"
    if (written.get("outputAssertFailedRows") or (rejects and written.get("outputRejectedData"))) and not isinstance(
        step.entry.get(ERROR_LOG_SERVICE), dict
    ):
        yield f"to log rows, its entry in `sinks` needs a {ERROR_LOG_SERVICE}."
    if step.assignments and signature.takes != "assignments":
        yield "it takes no `name = expression`."
    if signature.takes == "conditions" and len(step.conditions) != 1 and step.kind != "split":
        yield f"it takes one condition, not {len(step.conditions)}."
    for node in step.conditions if signature.takes != "conditions" else ():
        yield f"{node.name}() is not supported here." if isinstance(node, tree.Call) else "it takes no bare expression."
    if step.kind == "split" and len(step.outputs) - len(step.conditions) not in (0, 1):
        yield "it needs a name for each condition's stream, and at most one more."
    if step.kind == "unpivot" and len(step.clause("output")) != 2:
        yield "only one key column and one value column are supported."
    for clause in step.clauses("partitionBy"):
        if not clause.arguments or _written(clause.arguments[0]) not in PARTITIONINGS:
            yield f"partitionBy() takes one of: {', '.join(PARTITIONINGS)}."
    for clause in step.clauses(*signature.clauses.split(), "partitionBy"):
        yield from _in_expressions(*clause.arguments)
    yield from _in_expressions(*step.options.values(), *step.assignments)
    if signature.takes == "conditions":
        yield from _in_expressions(*step.conditions)


def _written(node: tree.Node) -> Any:
    return tree.to_json(node, lambda one: one.value if isinstance(one, tree.Literal) else _AT_RUN_TIME)


def _in_expressions(*nodes: tree.Node) -> Iterator[str]:
    for node in tree.walk(*nodes):
        if not isinstance(node, tree.Call) or node.name in ("each", "match"):
            continue
        try:
            checks = {0: regex} if node.name == "patternMatch" else find(node).checks
            for index, argument in enumerate(node.arguments):
                if index in checks and isinstance(argument, tree.Literal) and argument.value:
                    checks[index](str(argument.value))
        except FlowError as error:
            yield str(error)
