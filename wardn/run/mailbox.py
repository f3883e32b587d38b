"""The way into an actor: a bounded memory channel that keeps order."""

import contextlib
import itertools
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any, Generic, Protocol, TypeVar

import trio

from wardn.base.errors import WardnError

BATCH = 64  # events that the reader takes in one turn
BATCHES = 16

T = TypeVar("T")


class Question(Protocol):
    ref: int  # set by `Mailbox.ask`


class Mailbox(Generic[T]):
    """Events travel in batches. The newest batch grows until the reader takes it, so a lone event waits for nothing.

    `post` never blocks, since actors post to each other in a circle. When the channel is full, batches queue in front
    of it in order, and `room` blocks. Whoever brings work from outside awaits `room` before reading more, so only the
    consequences of work that is already under way can queue there.
    """

    def __init__(self, first_ref: int = 1) -> None:
        self.closed = False
        self._send, self._receive = trio.open_memory_channel[list[T]](BATCHES)
        self._filling: list[T] | None = None
        self._queued: deque[list[T]] = deque()
        self._waiting_for_room = trio.lowlevel.ParkingLot()
        self._refs = itertools.count(first_ref)
        self._asked: dict[int, tuple[trio.MemorySendChannel[Any], trio.CancelScope]] = {}

    def post(self, event: T) -> None:
        batch = self._filling
        if batch is not None and len(batch) < BATCH:
            batch.append(event)
        elif not self.closed:
            self._filling = [event]
            self._queued.append(self._filling)
            self._move_up()

    async def room(self) -> None:
        """Return at once, without a checkpoint, unless the channel is full."""
        while self._queued:
            await self._waiting_for_room.park()

    async def receive(self) -> list[T]:
        batch = await self._receive.receive()
        if batch is self._filling:
            self._filling = None
        if self._queued:
            self._move_up()
        return batch

    async def ask(self, question: Question, via: Callable[[Any], None] | None = None) -> Any:
        """Post a question, here or `via` another way, and wait for its answer. One that is an exception is raised."""
        if self.closed:
            raise WardnError("the run has ended")
        send, receive = trio.open_memory_channel[Any](1)
        question.ref = ref = next(self._refs)
        self._asked[ref] = send, (scope := trio.CancelScope())
        (via or self.post)(question)  # type: ignore[arg-type]
        try:
            answer = await receive.receive()
        finally:
            self._asked.pop(ref, None)
            scope.cancel()
        if isinstance(answer, Exception):
            raise answer
        return answer

    def answer(self, ref: int, value: Any = None) -> None:
        if asked := self._asked.pop(ref, None):
            asked[0].send_nowait(value)

    async def answer_with(self, ref: int, work: Callable[..., Awaitable[Any]], *arguments: Any) -> None:
        """Answer with what the work returns, or with its WardnError. It is cancelled if the asker gives up."""
        if asked := self._asked.get(ref):
            with asked[1]:
                try:
                    self.answer(ref, await work(*arguments))
                except WardnError as error:
                    self.answer(ref, error)

    def close(self) -> list[T]:
        """Take no more events, and fail the open questions. Returns the events that nobody has read."""
        self.closed, self._filling, unread = True, None, []
        with contextlib.suppress(trio.WouldBlock):
            while True:
                unread += self._receive.receive_nowait()
        while self._queued:
            unread += self._queued.popleft()
        self._waiting_for_room.unpark_all()
        for ref in list(self._asked):
            self.answer(ref, WardnError("the run has ended"))
        return unread

    def _move_up(self) -> None:
        try:
            while self._queued:
                self._send.send_nowait(self._queued[0])
                self._queued.popleft()
        except trio.WouldBlock:
            return
        if self._waiting_for_room:
            self._waiting_for_room.unpark_all()
