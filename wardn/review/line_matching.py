"""Which lines two texts share, by Myers' method, whose cost depends on how much differs and not on how far apart."""

import difflib

MOST_EDITS = 1000  # lines that moved or are repeated; past this, the texts count as having nothing in common

_Runs = tuple[int, int, int, "_Runs"] | None


class LineMatcher(difflib.SequenceMatcher[str]):
    """difflib's own search is quadratic and skips common lines. This replaces it, and keeps its grouping into hunks."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__()
        self.a, self.b = self._old, self._new = old, new

    def get_matching_blocks(self) -> list[difflib.Match]:
        old, new = self._old, self._new
        # A line that only one side has cannot match, and leaving it out keeps the search short.
        shared = set(old) & set(new)
        in_old, in_new = ([n for n, line in enumerate(lines) if line in shared] for lines in (old, new))
        blocks: list[list[int]] = []
        for x, y in _common([old[n] for n in in_old], [new[n] for n in in_new]):
            i, j = in_old[x], in_new[y]
            if blocks and i - blocks[-1][0] == j - blocks[-1][1] == blocks[-1][2]:
                blocks[-1][2] += 1
            else:
                blocks.append([i, j, 1])
        return [difflib.Match(*block) for block in [*blocks, [len(old), len(new), 0]]]


def _common(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """The positions of a longest common subsequence."""
    # For each diagonal x - y: how far it has got in `old`, and the runs of equal lines on the way, as a linked list.
    reach: dict[int, tuple[int, _Runs]] = {1: (0, None)}
    for edits in range(MOST_EDITS + 1):
        for diagonal in range(-edits, edits + 1, 2):
            inserts = diagonal == -edits or (diagonal != edits and reach[diagonal - 1][0] < reach[diagonal + 1][0])
            x, runs = reach[diagonal + 1 if inserts else diagonal - 1]
            start = x = x + (not inserts)
            while x < len(old) and x - diagonal < len(new) and old[x] == new[x - diagonal]:
                x += 1
            runs = (start, x, diagonal, runs) if x > start else runs
            if x >= len(old) and x - diagonal >= len(new):
                return _positions(runs)
            reach[diagonal] = x, runs
    return []


def _positions(runs: _Runs) -> list[tuple[int, int]]:
    found: list[tuple[int, int]] = []
    while runs:
        start, end, diagonal, runs = runs
        found += ((x, x - diagonal) for x in reversed(range(start, end)))
    return found[::-1]
