"""The threads that do what would hold up the event loop."""

from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, TypeVar

import trio

HUGE_BYTES = 1 << 20

T = TypeVar("T")


class Workers:
    """Few texts are screened at once, since each thread takes turns with the event loop at Python's one lock."""

    def __init__(self) -> None:
        self._disk = trio.CapacityLimiter(1)
        self._large = trio.CapacityLimiter(2)
        self._huge = trio.CapacityLimiter(2)  # apart, so that these delay no ordinary file

    async def disk(self, work: Callable[..., T], *arguments: Any) -> T:
        """For the ledger's files: one piece of work at a time, so it may have to wait for a sync."""
        return await trio.to_thread.run_sync(work, *arguments, limiter=self._disk)

    async def aside(self, work: Callable[..., T], *arguments: Any) -> T:
        """For work on other files, which must neither delay a sync nor wait for one."""
        return await trio.to_thread.run_sync(work, *arguments)

    async def screen(self, size: int, work: Callable[..., T], *arguments: Any) -> T:
        limiter = self._huge if size > HUGE_BYTES else self._large
        return await trio.to_thread.run_sync(work, *arguments, limiter=limiter, abandon_on_cancel=True)

    def begin(self, work: Callable[[], T]) -> Callable[[], T]:
        """From a worker, start `work` on a second thread. The returned function waits for it, and is optional."""
        outcomes: SimpleQueue[Any] = SimpleQueue()
        trio.lowlevel.start_thread_soon(work, outcomes.put)
        return lambda: outcomes.get().unwrap()
