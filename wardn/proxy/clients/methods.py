"""The methods that a client may call, what each waits for, and who handles it. Nothing else reaches a server."""

from collections.abc import Awaitable, Callable
from typing import Any

import trio

from wardn.mcp.wire import eras
from wardn.mcp.wire.messages import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    NO_SUCH_METHOD,
    OBJECT_OR_NONE,
    RpcError,
    member,
)
from wardn.proxy.clients import listings
from wardn.proxy.clients.request import Request
from wardn.proxy.clients.ticket import call_tool, read_resource_or_prompt
from wardn.proxy.servers.prompts_resources import LISTS

GOVERNED = ("tools/call", "resources/read", "prompts/get")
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
        with trio.move_on_after(listings.RELIST_WAIT_S):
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
    "initialize": listings.hello,
    "server/discover": listings.hello,
    "tools/call": call_tool,
    "resources/read": read_resource_or_prompt,
    "prompts/get": read_resource_or_prompt,
    "tools/list": _in_task(listings.list_tools),
    **dict.fromkeys(LISTS, _in_task(listings.list_library)),
    "completion/complete": _in_task(listings.complete),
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
