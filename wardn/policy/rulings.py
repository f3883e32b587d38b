"""A policy's verdict on one call, for each past that its agent may have: the marks it bears, the values it has seen."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

import msgspec

from wardn.policy.calls import Disposition, Effect, Evidence
from wardn.policy.schema import Reviewers, Rule
from wardn.policy.subjects import Subject

GUARD = "(guard)"  # stands as the rule of a call that a guard refused
SEVERITY = {"read": 0, "write": 1, "unknown": 2, "destructive": 3}
STRICTNESS = {"allow": 0, "quarantine": 1, "deny": 2}

Costs = tuple[tuple[str, int | None], ...]  # what a call costs under each rule that reads a cost from it


class Ruling(msgspec.Struct, eq=False):
    """The policy's verdict on a call. It is shared between calls, so it must not be changed."""

    rule_id: str
    effect: Effect
    source: str
    disposition: Disposition
    reason: str
    refusal: str = ""
    rule: Rule | None = None  # None for the default and for guards
    costs: tuple[tuple[Rule, int], ...] = ()  # each rule that decided a part of the call, and what it charges
    cost: float = 0.0
    warnings: tuple[Rule, ...] = ()
    taints: tuple[str, ...] = ()  # the marks that the call brings
    remembers: tuple[str, ...] = ()  # the sets that it adds to
    reviewers: tuple[Reviewers, ...] = ()  # who must agree, if it is held
    reveal: bool = False
    untrusted: bool = False  # the verdict is that of an untrusted project's rule
    over: str = ""  # the limit that the call would pass, if that is why it is held


class Condition(NamedTuple):
    """Something about the past: the agent bears the mark `name`, or the `seen` tests of the rule `name` hold."""

    kind: Literal["mark", "seen"]
    name: str


Past = Callable[[Condition], bool | None]  # None: it depends on a call that has not ended


class Fork(msgspec.Struct, eq=False):
    condition: Condition
    if_not: "Ruling | Fork"
    if_so: "Ruling | Fork"


class Rulings(msgspec.Struct, gc=False):
    """`clean` is the ruling where no condition holds. Without a `fork`, the past makes no difference."""

    clean: Ruling
    fork: Fork | None = None
    evidence: list[Evidence] | None = None
    subject: Subject | None = None  # None where nothing in the arguments was looked at
    veto: str = ""  # why the call could not be read whole, which refuses it
    matching: int = 1  # the revision of matching that these rulings needed
    found: Sequence[Evidence] = ()  # with `costs`, all that they were concluded from
    costs: Costs = ()

    def given(self, past: Past) -> Ruling | None:
        """The ruling after this past, which is asked only what matters. None if that is not known yet."""
        node = self.fork or self.clean
        while isinstance(node, Fork):
            if (holds := past(node.condition)) is None:
                return None
            node = node.if_so if holds else node.if_not
        return node

    def possible(self, past: Past = lambda _: None) -> list[Ruling]:
        """Every ruling that this past leaves open."""
        if self.fork is None:
            return [self.clean]
        return [node for node in self._nodes(past) if isinstance(node, Ruling)]

    def cases(self) -> Iterator[tuple[dict[Condition, bool], Ruling]]:
        """Each past that these rulings tell apart, with its ruling."""
        stack: list[tuple[dict[Condition, bool], Ruling | Fork]] = [({}, self.fork or self.clean)]
        while stack:
            past, node = stack.pop()
            if isinstance(node, Fork):
                stack += [(past | {node.condition: True}, node.if_so), (past | {node.condition: False}, node.if_not)]
            else:
                yield past, node

    def paired(self, other: "Rulings") -> list[tuple[Ruling, Ruling]]:
        """The ruling of each, after every past."""
        return [(ruling, theirs) for past, ruling in self.cases() for theirs in other.possible(past.get)]

    def conditions(self, kind: str) -> list[str]:
        """The names of the conditions of this kind that can make a difference."""
        forks = (node for node in self._nodes(lambda _: None) if isinstance(node, Fork))
        return list(dict.fromkeys(fork.condition.name for fork in forks if fork.condition.kind == kind))

    @property
    def effects(self) -> set[Effect]:
        return {ruling.effect for ruling in self.possible()}

    def vetoed(self, why: str) -> Ruling:
        """The ruling when a guard refuses the call. The past plays no part, and the policy's own denial comes first."""
        if self.fork is None and self.clean.disposition == "deny":
            return self.clean
        return guard_ruling(max(self.effects, key=SEVERITY.__getitem__), self.clean.source, why)

    def refuse(self, why: str) -> None:
        self.clean, self.fork = self.vetoed(why), None

    def _nodes(self, past: Past) -> list[Ruling | Fork]:
        nodes = [self.fork or self.clean]
        for node in nodes:
            if isinstance(node, Fork):
                holds = past(node.condition)
                nodes += [node.if_not, node.if_so] if holds is None else [node.if_so if holds else node.if_not]
        return list(dict.fromkeys(nodes))


def verdict_of(disposition: str, refusal: str) -> Literal["allow", "hold", "refuse"]:
    """What happens to a call. A limit may refuse one that its rule allows."""
    if refusal:
        return "refuse"
    return "allow" if disposition == "allow" else "hold"


def guard_ruling(effect: Effect, source: str, why: str) -> Ruling:
    return Ruling(GUARD, effect, source, "deny", "", f"guard: {why}")
