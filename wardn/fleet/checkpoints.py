"""Saving checkpoints. Each comes with the ledger's records since the one before, and replaces those events."""

import functools
import math
import time
from collections.abc import Callable

import trio

from wardn.base import log
from wardn.base.errors import WardnError
from wardn.core.commands import Write
from wardn.fleet import snapshot
from wardn.fleet.events import Batch
from wardn.fleet.link import CHECKPOINT_S, Link
from wardn.fleet.shared_machine import SharedMachine
from wardn.fleet.stored import StoredRun, Written
from wardn.review.queue.messages import Visit
from wardn.run.channels import Run

EVERY_S = 5.0
EVERY_BYTES = 2 << 20  # of events
COST_SHARE = 0.05  # the most of its time that a replica spends on them, however many calls are open


class Checkpoints:
    """The eldest replica saves them. All keep the records that are not yet saved, so that any can take over."""

    def __init__(self, run: Run, link: Link, stored: StoredRun) -> None:
        """`stored` has a connection of its own, so that saving delays no call."""
        self._run, self._link, self._stored = run, link, stored
        self._unsaved: list[Written] = []
        self._saved = link.position
        self._bytes, self._at = 0, 0.0  # the time is that of the last batch
        self._last = self._not_before = trio.current_time()

    def restart(self, position: int) -> None:
        self._unsaved, self._saved = [], position

    def folded(self, batch: Batch, writes: list[Write]) -> None:
        self._bytes, self._at = self._bytes + batch.size, batch.at
        if writes:
            self._unsaved.append(Written(batch.position, batch.at, writes))
        self._drop_up_to(self._link.standing.saved)

    def is_due(self, position: int) -> bool:
        link, now = self._link, trio.current_time()
        self._drop_up_to(link.standing.saved)
        if link.standing.eldest != link.replica or position <= self._saved or now < self._not_before:
            return False
        return self._bytes >= EVERY_BYTES or now >= self._last + EVERY_S

    async def take(self, machine: SharedMachine, position: int, nursery: trio.Nursery) -> None:
        """The machine must not change meanwhile, and the review queue must have been sent all up to the position."""
        self._not_before, self._bytes, began = math.inf, 0, time.perf_counter()
        checkpoint = await self._run.workers.disk(machine.save)
        self._unsaved = [each for each in self._unsaved if each.position > self._saved]
        complete = trio.Event()

        def add_cases(cases: object) -> None:
            checkpoint.cases = snapshot.save(cases)
            trio.from_thread.run_sync(complete.set)

        self._run.review.post(Visit(add_cases))
        cost = time.perf_counter() - began
        save = functools.partial(self._stored.save, self._saved, position, self._at, checkpoint, list(self._unsaved))
        nursery.start_soon(self._save, save, position, complete, cost)

    def close(self) -> None:
        self._stored.database.abort()

    async def _save(self, save: Callable[[], bool], position: int, complete: trio.Event, cost: float) -> None:
        stored = self._stored
        await complete.wait()
        try:
            if await stored.database.on_thread(save, limit_s=CHECKPOINT_S):
                self._drop_up_to(position)
            await stored.database.on_thread(
                stored.tidy, self._run.rules.policy.retention_days.calls, limit_s=CHECKPOINT_S
            )
        except WardnError as error:
            log.warning(f"cannot save a checkpoint: {error}")
        self._last = trio.current_time()
        self._not_before = self._last + cost / COST_SHARE

    def _drop_up_to(self, position: int) -> None:
        if position > self._saved:
            self._saved, self._bytes = position, 0
            self._unsaved = [each for each in self._unsaved if each.position > position]
