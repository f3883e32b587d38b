"""The judge of one run. The intake has it check calls and results, and the review queue asks it about holds."""

import os

import trio

from wardn.audit.calls import Ledger
from wardn.base import log
from wardn.base.errors import WardnError
from wardn.core.commands import Hold
from wardn.core.events import Answered, Heard, Reported
from wardn.core.records import Approval, Attempt
from wardn.hooks.hosts import all_hosts
from wardn.judge import skills
from wardn.judge.authorship import Authorship
from wardn.judge.clearance import check_cards
from wardn.judge.commands import check_command, needs_checking
from wardn.judge.conversation import Conversation
from wardn.judge.model import Unavailable
from wardn.judge.model_clients import NAME, ModelClients
from wardn.judge.results import ResultChecks
from wardn.judge.skill_cards import SkillCards
from wardn.policy.calls import Call, Place
from wardn.review.queue.messages import Finding
from wardn.run.channels import Run
from wardn.run.messages import Flush

PROMPTING_TOOLS = {tool for host in all_hosts() for tool in host.prompting_tools}


class RunJudge:
    """It changes no actor's state. What it finds reaches the governor on the call or the result, as recorded scores."""

    def __init__(self, run: Run, nursery: trio.Nursery) -> None:
        self._run = run
        self._models = ModelClients(run, nursery)
        self._skill_cards = SkillCards(self._models)
        self._authorship = Authorship()
        self._results = ResultChecks(self._models, self._skill_cards, self._authorship)
        self._conversations: dict[str, Conversation] = {}
        self._unreadable = ""  # why the earlier calls could not be read from the ledger
        self._fetching: set[trio.Event] = set()  # one for each message whose skills are still being read
        self._read_earlier_calls()
        for path in run.settings.skills:
            try:
                self._skill_cards.give(skills.read_skill_file(path))
            except WardnError as error:  # it could be read when the run began
                log.warning(str(error))
        self._task = self._own_words(run.settings.task, None)

    @property
    def problem(self) -> str:
        return self._models.problem

    def must_check(self, call: Call) -> bool:
        return needs_checking(self._run.rules.book, call, unattended=self._run.settings.presence != "live")

    async def check_call(self, call: Call, size: int) -> None:
        with self._models.guarded():
            if await self._run.workers.screen(size, self.must_check, call):
                await check_command(self._models, call)

    async def check_result(self, event: Answered | Reported) -> None:
        with self._models.guarded():
            await self._run.review.ask(Flush())  # so that `ran` has heard of every call before this result
            await self._results.check(event)

    def ran(self, attempt: Attempt) -> None:
        """Hear of a call that has been let run, before any result can show what it wrote."""
        if attempt.tool in PROMPTING_TOOLS:
            self._authorship.prompted(self._models.mask(attempt.args))
        if attempt.effect != "read" and self._run.settings.presence == "job":
            self._authorship.wrote(self._run.rules.book.subject(attempt), attempt.seq)

    def denied(self, hold: Hold) -> None:
        self._conversation(hold.attempt.agent).denied.add(hold.digest)

    def may_release(self, hold: Hold) -> bool:
        return self._is_for_judge(hold) and self._results.all_read(hold.attempt.agent)

    async def consult(self, hold: Hold) -> Finding:
        """Approve the hold, steer the agent to ask first, or leave it to a person with a note that says why."""
        seq = hold.attempt.seq
        verdict: Approval | None = Approval(seq, "ask", "", "the judge gave no answer in time")
        # Half the time at most, so that a judge that hangs still falls to a person or an escalation.
        with trio.move_on_after(self._run.rules.policy.approval_timeout_s / 2):
            try:
                verdict = await self._review(hold)
            except Exception as error:
                log.warning(f"the judge failed on q{seq}: {self._models.mask(repr(error))}")
                verdict = Approval(seq, "ask", "", "the judge failed")
        self._update_awaits_reply()
        if verdict and verdict.verdict == "ask":
            return Finding(seq, notes=[verdict.reason], scores=verdict.scores)
        return Finding(seq, verdict if self.may_release(hold) else None)  # taint may have come while it thought

    async def _review(self, hold: Hold) -> Approval | None:
        if not self._is_for_judge(hold):
            return None
        agent = hold.attempt.agent
        try:
            if self._run.settings.presence == "live":
                return await self._conversation(agent).review(hold)
            for fetched in list(self._fetching):
                await fetched.wait()
            if not await self._trusted(hold):
                return None
            return await check_cards(self._models, self._skill_cards, self._results.evidence[agent], hold.attempt)
        except Unavailable as error:
            return Approval(hold.attempt.seq, "ask", NAME, f"the judge gave no answer: {self._models.mask(str(error))}")

    def _read_earlier_calls(self) -> None:
        """The calls of a resumed run, or from before a reload brought the judge."""
        try:
            for call in Ledger(self._run.ledger_path).calls():
                if call.committed or call.decision == "waiting":
                    self.ran(call.attempt)
        except WardnError as error:
            self._unreadable = f"it cannot tell what the agent wrote: {error}"

    def _is_for_judge(self, hold: Hold) -> bool:
        """A guard's concern, like a rule's `person`, is for a person to weigh."""
        doubt = hold.person or hold.concerns or hold.attempt.agent in self._run.tainted
        return self._run.rules.has_judge and not doubt

    async def _trusted(self, hold: Hold) -> bool:
        if self._unreadable:
            raise Unavailable(self._unreadable)
        return self._is_for_judge(hold) and await self._results.catch_up(hold.attempt.agent)

    def hear(self, heard: Heard, releasable: list[tuple[float, Hold]]) -> None:
        """`releasable` are the holds that the person may be answering, each with the time when it was opened."""
        mask, agent, words, exchanges = self._models.mask, heard.agent, heard.words, heard.exchanges

        def persons(text: str) -> str:
            return self._authorship.without_prompts(mask(text))

        words = self._own_words(persons(words), agent)
        if self._run.settings.presence == "live":
            answered = [(mask(question), skills.split_blocks(persons(answer))[0]) for question, answer in exchanges]
            self._conversation(agent).hear(words, [exchange for exchange in answered if exchange[1]], releasable)
            self._update_awaits_reply()

    def _update_awaits_reply(self) -> None:
        self._run.awaits_reply = any(conversation.awaits_reply for conversation in self._conversations.values())

    def _own_words(self, words: str, agent: str | None) -> str:
        """A skill that comes with a message gets a card, and is not something that the person asked for."""
        own, mentions = skills.in_words(words)

        async def fetch() -> None:
            try:
                await self._skill_cards.take(mentions, agent, Place((os.getcwd(),), os.path.expanduser("~")))
            finally:
                self._fetching.remove(fetched)
                fetched.set()

        if mentions:
            self._fetching.add(fetched := trio.Event())
            self._models.spawn(fetch)
        return str(self._models.mask(own))

    def _conversation(self, agent: str) -> Conversation:
        if agent not in self._conversations:
            self._conversations[agent] = Conversation(self._models, agent, self._task, self._trusted)
        return self._conversations[agent]
