"""Opening a ledger for a run, whatever is there already: nothing, an ended run, a crashed one or a live one."""

import itertools
import os
import stat
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from wardn.base import log, posix
from wardn.base.errors import WardnError
from wardn.core.history import Restorer
from wardn.core.recorded import Item, RecordedCall, grouped
from wardn.core.records import Header, Seal
from wardn.ledger import chain, runs
from wardn.ledger.journal import journal_path
from wardn.ledger.reader import LedgerReader
from wardn.ledger.writer import SEAL_START, LedgerWriter

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

_FLAGS = os.O_RDWR | os.O_APPEND | os.O_CREAT
_SEAL_BYTES = 1024
_LOCK_PAUSES_S = (0.005, 0.02, 0.05)


def open_ledger(
    path: Path, header: Header, *, resume: bool, key: "Ed25519PrivateKey | None" = None
) -> tuple[LedgerWriter, Restorer | None]:
    """A locked writer with its journal begun; and, if a run is continued, where it left off."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        while True:
            path, fd = _lock(path)
            try:
                if opened := _take_over(path, fd, header, resume, key):
                    opened[0].begin()
                    return opened
                _move_aside(path)
            except BaseException:
                os.close(fd)
                raise
            os.close(fd)
    except OSError as error:
        raise WardnError(f"cannot write ledger {path}: {error.strerror}") from None


def is_live(path: Path) -> bool:
    """Whether a run is writing this ledger now."""
    with path.open("rb") as file:
        return not posix.try_lock(file.fileno())


def _try_lock_patiently(fd: int) -> bool:
    """`is_live` holds the lock for a moment too. Taking that for a run would start a new ledger and budget."""
    for pause in _LOCK_PAUSES_S:
        if posix.try_lock(fd):
            return True
        time.sleep(pause)
    return posix.try_lock(fd)


def _lock(path: Path) -> tuple[Path, int]:
    while True:
        fd = os.open(path, _FLAGS, 0o600)
        if not stat.S_ISREG(os.fstat(fd).st_mode):
            os.close(fd)
            raise WardnError(f"ledger {path} is not a regular file")
        if not _try_lock_patiently(fd):
            os.close(fd)
            other, fd = _next_free(path)
            log.info(f"{path} belongs to a live run; writing {other} instead", ledger=str(other))
            return other, fd
        if path.exists() and os.path.samestat(os.fstat(fd), path.stat()):  # else another run just moved it aside
            return path, fd
        os.close(fd)


def numbered(path: Path) -> Iterator[Path]:
    return (path.with_name(f"{path.stem}.{number}{path.suffix}") for number in itertools.count(1))


def _next_free(path: Path) -> tuple[Path, int]:
    for candidate in numbered(path):
        try:
            fd = os.open(candidate, _FLAGS | os.O_EXCL, 0o600)
        except FileExistsError:
            continue
        if posix.try_lock(fd):
            return candidate, fd
        os.close(fd)
    raise AssertionError


def _move_aside(path: Path) -> None:
    target, fd = _next_free(path)
    path.replace(target)
    os.close(fd)
    journal_path(path).unlink(missing_ok=True)
    runs.moved(path, target)
    log.info(f"moved the finished ledger {path} to {target}", ledger=str(target))


def _take_over(
    path: Path, fd: int, header: Header, resume: bool, key: "Ed25519PrivateKey | None"
) -> tuple[LedgerWriter, Restorer | None] | None:
    """None if the file holds a finished run that is not to be continued."""
    size = os.fstat(fd).st_size
    if size == 0:
        posix.make_private(fd)
        _save_orphan(journal_path(path))
        writer = LedgerWriter(path, fd, 0, chain.START, key)
        writer.append(header)
        return writer, None
    try:
        reader = LedgerReader(path)
    except WardnError as error:
        raise WardnError(f"{error}; refusing to write over it") from None
    if reader.legacy and resume:
        raise WardnError(f"ledger {path} is wardn-ledger/1, which cannot be continued; name another file")
    last_line = posix.read_at(fd, _SEAL_BYTES, max(size - _SEAL_BYTES, 0)).rstrip().rpartition(b"\n")[2]
    if reader.legacy or (not resume and last_line.startswith(SEAL_START) and last_line.endswith(b"}")):
        return None
    past = Restorer(reader.header)
    writer, sealed = _recover(reader, fd, past, key)
    if sealed and not resume:  # its seal had only reached the journal
        writer.flush_ledger()
        return None
    return writer, past


def _recover(
    reader: LedgerReader, fd: int, past: Restorer, key: "Ed25519PrivateKey | None"
) -> tuple[LedgerWriter, bool]:
    """Read the ledger through, then add what only the journal has, and an end for each call that was open."""
    writer: LedgerWriter | None = None
    item: Item | None = None
    line = 1
    for item in itertools.chain.from_iterable(grouped(reader.batches(), f"ledger {reader.path}")):
        past.feed(item)
        records = item.records() if isinstance(item, RecordedCall) else [item]
        line += len(records)
        if line >= reader.lines:
            end = item.missing_end() if isinstance(item, RecordedCall) else None
            for record in records[max(len(records) - line + reader.lines, 0) :] + ([end] if end else []):
                writer = writer or _continue(reader, fd, key)
                writer.append(record)
    if writer or reader.torn:
        log.warning(f"recovered {reader.path} after a crash; calls that were running are marked unknown")
    return writer or _continue(reader, fd, key), isinstance(item, Seal)


def _continue(reader: LedgerReader, fd: int, key: "Ed25519PrivateKey | None") -> LedgerWriter:
    posix.make_private(fd)
    os.ftruncate(fd, reader.size)
    if posix.read_at(fd, 1, reader.size - 1) != b"\n":
        os.write(fd, b"\n")
    return LedgerWriter(reader.path, fd, reader.lines, reader.head, key)


def _save_orphan(journal: Path) -> None:
    """A journal whose ledger was deleted may hold the only record of some call."""
    if journal.exists() and journal.read_bytes().count(b"\n") > 1:
        kept = next(candidate for candidate in numbered(journal) if not candidate.exists())
        journal.replace(kept)
        log.warning(f"found a journal without its ledger, and kept it as {kept}")
