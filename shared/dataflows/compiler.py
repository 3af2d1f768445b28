"""Compiles a data flow's steps into relations, each on first need."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from datetime import datetime
from functools import partial
from itertools import count
from typing import Any

from shared.dataflows import syntax as tree
from shared.dataflows import types
from shared.dataflows.checks import options_model
from shared.dataflows.engine import DuckDB
from shared.dataflows.gaps import marked_value
from shared.dataflows.graph import Flow, FlowInstance, FlowStep
from shared.dataflows.options import CacheSink, with_copy_settings
from shared.dataflows.parser import parse_expression
from shared.dataflows.plan import Stream
from shared.dataflows.scope import Cache, Context, Scope
from shared.dataflows.transformations import TRANSFORMATIONS
from shared.dataflows.transformations.projection import project
from shared.dataflows.transformations.sources_and_sinks import OpenSource, Output, sink, source
from shared.dataflows.types import FlowError
from shared.dataflows.values import Value
from shared.definitions.factory import Factory
from shared.definitions.settings import at, read
from shared.errors import UsageError
from shared.expressions import lookup


class Compiler:
    def __init__(
        self,
        flow: Flow,
        factory: Factory,
        engine: DuckDB,
        open_source: Callable[[FlowStep, Any], OpenSource],
        now: datetime,
        seed: str,
    ) -> None:
        """`open_source` gets a source and its options. `now` is in UTC, without a zone."""
        self._flow, self._factory, self._open_source = flow, factory, open_source
        self._outputs: dict[str, Output] = {}
        # By a step's key, and also by `key@output` for a step with named outputs.
        self.streams: dict[str, Stream] = {}
        self._contexts: dict[str, Context] = {}
        for prefix, instance in flow.instances.items():
            parameters = {one.name: (one.type, partial(self._parameter, instance, one)) for one in instance.parameters}
            self._contexts[prefix] = Context(engine, now, seed, parameters, {}, {}, count())

    def output(self, key: str) -> Output:
        """What a sink is to write."""
        self.compile_up_to(key)
        return self._outputs[key]

    def compile_up_to(self, key: str) -> None:
        """Adds the step, and those that it needs, to `streams`."""
        for step in self._flow.upstream(key):
            if step.key not in self.streams:
                with self._naming_in_errors(step):
                    self._compile(step)

    def options(self, step: FlowStep) -> Any:
        """The step's evaluated options. Compiles any cached sinks that they read."""
        for key in step.needs[len(step.inputs) :] if tree.caches(*step.options.values()) else ():
            self.output(key)
        scope = Scope(self._contexts[step.prefix])
        with self._naming_in_errors(step):
            values = {name: tree.to_json(node, partial(_option, scope)) for name, node in step.options.items()}
            model = options_model(step, self._factory)
            return read(model, with_copy_settings(model, values))

    def marked_option(self, step: FlowStep, name: str, marked: Flow) -> Any:
        """An option with the gaps that empty values left in it. `marked` is this flow with marked arguments."""

        def value(prefix: str, node: tree.Node) -> Any:
            evaluate = partial(_option, Scope(self._contexts[prefix]))
            return marked_value(node, evaluate, partial(argument, marked.instances[prefix], prefix))

        def argument(instance: FlowInstance, prefix: str, parameter: str) -> Any:
            if (given := at(instance.reference, "parameters", parameter)) is not None:
                return value(prefix if instance.caller is None else instance.caller, _argument(given))
            default = next((one.default for one in instance.parameters if one.name.lower() == parameter.lower()), None)
            return default and value(prefix, default)

        return tree.to_json(step.options[name], partial(value, step.prefix))

    def _compile(self, step: FlowStep) -> None:
        context, options = self._contexts[step.prefix], self.options(step)
        # Each step has its own seed, so uuid() gives the same values when a repeated task skips other steps.
        context = context._replace(seed=f"{context.seed}:{step.key}", call_numbers=count())
        scope = Scope(context, *(self.streams[key] for key in step.inputs))
        result: Stream | list[Stream]
        if step.kind == "source":
            result = source(step, options, scope, self._open_source(step, options))
        elif step.kind == "sink":
            output = self._outputs[step.key] = sink(step, options, scope)
            result = scope.streams[0]
            if isinstance(options, CacheSink):
                held = scope.plan.renumber(project(output.scope, step.name, output.fields))
                context.caches[step.name] = Cache(held, options.keys)
        elif step.build:
            result = step.build(scope)
        else:
            result = TRANSFORMATIONS[step.kind](step, options, scope)
        streams = result if isinstance(result, list) else [result]
        for suffix, stream in zip([f"@{name}" for name in step.outputs] or [""], streams, strict=False):
            names = {step.name, step.name + suffix}
            stream = stream._replace(columns=[one._replace(seen=one.seen | names) for one in stream.columns])
            self.streams[step.key + suffix] = context.streams[step.name + suffix] = stream
            self.streams.setdefault(step.key, stream)

    def _parameter(self, instance: FlowInstance, declared: tree.Declaration, scope: Scope) -> Value:
        given = instance.reference.get("parameters") or {}
        key = lookup(given, declared.name)
        if key is None or given[key] is None:
            if declared.default is None:
                raise FlowError(f"The parameter '{declared.name}' has no value and no default.")
            return scope.value(declared.default)
        if instance.caller is not None:
            scope = copy(scope)
            scope.context = scope.context._replace(parameters=self._contexts[instance.caller].parameters)
        try:
            return scope.value(_argument(given[key]))
        except FlowError as error:
            raise FlowError(
                f"The value of the parameter '{declared.name}' is read as a data flow expression, so text needs "
                f"single quotes around it. {error}"
            ) from None

    @contextmanager
    def _naming_in_errors(self, step: FlowStep) -> Iterator[None]:
        place = f"{step.kind} '{step.key}': "
        try:
            yield
        except RecursionError:
            raise FlowError(f"{place}an expression is nested too deeply.") from None
        except (FlowError, UsageError) as error:
            raise FlowError(place + str(error).removeprefix(place)) from None


def option_value(flow: Flow, step: FlowStep, name: str, factory: Factory, engine: DuckDB, now: datetime) -> Any:
    """One option's value, without reading any data. Raises FlowError for one that depends on data."""

    def refuse(*_: object) -> OpenSource:
        raise FlowError("It depends on data.")

    context = Compiler(flow, factory, engine, refuse, now.replace(tzinfo=None), "")._contexts[step.prefix]
    return tree.to_json(step.options[name], partial(_option, Scope(context)))


def _option(scope: Scope, node: tree.Node) -> Any:
    value = scope.value(node)
    return scope.constant(scope.call("toString", value) if value.type.kind in (*types.DATETIMES, "decimal") else value)


def _argument(value: Any) -> tree.Node:
    """A parameter's value: text is an expression, and other JSON stands for itself."""
    if isinstance(value, dict) and "value" in value:
        value = value["value"]
    if not isinstance(value, str):
        return _json(value)
    try:
        return parse_expression(value)
    except FlowError:
        if len(value) > 1 and value[0] == value[-1] == "'":  # '@{...}' around text with a quote in it
            return tree.Literal(value[1:-1], types.STRING)
        raise


def _json(value: Any) -> tree.Node:
    if isinstance(value, list):
        return tree.Call("array", tuple(map(_json, value)))
    if isinstance(value, dict):
        return tree.Call("associate", tuple(_json(one) for pair in value.items() for one in pair))
    kinds = {str: types.STRING, bool: types.BOOLEAN, int: types.LONG, float: types.DOUBLE}
    return tree.Literal(value, kinds.get(type(value), types.NULL))
