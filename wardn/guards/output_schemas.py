"""A client checks a result against its tool's `outputSchema`, and would reject a placeholder where a number belongs."""

from typing import Any

from wardn.base.utf8 import to_bytes
from wardn.guards.secrets.names import telling_name

_PLACEHOLDER = {"type": "string", "pattern": r"\[masked:"}
_STRING_LIMITS = frozenset({"pattern", "format", "minLength", "maxLength"})
_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")
_NESTED = ("items", "prefixItems", "additionalProperties", "anyOf", "allOf")


def admitting_placeholders(tool: Any, *, everywhere: bool) -> Any:
    """The tool, with a placeholder allowed under each telling name, or `everywhere`, as a policy's patterns need."""
    schema = tool.get("outputSchema") if isinstance(tool, dict) else None
    widened = _widened(schema, everywhere)
    return tool if widened == schema else tool | {"outputSchema": widened}


def _widened(schema: Any, may_be_masked: bool) -> Any:
    if isinstance(schema, list):
        return [_widened(each, may_be_masked) for each in schema]
    if not isinstance(schema, dict):
        return schema
    widened = schema | {key: _widened(schema[key], may_be_masked) for key in _NESTED if key in schema}
    for key in _BY_NAME:
        if isinstance(members := schema.get(key), dict):
            widened[key] = {
                name: _widened(each, may_be_masked or _suggests_secret(name)) for name, each in members.items()
            }
    types = schema["type"] if isinstance(schema.get("type"), list) else [schema.get("type")]
    rejects = "integer" in types or "number" in types or "oneOf" in schema or not _STRING_LIMITS.isdisjoint(schema)
    return {"anyOf": [widened, _PLACEHOLDER]} if may_be_masked and rejects and "object" not in types else widened


def _suggests_secret(name: str) -> bool:
    return bool(telling_name(to_bytes(name)))
