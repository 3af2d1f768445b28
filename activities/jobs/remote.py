"""Submits a job once, polls it on durable timers, and cancels it with its activity."""

from collections.abc import Callable

import msgspec

from activities.call import Call, Later, poll_interval
from activities.jobs.job import Job
from shared.databases.model import DatabaseError
from shared.definitions.settings import Json
from shared.errors import ActivityError, Stopped
from shared.http.client import backoff
from shared.http.messages import HttpError
from shared.retrying import JOB_CANCELLATION, Transient
from shared.stopping import unstoppable

MAX_SUBMISSIONS = 6
MAX_POLL_FAILURES = 18  # about ten minutes of backing off
MAX_SEARCHES = 16  # about two minutes, which outlasts the request of the task's earlier run


class _State(msgspec.Struct):
    submissions: int = 0  # how many the service has rejected with a transient error
    searches: int = 0
    handle: Json | None = None
    polls: int = 0
    failures: int = 0
    output: Json | None = None

    def later(self, seconds: float) -> Later:
        return Later(seconds, msgspec.structs.asdict(self), self.output)


def run(make_job: Callable[[Call], Job], call: Call) -> Json | Later:
    job = make_job(call)
    with job.resources:
        state = msgspec.convert(call.state or {}, _State)
        return _start(call, job, state) if state.handle is None else _poll(call, job, state, state.handle)


def abort(make_job: Callable[[Call], Job], call: Call) -> None:
    if call.recall("job ended") or not call.recall("job sent"):
        return
    job = make_job(call)
    with job.resources:
        if handle := (call.state or {}).get("handle") or _saved_handle(call) or job.find():
            _cancel(call, job, handle)


def _start(call: Call, job: Job, state: _State) -> Later:
    handle = _saved_handle(call)
    if handle is None:
        try:
            if job.idempotent or call.first_time(f"submit {state.submissions}"):
                call.remember("job sent", b"")
                call.check()
                with unstoppable():  # only its answer tells which job to cancel
                    handle = job.submit()
            else:
                handle = _search(job, state)
        except HttpError as error:
            if not error.transient:
                raise
            if job.idempotent or error.repeatable:
                state.submissions += 1
                if state.submissions >= MAX_SUBMISSIONS:
                    raise
                return state.later(backoff(error, state.submissions - 1))
            state.output = {"submission": str(error)}
    if handle is None:
        return state.later(poll_interval(call, state.searches))
    call.remember("job handle", msgspec.json.encode(handle))
    try:
        call.confirm()
    except Stopped:
        # `abort` may have looked for the handle before it was there.
        _cancel(call, job, handle)
        raise
    return _State(handle=handle).later(_wait(call, job, 0))


def _search(job: Job, state: _State) -> Json | None:
    """Looks for what an earlier request, whose answer is unknown, may have started. Never submits again."""
    state.searches += 1
    try:
        handle = job.find()
    except HttpError:
        handle = None
    if handle is None and state.searches > MAX_SEARCHES:
        cause = (state.output or {}).get("submission", "The worker that sent it was lost.")
        raise ActivityError(
            f"The job may have started, so it was not submitted again. Look for it on the service. {cause}"
        )
    return handle


def _poll(call: Call, job: Job, state: _State, handle: Json) -> Json | Later:
    try:
        status = job.poll(handle)
    except (HttpError, DatabaseError) as error:
        state.failures += 1
        if (isinstance(error, HttpError) and not error.transient) or state.failures > MAX_POLL_FAILURES:
            error.output = state.output
            raise
        return state.later(backoff(error, state.failures - 1))
    if not status.done:
        state.polls, state.failures, state.output = state.polls + 1, 0, status.output
        return state.later(_wait(call, job, state.polls))
    if status.error is None:
        return status.output
    call.remember("job ended", b"")
    raise ActivityError(status.error, output=status.output)


def _wait(call: Call, job: Job, polls: int) -> float:
    return min(max(poll_interval(call, polls), job.least_wait), job.longest_wait)


def _cancel(call: Call, job: Job, handle: Json) -> None:
    def diagnose(outcome: object) -> Transient | None:
        failure = outcome.transient if isinstance(outcome, HttpError) else None
        return failure and failure._replace(retry_after=failure.retry_after and min(failure.retry_after, 10))

    with unstoppable():
        JOB_CANCELLATION.run(lambda: job.cancel(handle), diagnose)
    call.remember("job ended", b"")


def _saved_handle(call: Call) -> Json | None:
    return next((msgspec.json.decode(value, type=dict) for value in call.recall("job handle")), None)
