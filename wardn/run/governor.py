"""The actor for budgets and the ledger. It alone touches the core: events in, records to disk, then commands out."""

from collections.abc import Callable
from typing import Any

import msgspec
import trio

from wardn.base import log
from wardn.base.errors import WardnError
from wardn.core import wording
from wardn.core.call_state import Stage
from wardn.core.commands import DRAFT, Abandon, Close, Finish, Forward, Hold, Keep, Read, Refuse, Stall, Warn, Write
from wardn.core.events import (
    Answered,
    Cancelled,
    Captured,
    Decided,
    Expired,
    Fence,
    Happened,
    Heard,
    Lost,
    Progressed,
    Reported,
    Unfence,
)
from wardn.core.machine import Machine
from wardn.core.records import Attempt, Fact, GateResult, Notice, Result, Taint
from wardn.core.rules import Screened
from wardn.core.running import Job
from wardn.core.sets import Addition
from wardn.run.budget_clock import Windows
from wardn.run.call_timeouts import CallTimeouts
from wardn.run.channels import Run
from wardn.run.disk import Disk, Synced
from wardn.run.known_secrets import KnownSecrets
from wardn.run.messages import Drain, Flush, Inspect, Noted, SpendSteer, Stop
from wardn.run.policy_watch import PolicyWatch

TICK_S = 1.0

_END_HOLDS = (Decided, Cancelled, Expired)
_NOTED = Notice | Fact


class _Tick(msgspec.Struct):
    pass


class _Computed(msgspec.Struct):
    job: Job
    value: Any


