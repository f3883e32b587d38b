"""The revert ledger: each step, on disk before it is taken, so that another revert of the same run goes on from there.

Two runs of the same calls write the same bytes, perhaps under the same name. So the header ties the file to its source
by content, and also by when that run started.
"""

import abc
import contextlib
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from wardn.audit.calls import Ledger
from wardn.base import log, posix
from wardn.base.errors import WardnError
from wardn.base.files import write_private
from wardn.base.jsontext import dumps, loads
from wardn.ledger import runs
from wardn.ledger.names import first_free

FORMAT = "wardn-revert/1"
MAX_HEADER_BYTES = 1 << 16


class Source(msgspec.Struct, omit_defaults=True):
    bytes: int
    sha256: str  # of those bytes: a resumed run adds more
    modified_ns: int
    inode: int
    started: float | None  # from the state folder's list of runs
    part: int = 0  # the finished part that those bytes follow


class _Header(msgspec.Struct):
    format: str
    source_run_id: str
    source_policy_hash: str
    source: Source | None = None  # 0.3.0 wrote none


class _Line(msgspec.Struct):
    kind: str
    seq: int
    step: int = 0
    is_error: bool = False
    more: bool = False
    check: dict[str, Any] | None = None

    @property
    def is_last_step(self) -> bool:
        return self.kind == "undo" and not self.is_error and not self.more


class Unfinished(msgspec.Struct):
    """An undo that was begun and not finished."""

    steps_done: int = 0
    in_flight: bool = False  # the next step was sent, and no answer is on record
    check: dict[str, Any] | None = None  # holds while the target is as the last finished step left it


class Progress(abc.ABC):
    """What earlier reverts of this run have done, and where this one records its steps.

    A call is untouched, `unfinished` or `finished`. Each step has an `intent` line on disk before it is sent, and an
    `undo` line after its answer, so an intent without one marks a step that may or may not have run.
    """

    def __init__(self) -> None:
        self.finished: set[int] = set()
        self.unfinished: dict[int, Unfinished] = {}

    @abc.abstractmethod
    def writing(self) -> contextlib.AbstractContextManager[None]: ...

    @abc.abstractmethod
    def write(self, kind: str, seq: int, **fields: Any) -> None:
        """Outside `writing`, as in a dry run, this does nothing."""

    def learn(self, text: bytes) -> None:
        """Raises ValueError if the line is no record."""
        line = msgspec.convert(loads(text), _Line)
        if line.kind == "settled" or line.is_last_step:
            self.finished.add(line.seq)
            self.unfinished.pop(line.seq, None)
        elif line.kind in ("intent", "undo"):
            unfinished = self.unfinished.setdefault(line.seq, Unfinished())
            unfinished.in_flight = line.kind == "intent"
            if line.more and not line.is_error:
                unfinished.steps_done, unfinished.check = line.step + 1, line.check


