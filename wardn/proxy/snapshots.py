"""The snapshots around the calls of `wardn proxy`'s local servers. They load and start only when they are needed."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

import trio

from wardn.base.project import repository_root
from wardn.core.answers import LARGE_BYTES
from wardn.core.commands import Forward
from wardn.core.events import Answered, Happened
from wardn.policy.calls import Call
from wardn.proxy.clients.request import Request
from wardn.revert.snapshots.targets import Beginning
from wardn.run.channels import Run
from wardn.run.env_use import with_excused

if TYPE_CHECKING:
    from wardn.revert.snapshots.actor import ProjectSnapshots

_START_S = 1.0  # the servers get the machine first


class ServerSnapshots:
    """The project is that of the proxy's folder. A repository is copied from the start, another at the first write.

    Which of several overlapping calls a change falls into depends on which server was faster, and a ledger must not.
    So for those calls it has only the paths that they named. Nor has it paths outside the project, which depend on
    where the server runs. Revert covers the rest all the same.
    """

    def __init__(self, run: Run, nursery: trio.Nursery) -> None:
        self._run, self._nursery = run, nursery
        self._wanted, self._ready = trio.Event(), trio.Event()
        self._snapshots: ProjectSnapshots | None = None
        self._open: dict[int, int] = {}  # each call's seq, by its id
        self._overlapping = 0  # calls with ids up to this one were open together with another

    async def run(self) -> None:
        run = self._run
        with trio.move_on_after(_START_S):
            await self._wanted.wait()
        if not (run.rules.policy.snapshots.enabled and _in_repository()):
            await self._wanted.wait()
        from wardn.revert.snapshots.actor import open_snapshots
        from wardn.revert.snapshots.attribution import Session

        session = Session(os.urandom(12).hex(), host="proxy", ledger=str(run.ledger_path))
        try:
            async with open_snapshots(".", session, run.settings) as self._snapshots:
                self._snapshots.configure(run.rules.policy.snapshots)
                self._ready.set()
                await trio.sleep_forever()
        except* OSError:  # the proxy's folder or its ledger is gone
            self._snapshots = None
            self._ready.set()

    async def _opened(self) -> "ProjectSnapshots | None":
        if not self._run.rules.policy.snapshots.enabled:
            return None
        if not self._ready.is_set():
            self._wanted.set()
            await self._ready.wait()
        if self._snapshots:
            self._snapshots.configure(self._run.rules.policy.snapshots)
        return self._snapshots

    async def add_losses(self, call: Call) -> None:
        from wardn.policy.risks import wanted_of
        from wardn.revert.snapshots import losses

        rules = self._run.rules
        argument = rules.book.shell_argument(call.tool)
        call.disk = await trio.to_thread.run_sync(with_excused, call, argument, os.getcwd(), True)
        wanted = await trio.to_thread.run_sync(wanted_of, call, argument, rules.weighs_writes)
        if wanted and (snapshots := await self._opened()):
            call.disk = await losses.with_losses(call, wanted, snapshots)

    async def before(self, writes: list[Forward], requests: Mapping[int, Request]) -> None:
        """Wait until these calls may go to their server."""
        rules = self._run.rules
        if (snapshots := await self._opened()) is None:
            return
        self._note_overlap()
        waiting = []
        for write in writes:
            if request := requests.get(write.id):
                self._open[write.id] = write.seq
                call = Beginning(write.seq, request.call, rules.book.shell_argument(request.call.tool))
                if len(write.args) > LARGE_BYTES or not snapshots.begin_at_once(call):
                    waiting.append(call)
        if waiting:
            await snapshots.begin(waiting)

    def post(self, answered: Answered) -> None:
        """Pass an answer on to the governor: a write's once it is known what the call changed."""
        seq = self._open.pop(answered.id, None)
        if seq is None or (self._snapshots and self._snapshots.end_at_once(seq)):
            self._run.answer(answered)
        else:
            self._nursery.start_soon(self._end, answered.id, seq, answered)

    def unanswered(self, id: int) -> None:
        if id in self._open:
            self._nursery.start_soon(self._end, id, self._open.pop(id), None)

    def take_notes(self) -> list[str]:
        return self._snapshots.take_notes() if self._snapshots else []

    async def _end(self, id: int, seq: int, answered: Answered | None) -> None:
        assert self._snapshots
        run = self._run
        self._note_overlap()
        await self._snapshots.end(seq)
        for found in self._snapshots.take_records(seq):
            files = found.without(
                {*(found.during if id <= self._overlapping else ()), *filter(os.path.isabs, found.paths)}
            )
            if not (files.paths or files.uncovered):
                continue
            files = await run.workers.screen(files.size, files.masked, run.rules.mask)
            if answered and not answered.files:
                answered.files = files
            else:
                files.late = True
                run.post(Happened(files))
        if answered:
            run.post(answered)

    def _note_overlap(self) -> None:
        if len(self._run.tickets) > 1:
            self._overlapping = max(self._overlapping, next(reversed(self._run.tickets)))


def _in_repository() -> bool:
    try:
        return repository_root(".") is not None
    except OSError:
        return False
