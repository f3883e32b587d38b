"""Drafting a policy from the tools that servers offer."""

import functools
from typing import TYPE_CHECKING, Any

import msgspec

from wardn.policy.loading import read_document
from wardn.policy.patterns import escape_glob
from wardn.policy.schema import Rule, listed
from wardn.policy.subjects import hinted

if TYPE_CHECKING:
    from wardn.policy.authoring.survey import Catalog, Offered

Document = dict[str, Any]

RECIPE_KEYS = ("capture", "inverse")

_REASONS = {
    "read": "its server says that it only reads",
    "write": "it may change something",
    "destructive": "its server says that it may destroy something",
}


def draft_from_tools(catalog: "Catalog") -> Document:
    """One rule a tool: reads run, the rest is held, and whatever is not listed is denied."""
    rules = []
    for server, tools in catalog.items():
        for name, tool in tools.items():
            found = hinted(tool.hints).effect
            effect = "write" if found == "unknown" else found
            rule = {
                "id": f"{server}-{name}",
                "match": {"server": server, "tool": escape_glob(name)},
                "effect": effect,
                "disposition": "allow" if effect == "read" else "quarantine",
                "reason": _REASONS[effect],
            }
            recipe = preset_recipe(name, tool.arguments)
            rules.append(rule | recipe if effect != "read" and _fits(rule | recipe, tools) else rule)
    return denying_all_but(rules)


def denying_all_but(rules: list[Document], **keys: Any) -> Document:
    taken = {"default"}
    for rule in rules:
        while rule["id"] in taken:
            rule["id"] += "-tool"
        taken.add(rule["id"])
    return {"format": "wardn-policy/1", "default": "deny", **keys, "rules": rules}


def preset_recipe(tool: str, arguments: frozenset[str]) -> Document:
    """The `careful` preset's capture and inverse for a tool with these arguments, if it has any."""
    rule = _preset_rules().get(tool)
    return {key: rule[key] for key in RECIPE_KEYS} if rule and arguments.issuperset(rule["match"]["args"]) else {}


def recipe_calls(rule: Rule) -> list[tuple[str, str, dict[str, Any]]]:
    """Each call that a rule's recipe may make: its place in the rule, its tool and its arguments."""
    calls: list[tuple[str, str, dict[str, Any]]] = []
    if rule.capture:
        calls.append(("capture", rule.capture.tool, rule.capture.args_from))
    for step in listed(rule.inverse):
        calls.append(("inverse", step.tool, step.args))
        if step.when_absent:
            calls.append(("when_absent", step.when_absent.tool, step.when_absent.args))
    return calls


@functools.cache
def _preset_rules() -> dict[str, Document]:
    return {rule["match"]["tool"]: rule for rule in read_document("careful")["rules"] if "inverse" in rule}


def _fits(rule: Document, tools: "dict[str, Offered]") -> bool:
    """Whether this server has all that the recipe calls, and is not another that shares one tool's name."""
    calls = recipe_calls(msgspec.convert(rule, Rule))
    return all(tool in tools and tools[tool].arguments.issuperset(args) for _, tool, args in calls)
