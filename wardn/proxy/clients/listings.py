"""What a client is told that it may use: all servers' capabilities, lists and completions, less what is hidden."""

from typing import TYPE_CHECKING

import trio

from wardn.mcp.wire import eras
from wardn.mcp.wire.messages import INTERNAL_ERROR, INVALID_PARAMS, Json, RpcError, decoded, member
from wardn.proxy.clients.request import Request
from wardn.proxy.servers.prompts_resources import LISTS
from wardn.proxy.servers.upstream import Upstream
from wardn.proxy.servers.upstream_request import Errand, Reply

if TYPE_CHECKING:
    from wardn.proxy.gateway import Gateway

RELIST_WAIT_S = 2.0
FRESH_S = 1.0
COMPLETE_S = 30.0


def hello(request: Request) -> None:
    gateway = request.session.gateway
    told: Json = {"capabilities": capabilities(gateway, modern=request.modern)}
    if instructions := _instructions(gateway, request.session.agent):
        told["instructions"] = instructions
    if request.modern:
        request.reply(told | {"supportedVersions": [eras.MODERN], "_meta": {eras.SERVER_INFO: eras.WARDN_INFO}})
    else:
        request.reply(told | {"protocolVersion": request.greeting.version, "serverInfo": eras.WARDN_INFO})


def capabilities(gateway: "Gateway", *, modern: bool) -> Json:
    # A server that is not up yet may offer anything, and a client asks only once.
    unknown = any(not up.hello and not up.main.settled.is_set() for up in gateway.upstreams)
    theirs = [member(upstream.hello, "capabilities") for upstream in gateway.upstreams]
    ours: Json = {"tools": {"listChanged": True}}
    for name in ("prompts", "resources", "completions", "logging"):
        if unknown or gateway.library.offering(name):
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


def _instructions(gateway: "Gateway", agent: str) -> str:
    """The servers' own, less those of a server whose tools are all hidden from this agent."""
    seen = {tool.upstream for tool in gateway.catalog.tools.values() if gateway.shows(tool, agent)}
    texts = {
        upstream.name: text
        for upstream in gateway.upstreams
        if isinstance(text := upstream.hello.get("instructions"), str) and (upstream in seen or not upstream.tools)
    }
    named = [text if len(gateway.upstreams) == 1 else f"## {name}\n\n{text}" for name, text in texts.items() if text]
    return str(gateway.governor.mask("\n\n".join(named))) if named else ""


async def list_tools(request: Request) -> None:
    session = request.session
    gateway = session.gateway
    _refuse_cursor(request)
    for upstream in gateway.upstreams:  # not every server announces a change
        if gateway.has_listed or upstream.listed_at + FRESH_S < trio.current_time():
            upstream.relist(upstream.connection(request.modern))
    with trio.move_on_after(RELIST_WAIT_S if gateway.has_listed else gateway.first_list_s()):
        for upstream in gateway.upstreams:
            await upstream.relisted.wait()
    gateway.has_listed = True
    gateway.reread_pins()
    tools = [
        tool.shown if request.modern else eras.legacy_tool(tool.shown)
        for tool in gateway.catalog.tools.values()
        if gateway.shows(tool, session.agent)
    ]
    request.reply({"tools": tools})


async def list_library(request: Request) -> None:
    gateway = request.session.gateway
    capability, key, label = LISTS[request.method]
    _refuse_cursor(request)
    governed_as = "prompts/get" if capability == "prompts" else "resources/read"
    entries = await gateway.library.fetch(request.method, request.modern)
    hidden = {upstream for upstream in gateway.upstreams if gateway.hides(upstream, governed_as, request.session)}
    shown = [entry for upstream, entry in entries if upstream not in hidden]
    # An entry keeps the name or URI by which it is asked for.
    masked = gateway.governor.mask(shown)
    request.reply({key: [new | {label: old[label]} for new, old in zip(masked, shown, strict=True)]})


def _refuse_cursor(request: Request) -> None:
    if request.params.get("cursor"):
        raise RpcError(INVALID_PARAMS, "No such cursor: every list comes in one page.")


async def complete(request: Request) -> None:
    gateway, ref = request.session.gateway, member(request.params, "ref")
    upstream: Upstream | None
    if ref.get("type") == "ref/prompt":
        upstream, name = gateway.library.prompt(str(ref.get("name"))) or (None, "")
        ref, governed_as = ref | {"name": name}, "prompts/get"
    else:
        upstream, governed_as = gateway.library.resource(str(ref.get("uri")), guess=True), "resources/read"
    if upstream is None and len(completing := gateway.library.offering("completions")) == 1:
        upstream, ref = completing[0], member(request.params, "ref")
    if upstream is None or gateway.hides(upstream, governed_as, request.session):
        raise RpcError(INVALID_PARAMS, "No server has the prompt or resource in `ref`.")
    reply, connection = Reply(), upstream.connection(request.modern)
    with trio.move_on_after(COMPLETE_S):
        answer = await reply.of(Errand(connection, request, reply, request.method, request.params | {"ref": ref}))
        if answer.error and not upstream.offers("completions"):  # we offer them if any server does
            return request.reply({"completion": {"values": []}})
        return request.reply(gateway.governor.mask(decoded(answer.fields)), answer.error)
    raise RpcError(INTERNAL_ERROR, f"Server {upstream.name} did not answer within {COMPLETE_S:g} s.")
