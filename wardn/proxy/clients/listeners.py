"""Which clients hear of which changes: a legacy session as a whole, and a modern client per `subscriptions/listen`."""

from wardn.mcp.wire import eras, messages
from wardn.mcp.wire.messages import Json, member
from wardn.proxy.clients.client import Client
from wardn.proxy.clients.request import Request
from wardn.proxy.servers.address import Server, Unsubscribe


class Listener:
    __slots__ = ("begun", "client", "kinds", "request", "tasks", "uris")

    def __init__(self, client: Client[Request], request: Request | None = None) -> None:
        self.client = client
        self.request = request
        self.begun = request is None  # a stream's acknowledgement must come first
        self.kinds: tuple[str, ...] = () if request else eras.LIST_KINDS
        self.uris: dict[str, Server] = {}
        self.tasks: tuple[str, ...] = ()

    def tell(self, method: str, params: Json) -> None:
        meta = {key: value for key, value in member(params, "_meta").items() if key != eras.SUBSCRIPTION}
        if self.request:
            self.request.notify(method, params | {"_meta": meta | {eras.SUBSCRIPTION: self.request.rpc_id}})
        else:
            rest = {key: value for key, value in params.items() if key != "_meta"}
            self.client.notify(messages.notification(method, rest | ({"_meta": meta} if meta else {})))

    def drop(self, uri: str) -> None:
        if server := self.uris.pop(uri, None):
            server.mailbox.post(Unsubscribe(self.request is not None, uri))


class Listeners:
    def __init__(self) -> None:
        self._all: dict[Client[Request] | Request, Listener] = {}

    def join(self, client: Client[Request], request: Request | None = None) -> Listener:
        return self._all.setdefault(request or client, Listener(client, request))

    def leave(self, key: Client[Request] | Request) -> None:
        if listener := self._all.pop(key, None):
            for uri in list(listener.uris):
                listener.drop(uri)

    def list_changed(self, kind: str) -> None:
        for listener in list(self._all.values()):
            if kind in listener.kinds:
                listener.tell(f"notifications/{kind}/list_changed", {})

    def resource_updated(self, server: Server, eras_told: set[bool], uri: str, params: Json) -> None:
        """`eras_told` are those whose subscriptions are on the connection that said so; True is the modern one."""
        # A server may name a part of the resource that was subscribed to.
        wholes = [uri, *(uri[: at + more] for at, char in enumerate(uri[:2048]) if char in "/#?" for more in (0, 1))]
        for listener in list(self._all.values()):
            listens = listener.begun and listener.uris and (listener.request is not None) in eras_told
            if listens and any(listener.uris.get(whole) is server for whole in wholes):
                listener.tell("notifications/resources/updated", params)

    def task_changed(self, state: Json) -> None:
        for listener in list(self._all.values()):
            if state["taskId"] in listener.tasks:
                listener.tell("notifications/tasks", state)
