"""Having a server tell us of changes: to its lists, and to the resources that clients have subscribed to."""

from collections import Counter
from collections.abc import Awaitable, Callable

import trio

from wardn.mcp.link import Link, Waiter
from wardn.mcp.wire import eras
from wardn.mcp.wire.messages import Json, member
from wardn.proxy.gateway import Gateway
from wardn.proxy.servers.tool_list import ToolList
from wardn.proxy.servers.traffic import Traffic

ACKNOWLEDGE_S = 2.0
REOPEN_S = 1.0


class _Stream(Waiter):
    """A modern `subscriptions/listen`."""

    def __init__(self) -> None:
        super().__init__()
        self.id = 0
        self.begun = trio.Event()  # acknowledged, or over

    def answered(self, fields: Json, raw: bytes, error: bool) -> None:
        super().answered(fields, raw, error)
        self.begun.set()

    def lost(self, why: str, sent: bool) -> None:
        super().lost(why, sent)
        self.begun.set()


class ListChanges:
    """A legacy server is subscribed to URI by URI. A modern one has one stream, which is replaced for each change."""

    def __init__(self, gateway: Gateway, traffic: Traffic, tools: ToolList) -> None:
        self.eras: set[bool] = set()  # of the clients that have subscribed here; True is the modern one
        self._gateway, self._traffic, self._tools = gateway, traffic, tools
        self._uris: Counter[str] = Counter()
        self._stream: _Stream | None = None
        self._lock = trio.Lock()
        self._opened = trio.Event()

    async def begin(self, link: Link) -> None:
        """On a new link, which knows nothing of earlier subscriptions."""
        self._stream = None
        if link.modern:
            await self._listen(link)
        else:
            for uri in self._uris:
                link.request("resources/subscribe", {"uri": uri}, Waiter())

    async def run(self, link: Link) -> None:
        """Open the stream again if the server ends it."""
        while link.modern:
            stream, opened = self._stream, self._opened
            if stream is None:
                await opened.wait()
                continue
            await stream.done.wait()
            if stream is self._stream:
                await trio.sleep(REOPEN_S)
                await self._listen(link)
                self._tools.changed(self._traffic)

    def add(self, uri: str, modern: bool) -> Callable[[], Awaitable[None]]:
        """Count a subscriber. Returns what tells the server, and raises RpcError if it refuses."""
        self.eras.add(modern)
        self._uris[uri] += 1
        link, first = self._traffic.link, self._uris[uri] == 1

        async def tell_server() -> None:
            if link and link.modern and first:
                await self._listen(link)
            elif link and not link.modern:
                await link.call("resources/subscribe", {"uri": uri})

        return tell_server

    def remove(self, uri: str) -> None:
        self._uris[uri] -= 1
        if self._uris[uri] <= 0:
            del self._uris[uri]
            link = self._traffic.link
            if link and link.modern:
                self._gateway.spawn(self._listen, link)
            elif link:
                link.request("resources/unsubscribe", {"uri": uri}, Waiter())

    def acknowledged(self, link: Link, params: Json) -> None:
        id = member(params, "_meta").get(eras.SUBSCRIPTION)
        stream = link.open.get(id) if isinstance(id, int) else None
        if isinstance(stream, _Stream):
            self._replace(link, stream)
            stream.begun.set()

    def is_current(self, params: Json) -> bool:
        """While one stream replaces another, both carry each change."""
        id = member(params, "_meta").get(eras.SUBSCRIPTION)
        return id is None or self._stream is None or id == self._stream.id

    async def _listen(self, link: Link) -> None:
        async with self._lock:
            offered = member(link.hello, "capabilities")
            wanted: Json = {
                f"{kind}ListChanged": True for kind in eras.LIST_KINDS if member(offered, kind).get("listChanged")
            }
            if self._uris:
                wanted["resourceSubscriptions"] = list(self._uris)
            if not wanted:
                return self._replace(link, None)
            stream = _Stream()
            stream.id = link.request("subscriptions/listen", {"notifications": wanted}, stream)
            with trio.move_on_after(ACKNOWLEDGE_S):
                await stream.begun.wait()
            return None

    def _replace(self, link: Link, stream: _Stream | None) -> None:
        old, self._stream = self._stream, stream
        if old and old is not stream:
            link.cancel(old.id)
            old.lost("was replaced", True)
        self._opened.set()
        self._opened = trio.Event()
