"""Matching a new policy against a record that lacks something: masked text, or the place of a relative path.

A rule that the run itself tried has its answer on record. Any other rule that needs what is missing may or may not
match, and the call is undecidable if that would change its verdict.
"""

import functools

import msgspec

from wardn.audit.calls import is_masked
from wardn.base.jsontext import dumps
from wardn.core.records import Attempt
from wardn.guards.placeholders import holds_placeholder
from wardn.policy import risks
from wardn.policy.calls import NOWHERE, Evidence
from wardn.policy.constraints import values_at
from wardn.policy.rulebook import Rulebook
from wardn.policy.rulings import Past, Rulings
from wardn.policy.schema import Constraint, Match, Policy, Rule
from wardn.policy.subjects import Part, Subject

MASKED = "tests text that is masked in the ledger"
UNSEEN = "asks what the call loses, and the run did not look"
UNPLACED = "needs the folder that a path starts from, which the ledger left out; give it with --base"


class PartialMatcher:
    """Matches recorded calls against `book`, using what the `recorded` policy found wherever the record is silent."""

    def __init__(self, book: Rulebook, recorded: Policy | None) -> None:
        self._book = book
        self._recorded = Rulebook(recorded) if recorded else None
        old = recorded.rules if recorded else []
        self._old = {rule.id: (position, rule) for position, rule in enumerate(old)}
        by_test = {_test_of(rule): rule.id for rule in reversed(old)}
        self._old_tests = {rule.id: _test_of(rule) for rule in old}
        self._same_tests = {rule.id: by_test.get(_test_of(rule)) for rule in book.policy.rules}
        self._rules = {rule.id: rule for rule in book.policy.rules}
        self._asks_for_losses = any(rule.match.loses for rule in book.policy.rules)
        self._visible = functools.lru_cache(1024)(self._make_visible)

    def rule(self, attempt: Attempt, past: Past) -> tuple[Rulings, str]:
        """The likeliest rulings; and why the verdict cannot be known, if it cannot."""
        rulings = self._book.rule(attempt)
        unplaced = attempt.place == NOWHERE and rulings.subject is not None and rulings.subject.used_place
        if rulings.veto or not (is_masked(attempt) or unplaced or self._lacks_losses(attempt)):
            return rulings, ""
        subject = self._book.subject(attempt)
        parts = subject.parts()
        kept = attempt.evidence or []
        if self._recorded and _reader(self._recorded, attempt) != _reader(self._book, attempt):
            kept = []
        if is_masked(attempt) and _hides_code(subject):
            if not kept:
                return rulings, f"the new `{'sql' if subject.sql else 'shell'}_tools` {MASKED}"
            # Masked text may parse in another way, so the parts are those that the run found.
            parts = [
                msgspec.structs.replace(parts[min(n, len(parts) - 1)], effect=found.effect, source=found.source)
                for n, found in enumerate(kept)
            ]
        on_record: list[Evidence | None] = [*kept] if len(kept) == len(parts) else [None] * len(parts)
        answers = [
            {rule.id: self._answer(rule, subject, part, found) for rule in self._book.policy.rules}
            for part, found in zip(parts, on_record, strict=True)
        ]

        def supposing(also: str | None) -> Rulings:
            """The rulings if, of the rules that may or may not match, only this one does."""
            matched = [
                tuple(name for name, says in each.items() if says is True or (says and name == also))
                for each in answers
            ]
            evidence = [
                Evidence(part.effect, part.source, names, attempt.unmasked)
                for part, names in zip(parts, matched, strict=True)
            ]
            return self._book.conclude(attempt, evidence)

        rulings = supposing(None)
        doubts = {name: says for each in answers for name, says in each.items() if isinstance(says, str)}
        for name, why in doubts.items():
            if verdicts(supposing(name), past) != verdicts(rulings, past):
                return rulings, f"rule {name} {why}"
        return rulings, ""

    def seen(self, attempt: Attempt, rule: str) -> bool | None:
        """The recorded answer to a rule's `seen` tests, if the run asked the same."""
        test = _test_of(self._rules[rule])
        return next((held for name, held in (attempt.seen or {}).items() if self._old_tests.get(name) == test), None)

    def _lacks_losses(self, attempt: Attempt) -> bool:
        if not self._asks_for_losses:
            return False
        subject = self._book.subject(attempt)
        return any(risks.is_unseen(subject, part) for part in subject.parts())

    def _answer(self, rule: Rule, subject: Subject, part: Part, found: Evidence | None) -> bool | str:
        """Whether the rule matches this part of the call; or why that cannot be known."""
        attempt = subject.call
        assert isinstance(attempt, Attempt)
        same_test = self._same_tests[rule.id]
        tried = same_test is not None and self._was_tried(same_test, attempt, found)
        hidden = _hidden_tests(rule, subject) if is_masked(attempt) else ()
        unseen = bool(rule.match.loses) and risks.is_unseen(subject, part)
        if unseen and "loses" not in hidden:
            hidden += ("loses",)
        if tried and found and (hidden or subject.matching <= attempt.matching):
            return same_test in found.rules
        book = self._visible(rule.id, hidden) if hidden else self._book
        subject.used_place = False
        matches = book.matches(rule, subject, part)
        # More readings of a path can only add to what a deny or quarantine rule matches.
        settled = tried or (matches and rule.disposition != "allow")
        if subject.used_place and attempt.place == NOWHERE and not settled:
            return UNPLACED
        if not (matches and hidden):
            return matches
        return MASKED if is_masked(attempt) else UNSEEN

    def _was_tried(self, name: str, attempt: Attempt, found: Evidence | None) -> bool:
        """A run stops at the rule that decides; or, if it keeps evidence, at one that would match whatever the call."""
        last = found.rules[-1] if found and found.rules else attempt.matched_rule
        if last not in self._old:
            return found is not None or last == "default"
        position, rule = self._old[last]
        match = rule.match
        went_on = not rule.decides or match.tainted is not None or match.reads_call
        return self._old[name][0] <= position or bool(found and (went_on or not found.rules))

    def _make_visible(self, name: str, hidden: tuple[str, ...]) -> Rulebook:
        """A book of one rule, less its tests on masked text."""
        rule = self._rules[name]
        args = {key: test for key, test in rule.match.args.items() if f"args.{key}" not in hidden}
        match = msgspec.structs.replace(rule.match, args=args, **{key: None for key in hidden if "." not in key})
        return Rulebook(msgspec.structs.replace(self._book.policy, rules=[msgspec.structs.replace(rule, match=match)]))


