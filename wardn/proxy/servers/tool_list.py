"""Keeping a server's tool list current."""

import trio

from wardn.base import log
from wardn.core.server_secrets import without_given_secrets
from wardn.mcp.client import list_tools
from wardn.mcp.link import Link
from wardn.mcp.wire.messages import Json, RpcError, member
from wardn.proxy.gateway import Gateway
from wardn.proxy.servers.address import Server
from wardn.proxy.servers.traffic import Traffic

LIST_S = 30.0
CATCH_UP_S = 2.0
RELIST_PAUSE_S = 0.05


class ToolList:
    """One reading runs at a time, and all who ask during it share the next."""

    def __init__(self, gateway: Gateway, server: Server) -> None:
        self.listed_at = 0.0
        self.relisted = trio.Event()  # set once the last reading that was asked for has ended
        self.relisted.set()
        self._gateway, self._server = gateway, server
        self._next_reading: trio.Event | None = None
        self._announced = False  # the server has announced a change that no reading covers yet
        self._source: Traffic | None = None

    def came_up(self, link: Link, tools: list[Json], *, announce: bool) -> None:
        gateway, server = self._gateway, self._server
        late = gateway.opened and not server.offer.hello
        if gateway.run.server_health[server.name].startswith("down") or late:
            log.info(f"server {server.name} is running", server=server.name)
        gateway.run.server_health[server.name] = "up"
        server.publish(hello=link.hello | {"capabilities": server.capabilities | member(link.hello, "capabilities")})
        if self._take(tools) and announce:
            gateway.list_changed("tools")
        for kind in ("prompts", "resources"):
            if late and server.offers(kind):
                gateway.list_changed(kind)
        if self._announced and self._source:
            self.relist(self._source)

    def changed(self, source: Traffic) -> None:
        self._server.publish(stale=source.link is not None)
        self._announced = True
        self.relist(source)

    def relist(self, source: Traffic) -> None:
        self._source = source
        source.retry_now()
        if source.link and self._next_reading is None:
            self._next_reading = trio.Event()
            if self.relisted.is_set():
                self._gateway.spawn(self._read_lists)
            self.relisted = self._next_reading

    async def catch_up(self) -> None:
        with trio.move_on_after(CATCH_UP_S):
            await self.relisted.wait()
        self._server.publish(stale=False)  # a server that is slow to list delays one call, not each

    async def _read_lists(self) -> None:
        while (reading := self._next_reading) is not None:
            announced, self._announced, self._next_reading = self._announced, False, None
            if await self._read_list() or announced:
                self._gateway.list_changed("tools")
            self._server.publish(stale=self._server.offer.stale and self._announced)
            reading.set()
            if self._announced and self._next_reading is not None:
                await trio.sleep(RELIST_PAUSE_S)

    async def _read_list(self) -> bool:
        with trio.move_on_after(LIST_S):
            if link := self._source and self._source.link:
                try:
                    return self._take(await list_tools(link))
                except RpcError as error:
                    if not link.ended:
                        name, why = self._server.name, self._gateway.mask(str(error))
                        log.warning(f"server {name} did not list its tools: {why}", server=name)
        return False

    def _take(self, listed: list[Json]) -> bool:
        """Returns whether the tools differ from those known."""
        server, before = self._server, self._server.offer.tools
        listed = without_given_secrets(listed, server.spec)
        tools = {tool["name"]: tool for tool in listed if server.spec.offers(tool["name"])}
        self.listed_at = trio.current_time()
        server.publish(tools=tools, all_tools=frozenset(tool["name"] for tool in listed))
        if tools != before and self._gateway.opened:
            self._gateway.catalog.rebuild()
        return tools != before
