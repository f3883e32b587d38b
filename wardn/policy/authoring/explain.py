"""How one call is decided, rule by rule. The verdict is the core's own; this only says which test stopped each rule."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import msgspec

from wardn.base.jsontext import dumps
from wardn.core.decider import Decider, Decision
from wardn.core.records import Taint
from wardn.core.reviewers import lacking
from wardn.core.seen import Inquiry, Memory
from wardn.core.sets import Addition, Hasher, Sets
from wardn.policy import risks
from wardn.policy.calls import AnyCall, Call
from wardn.policy.constraints import texts_of
from wardn.policy.matching import compile_tests, no_other_arguments
from wardn.policy.patterns import any_glob, names_tool
from wardn.policy.rulebook import Rulebook, limits_arguments
from wardn.policy.schema import SAID, UNTRUSTED_MARK, Match, Policy, Rule, listed
from wardn.policy.subjects import Part, Subject

MAX_SHOWN = 3  # of a list of patterns


class Tried(msgspec.Struct):
    rule: str
    disposition: str
    outcome: Literal["decides", "warns", "lifts", "tightens", "no match", "not reached"]
    why: str = ""


class Walk(msgspec.Struct):
    """One part of a call against each rule: the whole call, or one simple command or SQL statement in it."""

    command: str | None
    effect: str
    effect_source: str
    rules: list[Tried]
    statement: str | None = None
    uses: list[str] = []  # the columns of a statement; or why they are not known
    loses: str = "nothing"
    lost: str = ""  # what that is, or why it is not known

    @property
    def decider(self) -> str:
        return next((tried.rule for tried in self.rules if tried.outcome == "decides"), "default")


class Explanation(msgspec.Struct):
    server: str
    tool: str
    args: dict[str, Any]
    parts: list[Walk]
    disposition: str
    matched_rule: str
    reason: str
    effect: str
    effect_source: str
    cost: float
    refusal: str  # were it the run's first call
    undo: bool
    over: str  # the limit that it would pass, if that is why it is held
    taints: tuple[str, ...]
    remembers: tuple[str, ...]
    needs: list[str]  # the reviewers who must agree, if it is held
    unmasks: list[str]


def screened(call: Call, policy: Policy) -> Call:
    """The call, marked as a run would mark it if its arguments carry a secret."""
    if any(rule.match.secret is not None for rule in policy.rules):
        from wardn.core.screening import Screening

        call.masked = Screening(policy, ()).arguments(call, dumps(call.args)).shown is not call.args
    return call


class Supposed(NamedTuple):
    """The past to suppose of a call's agent."""

    marks: Sequence[str] = ()
    seen: Mapping[str, Sequence[Any]] = {}  # by set; for `said`, whole messages

    def answer(self, rule: Rule, subject: Subject) -> bool:
        """Whether the rule's `seen` tests hold."""
        call, hasher, sets = subject.call, Hasher(b""), Sets()
        for name, values in self.seen.items():
            for text in texts_of(list(values)):
                hashes = hasher.words(text) if name == SAID else hasher.value(text)
                sets.add(Addition((call.agent, call.conversation, name), hashes))
        inquiry = Inquiry.of([rule], subject, hasher)
        Memory(sets).look_up(inquiry, waits=False)
        return bool(inquiry.answer(rule.id))


def first_decision(book: Rulebook, call: AnyCall, past: Supposed) -> Decision:
    """The decision on a call, with all budgets unspent."""
    decider = Decider(book.policy, book=book)
    for mark in past.marks:
        decider.apply(Taint(agent=call.agent, mark=mark))
    decision = decider.decide(
        1, call, book.rule(call), lambda name: past.answer(book.rule_named(name), book.subject(call))
    )
    assert decision, "only an open hold makes a call wait"
    return decision


def explain(policy: Policy, call: AnyCall, past: Supposed) -> Explanation:
    book = Rulebook(policy)
    ruling, refusal = first_decision(book, call, past)
    subject = book.subject(call)
    parts = [walk(policy.rules, subject, part, past) for part in subject.parts()]
    saved = ruling.effect == "destructive" and all(part.loses != "unsaved" for part in parts)
    undo = saved or bool(ruling.rule and ruling.rule.inverse and not call.hosted)
    return Explanation(
        server=call.server,
        tool=call.tool,
        args=call.args,
        parts=parts,
        disposition=ruling.disposition,
        matched_rule=ruling.rule_id,
        reason=ruling.reason,
        effect=ruling.effect,
        effect_source=ruling.source,
        cost=ruling.cost,
        refusal=refusal,
        undo=undo,
        over=ruling.over,
        taints=ruling.taints,
        remembers=ruling.remembers,
        needs=lacking(ruling.reviewers, (), call.agent),
        unmasks=ruling.rule.unmask if ruling.rule and not call.hosted else [],
    )


