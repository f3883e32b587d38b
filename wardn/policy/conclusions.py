"""From the rules that matched each part of a call to its rulings. Nothing here looks at the call itself."""

import functools
from collections.abc import Iterable

import msgspec

from wardn.policy import money
from wardn.policy.calls import Effect, Evidence
from wardn.policy.rulings import SEVERITY, STRICTNESS, Condition, Costs, Fork, Past, Ruling, guard_ruling
from wardn.policy.schema import Policy, Rule, mark_names

MAX_PASTS = 256  # that the rules which match one call may tell apart


class Deciders(msgspec.Struct):
    """The rules that have a say on one part of a call."""

    rule: Rule | None = None  # the one that decides; None for the default
    lift: Rule | None = None  # allows what that one would hold or deny
    untrusted: Rule | None = None  # the first of an untrusted project's, which counts only where it is stricter
    warnings: list[Rule] = []
    depends_on: Condition | None = None  # if set, the other fields cannot be known until this is


def can_be_lifted(rule: Rule | None) -> bool:
    return rule is None or rule.reviewers is None


def conditions_of(rule: Rule) -> list[tuple[Condition, bool]]:
    """What a rule asks about the agent's past, each with the answer that it needs."""
    marks = [(Condition("mark", mark), wanted) for mark, wanted in rule.match.marks.items()]
    return [*marks, (Condition("seen", rule.id), True)] if rule.match.sets else marks


