"""One HTTP request and its response, over ASGI."""

import contextlib
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

import trio

from wardn.mcp.wire.messages import INVALID_REQUEST, RpcError, response
from wardn.serve.listener import Connection

Message = dict[str, Any]
Header = tuple[bytes, bytes]

JSON = b"application/json"
RETRY_SOON = (b"retry-after", b"1")


class Refusal(Exception):
    """Raise it in a handler, before responding, to answer with an HTTP error."""

    def __init__(self, status: int, why: str, *headers: Header, code: int = INVALID_REQUEST, id: Any = None) -> None:
        super().__init__(why)
        self.status, self.headers = status, headers
        self.body = response(id, RpcError(code, why).body, error=True)


class Gone(Exception):
    """The client has left."""


class Exchange:
    def __init__(
        self, scope: Message, receive: Callable[[], Awaitable[Message]], send: Callable[[Message], Awaitable[None]]
    ) -> None:
        self.scope, self.receive, self.send = scope, receive, send
        self.connection: Connection = scope["state"]["connection"]
        self.extra_headers: list[Header] = []  # for the response, whatever it turns out to be
        self.status = 0  # of the response, once that has begun
        self._unread = scope["type"] == "http"
        self._headers: dict[bytes, bytes] = {}
        for name, value in scope["headers"]:  # a repeated header is joined, so that it equals neither copy
            self._headers[name] = self._headers[name] + b", " + value if name in self._headers else value

    def header(self, name: bytes) -> str | None:
        """`name` is in lower case."""
        value = self._headers.get(name)
        return None if value is None else value.decode("latin-1")

    async def until_gone(self) -> None:
        """Returns when the client has left. Whatever is left of the body is dropped."""
        with contextlib.suppress(Gone):
            while True:
                await self._next_part()

    async def respond(self, status: int, body: bytes = b"", kind: bytes = JSON, headers: Iterable[Header] = ()) -> None:
        headers = [(b"content-length", b"%d" % len(body)), *headers]
        if body:
            headers.append((b"content-type", kind))
        self.connection.joining = bool(body) and self.scope["http_version"] == "1.1" and self.scope["method"] != "HEAD"
        await self.begin(status, headers)
        await self.write(body, more=False)

    async def begin(self, status: int, headers: Iterable[Header]) -> None:
        self.status = status
        await self.send({"type": "http.response.start", "status": status, "headers": [*headers, *self.extra_headers]})

    async def write(self, data: bytes, *, more: bool = True) -> None:
        await self.send({"type": "http.response.body", "body": data, "more_body": more})

    async def refuse(self, refusal: Refusal) -> None:
        if self.scope["type"] == "websocket":
            self.status = refusal.status
            await self.send(
                {"type": "websocket.http.response.start", "status": self.status, "headers": refusal.headers}
            )
            await self.send({"type": "websocket.http.response.body", "body": refusal.body})
            return
        # Closing on a client that is still sending resets the connection, and it would never read why.
        with trio.move_on_after(2):
            while self._unread:
                await self._next_part()
        await self.respond(refusal.status, refusal.body, headers=refusal.headers)

    async def _next_part(self) -> bytes:
        message = await self.receive()
        if message["type"] != "http.request":
            raise Gone
        self._unread = message["more_body"]
        part: bytes = message["body"]
        return part
