"""`wardn proxy --connect`: a client that speaks only stdio, joined to a gate that speaks HTTP. It judges nothing."""

import itertools
import os
from collections.abc import Iterable
from typing import Any

import trio

from wardn.base import log, posix
from wardn.base.errors import WardnError
from wardn.base.jsontext import dumps
from wardn.mcp.config.spec import ServerSpec, checked_url
from wardn.mcp.transports.http.client import HttpTransport
from wardn.mcp.transports.pipes import LineReader, LineWriter
from wardn.mcp.wire import eras, http_headers, messages
from wardn.mcp.wire.messages import INTERNAL_ERROR, INVALID_REQUEST, Json, RpcError, member, objects

LAST_REPLIES_S = 2.0  # at the end of input; clients wait this long before they send a signal
UNREAD_BYTES = 16 << 20


class Bridge:
    """The `Peer` of an HTTP transport. It keeps each open request, so that it can answer one that the gate cannot."""

    version = ""

    def __init__(self, spec: ServerSpec) -> None:
        self._name = spec.name
        self._transport = HttpTransport(spec, self, keep_trying=True)
        self._output = LineWriter(1)
        self._numbers = itertools.count(1)
        self._open: dict[int, Any] = {}  # requests and batches that await their replies
        self._schemas: dict[str, Json] = {}
        self._serving = trio.CancelScope()
        self._settled = trio.Event()
        self._fatal = ""

    async def run(self) -> None:
        """Raises WardnError if the gate turns the handshake away."""
        with trio.open_signal_receiver(*posix.STOP_SIGNALS) as signals:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._transport.run)
                nursery.start_soon(self._output.run)
                nursery.start_soon(self._stop_after, signals.__anext__)
                nursery.start_soon(self._stop_after, self._output.broken.wait)
                with self._serving:
                    await self._relay_input()
                with trio.move_on_after(0.3):
                    await self._transport.hang_up()
                    await self._output.drain()
                nursery.cancel_scope.cancel()
        if self._fatal:
            raise WardnError(self._fatal)

    def received(self, texts: Iterable[bytes], about: int | None = None) -> None:
        for text in texts:
            try:
                message = messages.parse(text)
            except RpcError as problem:
                self.failed(about or 0, f"sent a reply that cannot be used: {problem}")
                continue
            if isinstance(message, list) or (isinstance(message, dict) and "method" not in message):
                asked = self._close(about or 0)
                if isinstance(asked, dict) and isinstance(message, dict) and asked["method"] == "tools/list":
                    tools = objects(member(message, "result").get("tools"))
                    self._schemas |= {str(tool.get("name")): member(tool, "inputSchema") for tool in tools}
            self._output.write(text.replace(b"\n", b" ").replace(b"\r", b" "))

    def awaits(self, request: int) -> bool:
        return request in self._open

    def failed(self, request: int, why: str, *, sent: bool = True) -> None:
        if (asked := self._close(request)) is None:
            return
        text = f"The gate at {self._name} {why}. " + ("The outcome is unknown." if sent else "Nothing ran.")
        if isinstance(asked, list):
            self._output.write(b"[%b]" % b",".join(_failure(item, text) for item in asked if _is_request(item)))
            return
        self._output.write(_failure(asked, text))
        if asked["method"] == "initialize":
            self._fatal = f"the gate at {self._name} {why}"
            self._serving.cancel()
        else:
            self.complained(text)

    def complained(self, lines: str) -> None:
        log.warning(lines)

    def input_schema(self, tool: str) -> Json:
        return self._schemas.get(tool, {})

    async def room(self) -> None:
        await self._output.drain(UNREAD_BYTES)

    async def _relay_input(self) -> None:
        reader = LineReader(0)
        while (lines := await reader.read()) is not None:
            for line in lines:
                self._forward(line)
            await self.room()
        self._settled = trio.Event()
        with trio.move_on_after(LAST_REPLIES_S):
            if self._open:
                await self._settled.wait()
            await self._output.drain()

    def _forward(self, line: bytes) -> None:
        try:
            message = messages.parse(line)
            if not isinstance(message, dict | list):
                raise RpcError(INVALID_REQUEST, "it is no JSON-RPC message")
        except RpcError as problem:
            self._output.write(messages.response(messages.salvage_id(line), problem.body, error=True))
            return
        number = None
        if any(map(_is_request, message if isinstance(message, list) else [message])):
            self._open[number := next(self._numbers)] = message
        elif isinstance(message, dict) and message.get("method") == "notifications/cancelled":
            id = dumps(member(message, "params").get("requestId"))
            for given_up in [n for n, asked in self._open.items() if _is_request(asked) and dumps(asked["id"]) == id]:
                self._close(given_up)
        self._transport.send(line, number)

    def _close(self, request: int) -> Any:
        asked = self._open.pop(request, None)
        if not self._open:
            self._settled.set()
        return asked

    async def _stop_after(self, event: Any) -> None:
        await event()
        self._serving.cancel()


def run_bridge(url: str) -> None:
    """Relay between stdio and `url` until input ends, with the token in WARDN_TOKEN."""
    try:
        parts = checked_url(url)
    except ValueError:
        raise WardnError(f"--connect {url}: write it as http://HOST:PORT/mcp") from None
    token = os.environ.get("WARDN_TOKEN", "").strip()
    if not (token.isascii() and token.isprintable()):
        raise WardnError("WARDN_TOKEN is no token; use what `wardn token add` printed")
    spec = ServerSpec(
        name=parts.netloc.rpartition("@")[2],
        transport="http",
        url=url if parts.path.strip("/") else parts._replace(path="/mcp").geturl(),
        headers={"authorization": f"Bearer {token}"} if token else {},
    )
    with posix.nonblocking(1):
        trio.run(Bridge(spec).run)


def _is_request(message: Any) -> bool:
    return isinstance(message, dict) and "method" in message and "id" in message


def _failure(request: Json, text: str) -> bytes:
    """For a call, a result: clients show those to the model, which must hear that the call may have run."""
    if request["method"] != "tools/call":
        return messages.response(request["id"], RpcError(INTERNAL_ERROR, text).body, error=True)
    result = messages.tool_error(text)
    modern = http_headers.envelope_version(request) is not None
    return messages.response(request["id"], eras.modern_result("tools/call", result) if modern else result)
