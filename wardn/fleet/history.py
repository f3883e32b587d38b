"""`wardn log` and `wardn runs` on a fleet's database. The index is made for one command, and removed after it."""

import contextlib
import math
import sqlite3
from collections.abc import Callable, Iterator

from wardn.audit.history import database as index
from wardn.audit.history.clock import Arrivals
from wardn.audit.history.rows import RowWriter
from wardn.audit.history.search import History, Query
from wardn.base.errors import WardnError
from wardn.core.commands import DRAFT
from wardn.core.records import Attempt
from wardn.fleet.database import Database
from wardn.fleet.shared_machine import SharedMachine
from wardn.fleet.stored import EventsGone, StoredRun, Written, list_runs
from wardn.ledger.runs import ListedRun
from wardn.ledger.times import moments_of

_REFUSALS = ("refused", "deny", "timeout", "cancelled")


class RunReader:
    """Reads what a run writes to its ledger, and each time only what is new."""

    def __init__(self, run: StoredRun, since: float) -> None:
        """What was stored before `since` is passed over."""
        self.run, self._since = run, since
        self._position = 0
        self._machine: SharedMachine | None = None

    def totals(self) -> tuple[int, int]:
        """The calls so far, and how many of them were refused, at once or after a hold."""
        for _ in self.news():
            pass
        assert self._machine
        return self._machine.seq, sum(self._machine.counts[each] for each in _REFUSALS)

    def news(self) -> Iterator[Written]:
        while True:
            if self._machine is None:
                saved, checkpoint = self.run.checkpoint()
                yield from self.run.written(saved, after=self._position, since=self._since)
                self._position, self._machine = saved, SharedMachine.restored(checkpoint)
            try:
                for written in self.run.fold_after(self._position, self._machine):
                    self._position = written.position
                    yield written
                return
            except EventsGone:
                self._machine = None


class FleetHistory(History):
    def __init__(self, db: sqlite3.Connection, warn: Callable[[str], object], database: Database) -> None:
        super().__init__(db, warn)
        self._database = database
        self._readers: dict[str, RunReader] = {}
        self._last_seqs: dict[str, int] = {}

    def _refresh(self, query: Query) -> dict[int, ListedRun]:
        if query.projects:
            raise WardnError("a fleet's runs have no project; choose one with --run NAME")
        found, rows = {}, list_runs(self._database)
        for name in query.runs or [row.name for row in rows]:
            if name not in self._readers:
                self._readers[name] = RunReader(run := StoredRun(self._database, name), query.since)
                if (start := run.start()[0].checkpoint) and start.attempts:
                    self._tell(f"calls of run {name} before seq {start.attempts + 1} may be only in its ledger's parts")
            started = next((row.started for row in rows if row.name == name), 0.0)
            found[self._readers[name].run.id] = ListedRun(name, "", "serve", started, started)
            with index.transaction(self._db):
                self._read(name, started)
        self._revision = index.revision(self._db)
        return found

    def _read(self, name: str, started: float) -> None:
        reader = self._readers[name]
        rows = RowWriter(self._db, reader.run.id, "", Arrivals(started, math.inf))
        for written in reader.news():
            seqs = (record.seq for _, _, record in written.writes if isinstance(record, Attempt))
            before = self._last_seqs.get(name) or min(seqs, default=1) - 1  # earlier calls were passed over
            moments, self._last_seqs[name] = moments_of(written.writes, written.at, before)
            for moment in moments:
                rows.add_moment(moment)
            rows.add((record for _, place, record in written.writes if record and place == DRAFT), journaled=True)
            rows.add(record for _, place, record in written.writes if record and place != DRAFT)
        rows.finish()


@contextlib.contextmanager
def open_history(url: str, warn: Callable[[str], object]) -> Iterator[History]:
    with contextlib.closing(Database(url)) as database, contextlib.closing(index.temporary()) as db:
        yield FleetHistory(db, warn, database)
