"""ForEach and Until. On a host that replays, iterations past a budget run in segments, one after another."""

from collections import Counter
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from orchestrators.attempt import Attempt
from orchestrators.control import items_of, marked_items, truth
from orchestrators.execution import ActivityResult, Execution, Frame, Run
from orchestrators.loop_limits import MANY_ITERATIONS, shortest_iteration
from orchestrators.scope import ActivityScope
from orchestrators.variables import RETURN_VALUE, Variables
from shared.credentials import MASK, may_hold_credentials, without_credentials
from shared.definitions.catalog.control import ForEach, Until
from shared.definitions.graph import Graph, Node
from shared.definitions.pipeline import CONTAINERS
from shared.definitions.settings import Json, read
from shared.errors import ActivityError
from shared.expressions import to_text
from shared.runs.messages import derived_id

MOST_ITEMS = 100_000
# How many durable tasks an orchestration may use before a loop moves to a new segment. Each adds about four events.
_INLINE_BUDGET, _SEGMENT_BUDGET = 120, 400
_SEGMENT_ITEMS = 2000
_LONGEST_ITEM = 200
# After this many durable tasks, each further segment runs up to this many segments of its own.
_MOST_SEGMENTS = 250
_NEED_NO_TASK = ("setvariable", "appendvariable", "filter", "fail", *CONTAINERS)


class Loop(Struct):
    """A loop and its progress."""

    # The frame around the loop, with the loop's own activity run as `container_id`.
    frame: Frame
    # ForEach: the items from `position` on, as (path, item), and how many may run at once.
    items: list[tuple[str, Any]] = []
    items_secure: bool = False
    marked: Json = {}  # by path, the items in which an empty value left a gap
    width: int = 1
    position: int = 0
    finished: bool = False
    # ForEach: its first failure. Until: its last iteration.
    outcome: ActivityResult = msgspec.field(default_factory=lambda: ActivityResult("Succeeded"))
    # Until: why its expression could not be evaluated.
    broken: str = ""
    # Until: how many iterations in a row have changed no variable and no output, and how many were not recorded.
    repeats: int = 0
    unrecorded: int = 0
    # The first result of an iteration that ends the run.
    ending: ActivityResult | None = None
    # ForEach: whether it has secureInput.
    hides_items: bool = False


class Segment(Struct):
    run: Run
    definition: Json
    variables: Variables
    loop: Loop
    budget: int
    # It runs no iteration itself, only further segments.
    is_outer: bool = False


async def for_each(attempt: Attempt) -> ActivityResult:
    items = items_of(attempt)
    if len(items) > MOST_ITEMS:
        raise ActivityError(f"A ForEach takes at most {MOST_ITEMS:,} items, and this one was given {len(items):,}.")
    secure, marks = attempt.secure, marked_items(attempt, items)
    settings = read(ForEach, attempt.evaluate(attempt.node.properties | {"items": []}), "typeProperties")
    seen: Counter[bytes] = Counter()
    named: list[tuple[str, Any]] = []
    for item in items:
        text = msgspec.json.encode(item)
        seen[text] += 1
        # Records show the path, so it must not be a hash of a secure item, which could be guessed from it.
        named.append((derived_id(attempt.path, len(named) if secure else (text, seen[text])), item))
    width = 1 if settings.is_sequential else max(1, settings.batch_count)
    marked = {path: mark for (path, item), mark in zip(named, marks, strict=False) if mark != item}
    frame = replace(attempt.frame, container_id=attempt.id)
    return await _run(attempt, Loop(frame, named, secure, marked, width, hides_items=attempt.policy.secure_input))


async def until(attempt: Attempt) -> ActivityResult:
    settings = read(Until, attempt.evaluate(attempt.node.properties | {"expression": False}), "typeProperties")
    frame = replace(attempt.frame, container_id=attempt.id, deadline=attempt.deadline(settings.timeout))
    return await _run(attempt, Loop(frame))


