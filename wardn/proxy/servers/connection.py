"""A link to a server that is kept alive: started, greeted, watched, and started again when it ends.

A request that was out when the link ended fails once and is never sent again, since it may have run.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import trio

from wardn.base.posix import ProcessTree
from wardn.mcp.client import list_tools
from wardn.mcp.link import Link, Unanswered, Waiter
from wardn.mcp.transports.launch import cannot_start
from wardn.mcp.wire import eras
from wardn.mcp.wire.eras import Greeting
from wardn.mcp.wire.messages import RpcError
from wardn.proxy.servers.list_changes import Watch
from wardn.proxy.servers.server_messages import Hearing
from wardn.proxy.servers.upstream_request import Errand

if TYPE_CHECKING:
    from wardn.proxy.servers.attribution import Turns
    from wardn.proxy.servers.upstream import Upstream

HANDSHAKE_S = 120.0
RESTART_WAIT_S = 10.0  # how long a call waits for its server to come back
FIRST_BACKOFF_S = 0.05
CRASH_BACKOFF_S = 2.0  # the longest pause for a server that starts and then dies
FAILURE_BACKOFF_S = 30.0  # and for one that does not start
STEADY_S = 10.0
TICK_S = 0.1


class Connection:
    def __init__(self, upstream: "Upstream", started: ProcessTree | None = None, *, spare: bool = False) -> None:
        self.upstream = upstream
        self.gateway = upstream.gateway
        self.link: Link | None = None  # only while it is ready
        self.greeting: Greeting | None = None
        self.settled = trio.Event()  # its first start has succeeded or failed
        self.running: dict[Errand, None] = {}
        self.stand_ins: dict[int, Errand] = {}
        self.turns: Turns | None = None
        self.watch = Watch(self)
        self.log_level = ""
        self._spare = spare  # a second process, which is of use only if it speaks the other era
        self._started = started
        self._greeted = trio.Event()
        self._waiting: list[Errand] = []
        self._ticking = False
        self._current: Link | None = None
        self._failure = ""  # why the last start failed
        self._probe = True
        self._stopping = False
        self._pause: trio.CancelScope | None = None  # between two lives

    def greet(self, greeting: Greeting) -> None:
        """The handshake waits for this, so that the server learns the true client's era and capabilities."""
        self.greeting = self.greeting or greeting
        self._greeted.set()

    async def run(self) -> None:
        backoff, told = FIRST_BACKOFF_S, ""
        while True:
            began, probed = trio.current_time(), self._probe
            why, was_ready = await self._live()
            if self._stopping:
                return
            if self._spare and not self.settled.is_set():
                self._stopping = True
                self.upstream.drop_spare()
                self.settled.set()
                return
            if probed and not self._probe:
                continue
            if was_ready or why != told:
                self.upstream.went_down(told := why)
            self._failure = "" if was_ready else why
            self.settled.set()
            self._pump()
            if trio.current_time() - began > STEADY_S:
                backoff = FIRST_BACKOFF_S
            backoff = min(backoff * 2, CRASH_BACKOFF_S if was_ready else FAILURE_BACKOFF_S)
            with trio.CancelScope() as self._pause:
                await trio.sleep(backoff)
            self._pause = None

    def hasten(self) -> bool:
        """Try a remote server that is down again now: that costs little, and it may be back or have its login."""
        if self._pause is None or self.upstream.spec.transport == "stdio":
            return False
        self._pause.cancel()
        return True

    async def hang_up(self) -> None:
        self._stopping = True
        if self._current and not self._current.ended and self.link:
            await self._current.transport.hang_up()

    def submit(self, errand: Errand) -> None:
        if self.link and not self._waiting and not self.link.ended and (not self.turns or self.turns.admit(errand)):
            self.running[errand] = None
            errand.send(self.link)
            return
        errand.since = trio.current_time()
        self._waiting.append(errand)
        if self.hasten():
            self._failure = ""  # so that it waits for this attempt
        if self.link or self._failure:
            self.gateway.cork.soon(self._pump)
        if not self._ticking:
            self._ticking = True
            self.gateway.spawn(self._tick)

    def ended(self, errand: Errand) -> None:
        self.running.pop(errand, None)
        if self.turns:
            self.turns.ended(errand)
            if self._waiting:
                self.gateway.cork.soon(self._pump)

    @contextmanager
    def standing_for(self, errand: Errand, request: int) -> Iterator[None]:
        """For a while, what the server says about `request` is about this errand."""
        self.stand_ins[request] = errand
        try:
            yield
        finally:
            self.stand_ins.pop(request, None)

    def lower_log_level(self, level: str) -> None:
        """Have a legacy server send what this client wants. Each client's own level is applied on the way back."""
        if level != self.log_level and not (self.gateway.shared and _covers(self.log_level, level)):
            self.log_level = level
            self._send_log_level()

    def _send_log_level(self) -> None:
        if self.log_level and self.link and not self.link.modern and self.link.offers("logging"):
            self.link.request("logging/setLevel", {"level": self.log_level}, Waiter())

    async def _live(self) -> tuple[str, bool]:
        """One life of the server: why it ended, and whether it got as far as being ready."""
        hearing = Hearing(self)
        started, self._started = self._started, None
        try:
            self._current = link = Link(self.upstream.spec, hearing, self.gateway.cork, started)
        except OSError as error:
            return cannot_start(error), False
        refusal = ""

        async def open_or_give_up() -> None:
            nonlocal refusal
            if refusal := await self._open(link):
                nursery.cancel_scope.cancel()
            elif self.link:
                await self.watch.run(link)

        try:
            async with trio.open_nursery() as nursery:
                hearing.nursery = nursery
                nursery.start_soon(open_or_give_up)
                await link.run()
                nursery.cancel_scope.cancel()
            if self.greeting and self.greeting.version == eras.MODERN and not link.version and not refusal:
                self._probe = self._probe and self.upstream.spec.transport != "stdio"  # some old servers die of it
            return refusal or link.ended, self.link is not None
        finally:
            self.link = None
            hearing.finish()

    async def _open(self, link: Link) -> str:
        """Shake hands and list the tools. Returns what went wrong, unless the end of the link will tell."""
        await self._greeted.wait()
        assert self.greeting
        try:
            with trio.fail_after(HANDSHAKE_S):
                await link.shake_hands(self.greeting, probe=self._probe)
                if self._spare and link.modern != (self.greeting.version == eras.MODERN):
                    return "speaks one era only"
                await self.watch.begin(link)
                tools = await list_tools(link)
        except trio.TooSlowError:
            return f"did not answer within {HANDSHAKE_S:g} s of its start"
        except RpcError as error:
            if link.ended:
                return ""
            return str(error) if isinstance(error, Unanswered) else f"refused to begin: {error}"
        self.link, self._failure = link, ""
        if self.gateway.shared:
            from wardn.proxy.servers.attribution import Turns

            self.turns = self.turns or Turns(wary=not link.modern and not link.transport.names_causes)
        self._send_log_level()
        self.upstream.came_up(link, tools, announce=not self._spare or self.settled.is_set())
        self.settled.set()
        self._pump()
        return ""

    def _pump(self) -> None:
        """Send or fail what has waited, keeping each client's order."""
        waiting, self._waiting = self._waiting, []
        blocked, kept, now = set(), [], trio.current_time()
        for errand in waiting:
            link, session = self.link, errand.request.session
            if errand.over:
                continue
            if self._stopping and self._spare:
                errand.connection = self.upstream.main
                errand.connection.submit(errand)
            elif link and not link.ended:
                if session in blocked or (self.turns and not self.turns.admit(errand)):
                    blocked.add(session)
                    kept.append(errand)
                else:
                    self.running[errand] = None
                    errand.send(link)
            elif self._failure or now > errand.since + RESTART_WAIT_S:
                errand.lost(f"is not running: it {self._failure or 'has not finished starting'}", False)
            else:
                kept.append(errand)
        self._waiting[:0] = kept

    async def _tick(self) -> None:
        while self._waiting:
            await trio.sleep(TICK_S)
            self._pump()
        self._ticking = False


def _covers(current: str, wanted: str) -> bool:
    return bool(current) and eras.LOG_LEVELS.index(current) <= eras.LOG_LEVELS.index(wanted)
