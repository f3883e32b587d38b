"""From a parsed document to a Policy, or to an error that names the place."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from wardn.policy.patterns import escape_glob
from wardn.policy.problems import policy_problems
from wardn.policy.schema import CONTENT_KEYS, Policy
from wardn.policy.shape_errors import fail_at, raise_shape_error

_GLOB_KEYS = ("glob", "tool", "agent", "group", "from", *CONTENT_KEYS)
_ESCAPES: dict[str, Callable[[str], str]] = {"regex": re.escape, **dict.fromkeys(_GLOB_KEYS, escape_glob)}
_DEFAULTS = {"format": "wardn-policy/1", "default": "deny", "rules": []}  # what a layer may leave to the one below
_VARIABLE = re.compile(r"\$\{(\w+)\}")


def parse_policy(document: Any, values: Mapping[str, str]) -> Policy:
    """Check a document and put in the values of its variables."""
    names = document.get("vars") if isinstance(document, dict) else None
    if names and isinstance(names, list):
        for name in map(str, names):
            if name not in values:
                fail_at("vars", f"{name} has no value; pass --var {name}=VALUE")
        document = _with_variables(document, {str(name): values[str(name)] for name in names})
    policy = _convert(document)
    for place, problem in policy_problems(policy):
        fail_at(place, problem)
    return policy


def check_shape(document: Any) -> None:
    """Check the keys and types of one layer of a policy, so that a mistake is reported in its own file."""
    if isinstance(document, dict):
        document = _DEFAULTS | document
        rules = document["rules"]
        has_ids = isinstance(rules, list) and all(isinstance(r, dict) and isinstance(r.get("id"), str) for r in rules)
        if document.get("vars") and has_ids:
            return  # its types are known only once its variables have their values
    _convert(document)


def check_fragment(document: dict[str, Any]) -> None:
    """Check a layer of a policy as far as is possible without the layers below it and the values of its variables."""
    check_shape(document)
    if not document.get("vars"):
        policy = _convert(_DEFAULTS | document)
        for place, problem in policy_problems(policy):
            if not place.endswith((".charges", ".match", ".unmask")) and place != "judge":
                fail_at(place, problem)


def _convert(document: Any) -> Policy:
    try:
        return msgspec.convert(document, Policy)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise_shape_error(document, Policy, "", error)


def _with_variables(value: Any, values: dict[str, str], key: str = "", matching: bool = False) -> Any:
    """Replace each `${NAME}`. `key` is the key that the value stands under; `matching` says that it is a pattern."""
    if isinstance(value, dict) and key == "rules" and value.get("untrusted"):
        return value | {
            "match": _with_variables(value.get("match"), values, "match", True)
        }  # a reason would show the values
    if isinstance(value, dict):
        return {
            name: _with_variables(
                item, values, name, (matching or name in ("match", "reviewers")) and key != "examples"
            )
            for name, item in value.items()
        }
    if isinstance(value, list):
        return [_with_variables(item, values, key, matching) for item in value]
    if not isinstance(value, str):
        return value
    # A folder called `a[1]` must not turn into a pattern.
    quote = _ESCAPES.get(key, str) if matching else str
    return _VARIABLE.sub(lambda found: quote(values[found[1]]) if found[1] in values else found[0], value)
