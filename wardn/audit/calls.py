"""A ledger of either format as a stream of calls, each with all the records of its slot."""

import atexit
import functools
import itertools
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from wardn.base.errors import WardnError
from wardn.base.home import at_home
from wardn.core.recorded import Item, RecordedCall, grouped
from wardn.core.records import (
    Header,
    Record,
    Reload,
    Result,
)
from wardn.ledger.reader import LedgerReader
from wardn.policy.schema import Policy
from wardn.policy.validation import parse_policy

PROGRESS_BYTES = 32 << 20


def outcome(result: Result | None) -> str:
    """How a call that was let through ended."""
    if result is None:
        return "none recorded"
    if result.outcome == "answered":
        return "server error" if result.is_error else "ok"
    return "unknown" if result.outcome == "unknown" else "not sent"


class SeqSet:
    """A set of call numbers that takes one bit for each."""

    def __init__(self) -> None:
        self._bits = bytearray()

    def add(self, seq: int) -> None:
        self._bits += bytes(max(seq // 8 + 1 - len(self._bits), 0))
        self._bits[seq // 8] |= 1 << seq % 8

    def __contains__(self, seq: int) -> bool:
        return 0 <= seq // 8 < len(self._bits) and bool(self._bits[seq // 8] & 1 << seq % 8)


class Ledger(LedgerReader):
    """A ledger for the audit commands. Read it once, through `calls`, `items` or `item_batches`."""

    def __init__(self, path: Path, *, progress: bool = False) -> None:
        """With `progress`, a terminal shows how much of a long file has been read."""
        path = at_home(path)
        super().__init__(path, _copy_of_pipe(path) if path.is_fifo() else None)
        self._total = self.file.stat().st_size if progress and sys.stderr.isatty() else 0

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
        """How the file ends, if not cleanly; each note completes "the ledger is". Ask once it has been read."""
        notes = []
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
                if shown < (percent := min(100 * self.size // self._total, 100)):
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
