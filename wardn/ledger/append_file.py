"""A file that a run appends to, and can put back if someone takes it away."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from wardn.base import posix
from wardn.base.files import replacing

FLAGS = os.O_RDWR | os.O_APPEND | os.O_CREAT
_TAIL_BYTES = 80  # enough for a ledger line's hash
_COPY_BYTES = 1 << 20


class AppendFile:
    """The file only ever ends in a whole line: a write that fails is taken back, and stays `pending`."""

    def __init__(self, path: Path, fd: int) -> None:
        self.path, self.fd = path, fd
        self.pending: list[bytes] = []
        self.unsynced = False
        self._ends_mid_line: bool = False
        self._read_status()

    @classmethod
    def create(cls, path: Path, chunks: Iterable[bytes]) -> "AppendFile":
        """Put a new file under this name in one step. It is locked, and on the disk."""
        real = path.resolve()
        real.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as on_failure:
            with replacing(real) as draft:
                file = cls(path, os.open(draft, FLAGS | os.O_TRUNC, 0o600))
                on_failure.callback(file.close)
                posix.try_lock(file.fd)
                for chunk in chunks:
                    file.pending.append(chunk)
                    file.flush()
                file.sync()
            posix.sync_folder(real.parent)
            on_failure.pop_all()
        return file

    def flush(self) -> bytes:
        """Returns what was written."""
        data = b"".join(self.pending)
        if not data:
            return data
        if self._ends_mid_line:
            self._drop_partial_line()
        try:
            done = os.write(self.fd, data)
            while done < len(data):
                done += os.write(self.fd, memoryview(data)[done:])
        except OSError:
            self._ends_mid_line = True
            with contextlib.suppress(OSError):
                self._drop_partial_line()
            raise
        self.size += done
        self.pending.clear()
        self._tail = data[-_TAIL_BYTES:]
        self.unsynced = True
        return data

    def sync(self) -> None:
        posix.sync_data(self.fd)
        self.unsynced = False

    def close(self) -> None:
        os.close(self.fd)

    def is_in_place(self) -> bool:
        """Whether the name still leads to this file, and nobody else has changed its length."""
        try:
            found = os.stat(str(self.path))
        except (FileNotFoundError, NotADirectoryError):
            return False
        return os.path.samestat(found, self.status) and (found.st_size == self.size or self._ends_mid_line)

    def is_intact(self) -> bool:
        """Whether the open file still holds what was written, under whatever name or none."""
        return posix.read_at(self.fd, len(self._tail), self.size - len(self._tail)) == self._tail

    def contents(self) -> Iterator[bytes]:
        for offset in range(0, self.size, _COPY_BYTES):
            yield posix.read_at(self.fd, min(_COPY_BYTES, self.size - offset), offset)

    def replace(self, chunks: Iterable[bytes]) -> None:
        """Go on in a new file of this name, which starts with `chunks`. What is pending stays so."""
        self.switch_to(AppendFile.create(self.path, chunks).fd)

    def switch_to(self, fd: int) -> None:
        old, self.fd = self.fd, fd
        self._read_status()
        os.close(old)

    def _read_status(self) -> None:
        self.status = os.fstat(self.fd)
        self.size = self.status.st_size
        self._tail = posix.read_at(self.fd, _TAIL_BYTES, max(self.size - _TAIL_BYTES, 0))
        self.unsynced = self._ends_mid_line = False

    def _drop_partial_line(self) -> None:
        os.ftruncate(self.fd, self.size)
        self._ends_mid_line = False
