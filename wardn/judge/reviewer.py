"""The judge as the review queue sees it: one more reviewer."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

import trio

from wardn.audit.calls import Ledger
from wardn.base import log
from wardn.base.errors import WardnError
from wardn.core.records import Approval, Attempt
from wardn.judge import skills
from wardn.judge.authorship import PROMPTING_TOOLS, Authorship
from wardn.judge.clearance import check_cards
from wardn.judge.conversation import Conversation
from wardn.judge.model import Unavailable
from wardn.judge.model_clients import NAME, Access
from wardn.judge.prescreen import Checkpoint
from wardn.judge.results import ResultChecks
from wardn.judge.skill_cards import Deck
from wardn.policy.calls import Place
from wardn.review.queue.cases import Case

if TYPE_CHECKING:
    from wardn.review.queue.actor import ReviewQueue


class RunJudge:
    """Once made it stays, and does nothing while a reloaded policy has no judge."""

    def __init__(self, queue: "ReviewQueue", nursery: trio.Nursery) -> None:
        self._queue = queue
        self._governor = governor = queue.governor
        self._access = Access(governor, nursery)
        self._deck = Deck(self._access)
        self._authorship = Authorship()
        self._results = ResultChecks(self._access, self._deck, self._authorship)
        self._conversations: dict[str, Conversation] = {}
        self._blind = ""
        self._fetching: set[trio.Event] = set()
        checkpoint = Checkpoint(self._access, self._results)
        governor.intercept, governor.reclaim = checkpoint.intercept, checkpoint.reclaim
        governor.on_words.append(self._hear)
        self._recall()
        for path in governor.settings.skills:
            try:
                self._deck.give(skills.read_skill_file(path))
            except WardnError as error:  # it could be read when the run began
                log.warning(str(error))
        self._task = self._own_words(governor.settings.task, None)

    @property
    def problem(self) -> str:
        return self._access.problem if self._access.enabled else ""

    @property
    def awaits_reply(self) -> bool:
        return any(conversation.awaits_reply for conversation in self._conversations.values())

    def ran(self, attempt: Attempt) -> None:
        """Hear of a call that has been let run, before any result can show what it wrote."""
        if attempt.tool in PROMPTING_TOOLS:
            self._authorship.prompted(self._access.mask(attempt.args))
        if attempt.effect != "read" and self._governor.settings.presence == "job":
            self._authorship.wrote(self._governor.book.subject(attempt), attempt.seq)

    def denied(self, case: Case) -> None:
        self._conversation(case.item.agent).denied.add(case.hold.digest)

    def may_release(self, case: Case) -> bool:
        return self._is_ours(case) and self._results.all_read(case.item.agent)

    async def review(self, case: Case) -> Approval | None:
        if not self._is_ours(case):
            return None
        agent = case.item.agent
        try:
            if self._governor.settings.presence == "live":
                return await self._conversation(agent).review(case)
            for fetched in list(self._fetching):
                await fetched.wait()
            if not await self._trusted(case):
                return None
            return await check_cards(self._access, self._deck, self._results.evidence[agent], case.hold.attempt)
        except Unavailable as error:
            return Approval(case.item.seq, "ask", NAME, f"the judge gave no answer: {self._access.mask(str(error))}")

    def _recall(self) -> None:
        """The calls of a resumed run, or from before a reload brought the judge."""
        try:
            for call in Ledger(self._governor.ledger_path).calls() if self._governor.status()["attempts"] else ():
                if call.committed or call.decision == "waiting":
                    self.ran(call.attempt)
        except WardnError as error:
            self._blind = f"it cannot tell what the agent wrote: {error}"

    def _is_ours(self, case: Case) -> bool:
        """A guard's concern, like a rule's `person`, is for a person to weigh."""
        doubt = case.hold.person or case.concerns or self._governor.tainted(case.item.agent)
        return self._access.enabled and not doubt

    async def _trusted(self, case: Case) -> bool:
        if self._blind:
            raise Unavailable(self._blind)
        return self._is_ours(case) and await self._results.catch_up(case.item.agent)

    def _hear(self, words: str, agent: str, exchanges: Sequence[tuple[str, str]]) -> None:
        if not self._access.enabled:
            return
        mask = self._access.mask

        def persons(text: str) -> str:
            return self._authorship.without_prompts(mask(text))

        words = self._own_words(persons(words), agent)
        if self._governor.settings.presence == "live":
            answered = [(mask(question), skills.split_blocks(persons(answer))[0]) for question, answer in exchanges]
            self._conversation(agent).hear(words, [(question, answer) for question, answer in answered if answer])

    def _own_words(self, words: str, agent: str | None) -> str:
        """A skill that comes with a message gets a card, and is not something that the person asked for."""
        own, sightings = skills.in_words(words)

        async def fetch() -> None:
            try:
                await self._deck.take(sightings, agent, Place((os.getcwd(),), os.path.expanduser("~")))
            finally:
                self._fetching.remove(fetched)
                fetched.set()

        if sightings:
            self._fetching.add(fetched := trio.Event())
            self._access.spawn(fetch)
        return str(self._access.mask(own))

    def _conversation(self, agent: str) -> Conversation:
        if agent not in self._conversations:
            self._conversations[agent] = Conversation(self._access, self._queue, agent, self._task, self._trusted)
        return self._conversations[agent]
