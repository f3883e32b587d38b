"""What a person has said to one agent, and which of its held calls that lets run."""

import contextlib
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import trio

from wardn.actors.judge.access import NAME, Access
from wardn.actors.review.cases import Case
from wardn.core.records import Approval
from wardn.review.judge import questions
from wardn.review.judge.model import Unavailable

if TYPE_CHECKING:
    from wardn.actors.review.queue import ReviewQueue

MESSAGES_KEPT = 4
REPLY_CANDIDATES = 8

STEER = (
    "The person has not plainly asked for this. Ask them first, saying exactly what the call would do: use "
    "ask_user_question (or whichever question tool you have), or ask in your reply. If they agree, make the identical "
    "call again. Do not look for another way to do it."
)


class Conversation:
    def __init__(
        self, access: Access, queue: "ReviewQueue", agent: str, task: str, trusted: Callable[[Case], Awaitable[bool]]
    ) -> None:
        self._access, self._queue, self._agent, self._trusted = access, queue, agent, trusted
        self._task = [task] if task else []
        self._messages: deque[str] = deque(maxlen=MESSAGES_KEPT)
        self._turn = 0
        self._last_spoke = 0.0
        self._steered: dict[str, int] = {}  # calls, and the turn in which each was steered
        self._released: Case | None = None
        self._listening = trio.Event()  # unset while a reply is being weighed
        self._listening.set()

    @property
    def awaits_reply(self) -> bool:
        return self._turn in self._steered.values()

    def hear(self, words: str, question: str) -> None:
        """`question` is the agent's, if the words answer its question tool. It can only count against a call."""
        self._turn += 1
        self._messages.append(questions.ends(words))
        self._steered = {digest: turn for digest, turn in self._steered.items() if turn == self._turn - 1}
        if self._released and self._released.item.id in self._queue.cases and self._released.item.state == "retry":
            self._queue.dismiss(self._released, Approval(self._released.item.seq, "deny", NAME, via="revoked"))
        since, self._last_spoke = self._last_spoke, time.time()
        cases = [case for case in self._queue.releasable(self._agent) if case.item.opened >= since]
        if cases and words:
            self._listening = listening = trio.Event()
            self._access.spawn(self._weigh_reply, cases[-REPLY_CANDIDATES:], words, question, listening)

    async def review(self, case: Case) -> Approval | None:
        """Raises Unavailable."""
        seq, call = case.item.seq, self._access.call_text(case.hold.attempt)
        turn, score = -1, 0.0
        while turn != self._turn:  # the person may take it back while the judge thinks
            turn = self._turn
            await self._listening.wait()
            said = [*self._task, *filter(None, self._messages)]
            if not (said and case.undecided and await self._trusted(case)):
                return None
            if self._steered.get(case.hold.digest) == self._turn:
                return Approval(seq, "ask", NAME, "the agent was told to ask the person first, and did not")
            score = await self._access.score(questions.clear_ask(said, call))
        scores = {"clear_ask": score}
        if score >= self._access.thresholds.clear_ask:
            return Approval(seq, "approve", NAME, via="judge", scores=scores)
        if case.undecided and case.hold.digest not in self._steered and self._access.governor.spend_steer(self._agent):
            self._steered[case.hold.digest] = self._turn
            return Approval(seq, "deny", NAME, STEER, "steer", scores)
        return Approval(seq, "ask", NAME, "the judge finds that the person did not plainly ask for this", "", scores)

    async def _weigh_reply(self, cases: list[Case], words: str, question: str, done: trio.Event) -> None:
        """One reply releases one call at most: the one that it fits best, or the latest of equals."""
        turn, access, fits = self._turn, self._access, []
        try:
            for case in cases:
                with contextlib.suppress(Unavailable):
                    if await self._trusted(case):
                        call = access.call_text(case.hold.attempt)
                        scores = {"reply": await access.score(questions.approves(words, call))}
                        if question:
                            scores["question"] = await access.score(questions.asks_about(question, call))
                        fits.append((min(scores.values()), case.item.seq, scores, case))
            if fits and turn == self._turn:
                fit, _, scores, case = max(fits, key=lambda each: each[:2])
                if fit >= access.thresholds.clear_ask and self._queue.release(case, NAME, "reply", scores):
                    self._released = case
                    self._steered.pop(case.hold.digest, None)
        finally:
            done.set()
