"""Searching for the secrets that a call has already shown."""

from collections.abc import Mapping
from sys import byteorder
from typing import Literal

from wardn.guards.clues import Pattern
from wardn.guards.scanner import Literals
from wardn.guards.search import SECRET, ClueSet
from wardn.guards.secrets.known import repeats_of

MANY = 256  # past so many secrets, to compile a scanner for them all costs more than to sift them first
_FEW = 12  # so few are not worth sifting
_SAMPLES: tuple[tuple[int, Literal["Q", "I"], Pattern], ...] = (
    (8, "Q", Pattern("[A-Za-z0-9_.-]{8}")),
    (4, "I", Pattern("[A-Za-z0-9_.-]{4}")),
)
_PIECE = 1 << 16  # the GIL is held for one piece at a time


def search_for(kinds: Mapping[bytes, str]) -> ClueSet | None:
    """What finds these secrets again, each under its kind."""
    clues = [clue for secret, kind in kinds.items() for clue in repeats_of(secret, kind)]
    if not clues:
        return None
    scanner = Literals([clue.anchor for clue in clues], [clue.trigger for clue in clues])
    return ClueSet([(SECRET, clue) for clue in clues], scanner)


def sifted(kinds: Mapping[bytes, str], text: bytes) -> dict[bytes, str]:
    """The secrets that the text may hold in any spelling. Each is looked up by eight or four of its bytes."""
    left = {secret for secret in kinds if b"%" not in secret}
    absent = set[bytes]()
    for width, code, never_respelled in _SAMPLES:
        samples = {secret: found[0] for secret in left if (found := never_respelled.search(secret))}
        left.difference_update(samples)
        if len(samples) > _FEW:
            seen = _among(set(memoryview(b"".join(samples.values())).cast(code)), text, width, code)
            absent.update(secret for secret, sample in samples.items() if int.from_bytes(sample, byteorder) not in seen)
    return {secret: kind for secret, kind in kinds.items() if secret not in absent}


def _among(wanted: set[int], text: bytes, width: int, code: Literal["Q", "I"]) -> set[int]:
    seen, view = set[int](), memoryview(text)
    for start in range(0, len(text), _PIECE):
        for offset in range(start, start + width):
            piece = view[offset : offset + _PIECE]
            seen |= wanted.intersection(piece[: len(piece) - len(piece) % width].cast(code))
    return seen
