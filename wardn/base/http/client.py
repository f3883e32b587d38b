"""An HTTP/1.1 client on trio. It keeps connections and cookies, follows no redirect, and never sends a request twice.

llhttp reads the responses, and httpx2 their cookies, compression and events. httpx2's own client is too slow.
"""

import contextlib
import time
from collections import deque
from collections.abc import AsyncGenerator
from typing import Any, TypeVar, cast

import httpx2
import trio

from wardn.base.http.dialing import Dialer, Unreachable, basic, cause, request_head
from wardn.base.http.messages import Message, ResponseReader
from wardn.base.http.routes import USER_AGENT

KEPT_CONNECTIONS = 64
# Servers close idle connections after 5 s. A call sent just then would have an unknown outcome, so we let go first.
KEPT_S = 3.0

_USUAL = {"user-agent": USER_AGENT, "accept": "*/*", "accept-encoding": "gzip, deflate", "connection": "keep-alive"}
_SOME_REQUEST = httpx2.Request("GET", "http://localhost")  # httpx2 reads events only from a response that has one

_Item = TypeVar("_Item")


class Broken(Exception):
    """The response did not come whole. The server may have acted on the request."""


class TooLarge(Exception):
    """The response is past its limit."""


class _Connection:
    def __init__(self, plain: trio.SocketStream, stream: trio.abc.Stream) -> None:
        self.socket, self.stream = plain.socket, stream
        self.reader = ResponseReader()
        self.idle_since = 0.0

    async def read(self) -> bool:
        """Parse more. False if the server has closed. Raises Broken."""
        if self.reader.fault:
            raise Broken(f"its response cannot be read: {self.reader.fault}")
        try:
            data = await self.stream.receive_some()
        except (trio.BrokenResourceError, trio.ClosedResourceError) as error:
            raise Broken(cause(error)) from None
        self.reader.feed(bytes(data))
        return bool(data)


class _Address:
    """One URL: the way there, what each request to it says, and its idle connections, the oldest first."""

    def __init__(self, text: str) -> None:
        self.url = url = httpx2.URL(text)
        if url.scheme not in ("http", "https") or not url.host:
            raise ValueError("its address must begin with http:// or https://")
        self.dialer = Dialer(url)
        self.target = url.raw_path.decode()
        self.defaults = {"host": url.netloc.decode()} | _USUAL
        self.login = {"authorization": basic(url.username, url.password)} if url.userinfo else {}
        self.idle: deque[_Connection] = deque()
        if self.dialer.forwards:
            self.target = f"http://{url.netloc.decode()}{self.target}"
            self.defaults |= self.dialer.login

    async def connection(self) -> _Connection:
        idle, too_old = self.idle, time.monotonic() - KEPT_S
        while idle and (len(idle) > KEPT_CONNECTIONS or idle[0].idle_since < too_old):
            idle.popleft().socket.close()
        while idle:
            if not (connection := idle.pop()).socket.is_readable():  # else the server has closed it
                return connection
            connection.socket.close()
        return _Connection(*await self.dialer.dial())


class Response:
    """Its head has arrived. Leaving its `with` block frees the connection, or closes it if more was to come.

    Read it in one way: by parts, whole, or by events. Each raises Broken.
    """

    def __init__(self, connection: _Connection, idle: deque[_Connection]) -> None:
        self._connection, self._idle = connection, idle
        self._message = message = connection.reader.messages.popleft()
        self.status, self.header = message.status, message.header
        self.is_success = message.status < 300
        self._decoded: AsyncGenerator[Any] | None = None

    async def __aenter__(self) -> "Response":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        connection, reader = self._connection, self._connection.reader
        if self._message.complete and self._message.keep_alive and reader.is_between_messages:
            connection.idle_since = time.monotonic()
            self._idle.append(connection)
        else:
            connection.socket.close()
        if self._decoded:
            await self._decoded.aclose()

    @property
    def has_arrived(self) -> bool:
        """Whether the rest can be read without waiting."""
        return self._message.complete

    @property
    def is_event_stream(self) -> bool:
        kind = self._message.headers.get(b"content-type", b"").partition(b";")[0]
        return self.status == 200 and kind.strip().lower() == b"text/event-stream"

    async def next_part(self) -> bytes:
        """More of the body, or nothing at its end."""
        if b"content-encoding" not in self._message.headers:
            return await self.next_raw_part()
        self._decoded = self._decoded or self._for_httpx().aiter_bytes()
        return await _next(self._decoded) or b""

    async def body(self, most: int) -> bytes:
        """Raises TooLarge past `most` bytes."""
        parts = []
        while part := await self.next_part():
            parts.append(part)
            if (most := most - len(part)) < 0:
                raise TooLarge
        return b"".join(parts)

    async def next_event(self, most: int) -> httpx2.ServerSentEvent | None:
        """None at the end of an event stream. Raises TooLarge for an event past `most` bytes."""
        self._decoded = self._decoded or cast(AsyncGenerator[Any], aiter(httpx2.EventSource(self._for_httpx(), most)))
        return await _next(self._decoded)

    async def next_raw_part(self) -> bytes:
        message = self._message
        while not (message.body or message.complete):
            if not await self._connection.read():
                if b"content-length" in message.headers or b"transfer-encoding" in message.headers:
                    raise Broken("it closed the connection in the middle of its response")
                message.complete, message.keep_alive = True, False
        return message.take_body()

    def _for_httpx(self) -> httpx2.Response:
        coding = self._message.headers.get(b"content-encoding")
        headers = [(b"content-type", b"text/event-stream"), *([(b"content-encoding", coding)] if coding else [])]
        response = httpx2.Response(200, headers=headers, stream=_Raw(self), request=_SOME_REQUEST)
        response.encoding = "utf-8-sig"
        return response


