"""One pass over a text for many triggers at once."""

import threading
from collections.abc import Sequence
from typing import Any

import hyperscan

Hit = tuple[int, int]  # where a trigger ended, and its index

# Hyperscan spends two thirds of its compile time on a separate engine for very short inputs, and leaves that engine out
# if any pattern asks where its matches start. This one does, and matches no UTF-8.
_SKIP_SHORT_INPUT_ENGINE = rb"\xff\xfe\xff\xfe[\xf8-\xff]"
_UNUSED = 1 << 30


class Scanner:
    def __init__(self, triggers: Sequence[str]) -> None:
        self._database = hyperscan.Database()
        self._database.compile(
            expressions=[*(trigger.encode() for trigger in triggers), _SKIP_SHORT_INPUT_ENGINE],
            ids=[*range(len(triggers)), _UNUSED],
            flags=[*(0 for _ in triggers), hyperscan.HS_FLAG_SOM_LEFTMOST],
        )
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
    if index != _UNUSED:
        hits.append((end, index))
