"""A request sent to a server on a client's behalf, with all the rounds or polls that its answer takes."""

from collections.abc import Awaitable, Callable
from typing import Protocol

import msgspec
import trio

from wardn.base.jsontext import loads
from wardn.core.answers import Answer
from wardn.core.events import Answered, Lost, Progressed
from wardn.mcp.link import Link, Unanswered
from wardn.mcp.wire import eras
from wardn.mcp.wire.messages import INTERNAL_ERROR, Fields, Json, RpcError, decoded, member
from wardn.proxy.catalog import Tool
from wardn.proxy.clients.request import Request
from wardn.proxy.clients.tasks import task_of
from wardn.proxy.gateway import Gateway
from wardn.proxy.servers.address import Server
from wardn.proxy.servers.task_polling import follow

ROUND_PAUSE_S = 0.1  # between rounds that ask nothing


class Carrier(Protocol):
    """The `Traffic` of a connection."""

    server: Server
    forwarded: dict[int, "UpstreamRequest"]
    stand_ins: dict[int, "UpstreamRequest"]

    def submit(self, sent: "UpstreamRequest") -> None: ...

    def ended(self, sent: "UpstreamRequest", abandoned: bool = False) -> None: ...


class UpstreamRequest(msgspec.Struct, eq=False):
    """It waits in its carrier, is sent, and is sent again after each round of questions, until it is `over`.

    It ends with exactly one of `deliver`, `fail` and `abandon`.
    """

    gateway: Gateway
    carrier: Carrier
    request: Request
    seq: int  # numbers the placeholders of secrets masked on the way
    method: str
    params: Json
    tool: Tool | None = None
    aside: bool = False  # our own doing, such as a capture, and not what the client asked for
    link: Link | None = None
    id: int = 0  # on the link
    task_id: object = None
    since: float = 0.0  # when it began to wait for its connection
    over: bool = False
    _rounds: int = 0
    _scope: trio.CancelScope | None = None

    def deliver(self, answer: Answer) -> None:
        """Unless a subclass waits for it, the outcome goes to the governor."""
        self.carrier.forwarded.pop(self.request.id)
        self.gateway.snapshots.post(Answered(self.request.id, self.seq, self.request.call, answer))

    def fail(self, why: str, sent: bool) -> None:
        self.carrier.forwarded.pop(self.request.id)
        self.gateway.run.post(Lost(self.request.id, self.gateway.mask(why), sent))
        self.gateway.snapshots.unanswered(self.request.id)

    def send(self, link: Link) -> None:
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
        self.link, request.server_version = link, link.version
        self.id = link.request(self.method, params, self)
        return None

    def answered(self, fields: Fields, raw: bytes, error: bool) -> None:
        kind = loads(fields.pop("resultType")) if "resultType" in fields and not error else None
        if kind == "input_required":
            self._go_on(self._next_round, fields)
        elif kind == "task" or ("task" in fields and not error and ("task" in self.params or self._needs_task())):
            self._go_on(self._follow, fields)
        elif self._end():
            self.deliver(Answer(fields, raw, error))

    def lost(self, why: str, sent: bool) -> None:
        if self._end():
            self.fail(f"server {self.carrier.server.name} {why}", sent or self._rounds > 0)

    def abandon(self) -> None:
        if self._end(abandoned=True):
            if self.link:
                self.link.cancel(self.id)
            if self._scope:
                self._scope.cancel()

    def showed_life(self) -> None:
        if not self.aside:
            self.gateway.run.post(Progressed(self.request.id))

    def progress(self, params: Json) -> None:
        self.showed_life()
        if "progressToken" in self.request.meta and not self.aside:
            self.request.progress(self.mask(params))

    def task_reported(self, state: Json) -> None:
        self.showed_life()
        task, message = task_of(self.request), state.get("statusMessage", "")
        if task and not task.outcome and not self.aside:
            task.update(task.status, self.mask({"text": str(message or "")})["text"])

    def collected_by(self, id: int | None) -> None:
        """From now on, what the server says about request `id` is about this one too. None ends that."""
        stand_ins = self.carrier.stand_ins
        if id is not None:
            stand_ins[id] = stand_ins[self.id] = self
        for key in [key for key, sent in stand_ins.items() if sent is self and id is None]:
            del stand_ins[key]

    async def ask(self, questions: Json) -> Json:
        self.showed_life()
        answers = await self.gateway.ask(self.request, self.mask(questions))
        self.showed_life()
        return answers

    def mask(self, value: Json) -> Json:
        masked: Json = self.gateway.mask(value, self.seq)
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

    def _end(self, abandoned: bool = False) -> bool:
        """False if it had already ended."""
        if self.over:
            return False
        self.over = True
        self.carrier.ended(self, abandoned)
        return True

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
        self.gateway.spawn(run, self._scope)

    def _conclude(self, body: Json, *, error: bool = False) -> None:
        if self._end():
            self.deliver(Answer.of(body, error=error))

    async def _next_round(self, result: Json) -> None:
        if self._rounds > eras.MAX_ROUNDS:
            raise RpcError(INTERNAL_ERROR, f"The server still wanted input after {eras.MAX_ROUNDS} rounds.")
        self.carrier.ended(self)  # the server is doing nothing for it until the next round
        questions = member(result, "inputRequests")
        if not questions and not self.request.modern:
            await trio.sleep(ROUND_PAUSE_S)
        answers = await self.ask(questions)
        kept = {key: value for key, value in self.params.items() if key not in ("inputResponses", "requestState")}
        self.params = kept | {key: result[key] for key in ("requestState",) if key in result}
        if answers:
            self.params["inputResponses"] = answers
        if not self.over:
            self.carrier.submit(self)

    async def _follow(self, result: Json) -> None:
        assert self.link
        state = result if self.link.modern else member(result, "task")
        if "taskId" not in state:
            return self._conclude(result)
        self.task_id = state["taskId"]
        if not self.aside:
            self.gateway.detach(self.request)
        result = await follow(self, self.link, state)
        result.pop("resultType", None)
        if member(result, "_meta").pop(eras.RELATED_TASK, None) and not result["_meta"]:
            del result["_meta"]
        return self._conclude(result)


class AwaitedRequest(UpstreamRequest):
    """One whose outcome a task waits for."""

    _done: trio.Event = msgspec.field(default_factory=trio.Event)
    _outcome: Answer | Unanswered | None = None

    async def result(self) -> Answer:
        """Send it and wait. Raises Unanswered."""
        self.carrier.submit(self)
        try:
            await self._done.wait()
        finally:
            self.abandon()
        if not isinstance(self._outcome, Answer):
            raise self._outcome or Unanswered("gave no answer")
        return self._outcome

    def deliver(self, answer: Answer) -> None:
        self._outcome = answer
        self._done.set()

    def fail(self, why: str, sent: bool) -> None:
        self._outcome = Unanswered(why)
        self._done.set()
