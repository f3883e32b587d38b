"""One HTTP request and its response."""

import contextlib
import math
import time
from collections.abc import Iterable
from email.utils import formatdate
from functools import lru_cache
from http import HTTPStatus
from typing import Any
from urllib.parse import unquote

import trio

from wardn.base.http.messages import Message
from wardn.mcp.wire.messages import INVALID_REQUEST, RpcError, response
from wardn.serve import limits
from wardn.serve.connection import Connection, Gone

Header = tuple[bytes, bytes]

JSON = b"application/json"
RETRY_SOON = (b"retry-after", b"1")

_VERSION = b"HTTP/1.1 "


class Refusal(Exception):
    """Raise it in a handler, before responding, to answer with an HTTP error."""

    def __init__(self, status: int, why: str, *headers: Header, code: int = INVALID_REQUEST, id: Any = None) -> None:
        super().__init__(why)
        self.status, self.headers = status, headers
        self.body = response(id, RpcError(code, why).body, error=True)


class Exchange:
    """A response is whole (`respond`), or a stream (`begin`, then `write` until `more` is false)."""

    def __init__(self, connection: Connection, request: Message) -> None:
        self.connection, self.request = connection, request
        self.header = request.header
        path, _, self.query = request.target.decode("latin-1").partition("?")
        self.path = unquote(path)
        opens_socket = connection.reader.websocket is not None and request is connection.reader.messages[-1]
        self.method = "WEBSOCKET" if opens_socket else request.method.decode()
        self.extra_headers: list[Header] = []  # for the response, whatever it turns out to be
        self.status = 0  # of the response, once that has begun
        self.reusable = False  # whether the response has ended, and another request may follow
        self._keep_alive = request.keep_alive and not opens_socket
        self._chunked = False
        self._wants_100 = request.version == "1.1" and request.headers.get(b"expect", b"").lower() == b"100-continue"
        self._head = b""  # waits for the body's first part, to leave in one packet
        self._probed = False

    async def next_part(self, until: float) -> bytes:
        """More of the body, or nothing at its end. Raises Gone, or Refusal, also if none has come by that time."""
        request, connection = self.request, self.connection
        while not (request.body or request.complete):
            if connection.reader.fault:
                raise unreadable(connection)
            if connection.input_ended:
                raise Gone
            if trio.current_time() >= until:
                raise Refusal(408, f"the request's body did not arrive within {limits.STALL_S} s")
            if self._wants_100:
                self._wants_100 = False
                await self._send(b"HTTP/1.1 100 Continue\r\n\r\n")
            else:
                await connection.wait(until)
        connection.resume_reading()
        return request.take_body()

    async def wait(self, until: float = math.inf) -> None:
        """As `Connection.wait`. The rest of the body is dropped."""
        self.request.body.clear()
        if self.connection.input_ended and not self._probed:
            await self._probe()
        else:
            await self.connection.wait(until)

    async def until_gone(self) -> None:
        with contextlib.suppress(Gone):
            while True:
                await self.wait()

    async def respond(self, status: int, body: bytes = b"", kind: bytes = JSON, headers: Iterable[Header] = ()) -> None:
        framing = b"content-length: %d\r\n" % len(body)
        self._start(status, headers, framing + b"content-type: %b\r\n" % kind if body else framing)
        await self.write(body, more=False)

    async def begin(self, status: int, headers: Iterable[Header]) -> None:
        self._chunked = self.request.version == "1.1"
        self._keep_alive &= self._chunked  # in HTTP/1.0, only closing can end it
        self._start(status, headers, b"transfer-encoding: chunked\r\n" if self._chunked else b"")
        await self.write(b"")

    async def write(self, data: bytes, *, more: bool = True) -> None:
        """Raises Gone."""
        if self.method == "HEAD":
            data = b""
        elif self._chunked:
            data = (b"%x\r\n%b\r\n" % (len(data), data) if data else b"") + (b"" if more else b"0\r\n\r\n")
        data, self._head = self._head + data, b""
        await self._send(data)
        self.reusable = self._keep_alive and not more

    async def refuse(self, refusal: Refusal) -> None:
        if not (self.request.complete or self._wants_100):  # many clients read nothing until they have sent it all
            until = trio.current_time() + limits.LINGER_S
            with contextlib.suppress(Refusal):
                while await self.next_part(until):
                    pass
        await self.respond(refusal.status, refusal.body, headers=refusal.headers)

    def _start(self, status: int, headers: Iterable[Header], lines: bytes) -> None:
        self.status = status
        self._keep_alive &= self.request.complete
        if not self._keep_alive:
            lines += b"connection: close\r\n"
        elif self.request.version == "1.0":
            lines += b"connection: keep-alive\r\n"
        for header in (*headers, *self.extra_headers):
            lines += b"%b: %b\r\n" % header
        self._head = b"%b%b%b\r\n" % (b"" if self._probed else _VERSION, _status(status, int(time.time())), lines)

    async def _probe(self) -> None:
        """Send bytes with which anything that follows can begin. A client that has left answers them with a reset."""
        if self.status and not self._chunked:
            raise Gone
        self._probed = True
        with trio.CancelScope(shield=True):  # half of them would spoil the response
            await self._send(b"0" if self.status else _VERSION)  # a chunk's size may have a leading zero

    async def _send(self, data: bytes) -> None:
        try:
            await self.connection.send_all(data)
        except (trio.BrokenResourceError, trio.ClosedResourceError):
            raise Gone from None


def unreadable(connection: Connection) -> Refusal:
    fault = connection.reader.fault
    assert fault is not None
    return Refusal(fault.status, f"the request cannot be read: {fault}")


def placeholder_request() -> Message:
    """Takes the place of a request that cannot be read, so that it can be refused like any other."""
    request = Message()
    request.method, request.version, request.keep_alive, request.complete = b"GET", "1.1", False, True
    return request


@lru_cache(maxsize=32)
def _status(status: int, second: int) -> bytes:
    return f"{status} {HTTPStatus(status).phrase}\r\ndate: {formatdate(second, usegmt=True)}\r\n".encode()
