"""Short ways to write policies."""


def rule(name, disposition="allow", *, reason="because", match=None, **keys):
    """`server`, `tool`, `args` and the other keys of a match may be given beside the rule's own."""
    for key in ("server", "tool", "args", "path", "command", "host", "table", "column", "agent", "group", "tainted"):
        if key in keys:
            match = {**(match or {}), key: keys.pop(key)}
    return {"id": name, "match": match or {}, "disposition": disposition, "reason": reason, **keys}


def policy(*rules, default="deny", **keys):
    return {"format": "wardn-policy/1", "default": default, "rules": list(rules), **keys}