async def _run(attempt: Attempt, loop: Loop) -> ActivityResult:
    execution = attempt.execution
    attempt.record_in_progress()
    unlimited = loop.frame.pinned or not execution.scheduler.host.replays
    await advance(execution, attempt.node, loop, None if unlimited else _INLINE_BUDGET)
    while not loop.finished:
        is_long = execution.may_nest and execution.scheduler.actions > _MOST_SEGMENTS
        await _in_segment(execution, attempt.node, loop, is_outer=is_long)
    if loop.ending:
        return attempt.end_as(loop.ending)
    if loop.broken:
        return attempt.fail(loop.broken, "InvalidTemplate")
    return attempt.end_as(loop.outcome, {"iterationsNotRecorded": loop.unrecorded} if loop.unrecorded else {})


async def run_segment(execution: Execution, segment: Segment) -> Segment:
    node, loop = Node(segment.definition), segment.loop
    if segment.is_outer:
        while not loop.finished and execution.scheduler.actions <= _MOST_SEGMENTS:
            await _in_segment(execution, node, loop, is_outer=False)
    else:
        await advance(execution, node, loop, segment.budget)
    loop.items = []
    return segment


async def advance(execution: Execution, node: Node, loop: Loop, budget: int | None) -> None:
    """Runs iterations until the loop is finished or the orchestration has used its budget."""
    body, scheduler = node.body(), execution.scheduler
    cost, is_full = _cost(body), False
    working = [each.key for each in body.walk() if each.kind not in _NEED_NO_TASK]

    def has_room() -> bool:
        nonlocal is_full
        # Once full, stay full. Otherwise ever smaller groups of items would each wait out their retry intervals.
        if is_full and execution.may_nest and execution.has_retried:
            return False
        used = scheduler.actions + execution.reserved
        # A new segment always takes one iteration, however large.
        is_full = not (budget is None or used + cost <= budget or used == 0)
        return not is_full

    async def iterate(frame: Frame) -> ActivityResult:
        execution.reserved += cost
        result = await execution.run_graph(execution, frame, body)
        execution.reserved -= cost
        loop.ending = loop.ending or (result if result.ends_run else None)
        await execution.write_records_if_due()
        return result

    def state() -> object:
        results = (loop.frame.results.get(key) for key in working)
        return execution.variables.changes, [result and result.output for result in results]

    async def repeat() -> None:
        while not loop.finished and has_room():
            base = loop.frame
            path = derived_id(base.path, node.key, loop.position)
            fresh = base.fresh or loop.outcome.fresh
            frame = replace(base, path=path, iteration=(*base.iteration, loop.position), fresh=fresh)
            frame.generation = max(base.generation, loop.outcome.generation)
            frame.follows_failure |= loop.outcome.follows_failure
            # If it repeated the earlier waits, a rerun of an Until that timed out would time out again.
            frame.catching_up = loop.outcome.reused
            if execution.run.paces and not cost and loop.position >= MANY_ITERATIONS:
                frame.is_recorded, loop.unrecorded = False, loop.unrecorded + 1
            loop.position += 1
            began, before = scheduler.now, state()
            loop.outcome = await iterate(frame)
            loop.finished = loop.outcome.status == "Cancelled" or _until_is_done(execution, node, loop, frame)
            loop.repeats = loop.repeats + 1 if state() == before and not loop.outcome.reused else 0
            if execution.run.paces and not (loop.finished or loop.outcome.reused):
                seconds = shortest_iteration(loop.repeats, loop.position, has_tasks=cost > 0)
                pause = seconds - (scheduler.now - began).total_seconds()
                if pause > 0 and not await execution.sleep(pause, frame.deadline):
                    loop.outcome, loop.finished = ActivityResult("Cancelled"), True

    async def take_items() -> None:
        while loop.position - first < len(loop.items) and has_room() and not execution.is_stopped(loop.frame):
            path, item = loop.items[loop.position - first]
            frame = replace(
                loop.frame,
                results={},
                outer=loop.frame,
                has_item=True,
                item=item,
                item_secure=loop.items_secure,
                item_marked=loop.marked.get(path),
                item_shown=MASK if loop.items_secure or loop.hides_items else _shown(item),
                path=path,
                iteration=(*loop.frame.iteration, loop.position),
            )
            loop.position += 1
            result = await iterate(frame)
            worst = result if loop.outcome.status == "Succeeded" or result.status == "Cancelled" else loop.outcome
            fresh, reused = loop.outcome.fresh or result.fresh, loop.outcome.reused or result.reused
            generation = max(loop.outcome.generation, result.generation)
            failed = loop.outcome.follows_failure or result.follows_failure
            loop.outcome = replace(worst, fresh=fresh, generation=generation, follows_failure=failed, reused=reused)

    if node.kind == "until":
        await repeat()
        return
    first = loop.position
    for worker in [scheduler.spawn(take_items()) for _ in range(min(loop.width, len(loop.items)))]:
        await worker
    del loop.items[: loop.position - first]
    if loop.items and execution.is_stopped(loop.frame):
        loop.outcome = ActivityResult("Cancelled")
    loop.finished = not loop.items or loop.outcome.status == "Cancelled"


