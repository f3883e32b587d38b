"""The write-ahead journal, which holds records until their turn in the ledger comes.

Its first line anchors it to one line of one ledger, and a cut adds an anchor for the next part. Each other line is
`[slot, index, record]`.
"""

import os
from pathlib import Path
from typing import BinaryIO

import msgspec

from wardn.base.errors import WardnError
from wardn.base.jsontext import dumps
from wardn.ledger.reorder_buffer import ReorderBuffer


class Anchor(msgspec.Struct, tag_field="format", tag="wardn-journal/1", omit_defaults=True):
    line: int
    hash: str
    slot: int = 0  # the one that follows that line

    def as_line(self) -> bytes:
        return dumps(self) + b"\n"


def entry_line(slot: int, index: int, record: bytes) -> bytes:
    return b"[%d,%d,%b]\n" % (slot, index, record)


class JournalSnapshot:
    """A journal as it is now. Take it before reading the ledger: then a live run can leave no gap between the two."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.anchors: list[Anchor] = []
        self.entries = ReorderBuffer()
        try:
            with path.open("rb") as file:
                self._load(file, os.fstat(file.fileno()).st_size)
        except FileNotFoundError:
            pass
        except OSError as error:
            raise WardnError(f"cannot read journal {path}: {error.strerror}") from None

    def _load(self, file: BinaryIO, size: int) -> None:
        for line in file:
            size -= len(line)
            if size < 0 or not line.endswith(b"\n") or b"\0" in line:
                return  # what a crash or a power cut left half-written
            try:
                if not self.anchors or line.startswith(b"{"):
                    self.anchors.append(msgspec.json.decode(line, type=Anchor))
                else:
                    slot, index, record = line.rstrip()[1:-1].split(b",", 2)
                    self.entries.put(int(slot), int(index), record)
            except ValueError:
                raise WardnError(f"journal {self.path} is damaged: {line[:60]!r} is no entry") from None
