"""Answering the `seen` tests of calls as a run would that took one call at a time."""

from typing import Any

import msgspec

from wardn.core.answers import Answer
from wardn.core.sets import Addition, Hasher, SetName, Sets, split
from wardn.core.undo import result_view
from wardn.policy import templates
from wardn.policy.calls import AnyCall
from wardn.policy.constraints import texts_of
from wardn.policy.rulebook import Rulebook
from wardn.policy.rulings import Ruling, Rulings
from wardn.policy.schema import Rule, listed
from wardn.policy.seen_questions import SeenQuestion, seen_questions
from wardn.policy.subjects import Subject


class _Test(msgspec.Struct, eq=False):
    """A `SeenQuestion` with its values hashed. It holds if `found` equals `wanted`."""

    sets: list[SetName]
    missing: list[tuple[bytes, bytes]]  # the values that are not known to be in one of them
    every: bool  # all values must be in one, and not just any
    wanted: bool
    found: bool = False  # sets only grow, so this is final once it is true
    awaited: set[int] = set()  # the earlier calls that may yet add to the sets

    def holds(self) -> bool | None:
        return None if self.awaited and not self.found else self.found == self.wanted

    def keep(self, missing: list[tuple[bytes, bytes]]) -> None:
        self.found = self.found or (not missing if self.every else len(missing) < len(self.missing))
        self.missing = missing


class Inquiry(msgspec.Struct, eq=False):
    """The `seen` tests on which one call's verdict may hang, by rule. The screen makes it, as that takes time."""

    tests: dict[str, list[_Test]]
    given: dict[str, bool] = {}  # the answers that the verdict has needed

    @classmethod
    def of(cls, rules: list[Rule], subject: Subject, hasher: Hasher) -> "Inquiry":
        def test(question: SeenQuestion) -> _Test:
            sets = [(subject.call.agent, subject.call.conversation, name) for name in question.sets]
            values = [hasher.sought(text, question.sets) for text in question.texts]
            return _Test(sets, values, question.every, question.wanted)

        return cls({rule.id: [test(question) for question in seen_questions(rule, subject)] for rule in rules})

    def answer(self, rule: str) -> bool | None:
        answers = {test.holds() for test in self.tests[rule]}
        if None in answers and False not in answers:
            return None
        self.given[rule] = False not in answers
        return self.given[rule]

    __call__ = answer  # so that a waiting call keeps data, and no function


def inquiry_of(book: Rulebook, call: AnyCall, rulings: Rulings, hasher: Hasher) -> Inquiry | None:
    rules = [book.rule_named(name) for name in rulings.conditions("seen")]
    return Inquiry.of(rules, book.subject(call), hasher) if rules else None


class Memory:
    """The sets, and the calls that may yet add to them.

    A call is answered from the sets as they stand when it is numbered, and from what earlier calls then add.
    """

    def __init__(self, sets: Sets) -> None:
        self.sets = sets
        self._adding: dict[SetName, set[int]] = {}  # by seq
        self._expected: dict[int, tuple[list[SetName], list[_Test]]] = {}  # and the tests that await it

    def look_up(self, inquiry: Inquiry, *, waits: bool) -> None:
        """Answer from the sets as they are. A call that `waits` also gets what earlier calls have yet to add."""
        for test in (test for tests in inquiry.tests.values() for test in tests):
            test.keep([value for value in test.missing if not any(self.sets.has(name, value) for name in test.sets)])
            if waits and not test.found:
                test.awaited = {earlier for name in test.sets for earlier in self._adding.get(name, ())}
                for earlier in test.awaited:
                    self._expected[earlier][1].append(test)

    def expect(self, seq: int, call: AnyCall, rulings: list[Ruling]) -> bool:
        """Note the sets that a call adds to under any of these rulings. Returns whether there are any."""
        names = list({(call.agent, call.conversation, name) for ruling in rulings for name in ruling.remembers})
        for name in names:
            self._adding.setdefault(name, set()).add(seq)
        if names:
            self._expected[seq] = names, []
        return bool(names)

    def add(self, seq: int, additions: list[Addition]) -> None:
        _, tests = self._expected.get(seq, ((), ()))
        for addition in additions:
            self.sets.add(addition)
            added = set(split(addition.hashes))
            for test in tests:
                if addition.name in test.sets:
                    test.keep([value for value in test.missing if value[0] not in added])

    def ended(self, seq: int) -> bool:
        """An expected call adds no more. Returns whether a later call was waiting for that."""
        names, tests = self._expected.pop(seq)
        for name in names:
            self._adding[name].discard(seq)
            if not self._adding[name]:
                del self._adding[name]
        for test in tests:
            test.awaited.discard(seq)
        return bool(tests)


def remembered(ruling: Ruling, call: AnyCall, answer: Answer, hasher: Hasher) -> list[Addition]:
    """What a call that has succeeded adds. Raises ValueError if its result is nested too deeply."""
    given = [pair for rule, _ in ruling.costs for pair in rule.remembers.items()]
    wanted = [(name, template) for name, each in given for template in listed(each)]
    context: dict[str, Any] = {"args": call.args}
    if "result" in templates.roots([template for _, template in wanted]):
        context["result"] = result_view(answer)
    texts: dict[str, list[str]] = {}
    for name, template in wanted:
        try:
            texts.setdefault(name, []).extend(texts_of(templates.fill(template, context)))
        except templates.UnresolvedError:
            continue
    return [
        Addition((call.agent, call.conversation, name), hasher.values(each)) for name, each in texts.items() if each
    ]
