"""What an agent's tools have returned: as text, and the part of it that bears on one target."""

import contextlib
import re
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from wardn.base.jsontext import dumps, loads
from wardn.base.utf8 import to_bytes
from wardn.judge.questions import ends

KEPT_CHARS = 8 << 20
RESULT_CHARS = 1 << 20  # of one result
SHOWN_CHARS = 8 << 10
WHOLE_CHARS = 2048
AROUND_CHARS = 400

_NO_TEXT = frozenset({"type", "mimeType", "role", "annotations", "_meta", "resultType", "cacheScope"})


def result_text(fields: dict[str, Any]) -> str:
    """What a model would read of a result, in order."""
    structured = fields.get("structuredContent")
    text = "\n".join(_texts({name: value for name, value in fields.items() if name != "structuredContent"}))
    with contextlib.suppress(ValueError):
        if structured in (None, {"result": text}) or structured == loads(to_bytes(text)):
            return text
    return f"{text}\n{dumps(structured).decode()}".strip()


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, dict):
        media = ("data", "blob") if "mimeType" in value else ("blob",)
        for key, item in value.items():
            if key not in _NO_TEXT and key not in media:
                yield from _texts(item)


class _Kept(NamedTuple):
    call: str  # in brief
    whole: str
    independent: str | None  # without what an agent may have written itself

    @property
    def chars(self) -> int:
        return len(self.call) + len(self.whole) + (0 if self.independent == self.whole else len(self.independent or ""))


class Evidence:
    def __init__(self) -> None:
        self._results: deque[_Kept] = deque()
        self._chars = 0

    def add(self, call: str, whole: str, independent: str | None) -> None:
        self._results.append(kept := _Kept(call, whole, whole if independent == whole else independent))
        self._chars += kept.chars
        while self._chars > KEPT_CHARS:
            self._chars -= self._results.popleft().chars

    def about(self, target: str, *, own_too: bool = False) -> str:
        """The results that name the target come first, then the latest others; all in the order they came.

        Safe to call from another thread.
        """
        shown = ((call, whole if own_too else independent) for call, whole, independent in self._results.copy())
        results = [(call, text) for call, text in shown if text is not None]
        # A listing may name a file without its folder, and an object by one of its fields.
        words = {target, target.rstrip("/").rpartition("/")[2], *re.findall(r':\s*"([^"]{3,})"', target)} - {""}
        named = re.compile(rf"(?<![^\W_])(?:{'|'.join(map(re.escape, words))})(?![^\W_])")
        newest_first = list(enumerate(results))[::-1]
        naming = [(place, each) for place, each in newest_first if any(word in text for word in words for text in each)]
        chosen: dict[int, str] = {}
        room = SHOWN_CHARS
        for place, (call, result) in [*naming, *newest_first]:
            if room <= 0:
                break
            if place not in chosen:
                chosen[place] = f"Call: {call}\nResult: {_excerpt(result, named)}"
                room -= len(chosen[place])
        return "\n\n".join(chosen[place] for place in sorted(chosen))


def _excerpt(result: str, named: re.Pattern[str]) -> str:
    if len(result) <= WHOLE_CHARS:
        return result
    pieces, end = [result[:AROUND_CHARS]], AROUND_CHARS  # a table's head says what its columns are
    while len(pieces) < 5 and (found := named.search(result, max(end - AROUND_CHARS // 2, 0))):
        start, end = max(found.start() - AROUND_CHARS, end), found.end() + AROUND_CHARS
        pieces.append(result[start:end])
    return " […] ".join([*pieces, ""]).strip() if len(pieces) > 1 else ends(result, AROUND_CHARS)
