"""Who may run now. Calls on a server start in the order in which they joined, and a fenced one runs alone."""

from collections import OrderedDict
from typing import Generic, TypeVar

T = TypeVar("T")


class Lane(Generic[T]):
    def __init__(self) -> None:
        self._running = 0
        self._fenced = False
        self._queue: OrderedDict[T, bool] = OrderedDict()

    def join(self, item: T, fence: bool) -> bool:
        """True if the item may start at once; otherwise a later `leave` returns it."""
        if self._queue or self._fenced or (fence and self._running):
            self._queue[item] = fence
            return False
        self._running += 1
        self._fenced = fence
        return True

    def is_queued(self, item: T) -> bool:
        return item in self._queue

    def leave(self, item: T) -> list[T]:
        """Take out a running or queued item. Returns those that may start now."""
        if not self._queue or self._queue.pop(item, None) is None:
            self._running -= 1
            self._fenced = False
        ready = []
        while self._queue and not self._fenced:
            first, fence = next(iter(self._queue.items()))
            if fence and self._running:
                break
            del self._queue[first]
            self._running += 1
            self._fenced = fence
            ready.append(first)
        return ready
