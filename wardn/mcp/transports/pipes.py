"""Lines over file descriptors, with as few system calls, copies and scheduler turns as possible."""

import math
import os
import time
from collections import deque

import trio

from wardn.base.posix import enlarge_pipe, keep_freed_memory, read_into
from wardn.mcp.wire.messages import ENDS, MAX_MESSAGE_BYTES, Overlong

PIPE_BYTES = 1 << 16
BURST_BYTES = 1 << 20
BURST_GAP_S = 40e-6  # a line that follows another this closely belongs to a burst


class LineSplitter:
    """Cuts a stream into lines. One longer than `limit` is not kept, and comes out as `Overlong`."""

    def __init__(self, limit: int = MAX_MESSAGE_BYTES) -> None:
        self._limit = limit
        self._pieces: list[bytes | memoryview] = []
        self._size = 0

    def feed(self, chunk: bytes | bytearray, size: int) -> list[bytes]:
        """The lines that the first `size` bytes of `chunk` complete."""
        view, first = memoryview(chunk), chunk.find(b"\n", 0, size)
        if first < 0:
            self._keep(view[:size].tobytes())
            return []
        # `split` is slow on long lines, and those mostly come first: they began in an earlier chunk.
        end = chunk.rfind(b"\n", first, size)
        later = view[first + 1 : end].tobytes().split(b"\n") if end > first else []
        lines = [self._ended(view[:first]), *(map(self._ended, later) if end > self._limit else later)]
        if end + 1 < size:
            self._keep(view[end + 1 : size].tobytes())
        return [line for line in lines if line and not line.isspace()]

    def _ended(self, piece: bytes | memoryview) -> bytes:
        self._keep(piece)
        return self.rest()

    def rest(self) -> bytes:
        """The line so far, which has no end yet."""
        line = b"".join(self._pieces)
        overlong = self._size > self._limit
        self._pieces, self._size = [], 0
        return Overlong(line) if overlong else line

    def _keep(self, piece: bytes | memoryview) -> None:
        self._pieces.append(piece)
        self._size += len(piece)
        if self._size > self._limit:
            head = b"".join(part[:ENDS] for part in self._pieces[:ENDS])[:ENDS]
            self._pieces = [head, b"".join(part[-ENDS:] for part in self._pieces[-ENDS:])[-ENDS:]]


class LineReader:
    def __init__(self, fd: int, *, limit: int = MAX_MESSAGE_BYTES, burst: int = BURST_BYTES) -> None:
        self.fd = fd
        self.ended = False
        self._burst = burst
        self._splitter = LineSplitter(limit)
        self._buffer = bytearray(PIPE_BYTES)

    async def read(self) -> list[bytes] | None:
        """All the lines that one read completes, which may be none. None once the input has ended."""
        if self.ended:
            return None
        try:
            await trio.lowlevel.wait_readable(self.fd)
        except OSError:  # a regular file, which is always readable
            await trio.lowlevel.checkpoint()
        try:
            count = read_into(self.fd, [self._buffer])
        except BlockingIOError:
            return []
        except OSError:
            count = 0
        if not count:
            self.ended = True
            return self._splitter.feed(b"\n", 1)
        lines = self._splitter.feed(self._buffer, count)
        if count >= PIPE_BYTES and len(self._buffer) < self._burst:
            # Only on demand: each user may have only so many large pipes.
            enlarge_pipe(self.fd, BURST_BYTES)
            keep_freed_memory(4 * BURST_BYTES)
            self._buffer = bytearray(self._burst)
        return lines


class LineWriter:
    """Writes to a non-blocking descriptor. All lines that come before the next turn of its `run` task share one write.

    While lines come one at a time, there is nothing to wait for, and each is written at once.
    """

    def __init__(self, fd: int) -> None:
        self.backlog = 0
        self.broken = trio.Event()
        self._fd = fd
        self._lines: list[bytes] = []
        self._unwritten: deque[bytes | memoryview] = deque()
        self._at_once_from = math.inf
        self._idle = trio.lowlevel.ParkingLot()
        self._moved = trio.lowlevel.ParkingLot()

    def write(self, line: bytes) -> None:
        first = not self.backlog
        if len(line) > PIPE_BYTES:  # too large to copy into a burst
            self._unwritten += (b"".join(self._lines), line)
            self._lines = [b"\n"]
        else:
            self._lines += (line, b"\n")
        self.backlog += len(line) + 1
        if first and not (time.perf_counter() > self._at_once_from and self._push()):
            self._idle.unpark()

    async def run(self) -> None:
        while True:
            if not self.backlog:
                await self._idle.park()
            done = self._push()
            if self._moved:
                self._moved.unpark_all()
            if not done:
                enlarge_pipe(self._fd, BURST_BYTES)
                await trio.lowlevel.wait_writable(self._fd)

    async def drain(self, down_to: int = 0) -> None:
        """Wait until the reader has taken all but `down_to` bytes, or has gone. No checkpoint if it has."""
        while self.backlog > down_to:
            await self._moved.park()

    def _push(self) -> bool:
        """Write what fits. Whether that was all."""
        unwritten, alone = self._unwritten, len(self._lines) <= 2
        unwritten.append(b"".join(self._lines))
        self._lines.clear()
        while unwritten:
            if not (data := unwritten.popleft()):
                continue
            try:
                count = len(data) if self.broken.is_set() else os.write(self._fd, data)
            except BlockingIOError:
                count = 0
            except OSError:
                self.broken.set()
                count = len(data)
            self.backlog -= count
            if count < len(data):
                unwritten.appendleft(memoryview(data)[count:])
                return False
        self._at_once_from = time.perf_counter() + BURST_GAP_S if alone else math.inf
        return True
