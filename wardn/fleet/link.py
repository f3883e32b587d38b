"""A replica's exchanges with the log: append its batch, read the others', and keep its lease."""

import math

import msgspec
import trio

from wardn.base import log
from wardn.base.errors import WardnError
from wardn.base.jsontext import dumps
from wardn.core.commands import Given, Keep
from wardn.fleet import schema
from wardn.fleet.events import Batch, Event, decode
from wardn.fleet.shared_machine import Checkpoint
from wardn.fleet.stored import LEASE_S, PAGE, Standing, StoredRun

RENEW_S = 0.5
MARGIN_S = 1.0  # a call is sent only with this much of the lease left
CHECKPOINT_S = 60  # to read or save one


class News(msgspec.Struct):
    batches: list[Batch]
    restart: tuple[int, Checkpoint] | None = None  # in place of batches that are no longer there
    standing: Standing | None = None

    @property
    def complete(self) -> bool:
        """Whether the log has been read to its end."""
        return len(self.batches) < PAGE and not self.restart


class Link:
    """Batches are numbered, and the database takes each number once. So after a failure, whose outcome is unknown, the
    next exchange must bring the same events again, and they are in the log once either way.
    """

    def __init__(self, stored: StoredRun, replica: int, position: int) -> None:
        self.stored, self.replica = stored, replica
        self.position = position  # of the last batch that was read
        self._at: float | None = None  # and its time, which tells it from another that a restored log has there
        self.standing = Standing(position, position, 0, len(schema.STEPS))
        self._batches = 0
        self._renewed = self._leased = -math.inf
        self._steady_since = math.inf

    @property
    def has_lease(self) -> bool:
        """Whether the lease is so fresh that no other replica can have ended this one's calls unnoticed."""
        return trio.current_time() < self._leased + LEASE_S - MARGIN_S

    async def exchange(self, events: list[Event] | None, keeps: list[Keep | Given]) -> News:
        """Raises WardnError, and then nothing here has changed."""
        now = trio.current_time()
        if now - self._renewed > LEASE_S / 2:
            self._steady_since = now
        renew = now - self._renewed >= RENEW_S
        # After a time without the database, the others get a whole lease in which to come back too.
        end_leases = renew and now - self._steady_since >= LEASE_S
        try:
            standing = await self.stored.database.on_thread(self._renew, end_leases) if renew else None
            news = await self._exchange(events, keeps, standing)
        except WardnError:
            self._renewed = -math.inf
            raise
        self._batches += events is not None
        if news.restart:
            self.position, self._at = news.restart[0], None
        elif news.batches:
            self.position, self._at = news.batches[-1].position, news.batches[-1].at
        if news.standing:
            self.standing, self._renewed = news.standing, now
        if news.complete:
            self._leased = self._renewed
        return news

    def _renew(self, end_leases: bool) -> Standing:
        standing = self.stored.renew(self.position)
        if standing.schema > len(schema.STEPS):
            raise WardnError(f"the database's schema now has version {standing.schema}; upgrade this replica")
        while end_leases and (late := self.stored.end_a_lease()):
            log.warning(f"replica {late} has been silent for {LEASE_S:g} s, so its calls have ended", replica=late)
        return standing

    async def _exchange(self, events: list[Event] | None, keeps: list[Keep | Given], standing: Standing | None) -> News:
        stored, position = self.stored, self.position
        head, at = (standing.head, standing.at) if standing else (position, None)
        lost = head < position or bool(at and self._at and at != self._at)
        if keeps and not lost:  # their seqs will be other calls'
            await stored.database.on_thread(stored.keep, keeps)
        if events is not None:
            body = dumps(events)
            as_read = decode(body)  # first, so that nothing gets into the log that the others could not read
            added, at = await stored.append(self._batches + 1, body)
            if added == position + 1 and not lost:
                return News([Batch(added, self.replica, at, as_read, len(body))], None, standing)
            lost = lost or (added is not None and added <= position)
        if lost:
            log.warning("the database has lost commits that it had confirmed; it must commit synchronously")
        batches = [] if lost else await stored.next_batches(position)
        if lost or (batches[0].position != position + 1 if batches else head > position):
            return News([], await stored.database.on_thread(stored.checkpoint, limit_s=CHECKPOINT_S), standing)
        return News(batches, None, standing)
