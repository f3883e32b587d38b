"""What `wardn check` finds in a policy that loads."""

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

import msgspec

from wardn.policy.argument_names import SHELL_TOOLS
from wardn.policy.authoring.dead_rules import dead_rules
from wardn.policy.authoring.drafts import recipe_calls
from wardn.policy.authoring.explain import Supposed, first_decision, mismatch, screened, walk
from wardn.policy.calls import READ_METHODS, Call, Disk
from wardn.policy.patterns import is_glob, names_tool
from wardn.policy.rulebook import Rulebook
from wardn.policy.rulings import verdict_of
from wardn.policy.schema import Example, Match, Policy, Rule, Verdicts, listed, mark_names
from wardn.policy.suggestions import did_you_mean
from wardn.policy.templates import arguments_in

if TYPE_CHECKING:
    from wardn.policy.authoring.survey import Catalog

_VERDICTS = {"allow": "allowed", "hold": "held", "refuse": "refused"}
_NEEDS_TOOL = "needs a `tool`, since the rule's own is a pattern"


class Finding(msgspec.Struct):
    rule: str  # "" for a key at the top level
    kind: Literal["example", "dead", "tool"]
    problem: str


def findings(policy: Policy, catalog: "Catalog", own_rules: int | None = None) -> list[Finding]:
    """`catalog` is empty where no servers were given.

    The rules after the first `own_rules` come from `extends`. They may be overridden, so only their verdicts count.
    """
    book = Rulebook(policy)
    places = {rule.id: place for place, rule in enumerate(policy.rules)}
    own = policy.rules[:own_rules]
    found = [Finding(rule.id, "dead", problem) for rule, problem in dead_rules(book) if places[rule.id] < len(own)]
    for rule in own:
        found += [Finding(rule.id, "example", problem) for problem in _example_problems(rule, book)]
        found += [Finding(rule.id, "tool", problem) for problem in _tool_problems(rule, catalog)]
    for rule in policy.rules:
        found += [
            Finding(rule.id, "example", problem) for problem in _verdict_problems(rule.examples, rule.match, book)
        ]
    found.sort(key=lambda finding: places[finding.rule])
    found += [Finding("", "example", problem) for problem in _verdict_problems(policy.examples, Match(), book)]
    for clearance in policy.clearances:
        cleared = Rule(id="", match=Match(tool=clearance.tools), disposition="allow", reason="")
        for problem in _tool_problems(cleared, catalog):
            found.append(Finding("", "tool", f"the clearance of job {clearance.job}: {problem}"))
    found += [Finding("", "dead", problem) for problem in _settings_without_effect(policy)]
    return found + [Finding("", "tool", problem) for problem in _sql_tool_problems(policy, catalog)]


def _settings_without_effect(policy: Policy) -> Iterator[str]:
    """Settings that look like a protection, and give none."""
    if policy.secrets.personal and not policy.secrets.enabled:
        yield "`secrets.personal` masks nothing, since `secrets.enabled` is false"
    for name, budget in policy.budgets.items():
        charging = [rule for rule in policy.rules if name in listed(rule.charges)]
        if not charging:
            yield f"budget {name} limits nothing, since no rule `charges` it"
        elif budget.max_spend is not None and not any(rule.cost_from or rule.cost_per_call for rule in charging):
            yield f"the `max_spend` of budget {name} limits nothing, since no rule that charges it has a cost"


def narrow_refusals(rule: Rule) -> Iterator[str]:
    """Patterns that are valid, but stop less than they seem to."""
    if rule.disposition == "allow":
        return
    paths, commands, tools = listed(rule.match.path), listed(rule.match.command), listed(rule.match.tool)
    for path in paths:
        if path.endswith("/") and {f"{path}*", f"{path}**"}.isdisjoint(paths):
            yield f"the path {path!r} matches only that folder; for what it holds, write {path + '**'!r}"
    for command in commands:
        if not is_glob(command) and f"{command} *" not in commands:
            yield f"the command {command!r} matches only those words; for further ones, write {command + ' *'!r}"
    for tool in tools:
        if tool.islower() and tool.capitalize() in SHELL_TOOLS and tool.capitalize() not in tools:
            yield f"the tool {tool!r} is not {tool.capitalize()!r}, since letter case counts"


def count_examples(policy: Policy) -> int:
    groups = filter(None, [policy.examples, *(rule.examples for rule in policy.rules)])
    return sum(len(examples) for group in groups for examples in msgspec.structs.astuple(group))


def _call(example: Example, match: Match, policy: Policy) -> Call | None:
    """None if neither the example nor its rule names one tool."""
    tools = listed(match.tool) or _assumed_tools(example, match, policy)
    tool = example.tool or next((tool for tool in tools if not is_glob(tool)), None)
    server = example.server if example.server is not None else match.server or ""
    if tool and "/" in tool and not example.tool and tool not in READ_METHODS.values():
        server, tool = tool.split("/", 1)
    if not tool:
        return None
    disk = example.loses and Disk(supposed=example.loses)
    call = Call(server, tool, example.args, example.agent, example.annotations, disk=disk, groups=example.groups)
    return screened(call, policy)


