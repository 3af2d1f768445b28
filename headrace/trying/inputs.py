"""Sees each activity just before it runs, when its paths and SQL are known, and gives it what it needs."""

import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from activities.call import Call, Later
from headrace.testing.reachable import key_of
from headrace.trying.copies import ready_copy
from headrace.trying.demands import FactoryDemands
from headrace.trying.flows import FLOWS, ready_flow
from headrace.trying.listings import ready_listing
from headrace.trying.shapes import NEEDED, Shape
from headrace.trying.sources import ScratchResolver, Sources
from headrace.trying.steering import fails_on_purpose
from headrace.trying.values import ROWS, is_met, suits, wants_none, wants_zero
from shared.connections.reach import services_of
from shared.databases.model import Table
from shared.definitions import catalog
from shared.definitions.databases.activities import Script, StoredProcedure
from shared.definitions.loading.files import objects_in
from shared.definitions.settings import Json, at
from shared.errors import HeadraceError
from shared.expressions import lookup, to_text
from shared.runs.messages import Step
from shared.standins.sql.tsql.session import FailedCheck

_NO_USE = "it found no rows with which the run could go on"


class Inputs:
    def __init__(self, demands: FactoryDemands, sources: Sources, *, keeps_found: bool) -> None:
        """With `keeps_found`, the result of SQL that ran is never replaced by a made-up one."""
        self._demands, self.sources, self._keeps_found = demands, sources, keeps_found
        self.has_replaced_rows = self.has_made_up_arguments = False
        # By an activity's key: why it was mocked, and the procedures that were stubbed for it.
        self.mocked: dict[str, str] = {}
        self.stubbed: dict[str, list[str]] = {}
        # The outputs of the activities that a test case would have to mock.
        self.answers: dict[str, list[Any]] = {}
        self.written = Counter[str]()
        # The columns that failed activities wanted, and the activities that read the user's own stand-ins.
        self.missed: list[Shape] = []
        self.on_given_data: set[str] = set()
        # The Lookups and Scripts that read made-up tables, and whose results are run as SQL.
        self.sql_writers: set[str] = set()
        # One activity at a time, so that none sees another's input half made.
        self._lock = threading.Lock()

    def output_of(self, step: Step) -> Shape:
        demands = self._demands.of_pipeline(step.record.pipeline_name)
        assert demands
        return demands.outputs.field(step.record.activity_name).whole().field("output").whole()

    def mock(self, step: Step, reason: str, output: Any = None) -> Json:
        """A made-up output. Without a `reason`, the activity counts as stubbed and not as mocked."""
        shape = self.output_of(step)
        shape.type = "object"
        answer: Json = self.sources.values.of(shape) if output is None else output
        if reason:
            self.mocked[key_of(step.record)] = reason
        self.answers.setdefault(key_of(step.record), []).append(answer)
        return answer

    def around(self, call: Call, step: Step, run: Callable[[], object]) -> tuple[object, bool]:
        """The activity's outcome, and whether that is made up."""
        with self._lock:
            sources, key = self.sources, key_of(step.record)
            resolver = call.resolver = ScratchResolver(call.resolver, sources.originals.copy)
            sources.wanted, sources.stubbed = [], {}
            services = [service for service, _ in services_of(resolver, step)]
            is_given = any(sources.originals.has(service.name) for service in services)
            self.on_given_data.update([key] * is_given)
            reason = self._ready(call, step) if step.state is None and step.part is None else None
            if sources.stubbed:
                self.stubbed[key] = list(dict.fromkeys([*self.stubbed.get(key, []), *sources.stubbed]))
            if reason is not None:
                return self.mock(step, reason, self.rows(step)), True
            before = _files_in(sources.root) if call.type.lower() in FLOWS else None
            try:
                outcome = run()
            except HeadraceError as error:
                self.missed += sources.wanted
                if check := self._check_that_made_up_data_fails(step, error):
                    self.has_replaced_rows = True
                    return self.mock(step, f'its procedure refused to go on: "{check}"', self.rows(step)), True
                raise
            if isinstance(outcome, Later) and not outcome.is_queued and call.type.lower() == "validation":
                return self.mock(step, "the files do not meet its conditions, and none will arrive"), True
            if not isinstance(outcome, dict):
                return outcome, False
            may_replace = call.type.lower() in ("lookup", "script") and not self._keeps_found
            if may_replace and not self._is_of_use(step, outcome, is_given):
                self.has_replaced_rows = True
                self.missed += sources.wanted
                return self.mock(step, _NO_USE, self.rows(step)), True
            if may_replace and not is_given and self._gives_sql(step):
                self.sql_writers.add(key)
            if is_faked := bool(resolver.made_up or sources.stubbed):
                self.answers.setdefault(key, []).append(outcome)
            if resolver.made_up and not sources.stubbed:
                self.mocked[key] = "its source was not read, and gave made-up rows"
            if step.part is None:
                self._count(call, outcome, before)
            return outcome, is_faked

    def _gives_sql(self, step: Step) -> bool:
        return any(each.whole().looks == "sql" for each in _row_of(self.output_of(step)).whole().fields.values())

    def _check_that_made_up_data_fails(self, step: Step, error: HeadraceError) -> BaseException | None:
        """Frameworks' procedures look for rows that only a real environment has, and raise an error without them."""
        demands = self._demands.of_pipeline(step.record.pipeline_name)
        node = demands and demands.graph.find(step.record.activity_name)
        is_any_made_up = self.has_made_up_arguments or self.answers or self.sources.tables.described
        if self._keeps_found or not (node and is_any_made_up) or fails_on_purpose(node) or node.kind == "copy":
            return None
        return next((each for each in (error, error.__cause__) if isinstance(each, FailedCheck)), None)

    def _ready(self, call: Call, step: Step) -> str | None:
        """None if the activity can run. Otherwise why it is mocked, or nothing if it only calls a stub."""
        kind, sources, output = call.type.lower(), self.sources, self.output_of(step)
        reads = [
            call.resolver.dataset(each).service.name
            for each in (*call.inputs[:1], at(call.properties, "dataset"))
            if each
        ]
        names = [service.name for service, _ in services_of(call.resolver, step) if not _has_stand_in(service.type)]
        for name in reads if kind in ("copy", "lookup") else ():
            with suppress(ValueError):
                names.remove(name)
        if names or any(call.resolver.dataset(each).entry.kind == "rest" for each in call.outputs):
            return "it calls outside"
        if kind in FLOWS:
            return ready_flow(call, sources) or None
        missing: list[object] = []
        if kind == "copy":
            missing += filter(None, [ready_copy(call, sources)])
        elif kind == "lookup":
            dataset = call.resolver.dataset(at(call.properties, "dataset"))
            sources.provide(call, dataset, at(call.properties, "source") or {}, _row_of(output), self._count_of(output))
            missing += sources.stubbed
        elif kind in ("getmetadata", "validation", "delete"):
            ready_listing(call, sources, output)
        elif kind == "script":
            text = "\n;\n".join(block.text for block in call.settings(Script).scripts)
            missing += sources.tables.for_sql(call.service(), text, _row_of(output), self._count_of(output) or 1)
        elif kind.endswith("storedprocedure"):
            procedure = Table.parse(call.settings(StoredProcedure).stored_procedure_name)
            missing += [] if sources.tables.has_procedure(call.service(), procedure) else [procedure]
        sources.stubbed.update(dict.fromkeys(map(str, missing)))
        return "" if missing else None

    def _count_of(self, output: Shape) -> int:
        """How many rows a Lookup or Script should find. One is enough to go through a loop."""
        lists = output.field("value").whole()
        if wants_none(lists) or any(
            each.weight >= NEEDED and not is_met(each, {"firstRow": 1}) for each in output.wishes
        ):
            return 0
        if wants_zero(output.field("count")):
            return 0
        return max(1, lists.least) if _row_of(output).whole().fields else ROWS

    def rows(self, step: Step) -> Json | None:
        """The output of a Lookup with made-up rows, in which only what ADF would give is present."""
        if step.record.activity_type.lower() != "lookup":
            return None
        output = self.output_of(step)
        rows = self.sources.values.rows(_row_of(output), self._count_of(output))
        if to_text(at(step.properties, "firstRowOnly")).lower() == "false":
            return {"count": len(rows), "value": rows}
        return {"firstRow": rows[0]} if rows else {}

    def _is_of_use(self, step: Step, found: Json, is_given: bool) -> bool:
        """A row that the user's own data gives always is, and so is one that lacks a column which its query omits."""
        output = self.output_of(step)
        sets = [each.get("rows") for each in objects_in(found.get("resultSets"))]
        rows = [row for each in ([found.get("firstRow")], found.get("value"), *sets) for row in objects_in(each)]
        read = _row_of(output).whole().fields
        if not rows:
            return not (read and self._count_of(output)) or (not sets and step.record.activity_type.lower() == "script")
        query = to_text(at(step.properties, "scripts")) + to_text(at(step.properties, "source")).lower()
        lacks = any(lookup(rows[0], name) is None for name in read) and ("select" not in query.lower() or "*" in query)
        return is_given or (suits(output, found) and not lacks)

    def _count(self, call: Call, output: Json, before: set[tuple[Path, int]] | None) -> None:
        if before is not None:
            for name, sink in (at(output, "runStatus", "metrics") or {}).items():
                is_cache = name in (at(output, "runStatus", "output") or ())
                self.written["rows"] += 0 if is_cache else sink["rowsWritten"]
            self.written["files"] += len(_files_in(self.sources.root) - before)
        elif call.type.lower() == "copy":
            self.written.update(rows=output.get("rowsCopied", 0), files=output.get("filesWritten", 0))


def _row_of(output: Shape) -> Shape:
    row = Shape().becomes(output.field("firstRow")).becomes(output.field("value").whole().item())
    row.becomes(output.field("resultSets").whole().item().whole().field("rows").whole().item())
    return row.becomes(row.whole().parsed or Shape())  # it may be passed on as text, and read with json()


def _has_stand_in(connector: str) -> bool:
    entry = catalog.connector(connector)
    return entry is not None and entry.stand_in is not None


def _files_in(root: Path) -> set[tuple[Path, int]]:
    """The data files of the stores, each with the time of its last change."""
    files = (file for file in root.glob("*/**/*") if file.is_file() and "_delta_log" not in file.parts)
    return {(file, file.stat().st_mtime_ns) for file in files if not file.name.startswith(("_", "."))}
