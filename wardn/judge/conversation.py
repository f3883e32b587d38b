"""What a person has said to one agent, and which of its held calls that lets run."""

import contextlib
import time
from collections import deque
from collections.abc import Awaitable, Callable

import trio

from wardn.core.commands import Hold
from wardn.core.records import Approval
from wardn.judge import questions
from wardn.judge.model import Unavailable
from wardn.judge.model_clients import NAME, ModelClients
from wardn.review.queue.messages import Release, TakeBack
from wardn.run.messages import SpendSteer

MESSAGES_KEPT = 4
ANSWERS_KEPT = 8
REPLY_CANDIDATES = 8

QUESTION_TOOL = "ask_user_question"
STEER = (
    "The person has not plainly asked for this. Ask them first, saying exactly what the call would do: use "
    "{tool} (or whichever question tool you have), or ask in your reply. If they agree, make the identical "
    "call again. Do not look for another way to do it."
)
UNANSWERED = "the agent was told to ask the person first, and no answer has reached wardn"

Exchange = tuple[str, str]  # what the agent asked, and what the person answered


class Conversation:
    """Each message of the person, or answer to a question tool, starts a turn.

    A held call is approved if the person plainly asked for it. If not, it is steered: denied once, with the advice to
    ask. Only the very next turn can release such a call, and the turn after that takes an unused release back. No hold
    is reviewed while a reply is being weighed.
    """

    def __init__(self, models: ModelClients, agent: str, task: str, trusted: Callable[[Hold], Awaitable[bool]]) -> None:
        self._models, self._agent, self._trusted = models, agent, trusted
        self._task = [task] if task else []
        self.denied: set[str] = set()  # the calls that a reviewer has denied since the person last wrote
        self._messages: deque[tuple[int, str]] = deque(maxlen=MESSAGES_KEPT)  # each with its turn
        self._answers: deque[tuple[int, str]] = deque(maxlen=ANSWERS_KEPT)  # to question tools
        self._turn = 0
        self._last_spoke = 0.0
        self._steered: dict[str, int] = {}  # calls, and the turn in which each was steered
        self._released = 0  # the seq of the call that the last reply released
        self._reply_weighed = trio.Event()  # unset while a reply is being weighed
        self._reply_weighed.set()

    @property
    def awaits_reply(self) -> bool:
        return self._turn in self._steered.values()

    def hear(self, words: str, exchanges: list[Exchange], releasable: list[tuple[float, Hold]]) -> None:
        """With no `words`, the exchanges are a question tool's, where the agent may have worded the answers too."""
        self._turn += 1
        if words:
            self._messages.append((self._turn, questions.ends(words)))
            self.denied.clear()
        elif exchanges:
            told = (f"(Asked: {questions.ends(asked, 256)}) {questions.ends(said, 256)}" for asked, said in exchanges)
            self._answers.append((self._turn, "\n".join(told)))
        self._steered = {digest: turn for digest, turn in self._steered.items() if turn == self._turn - 1}
        if self._released:
            self._models.run.review.post(TakeBack(Approval(self._released, "deny", NAME, via="revoked")))
        since, self._last_spoke = self._last_spoke, time.time()
        holds = [hold for opened, hold in releasable if opened >= since]
        if holds and (words or exchanges):
            self._reply_weighed = listening = trio.Event()
            self._models.spawn(self._weigh_reply, holds[-REPLY_CANDIDATES:], exchanges or [("", words)], listening)

    async def review(self, hold: Hold) -> Approval | None:
        """Raises Unavailable."""
        seq, call = hold.attempt.seq, self._models.call_text(hold.attempt)
        turn, score = -1, 0.0
        while turn != self._turn:  # the person may take it back while the judge thinks
            turn = self._turn
            await self._reply_weighed.wait()
            if not ((self._task or self._messages) and await self._trusted(hold)):
                return None
            if hold.digest in self.denied:
                return Approval(seq, "ask", NAME, "a reviewer denied this same call before")
            if self._steered.get(hold.digest) == self._turn:
                return Approval(seq, "ask", NAME, UNANSWERED)
            score = await self._clear_ask(call)
        scores = {"clear_ask": score}
        if score >= self._models.thresholds.clear_ask:
            return Approval(seq, "approve", NAME, via="judge", scores=scores)
        if hold.digest not in self._steered and await self._models.run.governor.ask(SpendSteer(self._agent)):
            self._steered[hold.digest] = self._turn
            named = [name.rpartition("/")[2] for name in self._models.settings.question_tools]
            return Approval(seq, "deny", NAME, STEER.format(tool=" or ".join(named) or QUESTION_TOOL), "steer", scores)
        return Approval(seq, "ask", NAME, "the judge finds that the person did not plainly ask for this", "", scores)

    async def _clear_ask(self, call: str) -> float:
        """Answers to a question tool can take a request back, but never make one."""
        readings = [list(self._messages), *([sorted([*self._messages, *self._answers])] if self._answers else [])]
        asked = [questions.clear_ask([*self._task, *(text for _, text in said)], call) for said in readings]
        return min(await self._models.scores(asked))

    async def _weigh_reply(self, holds: list[Hold], exchanges: list[Exchange], done: trio.Event) -> None:
        """One reply releases one call at most: the one that it fits best, or the latest of equals."""
        turn, fits = self._turn, []
        try:
            with contextlib.suppress(Unavailable):
                for hold in holds:
                    if await self._trusted(hold) and (scores := await self._fit(hold, exchanges)):
                        fits.append((min(scores.values()), hold.attempt.seq, scores, hold))
                # With no question to go by, a "yes" that fits several calls may be meant for any of them.
                unclear = not exchanges[0][0] and len({hold.digest for *_, hold in fits}) > 1
                if fits and not unclear and turn == self._turn:
                    *_, scores, hold = max(fits, key=lambda each: each[:2])
                    approval = Approval(hold.attempt.seq, "approve", NAME, via="reply", scores=scores)
                    if await self._models.run.review.ask(Release(approval)):
                        self._released = approval.seq
                        self._steered.pop(hold.digest, None)
                        self.denied.discard(hold.digest)
        finally:
            done.set()

    async def _fit(self, hold: Hold, exchanges: list[Exchange]) -> dict[str, float] | None:
        """The scores, if some question was about the call and each answer to such a question approves it."""
        models, threshold, found = self._models, self._models.thresholds.clear_ask, []
        try:
            call = models.call_text(hold.attempt)
        except Unavailable:  # too long, which says nothing of the other calls
            return None
        for question, answer in exchanges:
            about = {"question": await models.score(questions.asks_about(question, call))} if question else {}
            if about.get("question", 1) >= threshold:
                found.append({"reply": await models.score(questions.approves(answer, call)), **about})
        weakest = min(found, key=lambda scores: scores["reply"], default=None)
        return weakest if weakest and weakest["reply"] >= threshold else None
