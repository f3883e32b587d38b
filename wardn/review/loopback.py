"""A listening socket on loopback. It imports no HTTP, so that a run can listen from its first moment."""

import socket
from collections.abc import Awaitable, Callable

import trio

from wardn.base import log

HOST = "127.0.0.1"
MAX_CONNECTIONS = 128


def listen(port: int = 0) -> trio.SocketListener:
    return trio.SocketListener(trio.socket.from_stdlib_socket(socket.create_server((HOST, port))))


def port_of(listener: trio.SocketListener) -> int:
    return int(listener.socket.getsockname()[1])


async def serve(listener: trio.SocketListener, handler: Callable[[trio.SocketStream], Awaitable[None]]) -> None:
    """Run `handler` for each connection. Whatever goes wrong with one ends only that one."""
    connections = 0

    async def contained(stream: trio.SocketStream) -> None:
        nonlocal connections
        connections += 1
        try:
            if connections <= MAX_CONNECTIONS:
                await handler(stream)
        except* (trio.BrokenResourceError, trio.ClosedResourceError):
            pass
        except* Exception as errors:
            log.warning(f"a reviewer's connection failed: {errors.exceptions[0]!r}")
        finally:
            connections -= 1

    await trio.serve_listeners(contained, [listener])
