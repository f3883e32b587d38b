"""What a client is told that it may use: all servers' capabilities, lists and completions, less what is hidden."""

import trio

from wardn.mcp.wire import eras
from wardn.mcp.wire.messages import INTERNAL_ERROR, INVALID_PARAMS, Json, RpcError, decoded, member
from wardn.proxy.clients.client import Client
from wardn.proxy.clients.request import Request
from wardn.proxy.gateway import Gateway, ask_all
from wardn.proxy.prompts_resources import LISTS
from wardn.proxy.servers.address import Relay, Relist, Server

RELIST_WAIT_S = 2.0
FRESH_S = 1.0
COMPLETE_S = 30.0


def hello(gateway: Gateway, request: Request) -> None:
    _check_required(gateway)
    told: Json = {"capabilities": capabilities(gateway, modern=request.modern)}
    if instructions := _instructions(gateway, request.client):
        told["instructions"] = instructions
    if request.modern:
        request.reply(told | {"supportedVersions": [eras.MODERN], "_meta": {eras.SERVER_INFO: eras.WARDN_INFO}})
    else:
        request.reply(told | {"protocolVersion": request.greeting.version, "serverInfo": eras.WARDN_INFO})


def capabilities(gateway: Gateway, *, modern: bool) -> Json:
    # A server that is not up yet may offer anything, and a client asks only once.
    unknown = any(not server.offer.hello and not server.offer.settled for server in gateway.servers)
    theirs = [server.capabilities for server in gateway.servers]
    ours: Json = {"tools": {"listChanged": True}}
    for name in ("prompts", "resources", "completions", "logging"):
        if unknown or gateway.prompts_resources.offering(name):
            ours[name] = {"listChanged": True} if name in ("prompts", "resources") else {}
    if unknown or any(member(offered, "resources").get("subscribe") for offered in theirs):
        ours["resources"]["subscribe"] = True
    for name in ("experimental", "extensions"):
        merged = {key: value for offered in theirs for key, value in member(offered, name).items()}
        if merged := {key: value for key, value in merged.items() if key != eras.TASKS}:
            ours[name] = merged
    if gateway.offers_tasks() and modern:
        ours["extensions"] = member(ours, "extensions") | {eras.TASKS: {}}
    elif gateway.offers_tasks():
        ours["tasks"] = {"list": {}, "cancel": {}, "requests": {"tools": {"call": {}}}}
    return ours


def _check_required(gateway: Gateway) -> None:
    for server in gateway.servers:
        if server.spec.required and not server.offer.hello and (server.offer.settled or gateway.started.is_set()):
            state = gateway.run.server_health[server.name]
            raise RpcError(INTERNAL_ERROR, f"server {server.name} is required, but is {state}")


def _instructions(gateway: Gateway, client: Client[Request]) -> str:
    """The servers' own, less those of a server whose tools are all hidden from this agent."""
    seen = {tool.server for tool in gateway.catalog.tools.values() if gateway.shows(tool, client)}
    texts = {
        server.name: gateway.catalog.instructions(server)
        for server in gateway.servers
        if server in seen or not server.offer.tools
    }
    named = [text if len(gateway.servers) == 1 else f"## {name}\n\n{text}" for name, text in texts.items() if text]
    return str(gateway.mask("\n\n".join(named))) if named else ""


async def list_tools(gateway: Gateway, request: Request) -> None:
    _refuse_cursor(request)
    if not gateway.has_listed:
        await gateway.started.wait()
        _check_required(gateway)
    fresh_s = 0 if gateway.has_listed else FRESH_S
    with trio.move_on_after(RELIST_WAIT_S if gateway.has_listed else gateway.first_list_s()):
        await ask_all(gateway.servers, lambda: Relist(request.modern, fresh_s))  # not every server announces a change
    gateway.has_listed = True
    gateway.reread_pins()
    tools = [
        tool.shown if request.modern else eras.legacy_tool(tool.shown)
        for tool in gateway.catalog.tools.values()
        if gateway.shows(tool, request.client)
    ]
    request.reply({"tools": gateway.run.rules.screening.tools(tools)})


async def list_prompts_resources(gateway: Gateway, request: Request) -> None:
    capability, key, label = LISTS[request.method]
    _refuse_cursor(request)
    governed_as = "prompts/get" if capability == "prompts" else "resources/read"
    entries = await gateway.prompts_resources.fetch(request.method, request.modern)
    hidden = {server for server in gateway.servers if gateway.hides(server, governed_as, request.client)}
    shown = [entry for server, entry in entries if server not in hidden]
    # An entry keeps the name by which it is asked for, and its URI must lead back to the true one.
    labels = [
        entry[label] if label == "name" else gateway.prompts_resources.uris.shown(entry[label]) for entry in shown
    ]
    request.reply({key: [entry | {label: own} for entry, own in zip(gateway.mask(shown), labels, strict=True)]})


def _refuse_cursor(request: Request) -> None:
    if request.params.get("cursor"):
        raise RpcError(INVALID_PARAMS, "No such cursor: every list comes in one page.")


async def complete(gateway: Gateway, request: Request) -> None:
    ref = member(request.params, "ref")
    server: Server | None
    if ref.get("type") == "ref/prompt":
        server, name = gateway.prompts_resources.prompt(str(ref.get("name"))) or (None, "")
        ref, governed_as = ref | {"name": name}, "prompts/get"
    else:
        server, governed_as = gateway.prompts_resources.resource(str(ref.get("uri")), guess=True), "resources/read"
    if server is None and len(completing := gateway.prompts_resources.offering("completions")) == 1:
        server, ref = completing[0], member(request.params, "ref")
    if server is None or gateway.hides(server, governed_as, request.client):
        raise RpcError(INVALID_PARAMS, "No server has the prompt or resource in `ref`.")
    with trio.move_on_after(COMPLETE_S):
        try:
            answer = await server.mailbox.ask(Relay(gateway.run.enroll(request), request.params | {"ref": ref}))
        finally:
            gateway.requests.pop(request.id, None)
        if answer is None:  # the run has ended
            raise RpcError(INTERNAL_ERROR, "The gate is stopping.")
        if answer.error and not server.offers("completions"):  # we offer them if any server does
            return request.reply({"completion": {"values": []}})
        return request.reply(gateway.mask(decoded(answer.fields)), answer.error)
    raise RpcError(INTERNAL_ERROR, f"Server {server.name} did not answer within {COMPLETE_S:g} s.")
