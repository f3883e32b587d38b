"""How a policy is named and described in a ledger."""

import hashlib
import json
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from wardn.base.jsontext import dumps
from wardn.guards.placeholders import holds_placeholder
from wardn.policy.schema import Limits, Policy
from wardn.policy.validation import parse_policy


def policy_hash(document: Any) -> str:
    """The same as in `wardn-ledger/1`, so that ledgers of both formats agree about one policy."""
    canonical = json.dumps(document, sort_keys=True, separators=(",", ":"))
    return "sha256:" + hashlib.sha256(canonical.encode()).hexdigest()


def embedded(
    document: dict[str, Any], values: dict[str, str], mask: Callable[[Any], Any]
) -> tuple[dict[str, Any], dict[str, str]]:
    """A policy and its variables as a ledger keeps them. Rules stay as written, since replay needs them."""
    return {key: mask(part) if key in ("judge", "review") else part for key, part in document.items()}, mask(values)


def with_recorded_reasons(policy: Policy, document: dict[str, Any], values: dict[str, str]) -> Policy:
    """The policy with each rule's reason as a replay will spell it: from the masked `values` of the variables."""
    if not holds_placeholder(values):
        return policy
    recorded = zip(policy.rules, parse_policy(document, values).rules, strict=True)
    return replace(policy, rules=[replace(rule, reason=masked.reason) for rule, masked in recorded])


def policy_lines(policy: Policy, document: dict[str, Any]) -> list[str]:
    """A summary for people, one rule a line, with variables unexpanded."""
    budgets = {"": policy.budget, **{f"{name}.": budget for name, budget in policy.budgets.items()}}
    limits = [
        f"{owner}{scope}{name}={value}"
        for owner, budget in budgets.items()
        for scope, caps in (("", budget), ("per_agent.", budget.per_agent))
        for name in Limits.__struct_fields__
        if caps is not None and (value := getattr(caps, name)) is not None
    ]
    lines = [
        f"default: {policy.default}",
        f"budget: {' '.join(limits) or 'none'}",
        f"approval_timeout_s: {float(policy.approval_timeout_s)}",
    ]
    for rule, written in zip(policy.rules, document["rules"], strict=True):
        match = dumps({"args": {}, "server": None, "tool": None, **written["match"]}, sort=True).decode()
        line = f"{rule.id}: match={match} effect={rule.effect or '-'} -> {rule.disposition}"
        if rule.bound:
            line += f" max_calls={rule.bound.max_calls}"
        if rule.cost_per_call:
            line += f" cost={float(rule.cost_per_call)}"
        if undo := "+".join(key for key in ("capture", "inverse") if getattr(rule, key)):
            line += f" {undo}"
        lines.append(f"{line} — {written['reason']}")
    return lines
