"""The response to one request: plain JSON if the reply comes alone and soon, else an event stream."""

import math

import trio

from wardn.serve import limits
from wardn.serve.exchange import Exchange

_EVENT_STREAM = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache, no-transform"),
    (b"x-accel-buffering", b"no"),
]


class Stream:
    """Collects messages until `reply` ends it. Senders never wait: the request's own task writes, in `deliver`."""

    __slots__ = ("_exchange", "_queue", "accepts_events", "backlog", "code", "ended", "last")

    def __init__(self, exchange: Exchange) -> None:
        accept = exchange.header(b"accept") or "*/*"
        self.accepts_events = "text/event-stream" in accept or "*/*" in accept
        self.backlog = 0
        self.ended = False
        self.last: bytes | None = None
        self.code = 0
        self._exchange = exchange
        self._queue: list[bytes] = []

    def send(self, text: bytes, event: bytes = b"message") -> None:
        if self.ended or not self.accepts_events:
            return
        if self.backlog > limits.UNREAD_BYTES:
            self.ended = True
            self._exchange.connection.abort()
            return
        self._queue.append(frame := _frame(event, text))
        self.backlog += len(frame)
        self._exchange.connection.wake()

    def reply(self, text: bytes | None, code: int = 0) -> None:
        if not self.ended:
            self.ended, self.last, self.code = True, text, code
            self._exchange.connection.wake()

    async def fits_json(self) -> bool:
        """Wait briefly for the reply. True if it came with no message before it, so `last` is the whole response."""
        await self._wait(limits.JSON_WITHIN_S if self.accepts_events else math.inf)
        return self.ended and not self._queue and (self.last is not None or not self.accepts_events)

    async def deliver(self) -> None:
        """Write events until the reply is out. Raises Gone."""
        await self._exchange.begin(200, _EVENT_STREAM)
        while not self.ended:
            data, self._queue = b"".join(self._queue), []
            await self._exchange.write(data or b":\n\n")
            self.backlog -= len(data)
            await self._wait(limits.KEEPALIVE_S)
        if self.last is not None:
            self._queue.append(_frame(b"message", self.last))
        await self._exchange.write(b"".join(self._queue), more=False)

    async def _wait(self, seconds: float) -> None:
        until = trio.current_time() + seconds
        while not (self._queue or self.ended) and trio.current_time() < until:
            await self._exchange.wait(until)


def _frame(event: bytes, text: bytes) -> bytes:
    # A bare CR is only white space to JSON, but ends a line of an event stream.
    return b"event: %b\ndata: %b\n\n" % (event, text.replace(b"\r", b" ").replace(b"\n", b" "))