class Conclusions:
    """Makes a call's rulings from the names of the rules that matched it.

    A rule may also ask about the agent's past: the marks that it bears, and the values that it has seen. That is not
    known until the call's turn comes, so the result is a tree. Each `Fork` asks one such `Condition`, and each leaf is
    a `Ruling`. Most calls have one leaf and no fork.
    """

    def __init__(self, policy: Policy) -> None:
        self._default = policy.default
        self._rules = {rule.id: rule for rule in policy.rules}
        self._conditions = functools.cache(lambda name: conditions_of(self._rules[name]))

    def rulings(self, hold: str, costs: Costs, *evidence: Evidence) -> tuple[Ruling, Fork | None]:
        """Follow the rules in order, and fork at each condition that they come to."""
        distinct: list[tuple[list[Deciders], Ruling]] = []
        forks_left = MAX_PASTS

        def tree_for(past: dict[Condition, bool]) -> Ruling | Fork:
            nonlocal forks_left
            deciders = [self.deciders(found, past.get) for found in evidence]
            if (condition := next((each.depends_on for each in deciders if each.depends_on), None)) and (
                forks_left := forks_left - 1
            ) > 0:
                if_not, if_so = tree_for(past | {condition: False}), tree_for(past | {condition: True})
                return if_not if if_not is if_so else Fork(condition, if_not, if_so)
            if (ruling := next((ruling for same, ruling in distinct if same == deciders), None)) is None:
                distinct.append((deciders, ruling := self._ruling(evidence, deciders, dict(costs), hold)))
            return ruling

        tree = tree_for({})
        if forks_left <= 0:
            worst = max(evidence, key=lambda found: SEVERITY[found.effect])
            why = f"the rules that match it tell more than {MAX_PASTS} cases of marks and sets apart"
            return guard_ruling(worst.effect, worst.source, why), None
        return distinct[0][1], tree if isinstance(tree, Fork) else None

    def deciders(self, found: Evidence, past: Past) -> Deciders:
        """Go through the rules that matched one part, in order, until one decides."""
        deciders, lifts = Deciders(), []
        for name in found.rules:
            rule, conditions = self._rules[name], self._conditions(name)
            if unmet := next((condition for condition, wanted in conditions if past(condition) != wanted), None):
                if past(unmet) is None:
                    return Deciders(depends_on=unmet)
                continue
            if rule.disposition == "warn":
                deciders.warnings.append(rule)
            elif rule.untrusted:
                deciders.untrusted = deciders.untrusted or rule
            elif rule.lifts:
                lifts.append(rule)
            else:
                deciders.rule = rule
                break
        name, disposition = (
            (deciders.rule.id, deciders.rule.disposition) if deciders.rule else ("default", self._default)
        )
        if disposition != "allow" and can_be_lifted(deciders.rule):
            deciders.lift = next((rule for rule in lifts if rule.lifts == name), None)
        return deciders

    def _ruling(
        self, evidence: Iterable[Evidence], deciders: list[Deciders], costs: dict[str, int | None], hold: str
    ) -> Ruling:
        """One ruling for the whole call: the strictest part's verdict, the worst effect, and every part's costs."""
        parts = [self._part_ruling(found, each, costs) for found, each in zip(evidence, deciders, strict=True)]
        ruling = max(parts, key=lambda part: (bool(part.refusal), STRICTNESS[part.disposition], SEVERITY[part.effect]))
        worst = max([ruling, *parts], key=lambda part: SEVERITY[part.effect])
        ruling.effect, ruling.source = worst.effect, worst.source
        ruling.costs = tuple({rule.id: (rule, cost) for part in parts for rule, cost in part.costs}.values())
        ruling.cost = money.amount(sum(cost for _, cost in ruling.costs))
        ruling.warnings = tuple({rule.id: rule for each in deciders for rule in each.warnings}.values())
        ruling.taints = tuple({mark: None for rule, _ in ruling.costs for mark in mark_names(rule.taints)})
        ruling.remembers = tuple({name: None for rule, _ in ruling.costs for name in rule.remembers})
        ruling.reviewers = tuple(rule.reviewers for rule, _ in ruling.costs if rule.reviewers)
        ruling.reveal = all(part.rule and part.rule.reveal for part in parts)
        if hold and ruling.disposition == "allow":
            ruling.disposition, ruling.reason = "quarantine", hold
        for each in deciders:
            _tighten(ruling, each.untrusted)
        return ruling

    def _part_ruling(self, found: Evidence, deciders: Deciders, costs: dict[str, int | None]) -> Ruling:
        """A lift changes only the verdict. The limits, costs and undo of the rule that it lifts still apply."""
        rule, lift = deciders.rule, deciders.lift
        if rule is None:
            ruling = Ruling("default", found.effect, found.source, self._default, "")
        else:
            assert rule.disposition != "warn"
            effect, source = _effect_under_rule(rule.effect, found.effect, found.source)
            ruling = Ruling(rule.id, effect, source, rule.disposition, rule.reason, rule=rule)
        if lift:
            ruling.rule_id, ruling.disposition, ruling.reason = lift.id, "allow", lift.reason
        if ruling.disposition == "deny":
            ruling.refusal = f"rule {rule.id}: deny" if rule else "default: no rule matched"
        elif barred := [name for name in found.unmasked if not (rule and name in rule.unmask)]:
            ruling.refusal = f"rule {ruling.rule_id}: `{barred[0]}` holds a placeholder, which it does not unmask"
        elif rule and (cost := costs.get(rule.id, money.units(rule.cost_per_call))) is not None:
            ruling.costs = ((rule, cost),)
        elif rule:
            ruling.refusal = f"rule {rule.id}: the cost `{rule.cost_from}` is missing, negative or not a number"
        return ruling


def _tighten(ruling: Ruling, rule: Rule | None) -> None:
    """Give the ruling an untrusted rule's verdict, if that is stricter. A hold is still charged as before."""
    if rule and not ruling.refusal and STRICTNESS[rule.disposition] > STRICTNESS[ruling.disposition]:
        assert rule.disposition != "warn"
        ruling.rule_id, ruling.disposition, ruling.reason = rule.id, rule.disposition, rule.reason
        ruling.untrusted = True
        if rule.disposition == "deny":
            ruling.refusal, ruling.costs, ruling.cost = f"rule {rule.id}: deny", (), 0.0
            ruling.taints = ruling.remembers = ()


def _effect_under_rule(declared: Effect | None, found: Effect, source: str) -> tuple[Effect, str]:
    """A server's claim, or the classifier's finding, may tighten a rule's effect but never loosen it."""
    if declared is None:
        return found, source
    no_worse = source == "unclassified" or (found == "unknown" and declared == "write")
    if no_worse or SEVERITY[found] <= SEVERITY[declared]:
        return declared, "declared"
    return found, "declared+tightened"
