"""Searching for the secrets that a call has already shown."""

from collections.abc import Mapping

from wardn.guards.clues import Pattern
from wardn.guards.scanner import FewLiterals, Scanner
from wardn.guards.search import SECRET, ClueSet
from wardn.guards.secrets.known import repeats_of

MANY = 256  # past so many secrets, to compile a scanner for them all costs more than to sift them first
_FEW = 4  # up to so many spellings are searched for one by one
_WIDTH = 8
_NEVER_RESPELLED = Pattern(rf"[A-Za-z0-9_.-]{{{_WIDTH}}}")
_PIECE = 1 << 16  # the GIL is held for one piece at a time


def search_for(kinds: Mapping[bytes, str]) -> ClueSet | None:
    """What finds these secrets again, each under its kind."""
    clues = [clue for secret, kind in kinds.items() for clue in repeats_of(secret, kind)]
    if not clues:
        return None
    if len(clues) <= _FEW and all(clue.anchor for clue in clues):
        return ClueSet(((SECRET, clue) for clue in clues), FewLiterals([clue.anchor for clue in clues]))
    return ClueSet(((SECRET, clue) for clue in clues), Scanner([*enumerate(clue.trigger for clue in clues)]))


def sifted(kinds: Mapping[bytes, str], text: bytes) -> dict[bytes, str]:
    """The secrets that the text may hold in any spelling. Each is looked up by eight of its bytes, as a number."""
    samples = {
        secret: memoryview(sample[0]).cast("Q")[0]
        for secret in kinds
        if b"%" not in secret and (sample := _NEVER_RESPELLED.search(secret))
    }
    wanted, seen, view = set(samples.values()), set[int](), memoryview(text)
    for start in range(0, len(text), _PIECE):
        for offset in range(start, start + _WIDTH):
            piece = view[offset : offset + _PIECE]
            seen |= wanted.intersection(piece[: len(piece) - len(piece) % _WIDTH].cast("Q"))
    return {secret: kind for secret, kind in kinds.items() if secret not in samples or samples[secret] in seen}
