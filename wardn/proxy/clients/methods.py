"""The methods that a client may call, what each waits for, and who handles it. Nothing else reaches a server."""

import functools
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
from wardn.proxy.clients import listings, subscriptions
from wardn.proxy.clients.governed import GovernedRequest
from wardn.proxy.clients.request import Request
from wardn.proxy.gateway import Gateway, ask_all
from wardn.proxy.prompts_resources import LISTS
from wardn.proxy.servers.address import CatchUp, Server, SetLogLevel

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


def must_wait(gateway: Gateway, request: Request) -> bool:
    """Whether something has to be found out first. `prepare` does that."""
    if not gateway.is_open[request.modern]:
        return True
    if request.method == "tools/call":
        tool = gateway.catalog.tools.get(request.params["name"])
        return request.client.roots.due or bool(tool.server.offer.stale if tool else _stale(gateway, request))
    return (request.client.roots.due and request.method in GOVERNED) or _unlocated(gateway, request) is not None


async def prepare(gateway: Gateway, request: Request) -> None:
    await gateway.open_for(request.greeting)
    if request.method in GOVERNED and request.client.roots.due:
        await request.client.roots.fetch(functools.partial(gateway.ask, request), gateway.tell_legacy_servers)
    if request.method == "tools/call":
        await ask_all(_stale(gateway, request), CatchUp)
    elif capability := _unlocated(gateway, request):
        await gateway.prompts_resources.learn(capability, request.modern)


def _stale(gateway: Gateway, request: Request) -> list[Server]:
    """The servers that may have the tool, and have said that their list is out of date."""
    tool = gateway.catalog.tools.get(request.params["name"])
    return [server for server in ([tool.server] if tool else gateway.servers) if server.offer.stale]


def _unlocated(gateway: Gateway, request: Request) -> str | None:
    """The kind of list that must be read to find the request's server."""
    offered = gateway.prompts_resources
    named = member(request.params, "ref") if request.method == "completion/complete" else request.params
    if request.method == "prompts/get" or named.get("type") == "ref/prompt":
        return None if offered.prompt(str(named.get("name"))) else "prompts"
    if request.method in ("resources/read", "resources/subscribe") or named.get("type") == "ref/resource":
        return None if offered.resource(str(named.get("uri"))) else "resources"
    return None


def _set_log_level(gateway: Gateway, request: Request) -> None:
    if (level := request.params["level"]) not in eras.LOG_LEVELS:
        raise RpcError(INVALID_PARAMS, f"The level must be one of {', '.join(eras.LOG_LEVELS)}.")
    request.client.log_level = level
    for server in gateway.servers:
        server.mailbox.post(SetLogLevel(level))
    request.reply({})


def _in_task(job: Callable[[Gateway, Request], Awaitable[None]]) -> Callable[[Gateway, Request], None]:
    """Run a method that waits on servers in a task, so that the client's later requests do not wait for it."""

    async def run(gateway: Gateway, request: Request, scope: trio.CancelScope) -> None:
        with scope:
            try:
                await job(gateway, request)
            except RpcError as error:
                request.reply(gateway.mask(error.body), True)
            except ValueError as error:
                request.fail(RpcError(INTERNAL_ERROR, f"The server's reply cannot be used: {error}."))

    def start(gateway: Gateway, request: Request) -> None:
        scope = trio.CancelScope()
        request.on_cancel = scope.cancel
        gateway.spawn(run, gateway, request, scope)

    return start


def _submit(gateway: Gateway, request: GovernedRequest) -> None:
    request.submit(gateway)


HANDLERS: dict[str, Callable[[Gateway, Any], None]] = {
    "initialize": listings.hello,
    "server/discover": listings.hello,
    **dict.fromkeys(GOVERNED, _submit),
    "tools/list": _in_task(listings.list_tools),
    **dict.fromkeys(LISTS, _in_task(listings.list_prompts_resources)),
    "completion/complete": _in_task(listings.complete),
    "logging/setLevel": _set_log_level,
    "resources/subscribe": _in_task(subscriptions.subscribe),
    "resources/unsubscribe": subscriptions.unsubscribe,
    "subscriptions/listen": _in_task(subscriptions.listen),
    **dict.fromkeys(
        ("tasks/get", "tasks/result", "tasks/list", "tasks/update", "tasks/cancel"),
        lambda gateway, request: gateway.tasks.serve(request),
    ),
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
