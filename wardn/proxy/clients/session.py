"""One client: its messages, checked and taken in order.

A message is parsed whole and built anew for its server, so duplicate keys and odd shapes end here.
"""

from collections import deque
from typing import Any

import trio

from wardn.mcp.wire import eras, messages
from wardn.mcp.wire.eras import Greeting
from wardn.mcp.wire.messages import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    INVALID_REQUEST,
    OBJECT_OR_NONE,
    UNSUPPORTED_VERSION,
    Json,
    RpcError,
    member,
)
from wardn.proxy.clients import methods
from wardn.proxy.clients.client import Client
from wardn.proxy.clients.governed import GovernedRequest
from wardn.proxy.clients.reply_sink import BatchSink, ReplySink
from wardn.proxy.clients.request import Request
from wardn.proxy.gateway import Gateway

BUSY_OPEN = 1024  # with this many requests open, the client's input is read more slowly
BUSY_BYTES = 32 << 20
BUSY_PAUSE_S = 0.5
MAX_OPEN = 10_000
MAX_OPEN_BYTES = 256 << 20
MAX_BATCH = 1000
_NO_ENVELOPE = f"`_meta` needs {eras.VERSION} and {eras.CAPABILITIES}."


class Session(Client[Request]):
    """Requests are handled in the order in which they came. One that must wait for something queues all later ones."""

    def __init__(
        self, gateway: Gateway, agent: str, sink: ReplySink, version: str = "", groups: tuple[str, ...] = ()
    ) -> None:
        """With `version` modern, each request must carry its envelope."""
        super().__init__(agent, sink, version, groups)
        self.gateway = gateway
        self._stuck_load = 0.0
        self._queue: deque[Request] = deque()
        if not gateway.shared:
            gateway.sole = self

    def receive(self, text: bytes, sink: ReplySink | None = None) -> bool:
        """Take a message or a batch. Returns whether the sink's `reply` will be, or has been, called."""
        sink = sink or self.sink
        try:
            message = messages.parse(text)
        except RpcError as problem:
            id = messages.salvage_id(text)
            if id in self.questions and b'"method"' not in text[: messages.ENDS]:
                self.take_answer(id, {"error": problem.body})
                id = None
            return _reject(sink, id, RpcError(problem.code, f"The message was refused: {problem}."))
        return self.receive_parsed(message, sink, len(text))

    def receive_parsed(self, message: Any, sink: ReplySink, size: int = 0, conversation: str = "") -> bool:
        """`receive`, for a transport that has used `wardn.mcp.wire.messages.parse` itself."""
        if not isinstance(message, list):
            return self._take(message, sink, size, conversation)
        if not 0 < len(message) <= MAX_BATCH:
            return _reject(sink, None, RpcError(INVALID_REQUEST, f"A batch holds 1 to {MAX_BATCH} messages."))
        batch = BatchSink(sink)
        return batch.expect(sum(self._take(item, batch, size // len(message), conversation) for item in message))

    async def room(self) -> None:
        """Slow down a client that sends faster than its calls end. It is never stopped: it may need to cancel."""
        await self.gateway.run.room()
        while True:
            load = len(self.open) / BUSY_OPEN + self.open_bytes / BUSY_BYTES
            if load < self._stuck_load:
                self._stuck_load = load
            if load - self._stuck_load <= 1:
                return
            with trio.move_on_after(BUSY_PAUSE_S) as quiet:
                await self.changed.park()
            if quiet.cancelled_caught and (self.gateway.opened or not self._queue):
                self._stuck_load = load  # held, or at a server that hangs: calls to others must not pay for that

    async def end_input(self) -> None:
        """No more will come from the client. Returns once all that it sent has been handed on."""
        self.stop_asking()
        while self._queue:
            await self.changed.park()
        self.gateway.tasks.abandon(self)

    async def all_answered(self) -> None:
        while self.open:
            await self.changed.park()

    def close(self) -> None:
        self.closed = True
        self.stop_asking()
        for request in list(self.open.values()):
            request.cancel()
        if self.version != eras.MODERN:
            self.gateway.tasks.abandon(self)
        self.gateway.listeners.leave(self)

    def reader_gone(self, sink: ReplySink) -> None:
        """Nobody reads this sink any more. A call that is running may finish, unless it may need an answer."""
        for request in list(self.open.values()):
            if sink is (request.sink.inner if isinstance(request.sink, BatchSink) else request.sink):
                request.reader_gone = True
                if self.questions or not request.forwarded:
                    request.cancel()

    def _take(self, message: Any, sink: ReplySink, size: int, conversation: str) -> bool:
        if not isinstance(message, dict):
            return _reject(sink, None, RpcError(INVALID_REQUEST, "A message must be an object."))
        id, method, params = message.get("id"), message.get("method"), message.get("params")
        if type(id) is not int and type(id) is not str:
            id = None
        if method is None and ("result" in message or "error" in message):
            self.take_answer(id, message)
            return False
        if not isinstance(method, str) or (id is None and "id" in message):
            return _reject(
                sink,
                id,
                RpcError(INVALID_REQUEST, "A request needs a method, and an id that is a string or an integer."),
            )
        if id is None:
            self._notified(method, params if isinstance(params, dict) else {})
            return False
        if not isinstance(params, OBJECT_OR_NONE):
            return _reject(sink, id, RpcError(INVALID_PARAMS, "`params` must be an object."))
        if id in self.open:
            return _reject(sink, id, RpcError(INVALID_REQUEST, "A request with this id is still open."))
        if len(self.open) >= MAX_OPEN or self.open_bytes + size > MAX_OPEN_BYTES or self.closed:
            limits = f"At most {MAX_OPEN} requests, of {MAX_OPEN_BYTES >> 20} MB in all, may be open at once."
            return _reject(sink, id, RpcError(INTERNAL_ERROR, "The session has ended." if self.closed else limits))
        kind = GovernedRequest if method in methods.GOVERNED else Request
        params = params or {}
        self.open[id] = request = kind(self, id, method, params, member(params, "_meta"), sink, size, self.greeting)
        self.open_bytes += size
        request.conversation = conversation
        try:
            self._settle_era(request)
            self._begin(request)
        except RpcError as problem:
            request.fail(problem)
        return True

    def _settle_era(self, request: Request) -> None:
        """Raises RpcError."""
        meta = request.meta
        if eras.VERSION in meta or (self.version == eras.MODERN and request.method != "initialize"):
            version, capabilities = meta.get(eras.VERSION), meta.get(eras.CAPABILITIES)
            if isinstance(version, str) and version != eras.MODERN:
                supported = {"supported": [eras.MODERN], "requested": version}
                raise RpcError(UNSUPPORTED_VERSION, "Unsupported protocol version.", supported)
            if version != eras.MODERN or not isinstance(capabilities, dict):
                raise RpcError(INVALID_PARAMS, _NO_ENVELOPE)
            request.modern = True
            request.greeting = Greeting(eras.MODERN, capabilities, member(meta, eras.CLIENT_INFO) or eras.WARDN_INFO)
            if self.version in ("", eras.MODERN):
                self.version, self.greeting = eras.MODERN, request.greeting
                if "roots" in capabilities:
                    self.roots.consider(self.gateway.run.rules.policy)
        elif request.method == "initialize":
            params, asked = request.params, request.params.get("protocolVersion")
            self.version = asked if asked in eras.LEGACY else eras.LATEST_LEGACY
            info = member(params, "clientInfo") or eras.WARDN_INFO
            self.greeting = request.greeting = Greeting(self.version, member(params, "capabilities"), info)
            self.roots.due = "roots" in self.greeting.capabilities
        elif request.method == "server/discover":
            raise RpcError(INVALID_PARAMS, _NO_ENVELOPE)

    def _begin(self, request: Request) -> None:
        if request.method == "ping" and not (request.modern and self.gateway.shared):
            return request.reply({})
        methods.check(request)
        if isinstance(uri := request.params.get("uri"), str):
            request.params["uri"] = self.gateway.prompts_resources.uris.true(uri)
        if request.params.get("requestState") is not None and request.method in methods.GOVERNED:
            return self.gateway.rounds.resume(request)
        if not self._queue and not methods.must_wait(self.gateway, request):
            return self._handle(request)
        self._queue.append(request)
        if len(self._queue) == 1:
            self.gateway.spawn(self._empty_queue)
        return None

    def _handle(self, request: Request) -> None:
        if not self.initialized:
            self._initialize_unasked(request)
        try:
            methods.HANDLERS[request.method](self.gateway, request)
        except RpcError as problem:
            request.fail(problem)

    async def _empty_queue(self) -> None:
        queue = self._queue
        while queue:
            if not self.initialized:
                self._initialize_unasked(queue[0])
            if not queue[0].done:
                await methods.prepare(self.gateway, queue[0])
            while True:
                if not (request := queue.popleft()).done:
                    self._handle(request)
                if not queue or methods.must_wait(self.gateway, queue[0]):
                    break
        self.changed.unpark_all()

    def _initialize_unasked(self, request: Request) -> None:
        """A legacy client may go on to its requests without `notifications/initialized`."""
        if not request.modern and request.method != "initialize":
            self._initialize()

    def _initialize(self) -> None:
        self.initialized = True
        self.gateway.listeners.join(self)
        self.changed.unpark_all()

    def _notified(self, method: str, params: Json) -> None:
        if method == "notifications/cancelled":
            id = params.get("requestId")
            if (type(id) is int or type(id) is str) and (request := self.open.get(id)):
                request.cancel()
        elif method == "notifications/initialized":
            if not any(request.method == "initialize" for request in self.open.values()):
                self._initialize()
        elif method == "notifications/progress":
            if isinstance(token := params.get("progressToken"), int | str) and token in self.questions:
                self.questions[token].on_progress(params)
        elif method.startswith("notifications/"):
            if method == "notifications/roots/list_changed":
                self.roots.due = "roots" in self.greeting.capabilities
            if not self.gateway.shared:
                self.gateway.tell_legacy_servers(method, params)


def _reject(sink: ReplySink, id: Any, problem: RpcError) -> bool:
    sink.reply(messages.response(id, problem.body, error=True), problem.code)
    return True
