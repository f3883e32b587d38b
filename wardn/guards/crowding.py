"""Bounding the work on text that is crowded with triggers. What is not examined is reported, and never passed."""

from collections.abc import Callable

from wardn.guards.clues import AFTER, BEFORE, Finding, run_end, run_start
from wardn.guards.scanner import Hit, Scans
from wardn.guards.work import APART, GATE, Work

UNREAD = "unread"

# Whether a hit passes its gate, and so costs a look.
Admits = Callable[[bytes, Hit], bool]

_SPARSE = 256  # a whole text with at most one hit in this many bytes needs no further thought
_BLOCK = 8192
# A block with more hits or looks than this is crowded. Real logs, env files and exports have longer lines.
_BYTES_PER_HIT, _BYTES_PER_LOOK = 12, 24
_CROWDED_HITS = 1500  # so many hits in crowded text are examined all the same
_LAST_HITS = 4  # and so are the last of a crowd, which may open a table or a key that follows it


class Allowance:
    """How much more crowded text one search may examine."""

    def __init__(self, work: Work) -> None:
        self.work = work
        self._left = _CROWDED_HITS

    def add(self, hits: int) -> None:
        self._left += hits

    def all_hits(self, scanner: Scans, data: bytes) -> list[Hit] | None:
        """Every hit in the text, or None if it has to be taken block by block."""
        free = 3 + len(data) // _SPARSE
        hits = scanner.hits(data, free + self._left)
        if hits and len(hits) > free:
            self._left -= len(hits) - free
        return hits

    def hits_by_block(self, scanner: Scans, data: bytes, admits: Admits) -> tuple[list[Hit], list[Finding]]:
        """The hits to examine, and the stretches that go unread, with all that a secret in them could cover."""
        hits: list[Hit] = []
        crowds: list[list[int]] = []  # the starts of their first and last blocks
        for start in range(0, len(data), _BLOCK):
            follows_crowd = bool(crowds) and crowds[-1][1] == start - _BLOCK
            found = self._block(scanner, data, start, follows_crowd, admits)
            if found is not None:
                hits += found
            elif follows_crowd:
                crowds[-1][1] = start
            else:
                crowds.append([start, start])
        unread = []
        for first, last in crowds:
            opening, closing = _hits_in(scanner, data, first), _hits_in(scanner, data, last)[-_LAST_HITS:]
            start = max(opening[0][0] if opening else 0, first) - BEFORE
            end = (closing[-1][0] if closing else last + _BLOCK) + AFTER
            unread.append(Finding(run_start(data, max(start, 0)), run_end(data, min(end, len(data))), UNREAD))
            hits += (hit for hit in closing if admits(data, hit))
        return hits, unread

    def _block(self, scanner: Scans, data: bytes, start: int, follows_crowd: bool, admits: Admits) -> list[Hit] | None:
        """In a crowd each hit counts as a look, which spares the gates."""
        lead = start - BEFORE if follows_crowd else _lead(data, start)
        piece = memoryview(data)[lead : start + _BLOCK]
        most_looks = len(piece) // _BYTES_PER_LOOK
        most_hits = most_looks if follows_crowd else len(piece) // _BYTES_PER_HIT
        found = scanner.hits(piece, max(most_hits, self._left))
        hits, looks = [], 0
        for at, number in found or ():
            if at + lead > start and admits(data, hit := (at + lead, number)):
                hits.append(hit)
                if (looks := looks + 1) > max(most_looks, self._left):
                    break
        if found is None or looks > max(most_looks, self._left):
            self._left = 0
            return None
        self.work.spend(len(found) * (GATE if looks * APART > len(piece) else 1))  # ordinary text pays for the rest
        if looks > most_looks or len(found) > most_hits:
            self._left = max(self._left - max(looks, len(found)), 0)
        return hits


def _lead(data: bytes, start: int) -> int:
    """Where to begin a scan so that it sees the whole of each trigger that ends after `start`."""
    earliest, latest = max(start - _BLOCK, 0), max(start - BEFORE, 0)
    return max(data.rfind(b" ", earliest, latest), data.rfind(b"\n", earliest, latest), earliest)


def _hits_in(scanner: Scans, data: bytes, start: int) -> list[Hit]:
    lead = _lead(data, start)
    hits = scanner.hits(memoryview(data)[lead : start + _BLOCK], 2 * _BLOCK) or ()
    return sorted((at + lead, number) for at, number in hits)
