"""Sockets and TLS, under hypercorn's HTTP.

We accept connections ourselves, because hypercorn's own loop sets no limit on their number, ends with the first
connection that raises, and waits for ever on a client that has stopped reading.
"""

import contextlib
import math
import socket
import ssl
from pathlib import Path
from typing import Any, cast

import trio
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.config import Config
from hypercorn.events import Event, RawData
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import WorkerContext

from wardn.base import log, posix
from wardn.base.errors import WardnError
from wardn.review.protocol import MAX_REQUEST_BYTES
from wardn.serve import limits

_PIECE = 256 << 10
_FULL = b"HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\ncontent-length: 0\r\nconnection: close\r\n\r\n"


class Connection:
    """One client's stream, as hypercorn sees it. Requests find it in `scope["state"]["connection"]`."""

    def __init__(self, plain: trio.SocketStream, tls: ssl.SSLContext | None) -> None:
        self.joining = False  # hold the next write back until the one after it, to send both in one packet
        self._held = b""
        self._plain = plain
        self._stream: Any = trio.SSLStream(plain, tls, server_side=True, https_compatible=True) if tls else plain
        self.scope = trio.CancelScope()
        self.opened_at = trio.current_time()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def keep_back(self, data: bytes) -> bool:
        """Whether `data` needs no write of its own."""
        if self.joining:
            self.joining, self._held = False, data
            return True
        return not (data or self._held)

    async def send_all(self, data: bytes) -> None:
        whole, self._held = memoryview(self._held + data), b""
        for start in range(0, len(whole), _PIECE):
            with trio.move_on_after(limits.STALL_S) as patience:
                await self._stream.send_all(whole[start : start + _PIECE])
            if patience.cancelled_caught:
                self.abort()
                raise trio.BrokenResourceError

    def abort(self) -> None:
        """End it now, even in the middle of a write."""
        self._plain.socket.close()
        self.scope.cancel()


class _IdleDeadline:
    """In place of hypercorn's idle timer, which starts a task and takes two locks for each request."""

    def __init__(self, scope: trio.CancelScope) -> None:
        self._scope = scope

    async def restart(self, *_: Any) -> None:
        self._scope.relative_deadline = limits.IDLE_CONNECTION_S

    async def stop(self) -> None:
        self._scope.deadline = math.inf


class _HttpConnection(TCPServer):
    async def run(self) -> None:
        with trio.CancelScope() as idle:
            self.idle_task = cast(Any, _IdleDeadline(idle))
            await super().run()

    async def protocol_send(self, event: Event) -> None:
        if not (isinstance(event, RawData) and cast(Connection, self.stream).keep_back(event.data)):
            await super().protocol_send(event)

    async def _read_data(self) -> None:
        await super()._read_data()
        cast(Connection, self.stream).scope.relative_deadline = 1  # the client has closed


def parse_address(listen: str) -> tuple[str, int]:
    host, _, port = listen.rpartition(":")
    if not (port.isdecimal() and len(port) <= 5 and int(port) <= 65535) or "/" in host:
        raise WardnError(f"--listen {listen}: write it as HOST:PORT, such as 127.0.0.1:8848")
    return host.strip("[]") or "127.0.0.1", int(port)


async def bind(host: str, port: int) -> list[trio.SocketListener]:
    try:
        return await trio.open_tcp_listeners(port, host=host)
    except (OSError, UnicodeError) as error:
        raise WardnError(f"cannot listen on {host}:{port}: {getattr(error, 'strerror', error)}") from None


def tls_context(cert: Path, key: Path) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.set_alpn_protocols(["http/1.1"])
    try:
        context.load_cert_chain(cert, key, password=b"")
    except ssl.SSLError:
        raise WardnError(f"{cert} and {key} are not a certificate and its unencrypted key, in PEM form") from None
    except OSError as error:
        raise WardnError(f"cannot read {key if cert.is_file() else cert}: {error.strerror}") from None
    return context


class Listener:
    """Accepts connections up to a limit, and runs each in a task whose failure ends that connection alone."""

    def __init__(self, sockets: list[trio.SocketListener], tls: ssl.SSLContext | None) -> None:
        self.connections: set[Connection] = set()
        self.without_token: dict[Connection, None] = {}  # the oldest first
        self._sockets, self._tls = sockets, tls
        # Some files are kept back, so that a crowd of clients cannot keep the ledger or a server from opening its own.
        self._capacity = min(limits.CONNECTIONS, posix.raise_file_limit(2 * limits.CONNECTIONS) * 3 // 4)
        self._context = WorkerContext(None)
        self._config = config = Config()
        config.include_server_header = False
        config.errorlog = None
        config.h11_max_incomplete_size = limits.HEAD_BYTES
        config.ssl_handshake_timeout = limits.HANDSHAKE_S
        config.keep_alive_max_requests = 1 << 62
        config.websocket_max_message_size = MAX_REQUEST_BYTES
        config.websocket_ping_interval = 20
        # A full queue would block the connection for good once a refused request has stopped reading from it.
        config.max_app_queue_size = cast(int, math.inf)

    def _make_room(self) -> bool:
        """Close a connection that has had its time to show a token, so that strangers cannot keep agents out."""
        oldest = next(iter(self.without_token), None)
        if oldest is None or trio.current_time() < oldest.opened_at + limits.SHOW_TOKEN_S:
            return False
        del self.without_token[oldest]
        oldest.abort()
        return True

    async def run(self, app: Any) -> None:
        """Serve an ASGI app until cancelled."""
        wrapped = ASGIWrapper(app)

        async def handle(stream: trio.SocketStream) -> None:
            if len(self.connections) >= self._capacity and not self._make_room():
                with contextlib.suppress(trio.BrokenResourceError):
                    await stream.send_all(b"" if self._tls else _FULL)
                return
            connection = Connection(stream, self._tls)
            self.connections.add(connection)
            self.without_token[connection] = None
            try:
                if hasattr(socket, "TCP_USER_TIMEOUT"):  # notices a machine that vanished without closing
                    stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(limits.STALL_S * 1000))
                with connection.scope:
                    state: Any = {"connection": connection}
                    await _HttpConnection(wrapped, self._config, self._context, state, cast(Any, connection)).run()
            except* (OSError, trio.BrokenResourceError, trio.ClosedResourceError):
                pass
            except* Exception as errors:
                log.warning(f"a connection ended on {errors.exceptions[0]!r}")
            finally:
                self.connections.discard(connection)
                self.without_token.pop(connection, None)

        async with trio.open_nursery() as nursery:
            nursery.start_soon(trio.serve_listeners, handle, self._sockets)
            try:
                await trio.sleep_forever()
            finally:
                for connection in self.connections:
                    connection.abort()
