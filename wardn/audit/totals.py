"""A run in numbers: calls by rule, effect and decision, and the declared spend."""

from collections import Counter

import msgspec

from wardn.audit.calls import RecordedCall
from wardn.core import money
from wardn.core.records import Attempt

COMMITTED = frozenset({"allowed", "approved", "asked"})


class RuleCount(msgspec.Struct):
    attempts: int = 0
    committed: int = 0
    refused: int = 0  # by the policy or by a reviewer


def effect_of(attempt: Attempt) -> str:
    """What `/1` records as an unclassified write is `unknown` today."""
    return "unknown" if attempt.effect_source == "unclassified" else attempt.effect


class Totals:
    def __init__(self) -> None:
        self.attempts = 0
        self.rules: dict[str, RuleCount] = {}
        self.decisions: Counter[str] = Counter()
        self.effects: Counter[str] = Counter()  # of committed calls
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
        if decision in COMMITTED:
            count.committed += times
            self.effects[effect_of(attempt)] += times
            self._spend += money.units(attempt.cost) * times
        elif decision != "waiting":
            count.refused += times


def alike(calls: list[RecordedCall]) -> list[tuple[RecordedCall, int]]:
    """The first of each set of calls that count the same, in order, and how many it stands for."""
    groups: dict[object, list[RecordedCall]] = {}
    for call in calls:
        attempt = call.attempt
        key = (
            attempt.matched_rule, attempt.effect, attempt.effect_source, attempt.cost, attempt.agent, attempt.refusal,
            attempt.disposition, attempt.warnings, call.approval and call.approval.verdict,
            attempt.seq if attempt.evidence else 0,  # a compound command may charge several rules
        )  # fmt: skip
        groups.setdefault(key, []).append(call)
    return [(group[0], len(group)) for group in groups.values()]
