"""Verdicts in arrival order, equal to those of a run that took one call at a time.

A held call may still be refused, so what it would use is only reserved. A later call is decided at once if its
verdict is the same however the open holds end. Otherwise it waits, with a private copy of the meters as they stood
when it arrived; only calls before it ever change that copy.
"""

import itertools

import msgspec

from wardn.core.budgets import Budgets, Claim, Meter
from wardn.core.recorded import RecordedCall
from wardn.core.records import Checkpoint, Fact, Reload, Taint, Turn
from wardn.policy.rulebook import Rulebook, Ruling, Rulings
from wardn.policy.schema import Policy
from wardn.policy.validation import parse_policy

Decision = tuple[Ruling, str]  # and the refusal: "" if the call may run, or be held

_Shifts = dict[Meter, Meter]  # by how much each meter has moved


class _Waiting(msgspec.Struct):
    taint: Meter
    options: list[tuple[Ruling, Claim, Claim]]  # if clean, and if tainted: the true claim, and the one on the copies
    copies: dict[Meter, Meter]


class Decider:
    def __init__(self, policy: Policy, checkpoint: Checkpoint | None = None) -> None:
        self.book = Rulebook(policy)
        self.budgets = Budgets(policy, checkpoint)
        self._reserved: dict[int, list[tuple[Meter, int]]] = {}  # by held and waiting calls
        self._waiting: dict[int, _Waiting] = {}

    def decide(self, seq: int, agent: str, rulings: Rulings) -> Decision | None:
        """Decide and charge a call, or reserve for it if it is held. None: it waits for an earlier hold."""
        ruling = rulings.clean
        if ruling is not rulings.tainted:
            taint = self.budgets.taint(agent)
            if taint.used:
                ruling = rulings.tainted
            elif taint.reserved:
                self._wait(seq, agent, [ruling, rulings.tainted])
                return None
        if ruling.refusal:
            return ruling, ruling.refusal
        claim = self.budgets.claim(ruling, agent)
        refusal = claim.refusal()
        if refusal is None:
            self._wait(seq, agent, [ruling])
            return None
        if not refusal:
            self._grant(seq, ruling, claim)
        return ruling, refusal

    def settle(self, seq: int, ran: bool) -> list[tuple[int, Decision]]:
        """End a hold, or withdraw a waiting call. Returns the waiting calls that this decides, in order."""
        self._waiting.pop(seq, None)
        shifts: _Shifts = {}
        self._release(seq, shifts, ran)
        decided = []
        for later in reversed(list(itertools.takewhile(seq.__lt__, reversed(self._waiting)))):
            if decision := self._reconsider(later, self._waiting[later], shifts):
                decided.append((later, decision))
        return decided

    def recharge(self, call: RecordedCall, times: int = 1) -> Ruling:
        """Charge what a recorded call was charged. Nothing is matched again, so no later release refills a budget."""
        attempt = call.attempt
        rulings = self.book.conclude(attempt, attempt.found())
        ruling = rulings.tainted if self.tainted(attempt.agent) else rulings.clean
        for meter, amount in self.budgets.claim(ruling, attempt.agent).amounts:
            meter.used += amount * times
        for _ in range(times if call.carried else 0):
            self.carry(call, ruling)
        return ruling

    def carry(self, call: RecordedCall, ruling: Ruling) -> None:
        """For a recorded call that has just been charged: count it in the later windows that it waited into."""
        if call.carried:
            self.budgets.carry(ruling, call.attempt.agent, call.carried.turns)

    def tainted(self, agent: str) -> bool:
        return bool(self.budgets.taint(agent).used)

    def apply(self, fact: Fact) -> None:
        """A recorded fact takes effect for every call that arrives after it."""
        if isinstance(fact, Taint):
            if fact.cleared_by:
                self.budgets.clear_taint(fact.agent)
            else:
                self.budgets.taint(fact.agent).used += 1
        elif isinstance(fact, Turn):
            self.budgets.turn(fact)
        elif isinstance(fact, Reload):
            self.follow(parse_policy(fact.policy, fact.vars))

    def follow(self, policy: Policy) -> None:
        self.book = Rulebook(policy)
        self.budgets.follow(policy)

    def _grant(self, seq: int, ruling: Ruling, claim: Claim) -> None:
        if ruling.disposition == "allow":
            for meter, amount in claim.amounts:
                meter.used += amount
        else:
            self._reserve(seq, claim.amounts)

    def _reserve(self, seq: int, amounts: list[tuple[Meter, int]]) -> None:
        self._reserved[seq] = amounts
        for meter, amount in amounts:
            meter.reserved += amount

    def _release(self, seq: int, shifts: _Shifts, ran: bool) -> None:
        for meter, amount in self._reserved.pop(seq):
            for counter in (meter, shifts.setdefault(meter, Meter())):
                counter.reserved -= amount
                counter.used += amount * ran

    def _wait(self, seq: int, agent: str, rulings: list[Ruling]) -> None:
        copies: dict[Meter, Meter] = {}

        def copy(meter: Meter) -> Meter:
            return copies.setdefault(meter, Meter(meter.used, meter.reserved))

        options = []
        most: dict[Meter, int] = {}
        for ruling in rulings:
            claim = self.budgets.claim(ruling, agent)
            on_copies = Claim([], [(copy(meter), room, refusal) for meter, room, refusal in claim.limits])
            options.append((ruling, claim, on_copies))
            for meter, amount in claim.amounts:
                most[meter] = max(amount, most.get(meter, 0))
        self._waiting[seq] = _Waiting(copy(self.budgets.taint(agent)), options, copies)
        self._reserve(seq, list(most.items()))

    def _reconsider(self, seq: int, waiting: _Waiting, shifts: _Shifts) -> Decision | None:
        for meter, copy in waiting.copies.items():
            if shift := shifts.get(meter):
                copy.used += shift.used
                copy.reserved += shift.reserved
        if len(waiting.options) > 1 and waiting.taint.reserved and not waiting.taint.used:
            return None
        ruling, claim, on_copies = waiting.options[-1 if waiting.taint.used else 0]
        refusal = ruling.refusal or on_copies.refusal()
        if refusal is None:
            return None
        del self._waiting[seq]
        self._release(seq, shifts, ran=False)
        if not refusal:
            self._grant(seq, ruling, claim)
            for meter, amount in claim.amounts:
                shift = shifts.setdefault(meter, Meter())
                if ruling.disposition == "allow":
                    shift.used += amount
                else:
                    shift.reserved += amount
        return ruling, refusal
