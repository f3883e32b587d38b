"""Passing over most of a long list: encoding and scanning a batch of items is far quicker than a walk in Python."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec

from wardn.guards.search import EVERYTHING

_BATCH = 16


class Batches:
    """The lists of one value, which must not change meanwhile. Each batch is encoded and sniffed once."""

    def __init__(self, sniff: Callable[[bytes], int]) -> None:
        self.passed_over: list[bytes] = []  # as JSON
        self._sniff = sniff
        self._seen: dict[tuple[int, range], tuple[bytes, int]] = {}

    def flagged(
        self,
        items: Sequence[Any],
        wanted: int,
        also: Callable[[bytes], bool] | None = None,
        positions: range | None = None,
    ) -> Iterator[int]:
        """The positions that may hold what is wanted, or whose batch `also` picks."""
        positions = positions or range(len(items))
        if len(positions) <= _BATCH:
            yield from positions
            return
        size = max(_BATCH, len(positions) // _BATCH)
        for batch in (positions[start : start + size] for start in range(0, len(positions), size)):
            encoded, flags = self._seen.get((id(items), batch)) or self._read(items, batch)
            if flags == EVERYTHING:  # crowded, so smaller batches would be too
                yield from batch
            elif flags & wanted or (also and also(encoded)):
                yield from self.flagged(items, wanted, also, batch)
            else:
                self.passed_over.append(encoded)

    def _read(self, items: Sequence[Any], batch: range) -> tuple[bytes, int]:
        try:  # with the item before, which may name the first
            encoded = msgspec.json.encode(items[max(batch.start - 1, 0) : batch.stop])
        except (ValueError, TypeError, RecursionError):
            return b"", EVERYTHING
        self._seen[id(items), batch] = read = encoded, self._sniff(encoded)
        return read
