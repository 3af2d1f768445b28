"""Writes a finished run as a case. What it expects is what two replays of the run agree on."""

import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from headrace.client import Api
from headrace.testing.cases import INPUTS, NOT_RUN, RawCase, find_cases, is_case
from headrace.testing.documents import parse_documents
from headrace.testing.expectations import Outcome
from headrace.testing.observing import Written, without_guids, written_data
from headrace.testing.reachable import Reachable, key_of
from headrace.testing.runner import CaseRunner, Result, run_case
from headrace.testing.standins import StandIns
from headrace.testing.writing import SECRET, as_yaml, case_file, unused, write_case
from headrace.trying.scratch import Originals
from shared.credentials import MASK
from shared.definitions import catalog
from shared.definitions.factory import Factory
from shared.definitions.settings import Json, at
from shared.errors import HeadraceError, UsageError
from shared.expressions.values import map_scalars
from shared.runs.masking import SECURE_OUTPUT
from shared.runs.records import FAILURES, ActivityRun, PipelineRun

_MOST_RECORDS, _MOST_INPUT_BYTES = 1000, 50 << 20
_ENDED = ("Succeeded", *FAILURES)


class _Replay(NamedTuple):
    outcome: Outcome
    # The activities that were stopped from calling out, and those that ran on stand-ins.
    blocked: set[str]
    ran: set[str]
    written: Written


def record(api: Api, run_id: str | None, factory: Factory, local: Path | None, place: Path) -> Result:
    """Returns the result of running the new case. Without `local`, every activity that does I/O is mocked.

    `place` is a YAML file, or a folder for one that is named after the pipeline.
    """
    run = api.run(api.full_id(run_id))
    if run.status not in ("Succeeded", "Failed"):
        raise UsageError(f"Run {run.run_id} is {run.status}. Only one that succeeded or failed can be recorded.")
    file = unused(place) if is_case(Path(place.name)) else case_file(place, run.pipeline_name)
    with TemporaryDirectory(prefix="headrace-record-", ignore_cleanup_errors=True) as name:
        recording = _Recording(run, list(_records(api, run.run_id)), factory, Path(name))
        case = recording.case(local)
        parse_documents(as_yaml(case).encode())  # refuses one that is past the limits
        if recording.given.exists():
            shutil.copytree(recording.given, file.with_suffix(INPUTS))
            case["local"] = file.with_suffix(INPUTS).name
    write_case(case, file)
    return run_case(find_cases([file])[0], lambda _: factory)


def _records(api: Api, run_id: str) -> Iterator[ActivityRun]:
    """With its children's, in the order that a case lists them."""
    records = api.activity_runs(run_id, limit=_MOST_RECORDS)
    if len(records) == _MOST_RECORDS:
        raise UsageError(f"The run has {_MOST_RECORDS:,} activity runs or more. Record a smaller one.")
    for each in sorted(records, key=lambda each: each.iteration):
        yield each
        if each.child_run_id:
            yield from _records(api, each.child_run_id)


