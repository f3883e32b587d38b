"""Picking up a run from its records."""

from collections.abc import Iterable, Iterator

from wardn.base.errors import WardnError
from wardn.core.decider import Decider
from wardn.core.records import (
    RELEASING,
    Approval,
    Attempt,
    Fact,
    Header,
    Message,
    Notice,
    Record,
    Reload,
    Result,
    opens_slot,
)
from wardn.core.results import Steering
from wardn.policy.validation import parse_policy


def completed(records: Iterable[Record]) -> Iterator[Record]:
    """The records of a run that died, with an end for each open call: holds cancelled, running calls unknown."""
    missing: Record | None = None
    hosted = False
    for record in records:
        if opens_slot(record) and missing:
            yield missing
            missing = None
        if isinstance(record, Attempt) and not record.refusal:
            hosted = record.hosted
            missing = (
                Approval(record.seq, "cancelled", "")
                if record.disposition == "quarantine"
                else _unknown(record, hosted)
            )
        elif isinstance(record, Approval):
            missing = _unknown(record, hosted) if record.verdict in RELEASING else None
        elif isinstance(record, Result):
            missing = None
        yield record
    if missing:
        yield missing


def _unknown(record: Attempt | Approval, hosted: bool) -> Result | None:
    return None if hosted else Result(record.seq, True, [], outcome="unknown")


class Restorer:
    """Where a ledger left off: its numbering, policy, spend, taint and steers."""

    def __init__(self, header: Header) -> None:
        self.seq = 0
        self.policy_hash, self.vars = header.provenance.policy_hash, header.vars
        self.decider = Decider(parse_policy(header.policy, header.vars))
        self.steering = Steering()
        self._held: Attempt | None = None

    def feed(self, record: Record) -> None:
        if isinstance(record, Attempt):
            self.seq = record.seq
            if record.disposition == "quarantine":
                self._held = record
            elif not record.refusal:
                self._recharge(record)
        elif isinstance(record, Approval) and self._held:
            if record.verdict in RELEASING:
                self._recharge(self._held)
            self.steering.used[self._held.agent] += record.via == "steer"
        elif isinstance(record, Notice):
            self.steering.used[record.agent] += 1
        elif isinstance(record, Fact):
            self.decider.apply(record)
            if isinstance(record, Message):
                self.steering.reset(record.agent)
            elif isinstance(record, Reload):
                self.policy_hash, self.vars = record.policy_hash, record.vars

    def _recharge(self, attempt: Attempt) -> None:
        try:
            self.decider.recharge(attempt)
        except KeyError as rule:
            raise WardnError(f"the ledger's call {attempt.seq} names rule {rule}, which its policy lacks") from None
