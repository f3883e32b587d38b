"""Verdicts in arrival order, equal to those of a run that took one call at a time.

A held call may still be refused, so what it would use is only reserved. A later call is decided at once if its
verdict is the same however the open holds end. Otherwise it waits, with a private copy of the meters as they stood
when it arrived; only calls before it ever change that copy. A call also waits while its `answers` are not known.
"""

import itertools
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from wardn.core.budgets import Budgets, Claim, Meter
from wardn.core.marks import Marks, is_borne
from wardn.core.recorded import RecordedCall
from wardn.core.records import Attempt, Checkpoint, Fact, Reload, Taint, Turn
from wardn.policy.calls import AnyCall
from wardn.policy.rulebook import Rulebook
from wardn.policy.rulings import Condition, Past, Ruling, Rulings
from wardn.policy.schema import UNTRUSTED_MARK, Policy
from wardn.policy.validation import parse_policy

Decision = tuple[Ruling, str]  # and the refusal: "" if the call may run, or be held
Answers = Callable[[str], bool | None]  # whether the `seen` tests of this rule hold; None if that is not known yet

_Shifts = dict[Meter, Meter]  # by how much each meter has moved


class _CopiedPast(msgspec.Struct):
    """The `Past` of a waiting call. It is data, so that a fleet's checkpoint can hold it."""

    marks: dict[str, list[Meter]]
    answers: Answers | None  # None: nothing was seen

    def __call__(self, condition: Condition) -> bool | None:
        return _past(self.marks.__getitem__, self.answers or nothing_seen)(condition)


class _Waiting(msgspec.Struct):
    rulings: Rulings
    past: Past  # it reads the copies
    claims: dict[Ruling, tuple[Claim, Claim]]  # for each possible ruling: the true claim, and the one on the copies
    copies: dict[Meter, Meter]


def recorded_answers(attempt: Attempt) -> Answers:
    return lambda rule: (attempt.seen or {}).get(rule, False)


def nothing_seen(_rule: str) -> bool:
    return False


