"""Counting what calls use. Every count is kept whether or not it has a limit, so no edit to a policy refills one."""

import functools
from collections.abc import Iterator
from typing import Any

import msgspec

from wardn.core.records import Checkpoint, Count, Turn
from wardn.policy import money
from wardn.policy.rulebook import CACHE_SIZE
from wardn.policy.rulings import Ruling
from wardn.policy.schema import Budget, Limits, Policy, listed

SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
MEASURES = ("max_calls", "max_writes", "max_spend")
RUN = ""  # the name of the top-level budget
UNTRUSTED = "of .wardn.json"  # and of the one that an untrusted project adds
NO_WINDOW = 1e18  # stands as the length of a window that never turns

_Key = tuple[str, str, str | None, str]  # kind of account, its name, the agent (None: all of them), the measure


class Meter(msgspec.Struct, eq=False, gc=False):
    used: int = 0
    reserved: int = 0  # by calls that may yet be refused


class Account(Meter):
    """A meter that lasts across windows. `used` is that of the window in force."""

    longer: dict[float, int] = {}  # by a window's length: how much more than `used` that window has seen
    forgotten: dict[float, int] = {}  # by a window's length: what its last turn took away
    carried: dict[int, int] = {}  # the part of `used` that outlasts this many more turns

    def turn(self, turn: Turn, lengths: list[float]) -> None:
        length = turn.window_s
        if turn.clock == "back":
            shift = self.forgotten.pop(length, 0)
        else:
            self.forgotten[length] = self.used + self.longer.get(length, 0) - sum(self.carried.values())
            shift = -self.forgotten[length]
        if length == lengths[0]:
            self.used += shift
            self.longer = {other: self.longer.get(other, 0) - shift for other in lengths[1:]}
        else:
            self.longer[length] = self.longer.get(length, 0) + shift

    def saved(self, key: _Key) -> Count:
        return Count(key, self.used, _nonzero(self.longer), _nonzero(self.forgotten), _nonzero(self.carried))


class Claim(msgspec.Struct, gc=False):
    """What one call would use."""

    amounts: list[tuple[Meter, int]]
    limits: list[tuple[Meter, int, str]]  # the most that a meter may show before this call, and the refusal
    windows: dict[str, float] = {}  # by refusal, the length in seconds of that limit's window
    askable: set[str] = set()  # the refusals of the limits that a person may let a call pass

    def refusal(self) -> str | None:
        """The first limit exceeded; "" if none is; None if that depends on how a reservation ends."""
        for meter, room, refusal in self.limits:
            if meter.used + meter.reserved > room:
                return refusal if meter.used > room else None
        return ""


def window_seconds(window: str) -> float:
    return float(window[:-1]) * SECONDS[window[-1]]


