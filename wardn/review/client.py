"""The reviewer's side: one stream of updates from any number of runs, and requests sent to the right one."""

import contextlib
import itertools
import math
from collections.abc import AsyncIterator
from pathlib import Path
from urllib.parse import urlsplit, urlunsplit

import msgspec
import trio
import trio_websocket

from wardn.base.errors import WardnError, first_error
from wardn.review import escalations, live, protocol
from wardn.review.handshake import Socket
from wardn.review.live import LiveRun
from wardn.review.protocol import Changed, Gone, Receive, Reply, Request, Send, Snapshot, Update

LOCAL_SILENCE_S = 3  # a run that takes longer to answer a ping is out of reach
REMOTE_SILENCE_S = 10
CONNECT_S = 5
REPLY_S = 30
DISCOVER_S = 0.1
RECONNECT_S = 1
PING_S = 1


class Scope(msgspec.Struct, kw_only=True):
    """Which runs a reviewer wants: by default, every live one of this user."""

    queue: Path | None = None
    run: str = ""
    connect: str = ""
    token: str = ""

    def runs(self) -> list[LiveRun]:
        if self.connect:
            return [LiveRun(self.connect, _socket_url(self.connect), self.token, self.connect)]
        runs = live.live_runs()
        if self.queue:
            named, path = live.pointed_key(self.queue), str(self.queue.resolve())
            runs = [run for run in runs if path in (run.queue, run.ledger) or run.key == named]
        if self.run:
            runs = [run for run in runs if self.run in (run.key, run.listed_key, run.name)]
        return runs


class Hub:
    """The connections to all runs in a scope. Iterate over it for their updates.

    A run's updates begin with a Snapshot and end with Gone. A Gone with a `problem` stands until the next Snapshot or
    Gone for that key.
    """

    def __init__(self, scope: Scope, nursery: trio.Nursery) -> None:
        self._scope = scope
        self._nursery = nursery
        self._updates_in, self._updates = trio.open_memory_channel[Update](256)
        self._senders: dict[str, Send] = {}
        self._joined: set[str] = set()
        self._refs = itertools.count(1)

    def __aiter__(self) -> AsyncIterator[Update]:
        return self._updates

    async def send(self, request: Request) -> None:
        """The reply comes among the updates."""
        if send := self._senders.get(request.run):
            await send(protocol.encode(request))
        else:
            message = "that run has ended or is out of reach"
            ended = Reply(ok=False, run=request.run, ref=request.ref, message=message)
            self._nursery.start_soon(self._updates_in.send, ended)

    def follow(self) -> None:
        """Join every run, now and as they come, and join again when a connection drops."""
        self._nursery.start_soon(self._discover)
        self._nursery.start_soon(self._join_store_last)

    async def gather(self) -> tuple[list[Snapshot], list[str]]:
        """Join the runs that are live now. Returns their snapshots, and why any could not be reached."""
        runs = self._scope.runs()
        for run in runs:
            self._nursery.start_soon(self._join, run)
        waiting = len(runs) + self._join_store()
        snapshots: dict[str, Snapshot] = {}
        problems = []
        while waiting:
            update = await self._updates.receive()
            if isinstance(update, Gone) and self._scope.connect and not update.problem:
                continue  # `_relay` sends this for a remote run's address, just before the snapshot under its real key
            if isinstance(update, Snapshot | Gone) and update.run not in snapshots:
                waiting -= 1
                if isinstance(update, Snapshot):
                    snapshots[update.run] = update
                elif update.problem:
                    problems.append(update.problem)
        return sorted(snapshots.values(), key=lambda shot: shot.about.started or float("inf")), problems

    async def ask(self, request: Request) -> Reply:
        """Send a request and wait for its reply, dropping other updates. A refusal is a WardnError."""
        request.ref = next(self._refs)
        with trio.move_on_after(math.inf if isinstance(request, protocol.Revert) else REPLY_S):
            await self.send(request)
            async for update in self:
                if isinstance(update, Reply) and update.ref == request.ref:
                    if not update.ok:
                        raise WardnError(update.message)
                    return update
                if isinstance(update, Gone) and update.run == request.run:
                    raise WardnError("the run ended before it answered; `wardn holds` shows how the call ended")
        raise WardnError(f"the run did not answer within {REPLY_S} s")

    async def _discover(self) -> None:
        async def keep_joined(run: LiveRun) -> None:
            await self._join(run)
            await trio.sleep(RECONNECT_S)
            if all(other.key != run.key for other in self._scope.runs()):
                await self._updates_in.send(Gone(run=run.key))  # it has ended, so it is no longer out of reach
            self._joined.remove(run.key)

        while True:
            for run in self._scope.runs():
                if run.key not in self._joined:
                    self._joined.add(run.key)
                    self._nursery.start_soon(keep_joined, run)
            await trio.sleep(DISCOVER_S)

    async def _join_store_last(self) -> None:
        """A reviewer starts on the first call that it hears of, and holds are more pressing than escalations."""
        expected = len(self._scope.runs())
        with trio.move_on_after(RECONNECT_S):
            while len(self._senders) < expected:
                await trio.sleep(DISCOVER_S)
        self._join_store()

    def _join_store(self) -> bool:
        """Serve this machine's escalations to ourselves, as if they were one more run. Returns whether it did."""
        if self._scope.connect:
            return False
        requests_in, requests = trio.open_memory_channel[str](64)
        updates_in, updates = trio.open_memory_channel[str](0)
        self._nursery.start_soon(escalations.Escalations().converse, updates_in.send, requests.receive)
        self._nursery.start_soon(self._relay, escalations.KEY, requests_in.send, updates.receive, trio.CancelScope())
        return True

    async def _join(self, run: LiveRun) -> None:
        key, problem = run.key, ""
        try:
            with trio.move_on_after(CONNECT_S) as timeout:
                async with trio_websocket.open_websocket_url(
                    run.url,
                    extra_headers=[(b"Authorization", f"Bearer {run.token}".encode())] if run.token else [],
                    max_message_size=protocol.MAX_UPDATE_BYTES,
                    receive_buffer_size=1 << 18,
                    disconnect_timeout=0.5,
                ) as connection:
                    socket = Socket(connection)
                    async with trio.open_nursery() as nursery:
                        silence_s = REMOTE_SILENCE_S if self._scope.connect else LOCAL_SILENCE_S
                        nursery.start_soon(_keep_alive, connection, timeout, silence_s)
                        await self._relay(key, socket.send, socket.receive, timeout)
                        nursery.cancel_scope.cancel()
            if timeout.cancelled_caught:
                problem = "it does not answer"
        except* Exception as errors:
            problem = _explain(errors)
        # A local run that is no longer listed has simply ended.
        if not self._scope.connect and all(other.key != key for other in live.live_runs()):
            problem = ""
        elif problem or self._scope.connect:
            problem = f"cannot reach {run.name}: {problem or 'it closed the connection'}"
        await self._updates_in.send(Gone(problem, run=key))

    async def _relay(self, key: str, send: Send, receive: Receive, timeout: trio.CancelScope) -> None:
        """Pass on one run's updates. A remote run has its address for a `key`, until its snapshot names it."""
        # Local escalations come from the store, so those that a local run shows would come twice.
        skip_escalations = not self._scope.connect and key != escalations.KEY
        named = key
        try:
            while (text := await receive()) is not None:
                update = protocol.parse_update(text)
                if isinstance(update, Snapshot):
                    timeout.deadline = float("inf")
                    named = update.run
                    self._senders[named] = send
                    if named != key:
                        await self._updates_in.send(Gone(run=key))  # ends any problem that was filed under the address
                    if skip_escalations:
                        update.items = [item for item in update.items if not escalations.is_escalation(item.id)]
                elif skip_escalations and isinstance(update, Changed) and escalations.is_escalation(update.item.id):
                    continue
                await self._updates_in.send(update)
        finally:
            if self._senders.pop(named, None) and named != key:
                self._nursery.start_soon(self._updates_in.send, Gone(run=named))


