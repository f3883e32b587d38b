"""Laying one policy document over another. The result is one document, which a ledger embeds and replays from."""

from typing import Any

Document = dict[str, Any]

# Where the lower policy's items must not be lost.
_JOINED_LISTS = ("vars", "patterns", "personal", "allow", "hold", "refuse")


def laid_over(upper: Document, lower: Document, lower_name: str) -> Document:
    """The rules of `lower` follow those of `upper`, and its other keys are the defaults.

    A rule of `lower` whose id is taken gets `lower_name` before it, so that reusing an id never removes a rule.
    """
    rules = upper.get("rules", [])
    own = {rule["id"] for rule in rules if isinstance(rule, dict) and isinstance(rule.get("id"), str)}
    taken = own | {rule["id"] for rule in lower.get("rules", ())}
    following = []
    for rule in lower.get("rules", ()):
        if rule["id"] in own:
            rule = rule | {"id": unused_id(f"{lower_name}:{rule['id']}", taken)}
        following.append(rule)
    merged: Document = _merged({key: value for key, value in upper.items() if key != "extends"}, lower)
    return merged | {"rules": rules + following}


def tightened(document: Document, untrusted: Document) -> Document:
    """Add all that counts of a policy that nobody has trusted: its rules' verdicts, and its budget."""
    taken = {rule["id"] for rule in document["rules"]}
    rules = [
        {"id": unused_id(f"project:{rule['id']}", taken), "untrusted": True}
        | {key: rule[key] for key in ("match", "disposition", "reason") if key in rule}
        for rule in untrusted.get("rules", ())
    ]
    budget = {"untrusted_budget": untrusted["budget"]} if "budget" in untrusted else {}
    return budget | document | {"rules": rules + document["rules"]}


def unused_id(name: str, taken: set[str]) -> str:
    """The name, with a number if it is taken. It is added to `taken`."""
    found = next(each for n in range(1, len(taken) + 2) if (each := name + (f"-{n}" if n > 1 else "")) not in taken)
    taken.add(found)
    return found


def _merged(upper: Any, lower: Any, key: str = "") -> Any:
    """Objects merge key by key, with those of `upper` first, since in `shell_tools` the first glob wins."""
    if isinstance(upper, dict) and isinstance(lower, dict):
        return {
            name: _merged(upper[name], lower.get(name), name) if name in upper else lower[name]
            for name in {**upper, **lower}
        }
    if key in _JOINED_LISTS and isinstance(upper, list | dict) and isinstance(lower, list | dict):
        first, then = (list(each.values()) if isinstance(each, dict) else each for each in (upper, lower))
        return first + [item for item in then if item not in first]
    return upper
