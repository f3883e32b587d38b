"""Bringing the index up to date with a run's files. Each pass reads only what was added since the last."""

import contextlib
import glob
import hashlib
import itertools
import math
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path

import msgspec

from wardn.audit.history.clock import Arrivals
from wardn.audit.history.database import CHANGED, ONCE, REFUSED, transaction
from wardn.audit.history.rows import RowWriter, storable
from wardn.base.errors import WardnError
from wardn.base.jsontext import loads
from wardn.core.records import Attempt, Record
from wardn.ledger.names import journal_path, times_path
from wardn.ledger.parts import earlier_parts
from wardn.ledger.reader import LedgerReader, Position
from wardn.ledger.runs import ListedRun
from wardn.ledger.times import read_moments

_ALL = 1 << 62
_TAIL_BYTES = 200
_JOURNAL_BATCH = 1000


class Part(msgspec.Struct):
    """How far one file of a run has been read."""

    run: int
    name: str  # its header's hash, which a cut does not change
    first: int
    last: int
    finished: bool = False
    size: int = 0
    lines: int = 0
    head: str = ""
    times_size: int = 0
    newest: float = 0.0  # when its last call came
    refusals: int = 0
    dropped: bool = False  # its calls are past their retention, and only these numbers are left

    @property
    def calls(self) -> tuple[int, int, int]:
        """For `_RANGE`. The last part also owns the calls that are still in the journal."""
        return self.run, self.first, self.last if self.finished else _ALL


_RANGE = "run = ? AND seq BETWEEN ? AND ?"


