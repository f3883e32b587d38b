"""A ledger of either format as a stream of calls, each with all the records of its slot."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from wardn.base.errors import WardnError
from wardn.core.policy import Policy
from wardn.core.records import (
    RELEASING,
    Approval,
    Attempt,
    Capture,
    Fact,
    Header,
    Notice,
    Overtaken,
    Reload,
    Result,
    Seal,
    Tools,
)
from wardn.core.validation import parse_policy
from wardn.ledger.reader import LedgerReader


class RecordedCall(msgspec.Struct, gc=False):
    attempt: Attempt
    approval: Approval | None = None
    overtaken: Overtaken | None = None
    capture: Capture | None = None
    result: Result | None = None  # a hosted call has none here: its result, if any, is a later item

    @property
    def committed(self) -> bool:
        """Whether it was let through, and so charged."""
        attempt = self.attempt
        if attempt.refusal:
            return False
        return attempt.disposition == "allow" or (self.approval is not None and self.approval.verdict in RELEASING)

    @property
    def executed(self) -> bool:
        """Whether it is known to have run without an error."""
        return self.result is not None and not self.result.is_error and self.committed


Item = RecordedCall | Fact | Result | Seal | Tools  # a Result stands alone only if it came late

_FIELDS = {Approval: "approval", Overtaken: "overtaken", Capture: "capture", Result: "result"}


class Ledger(LedgerReader):
    """Read it once, through `calls`, `items` or `item_batches`. Notices are left out."""

    def __init__(self, path: Path) -> None:
        super().__init__(path.expanduser())

    def calls(self) -> Iterator[RecordedCall]:
        return (item for item in self.items() if isinstance(item, RecordedCall))

    def items(self) -> Iterator[Item]:
        return itertools.chain.from_iterable(self.item_batches())

    def item_batches(self) -> Iterator[list[Item]]:
        items: list[Item] = []
        call, seq = None, None  # the call whose slot is open
        for records in self.batches():
            for record in records:
                if type(record) is Attempt:
                    call, seq = RecordedCall(record), record.seq
                    items.append(call)
                elif type(record) is Result and record.seq == seq and call and not (call.result or record.late):
                    call.result = record
                elif isinstance(record, Fact | Seal | Tools) or (type(record) is Result and record.late):
                    call = seq = None
                    items.append(record)
                elif not isinstance(record, Notice):
                    field = _FIELDS[type(record)]
                    if call is None or record.seq != seq:
                        raise self.fault(record.seq, f"this {field} does not follow its attempt")
                    if call.result or getattr(call, field):
                        raise self.fault(record.seq, f"this {field} is repeated or out of order")
                    setattr(call, field, record)
            if len(items) > 1:  # the last one's slot may go on in the next batch
                yield items[:-1]
                del items[:-1]
        yield items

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