@contextlib.asynccontextmanager
async def open_hub(scope: Scope) -> AsyncIterator[Hub]:
    async with trio.open_nursery() as nursery:
        yield Hub(scope, nursery)
        nursery.cancel_scope.cancel()


async def _keep_alive(
    connection: trio_websocket.WebSocketConnection, timeout: trio.CancelScope, silence_s: float
) -> None:
    """A run can be suspended and a network can drop a connection. Either would look like nothing to review."""
    with contextlib.suppress(trio_websocket.ConnectionClosed):
        while True:
            await trio.sleep(PING_S)
            with trio.move_on_after(silence_s) as waiting:
                await connection.ping()
            if waiting.cancelled_caught:
                timeout.cancel()


def _explain(error: BaseException) -> str:
    error = first_error(error)
    if isinstance(error, trio_websocket.ConnectionRejected):
        refused = error.status_code in (401, 403)
        return f"HTTP {error.status_code}" + ("; set WARDN_TOKEN to a reviewer's token" if refused else "")
    if cause := error.__cause__:
        return _explain(cause)
    return (error.strerror if isinstance(error, OSError) else None) or str(error) or type(error).__name__


def _socket_url(address: str) -> str:
    """The websocket of a `wardn serve`, from its base address or the one that agents use."""
    schemes = {"http": "ws", "https": "wss", "ws": "ws", "wss": "wss"}
    try:
        parts = urlsplit(address)
        if parts.scheme not in schemes or not parts.hostname or parts.port == 0:
            raise ValueError
    except ValueError:
        raise WardnError(f"--connect {address}: write it as http://HOST:PORT") from None
    base = parts.path.rstrip("/").removesuffix("/mcp").removesuffix(protocol.PATH)
    return urlunsplit((schemes[parts.scheme], parts.netloc, base + protocol.PATH, "", ""))
