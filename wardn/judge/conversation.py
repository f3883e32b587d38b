"""What a person has said to one agent, and which of its held calls that lets run."""

import contextlib
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import trio

from wardn.core.records import Approval
from wardn.judge import questions
from wardn.judge.model import Unavailable
from wardn.judge.model_clients import NAME, Access
from wardn.review.queue.cases import Case

if TYPE_CHECKING:
    from wardn.review.queue.actor import ReviewQueue

MESSAGES_KEPT = 4
ANSWERS_KEPT = 8
REPLY_CANDIDATES = 8

STEER = (
    "The person has not plainly asked for this. Ask them first, saying exactly what the call would do: use "
    "ask_user_question (or whichever question tool you have), or ask in your reply. If they agree, make the identical "
    "call again. Do not look for another way to do it."
)

Exchange = tuple[str, str]  # what the agent asked, and what the person answered


class Conversation:
    def __init__(
        self, access: Access, queue: "ReviewQueue", agent: str, task: str, trusted: Callable[[Case], Awaitable[bool]]
    ) -> None:
        self._access, self._queue, self._agent, self._trusted = access, queue, agent, trusted
        self._task = [task] if task else []
        self.denied: set[str] = set()  # the calls that a reviewer has denied since the person last wrote
        self._messages: deque[tuple[int, str]] = deque(maxlen=MESSAGES_KEPT)  # each with its turn
        self._answers: deque[tuple[int, str]] = deque(maxlen=ANSWERS_KEPT)  # to question tools
        self._turn = 0
        self._last_spoke = 0.0
        self._steered: dict[str, int] = {}  # calls, and the turn in which each was steered
        self._released: Case | None = None
        self._listening = trio.Event()  # unset while a reply is being weighed
        self._listening.set()

    @property
    def awaits_reply(self) -> bool:
        return self._turn in self._steered.values()

    def hear(self, words: str, exchanges: list[Exchange]) -> None:
        """With no `words`, the exchanges are a question tool's, where the agent may have worded the answers too."""
        self._turn += 1
        if words:
            self._messages.append((self._turn, questions.ends(words)))
            self.denied.clear()
        elif exchanges:
            told = (f"(Asked: {questions.ends(asked, 256)}) {questions.ends(said, 256)}" for asked, said in exchanges)
            self._answers.append((self._turn, "\n".join(told)))
        self._steered = {digest: turn for digest, turn in self._steered.items() if turn == self._turn - 1}
        if self._released and self._released.item.id in self._queue.cases and self._released.item.state == "retry":
            self._queue.dismiss(self._released, Approval(self._released.item.seq, "deny", NAME, via="revoked"))
        since, self._last_spoke = self._last_spoke, time.time()
        cases = [case for case in self._queue.releasable(self._agent) if case.item.opened >= since]
        if cases and (words or exchanges):
            self._listening = listening = trio.Event()
            self._access.spawn(self._weigh_reply, cases[-REPLY_CANDIDATES:], exchanges or [("", words)], listening)

    async def review(self, case: Case) -> Approval | None:
        """Raises Unavailable."""
        seq, call = case.item.seq, self._access.call_text(case.hold.attempt)
        turn, score = -1, 0.0
        while turn != self._turn:  # the person may take it back while the judge thinks
            turn = self._turn
            await self._listening.wait()
            if not ((self._task or self._messages) and case.undecided and await self._trusted(case)):
                return None
            if case.hold.digest in self.denied:
                return Approval(seq, "ask", NAME, "a reviewer denied this same call before")
            if self._steered.get(case.hold.digest) == self._turn:
                return Approval(seq, "ask", NAME, "the agent was told to ask the person first, and did not")
            score = await self._clear_ask(call)
        scores = {"clear_ask": score}
        if score >= self._access.thresholds.clear_ask:
            return Approval(seq, "approve", NAME, via="judge", scores=scores)
        if case.undecided and case.hold.digest not in self._steered and self._access.governor.spend_steer(self._agent):
            self._steered[case.hold.digest] = self._turn
            return Approval(seq, "deny", NAME, STEER, "steer", scores)
        return Approval(seq, "ask", NAME, "the judge finds that the person did not plainly ask for this", "", scores)

    async def _clear_ask(self, call: str) -> float:
        """Answers to a question tool can take a request back, but never make one."""
        readings = [list(self._messages), *([sorted([*self._messages, *self._answers])] if self._answers else [])]
        asked = [questions.clear_ask([*self._task, *(text for _, text in said)], call) for said in readings]
        return min(await self._access.scores(asked))

    async def _weigh_reply(self, cases: list[Case], exchanges: list[Exchange], done: trio.Event) -> None:
        """One reply releases one call at most: the one that it fits best, or the latest of equals."""
        turn, fits = self._turn, []
        try:
            with contextlib.suppress(Unavailable):
                for case in cases:
                    if await self._trusted(case) and (scores := await self._fit(case, exchanges)):
                        fits.append((min(scores.values()), case.item.seq, scores, case))
                # With no question to go by, a "yes" that fits several calls may be meant for any of them.
                unclear = not exchanges[0][0] and len({case.hold.digest for *_, case in fits}) > 1
                if fits and not unclear and turn == self._turn:
                    *_, scores, case = max(fits, key=lambda each: each[:2])
                    if self._queue.release(case, NAME, "reply", scores):
                        self._released = case
                        self._steered.pop(case.hold.digest, None)
                        self.denied.discard(case.hold.digest)
        finally:
            done.set()

    async def _fit(self, case: Case, exchanges: list[Exchange]) -> dict[str, float] | None:
        """The scores, if some question was about the call and each answer to such a question approves it."""
        access, threshold, found = self._access, self._access.thresholds.clear_ask, []
        try:
            call = access.call_text(case.hold.attempt)
        except Unavailable:  # too long, which says nothing of the other calls
            return None
        for question, answer in exchanges:
            about = {"question": await access.score(questions.asks_about(question, call))} if question else {}
            if about.get("question", 1) >= threshold:
                found.append({"reply": await access.score(questions.approves(answer, call)), **about})
        weakest = min(found, key=lambda scores: scores["reply"], default=None)
        return weakest if weakest and weakest["reply"] >= threshold else None
