"""Variables, branches, Filter, Wait and Fail."""

from typing import Any

from msgspec.structs import replace

from orchestrators.attempt import Attempt
from orchestrators.execution import ActivityResult
from orchestrators.variables import RETURN_VALUE
from shared.credentials import MASK
from shared.definitions.catalog.control import AppendVariable, SetVariable, Switch, Wait
from shared.definitions.parameters import typed
from shared.definitions.settings import at
from shared.errors import ActivityError, UsageError
from shared.expressions import is_expression, to_text

_LONGEST_WAIT = 366 * 86400


async def set_variable(attempt: Attempt) -> ActivityResult:
    settings = attempt.settings(SetVariable)
    name, value, variables = settings.variable_name, settings.value, attempt.execution.variables
    secure, marked = _stores_secure(attempt), _marked(attempt, "value")
    if settings.set_system_variable:
        value = _returned({"type": "Object", "content": value})
        earlier = variables.get(RETURN_VALUE)
        marked = _marked_return_value(marked)
        marks = ((earlier.marked or earlier.value or {}) | (marked or value)) if marked or earlier.marked else None
        variables.assign(RETURN_VALUE, (earlier.value or {}) | value, secure=secure or earlier.secure, marked=marks)
    else:
        if not is_expression(attempt.node.properties.get("value")):
            value = typed(value, variables.get(name).type, f"Variable '{name}'")
        variables.assign(name, value, secure=secure, marked=marked)
    return _stored(attempt, name, value, marked)


async def append_variable(attempt: Attempt) -> ActivityResult:
    settings = attempt.settings(AppendVariable)
    name, marked = settings.variable_name, _marked(attempt, "value")
    attempt.execution.variables.append(
        name, [settings.value], secure=_stores_secure(attempt), marked=marked and [marked]
    )
    return _stored(attempt, name, settings.value, marked)


async def if_condition(attempt: Attempt) -> ActivityResult:
    chosen = truth(attempt.evaluate(attempt.node.properties, is_input=True).get("expression"), "expression")
    attempt.record_in_progress()
    return attempt.end_as(
        await attempt.run_body(attempt.node.body("ifTrueActivities" if chosen else "ifFalseActivities"))
    )


async def switch(attempt: Attempt) -> ActivityResult:
    settings = attempt.settings(Switch)
    selector = (settings.expression if settings.on is None else settings.on) or ""
    matches = (f"cases[{index}].activities" for index, case in enumerate(settings.cases) if case.value == selector)
    attempt.record_in_progress()
    return attempt.end_as(await attempt.run_body(attempt.node.body(next(matches, "defaultActivities"))))


async def filter_items(attempt: Attempt) -> ActivityResult:
    items = items_of(attempt)
    secure, kept, marked, marks = attempt.secure, [], marked_items(attempt, items), []
    attempt.scope.frame = frame = replace(attempt.frame, has_item=True, item_secure=secure)
    for index, item in enumerate(items):
        frame.item = item
        if truth(attempt.evaluate(attempt.node.properties.get("condition"), "typeProperties.condition"), "condition"):
            kept.append(item)
            marks += marked[index : index + 1]
    counts = {"ItemsCount": len(items), "FilteredItemsCount": len(kept)}
    result = attempt.succeed(counts | {"Value": kept}, secure=secure, shown=counts | {"Value": MASK})
    result.marked = counts | {"Value": marks} if marks else None
    return result


async def wait(attempt: Attempt) -> ActivityResult:
    seconds = attempt.settings(Wait).wait_time_in_seconds
    if not 0 <= seconds <= _LONGEST_WAIT:
        raise ActivityError(f"waitTimeInSeconds must be from 0 to {_LONGEST_WAIT}, not {to_text(seconds)}.")
    if attempt.execution.run.start.skips_waits or (attempt.frame.catching_up and not attempt.frame.fresh):
        return attempt.succeed({})
    attempt.record_in_progress()
    return attempt.succeed({}) if await attempt.execution.sleep(seconds, attempt.frame.deadline) else attempt.stop()


async def fail(attempt: Attempt) -> ActivityResult:
    name, values, shown = attempt.node.name, {}, {}
    for key in ("message", "errorCode"):
        try:
            values[key], shown[key], _ = attempt.scope.evaluate(attempt.node.properties.get(key), key)
        except ActivityError:
            values[key] = shown[key] = None
    attempt.record_input(shown)
    message, code = values["message"], values["errorCode"]
    if "message" not in attempt.node.properties:
        message = "Fail message was not provided"
    elif message is None or (isinstance(message, str) and not message.strip()):
        message = f"Failed to interpret {name} fail message or error code"
    elif not isinstance(message, str):
        message = f"{name} fail message parameter could not be interpreted as a string"
    return attempt.fail(message, code if isinstance(code, str) and code.strip() else "ErrorCodeNotString")


def truth(value: Any, what: str) -> bool:
    """A condition's result, converted as by `bool()`."""
    if isinstance(value, bool | int):
        return bool(value)
    if isinstance(value, str) and value.strip().lower() in ("true", "false"):
        return value.strip().lower() == "true"
    raise ActivityError(f"typeProperties.{what} must give true or false, not {_described(value)}.", "InvalidTemplate")


def items_of(attempt: Attempt) -> list[Any]:
    items = attempt.evaluate(attempt.node.properties.get("items"), "typeProperties.items")
    if not isinstance(items, list):
        raise ActivityError(f"typeProperties.items must give an array, not {_described(items)}.", "InvalidTemplate")
    attempt.record_input({"ItemsCount": len(items)})
    return items


def marked_items(attempt: Attempt, items: list[Any]) -> list[Any]:
    """The marked form of what `items_of` has just given. Empty if no item has a gap."""
    marked = _marked(attempt, "items")
    return marked if isinstance(marked, list) and len(marked) == len(items) else []


def _marked(attempt: Attempt, key: str) -> Any:
    return attempt.scope.marked(at(attempt.node.properties, key))


def _marked_return_value(marked: Any) -> Any:
    try:
        return marked and _returned({"type": "Object", "content": marked})
    except UsageError:  # a mark is no number, array or boolean
        return None


def _stored(attempt: Attempt, name: str, value: Any, marked: Any) -> ActivityResult:
    shown = {"name": name, "value": MASK}
    result = attempt.succeed({"name": name, "value": value}, secure=_stores_secure(attempt), shown=shown)
    result.marked = marked and {"name": name, "value": marked}
    return result


def _stores_secure(attempt: Attempt) -> bool:
    return attempt.secure or attempt.policy.secure_input or attempt.policy.secure_output


def _described(value: Any) -> str:
    return {type(None): "null", str: "text", dict: "an object", list: "an array"}.get(type(value), "a number")


def _returned(entry: Any) -> Any:
    """Decodes a return value, which ADF writes as a tree of `{"type", "content"}`."""
    if not isinstance(entry, dict) or "type" not in entry:
        return entry
    kind, content = str(entry["type"]).lower(), entry.get("content")
    if kind == "object":
        pairs = content or []
        if not isinstance(pairs, list) or not all(isinstance(pair, dict) and "key" in pair for pair in pairs):
            raise ActivityError('A return value must be a list of {"key", "value"} objects.')
        return {to_text(pair["key"]): _returned(pair.get("value")) for pair in pairs}
    if kind == "array" and isinstance(content, list):
        return [_returned(item) for item in content]
    if kind in ("expression", "null"):
        return content if kind == "expression" else None
    return typed(content, kind, "A return value")
