"""One connection to a server, from its handshake to its end: our ids, its replies and its era.

Every request gets an id of ours, which is also its progress token, because clients choose theirs independently.
"""

import itertools
from collections.abc import Iterable
from typing import Any, Protocol

import trio

from wardn.base.posix import ProcessTree
from wardn.mcp.config.spec import ServerSpec
from wardn.mcp.transports.stdio import StdioTransport
from wardn.mcp.transports.transport import Transport
from wardn.mcp.wire import eras, messages
from wardn.mcp.wire.eras import Greeting
from wardn.mcp.wire.messages import INTERNAL_ERROR, Fields, Json, RequestId, RpcError, ServerMessage, member, objects

PROBE_S = 2.0  # some legacy servers ignore `server/discover`
MAX_PAGES = 1000
MAX_LISTED = 100_000
MAX_BACKLOG_BYTES = 64 << 20


class Unanswered(RpcError):
    """The connection ended, or never began."""

    def __init__(self, why: str) -> None:
        super().__init__(INTERNAL_ERROR, why)


class Requester(Protocol):
    """Whoever waits for the reply to a request."""

    def answered(self, fields: Fields, raw: bytes, error: bool) -> None: ...

    def lost(self, why: str, sent: bool) -> None: ...


class Listener(Protocol):
    """Whoever hears what a server says unasked. `about` is the request that caused it, where that is known."""

    def heard(self, link: "Link", message: ServerMessage, about: int | None) -> None: ...

    def complained(self, lines: str) -> None: ...

    def input_schema(self, tool: str) -> Json: ...

    async def room(self) -> None: ...


class Waiter:
    """A requester for a task that awaits the reply."""

    def __init__(self) -> None:
        self.done = trio.Event()
        self.outcome: Json | RpcError = Unanswered("gave no answer")

    def answered(self, fields: Fields, raw: bytes, error: bool) -> None:
        try:
            body = messages.parse(messages.response(0, fields))["result"]
            self.outcome = RpcError.of(body) if error else body
        except RpcError as problem:
            self.outcome = Unanswered(f"sent a reply that cannot be used: {problem}")
        self.done.set()

    def lost(self, why: str, sent: bool) -> None:
        self.outcome = Unanswered(why)
        self.done.set()

    async def result(self) -> Json:
        await self.done.wait()
        if isinstance(self.outcome, RpcError):
            raise self.outcome
        return self.outcome


