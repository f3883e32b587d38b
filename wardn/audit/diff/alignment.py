"""Which items of two sequences of hashes have no counterpart in the other. Arrays keep it to a few bytes an item."""

import itertools
import operator
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

MAX_EDITS = 1000  # the search for the fewest moves takes time in the square of this
BUCKET_ITEMS = 20_000  # a dict holds about this many at a time

Numbers = Sequence[int]


def numbers(items: Iterable[int] = ()) -> "array[int]":
    return array("q", items)


def unmatched(a: Numbers, b: Numbers, *, in_order: bool) -> tuple[bytes, bytes]:
    """For either sequence, a byte for each item: 1 if it has no counterpart."""
    start = _common_run(a, b)
    end = min(_common_run(reversed(a), reversed(b)), len(a) - start, len(b) - start)
    a, b = a[start : len(a) - end], b[start : len(b) - end]
    only_a, only_b = _out_of_order(a, b) if in_order else _surplus(a, b)
    return bytes(start) + only_a + bytes(end), bytes(start) + only_b + bytes(end)


def pairs(a: Numbers, b: Numbers) -> Iterator[tuple[int, int]]:
    """The positions of equal items, first with first."""
    for places_a, places_b in _buckets(a, b):
        waiting: defaultdict[int, list[int]] = defaultdict(list)
        for place in reversed(places_a):
            waiting[a[place]].append(place)
        for place in places_b:
            if partners := waiting.get(b[place]):
                yield partners.pop(), place


def marked(flags: Iterable[int]) -> "array[int]":
    return array("I", itertools.compress(itertools.count(), flags))


def _buckets(a: Numbers, b: Numbers) -> Iterator[tuple[Numbers, Numbers]]:
    """All positions, in groups that keep equal items together."""
    count = 1 + max(len(a), len(b)) // BUCKET_ITEMS
    sides = [[array("I") for _ in range(count)] for _ in range(2)]
    for items, buckets in zip((a, b), sides, strict=True):
        for place, item in enumerate(items):
            buckets[item % count].append(place)
    return zip(*sides, strict=True)


def _common_run(a: Iterable[int], b: Iterable[int]) -> int:
    return sum(itertools.takewhile(bool, map(operator.eq, a, b)))


def _all_but(a: Numbers, b: Numbers, matched: Iterable[tuple[int, int]]) -> tuple[bytearray, bytearray]:
    only_a, only_b = bytearray(b"\1") * len(a), bytearray(b"\1") * len(b)
    for x, y in matched:
        only_a[x] = only_b[y] = 0
    return only_a, only_b


def _surplus(a: Numbers, b: Numbers) -> tuple[bytearray, bytearray]:
    return _all_but(a, b, pairs(a, b))


def _out_of_order(a: Numbers, b: Numbers) -> tuple[bytearray, bytearray]:
    xs, ys = _shared(a, b)
    runs = _longest_common(numbers(a[x] for x in xs), numbers(b[y] for y in ys))
    if runs is not None:
        return _all_but(a, b, ((xs[x + n], ys[y + n]) for x, y, length in runs for n in range(length)))
    # Far apart: compare what both have, place by place.
    xs, ys = (marked(map(operator.not_, extra)) for extra in _surplus(a, b))
    return _all_but(a, b, ((x, y) for x, y in zip(xs, ys, strict=True) if a[x] == b[y]))


def _shared(a: Numbers, b: Numbers) -> tuple[Numbers, Numbers]:
    """The positions of the items that occur on both sides."""
    in_a, in_b = bytearray(len(a)), bytearray(len(b))
    for places_a, places_b in _buckets(a, b):
        both = {a[place] for place in places_a}.intersection(b[place] for place in places_b)
        for items, places, flags in ((a, places_a, in_a), (b, places_b, in_b)):
            for place in places:
                flags[place] = items[place] in both
    return marked(in_a), marked(in_b)


def _longest_common(a: Numbers, b: Numbers) -> list[tuple[int, int, int]] | None:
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
