"""The actor of one server in the servers file."""

import functools
from typing import Any

import msgspec
import trio

from wardn.base.errors import WardnError
from wardn.base.jsontext import loads
from wardn.base.posix import ProcessTree
from wardn.core.answers import Answer
from wardn.core.commands import Abandon, Forward, Read
from wardn.mcp.client import call_tool
from wardn.mcp.link import Unanswered
from wardn.mcp.wire import eras
from wardn.mcp.wire.eras import Greeting
from wardn.mcp.wire.messages import Json
from wardn.proxy.clients.request import Request
from wardn.proxy.gateway import Gateway
from wardn.proxy.servers import address
from wardn.proxy.servers.address import Server
from wardn.proxy.servers.connection import Connection
from wardn.proxy.servers.tool_list import ToolList
from wardn.proxy.servers.upstream_request import AwaitedRequest, UpstreamRequest


class ServerActor:
    """Reads the server's mailbox, and owns its connections and their tasks.

    There is one connection, and a second if the server speaks both eras and clients of both come. One process speaks
    one era, and a server's tools may work in only one.
    """

    _nursery: trio.Nursery

    def __init__(self, gateway: Gateway, server: Server, started: ProcessTree | None) -> None:
        self._gateway, self._server = gateway, server
        self._tools = ToolList(gateway, server)
        self._main = self._legacy = Connection(gateway, server, self._tools, started)
        self._forwarded = self._main.traffic.forwarded
        self._snapshots = gateway.snapshots if server.spec.command and not gateway.shared else None
        gateway.run.server_health[server.name] = "starting"

    async def run(self) -> None:
        async with trio.open_nursery() as self._nursery:
            self._nursery.start_soon(self._main.run)
            while True:
                messages = await self._server.mailbox.receive()
                if self._snapshots and (writes := [each for each in messages if type(each) is Forward and each.writes]):
                    await self._snapshots.before(writes, self._gateway.requests)
                for message in messages:
                    self._take(message)

    def _take(self, message: Any) -> None:
        gateway = self._gateway
        match message:
            case Forward():
                self._forward(message)
            case Abandon(id) if id in self._forwarded:
                self._forwarded.pop(id).abandon()
                gateway.snapshots.unanswered(id)
            case Read():
                read = functools.partial(self._read, gateway.requests.get(message.id), message.seq)
                self._nursery.start_soon(gateway.run.serve_read, message, read)
            case address.Open(greeting):
                self._main.greet(greeting)
                self._nursery.start_soon(self._open, greeting, message.ref)
            case address.Relist(modern, fresh_s):
                if self._tools.listed_at + fresh_s <= trio.current_time():
                    self._tools.relist(self._connection(modern).traffic)
                self._answer(message, self._tools.relisted.wait)
            case address.CatchUp():
                self._answer(message, self._tools.catch_up)
            case address.ListAll(modern, method, key) if link := self._connection(modern).traffic.link:
                self._answer(message, link.list_all, method, key)
            case address.Relay(id, params) if request := gateway.requests.get(id):
                traffic = self._connection(request.modern).traffic
                self._answer(message, AwaitedRequest(gateway, traffic, request, 0, request.method, params).result)
            case address.ListAll() | address.Relay():
                self._server.mailbox.answer(message.ref, None)
            case address.CallTool(tool, args):
                self._answer(message, self._call_tool, tool, args)
            case address.Subscribe(modern, uri):
                self._answer(message, self._connection(modern).changes.add(uri, modern))
            case address.Unsubscribe(modern, uri):
                self._connection(modern).changes.remove(uri)
            case address.SetLogLevel(level):
                self._connection(False).lower_log_level(level)
            case address.Notify(method, params):
                for connection in {self._main, self._legacy}:
                    if (link := connection.traffic.link) and not link.modern:
                        link.notify(method, params)
            case address.HangUp():
                self._answer(message, self._hang_up)

    def _answer(self, question: Any, work: Any, *arguments: Any) -> None:
        self._nursery.start_soon(self._server.mailbox.answer_with, question.ref, work, *arguments)

    def _connection(self, modern: bool) -> Connection:
        return self._main if modern else self._legacy

    def _forward(self, command: Forward) -> None:
        gateway = self._gateway
        request = gateway.requests.get(command.id)
        if request is None or request.done:  # its `Cancelled` is on the way to the governor
            gateway.snapshots.unanswered(command.id)
            return
        request.forwarded = True
        if request.tool:
            params = request.params | {"name": request.tool.own_name, "arguments": msgspec.Raw(command.args)}
        else:
            params = loads(command.args) | ({"_meta": request.meta} if request.meta else {})
        connection = self._connection(request.modern)
        if request.modern and eras.LOG_LEVEL in request.meta and (level := request.log_level):
            connection.lower_log_level(level)
        sent = UpstreamRequest(gateway, connection.traffic, request, command.seq, request.method, params, request.tool)
        self._forwarded[command.id] = sent
        connection.traffic.submit(sent)

    async def _read(self, request: Request | None, seq: int, tool: str, args: Json) -> Answer | None:
        if request is None:
            return None
        traffic, params = self._connection(request.modern).traffic, {"name": tool, "arguments": args}
        read = AwaitedRequest(self._gateway, traffic, request, seq, "tools/call", params, aside=True)
        try:
            return await read.result()
        except Unanswered:
            return None

    async def _call_tool(self, tool: str, args: Json) -> Json:
        name, link = self._server.name, self._legacy.traffic.link
        if link is None:
            raise WardnError(f"server {name} is not running")
        try:
            return await call_tool(link, name, tool, args, {"roots": []})
        except Unanswered as why:
            raise WardnError(f"server {name} {why}") from None

    async def _open(self, greeting: Greeting, ref: int) -> None:
        main = self._main
        await main.settled.wait()
        probed = main.greeting and main.greeting.version == eras.MODERN
        if greeting.version != eras.MODERN and probed and main.traffic.link and main.traffic.link.modern:
            spare = self._legacy = Connection(self._gateway, self._server, self._tools, main=main)
            spare.greet(greeting)
            self._nursery.start_soon(spare.run)
            await spare.settled.wait()
            if spare.traffic.link is None:
                self._legacy = main
        self._server.mailbox.answer(ref)

    async def _hang_up(self) -> None:
        async with trio.open_nursery() as nursery:
            for connection in {self._main, self._legacy}:
                nursery.start_soon(connection.hang_up)
