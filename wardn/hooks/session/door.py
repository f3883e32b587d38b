"""One event from a hook, as events for the governor and an answer for the host."""

from functools import partial

import trio

from wardn.base.errors import WardnError
from wardn.core.answers import Answer
from wardn.core.commands import Forward
from wardn.core.events import Cancelled, Expired, Happened, Heard
from wardn.core.records import Secret
from wardn.hooks import tools
from wardn.hooks.event import TERMS, HookEvent, Terms
from wardn.hooks.hosts.base import AFTER, BEFORE, OUTPUT, PROMPT, STOP, Reply
from wardn.hooks.results import Report
from wardn.hooks.session.pending_results import PendingResults
from wardn.hooks.session.secrets import CommandOutput, leaks
from wardn.run.channels import Run
from wardn.run.ticket import Ticket

_LEAST_WAIT_S = 0.4  # for a verdict, when the hook's time was up before its event came
_CLOSING_S = 1.2  # for a hold to end once its time is up, within what the hook keeps back for that


class _HookTicket(Ticket):
    def __init__(self) -> None:
        self.done = trio.Event()
        self.trace: dict[str, str] = {}
        self.refusal = ""
        self.question = ""
        self.reveal = False
        self.answer = Answer({}, b"")

    def trace_context(self) -> dict[str, str]:
        return self.trace

    def forward(self, command: Forward) -> None:
        self.question, self.reveal = command.question, command.reveal
        self.done.set()

    def finish(self, answer: Answer) -> None:
        self.answer = answer
        self.done.set()

    def refuse(self, text: str) -> None:
        self.refusal = text
        self.done.set()


class HookDoor:
    """A call takes two events: one asks for its verdict, and a later one brings its result.

    In between, only `PendingResults` remembers its seq. A fleet keeps that elsewhere, and so overrides
    `_note_allowed`, `_take_seq` and `_mask_output`.
    """

    def __init__(self, run: Run, pending: PendingResults) -> None:
        self._run = run
        self._pending = pending
        self._output = CommandOutput(run)
        self._policy_problem = ""
        self._unknown_tools: set[str] = set()  # the unknown tools that the person has been told of
        self._last_said: dict[str, str] = {}  # how each agent ended its turn, which the next prompt answers

    async def answer(self, event: HookEvent, agent: str = "") -> Reply:
        """Cancelling it withdraws a held call."""
        await self._run.room()
        if event.moment == BEFORE:
            return await self._decide(event, agent) | (self._policy_warning(event) or self._tool_warning(event))
        if event.moment == AFTER:
            return await self._report(event, agent)
        if event.moment == OUTPUT:
            return await self._mask_output(event, agent)
        told: Reply = {}
        mask = partial(self._run.rules.mask, known=event.known)
        if event.unhooked:
            masked = await self._run.workers.screen(sum(map(len, event.unhooked)), mask, event.unhooked)
            told = await self._record(event, leaks(event, 0, agent, event.unhooked, masked))
        if event.moment == STOP and self._run.rules.has_judge:
            self._last_said[agent] = event.last_said
        if event.moment == PROMPT and (words := event.words) is not None:
            question = self._last_said.pop(agent, "")
            exchanges = ((question, words),) if question else ()
            self._run.post(Heard(agent, words, exchanges, event.conversation, event.vouched))
            await self._run.flush()
        elif event.gate:
            event.gate.agent = agent
            self._run.post(Happened(event.gate))
            await self._run.flush()
        for files in event.files:
            files.agent, files.late = agent, True
            self._run.post(Happened(await self._run.workers.screen(files.size, files.masked, self._run.rules.mask)))
            await self._run.flush()
        reply: Reply = mask(event.reply)
        return told | reply | self._terms(event)

    def _terms(self, event: HookEvent, seq: int = 0, asked: bool = False) -> Reply:
        rules = self._run.rules
        return {TERMS: Terms(rules.policy.snapshots, seq, asked, rules.weighs_writes)} if event.wants_terms else {}

    def _policy_warning(self, event: HookEvent) -> Reply:
        """Once for each broken edit, because nobody reads this process's log."""
        told, self._policy_problem = self._policy_problem, self._run.policy_problem
        if self._policy_problem in ("", told):
            return {}
        return event.host.to_person(f"wardn: {self._policy_problem}; the last good policy stands")

    def _tool_warning(self, event: HookEvent) -> Reply:
        call = tools.call_of(event)
        if call.tool in self._unknown_tools or not tools.is_unknown_shell(event, call):
            return {}
        self._unknown_tools.add(call.tool)
        return event.host.to_person(
            f"wardn: {call.tool} is no tool of {event.host.name} that wardn knows. If this is another host, or a new "
            "shell tool, name it in the policy's shell_tools, so that rules on commands apply to it"
        )

    async def _decide(self, event: HookEvent, agent: str) -> Reply:
        run, ticket = self._run, _HookTicket()
        ticket.trace = event.trace
        run.submit(ticket, tools.call_of(event, agent), host_asks=event.host.can_ask)
        try:
            with trio.move_on_after(max(event.wait_s, _LEAST_WAIT_S)):
                await ticket.done.wait()
            if not ticket.done.is_set():
                run.post(Expired(ticket.id))
                with trio.move_on_after(_CLOSING_S):
                    await ticket.done.wait()
        finally:
            if not ticket.done.is_set():
                run.post(Cancelled(ticket.id))
        if not ticket.done.is_set():
            return event.host.refusal("wardn refused: no verdict came before the hook's deadline. Nothing ran.")
        if ticket.refusal:
            return event.host.refusal(ticket.refusal)
        await self._note_allowed(event, agent, ticket.seq, ticket.reveal)
        terms = self._terms(event, ticket.seq, asked=bool(ticket.question))
        return event.host.permission("ask", ticket.question) | terms if ticket.question else terms

    async def _report(self, event: HookEvent, agent: str) -> Reply:
        ticket, report = _HookTicket(), Report(event)
        ticket.seq = await self._take_seq(event, agent)
        self._run.report(ticket, tools.call_of(event, agent), Answer.of(report.result()))
        await ticket.done.wait()
        if ticket.refusal:
            raise WardnError(ticket.refusal)
        if exchanges := report.answers():
            self._run.post(Heard(agent, "", tuple(exchanges)))
            await self._run.flush()
        screened = ticket.answer.decoded()
        lost = [] if event.host.can_replace(event.sent) else leaks(event, ticket.seq, agent, report.result(), screened)
        return await self._record(event, lost) | report.reply(screened) | self._terms(event, ticket.seq)

    async def _note_allowed(self, event: HookEvent, agent: str, seq: int, reveal: bool) -> None:
        self._pending.add(event, agent, seq)
        self._output.started(event, agent, seq, reveal)

    async def _mask_output(self, event: HookEvent, agent: str, after: int = 0) -> Reply:
        masked, secrets = await self._output.mask(event, agent, after)
        return await self._record(event, secrets) | {"output": masked}

    async def _take_seq(self, event: HookEvent, agent: str) -> int:
        return self._pending.take(event, agent)

    async def _record(self, event: HookEvent, secrets: list[Secret]) -> Reply:
        """The answer tells the person of those that the model reads."""
        for secret in secrets:
            self._run.post(Happened(secret))
        if told := "\n".join(f"wardn: {secret.advice}" for secret in secrets if secret.leaked):
            await self._run.flush()
        return event.host.to_person(told) if told else {}
