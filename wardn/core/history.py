"""Picking up a run from its records."""

from wardn.base.errors import WardnError
from wardn.core.decider import Decider
from wardn.core.recorded import Item, RecordedCall
from wardn.core.records import Fact, Header, Message, Notice, Reload
from wardn.core.results import Steering
from wardn.policy.validation import parse_policy


class Restorer:
    """Works out where a ledger left off: its numbering, policy, spend, taint and steers."""

    def __init__(self, header: Header) -> None:
        self.seq = 0
        self.policy_hash, self.vars = header.provenance.policy_hash, header.vars
        self.decider = Decider(parse_policy(header.policy, header.vars))
        self.steering = Steering()

    def feed(self, item: Item) -> None:
        if isinstance(item, RecordedCall):
            self.seq = item.attempt.seq
            if item.approval and item.approval.via == "steer":
                self.steering.used[item.attempt.agent] += 1
            try:
                if item.committed:
                    self.decider.recharge(item.attempt)
            except KeyError as rule:
                raise WardnError(f"the ledger's call {self.seq} names rule {rule}, which its policy lacks") from None
        elif isinstance(item, Notice):
            self.steering.used[item.agent] += 1
        elif isinstance(item, Fact):
            self.decider.apply(item)
            if isinstance(item, Message):
                self.steering.reset(item.agent)
            elif isinstance(item, Reload):
                self.policy_hash, self.vars = item.policy_hash, item.vars
