"""One pass over a text for many triggers at once."""

import threading
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Protocol

import hyperscan

Hit = tuple[int, int]  # where a trigger ended, and its number

# Hyperscan spends two thirds of its compile time on a separate engine for very short inputs, and leaves that engine out
# if any pattern asks where its matches start. This one does, and matches no UTF-8.
_SKIP_SHORT_INPUT_ENGINE = rb"\xff\xfe\xff\xfe[\xf8-\xff]"
_UNUSED = 1 << 30
_WORTH_COMPILING, _SEARCH = 16_000_000, 400  # bytes searched: in all, and what it costs to start a search


class Scans(Protocol):
    def hits(self, data: Any, limit: int) -> list[Hit] | None:
        """The hits in any buffer, or None as soon as there are more than `limit`."""


class Scanner:
    """Finds numbered triggers. Threads may share it, and a scan releases the GIL.

    Prefer literal triggers with gates. With a few more that hold classes or alternatives, compiling takes twice
    as long.
    """

    def __init__(self, triggers: Sequence[tuple[int, str]]) -> None:
        self._database = hyperscan.Database()
        self._database.compile(
            expressions=[*(trigger.encode() for _, trigger in triggers), _SKIP_SHORT_INPUT_ENGINE],
            ids=[*(number for number, _ in triggers), _UNUSED],
            flags=[*(0 for _ in triggers), hyperscan.HS_FLAG_SOM_LEFTMOST],
        )
        self._threads = threading.local()

    def hits(self, data: Any, limit: int) -> list[Hit] | None:
        try:
            scratch = self._threads.scratch
        except AttributeError:  # each thread needs its own working memory
            scratch = self._threads.scratch = hyperscan.Scratch(self._database)
        hits: list[Hit] = []
        try:
            self._database.scan(data, _collect, 0, (hits, limit), scratch)
        except hyperscan.ScanTerminated:
            return None
        return hits


class Literals:
    """Searches for each literal in turn, until that has cost as much as to compile a scanner for their triggers."""

    def __init__(self, literals: Sequence[bytes], triggers: Sequence[str]) -> None:
        self._triggers = triggers
        self._left = _WORTH_COMPILING if all(literals) else -1
        self._numbers: dict[bytes, list[int]] = {}
        for number, literal in enumerate(literals):
            self._numbers.setdefault(literal, []).append(number)

    def hits(self, data: Any, limit: int) -> list[Hit] | None:
        self._left -= len(self._numbers) * (len(data) + _SEARCH)
        if self._left < 0:
            return self._scanner.hits(data, limit)
        text, hits = bytes(data), list[Hit]()
        for literal, numbers in self._numbers.items():
            at = -1
            while (at := text.find(literal, at + 1)) >= 0:
                hits += ((at + len(literal), number) for number in numbers)
                if len(hits) > limit:
                    return None
        return hits

    @cached_property
    def _scanner(self) -> Scanner:
        return Scanner([*enumerate(self._triggers)])


def _collect(number: int, _start: int, end: int, _flags: int, context: Any) -> bool:
    hits, limit = context
    if number != _UNUSED:
        hits.append((end, number))
    return bool(len(hits) > limit)
