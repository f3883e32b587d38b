"""A small client for commands that talk to a server themselves, outside any gate.

async with open_server(spec, roots=["file:///work"]) as server:
    tools = await server.list_tools()
    result = await server.call_tool("read_file", {"path": "a.txt"})
"""

from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import trio

from wardn.base.errors import WardnError
from wardn.mcp.config.spec import ServerSpec
from wardn.mcp.link import Link, Unanswered
from wardn.mcp.transports.launch import cannot_start
from wardn.mcp.wire.eras import ANY_CLIENT, MAX_ROUNDS, Greeting
from wardn.mcp.wire.messages import NO_SUCH_METHOD, Json, RpcError, ServerMessage, member, tool_error

START_S = 60.0  # a launcher such as npx may first download the server
CALL_S = 600.0
HANG_UP_S = 1.0
ROOTS_SETTLE_S = 0.25  # a server applies its roots some time after it has them, and no message says when


class Client:
    """Made by `open_server`. Its methods raise WardnError if no answer comes."""

    def __init__(self, spec: ServerSpec, roots: Sequence[str]) -> None:
        self.spec = spec
        self._roots = {"roots": [{"uri": uri} for uri in roots]}
        self._asked_for_roots = False
        self._last_words: deque[str] = deque(maxlen=5)
        self._tools: list[Json] = []
        try:
            self.link = Link(spec, self)
        except OSError as error:
            raise WardnError(f"server {spec.name} {cannot_start(error)}") from None

    async def list_tools(self) -> list[Json]:
        """The definitions of all its tools, as the server gives them, less those that its entry filters out."""
        async with self._answering("tools/list", START_S):
            listed = await list_tools(self.link)
        self._tools = [tool for tool in listed if self.spec.offers(tool["name"])]
        return self._tools

    async def call_tool(self, tool: str, args: Json, *, timeout: float = CALL_S) -> Json:
        async with self._answering(tool, timeout):
            return await call_tool(self.link, self.spec.name, tool, args, self._roots)

    async def start(self, surveying: bool) -> None:
        given = bool(self._roots["roots"])
        own: Json = {"roots": {}} if given else {}
        capabilities = ANY_CLIENT if surveying else own
        async with self._answering("the handshake", START_S):
            await self.link.shake_hands(Greeting(capabilities=capabilities))
        await self.list_tools()
        if given and self._asked_for_roots:
            await trio.sleep(ROOTS_SETTLE_S)

    def heard(self, link: Link, message: ServerMessage, about: int | None) -> None:
        if message.method == "roots/list" and self._roots["roots"]:
            self._asked_for_roots = True
            link.respond(message.id, self._roots)
        elif message.id is not None:
            link.respond(message.id, RpcError(NO_SUCH_METHOD, f"This client does not support {message.method}."))

    def complained(self, lines: str) -> None:
        for secret in self.spec.secrets():
            lines = lines.replace(secret, "[masked]")
        self._last_words.extend(line[:300] for line in lines.splitlines())

    def input_schema(self, tool: str) -> Json:
        return next((member(listed, "inputSchema") for listed in self._tools if listed["name"] == tool), {})

    async def room(self) -> None:
        pass

    @asynccontextmanager
    async def _answering(self, what: str, seconds: float) -> AsyncIterator[None]:
        try:
            with trio.fail_after(seconds):
                yield
        except trio.TooSlowError:
            raise WardnError(f"server {self.spec.name} did not answer {what} within {seconds:g} s") from None
        except Unanswered as error:
            raise WardnError("\n  ".join([f"server {self.spec.name} {error}", *self._last_words])) from None
        except RpcError as error:
            raise WardnError(f"server {self.spec.name} refused {what}: {error}") from None


@asynccontextmanager
async def open_server(spec: ServerSpec, roots: Sequence[str] = (), *, surveying: bool = False) -> AsyncIterator[Client]:
    """Start or reach a server, in whichever era it speaks. `roots` are URIs. Raises WardnError if it cannot.

    `surveying` claims every client capability, since some servers list a tool only for clients that could use it.
    """
    client = Client(spec, roots)
    failure: Exception | None = None
    async with trio.open_nursery() as nursery:
        nursery.start_soon(client.link.run)
        try:
            await client.start(surveying)
            yield client
        except Exception as error:  # raised below, so that callers need not unpack a group
            failure = error
        with trio.move_on_after(HANG_UP_S):
            if not client.link.ended:
                await client.link.transport.hang_up()
        nursery.cancel_scope.cancel()
    if failure:
        raise failure


async def call_tool(link: Link, server: str, tool: str, args: Json, roots: Json) -> Json:
    """The tool's result. A JSON-RPC error comes back as a result too, with `isError` and its message as text."""
    more: Json = {}
    for _ in range(MAX_ROUNDS):
        try:
            result = await link.call("tools/call", {"name": tool, "arguments": args} | more)
        except Unanswered:
            raise
        except RpcError as error:
            return tool_error(str(error))
        if result.pop("resultType", None) != "input_required":
            return result
        asked = member(result, "inputRequests")
        if any(member(asked, key).get("method") != "roots/list" for key in asked):
            break
        more = {"inputResponses": dict.fromkeys(asked, roots)}
        more |= {key: result[key] for key in ("requestState",) if key in result}
    raise WardnError(f"server {server} wants answers for {tool} that only an agent's client can give")


async def list_tools(link: Link) -> list[Json]:
    """The server's tools, each name once. Some servers have tools without declaring so, so all are asked."""
    try:
        listed = await link.list_all("tools/list", "tools")
    except RpcError as error:
        if isinstance(error, Unanswered) or (link.offers("tools") and error.code != NO_SUCH_METHOD):
            raise
        return []
    listed = list(filter(link.transport.can_call, listed))
    return list({tool["name"]: tool for tool in listed if isinstance(tool.get("name"), str)}.values())
