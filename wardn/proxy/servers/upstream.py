"""One server of the servers file: its connections, its tools and its health."""

import os
from typing import TYPE_CHECKING

import trio

from wardn.base import log
from wardn.base.posix import ProcessTree
from wardn.core.screening import without_given_secrets
from wardn.mcp.client import list_tools
from wardn.mcp.config.spec import ServerSpec
from wardn.mcp.link import Link
from wardn.mcp.wire import eras
from wardn.mcp.wire.eras import Greeting
from wardn.mcp.wire.messages import Json, RpcError, member
from wardn.policy.calls import Place
from wardn.proxy.servers.connection import Connection

if TYPE_CHECKING:
    from wardn.proxy.gateway import Gateway

LIST_S = 30.0
RELIST_PAUSE_S = 0.05


class Upstream:
    def __init__(self, gateway: "Gateway", spec: ServerSpec, started: ProcessTree | None) -> None:
        self.gateway = gateway
        self.spec = spec
        self.name = spec.name
        self.place = place_of(spec)
        self.hello: Json = {}
        self.tools: dict[str, Json] = {}
        self.listed_at = 0.0
        self.relisted = trio.Event()  # set once the last reading of the list that was asked for has ended
        self.relisted.set()
        self.stale = False  # the server has said that `tools` is out of date
        self.main = Connection(self, started)
        self.connections = [self.main]
        self._for_era = {False: self.main, True: self.main}
        self._next_reading: trio.Event | None = None
        self._announced = False
        self._lister = self.main
        gateway.governor.server_health[self.name] = "starting"

    def connection(self, modern: bool) -> Connection:
        return self._for_era[modern]

    def offers(self, capability: str) -> bool:
        return member(self.hello, "capabilities").get(capability) is not None

    async def open_for(self, greeting: Greeting) -> None:
        """Wait until a client of this era can be served, or until it is clear that it cannot.

        One process speaks one era, and a server's tools may work in only one, so a server that speaks both is started
        a second time when clients of both come.
        """
        self.main.greet(greeting)
        await self.main.settled.wait()
        if greeting.version != eras.MODERN and self.main.link and self.main.link.modern:
            assert self.main.greeting
            if self.main.greeting.version == eras.MODERN:
                spare = self._for_era[False] = Connection(self, spare=True)
                self.connections.append(spare)
                spare.greet(greeting)
                self.gateway.spawn(spare.run)
                await spare.settled.wait()

    def drop_spare(self) -> None:
        self._for_era[False] = self.main
        del self.connections[1:]

    def came_up(self, link: Link, tools: list[Json], *, announce: bool) -> None:
        late = self.gateway.opened and not self.hello
        if self.gateway.governor.server_health[self.name].startswith("down") or late:
            log.info(f"server {self.name} is running", server=self.name)
        self.gateway.governor.server_health[self.name] = "up"
        capabilities = member(self.hello, "capabilities") | member(link.hello, "capabilities")
        self.hello = link.hello | {"capabilities": capabilities}
        if self._take(tools) and announce:
            self.gateway.list_changed("tools")
        for kind in ("prompts", "resources"):
            if late and self.offers(kind):
                self.gateway.list_changed(kind)
        if self._announced:
            self.relist(self._lister)

    def went_down(self, why: str) -> None:
        why = self.gateway.governor.mask(why)
        self.gateway.governor.server_health[self.name] = f"down: {why}"
        log.warning(f"server {self.name} {why}; it will be tried again", server=self.name)

    def tools_changed(self, connection: Connection) -> None:
        self.stale = connection.link is not None
        self._announced = True
        self.relist(connection)

    def relist(self, connection: Connection) -> None:
        """Have the tool list read again. All who ask during one reading share the next."""
        self._lister = connection
        connection.hasten()
        if connection.link and self._next_reading is None:
            self._next_reading = trio.Event()
            if self.relisted.is_set():
                self.gateway.spawn(self._read_lists)
            self.relisted = self._next_reading

    async def _read_lists(self) -> None:
        while (reading := self._next_reading) is not None:
            announced, self._announced, self._next_reading = self._announced, False, None
            if await self._read_list() or announced:
                self.gateway.list_changed("tools")
            self.stale = self.stale and self._announced
            reading.set()
            if self._announced and self._next_reading is not None:
                await trio.sleep(RELIST_PAUSE_S)

    async def _read_list(self) -> bool:
        with trio.move_on_after(LIST_S):
            if link := self._lister.link:
                try:
                    return self._take(await list_tools(link))
                except RpcError as error:
                    if not link.ended:
                        why = self.gateway.governor.mask(str(error))
                        log.warning(f"server {self.name} did not list its tools: {why}", server=self.name)
        return False

    def _take(self, listed: list[Json]) -> bool:
        """Whether the tools differ from those known."""
        listed = without_given_secrets(listed, self.spec)
        tools = {tool["name"]: tool for tool in listed if self.spec.offers(tool["name"])}
        self.listed_at = trio.current_time()
        if tools == self.tools:
            return False
        self.tools = tools
        if self.gateway.opened:
            self.gateway.catalog.rebuild()
        return True


def place_of(spec: ServerSpec) -> Place:
    """Where a local server may start a relative path: its own folder, and each folder that its command names."""
    if spec.transport != "stdio":
        return Place()
    home = spec.env.get("HOME") or os.path.expanduser("~")
    cwd = os.path.abspath(spec.cwd or ".")
    words = [arg.partition("=")[2] if arg.startswith("-") else arg for arg in spec.args]
    paths = [home + word[1:] if word.partition("/")[0] == "~" else word for word in words if word]
    folders = [os.path.normpath(os.path.join(cwd, path)) for path in paths]
    return Place(tuple(dict.fromkeys([cwd, *filter(os.path.isdir, folders)])), home)
