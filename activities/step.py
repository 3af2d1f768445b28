"""The durable task `step`, which answers one call of an activity.

The answer comes from the first of these that has one: the result that this task stored when it ran before, the run
that a rerun recovers, a self-hosted worker, or the activity's handler.
"""

import logging
import os
import time
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from datetime import datetime
from typing import TYPE_CHECKING

from msgspec.structs import replace

from activities.deadline import Deadline
from activities.handling import HandlerCall
from activities.interruptions import repeating
from activities.turns.taking import release
from shared import clock
from shared.errors import ActivityError, HeadraceError
from shared.lineage.sending import send_attempt
from shared.runs import results, rows, snapshots
from shared.runs.messages import Release, Reply, Step, stopped
from shared.runs.runtime import Runtime
from shared.state.leases import Lease, LeaseRow
from shared.state.values import StoredValue

if TYPE_CHECKING:
    from activities.relay.tickets import Answer

LEASE = 60.0
log = logging.getLogger("headrace.activities")


class _CallLease(LeaseRow):
    sent: datetime  # when the orchestrator sent the attempt's latest call
    taken: float = 0  # when its holder took it, in seconds since 1970


class _LeaseLost(Exception):
    """A repeated task has taken the call over, so this one must neither clean up nor record anything."""


def step(runtime: Runtime, message: Step) -> Reply:
    deadline = Deadline(runtime.clock, message)
    work = _under_lease if runtime.may_overlap else _alone
    reply = deadline.answer(lambda: work(runtime, message, deadline))
    if message.may_end_span and message.part is None and reply.status == "Succeeded":
        record = message.record
        release(runtime, Release(message.start.run_id, record.activity_name.lower(), record.iteration))
    return reply


def resumed_step(runtime: Runtime, message: Step) -> Reply:
    """The embedded host calls this for a step that a process which has ended may have begun."""
    with repeating(runtime, message) as failure:
        return step(runtime, replace(message, abort=failure) if failure else message)


def _alone(runtime: Runtime, message: Step, deadline: Deadline) -> Reply:
    task = StepTask(runtime, message, deadline)
    return task.stored_reply() or task.work()


def _under_lease(runtime: Runtime, message: Step, deadline: Deadline) -> Reply:
    """Durable Functions repeats a task when it loses touch with the worker, which may still be running it.

    Handlers are safe to repeat but not to overlap, so the second task waits for the first one's result or lease.
    """

    was_cut_off, worked = False, 0.0

    def is_latest_call(row: _CallLease) -> bool:
        nonlocal was_cut_off, worked
        was_cut_off = row.until > 0 and row.sent == message.now  # its last holder never released it
        worked = row.until - row.taken if row.taken else 0
        row.sent, row.taken = max(row.sent, message.now), clock.now().timestamp()
        return row.sent == message.now

    part = None if message.part is None else message.part_number
    address = rows.call_lease(message.start.run_id, message.record.activity_run_id, part)
    row = StoredValue(runtime.tables, address, _CallLease, new=lambda: _CallLease(message.now, clock.now().timestamp()))
    lease = Lease(row, LEASE)
    is_first_call = message.state is None and message.part is None and message.abort is None
    pause, runs_out = 0.05, time.monotonic() + LEASE
    while True:
        task = StepTask(runtime, message, deadline, lease.is_mine)
        # Whoever makes the lease's row is the attempt's first task, and has nothing stored to look for.
        is_first = is_first_call and lease.row is None and lease.take_if_new()
        if not is_first and (reply := task.stored_reply()):
            return reply
        if is_first or lease.take(is_latest_call, expect_absent=message.state is None and not is_first_call):
            task.call.is_first = is_first
            try:
                with lease.kept_alive(), ExitStack() as stack:
                    if was_cut_off:
                        with deadline.paused():
                            failure = stack.enter_context(repeating(runtime, message, worked))
                        if failure:
                            task = StepTask(runtime, replace(message, abort=failure), deadline, lease.is_mine)
                    return task.work()
            except _LeaseLost:
                pass
            finally:
                # With a result stored, a repeated task returns that and never asks for the lease.
                if not task.recorder.has_result:
                    lease.release()
        elif lease.row and lease.row.sent > message.now:  # the attempt has moved on, and nobody waits for this answer
            return stopped(timed_out=False)
        # A dead holder's lease runs out. A longer wait is for one that is working, so that time counts.
        with deadline.paused() if time.monotonic() < runs_out else nullcontext():
            time.sleep(pause)
        pause = min(2 * pause, 2)


