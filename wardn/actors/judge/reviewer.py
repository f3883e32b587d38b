"""The judge as the review queue sees it: one more reviewer."""

import os
from typing import TYPE_CHECKING

import trio

from wardn.actors.judge.access import NAME, Access
from wardn.actors.judge.checkpoint import Checkpoint
from wardn.actors.judge.clearance import check_cards
from wardn.actors.judge.conversation import Conversation
from wardn.actors.judge.deck import Deck
from wardn.actors.judge.results import ResultChecks
from wardn.actors.review.cases import Case
from wardn.base import log
from wardn.base.errors import WardnError
from wardn.core.calls import Place
from wardn.core.records import Approval
from wardn.review.judge import skills
from wardn.review.judge.model import Unavailable

if TYPE_CHECKING:
    from wardn.actors.review.queue import ReviewQueue


class RunJudge:
    """Once made it stays, and does nothing while a reloaded policy has no judge."""

    def __init__(self, queue: "ReviewQueue", nursery: trio.Nursery) -> None:
        self._queue = queue
        self._governor = governor = queue.governor
        self._access = Access(governor, nursery)
        self._deck = Deck(self._access)
        self._results = ResultChecks(self._access, self._deck)
        self._conversations: dict[str, Conversation] = {}
        self._fetching: set[trio.Event] = set()
        checkpoint = Checkpoint(self._access, self._results)
        governor.intercept, governor.reclaim = checkpoint.intercept, checkpoint.reclaim
        governor.on_words.append(self._hear)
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

    def _is_ours(self, case: Case) -> bool:
        """A guard's concern, like a rule's `person`, is for a person to weigh."""
        doubt = case.hold.person or case.concerns or self._governor.tainted(case.item.agent)
        return self._access.enabled and not doubt

    async def _trusted(self, case: Case) -> bool:
        return self._is_ours(case) and await self._results.catch_up(case.item.agent)

    def _hear(self, words: str, agent: str, question: str) -> None:
        if self._access.enabled:
            words = self._own_words(words, agent)
            if self._governor.settings.presence == "live":
                self._conversation(agent).hear(words, self._access.mask(question))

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
