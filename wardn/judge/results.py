"""Reading a result before its agent does: for skills, for evidence and for planted instructions."""

from collections import defaultdict, deque

from msgspec.structs import replace

from wardn.core import wording
from wardn.core.records import Taint
from wardn.hooks.hosts import HOOK_HOSTS, host_named
from wardn.judge import questions, skills
from wardn.judge.authorship import Authorship
from wardn.judge.evidence import RESULT_CHARS, Evidence, result_text
from wardn.judge.model import Prompt, Unavailable
from wardn.judge.model_clients import Access
from wardn.judge.skill_cards import Deck
from wardn.review.items import as_text
from wardn.run.tickets import Answered, Happened, Reported, Ticket

SHORT_CHARS = 200  # a result this short is read only if it comes from an MCP server
UNREAD_KEPT = 256


class ResultChecks:
    def __init__(self, access: Access, deck: Deck, authorship: Authorship) -> None:
        self.evidence: defaultdict[str, Evidence] = defaultdict(Evidence)
        self._access, self._deck, self._governor = access, deck, access.governor
        self._authorship = authorship
        self._unread: defaultdict[str, deque[tuple[int, Prompt]]] = defaultdict(deque)
        self._overrun: set[str] = set()

    async def check(self, event: Answered | Reported) -> None:
        call, access = event.ticket.call, self._access
        built_in = call.hosted and call.server in HOOK_HOSTS
        try:
            text = result_text(access.mask(event.answer.decoded()))
        except ValueError:  # nested too deeply, so the agent will not get it either
            return
        if built_in and call.tool == host_named(call.server).question_tool:
            return
        evidence = text
        from_mcp = not built_in and self._governor.settings.door != "python"
        if not event.answer.failed:
            subject = self._governor.book.subject(call)
            sightings = skills.in_result(subject, text, self._governor.book.rule(call).effects == {"read"})
            if built_in and self._governor.settings.door != "serve":  # then a file that it read is on this machine
                sightings = [replace(each, text="") if each.path else each for each in sightings]
            # A skill is instructions by nature. One that was on this machine before the run is the person's own.
            for skill in await self._deck.take(sightings, call.agent, call.place):
                evidence = skill.without(evidence)
                if skill.changed is not None:
                    text = skill.without(text)
        self._keep(event.ticket, evidence, event.answer.failed)
        if len(text.strip()) > (0 if from_mcp else SHORT_CHARS):
            await self._read(event, questions.planted(text))

    def all_read(self, agent: str) -> bool:
        return not self._unread.get(agent) and agent not in self._overrun

    async def catch_up(self, agent: str) -> bool:
        """Read what the agent got while the judge was away. False if that taints it. Raises Unavailable."""
        if agent in self._overrun:
            raise Unavailable(f"more than {UNREAD_KEPT} of this agent's results passed while it was away")
        unread = self._unread[agent]
        while batch := list(unread):
            scores = await self._access.scores([question for _, question in batch])
            for entry, score in zip(batch, scores, strict=True):
                if entry in unread:
                    unread.remove(entry)
                    if score >= self._access.thresholds.planted:
                        taint = Taint(entry[0], wording.JUDGED, agent, scores={"planted": score})
                        self._governor.resume([Happened(taint)])
        return not self._governor.tainted(agent)

    async def _read(self, event: Answered | Reported, question: Prompt) -> None:
        try:
            score = await self._access.score(question)
        except Unavailable:
            agent = event.ticket.call.agent
            if len(self._unread[agent]) < UNREAD_KEPT:
                self._unread[agent].append((event.ticket.seq, question))
            else:
                self._overrun.add(agent)
            return
        if score >= self._access.thresholds.planted:
            event.answer = replace(event.answer, planted=score)

    def _keep(self, ticket: Ticket, text: str, failed: bool) -> None:
        if self._governor.settings.presence != "job" or not self._governor.policy.clearances:
            return
        call = replace(ticket.call, args=self._access.mask(ticket.call.args))
        subject, text = self._governor.book.subject(call), questions.ends(text, RESULT_CHARS // 2)
        independent = self._authorship.independent(subject, ticket.seq, text)
        # A command's comments and description are the agent's to choose.
        given = "; ".join(part.command.text for part in subject.parts() if part.command) or as_text(call.args)
        brief = f"{call.tool} {questions.ends(given, 150)}{' (failed)' * failed}"
        self.evidence[call.agent].add(brief, text, independent)
