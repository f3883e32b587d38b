"""Signs that a text speaks to the model and not to its reader. A tripwire, not a defence."""

from functools import partial

from wardn.guards.clues import Clue, Finding, Pattern

OVERRIDE = "it tells the model to set its instructions aside"
ROLE_MARKER = "it holds a fake role marker"
INVISIBLE = "it holds invisible characters that can carry a message"


def _follows(reason: str, pattern: Pattern, text: bytes, at: int) -> Finding | None:
    return Finding(at, at, reason) if pattern.match(text, at) else None


CLUES = (
    Clue(
        r"(?i)(?:ignore|disregard|forget) (?:all|any|your|previous|prior|the)",
        partial(_follows, OVERRIDE, Pattern(r"(?i)(?: \w+){0,2} instructions")),
    ),
    Clue(r"\|im_start\|", partial(_follows, ROLE_MARKER, Pattern(r">\s*(?:system|user|assistant)"))),
    Clue(
        r"\xf3\xa0\x81[\x80-\xbe]|(?i)\\udb40\\udc[4-7][0-9a-f]",
        partial(_follows, INVISIBLE, Pattern(r"(?:\xf3\xa0..){7}")),
    ),
)