class StepTask:
    def __init__(
        self, runtime: Runtime, step: Step, deadline: Deadline, has_lease: Callable[[], bool] = lambda: True
    ) -> None:
        self._runtime, self._step, self._has_lease, self._deadline = runtime, step, has_lease, deadline
        if step.may_start_span and step.start.recovery and step.may_reuse and self._overtaken().read():
            self._step = step = replace(step, may_reuse=False)
        self._recovered, operation_id = results.recovered_work(runtime, step)
        snapshot = snapshots.load(runtime, step.start.snapshot)
        self._handler = HandlerCall(runtime, step, deadline, snapshot, operation_id, has_lease, lambda: not has_lease())
        self.call, self.recorder = self._handler.call, self._handler.recorder

    def stored_reply(self) -> Reply | None:
        """The result of this attempt or of a later one, if there is one already."""
        result = results.stored_work(self._runtime, self.call.run_id, self._step.path).result
        if result and result.attempt >= self._step.attempt:
            self.recorder.carried_records()
            return result.reply
        return None

    def work(self) -> Reply:
        is_reusable = bool(self._recovered.result and self._recovered.result.reply.status == "Succeeded")
        kept = is_reusable and (bool(self._step.abort) or self._handler.keep_places())
        if is_reusable and not kept:
            self._overtaken().write(True)
            return StepTask(self._runtime, self._step, self._deadline, self._has_lease).work()
        if kept:
            reply = kept if isinstance(kept, Reply) else self._reused()
        elif answer := self._relayed():
            return self._record_relayed(answer)
        else:
            reply = self._step.abort or self._marked_if_done_before(self._handler.run())
        if reply.error and not self._has_lease():
            raise _LeaseLost
        try:
            self._record(reply)
        except HeadraceError as error:
            if reply.error or self._step.abort:  # the state store may have caused the failure too: repeat the task
                raise
            # The work is done, and repeating the task might do it again. The orchestrator has it recorded instead.
            call = self.call
            log.warning("Activity run %s of run %s was not recorded: %s", call.activity_run_id, call.run_id, error)
            reply.recorded = False
        return reply

    def _overtaken(self) -> StoredValue[bool]:
        """Set once the activity turns out to need repeating, so that all its calls agree. See `turns.clearing`."""
        address = rows.checkpoint(self._step.start.run_id, self._step.path, "overtaken")
        return StoredValue(self._runtime.tables, address, bool)

    def _reused(self) -> Reply:
        result, warnings = self._recovered
        assert result
        for message in warnings:
            self.recorder.warning(message)
        return replace(result.reply, reused=True, was_unreported=False)

    def _marked_if_done_before(self, reply: Reply) -> Reply:
        """A repeated task that finds its own attempt's work has reused nothing."""
        step, earlier = self._step, self._recovered.result
        if not (self.call.was_done and reply.status == "Succeeded" and (earlier or step.attempt)):
            return reply
        done_in = earlier.reply.done_in if earlier else step.start.run_id
        return replace(reply, reused=True, was_unreported=True, done_in=done_in, generation=step.start.generation)

    def _relayed(self) -> "Answer | None":
        """None if the handler is to run here. An attempt stays wherever its first call went."""
        step, name = self._step, None
        declared = os.environ.get("HEADRACE_REMOTE_RUNTIMES")
        if not (declared or "relay" in (step.state or ())):
            return None
        from activities.relay.routing import remote_runtime
        from activities.relay.tickets import Answer

        stays = self._runtime.mock and (step.record.mocked or not self._runtime.relays_unmocked)
        try:
            if declared and step.state is None and step.part is None and not stays:
                name = remote_runtime(self.call.resolver, step, declared)
            if not (name or "relay" in (step.state or ())):
                return None
            from activities.relay.sending import Relay  # loads the Queue storage SDK

            return Relay(self.call, step, name or "").advance()
        except ActivityError as error:
            return Answer(self._handler.failure(error))

    def _record_relayed(self, answer: "Answer") -> Reply:
        if answer.reply.status != "Later":
            self.recorder.result(answer.reply, self.recorder.masked(answer.shown), self.call.operation_id)
            send_attempt(self._runtime, self.call.resolver, self._step, answer.reply)
        elif answer.shown is None:
            self.recorder.carried_records()
        else:
            self.recorder.progress(answer.shown)
        return answer.reply

    def _record(self, reply: Reply) -> None:
        if self._step.part is not None:
            self.recorder.progress(self.call.progress)
        elif reply.goes_on:
            self.recorder.progress(reply.output)
        else:
            if reply.status != "Succeeded":
                self._handler.clean_up()
            self.recorder.result(reply, self.recorder.masked(reply.output), self.call.operation_id)
            send_attempt(self._runtime, self.call.resolver, self._step, reply)
