"""The socket of a session's process, and the hooks that are connected to it."""

import contextlib
import os
import socket
from collections.abc import Callable
from pathlib import Path

import trio

from wardn.base.jsontext import loads
from wardn.hooks.event import Door, read_event
from wardn.hooks.link import MAX_EVENT_BYTES
from wardn.hooks.session.exchange import converse

_LOOK_S = 1.0


class SocketServer:
    """Accepts hooks' connections, and answers the one event on each.

    It listens until `close`. An event is either acted on and answered, or its hook gets no byte and may send it again.
    """

    def __init__(self, listener: socket.socket, path: str) -> None:
        self.leave = trio.Event()
        self._listener = trio.SocketListener(trio.socket.from_stdlib_socket(listener))
        self._path, self._identity = Path(path), os.stat(path)
        self._connections = 0
        self._dropping = False
        self._last_closed = trio.current_time()

    async def serve(self, work: Door, nursery: trio.Nursery) -> None:
        with contextlib.suppress(trio.ClosedResourceError):
            while True:
                stream = await self._listener.accept()
                self._connections += 1
                nursery.start_soon(self._receive, stream, work)

    async def until_idle(self, patience_s: Callable[[], float]) -> None:
        while not self.leave.is_set() and self._reachable():
            idle_s = patience_s()
            if not self._connections and trio.current_time() - self._last_closed >= idle_s:
                return
            with trio.move_on_after(min(_LOOK_S, idle_s)):
                await self.leave.wait()

    def close(self, *, drop_unread: bool) -> None:
        """Stop listening. A hook that got no answer starts a new session process.

        With `drop_unread`, that includes hooks that are connected, but whose event has not been read yet.
        """
        self._dropping = drop_unread
        if self._reachable():
            self._path.unlink()
        self._listener.socket.close()

    def _reachable(self) -> bool:
        return self._path.exists() and os.path.samestat(self._path.stat(), self._identity)

    async def _receive(self, stream: trio.SocketStream, work: Door) -> None:
        line = bytearray()

        async def send(data: bytes) -> None:
            with contextlib.suppress(trio.BrokenResourceError):
                await stream.send_all(data)

        async def gone() -> None:
            with contextlib.suppress(trio.BrokenResourceError):
                await stream.receive_some(1)

        try:
            with contextlib.suppress(trio.BrokenResourceError), stream.socket:
                while not line.endswith(b"\n"):  # JSON's escapes make an event up to six times as long
                    if not (part := await stream.receive_some(1 << 20)) or len(line) > 7 * MAX_EVENT_BYTES:
                        return
                    line += part
                if not self._dropping:
                    await converse(lambda: work(read_event(loads(line))), send, gone)
        finally:
            self._connections -= 1
            self._last_closed = trio.current_time()
