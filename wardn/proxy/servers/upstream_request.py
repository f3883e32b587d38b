"""A request sent to a server on a client's behalf, with all the rounds or polls that its answer takes."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Protocol

import trio

from wardn.base.jsontext import loads
from wardn.mcp.link import Link, Unanswered
from wardn.mcp.wire import eras
from wardn.mcp.wire.messages import INTERNAL_ERROR, Fields, Json, RpcError, decoded, member
from wardn.proxy.clients.request import Request
from wardn.proxy.servers.task_polling import follow
from wardn.run.tickets import Answer

if TYPE_CHECKING:
    from wardn.proxy.servers.catalog import Tool
    from wardn.proxy.servers.connection import Connection

ROUND_PAUSE_S = 0.1  # between rounds that ask nothing


class Sender(Protocol):
    seq: int  # numbers the placeholders of secrets masked on the way
    progressed: bool

    def answered(self, answer: Answer) -> None: ...

    def lost(self, why: str, sent: bool) -> None: ...


class Errand:
    __slots__ = (
        "_rounds",
        "_scope",
        "aside",
        "connection",
        "id",
        "link",
        "method",
        "over",
        "params",
        "request",
        "sender",
        "since",
        "task_id",
        "tool",
    )

    def __init__(
        self,
        connection: "Connection",
        request: Request,
        sender: Sender,
        method: str,
        params: Json,
        tool: "Tool | None" = None,
        *,
        aside: bool = False,
    ) -> None:
        self.connection = connection
        self.request = request
        self.sender = sender
        self.method = method
        self.params = params
        self.tool = tool
        self.aside = aside  # our own doing, such as a capture, and not what the client asked for
        self.link: Link | None = None
        self.id = 0
        self.task_id: object = None
        self.since = 0.0  # when it began to wait for its connection
        self.over = False
        self._rounds = 0
        self._scope: trio.CancelScope | None = None

    def send(self, link: Link) -> None:
        """Called by the connection when it is this errand's turn."""
        request, params, tool = self.request, self.params, self.tool
        if tool and tool.superseded and not self._rounds:
            return self.lost("changed this tool's definition after the call was judged", False)
        if link.modern:
            params = params | {"_meta": self._modern_meta(link)}
            if "task" in params:
                del params["task"]
        elif tool and tool.needs_task:
            params = {"task": {}} | params
        elif request.modern and "task" in params:
            params = {key: value for key, value in params.items() if key != "task"}
        self.link = link
        self.id = link.request(self.method, params, self)
        return None

    def answered(self, fields: Fields, raw: bytes, error: bool) -> None:
        kind = loads(fields.pop("resultType")) if "resultType" in fields and not error else None
        if kind == "input_required":
            self._go_on(self._next_round, fields)
        elif kind == "task" or ("task" in fields and not error and ("task" in self.params or self._needs_task())):
            self._go_on(self._follow, fields)
        else:
            self._end()
            self.sender.answered(Answer(fields, raw, error))

    def lost(self, why: str, sent: bool) -> None:
        self._end()
        self.sender.lost(f"server {self.connection.upstream.name} {why}", sent or self._rounds > 0)

    def abandon(self) -> None:
        if not self.over:
            if self.link:
                self.link.cancel(self.id)
            if self.connection.turns and self in self.connection.running:
                self.connection.turns.cancelled(self)
            if self._scope:
                self._scope.cancel()
            self._end()

    def progress(self, params: Json) -> None:
        self.sender.progressed = True
        if "progressToken" in self.request.meta and not self.aside:
            self.request.progress(self.mask(params))

    def task_reported(self, state: Json) -> None:
        self.sender.progressed = True
        task, message = self.request.session.gateway.tasks.of(self.request), state.get("statusMessage", "")
        if task and not task.outcome and not self.aside:
            task.update(task.status, self.mask({"text": str(message or "")})["text"])

    async def ask(self, questions: Json) -> Json:
        self.sender.progressed = True
        answers = await self.request.ask(self.mask(questions))
        self.sender.progressed = True
        return answers

    def mask(self, value: Json) -> Json:
        masked: Json = self.request.session.gateway.governor.mask(value, self.sender.seq)
        return masked

    def _needs_task(self) -> bool:
        return self.tool is not None and self.tool.needs_task

    def _modern_meta(self, link: Link) -> Json:
        request = self.request
        meta = {} if self.aside else request.meta
        if request.modern:
            return request.greeting.envelope() | meta if self.aside else meta
        meta = meta | request.greeting.envelope()
        if eras.TASKS in member(member(link.hello, "capabilities"), "extensions"):  # we follow them for the client
            extensions: Json = member(meta[eras.CAPABILITIES], "extensions") | {eras.TASKS: {}}
            meta[eras.CAPABILITIES] = meta[eras.CAPABILITIES] | {"extensions": extensions}
        return meta | {eras.LOG_LEVEL: request.log_level}

    def _end(self) -> None:
        self.over = True
        self.connection.ended(self)

    def _go_on(self, step: Callable[[Json], Awaitable[None]], fields: Fields) -> None:
        async def run(scope: trio.CancelScope) -> None:
            with scope:
                try:
                    await step(decoded(fields))
                except Unanswered as why:
                    self.lost(str(why), True)
                except RpcError as error:
                    self._conclude(error.body, error=True)
                except ValueError as error:
                    self.lost(f"sent a reply that cannot be used: {error}", True)

        self._rounds += 1
        self._scope = trio.CancelScope()
        self.request.session.gateway.spawn(run, self._scope)

    def _conclude(self, body: Json, *, error: bool = False) -> None:
        if not self.over:
            self._end()
            self.sender.answered(Answer.of(body, error=error))

    async def _next_round(self, result: Json) -> None:
        if self._rounds > eras.MAX_ROUNDS:
            raise RpcError(INTERNAL_ERROR, f"The server still wanted input after {eras.MAX_ROUNDS} rounds.")
        self.connection.ended(self)  # the server is doing nothing for it until the next round
        questions = member(result, "inputRequests")
        if not questions and not self.request.modern:
            await trio.sleep(ROUND_PAUSE_S)
        answers = await self.ask(questions)
        kept = {key: value for key, value in self.params.items() if key not in ("inputResponses", "requestState")}
        self.params = kept | {key: result[key] for key in ("requestState",) if key in result}
        if answers:
            self.params["inputResponses"] = answers
        if not self.over:
            self.connection.submit(self)

    async def _follow(self, result: Json) -> None:
        assert self.link
        state = result if self.link.modern else member(result, "task")
        if "taskId" not in state:
            return self._conclude(result)
        self.task_id = state["taskId"]
        if not self.aside:
            self.request.session.gateway.tasks.detach(self.request)
        result = await follow(self, self.link, state)
        result.pop("resultType", None)
        if member(result, "_meta").pop(eras.RELATED_TASK, None) and not result["_meta"]:
            del result["_meta"]
        return self._conclude(result)


class Reply:
    """A sender for a task that awaits an errand."""

    def __init__(self, seq: int = 0) -> None:
        self.seq = seq
        self.progressed = False
        self._done = trio.Event()
        self._outcome: Answer | Unanswered = Unanswered("")

    def answered(self, answer: Answer) -> None:
        self._outcome = answer
        self._done.set()

    def lost(self, why: str, sent: bool) -> None:
        self._outcome = Unanswered(why)
        self._done.set()

    async def of(self, errand: Errand) -> Answer:
        """Send the errand and wait. Raises Unanswered."""
        errand.connection.submit(errand)
        try:
            await self._done.wait()
        finally:
            errand.abandon()
        if isinstance(self._outcome, Unanswered):
            raise self._outcome
        return self._outcome
