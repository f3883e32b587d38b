"""Drafting a policy from the tools that servers offer."""

import functools
import re
from typing import TYPE_CHECKING, Any

import msgspec

from wardn.policy.layers import Document
from wardn.policy.loading import read_document
from wardn.policy.patterns import escape_glob, names_tool
from wardn.policy.schema import Rule, listed
from wardn.policy.subjects import part_from_hints

if TYPE_CHECKING:
    from wardn.policy.authoring.survey import Catalog, Offered

RECIPE_KEYS = ("capture", "inverse")

_DIALECTS = {"postgres": "postgres", "mysql": "mysql", "mariadb": "mysql", "sqlite": "sqlite"}
_REASONS = {
    "read": "its server says that it only reads",
    "write": "it may change something",
    "destructive": "its server says that it may destroy something",
}


def draft_from_tools(catalog: "Catalog", extends: str) -> Document:
    """One rule a tool: reads run and the rest is held. What no rule decides, also of `extends`, is denied."""
    rules = []
    sql_tools = _sql_tools(catalog)
    for server, tools in catalog.items():
        for name, tool in tools.items():
            if names_tool(list(sql_tools), server, name):
                rules += _sql_rules(server, name)
                continue
            found = part_from_hints(tool.hints).effect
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
    return denying_all_but(rules, extends=extends, **({"sql_tools": sql_tools} if sql_tools else {}))


def _sql_tools(catalog: "Catalog") -> Document:
    """The tools that seem to take SQL. A name that means different things on two servers is given with its server."""
    guesses: dict[str, dict[str, Document | None]] = {}
    for server, tools in catalog.items():
        about_server = " ".join([server, *(f"{name} {tool.description}" for name, tool in tools.items())]).lower()
        dialect = next((dialect for word, dialect in _DIALECTS.items() if word in about_server), "postgres")
        for name, tool in tools.items():
            says_sql = re.search(r"(?i:sql|postgres)|SELECT", f"{name} {tool.description}")
            names = ("sql", "sql_query", "statement", "query") if says_sql else ("sql", "sql_query")
            argument = next(filter(tool.arguments.__contains__, names), None)
            guesses.setdefault(name, {})[server] = {"argument": argument, "dialect": dialect} if argument else None
    return {
        escape_glob(name if all(other == guess for other in by_server.values()) else f"{server}/{name}"): guess
        for name, by_server in guesses.items()
        for server, guess in by_server.items()
        if guess
    }


def _sql_rules(server: str, tool: str) -> list[Document]:
    name, match = f"{server}-{tool}", {"server": server, "tool": escape_glob(tool)}
    return [
        {"id": f"{name}-reads", "match": match | {"effect": "read"}, "disposition": "allow", "reason": "it only reads"},
        {"id": name, "match": match, "disposition": "quarantine", "reason": "the statement may change something"},
    ]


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


def recipe_calls(rule: Rule) -> list[tuple[str, str, str, dict[str, Any]]]:
    """Each call that a rule's recipe may make: its place in the rule, another server if any, its tool and arguments."""
    calls: list[tuple[str, str, str, dict[str, Any]]] = []
    if rule.capture:
        calls.append(("capture", "", rule.capture.tool, rule.capture.args_from))
    for step in listed(rule.inverse):
        calls.append(("inverse", step.server, step.tool, step.args))
        if step.when_absent:
            calls.append(("when_absent", step.server, step.when_absent.tool, step.when_absent.args))
    return calls


@functools.cache
def _preset_rules() -> dict[str, Document]:
    return {rule["match"]["tool"]: rule for rule in read_document("careful")["rules"] if "inverse" in rule}


def _fits(rule: Document, tools: "dict[str, Offered]") -> bool:
    """Whether this server has all that the recipe calls, and is not another that shares one tool's name."""
    calls = recipe_calls(msgspec.convert(rule, Rule))
    return all(tool in tools and tools[tool].arguments.issuperset(args) for *_, tool, args in calls)
