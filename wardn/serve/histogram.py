"""A Prometheus histogram of seconds."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

BUCKETS_S = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300, float("inf"))

Sample = tuple[str, dict[str, Any], Any]  # a suffix to the metric's name, labels and a value


class Histogram:
    def __init__(self) -> None:
        self._counts = [0] * len(BUCKETS_S)
        self._sum = 0.0

    def observe(self, seconds: float) -> None:
        self._counts[bisect_left(BUCKETS_S, seconds)] += 1
        self._sum += seconds

    def samples(self) -> Iterator[Sample]:
        for bound, count in zip(BUCKETS_S, accumulate(self._counts), strict=True):
            yield "_bucket", {"le": str(bound).replace("inf", "+Inf")}, count
        yield "_sum", {}, self._sum
        yield "_count", {}, sum(self._counts)
