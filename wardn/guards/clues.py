"""Clues: a cheap trigger that one scan finds, and a closer look at the text around it.

The scan runs on plain text and on undecoded JSON alike. So a trigger, and its gate, must still match at the same
character once the text is JSON-escaped. Encoders escape control characters, all that is not ASCII, and some of
" \\ / & ' + < = > and the backtick. A look always gets decoded text, though that may hold JSON in its turn.
"""

import re
from collections.abc import Callable
from functools import cached_property
from json import dumps
from typing import NamedTuple

# A look sees this many bytes on each side of its trigger's end, which keeps the whole search linear.
BEFORE, AFTER = 128, 320

QUOTE = r"""(?:\\*["'`]|\\+u00(?:22|27|60))"""
EQUALS = r"(?:=|\\+u003[dD])"
GREATER = r"(?:>|\\+u003[eE])"


class Finding(NamedTuple):
    start: int
    end: int
    label: str  # the kind of a secret, or the reason for an alarm


Look = Callable[[bytes, int], Finding | None]


class Pattern:
    """A bytes pattern, compiled on first use, since most are never needed in a run."""

    def __init__(self, source: str) -> None:
        self.source = source

    @cached_property
    def _compiled(self) -> re.Pattern[bytes]:
        return re.compile(self.source.encode())

    @cached_property
    def match(self) -> Callable[..., re.Match[bytes] | None]:
        return self._compiled.match

    @cached_property
    def fullmatch(self) -> Callable[..., re.Match[bytes] | None]:
        return self._compiled.fullmatch

    @cached_property
    def search(self) -> Callable[..., re.Match[bytes] | None]:
        return self._compiled.search

    @cached_property
    def findall(self) -> Callable[[bytes], list[bytes]]:
        return self._compiled.findall

    @cached_property
    def sub(self) -> Callable[..., bytes]:
        return self._compiled.sub


class Clue(NamedTuple):
    trigger: str  # a Hyperscan pattern; each costs start-up time unless it is a plain literal
    look: Look  # given a text and the end of the trigger in it
    gate: Pattern | None = None  # must match after the trigger; spares most looks, at a tenth of their cost

    def admits(self, data: bytes | memoryview, at: int) -> bool:
        return self.gate is None or self.gate.match(data, at) is not None


def literal(text: bytes) -> str:
    return "".join(f"\\x{byte:02x}" for byte in text)


def any_spelling(text: str) -> str:
    """A trigger for a text whose characters an encoder may write in several ways."""
    pieces = []
    for character in text:
        units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
        short = r"\/" if character == "/" else dumps(character, ensure_ascii=False)[1:-1]
        spellings = [
            *(literal(to_bytes(each)) for each in {character: 0, short: 0}),
            "".join(rf"\\u(?i:{unit})" for unit in units),
        ]
        pieces.append(f"(?:{'|'.join(spellings)})")
    return "".join(pieces)


def to_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def to_text(data: bytes | memoryview) -> str:
    return str(data, "utf-8", "surrogatepass")


def look_around(clue: Clue, text: bytes, at: int, before: int = BEFORE, after: int = AFTER) -> Finding | None:
    offset = max(at - before, 0)
    found = clue.look(text[offset : at + after], at - offset)
    return found and Finding(found.start + offset, found.end + offset, found.label)


def whole_finding(clue: Clue, text: bytes, at: int) -> Finding | None:
    """Look around a hit, and again in more text for as long as what was found may go on beyond what was seen."""
    before, after = BEFORE, AFTER
    found = look_around(clue, text, at)
    while found:
        if at + after < len(text) and found.end > at + after - 256:
            after *= 4
        elif at > before and found.start < at - before + 96:
            before *= 4
        else:
            break
        # A finding is never withdrawn: the hits inside it are then skipped, which pays for the longer looks.
        wider = look_around(clue, text, at, before, after)
        if not wider:
            break
        found = wider
    return found
