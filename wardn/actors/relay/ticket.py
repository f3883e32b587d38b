"""A governed MCP request as the governor sees it."""

from typing import Any

import msgspec

from wardn.actors.relay.catalog import Tool
from wardn.actors.relay.errand import Errand, Reply
from wardn.actors.relay.request import Request
from wardn.actors.relay.upstream import Upstream
from wardn.actors.tickets import Answer, Answered, Cancelled, Lost, Ticket, unknown_tool
from wardn.base.jsontext import loads
from wardn.core.calls import Call
from wardn.mcp import eras
from wardn.mcp.link import Unanswered
from wardn.mcp.messages import INVALID_PARAMS, NO_SUCH_RESOURCE, Json, RpcError, decoded, member, objects

REFUSED = 403  # for requests whose result has no place for an error; outside the range that JSON-RPC reserves
URL_ELICITATION_REQUIRED = b"-32042"
WAITING = "wardn is holding this call for a person to approve."
APPROVAL_FORM = {
    "type": "object",
    "properties": {"approve": {"type": "boolean", "title": "Let this call run"}},
    "required": ["approve"],
}


class McpTicket(Ticket):
    __slots__ = ("_errand", "_gateway", "_tool", "_upstream", "request")

    def __init__(self, call: Call, request: Request, upstream: Upstream | None, tool: Tool | None = None) -> None:
        super().__init__(call)
        self.request = request
        self._gateway = request.session.gateway
        self._upstream = upstream
        self._tool = tool
        self._errand: Errand | None = None
        request.on_cancel = self._cancelled

    def forward(self) -> None:
        request, gateway = self.request, self._gateway
        gateway.governor_called(self)
        request.forwarded = True
        if self._upstream is None:
            return self.lost("no server has this", False)
        if self._tool:
            params = request.params | {"name": self.call.tool, "arguments": msgspec.Raw(self.encoded)}
        else:
            params = self.call.args | ({"_meta": request.meta} if request.meta else {})
        connection = self._upstream.connection(request.modern)
        if request.modern and eras.LOG_LEVEL in request.meta and (level := request.log_level):
            connection.lower_log_level(level)
        self._errand = Errand(connection, request, self, request.method, params, self._tool)
        return connection.submit(self._errand)

    def answered(self, answer: Answer) -> None:
        self._gateway.post(Answered(self, answer))

    def lost(self, why: str, sent: bool) -> None:
        self._gateway.post(Lost(self, self._gateway.governor.mask(why), sent))

    def finish(self, answer: Answer) -> None:
        request, errand, body = self.request, self._errand, answer.fields
        self._gateway.governor_called(self)
        self._errand = None
        try:
            if answer.error:
                self._note_elicitations(answer)
            elif errand and errand.link:
                if (
                    self._gateway.routes_resources
                    and self._tool
                    and b"resource_link" in bytes(body.get("content", b""))
                ):
                    for block in objects(loads(body["content"])):
                        if isinstance(uri := block.get("uri"), str):
                            self._gateway.library.mention(self._tool.upstream, uri)
                if errand.link.version > request.greeting.version:
                    body = eras.older_result(body, request.greeting.version)
            request.reply(body, answer.error)
        except ValueError as error:
            self.refuse(f"The call ran, but its result cannot be passed on: {error}.")

    def refuse(self, text: str) -> None:
        request = self.request
        self._gateway.governor_called(self)
        if request.method != "tools/call":
            missing = NO_SUCH_RESOURCE if request.method == "resources/read" else INVALID_PARAMS
            about = {"uri": request.params["uri"]} if request.method == "resources/read" else None
            return request.fail(RpcError(REFUSED if self._upstream else missing, text, about))
        result = {"content": [{"type": "text", "text": text}], "isError": True}
        if not request.modern:
            self._gateway.tasks.detach(request, result)
        return request.reply(result)

    def hold(self) -> None:
        self._gateway.governor_called(self)
        self._gateway.held.add(self.request)
        if not self.request.modern:
            self._gateway.tasks.detach(self.request)
        self.request.heartbeat(WAITING)

    def abandon(self) -> None:
        self._gateway.governor_called(self)
        if self._errand:
            self._errand.abandon()
            self._errand = None

    def lacks(self, tool: str) -> bool:
        upstream = self._upstream
        return upstream is None or (upstream.spec.offers(tool) and tool not in upstream.tools)

    async def read(self, tool: str, args: dict[str, Any]) -> Answer | None:
        if self._upstream is None:
            return None
        if self.lacks(tool):  # a recipe meant for another server; some would answer it without an error
            return unknown_tool(tool)
        reply, connection = Reply(self.seq), self._upstream.connection(self.request.modern)
        params = {"name": tool, "arguments": args}
        try:
            return await reply.of(Errand(connection, self.request, reply, "tools/call", params, aside=True))
        except Unanswered:
            return None

    async def ask(self, question: str) -> bool | None:
        params: Json = {"message": question, "requestedSchema": APPROVAL_FORM}
        if not self.request.greeting.answers("elicitation/create", params):
            return None
        try:
            answers = await self.request.ask({"approval": {"method": "elicitation/create", "params": params}})
        except RpcError:
            return None
        answer = member(answers, "approval")
        if answer.get("action") == "accept":
            approved = member(answer, "content").get("approve")
            return approved if isinstance(approved, bool) else None
        return False if answer.get("action") == "decline" else None

    def _cancelled(self) -> None:
        self._gateway.held.discard(self.request)
        self._gateway.post(Cancelled(self))

    def _note_elicitations(self, answer: Answer) -> None:
        if self._upstream and bytes(answer.fields.get("code", b"")) == URL_ELICITATION_REQUIRED:
            for elicitation in objects(member(decoded(answer.fields), "data").get("elicitations")):
                self._gateway.expect_completion(self._upstream.name, elicitation, self.request.session)
