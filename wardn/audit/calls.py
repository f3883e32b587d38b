"""A ledger of either format as a stream of calls, each with all the records of its slot."""

import atexit
import functools
import itertools
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from wardn.base.errors import WardnError
from wardn.base.home import at_home
from wardn.core.records import (
    RELEASING,
    Approval,
    Attempt,
    Capture,
    Fact,
    Header,
    Notice,
    Overtaken,
    Record,
    Reload,
    Result,
    Seal,
    Tools,
)
from wardn.ledger.reader import LedgerReader
from wardn.policy.schema import Policy
from wardn.policy.validation import parse_policy

PROGRESS_BYTES = 32 << 20

_HOLD_ENDS = {"approve": "approved", "deny": "denied", "timeout": "timed out", "cancelled": "cancelled", "ask": "asked"}


class RecordedCall(msgspec.Struct, gc=False):
    attempt: Attempt
    approval: Approval | None = None
    overtaken: Overtaken | None = None
    capture: Capture | None = None
    result: Result | None = None  # a hosted call has none here: its result, if any, is a later item

    @property
    def committed(self) -> bool:
        """Whether wardn let it through, and so charged it."""
        attempt = self.attempt
        if attempt.refusal:
            return False
        return attempt.disposition == "allow" or (self.approval is not None and self.approval.verdict in RELEASING)

    @property
    def asked(self) -> bool:
        """Whether the agent's host put it to the person. Only a later result shows that they said yes."""
        return self.approval is not None and self.approval.verdict == "ask"

    @property
    def executed(self) -> bool:
        """Whether it is known to have run without an error."""
        return self.result is not None and not self.result.is_error and self.committed

    @property
    def decision(self) -> str:
        """In one word: allowed or refused; for a hold, how it ended."""
        if self.attempt.refusal:
            return "refused"
        if self.approval:
            return _HOLD_ENDS[self.approval.verdict]
        return "allowed" if self.attempt.disposition == "allow" else "waiting"


def outcome(result: Result | None) -> str:
    """How a call that was let through ended."""
    if result is None:
        return "none recorded"
    if result.outcome == "answered":
        return "server error" if result.is_error else "ok"
    return "unknown" if result.outcome == "unknown" else "not sent"


Item = RecordedCall | Fact | Result | Seal | Tools  # a Result stands alone only if it came late


class SeqSet:
    """A set of calls, at one bit each."""

    def __init__(self) -> None:
        self._bits = bytearray()

    def add(self, seq: int) -> None:
        self._bits += bytes(max(seq // 8 + 1 - len(self._bits), 0))
        self._bits[seq // 8] |= 1 << seq % 8

    def __contains__(self, seq: int) -> bool:
        return 0 <= seq // 8 < len(self._bits) and bool(self._bits[seq // 8] & 1 << seq % 8)


class Ledger(LedgerReader):
    """Read it once, through `calls`, `items` or `item_batches`. Notices are left out."""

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
        items: list[Item] = []
        call, seq = None, None  # the call whose slot is open
        batches = self.batches(contents=contents)
        for records in self._with_progress(batches) if self._total > PROGRESS_BYTES else batches:
            for record in records:
                if type(record) is Attempt:
                    call, seq = RecordedCall(record), record.seq
                    items.append(call)
                elif isinstance(record, Result) and record.seq == seq and call and not (call.result or record.late):
                    call.result = record
                elif isinstance(record, Fact | Seal | Tools) or (isinstance(record, Result) and record.late):
                    call = seq = None
                    items.append(record)
                elif not isinstance(record, Notice):
                    field = str(record.__struct_config__.tag)
                    if call is None or record.seq != seq:
                        raise self.fault(record.seq, f"this {field} does not follow its attempt")
                    if call.result or getattr(call, field):
                        raise self.fault(record.seq, f"this {field} is repeated or out of order")
                    setattr(call, field, record)
            if len(items) > 1:  # the last one's slot may go on in the next batch
                yield items[:-1]
                del items[:-1]
        yield items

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
