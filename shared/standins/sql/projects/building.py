"""Deploys projects into a new stand-in. What fails becomes a gap, and the rest goes on."""

import os
import re
from collections import Counter, deque
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from pathlib import Path

from shared.databases.model import DatabaseError, Table
from shared.duck import quote
from shared.standins.sql import routines
from shared.standins.sql.connection import Connection
from shared.standins.sql.errors import EndlessLoop, Interrupted, Unsupported
from shared.standins.sql.projects import inserts, steps
from shared.standins.sql.projects.compiling import compiler
from shared.standins.sql.projects.reading import Project
from shared.standins.sql.projects.sqlcmd import VARIABLE, Place, Script
from shared.standins.sql.projects.steps import Step, mentioned, steps_of
from shared.standins.sql.record import Gap
from shared.standins.sql.tsql import tables
from shared.standins.sql.tsql.session import Frame, Return, Session
from shared.standins.sql.tsql.statements import Block
from shared.standins.sql.tsql.tokens import TokenReader

# A project's objects are made in this order, and then its other statements run. Bodies are only stored, so come early.
_ORDER = ("SCHEMA", "TYPE", "SEQUENCE", "FUNCTION", "PROCEDURE", "VIEW", "SYNONYM", "TABLE", "TRIGGER")
# Statements that a stand-in is complete without, so their failure is no gap.
_DISPENSABLE = re.compile(
    r"(DROP|PRINT|USE|CREATE ((NON)?CLUSTERED )?(COLUMNSTORE )?INDEX|ALTER INDEX)\b"
    r"|EXEC\w* (\S+ \. )*\[?SP_\w+EXTENDEDPROPERTY|SET (?!@|IDENTITY_INSERT|DATEFORMAT|LANGUAGE|ROWCOUNT)"
)
_CHANGES = re.compile(r"\b(INSERT|UPDATE|DELETE|MERGE|INTO|EXEC|EXECUTE|CREATE|ALTER|DROP|TRUNCATE)\b|@")
_TRANSACTIONS = frozenset(("TRY", "TRAN", "TRANSACTION", "COMMIT", "ROLLBACK"))
# A build has no timeout and no other writer, so a loop that changes nothing ends only by a lucky random draw. Once one
# has proved endless, the script's later loops get fewer rounds.
_IDLE_ROUNDS, _IDLE_ROUNDS_AFTER_ONE = 200, 10


class _Queue:
    """The steps of one script that have yet to run."""

    def __init__(self, found: Iterable[Step], session: Session) -> None:
        self.steps = deque(found)
        self.session = session
        session.idle_rounds = session.idle_rounds or _IDLE_ROUNDS
        # While it waits, the words of the names that matter to its step. Empty if any change may help.
        self.waits_for: set[str] | None = None
        self.joins_from = len(self.steps)  # with more steps left than this, INSERTs run one at a time
        self._frame: tuple[TokenReader, Frame] | None = None

    def frame(self, step: Step) -> Frame:
        if self._frame is None or self._frame[0] is not step.batch:
            self._frame = step.batch, Frame(self.session)
            for name, kind in step.batch.declared.items():
                self._frame[1].declare(name, kind)
        return self._frame[1]