def _shown(item: Any) -> str:
    text = to_text(item)
    text = to_text(without_credentials(item)) if may_hold_credentials(text) else text
    return text if len(text) <= _LONGEST_ITEM else text[: _LONGEST_ITEM - 1] + "…"


def _until_is_done(execution: Execution, node: Node, loop: Loop, frame: Frame) -> bool:
    after = replace(frame, fresh=loop.outcome.fresh, generation=loop.outcome.generation)
    kept = execution.kept(after, derived_id(loop.frame.path, node.key, loop.position))
    seed = derived_id(kept.activity_run_id if kept else frame.container_id, loop.position)
    scope = ActivityScope(execution, frame, seed, kept.started if kept else None)
    try:
        if truth(scope.evaluate(node.properties.get("expression"), "typeProperties.expression")[0], "expression"):
            return True
    except ActivityError as error:
        loop.broken = str(error)
        if loop.outcome.error:
            loop.broken += f"\nBefore that, '{loop.outcome.name}' failed: {loop.outcome.error.message}"
        return True
    if execution.is_stopped(frame):
        loop.outcome = ActivityResult("Cancelled")
    return execution.is_stopped(frame)


def _cost(graph: Graph) -> int:
    """Roughly how many durable tasks and timers one pass over the activities takes."""
    return sum(
        max(map(_cost, node.bodies.values())) if node.bodies and node.active else node.kind not in _NEED_NO_TASK
        for node in graph.nodes
    )


def _budget(node: Node, loop: Loop) -> int:
    """A segment's budget. Replay time grows with the square of its length, so it is small, yet enough for five rounds
    of `batchCount` items and for the whole loop to fit in about 150 segments."""
    iterations = max(5 * loop.width, (loop.position + len(loop.items)) // 150)
    return min(_SEGMENT_BUDGET, max(100, iterations * _cost(node.body())))


async def _in_segment(execution: Execution, node: Node, loop: Loop, *, is_outer: bool) -> None:
    inner = {each.key for each in node.walk() if not each.in_inactive_container}
    # The loop's own `items` have been evaluated, so what they read need not be sent.
    reader = Node(node.definition | {"typeProperties": node.activity.type_properties | {"items": None}})
    variables = execution.variables.trimmed_to(execution.variables.read_by(reader) | {RETURN_VALUE})
    sent = replace(loop, frame=loop.frame.trimmed_for(reader), items=loop.items[:_SEGMENT_ITEMS])
    sent.marked = {path: loop.marked[path] for path, _ in sent.items if path in loop.marked}
    segment = Segment(execution.run, node.definition, variables, sent, _budget(node, loop), is_outer)
    name = (loop.frame.container_id, loop.position)
    done = await execution.delegate("segment", ("outer", name) if is_outer else name, segment, Segment)

    execution.variables.merge(done.variables)
    loop.frame.results.update({key: result for key, result in done.loop.frame.results.items() if key in inner})
    del loop.items[: done.loop.position - loop.position]
    loop.position, loop.outcome, loop.broken = done.loop.position, done.loop.outcome, done.loop.broken
    loop.repeats, loop.unrecorded, loop.ending = done.loop.repeats, done.loop.unrecorded, done.loop.ending
    if loop.ending:
        execution.ending.set(None)
    loop.finished = done.loop.finished and (not loop.items or loop.outcome.status == "Cancelled")
    if not loop.finished and execution.is_stopped(loop.frame):
        loop.finished, loop.outcome = True, ActivityResult("Cancelled")