class _Recording:
    def __init__(self, run: PipelineRun, records: list[ActivityRun], factory: Factory, scratch: Path) -> None:
        self._run, self._factory, self._scratch = run, factory, scratch
        self._reachable = Reachable(factory, run.pipeline_name)
        self.given = scratch / "given"
        self._stand_ins = StandIns(factory, self.given, run.run_start)
        self._records: dict[str, list[ActivityRun]] = {}
        for each in records:
            if key_of(each) not in self._reachable.places:
                raise UsageError(f"Pipeline '{each.pipeline_name}' no longer has '{each.activity_name}'. Run it again.")
            self._records.setdefault(key_of(each), []).append(each)
        self._mocked: set[str] = set()
        self._emptying: dict[str, str] = {}

    def case(self, local: Path | None) -> Json:
        for key, records in self._records.items():
            entry = catalog.activity_type(records[0].activity_type)
            needs_mock = entry is None or entry.calls_outside or (entry.run is not None and local is None)
            if any(each.mocked or (needs_mock and each.status != "Inactive") for each in records):
                self._mocked.add(key)
        if local:
            self._copy(local)
        first = self._replay_on_inputs()
        return self._inputs() | {"expect": self._expect(first, self._replay())}

    def _replay_on_inputs(self) -> _Replay:
        """The stand-ins hold the run's output, which a replay would add to. So the case starts without what it writes.

        If the run needs some of that, the case starts from the stand-ins as they are.
        """
        mocked = set(self._mocked)
        as_it_is = self._mock_until_it_replays(first := self._replay())
        if not self.given.exists():
            return as_it_is
        grown = [
            (kind, path)
            for kind, expected in as_it_is.written.expect.items()
            for path, rows in expected.items()
            if self._has_grown(kind, path, rows)
        ]
        distance, kept = self._distance(as_it_is), self._scratch / "as-it-is"
        # A table that the run itself clears keeps its rows, so that the case notices if it stops doing so.
        cleared = {path for path in first.written.tables if distance == len(mocked) and ("tables", path) not in grown}
        mocked, self._mocked = self._mocked, mocked
        shutil.copytree(self.given, kept)
        with suppress(HeadraceError):  # a foreign key may forbid emptying a table
            emptied = self._mock_until_it_replays(self._replay_without_output(first, cleared))
            if self._distance(emptied) <= distance:
                return emptied
        shutil.rmtree(self.given)
        kept.rename(self.given)
        self._mocked, self._emptying = mocked, {}
        for kind, path in grown:  # it would be expected with the run's rows in it twice
            del as_it_is.written.expect[kind][path]
        return as_it_is

    def _replay_without_output(self, replay: _Replay, spared: set[str]) -> _Replay:
        """An activity that failed on its own earlier rows may be followed by others that write."""
        paths, tables = set[str](), dict[str, None]()
        while not (paths.issuperset(replay.written.paths) and {*tables, *spared} >= set(replay.written.tables)):
            paths |= set(replay.written.paths)
            tables |= dict.fromkeys(each for each in replay.written.tables if each not in spared)
            for each in [each for each in self.given.rglob("*") if without_guids(each, self.given) in paths]:
                if each.is_dir():
                    shutil.rmtree(each)
                else:
                    each.unlink()
            self._emptying = self._stand_ins.emptying(list(tables))
            replay = self._replay()
        return replay

    def _mock_until_it_replays(self, replay: _Replay) -> _Replay:
        while more := self._cannot_replay(replay):
            self._mocked |= more
            replay = self._replay()
        return replay

    def _distance(self, replay: _Replay) -> int:
        """How much of the run's work the replay mocks or does otherwise."""
        return len(self._mocked) + self._missed(replay)

    def _missed(self, replay: _Replay) -> int:
        return (_work(chain(*self._records.values())) - _work(replay.outcome.records)).total()

    def _has_grown(self, kind: str, path: str, rows: Any) -> bool:
        if kind == "files":
            return "*" in path and bool(self._stand_ins.files(path))
        return 0 < len(self._stand_ins.table_rows(path) or ()) < _size(rows)

    def _cannot_replay(self, replay: _Replay) -> set[str]:
        """The activities that need more than stand-ins, or that now fail, as one does whose file the run moved."""
        failed = {key_of(each) for each in replay.outcome.records if each.status in FAILURES}
        failed &= replay.ran - {key for key, records in self._records.items() if _any_failed(records)}
        return (replay.blocked | failed | self._changed_lookups(replay)) & (self._records.keys() - self._mocked)

    def _changed_lookups(self, replay: _Replay) -> set[str]:
        """If the replay did other work than the run: the Lookups whose rows differ, such as that of a watermark."""
        if not self._missed(replay):
            return set()

        def answers(records: Iterable[ActivityRun]) -> set[tuple[str, str]]:
            found = (each for each in records if each.activity_type.lower() == "lookup" and each.status == "Succeeded")
            return {(key_of(each), repr([at(each.output, key) for key in ("firstRow", "value")])) for each in found}

        new = answers(replay.outcome.records) - answers(chain(*self._records.values()))
        return {key for key, _ in new}

    def _copy(self, local: Path) -> None:
        """Only the stand-ins that the pipeline can reach."""
        self.given.mkdir()
        originals = Originals(local, self._scratch)
        for name in (each.name for each in self._factory.needed_by(self._run.pipeline_name).all("linkedService")):
            files = [*(local / name).rglob("*"), local / f"{name}.duckdb"]
            if sum(file.stat().st_size for file in files if file.is_file()) > _MOST_INPUT_BYTES:
                raise UsageError(f"The stand-in {name} is past the limit of 50 MB for a case. Leave out --local.")
            if originals.has(name) and (service := self._stand_ins.stand_in_of(name)):
                originals.copy(service)
        if not any(self.given.iterdir()):
            self.given.rmdir()

    def _inputs(self) -> Json:
        run, caller = self._run, self._run.invoked_by
        declared = self._factory.get("pipeline", run.pipeline_name).properties.get("parameters")
        # A record shows a parameter that had no value as empty text.
        given = {
            name: value
            for name, value in run.parameters.items()
            if value or str(at(declared, name, "type") or "string").lower().endswith("string")
        }
        trigger = {"TriggerType": caller.invoked_by_type, "TriggerName": caller.name}
        return {
            "pipeline": run.pipeline_name,
            "description": f"Recorded from run {run.run_id}.",
            "clock": run.run_start.isoformat(),
            "parameters": _unmasked(given),
            "system": {"RunId": run.run_id} | (trigger if caller.invoked_by_type != "Manual" else {}),
            "local": "",
            "sql": self._emptying,
            "mocks": {
                self._reachable.label_at(key): self._answers(key) for key in self._records if key in self._mocked
            },
        }

    def _replay(self) -> _Replay:
        keys = self._inputs() | {"local": str(self.given) if self.given.exists() else ""}
        (data,) = parse_documents(as_yaml(keys).encode())
        case = RawCase(self._scratch, "", data).parse()
        with TemporaryDirectory(dir=self._scratch, ignore_cleanup_errors=True) as folder:
            runner = CaseRunner(case, self._factory, Path(folder), Result("", ""))
            runner.run(self._scratch)
            (run,) = runner.runs
            written = written_data(runner.stand_ins, self._run.run_start, run.calls.values())
        ran = {key_of(step.record) for _, step in run.calls.values()}
        return _Replay(run.outcome, run.blocked, ran, written)

    def _answers(self, key: str) -> Any:
        records = [each for each in self._records[key] if each.status in _ENDED]
        records.sort(key=lambda each: each.activity_run_start)
        answers = list(map(_answer, records))
        if all(answer == answers[0] for answer in answers):
            return answers[0] if answers else {}
        if key not in self._reachable.parallel:
            return answers
        is_in_several_runs = len({each.pipeline_run_id for each in records}) > 1
        has_retries = any(each.retry_attempt for each in records)
        by_conditions: dict[str, Json] = {}
        for each, answer in zip(records, answers, strict=True):
            conditions = {
                "iteration": each.iteration,
                "attempt": has_retries and (each.retry_attempt or 0) + 1,
                "input": is_in_several_runs and _common(each.input, each.input),
            }
            conditions = {name: value for name, value in conditions.items() if value}
            by_conditions.setdefault(repr(conditions), conditions | answer)
        return list(by_conditions.values())

    def _expect(self, first: _Replay, second: _Replay) -> Json:
        activities: Json = {}
        for key, records in self._records.items():
            entries: list[Json] = [{"status": each.status} for each in records]
            one, other = (_inputs_of(key, replay.outcome) for replay in (first, second))
            if key in self._mocked and len(one) == len(other) == len(entries):
                for entry, *inputs in zip(entries, one, other, strict=True):
                    entry |= {"input": given} if (given := _common(*inputs)) else {}
            short = [entry if "input" in entry else entry["status"] for entry in entries]
            activities[self._reachable.label_at(key)] = short[0] if len(short) == 1 else short
        activities |= {
            self._reachable.label_at(key): NOT_RUN for key in self._reachable.places if key not in self._records
        }
        variables = _common(first.outcome.run.variables, second.outcome.run.variables)
        data = {kind: _same_data(each, second.written.expect[kind]) for kind, each in first.written.expect.items()}
        expect = {"status": self._run.status, "variables": variables, "activities": activities, **data}
        return {key: value for key, value in expect.items() if value}


