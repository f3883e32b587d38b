"""The serving side of the protocol, over any transport: what is on show, and one conversation per reviewer."""

import time
from abc import ABC, abstractmethod
from collections import deque
from typing import Any

import trio

from wardn.base.errors import WardnError
from wardn.review import protocol
from wardn.review.protocol import About, Entry, Item, Receive, Reply, Request, Send, Update, encode

FEED_LENGTH = 100
BACKLOG = 2000  # updates that a reviewer may fall behind before a new snapshot replaces them
REQUESTS_AT_ONCE = 16
POLL_S = 0.25


class _Outbox:
    def __init__(self) -> None:
        self.texts: deque[str] = deque()
        self.needs_snapshot = True
        self.stirred = trio.Event()

    def put(self, text: str) -> None:
        if len(self.texts) >= BACKLOG:
            self.texts.clear()
            self.needs_snapshot = True
        if not self.needs_snapshot:
            self.texts.append(text)
        self.stirred.set()


class Board(ABC):
    """Changing the board never waits for a reviewer."""

    def __init__(self, key: str, about: About) -> None:
        self.key = key
        self.about = about
        self.items: dict[str, Item] = {}
        self.feed: deque[Entry] = deque(maxlen=FEED_LENGTH)
        self.outboxes: set[_Outbox] = set()

    @abstractmethod
    async def status(self) -> dict[str, Any]:
        """Asked several times a second while a reviewer is connected. It may also bring the items up to date."""

    @abstractmethod
    async def handle(self, request: Request) -> Reply:
        """Carry out a request, or raise WardnError."""

    def put(self, item: Item) -> None:
        self.items[item.id] = item
        self._publish(protocol.Changed(item, run=self.key))

    def remove(self, item_id: str) -> None:
        if self.items.pop(item_id, None):
            self._publish(protocol.Removed(item_id, run=self.key))

    def tell(self, entry: Entry) -> None:
        self.feed.append(entry)
        self._publish(protocol.Fed(entry, run=self.key))

    async def converse(self, send: Send, receive: Receive, reviewer: str | None = None) -> None:
        """Serve one reviewer until `receive` gives None. An authenticated `reviewer` overrides each request's `by`."""
        turn = trio.StrictFIFOLock()
        room = trio.Semaphore(REQUESTS_AT_ONCE)

        async def send_in_turn(text: str) -> None:
            async with turn:
                await send(text)

        async def answer(text: str) -> None:
            await send_in_turn(encode(await self._answer(text, reviewer)))
            room.release()

        async with trio.open_nursery() as nursery:
            await nursery.start(self._push, send_in_turn, reviewer or "")
            while (text := await receive()) is not None:
                await room.acquire()
                nursery.start_soon(answer, text)
            nursery.cancel_scope.cancel()

    def _publish(self, update: Update) -> None:
        if self.outboxes:
            text = encode(update)
            for outbox in self.outboxes:
                outbox.put(text)

    async def _answer(self, text: str, reviewer: str | None) -> Reply:
        request = protocol.parse_request(text)
        if isinstance(request, Reply):
            reply = request
        else:
            request.by = reviewer or request.by.strip()
            try:
                if request.run not in ("", self.key):
                    raise WardnError(f"run {request.run} has ended")
                if not request.by and not isinstance(request, protocol.Show):
                    raise WardnError("a decision needs the name of who made it, in `by`")
                reply = await self.handle(request)
            except WardnError as error:
                reply = Reply(ok=False, message=str(error))
            reply.ref, reply.by = request.ref, request.by
        reply.run = self.key
        return reply

    async def _push(self, send: Send, reviewer: str, task_status: trio.TaskStatus[None]) -> None:
        outbox = _Outbox()
        self.outboxes.add(outbox)
        try:
            shown = await self._send_snapshot(send, outbox, reviewer)
            task_status.started()
            while True:
                with trio.move_on_after(POLL_S) as poll:
                    await outbox.stirred.wait()
                outbox.stirred = trio.Event()
                while outbox.texts:
                    await send(outbox.texts.popleft())
                if outbox.needs_snapshot:
                    shown = await self._send_snapshot(send, outbox, reviewer)
                elif (poll.cancelled_caught or trio.current_time() > shown[0] + POLL_S) and not outbox.texts:
                    before, shown = shown, self._stamped(await self.status())
                    if shown[1] != before[1]:
                        await send(shown[1])
        finally:
            self.outboxes.remove(outbox)

    async def _send_snapshot(self, send: Send, outbox: _Outbox, reviewer: str) -> tuple[float, str]:
        status = await self.status()
        shown = self._stamped(status)
        outbox.needs_snapshot = False
        snapshot = protocol.Snapshot(
            run=self.key,
            now=time.time(),
            about=self.about,
            status=status,
            items=list(self.items.values()),
            feed=list(self.feed),
            reviewer=reviewer,
        )
        await send(encode(snapshot))
        return shown

    def _stamped(self, status: dict[str, Any]) -> tuple[float, str]:
        return trio.current_time(), encode(protocol.Status(status, run=self.key))
