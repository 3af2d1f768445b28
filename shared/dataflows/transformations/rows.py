"""Transformations that keep, route or tag rows."""

from shared import duck
from shared.dataflows import casts, options, types
from shared.dataflows import syntax as tree
from shared.dataflows.functions.columns import ERRORS, errors
from shared.dataflows.graph import FlowStep
from shared.dataflows.plan import DELETE, INSERT, UPDATE, UPSERT, Stream
from shared.dataflows.scope import Scope
from shared.dataflows.transformations.joins import JoinCondition
from shared.dataflows.transformations.projection import Field, with_fields
from shared.dataflows.types import FlowError
from shared.dataflows.values import literal

_MARKS = dict(zip(options.MARKS, (INSERT, UPDATE, DELETE, UPSERT), strict=True))


def filter_rows(step: FlowStep, _: object, scope: Scope) -> Stream:
    return scope.plan.extend(scope.streams[0], {}, f"WHERE {scope.condition(step.conditions[0])}")


def split(step: FlowStep, settings: options.Split, scope: Scope) -> list[Stream]:
    """A row goes to the first stream whose condition it meets or, if `disjoint`, to all. The rest go to the last."""
    tests = {scope.plan.id(): f"coalesce({scope.condition(node)}, false)" for node in step.conditions}
    tested, keys = scope.plan.extend(scope.streams[0], tests), list(tests)
    streams = []
    for index in range(len(step.outputs)):
        earlier = [] if settings.disjoint and index < len(keys) else keys[:index]
        wanted = [*keys[index : index + 1], *(f"NOT {key}" for key in earlier)]
        streams.append(scope.plan.extend(tested, {}, f"WHERE {' AND '.join(wanted) or 'true'}"))
    return streams


def _tagged(scope: Scope, stream: Stream, tag: str, sql: str) -> Stream:
    key = scope.plan.id()
    return scope.plan.extend(stream, {key: sql})._replace(tags=stream.tags | {tag: key})


def alter_row(step: FlowStep, _: object, scope: Scope) -> Stream:
    stream, branches = scope.streams[0], ""
    for clause in step.clauses(*_MARKS):
        if len(clause.arguments) != 1:
            raise FlowError(f"{clause.name}() takes one condition.")
        branches += f"WHEN {scope.condition(clause.arguments[0])} THEN {_MARKS[clause.name]} "
    return _tagged(scope, stream, "mark", f"CASE {branches} ELSE {stream.tags.get('mark', INSERT)} END")


def _with_errors(scope: Scope, failures: list[tuple[str, str, str]]) -> Stream:
    """Tags rows, given each check's SQL for whether it failed, its id and its message."""
    lists = [
        f"CASE WHEN {failed} THEN [struct_pack(key := {key}, value := {message})] END"
        for failed, key, message in failures
    ]
    added = f"CAST(flatten([{', '.join([errors(scope), *lists])}]) AS {ERRORS.sql})"
    return _tagged(scope, scope.streams[0], "errors", added)


def cast(step: FlowStep, settings: options.Cast, scope: Scope) -> Stream:
    fields, failures = [], []
    for declared in step.declared():
        old = scope.column(tree.Name(declared.name)).value
        if declared.type == types.STRING and declared.format:
            new = scope.call("toString", old, *map(literal, declared.format))
        else:
            new = casts.read_formatted(old, declared.type, declared.format, scope.context.now.year)
        fields.append(Field(declared.name, new))
        message = f"{declared.name} cannot be cast to {declared.type.kind}"
        failures.append((f"{old.sql} IS NOT NULL AND {new.sql} IS NULL", duck.text(declared.name), duck.text(message)))
    if settings.errors:
        scope = Scope(scope.context, _with_errors(scope, failures))
    return with_fields(scope, step.name, fields)


def assert_rows(step: FlowStep, settings: options.Assert, scope: Scope) -> Stream:
    """Each clause is `expect...(expression, ignoreNulls, id, filter, description)`."""
    own, failures = Scope(scope.context, scope.streams[0]), []
    for clause in step.clauses(*options.ASSERTIONS):
        if not 3 <= len(clause.arguments) <= 5:
            raise FlowError(
                f"{clause.name}() takes an expression, whether to ignore nulls, an id, a filter and a text."
            )
        absent = tree.Literal(None, types.NULL)
        subject, ignore_nulls, key, only, message = (*clause.arguments, absent, absent)[:5]
        applies = "true" if own.value(only).type == types.NULL else f"coalesce({own.condition(only)}, false)"
        failed, is_null = _failure(clause.name, subject, applies, scope)
        failed = f"{applies} AND {failed}" + (f" AND NOT ({is_null})" if own.constant(ignore_nulls) else "")
        failures.append(
            (failed, duck.text(str(own.constant(key))), casts.convert(own.value(message), types.STRING).sql)
        )
    stream = _with_errors(own, failures)._replace(is_sorted=True)
    if not settings.abort:
        return stream
    keys = [key for _, key, _ in failures]
    failed = f"list_filter({stream.tags['errors']}, lambda e: e.key IN ({', '.join(keys) or 'NULL'}))[1]"
    query = f"SELECT arg_min({failed}, {stream.sort_value}), count({failed}) FROM {stream.relation.name}"
    first, count = scope.context.engine.rows(query)[0]
    if count:
        raise FlowError(f"{count:,} row(s) failed. The first failed '{first['key']}': {first['value'] or 'no message'}")
    return stream


def _failure(kind: str, subject: tree.Node, applies: str, scope: Scope) -> tuple[str, str]:
    """SQL for whether a row fails the assertion, and for whether its subject is null."""
    own = Scope(scope.context, scope.streams[0])
    if kind == "expectTrue":
        test = own.condition(subject)
        return f"NOT coalesce({test}, false)", f"{test} IS NULL"
    if kind == "expectUnique":
        parts = subject.arguments if isinstance(subject, tree.Call) and subject.name == "array" else (subject,)
        keys = [casts.storable(own.value(part)).sql for part in parts]
        repeated = f"count(*) OVER (PARTITION BY {', '.join([applies, *keys])}) > 1"
        return repeated, " OR ".join(f"{key} IS NULL" for key in keys) or "false"
    if len(scope.streams) != 2:
        raise FlowError("expectExists() needs a second incoming stream.")
    on = JoinCondition.of(scope, subject)
    missing = f"NOT EXISTS (SELECT 1 FROM {on.right.relation.name} WHERE {on.condition})"
    return missing, " OR ".join(f"{left} IS NULL" for left, _ in on.keys) or "false"
