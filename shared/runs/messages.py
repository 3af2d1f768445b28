"""The messages between orchestrators and their durable tasks. Hosts store them encrypted."""

import os
from datetime import datetime, timedelta
from hashlib import blake2b
from typing import Any

from msgspec import Struct, field

from shared.definitions.settings import Json
from shared.runs.records import ActivityRun, Failure, InvokedBy, user_error

# Signals. Any other text wakes the attempt or queued run of that id.
CANCEL = "cancel"
CANCEL_WITH_CHILDREN = "cancel-with-children"
# In `Begun.kept`, stands for the variables' defaults, which are evaluated as a run's first activity starts.
RUN_START = ""
# A call that has timed out or been cancelled has this many seconds to report whether it had committed.
GRACE = 5


def derived_id(*parts: object) -> str:
    """A GUID that is the same whenever its parts are."""
    text = blake2b(repr(parts).encode(), digest_size=16).hexdigest()
    return f"{text[:8]}-{text[8:12]}-4{text[13:16]}-a{text[17:20]}-{text[20:]}"


def new_id() -> str:
    return derived_id(os.urandom(16))


def child_run_id(parent_run_id: str, path: str, attempt: int) -> str:
    return derived_id("child", parent_run_id, path, attempt)


class Member(Struct):
    """A run in a series of reruns. See `shared.runs.series`."""

    run_id: str
    seed: str = field(name="claim")
    group_id: str
    generation: int
    # False if it ran from the start.
    recovers: bool
    stand_ins: str | None


class Recovery(Struct):
    """Reuse what has succeeded in a run or in its reruns, up to the failures or up to the named activity."""

    run_id: str
    from_activity: str | None = None
    # The paths of the iterations in which that activity runs anew. None stands for all.
    iterations: list[str] | None = None
    # The runs whose work may be reused, newest first. The task `begin` fills it in.
    earlier: list[Member] = []
    # The copies that may be reused even after an activity that ran again. `begin` fills it in too.
    unaffected: list[str] = []
    # For a child that has not begun: the path of its ExecutePipeline, and its parent's earlier runs, newest first.
    path: str = ""
    callers: list[str] = []
    # For a child that 0.2.0 started: the ids that its retries would have had. The last that exists replaces `run_id`.
    retries: list[str] = []
    # Whether it is a retry of a window or of ExecutePipeline, and what that does again: see `shared.runs.retried`.
    is_retry: bool = False
    repeated: list[str] = []

    @property
    def is_from_failure(self) -> bool:
        return not self.from_activity or self.iterations == []


class Evaluation(Struct, array_like=True):
    """An earlier activity run, whose time and random values a recovery uses again."""

    run_id: str
    activity_run_id: str
    started: datetime
    ended: datetime | None
    generation: int
    # The generation of the newest run that used it.
    confirmed: int


class Debug(Struct):
    """How a debug run differs from an ordinary one. Its children have only `no_wait`."""

    # Wait activities and the intervals between retries take no time.
    no_wait: bool = False
    # The activity to stop after, or the one to run alone. See `shared.runs.partial`.
    until: str = ""
    only: str = ""
    # For `only`: the earlier run, its members of `pipeline()`, and an `orchestrators.alone.Context` for each iteration.
    earlier_run: str = ""
    system: Json = {}
    contexts: list[Json] = []


class Start(Struct):
    run_id: str
    group_id: str
    pipeline: str
    snapshot: str
    arguments: Json
    invoked_by: InvokedBy
    # The trigger's members of `pipeline()`: TriggerType, TriggerName and so on.
    trigger: Json
    # A random id. If a run id is started twice, the claim that is stored first wins and the other does nothing.
    claim: str
    # Arguments that were worked out from secure values.
    secure: list[str] = []
    recovery: Recovery | None = None
    # The activities that `Runtime.mock` replaces, in lower case, as `activity` or `pipeline/activity`.
    mocked: list[str] = []
    # The runs above this one, outermost first.
    ancestors: list[str] = []
    # For a rerun: the id of the first run of its series.
    series: str = ""
    # 0 for a first run, and higher for each rerun that is asked for. Children have their parent's.
    generation: int = 0
    # The arguments in which an empty value left a gap: see `shared.expressions.gaps`.
    marked: Json = {}
    # The outermost run that began this work, and this run's place below it. Recoveries keep them.
    work: tuple[str, str] | None = None
    # From its parent: whether something before this run had failed, and whether a rerun asks for its loads again.
    follows_failure: bool = False
    loads_again: bool = False
    debug: Debug | None = None
    # For a trigger's run: the same if the trigger fires it again, as it does after an older backup was restored.
    firing: str = ""

    @property
    def seed(self) -> str:
        """Goes into the ids of the run's work, since another factory's trigger can arrive at the same run id."""
        return self.firing or self.claim

    @property
    def skips_waits(self) -> bool:
        return bool(self.debug and self.debug.no_wait)


