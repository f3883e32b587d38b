"""Replacing the secrets of one call with placeholders, in a way that can be undone exactly."""

import threading
from collections.abc import Callable, Iterator
from typing import Any

from wardn.base.jsontext import dumps, loads
from wardn.guards.clues import Finding, to_bytes, to_text
from wardn.guards.placeholders import placeholder
from wardn.guards.strings import Narrow, rewrite_strings

# Given a text and the name that it goes by: the secrets in it, which may overlap, and its placeholders in order.
Find = Callable[[bytes, str], tuple[list[Finding], list[Finding]]]


class Masking:
    """The masking of one call. Its numbers run on over the arguments, the capture and the result."""

    def __init__(self, seq: int, find: Find, narrow: Narrow) -> None:
        self.found: dict[str, str] = {}  # placeholder -> true text
        self._seq = seq
        self._find = find
        self._narrow = narrow
        self._count = 0
        self._placeholders: dict[str, str] = {}  # true text -> placeholder
        self._taken: set[str] = set()  # placeholders that came with the text
        self._produced: dict[int, str] = {}  # by identity: the placeholders in these are our own
        self._lock = threading.Lock()

    def mask(self, value: Any) -> Any:
        """A decoded JSON value or a text with its secrets replaced; the very same object if it holds none."""
        with self._lock:
            return rewrite_strings(value, self._mask_text, self._narrow)

    def renumber(self, seq: int) -> Callable[[Any], Any]:
        """Go on under the call's true `seq`. Returns what puts that into a JSON value which was masked before."""
        old, new = f":{self._seq}.", f":{seq}."
        self._seq, self._produced = seq, {}
        self.found = {name.replace(old, new): secret for name, secret in self.found.items()}
        self._placeholders = {secret: name for name, secret in self.found.items()}
        return lambda masked: loads(dumps(masked).replace(old.encode(), new.encode()))

    def _mask_text(self, text: str, name: str) -> str:
        if id(text) in self._produced:
            return text
        data = to_bytes(text)
        found, marks = self._find(data, name)
        if not found and not marks:
            return text
        # Text that spells one of our own placeholders would be restored as the secret, so it is masked itself.
        spelled = {mark: to_text(data[mark.start : mark.end]) for mark in marks}
        clashes = [mark for mark in marks if spelled[mark] in self.found]
        self._taken.update(spelled.values())
        view, pieces, position = memoryview(data), list[bytes | memoryview](), 0
        for start, end, kind in sorted([*_outside(_merged(found, data), marks), *clashes]):
            pieces += [view[position:start], self._placeholder_for(to_text(view[start:end]), kind).encode()]
            position = end
        if not pieces:
            return text
        masked = to_text(b"".join([*pieces, view[position:]]))
        self._produced[id(masked)] = masked
        return masked

    def _placeholder_for(self, secret: str, kind: str) -> str:
        while secret not in self._placeholders:
            self._count += 1
            candidate = placeholder(kind, self._seq, self._count)
            if candidate not in self._taken:
                self._placeholders[secret] = candidate
                self.found[candidate] = secret
        return self._placeholders[secret]


def _merged(found: list[Finding], data: bytes) -> list[Finding]:
    """Join findings that overlap, on whole characters. Of equal ones, the first names the kind."""
    merged: list[Finding] = []
    for start, end, kind in sorted(found, key=lambda finding: (finding.start, -finding.end)):
        while start and data[start] & 0xC0 == 0x80:
            start -= 1
        while end < len(data) and data[end] & 0xC0 == 0x80:
            end += 1
        if merged and start < merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(end, merged[-1].end))
        else:
            merged.append(Finding(start, end, kind))
    return merged


def _outside(found: list[Finding], marks: list[Finding]) -> Iterator[Finding]:
    """The parts of the findings that lie outside placeholders. Both lists are in order."""
    index = 0
    for start, end, kind in found:
        while index < len(marks) and marks[index].start < end:
            mark = marks[index]
            if start < mark.start:
                yield Finding(start, mark.start, kind)
            start = max(start, mark.end)
            if mark.end > end:
                break
            index += 1
        if start < end:
            yield Finding(start, end, kind)
