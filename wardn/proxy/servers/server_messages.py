"""Route a server's notifications and requests to a client, and its stderr to the log."""

import math
from contextlib import nullcontext

import trio

from wardn.base import log, stderr_writer
from wardn.mcp.link import Link
from wardn.mcp.wire import eras, messages
from wardn.mcp.wire.messages import INTERNAL_ERROR, NO_SUCH_METHOD, Json, RequestId, RpcError, ServerMessage, member
from wardn.proxy.clients.client import NOTIFY_BACKLOG_BYTES
from wardn.proxy.clients.tasks import task_of
from wardn.proxy.gateway import Gateway
from wardn.proxy.servers.list_changes import ListChanges
from wardn.proxy.servers.tool_list import ToolList
from wardn.proxy.servers.traffic import Traffic
from wardn.proxy.servers.upstream_request import UpstreamRequest

MAX_QUESTIONS = 1000
MAX_KEY_BLOCK = 1 << 14
MAX_LOG_LINE = 4000


class ServerMessages:
    """The listener of one link."""

    def __init__(self, gateway: Gateway, traffic: Traffic, changes: ListChanges, tools: ToolList) -> None:
        self.nursery: trio.Nursery | None = None  # it ends with the link
        self._gateway, self._traffic, self._changes, self._tools = gateway, traffic, changes, tools
        self._server = traffic.server
        self._questions: dict[RequestId, trio.CancelScope] = {}
        self._unlogged = ""

    async def room(self) -> None:
        await self._gateway.run.room_for_results(self._server.name)
        if self._gateway.backpressure:
            await self._gateway.backpressure()

    def heard(self, link: Link, message: ServerMessage, about: int | None) -> None:
        method, params = message.method or "", message.params or {}
        if message.id is not None:
            self._take_question(link, message.id, method, params, about)
        elif method == "notifications/progress":
            if sent := self._request_with(link, params.get("progressToken")):
                sent.progress(params)
        elif method == "notifications/cancelled":
            id = params.get("requestId")
            if isinstance(id, int | str) and id in self._questions:
                self._questions[id].cancel()
        elif method == "notifications/subscriptions/acknowledged":
            self._changes.acknowledged(link, params)
        elif not self._changes.is_current(params) or method.startswith("notifications/tasks"):
            return
        elif method == "notifications/tools/list_changed":
            self._tools.changed(self._traffic)
        elif method in ("notifications/prompts/list_changed", "notifications/resources/list_changed"):
            self._gateway.list_changed(method.split("/")[1])
        elif method == "notifications/resources/updated":
            uri = str(params.get("uri"))
            shown = params | {"uri": self._gateway.prompts_resources.uris.shown(uri)}
            self._gateway.listeners.resource_updated(self._server, self._changes.eras, uri, shown)
        elif method.startswith("notifications/"):
            self._pass_on(link, method, params, about)

    def complained(self, lines: str) -> None:
        self._unlogged += lines + "\n"
        # A private key is recognised only whole.
        if (
            self._unlogged.rfind("-----BEGIN") <= self._unlogged.rfind("-----END")
            or len(self._unlogged) > MAX_KEY_BLOCK
        ):
            self.flush_log()

    def flush_log(self) -> None:
        text, self._unlogged = self._unlogged, ""
        name = self._server.name
        for line in self._gateway.mask(text).splitlines()[: stderr_writer.BACKLOG] if text else ():
            log.info(f"[{name}] {line[:MAX_LOG_LINE]}", server=name)

    def input_schema(self, tool: str) -> Json:
        return member(self._server.offer.tools.get(tool), "inputSchema")

    def _request_with(self, link: Link, id: object) -> UpstreamRequest | None:
        if not isinstance(id, int):
            return None
        found = link.open.get(id)
        return found if isinstance(found, UpstreamRequest) else self._traffic.stand_ins.get(id)

    def _candidates(self, link: Link, params: Json, about: int | None) -> tuple[list[UpstreamRequest], bool]:
        """The requests that may have caused a message, and whether the server said so itself."""
        running = self._traffic.running
        if (task := member(member(params, "_meta"), eras.RELATED_TASK).get("taskId")) is not None:
            del params["_meta"][eras.RELATED_TASK]
            return [sent for sent in running if sent.task_id == task], True
        if about is not None:
            return [sent] if (sent := self._request_with(link, about)) else [], True
        return list(running), False

    def _pass_on(self, link: Link, method: str, params: Json, about: int | None) -> None:
        gateway = self._gateway
        candidates, certain = self._candidates(link, params, about)
        is_log, attribution = method == "notifications/message", self._traffic.attribution
        if attribution and not certain and not attribution.is_clear(candidates):
            candidates = []
        for sent in candidates:
            if not is_log or _reaches(params, sent.request.log_level):
                if len(candidates) == 1:
                    sent.showed_life()
                if sent.request.sink.backlog < NOTIFY_BACKLOG_BYTES:
                    sent.request.notify(method, sent.mask(params))
                return
        client = gateway.sole
        if method == "notifications/elicitation/complete":
            client = gateway.elicitations.pop(f"{self._server.name}\0{params.get('elicitationId')}", client)
        wanted = client and client.initialized and not client.closed and not candidates
        if client and wanted and (not is_log or _reaches(params, client.log_level or eras.LOG_LEVELS[0])):
            client.notify(messages.notification(method, gateway.mask(params)))

    def _take_question(self, link: Link, id: RequestId, method: str, params: Json, about: int | None) -> None:
        if len(self._questions) >= MAX_QUESTIONS or id in self._questions or not self.nursery:
            return link.respond(id, RpcError(INTERNAL_ERROR, "Too many open questions, or an id used twice."))
        candidates, certain = self._candidates(link, params, about)
        self._questions[id] = scope = trio.CancelScope()

        async def relay() -> None:
            with scope:
                try:
                    attribution = None if certain else self._traffic.attribution
                    askers = await attribution.askers(candidates) if attribution else candidates
                    # Among one client's calls any will do; best is the latest that is not already away.
                    sent = min(reversed(askers), key=lambda asker: asker.request.detour is not None, default=None)
                    async with (
                        attribution.waiting(sent) if attribution and sent and len(askers) == 1 else nullcontext()
                    ):
                        answer = await self._answer(sent, {"method": method, "params": params})
                    link.respond(id, answer)
                except RpcError as error:
                    link.respond(id, error)
            del self._questions[id]

        return self.nursery.start_soon(relay)

    async def _answer(self, sent: UpstreamRequest | None, question: Json) -> Json:
        gateway, method = self._gateway, question["method"]
        client = sent.request.client if sent else gateway.sole
        if client is None:
            raise RpcError(NO_SUCH_METHOD, "This server is shared, and can ask a client only during its call.")
        greeting = sent.request.greeting if sent else client.greeting
        if greeting.version == eras.MODERN and not greeting.answers(method, question["params"]):
            raise RpcError(NO_SUCH_METHOD, f"The client does not support {method}.")
        if greeting.version == eras.MODERN and method == "roots/list" and (not sent or client.roots.just_asked):
            return await client.roots.when_known()
        if "elicitationId" in question["params"]:
            gateway.expect_completion(self._server.name, question["params"], client)
        if sent and (sent.request.modern or task_of(sent.request)):
            answer = (await sent.ask({"question": question})).get("question")
            if not isinstance(answer, dict):
                raise RpcError(INTERNAL_ERROR, "The client gave no answer.")
            return answer
        if greeting.version == eras.MODERN:
            raise RpcError(INTERNAL_ERROR, "This client can be asked only during a call.")
        if sent:
            sent.showed_life()
        masked = sent.mask(question) if sent else gateway.mask(question)
        if method == "roots/list":
            client.roots.given_at = math.inf
        ask = sent.request.ask_legacy if sent else client.ask
        answer = await ask(masked, on_progress=self._progress_back)
        if method == "roots/list":
            client.roots.given_at = trio.current_time()
        return answer

    def _progress_back(self, params: Json) -> None:
        if link := self._traffic.link:
            link.notify("notifications/progress", params)


def _reaches(params: Json, threshold: str | None) -> bool:
    level, levels = params.get("level"), eras.LOG_LEVELS
    return threshold is not None and (level not in levels or levels.index(level) >= levels.index(threshold))
