"""What a policy says about one call, budgets aside."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from wardn.base.jsontext import dumps
from wardn.policy import money
from wardn.policy.argument_names import GLOB_ARGUMENTS, SHELL_TOOLS
from wardn.policy.calls import NOWHERE, AnyCall, Evidence, Hints, Place
from wardn.policy.conclusions import Conclusions, conditions_of
from wardn.policy.constraints import values_at
from wardn.policy.matching import compile_tests, no_other_arguments
from wardn.policy.path_matching import Test
from wardn.policy.patterns import any_glob, compile_glob, is_glob, names_tool
from wardn.policy.rulings import Costs, Rulings
from wardn.policy.schema import SAID, Policy, Rule, SqlTool, listed
from wardn.policy.shortlist import Found, Shortlist
from wardn.policy.subjects import Part, Subject, part_from_hints

if TYPE_CHECKING:
    from wardn.guards.shell import SimpleCommand

CACHE_SIZE = 8192

_DESTROYS = Hints(destructive_hint=True)


def limits_arguments(rule: Rule) -> bool:
    """A rule that lifts another, and tests arguments or nothing that a call carries, takes no further arguments."""
    return bool(rule.lifts and (rule.match.args or not rule.match.reads_call))


class _CompiledRule:
    """A rule with its tests, which are compiled when they are first needed."""

    def __init__(self, position: int, rule: Rule) -> None:
        match = rule.match
        self.position = position
        self.rule = rule
        self.effects = frozenset(listed(match.effect))
        self.reads_call = match.reads_call or bool(rule.lifts)
        self.final = rule.decides and not conditions_of(rule)  # it decides whatever the agent has done before

    @functools.cached_property
    def tests(self) -> list[Test]:
        rule = self.rule
        tests = compile_tests(rule.match, sure=rule.disposition == "allow")
        return [*tests, no_other_arguments(rule.match)] if limits_arguments(rule) else tests

    def matches(self, subject: Subject, part: Part) -> bool:
        if self.effects and part.effect not in self.effects:
            return False
        for test in self.tests:  # noqa: SIM110  (no generator on the hot path)
            if not test(subject, part):
                return False
        return True


class _Candidates:
    """The rules that are worth trying on a call. If none of them reads it, every such call gets the `fixed` rulings."""

    def __init__(self, entries: list[_CompiledRule]) -> None:
        self.entries = entries
        self.varies = any(entry.reads_call or entry.rule.cost_from for entry in entries)
        self.fixed: Rulings | None = None

    def evidence(self, subject: Subject, part: Part, thorough: bool) -> Evidence:
        matched: tuple[str, ...] = ()
        for entry in self.entries:
            if entry.matches(subject, part):
                matched += (entry.rule.id,)
                if entry.final and not thorough:
                    break
        return Evidence(part.effect, part.source, matched, subject.call.unmasked)


class _Plan:
    """The rules that can apply to one tool, for one agent in one place."""

    def __init__(
        self,
        entries: list[_CompiledRule],
        shortlist: Shortlist,
        shell_argument: str | None,
        sql: SqlTool | None,
        in_place: Found,
    ) -> None:
        self.everything = _Candidates(entries)
        self.matching = 1
        self.shortlist = shortlist
        self.shell_argument = shell_argument
        self.sql = sql
        self.narrowed = functools.lru_cache(256)(
            lambda *found: _Candidates([entries[index] for index in shortlist.select(in_place, *found)])
        )


class Rulebook:
    """Matches calls against one policy.

    A call goes through three steps. Its tool, agent and place select a plan. The words in its arguments narrow the
    plan to a few candidates, which are matched against each part of the call. `Conclusions` then makes the
    rulings from that evidence alone. All that is kept between calls is a cache of complete values, so any thread may
    call `rule`.
    """

    def __init__(self, policy: Policy, *, places_known: bool = True) -> None:
        """Unless `places_known`, every rule is tried, since a call's true place may hold the words of any."""
        self.policy = policy
        self._places_known = places_known
        self._entries = {rule.id: _CompiledRule(position, rule) for position, rule in enumerate(policy.rules)}
        self._priced = {rule.id: rule for rule in policy.rules if rule.cost_from}
        self.unmasks = [rule for rule in policy.rules if rule.unmask]
        self.hears = any(SAID in rule.match.sets for rule in policy.rules)
        self._verdict_only = frozenset(rule.id for rule in policy.rules if rule.lifts or rule.untrusted)
        self._by_tool: dict[str | None, list[_CompiledRule]] = {}
        for entry in self._entries.values():
            tools = listed(entry.rule.match.tool)
            for tool in set(tools) if tools and not any(map(is_glob, tools)) else [None]:
                self._by_tool.setdefault(tool, []).append(entry)
        self._plan = functools.lru_cache(CACHE_SIZE)(self._make_plan)
        self.shell_argument = functools.lru_cache(CACHE_SIZE)(self._shell_argument)
        self._shortlist = functools.lru_cache(256)(lambda *entries: Shortlist([each.rule.match for each in entries]))
        self.conclusions = Conclusions(policy)
        self._rulings = functools.lru_cache(CACHE_SIZE)(self.conclusions.rulings)

    def rule(self, call: AnyCall, encoded: bytes = b"", thorough: bool = False) -> Rulings:
        """Match a call, whose arguments may already be `encoded` as JSON.

        `thorough` tries every rule and keeps the evidence, as is always done for a shell command and for SQL.
        """
        hints = _DESTROYS if call.irreversible else call.hints
        plan = self._plan(call.server, call.tool, call.agent, call.groups, hints, call.place)
        candidates = plan.everything
        found = None
        if candidates.varies and not (call.disk or (call.hosted and _has_glob(call))):
            found = plan.shortlist.search(encoded or dumps(call.args))
            candidates = plan.narrowed(found)
        thorough = thorough or plan.sql is not None or call.disk is not None or call.unmasked != ()
        cacheable = not (
            candidates.varies or thorough or call.hold or call.veto or call.irreversible or plan.shell_argument
        )
        if cacheable and candidates.fixed:
            return candidates.fixed
        subject = Subject(call, plan.shell_argument, plan.sql, plan.matching)
        thorough = thorough or subject.command is not None
        evidence = []
        for part in subject.parts():
            if part.command and plan.everything.varies:
                candidates = plan.narrowed(found, _words_in(part.command, plan.shortlist))
            evidence.append(candidates.evidence(subject, part, thorough))
        if self._verdict_only and not thorough and not self._verdict_only.isdisjoint(evidence[0].rules):
            return self.rule(call, encoded, thorough=True)  # the verdict's rule alone does not say what was charged
        rulings = self.conclude(call, evidence)
        rulings.matching = subject.matching
        if thorough and not call.veto and (limit := subject.limit()):
            rulings.veto = over_limit_reason(limit)
            rulings.refuse(rulings.veto)
        if cacheable:
            candidates.fixed = rulings
        else:
            rulings.subject, rulings.evidence = subject, evidence if thorough else None
        return rulings

    def conclude(self, call: AnyCall, evidence: Sequence[Evidence], costs: Costs = ()) -> Rulings:
        """The rulings that follow from what matching found. Raises KeyError for a rule that this policy lacks."""
        if self._priced and not costs:
            names = dict.fromkeys(name for found in evidence for name in found.rules if name in self._priced)
            costs = tuple((name, _cost(self._priced[name], call.args)) for name in names)
        rulings = Rulings(*self._rulings(call.hold, costs, *evidence))
        rulings.found, rulings.costs = evidence, costs
        if call.veto:
            rulings.refuse(call.veto)
        return rulings

    def unmaskable(self, call: AnyCall) -> list[str]:
        """The arguments that some rule on the call's tool unmasks."""
        rules = (rule for rule in self.unmasks if _is_about(rule, call.server, call.tool, call.agent, call.groups))
        return list({name: None for rule in rules for name in rule.unmask})

    def rule_named(self, name: str) -> Rule:
        return self._entries[name].rule

    def stopping_rule(self, found: Evidence) -> Rule | None:
        """The rule that holds or denies a part of a call, whatever its agent has done before."""
        entries = [self._entries[name] for name in found.rules]
        rule = next((entry.rule for entry in entries if entry.final), None)
        lifted = rule and any(entry.rule.lifts == rule.id for entry in entries)
        return rule if rule and rule.disposition != "allow" and not lifted else None

    def subject(self, call: AnyCall) -> Subject:
        return Subject(call, *self.code_arguments(call.server, call.tool))

    def matches(self, rule: Rule, subject: Subject, part: Part) -> bool:
        """Whether one of this policy's rules matches one part of a call, marks and sets aside."""
        call = subject.call
        named = _is_about(rule, call.server, call.tool, call.agent, call.groups)
        return named and self._entries[rule.id].matches(subject, part)

    def hidden(self, server: str, tool: str, agent: str, hints: Hints, groups: tuple[str, ...] = ()) -> bool:
        """Whether a rule hides the tool. One that denies does not, if an earlier rule lets some call through."""
        effect, usable = part_from_hints(hints).effect, False
        for entry in self._plan(server, tool, agent, groups, hints, NOWHERE).everything.entries:
            if entry.rule.hide and (not entry.effects or effect in entry.effects):
                return not (usable and entry.rule.disposition == "deny")
            usable = usable or entry.rule.disposition in ("allow", "quarantine")
        return False

    def sql_tool(self, server: str, tool: str) -> SqlTool | None:
        return next((sql for glob, sql in self.policy.sql_tools.items() if names_tool([glob], server, tool)), None)

    def code_arguments(self, server: str, tool: str) -> tuple[str | None, SqlTool | None]:
        """Where the tool takes a command line, and where SQL. It takes at most one of them."""
        sql = self.sql_tool(server, tool)
        return None if sql else self.shell_argument(tool), sql

    def _shell_argument(self, tool: str) -> str | None:
        if any_glob(list(self.policy.sql_tools), tool):
            return None
        for pattern, argument in self.policy.shell_tools.items():
            if compile_glob(pattern)(tool):
                return argument or None
        return SHELL_TOOLS.get(tool)

    def _make_plan(
        self, server: str, tool: str, agent: str, groups: tuple[str, ...], hints: Hints, place: Place
    ) -> _Plan:
        shell_argument, sql = self.code_arguments(server, tool)
        effect = part_from_hints(hints).effect
        has_parts = bool(shell_argument or sql)  # each with an effect of its own
        about_it = {entry for name in (tool, f"{server}/{tool}", None) for entry in self._by_tool.get(name, [])}
        entries = []
        for entry in sorted(about_it, key=lambda entry: entry.position):
            match = entry.rule.match
            if (match.command and not shell_argument) or (
                not has_parts and (match.table or match.column or (entry.effects and effect not in entry.effects))
            ):
                continue
            if _is_about(entry.rule, server, tool, agent, groups):
                entries.append(entry)
                if entry.final and not entry.reads_call and not (has_parts and entry.effects):
                    break
        shortlist = self._shortlist(*entries)
        in_place = shortlist.search(dumps([*place.bases, place.home])) if self._places_known else None
        plan = _Plan(entries, shortlist, shell_argument, sql, in_place)
        if any(not any_glob(listed(entry.rule.match.tool or "*"), tool) for entry in entries):
            plan.matching = 2  # a rule names it as `server/tool`
        return plan


