"""Where a run's sets outlast its process: one private file in the state folder, outside the ledger."""

import os
import secrets
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from wardn.base import posix
from wardn.base.errors import WardnError
from wardn.base.files import write_private
from wardn.base.home import state_folder, state_path
from wardn.core.sets import HASH_BYTES, Addition, Sets
from wardn.ledger.names import state_name

_MAGIC = b"wardn-sets/1\n"
_KEY_BYTES = 32
_SLACK_BYTES = 1 << 20


class SetStore:
    """The file holds `_MAGIC`, the key of the hashes, and then each addition: its length in 4 bytes, and MessagePack.

    It is made with the first addition. `append` never waits for the disk; `upkeep` does, so it runs on a thread.
    """

    def __init__(self, ledger: Path, resumed: bool) -> None:
        self._path = state_path() / "sets" / state_name(ledger.resolve()).removesuffix(".json")
        self.unsynced = False
        self._can_append = False  # the file exists, and ends in a whole addition
        self._lacks_additions = False
        self._size = 0
        self._compact_size = 0  # its size after it was last rewritten
        self.key, self.sets = secrets.token_bytes(_KEY_BYTES), Sets()
        try:
            if resumed:
                self._read(self._path.read_bytes())
            else:
                self._path.unlink()
        except (FileNotFoundError, NotADirectoryError):
            pass
        except (OSError, msgspec.DecodeError) as error:
            raise WardnError(f"cannot use {self._path} ({error}); remove it to go on with empty sets") from None

    def append(self, addition: Addition) -> None:
        """`sets` has it already."""
        if self._can_append and not self._lacks_additions:
            try:
                with open(os.open(self._path, os.O_WRONLY | os.O_APPEND), "ab") as file:
                    self._size += file.write(_framed([addition]))
                self.unsynced = True
                return
            except OSError:
                pass  # `upkeep` tries again, and says why it cannot
        self._lacks_additions = True

    @property
    def must_rewrite(self) -> bool:
        return self._lacks_additions or self._size > 2 * self._compact_size + _SLACK_BYTES

    def upkeep(self) -> None:
        """Make the file durable, and rewrite it if need be. `sets` must not change meanwhile."""
        if self.must_rewrite:
            state_folder("sets")
            data = _MAGIC + self.key + _framed(self.sets.additions())
            write_private(self._path, data)
            self._size = self._compact_size = len(data)
            self._can_append, self._lacks_additions, self.unsynced = True, False, False
        else:
            self.sync()

    def sync(self) -> None:
        """Make what was appended durable. Appending may go on meanwhile."""
        if self.unsynced:
            self.unsynced = False
            try:
                with self._path.open("rb") as file:
                    posix.sync_data(file.fileno())
            except OSError:
                self.unsynced = True
                raise

    def _read(self, data: bytes) -> None:
        start = len(_MAGIC) + _KEY_BYTES
        if not data.startswith(_MAGIC) or len(data) < start:
            raise msgspec.DecodeError("it is not a file of sets")
        self.key, self._size = data[len(_MAGIC) : start], start
        self.sets = Sets(self._additions(data))
        self._can_append = self._size == len(data)  # else a crash cut the last addition short
        self._compact_size = self.sets.size * HASH_BYTES

    def _additions(self, data: bytes) -> Iterator[Addition]:
        """Up to the last whole one, where `_size` then stands."""
        while True:
            start = self._size + 4
            end = start + int.from_bytes(data[self._size : start])
            if not start < end <= len(data):
                return
            yield msgspec.msgpack.decode(data[start:end], type=Addition)
            self._size = end


def _framed(additions: Iterable[Addition]) -> bytes:
    return b"".join(len(data).to_bytes(4) + data for data in map(msgspec.msgpack.encode, additions))