def walk(rules: list[Rule], subject: Subject, part: Part, past: Supposed) -> Walk:
    tried: list[Tried] = []
    decided = False
    for rule in rules:
        if why := mismatch(rule, subject, part, past):
            tried.append(Tried(rule.id, rule.disposition, "no match", why))
        elif decided:
            tried.append(Tried(rule.id, rule.disposition, "not reached", "it would match"))
        else:
            decided = rule.decides
            tried.append(Tried(rule.id, rule.disposition, _outcome(rule), rule.reason))
    found = Walk(part.command.text if part.command else None, part.effect, part.source, tried)
    loss = risks.loss_of(subject, part)
    found.loses, found.lost = loss.level, loss.what
    if statement := part.statement:
        found.statement = statement.text
        found.uses = sorted(".".join(filter(None, (*table, column))) for table, column in statement.columns)
        if statement.opaque:
            found.uses.append(f"perhaps any table, as it {statement.reason}")
    return found


def _outcome(rule: Rule) -> Literal["decides", "warns", "lifts", "tightens"]:
    if rule.decides:
        return "decides"
    if rule.disposition == "warn":
        return "warns"
    return "tightens" if rule.untrusted else "lifts"


def mismatch(rule: Rule, subject: Subject, part: Part, past: Supposed) -> str:
    """The first of the rule's tests that fails, or ""."""
    return _context_mismatch(rule.match, subject.call, part, past) or _content_mismatch(rule, subject, part, past)


def _context_mismatch(match: Match, call: AnyCall, part: Part, past: Supposed) -> str:
    """The first failing test on the call's server, tool, agent, effect or marks."""
    if match.server not in (None, call.server):
        return f"the server is not {_json(match.server)}"
    if match.tool is not None and not names_tool(listed(match.tool), call.server, call.tool):
        return f"the tool is not {_some(match.tool)}"
    if match.agent is not None and not any_glob(listed(match.agent), call.agent):
        return f"the agent is not {_some(match.agent)}"
    if match.group is not None and not any(any_glob(listed(match.group), group) for group in call.groups):
        return f"the agent has no group that is {_some(match.group)}"
    if match.effect and part.effect not in listed(match.effect):
        return f"the effect is {part.effect}, not {' or '.join(listed(match.effect))}"
    for mark, wanted in match.marks.items():
        if (mark in past.marks) != wanted:
            state = "not tainted" if wanted else "tainted"
            return f"the agent is {state}" if mark == UNTRUSTED_MARK else f"the agent lacks the mark {mark}"

    return ""


def _content_mismatch(rule: Rule, subject: Subject, part: Part, past: Supposed) -> str:
    """The first failing test on what the call carries: its arguments, command, paths and risks."""
    match, call, sure = rule.match, subject.call, rule.disposition == "allow"

    def fails(alone: Match) -> bool:
        return not all(test(subject, part) for test in compile_tests(alone, sure))

    for name, constraint in match.args.items():
        if fails(Match(args={name: constraint})):
            missing = name.partition(".")[0] not in call.args
            return f"the argument {name} {'is missing' if missing else f'fails {_json(constraint)}'}"
    if limits_arguments(rule) and not no_other_arguments(match)(subject, part):
        return "the call has an argument that the rule does not name"
    if fails(Match(command=match.command)):
        return f"the command is not {_some(match.command)}" if part.command else "the call is not a shell command"
    if fails(Match(opens=match.opens)):
        return f"it opens no file that is {'surely ' if sure else ''}{_some(match.opens)}"
    if fails(Match(secret=match.secret)):
        return "it has no secret" if match.secret else "it has a secret"
    if fails(Match(sends=match.sends)):
        return f"`sends` is {risks.sends(subject, part)}, not {' or '.join(listed(match.sends))}"
    if fails(Match(loses=match.loses)):
        return f"`loses` is {risks.loss_of(subject, part).level}, not {' or '.join(listed(match.loses))}"
    for key in ("path", "host", "table", "column"):
        if fails(Match(**{key: getattr(match, key)})):
            some = f"it names no {key}, or one that is not surely" if sure else f"no {key} in it is"
            return f"{some} {_some(getattr(match, key))}"
    if match.sets and not past.answer(rule, subject):
        tests = {name: test for name, test in match.args.items() if test.sets}
        return f"with what the agent has seen, the arguments fail {_json(tests)}"
    return ""


def _some(globs: Any) -> str:
    patterns = listed(globs)
    more = len(patterns) - MAX_SHOWN
    return " or ".join([*map(_json, patterns[:MAX_SHOWN]), *([f"{more} more"] if more > 0 else [])])


def _json(value: Any) -> str:
    return dumps(value).decode()
