"""A client's request, from its arrival to its reply, however many round trips that takes."""

import contextlib
from collections.abc import Callable
from typing import Any, Protocol

import msgspec
import trio

from wardn.base.jsontext import loads
from wardn.mcp.wire import eras, messages
from wardn.mcp.wire.eras import Greeting
from wardn.mcp.wire.messages import INTERNAL_ERROR, INVALID_PARAMS, NO_SUCH_RESOURCE, Json, RequestId, RpcError
from wardn.policy.calls import Call
from wardn.proxy.catalog import Tool
from wardn.proxy.clients.client import NOTIFY_BACKLOG_BYTES, Client
from wardn.proxy.clients.reply_sink import ReplySink
from wardn.run.ticket import Ticket

WAITING = "wardn is holding this call for a person to approve."


class Detour(Protocol):
    """Where a request's reply and questions go once the client has been sent away with a handle."""

    def conclude(self, body: Json, error: bool) -> None: ...


class Request(msgspec.Struct, Ticket, eq=False):
    """It is open at its client until `respond`. With a `detour` it goes on after that, until it is `done`."""

    client: "Client[Request]"
    rpc_id: RequestId
    method: str
    params: Json
    meta: Json
    sink: ReplySink
    size: int  # of its message, in bytes
    greeting: Greeting
    id: int = 0
    seq: int = 0
    conversation: str = ""
    call: Call = None  # type: ignore[assignment]  # only a governed request has one
    tool: Tool | None = None
    server_version: str = ""  # of the server that answers it
    modern: bool = False
    forwarded: bool = False
    reader_gone: bool = False  # nobody reads its sink any more
    done: bool = False
    detour: Detour | None = None
    on_cancel: Callable[[], Any] | None = None
    asking: trio.Lock | None = None
    _beats: int = 0

    def reply(self, body: Json, error: bool = False) -> None:
        """End the request with a result or an error. Only the first ending counts."""
        if self.done:
            return
        self.done = True
        if self.detour:
            self.detour.conclude(body, error)
        else:
            self.respond(body, error)

    def fail(self, problem: RpcError) -> None:
        self.reply(problem.body, True)

    def cancel(self) -> None:
        if self.done:
            return
        self.done = True
        if self.detour:
            self.detour.conclude(RpcError(INTERNAL_ERROR, "The request was cancelled.").body, True)
        else:
            self.client.forget(self.rpc_id, self.size)
            self.sink.reply(None)
        if self.on_cancel:
            self.on_cancel()
            self.on_cancel = None

    def respond(self, body: Json, error: bool = False) -> None:
        """Answer the current round trip."""
        code = 0
        if error:
            given = body.get("code", INTERNAL_ERROR)
            with contextlib.suppress(ValueError):  # the request is done, so nothing may keep its reply back
                given = loads(given) if isinstance(given, msgspec.Raw) else given
            code = given if type(given) is int else INTERNAL_ERROR
            code = INVALID_PARAMS if self.modern and code == NO_SUCH_RESOURCE else code
            body = {"message": "The server gave no reason.", **body, "code": code}
        elif self.modern:
            body = eras.modern_result(self.method, body)
        self.client.forget(self.rpc_id, self.size)
        self.sink.reply(messages.response(self.rpc_id, body, error=error), code)

    def take_over(self, retry: "Request") -> None:
        """Go on as the client's next round trip."""
        self.client, self.rpc_id, self.sink = retry.client, retry.rpc_id, retry.sink
        self.meta, self.greeting, self.modern = retry.meta, retry.greeting, retry.modern
        self.detour, self._beats, self.size = None, 0, retry.size
        self.client.open[self.rpc_id] = self

    def notify(self, method: str, params: Json) -> None:
        """Tell the client something about this request, if it is listening."""
        sink = self.sink
        if self.detour and not self.modern and not self.client.closed:
            sink = self.client.sink  # a legacy task's progress token lasts as long as the task
        elif self.detour:
            return
        if not self.done and sink.backlog < NOTIFY_BACKLOG_BYTES:
            sink.send(messages.notification(method, params))

    def heartbeat(self) -> None:
        if "progressToken" in self.meta:
            self._beats += 1
            beat = {"progressToken": self.meta["progressToken"], "progress": self._beats, "message": WAITING}
            self.notify("notifications/progress", beat)

    def progress(self, params: Json) -> None:
        """A server's progress, which must go on rising from where our heartbeats left it."""
        if "progressToken" in self.meta:
            lifted = {
                key: params[key] + self._beats + 1
                for key in ("progress", "total")
                if self._beats and isinstance(params.get(key), int | float)
            }
            self.notify("notifications/progress", params | lifted | {"progressToken": self.meta["progressToken"]})

    @property
    def log_level(self) -> str | None:
        """The least severe log messages that the client wants while this runs. None: no messages."""
        level = self.meta.get(eras.LOG_LEVEL) if self.modern else self.client.log_level or eras.LOG_LEVELS[0]
        return level if level in eras.LOG_LEVELS else None

    async def ask_legacy(self, question: Json, on_progress: Callable[[Json], None] = lambda params: None) -> Json:
        """Put a question to a legacy client, on this request's own stream for as long as that is open."""
        client = self.client
        return await client.ask(question, lambda: client.sink if self.done or self.detour else self.sink, on_progress)