class Builder:
    def __init__(self, connection: Connection, database: str, folder: Path) -> None:
        """Gaps name their files relative to `folder`."""
        self.connection = connection
        self.database = database
        self.folder = folder
        self.gaps: list[Gap] = []
        self.defined: dict[str, Step] = {}  # by key, each with the step that made it last
        self._made: set[str] = set()
        self._begun: set[Path] = set()
        self._deployed: set[Path] = set()
        self._awaited: Counter[str] = Counter()  # the bare names that steps which have yet to run define
        self._name_words: dict[str, frozenset[str]] = {}
        self._waiting: list[_Queue] = []

    def deploy(self, project: Project) -> None:
        """A database that it refers to joins it in the stand-in, unless the two have objects of the same name."""
        parts, foreign = project.same_database(), set()
        self._begun.add(project.path)
        for other, name in ((other, name) for part in parts for other, name in part.references if name):
            if not _keys_of(project).isdisjoint(_keys_of(other)):
                foreign.add(name.lower())
            elif other.path not in self._begun:
                self.deploy(other)
        parts = [part for part in parts if part.path not in self._deployed]
        self._deployed.update(part.path for part in parts)
        for error in (error for part in parts for error in part.errors):
            self.add_gap(error.place, str(error))
        if not parts:
            return
        # As in a real deployment, the scripts of a project that is only referred to do not run.
        self._run_in_order(project.before)
        scripts = [[_within(step, foreign) for step in steps_of(script)] for part in parts for script in part.scripts]
        if project.is_folder:
            for script in (others := [*filter(steps.is_another_dialect, scripts)]):
                self.add_gap(script[0].place, "It is not T-SQL, so it is left out.")
            scripts = [script for script in scripts if all(script is not other for other in others)]
        self._make_schemas(step for script in scripts for step in script)
        self._run(_as_folder(scripts) if project.is_folder else _as_model(scripts))
        self._run_in_order(project.after)

    def compile_routines(self) -> None:
        with compiler(self.connection, self.database) as compiling:
            for key, step in self.defined.items():
                routine = compiling.routines.get(key)
                faults = compiling.certain_faults(routine) if routine else []
                if routine and faults:
                    # The stored text ends where the step does.
                    line = step.tokens[-1].line + step.tokens[-1].text.count("\n") - routine.source.count("\n")
                    line = max(line + faults[0].line - 1, step.tokens[0].line)
                    self.add_gap(step.script.place(line), reason(faults[0].error), [key])

    def add_gap(self, place: Place, message: str, objects: Iterable[str] = (), incomplete: Iterable[str] = ()) -> None:
        file = Path(os.path.relpath(place.file, self.folder)).as_posix()
        message = message.encode(errors="replace").decode()
        self.gaps.append(
            Gap(file.encode(errors="replace").decode(), place.line, message, sorted(objects), sorted(incomplete))
        )

    def _run_in_order(self, scripts: list[Script]) -> None:
        for script in scripts:
            found = steps_of(script)
            for step in found:
                if unset := next((name for token in step.tokens for name in VARIABLE.findall(token.text)), None):
                    advice = f'Put `:setvar {unset} "value"` before the `:r` in {self.database}.sql.'
                    step.run = DatabaseError(f"The SQLCMD variable {unset} has no value. {advice}")
            self._run([found])

    def _make_schemas(self, found: Iterable[Step]) -> None:
        """Scripts often leave that to someone else."""
        definitions = [each for step in found for each in step.defines]
        named = [each.name.name if each.kind == "SCHEMA" else each.name.schema for each in definitions]
        for name in dict.fromkeys([*(each.name.name for each in definitions if each.kind == "SCHEMA"), *named]):
            with suppress(DatabaseError), self.connection.writing():
                self.connection.rows(f"CREATE SCHEMA IF NOT EXISTS {quote(name or 'dbo')}")

    def _run(self, scripts: list[list[Step]]) -> None:
        """A script that needs what a later one makes waits for it. If all wait, the first gives up its step."""
        waiting = [_Queue(script, Session(self.connection, self.database)) for script in scripts if script]
        self._awaited = Counter(
            each.name.name.lower() for script in scripts for step in script for each in step.defines
        )
        self._name_words = {name: frozenset(_words(name)) for name in self._awaited}
        self._waiting = []
        may_wait = len(waiting) > 1
        while waiting:
            left = sum(len(queue.steps) for queue in waiting)
            for queue in waiting:
                if queue.waits_for is None:
                    self._advance(queue, waiting, may_wait)
            waiting = [queue for queue in waiting if queue.steps]
            if waiting and left == sum(len(queue.steps) for queue in waiting):
                self._attempt(waiting[0], waiting, may_wait=False)

    def _advance(self, queue: _Queue, queues: list[_Queue], may_wait: bool) -> None:
        while queue.steps:
            step = queue.steps[0]
            if self._insert_together(queue):
                continue
            if not self._attempt(queue, queues, may_wait):
                return
            if self.connection.depth and not queue.steps:
                self.connection.end(commit=False)
                self.add_gap(step.place, "The script leaves a transaction open, so its changes are undone.")

    def _insert_together(self, queue: _Queue) -> bool:
        """Runs the next INSERTs as one, if it can. If that fails, each is left to run by itself and tell its line."""
        if self.connection.depth or len(queue.steps) > queue.joins_from or not queue.session.options.executes:
            return False
        if not (joined := inserts.joined(queue.steps, Frame(queue.session))):
            return False
        queue.joins_from = len(queue.steps) - joined.statements
        if not joined.step or self._execute(joined.step, _Queue([], queue.session), can_undo=True):
            return False
        queue.session.row_count = joined.last_rows
        for _ in range(joined.statements):
            done = queue.steps.popleft()
        self._wake(done)
        return True

    def _attempt(self, queue: _Queue, queues: list[_Queue], may_wait: bool) -> bool:
        """Runs the next step. False if it has to wait, and then it has changed nothing."""
        step = queue.steps[0]
        if parts := self._with_keys_last(step):
            step = queue.steps[0] = parts[0]
            queues += (_Queue([part], queue.session) for part in parts[1:])
        can_undo = may_wait and not self.connection.depth and _TRANSACTIONS.isdisjoint(t.word for t in step.tokens)
        error = self._execute(step, queue, can_undo)
        queue.waits_for = self._wait_for(step, error) if error and can_undo else None
        if queue.waits_for is not None:
            self._waiting.append(queue)
            queue.joins_from = len(queue.steps)
            return False
        if step.defines or not error:
            self._wake(step)
        if queue.steps and queue.steps[0] is step:
            queue.steps.popleft()
        self._awaited.subtract(each.name.name.lower() for each in step.defines)
        self._record(step, error)
        return True

    def _wake(self, done: Step) -> None:
        """Lets those try again whom the step may have helped. For all to try after each step would be quadratic."""
        if not self._waiting:
            return
        words = _words(done.defines[0].name.name if done.is_routine else done.words)
        calls = not words.isdisjoint(("exec", "execute"))
        for queue in self._waiting:
            if calls or not queue.waits_for or not queue.waits_for.isdisjoint(words):
                queue.waits_for = None
        self._waiting = [queue for queue in self._waiting if queue.waits_for]

    def _with_keys_last(self, step: Step) -> list[Step]:
        """Tables may refer to each other in a circle, and one that is missing must not keep out its children."""
        if isinstance(step.run, DatabaseError) or all(token.word != "REFERENCES" for token in step.tokens):
            return []
        return steps.without_foreign_keys(
            step, mentioned(step.tokens) - self._made - {each.key for each in step.defines}
        )

    def _execute(self, step: Step, queue: _Queue, can_undo: bool) -> DatabaseError | None:
        if isinstance(step.run, DatabaseError):
            return step.run
        session = queue.session
        session.pending = None
        try:
            with self.connection.writing() if can_undo else nullcontext():
                with suppress(Return):
                    Block([(step.place.line, step.run)])(queue.frame(step))
                    return session.pending
                while queue.steps and queue.steps[0].batch is step.batch:
                    queue.steps.popleft()
        except Interrupted:
            raise
        except RecursionError:
            return DatabaseError("The SQL is nested too deeply.")
        except DatabaseError as error:
            if isinstance(error, EndlessLoop):
                session.idle_rounds = _IDLE_ROUNDS_AFTER_ONE
            if self.connection.doomed:
                self.connection.end(commit=False)
            return error
        return session.pending

    def _wait_for(self, step: Step, error: DatabaseError) -> set[str] | None:
        """None if no later step can make this one pass."""
        if isinstance(step.run, DatabaseError) or step.tokens[0].word == "DROP":
            return None
        if "FOREIGN KEY" in str(error).upper() and not isinstance(error, Unsupported):
            return set()
        own = {each.name.name.lower() for each in step.defines}
        said = _words(re.split(r" Did you mean| The stand-in is made| If the SQL is", str(error))[0])
        named = (name for name, words in self._name_words.items() if words <= said)
        if not any(self._awaited[name] > 0 and name not in own for name in named):
            return None
        said |= _words(step.words)
        return {word for words in self._name_words.values() if words <= said for word in words}

    def _record(self, step: Step, error: DatabaseError | None) -> None:
        keys = [each.key for each in step.defines if each.kind != "SCHEMA" and not each.name.name.startswith("#")]
        if error is None:
            self.defined.update(dict.fromkeys(keys, step))
            self._made.update(keys)
            for gap in self.gaps if keys else ():
                gap.objects = [key for key in gap.objects if key not in keys]
            return
        if not keys and (_DISPENSABLE.match(step.words) or re.search(r"CREATE SCHEMA", step.words)):
            return
        missing = [key for key in keys if key not in self._made or (step.is_routine and "already" not in str(error))]
        self.defined.update(dict.fromkeys(missing, step))
        for each in step.defines if step.is_routine and missing and missing[0] in self._made else ():
            routines.drop(self.connection, tables.qualified(each.name), each.kind)  # an older version must not run
        self.add_gap(step.place, reason(error), missing, () if keys else self._tables_reached(step))

    def _tables_reached(self, step: Step) -> set[str]:
        queue = list(mentioned(step.tokens) & self.defined.keys())
        for key in queue:
            if self.defined[key].is_routine:
                queue += (mentioned(self.defined[key].tokens) & self.defined.keys()).difference(queue)
        return {key for key in queue if not self.defined[key].is_routine}


