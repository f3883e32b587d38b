"""One event from a hook, as events for the governor and an answer for the host."""

from collections.abc import Awaitable, Callable

import trio

from wardn.base import log
from wardn.base.errors import WardnError
from wardn.base.jsontext import dumps
from wardn.core.records import Approval, Message
from wardn.hooks import link, tools
from wardn.hooks.event import HookEvent
from wardn.hooks.hosts.base import AFTER, BEFORE, PROMPT, STOP, Reply
from wardn.hooks.results import Report
from wardn.hooks.session.pending_results import PendingResults
from wardn.policy.calls import Call
from wardn.review.queue.actor import ReviewQueue
from wardn.run.governor import Governor
from wardn.run.tickets import Answer, Arrived, Cancelled, Decided, Event, Happened, Reported, Ticket

_CLOSING_S = 0.4  # for a hold to end once its time is up


class _HookTicket(Ticket):
    def __init__(self, call: Call, governor: Governor) -> None:
        super().__init__(call)
        self.done = trio.Event()
        self.refusal = ""
        self.question = ""
        self.answer = Answer({}, b"")
        self._governor = governor

    def hold(self) -> None:
        ruling = self._governor.ruling(self)
        if ruling and ruling.disposition == "quarantine" and self.host_asks:
            self.question = f"wardn holds this call (rule {ruling.rule_id})" + (ruling.reason and f": {ruling.reason}")

    def forward(self) -> None:
        self.done.set()

    def finish(self, answer: Answer) -> None:
        self.answer = answer
        self.done.set()

    def refuse(self, text: str) -> None:
        self.refusal = text
        self.done.set()


class HookDoor:
    def __init__(self, governor: Governor, pending: PendingResults) -> None:
        self._governor = governor
        self._pending = pending
        self._policy_problem = ""
        self._last_said: dict[str, str] = {}  # how each agent ended its turn, which the next prompt answers

    @property
    def awaits_reply(self) -> bool:
        desk = self._governor.desk
        return isinstance(desk, ReviewQueue) and desk.judge is not None and desk.judge.awaits_reply

    async def answer(self, event: HookEvent, agent: str = "") -> Reply:
        """Cancelling it withdraws a held call."""
        if event.moment == BEFORE:
            return await self._decide(event, agent) | self._policy_warning(event)
        if event.moment == AFTER:
            return await self._report(event, agent)
        if event.moment == STOP and self._governor.on_words:
            self._last_said[agent] = event.last_said
        if event.moment == PROMPT and (words := event.words) is not None:
            await self._post_and_wait(Happened(Message(agent)))
            question = self._last_said.pop(agent, "")
            self._governor.hear(words, agent, [(question, words)] if question else [])
        elif event.gate:
            event.gate.agent = agent
            await self._post_and_wait(Happened(event.gate))
        reply: Reply = self._governor.mask(event.reply)
        return reply

    def _policy_warning(self, event: HookEvent) -> Reply:
        """Once for each broken edit, because nobody reads this process's log."""
        told, self._policy_problem = self._policy_problem, self._governor.policy_problem
        if self._policy_problem in ("", told):
            return {}
        return event.host.to_person(f"wardn: {self._policy_problem}; the last good policy stands")

    async def _decide(self, event: HookEvent, agent: str) -> Reply:
        governor = self._governor
        ticket = _HookTicket(tools.call_of(event, agent), governor)
        ticket.host_asks = event.host.can_ask and governor.settings.presence == "live"
        await governor.post([Arrived(ticket)])
        try:
            with trio.move_on_after(max(event.wait_s, _CLOSING_S)):
                await ticket.done.wait()
            if not ticket.done.is_set():
                governor.post_nowait([Decided(Approval(ticket.seq, "timeout", ""))])
                with trio.move_on_after(_CLOSING_S):
                    await ticket.done.wait()
        finally:
            if not ticket.done.is_set():
                governor.post_nowait([Cancelled(ticket)])
        if not ticket.done.is_set():
            return event.host.refusal("wardn refused: no verdict came before the hook's deadline. Nothing ran.")
        if ticket.refusal:
            return event.host.refusal(ticket.refusal)
        self._pending.add(event, agent, ticket.seq)
        return event.host.permission("ask", ticket.question) if ticket.question and ticket.host_asks else {}

    async def _report(self, event: HookEvent, agent: str) -> Reply:
        ticket, report = _HookTicket(tools.call_of(event, agent), self._governor), Report(event)
        ticket.seq = self._pending.take(event, agent)
        await self._governor.post([Reported(ticket, Answer.of(report.result()))])
        await ticket.done.wait()
        if ticket.refusal:
            raise WardnError(ticket.refusal)
        if exchanges := report.answers():
            await self._post_and_wait(Happened(Message(agent)))
            self._governor.hear("", agent, exchanges)
        return report.reply(ticket.answer.decoded())

    async def _post_and_wait(self, posted: Event) -> None:
        written = trio.Event()
        await self._governor.post([posted])
        self._governor.after_batch.append(written.set)
        try:
            self._governor.post_nowait([])  # in case the event's own batch is already over
            await written.wait()
        finally:
            self._governor.after_batch.remove(written.set)


async def converse(
    work: Callable[[], Awaitable[Reply]],
    send: Callable[[bytes], Awaitable[None]],
    gone: Callable[[], Awaitable[object]],
) -> None:
    """Our side of the exchange that `wardn.hooks.link` describes. `gone` returns when the hook has left."""

    async def pulse() -> None:
        while True:
            with trio.move_on_after(link.PULSE_S):
                await gone()
                nursery.cancel_scope.cancel()
                return
            with trio.CancelScope(shield=True):  # a send that is cut short would spoil the stream
                await send(b" ")

    outcome: dict[str, object] = {}
    await send(b" ")
    async with trio.open_nursery() as nursery:
        nursery.start_soon(pulse)
        try:
            outcome = {"reply": await work()}
        except (WardnError, OSError) as error:
            outcome = {"error": str(error)}
        except Exception as error:  # one event's fault must not end the session's other calls
            log.warning(f"a hook's event failed: {type(error).__name__}")
            outcome = {"error": f"the governor failed on this event ({type(error).__name__}); try another way"}
        nursery.cancel_scope.cancel()
    if outcome:
        await send(dumps(outcome) + b"\n")
