"""Writing records in slot order. One whose turn has come goes straight into the ledger; the rest, into the journal."""

import contextlib
import os
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from wardn.base import log, posix
from wardn.base.files import private_opener, write_private
from wardn.base.jsontext import dumps
from wardn.core.commands import DRAFT, Write
from wardn.core.records import Header, Record, Seal
from wardn.ledger import chain, journal, runs
from wardn.ledger.reorder_buffer import ReorderBuffer

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

SLOTS_PER_FLUSH = 2000  # a long backlog is worked off in steps, so that calls and signals are served in between
JOURNAL_BYTES = 32 << 20
_CLOSED = b""
SEAL_START = b'{"kind":"seal"'


class AppendFile:
    """A file that only ever ends in a whole line: a write that fails is taken back, and tried again later."""

    def __init__(self, fd: int) -> None:
        self.fd = fd
        self.size = os.fstat(fd).st_size
        self.pending: list[bytes] = []
        self._unsynced = False
        self._ragged = False

    def flush(self) -> None:
        data = b"".join(self.pending)
        try:
            if self._ragged:
                os.ftruncate(self.fd, self.size)
                self._ragged = False
            done = os.write(self.fd, data)
            while done < len(data):
                done += os.write(self.fd, memoryview(data)[done:])
        except OSError:
            self._ragged = True
            with contextlib.suppress(OSError):
                os.ftruncate(self.fd, self.size)
            raise
        self.size += done
        self.pending.clear()
        self._unsynced = True

    def sync(self) -> None:
        if self._unsynced:
            posix.sync_data(self.fd)
            self._unsynced = False

    def is_named(self, path: Path) -> bool:
        """False once someone has deleted or moved it. The name may by now be another run's."""
        try:
            return os.path.samestat(os.fstat(self.fd), path.stat())
        except OSError:
            return False


class LedgerWriter:
    def __init__(self, path: Path, fd: int, lines: int, head: bytes, key: "Ed25519PrivateKey | None") -> None:
        """`fd` is locked and open for appending; the file has `lines` lines, the last with the hash `head`."""
        self.path = path
        self.behind = False  # slots are due that the last flush had no time for
        self._ledger = AppendFile(fd)
        self._lines = lines
        self._head = head
        self._key = key
        self._journal: AppendFile | None = None
        self._anchor = b""
        self._turn = 0
        self._allowance = SLOTS_PER_FLUSH
        self._waiting = ReorderBuffer()
        self._drafts: dict[int, bytes] = {}
        self._compact_at = JOURNAL_BYTES

    def append(self, record: Header | Record) -> None:
        """Add a record outside any slot, before `begin`: the header, or what a recovery found."""
        self._chain(dumps(record))
        if len(self._ledger.pending) >= SLOTS_PER_FLUSH:
            self._ledger.flush()

    def flush_ledger(self) -> None:
        self._ledger.flush()
        self._ledger.sync()

    def begin(self) -> None:
        """Make all so far durable, and start a journal whose slots count from here."""
        self.flush_ledger()
        self._anchor = journal.anchor_line(self._lines, self._head)
        self._rewrite_journal()

    def write(self, writes: list[Write]) -> None:
        assert self._journal is not None
        for slot, index, record in writes:
            due = slot == self._turn and not self.behind
            if record is None:
                if due:
                    self._turn += 1
                    if self._turn <= self._waiting.last_slot:
                        self._catch_up()
                else:
                    self._waiting.put(slot, index, _CLOSED)
                continue
            text = dumps(record)
            if index == DRAFT:
                self._drafts[slot] = journal.entry_line(slot, 0, text)
                self._journal.pending.append(self._drafts[slot])
                continue
            if self._drafts:
                self._drafts.pop(slot, None)
            if due:
                self._chain(text)
            else:
                self._journal.pending.append(journal.entry_line(slot, index, text))
                self._waiting.put(slot, index, text)

    def flush(self, *, sync: bool = False) -> None:
        """Hand everything to the system, and with `sync` to the disk. After an OSError, nothing is lost: try again."""
        assert self._journal is not None
        if self.behind and self._allowance:
            self._catch_up()
        self._allowance = SLOTS_PER_FLUSH
        if self._ledger.pending:
            self._ledger.flush()
        if self._journal.pending:
            self._journal.flush()
        if sync:
            # Both, or a power cut could leave a gap in front of the record that matters.
            self._ledger.sync()
            self._journal.sync()
        if self._journal.size > self._compact_at and not self._waiting.spilled:
            with contextlib.suppress(OSError):  # a long journal is no harm
                if self._ledger.is_named(self.path):
                    self._rewrite_journal()
            self._compact_at = self._journal.size + JOURNAL_BYTES

    def close(self) -> None:
        """Every slot has been closed. If this fails the journal stays, and the next start recovers from it."""
        assert self._journal is not None
        try:
            self.flush()
            while self.behind:
                self.flush()
            self._ledger.sync()
            if not os.fstat(self._ledger.fd).st_nlink:
                self._rescue()
            if self._journal.is_named(path := journal.journal_path(self.path)):
                path.unlink(missing_ok=True)
        finally:
            os.close(self._journal.fd)
            os.close(self._ledger.fd)

    def _rescue(self) -> None:
        """The file was deleted or replaced during the run, by `git clean` or an editor, and only we still have it."""
        kept = runs.new_ledger_path()
        with open(self._ledger.fd, "rb", closefd=False) as source, open(kept, "xb", opener=private_opener) as copy:
            source.seek(0)
            shutil.copyfileobj(source, copy)
        log.warning(f"ledger {self.path} was deleted or replaced during the run; it is kept as {kept}")

    def _catch_up(self) -> None:
        while self._allowance:
            lines = self._waiting.take(self._turn)
            closed = False
            for text in lines.values():
                closed = not text
                if text:
                    self._chain(text)
            if not closed:
                self.behind = False
                return
            self._turn += 1
            self._allowance -= 1
        self.behind = True

    def _chain(self, text: bytes) -> None:
        if self._key and text.startswith(SEAL_START):
            from wardn.ledger.signing import signed

            text = dumps(signed(msgspec.json.decode(text, type=Seal), self._head, self._key))
        self._head, line = chain.link(self._head, text)
        self._lines += 1
        self._ledger.pending.append(line)

    def _rewrite_journal(self) -> None:
        """Replace the journal with one that holds only what still waits."""
        self._ledger.sync()
        waiting = [journal.entry_line(*entry) for entry in self._waiting.in_memory() if entry[2]]
        path = journal.journal_path(self.path)
        write_private(path, b"".join([self._anchor, *self._drafts.values(), *waiting]))
        old, self._journal = self._journal, AppendFile(os.open(path, os.O_WRONLY | os.O_APPEND))
        if old:
            os.close(old.fd)
        posix.sync_folder(path.parent)