def _answer(record: ActivityRun) -> Json:
    output = {"value": SECRET} if record.output == SECURE_OUTPUT else _unmasked(record.output)
    failure = {"message": _unmasked(record.error.message), "code": record.error.error_code}
    return ({"output": output} if output else {}) | ({"fail": failure} if record.status in FAILURES else {})


def _any_failed(records: list[ActivityRun]) -> bool:
    return any(each.status in FAILURES for each in records)


def _unmasked(value: Any) -> Any:
    """Records hold no secrets, and a run refuses their masks."""
    return map_scalars(value, lambda each: each.replace(MASK, SECRET) if isinstance(each, str) else each)


def _work(records: Iterable[ActivityRun]) -> Counter[tuple[object, ...]]:
    """How each activity ended, and the rows that it copied or looked up."""
    counts = ("rowsCopied", "count")
    return Counter((key_of(each), each.status, *(repr(at(each.output, key)) for key in counts)) for each in records)


def _size(rows: Any) -> int:
    return len(rows) if isinstance(rows, list) else int(rows["rows"])


def _inputs_of(key: str, outcome: Outcome) -> list[Any]:
    """The parts of each input that a record shows as they were, so none that holds a secret."""
    records = (each for each in outcome.records if key_of(each) == key)
    return [_common(each.input, outcome.inputs.get(each.activity_run_id)) for each in records]


def _common(one: Any, other: Any) -> Json:
    """The keys that have the same value in both objects, at any depth, and hold no mask."""
    common: Json = {}
    for key, value in one.items() if isinstance(one, dict) and isinstance(other, dict) else ():
        if key in other and value == other[key] and MASK not in str(value):
            common[key] = value
        elif inner := _common(value, other.get(key)):
            common[key] = inner
    return common


def _same_data(first: Json, second: Json) -> Json:
    """Leaves out what changes from run to run, such as a column with the time of the load."""
    same: Json = {}
    for path in (path for path in first if path in second):
        one, other = first[path], second[path]
        if not (isinstance(one, list) and isinstance(other, list) and len(one) == len(other)):
            same[path] = one if one == other else "present"
            continue
        rows: list[list[Json]] = [[{} for _ in one], [{} for _ in other]]
        for name in dict.fromkeys(name for row in one for name in row):
            wider = [
                [kept | {name: row.get(name)} for kept, row in zip(*pair, strict=True)]
                for pair in zip(rows, (one, other), strict=True)
            ]
            if sorted(map(repr, wider[0])) == sorted(map(repr, wider[1])):
                rows = wider
        same[path] = rows[0] if all(rows[0]) else {"rows": len(one)}
    return same
