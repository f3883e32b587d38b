"""How recorded text is shown: as a call's name, its arguments, or JSON."""

import re
from typing import Any

from wardn.base.jsontext import dumps
from wardn.base.terminal import clipped

# JSON escapes only the first 32 control characters. These also act on a terminal, or turn a line around.
_ACTIVE = re.compile("[\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")
_TELLING = (
    *("command", "cmd", "path", "file_path", "notebook_path", "source", "destination"),
    *("url", "uri", "query", "sql", "pattern", "key", "name", "to"),
)


def json_text(value: Any, *, sort: bool = False) -> str:
    text = dumps(value, sort=sort).decode()
    return text if text.isascii() and "\x7f" not in text else _ACTIVE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def call_name(server: str, tool: str, agent: str) -> str:
    return clipped(f"{server}/{tool}", 200) + (f" by {clipped(agent, 100)}" if agent else "")


def reviewer_name(name: str, proved: bool | None) -> str:
    """`proved` is None where no person gave the name, and in the ledgers of 1.0.0."""
    return name + {True: " [proved by a token]", False: " [name only given]", None: ""}[proved]


def telling_values(args: dict[str, Any]) -> list[str]:
    """What a call acts on, where its arguments' names tell: two values at most."""
    values = [args[name] for name in _TELLING if name in args][:2]
    return [value if isinstance(value, str) else dumps(value).decode() for value in values]


def shortened(text: str, width: int) -> str:
    """Paths and commands tend to differ at their ends, so the cut is near the start."""
    head = width // 4
    return text if len(text) <= width else f"{text[:head]}…{text[len(text) - (width - head - 1) :]}"


def shown_args(args: dict[str, Any], width: int, *, sort: bool = True) -> str:
    """Compact JSON. If that is too wide, long values are cut first, so that a path still shows after them."""
    text = dumps(args, sort=sort).decode()
    if len(text) <= width and text.isprintable():
        return text
    if len(text) > width:
        room = max(width // len(args) - 16, 40)
        cut = {name: _cut(name, value, room) for name, value in args.items()}
        text = dumps(cut, sort=sort).decode()
    return clipped(text, width)


def _cut(name: str, value: Any, room: int) -> Any:
    text = value if isinstance(value, str) else dumps(value, sort=True).decode()
    if len(text) <= room:
        return value
    return shortened(text, room + 1) if name.endswith("path") else text[:room] + "…"
