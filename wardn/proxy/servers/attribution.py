"""Telling whose call a shared server's question or log message belongs to, when the server does not say.

Neither may reach the wrong agent. So clients take turns with any tool that has asked before, or has yet to finish once
without asking. A call gives up its turn while it waits for an answer, so that a slow person stalls nobody.
"""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

import trio

from wardn.mcp.wire.eras import QUESTIONS
from wardn.mcp.wire.messages import INTERNAL_ERROR, RpcError
from wardn.proxy.servers.upstream_request import Errand

UNTRIED_WAIT_S = 1.0  # the longest wait for a turn, with a tool that may ask
ASKING_WAIT_S = 30.0  # and with one that does
SETTLE_S = 0.5  # questions that a call asks together come within this time
AFTERMATH_S = 3.0  # a server may go on with a call for a while after it was cancelled
RECHECK_S = 0.02


class Turns:
    def __init__(self, *, wary: bool) -> None:
        self._wary = wary  # whether a tool is suspected until it has been seen not to ask
        self._asks: dict[str, bool] = {}
        self._asks_together: set[str] = set()
        self._suspects: set[Errand] = set()
        self._waiting: dict[Errand, list[float]] = {}  # when each of its open questions was asked
        self._cancelled: dict[Errand, float] = {}  # oldest first

    def admit(self, errand: Errand) -> bool:
        if not self._may_ask(errand):
            return True
        waited = trio.current_time() - errand.since if errand.since else 0.0
        if waited < ASKING_WAIT_S and self._rivals(errand, filter(self._may_ask, self._aftermath())):
            return False
        patience = ASKING_WAIT_S if self._asks.get(_kind(errand)) else UNTRIED_WAIT_S
        if waited < patience and self._rivals(errand, filter(self._is_active, self._suspects)):
            return False
        self._suspects.add(errand)
        return True

    def ended(self, errand: Errand) -> None:
        if errand in self._suspects:
            self._suspects.remove(errand)
            if errand not in self._cancelled:
                self._asks.setdefault(_kind(errand), False)

    def cancelled(self, errand: Errand) -> None:
        self._cancelled[errand] = trio.current_time()
        self._forget_old()

    def is_clear(self, running: list[Errand]) -> bool:
        """Whether all that the server may be working on is one client's."""
        return _one_client([*running, *self._aftermath()])

    async def askers(self, running: list[Errand]) -> list[Errand]:
        """The calls of the one client that a question can be for. Raises RpcError if that cannot be told."""
        cancelled = [errand for errand in self._aftermath() if self._may_ask(errand)]
        if any(map(self._may_ask, active := list(filter(self._is_active, running)))):
            running = active
        at_first, suspects = running, set(filter(self._may_ask, running))
        with trio.move_on_after(ASKING_WAIT_S):
            while not _one_client(running) and not cancelled and any(map(_can_answer, running)):
                await trio.sleep(RECHECK_S)
                running = [errand for errand in running if not errand.over]  # a call that has asked is waiting
                cancelled = [errand for errand in at_first if errand in self._cancelled]
        if len(running) == 1 and not cancelled:
            self._asks[_kind(running[0])] = True
            self._suspects.add(running[0])
        if not _one_client([*running, *cancelled]):
            self._asks |= {_kind(errand): True for errand in running if errand in suspects or not suspects}
            raise RpcError(INTERNAL_ERROR, "Several agents have calls open, and it is unclear whom to ask.")
        return running

    @asynccontextmanager
    async def waiting(self, errand: Errand) -> AsyncIterator[None]:
        """Around a question. Its answer sets the call going again, so that needs a turn too."""
        times = self._waiting.setdefault(errand, [])
        if times:
            self._asks_together.add(_kind(errand))
        times.append(trio.current_time())
        try:
            yield
            with trio.move_on_after(ASKING_WAIT_S):
                while not self._is_active(errand) and self._rivals(errand, filter(self._will_ask, self._suspects)):
                    await trio.sleep(RECHECK_S)
        finally:
            times.pop()
            if not times:
                del self._waiting[errand]

    def _may_ask(self, errand: Errand) -> bool:
        return self._asks.get(_kind(errand), self._wary)

    def _will_ask(self, errand: Errand) -> bool:
        return self._asks.get(_kind(errand), False) and self._is_active(errand)

    def _is_active(self, errand: Errand) -> bool:
        times = self._waiting.get(errand)
        return not times or _kind(errand) in self._asks_together or trio.current_time() < times[0] + SETTLE_S

    def _rivals(self, errand: Errand, others: Iterable[Errand]) -> bool:
        session, answers = errand.request.session, _can_answer(errand)
        return any(other.request.session is not session and (answers or _can_answer(other)) for other in others)

    def _aftermath(self) -> list[Errand]:
        self._forget_old()
        return list(self._cancelled)

    def _forget_old(self) -> None:
        while self._cancelled and next(iter(self._cancelled.values())) + AFTERMATH_S < trio.current_time():
            del self._cancelled[next(iter(self._cancelled))]


def _one_client(errands: list[Errand]) -> bool:
    return all(errand.request.session is errands[0].request.session for errand in errands)


def _kind(errand: Errand) -> str:
    return errand.tool.own_name if errand.tool else errand.method


def _can_answer(errand: Errand) -> bool:
    return not errand.request.greeting.capabilities.keys().isdisjoint(QUESTIONS.values())
