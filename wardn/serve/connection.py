"""One client's connection: the requests that arrive on it, and the bytes that go back."""

import contextlib
import math
import socket
import ssl
from collections.abc import Awaitable, Callable

import trio

from wardn.base.http.messages import Message, RequestReader
from wardn.serve import limits

_PIECE = 256 << 10  # of a response, with `STALL_S` for each; and of a body, read before its handler asks
_PIPELINED = 8  # requests read ahead
_RESET_POLL_S = 0.02

Answer = Callable[["Connection", Message | None], Awaitable[bool]]


class Gone(Exception):
    """The client has left."""


class Connection(trio.abc.Stream):
    """One task reads and parses, so a client that leaves is noticed at once. Another answers the requests in order.

    The request being answered is the first of `reader.messages`. The reading task pauses while too much waits there.
    It ends with the input, and at a request for a websocket, for which this object is then the stream.
    A third task keeps the time limits, since a cancel scope for each would be a fifth of a request's cost.
    """

    def __init__(self, plain: trio.SocketStream, tls: ssl.SSLContext | None) -> None:
        self.reader = RequestReader(limits.HEAD_BYTES)
        self.client: str = plain.socket.getpeername()[0]
        self.scope = trio.CancelScope()
        self.opened_at = trio.current_time()
        self.input_ended = False
        self._plain = plain
        self._stream = trio.SSLStream(plain, tls, server_side=True, https_compatible=True) if tls else plain
        self._gone_at = 0.0  # once the input has ended
        self._alarm = trio.CancelScope()  # only ever set earlier, so it often goes off for nothing
        self._stalled_at = math.inf  # during a write
        self._news, self._room = trio.lowlevel.ParkingLot(), trio.lowlevel.ParkingLot()

    async def run(self, answer: Answer) -> None:
        """`answer` gets each request, or None for unreadable bytes, and says whether another may follow."""
        if isinstance(self._stream, trio.SSLStream):
            self.scope.relative_deadline = limits.HANDSHAKE_S
            await self._stream.do_handshake()
            self.scope.deadline = math.inf
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._read)
            nursery.start_soon(self._keep_time)
            await self._answer_all(answer)
            nursery.cancel_scope.cancel()
        with trio.move_on_after(limits.LINGER_S):
            # Closing on a client that is still sending resets the connection, and it would never read why.
            if self.reader.fault or not all(request.complete for request in self.reader.messages):
                if self._stream is self._plain:
                    await self._plain.send_eof()
                while await self._stream.receive_some():
                    pass
            await self.aclose()

    async def wait(self, until: float = math.inf) -> None:
        """Return when input has arrived, `wake` is called or the time has come, and perhaps sooner. Raises Gone."""
        if not self.input_ended:
            self.resume_reading()
        elif trio.current_time() >= self._gone_at or self._plain.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            self._gone_at = 0.0
            raise Gone
        else:
            until = min(until, trio.current_time() + _RESET_POLL_S)
        self._set_alarm(until)
        await self._news.park()

    def wake(self) -> None:
        self._news.unpark_all()

    def resume_reading(self) -> None:
        if self._room:
            self._room.unpark_all()

    def abort(self) -> None:
        """End it now, even in the middle of a write."""
        self._plain.socket.close()
        self.scope.cancel()

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        whole = memoryview(data)
        try:
            for start in range(0, len(whole), _PIECE):
                self._stalled_at = trio.current_time() + limits.STALL_S
                self._set_alarm(self._stalled_at)
                await self._stream.send_all(whole[start : start + _PIECE])
        finally:
            self._stalled_at = math.inf

    async def receive_some(self, max_bytes: int | None = None) -> bytes | bytearray:
        seen, self.reader.websocket = self.reader.websocket, b""
        return seen or await self._stream.receive_some(max_bytes)

    async def wait_send_all_might_not_block(self) -> None:
        await self._stream.wait_send_all_might_not_block()

    async def aclose(self) -> None:
        await self._stream.aclose()

    async def _answer_all(self, answer: Answer) -> None:
        reader = self.reader
        while True:
            until = trio.current_time() + limits.IDLE_CONNECTION_S
            while not (reader.messages or reader.fault or self.input_ended) and trio.current_time() < until:
                await self.wait(until)
            if not (reader.messages or reader.fault):
                return
            if not await answer(self, reader.messages[0] if reader.messages else None):
                return
            reader.messages.popleft()

    def _set_alarm(self, time: float) -> None:
        if time < self._alarm.deadline:
            self._alarm.deadline = time

    async def _keep_time(self) -> None:
        while trio.current_time() < self._stalled_at:
            with self._alarm:
                await trio.sleep_forever()
            self._alarm = trio.CancelScope(deadline=self._stalled_at)
            self.wake()
        self.abort()

    async def _read(self) -> None:
        reader, requests, heard_at = self.reader, self.reader.messages, 0.0
        with contextlib.suppress(trio.BrokenResourceError):
            while data := await self._stream.receive_some():
                heard_at = trio.current_time()
                reader.feed(bytes(data))
                self.wake()
                if reader.websocket:
                    return
                while len(requests) > _PIPELINED or (requests and len(requests[-1].body) > _PIECE):
                    await self._room.park()
            # A client that shuts its sending side with its request, as netcat does, may still wait for the response.
            if self._stream is self._plain and trio.current_time() < heard_at + limits.HALF_CLOSE_WITHIN_S:
                self._gone_at = heard_at + limits.HALF_CLOSED_S
        self.input_ended = True
        self.wake()
