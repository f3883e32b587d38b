"""What is done with each method that a client may call. Nothing else reaches a server."""

from collections.abc import Awaitable, Callable
from typing import Any

import trio

from wardn.actors.relay.catalog import Tool
from wardn.actors.relay.errand import Errand, Reply
from wardn.actors.relay.library import LISTS
from wardn.actors.relay.request import Request
from wardn.actors.relay.ticket import McpTicket
from wardn.actors.relay.upstream import Upstream
from wardn.actors.tickets import Arrived
from wardn.core.calls import READ_ONLY, Call
from wardn.mcp import eras
from wardn.mcp.messages import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    NO_SUCH_METHOD,
    OBJECT_OR_NONE,
    Json,
    RpcError,
    decoded,
    member,
)

GOVERNED = ("tools/call", "resources/read", "prompts/get")
RELIST_WAIT_S = 2.0
FRESH_S = 1.0
COMPLETE_S = 30.0
_PARAMS = frozenset({"name", "arguments", "uri", "_meta", "task", "inputResponses", "requestState"})
_FOLDED_PARAMS = frozenset(name.casefold() for name in _PARAMS)


def check(request: Request) -> None:
    """Refuse what is malformed or unknown, before it waits for anything. Raises RpcError."""
    method, params = request.method, request.params
    if method not in HANDLERS or method in (_LEGACY_ONLY if request.modern else _MODERN_ONLY):
        raise RpcError(NO_SUCH_METHOD, f"Method not found: {method[:200]}")
    if (key := _NEEDS.get(method)) and not isinstance(params.get(key), str):
        raise RpcError(INVALID_PARAMS, f"{method} needs `{key}`, a string.")
    if method in GOVERNED:
        if not isinstance(params.get("arguments"), OBJECT_OR_NONE):
            raise RpcError(INVALID_PARAMS, "`arguments` must be an object.")
        # Some servers match keys in any case, and would act on a key that was never judged.
        if not params.keys() <= _PARAMS and any(key.casefold() in _FOLDED_PARAMS for key in params.keys() - _PARAMS):
            raise RpcError(INVALID_PARAMS, "A key in `params` differs from a standard one only in case.")


def must_wait(request: Request) -> bool:
    """Whether something has to be found out first. `prepare` does that."""
    session = request.session
    gateway = session.gateway
    if not gateway.is_open[request.modern]:
        return True
    if request.method == "tools/call":
        tool = gateway.catalog.tools.get(request.params["name"])
        return session.roots.due or (tool.upstream.stale if tool else any(up.stale for up in gateway.upstreams))
    return (session.roots.due and request.method in GOVERNED) or _unlocated(request) is not None


async def prepare(request: Request) -> None:
    session = request.session
    gateway = session.gateway
    await gateway.open_for(request.greeting)
    if request.method in GOVERNED and session.roots.due:
        await session.roots.fetch(request)
    if request.method == "tools/call":
        tool = gateway.catalog.tools.get(request.params["name"])
        awaited = [tool.upstream] if tool else gateway.upstreams
        with trio.move_on_after(RELIST_WAIT_S):
            for upstream in awaited:
                if upstream.stale:
                    await upstream.relisted.wait()
        for upstream in awaited:
            upstream.stale = False  # a server that is slow to list delays one call, not each
    elif capability := _unlocated(request):
        await gateway.library.learn(capability, request.modern)


def _unlocated(request: Request) -> str | None:
    """The kind of list that must be read to find the request's server."""
    library = request.session.gateway.library
    named = member(request.params, "ref") if request.method == "completion/complete" else request.params
    if request.method == "prompts/get" or named.get("type") == "ref/prompt":
        return None if library.prompt(str(named.get("name"))) else "prompts"
    if request.method in ("resources/read", "resources/subscribe") or named.get("type") == "ref/resource":
        return None if library.resource(str(named.get("uri"))) else "resources"
    return None


def _call_tool(request: Request) -> None:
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


def _read(request: Request) -> None:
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


def _hello(request: Request) -> None:
    gateway = request.session.gateway
    told: Json = {"capabilities": gateway.capabilities(modern=request.modern)}
    if instructions := gateway.instructions(request.session):
        told["instructions"] = instructions
    if request.modern:
        request.reply(told | {"supportedVersions": [eras.MODERN], "_meta": {eras.SERVER_INFO: eras.WARDN_INFO}})
    else:
        request.reply(told | {"protocolVersion": request.greeting.version, "serverInfo": eras.WARDN_INFO})


async def _list_tools(request: Request) -> None:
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
    hidden = gateway.governor.hidden
    tools = [
        tool.shown if request.modern else eras.legacy_tool(tool.shown)
        for tool in gateway.catalog.tools.values()
        if not hidden(tool.upstream.name, tool.own_name, session.agent, tool.hints)
    ]
    request.reply({"tools": tools})


async def _list(request: Request) -> None:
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


async def _complete(request: Request) -> None:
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


def _set_log_level(request: Request) -> None:
    if (level := request.params["level"]) not in eras.LOG_LEVELS:
        raise RpcError(INVALID_PARAMS, f"The level must be one of {', '.join(eras.LOG_LEVELS)}.")
    request.session.log_level = level
    for upstream in request.session.gateway.upstreams:
        upstream.connection(False).lower_log_level(level)
    request.reply({})


def _in_task(job: Callable[[Request], Awaitable[None]]) -> Callable[[Request], None]:
    """For a method that waits on servers. The client's later requests do not wait for it."""

    async def run(request: Request, scope: trio.CancelScope) -> None:
        with scope:
            try:
                await job(request)
            except RpcError as error:
                request.reply(request.session.gateway.governor.mask(error.body), True)
            except ValueError as error:
                request.fail(RpcError(INTERNAL_ERROR, f"The server's reply cannot be used: {error}."))

    def start(request: Request) -> None:
        scope = trio.CancelScope()
        request.on_cancel = scope.cancel
        request.session.gateway.spawn(run, request, scope)

    return start


def _tasks(request: Request) -> None:
    request.session.gateway.tasks.serve(request)


HANDLERS: dict[str, Callable[[Request], Any]] = {
    "initialize": _hello,
    "server/discover": _hello,
    "tools/call": _call_tool,
    "resources/read": _read,
    "prompts/get": _read,
    "tools/list": _in_task(_list_tools),
    **dict.fromkeys(LISTS, _in_task(_list)),
    "completion/complete": _in_task(_complete),
    "logging/setLevel": _set_log_level,
    "resources/subscribe": _in_task(lambda request: request.session.gateway.subscriptions.subscribe(request)),
    "resources/unsubscribe": lambda request: request.session.gateway.subscriptions.unsubscribe(request),
    "subscriptions/listen": _in_task(lambda request: request.session.gateway.subscriptions.listen(request)),
    **dict.fromkeys(("tasks/get", "tasks/result", "tasks/list", "tasks/update", "tasks/cancel"), _tasks),
}
_LEGACY_ONLY = frozenset({"initialize", "logging/setLevel", "resources/subscribe", "resources/unsubscribe"})
_MODERN_ONLY = frozenset({"server/discover", "subscriptions/listen"})
_NEEDS = {
    "tools/call": "name",
    "prompts/get": "name",
    "resources/read": "uri",
    "resources/subscribe": "uri",
    "resources/unsubscribe": "uri",
    "logging/setLevel": "level",
}