def _reader(book: Rulebook, attempt: Attempt) -> object:
    """How a policy takes this tool's calls apart."""
    return book.shell_argument(attempt.tool), book.sql_tool(attempt.server, attempt.tool)


def _test_of(rule: Rule) -> tuple[bytes, bool, bool]:
    """Equal for two rules that match the same calls, taint aside."""
    return (
        dumps(msgspec.structs.replace(rule.match, tainted=None), sort=True),
        rule.disposition == "allow",
        bool(rule.lifts),
    )


def _hides_code(subject: Subject) -> bool:
    disk = subject.call.disk
    return subject.code is not None and (holds_placeholder(subject.code) or bool(disk and disk.masked))


def _hidden_tests(rule: Rule, subject: Subject) -> tuple[str, ...]:
    match: Match = rule.match
    args = subject.call.args
    hidden = [
        f"args.{name}"
        for name, test in match.args.items()
        if test != Constraint(exists=test.exists) and holds_placeholder(values_at(args, name.split(".")))
    ]
    if _hides_code(subject):
        hidden += [key for key in ("command", "table", "column") if getattr(match, key)]
    if match.host and (_hides_code(subject) or holds_placeholder(args)):
        hidden.append("host")
    texts = subject.named_paths if rule.disposition == "allow" else args
    if _hides_code(subject) or holds_placeholder(texts):
        hidden += [key for key in ("path", "opens") if getattr(match, key)]
    return tuple(hidden)


def verdicts(rulings: Rulings, past: Past) -> set[str]:
    return {"deny" if ruling.refusal else ruling.disposition for ruling in rulings.possible(past)}
