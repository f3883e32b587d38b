"""The budget/ledger actor. It alone touches the core and the ledger: events in, records to disk, then commands out."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import msgspec
import trio

from wardn.base import log
from wardn.base.errors import WardnError
from wardn.core import commands, wording
from wardn.core.answers import Answer
from wardn.core.commands import Entry, Stage
from wardn.core.machine import Machine
from wardn.core.records import Attempt, GateResult, Message, Notice, Reload, Taint, Turn
from wardn.core.screening import Screening
from wardn.guards.screen import Screen
from wardn.ledger.writer import LedgerWriter
from wardn.policy.calls import Hints
from wardn.policy.identity import embedded
from wardn.policy.rulebook import Rulebook, Ruling
from wardn.policy.schema import Policy
from wardn.run.budget_clock import Windows
from wardn.run.call_timeouts import Silence
from wardn.run.holds import Desk, Hold
from wardn.run.inbox import Inbox
from wardn.run.policy_watch import PolicyWatch
from wardn.run.settings import RunSettings
from wardn.run.tickets import Answered, Arrived, Cancelled, Decided, Event, Happened, Lost, Reported, Ticket

MAX_RUNNING = 20_000  # past this, doors wait before they bring more
TICK_S = 1.0
_NOTED = frozenset({Attempt, Notice, Taint, Message, Reload, Turn, GateResult})


class _Captured(msgspec.Struct):
    entry: Entry
    answer: Answer | None


class _Tick(msgspec.Struct):
    pass


class Drain(msgspec.Struct):
    drained: trio.Event


_Input = Event | _Captured | _Tick | Drain
_Batch = Sequence[_Input]


class Governor:
    desk: Desk
    _nursery: trio.Nursery

    def __init__(
        self, settings: RunSettings, watch: PolicyWatch, machine: Machine, writer: LedgerWriter, windows: Windows
    ) -> None:
        self.settings = settings
        self.policy_path = watch.path
        self.ledger_path = writer.path
        self.after_batch: list[Callable[[], object]] = []  # doors buffer what they send, and write it here
        self.on_reload: list[Callable[[], object]] = []
        self.on_words: list[Callable[[str, str, Sequence[tuple[str, str]]], object]] = []  # as for `hear`
        self.sync_s = 0.0  # how long the disk last took
        self.server_health: dict[str, str] = {}
        self.intercept: Callable[[Any], bool] | None = None  # True: taken, for `resume`
        self.reclaim: Callable[[], _Batch] = list  # gives up what `intercept` still has
        self._watch = watch
        self._machine = machine
        self._writer = writer
        self._windows = windows
        self._inbox = Inbox[_Input]()
        self._entries: dict[Ticket, Entry] = {}
        self._silence = Silence()
        self._crowded: trio.Event | None = None
        self._drains: list[trio.Event] = []
        self._disk_problem = ""
        self._inputs_fresh = False
        self._acting = False
        self._stopped = False
        windows.follow(machine.decider.budgets.windows())

    # What doors and reviewers use.

    @property
    def policy(self) -> Policy:
        return self._machine.decider.book.policy

    @property
    def book(self) -> Rulebook:
        return self._machine.decider.book

    @property
    def screen(self) -> Screen:
        return self._machine.results.screening.screen

    async def post(self, events: _Batch) -> None:
        while self._crowded is not None and events and isinstance(events[0], Arrived):
            await self._crowded.wait()
        await self._inbox.put(events)

    def post_nowait(self, events: _Batch) -> None:
        if not self._inbox.offer(events) and not self._stopped:
            self._nursery.start_soon(self._inbox.put, events)

    def take_now(self, events: _Batch) -> None:
        """`post_nowait`, for a caller that is ready to be called back: an idle governor acts in the caller's own turn.

        A trip through the scheduler costs more than judging a call does.
        """
        if self._inbox.empty and not (self._stopped or self._acting):
            self._act(events)
        else:
            self.post_nowait(events)

    def resume(self, events: _Batch) -> None:
        """Act on events that `intercept` took, ahead of all that came since. Not from within a callback."""
        if not self._stopped:
            self._act(events, resumed=True)

    async def drain(self) -> None:
        """Cancel the holds, refuse new calls, and wait for those that run."""
        drained = trio.Event()
        await self.post([Drain(drained)])
        await drained.wait()

    def hidden(self, server: str, tool: str, agent: str, hints: Hints) -> bool:
        return self._machine.decider.book.hidden(server, tool, agent, hints)

    def mask(self, value: Any, seq: int = 0) -> Any:
        return self._machine.results.screening.mask(value, seq)

    def tainted(self, agent: str) -> bool:
        return self._machine.decider.tainted(agent)

    def spend_steer(self, agent: str) -> bool:
        return self._machine.results.steering.spend(agent, self.policy.steer_budget)

    def ruling(self, ticket: Ticket) -> Ruling | None:
        """For a ticket's `hold`. None while the call only waits behind another's hold."""
        entry = self._entries.get(ticket)
        return entry.ruling if entry else None

    @property
    def policy_problem(self) -> str:
        """Why the policy file, as it is now, is not in force."""
        return self._watch.problem

    def hear(self, words: str, agent: str = "", exchanges: Sequence[tuple[str, str]] = ()) -> None:
        """Pass on what the person said, which is never an agent's text, and each question with their answer to it."""
        for listener in self.on_words:
            listener(words, agent, exchanges)

    def status(self) -> dict[str, Any]:
        machine = self._machine
        return {
            "attempts": machine.seq,
            "counts": dict(machine.counts),
            "running": len(machine.active),
            "holds": len(machine.holds),
            "budgets": machine.decider.budgets.usage(),
            "tainted": machine.decider.budgets.tainted_agents(),
            "disk_problem": self._disk_problem,
        }

    # The actor.

    async def run(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        async with trio.open_nursery() as self._nursery:
            self._nursery.start_soon(self._tick_forever)
            task_status.started()
            while not self._stopped:
                await self._inbox.wait()
                if not self._stopped:
                    self._act(self._inbox.take())

    def stop(self) -> None:
        """End the run at once, without waiting for anyone."""
        self._stopped = self._machine.ending = True
        self._inputs_fresh = False
        self.intercept = None
        try:
            for event in [*self.reclaim(), *self._inbox.take()]:
                self._handle(event)
            self._machine.stop(seal=self.settings.seal)
            self._carry_out()
        finally:
            try:
                self._writer.close()
            except OSError as error:
                raise WardnError(f"cannot finish ledger {self.ledger_path}: {error.strerror}") from None

    def _act(self, events: Iterable[_Input], resumed: bool = False) -> None:
        """Handle the events together: they then share one write and one sync."""
        self._acting, self._inputs_fresh = True, False
        for event in events:
            if resumed or not (self.intercept and self.intercept(event)):
                self._handle(event)
        self._carry_out()
        self._acting = False

    def _handle(self, event: Any) -> None:
        machine, kind = self._machine, type(event)
        if kind is Arrived:
            self._arrive(event.ticket)
        elif kind is Answered:
            if entry := self._entries.get(event.ticket):
                machine.answered(entry, event.answer)
        elif kind is _Captured:
            machine.captured(event.entry, event.answer)
        elif kind is Lost:
            if (entry := self._entries.get(event.ticket)) and entry.stage is Stage.RUNNING:
                machine.lost(entry, self.mask(event.why, entry.seq), event.sent)
        elif kind is Cancelled:
            if entry := self._entries.pop(event.ticket, None):
                machine.cancel(entry)
        elif kind is Reported:
            machine.reported(Entry(event.ticket, event.ticket.call, b"", seq=event.ticket.seq), event.answer)
        elif kind is Decided:
            machine.review(event.approval)
        elif kind is Happened:
            if isinstance(event.fact, GateResult):
                event.fact.gate, event.fact.output = self.mask([event.fact.gate, event.fact.output])
            machine.note(event.fact)
        elif kind is Drain:
            self._drains.append(event.drained)
            machine.wind_down()
        else:
            self._reload()
            self._expire_quiet_calls()
        machine.advance()

    def _arrive(self, ticket: Ticket) -> None:
        if not self._inputs_fresh:
            self._inputs_fresh = True
            if self._disk_problem:
                self._flush(sync=True)
            self._reload()
            for length in self._windows.turned():
                self._machine.note(Turn(length))
        if self._disk_problem:
            ticket.refuse(wording.unrecordable(self._disk_problem))
            return
        host_asks = ticket.host_asks and self.settings.presence == "live" and not self.intercept  # the judge is first
        entry = self._entries[ticket] = Entry(ticket, ticket.call, ticket.encoded, host_asks)
        self._machine.arrive(entry)
        ticket.seq = entry.seq

    def _reload(self) -> None:
        if (loaded := self._watch.changed()) is None:
            return
        screening = self._machine.results.screening
        try:
            if loaded.policy.secrets != self.policy.secrets:
                screening = Screening(loaded.policy, self.settings.secrets)
        except WardnError as error:
            self._watch.reject(f"policy {self.policy_path}: {error}")
            return
        self._watch.accept(loaded)
        record = Reload(loaded.hash, *embedded(loaded.document, loaded.vars, screening.mask))
        self._machine.reload(record, loaded.policy, screening)
        self._windows.follow(self._machine.decider.budgets.windows())
        for callback in self.on_reload:
            callback()

    def _expire_quiet_calls(self) -> None:
        limit = self.policy.call_timeout_s
        for entry in self._silence.overdue(self._machine.active, limit):
            self._machine.cancel(entry, f"the call timed out: its server was silent for {limit:g} s")

    async def _tick_forever(self) -> None:
        while True:
            await trio.sleep(min(TICK_S, max(self.policy.call_timeout_s / 10, 0.01)))
            await self.post([_Tick()])

    def _carry_out(self) -> None:
        machine = self._machine
        while True:
            writes, orders, sync = machine.writes, machine.commands.copy(), machine.must_sync
            machine.writes, machine.must_sync = [], False
            machine.commands.clear()
            self._writer.write(writes)
            self._flush(sync)
            for order in orders:
                self._obey(order)
            for callback in self.after_batch:
                callback()
            for _, index, record in writes:
                if type(record) in _NOTED and index != commands.DRAFT:
                    self.desk.noted(record)  # type: ignore[arg-type]
            if not (machine.writes or machine.commands):
                break
        busy = len(machine.active) + len(machine.unnumbered)
        if busy >= MAX_RUNNING or self._crowded is not None or self._drains:
            self._tell_waiters(busy)

    def _flush(self, sync: bool) -> None:
        try:
            if sync or self._disk_problem:
                began = time.monotonic()
                self._writer.flush(sync=True)
                self.sync_s = time.monotonic() - began
            else:
                self._writer.flush()
        except OSError as error:
            if not self._disk_problem:
                log.warning(f"cannot write ledger {self.ledger_path}: {error.strerror}; refusing calls until it can")
            self._disk_problem = error.strerror or str(error)
        else:
            if self._disk_problem:
                self._disk_problem = ""
                log.info("the ledger can be written again")
            if self._writer.behind:
                self.post_nowait([])

    def _obey(self, order: Any) -> None:
        kind = type(order)
        if kind is commands.Forward:
            self._forward(order.entry)
        elif kind is commands.Finish:
            self._let_go(order.entry).finish(order.answer)
        elif kind is commands.Refuse:
            self._let_go(order.entry).refuse(order.text)
        elif kind is commands.Warn:
            log.warning(order.message)
        elif kind is commands.Close:
            self.desk.closed(order.approval)
        elif kind is commands.Read:
            order.entry.handle.seq = order.entry.seq
            if not self._stopped:
                self._nursery.start_soon(self._read, order)
        elif kind is commands.Keep:
            self._keep(order)
        elif kind is commands.Ask:
            self.desk.opened(Hold.of(order, self.tainted(order.entry.call.agent)))
        elif kind is commands.Abandon:
            order.entry.handle.abandon()
        elif not order.entry.withdrawn:  # a Stall
            order.entry.handle.seq = order.entry.seq
            order.entry.handle.hold()

    def _let_go(self, entry: Entry) -> Ticket:
        ticket: Ticket = entry.handle
        ticket.seq = entry.seq
        self._entries.pop(ticket, None)
        return ticket

    def _forward(self, entry: Entry) -> None:
        ticket: Ticket = entry.handle
        ticket.seq = entry.seq
        if entry.call.hosted:
            if self._entries.pop(ticket, None) and self._disk_problem:
                ticket.refuse(wording.unrecordable(self._disk_problem))
            elif not entry.withdrawn:
                ticket.forward()
        elif self._disk_problem:
            self._give_up(entry, f"the ledger cannot be written ({self._disk_problem})")
        elif entry.stage is Stage.RUNNING:
            ticket.forward()

    def _keep(self, order: commands.Keep) -> None:
        try:
            from wardn.ledger import vault

            vault.keep(self.ledger_path, order.entry.seq, order.piece, order.secrets)
        except (OSError, WardnError) as error:
            log.warning(f"cannot keep the secrets that undoing call {order.entry.seq} needs: {error}")
            self._give_up(order.entry, "the state folder cannot be written, so this call could not be undone")

    def _give_up(self, entry: Entry, why: str) -> None:
        self._machine.lost(entry, why, sent=False)
        self._machine.advance()

    async def _read(self, order: commands.Read) -> None:
        answer = None
        with trio.move_on_after(self.policy.call_timeout_s):
            answer = await order.entry.handle.read(order.tool, order.args)
        await self.post([_Captured(order.entry, answer)])

    def _tell_waiters(self, busy: int) -> None:
        if busy >= MAX_RUNNING:
            self._crowded = trio.Event() if self._crowded is None else self._crowded
        elif self._crowded is not None:
            self._crowded.set()
            self._crowded = None
        while self._drains and not busy:
            self._drains.pop().set()
