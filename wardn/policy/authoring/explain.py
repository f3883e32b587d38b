"""How one call is decided, rule by rule. The verdict is the core's own; this only says which test stopped each rule."""

from typing import Any, Literal

import msgspec

from wardn.base.jsontext import dumps
from wardn.core.decider import Decider, Decision
from wardn.core.records import Taint
from wardn.policy.calls import AnyCall
from wardn.policy.matching import compile_tests, no_other_arguments
from wardn.policy.patterns import any_glob, names_tool
from wardn.policy.rulebook import Rulebook, limits_arguments
from wardn.policy.schema import Match, Policy, Rule, listed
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


def first_decision(policy: Policy, call: AnyCall, tainted: bool) -> Decision:
    """The decision on a call, were it a run's first."""
    decider = Decider(policy)
    if tainted:
        decider.apply(Taint(agent=call.agent))
    decision = decider.decide(1, call.agent, decider.book.rule(call))
    assert decision, "only an open hold makes a call wait"
    return decision


def explain(policy: Policy, call: AnyCall, tainted: bool) -> Explanation:
    ruling, refusal = first_decision(policy, call, tainted)
    subject = Rulebook(policy).subject(call)
    parts = [walk(policy.rules, subject, part, tainted) for part in subject.parts()]
    return Explanation(
        call.server, call.tool, call.args, parts, ruling.disposition, ruling.rule_id, ruling.reason, ruling.effect,
        ruling.source, ruling.cost, refusal, bool(ruling.rule and ruling.rule.inverse and not call.hosted),
    )  # fmt: skip


def walk(rules: list[Rule], subject: Subject, part: Part, tainted: bool) -> Walk:
    tried: list[Tried] = []
    decided = False
    for rule in rules:
        if why := mismatch(rule, subject, part, tainted):
            tried.append(Tried(rule.id, rule.disposition, "no match", why))
        elif decided:
            tried.append(Tried(rule.id, rule.disposition, "not reached", "it would match"))
        else:
            decided = rule.decides
            tried.append(Tried(rule.id, rule.disposition, _outcome(rule), rule.reason))
    found = Walk(part.command.text if part.command else None, part.effect, part.source, tried)
    if statement := part.statement:
        found.statement = statement.text
        found.uses = sorted(".".join(filter(None, (*table, column))) for table, column in statement.columns)
        found.uses += [f"perhaps any table, as it {statement.reason}"] * statement.opaque
    return found


def _outcome(rule: Rule) -> Literal["decides", "warns", "lifts", "tightens"]:
    if rule.decides:
        return "decides"
    return "warns" if rule.disposition == "warn" else "tightens" if rule.untrusted else "lifts"


def mismatch(rule: Rule, subject: Subject, part: Part, tainted: bool) -> str:
    """The first of the rule's tests that fails, or ""."""
    match, call = rule.match, subject.call
    if match.server not in (None, call.server):
        return f"the server is not {_json(match.server)}"
    if match.tool is not None and not names_tool(listed(match.tool), call.server, call.tool):
        return f"the tool is not {_some(match.tool)}"
    if match.agent is not None and not any_glob(listed(match.agent), call.agent):
        return f"the agent is not {_some(match.agent)}"
    if match.effect and part.effect not in listed(match.effect):
        return f"the effect is {part.effect}, not {' or '.join(listed(match.effect))}"
    if match.tainted not in (None, tainted):
        return f"the agent is {'tainted' if tainted else 'not tainted'}"

    sure = rule.disposition == "allow"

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
    for key in ("path", "host", "table", "column"):
        if fails(Match(**{key: getattr(match, key)})):
            some = f"it names no {key}, or one that is not surely" if sure else f"no {key} in it is"
            return f"{some} {_some(getattr(match, key))}"
    return ""


def _some(globs: Any) -> str:
    patterns = listed(globs)
    more = len(patterns) - MAX_SHOWN
    return " or ".join([*map(_json, patterns[:MAX_SHOWN]), *[f"{more} more"] * (more > 0)])


def _json(value: Any) -> str:
    return dumps(value).decode()
