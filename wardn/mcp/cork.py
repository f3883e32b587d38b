"""One write for a whole batch of messages, and no delay for a message that comes alone."""

from collections.abc import Callable


class Cork:
    def __init__(self) -> None:
        self.held = False  # whoever sets this makes sure that `release` follows before anything else runs
        self._waiting: dict[Callable[[], None], None] = {}

    def soon(self, flush: Callable[[], None]) -> None:
        """Call `flush` once at the end of the batch, or now if there is no batch."""
        if self.held:
            self._waiting[flush] = None
        else:
            flush()

    def release(self) -> None:
        self.held = False
        if self._waiting:
            waiting, self._waiting = self._waiting, {}
            for flush in waiting:
                flush()
