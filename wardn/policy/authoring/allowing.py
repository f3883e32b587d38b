"""Drafting the narrowest rules that allow a recorded call, for `wardn allow`."""

import msgspec

from wardn.base.errors import WardnError
from wardn.core.records import Attempt
from wardn.policy import paths, risks
from wardn.policy.argument_names import FILE_TEXT_ARGUMENTS
from wardn.policy.calls import NOWHERE
from wardn.policy.conclusions import can_be_lifted
from wardn.policy.layers import Document, unused_id
from wardn.policy.matching import INERT_ARGUMENTS
from wardn.policy.patterns import escape_glob
from wardn.policy.rulebook import Rulebook
from wardn.policy.schema import Policy, Rule
from wardn.policy.subjects import Part, Subject

_FILE_TEXT = (*FILE_TEXT_ARGUMENTS, "edits")


def rules_allowing(attempt: Attempt, policy: Policy, taken: set[str]) -> list[Document]:
    """One rule for each part of the call that `policy` held or denied. Their ids are not in `taken`."""
    _check_liftable(attempt)
    book = Rulebook(policy)
    rulings = book.rule(attempt, thorough=True)
    past = next((past for past, ruling in rulings.cases() if ruling.rule_id == attempt.matched_rule), {})
    subject = book.subject(attempt)
    matches: list[tuple[str, Document]] = []
    for part, found in zip(subject.parts(), rulings.evidence or (), strict=True):
        deciders = book.conclusions.deciders(found, lambda condition: past.get(condition, False))
        if deciders.untrusted and deciders.untrusted.disposition != "allow":
            raise WardnError(f"rule {deciders.untrusted.id} is in .wardn.json; read it and run `wardn trust` first")
        rule = deciders.rule
        if deciders.lift or (rule.disposition if rule else policy.default) == "allow":
            continue
        if not can_be_lifted(rule):
            raise WardnError(f"rule {rule and rule.id} needs its `reviewers` every time")
        candidates = (_match(attempt) | more for more in _narrowings(subject, part))
        match = next((each for each in candidates if _rule_would_match(each, policy, subject, part)), None)
        if match is None:
            raise WardnError("no rule can name exactly this call; write one by hand")
        if (lift := (rule.id if rule else "default", match)) not in matches:
            matches.append(lift)
    if not matches:
        raise WardnError("no rule of its policy stopped this call")
    taken = taken | {rule.id for rule in policy.rules}
    keys = {"disposition": "allow", "reason": "the person allowed it for good"}
    return [{"id": unused_id("allowed", taken), "lifts": name, "match": match, **keys} for name, match in matches]


def _check_liftable(attempt: Attempt) -> None:
    if attempt.veto or attempt.hold:
        raise WardnError(f"a guard stopped this call, and no rule lifts a guard: {attempt.veto or attempt.hold}")
    if attempt.over or (attempt.refusal and attempt.disposition != "deny"):
        raise WardnError(f"a limit stopped this call, and no rule lifts a limit: {attempt.over or attempt.refusal}")
    if attempt.masked:
        raise WardnError("the call carries a secret, which the ledger does not keep; write a rule by hand")


def _match(attempt: Attempt) -> Document:
    """The same arguments, but for those that change nothing, and for the text of a file that the call names."""
    names_file = any(map(paths.is_path_name, attempt.args))
    args = {
        name: {"exists": True} if names_file and name in _FILE_TEXT else {"equals": value}
        for name, value in attempt.args.items()
        if not (attempt.hosted and name in INERT_ARGUMENTS)
    }
    agent = {"agent": escape_glob(attempt.agent)} if attempt.agent else {}
    return {"server": attempt.server, "tool": escape_glob(attempt.tool), **agent, "args": args}


def _narrowings(subject: Subject, part: Part) -> list[Document]:
    """Further tests, the narrowest first. In another folder, the same command line may hit other files."""
    place = subject.call.place
    written = subject.operands(part.command.paths) if part.command and place != NOWHERE else []
    found = sorted({escape_glob(each) for path in written for each in paths.absolute(paths.normalise(path), place)})
    effect: Document = {"effect": part.effect}
    if part.effect == "destructive":  # the same command must ask again once it would lose more
        effect["loses"] = risks.loss_of(subject, part).level
    command = effect | {"command": escape_glob(part.command.text)} if part.command else effect
    return [command | {"path": found}, command, effect] if found else [command, effect]


def _rule_would_match(match: Document, policy: Policy, subject: Subject, part: Part) -> bool:
    rule = msgspec.convert({"id": "it", "lifts": "it", "match": match, "disposition": "allow", "reason": "it"}, Rule)
    return Rulebook(msgspec.structs.replace(policy, rules=[rule])).matches(rule, subject, part)
