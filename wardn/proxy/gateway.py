"""What all sessions share: the servers, their merged lists, and the way to the governor."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

import msgspec
import trio

from wardn.base import log
from wardn.base.posix import ProcessTree
from wardn.core.screening import given_secrets
from wardn.mcp.client import HANG_UP_S
from wardn.mcp.config.pins import pins_path
from wardn.mcp.config.spec import ServerSpec
from wardn.mcp.cork import Cork
from wardn.mcp.transports.launch import launch_early
from wardn.mcp.wire import eras
from wardn.mcp.wire.eras import ANY_CLIENT, Greeting
from wardn.mcp.wire.messages import Json, member
from wardn.policy.calls import READ_ONLY
from wardn.policy.loading import policy_file
from wardn.proxy.clients.reply_sink import Outlet
from wardn.proxy.clients.request import Request
from wardn.proxy.clients.rounds import Rounds
from wardn.proxy.clients.session import Session
from wardn.proxy.clients.subscriptions import Subscriptions
from wardn.proxy.clients.tasks import Tasks
from wardn.proxy.clients.ticket import WAITING, McpTicket
from wardn.proxy.servers.catalog import Catalog, Tool
from wardn.proxy.servers.prompts_resources import Library
from wardn.proxy.servers.upstream import Upstream
from wardn.run.settings import RunSettings
from wardn.run.supervisor import open_run
from wardn.run.tickets import Event

if TYPE_CHECKING:
    from wardn.run.governor import Governor

OPENING_S = 8.0  # for servers to start; some clients give up on us after 10
HEARTBEAT_S = 1.0
MAX_ELICITATIONS = 10_000


class Gateway:
    def __init__(self, governor: "Governor", nursery: trio.Nursery, catalog: Catalog, *, shared: bool) -> None:
        self.governor = governor
        self.shared = shared
        self.catalog = catalog
        self.upstreams = catalog.upstreams
        self.cork = Cork()
        self.library = Library(self)
        self.rounds = Rounds()
        self.tasks = Tasks(one_pipe=not shared)
        self.subscriptions: Subscriptions = Subscriptions(self)
        self.sole: Session | None = None  # the client, if there can be only one
        self.held: set[Request] = set()
        self.elicitations: dict[str, Session | None] = {}
        self.opened = False  # the tools have their names
        self.is_open = {False: False, True: False}  # for legacy and for modern clients
        self.has_listed = False
        self.routes_resources = False
        self.ending = trio.Event()
        self.hurried = False  # at the end, give servers no time to exit by themselves
        self.backpressure: Callable[[], Awaitable[None]] | None = None  # awaited before more is read from a server
        self._nursery = nursery
        self._opening: dict[bool, trio.Event] = {}
        self._opened_by = 0.0
        self._events: list[Event] = []
        self._closed = False
        governor.after_batch.append(self.cork.release)
        governor.on_reload.append(lambda: self.list_changed("tools"))

    def session(self, agent: str, outlet: Outlet, version: str = "") -> Session:
        """`outlet` takes what belongs to no request. With `version` modern, requests must carry their envelope."""
        session = Session(self, agent, outlet, version)
        if not self.shared:
            self.sole = session
        return session

    async def drain(self) -> None:
        """Cancel holds, end subscriptions, refuse new calls, and return once the running ones have been answered."""
        self.ending.set()
        if not self.shared:  # an agent on HTTP can still come back with its answers
            self.rounds.close()
        await self.governor.drain()

    def spawn(self, job: Callable[..., Awaitable[Any]], *args: Any) -> None:
        if not self._closed:
            self._nursery.start_soon(job, *args)

    def post(self, event: Event) -> None:
        if self.cork.held or self._events:
            self._events.append(event)
            self.cork.soon(self._post_events)
        elif not self._closed:
            self.governor.post_nowait([event])

    def governor_called(self, ticket: McpTicket) -> None:
        """What a ticket's method sends is written when the governor's batch ends."""
        self.cork.held = not self._closed
        if self.held:
            self.held.discard(ticket.request)

    async def room(self) -> None:
        if self.backpressure:
            await self.backpressure()

    async def open_for(self, greeting: Greeting) -> None:
        """Wait until the servers are ready for a client of this era, or have had their time."""
        modern = greeting.version == eras.MODERN
        if modern not in self._opening:
            self._opening[modern] = trio.Event()
            if self.shared:  # its servers cannot be told each client's capabilities
                greeting = Greeting(eras.MODERN if modern else eras.LATEST_LEGACY, ANY_CLIENT)
            self.spawn(self._open, greeting)
        await self._opening[modern].wait()

    def first_list_s(self) -> float:
        """How much longer the first tool list may wait."""
        return max(0.5, min(2.0, self._opened_by - trio.current_time()))

    def offers_tasks(self) -> bool:
        return any(
            upstream.offers("tasks") or eras.TASKS in member(member(upstream.hello, "capabilities"), "extensions")
            for upstream in self.upstreams
        )

    def shows(self, tool: Tool, agent: str) -> bool:
        return not self.governor.hidden(tool.upstream.name, tool.own_name, agent, tool.hints)

    def hides(self, upstream: Upstream, method: str, session: Session) -> bool:
        return self.governor.hidden(upstream.name, method, session.agent, READ_ONLY)

    def list_changed(self, kind: str) -> None:
        self.routes_resources = len(self.library.offering("resources")) > 1
        if self.opened:
            self.subscriptions.list_changed(kind)

    def reread_pins(self) -> bool:
        if changed := self.catalog.reread_pins():
            if self.opened:
                self.catalog.rebuild()
            self.list_changed("tools")
        return changed

    def tell_legacy_servers(self, method: str, params: Json) -> None:
        for upstream in self.upstreams:
            for connection in upstream.connections:
                if connection.link and not connection.link.modern:
                    connection.link.notify(method, params)

    def expect_completion(self, server: str, elicitation: Json, session: Session) -> None:
        """Remember whom to tell when a server says that a URL elicitation is complete."""
        self.elicitations[f"{server}\0{elicitation.get('elicitationId')}"] = session
        if len(self.elicitations) > MAX_ELICITATIONS:
            del self.elicitations[next(iter(self.elicitations))]

    def start(self, specs: Sequence[ServerSpec], started: Sequence[ProcessTree | None]) -> None:
        self.upstreams += [Upstream(self, spec, tree) for spec, tree in zip(specs, started, strict=True)]
        for upstream in self.upstreams:
            self.spawn(upstream.main.run)
            if self.shared:
                upstream.main.greet(Greeting(eras.MODERN, ANY_CLIENT))
        self.spawn(self._keep_time)

    def close(self) -> None:
        self._closed = True
        self.cork.release()

    async def hang_up(self) -> None:
        with trio.move_on_after(0 if self.hurried else HANG_UP_S):
            async with trio.open_nursery() as nursery:
                for upstream in self.upstreams:
                    for connection in upstream.connections:
                        nursery.start_soon(connection.hang_up)

    def _post_events(self) -> None:
        events, self._events = self._events, []
        if events and not self._closed:
            # Through the inbox, many clients' calls share one write and one sync. A single client only loses time.
            (self.governor.post_nowait if self.shared else self.governor.take_now)(events)

    async def _open(self, greeting: Greeting) -> None:
        self._opened_by = trio.current_time() + OPENING_S
        with trio.move_on_at(self._opened_by):
            async with trio.open_nursery() as nursery:
                for upstream in self.upstreams:
                    nursery.start_soon(upstream.open_for, greeting)
        for upstream in self.upstreams:
            if not upstream.main.settled.is_set():
                log.warning(f"server {upstream.name} has not answered; going on without it", server=upstream.name)
        if not self.opened:
            self.catalog.rebuild()
        self.routes_resources = len(self.library.offering("resources")) > 1
        modern = greeting.version == eras.MODERN
        self.opened = self.is_open[modern] = True
        self._opening[modern].set()

    async def _keep_time(self) -> None:
        while True:
            await trio.sleep(HEARTBEAT_S)
            self.cork.held = True
            for request in list(self.held):
                request.heartbeat(WAITING)
            self.rounds.expire()
            self.tasks.expire()
            self.reread_pins()
            self.cork.release()


@asynccontextmanager
async def open_gateway(
    specs: Sequence[ServerSpec],
    settings: RunSettings,
    *,
    shared: bool = False,
    started: Sequence[ProcessTree | None] | None = None,
) -> AsyncIterator[Gateway]:
    """Open the run and start the servers, unless `launch_early` has. Raises WardnError for bad input."""
    policy = policy_file(settings.policy)
    catalog = Catalog(pins_path(policy) if policy and policy.is_file() else None)
    settings = msgspec.structs.replace(
        settings,
        servers=tuple(spec.name for spec in specs),
        servers_file=specs[0].source if specs else "",
        secrets=tuple(dict.fromkeys([*settings.secrets, *given_secrets(specs)])),
    )
    async with trio.open_nursery() as nursery:
        async with open_run(settings) as governor:
            gateway = Gateway(governor, nursery, catalog, shared=shared)
            gateway.start(specs, started or launch_early(specs))
            try:
                yield gateway
            finally:
                gateway.close()
        await gateway.hang_up()
        nursery.cancel_scope.cancel()
