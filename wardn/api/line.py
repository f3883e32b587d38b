"""The line between callers, on any thread, and the governor on its own. Nobody is left waiting on it once it ends."""

import contextlib
import os
import threading
from collections import Counter
from collections.abc import Callable
from typing import Any

import trio

from wardn.base.errors import WardnError
from wardn.run.governor import Governor
from wardn.run.tickets import Arrived, Event, Ticket


class Line:
    """Made on the governor's thread."""

    def __init__(self, governor: Governor) -> None:
        self.governor = governor
        self._token = trio.lowlevel.current_trio_token()
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._open = True
        self._tickets: set[Ticket] = set()
        self._awaited: Counter[int] = Counter()  # by thread: the calls that its event loop is seeing through

    @property
    def forked(self) -> bool:
        return os.getpid() != self._pid

    def soon(self, function: Callable[..., object], *arguments: Any) -> None:
        with contextlib.suppress(trio.RunFinishedError):
            self._token.run_sync_soon(function, *arguments)

    def post(self, event: Event) -> None:
        self.soon(self.governor.take_now, [event])

    def bring(self, ticket: Ticket) -> None:
        if self.forked:
            raise WardnError("this Gate belongs to the process that opened it; a forked one must open its own")
        with self._lock:
            if not self._open:
                raise WardnError("this Gate is closed")
            self._tickets.add(ticket)
            self.post(Arrived(ticket))

    def forget(self, ticket: Ticket) -> None:
        self._tickets.discard(ticket)

    def awaiting(self) -> Callable[[], None]:
        """Note that a call now depends on this thread's event loop. Call what this returns once it no longer does."""
        thread = threading.get_ident()
        self._awaited[thread] += 1
        return lambda: self._awaited.subtract([thread])

    def would_jam(self) -> bool:
        """Whether a call that blocks this thread might queue behind one that needs this thread's event loop."""
        if not self._awaited[threading.get_ident()]:
            return False
        return self.governor.settings.serial or any(rule.capture for rule in self.governor.policy.rules)

    def close(self) -> None:
        with self._lock:
            self._open = False

    def cut(self) -> None:
        """The governor has stopped, in good order or not."""
        self.close()
        for ticket in self._tickets.copy():
            ticket.refuse("wardn refused: the run has ended")
