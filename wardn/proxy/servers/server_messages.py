"""What a server says unasked during one life, and which client, if any, is to hear it."""

import math
from contextlib import nullcontext
from typing import TYPE_CHECKING

import trio

from wardn.base import log
from wardn.mcp.link import Link
from wardn.mcp.wire import eras, messages
from wardn.mcp.wire.messages import INTERNAL_ERROR, NO_SUCH_METHOD, Json, RequestId, RpcError, ServerMessage, member
from wardn.proxy.clients.request import CHATTER_BACKLOG_BYTES
from wardn.proxy.servers.upstream_request import Errand

if TYPE_CHECKING:
    from wardn.proxy.servers.connection import Connection

MAX_QUESTIONS = 1000
MAX_KEY_BLOCK = 1 << 14
MAX_LOG_LINE = 4000


class Hearing:
    def __init__(self, connection: "Connection") -> None:
        self.nursery: trio.Nursery | None = None  # that of the link's life
        self._connection = connection
        self._upstream = connection.upstream
        self._gateway = connection.gateway
        self._questions: dict[RequestId, trio.CancelScope] = {}
        self._unlogged = ""
        self.room = self._gateway.room

    def heard(self, link: Link, message: ServerMessage, about: int | None) -> None:
        method, params = message.method or "", message.params or {}
        if message.id is not None:
            self._take_question(link, message.id, method, params, about)
        elif method == "notifications/progress":
            if errand := self._errand(link, params.get("progressToken")):
                errand.progress(params)
        elif method == "notifications/cancelled":
            id = params.get("requestId")
            if isinstance(id, int | str) and id in self._questions:
                self._questions[id].cancel()
        elif method == "notifications/subscriptions/acknowledged":
            self._connection.watch.acknowledged(link, params)
        elif not self._connection.watch.is_current(params) or method.startswith("notifications/tasks"):
            return
        elif method == "notifications/tools/list_changed":
            self._upstream.tools_changed(self._connection)
        elif method in ("notifications/prompts/list_changed", "notifications/resources/list_changed"):
            self._gateway.list_changed(method.split("/")[1])
        elif method == "notifications/resources/updated":
            self._gateway.subscriptions.resource_updated(self._connection, params)
        elif method.startswith("notifications/"):
            self._pass_on(link, method, params, about)

    def complained(self, lines: str) -> None:
        self._unlogged += lines + "\n"
        # A private key is recognised only whole.
        if (
            self._unlogged.rfind("-----BEGIN") <= self._unlogged.rfind("-----END")
            or len(self._unlogged) > MAX_KEY_BLOCK
        ):
            self.finish()

    def finish(self) -> None:
        text, self._unlogged = self._unlogged, ""
        name = self._upstream.name
        for line in self._gateway.governor.mask(text).splitlines()[: log.BACKLOG] if text else ():
            log.info(f"[{name}] {line[:MAX_LOG_LINE]}", server=name)

    def input_schema(self, tool: str) -> Json:
        return member(self._upstream.tools.get(tool), "inputSchema")

    def _errand(self, link: Link, id: object) -> Errand | None:
        if not isinstance(id, int):
            return None
        found = link.open.get(id)
        if isinstance(found, Errand):
            return found
        stand_ins = self._connection.stand_ins
        return stand_ins.get(id) or next((errand for errand in stand_ins.values() if errand.id == id), None)

    def _candidates(self, link: Link, params: Json, about: int | None) -> tuple[list[Errand], bool]:
        """The errands that may have caused a message, and whether the server said so itself."""
        running = self._connection.running
        if (task := member(member(params, "_meta"), eras.RELATED_TASK).get("taskId")) is not None:
            del params["_meta"][eras.RELATED_TASK]
            return [errand for errand in running if errand.task_id == task], True
        if about is not None:
            return [errand] if (errand := self._errand(link, about)) else [], True
        return list(running), False

    def _pass_on(self, link: Link, method: str, params: Json, about: int | None) -> None:
        gateway = self._gateway
        candidates, certain = self._candidates(link, params, about)
        is_log, turns = method == "notifications/message", self._connection.turns
        if turns and not certain and not turns.is_clear(candidates):
            candidates = []
        for errand in candidates:
            if not is_log or _reaches(params, errand.request.log_level):
                errand.sender.progressed |= len(candidates) == 1
                if errand.request.outlet.backlog < CHATTER_BACKLOG_BYTES:
                    errand.request.notify(method, errand.mask(params))
                return
        session = gateway.sole
        if method == "notifications/elicitation/complete":
            session = gateway.elicitations.pop(f"{self._upstream.name}\0{params.get('elicitationId')}", session)
        wanted = session and session.initialized and not session.closed and not candidates
        if session and wanted and (not is_log or _reaches(params, session.log_level or eras.LOG_LEVELS[0])):
            session.notify(messages.notification(method, gateway.governor.mask(params)))

    def _take_question(self, link: Link, id: RequestId, method: str, params: Json, about: int | None) -> None:
        if len(self._questions) >= MAX_QUESTIONS or id in self._questions or not self.nursery:
            return link.respond(id, RpcError(INTERNAL_ERROR, "Too many open questions, or an id used twice."))
        candidates, certain = self._candidates(link, params, about)
        self._questions[id] = scope = trio.CancelScope()

        async def relay() -> None:
            with scope:
                try:
                    turns = None if certain else self._connection.turns
                    askers = await turns.askers(candidates) if turns else candidates
                    # Among one client's calls any will do; best is the latest that is not already away.
                    errand = min(reversed(askers), key=lambda asker: asker.request.detour is not None, default=None)
                    async with turns.waiting(errand) if turns and errand and len(askers) == 1 else nullcontext():
                        answer = await self._answer(errand, {"method": method, "params": params})
                    link.respond(id, answer)
                except RpcError as error:
                    link.respond(id, error)
            del self._questions[id]

        return self.nursery.start_soon(relay)

    async def _answer(self, errand: Errand | None, question: Json) -> Json:
        gateway, method = self._gateway, question["method"]
        session = errand.request.session if errand else gateway.sole
        if session is None:
            raise RpcError(NO_SUCH_METHOD, "This server is shared, and can ask a client only during its call.")
        greeting = errand.request.greeting if errand else session.greeting
        if greeting.version == eras.MODERN and not greeting.answers(method, question["params"]):
            raise RpcError(NO_SUCH_METHOD, f"The client does not support {method}.")
        if greeting.version == eras.MODERN and method == "roots/list" and (not errand or session.roots.just_asked):
            return await session.roots.when_known()
        if "elicitationId" in question["params"]:
            gateway.expect_completion(self._upstream.name, question["params"], session)
        if errand and (errand.request.modern or gateway.tasks.of(errand.request)):
            answer = (await errand.ask({"question": question})).get("question")
            if not isinstance(answer, dict):
                raise RpcError(INTERNAL_ERROR, "The client gave no answer.")
            return answer
        if greeting.version == eras.MODERN:
            raise RpcError(INTERNAL_ERROR, "This client can be asked only during a call.")
        if errand:
            errand.sender.progressed = True
        masked = errand.mask(question) if errand else gateway.governor.mask(question)
        if method == "roots/list":
            session.roots.given_at = math.inf
        answer = await session.questions.ask(masked, errand.request if errand else None, self._progress_back)
        if method == "roots/list":
            session.roots.given_at = trio.current_time()
        return answer

    def _progress_back(self, params: Json) -> None:
        if link := self._connection.link:
            link.notify("notifications/progress", params)


def _reaches(params: Json, threshold: str | None) -> bool:
    level, levels = params.get("level"), eras.LOG_LEVELS
    return threshold is not None and (level not in levels or levels.index(level) >= levels.index(threshold))