class Decider:
    """`decide` refuses a call, charges it, reserves for its hold, or makes it wait. `settle` ends the last two."""

    def __init__(self, policy: Policy, checkpoint: Checkpoint | None = None, book: Rulebook | None = None) -> None:
        self.book = book or Rulebook(policy)
        self.budgets = Budgets(policy, checkpoint)
        self.marks = Marks(checkpoint.counts if checkpoint else ())
        self._reserved: dict[int, list[tuple[Meter, int]]] = {}  # by held and waiting calls
        self._waiting: dict[int, _Waiting] = {}

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    def decide(self, seq: int, call: AnyCall, rulings: Rulings, answers: Answers = nothing_seen) -> Decision | None:
        """Decide and charge a call, or reserve for it if it is held. None: it waits for an earlier call."""
        ruling = rulings.given(self.past(call, answers)) if rulings.fork else rulings.clean
        if ruling is not None:
            if ruling.refusal:
                return ruling, ruling.refusal
            claim = self._claim(ruling, call) if ruling.taints else self.budgets.claim(ruling, call.agent)
            if (refusal := claim.refusal()) is not None:
                return self._grant(seq, ruling, claim, refusal)
        self._wait(seq, call, rulings, answers)
        return None

    def past(self, call: AnyCall, answers: Answers) -> Past:
        """What the call's agent has behind it now."""
        return _past(lambda mark: self.marks.meters(mark, call.agent, call.conversation), answers)

    def settle(self, seq: int, ran: bool) -> list[tuple[int, Decision]]:
        """End a hold, or withdraw a waiting call. Returns the waiting calls that this decides, in order."""
        self._waiting.pop(seq, None)
        shifts: _Shifts = {}
        self._release(seq, shifts, ran)
        return self.reconsider(seq, shifts)

    def reconsider(self, after: int, shifts: _Shifts) -> list[tuple[int, Decision]]:
        """The waiting calls after this one that can now be decided, in order."""
        decided = []
        for later in reversed(list(itertools.takewhile(after.__lt__, reversed(self._waiting)))):
            if decision := self._reconsider(later, self._waiting[later], shifts):
                decided.append((later, decision))
        return decided

    def checkpoint(self, attempts: int) -> Checkpoint:
        checkpoint = self.budgets.checkpoint(attempts)
        checkpoint.counts += self.marks.counts()
        return checkpoint

    def recharge(self, call: RecordedCall, times: int = 1) -> Ruling:
        """Charge what a recorded call was charged. Nothing is matched again, so no later release refills a budget."""
        attempt = call.attempt
        rulings = self.book.conclude(attempt, attempt.found())
        ruling = rulings.given(self.past(attempt, recorded_answers(attempt)))
        assert ruling, "no hold is open"
        for meter, amount in self._claim(ruling, attempt).amounts:
            meter.used += amount * times
        for _ in range(times if call.carried else 0):
            self.carry(call, ruling)
        return ruling

    def carry(self, call: RecordedCall, ruling: Ruling) -> None:
        """For a recorded call that has just been charged: count it in the later windows that it waited into."""
        if call.carried:
            self.budgets.carry(ruling, call.attempt.agent, call.carried.turns)

    def apply(self, fact: Fact) -> None:
        """A recorded fact takes effect for every call that arrives after it."""
        if isinstance(fact, Taint):
            if fact.cleared_by:
                self.marks.clear(fact.agent)
            else:
                for meter in self.marks.brought(fact.mark or UNTRUSTED_MARK, fact.agent, fact.conversation):
                    meter.used += 1
        elif isinstance(fact, Turn):
            self.budgets.turn(fact)
        elif isinstance(fact, Reload):
            self.follow(parse_policy(fact.policy, fact.vars))

    def follow(self, policy: Policy) -> None:
        self.book = Rulebook(policy)
        self.budgets.follow(policy)

    def _claim(self, ruling: Ruling, call: AnyCall) -> Claim:
        claim = self.budgets.claim(ruling, call.agent)
        if ruling.refusal or not ruling.taints:
            return claim
        marks = [meter for mark in ruling.taints for meter in self.marks.brought(mark, call.agent, call.conversation)]
        return replace(claim, amounts=[*claim.amounts, *((meter, 1) for meter in marks)])

    def _grant(self, seq: int, ruling: Ruling, claim: Claim, refusal: str) -> Decision:
        """Charge or reserve, unless the call is refused. Past a limit that lets a person decide, it is held."""
        if refusal:
            if refusal not in claim.askable:
                return ruling, refusal
            ruling = replace(ruling, disposition="quarantine", over=refusal)
        if ruling.disposition == "allow":
            for meter, amount in claim.amounts:
                meter.used += amount
        else:
            self._reserve(seq, claim.amounts)
        return ruling, ""

    def _reserve(self, seq: int, amounts: list[tuple[Meter, int]]) -> None:
        self._reserved[seq] = amounts
        for meter, amount in amounts:
            meter.reserved += amount

    def _release(self, seq: int, shifts: _Shifts, ran: bool) -> None:
        for meter, amount in self._reserved.pop(seq):
            for counter in (meter, shifts.setdefault(meter, Meter())):
                counter.reserved -= amount
                if ran:
                    counter.used += amount

    def _wait(self, seq: int, call: AnyCall, rulings: Rulings, answers: Answers) -> None:
        copies: dict[Meter, Meter] = {}

        def copy(meter: Meter) -> Meter:
            return copies.setdefault(meter, Meter(meter.used, meter.reserved))

        marks = {
            mark: [copy(meter) for meter in self.marks.meters(mark, call.agent, call.conversation)]
            for mark in rulings.conditions("mark")
        }
        past = _CopiedPast(marks, None if answers is nothing_seen else answers)
        known = rulings.given(past)
        claims = {}
        most: dict[Meter, int] = {}
        # Answers are left out here, so that only those which the verdict needs are asked for, and recorded.
        for ruling in [known] if known else rulings.possible(_past(marks.__getitem__, lambda _: None)):
            claim = self._claim(ruling, call)
            claims[ruling] = claim, Claim([], [(copy(meter), room, refusal) for meter, room, refusal in claim.limits])
            for meter, amount in claim.amounts:
                most[meter] = max(amount, most.get(meter, 0))
        self._waiting[seq] = _Waiting(rulings, past, claims, copies)
        self._reserve(seq, list(most.items()))

    def _reconsider(self, seq: int, waiting: _Waiting, shifts: _Shifts) -> Decision | None:
        for meter, copy in waiting.copies.items():
            if shift := shifts.get(meter):
                copy.used += shift.used
                copy.reserved += shift.reserved
        if (ruling := waiting.rulings.given(waiting.past)) is None:
            return None
        claim, on_copies = waiting.claims[ruling]
        refusal = ruling.refusal or on_copies.refusal()
        if refusal is None:
            return None
        del self._waiting[seq]
        self._release(seq, shifts, ran=False)
        ruling, refusal = self._grant(seq, ruling, claim, refusal)
        if not refusal:
            for meter, amount in claim.amounts:
                shift = shifts.setdefault(meter, Meter())
                if ruling.disposition == "allow":
                    shift.used += amount
                else:
                    shift.reserved += amount
        return ruling, refusal


def _past(meters: Callable[[str], list[Meter]], answers: Answers) -> Past:
    def holds(condition: Condition) -> bool | None:
        return is_borne(meters(condition.name)) if condition.kind == "mark" else answers(condition.name)

    return holds
