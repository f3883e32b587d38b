"""The listening sockets, their TLS settings, and the limit on connections."""

import contextlib
import socket
import ssl
from pathlib import Path

import trio

from wardn.base import log, posix
from wardn.base.errors import WardnError
from wardn.serve import limits
from wardn.serve.connection import Answer, Connection

_FULL = b"HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\ncontent-length: 0\r\nconnection: close\r\n\r\n"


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

    def _make_room(self) -> bool:
        """Close a connection that has had its time to show a token, so that strangers cannot keep agents out."""
        oldest = next(iter(self.without_token), None)
        if oldest is None or trio.current_time() < oldest.opened_at + limits.SHOW_TOKEN_S:
            return False
        del self.without_token[oldest]
        oldest.abort()
        return True

    async def run(self, answer: Answer) -> None:
        """Serve until cancelled."""

        async def handle(stream: trio.SocketStream) -> None:
            if len(self.connections) >= self._capacity and not self._make_room():
                with contextlib.suppress(trio.BrokenResourceError):
                    await stream.send_all(b"" if self._tls else _FULL)
                return
            try:
                connection = Connection(stream, self._tls)
            except OSError:  # it was reset before we took it
                return
            self.connections.add(connection)
            self.without_token[connection] = None
            try:
                if hasattr(socket, "TCP_USER_TIMEOUT"):  # notices a machine that vanished without closing
                    stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(limits.STALL_S * 1000))
                with connection.scope:
                    await connection.run(answer)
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
