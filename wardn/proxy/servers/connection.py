"""A link to a server that is kept alive: started, greeted, watched, and started again when it ends.

A request that was out when the link ended fails once and is never sent again, since it may have run.
"""

import trio

from wardn.base import log
from wardn.base.posix import ProcessTree
from wardn.mcp.client import list_tools
from wardn.mcp.link import Link, Unanswered, Waiter
from wardn.mcp.transports.launch import cannot_start
from wardn.mcp.wire import eras
from wardn.mcp.wire.eras import Greeting
from wardn.mcp.wire.messages import RpcError
from wardn.proxy.gateway import Gateway
from wardn.proxy.servers.address import Server
from wardn.proxy.servers.attribution import Attribution
from wardn.proxy.servers.list_changes import ListChanges
from wardn.proxy.servers.server_messages import ServerMessages
from wardn.proxy.servers.tool_list import ToolList
from wardn.proxy.servers.traffic import Traffic

HANDSHAKE_S = 120.0
FIRST_BACKOFF_S = 0.05
CRASH_BACKOFF_S = 2.0  # the longest pause for a server that starts and then dies
FAILURE_BACKOFF_S = 30.0  # and for one that does not start
STEADY_S = 10.0


class Connection:
    """It goes from starting to ready (`traffic.link` is set) to paused, and round again, until `hang_up`.

    With a `main`, it is a second process for the other era. If that does not come up at once, `main` takes over.
    """

    def __init__(
        self,
        gateway: Gateway,
        server: Server,
        tools: ToolList,
        started: ProcessTree | None = None,
        main: "Connection | None" = None,
    ) -> None:
        self.traffic: Traffic = Traffic(gateway, server, main.traffic.forwarded if main else {})
        self.changes = ListChanges(gateway, self.traffic, tools)
        self.greeting: Greeting | None = None
        self.settled = trio.Event()  # its first start has succeeded or failed
        self._gateway, self._server, self._tools, self._started, self._main = gateway, server, tools, started, main
        self._greeted = trio.Event()
        self._log_level = ""
        self._probe = True
        self._stopping = False

    def greet(self, greeting: Greeting) -> None:
        """The handshake waits for this, so that the server learns the true client's era and capabilities."""
        self.greeting = self.greeting or greeting
        self._greeted.set()

    async def run(self) -> None:
        traffic, name, backoff, told = self.traffic, self._server.name, FIRST_BACKOFF_S, ""
        while True:
            began, probed = trio.current_time(), self._probe
            why, was_ready = await self._start_and_serve()
            if self._stopping:
                return None
            if self._main and not self.settled.is_set():
                traffic.successor = self._main.traffic
                return self._settle()
            if probed and not self._probe:
                continue
            if was_ready or why != told:
                told, shown = why, self._gateway.mask(why)
                self._gateway.run.server_health[name] = f"down: {shown}"
                log.warning(f"server {name} {shown}; it will be tried again", server=name)
            traffic.failure = "" if was_ready else why
            self._settle()
            if trio.current_time() - began > STEADY_S:
                backoff = FIRST_BACKOFF_S
            backoff = min(backoff * 2, CRASH_BACKOFF_S if was_ready else FAILURE_BACKOFF_S)
            with trio.CancelScope() as traffic.pause:
                await trio.sleep(backoff)
            traffic.pause = None

    async def hang_up(self) -> None:
        self._stopping = True
        if (link := self.traffic.link) and not link.ended:
            await link.transport.hang_up()

    def lower_log_level(self, level: str) -> None:
        """Have a legacy server send what this client wants. Each client's own level is applied on the way back."""
        if level != self._log_level and not (self._gateway.shared and _covers(self._log_level, level)):
            self._log_level = level
            self._send_log_level()

    def _send_log_level(self) -> None:
        if self._log_level and (link := self.traffic.link) and not link.modern and link.offers("logging"):
            link.request("logging/setLevel", {"level": self._log_level}, Waiter())

    def _settle(self) -> None:
        self.settled.set()
        self._server.publish(settled=True)
        self.traffic.wake()

    async def _start_and_serve(self) -> tuple[str, bool]:
        """Returns why the link ended, and whether it got as far as being ready."""
        listener = ServerMessages(self._gateway, self.traffic, self.changes, self._tools)
        started, self._started = self._started, None
        try:
            link = Link(self._server.spec, listener, started)
        except OSError as error:
            return cannot_start(error), False
        refusal = ""

        async def open_or_give_up() -> None:
            nonlocal refusal
            if refusal := await self._open(link):
                nursery.cancel_scope.cancel()
            elif self.traffic.link:
                await self.changes.run(link)

        try:
            async with trio.open_nursery() as nursery:
                listener.nursery = nursery
                nursery.start_soon(open_or_give_up)
                await link.run()
                nursery.cancel_scope.cancel()
            if self.greeting and self.greeting.version == eras.MODERN and not link.version and not refusal:
                self._probe = self._probe and self._server.spec.transport != "stdio"  # some old servers die of it
            return refusal or link.ended, self.traffic.link is not None
        finally:
            self.traffic.link = None
            listener.flush_log()

    async def _open(self, link: Link) -> str:
        """Shake hands and list the tools. Returns what went wrong, unless the end of the link will tell."""
        await self._greeted.wait()
        assert self.greeting
        try:
            with trio.fail_after(patience_s := max(HANDSHAKE_S, self._server.spec.start_s)):
                await link.shake_hands(self.greeting, probe=self._probe)
                if self._main and link.modern != (self.greeting.version == eras.MODERN):
                    return "speaks one era only"
                await self.changes.begin(link)
                tools = await list_tools(link)
        except trio.TooSlowError:
            return f"did not answer within {patience_s:g} s of its start"
        except RpcError as error:
            if link.ended:
                return ""
            return str(error) if isinstance(error, Unanswered) else f"refused to begin: {error}"
        traffic = self.traffic
        traffic.link, traffic.failure = link, ""
        if self._gateway.shared and not traffic.attribution:
            traffic.attribution = Attribution(suspect_untried=not link.modern and not link.transport.names_causes)
        self._send_log_level()
        self._tools.came_up(link, tools, announce=not self._main or self.settled.is_set())
        self._settle()
        return ""


def _covers(current: str, wanted: str) -> bool:
    return bool(current) and eras.LOG_LEVELS.index(current) <= eras.LOG_LEVELS.index(wanted)
