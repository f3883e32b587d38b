"""Shorten a call for a list: a one-line summary, and arguments with the long parts cut."""

import itertools
from typing import Any

import msgspec

from wardn.audit.naming import shortened, telling_values
from wardn.base.jsontext import dumps
from wardn.base.terminal import cut
from wardn.review.protocol import Item

WHOLE_BYTES = 2048
MOST_FIELDS = 12
FIELD_CHARS = 200
SUMMARY_CHARS = 160
NOTE_CHARS = 1000


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else dumps(value).decode()


def summary(args: dict[str, Any]) -> str:
    """What the call acts on, where its arguments' names tell; otherwise how they begin."""
    telling = telling_values(args)
    if telling:
        return shortened(" → ".join(telling), SUMMARY_CHARS)
    return cut(as_text(args) if args else "", SUMMARY_CHARS)


def brief(item: Item) -> Item:
    """The item as lists carry it. `show` gives the whole."""
    args = item.args
    if len(dumps(args)) > WHOLE_BYTES:
        first = itertools.islice(args.items(), MOST_FIELDS)
        args = {cut(name, FIELD_CHARS): _short(value) for name, value in first}
    notes = [cut(note, NOTE_CHARS) for note in item.notes]
    return msgspec.structs.replace(item, args=args, notes=notes, cut=args is not item.args or notes != item.notes)


def full_name(item: Item) -> str:
    return f"{item.server}/{item.tool}" if item.server else item.tool


def is_alike(other: Item, item: Item) -> bool:
    """Whether `other` is another waiting call that an allowance for `item` would release."""
    same = ("state", "server", "tool", "agent", "rule", "effect", "tainted", "marks", "over", "needs")
    return other.id != item.id and other.cost <= item.cost and all(getattr(other, n) == getattr(item, n) for n in same)


def cautions(item: Item) -> list[str]:
    """What a person should weigh before approving, most serious first."""
    found = []
    if item.tainted:
        found.append("This agent has read content that may carry planted instructions.")
    if item.marks:
        found.append(f"This agent bears the marks: {', '.join(item.marks)}.")
    if item.over:
        found.append(f"Approving it lets one call pass a limit: {item.over}.")
    if item.needs or item.agreed:
        agreed, needs = ", ".join(item.agreed), ", and ".join(item.needs)
        found.append(" ".join(filter(None, [agreed and f"Agreed: {agreed}.", needs and f"It needs {needs}."])))
    if item.effect != "read" and not item.undoable:
        found.append("This call cannot be undone.")
    if item.twins:
        found.append(f"An identical call waits too (twins {item.twins}). Approving one runs it once for all.")
    return found + item.notes


def _short(value: Any) -> Any:
    text = as_text(value)
    return value if len(text) <= FIELD_CHARS else cut(text, FIELD_CHARS)
