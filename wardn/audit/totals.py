"""A run in numbers: calls by rule, effect and decision, and the declared spend."""

from collections import Counter

import msgspec

from wardn.core.recorded import RecordedCall
from wardn.core.records import Attempt, Result
from wardn.policy import money


class RuleCount(msgspec.Struct):
    attempts: int = 0
    committed: int = 0
    refused: int = 0  # by the policy or by a reviewer
    asked: int = 0  # the agent's host asked the person, who may have declined


def effect_of(attempt: Attempt) -> str:
    """What `/1` records as an unclassified write is `unknown` today."""
    return "unknown" if attempt.effect_source == "unclassified" else attempt.effect


class Totals:
    def __init__(self) -> None:
        self.attempts = 0
        self.rules: dict[str, RuleCount] = {}
        self.decisions: Counter[str] = Counter()
        self.effects: Counter[str] = Counter()  # of committed calls
        self.asked: Counter[str] = Counter()  # the effects of asked calls, which are charged whatever the answer
        self._questions: dict[int, tuple[RuleCount, str]] = {}  # by seq
        self._spend = 0

    @property
    def spend(self) -> float:
        return money.amount(self._spend)

    def add(self, call: RecordedCall, times: int = 1) -> None:
        attempt, decision = call.attempt, call.decision
        count = self.rules.setdefault(attempt.matched_rule, RuleCount())
        self.attempts += times
        self.decisions[decision] += times
        count.attempts += times
        if not call.committed:
            if decision not in ("waiting", "twin"):
                count.refused += times
            return
        effect = effect_of(attempt)
        self._spend += money.units(attempt.cost) * times
        if call.asked:
            count.asked += times
            self.asked[effect] += times
            self._questions[attempt.seq] = count, effect
        else:
            count.committed += times
            self.effects[effect] += times

    def confirm(self, result: Result) -> None:
        """A result shows that the person said yes."""
        if question := self._questions.pop(result.seq, None):
            count, effect = question
            count.asked -= 1
            count.committed += 1
            self.asked -= Counter([effect])
            self.effects[effect] += 1
