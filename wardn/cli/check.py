"""`wardn check`: test a policy, or read a ledger through."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wardn.base.assignments import parse_vars
from wardn.base.errors import DRIFT, WardnError
from wardn.base.project import project_root
from wardn.base.terminal import printable
from wardn.cli.options import ForHooks, PolicyName, Vars
from wardn.cli.output import print_json
from wardn.cli.server_flags import NO_SERVERS, Command, ServerFlags

_Report = tuple[dict[str, Any], list[str]]  # for machines, and for people


def check(
    *command: Command,
    policy: PolicyName | None = None,
    var: Vars = (),
    hooks: ForHooks = False,
    ledger: Path | None = None,
    servers: ServerFlags = NO_SERVERS,
    judge: bool = False,
    cases: Path | None = None,
    schema: bool = False,
    json: bool = False,
) -> int:
    """Validate a policy, run its examples and find rules that can never match. Exit 4 if there is a problem.

    Example: `wardn check --policy policy.json --servers servers.json`

    Parameters
    ----------
    policy
        A policy file or preset. With servers, the tools and arguments that it names must exist. Default:
        the project's .wardn.json, read as hooks do; with servers, careful.
    ledger
        A ledger, whose records and hash chain are checked.
    judge
        Also put the judge's cases to the policy's model. Exit 4 if it releases a call that it should not.
    cases
        With --judge: your own cases, one JSON object a line.
    schema
        Only print the JSON Schema of policy files.
    json
        Print one JSON object.
    """
    from wardn.policy.loading import PROJECT_FILE

    if schema:
        from wardn.policy.authoring.json_schema import schema_text

        print(schema_text(), end="")
        return 0
    if (judge and policy is None) or (cases and not judge):
        raise WardnError("--judge needs a --policy that has a judge" if judge else "--cases goes with --judge")
    if policy is None and servers.given(command):
        policy = "careful"  # as the proxy would have
    if policy is None and ledger is None:
        if not (shared := project_root(Path.cwd()) / PROJECT_FILE).exists():
            raise WardnError(f"check takes --policy, --servers or --ledger, in a project with no {PROJECT_FILE}")
        policy = str(shared)
    hooks = hooks or (Path(policy or "").name == PROJECT_FILE and not servers.given(command))
    reports = {}
    if policy is not None:
        reports["policy"] = _check_policy(policy, parse_vars(var), hooks, servers, command)
    if judge and policy is not None:
        reports["judge"] = _check_judge(policy, parse_vars(var), cases)
    if ledger is not None:
        reports["ledger"] = _check_ledger(ledger)
    if json:
        print_json({name: facts for name, (facts, _) in reports.items()})
    else:
        print(*(printable(line) for _, lines in reports.values() for line in lines), sep="\n")
    if any(facts.get("problems") for facts, _ in reports.values()):
        return DRIFT
    if judge and (failure := reports["judge"][0]["last_failure"]):
        raise WardnError(f"the judge left some cases unanswered, so the check is incomplete: {failure}")
    return 0


def _check_policy(
    source: str, values: dict[str, str], hooks: bool, servers: ServerFlags, command: Sequence[str]
) -> _Report:
    from wardn.policy.authoring.checks import count_examples, findings, narrow_refusals
    from wardn.policy.identity import policy_lines
    from wardn.policy.loading import PRESETS, load_policy

    loaded = load_policy(source, values, hooks=hooks)
    policy, catalog = loaded.policy, {}
    if servers.given(command):
        from wardn.policy.authoring.survey import survey

        catalog = survey(servers.load(command, (rule.match.server or "" for rule in policy.rules)))
    problems = findings(policy, {} if source in PRESETS else catalog, loaded.own_rules)  # a preset fits any servers
    if command:  # one server cannot say which others exist
        others = {rule.id for rule in policy.rules if rule.match.server not in (None, *catalog)}
        problems = [found for found in problems if found.kind != "tool" or found.rule not in others]
    examples = count_examples(policy)
    lines = [f"{source}: valid {policy.format} ({len(policy.rules)} rule(s))"]
    lines += [f"  {line}" for line in [*policy_lines(policy, loaded.document), f"policy hash: {loaded.hash}"]]
    if named := [*policy.budgets, *(rule.id for rule in policy.rules if rule.bound)]:
        lines.append(f"note: use is kept by name, so renaming one of these starts it afresh: {', '.join(named)}")
    lines += [
        f"note: rule {rule.id}: {note}" for rule in policy.rules[: loaded.own_rules] for note in narrow_refusals(rule)
    ]
    lines += ["PROBLEM: " + (f"rule {found.rule}: " if found.rule else "") + found.problem for found in problems]
    if problems or examples or catalog:
        tools = f", {sum(map(len, catalog.values()))} tool(s) on {len(catalog)} server(s)" if catalog else ""
        lines.append(f"{len(problems)} problem(s); checked {examples} example(s){tools}")
    return {"rules": len(policy.rules), "hash": loaded.hash, "examples": examples, "problems": problems}, lines


def _check_judge(source: str, values: dict[str, str], cases: Path | None) -> _Report:
    import msgspec

    from wardn.base.home import at_home
    from wardn.judge.measuring import CASES, measure, read_cases
    from wardn.policy.loading import load_policy

    judge = load_policy(source, values).policy.judge
    if not (judge and judge.url and judge.model):
        raise WardnError(f"policy {source} has no `judge` with a `url` and a `model`")
    found = measure(judge, read_cases(at_home(cases or CASES)))
    return msgspec.to_builtins(found) | {"problems": found.wrongly_released()}, list(found.lines())


def _check_ledger(path: Path) -> _Report:
    from wardn.audit.calls import Ledger
    from wardn.core.recorded import RecordedCall

    ledger = Ledger(path, earlier=())
    attempts = sum(isinstance(item, RecordedCall) for item in ledger.items())
    events, notes = ledger.lines - 1 + ledger.journaled, ledger.caveats()
    lines = [f"{path}: valid {ledger.header.format} ({events} event(s), {attempts} attempt(s))"]
    facts = {"format": ledger.header.format, "events": events, "attempts": attempts, "notes": notes}
    return facts, lines + [f"  note: {note}" for note in notes]