class FileProgress(Progress):
    """Keeps the steps in a revert ledger beside the run's own, and reads those that earlier reverts left there."""

    def __init__(self, ledger: Ledger, out: Path) -> None:
        """`ledger` has been read through. Writes nothing."""
        super().__init__()
        self.out = out
        self._ledger = ledger
        self._source = _identify(ledger)
        self._file: BinaryIO | None = None
        # The source may have been renamed since, so every revert ledger beside it is a candidate.
        for path in {each.resolve() for each in [out, *ledger.path.parent.glob("*.revert*.jsonl")]}:
            if self._is_ours(path):
                self._read(path)

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        self._begin()
        with self.out.open("r+b") as self._file:
            posix.make_private(self._file.fileno())
            self._file.truncate(sum(len(line) for line in self._file if line.endswith(b"\n")))
            self._file.seek(0, os.SEEK_END)
            yield

    def write(self, kind: str, seq: int, **fields: Any) -> None:
        if self._file:
            self._file.write(dumps({"kind": kind, "seq": seq, **fields}) + b"\n")
            self._file.flush()
            if kind == "intent":
                posix.sync_data(self._file.fileno())

    def _begin(self) -> None:
        out = self.out
        header = _read_header(out)
        if header and header.source and self._is_ours(out):
            return
        if header:
            kept = first_free(out)
            out.replace(kept)
            log.info(f"moved the earlier revert ledger {out} to {kept}")
        elif out.exists() and (not out.is_file() or out.stat().st_size):
            raise WardnError(f"{out} is not a revert ledger; refusing to write over it")
        source = self._ledger.own_header
        out.parent.mkdir(parents=True, exist_ok=True)
        write_private(out, dumps(_Header(FORMAT, source.run_id, source.provenance.policy_hash, self._source)) + b"\n")
        posix.sync_folder(out.parent)

    def _is_ours(self, path: Path) -> bool:
        header, ledger, now = _read_header(path), self._ledger, self._source
        if header and header.source and header.source.part != now.part:
            return self._was_cut_since(header.source)
        if header is None or header.source_policy_hash != ledger.own_header.provenance.policy_hash:
            return False
        if (then := header.source) is None:
            beside = path.name.startswith(f"{ledger.path.name}.revert.") or path == self.out.resolve()
            return ledger.legacy and beside and path.stat().st_mtime_ns >= now.modified_ns
        if then.started and now.started:
            same_run = then.started == now.started
        else:
            grown = not ledger.legacy and then.inode == now.inode and then.bytes < now.bytes
            same_run = grown or then.modified_ns == now.modified_ns
        return same_run and then.sha256 == (now.sha256 if then.bytes == now.bytes else _digest(ledger.path, then.bytes))

    def _was_cut_since(self, then: Source) -> bool:
        """Whether the file that an earlier revert read is now an earlier part of this run."""
        ledger, started = self._ledger, self._source.started
        if then.started and started:
            return then.started == started
        files = [
            path
            for path, header in zip(ledger.earlier, ledger.headers, strict=False)
            if header.follows_part == then.part
        ]
        return any(path.stat().st_ino == then.inode and _digest(path, then.bytes) == then.sha256 for path in files)

    def _read(self, path: Path) -> None:
        with path.open("rb") as file:
            for number, text in enumerate(file, 1):
                if number == 1 or not text.endswith(b"\n"):
                    continue
                try:
                    self.learn(text)
                except ValueError:
                    raise WardnError(f"revert ledger {path}, line {number}: not a record") from None


def undone_through_servers(ledger: Path, started: float) -> Iterator[int]:
    """The seqs that the revert ledgers beside it have undone. The run's start tells which of them are its own."""
    for path in ledger.parent.glob("*.revert*.jsonl"):
        if (header := _read_header(path)) and header.source and header.source.started == started:
            with path.open("rb") as file:
                for text in file:
                    with contextlib.suppress(ValueError):  # the header, or a line that is half written
                        if (line := msgspec.convert(loads(text), _Line)).is_last_step:
                            yield line.seq


def _identify(ledger: Ledger) -> Source:
    status, path = ledger.path.stat(), ledger.path.resolve()
    run = None if ledger.legacy else runs.run_of(path)
    started = run.started if run else None
    return Source(
        ledger.size,
        _digest(path, ledger.size),
        status.st_mtime_ns,
        status.st_ino,
        started,
        ledger.own_header.follows_part,
    )


def _digest(path: Path, size: int) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(min(size, 1 << 20)):
            digest.update(chunk)
            size -= len(chunk)
    return digest.hexdigest()


def _read_header(path: Path) -> _Header | None:
    if not path.is_file():
        return None
    try:
        with path.open("rb") as file:
            header = msgspec.convert(loads(file.readline(MAX_HEADER_BYTES)), _Header)
    except (ValueError, PermissionError):
        return None
    return header if header.format == FORMAT else None
