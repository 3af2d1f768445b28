"""Listing, setting, resetting and confirming the watermarks of incremental copies."""

from datetime import datetime

from api.protocol import Request, Route
from api.queries import Page
from shared.definitions.graph import Graph
from shared.definitions.settings import at, literal
from shared.errors import UsageError
from shared.expressions import is_expression, to_text
from shared.runs.publishing import stored
from shared.runs.records import Record
from shared.runs.runtime import Runtime
from shared.state import restored_marks, watermarks


class Watermark(Record):
    name: str
    column: str | None
    value: str | None
    updated: datetime | None
    pending_run_id: str | None
    # Where a reset leads: its copy's `initial`, empty if that has none, or null if that is not known.
    initial: str | None = None


# Names hold slashes, which some hosts decode in a path, so they are sent in the body.
class Reset(Record):
    name: str


class Setting(Reset):
    value: str


class Confirmation(Record):
    # Null for all, including those that no copy has used yet.
    name: str | None


class Effect(Record):
    # How the value compares with the watermark's: same, earlier, later or other. Or settles, for a pending range's.
    effect: str


def list_all(runtime: Runtime, _request: Request) -> Page[Watermark]:
    return Page([_shown(runtime, mark) for mark in watermarks.all_marks(runtime.tables)])


def set_value(runtime: Runtime, request: Request) -> Watermark:
    body = request.json(Setting)
    if not (body.name.strip() and body.value):
        raise UsageError("A watermark needs a name and a value. To start from the beginning, reset it.")
    mark = watermarks.set_mark(runtime.tables, body.name, body.value)
    restored_marks.confirm(runtime.tables, mark.name)
    return _shown(runtime, mark)


def effect(runtime: Runtime, request: Request) -> Effect:
    name, tables = request.query.get("name", ""), runtime.tables
    mark = watermarks.find(tables, watermarks.stored_name(tables, name)) or watermarks.Mark(name)
    return Effect(watermarks.effect_of_setting(mark, request.query.get("value", "")))


def reset(runtime: Runtime, request: Request) -> Reset:
    name = watermarks.stored_name(runtime.tables, request.json(Reset).name)
    watermarks.reset_mark(runtime.tables, name)
    restored_marks.confirm(runtime.tables, name)
    return Reset(name)


def confirm(runtime: Runtime, request: Request) -> Confirmation:
    name = request.json(Confirmation).name
    if name is None:
        restored_marks.confirm_all(runtime.tables)
    else:
        restored_marks.confirm(runtime.tables, name := watermarks.stored_name(runtime.tables, name))
    return Confirmation(name)


def _shown(runtime: Runtime, mark: watermarks.Mark) -> Watermark:
    pending = mark.pending.run_id if mark.pending else None
    return Watermark(mark.name, mark.column or None, mark.value, mark.updated, pending, _initial(runtime, mark))


def _initial(runtime: Runtime, mark: watermarks.Mark) -> str | None:
    """The published definition may have changed since the last copy, and it is what the next one will follow."""
    pipeline = stored(runtime).find("pipeline", mark.copied_by[0])
    if pipeline is None:
        return mark.initial
    node = Graph.of(pipeline).find(mark.copied_by[1])
    properties = node.type_properties if node else {}
    settings = at(properties, "incremental")
    settings = at(properties, "source", "incremental") if settings is None else settings
    if not isinstance(settings, dict) or is_expression(settings) or is_expression(initial := at(settings, "initial")):
        return None
    return "" if initial is None else to_text(literal(initial))


ROUTES = [
    Route("GET", "/watermarks", list_all, "List watermarks."),
    Route("POST", "/watermarks/set", set_value, "Set where the next copy starts.", Setting),
    Route("GET", "/watermarks/effect", effect, "What setting a value would do.", query=("name", "value")),
    Route("POST", "/watermarks/reset", reset, "Have the next copy start from `initial`, or the beginning.", Reset),
    Route("POST", "/watermarks/confirm", confirm, "Say that no copy ran after the restored backup.", Confirmation),
]
