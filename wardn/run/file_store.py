"""The store of one process: events take effect as they come, and their records go to a ledger file."""

import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import trio

from wardn.base import log
from wardn.base.errors import WardnError
from wardn.base.home import at_home
from wardn.core import wording
from wardn.core.call_state import Stage
from wardn.core.commands import Abandon, Close, Finish, Forward, Given, Hold, Keep, Read, Refuse, Stall, Warn
from wardn.core.decider import Decider
from wardn.core.events import Cancelled, Decided, Expired, Fence, Happened, Heard, Lost, Reported, Unfence
from wardn.core.machine import Machine
from wardn.core.records import Reload
from wardn.core.rules import Screened
from wardn.core.screening import Screening
from wardn.core.sets import Addition, Hasher
from wardn.ledger import runs
from wardn.ledger.opening import open_ledger
from wardn.ledger.set_store import SetStore
from wardn.policy.loading import LoadedPolicy
from wardn.policy.schema import Policy
from wardn.run.budget_clock import Windows
from wardn.run.channels import Run
from wardn.run.ledger_sync import LedgerSync, Synced
from wardn.run.messages import Drain, Flush, SpendSteer, Stop
from wardn.run.opening import Opening
from wardn.run.store import Store


async def open_file_store(opening: Opening) -> Store:
    settings, loaded, record = opening.settings, opening.loaded, opening.policy_record
    key = None
    if settings.sign_key:
        from wardn.ledger.signing import load_private_key

        key = load_private_key(settings.sign_key)
    path = Path(os.path.abspath(at_home(settings.ledger))) if settings.ledger else runs.new_ledger_path()
    cut_bytes = settings.rotate_mb * (1 << 20) or math.inf
    writer, past = open_ledger(path, opening.header, resume=settings.resume, key=key, cut_bytes=cut_bytes)
    if settings.ledger is None:
        log.info(f"writing the ledger to {path}", ledger=str(path))
    resumed, keep_days = past is not None, loaded.policy.retention_days.calls
    run_key = runs.started(
        writer.path, settings.door, resumed=resumed, servers=settings.servers_file, keep_days=keep_days
    )

    decider = past.decider if past else Decider(loaded.policy)
    edited = past is not None and (past.in_force.policy_hash, past.in_force.vars) != (loaded.hash, record.vars)
    if not edited:
        decider.follow(loaded.policy)  # the ledger's copy may be masked
    sets = SetStore(writer.path, resumed=resumed)
    machine = Machine(
        decider,
        opening.rules(decider.book, Hasher(sets.key), [path, writer.path]),
        sets.sets,
        serial=settings.serial,
        live=settings.presence == "live",
        in_project=settings.project is not None,
    )
    if past:
        machine.seq, machine.steering = past.seq, past.steering
    if edited:
        machine.reload(record, loaded.policy, opening.screening)
    disk, windows = LedgerSync(writer, sets, opening.workers, run_key), Windows(writer.path, resumed=resumed)
    return FileStore(opening.run(writer.path, machine.rules), machine, disk, windows)


