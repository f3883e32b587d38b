"""How a recorded call is named in a line of text."""

from typing import Any

from wardn.base.jsontext import dumps
from wardn.base.terminal import clipped


def call_name(server: str, tool: str, agent: str) -> str:
    return clipped(f"{server}/{tool}", 200) + (f" by {clipped(agent, 100)}" if agent else "")


def shown_args(args: dict[str, Any], width: int) -> str:
    """Sorted, compact JSON. If that is too wide, long values are cut first, so that a path still shows after them."""
    text = dumps(args, sort=True).decode()
    if len(text) <= width and text.isprintable():
        return text
    if len(text) > width:
        room = max(width // len(args) - 16, 40)
        cut = {name: _cut(value, room) for name, value in args.items()}
        text = dumps(cut, sort=True).decode()
    return clipped(text, width)


def _cut(value: Any, room: int) -> Any:
    text = value if isinstance(value, str) else dumps(value, sort=True).decode()
    return value if len(text) <= room else text[:room] + "…"
