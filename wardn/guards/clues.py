"""Clues: a cheap trigger that one scan finds, and a closer look at the text around it.

The scan runs on plain text and on undecoded JSON alike. So a trigger, and its gate, must still match at the same
character once the text is JSON-escaped. Encoders escape control characters, all that is not ASCII, and some of
" \\ / & ' + < = > and the backtick. A look always gets decoded text, though that may hold JSON in its turn.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from json import dumps
from typing import NamedTuple

from msgspec import Struct

from wardn.base.utf8 import to_bytes
from wardn.guards.work import Work

# A look sees this many bytes on each side of its trigger's end, which keeps the whole search linear.
BEFORE, AFTER = 128, 320

QUOTE = r"""(?:\\*["'`]|\\+u00(?:22|27|60))"""
EQUALS = r"(?:=|\\+u003[dD])"
LESS = r"(?:<|\\+u003[cC])"
GREATER = r"(?:>|\\+u003[eE])"
SPACE = r"(?>\s|\\+[nrt])*+"


class Finding(Struct, frozen=True, order=True, gc=False):
    start: int
    end: int
    label: str  # the kind of a secret, or the reason for an alarm

    def moved(self, by: int) -> "Finding":
        return Finding(self.start + by, self.end + by, self.label)


def bytes_in(findings: Iterable[Finding | None]) -> int:
    return sum(each.end - each.start for each in findings if each)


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
    def finditer(self) -> Callable[..., Iterator[re.Match[bytes]]]:
        return self._compiled.finditer

    @cached_property
    def split(self) -> Callable[[bytes], list[bytes]]:
        return self._compiled.split

    @cached_property
    def sub(self) -> Callable[..., bytes]:
        return self._compiled.sub


def only_flags(_text: bytes, _at: int) -> None:
    """The look of a clue whose whole purpose is to have undecoded JSON decoded."""


class Clue(Struct, frozen=True):
    trigger: str  # a Hyperscan pattern; each costs start-up time unless it is a plain literal
    look: Look  # given a text and the end of the trigger in it
    gate: Pattern | None = None  # must match after the trigger; spares most looks, at a tenth of their cost

    def admits(self, data: bytes | memoryview, at: int) -> bool:
        return self.gate is None or self.gate.match(data, at) is not None


class Reading(NamedTuple):
    findings: list[Finding]
    end: int  # of what was read


class Layout(Struct, frozen=True):
    """A clue to something that may reach further than a look sees, and hold many secrets, such as a table."""

    trigger: str
    read: Callable[[bytes, int, int, Work], Reading]  # given a text, the end of the trigger, and where it last stopped
    gate: Pattern | None = None
    lead: Pattern | None = None  # must match the text up to the trigger's end, reversed; in a trigger it would be slow

    def admits(self, data: bytes | memoryview, at: int) -> bool:
        if self.gate and not self.gate.match(data, at):
            return False
        return self.lead is None or self.lead.match(bytes(data[max(at - AFTER, 0) : at])[::-1]) is not None


class Choice(Struct, frozen=True):
    """A trigger that several layouts share."""

    trigger: str
    candidates: Callable[[bytes | memoryview, int], Iterable[Layout]]  # those that a hit may be for

    def layout(self, data: bytes | memoryview, at: int) -> Layout | None:
        for layout in self.candidates(data, at):
            if layout.admits(data, at):
                return layout
        return None

    def admits(self, data: bytes | memoryview, at: int) -> bool:
        return self.layout(data, at) is not None


class Literal(Struct, frozen=True):
    """A clue to one spelling of a value that is known to be secret. Its trigger ends `offset` bytes into it."""

    trigger: str
    anchor: bytes  # what the trigger matches, if that is always the same bytes
    spelling: bytes
    offset: int
    kind: str
    is_word: bool  # it counts only where it is no part of a longer word

    def admits(self, _data: bytes | memoryview, _at: int) -> bool:
        return True

    def look(self, text: bytes, at: int) -> Finding | None:
        start = at - self.offset
        end = start + len(self.spelling)
        if start < 0 or not text.startswith(self.spelling, start):
            return None
        if self.is_word and (text[end : end + 1].isalnum() or not STARTS_WORD.match(text, start)):
            return None
        return Finding(start, end, self.kind)


# An escape, a URL-encoded character or a colour code in a program's source is no part of the word that follows it.
STARTS_WORD = Pattern(r"(?<![A-Za-z0-9])|(?<=\\[nrtbf])|(?<=\\u[0-9a-fA-F]{4})|(?<=%[0-9A-F]{2})|(?<=[\[;0-9][0-9]m)")
# The rest of a word, and the long words that follow it closely, as the lines of a key do.
_RUN = Pattern(r"\S*+(?>(?s:.){1,100}?[A-Za-z0-9+/]{32}\S*+)*+")
_STEP = 16384  # a regular expression holds the GIL, so it is given little at a time


def run_end(text: bytes, at: int) -> int:
    """How far a secret that has reached `at` could go on."""
    while (run := _RUN.match(text, at, at + _STEP)) and run.end() > at:
        at = run.end()
    return at


def run_start(text: bytes, at: int) -> int:
    """How far back a secret that reaches `at` could have started."""
    while (run := _RUN.match(text[max(at - _STEP, 0) : at][::-1])) and run.end():
        at -= run.end()
    return at


def literal(text: bytes) -> str:
    return "\\x" + text.hex(" ").replace(" ", "\\x")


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


def look_around(clue: Clue, text: bytes, at: int, before: int = BEFORE, after: int = AFTER) -> Finding | None:
    offset = max(at - before, 0)
    found = clue.look(text[offset : at + after], at - offset)
    return found and found.moved(offset)


def whole_finding(clue: Clue, text: bytes, at: int) -> Finding | None:
    """Look around a hit, and again in more text for as long as what was found may go on beyond what was seen."""
    before, after = BEFORE, AFTER
    found = look_around(clue, text, at)
    while found:
        if at + after < len(text) and found.end > at + after - 256:
            if after > _STEP:
                return Finding(found.start, run_end(text, found.end), found.label)
            after *= 4
        elif at > before and found.start < at - before + 96:
            if before > _STEP:
                return Finding(run_start(text, found.start), found.end, found.label)
            before *= 4
        else:
            break
        # A finding is never withdrawn: the hits inside it are then skipped, which pays for the longer looks.
        wider = look_around(clue, text, at, before, after)
        if not wider:
            break
        found = wider
    return found
