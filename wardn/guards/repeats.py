"""Noticing an agent that is stuck on one failing call."""

from collections import deque

WINDOW = 8
STUCK_AT = 3


class Repeats:
    """One agent's recent failures. The window counts arrivals, so a slow server does not move it."""

    def __init__(self) -> None:
        self.arrivals = 0
        self._failures: deque[tuple[int, bytes]] = deque(maxlen=2 * WINDOW)

    def failed(self, arrival: int, digest: bytes) -> bool:
        """Note that the agent's call number `arrival` failed. True if it is at least the third of its kind."""
        self._failures.append((arrival, digest))
        return sum(0 <= arrival - other < WINDOW and same == digest for other, same in self._failures) >= STUCK_AT
