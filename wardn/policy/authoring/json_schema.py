"""The JSON Schema of a policy, generated from the types that check it."""

import json

import msgspec

from wardn.policy.schema import Policy


def schema_text() -> str:
    generated = msgspec.json.schema(Policy)
    # Editors that read older drafts ignore whatever stands beside a `$ref`, so the top level is spelled out.
    top = generated["$defs"].pop("Policy")
    top |= {"required": ["format"], "anyOf": [{"required": ["extends"]}, {"required": ["default", "rules"]}]}
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **top, "$defs": generated["$defs"]}
    return json.dumps(schema, indent=2) + "\n"
