"""One visit from a hook, as events for the governor and an answer for the host."""

from collections.abc import Awaitable, Callable

import trio

from wardn.base import log
from wardn.base.errors import WardnError
from wardn.base.jsontext import dumps
from wardn.core.records import Approval, Message
from wardn.hooks import events, tools
from wardn.hooks.events import AFTER, BEFORE, PROMPT, STOP, Reply
from wardn.hooks.results import Report
from wardn.hooks.session.pending_results import Awaited
from wardn.hooks.visits import Visit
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
    def __init__(self, governor: Governor, awaited: Awaited) -> None:
        self._governor = governor
        self._awaited = awaited
        self._policy_problem = ""
        self._last_said: dict[str, str] = {}  # how each agent ended its turn, which the next prompt answers

    @property
    def awaits_reply(self) -> bool:
        desk = self._governor.desk
        return isinstance(desk, ReviewQueue) and desk.judge is not None and desk.judge.awaits_reply

    async def answer(self, visit: Visit, agent: str = "") -> Reply:
        """Cancelling it withdraws a held call."""
        if visit.moment == BEFORE:
            return await self._decide(visit, agent) | self._policy_warning()
        if visit.moment == AFTER:
            return await self._report(visit, agent)
        if visit.moment == STOP and self._governor.on_words:
            self._last_said[agent] = visit.last_said
        if visit.moment == PROMPT and (words := visit.words) is not None:
            await self._post_and_wait(Happened(Message(agent)))
            question = self._last_said.pop(agent, "")
            self._governor.hear(words, agent, [(question, words)] if question else [])
        elif visit.gate:
            visit.gate.agent = agent
            await self._post_and_wait(Happened(visit.gate))
        reply: Reply = self._governor.mask(visit.reply)
        return reply

    def _policy_warning(self) -> Reply:
        """Once for each broken edit, because nobody reads this process's log."""
        told, self._policy_problem = self._policy_problem, self._governor.policy_problem
        if self._policy_problem in ("", told):
            return {}
        return events.to_person(f"wardn: {self._policy_problem}; the last good policy stands")

    async def _decide(self, visit: Visit, agent: str) -> Reply:
        governor = self._governor
        ticket = _HookTicket(tools.call_of(visit, agent), governor)
        ticket.host_asks = visit.host == "claude" and governor.settings.presence == "live"
        await governor.post([Arrived(ticket)])
        try:
            with trio.move_on_after(max(visit.wait_s, _CLOSING_S)):
                await ticket.done.wait()
            if not ticket.done.is_set():
                governor.post_nowait([Decided(Approval(ticket.seq, "timeout", ""))])
                with trio.move_on_after(_CLOSING_S):
                    await ticket.done.wait()
        finally:
            if not ticket.done.is_set():
                governor.post_nowait([Cancelled(ticket)])
        if not ticket.done.is_set():
            return events.refusal(visit.host, "wardn refused: no verdict came before the hook's deadline. Nothing ran.")
        if ticket.refusal:
            return events.refusal(visit.host, ticket.refusal)
        self._awaited.add(visit, agent, ticket.seq)
        return events.question(ticket.question) if ticket.question and ticket.host_asks else {}

    async def _report(self, visit: Visit, agent: str) -> Reply:
        ticket, report = _HookTicket(tools.call_of(visit, agent), self._governor), Report(visit)
        ticket.seq = self._awaited.take(visit, agent)
        await self._governor.post([Reported(ticket, Answer.of(report.result()))])
        await ticket.done.wait()
        if ticket.refusal:
            raise WardnError(ticket.refusal)
        if exchanges := report.answers():
            await self._post_and_wait(Happened(Message(agent)))
            self._governor.hear("", agent, exchanges)
        return report.reply(ticket.answer.decoded())

    async def _post_and_wait(self, event: Event) -> None:
        written = trio.Event()
        await self._governor.post([event])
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
            with trio.move_on_after(events.PULSE_S):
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
        except Exception as error:  # one visit's fault must not end the session's other calls
            log.warning(f"a hook's visit failed: {type(error).__name__}")
            outcome = {"error": f"the governor failed on this event ({type(error).__name__}); try another way"}
        nursery.cancel_scope.cancel()
    if outcome:
        await send(dumps(outcome) + b"\n")
