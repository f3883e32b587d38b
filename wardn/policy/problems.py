"""Mistakes in a policy that its types cannot catch. Each is given as its place and what is wrong there."""

import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import UNSET

from wardn.policy import templates
from wardn.policy.patterns import compile_regex
from wardn.policy.schema import SAID, UNTRUSTED_MARK, Constraint, Match, Policy, Rule, listed, mark_names
from wardn.policy.suggestions import did_you_mean

Problems = Iterator[tuple[str, str]]

# The keys of a rule that act only on a call which it lets through.
_RUNNING_ONLY = (
    *("bound", "capture", "inverse", "cost_per_call", "cost_from", "charges"),
    *("taints", "remembers", "reveal", "unmask", "reviewers"),
)


def policy_problems(policy: Policy) -> Problems:
    taken = {"default"}
    for index, rule in enumerate(policy.rules):
        place = f"rules[{index}] ({rule.id})"
        if rule.id in taken:
            yield f"{place}.id", "is reserved" if rule.id == "default" else "is a duplicate of an earlier rule's"
        taken.add(rule.id)
        yield from ((f"{place}.{key}", problem) for key, problem in _rule_problems(rule, policy))
    yield from _unknown_names(policy)
    patterns = policy.secrets.patterns
    for name, pattern in patterns.items() if isinstance(patterns, dict) else enumerate(patterns):
        yield from _regex_problems(pattern, f"secrets.patterns.{name}")
    if any(value.startswith("*@") for value in policy.secrets.allow):
        yield "secrets.allow", "takes whole values, and no globs"
    if policy.judge and policy.judge.enabled and not (policy.judge.url and policy.judge.model):
        yield "judge", "needs both `url` and `model`"


def _unknown_names(policy: Policy) -> Problems:
    """A test of a mark or a set that nothing brings is a typo, which would switch its rule off."""
    known = KnownNames(policy)
    for index, rule in enumerate(policy.rules):
        if not rule.untrusted:  # its file's `taints` and `remembers` do not count yet
            for problem in known.unknown(rule.match.marks, rule.match.sets):
                yield f"rules[{index}] ({rule.id}).match", problem


class KnownNames:
    """The marks that some rule `taints` with, and the sets that some rule `remembers` in."""

    def __init__(self, policy: Policy) -> None:
        self._marks = {UNTRUSTED_MARK, *(mark for rule in policy.rules for mark in mark_names(rule.taints))}
        self._sets = {SAID, *(name for rule in policy.rules for name in rule.remembers)}

    def unknown(self, marks: Iterable[str], sets: Iterable[str]) -> Iterator[str]:
        for names, known, verb in ((marks, self._marks, "taints"), (sets, self._sets, "remembers")):
            for name in names:
                if name not in known:
                    yield f"no rule's `{verb}` names {name!r}{did_you_mean(name, sorted(known))}"


def _rule_problems(rule: Rule, policy: Policy) -> Problems:
    yield from _conflicting_keys(rule, policy)
    yield from _unknown_budgets(rule, policy)
    yield from _match_problems(rule.match)
    yield from _remembers_problems(rule)
    yield from _undo_problems(rule)


def _conflicting_keys(rule: Rule, policy: Policy) -> Problems:
    match = rule.match
    if rule.disposition in ("deny", "warn"):
        for key in _RUNNING_ONLY:
            if getattr(rule, key):
                yield key, f"means nothing on a {rule.disposition} rule, which lets no call through"
    if rule.lifts or rule.untrusted:
        beside = "lifts" if rule.lifts else "untrusted"
        for key in (*_RUNNING_ONLY, "effect", "hide", "person"):
            if getattr(rule, key):
                yield key, f"means nothing beside `{beside}`, which changes only a verdict"
    if rule.unmask and not policy.secrets.personal:
        yield "unmask", "needs `secrets.personal`, since only personal data is ever unmasked"
    if nested := next((name for name in rule.unmask if "." in name), None):
        yield "unmask", f"{nested!r} is a path, and only a whole argument or an item of it can be unmasked"
    if rule.lifts and (rule.disposition != "allow" or rule.untrusted):
        yield "lifts", "needs the disposition allow, and a rule that is not `untrusted`"
    if rule.hide and (match.reads_call or match.tainted is not None):
        yield "hide", "hides whole tools, so the rule may match only on server, tool, agent and effect"