class Governor:
    """Takes one batch of events at a time, and then writes all their records before it sends any of their commands.

    Its own tasks (the tick, a sync, a worker's job) touch none of its state: they post their outcome to its mailbox.
    After `Stop` it ends every call, waits for the results that are being screened, and closes the ledger.
    """

    _nursery: trio.Nursery

    def __init__(
        self, run: Run, machine: Machine, disk: Disk, watch: PolicyWatch, known: KnownSecrets, windows: Windows
    ) -> None:
        self._known = known
        self._run, self._machine, self._disk, self._watch, self._windows = run, machine, disk, watch, windows
        self._timeouts = CallTimeouts()
        self._flushes: list[Flush] = []
        self._drains: list[Drain] = []
        self._stopped = False
        self._handlers: dict[type, Callable[[Any], object]] = {
            Screened: self._arrive_traced if run.tracing else self._arrive,
            Answered: machine.answered,
            Captured: machine.captured,
            Lost: machine.lost,
            Reported: machine.reported,
            Progressed: self._timeouts.progressed,
            Cancelled: lambda event: machine.cancel(event.id),
            Expired: lambda event: machine.expire(event.id),
            Decided: lambda event: machine.review(event.approval, event.twins, event.expects),
            Fence: self._fence,
            Unfence: machine.unfence,
            Happened: self._note,
            Heard: self._hear,
            Flush: self._flushes.append,
            Drain: self._drain,
            Inspect: lambda question: run.governor.answer(question.ref, self._status()),
            SpendSteer: self._spend_steer,
            Stop: self._stop,
            Synced: self._synced,
            _Computed: self._computed,
            _Tick: self._time_out_silent_calls,
        }
        self._senders: dict[type, Callable[[Any], object]] = {
            **dict.fromkeys((Forward, Read), self._send),
            Abandon: lambda command: run.runner(command.server).post(command),
            **dict.fromkeys((Stall, Finish, Refuse), run.replies.post),
            **dict.fromkeys((Hold, Close, Heard), run.review.post),
            Keep: disk.keep,
            Addition: disk.sets.append,
            Warn: lambda command: log.warning(command.message),
        }
        windows.follow(machine.decider.budgets.windows())
        self._publish_taint()

    async def run(self) -> None:
        run, machine, handlers = self._run, self._machine, self._handlers
        try:
            async with trio.open_nursery() as self._nursery:
                self._nursery.start_soon(self._tick_forever)
                while not self._stopped or machine.calls:
                    fresh = False
                    for event in await run.governor.receive():
                        kind = type(event)
                        if kind is Screened and not fresh:
                            fresh = True
                            await self._look_at_the_world()
                        elif kind is _Tick:
                            await self._disk.maintain_sets()
                            await self._follow_policy()
                        elif kind is Reported or (kind is Answered and self._known.env_files.is_due()):
                            await self._follow_env_files()  # the call may have written one
                        elif kind in _END_HOLDS and machine.holds and self._windows.due():
                            await self._turn_windows()
                        handlers[kind](event)
                        machine.advance()
                    await self._carry_out()
                self._nursery.cancel_scope.cancel()
            if run.settings.seal:
                machine.seal()
                self._disk.write(machine.writes)
        finally:
            for mailbox in (run.replies, run.review):
                mailbox.post(Stop())
            run.governor.close()
            with trio.CancelScope(shield=True):
                await run.workers.disk(self._disk.close)

    # Events

    async def _look_at_the_world(self) -> None:
        """Before a batch's first call: has the disk recovered, was the policy edited, has a window ended?"""
        run, machine = self._run, self._machine
        machine.ending |= run.stopping
        if self._disk.problem:
            await self._disk.maintain()
        await self._follow_policy()
        if self._known.env_files.is_due():
            await self._follow_env_files()
        if self._windows.due():
            await self._turn_windows()

    async def _turn_windows(self) -> None:
        """Before a call arrives or a hold ends, so that each call counts in the window in which it runs."""
        for turn in await self._run.workers.disk(self._windows.turned):
            self._machine.note(turn)

    async def _follow_policy(self) -> None:
        run, machine = self._run, self._machine
        if self._watch.touched():
            if edit := await run.workers.disk(self._watch.load, run.rules, self._known.values):
                machine.reload(*edit)
                self._windows.follow(machine.decider.budgets.windows())
            machine.rules = machine.rules.guarding(self._watch.guarded)
            run.rules, run.policy_problem = machine.rules, self._watch.problem

    async def _follow_env_files(self) -> None:
        run, machine = self._run, self._machine
        if screening := await run.workers.disk(self._known.newer_screening, run.rules.policy):
            run.rules = machine.rules = machine.rules.successor(machine.rules.book, screening)
        run.env_files = self._known.env_files.paths

    def _arrive(self, screened: Screened) -> None:
        if self._disk.problem:
            self._machine.commands.append(Refuse(screened.arrived.id, 0, wording.unrecordable(self._disk.problem)))
        else:
            self._machine.arrive(screened)

    def _arrive_traced(self, screened: Screened) -> None:
        if self._run.tracing and (ticket := self._run.tickets.get(screened.arrived.id)):
            self._run.tracing.arrived(ticket.id, ticket.trace_context())
        self._arrive(screened)

    def _fence(self, event: Fence) -> None:
        if self._disk.problem:
            self._run.governor.answer(event.ref, WardnError(f"the ledger cannot be written ({self._disk.problem})"))
        else:
            self._machine.fence(event)

    def _note(self, event: Happened) -> None:
        fact = event.fact
        if isinstance(fact, Taint) and event.about:
            self._machine.noticed[fact.source] = event.about
        if isinstance(fact, GateResult):
            fact.gate, fact.output = self._run.rules.mask([fact.gate, fact.output])
        self._machine.note(fact)

    def _hear(self, event: Heard) -> None:
        self._machine.hear(event)
        self._machine.commands.append(event)  # type: ignore[arg-type]  # behind the holds that it may answer

    def _drain(self, question: Drain) -> None:
        self._drains.append(question)
        self._machine.wind_down()

    def _spend_steer(self, question: SpendSteer) -> None:
        spent = self._machine.steering.spend(question.agent, self._run.rules.policy.steer_budget)
        self._run.governor.answer(question.ref, spent)

    def _stop(self, _: Stop) -> None:
        self._stopped = True
        self._machine.stop()

    def _synced(self, outcome: Synced) -> None:
        for command in self._disk.end_sync(outcome):
            if command.id in outcome.unkept:
                self._give_up(command, "the state folder cannot be written, so this call could not be undone")
            else:
                self._send(command, synced=True)

    def _computed(self, event: _Computed) -> None:
        self._run.unscreened[event.job.entry.call.server] -= event.job.size
        self._run.screened.unpark_all()
        event.job.then(event.job.entry, event.value)

    def _time_out_silent_calls(self, _: _Tick) -> None:
        limit = self._run.rules.policy.call_timeout_s
        for id in self._timeouts.overdue(self._machine.active, limit):
            self._machine.cancel(id, f"the call timed out: its server was silent for {limit:g} s")

    def _status(self) -> dict[str, Any]:
        machine = self._machine
        return {
            "attempts": machine.seq,
            "counts": dict(machine.counts),
            "running": len(machine.active),
            "holds": len(machine.holds),
            "budgets": machine.decider.budgets.usage(),
            "tainted": list(marks := machine.decider.marks.by_agent()),
            "marks": marks,
            "disk_problem": self._disk.problem,
        }

    # Commands

    async def _carry_out(self) -> None:
        run, machine, disk, senders = self._run, self._machine, self._disk, self._senders
        while True:
            writes, commands, machine.writes, machine.commands = machine.writes, machine.commands, [], []
            disk.write(writes)
            if disk.writer.needs_upkeep:
                await disk.maintain()
            for command in commands:
                senders[type(command)](command)
                if type(command) is Addition and disk.sets.must_rewrite:  # before the agent has the result
                    await disk.maintain_sets()
            self._tell_reviewers(writes)
            if run.tracing:
                run.tracing.note(writes, commands)
            if not (machine.writes or machine.commands):
                break
        if disk.writer.behind and not disk.problem:  # a long backlog is written in steps, between batches
            run.governor.post(Flush())
        while machine.jobs:
            job = machine.jobs.pop(0)
            run.unscreened[job.entry.call.server] += job.size
            self._nursery.start_soon(self._compute, job)
        if disk.sync_due:
            self._nursery.start_soon(self._sync, disk.begin_sync())
        for ref in machine.fences.newly_standing() if machine.fences.by_ref else ():
            run.governor.answer(ref)
        while self._flushes:
            run.intake.answer(self._flushes.pop().ref)
        while self._drains and not (machine.active or machine.unnumbered):
            run.replies.post(self._drains.pop())

    def _send(self, command: Forward | Read, synced: bool = False) -> None:
        disk, forward = self._disk, isinstance(command, Forward)
        if not synced and disk.holds_back(command):
            return
        if forward and disk.problem:
            self._give_up(command, f"the ledger cannot be written ({disk.problem})")
        elif (entry := self._machine.calls.get(command.id)) and entry.stage is not Stage.SCREENING:
            self._run.runner(command.server).post(command)
        elif isinstance(command, Forward) and command.hosted:
            self._run.replies.post(command)

    def _give_up(self, command: Forward | Read, why: str) -> None:
        if isinstance(command, Forward) and command.hosted:
            self._run.replies.post(Refuse(command.id, command.seq, wording.unrecordable(self._disk.problem)))
        else:
            self._machine.lost(Lost(command.id, why, sent=False))
            self._machine.advance()

    def _tell_reviewers(self, writes: list[Write]) -> None:
        """Of an ordinary allowed call, only the judge needs to hear."""
        judged = self._run.rules.has_judge
        if judged:
            self._publish_taint()
        for _, index, record in writes:
            if record is None or isinstance(record, Result):
                continue
            if isinstance(record, Attempt):
                if index != DRAFT and (judged or record.refusal or record.warnings or record.disposition != "allow"):
                    self._run.review.post(Noted(record))
            elif isinstance(record, _NOTED):
                seq = record.source if isinstance(record, Taint) else record.seq if isinstance(record, Notice) else 0
                self._run.review.post(Noted(record, self._machine.noticed.get(seq)))
        self._machine.noticed.clear()

    def _publish_taint(self) -> None:
        self._run.tainted = frozenset(self._machine.decider.marks.by_agent())

    # The governor's own tasks

    async def _tick_forever(self) -> None:
        while True:
            await trio.sleep(min(TICK_S, max(self._run.rules.policy.call_timeout_s / 10, 0.01)))
            self._run.governor.post(_Tick())

    async def _sync(self, work: Callable[[], Synced]) -> None:
        with trio.CancelScope(shield=True):
            self._run.governor.post(await self._run.workers.disk(work))

    async def _compute(self, job: Job) -> None:
        self._run.governor.post(_Computed(job, await self._run.workers.screen(job.size, job.work, *job.arguments)))
