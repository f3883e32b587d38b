"""The governor's inbox: a bounded channel of batches, which can be emptied without waiting."""

from collections.abc import Iterator, Sequence
from typing import Generic, TypeVar

import trio

BATCHES = 256

T = TypeVar("T")


class Inbox(Generic[T]):
    def __init__(self) -> None:
        self.empty = True
        self._send, self._receive = trio.open_memory_channel[Sequence[T]](BATCHES)

    def offer(self, batch: Sequence[T]) -> bool:
        """Put a batch in, if there is room."""
        if self.empty:
            self.empty = False
            self._send.send_nowait(())  # only this is handed to `wait`, so that `take` finds every event
        try:
            self._send.send_nowait(batch)
        except trio.WouldBlock:
            return False
        return True

    async def put(self, batch: Sequence[T]) -> None:
        if not self.offer(batch):
            await self._send.send(batch)

    async def wait(self) -> None:
        if self.empty:
            await self._receive.receive()
        else:
            await trio.lowlevel.checkpoint()

    def take(self) -> Iterator[T]:
        """The events that wait, and those that come meanwhile; not without end."""
        for _ in range(2 * BATCHES):
            try:
                yield from self._receive.receive_nowait()
            except trio.WouldBlock:
                self.empty = True
                return
