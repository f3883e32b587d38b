"""The actor for budgets and the ledger. It alone touches the core: events in, records kept, then commands out."""

from collections.abc import Callable
from typing import Any

import msgspec
import trio

from wardn.base.errors import WardnError
from wardn.core.events import Answered, Cancelled, Captured, Decided, Expired, Progressed, Reported
from wardn.core.rules import Screened
from wardn.core.running import Job
from wardn.run.call_timeouts import CallTimeouts
from wardn.run.known_secrets import KnownSecrets
from wardn.run.messages import Inspect, Stop
from wardn.run.policy_watch import PolicyWatch
from wardn.run.store import Store

TICK_S = 1.0

_END_HOLDS = (Decided, Cancelled, Expired)


class _Tick(msgspec.Struct):
    pass


class _Computed(msgspec.Struct):
    job: Job
    value: Any


class Governor:
    """Takes one batch of events at a time, and then has its store record and carry out what follows from them.

    Its own tasks (the tick, a worker's job) touch none of its state: they post their outcome to its mailbox.
    After `Stop` it ends every call, waits for the results that are being screened, and closes the store.
    """

    _nursery: trio.Nursery

    def __init__(self, store: Store, watch: PolicyWatch, known: KnownSecrets) -> None:
        self._run, self._store, self._running = store.run, store, store.running
        self._watch, self._known = watch, known
        self._timeouts = CallTimeouts()
        self._stopped = False
        self._running.begin = store.run.workers.begin
        self._handlers: dict[type, Callable[[Any], object]] = store.handlers | {
            Answered: store.running.answered,
            Captured: store.running.captured,
            Progressed: self._timeouts.progressed,
            Inspect: lambda question: store.run.governor.answer(question.ref, self._status()),
            Stop: self._stop,
            _Computed: self._computed,
            _Tick: self._time_out_silent_calls,
        }
        if store.run.tracing:
            self._handlers[Screened] = self._arrive_traced

    async def run(self) -> None:
        run, store, handlers, jobs = self._run, self._store, self._handlers, self._running.jobs
        advance, in_order = store.advance, False
        try:
            async with trio.open_nursery() as self._nursery:
                self._nursery.start_soon(self._tick_forever)
                store.begin(self._nursery)
                while not self._stopped or store.busy:
                    had_call = had_answer = False  # one look at the files covers all events of a batch
                    for event in await run.governor.receive():
                        kind = type(event)
                        if kind is Screened and not had_call:
                            had_call = True
                            await self._before_calls()
                        elif kind is _Tick:
                            await store.tick()
                            await self._follow_policy()
                        elif kind is Answered and not had_answer:
                            had_answer = True
                            if self._known.env_files.is_due():  # the call may have written one
                                await self._follow_env_files()
                        elif kind is Reported:
                            await self._follow_env_files()
                        elif kind in _END_HOLDS and store.machine.holds:
                            await store.catch_up()
                        handlers[kind](event)
                        advance()
                    await store.carry_out()
                    while jobs:
                        job = jobs.pop(0)
                        run.unscreened[job.entry.call.server] += job.size
                        self._nursery.start_soon(self._compute, job)
                self._nursery.cancel_scope.cancel()
            in_order = True
        finally:
            run.governor.close()
            try:
                with trio.CancelScope(shield=True):
                    await store.close(in_order)
            finally:
                for mailbox in (run.replies, run.review):
                    mailbox.post(Stop())

    # Events

    async def _before_calls(self) -> None:
        """Follow edits to the policy and the env files, and let the store catch up."""
        await self._follow_policy()
        if self._known.env_files.is_due():
            await self._follow_env_files()
        await self._store.catch_up()

    async def _follow_policy(self) -> None:
        run, running, watch = self._run, self._running, self._watch
        if watch.touched():
            if edit := await run.workers.aside(watch.load, run.rules, self._known.values):
                try:
                    self._store.reload(watch.current, *edit)
                except WardnError as error:
                    watch.reject(str(error))
            running.rules = running.rules.guarding(watch.guarded)
            run.rules, run.policy_problem = running.rules, watch.problem

    async def _follow_env_files(self) -> None:
        run, running = self._run, self._running
        if screening := await run.workers.aside(self._known.newer_screening, run.rules.policy):
            run.rules = running.rules = running.rules.successor(running.rules.book, screening)
        run.env_files = self._known.env_files.paths

    def _arrive_traced(self, screened: Screened) -> None:
        if self._run.tracing and (ticket := self._run.tickets.get(screened.arrived.id)):
            self._run.tracing.arrived(ticket.id, ticket.trace_context())
        self._store.handlers[Screened](screened)

    def _stop(self, stop: Stop) -> None:
        self._stopped = True
        self._store.handlers[Stop](stop)

    def _computed(self, event: _Computed) -> None:
        self._run.unscreened[event.job.entry.call.server] -= event.job.size
        self._run.screened.unpark_all()
        event.job.then(event.job.entry, event.value)

    def _time_out_silent_calls(self, _: _Tick) -> None:
        limit = self._run.rules.policy.call_timeout_s
        for id in self._timeouts.overdue(self._running.calls.values(), limit):
            self._running.cancel(id, f"the call timed out: its server was silent for {limit:g} s")

    def _status(self) -> dict[str, Any]:
        machine = self._store.machine
        return {
            "attempts": machine.seq,
            "counts": dict(machine.counts),
            "running": len(machine.active),
            "holds": len(machine.holds),
            "budgets": machine.decider.budgets.usage(),
            "tainted": list(marks := machine.decider.marks.by_agent()),
            "marks": marks,
            "disk_problem": self._store.problem,
        }

    # The governor's own tasks

    async def _tick_forever(self) -> None:
        while True:
            await trio.sleep(min(TICK_S, max(self._run.rules.policy.call_timeout_s / 10, 0.01)))
            self._run.governor.post(_Tick())

    async def _compute(self, job: Job) -> None:
        self._run.governor.post(_Computed(job, await self._run.workers.screen(job.size, job.work, *job.arguments)))
