"""A ledger of either format as a stream of calls, each with all the records of its slot."""

import atexit
import functools
import itertools
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from wardn.base.errors import WardnError
from wardn.base.home import at_home
from wardn.core.recorded import Item, RecordedCall, grouped
from wardn.core.records import Attempt, Header, Record, Reload, Result
from wardn.ledger import parts
from wardn.ledger.reader import LedgerReader
from wardn.policy.schema import Policy
from wardn.policy.validation import parse_policy

PROGRESS_BYTES = 32 << 20
_BLOCK_BITS = 2048


def outcome(result: Result | None) -> str:
    """How a call that was let through ended."""
    if result is None:
        return "none recorded"
    if result.outcome == "answered":
        return "server error" if result.is_error else "ok"
    return "unknown" if result.outcome == "unknown" else "not sent"


def is_masked(attempt: Attempt) -> bool:
    """Whether the record hides part of what the call was matched on."""
    return attempt.masked or bool(attempt.disk and attempt.disk.masked)


class SeqSet:
    """A set of call numbers that takes one bit for each."""

    def __init__(self) -> None:
        self._blocks: dict[int, int] = {}

    def add(self, seq: int) -> None:
        block, bit = divmod(seq, _BLOCK_BITS)
        self._blocks[block] = self._blocks.get(block, 0) | 1 << bit

    def __contains__(self, seq: int) -> bool:
        block, bit = divmod(seq, _BLOCK_BITS)
        return bool(self._blocks.get(block, 0) >> bit & 1)


class Ledger(LedgerReader):
    """A run's ledger for the audit commands. Read it once, through `calls`, `items` or `item_batches`.

    `header` is that of the first part that is read. `seal`, `torn` and the like describe the last file.
    """

    def __init__(self, path: Path, *, earlier: Sequence[Path] | None = None, progress: bool = False) -> None:
        """`earlier` are the parts to read first; by default, those that lie beside the file.

        With `progress`, a terminal shows how much of a long ledger has been read.
        """
        path = at_home(path)
        super().__init__(path, _copy_of_pipe(path) if path.is_fifo() else None)
        self.own_header = self.header
        self.earlier = parts.earlier_parts(path, self.header) if earlier is None else [*map(at_home, earlier)]
        self.headers = [*(LedgerReader(part).header for part in self.earlier), self.own_header]
        self.header = self.headers[0]
        self.first_seq = 1 + (self.header.checkpoint.attempts if self.header.checkpoint else 0)
        self._reading: LedgerReader = self
        self._done = 0  # bytes of the parts before that one
        shown = progress and sys.stderr.isatty()
        self._total = sum(file.stat().st_size for file in [*self.earlier, self.file]) if shown else 0

    def batches(self, *, contents: bool = True) -> Iterator[list[Record]]:
        neighbours = itertools.pairwise([*self.earlier, self.path])
        for (path, following), header in zip(neighbours, self.headers[1:], strict=True):
            self._reading = LedgerReader(path)
            yield from self._reading.batches(contents=contents)
            parts.check_join(self._reading, following, header)
            self._done += self._reading.size
        self._reading = self
        yield from super().batches(contents=contents)

    def calls(self) -> Iterator[RecordedCall]:
        return (item for item in self.items() if isinstance(item, RecordedCall))

    def items(self, *, contents: bool = True) -> Iterator[Item]:
        return itertools.chain.from_iterable(self.item_batches(contents=contents))

    def item_batches(self, *, contents: bool = True) -> Iterator[list[Item]]:
        batches = self.batches(contents=contents)
        return grouped(self._with_progress(batches) if self._total > PROGRESS_BYTES else batches, f"ledger {self.path}")

    def read_through(self) -> "Ledger":
        for _ in self.batches(contents=False):
            pass
        return self

    def policy(self, source: Header | Reload, document: Any = None) -> Policy:
        """The policy that a `/2` record embeds, or `document` in its place, with the recorded variables."""
        try:
            return parse_policy(document or source.policy, source.vars)
        except WardnError as error:
            raise WardnError(f"ledger {self.path}, its policy: {error}") from None

    def fault(self, seq: int, problem: str) -> WardnError:
        return WardnError(f"ledger {self.path}, seq {seq}: {problem}")

    def caveats(self) -> list[str]:
        """What is missing at either end; each note completes "the ledger is". Ask once it has been read."""
        notes = []
        if start := self.header.checkpoint:
            why = (
                "were removed from the file while it was live" if start.gap else f"are in part {start.part} and before"
            )
            notes.append(
                f"not the whole run: it starts from a checkpoint, and the calls up to seq {start.attempts} {why}"
            )
        if self.seal and self.seal.part:
            notes.append(f"not the end of the run: part {self.seal.part} ends here, and another follows")
        if self.torn:
            notes.append("torn: a half-written last line was left out")
        if self.journaled:
            notes.append(f"behind its journal: {self.journaled} record(s) came from there, outside the hash chain")
        if not self.legacy and self.seal is None:
            notes.append("unsealed: the run is still going, or it crashed, or the end of the file was cut off")
        return notes

    def _with_progress(self, batches: Iterator[list[Record]]) -> Iterator[list[Record]]:
        shown = -1
        try:
            for records in batches:
                if shown < (percent := min(100 * (self._done + self._reading.size) // self._total, 100)):
                    shown = percent
                    print(f"\rreading the ledger: {percent}%", end="", file=sys.stderr, flush=True)
                yield records
        finally:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)


@functools.cache
def _copy_of_pipe(path: Path) -> Path:
    """A pipe such as `<(git show main:baseline.jsonl)` can be read only once, and only forwards."""
    import shutil
    import tempfile

    descriptor, name = tempfile.mkstemp(prefix="wardn-")
    atexit.register(Path(name).unlink, missing_ok=True)
    with open(descriptor, "wb") as copy, path.open("rb") as pipe:
        shutil.copyfileobj(pipe, copy)
    return Path(name)
