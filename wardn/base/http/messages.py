"""HTTP/1.1 messages from bytes, as llhttp reads them. Nothing here does I/O."""

from collections import deque
from typing import Any, ClassVar

import httptools


class Unreadable(Exception):
    """The bytes are no HTTP message that we take. `status` is what a server answers."""

    def __init__(self, why: str, status: int = 400) -> None:
        super().__init__(why)
        self.status = status


class Message:
    """A request or a response, whose head has arrived. Its body grows until it is `complete`."""

    __slots__ = ("body", "complete", "headers", "keep_alive", "method", "status", "target", "version")
    method: bytes
    version: str
    keep_alive: bool

    def __init__(self) -> None:
        self.target, self.status = b"", 200
        self.headers: dict[bytes, bytes] = {}  # by lower-case name; repeats are joined, so they equal neither copy
        self.body = bytearray()  # what has arrived and has not been taken
        self.complete = False

    def header(self, name: bytes) -> str | None:
        """`name` is in lower case."""
        value = self.headers.get(name)
        return None if value is None else value.decode("latin-1")

    def take_body(self) -> bytes:
        part = bytes(self.body)
        self.body.clear()
        return part


class Reader:
    """Feed it a connection's bytes, and take its `messages` from the left. Only the last can be incomplete.

    Once `fault` is set, the messages before it still stand, and nothing more is read. The `on_` methods are llhttp's.
    """

    _parser: Any
    _JOINS: ClassVar[dict[bytes, bytes]] = {}  # for the headers whose repeats a comma cannot join

    def __init__(self, head_bytes: int) -> None:
        self.messages: deque[Message] = deque()
        self.fault: Unreadable | None = None
        self._head_bytes = head_bytes
        self._message = Message()
        self._in_head = True
        self._head_size = 0
        self._without_progress = 0  # bytes in whole feeds since a head, a part of a body or an end last came

    def feed(self, data: bytes) -> None:
        self._without_progress += len(data)
        while data and not self.fault:
            try:
                self._parser.feed_data(data)
                break
            except httptools.HttpParserUpgrade as upgrade:
                data = self._upgrade(data[upgrade.args[0] :])
            except httptools.HttpParserError as error:
                self.fault = self.fault or Unreadable(str(error))
        if self._without_progress > self._head_bytes:  # llhttp would collect a line without end
            self.fault = self.fault or self._too_long()

    def on_header(self, name: bytes, value: bytes) -> None:
        if self._in_head:  # else it is a trailer, which comes after the headers were checked
            headers, name, value = self._message.headers, name.lower(), value.rstrip(b" \t")
            headers[name] = headers[name] + self._JOINS.get(name, b", ") + value if name in headers else value
            self._head_size += len(name) + len(value) + 4

    def on_headers_complete(self) -> None:
        message = self._message
        message.version, message.keep_alive = self._parser.get_http_version(), self._parser.should_keep_alive()
        too_long = self._head_size + len(message.target) > self._head_bytes
        self.fault = self._too_long() if too_long else self._finish_head(message)
        if self.fault:
            raise self.fault
        self._in_head, self._head_size, self._without_progress = False, 0, 0
        if message.status >= 200:  # an interim response says nothing that we need
            self.messages.append(message)

    def on_body(self, part: bytes) -> None:
        self._message.body += part
        self._without_progress = 0

    def on_message_complete(self) -> None:
        self._message.complete = True
        self._message, self._in_head, self._without_progress = Message(), True, 0

    def _finish_head(self, message: Message) -> Unreadable | None:
        """Add what only this kind of message has, and return what is wrong with it."""
        raise NotImplementedError

    def _upgrade(self, rest: bytes) -> bytes:
        """The last message asks for another protocol. Returns what is still to be read as HTTP."""
        self.fault = Unreadable("it switches to another protocol")
        return b""

    def _too_long(self) -> Unreadable:
        return Unreadable(f"its headers are longer than {self._head_bytes >> 10} KB", 431)


class RequestReader(Reader):
    """Refuses framing that two programs could read differently. llhttp itself refuses a second length."""

    def __init__(self, head_bytes: int) -> None:
        super().__init__(head_bytes)
        self.websocket: bytes | None = None  # the last request and what follows it, if it opens one; then feed no more
        self._parser = httptools.HttpRequestParser(self)

    def on_url(self, part: bytes) -> None:
        self._message.target += part

    def _finish_head(self, message: Message) -> Unreadable | None:
        message.method = self._parser.get_method()
        coding = message.headers.get(b"transfer-encoding")
        if message.version not in ("1.1", "1.0"):
            return Unreadable("only HTTP/1.1 and HTTP/1.0 are spoken here", 505)
        if coding is not None and (
            coding.lower() != b"chunked" or message.version == "1.0" or b"content-length" in message.headers
        ):
            return Unreadable("a body needs either one Content-Length, or HTTP/1.1's Transfer-Encoding: chunked")
        if message.method == b"CONNECT":
            return Unreadable("this is no proxy", 405)
        if message.version == "1.1" and b"host" not in message.headers:
            return Unreadable("it has no Host header")
        return None

    def _upgrade(self, rest: bytes) -> bytes:
        request = self.messages[-1]
        if request.method == b"GET" and request.headers[b"upgrade"].lower() == b"websocket":
            self.websocket = _head(request) + rest
            return b""
        # Java's client offers HTTP/2 with a POST. httptools then skips the body, so we read it again without the offer.
        del self.messages.pop().headers[b"upgrade"]
        self._parser = httptools.HttpRequestParser(self)
        return _head(request) + rest


class ResponseReader(Reader):
    """Takes the small faults of form that servers have, but no second length. No request of ours is a HEAD."""

    _JOINS: ClassVar[dict[bytes, bytes]] = {b"set-cookie": b"\n"}

    def __init__(self) -> None:
        super().__init__(100 << 10)
        self._begun = False
        self._parser = httptools.HttpResponseParser(self)
        self._parser.set_dangerous_leniencies(
            lenient_headers=True, lenient_optional_cr_before_lf=True, lenient_spaces_after_chunk_size=True
        )

    @property
    def is_between_messages(self) -> bool:
        """Whether the next bytes would begin a response of their own."""
        return self._in_head and not (self._begun or self.messages or self.fault)

    def on_message_begin(self) -> None:
        self._begun = True

    def _finish_head(self, message: Message) -> Unreadable | None:
        self._begun, message.status = False, self._parser.get_status_code()
        return None


def _head(request: Message) -> bytes:
    lines = b"".join(b"%b: %b\r\n" % header for header in request.headers.items())
    return b"%b %b HTTP/%b\r\n%b\r\n" % (request.method, request.target, request.version.encode(), lines)