def _assumed_tools(example: Example, match: Match, policy: Policy) -> list[str]:
    """The tools to try an example with, when its rule names none."""
    if match.command or ("command" in example.args and (match.loses or match.sends or match.secret or match.opens)):
        return ["Bash"]
    return list(policy.sql_tools) if match.table or match.column else ["example"]


def _supposed_past(example: Example) -> Supposed:
    return Supposed(mark_names(example.tainted), example.seen)


def _verdict_problems(examples: Verdicts | None, match: Match, book: Rulebook) -> Iterator[str]:
    if examples is None:
        return
    for wanted in _VERDICTS:
        for index, example in enumerate(getattr(examples, wanted)):
            if (call := _call(example, match, book.policy)) is None:
                yield f"examples.{wanted}[{index}] {_NEEDS_TOOL}"
                continue
            ruling, refusal = first_decision(book, call, _supposed_past(example))
            verdict = verdict_of(ruling.disposition, refusal)
            if verdict != wanted:
                yield f"examples.{wanted}[{index}] is {_VERDICTS[verdict]} ({refusal or f'rule {ruling.rule_id}'})"


def _sql_tool_problems(policy: Policy, catalog: "Catalog") -> Iterator[str]:
    if not catalog:
        return
    offered = [(server, *each) for server, tools in catalog.items() for each in tools.items()]
    for pattern, sql in policy.sql_tools.items():
        found = [(name, tool) for server, name, tool in offered if names_tool([pattern], server, name)]
        if not found:
            advice = did_you_mean(pattern, [name for _, name, _ in offered])
            yield f"sql_tools: no server has a tool {pattern!r}{advice}"
        for name, tool in found:
            if tool.arguments and sql.argument not in tool.arguments:
                advice = did_you_mean(sql.argument, sorted(tool.arguments))
                yield f"sql_tools: {name} has no argument {sql.argument!r}{advice}"


def _example_problems(rule: Rule, book: Rulebook) -> Iterator[str]:
    if rule.examples is None:
        return
    for key, examples in (("match", rule.examples.match), ("no_match", rule.examples.no_match)):
        for index, example in enumerate(examples):
            if problem := _example_problem(rule, example, key == "match", book):
                yield f"examples.{key}[{index}] {problem}"


def _example_problem(rule: Rule, example: Example, must_match: bool, book: Rulebook) -> str:
    if (call := _call(example, rule.match, book.policy)) is None:
        return _NEEDS_TOOL
    subject = book.subject(call)
    parts = subject.parts()
    reasons = [mismatch(rule, subject, part, _supposed_past(example)) for part in parts]
    # Of a compound command, an allow rule must take every part; for any other rule, one is enough.
    matches = not (any if rule.disposition == "allow" else all)(reasons)
    if not must_match:
        return "matches, and must not" if matches else ""
    if not matches:
        return f"does not match: {next(filter(None, reasons))}"
    matched = {name for found in book.rule(call, thorough=True).found for name in found.rules}
    before = itertools.takewhile(lambda other: other is not rule, book.policy.rules)
    earlier = [other for other in before if other.id in matched]
    deciders = [walk(earlier, subject, part, _supposed_past(example)).decider for part in parts]
    if "default" in (decider for decider, why in zip(deciders, reasons, strict=True) if not why):
        return ""
    return f"matches, but rule {next(decider for decider in deciders if decider != 'default')} decides it first"


def _tool_problems(rule: Rule, catalog: "Catalog") -> Iterator[str]:
    if not catalog:
        return
    match = rule.match
    if match.server is not None and match.server not in catalog:
        yield f"there is no server {match.server!r}{did_you_mean(match.server, list(catalog))}"
        return
    offered = [(server, tool) for server in catalog if match.server in (None, server) for tool in catalog[server]]
    matched: dict[tuple[str, str], None] = {}
    for pattern in listed(match.tool) or ["*"]:
        found = [(server, tool) for server, tool in offered if names_tool([pattern], server, tool)]
        matched |= dict.fromkeys(found)
        if not found and match.tool:
            nobody = f"server {match.server} has no" if match.server else "no server has a"
            yield f"{nobody} tool {pattern!r}{did_you_mean(pattern, [tool for _, tool in offered])}"
    schemas = [catalog[server][tool].arguments for server, tool in matched]
    if schemas and all(schemas):  # a tool that names no argument may take any
        known = sorted(frozenset().union(*schemas))
        tested = [name.partition(".")[0] for name, test in match.args.items() if test.exists is not False]
        priced = [rule.cost_from.partition(".")[0]] if rule.cost_from else []
        for name in dict.fromkeys((*tested, *priced, *rule.unmask, *arguments_in(rule.remembers))):
            if name not in known:
                yield f"none of its tools has an argument {name!r}{did_you_mean(name, known)}"
    for own in dict.fromkeys(server for server, _ in matched):
        for place, other, tool, _ in recipe_calls(rule):
            if (server := other or own) not in catalog:
                yield f"there is no server {server!r} for its `{place}`{did_you_mean(server, list(catalog))}"
            elif tool not in catalog[server]:
                advice = did_you_mean(tool, list(catalog[server]))
                yield f"server {server} has no tool {tool!r} for its `{place}`{advice}"