def over_limit_reason(limit: str) -> str:
    """Why a call is refused under any policy, if a limit kept a guard from reading it whole."""
    return f"the call cannot be checked whole, since {limit}; split it into smaller calls, or ask the person to run it"


def _has_glob(call: AnyCall) -> bool:
    """A search's file glob can stand for any word of a rule."""
    return not GLOB_ARGUMENTS.isdisjoint(call.args)


def _words_in(command: "SimpleCommand", shortlist: Shortlist) -> Found:
    """Quotes can split a word of a command, and a glob can stand for one."""
    if any(map(is_glob, command.paths)):
        return None
    return shortlist.search(dumps([command.text, command.aliases, command.paths]))


def _is_about(rule: Rule, server: str, tool: str, agent: str, groups: tuple[str, ...]) -> bool:
    match = rule.match
    return (
        match.server in (None, server)
        and (match.tool is None or names_tool(listed(match.tool), server, tool))
        and (match.agent is None or any_glob(listed(match.agent), agent))
        and (match.group is None or any(any_glob(listed(match.group), group) for group in groups))
    )


def _cost(rule: Rule, args: dict[str, Any]) -> int | None:
    """What the call costs under this rule; None if its arguments do not say."""
    cost = money.units(rule.cost_per_call)
    for value in values_at(args, rule.cost_from.split(".")) if rule.cost_from else ():
        if type(value) not in (int, float) or not 0 <= value <= money.MAX_COST:
            return None
        cost += money.units(value)
    return cost
