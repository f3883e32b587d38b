"""`wardn proxy`: one client, on this process's standard input and output."""

from collections.abc import Sequence

import trio

from wardn.base.posix import STOP_SIGNALS, ProcessTree, nonblocking
from wardn.mcp.config.spec import ServerSpec
from wardn.mcp.transports.pipes import PIPE_BYTES, LineReader, LineWriter
from wardn.proxy.clients.session import Session
from wardn.proxy.gateway import Gateway
from wardn.proxy.opening import open_gateway
from wardn.run.settings import RunSettings

# With this much unread by the client, nothing more is read from it or from its servers.
MAX_BACKLOG_BYTES = 16 << 20
LAST_REPLIES_S = 10.0


class _Pipe:
    def __init__(self, writer: LineWriter) -> None:
        self._writer = writer

    @property
    def backlog(self) -> int:
        return self._writer.backlog

    def send(self, text: bytes) -> None:
        self._writer.write(text)

    def reply(self, text: bytes | None, code: int = 0) -> None:
        if text:
            self.send(text)

    async def room(self) -> None:
        if self._writer.backlog > MAX_BACKLOG_BYTES:
            await self._writer.drain(MAX_BACKLOG_BYTES // 2)


async def serve_stdio(
    specs: Sequence[ServerSpec], settings: RunSettings, started: Sequence[ProcessTree | None] | None = None
) -> None:
    """Until the input ends, which ends the run in good order, or a signal comes, which ends it at once."""
    writer = LineWriter(1)
    serving, flushing = trio.CancelScope(), trio.CancelScope()

    async def stop_on_signal() -> None:
        async for _ in signals:
            serving.cancel()
            flushing.cancel()

    async def stop_if_output_breaks() -> None:
        await writer.broken.wait()
        serving.cancel()

    with nonblocking(1), trio.open_signal_receiver(*STOP_SIGNALS) as signals:
        async with trio.open_nursery() as nursery:
            for job in (writer.run, stop_on_signal, stop_if_output_breaks):
                nursery.start_soon(job)
            async with open_gateway(specs, settings, started=started) as gateway:
                with serving:
                    await _talk(gateway, _Pipe(writer))
                gateway.stop_servers_at_once = flushing.cancel_called
            with flushing:
                await writer.drain()
            nursery.cancel_scope.cancel()


async def _talk(gateway: Gateway, pipe: _Pipe) -> None:
    gateway.backpressure = pipe.room
    session = Session(gateway, "", pipe)
    reader = LineReader(0, burst=4 * PIPE_BYTES)
    while (lines := await reader.read()) is not None:
        for line in lines:
            session.receive(line)
        line, lines = b"", None  # they may be large
        await session.room()
        await pipe.room()
    await session.end_input()
    await gateway.drain()
    with trio.move_on_after(LAST_REPLIES_S):
        await session.all_answered()
