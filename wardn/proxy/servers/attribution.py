"""Telling whose call a shared server's question or log message belongs to, when the server does not say.

Neither may reach the wrong agent. So clients take turns with any tool that has asked before, or has yet to finish once
without asking. A call gives up its turn while it waits for an answer, so that a slow person stalls nobody.
"""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

import trio

from wardn.mcp.wire.eras import QUESTIONS
from wardn.mcp.wire.messages import INTERNAL_ERROR, RpcError
from wardn.proxy.servers.upstream_request import UpstreamRequest

UNTRIED_WAIT_S = 1.0  # the longest wait for a turn, with a tool that may ask
ASKING_WAIT_S = 30.0  # and with one that does
SETTLE_S = 0.5  # questions that a call asks together come within this time
CANCELLED_S = 3.0  # a server may go on with a call for a while after it was cancelled
RECHECK_S = 0.02


class Attribution:
    """Decides when a request may go to one shared server, and whose a question from that server is.

    A request that is out, and whose tool may ask, is in `_suspects`. It is also in `_waiting` while a client has its
    question. One that was cancelled stays in `_cancelled` for a moment. `_asks` is what each tool has been seen to do.
    """

    def __init__(self, *, suspect_untried: bool) -> None:
        self._suspect_untried = suspect_untried  # whether a tool is suspected until it has been seen not to ask
        self._asks: dict[str, bool] = {}
        self._asks_together: set[str] = set()
        self._suspects: set[UpstreamRequest] = set()
        self._waiting: dict[UpstreamRequest, list[float]] = {}  # when each of its open questions was asked
        self._cancelled: dict[UpstreamRequest, float] = {}  # oldest first

    def admit(self, sent: UpstreamRequest) -> bool:
        if not self._may_ask(sent):
            return True
        waited = trio.current_time() - sent.since if sent.since else 0.0
        if waited < ASKING_WAIT_S and self._conflicts(sent, filter(self._may_ask, self._just_cancelled())):
            return False
        patience = ASKING_WAIT_S if self._asks.get(_kind(sent)) else UNTRIED_WAIT_S
        if waited < patience and self._conflicts(sent, filter(self._is_active, self._suspects)):
            return False
        self._suspects.add(sent)
        return True

    def ended(self, sent: UpstreamRequest, abandoned: bool) -> None:
        if abandoned:
            self._cancelled[sent] = trio.current_time()
            self._forget_old()
        if sent in self._suspects:
            self._suspects.remove(sent)
            if sent not in self._cancelled:
                self._asks.setdefault(_kind(sent), False)

    def is_clear(self, running: list[UpstreamRequest]) -> bool:
        """Whether all that the server may be working on is one client's."""
        return _one_client([*running, *self._just_cancelled()])

    async def askers(self, running: list[UpstreamRequest]) -> list[UpstreamRequest]:
        """The calls of the one client that a question can be for. Raises RpcError if that cannot be told."""
        cancelled = [sent for sent in self._just_cancelled() if self._may_ask(sent)]
        if any(map(self._may_ask, active := list(filter(self._is_active, running)))):
            running = active
        at_first, suspects = running, set(filter(self._may_ask, running))
        with trio.move_on_after(ASKING_WAIT_S):
            while not _one_client(running) and not cancelled and any(map(_can_answer, running)):
                await trio.sleep(RECHECK_S)
                running = [sent for sent in running if not sent.over]  # a call that has asked is waiting
                cancelled = [sent for sent in at_first if sent in self._cancelled]
        if len(running) == 1 and not cancelled:
            self._asks[_kind(running[0])] = True
            self._suspects.add(running[0])
        if not _one_client([*running, *cancelled]):
            self._asks |= {_kind(sent): True for sent in running if sent in suspects or not suspects}
            raise RpcError(INTERNAL_ERROR, "Several agents have calls open, and it is unclear whom to ask.")
        return running

    @asynccontextmanager
    async def waiting(self, sent: UpstreamRequest) -> AsyncIterator[None]:
        """Give up the call's turn while its question is open. Once that is answered, wait for a turn again."""
        times = self._waiting.setdefault(sent, [])
        if times:
            self._asks_together.add(_kind(sent))
        times.append(trio.current_time())
        try:
            yield
            with trio.move_on_after(ASKING_WAIT_S):
                while not self._is_active(sent) and self._conflicts(sent, filter(self._will_ask, self._suspects)):
                    await trio.sleep(RECHECK_S)
        finally:
            times.pop()
            if not times:
                del self._waiting[sent]

    def _may_ask(self, sent: UpstreamRequest) -> bool:
        return self._asks.get(_kind(sent), self._suspect_untried)

    def _will_ask(self, sent: UpstreamRequest) -> bool:
        return self._asks.get(_kind(sent), False) and self._is_active(sent)

    def _is_active(self, sent: UpstreamRequest) -> bool:
        times = self._waiting.get(sent)
        return not times or _kind(sent) in self._asks_together or trio.current_time() < times[0] + SETTLE_S

    def _conflicts(self, sent: UpstreamRequest, others: Iterable[UpstreamRequest]) -> bool:
        client, answers = sent.request.client, _can_answer(sent)
        return any(other.request.client is not client and (answers or _can_answer(other)) for other in others)

    def _just_cancelled(self) -> list[UpstreamRequest]:
        self._forget_old()
        return list(self._cancelled)

    def _forget_old(self) -> None:
        while self._cancelled and next(iter(self._cancelled.values())) + CANCELLED_S < trio.current_time():
            del self._cancelled[next(iter(self._cancelled))]


def _one_client(requests: list[UpstreamRequest]) -> bool:
    return all(sent.request.client is requests[0].request.client for sent in requests)


def _kind(sent: UpstreamRequest) -> str:
    return sent.tool.own_name if sent.tool else sent.method


def _can_answer(sent: UpstreamRequest) -> bool:
    return not sent.request.greeting.capabilities.keys().isdisjoint(QUESTIONS.values())
