"""How callers, on any thread, reach the run on its own."""

import contextlib
import os
import threading
from collections import Counter
from collections.abc import Callable
from typing import Any

import trio

from wardn.base.errors import WardnError
from wardn.core import wording
from wardn.run.channels import Run
from wardn.run.ticket import Ticket


class RunThread:
    """Make it on the run's thread. Each caller waits for its own call, so callers cannot flood the run."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self._token = trio.lowlevel.current_trio_token()
        self._pid = os.getpid()
        self.open = True
        self._awaited: Counter[int] = Counter()  # by thread: the calls that its event loop is waiting for

    @property
    def forked(self) -> bool:
        return os.getpid() != self._pid

    def soon(self, function: Callable[..., object], *arguments: Any) -> None:
        with contextlib.suppress(trio.RunFinishedError):
            self._token.run_sync_soon(function, *arguments)

    def send(self, how: Callable[..., None], ticket: Ticket, *arguments: Any) -> None:
        """Call `Run.submit` or `Run.report` on the run's thread. The ticket gets its answer even if the run is over."""
        try:
            self._token.run_sync_soon(how, ticket, *arguments)
        except trio.RunFinishedError:
            ticket.refuse(wording.GONE)

    def check_open(self) -> None:
        if self.forked:
            raise WardnError("this Gate belongs to the process that opened it; a forked one must open its own")
        if not self.open:
            raise WardnError("this Gate is closed")

    def awaiting(self) -> Callable[[], None]:
        """Note that a call now depends on this thread's event loop. Call what this returns once it no longer does."""
        thread = threading.get_ident()
        self._awaited[thread] += 1
        return lambda: self._awaited.subtract([thread])

    def would_deadlock(self) -> bool:
        """Whether a call that blocks this thread might queue behind one that needs this thread's event loop."""
        if not self._awaited[threading.get_ident()]:
            return False
        return self.run.settings.serial or any(rule.capture for rule in self.run.rules.policy.rules)
