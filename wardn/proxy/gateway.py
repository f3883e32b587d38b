"""What all of the proxy's sessions and servers share."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, cast

import trio

from wardn.base import log
from wardn.base.bounded import keep_newest
from wardn.mcp.wire import eras
from wardn.mcp.wire.eras import ANY_CLIENT, Greeting
from wardn.mcp.wire.messages import INTERNAL_ERROR, Json, RpcError, member
from wardn.policy.calls import READ_ONLY
from wardn.proxy.catalog import Catalog, Tool
from wardn.proxy.clients.client import Client
from wardn.proxy.clients.listeners import Listeners
from wardn.proxy.clients.request import Request
from wardn.proxy.clients.rounds import Rounds
from wardn.proxy.clients.tasks import Tasks, task_of
from wardn.proxy.prompts_resources import PromptsAndResources
from wardn.proxy.servers.address import Notify, Open, Server
from wardn.proxy.snapshots import ServerSnapshots
from wardn.run.channels import Run

OPENING_S = 8.0  # for servers to start before the handshake's reply; some clients give up on that after 10
HEARTBEAT_S = 1.0
MAX_ELICITATIONS = 10_000


class Gateway:
    """It is closed at first. The first client of each era opens it for that era, by greeting the servers."""

    def __init__(self, run: Run, nursery: trio.Nursery, catalog: Catalog, *, shared: bool) -> None:
        self.run = run
        self.shared = shared  # several clients may come
        self.catalog = catalog
        self.servers = catalog.servers
        self.prompts_resources = PromptsAndResources(self.servers, self.mask)
        self.listeners = Listeners()
        self.id_prefix = f"{run.replica}." if run.replica else ""  # tells a fleet which replica has what an id names
        self.rounds = Rounds(self.id_prefix)
        self.tasks = Tasks(self.listeners, self.id_prefix, one_pipe=not shared)
        self.requests = cast(dict[int, Request], run.tickets)  # a server's actor is only ever given our own ids
        self.sole: Client[Request] | None = None  # the client, if there can be only one
        self.held: set[Request] = set()  # read it through `still_held`
        self.elicitations: dict[str, Client[Request] | None] = {}
        self.opened = False  # the tools have their names
        self.is_open = {False: False, True: False}  # for legacy and for modern clients
        self.started = trio.Event()  # each server is up, has failed, or has had its time
        self.has_listed = False
        self.routes_resources = False
        self.ending = trio.Event()
        self.stop_servers_at_once = False  # at the end, give servers no time to exit by themselves
        self.backpressure: Callable[[], Awaitable[None]] | None = None  # awaited before more is read from a server
        self.snapshots = ServerSnapshots(run, nursery)
        self.spawn = nursery.start_soon
        self._opening: dict[bool, trio.Event] = {}
        self._opened_by = 0.0

    def mask(self, value: Any, seq: int = 0) -> Any:
        return self.run.rules.mask(value, seq)

    async def drain(self) -> None:
        """Cancel holds, end subscriptions, refuse new calls, and return once the running ones have been answered."""
        self.ending.set()
        if not self.shared:  # an agent on HTTP can still come back with its answers
            self.rounds.close()
        await self.run.drain()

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
            each.offers("tasks") or eras.TASKS in member(each.capabilities, "extensions") for each in self.servers
        )

    def shows(self, tool: Tool, client: Client[Request]) -> bool:
        return not self.run.rules.book.hidden(tool.server.name, tool.own_name, client.agent, tool.hints, client.groups)

    def hides(self, server: Server, method: str, client: Client[Request]) -> bool:
        return self.run.rules.book.hidden(server.name, method, client.agent, READ_ONLY, client.groups)

    def list_changed(self, kind: str) -> None:
        self.routes_resources = len(self.prompts_resources.offering("resources")) > 1
        if self.opened:
            self.listeners.list_changed(kind)

    def reread_pins(self) -> bool:
        if changed := self.catalog.reread_pins():
            self.pins_changed()
        return changed

    def pins_changed(self) -> None:
        if self.opened:
            self.catalog.rebuild()
        self.list_changed("tools")

    def tell_legacy_servers(self, method: str, params: Json) -> None:
        for server in self.servers:
            server.mailbox.post(Notify(method, params))

    def expect_completion(self, server: str, elicitation: Json, client: Client[Request]) -> None:
        """Remember whom to tell when a server says that a URL elicitation is complete."""
        self.elicitations[f"{server}\0{elicitation.get('elicitationId')}"] = client
        keep_newest(self.elicitations, MAX_ELICITATIONS)

    def detach(self, request: Request, extra: Json | None = None) -> None:
        """Answer with a task's handle, if the client can take one. The request itself goes on."""
        if request.modern:
            takes_task = eras.TASKS in member(request.greeting.capabilities, "extensions")
        else:
            takes_task = isinstance(request.params.get("task"), dict) and self.offers_tasks()
        if takes_task and request.method == "tools/call":
            self.tasks.detach(request, extra or {})

    async def ask(self, request: Request, questions: Json) -> Json:
        """The client's answers, under the questions' keys, in whichever way its era has. Raises RpcError.

        A modern client may leave some out.
        """
        request.asking = request.asking or trio.Lock()
        async with request.asking:
            if request.done or request.reader_gone:
                raise RpcError(INTERNAL_ERROR, "The request that this question belongs to is over.")
            if task := task_of(request):
                return await task.ask(questions)
            if request.modern:
                return await self.rounds.ask(request, questions)
        return {key: await request.ask_legacy(member(questions, key)) for key in questions}

    def still_held(self) -> set[Request]:
        """The requests that wait for a person. The others that were once held are forgotten here."""
        self.held = {request for request in self.held if not (request.done or request.forwarded)}
        return self.held

    async def tick_forever(self) -> None:
        rules = self.run.rules
        while True:
            await trio.sleep(HEARTBEAT_S)
            for request in self.still_held():
                request.heartbeat()
            self.rounds.expire()
            self.tasks.expire()
            self.reread_pins()
            if rules is not (rules := self.run.rules):  # the new policy may hide other tools
                self.list_changed("tools")

    async def _open(self, greeting: Greeting) -> None:
        began, modern = trio.current_time(), greeting.version == eras.MODERN
        self._opened_by = began + OPENING_S
        ready = {server: trio.Event() for server in self.servers}

        async def wait_for(server: Server) -> None:
            with trio.move_on_after(server.spec.start_s or OPENING_S):
                await server.mailbox.ask(Open(greeting))
            if not server.offer.settled:
                log.warning(f"server {server.name} has not answered; going on without it", server=server.name)
            ready[server].set()

        async with trio.open_nursery() as nursery:
            for server in self.servers:
                nursery.start_soon(wait_for, server)
            for server in self.servers:  # the first tool list will wait for one that has a time of its own
                with trio.move_on_at(began + OPENING_S * (0.75 if server.spec.start_s else 1)):
                    await ready[server].wait()
            if not self.opened:
                self.catalog.rebuild()
            self.routes_resources = len(self.prompts_resources.offering("resources")) > 1
            self.opened = self.is_open[modern] = True
            self._opening[modern].set()
        self.started.set()


async def ask_all(servers: Sequence[Server], question: Callable[[], Any]) -> None:
    async with trio.open_nursery() as nursery:
        for server in servers:
            nursery.start_soon(server.mailbox.ask, question())
