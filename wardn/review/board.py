"""The serving side of the protocol, over any transport: what reviewers see, and one connection to each."""

import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

import trio

from wardn.base.errors import WardnError
from wardn.review import protocol
from wardn.review.protocol import About, Entry, Item, QueueRequest, Receive, Reply, Send, Update, encode

BACKLOG = 2000  # updates that a reviewer may fall behind before a new snapshot replaces them
REQUESTS_AT_ONCE = 16
POLL_S = 0.25


class Board(ABC):
    """The items and feed that reviewers see, and their connections.

    Each reviewer has an outbox, so changing the board never waits for one. An outbox that falls too far behind is
    replaced by a new snapshot.
    """

    def __init__(self, key: str, about: About) -> None:
        self.key = key
        self.about = about
        self.items: dict[str, Item] = {}
        self.feed: deque[Entry] = deque(maxlen=protocol.FEED_LENGTH)
        self.last_decision = 0  # the newest of the store's decisions that is in the feed
        self.refreshing = trio.Lock()  # so that an older reading of the store never replaces a newer one
        self.revert: Callable[[protocol.Revert], Awaitable[Reply]] = _cannot_revert
        self.outboxes: set[_Outbox] = set()

    @abstractmethod
    async def status(self) -> dict[str, Any]:
        """Asked several times a second while a reviewer is connected. It may also bring the items up to date."""

    @abstractmethod
    async def handle(self, request: QueueRequest) -> Reply:
        """Carry out a request, or raise WardnError."""

    def put(self, item: Item) -> None:
        self.items[item.id] = item
        self._publish(protocol.Changed(item, run=self.key))

    def remove(self, item_id: str) -> None:
        if self.items.pop(item_id, None):
            self._publish(protocol.Removed(item_id, run=self.key))

    def add_to_feed(self, entry: Entry) -> None:
        self.feed.append(entry)
        self._publish(protocol.Fed(entry, run=self.key))

    async def converse(
        self, send: Send, receive: Receive, reviewer: str | None = None, groups: tuple[str, ...] = ()
    ) -> None:
        """Serve one reviewer until `receive` gives None. An authenticated `reviewer` overrides each request's `by`."""
        outbox = _Outbox(self, send, reviewer or "")
        room = trio.Semaphore(REQUESTS_AT_ONCE)

        async def answer(text: str) -> None:
            await outbox.flush(await self._answer(text, reviewer, groups))
            room.release()

        self.outboxes.add(outbox)
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(outbox.run)
                while (text := await receive()) is not None:
                    await room.acquire()
                    nursery.start_soon(answer, text)
                nursery.cancel_scope.cancel()
        finally:
            self.outboxes.remove(outbox)

    def _publish(self, update: Update) -> None:
        if self.outboxes:
            text = encode(update)
            for outbox in self.outboxes:
                outbox.put(text)

    async def _answer(self, text: str, reviewer: str | None, groups: tuple[str, ...]) -> Reply:
        request = protocol.parse_request(text)
        if isinstance(request, Reply):
            reply = request
        else:
            request.by, request.proved = reviewer or request.by.strip(), bool(reviewer)
            request.groups = groups
            try:
                if request.run not in ("", self.key):
                    raise WardnError(f"run {request.run} has ended")
                if not request.by and not isinstance(request, protocol.Show):
                    raise WardnError("a decision needs the name of who made it, in `by`")
                reply = await (self.revert(request) if isinstance(request, protocol.Revert) else self.handle(request))
            except WardnError as error:
                reply = Reply(ok=False, message=str(error))
            reply.ref, reply.by = request.ref, request.by
        reply.run = self.key
        return reply


async def _cannot_revert(_: protocol.Revert) -> Reply:
    raise WardnError("this is a live run, and only a `wardn serve` is reverted while it runs; let it end first")


class _Outbox:
    """What one reviewer has yet to be sent."""

    def __init__(self, board: Board, send: Send, reviewer: str) -> None:
        self._board = board
        self._send = send
        self._reviewer = reviewer
        self._texts: deque[str] = deque()
        self._needs_snapshot = True
        self._changed = trio.Event()
        self._turn = trio.StrictFIFOLock()
        self._status = ""
        self._status_due = 0.0

    def put(self, text: str) -> None:
        if len(self._texts) >= BACKLOG:
            self._texts.clear()
            self._needs_snapshot = True
        if not self._needs_snapshot:
            self._texts.append(text)
        self._changed.set()

    async def run(self) -> None:
        while True:
            self._changed = trio.Event()
            await self.flush()
            with trio.move_on_at(self._status_due):
                await self._changed.wait()

    async def flush(self, reply: Reply | None = None) -> None:
        """A reply goes last, so that it follows the changes that its request made."""
        async with self._turn:
            for _ in range(len(self._texts)):  # not those that come meanwhile, or a busy run would delay the reply
                if self._texts:
                    await self._send(self._texts.popleft())
            if self._needs_snapshot or trio.current_time() >= self._status_due:
                await self._send_state()
            if reply:
                await self._send(encode(reply))

    async def _send_state(self) -> None:
        board = self._board
        status = await board.status()
        before, self._status = self._status, encode(protocol.Status(status, run=board.key))
        self._status_due = trio.current_time() + POLL_S
        if self._needs_snapshot:
            self._needs_snapshot = False
            snapshot = protocol.Snapshot(
                run=board.key,
                now=time.time(),
                about=board.about,
                status=status,
                items=list(board.items.values()),
                feed=list(board.feed),
                reviewer=self._reviewer,
            )
            await self._send(encode(snapshot))
        elif self._status != before:
            await self._send(self._status)