class Link:
    """Raises OSError if the server's command cannot be started."""

    def __init__(self, spec: ServerSpec, listener: Listener, started: ProcessTree | None = None) -> None:
        self.version = ""
        self.modern = False
        self.greeting = Greeting()
        self.hello: Json = {}  # the server's answer in the handshake
        self.open: dict[int, Requester] = {}
        self.ended = ""  # why
        self._listener = listener
        self._ids = itertools.count(1)
        self.complained, self.input_schema, self.room = listener.complained, listener.input_schema, listener.room
        self.transport: Transport
        if spec.transport == "stdio":
            self.transport = StdioTransport(spec, self, started)
        else:
            from wardn.mcp.transports.http.client import HttpTransport

            self.transport = HttpTransport(spec, self)

    async def run(self) -> str:
        """Serve the connection until it is over, and say why it is."""
        try:
            self.ended = await self.transport.run()
        finally:
            self.ended = self.ended or "was stopped"
            for request in list(self.open):
                self.failed(request, self.ended)
        return self.ended

    async def shake_hands(self, greeting: Greeting, *, probe: bool = True) -> None:
        """Agree on the greeting's era if the server knows it, and otherwise on the other. Raises RpcError."""
        self.greeting = greeting
        discovery = None
        if greeting.version == eras.MODERN and probe:
            with trio.move_on_after(PROBE_S):
                for _ in range(2):  # a server that refuses a version is asked again with one that it names
                    discovery = self._begin("server/discover", {"_meta": greeting.envelope()})
                    await discovery.done.wait()
                    refusal = discovery.outcome.body if isinstance(discovery.outcome, RpcError) else {}
                    if eras.MODERN not in str(member(refusal, "data").get("supported")):
                        break
            if discovery and self._discovered(discovery):
                return
        try:
            self.hello = await self._begin("initialize", greeting.initialize()).result()
        except RpcError as refusal:
            discovery = discovery or self._begin("server/discover", {"_meta": greeting.envelope()})
            await discovery.done.wait()
            if not self._discovered(discovery):
                if isinstance(why := discovery.outcome, Unanswered) and not isinstance(refusal, Unanswered):
                    # A server of the modern era alone says only there that it wants a login.
                    raise Unanswered(f"refused to begin: {refusal}; at server/discover, it {why}") from None
                raise
        else:
            version = self.hello.get("protocolVersion")
            self.version = version if version in eras.LEGACY else eras.LATEST_LEGACY
            self.notify("notifications/initialized")

    def offers(self, capability: str) -> bool:
        return member(self.hello, "capabilities").get(capability) is not None

    def request(self, method: str, params: Json, requester: Requester) -> int:
        """Send a request, with its `_meta` fitted to the server's era. Returns its id."""
        id = next(self._ids)
        if self.ended or self.transport.backlog > MAX_BACKLOG_BYTES:
            requester.lost(self.ended or "is not reading its input", False)
            return id
        if self.version and (self.modern or "_meta" in params):
            params = self._with_meta(params, id)
        self.open[id] = requester
        self.transport.send(messages.request(id, method, params), id)
        return id

    async def call(self, method: str, params: Json) -> Json:
        """A request's result. Raises RpcError. Cancelling the task cancels the request."""
        waiter = Waiter()
        id = self.request(method, params, waiter)
        try:
            return await waiter.result()
        finally:
            self.cancel(id)

    async def list_all(self, method: str, key: str) -> list[Json]:
        """Every page of a list."""
        items: list[Json] = []
        cursors: list[Any] = []
        while len(cursors) < MAX_PAGES and len(items) < MAX_LISTED:
            page = await self.call(method, {"cursor": cursors[-1]} if cursors else {})
            items += objects(page.get(key))
            cursor = page.get("nextCursor")
            if cursor is None or cursor in cursors:
                return items
            cursors.append(cursor)
        self.complained(f"{method} goes on past {MAX_PAGES} pages or {MAX_LISTED} entries; the rest is left out")
        return items

    def cancel(self, request: int) -> None:
        if self.open.pop(request, None) is not None:
            self.notify("notifications/cancelled", {"requestId": request})

    def notify(self, method: str, params: Json | None = None) -> None:
        self._send(messages.notification(method, params))

    def respond(self, id: RequestId | None, outcome: Json | RpcError) -> None:
        """Answer a question of the server's."""
        if isinstance(outcome, RpcError):
            self._send(messages.response(id, outcome.body, error=True))
        else:
            self._send(messages.response(id, outcome))

    def received(self, texts: Iterable[bytes], about: int | None = None) -> None:
        for text in texts:
            try:
                parsed = messages.parse_from_server(text)
            except RpcError as problem:
                self._unreadable(text, problem)
                continue
            for message, raw in parsed:
                if message.method == "ping" and message.id is not None:
                    self.respond(message.id, {})
                elif message.method is not None:
                    self._listener.heard(self, message, about)
                elif message.result is None and message.error is None and b'"jsonrpc"' not in text:
                    self._skip(text, "it is no JSON-RPC message")  # a log line in JSON may have an `id` too
                elif (requester := self.open.pop(_our_id(message.id), None)) is None:
                    continue
                elif message.error is not None:
                    requester.answered(message.error, raw, True)
                elif message.result is not None:
                    requester.answered(message.result, raw, False)
                else:
                    requester.lost("sent a reply with neither a result nor an error", True)

    def awaits(self, request: int) -> bool:
        return request in self.open

    def failed(self, request: int, why: str, *, sent: bool = True) -> None:
        if (requester := self.open.pop(request, None)) is not None:
            requester.lost(why, sent)

    def _send(self, text: bytes) -> None:
        if not self.ended and self.transport.backlog <= MAX_BACKLOG_BYTES:
            self.transport.send(text)

    def _begin(self, method: str, params: Json) -> Waiter:
        waiter = Waiter()
        self.request(method, params, waiter)
        return waiter

    def _discovered(self, discovery: Waiter) -> bool:
        hello = discovery.outcome
        if isinstance(hello, dict) and isinstance(versions := hello.get("supportedVersions"), list):
            self.modern = eras.MODERN in versions
            if self.modern:
                self.version, self.hello = eras.MODERN, hello
        return self.modern

    def _with_meta(self, params: Json, id: int) -> Json:
        meta = dict(member(params, "_meta"))
        if "progressToken" in meta:
            meta["progressToken"] = id
        if self.modern:
            meta = meta if eras.VERSION in meta else self.greeting.envelope() | meta
        elif not eras.ENVELOPE.isdisjoint(meta):
            meta = {key: value for key, value in meta.items() if key not in eras.ENVELOPE}
        params = params | {"_meta": meta}
        if not meta:
            del params["_meta"]
        return params

    def _unreadable(self, text: bytes, problem: RpcError) -> None:
        id = _our_id(messages.salvage_id(text))
        if id in self.open and text[:64].lstrip().startswith(b"{") and b'"method"' not in text[:64]:
            self.failed(id, f"sent a reply that cannot be used: {problem}")
        else:
            self._skip(text, str(problem))

    def _skip(self, text: bytes, problem: str) -> None:
        if len(text) < messages.ENDS:
            self.complained(text.decode(errors="replace"))  # a banner or a stray print
        else:
            self.complained(f"a line of output was skipped: {problem}")


def _our_id(id: RequestId | None) -> int:
    """Some servers send a number back as a string."""
    if type(id) is int:
        return id
    return int(id) if isinstance(id, str) and id.isdecimal() and len(id) < 20 else 0
