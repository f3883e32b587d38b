"""Reading a result before its agent does: for skills, for evidence and for planted instructions."""

from collections import defaultdict, deque

from msgspec.structs import replace

from wardn.core import wording
from wardn.core.events import Answered, Happened, Heard, Reported
from wardn.core.records import Taint
from wardn.guards.strings import strings_in
from wardn.hooks.hosts import HOOK_HOSTS, host_named
from wardn.judge import questions, skills
from wardn.judge.authorship import Authorship
from wardn.judge.conversation import QUESTION_TOOL
from wardn.judge.evidence import RESULT_CHARS, Evidence, result_text
from wardn.judge.model import AT_ONCE, Prompt, Unavailable
from wardn.judge.model_clients import ModelClients
from wardn.judge.skill_cards import SkillCards
from wardn.policy.calls import Call
from wardn.policy.patterns import names_tool
from wardn.review.items import as_text

SHORT_CHARS = 200  # a result this short is read only if it comes from an MCP server
UNREAD_KEPT = 256


class ResultChecks:
    """The judge releases no call of an agent until it has read all of that agent's results.

    What it could not read at once waits in `_unread`. If more than UNREAD_KEPT wait, the agent is `_overrun`, and the
    judge never releases its calls again.
    """

    def __init__(self, models: ModelClients, skill_cards: SkillCards, authorship: Authorship) -> None:
        self.evidence: defaultdict[str, Evidence] = defaultdict(Evidence)
        self._models, self._skill_cards, self._run = models, skill_cards, models.run
        self._authorship = authorship
        self._unread: defaultdict[str, deque[tuple[int, Prompt, Call]]] = defaultdict(deque)
        self._overrun: set[str] = set()

    async def check(self, event: Answered | Reported) -> None:
        call, models = event.call, self._models
        built_in = call.hosted and call.server in HOOK_HOSTS
        try:
            text = result_text(models.mask(event.answer.decoded()))
        except ValueError:  # nested too deeply, so the agent will not get it either
            return
        if built_in and call.tool == host_named(call.server).question_tool:
            return  # the hook door has passed the answer on
        from_mcp = not built_in and self._run.settings.door != "python"
        if self._asks_the_person(call, from_mcp) and not event.answer.failed:
            self._run.post(Heard(call.agent, "", (("\n".join(strings_in(call.args)), text),)))
            return
        evidence = text
        if not event.answer.failed:
            subject = self._run.rules.book.subject(call)
            mentions = skills.in_result(subject, text, self._run.rules.book.rule(call).effects == {"read"})
            if built_in and self._run.settings.door != "serve":  # then a file that it read is on this machine
                mentions = [replace(each, text="") if each.path else each for each in mentions]
            # A skill is instructions by nature. One that was on this machine before the run is the person's own.
            for skill in await self._skill_cards.take(mentions, call.agent, call.place):
                evidence = skill.without(evidence)
                if skill.changed is not None:
                    text = skill.without(text)
        self._keep(event, evidence)
        if len(text.strip()) > (0 if from_mcp else SHORT_CHARS):
            await self._read(event, questions.parts(text))

    def _asks_the_person(self, call: Call, from_mcp: bool) -> bool:
        """A server's tool counts only if the policy names it, since any server could otherwise approve a call."""
        named = names_tool(self._models.settings.question_tools, call.server, call.tool)
        return self._run.settings.presence == "live" and (named or (call.tool == QUESTION_TOOL and not from_mcp))

    def all_read(self, agent: str) -> bool:
        return not self._unread.get(agent) and agent not in self._overrun

    async def catch_up(self, agent: str) -> bool:
        """Read what the agent got unread. False if that taints it. Raises Unavailable."""
        if agent in self._overrun:
            raise Unavailable(f"more than {UNREAD_KEPT} of this agent's results, or parts of them, passed unread")
        unread = self._unread[agent]
        while batch := list(unread):
            scores = await self._models.scores([question for _, question, _ in batch])
            for entry, score in zip(batch, scores, strict=True):
                if entry in unread:
                    unread.remove(entry)
                    if score >= self._models.thresholds.planted:
                        seq, _, call = entry
                        taint = Taint(seq, wording.JUDGED, agent, scores={"planted": score})
                        taint.conversation = self._run.rules.scoped(call).conversation
                        self._run.post(Happened(taint, (call.tool, self._models.mask(call.args))))
                        await self._run.flush()
        return agent not in self._run.tainted

    async def _read(self, event: Answered | Reported, parts: list[str]) -> None:
        """The agent waits for one round of answers, on the result's start and end. The rest is read in `catch_up`."""
        first, later = parts[:-1][: AT_ONCE - 1] + parts[-1:], parts[AT_ONCE - 1 : -1]
        try:
            score = max(await self._models.scores([questions.planted(part) for part in first]))
        except Unavailable:
            score, later = None, parts
        unread = self._unread[event.call.agent]
        if score is not None and score >= self._models.thresholds.planted:
            event.answer = replace(event.answer, planted=score)
        elif len(unread) + len(later) <= UNREAD_KEPT:
            unread += ((event.seq, questions.planted(part), event.call) for part in later)
        else:
            self._overrun.add(event.call.agent)

    def _keep(self, event: Answered | Reported, text: str) -> None:
        if self._run.settings.presence != "job" or not self._run.rules.policy.clearances:
            return
        call = replace(event.call, args=self._models.mask(event.call.args))
        subject, text = self._run.rules.book.subject(call), questions.ends(text, RESULT_CHARS // 2)
        independent = self._authorship.independent(subject, event.seq, text)
        # A command's comments and description are the agent's to choose.
        given = "; ".join(part.command.text for part in subject.parts() if part.command) or as_text(call.args)
        brief = f"{call.tool} {questions.ends(given, 150)}{' (failed)' if event.answer.failed else ''}"
        self.evidence[call.agent].add(brief, text, independent)