class FileStore(Store):
    """Writes all the records of a batch before it sends any of its commands. A write also waits for their sync."""

    def __init__(self, run: Run, machine: Machine, disk: LedgerSync, windows: Windows) -> None:
        super().__init__(run, machine, machine)
        run.key = disk.run_key
        self.advance = machine.advance  # type: ignore[method-assign]
        self._disk, self._windows = disk, windows
        self._flushes: list[Flush] = []
        self._drains: list[Drain] = []
        self.handlers = {
            Screened: self._arrive,
            Lost: machine.lost,
            Reported: machine.reported,
            Cancelled: lambda event: machine.cancel(event.id),
            Expired: lambda event: machine.expire(event.id),
            Decided: lambda event: machine.review(event.approval, event.twins, event.expects),
            Fence: self._fence,
            Unfence: machine.unfence,
            Happened: lambda event: machine.happened(self._masked(event)),
            Heard: self._hear,
            Flush: self._flushes.append,
            Drain: self._drain,
            SpendSteer: self._spend_steer,
            Stop: lambda _: machine.stop(),
            Synced: self._synced,
        }
        self._senders: dict[type, Callable[[Any], object]] = {
            **dict.fromkeys((Forward, Read), self._send),
            Abandon: lambda command: run.runner(command.server).post(command),
            **dict.fromkeys((Stall, Finish, Refuse), run.replies.post),
            **dict.fromkeys((Hold, Close, Heard), run.review.post),
            Keep: disk.keep,
            Given: run.intake.post,
            Addition: disk.sets.append,
            Warn: lambda command: log.warning(command.message),
        }
        windows.follow(machine.decider.budgets.windows())

    @property
    def problem(self) -> str:
        return self._disk.problem

    @property
    def busy(self) -> bool:
        return bool(self.machine.calls)

    async def catch_up(self) -> None:
        """Has the disk recovered? Has a window ended, so that each call counts in the window in which it runs?"""
        self.machine.ending |= self.run.stopping
        if self._disk.problem:
            await self._disk.maintain()
        if self._windows.due():
            for turn in await self.run.workers.disk(self._windows.turned):
                self.machine.note(turn)

    async def tick(self) -> None:
        if self._disk.sets.must_rewrite:
            await self._disk.rewrite_sets()
        elif self._disk.sets.unsynced:
            self._nursery.start_soon(self._disk.sync_sets)

    def reload(self, loaded: LoadedPolicy, record: Reload, policy: Policy, screening: Screening) -> None:
        self.machine.reload(record, policy, screening)
        self._windows.follow(self.machine.decider.budgets.windows())

    async def carry_out(self) -> None:
        run, machine, disk, senders = self.run, self.machine, self._disk, self._senders
        while True:
            writes, commands, machine.writes, machine.commands = machine.writes, machine.commands, [], []
            disk.write(writes)
            if disk.writer.needs_upkeep:
                await disk.maintain()
            for command in commands:
                senders[type(command)](command)
                if type(command) is Addition and disk.sets.must_rewrite:  # before the agent has the result
                    await disk.rewrite_sets()
            self._tell_reviewers(writes)
            if run.tracing:
                run.tracing.note(writes, commands)
            if not (machine.writes or machine.commands):
                break
        if disk.writer.behind and not disk.problem:  # a long backlog is written in steps, between batches
            run.governor.post(Flush())
        if disk.sync_due:
            self._nursery.start_soon(self._sync, disk.begin_sync())
        for ref in machine.fences.newly_standing() if machine.fences.by_ref else ():
            run.governor.answer(ref)
        while self._flushes:
            run.intake.answer(self._flushes.pop().ref)
        while self._drains and not (machine.active or machine.unnumbered):
            run.replies.post(self._drains.pop())

    async def close(self, in_order: bool) -> None:
        try:
            if in_order and self.run.settings.seal:
                self.machine.seal()
                self._disk.write(self.machine.writes)
            await self.run.workers.disk(self._disk.close)
        finally:
            runs.ended(self.run.key, self._disk.writer.path)

    # Events

    def _arrive(self, screened: Screened) -> None:
        if self._disk.problem:
            self.machine.commands.append(Refuse(screened.arrived.id, 0, wording.unrecordable(self._disk.problem)))
        else:
            self.machine.arrive(screened)

    def _fence(self, event: Fence) -> None:
        if self.problem:
            self.run.governor.answer(event.ref, WardnError(f"the ledger cannot be written ({self.problem})"))
        else:
            self.machine.fence(event)

    def _hear(self, event: Heard) -> None:
        self.machine.hear(event)
        self.machine.commands.append(event)  # type: ignore[arg-type]  # behind the holds that it may answer

    def _drain(self, question: Drain) -> None:
        self._drains.append(question)
        self.machine.wind_down()

    def _spend_steer(self, question: SpendSteer) -> None:
        spent = self.machine.steering.spend(question.agent, self.run.rules.policy.steer_budget)
        self.run.governor.answer(question.ref, spent)

    def _synced(self, outcome: Synced) -> None:
        for command in self._disk.end_sync(outcome):
            if command.id in outcome.unkept:
                self._give_up(command, "the state folder cannot be written, so this call could not be undone")
            else:
                self._send(command, synced=True)

    # Commands

    def _send(self, command: Forward | Read, synced: bool = False) -> None:
        disk, forward = self._disk, isinstance(command, Forward)
        if not synced and disk.holds_back(command):
            return
        if forward and disk.problem:
            self._give_up(command, f"the ledger cannot be written ({disk.problem})")
        elif (entry := self.machine.calls.get(command.id)) and entry.stage is not Stage.SCREENING:
            self.run.runner(command.server).post(command)
        elif isinstance(command, Forward) and command.hosted:
            self.run.replies.post(command)

    def _give_up(self, command: Forward | Read, why: str) -> None:
        if isinstance(command, Forward) and command.hosted:
            self.run.replies.post(Refuse(command.id, command.seq, wording.unrecordable(self._disk.problem)))
        else:
            self.machine.lost(Lost(command.id, why, sent=False))
            self.machine.advance()

    async def _sync(self, work: Callable[[], Synced]) -> None:
        with trio.CancelScope(shield=True):
            self.run.governor.post(await self.run.workers.disk(work))
