"""Opening a ledger for a run, whatever is there already: nothing, an ended run, a crashed one or a live one."""

import contextlib
import math
import os
import stat
import time
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from wardn.base import log, posix
from wardn.base.errors import WardnError
from wardn.base.jsontext import dumps
from wardn.core.history import Restorer
from wardn.core.recorded import Item, RecordedCall, grouped
from wardn.core.records import Header, Record, Seal
from wardn.ledger import bookmarks, chain, parts, runs
from wardn.ledger.append_file import FLAGS
from wardn.ledger.chained_file import SEAL_START, ChainedFile
from wardn.ledger.names import first_free, is_live, journal_path, next_part_path, numbered, times_path
from wardn.ledger.reader import LedgerReader
from wardn.ledger.writer import LedgerWriter

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

READERS_S = 5.0  # how long to wait for readers that hold the shared lock
_SEAL_BYTES = 1024


def open_ledger(
    path: Path, header: Header, *, resume: bool, key: "Ed25519PrivateKey | None" = None, cut_bytes: float = math.inf
) -> tuple[LedgerWriter, Restorer | None]:
    """A locked writer with its journal begun; and, if a run is continued, where it left off."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        while True:
            path, fd = _lock(path)
            with contextlib.ExitStack() as unless_opened:
                unless_opened.callback(os.close, fd)
                seal = _last_seal(fd)
                if seal and seal.part:
                    _finish_cut(path, fd, seal)
                elif opened := _start_or_continue(path, fd, header, resume, key):
                    ledger, past, state = opened
                    writer = LedgerWriter(ledger, state, cut_bytes)
                    unless_opened.pop_all()
                    return writer, past
                else:
                    _move_aside(path)
    except OSError as error:
        raise WardnError(f"cannot write ledger {path}: {error.strerror}") from None


def _lock(path: Path) -> tuple[Path, int]:
    """A run that finds another under this name takes the next free one. A reader is only waited for."""
    deadline = time.monotonic() + READERS_S
    while True:
        fd = os.open(path, FLAGS, 0o600)
        if not stat.S_ISREG(os.fstat(fd).st_mode):
            os.close(fd)
            raise WardnError(f"ledger {path} is not a regular file")
        # The name may have passed to another file meanwhile.
        if posix.try_lock(fd) and path.exists() and os.path.samestat(os.fstat(fd), path.stat()):
            return path, fd
        os.close(fd)
        with contextlib.suppress(FileNotFoundError):
            if is_live(path):
                other, fd = _next_free(path)
                log.info(f"{path} belongs to a live run; writing {other} instead", ledger=str(other))
                return other, fd
        if time.monotonic() > deadline:
            raise WardnError(f"another program holds a read lock on ledger {path}; let it end first")
        time.sleep(0.005)


def _next_free(path: Path) -> tuple[Path, int]:
    for candidate in numbered(path):
        try:
            fd = os.open(candidate, FLAGS | os.O_EXCL, 0o600)
        except FileExistsError:
            continue
        if posix.try_lock(fd):
            return candidate, fd
        os.close(fd)
    raise AssertionError


def _last_line(fd: int) -> bytes:
    return posix.read_at(fd, _SEAL_BYTES, max(os.fstat(fd).st_size - _SEAL_BYTES, 0)).rstrip().rpartition(b"\n")[2]


def _last_seal(fd: int) -> Seal | None:
    with contextlib.suppress(ValueError):
        if (line := _last_line(fd)).startswith(SEAL_START):
            return msgspec.json.decode(line, type=Seal)
    return None


def _finish_cut(path: Path, fd: int, seal: Seal) -> None:
    """The file ends in the seal of a part, so a crash came in the middle of a cut. Take the cut's last step."""
    following = next_part_path(path)
    start = LedgerReader(following).header.checkpoint if following.exists() else None
    if start is None or start.hash.encode() != chain.stored_hash(_last_line(fd)):
        raise WardnError(f"ledger {path} is part {seal.part} of a run that went on in another file; name that file")
    parts.finish_cut(path, seal)


