"""The governor of one agent session: a process that the first hook starts, and that leaves when it is idle.

`wardn.hooks.link` gives it its settings as one JSON argument, and a listening socket as its standard input.
"""

import contextlib
import os
import socket
import sys
import time
from collections.abc import Callable
from pathlib import Path

import msgspec
import trio

from wardn.base import posix
from wardn.base.assignments import parse_vars
from wardn.base.errors import WardnError, first_error
from wardn.base.jsontext import loads
from wardn.hooks import tools, workstation
from wardn.hooks.event import Door, HookEvent
from wardn.hooks.flags import HookFlags
from wardn.hooks.hosts import host_named
from wardn.hooks.hosts.base import AFTER, BEFORE, END, Reply
from wardn.hooks.install import backups, project_policy
from wardn.hooks.link import socket_folder
from wardn.hooks.session.door import HookDoor
from wardn.hooks.session.output_pipes import OutputPipes
from wardn.hooks.session.pending_results import PendingResults
from wardn.hooks.session.snapshots import SnapshottingDoor
from wardn.hooks.session.socket_server import SocketServer
from wardn.hooks.session.state import SessionState
from wardn.revert.snapshots.actor import open_snapshots
from wardn.revert.snapshots.attribution import Session
from wardn.run.policy_watch import load_for
from wardn.run.settings import Presence, RunSettings, default_presence
from wardn.run.supervisor import open_run

REPLY_S = 4 * 3600.0  # instead of --idle, while a command prints, or the agent has been told to ask its person
_LAST_ANSWERS_S = 2.0


class Launch(msgspec.Struct):
    """What the first hook starts the process with."""

    key: str
    socket: str
    host: str
    project: str
    ending: bool
    given: dict[str, object]  # those of its flags that were set
    peer: str = ""  # the same for all hooks of one host's session, whatever their flags

    @property
    def flags(self) -> HookFlags:
        vars(flags := HookFlags()).update(self.given)
        return flags

    def settings(self) -> RunSettings:
        flags = self.flags
        own = project_policy.chosen_for(host_named(self.host).client, self.project, project_policy.HOOKS)
        flags.policy, flags.var = own or (flags.policy, flags.var)
        sign_key = flags.sign_key or os.environ.get("WARDN_SIGN_KEY")
        return RunSettings(
            policy=flags.policy,
            vars=parse_vars(flags.var),
            ledger=Path(flags.ledger) if flags.ledger else None,
            resume=True,
            run_id=flags.run_id,
            queue=Path(flags.queue) if flags.queue else None,
            presence=msgspec.convert(flags.presence or default_presence(flags.job), Presence),
            job=flags.job,
            sign_key=Path(sign_key) if sign_key else None,
            door=f"hook {self.host}",
            project=Path(self.project),
            servers=(self.host,),
            project_folders=(self.project,),
            own_files=workstation.own_files(self.project, self.host),
            seal=False,
        )


