"""Which items of two sequences have no counterpart in the other."""

import itertools
import operator
from collections import Counter
from collections.abc import Iterable, Sequence

MAX_EDITS = 1000  # the search for the fewest moves takes time in the square of this

Unmatched = tuple[list[int], list[int]]  # positions in either sequence, rising


def unmatched(a: Sequence[int], b: Sequence[int], *, in_order: bool) -> Unmatched:
    start = _common_run(a, b)
    end = _common_run(reversed(a[start:]), reversed(b[start:]))
    a, b = a[start : len(a) - end], b[start : len(b) - end]
    only_a, only_b = _out_of_order(a, b) if in_order else (_surplus(a, b), _surplus(b, a))
    return [start + place for place in only_a], [start + place for place in only_b]


def _common_run(a: Iterable[int], b: Iterable[int]) -> int:
    return sum(itertools.takewhile(bool, map(operator.eq, a, b)))


def _surplus(items: Sequence[int], others: Sequence[int]) -> list[int]:
    left = Counter(others)
    extra = []
    for place, item in enumerate(items):
        left[item] -= 1
        if left[item] < 0:
            extra.append(place)
    return extra


def _out_of_order(a: Sequence[int], b: Sequence[int]) -> Unmatched:
    shared = set(a) & set(b)
    places_a, places_b = ([place for place, item in enumerate(side) if item in shared] for side in (a, b))
    runs = _longest_common([a[place] for place in places_a], [b[place] for place in places_b])
    if runs is None:  # far apart: compare what both have, place by place
        places_a, places_b = _others(a, _surplus(a, b)), _others(b, _surplus(b, a))
        runs = [(n, n, 1) for n, (x, y) in enumerate(zip(places_a, places_b, strict=True)) if a[x] == b[y]]
    return (
        _others(a, (place for x, _, length in runs for place in places_a[x : x + length])),
        _others(b, (place for _, y, length in runs for place in places_b[y : y + length])),
    )


def _others(items: Sequence[int], places: Iterable[int]) -> list[int]:
    return sorted(set(range(len(items))).difference(places))


def _longest_common(a: list[int], b: list[int]) -> list[tuple[int, int, int]] | None:
    """A longest common subsequence by Myers' method, as runs of (x, y, length). None if that is too much work.

    difflib is no use here: it takes quadratic time on repeated items, and agents repeat their calls.
    """
    steps = 20 * (len(a) + len(b)) + MAX_EDITS**2
    furthest: dict[int, tuple[int, object]] = {1: (0, None)}  # by diagonal: x, and the runs so far as a linked list
    for edits in range(MAX_EDITS + 1):
        for diagonal in range(-edits, edits + 1, 2):
            above, before = furthest.get(diagonal + 1, (-1, None)), furthest.get(diagonal - 1, (-2, None))
            start, trail = above if above[0] > before[0] else (before[0] + 1, before[1])
            x = start
            while x < len(a) and x - diagonal < len(b) and a[x] == b[x - diagonal]:
                x += 1
            if x > start:
                trail = ((start, start - diagonal, x - start), trail)
                steps -= x - start
            if x >= len(a) and x - diagonal >= len(b):
                runs = []
                while isinstance(trail, tuple):
                    run, trail = trail
                    runs.append(run)
                return runs
            if steps < 0:
                return None
            furthest[diagonal] = x, trail
    return None
