"""Events that wait for the judge on their way to the governor, which then decides on recorded scores alone."""

from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

import trio

from wardn.core import wording
from wardn.judge.commands import check_command, needs_checking
from wardn.judge.model_clients import Access
from wardn.judge.results import ResultChecks
from wardn.run.governor import Drain
from wardn.run.tickets import Answered, Arrived, Cancelled, Reported, Ticket

_Event = Arrived | Answered | Reported


class _Parked:
    def __init__(self, event: _Event) -> None:
        self.events: list[Any] = [event]  # and its cancellation, if one comes
        self.ticket = event.ticket
        self.scope = trio.CancelScope()
        self.ready = False


class Checkpoint:
    """An agent's calls leave in the order in which they came. Results wait for nothing but their own check."""

    def __init__(self, access: Access, results: ResultChecks) -> None:
        self._access, self._results, self._governor = access, results, access.governor
        self._parked: dict[Ticket, _Parked] = {}
        self._lines: dict[str, deque[_Parked]] = {}
        self._drains: list[Drain] = []

    def intercept(self, event: Any) -> bool:
        match event:
            case Arrived(ticket):
                return self._arrived(event, ticket)
            case Answered() | Reported() if self._access.enabled:
                self._park(event, lambda: self._results.check(event))
                return True
            case Cancelled(ticket) if parked := self._parked.get(ticket):
                if isinstance(parked.events[0], Arrived):
                    ticket.call.veto = wording.WITHDRAWN
                parked.events.append(event)
                parked.scope.cancel()
                return True
            case Drain() if self._lines:  # these calls came before it
                self._drains.append(event)
                return True
        for ticket in self._parked:
            ticket.progressed = True  # the judge's time must not count as its server's silence
        return False

    def reclaim(self) -> list[Any]:
        """All that still waits, for a run that ends now."""
        events = [event for parked in self._parked.values() for event in parked.events] + self._drains
        self._parked, self._lines, self._drains = {}, {}, []
        return events

    def _arrived(self, event: Arrived, ticket: Ticket) -> bool:
        call = ticket.call
        if self._access.enabled and needs_checking(self._governor.book, call):
            parked = self._park(event, lambda: check_command(self._access, call))
        elif call.agent in self._lines:
            parked = self._parked[ticket] = _Parked(event)
            parked.ready = True
        else:
            return False
        self._lines.setdefault(call.agent, deque()).append(parked)
        return True

    def _park(self, event: _Event, check: Callable[[], Awaitable[None]]) -> _Parked:
        async def wait() -> None:
            try:
                with parked.scope:
                    await check()
            finally:
                parked.ready = True
                if self._parked.get(parked.ticket) is parked:
                    self._move_on(parked)

        parked = self._parked[event.ticket] = _Parked(event)
        self._access.spawn(wait)
        return parked

    def _move_on(self, parked: _Parked) -> None:
        leaving = [parked]
        if isinstance(parked.events[0], Arrived):
            agent, leaving = parked.ticket.call.agent, []
            line = self._lines[agent]
            while line and line[0].ready:
                leaving.append(line.popleft())
            if not line:
                del self._lines[agent]
        events = [event for each in leaving for event in self._parked.pop(each.ticket).events]
        if not self._lines:
            events, self._drains = events + self._drains, []
        self._governor.resume(events)
