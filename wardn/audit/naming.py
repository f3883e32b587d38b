"""How recorded text is shown: as a call's name, its arguments, or JSON."""

import re
from typing import Any

from wardn.base.jsontext import dumps
from wardn.base.terminal import clipped

# JSON escapes only the first 32 control characters. These also act on a terminal, or turn a line around.
_ACTIVE = re.compile("[\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")


def json_text(value: Any, *, sort: bool = False) -> str:
    text = dumps(value, sort=sort).decode()
    return text if text.isascii() and "\x7f" not in text else _ACTIVE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def call_name(server: str, tool: str, agent: str) -> str:
    return clipped(f"{server}/{tool}", 200) + (f" by {clipped(agent, 100)}" if agent else "")


def reviewer_name(name: str, proved: bool | None) -> str:
    """`proved` is None where no person gave the name, and in the ledgers of 1.0.0."""
    return name + {True: " [proved by a token]", False: " [name only given]", None: ""}[proved]


def shown_args(args: dict[str, Any], width: int, *, sort: bool = True) -> str:
    """Compact JSON. If that is too wide, long values are cut first, so that a path still shows after them."""
    text = dumps(args, sort=sort).decode()
    if len(text) <= width and text.isprintable():
        return text
    if len(text) > width:
        room = max(width // len(args) - 16, 40)
        cut = {name: _cut(value, room) for name, value in args.items()}
        text = dumps(cut, sort=sort).decode()
    return clipped(text, width)


def _cut(value: Any, room: int) -> Any:
    text = value if isinstance(value, str) else dumps(value, sort=True).decode()
    return value if len(text) <= room else text[:room] + "…"
