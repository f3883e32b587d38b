"""A client's request, from its arrival to its reply, however many round trips that takes."""

import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

import msgspec
import trio

from wardn.base.jsontext import loads
from wardn.mcp.wire import eras, messages
from wardn.mcp.wire.eras import Greeting
from wardn.mcp.wire.messages import INTERNAL_ERROR, INVALID_PARAMS, NO_SUCH_RESOURCE, Json, RequestId, RpcError, member
from wardn.proxy.clients.reply_sink import Outlet

if TYPE_CHECKING:
    from wardn.proxy.clients.session import Session

CHATTER_BACKLOG_BYTES = 4 << 20  # with this much unread by a client, its notifications are dropped


class Detour(Protocol):
    """Where a request's reply and questions go once the client has been sent away with a handle."""

    def conclude(self, body: Json, error: bool) -> None: ...


class Request:
    __slots__ = (
        "_asking",
        "_beats",
        "deserted",
        "detour",
        "done",
        "forwarded",
        "greeting",
        "id",
        "meta",
        "method",
        "modern",
        "on_cancel",
        "outlet",
        "params",
        "session",
        "size",
    )

    def __init__(self, session: "Session", id: RequestId, method: str, params: Json, outlet: Outlet) -> None:
        self.session: Session = session
        self.id = id
        self.method = method
        self.params = params
        self.meta = member(params, "_meta")
        self.outlet = outlet
        self.greeting: Greeting = session.greeting
        self.modern = False
        self.size = 0  # of its message, in bytes
        self.done = self.forwarded = self.deserted = False
        self.detour: Detour | None = None
        self.on_cancel: Callable[[], Any] | None = None
        self._beats = 0
        self._asking: trio.Lock | None = None

    def reply(self, body: Json, error: bool = False) -> None:
        """End the request with a result or an error. Only the first ending counts."""
        if self.done:
            return
        self.done = True
        self.on_cancel = None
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
            self.session.forget(self)
            self.outlet.reply(None)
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
        self.session.forget(self)
        self.outlet.reply(messages.response(self.id, body, error=error), code)

    def take_over(self, retry: "Request") -> None:
        """Go on as the client's next round trip."""
        self.session, self.id, self.outlet = retry.session, retry.id, retry.outlet
        self.meta, self.greeting, self.modern = retry.meta, retry.greeting, retry.modern
        self.detour, self._beats, self.size = None, 0, retry.size
        self.session.open[self.id] = self

    def notify(self, method: str, params: Json) -> None:
        """Tell the client something about this request, if it is listening."""
        outlet = self.outlet
        if self.detour and not self.modern and not self.session.closed:
            outlet = self.session.outlet  # a legacy task's progress token lasts as long as the task
        elif self.detour:
            return
        if not self.done and outlet.backlog < CHATTER_BACKLOG_BYTES:
            outlet.send(messages.notification(method, params))

    def heartbeat(self, message: str) -> None:
        if "progressToken" in self.meta:
            self._beats += 1
            beat = {"progressToken": self.meta["progressToken"], "progress": self._beats, "message": message}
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
        level = self.meta.get(eras.LOG_LEVEL) if self.modern else self.session.log_level or eras.LOG_LEVELS[0]
        return level if level in eras.LOG_LEVELS else None

    async def ask(self, questions: Json) -> Json:
        """The client's answers, under the questions' keys, in whichever way its era has. Raises RpcError.

        A modern client may leave some out.
        """
        gateway = self.session.gateway
        self._asking = self._asking or trio.Lock()
        async with self._asking:
            if self.done or self.deserted:
                raise RpcError(INTERNAL_ERROR, "The request that this question belongs to is over.")
            if task := gateway.tasks.of(self):
                return await task.ask(questions)
            if self.modern:
                return await gateway.rounds.ask(self, questions)
        return {key: await self.session.questions.ask(member(questions, key), self) for key in questions}
