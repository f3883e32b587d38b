"""A governed MCP request as the governor sees it: the ticket, and how a request becomes one."""

from typing import Any

import msgspec

from wardn.base.jsontext import loads
from wardn.mcp.link import Unanswered
from wardn.mcp.wire import eras
from wardn.mcp.wire.messages import (
    INVALID_PARAMS,
    NO_SUCH_RESOURCE,
    Json,
    RpcError,
    decoded,
    member,
    objects,
    tool_error,
)
from wardn.policy.calls import READ_ONLY, Call
from wardn.proxy.clients.request import Request
from wardn.proxy.servers.catalog import Tool
from wardn.proxy.servers.upstream import Upstream
from wardn.proxy.servers.upstream_request import Errand, Reply
from wardn.run.tickets import Answer, Answered, Arrived, Cancelled, Lost, Ticket, unknown_tool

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
        result = tool_error(text)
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


def call_tool(request: Request) -> None:
    session, name = request.session, request.params["name"]
    gateway, args = session.gateway, request.params.get("arguments") or {}
    tool = gateway.catalog.tools.get(name)
    if tool and tool.hold and gateway.reread_pins():
        tool = gateway.catalog.tools.get(name)
    if tool is None:
        name = gateway.governor.mask(name)  # it is the agent's own text, and goes into the ledger
        veto = "no server offers this tool"
        if starting := [up.name for up in gateway.upstreams if not up.main.settled.is_set()]:
            veto += f" yet; still starting: {', '.join(starting)}"
        ticket = McpTicket(Call("", name, args, session.agent, veto=veto), request, None)
    else:
        upstream, roots = tool.upstream, session.roots
        call = Call(upstream.name, tool.own_name, args, session.agent, tool.hints, roots.place(upstream), roots.uris)
        call.hold = tool.hold
        if not args.keys() <= tool.arguments:
            call.veto = _case_variant(tool, args)
        ticket = McpTicket(call, request, upstream, tool)
        ticket.note = tool.note
    gateway.post(Arrived(ticket))


def _case_variant(tool: Tool, args: Json) -> str:
    """A server that matches keys in any case would take `Path` for `path`, past every rule about `path`."""
    spellings = {name.casefold(): name for name in tool.arguments}
    for name in args:
        if name not in tool.arguments and spellings.setdefault(name.casefold(), name) != name:
            return "an argument's name differs from another only in case; spell it as the tool's schema does"
    return ""


def read_resource_or_prompt(request: Request) -> None:
    session, args = request.session, {key: value for key, value in request.params.items() if key != "_meta"}
    library = session.gateway.library
    upstream: Upstream | None
    if request.method == "prompts/get":
        upstream, args["name"] = library.prompt(args["name"]) or (None, args["name"])
    else:
        upstream = library.resource(args["uri"], guess=True)
    call = Call(upstream.name if upstream else "", request.method, args, session.agent, READ_ONLY)
    if upstream:
        call.place, call.roots = session.roots.place(upstream), session.roots.uris
    else:
        call.veto = f"no server offers this {request.method.partition('s/')[0]}"
    session.gateway.post(Arrived(McpTicket(call, request, upstream)))