class Begun(Struct):
    """The answer of the task `begin`: all that the interpreter reads. It runs only if `status` is InProgress."""

    status: str
    definition: Json = {}
    parameters: Json = {}
    secure: list[str] = []
    # The members of `pipeline()` other than its parameters.
    system: Json = {}
    message: str = ""
    recovery: Recovery | None = None
    # Whether the run may use `tries` and nested segments. A history that began without them must replay without.
    nests: bool = False
    # Likewise, whether an Until that spins is slowed down.
    paces: bool = False
    # For a recovery, by path.
    kept: dict[str, Evaluation] = {}
    # Whether steps time themselves, leaving out their waits. In a history that began without, a durable timer does.
    steps_keep_time: bool = False
    # The activities that may keep their turn at a place for later ones, and those that may be the last to need it.
    span_starts: list[str] = []
    span_ends: list[str] = []
    # Whether a variable's default may be an expression. In a run that began without this, it stays text.
    evaluates_defaults: bool = False
    # Whether `activity().Duration` is text. In a run that began without this, it stays a number of seconds.
    spells_durations: bool = False
    # The SecureString parameters of the pipelines that it may call. All names are in lower case.
    secure_in: dict[str, list[str]] = {}


class Finish(Struct):
    run_id: str
    status: str
    message: str
    variables: Json
    records: list[ActivityRun]


class Reply(Struct):
    """How a call ended: with an activity status, or with Later or Split."""

    status: str
    output: Any = None
    error: Failure | None = None
    secure: bool = False
    reused: bool = False
    # If it is reused: the run that did the work, and that run's generation.
    done_in: str | None = None
    generation: int = 0
    # It is reused although the earlier attempt was taken to have failed, so what followed that one is stale.
    was_unreported: bool = False
    state: Json | None = None
    seconds: float = 0
    parts: list[Json] = []
    limit: int = 1
    # False if the task could not write it to the state store.
    recorded: bool = True
    # The seconds of this call that do not count against the timeout. With `is_queued` none do, nor the pause after it.
    waited: float = 0
    is_queued: bool = False
    # The handler ignored the stop signal, and may still be running. Nothing has been recorded.
    is_left_behind: bool = False
    # Under secureInput or secureOutput, the error's message with the data that it quotes. Expressions read this one.
    secure_message: str = ""

    @property
    def goes_on(self) -> bool:
        """Whether another call of the attempt is to follow."""
        return self.status in ("Later", "Split")


def stopped(*, timed_out: bool) -> Reply:
    if timed_out:
        return Reply("TimedOut", error=user_error("The activity did not finish within its timeout.", "TimedOut"))
    return Reply("Cancelled", error=user_error("The activity was cancelled.", "Cancelled"))


class Step(Struct):
    """One call of an activity's handler."""

    start: Start  # without its arguments
    instance_id: str
    record: ActivityRun
    # Identifies the activity and its iteration. It is the same in a rerun.
    path: str
    attempt: int
    started: datetime
    now: datetime
    deadline: datetime
    properties: Json
    inputs: list[Json]
    outputs: list[Json]
    linked_service: Json | None
    system: Json
    secure_output: bool
    secrets: list[str]
    # Values from expressions that look like secret references. They are data, and must not be fetched as secrets.
    lookalikes: list[Json]
    # False once something upstream has run again, since an earlier output may then be stale.
    may_reuse: bool
    # Nor may it reuse the work of runs before this generation, in which something upstream ran again.
    since: int = 0
    # Whether something upstream has failed. A recovery will then come to this activity again.
    follows_failure: bool = False
    # Other activities' records, which this task writes too so that they need no task of their own.
    carried: list[ActivityRun] = []
    # `properties` and `inputs`, if the activity deletes and an empty value left a gap in them.
    marked: Json | None = None
    state: Json | None = None
    part: Json | None = None
    part_number: int = 0
    results: list[Json] | None = None
    # If set, the handler only cleans up, and the attempt is recorded with this result.
    abort: Reply | None = None
    # Whether waiting puts `deadline` off, and how far it may: to the end of an Until around the activity.
    keeps_time: bool = False
    latest: datetime | None = None
    # The seconds that the attempt waited in its earlier calls, and between them in a queue.
    queued: float = 0
    # See Begun.
    may_start_span: bool = False
    may_end_span: bool = False

    def deadline_after(self, waited: timedelta) -> datetime:
        later = self.deadline + waited if self.keeps_time else self.deadline
        return min(later, self.latest or later)


class Release(Struct):
    """An activity, named in lower case, has ended in this iteration. The places that were kept for it can be freed."""

    run_id: str
    activity: str
    iteration: list[int]


class Signal(Struct):
    """A cancellation for a child: a pipeline run, or a sub-orchestration of this run."""

    instance_id: str
    is_run: bool
    signal: str
