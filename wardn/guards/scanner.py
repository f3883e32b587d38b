"""One pass over a text for many triggers at once."""

import threading
from collections.abc import Sequence
from typing import Any

import hyperscan

Hit = tuple[int, int]  # where a trigger ended, and its index


class Scanner:
    def __init__(self, triggers: Sequence[str]) -> None:
        self._database = hyperscan.Database()
        self._database.compile(expressions=[trigger.encode() for trigger in triggers], ids=list(range(len(triggers))))
        self._threads = threading.local()

    def hits(self, data: Any) -> list[Hit]:
        try:
            scratch = self._threads.scratch
        except AttributeError:  # a scan releases the GIL, so each thread needs its own working memory
            scratch = self._threads.scratch = hyperscan.Scratch(self._database)
        hits: list[Hit] = []
        self._database.scan(data, _collect, 0, hits, scratch)
        return hits


def _collect(index: int, _start: int, end: int, _flags: int, hits: Any) -> None:
    hits.append((end, index))
