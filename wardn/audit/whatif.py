"""Trying another policy on a recorded run: which calls would get another verdict?"""

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import msgspec

from wardn.audit.calls import Ledger, SeqSet
from wardn.audit.undecidable import PartialMatcher, verdicts
from wardn.core import wording
from wardn.core.budgets import Budgets
from wardn.core.decider import Decider
from wardn.core.recorded import RecordedCall
from wardn.core.records import Attempt, Reload, Taint, Tools, Turn
from wardn.guards.placeholders import holds_placeholder
from wardn.policy.calls import NO_HINTS, NOWHERE, Hints, Place
from wardn.policy.rulebook import Rulebook
from wardn.policy.rulings import Past, Rulings, verdict_of
from wardn.policy.schema import SAID, Policy

if TYPE_CHECKING:
    from wardn.core.screening import Screening


class Verdict(msgspec.Struct):
    verdict: str  # allow, hold or refuse
    rule: str
    refusal: str

    @classmethod
    def of(cls, disposition: str, rule: str, refusal: str) -> "Verdict":
        return cls(verdict_of(disposition, refusal), rule, refusal)


class Finding(msgspec.Struct):
    seq: int
    server: str
    tool: str
    agent: str
    args: dict[str, Any]
    was: Verdict
    now: Verdict | None  # None if it is undecidable
    doubt: str  # and why


