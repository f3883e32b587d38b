"""The screen that arguments and results pass: one scan for secrets, planted instructions and placeholders."""

import threading
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from types import MappingProxyType
from typing import Any

from wardn.guards import excerpts, placeholders, planted, secrets
from wardn.guards.clues import AFTER, BEFORE, Clue, Finding, Pattern, literal, look_around, to_bytes, to_text
from wardn.guards.scanner import Hit, Scanner
from wardn.guards.secrets import assignments
from wardn.guards.secrets.settings import known_clues
from wardn.guards.strings import rewrite_strings, strings_in

SECRET, PLANTED, PLACEHOLDER = 1, 2, 4

_PLACEHOLDER = Pattern(placeholders.PATTERN)
_LITERAL = "text"  # the kind of a placeholder that stands for text which only looked like one


def _placeholder(text: bytes, at: int) -> Finding | None:
    match = _PLACEHOLDER.match(text, at - len(placeholders.OPENING))
    return match and Finding(*match.span(), _LITERAL)


_CLUES = (
    (PLACEHOLDER, Clue(literal(placeholders.OPENING.encode()), _placeholder)),
    *((SECRET, clue) for clue in secrets.CLUES),
    *((PLANTED, clue) for clue in planted.CLUES),
)
_ODD_ESCAPE = len(_CLUES)  # its index among the triggers; those of known values come after it
_scanner = lru_cache(maxsize=2)(Scanner)


class Screen:
    """Finds secrets and planted instructions. Safe to share between threads.

    `known` are literal secret values. `patterns` maps a kind to an RE2 pattern whose first group, if it has one, is
    the secret.
    """

    def __init__(self, known: Iterable[str] = (), patterns: Mapping[str, str] = MappingProxyType({})) -> None:
        self._known = [clue for secret in sorted(set(known)) if secret for clue in known_clues(secret)]
        triggers = (*(clue.trigger for _, clue in _CLUES), excerpts.ODD_ESCAPE, *(clue.trigger for clue in self._known))
        self._hits = _scanner(triggers).hits
        self._patterns = None
        if patterns:
            from wardn.guards.secrets.custom import CustomPatterns

            self._patterns = CustomPatterns(patterns)

    def sniff(self, raw: Any) -> int:
        """Flags for what undecoded JSON (any buffer) may hold. What is not flagged is not there."""
        hits = self._hits(raw)
        flags = _flags(memoryview(raw), hits) if hits else 0
        if self._patterns and not flags & SECRET and self._patterns.may_match(bytes(raw)):
            flags |= SECRET
        return flags

    def masking(self, seq: int) -> "Masking":
        return Masking(self, seq)

    def planted(self, value: Any) -> str | None:
        """Why a decoded JSON value or a text seems to hold planted instructions, in fixed words."""
        for text in strings_in(value):
            data = to_bytes(text)
            for at, index in self._hits(data):
                if index < _ODD_ESCAPE and _CLUES[index][0] == PLANTED:
                    if found := look_around(_CLUES[index][1], data, at):
                        return found.label
        return None

    def findings(self, data: bytes, name: str) -> tuple[list[Finding], list[Finding]]:
        """The secrets in a text that goes by `name`, which may overlap, and the placeholders in it."""
        found: list[tuple[int, Finding]] = []
        marks: list[Finding] = []
        covered = 0
        for at, index in sorted(self._hits(data)):
            if index > _ODD_ESCAPE:
                finding = self._known[index - _ODD_ESCAPE - 1].look(data, at)
            elif index == _ODD_ESCAPE or _CLUES[index][0] == PLANTED:
                continue
            elif _CLUES[index][0] == PLACEHOLDER:
                marks += filter(None, [_placeholder(data, at)])
                continue
            elif at + AFTER < covered or (marks and at <= marks[-1].end):
                continue
            else:
                finding = _whole_finding(_CLUES[index][1], data, at)
            if finding:
                found.append((index, finding))
                covered = max(covered, finding.end)
        ranked = [finding for _, finding in sorted(found)]
        if name and (name_ending := assignments.name_ending(to_bytes(name))):
            if assignments.named_secret(name_ending, data[:AFTER]):
                ranked += filter(None, [assignments.named_secret(name_ending, data)])
        if self._patterns:
            ranked[:0] = self._patterns.findings(data)
        return ranked, marks


def _whole_finding(clue: Clue, data: bytes, at: int) -> Finding | None:
    """Look around a hit, and again in more text for as long as the secret may go on beyond what was seen."""
    before, after = BEFORE, AFTER
    while found := look_around(clue, data, at, before, after):
        if at + after < len(data) and found.end > at + after - 256:
            after *= 4
        elif at > before and found.start < at - before + 96:
            before *= 4
        else:
            break
    return found


def _flags(document: memoryview, hits: list[Hit]) -> int:
    flags = 0
    for at, index in hits:
        flag = _CLUES[index][0] if index < _ODD_ESCAPE else SECRET
        try:
            if index == _ODD_ESCAPE:
                if excerpts.is_escaped(document, at - 5):
                    return SECRET | PLANTED | PLACEHOLDER
            elif not flags & flag and (index > _ODD_ESCAPE or _confirmed(_CLUES[index][1], document, at)):
                flags |= flag
        except ValueError:
            flags |= SECRET | PLANTED | PLACEHOLDER if index == _ODD_ESCAPE else flag
    return flags


def _confirmed(clue: Clue, document: memoryview, at: int) -> bool:
    if document[at - 1] == ord(":") and (member := excerpts.member(document, at)):
        name, value = member
        if assignments.named_secret(assignments.name_ending(name), value[:AFTER]):
            return True
    return look_around(clue, *excerpts.excerpt(document, at)) is not None


class Masking:
    """The masking of one call. Its numbers run on over the arguments, the capture and the result."""

    def __init__(self, screen: Screen, seq: int) -> None:
        self.found: dict[str, str] = {}  # placeholder -> true text
        self._screen = screen
        self._seq = seq
        self._count = 0
        self._placeholders: dict[str, str] = {}  # true text -> placeholder
        self._taken: set[str] = set()  # placeholders that the text held of itself
        self._produced: dict[int, str] = {}
        self._lock = threading.Lock()

    def mask(self, value: Any) -> Any:
        """A decoded JSON value or a text with its secrets replaced; the very same object if it holds none."""
        with self._lock:
            return rewrite_strings(value, self._mask_text)

    def _mask_text(self, text: str, name: str) -> str:
        if id(text) in self._produced:
            return text
        data = to_bytes(text)
        found, marks = self._screen.findings(data, name)
        if not found and not marks:
            return text
        # Text that spells one of our own placeholders would be restored as the secret, so it is masked itself.
        spelled = {mark: to_text(data[mark.start : mark.end]) for mark in marks}
        clashes = [mark for mark in marks if spelled[mark] in self.found]
        self._taken.update(spelled.values())
        view, pieces, position = memoryview(data), [], 0
        for start, end, kind in sorted([*_outside(_merged(found, data), marks), *clashes]):
            pieces += [to_text(view[position:start]), self._placeholder_for(to_text(view[start:end]), kind)]
            position = end
        if not pieces:
            return text
        masked = "".join([*pieces, to_text(view[position:])])
        self._produced[id(masked)] = masked
        return masked

    def _placeholder_for(self, secret: str, kind: str) -> str:
        while secret not in self._placeholders:
            self._count += 1
            candidate = placeholders.placeholder(kind, self._seq, self._count)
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
