"""Writing records in slot order. One whose turn has come goes straight into the ledger; the rest, into the journal."""

import contextlib
import errno
from collections.abc import Callable
from pathlib import Path

import msgspec

from wardn.base import posix
from wardn.base.jsontext import dumps, loads
from wardn.core.commands import DRAFT, Write
from wardn.core.records import Header, Record, Result, Seal
from wardn.ledger import bookmarks, journal
from wardn.ledger.append_file import AppendFile
from wardn.ledger.chained_file import ChainedFile
from wardn.ledger.names import journal_path
from wardn.ledger.reader import Position
from wardn.ledger.reorder_buffer import ReorderBuffer
from wardn.ledger.times import TimesWriter

SLOTS_PER_FLUSH = 2000  # a long backlog is worked off in steps, so that calls and signals are served in between
JOURNAL_BYTES = 32 << 20
COUNT_BYTES = 1 << 20
BOOKMARK_BYTES = 8 << 20
_CLOSED = b""


class LedgerWriter:
    """Takes records in any order, and chains them in slot order. Only one thread may use it at a time.

    `write` and `flush` are quick, and never sync. Once `flush` has returned, each record is in the ledger or the
    journal, unless it found one of them removed or changed. That, a cut and a long journal call for `upkeep`.

    After each `COUNT_BYTES`, and at the size for a cut, chaining pauses between two slots, and later records wait in
    the journal. The next `flush` has the records counted, which ends the pause; for a cut, `upkeep` ends it.
    """

    def __init__(self, ledger: ChainedFile, state: Header, cut_bytes: float) -> None:
        """Makes the ledger durable, and starts its journal. `state` is a header from which the run could go on."""
        ledger.start_counting(state)
        self.behind = False  # slots are due that are not chained yet: flush again soon
        self._ledger, self._chain = ledger, ledger.add
        self._cut_bytes = cut_bytes
        self._paused = self._cut_due = self._sync_failed = False
        self._files_changed = False  # another program has removed or changed one of ours
        self._due_slot = 0  # the first that is still open
        self._slots_left = SLOTS_PER_FLUSH  # that may be chained before the next flush
        self._later_slots = ReorderBuffer()
        self._drafts: dict[int, bytes] = {}
        self._open_slots: dict[int, list[Record]] = {}  # their records but for results, which change no count
        self._uncounted: list[Record] = []
        self._bookmark: bookmarks.Bookmark | None = None  # one that is still to be saved
        self._compact_at, self._bookmark_at = JOURNAL_BYTES, BOOKMARK_BYTES
        self._times = TimesWriter(self.path, state.checkpoint.attempts if state.checkpoint else 0)
        self._journal = AppendFile.create(journal_path(self.path), [ledger.counted_to.as_line()])
        self._start_at(ledger.counted_to)

    @property
    def path(self) -> Path:
        return self._ledger.file.path

    def write(self, writes: list[Write], at: float = 0) -> None:
        """`at` is their time, if that is not now."""
        self._times.note(writes, at)
        for slot, index, record in writes:
            due = slot == self._due_slot and not self.behind
            if record is None:
                if due:
                    self._end_slot(self._open_slots.pop(slot, []))
                    if self._due_slot <= self._later_slots.last_slot:
                        self._catch_up()
                else:
                    self._later_slots.put(slot, index, _CLOSED)
                    if self._later_slots.spilled:
                        self._open_slots.pop(slot, None)
                continue
            text = dumps(record)
            if index == DRAFT:
                self._drafts[slot] = journal.entry_line(slot, 0, text)
                self._journal.pending.append(self._drafts[slot])
                continue
            if self._drafts:
                self._drafts.pop(slot, None)
            if type(record) is not Result:
                self._open_slots.setdefault(slot, []).append(record)
            if due:
                self._chain(text)
            else:
                self._journal.pending.append(journal.entry_line(slot, index, text))
                self._later_slots.put(slot, index, text)

    def flush(self) -> None:
        """Hand everything to the system. After an OSError, nothing is lost: try again."""
        ledger, journal_file = self._ledger.file, self._journal
        idle = not (ledger.pending or journal_file.pending)
        self._files_changed = not (
            ledger.is_in_place()
            and (not (idle or journal_file.pending) or journal_file.is_in_place())
            and (not idle or self._times.is_in_place())
        )
        if self._files_changed:
            return
        if journal_file.pending:
            journal_file.flush()
        if self._paused and not self._cut_due:
            self._count()
        if self.behind and self._slots_left:
            self._catch_up()
        self._slots_left = SLOTS_PER_FLUSH
        if ledger.pending:
            self._ledger.flush()
        self._times.flush(at_once=idle)

    def take_sync(self) -> Callable[[], None]:
        """A function that syncs what is flushed so far. Another thread may run it while writing goes on."""
        self._times.flush(at_once=True)
        # Both files, or a power cut could leave a gap in front of the record that matters.
        files = [file for file in (self._ledger.file, self._journal) if file.unsynced]
        for file in files:
            file.unsynced = False

        def sync() -> None:
            try:
                for file in files:
                    posix.sync_data(file.fd)
            except OSError:
                self._sync_failed = True
                raise

        return sync

    @property
    def needs_upkeep(self) -> bool:
        return self._files_changed or self._cut_due or self._bookmark is not None or self._compaction_due

    def upkeep(self) -> None:
        """Flush, and do all that may take long. Nothing else may use the writer meanwhile, not even a sync."""
        self._put_files_back()
        self.flush()
        if self._files_changed:
            raise OSError(errno.EBUSY, "another program keeps changing its files")
        if self._cut_due:
            self._times.close()
            self._start_at(self._ledger.cut(self._add_anchor))
            self._paused = self._cut_due = False
            posix.sync_folder(self.path.resolve().parent)
        if self._bookmark:
            bookmarks.save(self.path, self._bookmark)
            self._bookmark = None
        if self._compaction_due:
            with contextlib.suppress(OSError):  # a long journal is no harm
                self._rewrite_journal()
            self._compact_at = self._journal.size + JOURNAL_BYTES
        if self._sync_failed:
            self._ledger.sync()
            self._journal.sync()
            self._sync_failed = False

    def close(self) -> None:
        """Every slot has been closed. If this fails the journal stays, and the next start recovers from it."""
        try:
            self.upkeep()
            while self.behind:
                self.upkeep()
            self._ledger.sync()
            self._journal.path.unlink(missing_ok=True)
        finally:
            self._times.close()
            self._journal.close()
            self._ledger.close()

    # Chaining

    def _catch_up(self) -> None:
        while self._slots_left and not self._paused:
            lines = self._later_slots.take(self._due_slot).values()
            for text in lines:
                if text:
                    self._chain(text)
            if _CLOSED not in lines:
                self.behind = False
                return
            kept = self._open_slots.pop(self._due_slot, None)
            self._end_slot(kept or [msgspec.convert(loads(text), Record) for text in lines if text])
            self._slots_left -= 1
        self.behind = True

    def _end_slot(self, records: list[Record]) -> None:
        self._due_slot += 1
        self._uncounted += records
        if self._ledger.size >= self._pause_at and not (records and isinstance(records[-1], Seal)):
            self._paused = self.behind = True

    def _count(self) -> None:
        ledger = self._ledger
        ledger.count(self._uncounted, self._due_slot)
        self._uncounted = []
        self._paused = self._cut_due = ledger.size >= self._cut_bytes
        self._pause_at = min(ledger.size + COUNT_BYTES, self._cut_bytes)
        if ledger.size >= self._bookmark_at and not self._cut_due:
            position = Position(ledger.size, ledger.lines, ledger.head.decode(), self._due_slot, self._anchor.hash)
            self._bookmark = bookmarks.Bookmark(position, ledger.counted.header(ledger.part))
            self._bookmark_at = ledger.size + BOOKMARK_BYTES

    def _start_at(self, anchor: journal.Anchor) -> None:
        """The journal now continues another file."""
        self._anchor, self._bookmark_at = anchor, BOOKMARK_BYTES
        self._pause_at = min(self._ledger.size + COUNT_BYTES, self._cut_bytes)

    # The journal, and files that were taken away

    def _add_anchor(self, anchor: journal.Anchor) -> None:
        self._journal.pending.append(anchor.as_line())
        self._journal.flush()
        self._journal.sync()

    @property
    def _compaction_due(self) -> bool:
        return self._journal.size > self._compact_at and not (self._later_slots.spilled or self._cut_due)

    def _rewrite_journal(self) -> None:
        """Replace the journal with one that holds only what still waits."""
        self._ledger.sync()
        waiting = [journal.entry_line(*entry) for entry in self._later_slots.in_memory() if entry[2]]
        self._journal.replace([b"".join([self._anchor.as_line(), *self._drafts.values(), *waiting])])

    def _put_files_back(self) -> None:
        if not self._ledger.file.is_in_place():
            if anchor := self._ledger.put_back(self._add_anchor):
                self._start_at(anchor)
            self._journal.path, self._times.ledger = journal_path(self.path), self.path
        if not self._journal.is_in_place():
            if self._journal.is_intact():
                self._journal.replace(self._journal.contents())
            else:
                self._rewrite_journal()
        self._times.put_back()
