"""Check the first request on a loopback connection, and upgrade it to a websocket."""

import contextlib
import hmac
import re
from collections.abc import AsyncIterator, Sequence
from http import HTTPStatus

import h11
import trio
from trio_websocket import ConnectionClosed, WebSocketConnection, wrap_server_stream

from wardn.review.board import Board
from wardn.review.protocol import MAX_REQUEST_BYTES, PATH

HANDSHAKE_S = 5

_LOOPBACK_HOST = re.compile(rb"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)


class Socket:
    """A websocket as the protocol's `Send` and `Receive`."""

    def __init__(self, connection: WebSocketConnection) -> None:
        self.connection = connection

    async def send(self, text: str) -> None:
        with contextlib.suppress(ConnectionClosed):
            await self.connection.send_message(text)

    async def receive(self) -> str | None:
        try:
            message = await self.connection.get_message()
        except ConnectionClosed:
            return None
        return message if isinstance(message, str) else message.decode(errors="replace")


@contextlib.asynccontextmanager
async def accept_socket(stream: trio.abc.Stream) -> AsyncIterator[Socket]:
    """The stream must begin with the request for the websocket."""
    async with trio.open_nursery() as nursery:
        with trio.fail_after(HANDSHAKE_S):
            request = await wrap_server_stream(nursery, stream, max_message_size=MAX_REQUEST_BYTES)
            connection = await request.accept()
        yield Socket(connection)
        nursery.cancel_scope.cancel()


class FirstRequest(trio.abc.Stream):
    """A connection whose first request has been read. As a stream it gives that request again, for the upgrade."""

    def __init__(self, stream: trio.SocketStream) -> None:
        self._stream = stream
        self._http = h11.Connection(h11.SERVER)
        self._seen = b""
        self.path = ""
        self.headers: dict[bytes, bytes] = {}

    async def is_local(self) -> bool:
        """Read the request. One that a foreign page could have caused is answered here, with a refusal."""
        request = await self._read()
        if request is None:
            return False
        self.path = request.target.decode().partition("?")[0]
        self.headers = dict(request.headers)
        host = self.headers.get(b"host", b"")
        if not _LOOPBACK_HOST.fullmatch(host):
            await self.respond(403, b"foreign host\n")
        elif self.headers.get(b"origin", b"http://" + host) != b"http://" + host:
            await self.respond(403, b"foreign origin\n")
        elif request.method != b"GET":
            await self.respond(405)
        else:
            return True
        return False

    async def respond(self, status: int, body: bytes = b"", headers: Sequence[tuple[str, str]] = ()) -> None:
        fixed = [("Content-Length", str(len(body))), ("Connection", "close")]
        head = h11.Response(status_code=status, reason=HTTPStatus(status).phrase, headers=[*fixed, *headers])
        with trio.move_on_after(HANDSHAKE_S):
            await self._stream.send_all(self._http.send(head) + body)

    @property
    def wants_socket(self) -> bool:
        return self.path == PATH and self.headers.get(b"upgrade", b"").lower() == b"websocket"

    async def _read(self) -> h11.Request | None:
        with trio.move_on_after(HANDSHAKE_S), contextlib.suppress(h11.RemoteProtocolError):
            while (event := self._http.next_event()) is h11.NEED_DATA:
                data = await self._stream.receive_some()
                self._seen += data
                self._http.receive_data(data)
            return event if isinstance(event, h11.Request) else None
        return None

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        seen, self._seen = self._seen, b""
        return seen or await self._stream.receive_some(max_bytes)

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        await self._stream.send_all(data)

    async def wait_send_all_might_not_block(self) -> None:
        await self._stream.wait_send_all_might_not_block()

    async def aclose(self) -> None:
        await self._stream.aclose()


async def serve_reviewer(board: Board, token: str, stream: trio.SocketStream) -> None:
    """One connection to a run's own socket."""
    first = FirstRequest(stream)
    if not await first.is_local():
        return
    if not hmac.compare_digest(first.headers.get(b"authorization", b""), f"Bearer {token}".encode()):
        await first.respond(401, b"this run's token is needed\n", [("WWW-Authenticate", "Bearer")])
    elif not first.wants_socket:
        await first.respond(404, f"the websocket is at {PATH}\n".encode())
    else:
        async with accept_socket(first) as socket:
            await board.converse(socket.send, socket.receive)
