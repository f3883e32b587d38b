"""`wardn proxy`: one client, on this process's standard input and output."""

from collections.abc import Sequence

import trio

from wardn.base.posix import STOP_SIGNALS, ProcessTree, nonblocking
from wardn.mcp.config.spec import ServerSpec
from wardn.mcp.cork import Cork
from wardn.mcp.linger import Linger, lingering, watched
from wardn.mcp.transports.pipes import PIPE_BYTES, LineReader, LineWriter
from wardn.proxy.gateway import Gateway, open_gateway
from wardn.run.settings import RunSettings

# With this much unread by the client, nothing more is read from it or from its servers.
MAX_BACKLOG_BYTES = 16 << 20
LAST_REPLIES_S = 10.0


class _Pipe:
    def __init__(self, writer: LineWriter, cork: Cork) -> None:
        self._writer = writer
        self._cork = cork

    @property
    def backlog(self) -> int:
        return self._writer.backlog

    def send(self, text: bytes) -> None:
        self._writer.write(text)
        self._cork.soon(self._writer.flush)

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
    talking, flushing = trio.CancelScope(), trio.CancelScope()

    async def stop_on_signal() -> None:
        async for _ in signals:
            talking.cancel()
            flushing.cancel()

    async def stop_if_unheard() -> None:
        await writer.broken.wait()
        talking.cancel()

    with nonblocking(1), trio.open_signal_receiver(*STOP_SIGNALS) as signals, lingering() as linger:
        async with trio.open_nursery() as nursery:
            for job in (writer.run, stop_on_signal, stop_if_unheard):
                nursery.start_soon(job)
            async with open_gateway(specs, settings, started=started) as gateway:
                with talking:
                    await _talk(gateway, _Pipe(writer, gateway.cork), linger)
                gateway.hurried = flushing.cancel_called
            with flushing:
                await writer.drain()
            nursery.cancel_scope.cancel()


async def _talk(gateway: Gateway, pipe: _Pipe, linger: Linger) -> None:
    gateway.backpressure = pipe.room
    session = gateway.session("", pipe)
    reader = LineReader(0, burst=4 * PIPE_BYTES)
    with watched(reader, session.receive_all):
        while (lines := await reader.read()) is not None:
            session.receive_all(lines)
            del lines  # they may be large
            if not (reader.ended or reader.flooded):
                linger.stay(reader)
            await session.room()
            await pipe.room()
    await session.end_input()
    await gateway.drain()
    with trio.move_on_after(LAST_REPLIES_S):
        await session.all_answered()