class SessionProcess:
    """It is opening, open or closed. Events wait while it opens; once it is closed, each is told why."""

    def __init__(self, document: dict[str, object], server: SocketServer) -> None:
        self._document, self._server = document, server
        self._door: Door | None = None
        self._failure = ""
        self._ending = False
        self._masks_here = True  # and not in a `wardn serve`, which does not know this project's secrets
        self._preparing = trio.CapacityLimiter(1)  # so that events keep their order
        self._opened, self._closed = trio.Event(), trio.Event()

    async def run(self) -> None:
        async with trio.open_nursery() as connections:
            async with trio.open_nursery() as helpers:
                helpers.start_soon(self._server.serve, self._work, connections)
                helpers.start_soon(self._leave_on_signal)
                try:
                    await self._open_door()
                except* (WardnError, OSError, msgspec.ValidationError) as errors:
                    self._failure = f"{first_error(errors)}. Repair that, and the next call goes through"
                self._door = None
                self._opened.set()
                self._closed.set()
                helpers.cancel_scope.cancel()
            connections.cancel_scope.deadline = trio.current_time() + _LAST_ANSWERS_S

    async def _open_door(self) -> None:
        try:
            launch = msgspec.convert(self._document, Launch)
            self._masks_here = not launch.flags.connect
            await (self._relay(launch) if launch.flags.connect else self._govern(launch))
        finally:
            if not self._opened.is_set():
                await trio.sleep(0.05)  # take in the hooks that queue, so that each hears why there is no run
                self._server.close(drop_unread=False)

    async def _govern(self, launch: Launch) -> None:
        session, settings = SessionState(launch.key), launch.settings()
        backups.prune()
        with posix.folder_lock(session.folder):  # the last governor may still be closing the ledger
            if launch.ending and not session.is_open:
                return
            load_for(settings)  # a broken policy must leave no empty ledger behind
            settings.ledger = session.choose_ledger(settings.ledger)
            async with open_run(settings) as run:
                session.claim(run.ledger_path)
                door = HookDoor(run, PendingResults(session.pending))
                await self._keep_open(
                    door.answer,
                    launch,
                    lambda: REPLY_S if run.awaits_reply else launch.flags.idle,
                    str(run.ledger_path),
                )
                settings.seal = self._ending
            if self._ending:
                session.release()

    async def _relay(self, launch: Launch) -> None:
        from wardn.hooks.session.remote import RemoteDoor

        door = RemoteDoor(launch.flags.connect, workstation.own_files(launch.project, launch.host), launch.project)
        with door.client:
            await self._keep_open(door.answer, launch, lambda: launch.flags.idle)

    async def _keep_open(self, door: Door, launch: Launch, patience_s: Callable[[], float], ledger: str = "") -> None:
        session = Session(launch.key, launch.peer, launch.host, ledger)
        async with open_snapshots(launch.project, session, launch.settings(), [Path(socket_folder())]) as snapshots:
            snapshotting = SnapshottingDoor(door, snapshots)
            await self._answer_events(snapshotting.answer, door, patience_s)
            if self._ending:
                await snapshotting.finish()

    async def _answer_events(self, door: Door, for_output: Door, patience_s: Callable[[], float]) -> None:
        async with trio.open_nursery() as nursery:
            pipes = OutputPipes(for_output, nursery)

            async def answer(event: HookEvent) -> Reply:
                event.failed = event.moment == AFTER and pipes.has_failed(event)
                reply = await door(event)
                if event.moment == BEFORE and event.host.session_variable and tools.is_shell(event):
                    await pipes.expect(event)
                return reply

            self._door = answer
            self._opened.set()
            await self._server.until_idle(lambda: REPLY_S if pipes.in_use else patience_s())
            self._door = None
            nursery.cancel_scope.cancel()
        self._server.close(drop_unread=True)

    async def _work(self, event: HookEvent) -> Reply:
        if event.moment == END:  # before any waiting: a host gives this hook little time
            self._ending = True
            self._server.leave.set()
        await self._opened.wait()
        event.wait_s = event.until - time.time()
        is_open = self._door and event.moment != END
        if is_open and not await trio.to_thread.run_sync(
            workstation.prepare, event, self._masks_here, limiter=self._preparing
        ):
            return {}
        if self._door and event.moment != END:  # it may have closed meanwhile
            return await self._door(event)
        await self._closed.wait()
        if self._failure or event.moment != END:
            raise WardnError(self._failure or "the session has ended; try again")
        return {}

    async def _leave_on_signal(self) -> None:
        with trio.open_signal_receiver(*posix.STOP_SIGNALS) as signals:
            async for _ in signals:
                self._server.leave.set()


async def main(document: dict[str, object]) -> None:
    path = str(document["socket"])
    listener = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # so that no child, such as a notifier, keeps the socket open
    with contextlib.suppress(OSError):
        os.chdir(str(document["project"]))
    await SessionProcess(document, SocketServer(listener, path)).run()
    if not os.fstat(2).st_size:
        Path(path).with_suffix(".log").unlink(missing_ok=True)


if __name__ == "__main__":
    trio.run(main, loads(os.fsencode(sys.argv[1])))
