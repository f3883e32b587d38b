"""A server that is a child process, with one message on each line."""

import os
from subprocess import Popen

import trio

from wardn.base import log
from wardn.base.posix import ProcessTree, exit_fd
from wardn.mcp.config.spec import ServerSpec
from wardn.mcp.transports.launch import launch
from wardn.mcp.transports.pipes import PIPE_BYTES, LineReader, LineWriter
from wardn.mcp.transports.transport import Peer, Transport
from wardn.mcp.wire.messages import Overlong

LAST_OUTPUT_S = 0.2  # for the pipes of a process that has exited, which a descendant may keep open
TERMINATE_S = 0.2
UNSTARTED_TERMINATE_S = 3.0  # npx, killed while it rolls back a download, leaves a cache that never works again
POLL_S = 0.05
MAX_STDERR_LINE = 1 << 20


class StdioTransport(Transport):
    """Raises OSError if the command cannot be started."""

    def __init__(self, spec: ServerSpec, peer: Peer, started: ProcessTree | None = None) -> None:
        self._peer = peer
        self._tree = started or launch(spec)
        self._writer = LineWriter(self._tree.stdin.fileno())
        self._writing = trio.CancelScope()
        self._output_ended = trio.Event()
        self._errors_ended = trio.Event()
        self._over = trio.Event()
        self._held_back = False

    def send(self, text: bytes, request: int | None = None) -> None:
        self._writer.write(text)

    @property
    def backlog(self) -> int:
        return self._writer.backlog

    async def run(self) -> str:
        tree = self._tree
        try:
            async with trio.open_nursery() as nursery:
                for job in (self._write, self._read_output, self._read_errors, self._watch):
                    nursery.start_soon(job)
                await self._over.wait()
                with trio.move_on_after(LAST_OUTPUT_S):
                    await self._errors_ended.wait()
                    await _exited(tree.child)
                # What the server said before it died still counts, however slowly the client takes it.
                while not self._output_ended.is_set() and tree.child.poll() is not None:
                    await self._peer.room()
                    with trio.move_on_after(LAST_OUTPUT_S):
                        await self._output_ended.wait()
                    if not self._held_back:
                        break
                nursery.cancel_scope.cancel()
            code = tree.child.poll()
        finally:
            self._close_input()
            tree.terminate()
            with trio.move_on_after(TERMINATE_S if self._peer.version else UNSTARTED_TERMINATE_S, shield=True):
                await _exited(tree.child)
            if not self._peer.version and tree.child.poll() is None and "npx" in str(tree.child.args):
                log.warning("npx was killed while starting; if it fails now, delete its folder in ~/.npm/_npx")
            tree.kill()
            with trio.move_on_after(TERMINATE_S, shield=True):
                await _exited(tree.watchdog)
                await _exited(tree.child)
        if code is None:
            return "closed its output"
        return f"exited with code {code}" if code >= 0 else f"was killed by signal {-code}"

    async def hang_up(self) -> None:
        await self._writer.drain()
        self._close_input()
        await self._over.wait()

    def _close_input(self) -> None:
        self._writer.broken.set()
        self._writing.cancel()
        self._tree.stdin.close()

    async def _write(self) -> None:
        with self._writing:
            await self._writer.run()

    async def _read_output(self) -> None:
        reader, peer = LineReader(self._tree.stdout.fileno()), self._peer
        while (lines := await reader.read()) is not None:
            peer.received(lines)
            del lines
            self._held_back = True
            await peer.room()
            self._held_back = False
        self._output_ended.set()
        self._over.set()

    async def _read_errors(self) -> None:
        reader = LineReader(self._tree.stderr.fileno(), limit=MAX_STDERR_LINE, burst=PIPE_BYTES)
        while (lines := await reader.read()) is not None:
            # Never a part of a line: half a secret would not be recognised.
            texts = [b"(a very long line)" if type(line) is Overlong else line for line in lines]
            if texts:
                self._peer.complained(b"\n".join(texts).decode(errors="replace"))
        self._errors_ended.set()

    async def _watch(self) -> None:
        await _exited(self._tree.child)
        self._over.set()


async def _exited(process: Popen[bytes]) -> None:
    if process.poll() is None and (fd := exit_fd(process.pid)) is not None:
        try:
            await trio.lowlevel.wait_readable(fd)
        finally:
            os.close(fd)
    while process.poll() is None:
        await trio.sleep(POLL_S)
