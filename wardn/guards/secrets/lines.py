"""The lines of a text, or of a JSON string inside it, where line breaks are escapes."""

from collections.abc import Iterator

from wardn.guards.clues import Pattern
from wardn.guards.work import Work

# What `cat -n`, `grep -n` and the hosts' tools for reading files put before a line.
LINE_NUMBER = r"(?: *+[0-9]++(?:\t|\\+t|\xe2\x86\x92|\\+u2192|[:|-](?![0-9]))|[\w./-]{1,200}?[:-][0-9]++[:-](?![0-9]))?"
# A string in quotes, which may be escaped any number of times.
QUOTED_TEXT = (
    r"(?P<quote>\\*+(?:[\"']|(?<=\\)u002[27]))"
    r"(?P<text>(?>[^\\\"'\r\n]++|(?!(?P=quote))(?:\\++[^\r\n]|[\"']))*+)(?P=quote)"
)

_BREAK = Pattern(r"\n|\\++n")
_STRING_END = Pattern(r'(?<!\\)"')
_STRING_START = Pattern(r'"(?!\\)')  # matched against reversed text
_NEAR, _FAR = 1024, 1 << 20


class Lines:
    """The lines around `at`, none of which starts before `floor`. `start` is where the line that holds `at` starts."""

    def __init__(self, text: bytes, at: int, floor: int, work: Work) -> None:
        self._text, self.work = text, work
        near = _BREAK.search(text, at, at + _NEAR) or _BREAK.search(text, max(at - _NEAR, floor), at)
        self._break = near[0] if near else b"\n"
        self._is_escaped = self._break != b"\n"
        if self._is_escaped and (quote := _STRING_START.search(text[max(floor, at - _FAR) : at][::-1])):
            floor = at - quote.start()
        self._floor = floor
        work.spend(3 + (min(at - floor, _FAR) // 500 if self._is_escaped else 0))
        self.start = self._start_of(at)

    def upwards(self) -> Iterator[tuple[int, int]]:
        """The start and end of each earlier line, the nearest first."""
        start = self.start
        while (end := start - len(self._break)) >= self._floor:
            self.work.spend(2)
            start = self._start_of(end)
            yield start, self._without_return(start, end)

    def downwards(self, start: int) -> Iterator[tuple[int, int]]:
        """The start and end of each line from `start` on."""
        text = self._text
        while start < len(text):
            self.work.spend(2)
            end = text.find(self._break, start)
            end = len(text) if end < 0 else end
            if self._is_escaped and (quote := _STRING_END.search(text, start, end)):
                yield start, quote.start()
                return
            yield start, self._without_return(start, end)
            start = end + len(self._break)

    def _start_of(self, at: int) -> int:
        found = self._text.rfind(self._break, self._floor, at)
        return self._floor if found < 0 else found + len(self._break)

    def _without_return(self, start: int, end: int) -> int:
        mark = self._break[:-1] + b"r" if self._is_escaped else b"\r"
        return end - len(mark) if self._text.endswith(mark, start, end) else end
