"""Makes references follow a new name. Each function returns a changed copy."""

import re
from contextlib import suppress
from typing import Any, Literal

from shared.definitions.factory import REFERENCE_TYPES, Kind
from shared.definitions.loading.activities import all_activities, string_literal
from shared.definitions.loading.files import as_object, objects_in
from shared.definitions.settings import Json, at, literal
from shared.errors import UsageError
from shared.expressions import ExpressionError, is_expression, references
from shared.expressions.values import map_scalars

Part = Literal["activity", "parameter", "variable"]
# What a reference under each key refers to. Forms go by this, and so do hand-written references that lack a `type`.
REFERENCE_KEYS: dict[str, Kind] = {
    **dict.fromkeys(("dataset", "datasets", "inputs", "outputs"), "dataset"),
    **dict.fromkeys(("linkedServiceName", "linkedService", "linkedServices", "store"), "linkedService"),
    **dict.fromkeys(("pipeline", "pipelineReference"), "pipeline"),
    **dict.fromkeys(("dataflow", "dataFlow", "flowlet"), "dataflow"),
    "referenceTrigger": "trigger",
    "connectVia": "integrationRuntime",
    "credential": "credential",
}
_USES = {"activity": ("activity",), "variable": ("variable",), "parameter": ("parameter", "dataset", "linkedService")}


def with_resource_renamed(value: Any, kind: Kind, old: str, new: str, key: str = "") -> Any:
    if isinstance(value, list):
        return [with_resource_renamed(item, kind, old, new, key) for item in value]
    if isinstance(value, str):
        if kind == "dataflow" and key in ("script", "scriptLines"):
            return re.sub(rf"(?i)(?<=composition:)(\s*)'{re.escape(old)}'", lambda found: f"{found[1]}'{new}'", value)
        return new if (key, kind) == ("linkedServiceName", "linkedService") and _is(value, old) else value
    if not isinstance(value, dict):
        return value
    copy = {name: with_resource_renamed(item, kind, old, new, name) for name, item in value.items()}
    if "referenceName" in copy and _is(literal(name := copy["referenceName"]), old):
        written = str(copy.get("type") or "").lower()
        by_key = REFERENCE_KEYS.get(key) if written in ("", "triggerreference") else None
        if REFERENCE_TYPES.get(written, by_key) == kind:
            copy["referenceName"] = name | {"value": new} if isinstance(name, dict) else new
    return copy


def with_part_renamed(properties: Json, part: Part, old: str, new: str) -> Json:
    """Renames an activity, a parameter or a variable in the definition that holds it."""
    result: Json = map_scalars(
        properties, lambda each: _in_expression(each, part, old, new) if is_expression(each) else each
    )
    activities = list(all_activities(result.get("activities")))
    if part == "activity":
        for activity in activities:
            for holder, key in (
                (activity, "name"),
                *((each, "activity") for each in objects_in(activity.get("dependsOn"))),
            ):
                if _is(holder.get(key), old):
                    holder[key] = new
        return result
    if declared := as_object(result.get(f"{part}s")):
        result[f"{part}s"] = {new if name == old else name: each for name, each in declared.items()}
    for activity in activities if part == "variable" else ():
        if _is(at(activity, "typeProperties", "variableName"), old):
            activity["typeProperties"]["variableName"] = new
    return result


def require_free(properties: Json, part: Part, old: str, new: str) -> None:
    names = [each.get("name") for each in all_activities(properties.get("activities"))]
    taken = names if part == "activity" else list(as_object(properties.get(f"{part}s")))
    if not new or new != new.strip() or not new.isprintable():
        raise UsageError("Give a name, with no space at either end.")
    if any(_is(name, new) and name != old for name in taken):
        raise UsageError(f"Another {part} is named '{new}'.")


def _is(name: Any, wanted: str) -> bool:
    return isinstance(name, str) and name.lower() == wanted.lower()


def _in_expression(text: str, part: Part, old: str, new: str) -> str:
    with suppress(ExpressionError):  # which validation reports
        uses = {(use.start, use.end) for use in references(text) if use.kind in _USES[part] and _is(use.name, old)}
        for start, end in sorted(uses, reverse=True):
            if text[start] == "'":
                text = text[:start] + string_literal(new) + text[end:]
            elif re.fullmatch(r"[^\W\d]\w*", new):
                text = text[:start] + new + text[end:]
            else:
                text = f"{text[:start].rstrip().removesuffix('.')}[{string_literal(new)}]{text[end:]}"
    return text