class WhatIf:
    """Iterate once. The new policy stands for the whole run, in place of the first policy and of every reload."""

    def __init__(self, ledger: Ledger, policy: Policy, place: Place = NOWHERE) -> None:
        """`place` stands in where a record has none."""
        self.attempts = self.changed = self.undecidable = self.new_holds = self.other_rule = 0
        self._ledger = ledger
        self._place = place
        self._decider = Decider(policy, ledger.header.checkpoint)
        self._decider.book = Rulebook(policy, places_known=place != NOWHERE)
        self._hints: dict[str, dict[str, dict[str, Any]]] = {}
        self._stopped = SeqSet()
        self._untimed: set[float] = set()  # windows whose turns the run did not record
        self._other_sets: set[str] = set()  # those that would hold other values than in the run
        self._by_conversation = policy.taint_scope == "conversation"
        self._follow(None if ledger.legacy else ledger.policy(ledger.header))

    def __iter__(self) -> Iterator[Finding]:
        for item in self._ledger.items(contents=False):
            if isinstance(item, RecordedCall):
                if finding := self._try(item):
                    yield finding
            elif isinstance(item, Reload):
                self._follow(self._ledger.policy(item))
            elif isinstance(item, Tools):
                self._hints[item.server] = item.tools
            elif isinstance(item, Turn) or (isinstance(item, Taint) and item.source not in self._stopped):
                self._decider.apply(item)

    def _follow(self, recorded: Policy | None) -> None:
        self._matcher = PartialMatcher(self._decider.book, recorded)
        policy = self._decider.book.policy
        self._recorded_book = Rulebook(recorded) if recorded else None
        asks = any(rule.match.secret is not None for rule in policy.rules)
        self._other_secrets = asks and recorded is not None and recorded.secrets != policy.secrets
        self._filled_by = {rule.id: rule.remembers for rule in recorded.rules} if recorded else {}
        self._other_sets |= {name for name, *_ in _sources(policy) ^ _sources(recorded)}
        self._lacks_conversations = self._by_conversation and not (recorded and recorded.taint_scope == "conversation")
        self._untimed |= self._decider.budgets.windows() - (Budgets(recorded).windows() if recorded else set())

    def _try(self, call: RecordedCall) -> Finding | None:
        attempt, decider = self._completed(call.attempt), self._decider

        def answer(rule: str) -> bool | None:
            stale = self._other_sets.intersection(decider.book.rule_named(rule).match.sets)
            return None if stale else self._matcher.seen(attempt, rule)

        past = decider.past(attempt, answer)
        rulings, doubt = self._matcher.rule(attempt, past)
        doubt = doubt or self._doubt_of_past(rulings, past) or self._doubt_of_masking(attempt, past)
        decision = decider.decide(attempt.seq, attempt, rulings, lambda rule: bool(answer(rule)))
        assert decision  # every earlier hold is settled
        ruling, refusal = decision
        was = Verdict.of(attempt.disposition, attempt.matched_rule, attempt.refusal)
        now = Verdict.of(ruling.disposition, ruling.rule_id, refusal)
        runs = now.verdict == "allow" or (now.verdict == "hold" and (was.verdict != "hold" or call.committed))
        if now.verdict == "hold":
            decider.settle(attempt.seq, runs)
        self.attempts += 1
        if runs != call.committed or now.rule != was.rule:
            self._other_sets.update(ruling.remembers, self._filled_by.get(was.rule, ()))
        if not runs:
            self._stopped.add(attempt.seq)
        else:
            decider.carry(call, ruling)
        if refusal and decider.budgets.claim(ruling, attempt.agent).windows.get(refusal) in self._untimed:
            doubt = doubt or f"the ledger holds no times, so it does not show when this window turned ({refusal})"
        if not doubt and now.verdict == was.verdict:
            self.other_rule += now.rule != was.rule
            return None
        self.undecidable += bool(doubt)
        self.changed += not doubt
        self.new_holds += not doubt and now.verdict == "hold"
        args = self._screening.mask(attempt.args, attempt.seq) if self._ledger.legacy else attempt.args
        return Finding(
            attempt.seq, attempt.server, attempt.tool, attempt.agent, args, was, None if doubt else now, doubt
        )

    def _doubt_of_past(self, rulings: Rulings, past: Past) -> str:
        if len(verdicts(rulings, past)) > 1:
            return "it depends on what the agent had seen, and the ledger keeps only the answers that the run needed"
        unmarked = verdicts(rulings, lambda condition: condition.kind == "seen" and past(condition))
        if self._lacks_conversations and unmarked != verdicts(rulings, past):
            return "it depends on the call's conversation, which the run did not record"
        return ""

    def _doubt_of_masking(self, attempt: Attempt, past: Past) -> str:
        book, old = self._decider.book, self._recorded_book
        if attempt.veto.startswith(wording.HAS_PLACEHOLDER) and not attempt.hosted:
            added = set(book.unmaskable(attempt)).difference(old.unmaskable(attempt) if old else ())
            if any(holds_placeholder(attempt.args.get(name)) for name in added):
                return "the new `unmask` would judge a value that is masked in the ledger"
        if self._other_secrets and (attempt.masked or self._screening.mask(attempt.args) != attempt.args):
            either = (verdicts(book.rule(msgspec.structs.replace(attempt, masked=m)), past) for m in (True, False))
            if len(set().union(*either)) > 1:
                return "the new `secrets` may change whether its arguments carry a secret"
        return ""

    @functools.cached_property
    def _screening(self) -> "Screening":
        """`/1` holds secrets in clear, and the new policy may mask more."""
        from wardn.core.screening import Screening

        return Screening(self._decider.book.policy, ())

    def _completed(self, attempt: Attempt) -> Attempt:
        if attempt.place == NOWHERE:
            attempt.place = self._place
        if not self._by_conversation:
            attempt.conversation = ""
        if self._ledger.legacy:
            found = self._hints.get(attempt.server, {}).get(attempt.tool, {})
            claims = [found.get("readOnlyHint"), found.get("destructiveHint")]
            attempt.hints = Hints(*(None if claim is None else bool(claim) for claim in claims)) if found else NO_HINTS
        return attempt


def _sources(policy: Policy | None) -> set[tuple[str, ...]]:
    """Each set, with what fills it."""
    if policy is None:
        return set()
    filled = {(name, rule.id, str(given)) for rule in policy.rules for name, given in rule.remembers.items()}
    return {(*source, policy.taint_scope) for source in {*filled, (SAID,)}}
