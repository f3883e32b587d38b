"""Staying at the pipes while a conversation is lively.

A trip through trio's scheduler costs about as much as judging a call, and a call takes two. So after the client has
spoken, its task watches all pipes for a moment itself, for as long as no other task has anything to do.
"""

import contextlib
import select
import time
from collections.abc import Callable, Iterator

import trio

from wardn.mcp.transports.pipes import LineReader

QUIET_S = 0.001  # a pause this long ends the stay
LONGEST_S = 0.005  # timers, sockets and signals wait no longer than this
EVENTS = 16

Take = Callable[[list[bytes]], None]

_current: trio.lowlevel.RunVar["Linger | None"] = trio.lowlevel.RunVar("linger", None)


class Linger(trio.abc.Instrument):
    def __init__(self) -> None:
        self.poller = select.epoll() if hasattr(select, "epoll") else None  # elsewhere, nobody stays
        self.pipes: dict[int, tuple[LineReader, Take]] = {}
        self._runnable: set[trio.lowlevel.Task] = set()

    def task_scheduled(self, task: trio.lowlevel.Task) -> None:
        self._runnable.add(task)

    def before_task_step(self, task: trio.lowlevel.Task) -> None:
        self._runnable.discard(task)

    def stay(self, own: LineReader) -> None:
        """Hand on what comes in. A pipe whose task holds back, or which brings a flood, is left to that task."""
        if self.poller is None:
            return
        poll, until = self.poller.poll, time.monotonic() + LONGEST_S
        while not self._runnable and time.monotonic() < until and (ready := poll(QUIET_S, EVENTS)):
            for fd, _ in ready:
                reader, take = self.pipes[fd]
                if not (reader.waiting or reader is own):
                    return
                take(reader.read_now())
                if reader.ended or reader.flooded:
                    return


@contextlib.contextmanager
def lingering() -> Iterator[Linger]:
    linger = Linger()
    trio.lowlevel.add_instrument(linger)
    token = _current.set(linger)
    try:
        with linger.poller or contextlib.nullcontext():
            yield linger
    finally:
        _current.reset(token)
        trio.lowlevel.remove_instrument(linger)


@contextlib.contextmanager
def watched(reader: LineReader, take: Take) -> Iterator[None]:
    """While its own task waits in `read`, a lingering one may give this reader's lines to `take`."""
    with contextlib.ExitStack() as stack:
        if (linger := _current.get()) and linger.poller:
            with contextlib.suppress(OSError):  # a file or a device that cannot be watched
                linger.poller.register(reader.fd, select.EPOLLIN)
                linger.pipes[reader.fd] = reader, take
                stack.callback(linger.pipes.pop, reader.fd)
                stack.callback(linger.poller.unregister, reader.fd)
        yield
