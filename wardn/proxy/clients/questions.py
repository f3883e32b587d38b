"""Requests to a legacy client. They get ids of ours, because servers choose theirs independently."""

import itertools
import os
from collections.abc import Callable
from typing import TYPE_CHECKING

import trio

from wardn.mcp.wire import eras, messages
from wardn.mcp.wire.messages import INTERNAL_ERROR, NO_SUCH_METHOD, Json, RequestId, RpcError, member
from wardn.proxy.clients.reply_sink import Outlet
from wardn.proxy.clients.request import Request

if TYPE_CHECKING:
    from wardn.proxy.clients.session import Session

GONE = "The client has gone."


class _Question:
    def __init__(self, on_progress: Callable[[Json], None]) -> None:
        self.on_progress = on_progress
        self.done = trio.Event()
        self.outcome: Json | RpcError = RpcError(INTERNAL_ERROR, GONE)


class Questions:
    __slots__ = ("_ids", "_session", "open")

    def __init__(self, session: "Session") -> None:
        self.open: dict[RequestId | None, _Question] = {}
        self._session = session
        self._ids = itertools.count(1)

    async def ask(
        self, question: Json, about: Request | None, on_progress: Callable[[Json], None] = lambda params: None
    ) -> Json:
        """The client's result. Raises RpcError. Cancelling the task withdraws the question."""
        session = self._session
        await session.until_initialized()
        method, params = str(question.get("method")), dict(member(question, "params"))
        if method in eras.QUESTIONS and eras.QUESTIONS[method] not in session.greeting.capabilities:
            raise RpcError(NO_SUCH_METHOD, f"The client does not support {method}.")
        if session.deaf:
            raise RpcError(INTERNAL_ERROR, GONE)
        id, meta = next(self._ids), member(params, "_meta")
        if "progressToken" in meta:
            params["_meta"] = meta | {"progressToken": id}
        if params.get("mode") == "url":  # the modern era dropped this field
            params.setdefault("elicitationId", os.urandom(8).hex())
        token = {"progressToken": meta.get("progressToken")}
        self.open[id] = asked = _Question(lambda progress: on_progress(progress | token))
        self._outlet_for(about).send(messages.request(id, method, params))
        try:
            await asked.done.wait()
        finally:
            if self.open.pop(id, None) and not session.deaf:
                self._outlet_for(about).send(messages.notification("notifications/cancelled", {"requestId": id}))
        if isinstance(asked.outcome, RpcError):
            raise asked.outcome
        if method == "roots/list":
            session.roots.learn(asked.outcome)
        return asked.outcome

    def answered(self, id: RequestId | None, message: Json) -> None:
        if question := self.open.pop(id, None):
            failed = message.get("error") is not None
            question.outcome = RpcError.of(member(message, "error")) if failed else member(message, "result")
            question.done.set()

    def progressed(self, params: Json) -> None:
        if isinstance(token := params.get("progressToken"), int) and token in self.open:
            self.open[token].on_progress(params)

    def give_up(self) -> None:
        for question in self.open.values():
            question.done.set()

    def _outlet_for(self, request: Request | None) -> Outlet:
        return request.outlet if request and not request.done and not request.detour else self._session.outlet
