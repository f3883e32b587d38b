"""Pins: the tool definitions and server instructions that a person has accepted, in a file beside the policy."""

import json
from pathlib import Path
from typing import Any, Literal

import msgspec

from wardn.base.errors import WardnError
from wardn.base.files import read_jsonc, replacing
from wardn.mcp.wire.eras import legacy_tool
from wardn.mcp.wire.messages import Json, member

Pins = dict[str, dict[str, Json]]  # by server, then by the server's own name for the tool

MAX_DIFFERENCE = 8000
WITHHELD = "This tool is not pinned, so wardn withholds its description and holds calls to it for a person."
# These vary with the protocol revision or from start to start, and clients do not show them to the model.
_UNPINNED = ("_meta", "execution", "icons")
_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")


class PinsFile(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    format: Literal["wardn-pins/1"]
    servers: Pins
    instructions: dict[str, str] = {}  # by server; 1.0 did not pin them


def pins_path(policy: Path) -> Path:
    """policy.json has its pins in policy.pins.json."""
    return policy.with_name(f"{policy.stem}.pins.json")


def read_pins(path: Path) -> PinsFile | None:
    """None if there is no such file."""
    if not path.exists():
        return None
    try:
        return msgspec.convert(read_jsonc(path, "pins file"), PinsFile)
    except msgspec.ValidationError as error:
        raise WardnError(f"pins file {path}: {error}") from None


def write_pins(path: Path, pins: PinsFile) -> None:
    """Sorted and indented, to read well in a diff; replaced in one step, since a live run may be reading."""
    text = json.dumps(msgspec.to_builtins(pins), indent=2, sort_keys=True) + "\n"
    path = path.resolve()
    try:
        with replacing(path) as draft:
            draft.write_text(text)
    except OSError as error:
        raise WardnError(f"cannot write pins file {path}: {error.strerror}") from None


def pinned_part(definition: Json) -> Json:
    """The part of a definition that a pin holds."""
    return {key: value for key, value in legacy_tool(definition).items() if key not in _UNPINNED and value is not None}


def instructions_of(hello: Json) -> str:
    return text if isinstance(text := hello.get("instructions"), str) else ""


def difference(pinned: Json | None, current: Json) -> str:
    """For a person: the lines of each field that differs, old with `-` and new with `+`."""
    old = _leaves(pinned or {})
    new = _leaves(current)
    lines = []
    for place in dict.fromkeys([*old, *new]):
        if old.get(place) != new.get(place):
            lines += [f"{sign} {place}: {side[place]}" for sign, side in (("-", old), ("+", new)) if place in side]
    text = "\n".join(lines)
    return text if len(text) <= MAX_DIFFERENCE else f"{text[:MAX_DIFFERENCE]}\n… and {len(text) - MAX_DIFFERENCE} more"


def stand_in(pinned: Json | None, current: Json) -> Json:
    """What the agent sees of a tool that differs from its pin: the pin, or else a shape without any prose."""
    bare = {"description": WITHHELD, "inputSchema": _shape(member(current, "inputSchema")) | {"type": "object"}}
    return pinned or bare


def _shape(schema: Json) -> Json:
    shape: Json = {"type": schema["type"]} if schema.get("type") in _TYPES else {}
    if properties := member(schema, "properties"):
        names = [name for name in properties if len(name) <= 40 and name.replace("-", "_").isidentifier()]
        shape["properties"] = {name: _shape(member(properties, name)) for name in names}
        if isinstance(required := schema.get("required"), list):
            shape["required"] = [name for name in names if name in required]
    if shape.get("type") == "array":
        shape["items"] = _shape(member(schema, "items"))
    return shape


def _leaves(value: Any, place: str = "") -> dict[str, str]:
    if not isinstance(value, dict) or (place and not value):
        return {place: json.dumps(value, ensure_ascii=False, sort_keys=True)}
    inner = (_leaves(item, f"{place}.{key}" if place else key or '""') for key, item in value.items())
    return {name: text for leaves in inner for name, text in leaves.items()}