class Budgets:
    """The meters of a run, by name, so that they outlast any edit that keeps the name.

    A budget remembers each longer window that it has had, and those go on turning. An edit that shortens a window and
    one that puts it back therefore refill nothing. A turn leaves reservations in place, so a held call counts in each
    window from its arrival to the one in which it runs.
    """

    def __init__(self, policy: Policy, checkpoint: Checkpoint | None = None) -> None:
        self.turns = 0  # how many have been applied
        self._meters: dict[_Key, Account] = {}
        self._lengths: dict[tuple[str, bool], list[float]] = {}  # for all agents, or each; the one in force is first
        if checkpoint:
            self._lengths = {(name, shared): lengths for name, shared, lengths in checkpoint.windows}
            for count in (count for count in checkpoint.counts if count.key[0] in ("budget", "rule")):
                parts = dict(count.longer), dict(count.forgotten), dict(count.carried)
                self._meters[count.key] = Account(count.used, 0, *parts)
        self.claim = functools.lru_cache(CACHE_SIZE)(self._make_claim)
        self.follow(policy)

    def checkpoint(self, attempts: int) -> Checkpoint:
        """Equal spend gives equal data, in whatever order it came about. Reservations are left out."""
        counts = (meter.saved(key) for key, meter in sorted(self._meters.items(), key=lambda pair: repr(pair[0])))
        windows = [(*scope, lengths) for scope, lengths in sorted(self._lengths.items())]
        return Checkpoint(attempts, [count for count in counts if count != Count(count.key)], windows)

    def follow(self, policy: Policy) -> None:
        self._policy = policy
        self._budgets = {**policy.budgets, RUN: policy.budget}
        self._always = [RUN]  # the budgets that every call counts against
        if policy.untrusted_budget:
            self._budgets[UNTRUSTED] = policy.untrusted_budget
            self._always.append(UNTRUSTED)
        for name, budget in self._budgets.items():
            for _, agent, window in _scopes(budget, ""):
                self._change_window((name, agent is None), window_seconds(window) if window else NO_WINDOW)
        self.claim.cache_clear()

    def renamed(self, policy: Policy) -> list[str]:
        """What to tell the operator, if this policy drops a name that has spend and brings a limit under a new one."""
        old, new = self._policy, policy
        names = {
            "budget": (set(old.budgets), set(new.budgets)),
            "rule": tuple({rule.id for rule in each.rules if rule.bound} for each in (old, new)),
        }
        notes = []
        for kind, (before, after) in names.items():
            spent = {key[1] for key, meter in self._meters.items() if key[0] == kind and meter.used}
            if (gone := sorted(spent & before - after)) and (fresh := sorted(after - before - spent)):
                notes.append(
                    f"{kind} {', '.join(gone)} has left the policy, and {', '.join(fresh)} starts at zero. "
                    "Use is kept by name, so a rename starts afresh; put the old name back to carry on with it"
                )
        return notes

    def windows(self) -> set[float]:
        """The lengths, in seconds, of all windows that must turn."""
        found = {each for (name, _), lengths in self._lengths.items() if name in self._budgets for each in lengths}
        return found - {NO_WINDOW}

    def turn(self, turn: Turn) -> None:
        self.turns += 1
        for key, meter in list(self._meters.items()):
            kind, name, agent, _ = key
            lengths = self._lengths[name, agent is None] if kind == "budget" and name in self._budgets else []
            if turn.clock and turn.window_s in lengths:
                meter.turn(turn, lengths)
                if not meter.reserved and meter.saved(key) == Count(key):
                    del self._meters[key]
            elif [turn.window_s] == lengths[:1]:
                del self._meters[key]
            meter.carried = {left - 1: amount for left, amount in meter.carried.items() if left > 1}
        self.claim.cache_clear()

    def carry(self, ruling: Ruling, agent: str, turns: int) -> None:
        """Keep a recorded call's charge through the turns for which the live run kept its reservation."""
        for meter, amount in self.claim(ruling, agent).amounts:
            assert isinstance(meter, Account)
            meter.carried[turns] = meter.carried.get(turns, 0) + amount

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

    def _meter(self, key: _Key) -> Account:
        return self._meters.get(key) or self._meters.setdefault(key, Account())

    def _change_window(self, scope: tuple[str, bool], length: float) -> None:
        """The new window starts with the spend of the shortest known one that covers it, or else of the longest."""
        known = self._lengths.setdefault(scope, [length])
        if length == known[0]:
            return
        real = [each for each in known if each != NO_WINDOW or each in (length, known[0])]
        source = next((each for each in real if each >= length), real[-1])
        lengths = self._lengths[scope] = [length, *(each for each in known if each > length)]
        for (kind, name, agent, _), meter in self._meters.items():
            if kind == "budget" and (name, agent is None) == scope:
                shift = meter.longer.get(source, 0)
                meter.used += shift
                meter.longer = {each: meter.longer.get(each, 0) - shift for each in lengths[1:]}
                meter.forgotten = {each: meter.forgotten[each] for each in lengths if each in meter.forgotten}

    def _make_claim(self, ruling: Ruling, agent: str) -> Claim:
        claim = Claim([], [])
        if ruling.refusal:
            return claim
        spends = dict.fromkeys(self._always, 0)
        for rule, cost in ruling.costs:
            meter = self._meter(("rule", rule.id, None, "max_calls"))
            claim.amounts.append((meter, 1))
            if rule.bound:
                most = rule.bound.max_calls
                claim.limits.append((meter, most - 1, f"rule {rule.id}: bound max_calls={most} exceeded"))
            for name in dict.fromkeys([*self._always, *listed(rule.charges)]):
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
                        if self._budgets[name].over == "quarantine":
                            claim.askable.add(refusal)
                        if window:
                            claim.windows[refusal] = window_seconds(window)
        claim.limits.sort(key=lambda limit: limit[2] in claim.askable)  # no person can pass one of the others
        return claim


def _scopes(budget: Budget, *agents: str) -> Iterator[tuple[Limits, str | None, str | None]]:
    """A budget's limits on everyone, then on each agent, each with its window."""
    yield budget, None, budget.window
    each = budget.per_agent or Limits()
    for agent in agents:
        yield each, agent, each.window or budget.window


def _nonzero(amounts: dict[Any, int]) -> dict[Any, int]:
    return {key: amounts[key] for key in sorted(amounts) if amounts[key]}
