"""Placeholders, `[masked:<kind>:<seq>.<n>]`: what stands where a secret was."""

import re
from collections.abc import Mapping
from typing import Any

from wardn.guards.strings import rewrite_strings, strings_in

OPENING = "[masked:"
PATTERN = r"\[masked:([A-Za-z0-9_.-]{1,64}):[0-9]{1,20}\.[0-9]{1,20}\]"
_PLACEHOLDER = re.compile(PATTERN)


def placeholder(kind: str, seq: int, number: int) -> str:
    # A policy names its own kinds, and whatever it calls them must be recognised again.
    kind = re.sub(r"[^A-Za-z0-9_.-]", "-", kind)[:64] or "secret"
    return f"{OPENING}{kind}:{seq}.{number}]"


def holds_placeholder(value: Any) -> bool:
    return any(OPENING in text and _PLACEHOLDER.search(text) for text in strings_in(value))


def restore(value: Any, found: Mapping[str, str]) -> Any:
    """Put back the true text of each placeholder in `found`. Others stay as they are."""
    if not found:
        return value

    def restored(text: str, _name: str) -> str:
        return _PLACEHOLDER.sub(lambda match: found.get(match[0], match[0]), text) if OPENING in text else text

    return rewrite_strings(value, restored)


def without_numbers(text: str) -> str:
    """Turn `[masked:kind:3.1]` into `[masked:kind]`, so that runs compare whatever their numbering."""
    return _PLACEHOLDER.sub(r"[masked:\1]", text)
