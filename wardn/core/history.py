"""Picking up a run from its records, and summing them up in a checkpoint."""

from collections.abc import Iterable

from msgspec.structs import replace

from wardn.base.errors import WardnError
from wardn.base.version import __version__
from wardn.core.decider import Decider
from wardn.core.recorded import Item, RecordedCall, alike
from wardn.core.records import Fact, Header, Message, Notice, Provenance, Reload
from wardn.core.steering import Steering
from wardn.policy.identity import policy_lines
from wardn.policy.validation import parse_policy


class Restorer:
    """Works out where a ledger left off: its numbering, policy, spend, taint and steers.

    `Restorer(other.header())` is in the same state as `other`, so a header is all that a later part or a replica needs.
    """

    def __init__(self, header: Header) -> None:
        start = header.checkpoint
        self.seq = start.attempts if start else 0
        self.in_force = Reload(header.provenance.policy_hash, header.policy or {}, header.vars)
        self.decider = Decider(parse_policy(header.policy, header.vars), start)
        self.steering = Steering()
        self.steering.used.update(start.steers if start else {})
        self._first = header

    def feed(self, items: Iterable[Item]) -> None:
        calls: list[RecordedCall] = []
        for item in items:
            if type(item) is RecordedCall:
                calls.append(item)
                if item.approval and item.approval.via == "steer":
                    self.steering.used[item.attempt.agent] += 1
            elif isinstance(item, Notice):
                self.steering.used[item.agent] += 1
            elif isinstance(item, Fact):
                self._charge(calls)
                self.decider.apply(item)
                if isinstance(item, Message):
                    self.steering.reset(item.agent)
                elif isinstance(item, Reload):
                    self.in_force = item
        self._charge(calls)

    def header(self, part: int = 0, after: str = "", *, gap: bool = False) -> Header:
        """The first line of a file that goes on from here. The arguments are those of its `Checkpoint`."""
        policy, steers = self.in_force, dict(sorted(self.steering.used.items()))
        lines = policy_lines(self.decider.book.policy, policy.policy)
        return replace(
            self._first,
            provenance=Provenance(__version__, self._first.provenance.servers, lines, policy.policy_hash),
            policy=policy.policy,
            vars=policy.vars,
            checkpoint=replace(self.decider.checkpoint(self.seq), steers=steers, part=part, hash=after, gap=gap),
        )

    def _charge(self, calls: list[RecordedCall]) -> None:
        """Charge the calls that were let through, and empty the list."""
        for call, times in alike(calls):
            try:
                if call.committed:
                    self.decider.recharge(call, times)
            except KeyError as rule:
                seq = call.attempt.seq
                raise WardnError(f"the ledger's call {seq} names rule {rule}, which its policy lacks") from None
        if calls:
            self.seq = calls[-1].attempt.seq
            calls.clear()
