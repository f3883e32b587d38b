"""Keeping a shared legacy server's questions attributable.

Such a server does not say which call a question belongs to, and a question must never reach the wrong agent. So
clients take turns with any tool that has asked before, or has yet to finish once without asking.
"""

import trio

from wardn.actors.relay.errand import Errand
from wardn.mcp.eras import QUESTIONS

UNTRIED_WAIT_S = 1.0
ASKING_WAIT_S = 60.0


class Turns:
    def __init__(self, *, wary: bool) -> None:
        self._wary = wary  # whether a tool is suspected until it has been seen not to ask
        self._asks: dict[str, bool] = {}
        self._suspects: set[Errand] = set()

    def admit(self, errand: Errand) -> bool:
        asks = self._asks.get(_kind(errand))
        if asks is False or (asks is None and not self._wary):
            return True
        patience = ASKING_WAIT_S if asks else UNTRIED_WAIT_S
        if not errand.since or trio.current_time() < errand.since + patience:
            session, answers = errand.request.session, _answers(errand)
            if any(other.request.session is not session and (answers or _answers(other)) for other in self._suspects):
                return False
        self._suspects.add(errand)
        return True

    def asked(self, errand: Errand) -> None:
        self._asks[_kind(errand)] = True
        self._suspects.add(errand)

    def ended(self, errand: Errand) -> None:
        if errand in self._suspects:
            self._suspects.remove(errand)
            self._asks.setdefault(_kind(errand), False)


def _kind(errand: Errand) -> str:
    return errand.tool.own_name if errand.tool else errand.method


def _answers(errand: Errand) -> bool:
    return not errand.request.greeting.capabilities.keys().isdisjoint(QUESTIONS.values())
