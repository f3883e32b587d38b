"""The methods by which a client subscribes to changes."""

import contextlib

import trio

from wardn.mcp.wire import eras
from wardn.mcp.wire.messages import INVALID_PARAMS, NO_SUCH_RESOURCE, Json, RpcError
from wardn.proxy.clients.listeners import Listener
from wardn.proxy.clients.listings import capabilities
from wardn.proxy.clients.request import Request
from wardn.proxy.gateway import Gateway
from wardn.proxy.servers.address import Subscribe

MAX_PER_LISTENER = 10_000
SUBSCRIBE_S = 8.0


async def subscribe(gateway: Gateway, request: Request) -> None:
    await _add(gateway, gateway.listeners.join(request.client), request.params["uri"])
    request.reply({})


def unsubscribe(gateway: Gateway, request: Request) -> None:
    gateway.listeners.join(request.client).drop(request.params["uri"])
    request.reply({})


async def listen(gateway: Gateway, request: Request) -> None:
    wanted = request.params.get("notifications")
    if not isinstance(wanted, dict):
        raise RpcError(INVALID_PARAMS, "subscriptions/listen needs `notifications`.")
    listener = gateway.listeners.join(request.client, request)
    granted: Json = {}
    try:
        uris = [*map(gateway.prompts_resources.uris.true, _strings(wanted.get("resourceSubscriptions")))]
        if any(gateway.prompts_resources.resource(uri) is None for uri in uris):
            await gateway.prompts_resources.learn("resources", True)
        for uri in uris:
            with contextlib.suppress(RpcError):
                await _add(gateway, listener, uri)
                granted.setdefault("resourceSubscriptions", []).append(gateway.prompts_resources.uris.shown(uri))
        agent, offered = request.client.agent, capabilities(gateway, modern=True)
        listener.kinds = tuple(kind for kind in eras.LIST_KINDS if kind in offered and wanted.get(f"{kind}ListChanged"))
        listener.tasks = tuple(id for id in _strings(wanted.get("taskIds")) if gateway.tasks.owned(id, agent))
        granted |= {f"{kind}ListChanged": True for kind in listener.kinds}
        granted |= {"taskIds": listener.tasks} if listener.tasks else {}
        listener.tell("notifications/subscriptions/acknowledged", {"notifications": granted})
        listener.begun = True
        await gateway.ending.wait()
        request.reply({"_meta": {eras.SUBSCRIPTION: request.rpc_id}})
    finally:
        gateway.listeners.leave(request)


async def _add(gateway: Gateway, listener: Listener, uri: str) -> None:
    server = gateway.prompts_resources.resource(uri, guess=True)
    if server is None or gateway.hides(server, "resources/read", listener.client):
        raise RpcError(NO_SUCH_RESOURCE, "No server has this resource.", {"uri": gateway.mask(uri)})
    if uri in listener.uris:
        return
    if len(listener.uris) >= MAX_PER_LISTENER:
        raise RpcError(INVALID_PARAMS, f"A client may subscribe to at most {MAX_PER_LISTENER} resources.")
    listener.uris[uri] = server
    try:
        with trio.move_on_after(SUBSCRIBE_S):
            await server.mailbox.ask(Subscribe(listener.request is not None, uri))
    except RpcError:
        listener.drop(uri)
        raise


def _strings(value: object) -> list[str]:
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []
