"""When each call arrived, was decided and ended. A ledger holds no time, so this is kept in `LEDGER.times`.

Each line is one `Moment`. The file is not chained and proves nothing. No call fails for want of it.
"""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import msgspec

from wardn.base import posix
from wardn.core.commands import DRAFT, Write
from wardn.core.records import Approval, Attempt, Reload, Result
from wardn.ledger.append_file import FLAGS, AppendFile
from wardn.ledger.names import times_path

WRITE_EVERY_S = 0.05  # reads that follow each other closely share one write

_Seq = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]


class Moment(msgspec.Struct, omit_defaults=True, gc=False):
    at: Annotated[float, msgspec.Meta(ge=0, lt=1e11)]  # seconds since the UTC epoch
    arrived: tuple[_Seq, _Seq] | None = None  # the first and last seq
    decided: list[_Seq] = []  # calls that had to wait; the others are decided as they arrive
    ended: list[_Seq] = []  # calls that got their result
    reload: tuple[_Seq, str] | None = None  # the seq that it follows, and the new policy's hash


_encode_lines = msgspec.json.Encoder().encode_lines
_decode = msgspec.json.Decoder(Moment).decode


def moments_of(writes: list[Write], at: float, before: int) -> tuple[list[Moment], int]:
    """`before` is the last seq so far. Also returns the one after these writes."""
    now, moments = int(at * 1000) / 1000, []
    moment, last = Moment(now), before
    for _, index, record in writes:
        if record is None:
            continue
        if type(record) is Attempt and record.seq > last:
            last = record.seq
        elif type(record) is Result:
            moment.ended.append(record.seq)
        elif isinstance(record, Attempt | Approval) and index != DRAFT:
            moment.decided.append(record.seq)
        elif isinstance(record, Reload):
            moments.append(Moment(now, reload=(last, record.policy_hash)))
    if last > before:
        moment.arrived = before + 1, last
    if moment.arrived or moment.ended or moment.decided:
        moments.append(moment)
    return moments, last


class TimesWriter:
    def __init__(self, ledger: Path, last_seq: int) -> None:
        self.ledger = ledger
        self._last_seq = last_seq
        self._moments: list[Moment] = []
        self._file: AppendFile | None = None
        self._written_at = 0.0

    def note(self, writes: list[Write], at: float = 0) -> None:
        moments, self._last_seq = moments_of(writes, at or time.time(), self._last_seq)
        self._moments += moments

    def flush(self, *, at_once: bool) -> None:
        if not self._moments or not (at_once or abs(self._moments[-1].at - self._written_at) >= WRITE_EVERY_S):
            return
        moments, self._moments, self._written_at = self._moments, [], self._moments[-1].at
        with contextlib.suppress(OSError):
            file = self._file = self._file or self._open()
            file.pending[:] = [_encode_lines(moments)]
            file.flush()

    def is_in_place(self) -> bool:
        return self._file is None or self._file.is_in_place()

    def put_back(self) -> None:
        """If the file was removed, or the ledger has had to move."""
        if self._file:
            self._file.path = times_path(self.ledger)
            try:
                if not self._file.is_in_place():
                    self._file.replace(self._file.contents())
            except OSError:
                self.close()

    def close(self) -> None:
        """A later `flush` opens the file again."""
        self.flush(at_once=True)
        if self._file:
            self._file.close()
            self._file = None

    def _open(self) -> AppendFile:
        path = times_path(self.ledger)
        file = AppendFile(path, os.open(path, FLAGS, 0o600))
        if file.size and posix.read_at(file.fd, 1, file.size - 1) != b"\n":  # torn by a power cut
            file.pending.append(b"\n")
            file.flush()
        return file


def read_moments(ledger: Path, offset: int = 0) -> Iterator[tuple[Moment, int]]:
    """Each moment from this byte on, with the offset after it. A damaged line is passed over."""
    with contextlib.suppress(OSError), times_path(ledger).open("rb") as file:
        file.seek(offset)
        for line in file:
            if not line.endswith(b"\n"):
                return
            offset += len(line)
            try:
                yield _decode(line), offset
            except ValueError:
                continue


def lines_after(text: bytes, seq: int) -> bytes:
    """The end of a times file, from the last arrival that is no later than call `seq`."""
    end = len(text)
    while (found := text.rfind(b'"arrived":[', 0, end)) >= 0:
        end = text.rfind(b"\n", 0, found) + 1
        with contextlib.suppress(ValueError):
            if (arrived := _decode(text[end : text.find(b"\n", found)]).arrived) and arrived[0] <= seq:
                return text[end:]
    return text
