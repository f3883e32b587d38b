"""Finding the running calls whose servers have been silent for too long."""

import math
from collections.abc import Iterable

import trio

from wardn.core.call_state import CallState, Stage
from wardn.core.events import Progressed


class CallTimeouts:
    """Looked at on each of the governor's ticks, so that no call needs a timer of its own."""

    def __init__(self) -> None:
        self._since: dict[int, float] = {}

    def progressed(self, event: Progressed) -> None:
        self._since[event.id] = math.inf if event.answered else trio.current_time()

    def overdue(self, active: Iterable[CallState], limit_s: float) -> list[int]:
        now, running = trio.current_time(), (entry.arrived.id for entry in active if entry.stage is Stage.RUNNING)
        self._since = {id: self._since.get(id, now) for id in running}
        return [id for id, since in self._since.items() if now - since >= limit_s]
