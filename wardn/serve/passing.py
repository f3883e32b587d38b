"""Passing a client's message to another replica, and streaming back what that replica says to it."""

import itertools
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
import trio

from wardn.base import log
from wardn.base.errors import WardnError
from wardn.base.jsontext import dumps
from wardn.fleet.relay import Relay
from wardn.mcp.wire import messages
from wardn.proxy.clients.client import NOTIFY_BACKLOG_BYTES
from wardn.proxy.clients.reply_sink import ReplySink
from wardn.serve.tokens import Identity

HEARTBEAT_S = 1.0  # a replica that still works on a message says so this often
SILENCE_S = 5.0
MAX_BACKLOG = 1000  # messages that have yet to leave; past it, progress and logs are dropped


class Passed(msgspec.Struct, tag="passed"):
    identity: Identity
    message: Any
    session: str = ""  # a modern request has none
    conversation: str = ""
    sse: bool = False
    to_all: bool = False  # then it is only for replicas that have the session
    hook: bool = False  # then it is a hook's event
    ref: int = 0


class _Said(msgspec.Struct, tag="said"):
    """With no text and not `last`, it is a sign of life."""

    ref: int
    text: bytes | None = None
    last: bool = False
    code: int = 0


class _Left(msgspec.Struct, tag="left"):
    """The client waits no more."""

    ref: int


class Collected:
    """A `ReplySink` that keeps only the reply."""

    def __init__(self) -> None:
        self.text: bytes | None = None
        self.code = 0
        self.done = trio.Event()

    @property
    def backlog(self) -> int:
        return 0

    def send(self, text: bytes) -> None:
        pass

    def reply(self, text: bytes | None, code: int = 0) -> None:
        if not self.done.is_set():
            self.text, self.code = text, code
            self.done.set()


class _RemoteSink(Collected):
    """Sends all that it gets to the replica that has the client's connection."""

    def __init__(self, relay: Relay, replica: int, ref: int) -> None:
        super().__init__()
        self._relay, self._replica, self._ref = relay, replica, ref

    @property
    def backlog(self) -> int:
        return NOTIFY_BACKLOG_BYTES if self._relay.backlog > MAX_BACKLOG else 0

    def send(self, text: bytes | None) -> None:
        if not self.done.is_set():
            self._relay.post(self._replica, _Said(self._ref, text))

    def reply(self, text: bytes | None, code: int = 0) -> None:
        if not self.done.is_set():
            self._relay.post(self._replica, _Said(self._ref, text, True, code))
            self.done.set()


class Passing:
    """Both ends of passing. `_asked` has the messages that this replica waits on, and `_taken` those that it works on.

    `take` handles a message from another replica, and is cancelled if that one's client leaves. Until the reply, a
    heartbeat tells the sender to go on waiting.
    """

    def __init__(self, relay: Relay, take: Callable[[Passed, Collected], Awaitable[None]]) -> None:
        self._relay, self._take = relay, take
        self._refs = itertools.count(1)
        self._asked: dict[tuple[int, int], tuple[ReplySink, trio.Event, trio.CancelScope]] = {}  # by replica and ref
        self._taken: dict[tuple[int, int], tuple[_RemoteSink, trio.CancelScope]] = {}

    async def run(self, task_status: trio.TaskStatus[None]) -> None:
        async with trio.open_nursery() as self._nursery:
            await self._nursery.start(self._relay.run, self._receive)
            task_status.started()
            while True:
                await trio.sleep(HEARTBEAT_S)
                for sink, _ in self._taken.values():
                    sink.send(None)

    async def ask(self, replica: int, passed: Passed, sink: ReplySink) -> None:
        """Returns after the sink's reply. Raises WardnError if the other replica falls silent."""
        passed.ref = ref = next(self._refs)
        # As text, since the message may be nested as deep as JSON may be.
        self._relay.post(replica, msgspec.structs.replace(passed, message=dumps(passed.message).decode()))
        try:
            with trio.move_on_after(SILENCE_S) as silence:
                self._asked[replica, ref] = sink, (replied := trio.Event()), silence
                return await replied.wait()
            raise WardnError("the replica that has this call does not answer")
        finally:
            if self._asked.pop((replica, ref), None):
                self._relay.post(replica, _Left(ref))

    def _receive(self, replica: int, document: Any) -> None:
        message = msgspec.convert(document, Passed | _Said | _Left)
        key = replica, message.ref
        if isinstance(message, Passed):
            self._taken[key] = _RemoteSink(self._relay, *key), trio.CancelScope()
            self._nursery.start_soon(self._work_on, key, message)
        elif isinstance(message, _Left):
            if key in self._taken:
                self._taken[key][1].cancel()
        elif key in self._asked:
            sink, replied, silence = self._asked[key]
            silence.relative_deadline = SILENCE_S
            if message.last:
                del self._asked[key]
                sink.reply(message.text, message.code)
                replied.set()
            elif message.text:
                sink.send(message.text)

    async def _work_on(self, key: tuple[int, int], passed: Passed) -> None:
        sink, scope = self._taken[key]
        with scope:
            try:
                passed.message = messages.parse(passed.message.encode())
                await self._take(passed, sink)
            except Exception as error:  # one message's fault must not end the others
                log.warning(f"a message from replica {key[0]} failed: {error!r}")
        del self._taken[key]