def _unknown_budgets(rule: Rule, policy: Policy) -> Problems:
    for name in listed(rule.charges):
        if name not in policy.budgets:
            advice = did_you_mean(name, list(policy.budgets)) or "; add it there"
            yield "charges", f"{name!r} is not in `budgets`{advice}"


def _match_problems(match: Match) -> Problems:
    yield from _host_problems(match.host, "match.host")
    yield from _sql_name_problems(listed(match.table), "match.table")
    yield from _sql_name_problems(listed(match.column), "match.column")
    for name, constraint in match.args.items():
        yield from _constraint_problems(constraint, f"match.args.{name}")
        if sum(level.seen is not UNSET for level in constraint.levels()) > 1:
            yield f"match.args.{name}", "may have one `seen`; put the other in a rule of its own"


def _remembers_problems(rule: Rule) -> Problems:
    for name, given in rule.remembers.items():
        if name == SAID:
            yield "remembers", f"only the person adds to `{SAID}`"
        for template in listed(given):
            if not templates.roots(template):
                yield f"remembers.{name}", f"{template!r} is no template, such as $args.id or $result[*].id"
        yield from ((f"remembers.{name}", problem) for problem in templates.problems({name: given}, ("args", "result")))


def _undo_problems(rule: Rule) -> Problems:
    if rule.capture:
        yield from _regex_problems(rule.capture.absent, "capture.absent")
        for problem in templates.problems(rule.capture.args_from, ("args",)):
            yield "capture.args_from", problem
    roots = ("args", "result", "capture") if rule.capture else ("args", "result")
    for step in listed(rule.inverse):
        if not rule.capture and (step.expect is not None or step.when_absent):
            yield "inverse", "`expect` and `when_absent` need a `capture`"
        expect = {} if step.expect == templates.ABSENT else {"expect": step.expect}
        for arguments in (step.args, expect, step.when_absent.args if step.when_absent else {}):
            yield from (("inverse", problem) for problem in templates.problems(arguments, roots))


def _constraint_problems(constraint: Constraint, place: str) -> Problems:
    if constraint == Constraint():
        yield place, "an empty constraint tests nothing"
    for limit in (constraint.lte, constraint.gte):
        if isinstance(limit, float) and math.isnan(limit):
            yield place, "NaN is no limit"
    if constraint.regex is not UNSET:
        yield from _regex_problems(constraint.regex, f"{place}.regex")
    if constraint.host is not UNSET:
        yield from _host_problems(constraint.host, f"{place}.host")
    if constraint.not_ is not UNSET:
        yield from _constraint_problems(constraint.not_, f"{place}.not")


def _host_problems(globs: Any, place: str) -> Problems:
    for glob in listed(globs):
        if not glob or re.search(r"[/@\s]|^[^:]*+:[^:]*+$|\]:\d++$", glob):
            yield place, f"{glob!r} must be a host alone, such as *.example.com, with no scheme, user, port or path"
        elif glob.startswith("."):
            yield place, f"no host starts with a dot; for the hosts below {glob[1:]}, write *{glob}"
        elif glob.startswith("!") or "," in glob:
            yield place, f"{glob!r} is no host; give several as a list, and an exception as a rule of its own"


def _sql_name_problems(globs: list[str], place: str) -> Problems:
    for glob in globs:
        if re.search(r"[\"`,]", glob) or any(not part or part != part.strip() for part in glob.lstrip("!").split(".")):
            yield place, f"{glob!r} must be one name without quotes, such as users or users.ssn; give several as a list"
    if globs and all(glob.startswith("!") for glob in globs):
        yield place, "has only exceptions, so it names nothing; add the glob that they are exceptions to"


def _regex_problems(pattern: str, place: str) -> Problems:
    try:
        compile_regex(pattern)
    except ValueError as error:
        yield place, f"not an RE2 pattern: {error}"