class _Raw(httpx2.AsyncByteStream):
    def __init__(self, response: Response) -> None:
        self._response = response

    def __aiter__(self) -> "_Raw":
        return self

    async def __anext__(self) -> bytes:
        if part := await self._response.next_raw_part():
            return part
        raise StopAsyncIteration


async def _next(decoded: AsyncGenerator[_Item]) -> _Item | None:
    try:
        return await anext(decoded, None)
    except httpx2.DecodingError as error:
        raise Broken(cause(error)) from None
    except httpx2.SSEError:
        raise TooLarge from None


class Client:
    """For a few addresses, such as one server's."""

    def __init__(self) -> None:
        self._addresses: dict[str, _Address] = {}
        self._cookies: httpx2.Cookies | None = None

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def send(self, method: str, url: str, headers: dict[str, str], body: bytes | None = None) -> Response:
        """Names of `headers` are in lower case. Raises Unreachable or Broken."""
        try:
            address = self._addresses.get(url) or self._add(url)
            head = request_head(method, address.target, self._headers(address, headers, body))
        except (ValueError, httpx2.InvalidURL) as error:
            raise Unreachable(cause(error)) from None
        connection = await address.connection()
        try:
            with contextlib.suppress(trio.BrokenResourceError):  # a server may answer and close before it has read all
                await connection.stream.send_all(head + body if body else head)
            while not connection.reader.messages:
                if not await connection.read():
                    raise Broken("it closed the connection without a response")
            if b"set-cookie" in connection.reader.messages[0].headers:
                self._keep_cookies(address, connection.reader.messages[0])
            return Response(connection, address.idle)
        except BaseException:
            connection.socket.close()
            raise

    def close(self) -> None:
        """Close the idle connections. The client can still be used."""
        for address in self._addresses.values():
            while address.idle:
                address.idle.pop().socket.close()

    def _add(self, url: str) -> _Address:
        if len(self._addresses) >= 8:  # a server may redirect to ever new ones
            self.close()
            self._addresses.clear()
        address = self._addresses[url] = _Address(url)
        return address

    def _headers(self, address: _Address, given: dict[str, str], body: bytes | None) -> dict[str, str]:
        headers = address.defaults | given | address.login
        if body is not None:
            headers["content-length"] = str(len(body))
        if self._cookies:
            self._cookies.set_cookie_header(request := httpx2.Request("GET", address.url))
            if "cookie" in request.headers:
                headers.setdefault("cookie", request.headers["cookie"])
        return headers

    def _keep_cookies(self, address: _Address, message: Message) -> None:
        """Load balancers keep a session on its machine with these."""
        cookies = message.headers[b"set-cookie"].decode("latin-1").replace("\t", " ").split("\n")
        # One that cannot be sent back would fail every later request.
        lines = [("set-cookie", cookie) for cookie in cookies if cookie.isascii() and cookie.isprintable()]
        self._cookies = self._cookies or httpx2.Cookies()
        self._cookies.extract_cookies(httpx2.Response(200, headers=lines, request=httpx2.Request("GET", address.url)))