def reason(error: DatabaseError) -> str:
    """An error without the advice that suits only a run."""
    return re.split(r" (?:If the SQL is right,|The stand-in is made from|Define it in the set-up)", str(error))[0]


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


def _keys_of(project: Project) -> set[str]:
    found = (step for part in project.same_database() for script in part.scripts for step in steps_of(script))
    return {each.key for step in found for each in step.defines if each.kind != "SCHEMA"}


def _within(step: Step, foreign: set[str]) -> Step:
    """A stand-in ignores the database in a name, so it would take an object of its own for the other's."""
    for parts in steps.names_in(step.tokens) if foreign else ():
        if len(parts) > 2 and parts[-3] in foreign:
            name = Table(*reversed(parts[-3:]))
            step.run = Unsupported(f"{name}, since that database and this one have objects of the same name")
    return step


def _as_model(scripts: list[list[Step]]) -> list[list[Step]]:
    """Each statement by itself, with tables after those that they refer to."""
    found = [step for script in scripts for step in script]
    by_table = {each.key: step for step in found for each in step.defines[:1] if each.kind == "TABLE"}
    depths: dict[int, int] = {}

    def depth(step: Step, level: int = 0) -> int:
        if id(step) not in depths and level < 100:
            depths[id(step)] = 0
            parents = (by_table[key] for key in sorted(mentioned(step.tokens) & by_table.keys()))
            depths[id(step)] = max((depth(each, level + 1) + 1 for each in parents if each is not step), default=0)
        return depths.get(id(step), 0)

    def order(step: Step) -> tuple[int, int]:
        kind = step.defines[0].kind if step.defines else ""
        if not kind:  # keys, then the foreign keys that need them, then the rest
            adds = re.match(r"CREATE |ALTER .* ADD ", step.words)
            return len(_ORDER), " REFERENCES " in step.words if adds else 2
        return _ORDER.index(kind), depth(step) if kind == "TABLE" else 0

    return [[step] for step in sorted(found, key=order)]


def _as_folder(scripts: list[list[Step]]) -> list[list[Step]]:
    """Numbered scripts keep their order. Among others, those that define nothing come last. Queries are left out."""

    def is_late(script: list[Step]) -> bool:
        is_numbered = any(re.match(r"(?i)[a-z]{0,6}[-_ ]?\d", part) for part in script[0].place.file.parts[-2:])
        return not (is_numbered or any(step.defines for step in script))

    kept = (
        [
            step
            for step in script
            if _CHANGES.search(step.words) or step.tokens[0].word not in ("SELECT", "WITH", "WAITFOR")
        ]
        for script in scripts
    )
    return sorted(filter(None, kept), key=is_late)