def _move_aside(path: Path) -> None:
    """Its times and its parts go with it, so that the next run under this name starts with none."""
    earlier = [] if path.is_symlink() else parts.earlier_parts(path, LedgerReader(path).header)
    target, fd = _next_free(path)
    moves = {part: part.with_name(target.stem + part.name.removeprefix(path.stem)) for part in earlier}
    for old, new in {path: target, **moves}.items():
        if not old.is_symlink() and times_path(old).exists():
            times_path(old).replace(times_path(new))
        if new == target or not new.exists():
            old.replace(new)
    os.close(fd)
    journal_path(path).unlink(missing_ok=True)
    runs.moved(path, target)
    log.info(f"moved the finished ledger {path} to {target}", ledger=str(target))


def _start_or_continue(
    path: Path, fd: int, header: Header, resume: bool, key: "Ed25519PrivateKey | None"
) -> tuple[ChainedFile, Restorer | None, Header] | None:
    """Returns the file, the past of the run that it continues if any, and a header for the run's present state.

    None if the file holds a run that is not to be continued.
    """
    next_part_path(path).unlink(missing_ok=True)
    if os.fstat(fd).st_size == 0:
        posix.make_private(fd)
        _keep_orphan_journal(path, resume)
        times_path(path).unlink(missing_ok=True)
        ledger = ChainedFile(path, fd, 0, chain.START, key)
        ledger.add(dumps(header))
        return ledger, None, header
    try:
        reader = LedgerReader(path)
    except WardnError as error:
        raise WardnError(f"{error}; refusing to write over it") from None
    if reader.legacy and resume:
        raise WardnError(f"ledger {path} is wardn-ledger/1, which cannot be continued; name another file")
    if reader.legacy or (not resume and _last_seal(fd)):
        return None
    past = bookmarks.start_reading(reader)
    ledger, sealed = _recover(reader, fd, past, key)
    if sealed and not resume:  # its seal had only reached the journal
        ledger.sync()
        return None
    return ledger, past, past.header(reader.header.follows_part)


def _recover(
    reader: LedgerReader, fd: int, past: Restorer, key: "Ed25519PrivateKey | None"
) -> tuple[ChainedFile, bool]:
    """Read the ledger through, then add what only the journal has, and an end for each call that was open."""
    ledger: ChainedFile | None = None
    last: Item | None = None
    line = reader.lines
    for items in grouped(reader.batches(), f"ledger {reader.path}"):
        past.feed(items)
        for last in items:
            records: list[Record] = last.records() if isinstance(last, RecordedCall) else [last]
            line += len(records)
            if line >= reader.lines:  # only the file's last item, and the journal's
                missing = records[max(len(records) - line + reader.lines, 0) :]
                if isinstance(last, RecordedCall) and (end := last.missing_end()):
                    missing.append(end)
                for record in missing:
                    ledger = ledger or _reopen_for_append(reader, fd, key)
                    ledger.add(dumps(record))
        if ledger:
            ledger.flush()
    if ledger or reader.torn:
        log.warning(f"recovered {reader.path} after a crash; calls that were running are marked unknown")
    return ledger or _reopen_for_append(reader, fd, key), isinstance(last, Seal)


def _reopen_for_append(reader: LedgerReader, fd: int, key: "Ed25519PrivateKey | None") -> ChainedFile:
    posix.make_private(fd)
    os.ftruncate(fd, reader.size)
    if posix.read_at(fd, 1, reader.size - 1) != b"\n":
        os.write(fd, b"\n")
    return ChainedFile(reader.path, fd, reader.lines, reader.head, key)


def _keep_orphan_journal(ledger: Path, resume: bool) -> None:
    """A journal without its ledger is that of a run that died. It may hold the only record of some call."""
    journal = journal_path(ledger)
    if not journal.exists():
        return
    if resume:
        raise WardnError(
            f"ledger {ledger} was deleted or emptied, and its run died before it could put it back. Restore the file; "
            f"or delete {journal} to start with fresh budgets"
        )
    if journal.read_bytes().count(b"\n") > 1:
        journal.replace(kept := first_free(journal))
        log.warning(f"found a journal without its ledger, and kept it as {kept}")
