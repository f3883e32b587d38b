"""The ledger file of a live run: its hash chain, the count of what it holds, its cuts, and putting it back."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from wardn.base import log
from wardn.base.jsontext import dumps
from wardn.core.history import Restorer
from wardn.core.recorded import grouped
from wardn.core.records import Header, Record, Seal
from wardn.ledger import chain, parts, runs
from wardn.ledger.append_file import AppendFile
from wardn.ledger.journal import Anchor
from wardn.ledger.names import first_free, is_live, next_part_path

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

SEAL_START = b'{"kind":"seal"'

AddAnchor = Callable[[Anchor], None]  # puts it into the journal, durably


class ChainedFile:
    """Lines are added in the ledger's order, and between two slots their records are counted.

    The live budgets run ahead of the ledger, so only this count can give a checkpoint. The lines since the last count
    stay in memory, so that with the count they can stand in for a file that someone has emptied.
    """

    def __init__(self, path: Path, fd: int, lines: int, head: bytes, key: "Ed25519PrivateKey | None") -> None:
        """`fd` is locked and open for appending; the file has `lines` lines, the last with the hash `head`."""
        self.file = AppendFile(path, fd)
        self.size, self.lines, self.head = self.file.size, lines, head  # with the lines that are pending
        self.part = 0  # the last one that is finished
        self._key = key
        self._recent: list[bytes] | None = None  # None until counting starts
        self._counter: Restorer | None = None
        self._cut: tuple[Seal, AppendFile, Anchor] | None = None  # one that is begun but not finished

    def add(self, record: bytes) -> None:
        if self._key and record.startswith(SEAL_START):
            record = self._signed(msgspec.json.decode(record, type=Seal))
        self.head, line = chain.link(self.head, record)
        self.size += len(line)
        self.lines += 1
        self.file.pending.append(line)

    def flush(self) -> None:
        data = self.file.flush()
        if self._recent is not None:
            self._recent.append(data)

    def sync(self) -> None:
        self.flush()
        self.file.sync()

    def close(self) -> None:
        self.file.close()
        if self._cut:
            self._cut[1].close()

    # Counting

    def start_counting(self, state: Header) -> None:
        """`state` is a header from which the run could go on after the lines so far."""
        self._state, self.part = state, state.follows_part
        self.sync()
        self._mark_counted(0)

    @property
    def counted(self) -> Restorer:
        """The run's state at the last count. Most runs are too short ever to need it."""
        self._counter = self._counter or Restorer(self._state)
        return self._counter

    def count(self, records: list[Record], next_slot: int) -> None:
        """`records` are those of all the lines since the last count; results may be left out."""
        self.flush()
        for items in grouped([records], f"ledger {self.file.path}"):
            self.counted.feed(items)
        self._mark_counted(next_slot)

    def _mark_counted(self, next_slot: int) -> None:
        self.counted_to = Anchor(self.lines, self.head.decode(), next_slot)
        self._recent = list(self.file.contents()) if self.lines == 1 else []

    # Cutting

    def cut(self, add_anchor: AddAnchor) -> Anchor:
        """Take the steps that `wardn.ledger.parts` lists, right after a count. After an OSError, call it again."""
        path = self.file.path
        seal, following, anchor = self._cut = self._cut or self._begin_cut(add_anchor)
        self.sync()
        parts.finish_cut(path, seal)
        self.file.switch_to(following.fd)
        self.size, self.lines, self.head = following.size, 1, anchor.hash.encode()
        self.part, self._cut = seal.part, None
        self._mark_counted(anchor.slot)
        log.info(f"cut ledger {path} after call {seal.attempts}: part {seal.part} is finished", part=seal.part)
        return anchor

    def _begin_cut(self, add_anchor: AddAnchor) -> tuple[Seal, AppendFile, Anchor]:
        seal = Seal(self.counted.seq, part=parts.next_number(self.file.path, self.part))
        end, _ = chain.link(self.head, self._signed(seal))
        head, line = chain.link(chain.START, dumps(self.counted.header(seal.part, end.decode())))
        add_anchor(anchor := Anchor(1, head.decode(), self.counted_to.slot))
        following = AppendFile.create(next_part_path(self.file.path), [line])
        self.add(dumps(seal))
        return seal, following, anchor

    def _signed(self, seal: Seal) -> bytes:
        if self._key is None:
            return dumps(seal)
        from wardn.ledger.signing import signed

        return dumps(signed(seal, self.head, self._key))

    # Putting it back

    def put_back(self, add_anchor: AddAnchor) -> Anchor | None:
        """Someone deleted, moved, replaced or emptied the file, and a restart must still find this run's spend there.

        Returns the new anchor, if the file had to start anew from a checkpoint.
        """
        file, name, also, anchor = self.file, self.file.path, "", None
        if name.exists() and not os.path.samestat(name.stat(), file.status) and is_live(name):
            file.path = runs.new_ledger_path()
            also = f". Another run has that name now, so this one goes on in {file.path}"
        elif name.exists() and name.stat().st_size:
            name.resolve().replace(aside := first_free(name))
            also = f". What was found there is now {aside}"
        if file.is_intact():
            file.replace(file.contents())
            what = "was deleted, moved or changed during the run, and has been put back"
        elif self.counted_to.line == 1:
            file.replace(self._recent or ())
            what = "was truncated during the run, and has been put back"
        else:
            anchor = self._restart_from_count(add_anchor)
            what = f"was truncated during the run. Spend carries on, but it now starts after call {self.counted.seq}"
        log.warning(f"ledger {name} {what}{also}. To keep a ledger small, use --rotate-mb and archive its parts")
        return anchor

    def _restart_from_count(self, add_anchor: AddAnchor) -> Anchor:
        header = dumps(self.counted.header(self.part, self.counted_to.hash, gap=True))
        add_anchor(anchor := Anchor(1, chain.link(chain.START, header)[0].decode(), self.counted_to.slot))
        head, lines = chain.START, []
        kept = b"".join([*(self._recent or ()), *self.file.pending])
        for record in [header, *map(chain.record_of, kept.splitlines())]:
            head, line = chain.link(head, record)
            lines.append(line)
        self.file.replace(whole := [b"".join(lines)])
        self.file.pending.clear()
        self.size, self.lines, self.head = self.file.size, len(lines), head
        self._recent, self.counted_to = whole, anchor
        return anchor
