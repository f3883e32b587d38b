"""Reading records back as calls. This is the one place that works out whether a recorded call ran."""

from collections.abc import Iterable, Iterator

import msgspec

from wardn.base.errors import WardnError
from wardn.core.records import (
    RELEASING,
    Approval,
    Attempt,
    Capture,
    Carried,
    Fact,
    Notice,
    Overtaken,
    Record,
    Result,
    Seal,
    Tools,
)

HOLD_ENDS = {
    "approve": "approved",
    "deny": "denied",
    "timeout": "timed out",
    "cancelled": "cancelled",
    "ask": "asked",
    "twin": "twin",
}


class RecordedCall(msgspec.Struct, gc=False):
    """The records of one call. Each field is named after the kind of record that it holds."""

    attempt: Attempt
    approval: Approval | None = None
    carried: Carried | None = None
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
            return HOLD_ENDS[self.approval.verdict]
        return "allowed" if self.attempt.disposition == "allow" else "waiting"

    def records(self) -> list[Record]:
        return list(filter(None, msgspec.structs.astuple(self)))

    def missing_end(self) -> Approval | Result | None:
        """The record that ends this call, if its run died while the call was held or running."""
        if self.decision == "waiting":
            return Approval(self.attempt.seq, "cancelled", "")
        if self.committed and not (self.result or self.attempt.hosted):
            return Result(self.attempt.seq, True, [], outcome="unknown")
        return None


Item = RecordedCall | Fact | Result | Notice | Seal | Tools  # a Result stands alone only if it came late


def grouped(batches: Iterable[list[Record]], source: str) -> Iterator[list[Item]]:
    """Gather each call's records into one item. `source` names the ledger in errors."""
    items: list[Item] = []
    call, seq = None, None  # the call whose records may go on
    for records in batches:
        for record in records:
            if type(record) is Attempt:
                call, seq = RecordedCall(record), record.seq
                items.append(call)
            elif isinstance(record, Result) and record.seq == seq and call and not (call.result or record.late):
                call.result = record
            elif isinstance(record, Fact | Notice | Seal | Tools) or (isinstance(record, Result) and record.late):
                call = seq = None
                items.append(record)
            else:
                field = str(record.__struct_config__.tag)
                if call is None or record.seq != seq:
                    raise WardnError(f"{source}, seq {record.seq}: this {field} does not follow its attempt")
                if call.result or getattr(call, field):
                    raise WardnError(f"{source}, seq {record.seq}: this {field} is repeated or out of order")
                setattr(call, field, record)
        if len(items) > 1:  # the last one's records may go on in the next batch
            yield items[:-1]
            del items[:-1]
    yield items


def alike(calls: list[RecordedCall]) -> list[tuple[RecordedCall, int]]:
    """The first of each set of calls that count the same, in order, and how many it stands for."""
    groups: dict[object, list[RecordedCall]] = {}
    for call in calls:
        attempt = call.attempt
        key = (
            attempt.matched_rule, attempt.effect, attempt.effect_source, attempt.cost, attempt.agent, attempt.refusal,
            attempt.disposition, attempt.warnings, call.approval and call.approval.verdict,
            call.carried and call.carried.turns, attempt.conversation,
            # A compound command may charge several rules, and an asked call waits for its own result.
            attempt.seq if attempt.evidence or (call.approval and call.asked) else 0,
        )  # fmt: skip
        groups.setdefault(key, []).append(call)
    return [(group[0], len(group)) for group in groups.values()]
