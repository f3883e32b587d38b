"""Writing records in slot order. One whose turn has come goes straight into the ledger; the rest, into the journal."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from wardn.base import log, posix
from wardn.base.jsontext import dumps, loads
from wardn.core.commands import DRAFT, Write
from wardn.core.history import Restorer
from wardn.core.recorded import grouped
from wardn.core.records import Header, Record, Result, Seal
from wardn.ledger import bookmarks, chain, journal, parts, runs
from wardn.ledger.append_file import AppendFile
from wardn.ledger.names import first_free, is_live, journal_path, next_part_path
from wardn.ledger.reader import Position
from wardn.ledger.reorder_buffer import ReorderBuffer
from wardn.ledger.times import TimesWriter

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

SLOTS_PER_FLUSH = 2000  # a long backlog is worked off in steps, so that calls and signals are served in between
JOURNAL_BYTES = 32 << 20
COUNT_BYTES = 1 << 20
BOOKMARK_BYTES = 8 << 20
_CLOSED = b""
SEAL_START = b'{"kind":"seal"'


class LedgerWriter:
    """Takes records in any order, and chains them in slot order. Only one thread may use it at a time.

    `write` and `flush` are quick, and never sync. Once `flush` has returned, each record is in the ledger or the
    journal, unless it found one of them removed or changed. That, a cut and a long journal call for `upkeep`.

    The live budgets run ahead of the ledger, so the writer counts the records again in the ledger's own order. It does
    so in a pause between two slots, after each `COUNT_BYTES` and at the size for a cut. Chaining stops, later records
    wait in the journal, and `flush` counts. The lines since the last count stay in
    memory, so that with the count they can stand in for a file that someone has emptied.
    """

    def __init__(self, path: Path, fd: int, lines: int, head: bytes, key: "Ed25519PrivateKey | None") -> None:
        """`fd` is locked and open for appending; the file has `lines` lines, the last with the hash `head`."""
        self.path = path
        self.behind = False  # slots are due that are not chained yet: flush again soon
        self._paused = False
        self._cut_due = self._misplaced = self._sync_failed = False
        self._bookmark: bookmarks.Bookmark | None = None  # one that is still to be saved
        self._ledger = AppendFile(path, fd)
        self._size, self._lines, self._head = self._ledger.size, lines, head  # with the lines that are pending
        self._key = key
        self._turn = 0
        self._allowance = SLOTS_PER_FLUSH
        self._waiting = ReorderBuffer()
        self._drafts: dict[int, bytes] = {}
        self._compact_at = JOURNAL_BYTES
        self._open_slots: dict[int, list[Record]] = {}  # their records but for results, which change no count
        self._uncounted: list[Record] = []
        self._recent: list[bytes] = []
        self._counter: Restorer | None = None
        self._cut: tuple[Seal, AppendFile, journal.Anchor] | None = None  # one that is begun but not finished

    def append(self, record: Header | Record) -> None:
        """Add a record outside any slot, before `begin`: the header, or what a recovery found."""
        self._chain(dumps(record))
        if len(self._ledger.pending) >= SLOTS_PER_FLUSH:
            self._ledger.flush()

    def flush_ledger(self) -> None:
        self._ledger.flush()
        self._ledger.sync()

    def begin(self, state: Header, cut_bytes: float) -> None:
        """Make all so far durable, and start a journal. `state` is a header from which the run could go on here."""
        self.flush_ledger()
        self._state, self._cut_bytes = state, cut_bytes
        self._part = state.checkpoint.part if state.checkpoint else 0
        self._anchor = journal.Anchor(self._lines, self._head.decode())
        self._journal = AppendFile.create(journal_path(self.path), [self._anchor.as_line()])
        self._times = TimesWriter(self.path, state.checkpoint.attempts if state.checkpoint else 0)
        self._bookmarked = 0
        self._resume_chaining()

    def write(self, writes: list[Write]) -> None:
        self._times.note(writes)
        for slot, index, record in writes:
            due = slot == self._turn and not self.behind
            if record is None:
                if due:
                    self._end_slot(self._open_slots.pop(slot, []))
                    if self._turn <= self._waiting.last_slot:
                        self._catch_up()
                else:
                    self._waiting.put(slot, index, _CLOSED)
                    if self._waiting.spilled:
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
                self._waiting.put(slot, index, text)

    def flush(self) -> None:
        """Hand everything to the system. After an OSError, nothing is lost: try again."""
        ledger, journal_file = self._ledger, self._journal
        idle = not (ledger.pending or journal_file.pending)
        self._misplaced = not (
            ledger.is_in_place()
            and (not (idle or journal_file.pending) or journal_file.is_in_place())
            and (not idle or self._times.is_in_place())
        )
        if self._misplaced:
            return
        if journal_file.pending:
            journal_file.flush()
        if self._paused and not self._cut:
            self._count()
        if self.behind and self._allowance:
            self._catch_up()
        self._allowance = SLOTS_PER_FLUSH
        if ledger.pending:
            self._recent.append(ledger.flush())
        self._times.flush(at_once=idle)

    def take_sync(self) -> Callable[[], None]:
        """A function that syncs what is flushed so far. Another thread may run it while writing goes on."""
        self._times.flush(at_once=True)
        # Both files, or a power cut could leave a gap in front of the record that matters.
        files = [file for file in (self._ledger, self._journal) if file.unsynced]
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
        return self._misplaced or self._cut_due or self._bookmark is not None or self._compaction_due

    def upkeep(self) -> None:
        """Flush, and do all that may take long. Nothing else may use the writer meanwhile, not even a sync."""
        if not self._ledger.is_in_place():
            self._put_ledger_back()
        if not self._journal.is_in_place():
            self._put_journal_back()
        self._times.put_back()
        self.flush()
        if self._cut_due and not self._misplaced:
            self._cut = self._cut or self._begin_cut()
            self._finish_cut(*self._cut)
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
            while self.behind or self._misplaced:
                self.upkeep()
            self._ledger.sync()
            self._journal.path.unlink(missing_ok=True)
        finally:
            self._times.close()
            for file in (self._journal, self._ledger, *(self._cut[1:2] if self._cut else ())):
                file.close()

    # Chaining

    def _catch_up(self) -> None:
        while self._allowance and not self._paused:
            lines = self._waiting.take(self._turn).values()
            for text in lines:
                if text:
                    self._chain(text)
            if _CLOSED not in lines:
                self.behind = False
                return
            kept = self._open_slots.pop(self._turn, None)
            self._end_slot(kept or [msgspec.convert(loads(text), Record) for text in lines if text])
            self._allowance -= 1
        self.behind = True

    def _end_slot(self, records: list[Record]) -> None:
        self._turn += 1
        self._uncounted += records
        if self._size >= self._pause_at and not (records and isinstance(records[-1], Seal)):
            self._paused = self.behind = True

    def _chain(self, text: bytes) -> None:
        if self._key and text.startswith(SEAL_START):
            text = self._signed(msgspec.json.decode(text, type=Seal))
        self._head, line = chain.link(self._head, text)
        self._size += len(line)
        self._lines += 1
        self._ledger.pending.append(line)

    def _signed(self, seal: Seal) -> bytes:
        if self._key is None:
            return dumps(seal)
        from wardn.ledger.signing import signed

        return dumps(signed(seal, self._head, self._key))

    # Counting and cutting

    @property
    def _counted(self) -> Restorer:
        """The run's state at the last count. Most runs are too short ever to need it."""
        self._counter = self._counter or Restorer(self._state)
        return self._counter

    def _count(self) -> None:
        """This ends the pause, unless it is time for a cut."""
        self._ledger.flush()
        for items in grouped([self._uncounted], f"ledger {self.path}"):
            self._counted.feed(items)
        self._uncounted = []
        self._cut_due = self._size >= self._cut_bytes
        if self._cut_due:
            self._mark_counted()
            return
        if self._size >= self._bookmarked + BOOKMARK_BYTES:
            position = Position(self._size, self._lines, self._head.decode(), self._turn, self._anchor.hash)
            self._bookmark = bookmarks.Bookmark(position, self._counted.header(self._part))
            self._bookmarked = self._size
        self._resume_chaining()

    def _mark_counted(self) -> None:
        self._counted_to = journal.Anchor(self._lines, self._head.decode(), self._turn)
        self._recent = list(self._ledger.contents()) if self._lines == 1 else []

    def _resume_chaining(self) -> None:
        self._mark_counted()
        self._pause_at = min(self._size + COUNT_BYTES, self._cut_bytes)
        self._paused = self._cut_due = False

    def _begin_cut(self) -> tuple[Seal, AppendFile, journal.Anchor]:
        """The first three steps that `wardn.ledger.parts` lists. The seal is left pending."""
        seal = Seal(self._counted.seq, part=parts.next_number(self.path, self._part))
        end, _ = chain.link(self._head, self._signed(seal))
        head, line = chain.link(chain.START, dumps(self._counted.header(seal.part, end.decode())))
        anchor = self._add_anchor(head, self._turn)
        next_part = AppendFile.create(next_part_path(self.path), [line])
        self._chain(dumps(seal))
        return seal, next_part, anchor

    def _finish_cut(self, seal: Seal, next_part: AppendFile, anchor: journal.Anchor) -> None:
        self._recent.append(self._ledger.flush())
        self._ledger.sync()
        self._times.close()
        parts.finish_cut(self.path, seal)
        self._ledger.switch_to(next_part.fd)
        self._size, self._lines, self._head = next_part.size, 1, anchor.hash.encode()
        self._anchor, self._part, self._cut, self._bookmarked = anchor, seal.part, None, 0
        self._resume_chaining()
        posix.sync_folder(self.path.resolve().parent)
        log.info(f"cut ledger {self.path} after call {seal.attempts}: part {seal.part} is finished", part=seal.part)

    # The files

    def _add_anchor(self, head: bytes, slot: int) -> journal.Anchor:
        """Let the journal also continue a file that starts with this header."""
        anchor = journal.Anchor(1, head.decode(), slot)
        self._journal.pending.append(anchor.as_line())
        self._journal.flush()
        self._journal.sync()
        return anchor

    @property
    def _compaction_due(self) -> bool:
        return self._journal.size > self._compact_at and not (self._waiting.spilled or self._cut)

    def _put_journal_back(self) -> None:
        if self._journal.is_intact():
            self._journal.replace(self._journal.contents())
        else:
            self._rewrite_journal()

    def _rewrite_journal(self) -> None:
        """Replace the journal with one that holds only what still waits."""
        self._recent.append(self._ledger.flush())
        self._ledger.sync()
        waiting = [journal.entry_line(*entry) for entry in self._waiting.in_memory() if entry[2]]
        self._journal.replace([b"".join([self._anchor.as_line(), *self._drafts.values(), *waiting])])

    def _put_ledger_back(self) -> None:
        """Someone deleted, moved, replaced or emptied the file. A restart must still find this run's spend there."""
        ledger, name, also = self._ledger, self.path, ""
        if name.exists() and not os.path.samestat(name.stat(), ledger.status) and is_live(name):
            self.path = ledger.path = self._times.ledger = runs.new_ledger_path()
            self._journal.path = journal_path(self.path)
            also = f". Another run has that name now, so this one goes on in {self.path}"
        elif name.exists() and name.stat().st_size:
            name.resolve().replace(aside := first_free(name))
            also = f". What was found there is now {aside}"
        if ledger.is_intact():
            ledger.replace(ledger.contents())
            what = "was deleted, moved or changed during the run, and has been put back"
        elif self._counted_to.line == 1:
            ledger.replace(self._recent)
            what = "was truncated during the run, and has been put back"
        else:
            self._restart_from_count()
            what = (
                f"was truncated during the run. Its spend carries on, but it now starts after call {self._counted.seq}"
            )
        log.warning(f"ledger {name} {what}{also}. To keep a ledger small, use --rotate-mb and archive its parts")

    def _restart_from_count(self) -> None:
        counted, pending = self._counted_to, self._ledger.pending
        header = dumps(self._counted.header(self._part, counted.hash, gap=True))
        anchor = self._add_anchor(chain.link(chain.START, header)[0], counted.slot)
        head, lines = chain.START, []
        for text in [header, *map(chain.record_of, b"".join([*self._recent, *pending]).splitlines())]:
            head, line = chain.link(head, text)
            lines.append(line)
        self._ledger.replace(whole := [b"".join(lines)])
        self._recent = whole
        pending.clear()
        self._size, self._lines, self._head, self._bookmarked = self._ledger.size, len(lines), head, 0
        self._anchor = self._counted_to = anchor
        self._pause_at = min(self._size + COUNT_BYTES, self._cut_bytes)