class RunIndex:
    """One run's rows. A part is unread, read up to a position, or dropped; a dropped part is read again on demand."""

    def __init__(self, db: sqlite3.Connection, run: ListedRun) -> None:
        self.run, self._db = run, db
        self._ledger = Path(run.ledger)
        if (found := db.execute("SELECT id FROM runs WHERE key = ?", (run.key,)).fetchone()) is None:
            db.execute("INSERT OR IGNORE INTO runs (key) VALUES (?)", (run.key,))
            found = db.execute("SELECT id FROM runs WHERE key = ?", (run.key,)).fetchone()
        self.id: int = found[0]

    def refresh(self, since: float = math.inf) -> str:
        """Afterwards it has every call from `since` on. Returns why that failed, or ""."""
        stamp, problem = self._db.execute("SELECT stamp, problem FROM runs WHERE id = ?", (self.id,)).fetchone()
        parts = self.parts()
        now = self._stamp(is_cut=any(part.first > 1 or part.finished for part in parts))
        if stamp == now and not any(part.dropped and part.newest >= since for part in parts):
            return str(problem)
        problem = ""
        try:
            self._read_all(since)
        except WardnError as error:
            problem = storable(str(error))
        [files] = self._db.execute(
            "SELECT count(DISTINCT path) FROM paths CROSS JOIN calls USING (run, seq) "
            f"WHERE run = ? AND {CHANGED} AND {ONCE}",
            (self.id,),
        ).fetchone()
        if any(part.dropped for part in self.parts()):  # their paths are gone, but were counted before
            files = max(files, self.totals()[2])
        self._db.execute(
            "UPDATE runs SET stamp = ?, problem = ?, files = ? WHERE id = ?", (now, problem, files, self.id)
        )
        return str(problem)

    def parts(self) -> list[Part]:
        return [Part(*row) for row in self._db.execute("SELECT * FROM parts WHERE run = ? ORDER BY first", (self.id,))]

    def totals(self) -> tuple[int, int, int]:
        """Its calls, its refusals, and the files that it changed."""
        parts = self.parts()
        journaled, files = self._db.execute(
            "SELECT (SELECT max(seq) FROM calls WHERE run = id), files FROM runs WHERE id = ?", (self.id,)
        ).fetchone()
        return max([journaled or 0, *(part.last for part in parts)]), sum(part.refusals for part in parts), files

    def _stamp(self, *, is_cut: bool) -> str:
        """It changes whenever a file does. Earlier parts may be archived, brought back or written over."""
        ledger, found = self._ledger, []
        real = ledger.resolve()
        earlier = sorted(real.parent.glob(f"{glob.escape(real.stem)}.part-*")) if is_cut else []
        for path in [ledger, journal_path(ledger), times_path(ledger), *earlier]:
            with contextlib.suppress(OSError):
                status = os.stat(path)
                found.append((status.st_ino, status.st_size, status.st_mtime_ns))
        return hashlib.sha256(repr(found).encode()).hexdigest()

    def _read_all(self, since: float) -> None:
        live = LedgerReader(self._ledger) if self._ledger.is_file() else None
        if live and live.legacy:  # no run wrote that
            live = None
        earlier = (
            {LedgerReader(path).head.decode(): path for path in earlier_parts(live.path, live.header)} if live else {}
        )
        with transaction(self._db):
            for part in self.parts():
                if part.name not in earlier and not (live and part.name == live.head.decode()):
                    forget(self._db, part)
        for reader in itertools.chain(map(LedgerReader, earlier.values()), [live] if live else []):
            with transaction(self._db):
                problem = self._read(reader, since)
            if problem:
                raise problem

    def _read(self, reader: LedgerReader, since: float) -> WardnError | None:
        """What comes before a fault in the file is kept."""
        start, name = reader.header.checkpoint, reader.head.decode()
        new = Part(self.id, name, *((start.attempts + 1, start.attempts) if start else (1, 0)))
        known = self._db.execute("SELECT * FROM parts WHERE run = ? AND name = ?", (self.id, name)).fetchone()
        part, status = Part(*known) if known else new, os.stat(reader.path)
        unchanged = part.size == status.st_size
        times_came_back = not part.times_size and times_path(reader.path).exists()
        if unchanged and (part.newest < since if part.dropped else part.finished and not times_came_back):
            return None
        if known and (part.dropped or not reader.skip_to(Position(part.size, part.lines, part.head))):
            forget(self._db, part)
            part = new
        earliest = max(part.newest if part.times_size else 0, self.run.started)
        latest = max(self.run.ended or status.st_mtime, earliest + 0.001)
        rows = RowWriter(self._db, self.id, self.run.project, Arrivals(earliest, latest))
        # In this order, since a record is written before its time, and enters the ledger after the journal.
        for moment, part.times_size in read_moments(reader.path, part.times_size):  # noqa: B020
            rows.add_moment(moment)
        for records in self._journaled(part) if reader.path == self._ledger and self.run.ended is None else ():
            rows.add(records, journaled=True)
        problem = None
        part.size, part.lines, part.head = reader.size, reader.lines, reader.head.decode()
        try:
            for _, records in reader.file_batches(contents=False):
                rows.add(records)
                part.last = next((each.seq for each in reversed(records) if isinstance(each, Attempt)), part.last)
                part.size, part.lines, part.head = reader.size, reader.lines, reader.head.decode()
                part.finished = bool(reader.seal and reader.seal.part)
        except WardnError as error:
            problem = error
        rows.finish()
        part.newest = max(rows.arrivals.times, default=earliest if part.times_size else latest)
        [part.refusals] = self._db.execute(
            f"SELECT count(*) FROM calls WHERE {_RANGE} AND {REFUSED}", part.calls
        ).fetchone()
        self._db.execute(f"REPLACE INTO parts VALUES (?{', ?' * 11})", msgspec.structs.astuple(part))
        return problem

    def _journaled(self, part: Part) -> Iterator[list[Record]]:
        """The new entries of the journal, whichever slot they are for, so that a hold delays no other call."""
        size, tail = self._db.execute("SELECT journal_size, journal_tail FROM runs WHERE id = ?", (self.id,)).fetchone()
        with contextlib.suppress(OSError, ValueError), journal_path(self._ledger).open("rb") as file:
            file.seek(size - len(tail))
            if not part.size or file.read(len(tail)) != tail:  # it has been replaced
                size = file.seek(0)
            whole = itertools.takewhile(lambda line: line.endswith(b"\n"), file)
            while lines := list(itertools.islice(whole, _JOURNAL_BATCH)):
                records = [msgspec.convert(loads(line)[2], Record) for line in lines if line.startswith(b"[")]
                yield [each for each in records if not (isinstance(each, Attempt) and each.seq <= part.last)]
                size += sum(map(len, lines))
                self._db.execute(
                    "UPDATE runs SET journal_size = ?, journal_tail = ? WHERE id = ?",
                    (size, lines[-1][-_TAIL_BYTES:], self.id),
                )


def forget(db: sqlite3.Connection, part: Part, *, keep_numbers: bool = False) -> None:
    for table in ("calls", "paths"):
        db.execute(f"DELETE FROM {table} WHERE {_RANGE}", part.calls)
    change = "UPDATE parts SET dropped = 1" if keep_numbers else "DELETE FROM parts"
    db.execute(f"{change} WHERE run = ? AND name = ?", (part.run, part.name))
    if not keep_numbers:
        db.execute("UPDATE runs SET files = 0 WHERE id = ?", (part.run,))
    db.execute("UPDATE runs SET journal_size = 0, journal_tail = x'' WHERE id = ?", (part.run,))
