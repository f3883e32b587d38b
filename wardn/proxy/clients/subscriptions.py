"""Which clients hear of which changes: a legacy session as a whole, and a modern client per `subscriptions/listen`."""

import contextlib
from typing import TYPE_CHECKING

import trio

from wardn.mcp.wire import eras, messages
from wardn.mcp.wire.messages import INVALID_PARAMS, NO_SUCH_RESOURCE, Json, RpcError, member
from wardn.proxy.clients.listings import capabilities
from wardn.proxy.clients.request import Request
from wardn.proxy.clients.tasks import Task, status_notice

if TYPE_CHECKING:
    from wardn.proxy.clients.session import Session
    from wardn.proxy.gateway import Gateway
    from wardn.proxy.servers.connection import Connection

MAX_PER_LISTENER = 10_000
SUBSCRIBE_S = 8.0


class _Listener:
    __slots__ = ("begun", "kinds", "request", "session", "tasks", "uris")

    def __init__(self, session: "Session", request: Request | None = None) -> None:
        self.session = session
        self.request = request
        self.begun = request is None  # a stream's acknowledgement must come first
        self.kinds: tuple[str, ...] = () if request else eras.LIST_KINDS
        self.uris: dict[str, Connection] = {}
        self.tasks: tuple[str, ...] = ()

    def tell(self, method: str, params: Json) -> None:
        meta = {key: value for key, value in member(params, "_meta").items() if key != eras.SUBSCRIPTION}
        if self.request:
            self.request.notify(method, params | {"_meta": meta | {eras.SUBSCRIPTION: self.request.id}})
        else:
            rest = {key: value for key, value in params.items() if key != "_meta"}
            self.session.notify(messages.notification(method, rest | ({"_meta": meta} if meta else {})))


class Subscriptions:
    def __init__(self, gateway: "Gateway") -> None:
        self._gateway = gateway
        self._listeners: dict[Session | Request, _Listener] = {}

    def join(self, session: "Session") -> None:
        self._listeners.setdefault(session, _Listener(session))

    def leave(self, key: "Session | Request") -> None:
        if listener := self._listeners.pop(key, None):
            while listener.uris:
                uri, connection = listener.uris.popitem()
                connection.watch.remove(uri)

    async def subscribe(self, request: Request) -> None:
        self.join(request.session)
        await self._add(self._listeners[request.session], request.params["uri"], modern=False)
        request.reply({})

    def unsubscribe(self, request: Request) -> None:
        listener, uri = self._listeners.get(request.session), request.params["uri"]
        if listener and uri in listener.uris:
            listener.uris.pop(uri).watch.remove(uri)
        request.reply({})

    async def listen(self, request: Request) -> None:
        wanted = request.params.get("notifications")
        if not isinstance(wanted, dict):
            raise RpcError(INVALID_PARAMS, "subscriptions/listen needs `notifications`.")
        self._listeners[request] = listener = _Listener(request.session, request)
        granted: Json = {}
        try:
            uris = _strings(wanted.get("resourceSubscriptions"))
            if any(self._gateway.library.resource(uri) is None for uri in uris):
                await self._gateway.library.learn("resources", True)
            for uri in uris:
                with contextlib.suppress(RpcError):
                    await self._add(listener, uri, modern=True)
                    granted.setdefault("resourceSubscriptions", []).append(uri)
            agent, offered = request.session.agent, capabilities(self._gateway, modern=True)
            listener.kinds = tuple(
                kind for kind in eras.LIST_KINDS if kind in offered and wanted.get(f"{kind}ListChanged")
            )
            listener.tasks = tuple(id for id in _strings(wanted.get("taskIds")) if self._gateway.tasks.owned(id, agent))
            granted |= {f"{kind}ListChanged": True for kind in listener.kinds}
            granted |= {"taskIds": listener.tasks} if listener.tasks else {}
            listener.tell("notifications/subscriptions/acknowledged", {"notifications": granted})
            listener.begun = True
            await self._gateway.ending.wait()
            request.reply({"_meta": {eras.SUBSCRIPTION: request.id}})
        finally:
            self.leave(request)

    def list_changed(self, kind: str) -> None:
        for listener in list(self._listeners.values()):
            if kind in listener.kinds:
                listener.tell(f"notifications/{kind}/list_changed", {})

    def resource_updated(self, connection: "Connection", params: Json) -> None:
        uri = str(params.get("uri"))
        # A server may name a part of the resource that was subscribed to.
        wholes = [uri, *(uri[: at + more] for at, char in enumerate(uri[:2048]) if char in "/#?" for more in (0, 1))]
        for listener in list(self._listeners.values()):
            if listener.begun and listener.uris and any(listener.uris.get(whole) is connection for whole in wholes):
                listener.tell("notifications/resources/updated", params)

    def task_changed(self, task: Task) -> None:
        if not task.request.modern:
            return task.request.session.notify(status_notice(task))
        for listener in list(self._listeners.values()):
            if task.id in listener.tasks:
                listener.tell("notifications/tasks", task.describe(True))
        return None

    async def _add(self, listener: _Listener, uri: str, *, modern: bool) -> None:
        upstream = self._gateway.library.resource(uri, guess=True)
        if upstream is None or self._gateway.hides(upstream, "resources/read", listener.session):
            raise RpcError(NO_SUCH_RESOURCE, "No server has this resource.", {"uri": uri})
        if uri in listener.uris:
            return
        if len(listener.uris) >= MAX_PER_LISTENER:
            raise RpcError(INVALID_PARAMS, f"A client may subscribe to at most {MAX_PER_LISTENER} resources.")
        listener.uris[uri] = connection = upstream.connection(modern)
        try:
            with trio.move_on_after(SUBSCRIBE_S):
                await connection.watch.add(uri)
        except RpcError:
            if listener.uris.pop(uri, None):
                connection.watch.remove(uri)
            raise


def _strings(value: object) -> list[str]:
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []
