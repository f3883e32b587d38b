"""Finding the running calls whose servers have been silent for too long."""

from collections.abc import Iterable

import trio

from wardn.core.commands import Entry, Stage


class Silence:
    """Looked at on each tick, so that no call needs a timer of its own."""

    def __init__(self) -> None:
        self._since: dict[Entry, float] = {}

    def overdue(self, active: Iterable[Entry], limit_s: float) -> list[Entry]:
        now, earlier = trio.current_time(), self._since
        running = [entry for entry in active if entry.stage is Stage.RUNNING]
        self._since = {entry: now if entry.handle.progressed else earlier.get(entry, now) for entry in running}
        for entry in running:
            entry.handle.progressed = False
        return [entry for entry, since in self._since.items() if now - since >= limit_s]
