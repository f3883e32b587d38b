"""Clues: a cheap trigger that one scan finds, and a closer look at the text around it.

The scan runs on plain text and on undecoded JSON alike, so a trigger must still match, and end at the same character,
once its text is JSON-escaped any number of times. The fragments below spell the characters that encoders escape.
"""

import re
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

# A look sees this many bytes on each side of its trigger's end, which keeps the whole search linear.
BEFORE, AFTER = 128, 320

SPACE = r"(?:\s|\\+[nrt])"
QUOTE = r"""(?:\\*["'`]|\\+u00(?:22|27|60))"""
SLASH = r"(?:\\*/)"
EQUALS = r"(?:=|\\+u003[dD])"
LESS = r"(?:<|\\+u003[cC])"
GREATER = r"(?:>|\\+u003[eE])"


class Finding(NamedTuple):
    start: int
    end: int
    label: str  # the kind of a secret, or the reason for an alarm


Look = Callable[[bytes, int], Finding | None]


class Clue(NamedTuple):
    trigger: str  # a Hyperscan pattern; each costs start-up time unless it is a plain literal
    look: Look  # given a text and the end of the trigger in it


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
    def sub(self) -> Callable[[bytes, bytes], bytes]:
        return self._compiled.sub


def literal(text: bytes) -> str:
    return "".join(f"\\x{byte:02x}" for byte in text)


def to_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def to_text(data: bytes | memoryview) -> str:
    return str(data, "utf-8", "surrogatepass")


def look_around(clue: Clue, text: bytes, at: int, before: int = BEFORE, after: int = AFTER) -> Finding | None:
    offset = max(at - before, 0)
    found = clue.look(text[offset : at + after], at - offset)
    return found and Finding(found.start + offset, found.end + offset, found.label)
