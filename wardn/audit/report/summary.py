"""What a report says of a whole run: totals, budget use, and the rules that fired or never did."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from msgspec.structs import asdict

from wardn.audit.calls import Ledger
from wardn.audit.totals import RuleCount, Totals
from wardn.core.budgets import Claim
from wardn.core.decider import Decider
from wardn.core.recorded import Item, RecordedCall, alike
from wardn.core.records import Fact, Reload, Result, Secret
from wardn.policy.schema import Policy

MAX_SAMPLES = 400

_LEGACY_RULE = re.compile(r"(.*?): match=.*? effect=\S+ -> (\w+)(?: max_calls=(\d+))?.*? — (.*)", re.DOTALL)
_LEGACY_LIMIT = re.compile(r"(max_\w+)=(\d{1,300}(?:\.\d+)?(?:e[+-]?\d+)?)")


class Summary:
    """Counts a ledger's items as they are read, and charges its budgets again to show their use."""

    def __init__(self, ledger: Ledger, *, watcher: Callable[[RecordedCall, Claim | None], None] | None = None) -> None:
        """A `watcher` hears of each call, with what it was charged. Budget use is then sampled too, evenly."""
        self._watcher = watcher
        self.totals = Totals()
        self.samples: list[tuple[int, list[dict[str, Any]]]] = []
        self.leaks: list[str] = []  # what to rotate
        self._ledger = ledger
        self._stride = 1 if watcher else 0
        self._declared: dict[str, tuple[str, str, int | None]] = {}  # each rule's disposition, reason and bound
        self._default = ""
        self._charged: Counter[str] = Counter()  # by rule; a compound command charges one for each of its parts
        self._warned: Counter[str] = Counter()
        self._decider: Decider | None = None
        self._limits: dict[str, float] = {}
        if ledger.legacy:
            self._read_policy_lines(ledger.header.provenance.policy)
        else:
            self._decider = Decider(self._declare(ledger.policy(ledger.header)), ledger.header.checkpoint)

    def add(self, items: list[Item]) -> None:
        calls: list[RecordedCall] = []
        late: list[Result] = []
        for item in items:
            if type(item) is RecordedCall:
                calls.append(item)
                if self._stride and item.attempt.seq % self._stride == 0:
                    self._count(calls)
                    self._sample(item.attempt.seq)
            elif isinstance(item, Result):
                late.append(item)
            elif isinstance(item, Secret):
                if item.leaked:
                    self.leaks.append(item.advice)
            elif self._decider and isinstance(item, Fact):
                self._count(calls)
                if isinstance(item, Reload):
                    self._decider.follow(self._declare(self._ledger.policy(item)))
                else:
                    self._decider.apply(item)
        self._count(calls)
        for result in late:
            self.totals.confirm(result)

    def budgets(self) -> list[dict[str, Any]]:
        """Each limit in force and its use. The run's calls, writes and spend are there even without a limit."""
        totals = self.totals
        rows = self._decider.budgets.usage() if self._decider else []
        limited = {row["limit"] for row in rows if row["name"] == "run" and row["agent"] is None}
        charged = totals.effects + totals.asked
        calls = charged.total()
        used = {"max_calls": calls, "max_writes": calls - charged["read"], "max_spend": totals.spend}
        rows += [
            {
                "name": "run",
                "agent": None,
                "limit": limit,
                "used": amount,
                "max": self._limits.get(limit),
                "window": None,
            }
            for limit, amount in used.items()
            if limit not in limited
        ]
        for row in rows:
            row.pop("reserved", None)
        return sorted(
            rows, key=lambda row: (row["name"] != "run", row["name"], row["agent"] or "", [*used].index(row["limit"]))
        )

    def rules(self) -> list[dict[str, Any]]:
        """The rules of every policy that the run had, in order; then the default and guards, if they decided."""
        rows = []
        for name in self._declared | self.totals.rules:
            count = self.totals.rules.get(name, RuleCount())
            undeclared = self._default if name == "default" else "", "", None
            disposition, reason, bound = self._declared.get(name, undeclared)
            used = self._charged[name] if self._decider else count.committed
            rows.append(
                {"id": name, "disposition": disposition, "reason": reason}
                | asdict(count)
                | {"warnings": self._warned[name], "used": used, "bound": bound}
                | {"fired": bool(count.attempts or used or self._warned[name])}
            )
        return rows

    def as_json(self) -> dict[str, Any]:
        totals, ledger = self.totals, self._ledger
        return {
            "attempts": totals.attempts,
            "decisions": totals.decisions,
            "effects": totals.effects,
            "asked": totals.asked,
            "spend": totals.spend,
            "budgets": self.budgets(),
            "rules": self.rules(),
            "sealed": ledger.seal is not None,
            "notes": ledger.caveats(),
        } | ({"leaks": self.leaks} if self.leaks else {})

    def _count(self, calls: list[RecordedCall]) -> None:
        """Take the calls in, and empty the list."""
        for call, times in [(call, 1) for call in calls] if self._watcher else alike(calls):
            claim = None
            self.totals.add(call, times)
            for name in call.attempt.warnings:
                self._warned[name] += times
            if self._decider and call.committed:
                try:
                    ruling = self._decider.recharge(call, times)
                except KeyError as error:
                    raise self._ledger.fault(call.attempt.seq, f"the policy has no rule {error}") from None
                for rule, _ in ruling.costs:
                    self._charged[rule.id] += times
                claim = self._decider.budgets.claim(ruling, call.attempt.agent)
            if self._watcher:
                self._watcher(call, claim)
        calls.clear()

    def _sample(self, seq: int) -> None:
        self.samples.append((seq, self.budgets()))
        if len(self.samples) >= MAX_SAMPLES:
            self._stride *= 2
            del self.samples[::2]

    def _declare(self, policy: Policy) -> Policy:
        for rule in policy.rules:
            self._declared[rule.id] = rule.disposition, rule.reason, rule.bound.max_calls if rule.bound else None
        self._default = policy.default
        return policy

    def _read_policy_lines(self, lines: list[str]) -> None:
        """`/1` holds no policy, only its summary for people."""
        for line in lines:
            if rule := _LEGACY_RULE.fullmatch(line):
                self._declared[rule[1]] = rule[2], rule[4], int(rule[3]) if rule[3] else None
            elif line.startswith("default: "):
                self._default = line.removeprefix("default: ")
            elif line.startswith("budget: "):
                self._limits = {name: int(n) if n.isdigit() else float(n) for name, n in _LEGACY_LIMIT.findall(line)}


def budget_name(row: dict[str, Any]) -> str:
    owner = "" if row["name"] == "run" else f"{row['name']} "
    agent = "" if row["agent"] is None else f" of agent {row['agent'] or '(unnamed)'}"
    return f"{owner}{row['limit']}{agent}"
