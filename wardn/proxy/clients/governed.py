"""The requests that need a verdict: how each becomes a call, and how the governor's commands reach its client."""

from wardn.base import trace
from wardn.base.jsontext import loads
from wardn.core.answers import Answer
from wardn.core.events import Cancelled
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
from wardn.proxy.catalog import Tool
from wardn.proxy.clients.request import Request
from wardn.proxy.gateway import Gateway
from wardn.proxy.servers.address import Server

REFUSED = 403  # for requests whose result has no place for an error; outside the range that JSON-RPC reserves
URL_ELICITATION_REQUIRED = b"-32042"
APPROVAL_FORM = {
    "type": "object",
    "properties": {"approve": {"type": "boolean", "title": "Let this call run"}},
    "required": ["approve"],
}


class GovernedRequest(Request):
    """A `tools/call`, `resources/read` or `prompts/get`. It is its own ticket."""

    _gateway: Gateway = None  # type: ignore[assignment]  # set by `submit`

    def submit(self, gateway: Gateway) -> None:
        self._gateway = gateway
        server = self._name_tool() if self.method == "tools/call" else self._name_resource_or_prompt()
        self.call.conversation, self.call.groups = self.conversation, self.client.groups
        note = self.tool.note if self.tool else ""
        gateway.run.submit(self, self.call, False, note, server.offer.all_tools if server else None)

    def cancel(self) -> None:
        if self.id and not self.done:
            self._gateway.run.post(Cancelled(self.id))
        super().cancel()

    def trace_context(self) -> Json:
        return self.meta if "traceparent" in self.meta or self._gateway.shared else trace.inherited()

    def hold(self) -> None:
        self._gateway.held.add(self)
        if not self.modern:
            self._gateway.detach(self)
        self.heartbeat()

    def finish(self, answer: Answer) -> None:
        gateway = self._gateway
        try:
            for note in gateway.snapshots.take_notes() if self.tool else ():
                answer = answer.with_notice(gateway.mask(note))
            body = answer.fields
            if answer.error:
                self._note_elicitations(answer)
            else:
                if gateway.routes_resources and self.tool and b"resource_link" in bytes(body.get("content", b"")):
                    for block in objects(loads(body["content"])):
                        if isinstance(uri := block.get("uri"), str):
                            gateway.prompts_resources.mention(self.tool.server, uri)
                if self.server_version > self.greeting.version:
                    body = eras.older_result(body, self.greeting.version)
            self.reply(body, answer.error)
        except ValueError as error:
            self.refuse(f"The call ran, but its result cannot be passed on: {error}.")

    def refuse(self, text: str) -> None:
        if self.method != "tools/call":
            missing = NO_SUCH_RESOURCE if self.method == "resources/read" else INVALID_PARAMS
            about = {"uri": self.params["uri"]} if self.method == "resources/read" else None
            return self.fail(RpcError(REFUSED if self.call.server else missing, text, about))
        result = tool_error(text)
        if not self.modern:
            self._gateway.detach(self, result)
        return self.reply(result)

    async def elicit(self, question: str) -> bool | None:
        params: Json = {"message": question, "requestedSchema": APPROVAL_FORM}
        if not self.greeting.answers("elicitation/create", params):
            return None
        try:
            answers = await self._gateway.ask(self, {"approval": {"method": "elicitation/create", "params": params}})
        except RpcError:
            return None
        answer = member(answers, "approval")
        if answer.get("action") == "accept":
            approved = member(answer, "content").get("approve")
            return approved if isinstance(approved, bool) else None
        return False if answer.get("action") == "decline" else None

    def _name_tool(self) -> Server | None:
        gateway, client, name = self._gateway, self.client, self.params["name"]
        args, tool = self.params.get("arguments") or {}, gateway.catalog.tools.get(name)
        if tool and tool.hold and gateway.reread_pins():
            tool = gateway.catalog.tools.get(name)
        if tool is None:
            veto = "no server offers this tool"
            if starting := [server.name for server in gateway.servers if not server.offer.settled]:
                veto += f" yet; still starting: {', '.join(starting)}"
            # The name is the agent's own text, and goes into the ledger.
            self.call = Call("", gateway.mask(name), args, client.agent, veto=veto)
            return None
        self.tool, server, roots = tool, tool.server, client.roots
        self.call = call = Call(
            server.name, tool.own_name, args, client.agent, tool.hints, roots.place(server), roots.uris
        )
        call.hold = tool.hold
        if not args.keys() <= tool.arguments:
            call.veto = _case_variant(tool, args)
        return server

    def _name_resource_or_prompt(self) -> Server | None:
        client, offered = self.client, self._gateway.prompts_resources
        args = {key: value for key, value in self.params.items() if key != "_meta"}
        server: Server | None
        if self.method == "prompts/get":
            server, args["name"] = offered.prompt(args["name"]) or (None, args["name"])
        else:
            server = offered.resource(args["uri"], guess=True)
        self.call = call = Call(server.name if server else "", self.method, args, client.agent, READ_ONLY)
        if server:
            call.place, call.roots = client.roots.place(server), client.roots.uris
        else:
            call.veto = f"no server offers this {self.method.partition('s/')[0]}"
        return server

    def _note_elicitations(self, answer: Answer) -> None:
        if bytes(answer.fields.get("code", b"")) == URL_ELICITATION_REQUIRED:
            for elicitation in objects(member(decoded(answer.fields), "data").get("elicitations")):
                self._gateway.expect_completion(self.call.server, elicitation, self.client)


def _case_variant(tool: Tool, args: Json) -> str:
    """A server that matches keys in any case would take `Path` for `path`, past every rule about `path`."""
    spellings = tool.spellings.copy()
    for name in args:
        if name not in tool.arguments and spellings.setdefault(name.casefold(), name) != name:
            return "an argument's name differs from another only in case; spell it as the tool's schema does"
    return ""
