"""Counting what calls use. Every count is kept whether or not it has a limit, so no edit to a policy refills one."""

import functools
from collections.abc import Iterator
from typing import Any

import msgspec

from wardn.policy import money
from wardn.policy.rulebook import CACHE_SIZE, Ruling
from wardn.policy.schema import Budget, Limits, Policy, listed

SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
MEASURES = ("max_calls", "max_writes", "max_spend")
RUN = ""  # the name of the top-level budget

_Key = tuple[str, str, str | None, str]  # kind of account, its name, the agent (None: all of them), the measure


class Meter(msgspec.Struct, eq=False, gc=False):
    used: int = 0
    reserved: int = 0  # by calls that may yet be refused


class Claim(msgspec.Struct, gc=False):
    """What one call would use."""

    amounts: list[tuple[Meter, int]]
    limits: list[tuple[Meter, int, str]]  # the most that a meter may show before this call, and the refusal
    windows: dict[str, float] = {}  # by refusal, the length in seconds of that limit's window

    def refusal(self) -> str | None:
        """The first limit exceeded; "" if none is; None if that depends on how a reservation ends."""
        for meter, room, refusal in self.limits:
            if meter.used + meter.reserved > room:
                return refusal if meter.used > room else None
        return ""


def window_seconds(window: str) -> float:
    return float(window[:-1]) * SECONDS[window[-1]]


class Budgets:
    def __init__(self, policy: Policy) -> None:
        self._meters: dict[_Key, Meter] = {}
        self.claim = functools.lru_cache(CACHE_SIZE)(self._make_claim)
        self.follow(policy)

    def follow(self, policy: Policy) -> None:
        self._budgets = {**policy.budgets, RUN: policy.budget}
        self.claim.cache_clear()

    def windows(self) -> set[float]:
        """The lengths, in seconds, of all windows in force."""
        scopes = (scope for budget in self._budgets.values() for scope in _scopes(budget, ""))
        return {window_seconds(window) for _, _, window in scopes if window}

    def turn(self, seconds: float) -> None:
        """Start a new window. Open holds keep the old meters, so that a refund never lands in the new one."""
        due = {
            (name, agent is None)
            for name, budget in self._budgets.items()
            for _, agent, window in _scopes(budget, "")
            if window and window_seconds(window) == seconds
        }
        self._forget([key for key in self._meters if key[0] == "budget" and (key[1], key[2] is None) in due])

    def taint(self, agent: str) -> Meter:
        """Taint is counted like a budget, since a held call may or may not come to bring it."""
        return self._meter(("taint", "", agent, ""))

    def clear_taint(self, agent: str) -> None:
        self._forget([("taint", "", agent, "")])

    def tainted_agents(self) -> list[str]:
        return [agent or "" for (kind, _, agent, _), meter in self._meters.items() if kind == "taint" and meter.used]

    def usage(self) -> list[dict[str, Any]]:
        """Every limit in force and how much of it is used, for people."""
        agents = sorted({agent for kind, _, agent, _ in self._meters if kind == "budget" and agent is not None})
        rows = []
        for name, budget in self._budgets.items():
            for limits, agent, window in _scopes(budget, *agents):
                for measure in MEASURES:
                    if (limit := getattr(limits, measure)) is not None:
                        meter = self._meters.get(("budget", name, agent, measure), Meter())
                        scale = money.amount if measure == "max_spend" else int
                        counts = {"used": scale(meter.used), "reserved": scale(meter.reserved), "max": limit}
                        rows.append(
                            {"name": name or "run", "agent": agent, "limit": measure, **counts, "window": window}
                        )
        return rows

    def _meter(self, key: _Key) -> Meter:
        return self._meters.setdefault(key, Meter())

    def _forget(self, keys: list[_Key]) -> None:
        for key in keys:
            self._meters.pop(key, None)
        self.claim.cache_clear()

    def _make_claim(self, ruling: Ruling, agent: str) -> Claim:
        claim = Claim([], [])
        if ruling.refusal:
            return claim
        spends = {RUN: 0}
        for rule, cost in ruling.costs:
            meter = self._meter(("rule", rule.id, None, "max_calls"))
            claim.amounts.append((meter, 1))
            if rule.bound:
                most = rule.bound.max_calls
                claim.limits.append((meter, most - 1, f"rule {rule.id}: bound max_calls={most} exceeded"))
            for name in dict.fromkeys([RUN, *listed(rule.charges)]):
                spends[name] = spends.get(name, 0) + cost
        for name, spend in spends.items():
            amounts = (1, int(ruling.effect != "read"), spend)
            for limits, who, window in _scopes(self._budgets[name], agent):
                label = f"budget {name}".strip() + (": " if who is None else ": per_agent ")
                for measure, amount in zip(MEASURES, amounts, strict=True):
                    if not amount:
                        continue
                    meter = self._meter(("budget", name, who, measure))
                    claim.amounts.append((meter, amount))
                    if (limit := getattr(limits, measure)) is not None:
                        most = money.units(limit, limit=True) if measure == "max_spend" else limit
                        refusal = f"{label}{measure}={limit} exceeded" + (f" in this {window} window" if window else "")
                        claim.limits.append((meter, most - amount, refusal))
                        if window:
                            claim.windows[refusal] = window_seconds(window)
        if ruling.taints:
            claim.amounts.append((self.taint(agent), 1))
        return claim


def _scopes(budget: Budget, *agents: str) -> Iterator[tuple[Limits, str | None, str | None]]:
    """A budget's limits on everyone, then on each agent, each with its window."""
    yield budget, None, budget.window
    each = budget.per_agent or Limits()
    for agent in agents:
        yield each, agent, each.window or budget.window
