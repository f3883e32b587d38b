"""The servers of a revert. Each is started when first needed, with the roots that the call had."""

import contextlib
import os
import posixpath
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import Any, Protocol

import msgspec
import trio

from wardn.base.errors import WardnError
from wardn.core.answers import Answer, text_of
from wardn.core.records import Step
from wardn.core.undo import State, read_state
from wardn.mcp.client import open_server
from wardn.mcp.config.spec import ServerSpec
from wardn.policy.schema import DEFAULT_ABSENT

LIST_FOLDERS = "list_allowed_directories"

CallTool = Callable[[str, dict[str, Any]], Awaitable[dict[str, Any]]]


class Server:
    """A running server. Setting `stop` stops it, and `stopped` is set once it has stopped."""

    def __init__(self, spec: ServerSpec, call: CallTool, tools: set[str], roots: tuple[str, ...]) -> None:
        self.name = spec.name
        self.roots = roots
        self.tools = tools
        self.base = ""  # where it starts a relative path, if it says
        self.broken = False  # a call went unanswered, and may still be running there
        self.stop, self.stopped = trio.Event(), trio.Event()
        self._spec, self._call = spec, call

    def require(self, step: Step) -> None:
        if step.tool not in self.tools:
            raise WardnError(f"server {self.name} has no tool {step.tool}")

    async def call(self, step: Step) -> dict[str, Any]:
        self.require(step)
        try:
            return await self._call(step.tool, step.args)
        except WardnError:
            self.broken = True
            raise

    async def look(self, read: Step, absent: str = DEFAULT_ABSENT) -> State:
        return read_state(Answer.of(await self.call(read)), absent, read.args, to_compare=True)

    def resolve(self, path: str) -> str:
        """One spelling for all the ways to write a path, as far as that can be known without following links."""
        if path.partition("/")[0] == "~":
            path = (self._spec.env.get("HOME") or os.path.expanduser("~")) + path[1:]
        return posixpath.normpath(posixpath.join(self.base, path))


async def described(spec: ServerSpec, call: CallTool, tools: set[str], roots: tuple[str, ...] = ()) -> Server:
    server = Server(spec, call, tools, roots)
    if LIST_FOLDERS in tools:
        lines = text_of((await server.call(Step(LIST_FOLDERS, {}))).get("content")).split("\n")
        server.base = next((line for line in lines if line.startswith("/")), "")
    return server


class Servers(Protocol):
    async def get(self, name: str, roots: tuple[str, ...]) -> Server:
        """Raises WardnError if the server cannot be had."""


class StartedServers:
    def __init__(self, specs: Iterable[ServerSpec], nursery: trio.Nursery) -> None:
        self._specs = {spec.name: spec for spec in specs}
        self._nursery = nursery
        self._running: dict[str, Server] = {}
        self._failures: dict[tuple[str, tuple[str, ...]], str] = {}

    async def get(self, name: str, roots: tuple[str, ...]) -> Server:
        if name not in self._specs:
            raise WardnError(f"no server named {name!r} was given, only {', '.join(self._specs)}")
        if (server := self._running.get(name)) and (server.broken or server.roots != roots):
            self._running.pop(name).stop.set()
            await server.stopped.wait()
        if name not in self._running and (name, roots) not in self._failures:
            try:
                self._running[name] = await self._nursery.start(self._serve, self._specs[name], roots)
            except WardnError as error:
                self._failures[name, roots] = str(error)
        if name not in self._running:
            raise WardnError(self._failures[name, roots])
        return self._running[name]

    def close(self) -> None:
        for server in self._running.values():
            server.stop.set()

    async def _serve(self, spec: ServerSpec, roots: tuple[str, ...], task_status: trio.TaskStatus[Server]) -> None:
        # An entry's tool filters are about what the agent may call.
        unfiltered = msgspec.structs.replace(spec, include_tools=None, exclude_tools=frozenset())
        async with open_server(unfiltered, roots) as client:
            tools = {tool["name"] for tool in await client.list_tools()}
            server = await described(spec, client.call_tool, tools, roots)
            task_status.started(server)
            await server.stop.wait()
        server.stopped.set()


@contextlib.asynccontextmanager
async def open_servers(specs: Iterable[ServerSpec]) -> AsyncIterator[Servers]:
    async with trio.open_nursery() as nursery:
        servers = StartedServers(specs, nursery)
        yield servers
        servers.close()
