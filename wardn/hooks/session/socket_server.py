"""The socket of a session's process, and the hooks that are connected to it."""

import contextlib
import os
import socket
from collections.abc import Awaitable, Callable
from pathlib import Path

import trio

from wardn.base.jsontext import loads
from wardn.hooks.events import MAX_EVENT_BYTES, Reply
from wardn.hooks.session.door import converse
from wardn.hooks.visits import Visit, read_visit

_LOOK_S = 1.0


class Lodge:
    def __init__(self, listener: socket.socket, path: str) -> None:
        self.leave = trio.Event()
        self._listener = trio.SocketListener(trio.socket.from_stdlib_socket(listener))
        self._path, self._identity = Path(path), os.stat(path)
        self._guests = 0
        self._turning_away = False
        self._last_guest = trio.current_time()

    async def serve(self, work: Callable[[Visit], Awaitable[Reply]], nursery: trio.Nursery) -> None:
        with contextlib.suppress(trio.ClosedResourceError):
            while True:
                stream = await self._listener.accept()
                self._guests += 1
                nursery.start_soon(self._receive, stream, work)

    async def until_idle(self, patience_s: Callable[[], float]) -> None:
        while not self.leave.is_set() and self._reachable():
            idle_s = patience_s()
            if not self._guests and trio.current_time() - self._last_guest >= idle_s:
                return
            with trio.move_on_after(min(_LOOK_S, idle_s)):
                await self.leave.wait()

    def close(self, *, turn_away: bool) -> None:
        """Hooks that still queue get no byte, and start the next governor; with `turn_away`, all not yet heard."""
        self._turning_away = turn_away
        if self._reachable():
            self._path.unlink()
        self._listener.socket.close()

    def _reachable(self) -> bool:
        return self._path.exists() and os.path.samestat(self._path.stat(), self._identity)

    async def _receive(self, stream: trio.SocketStream, work: Callable[[Visit], Awaitable[Reply]]) -> None:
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
                if not self._turning_away:
                    await converse(lambda: work(read_visit(loads(line))), send, gone)
        finally:
            self._guests -= 1
            self._last_guest = trio.current_time()
