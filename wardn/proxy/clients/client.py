"""What is known of one client, and the way to tell it and ask it things."""

import itertools
import os
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

import trio

from wardn.mcp.wire import eras, messages
from wardn.mcp.wire.eras import Greeting
from wardn.mcp.wire.messages import INTERNAL_ERROR, NO_SUCH_METHOD, Json, RequestId, RpcError, member
from wardn.proxy.clients.reply_sink import ReplySink
from wardn.proxy.clients.roots import Roots

NOTIFY_BACKLOG_BYTES = 4 << 20  # with this much unread by a client, its notifications are dropped
GONE = "The client has gone."

R = TypeVar("R")

_NO_GREETING = Greeting()


class _Question:
    def __init__(self, on_progress: Callable[[Json], None]) -> None:
        self.on_progress = on_progress
        self.done = trio.Event()
        self.outcome: Json | RpcError = RpcError(INTERNAL_ERROR, GONE)


class Client(Generic[R]):
    """It goes from `initialized` to `input_ended`, after which it is asked nothing, to `closed`. `R` is `Request`."""

    def __init__(self, agent: str, sink: ReplySink, version: str, groups: tuple[str, ...] = ()) -> None:
        self.agent, self.groups = agent, groups
        self.sink = sink  # for what belongs to no request
        self.version = version
        self.greeting = _NO_GREETING
        self.log_level = ""
        self.roots = Roots()
        self.open: dict[RequestId, R] = {}
        self.open_bytes = 0
        self.questions: dict[RequestId | None, _Question] = {}  # ours, that it has yet to answer
        self.initialized = False  # a legacy client may now be sent requests and notifications
        self.input_ended = self.closed = False
        self.changed = trio.lowlevel.ParkingLot()
        self.question_ids: Iterator[RequestId] = itertools.count(1)  # our own, since servers' may collide

    def forget(self, id: RequestId, size: int) -> None:
        if self.open.pop(id, None):
            self.open_bytes -= size
        if self.changed:
            self.changed.unpark_all()

    def notify(self, text: bytes) -> None:
        """Send a notification that belongs to no request."""
        if not self.closed and self.sink.backlog < NOTIFY_BACKLOG_BYTES:
            self.sink.send(text)

    async def ask(
        self,
        question: Json,
        sink: Callable[[], ReplySink] | None = None,
        on_progress: Callable[[Json], None] = lambda params: None,
    ) -> Json:
        """A legacy client's result. Raises RpcError. Cancelling the task withdraws the question."""
        while not self.initialized and not self.input_ended:
            await self.changed.park()
        method, params = str(question.get("method")), dict(member(question, "params"))
        if method in eras.QUESTIONS and eras.QUESTIONS[method] not in self.greeting.capabilities:
            raise RpcError(NO_SUCH_METHOD, f"The client does not support {method}.")
        if self.input_ended:
            raise RpcError(INTERNAL_ERROR, GONE)
        id, meta, sink = next(self.question_ids), member(params, "_meta"), sink or (lambda: self.sink)
        if "progressToken" in meta:
            params["_meta"] = meta | {"progressToken": id}
        if params.get("mode") == "url":  # the modern era dropped this field
            params.setdefault("elicitationId", os.urandom(8).hex())
        token = {"progressToken": meta.get("progressToken")}
        self.questions[id] = asked = _Question(lambda progress: on_progress(progress | token))
        sink().send(messages.request(id, method, params))
        try:
            await asked.done.wait()
        finally:
            if self.questions.pop(id, None) and not self.input_ended:
                sink().send(messages.notification("notifications/cancelled", {"requestId": id}))
        if isinstance(asked.outcome, RpcError):
            raise asked.outcome
        if method == "roots/list":
            self.roots.learn(asked.outcome)
        return asked.outcome

    def take_answer(self, id: RequestId | None, message: Json) -> None:
        if question := self.questions.pop(id, None):
            failed = message.get("error") is not None
            question.outcome = RpcError.of(member(message, "error")) if failed else member(message, "result")
            question.done.set()

    def stop_asking(self) -> None:
        self.input_ended = True
        for question in self.questions.values():
            question.done.set()
        self.changed.unpark_all()
